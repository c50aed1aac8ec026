/*
 * Questions for the node's OPA agent, if it has one. They wait in one queue for a few connections
 * that are kept open, each of which carries one at a time.
 */
#ifndef PROXY_WORKER_AGENT_H
#define PROXY_WORKER_AGENT_H

#include "proxy/child/view.h"
#include "proxy/protocol/opa.h"

struct agent_question;

/* Called once, from the loop, and never with OPA_MORE. The reason is for the audit log. */
typedef void agent_done(void *owner, enum opa_outcome outcome, const char *reason);

void agent_init(void);
/* Follows the view's new ruleset. */
void agent_reload(const struct ruleset *before);
/* Takes the input, which may be NULL. Returns NULL when out of memory. */
struct agent_question *agent_ask(json_t *input, agent_done *done, void *owner);
/* Takes NULL. A question that has had its call is gone. */
void agent_cancel(struct agent_question *question);

static inline bool
agent_is_on(void)
{
	return view.ruleset->config.opa.socket.port != 0;
}

#endif
