/*
 * Between the gate, the Change and the controller's scales: for this folder alone.
 *
 * A Change is named as its task is. Its spec is what batch_save() gave, and its status has
 *
 *   phase      Weighing, Waiting, Applied, Rejected or Failed
 *   approver   who may approve it; with "reasons", this is a ruling as weigh.h makes one
 *   weighed    the digest of the policies that the ruling is of
 *   decidedBy  once it is approved or rejected. It may be Weighing again after an approval
 *   attempts   at weighing it
 */
#ifndef CONF_DIRECTOR_POLICY_CHANGE_H
#define CONF_DIRECTOR_POLICY_CHANGE_H

#include "conf/director/policy/policy.h"
#include "conf/director/policy/weigh.h"

#define CHANGES_OPEN_MAX 100 /* in one namespace */

/* Gives a finished ruling, however long that takes. */
typedef json_t *change_weigher(void *context);

/* What a resumed batch carries as its "approval". */
struct resumption {
	struct store_object *change;
	const json_t *ruling; /* the controller's, with "weighed"; or NULL */
	/* In the controller: is offered the work, where the ruling is unfinished. */
	void (*offer)(void *owner, const char *digest, change_weigher *weigher, void *context);
	void *owner;
	bool *held; /* is set if the Change has been stored again */
};

/* change.c */

/* Holds the batch as a Change: Waiting with a ruling, and otherwise Weighing. */
int change_hold(struct batch *batch, const json_t *ruling, const char *digest);
/* Has someone approved all of this ruling? */
bool change_grants(const struct store_object *change, const json_t *ruling);
/* Takes it through the gate again, and gives its task; or NULL, if it was refused. */
json_t *change_resume(struct model_call *call, struct resumption resumption);
/* Ends it unapplied, and gives its task. */
json_t *change_end(
    struct model_call *call, struct store_object *change, const char *phase, const char *why);
bool change_is(const struct store_object *change, const char *phase);

/* kinds.c */

/* A spec may repeat its own tenant, and name no other. */
bool policy_check_tenant(const struct edit *edit, const struct scope *scope);

/* profile.c */

int profiles_weigh(struct batch *batch, struct ruling *ruling);
/* Once the batch may be applied. The approver may be "". */
void profiles_stamp(struct batch *batch, const char *approver);

#endif
