/* The kinds that make up a fleet's policy, and their admission. See nova-approval(7). */
#ifndef CONF_DIRECTOR_POLICY_POLICY_H
#define CONF_DIRECTOR_POLICY_POLICY_H

#include "conf/director/controller/controller.h"
#include "conf/director/model/kind.h"

/* The keys of a Workload's spec that policy_review() checks, as nova-policy(5) has them. */
#define POLICY_WORKLOAD_KEYS \
	"labels", "credentials", "isolation", "ip", "addresses", "ports", "limits", "learn", "nodes"

extern const struct kind kind_rule, kind_credential, kind_authority, kind_runtime_policy,
    kind_config_map, kind_service, kind_profile, kind_change;

/* review.c. The hooks "review" and "hold" of every kind that bears on policy. */

int policy_review(struct batch *batch);
int policy_hold(struct batch *batch);

/* release.c. A VPC's hook "release". */

int policy_release_vpc(struct batch *batch, struct edit *edit);

/* profile.c */

/*
 * Has the workload an approved profile for this image: a digest, "host", or NULL for any?
 * Gives 1, 0 or a negative errno.
 */
int policy_profile_approved(
    struct store *store, const char *namespace, const char *workload, const char *image);

/* change.c. Each runs inside model_mutate(), and gives the change's task. */

json_t *change_approve(struct model_call *call, const char *id);
json_t *change_reject(struct model_call *call, const char *id);

/* scales.c */

/* Weighs the changes that were too long for a server, and prunes old ones. */
int change_reconcile(struct controller_turn *turn);

#endif
