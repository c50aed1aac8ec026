/*
 * A call that the node's own policy lets through, put to the OPA agent in nova-policy(5)'s terms.
 */
#ifndef PROXY_WORKER_CONSULT_H
#define PROXY_WORKER_CONSULT_H

#include "proxy/worker/agent.h"
#include "proxy/worker/exchange.h"

/* Each returns NULL when out of memory. */
json_t *consult_egress_input(const struct egress_query *query, const struct decision *decision);
json_t *consult_ingress_input(const struct ingress_query *query, const char *peer);

/* Takes the input. The exchange ends, or is given to "again" with "consented" set. */
void consult(struct exchange *exchange, json_t *input, void (*again)(struct exchange *exchange));

static inline bool
consult_is_due(const struct exchange *exchange)
{
	return agent_is_on() && !exchange->consented;
}

#endif
