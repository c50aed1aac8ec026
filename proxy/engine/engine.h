/*
 * nova-engine reads the operator's files, owns the endpoint table, and answers novactl and the
 * metrics port. It alone commands the monitor, and it sees no key and no workload's traffic.
 *
 * Whatever must wait (a client, a draining pod, the node) is looked at again in a review, which
 * runs after anything changes and at each deadline that the last review asked about.
 *
 *   control/  the control socket and the metrics port    policy/   files, bundles and profiles
 *   pods/     the endpoint table, and each pod's life    runtime/  runtime policies and plans
 *   fleet/    the director, and the pods that it places  vpc/      VPCs and their metadata servers
 */
#ifndef PROXY_ENGINE_ENGINE_H
#define PROXY_ENGINE_ENGINE_H

#include "conf/ruleset/ruleset.h"
#include "proxy/child/child.h"

struct engine {
	struct ruleset *ruleset;
	int sealed; /* the same, as the children get it */
	char host[HOST_SIZE];
	uint64_t stop; /* once the node is stopping, when its drain ends; otherwise 0 */
	uint64_t reloads, reloads_refused, upgrades;
	uint64_t deaths[ROLE_COUNT];
};

extern struct engine engine;

void engine_review_soon(void);
/* Has this time on clock_ms() come? If not, there will be a review when it does. */
bool engine_reached(uint64_t deadline);
/* Validates, then swaps. Logs the report, which the caller frees. */
int engine_reload(struct report *report);
/* Takes a ruleset that is valid, and puts it in force on the whole node. */
int engine_enforce(struct ruleset *ruleset, struct report *report);
/* The same for the one in force with another set, which stays the caller's. */
int engine_enforce_runtime(struct runtime_set *set);
/* Why the node is not ready, or NULL. */
const char *engine_unready(void);
/* The same, but blind to the switch and the source of bundles, which are not ours to start. */
const char *engine_not_serving(void);

/* The engine answers a lack of memory by exiting: its next life has all that it stored. */
void *engine_allocate(size_t size);
void engine_require(int error);
struct event *engine_event(int fd, short events, event_callback_fn callback, void *argument);

#endif
