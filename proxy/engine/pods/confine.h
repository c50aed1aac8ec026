/* Which syscall profile each pod has, and what the syscall supervisor is told of that. */
#ifndef PROXY_ENGINE_PODS_CONFINE_H
#define PROXY_ENGINE_PODS_CONFINE_H

#include "conf/policy/policy.h"
#include "privsep/link.h"
#include "proxy/child/catalog.h"

/* It is fixed when the pod is created, and stored while any pod has a profile. */
struct confine {
	enum confinement kind;
	char image[PROFILE_IMAGE_SIZE];
	char plan[SIGN_DIGEST_SIZE]; /* of the one that its shim enforces, or empty */
};

/* Takes up the catalog of the ruleset in force. */
void confine_follow_ruleset(void);
const struct catalog *confine_catalog(void);

/*
 * Settles what a new pod gets, given its image and the kind that its holder asked for: BASELINE
 * for any, RECORDING, or NONE from a holder that can take no plan. "plan" becomes a sealed
 * LAUNCH_PLAN, or -1. Returns false, and says why, if the pod must not start.
 */
bool confine_settle(
    const struct policy_workload *workload, struct confine *confine, int *plan, struct buffer *why);
/* After a reload: warns of each pod that the new profiles do not reach in full. */
void confine_review_pods(struct report *report);

/* These two do nothing on a node without profiles. */
void confine_send_status(struct link *client);
void confine_render_metrics(struct buffer *text);

/* For PEER_CATALOG. The descriptor stays ours. */
int confine_sealed_catalog(void);
/* Returns a new descriptor for PEER_ROSTER. */
int confine_seal_roster(void);

void confine_put(struct message *message, const struct confine *confine);
void confine_get(struct message *message, struct confine *confine);

#endif
