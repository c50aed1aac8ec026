/* Puts a secret where a request holds its placeholder, in the places where that is safe. */
#ifndef PROXY_PROTOCOL_SWAP_H
#define PROXY_PROTOCOL_SWAP_H

#include "conf/http/http.h"
#include "conf/policy/policy.h"

#define SWAP_GROWTH_MAX 65536 /* bytes that one request's head may gain */

struct swap {
	const struct policy_credential *credential;
	struct slice placeholder;
	struct slice secret; /* empty if the keeper has none */
};

/*
 * Swaps within Authorization (inside Basic too), and the headers and query parameters that each
 * credential names. Rewritten slices point into "storage", which starts empty and must outlive
 * the head. Returns how many placeholders were swapped; or -ENOKEY if one has no secret, -EILSEQ
 * if a secret cannot stand in a header, -E2BIG or -ENOMEM, after which the head must not be sent.
 */
int32_t swap_request(
    struct http_head *head, const struct swap *swaps, size_t count, struct buffer *storage);

#endif
