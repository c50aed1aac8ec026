#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "conf/bundle/bundle.h"
#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/bundle.h"
#include "proxy/fetcher/engine.h"
#include "proxy/fetcher/fetch.h"
#include "proxy/fetcher/library.h"
#include "proxy/fetcher/token.h"

/* By this type, a server tells OPA that it holds requests until there is news. */
#define LONG_POLL_TYPE "application/vnd.openpolicyagent.bundles"
#define BEARER "Bearer "

static struct {
	int body; /* or -1 if there is no order */
	uint64_t tag;
	char etag[BUNDLE_ETAG_SIZE];
	uint64_t question;   /* the last put to the keeper */
	struct fetch *fetch; /* NULL while the token is awaited */
} order = { .body = -1 };

static void
drop_order(void)
{
	fetch_cancel(order.fetch);
	order.fetch = NULL;
	if (order.body >= 0)
		close(order.body);
	order.body = -1;
}

/* One that could not go back in a header is done without. */
static struct slice
usable_etag(struct slice etag)
{
	for (size_t i = 0; i < etag.length; i++) {
		if (etag.data[i] < ' ' || etag.data[i] > '~')
			return SLICE("");
	}
	return etag.length < BUNDLE_ETAG_SIZE ? etag : SLICE("");
}

static void
on_fetched(void *owner, const struct fetch_result *result)
{
	const bool unchanged = result->status == 304 && order.etag[0] != '\0';
	const bool failed = result->failure != NULL && !unchanged;
	const struct slice etag = usable_etag(result->etag), type = result->content_type;
	struct message answer;

	order.fetch = NULL;
	drop_order();
	engine_count(FETCH_BUNDLE, !failed);
	message_start(&answer, PEER_BUNDLE_FETCHED);
	message_put_number(&answer, order.tag);
	message_put_string(&answer, failed ? result->failure : "");
	message_put_number(&answer, !unchanged);
	message_put_number(&answer,
	    type.length >= strlen(LONG_POLL_TYPE) &&
	        strncasecmp(type.data, LONG_POLL_TYPE, strlen(LONG_POLL_TYPE)) == 0);
	message_put_bytes(&answer, etag.data, etag.length);
	engine_send(&answer);
}

static void
fail(const char *failure)
{
	on_fetched(NULL, &(struct fetch_result){ .failure = failure });
}

static void
start(void)
{
	const struct config_bundle *config = &view.ruleset->config.bundle;
	char wait[32];

	order.fetch = fetch_start(
	    &(struct policy_url){ config->url, config->host, config->port }, on_fetched, NULL);
	fetch_set_bundle(order.fetch, order.body, BUNDLE_FILE_MAX);
	if (order.etag[0] != '\0')
		fetch_add_header(order.fetch, "If-None-Match", usable_etag(slice_of(order.etag)));
	snprintf(wait, sizeof(wait), "wait=%" PRIu64, config->wait / 1000);
	if (config->wait > 0)
		fetch_add_header(order.fetch, "Prefer", slice_of(wait));
}

int
bundle_handle_fetch(struct link *link, struct message *request)
{
	struct message question;

	drop_order();
	message_get_u64(request, &order.tag);
	message_get_string(request, order.etag, sizeof(order.etag));
	const int error = message_get_fd(request, &order.body);
	if (message_end(request) != 0 || !view.complete) {
		drop_order();
		return -EBADMSG;
	}
	if (error != 0) {
		fail("out of descriptors");
	} else if (!view.ruleset->config.bundle.bearer) {
		start();
	} else {
		message_start(&question, PEER_BUNDLE_TOKEN_WANTED);
		message_put_number(&question, ++order.question);
		if (token_send_keeper(&question) != 0)
			bundle_forget_keeper();
	}
	return 0;
}

static bool
awaits_token(void)
{
	return order.body >= 0 && order.fetch == NULL;
}

int
bundle_handle_token(struct link *link, struct message *answer)
{
	char failure[FETCH_FAILURE_SIZE];
	struct slice token;
	uint64_t question;

	answer->sensitive = true;
	message_get_u64(answer, &question);
	message_get_string(answer, failure, sizeof(failure));
	message_get_bytes(answer, &token);
	if (message_end(answer) != 0)
		return -EBADMSG;
	if (!awaits_token() || question != order.question)
		return 0;
	/* A reload may have named a server that is to get no token. */
	if (failure[0] != '\0' || !view.ruleset->config.bundle.bearer) {
		fail(failure[0] != '\0' ? failure : "the settings changed");
		return 0;
	}
	char *value = library_allocate(sizeof(BEARER) + token.length);

	memcpy(stpcpy(value, BEARER), token.data, token.length);
	start();
	fetch_add_header(order.fetch, "Authorization", slice_of(value));
	library_free(value);
	return 0;
}

void
bundle_forget_keeper(void)
{
	if (awaits_token())
		fail("the keeper has not answered");
}
