/*
 * GET for a policy's http.get, through the fetcher and the dialer: only from the hosts in the
 * runtime.fetch of engine.ruleset, with no redirect followed. A download waits until those
 * children have applied that ruleset, so publish a new config before waiting for one.
 */
#ifndef PROXY_ENGINE_RUNTIME_DOWNLOAD_H
#define PROXY_ENGINE_RUNTIME_DOWNLOAD_H

#include "privsep/link.h"

struct download;

/* All of it lasts only for the call. */
struct download_result {
	const char *failure; /* NULL if a whole reply came, of any status; never quotes the URL */
	uint32_t status;
	struct slice body; /* up to DOWNLOAD_BODY_MAX */
};

/* Called once, never from within download_start(). The download is gone by then. */
typedef void download_done(void *owner, const struct download_result *result);

/*
 * Takes any text: a bad or forbidden URL fails through the callback. DOWNLOADS_MAX run at once,
 * and the rest wait their turn. Each ends within timeouts.connect and timeouts.request_head of
 * getting its turn, and a few seconds.
 */
struct download *download_start(const char *url, download_done *done, void *owner);
/* Frees it without a call. Takes NULL. */
void download_cancel(struct download *download);

void download_review(void);
int download_handle_answer(struct link *link, struct message *message);
/* The fetcher has gone: the next is asked again. */
void download_forget_fetcher(void);

#endif
