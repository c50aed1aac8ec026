#include <arpa/nameser.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include <ares.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/view.h"
#include "proxy/dialer/resolver.h"

#define FAMILY_MAX (RESOLVER_ADDRESSES_MAX / 2)
#define FIRST_TRY_MS 1000 /* doubled on each round of the servers */
#define TRIES 4
#define SECOND_ANSWER_MS 250 /* some servers never answer for one of the families */
#define LOOKUPS_MAX 16384
#define CACHE_MAX 1024
#define CACHE_SECONDS_MAX 30

struct question {
	struct lookup *lookup;
	int type;
	bool answered;
};

struct lookup {
	char name[HOST_SIZE];
	struct question questions[2];
	struct address_list list;
	int error;
	int seconds; /* the least TTL */
	bool cached;
	LIST_HEAD(, resolver_waiter) waiters;
	struct event *timer; /* to tell the waiters; once cached, to expire */
};

static const struct address_list loopback = {
	{ { { [10] = 0xff, 0xff, 127, 0, 0, 1 } }, { { [15] = 1 } } }, 2
};

static ares_channel channel;
static struct event *channel_timer;
static struct hash sockets; /* c-ares's events, by descriptor */
static struct hash lookups; /* by name */
static size_t cached_count;

static void
watch_timeouts(void)
{
	struct timeval wait;

	if (ares_timeout(channel, NULL, &wait) != NULL)
		evtimer_add(channel_timer, &wait);
}

static void
on_channel_event(evutil_socket_t fd, short events, void *argument)
{
	ares_process_fd(channel, (events & EV_READ) ? fd : ARES_SOCKET_BAD,
	    (events & EV_WRITE) ? fd : ARES_SOCKET_BAD);
	watch_timeouts();
}

static void
on_socket_state(void *argument, ares_socket_t fd, int readable, int writable)
{
	const short events = (short)((readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
	struct event *event = hash_remove(&sockets, &fd, sizeof(fd));

	if (event != NULL)
		event_free(event);
	if (events == 0)
		return;
	event = child_watch(fd, (short)events, on_channel_event, NULL);
	if (hash_put(&sockets, &fd, sizeof(fd), event) != 0)
		log_fatal("out of memory");
}

void
resolver_init(void)
{
	static char dns_only[] = "b";
	/* With every one of these given, c-ares consults no file. */
	const int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS |
	    ARES_OPT_SERVERS | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SORTLIST |
	    ARES_OPT_NOROTATE | ARES_OPT_SOCK_STATE_CB;
	struct ares_options options = { .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
		.timeout = FIRST_TRY_MS,
		.tries = TRIES,
		.ndots = 1,
		.lookups = dns_only,
		.sock_state_cb = on_socket_state };
	int status = ares_library_init(ARES_LIB_INIT_ALL);

	if (status == ARES_SUCCESS)
		status = ares_init_options(&channel, &options, given);
	if (status != ARES_SUCCESS)
		log_fatal("cannot start c-ares: %s", ares_strerror(status));
	channel_timer = child_timer(on_channel_event, NULL);
}

static void
drop(struct lookup *lookup)
{
	hash_remove(&lookups, lookup->name, strlen(lookup->name));
	cached_count -= lookup->cached ? 1 : 0;
	event_free(lookup->timer);
	free(lookup);
}

static bool
is_complete(const struct lookup *lookup)
{
	return lookup->questions[0].answered && lookup->questions[1].answered;
}

/* Waiters hear from here, and never from within c-ares. */
static void
on_lookup_timer(evutil_socket_t fd, short events, void *argument)
{
	struct lookup *lookup = argument;

	while (!LIST_EMPTY(&lookup->waiters)) {
		struct resolver_waiter *waiter = LIST_FIRST(&lookup->waiters);

		resolver_cancel(waiter);
		waiter->done(waiter, lookup->list.count > 0 ? 0 : lookup->error, &lookup->list);
	}
	if (!is_complete(lookup))
		return;
	if (lookup->cached || lookup->list.count == 0 || lookup->seconds <= 0 ||
	    cached_count == CACHE_MAX) {
		drop(lookup);
		return;
	}
	lookup->cached = true;
	cached_count++;
	child_timer_set(lookup->timer, (uint64_t)lookup->seconds * 1000);
}

static void
add_record(struct lookup *lookup, const void *bytes, size_t size, int seconds)
{
	struct address address = { { [10] = 0xff, [11] = 0xff } };

	memcpy(address.bytes + sizeof(address.bytes) - size, bytes, size);
	lookup->list.addresses[lookup->list.count++] = address;
	if (seconds < lookup->seconds)
		lookup->seconds = seconds;
}

static void
add_records(struct lookup *lookup, int type, const uint8_t *reply, int length)
{
	struct ares_addrttl four[FAMILY_MAX];
	struct ares_addr6ttl six[FAMILY_MAX];
	int count = FAMILY_MAX;

	if (type == ns_t_a && ares_parse_a_reply(reply, length, NULL, four, &count) == 0) {
		for (int i = 0; i < count; i++)
			add_record(lookup, &four[i].ipaddr, sizeof(four[i].ipaddr), four[i].ttl);
	}
	if (type == ns_t_aaaa && ares_parse_aaaa_reply(reply, length, NULL, six, &count) == 0) {
		for (int i = 0; i < count; i++)
			add_record(lookup, &six[i].ip6addr, sizeof(six[i].ip6addr), six[i].ttl);
	}
}

static void
on_answer(void *argument, int status, int timeouts, uint8_t *reply, int length)
{
	struct question *question = argument;
	struct lookup *lookup = question->lookup;

	/* The servers are changing, and the new ones will be asked. */
	if (status == ARES_ECANCELLED)
		return;
	question->answered = true;
	if (status == ARES_SUCCESS) {
		add_records(lookup, question->type, reply, length);
	} else if (status != ARES_EBADNAME && status != ARES_ENOTFOUND) {
		lookup->error = status == ARES_ETIMEOUT ? -ETIMEDOUT : -EIO;
		lookup->seconds = 0;
	}
	if (is_complete(lookup))
		child_timer_set(lookup->timer, 0);
	else if (lookup->list.count > 0)
		child_timer_set(lookup->timer, SECOND_ANSWER_MS);
}

/* The ids are ours: with no /dev/urandom in the chroot, those of c-ares would be guessable. */
static void
ask(struct question *question)
{
	uint8_t *query = NULL;
	uint16_t id;
	int length, status = ARES_ESERVFAIL;

	if (view.ruleset->config.server_count > 0 && getrandom(&id, sizeof(id), 0) == sizeof(id))
		status = ares_create_query(
		    question->lookup->name, ns_c_in, question->type, id, 1, &query, &length, 0);
	if (status == ARES_SUCCESS)
		ares_send(channel, query, length, on_answer, question);
	else
		on_answer(question, status, 0, NULL, 0);
	ares_free_string(query);
}

static void
ask_unanswered(struct lookup *lookup)
{
	for (size_t i = 0; i < COUNT(lookup->questions); i++) {
		if (!lookup->questions[i].answered)
			ask(&lookup->questions[i]);
	}
	watch_timeouts();
}

static void
set_servers(const struct config *config)
{
	struct ares_addr_port_node nodes[CONFIG_SERVERS_MAX] = { 0 };

	for (uint32_t i = 0; i < config->server_count; i++) {
		const struct config_socket *server = &config->servers[i];
		const size_t skip = address_is_ipv4(&server->address) ? 12 : 0;

		nodes[i].next = i + 1 < config->server_count ? &nodes[i + 1] : NULL;
		nodes[i].family = skip > 0 ? AF_INET : AF_INET6;
		nodes[i].udp_port = nodes[i].tcp_port = server->port;
		memcpy(&nodes[i].addr, server->address.bytes + skip, 16 - skip);
	}
	const int status = ares_set_servers_ports(channel, config->server_count > 0 ? nodes : NULL);
	if (status != ARES_SUCCESS)
		log_fatal("cannot set the name servers: %s", ares_strerror(status));
}

void
resolver_configure(void)
{
	/* c-ares takes new servers only while it is idle. */
	ares_cancel(channel);
	set_servers(&view.ruleset->config);
	HASH_FOREACH (entry, &lookups) {
		struct lookup *lookup = entry->value;

		lookup->seconds = 0;
		if (lookup->cached)
			drop(lookup);
		else
			ask_unanswered(lookup);
	}
}

static struct lookup *
start_lookup(const char *name)
{
	struct lookup *lookup = entry_add(&lookups, name, strlen(name), sizeof(*lookup));

	snprintf(lookup->name, sizeof(lookup->name), "%s", name);
	lookup->questions[0] = (struct question){ lookup, ns_t_a, false };
	lookup->questions[1] = (struct question){ lookup, ns_t_aaaa, false };
	lookup->error = -ENOENT;
	lookup->seconds = CACHE_SECONDS_MAX;
	lookup->timer = child_timer(on_lookup_timer, lookup);
	ask_unanswered(lookup);
	return lookup;
}

void
resolver_ask(struct resolver_waiter *waiter, const char *name, bool use_dns)
{
	const struct config *config = &view.ruleset->config;
	struct lookup *lookup = hash_get(&lookups, name, strlen(name));
	struct address_list fixed = { .count = 0 };

	for (uint32_t i = 0; i < config->host_count && fixed.count < RESOLVER_ADDRESSES_MAX; i++) {
		if (strcmp(config->hosts[i].name, name) == 0)
			fixed.addresses[fixed.count++] = config->hosts[i].address;
	}
	if (fixed.count == 0 && strcmp(name, "localhost") == 0)
		fixed = loopback;
	if (fixed.count > 0 || !use_dns) {
		waiter->done(waiter, fixed.count > 0 ? 0 : -ENOENT, &fixed);
	} else if (lookup == NULL && lookups.count >= LOOKUPS_MAX) {
		waiter->done(waiter, -ENOBUFS, &fixed);
	} else if (lookup != NULL && lookup->list.count > 0 &&
	    (lookup->cached || !evtimer_pending(lookup->timer, NULL))) {
		/* Cached, or the wait for its second answer is over. */
		waiter->done(waiter, 0, &lookup->list);
	} else {
		if (lookup == NULL)
			lookup = start_lookup(name);
		LIST_INSERT_HEAD(&lookup->waiters, waiter, entry);
		waiter->waiting = true;
	}
}

void
resolver_cancel(struct resolver_waiter *waiter)
{
	if (waiter->waiting)
		LIST_REMOVE(waiter, entry);
	waiter->waiting = false;
}
