/*
 * Signs again, with the real access key, a request that an app signed for AWS with a placeholder.
 */
#ifndef PROXY_WORKER_RESIGN_H
#define PROXY_WORKER_RESIGN_H

#include "proxy/protocol/sigv4.h"
#include "proxy/worker/exchange.h"

#define RESIGN_FIELDS 3 /* that it may add to a request */

/* What the request borrows once it is signed. */
struct resigning {
	struct sigv4_claim claim;
	char date[sizeof("20000101T000000Z")];
	struct buffer authorization;
};

/* Is the request to be signed with this credential? If it cannot be, the exchange is ended. */
bool resign_claim(struct resigning *resigning, struct exchange *exchange,
    const struct policy_credential *credential, struct slice placeholder);
/* If so, all of the body must be in the exchange's "replay" before it is signed. */
bool resign_needs_body(const struct exchange *exchange);
/* The request borrows from the key too. It may end the exchange. */
void resign_request(
    struct resigning *resigning, struct exchange *exchange, const struct aws_key *key);

#endif
