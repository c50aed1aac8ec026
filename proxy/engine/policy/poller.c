#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "conf/bundle/bundle.h"
#include "privsep/clock.h"
#include "privsep/file.h"
#include "proxy/child/backoff.h"
#include "proxy/child/peers.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/policy/poller.h"
#include "proxy/engine/publish.h"

#define LONG_POLL_GAP_MS 1000 /* for a server that says that it waits, and does not */
#define FETCHER_MARGIN_MS 5000
/* A static server's ETag is often a size and a time in seconds, which two bundles may share. */
#define ETAG_LIFE_MS (UINT64_C(1000) * 60 * 10)

static struct {
	int body; /* a memory file for the fetcher to fill, while a request is out; or -1 */
	uint64_t tag, asked, deadline;
	uint64_t due, backoff;
	bool conditional, long_polls;
	char etag[BUNDLE_ETAG_SIZE];
	uint64_t etag_end;
	char judged[SIGN_DIGEST_SIZE]; /* the last body, which need not be judged again */
} poller = { .body = -1 };

static void
drop_request(void)
{
	if (poller.body >= 0)
		close(poller.body);
	poller.body = -1;
	engine_review_soon();
}

static void
fail(const char *failure)
{
	drop_request();
	bundles_note_fetch(failure);
	poller.etag[0] = '\0';
	poller.due = clock_ms() + backoff_next(&poller.backoff);
}

static void
ask(void)
{
	const struct config *config = &engine.ruleset->config;
	struct message request;

	poller.asked = clock_ms();
	poller.deadline = poller.asked + config->timeouts.connect + config->bundle.wait +
	    config->timeouts.request_head + FETCHER_MARGIN_MS;
	if ((poller.body = memfd_create("nova-bundle", MFD_CLOEXEC)) < 0) {
		fail(strerror(errno));
		return;
	}
	poller.conditional = poller.etag[0] != '\0' && poller.asked < poller.etag_end;
	message_start(&request, PEER_FETCH_BUNDLE);
	message_put_number(&request, ++poller.tag);
	message_put_string(&request, poller.conditional ? poller.etag : "");
	message_put_fd(&request, poller.body);
	if (link_send(publish_link(ROLE_FETCHER, 0), &request) != 0)
		fail("the fetcher did not answer");
}

void
poller_review(void)
{
	if (engine.ruleset->config.bundle.source != SOURCE_BUNDLE_URL || child.retiring ||
	    engine.stop != 0)
		return;
	if (poller.body < 0 && publish_can_fetch() && engine_reached(poller.due))
		ask();
	if (poller.body >= 0 && engine_reached(poller.deadline))
		fail("the fetcher did not answer");
}

/* Gives what bundles_offer() does. It works on a copy, which the fetcher cannot change. */
static int
take_body(void)
{
	char digest[SIGN_DIGEST_SIZE];
	struct buffer archive = { 0 };
	int result = file_read(poller.body, BUNDLE_FILE_MAX, &archive);

	sign_digest(buffer_slice(&archive), digest);
	if (result == 0 && strcmp(digest, poller.judged) != 0)
		result = bundles_offer(buffer_slice(&archive));
	if (result >= 0)
		memcpy(poller.judged, digest, sizeof(digest));
	buffer_free(&archive);
	return result;
}

/*
 * The wait runs from the request, so a server that held it is asked again at once. So is one that
 * had news, or had no ETag to wait on: it may hold the next request without saying so.
 */
static void
plan_next(bool progressed)
{
	const struct config_bundle *config = &engine.ruleset->config.bundle;
	uint64_t gap = config->interval;

	if (config->wait > 0 && poller.etag[0] != '\0') {
		if (progressed || !poller.conditional)
			gap = 0;
		else if (poller.long_polls && gap > LONG_POLL_GAP_MS)
			gap = LONG_POLL_GAP_MS;
	}
	drop_request();
	bundles_note_fetch("");
	poller.backoff = 0;
	poller.due = poller.asked + gap;
}

int
poller_handle_answer(struct link *link, struct message *message)
{
	char failure[FETCH_FAILURE_SIZE], etag[BUNDLE_ETAG_SIZE];
	bool changed, long_polls;
	uint64_t tag;

	message_get_u64(message, &tag);
	message_get_string(message, failure, sizeof(failure));
	message_get_bool(message, &changed);
	message_get_bool(message, &long_polls);
	message_get_string(message, etag, sizeof(etag));
	if (message_end(message) != 0)
		return -EBADMSG;
	if (poller.body < 0 || tag != poller.tag || child.retiring || engine.stop != 0)
		return 0;
	const int result = changed && failure[0] == '\0' ? take_body() : 0;

	if (failure[0] != '\0' || result < 0) {
		fail(result < 0 ? strerror(-result) : failure);
		return 0;
	}
	if (changed) {
		memcpy(poller.etag, etag, sizeof(etag));
		poller.etag_end = clock_ms() + ETAG_LIFE_MS;
		poller.long_polls = long_polls;
	}
	plan_next(result > 0);
	return 0;
}

void
poller_restart(void)
{
	drop_request();
	poller.due = poller.backoff = 0;
	poller.etag[0] = poller.judged[0] = '\0';
}

void
poller_forget_fetcher(void)
{
	drop_request();
}
