#include <unistd.h>

#include "conf/yaml/url.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/engine.h"
#include "proxy/fetcher/feed.h"
#include "proxy/fetcher/fetch.h"

static struct order {
	struct fetch *fetch; /* NULL if the slot is free */
	uint64_t tag;
	int body;
} orders[DOWNLOADS_MAX];

static void
answer(uint64_t tag, const char *failure, uint32_t status)
{
	struct message message;

	engine_count(FETCH_FEED, status / 100 == 2);
	message_start(&message, PEER_DOWNLOADED);
	message_put_number(&message, tag);
	message_put_string(&message, failure);
	message_put_number(&message, status);
	engine_send(&message);
}

/* A reply of any status is the policy's to judge. */
static void
on_fetched(void *owner, const struct fetch_result *result)
{
	struct order *order = owner;
	const bool failed = result->status == 0 && result->failure != NULL;

	order->fetch = NULL;
	close(order->body);
	answer(order->tag, failed ? result->failure : "", result->status);
}

static void
drop(struct order *order)
{
	if (order->fetch == NULL)
		return;
	fetch_cancel(order->fetch);
	order->fetch = NULL;
	close(order->body);
}

/* Returns why not, or NULL once it has taken the descriptor. */
static const char *
start(uint64_t tag, const char *text, int body)
{
	struct order *order = orders;
	struct url url;
	const char *fault = url_parse(text, &url);

	if (fault != NULL)
		return fault;
	/* The dialer would also connect us to Vault, and to issuers of tokens. */
	if (!config_may_fetch(&view.ruleset->config, url.host, url.port))
		return "the host is not in runtime.fetch";
	while (order->fetch != NULL) {
		if (++order == orders + COUNT(orders))
			return "too many downloads at once";
	}
	*order = (struct order){ .tag = tag, .body = body };
	order->fetch =
	    fetch_start(&(struct policy_url){ text, url.host, url.port }, on_fetched, order);
	fetch_set_sink(order->fetch, body, DOWNLOAD_BODY_MAX);
	return NULL;
}

int
feed_handle_download(struct link *link, struct message *request)
{
	char url[URL_SIZE];
	uint64_t tag;
	int body = -1;

	message_get_u64(request, &tag);
	message_get_string(request, url, sizeof(url));
	const int error = message_get_fd(request, &body);
	if (message_end(request) != 0 || !view.complete) {
		close(body);
		return -EBADMSG;
	}
	const char *failure = error != 0 ? "out of descriptors" : start(tag, url, body);

	if (failure != NULL) {
		close(body);
		answer(tag, failure, 0);
	}
	return 0;
}

int
feed_handle_cancel(struct link *link, struct message *request)
{
	uint64_t tag;

	message_get_u64(request, &tag);
	if (message_end(request) != 0)
		return -EBADMSG;
	for (size_t i = 0; i < COUNT(orders); i++) {
		if (orders[i].tag == tag)
			drop(&orders[i]);
	}
	return 0;
}

void
feed_drop_all(void)
{
	for (size_t i = 0; i < COUNT(orders); i++)
		drop(&orders[i]);
}
