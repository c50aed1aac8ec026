/* A back leg that goes nowhere: it stands in while a request cannot be forwarded yet. */
#ifndef PROXY_WORKER_HOLD_H
#define PROXY_WORKER_HOLD_H

#include "proxy/worker/exchange.h"

struct hold_account;

/* A zeroed hold is ready. */
struct hold {
	struct leg leg;
	void (*gathered)(struct exchange *exchange); /* NULL while it takes no body */
	uint64_t active;
	struct hold_account *account; /* its pod's, once it has kept something */
	size_t charged;
};

/* Leaves the request's body unread. */
void hold_wait(struct hold *hold, struct exchange *exchange);
/*
 * Reads the body into the exchange's "replay", and calls back at its end. It may end the exchange.
 */
void hold_gather(
    struct hold *hold, struct exchange *exchange, void (*gathered)(struct exchange *exchange));
/* Makes way for a real leg, if it was attached. */
void hold_leave(struct hold *hold, struct exchange *exchange);
/* Only now does a body stop counting against the limits. */
void hold_free(struct hold *hold);

#endif
