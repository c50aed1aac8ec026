/* The dialer's own decision on a call, and the guard on each address that the call may go to. */
#ifndef PROXY_DIALER_RULING_H
#define PROXY_DIALER_RULING_H

#include "conf/policy/policy.h"
#include "proxy/dialer/dial.h"

struct destination {
	char host[HOST_SIZE];
	uint16_t port;
	enum transport transport;
};

/* It points into the view, so it lasts for one turn of the loop. */
struct ruling {
	const struct endpoint *caller; /* NULL for the fetcher */
	struct address literal;
	struct egress_query query;
	struct decision decision;
};

/* Each returns whether the call may go on. If not, the decision, or "verdict", says why. */
bool ruling_decide(
    const struct dial *dial, const struct destination *destination, struct ruling *ruling);
bool ruling_guard(
    const struct ruling *ruling, const struct address *address, struct decision *verdict);
/* The part of the guard that is runtime policy. The address is zeros if only a proxy will know. */
bool ruling_restrain(
    const struct ruling *ruling, const struct address *address, struct decision *verdict);
/* For a call to a workload, at an address that the worker chose. */
bool ruling_check_replica(struct ruling *ruling, const struct address *address);

#endif
