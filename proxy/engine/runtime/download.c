#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "conf/yaml/url.h"
#include "privsep/clock.h"
#include "privsep/file.h"
#include "proxy/child/peers.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/download.h"

#define FETCHER_MARGIN_MS 5000

struct download {
	TAILQ_ENTRY(download) entry;
	download_done *done;
	void *owner;
	uint64_t tag;
	uint64_t deadline; /* 0 until it has its turn */
	int body;          /* a memory file for the fetcher to fill, once it is asked; or -1 */
	char failure[HOST_SIZE + FETCH_FAILURE_SIZE]; /* for the next review to tell */
	char url[];
};

/* In order of asking. The first DOWNLOADS_MAX have their turn. */
static TAILQ_HEAD(, download) downloads = TAILQ_HEAD_INITIALIZER(downloads);

static void
drop_request(struct download *download)
{
	struct message request;

	if (download->body < 0)
		return;
	close(download->body);
	download->body = -1;
	message_start(&request, PEER_DOWNLOAD_CANCEL);
	message_put_number(&request, download->tag);
	link_send(publish_link(ROLE_FETCHER, 0), &request);
}

static void
withdraw(struct download *download)
{
	drop_request(download);
	TAILQ_REMOVE(&downloads, download, entry);
	engine_review_soon();
}

void
download_cancel(struct download *download)
{
	if (download == NULL)
		return;
	withdraw(download);
	free(download);
}

static void
finish(struct download *download, const struct download_result *result)
{
	withdraw(download);
	download->done(download->owner, result);
	free(download);
}

static void
note_failure(struct download *download, const char *failure)
{
	snprintf(download->failure, sizeof(download->failure), "%s", failure);
}

/* Under the config of the moment, since a reload may come between the start and the turn. */
static bool
is_permitted(struct download *download)
{
	struct url url;
	const char *fault = url_parse(download->url, &url);

	if (fault != NULL) {
		note_failure(download, fault);
		return false;
	}
	if (config_may_fetch(&engine.ruleset->config, url.host, url.port))
		return true;
	const bool ipv6 = strchr(url.host, ':') != NULL;

	snprintf(download->failure, sizeof(download->failure),
	    "%s%s%s:%u is not in runtime.fetch; add it there, in novad.yaml", ipv6 ? "[" : "",
	    url.host, ipv6 ? "]" : "", url.port);
	return false;
}

struct download *
download_start(const char *url, download_done *done, void *owner)
{
	static uint64_t last_tag;
	const size_t size = strlen(url) + 1;
	struct download *download = engine_allocate(sizeof(*download) + size);

	*download =
	    (struct download){ .done = done, .owner = owner, .tag = ++last_tag, .body = -1 };
	memcpy(download->url, url, size);
	TAILQ_INSERT_TAIL(&downloads, download, entry);
	engine_review_soon();
	return download;
}

static void
ask(struct download *download)
{
	struct message request;

	if ((download->body = memfd_create("nova-download", MFD_CLOEXEC)) < 0) {
		note_failure(download, strerror(errno));
		return;
	}
	message_start(&request, PEER_DOWNLOAD);
	message_put_number(&request, download->tag);
	message_put_string(&request, download->url);
	message_put_fd(&request, download->body);
	if (link_send(publish_link(ROLE_FETCHER, 0), &request) != 0)
		note_failure(download, "the fetcher did not answer");
}

static void
advance(struct download *download)
{
	const struct config_timeouts *timeouts = &engine.ruleset->config.timeouts;

	if (download->deadline == 0)
		download->deadline =
		    clock_ms() + timeouts->connect + timeouts->request_head + FETCHER_MARGIN_MS;
	if (engine_reached(download->deadline))
		note_failure(download, "the fetcher did not answer");
	else if (download->body < 0 && publish_can_fetch())
		ask(download);
}

static struct download *
next_failed(void)
{
	struct download *download;
	size_t place = 0;

	TAILQ_FOREACH (download, &downloads, entry) {
		if (is_permitted(download) && place++ < DOWNLOADS_MAX)
			advance(download);
		if (download->failure[0] != '\0')
			break;
	}
	return download;
}

/* One callback a review, since it may start or cancel others. Each brings another review. */
void
download_review(void)
{
	struct download *failed = next_failed();

	if (failed != NULL)
		finish(failed,
		    &(struct download_result){ .failure = failed->failure, .body = SLICE("") });
}

/* The owner gets a copy of the body, which the fetcher cannot change. */
static void
take_reply(struct download *download, uint32_t status, const char *failure)
{
	struct buffer body = { 0 };
	const int error =
	    failure[0] == '\0' ? file_read(download->body, DOWNLOAD_BODY_MAX, &body) : 0;
	struct download_result result = { .status = status, .body = buffer_slice(&body) };

	if (error != 0 || failure[0] != '\0')
		result =
		    (struct download_result){ .failure = error != 0 ? strerror(-error) : failure,
			    .body = SLICE("") };
	close(download->body);
	download->body = -1;
	finish(download, &result);
	buffer_free(&body);
}

int
download_handle_answer(struct link *link, struct message *message)
{
	char failure[FETCH_FAILURE_SIZE];
	struct download *download;
	uint32_t status;
	uint64_t tag;

	message_get_u64(message, &tag);
	message_get_string(message, failure, sizeof(failure));
	message_get_u32(message, &status);
	if (message_end(message) != 0)
		return -EBADMSG;
	/* These words reach the log and terminals. */
	for (char *byte = failure; *byte != '\0'; byte++) {
		if (!isprint((unsigned char)*byte))
			*byte = '?';
	}
	TAILQ_FOREACH (download, &downloads, entry) {
		if (download->tag == tag && download->body >= 0) {
			take_reply(download, status, failure);
			break;
		}
	}
	return 0;
}

void
download_forget_fetcher(void)
{
	struct download *download;

	TAILQ_FOREACH (download, &downloads, entry) {
		if (download->body >= 0)
			close(download->body);
		download->body = -1;
	}
	engine_review_soon();
}
