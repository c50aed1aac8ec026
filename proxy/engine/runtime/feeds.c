#include <stdlib.h>

#include "proxy/engine/engine.h"
#include "proxy/engine/runtime/download.h"
#include "proxy/engine/runtime/feeds.h"

/* More than one evaluation may ask for, since a URL may depend on the time or on a reply. */
#define FEEDS_MAX ((size_t)RUNTIME_URLS_MAX * 2)
#define HELD_MAX ((size_t)256 << 20) /* in the replies of all policies */

struct feed {
	SLIST_ENTRY(feed) entry;
	struct feeds *owner;
	struct download *download; /* until it has ended */
	bool failed;
	uint32_t status;
	struct buffer text; /* the body; or why there is none, with a NUL after it */
	char url[];
};

static size_t held;

static void
on_done(void *owner, const struct download_result *result)
{
	struct feed *feed = owner;
	const char *failure = result->failure;

	if (failure == NULL && result->body.length > HELD_MAX - held)
		failure = "the replies that wait to be evaluated exceed 256 MiB";
	feed->download = NULL;
	feed->owner->awaited--;
	feed->failed = failure != NULL;
	feed->status = result->status;
	if (feed->failed) {
		engine_require(buffer_printf(&feed->text, "%s", failure));
	} else {
		engine_require(buffer_append_slice(&feed->text, result->body));
		held += result->body.length;
	}
}

static void
start(struct feeds *feeds, const char *url)
{
	const size_t size = strlen(url) + 1;
	struct feed *feed = engine_allocate(sizeof(*feed) + size);

	memcpy(feed->url, url, size);
	feed->owner = feeds;
	feed->download = download_start(url, on_done, feed);
	SLIST_INSERT_HEAD(&feeds->all, feed, entry);
	feeds->count++;
	feeds->awaited++;
}

enum runtime_fetched
feeds_get(struct feeds *feeds, const char *url, struct runtime_response *response)
{
	const struct feed *feed;

	*response = (struct runtime_response){ .body = SLICE("") };
	SLIST_FOREACH (feed, &feeds->all, entry) {
		if (strcmp(feed->url, url) == 0)
			break;
	}
	if (feed == NULL && feeds->count == FEEDS_MAX) {
		response->why = "its URL is another each time that it is evaluated";
		return RUNTIME_UNFETCHED;
	}
	if (feed == NULL)
		start(feeds, url);
	if (feed == NULL || feed->download != NULL)
		return RUNTIME_NOT_YET;
	if (feed->failed) {
		response->why = buffer_slice(&feed->text).data;
		return RUNTIME_UNFETCHED;
	}
	response->status = feed->status;
	response->body = buffer_slice(&feed->text);
	return RUNTIME_FETCHED;
}

void
feeds_clear(struct feeds *feeds)
{
	for (struct feed *feed = SLIST_FIRST(&feeds->all), *next; feed != NULL; feed = next) {
		next = SLIST_NEXT(feed, entry);
		download_cancel(feed->download);
		held -= feed->failed ? 0 : buffer_length(&feed->text);
		buffer_free(&feed->text);
		free(feed);
	}
	*feeds = (struct feeds){ 0 };
}
