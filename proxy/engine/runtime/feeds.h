/*
 * The replies to one policy's calls of http.get. An evaluation never waits, so it is repeated until
 * all that it asks for is here. The replies are then dropped, and the next one fetches afresh.
 */
#ifndef PROXY_ENGINE_RUNTIME_FEEDS_H
#define PROXY_ENGINE_RUNTIME_FEEDS_H

#include <sys/queue.h>

#include "conf/runtime/evaluate.h"

/* Zeroed, it is empty. It must not move while it is not. */
struct feeds {
	SLIST_HEAD(, feed) all;
	size_t count, awaited; /* there is a review when the second falls */
};

/* As runtime_fetcher's "get". */
enum runtime_fetched feeds_get(
    struct feeds *feeds, const char *url, struct runtime_response *response);
void feeds_clear(struct feeds *feeds);

#endif
