#include <errno.h>
#include <stdio.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/engine.h"
#include "proxy/fetcher/fetch.h"
#include "proxy/fetcher/keys.h"
#include "proxy/fetcher/library.h"
#include "proxy/protocol/issuer.h"

#define WANTED_GAP_MS 5000 /* between fetches that callers' tokens bring about */
#define RETRY_MS 20

struct key_set {
	struct policy_url url; /* in the present ruleset */
	int shown;             /* how much of it is logged: a query may hold an API key */
	bool listed;           /* a mark for keys_update() */
	struct buffer keys;    /* empty if none are in force */
	char failure[FETCH_FAILURE_SIZE];
	struct fetch *fetch;
	struct event *next, *expiry;
	uint64_t backoff, wanted_after;
	bool tried;
	/* Marks, and not a queue of messages, so that a stuck worker costs nothing. */
	bool owed[WORKERS_MAX + 1];
};

static struct hash sets; /* by URL */
static struct link workers[WORKERS_MAX + 1];

static void flush(void);

static int
send_keys(struct link *link, struct slice url, const char *failure, struct slice keys)
{
	struct message message;

	message_start(&message, PEER_KEYS);
	message_put_bytes(&message, url.data, url.length);
	message_put_string(&message, failure);
	message_put_bytes(&message, keys.data, keys.length);
	return link_send(link, &message);
}

static void
on_retry(evutil_socket_t fd, short events, void *argument)
{
	flush();
}

static void
flush(void)
{
	static struct event *retry;

	if (retry == NULL)
		retry = child_timer(on_retry, NULL);
	HASH_FOREACH (entry, &sets) {
		struct key_set *set = entry->value;

		for (uint32_t index = 1; set->tried && index <= WORKERS_MAX; index++) {
			struct link *link = &workers[index];

			if (!set->owed[index] || !link_is_open(link))
				continue;
			if (link->channel.queued > 0) {
				child_timer_set(retry, RETRY_MS);
				continue;
			}
			send_keys(
			    link, slice_of(set->url.text), set->failure, buffer_slice(&set->keys));
			set->owed[index] = false;
		}
	}
}

static void
announce(struct key_set *set)
{
	memset(set->owed, true, sizeof(set->owed));
	flush();
}

static void
accept_keys(struct key_set *set, struct slice body, struct issuer_caching caching)
{
	if (set->failure[0] != '\0')
		log_info("%.*s: fetched its keys", set->shown, set->url.text);
	set->failure[0] = '\0';
	set->backoff = 0;
	buffer_free(&set->keys);
	if (buffer_append_slice(&set->keys, body) != 0)
		log_fatal("out of memory");
	child_timer_set(set->next, caching.fresh_s * UINT64_C(1000));
	/* The margin lets a refresh end before keys that may not be stale at all are dropped. */
	child_timer_set(set->expiry,
	    (caching.fresh_s + caching.stale_s + ISSUER_FRESH_LEAST_S) * UINT64_C(1000));
}

static void
on_fetched(void *owner, const struct fetch_result *result)
{
	struct key_set *set = owner;
	struct slice body = result->body;
	const char *failure = result->failure != NULL ? result->failure : issuer_check_keys(&body);

	set->fetch = NULL;
	set->tried = true;
	engine_count(FETCH_KEYS, failure == NULL);
	if (failure == NULL) {
		accept_keys(set, body, issuer_read_caching(result->cache_control));
	} else {
		if (strcmp(failure, set->failure) != 0)
			log_warn(
			    "%.*s: cannot fetch its keys: %s", set->shown, set->url.text, failure);
		snprintf(set->failure, sizeof(set->failure), "%s", failure);
		child_timer_set(set->next, backoff_next(&set->backoff));
	}
	announce(set);
}

static void
start(struct key_set *set)
{
	evtimer_del(set->next);
	fetch_cancel(set->fetch);
	set->fetch = fetch_start(&set->url, on_fetched, set);
}

static void
on_due(evutil_socket_t fd, short events, void *argument)
{
	start(argument);
}

static void
on_expiry(evutil_socket_t fd, short events, void *argument)
{
	struct key_set *set = argument;

	log_warn("%.*s: its keys are too old; tokens are refused until a fetch succeeds",
	    set->shown, set->url.text);
	buffer_free(&set->keys);
	if (set->failure[0] == '\0')
		snprintf(set->failure, sizeof(set->failure), "the server did not answer in time");
	announce(set);
}

/* Anyone who can reach a port can name a key that does not exist, and so bring this about. */
static int
handle_wanted(struct link *link, struct message *message)
{
	const uint64_t now = clock_ms();
	struct slice url;

	message_get_bytes(message, &url);
	if (message_end(message) != 0)
		return -EBADMSG;
	struct key_set *set = hash_get(&sets, url.data, url.length);
	if (set == NULL) {
		/* Before the first view, the answer comes with the first fetch. */
		if (view.complete && link->channel.queued == 0)
			send_keys(link, url, "the policy does not have this URL", SLICE(""));
		return 0;
	}
	if (set->fetch != NULL)
		return 0;
	if (now >= set->wanted_after) {
		set->wanted_after = now + WANTED_GAP_MS;
		start(set);
		return 0;
	}
	set->owed[link - workers] = true;
	flush();
	return 0;
}

int
keys_attach_worker(uint32_t index, int fd)
{
	static const struct link_handler handlers[] = { { PEER_KEYS_WANTED, handle_wanted } };
	static const struct link_kind kind = { "a worker", handlers, COUNT(handlers), NULL };
	const int error = link_open(&workers[index], child.base, fd, &kind);

	HASH_FOREACH (entry, &sets)
		((struct key_set *)entry->value)->owed[index] = true;
	flush();
	return error;
}

static void
list(const struct policy_url *url)
{
	struct key_set *set = hash_get(&sets, url->text, strlen(url->text));

	if (set == NULL) {
		set = library_allocate(sizeof(*set));
		set->next = child_timer(on_due, set);
		set->expiry = child_timer(on_expiry, set);
		if (hash_put(&sets, url->text, strlen(url->text), set) != 0)
			log_fatal("out of memory");
	}
	set->url = *url;
	set->shown = (int)strcspn(url->text, "?");
	set->listed = true;
}

void
keys_update(bool refetch)
{
	const struct policy_key_set *declared;

	for (size_t i = 0; (declared = policy_key_set(view.ruleset->policy, i)) != NULL; i++) {
		if (declared->url.text != NULL)
			list(&declared->url);
	}
	HASH_FOREACH (entry, &sets) {
		struct key_set *set = entry->value;

		if (set->listed) {
			set->listed = false;
			if (refetch) {
				set->backoff = 0;
				start(set);
			}
			continue;
		}
		fetch_cancel(set->fetch);
		event_free(set->next);
		event_free(set->expiry);
		buffer_free(&set->keys);
		library_free(hash_remove(&sets, entry->key, entry->length));
	}
}
