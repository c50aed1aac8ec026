/*
 * What the engine has published, as the other children see it: the ruleset
 * (config, compiled policy and upstream roots) and the endpoint table. It outlives the engine.
 */
#ifndef PROXY_CHILD_VIEW_H
#define PROXY_CHILD_VIEW_H

#include "conf/ruleset/ruleset.h"
#include "privsep/link.h"
#include "proxy/child/table.h"

struct view {
	struct ruleset *ruleset; /* NULL until the first arrives */
	struct table table;
	bool complete; /* both have arrived */
	uint64_t serial;
	/*
	 * Called on each change once the view is complete. "before" is the ruleset that was
	 * replaced, or NULL. It and the old table are freed on return: keep no pointer into them.
	 */
	void (*changed)(const struct ruleset *before);
	/* If set, it is given "before" afterwards, to free in its own time. */
	void (*release)(struct ruleset *before);
};

extern struct view view;

/* Handlers for PEER_RULESET and PEER_TABLE. A child that cannot follow the engine exits. */
int view_handle_ruleset(struct link *link, struct message *message);
int view_handle_table(struct link *link, struct message *message);
/*
 * Were the files loaded again? A new ruleset may only have runtime policies' new values, several
 * times a second, and that is no cause to ask any server anything afresh.
 */
bool view_is_reload(const struct ruleset *before);
/* Sends PEER_APPLIED with the view's serial. */
void view_send_applied(struct link *link);

/* NULL if the policy no longer has the endpoint's workload, or has it in another network. */
const struct policy_workload *view_workload(const struct endpoint *endpoint);
/* Is the endpoint gone? One that is unknown may instead be in a table that is on its way. */
bool view_has_lost(uint32_t id);
bool view_worker_serves(uint32_t index, const struct endpoint *endpoint);

#endif
