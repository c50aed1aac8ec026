#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "proxy/child/peers.h"
#include "proxy/engine/control/commands.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director.h"
#include "proxy/engine/ledger.h"
#include "proxy/engine/pods/health.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/policy/poller.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/download.h"
#include "proxy/engine/runtime/kernel.h"
#include "proxy/engine/runtime/observer.h"
#include "proxy/engine/upgrade.h"

#define UNRESPONSIVE_MS 2000
#define RETRY_MS 250
#define HANDLERS_MAX 16
/* A publication takes two serials: the lower for its ruleset, the higher for its table. */
#define SERIAL_STEP 2
#define FIRST_WORKER (ROLE_WORKER - ROLE_KEEPER + 1)

struct peer {
	struct link link;
	enum role role;
	uint32_t index; /* an elder worker's, in its own generation */
	uint64_t sent, applied;
	uint64_t owing_since; /* when it was last sent something with nothing owed */
};

/*
 * The keeper, the dialer and the fetcher; the syscall supervisor, as if it were worker 0; the
 * workers; the elder workers; from the end, the other elders; and past them, the observer.
 */
static struct peer peers[FIRST_WORKER + PUBLISH_WORKERS_MAX + 1];
static uint32_t last_worker = WORKERS_MAX, other_elders;
static uint64_t serial, ruleset_serial;
static bool changed, wants_fetcher, wants_observer;
static int sealed_table = -1, sealed_roster = -1;
static int sealed_whole_table = -1; /* the observer's, sealed when it is first needed */

static struct peer *
peer_of(enum role role, uint32_t index)
{
	if (role == ROLE_OBSERVER)
		return &peers[COUNT(peers) - 1];
	if (role == ROLE_SYSCALLS)
		return &peers[FIRST_WORKER + METRICS_SYSCALLS - 1];
	return &peers[role == ROLE_WORKER ? FIRST_WORKER + index - 1
	                                  : (uint32_t)(role - ROLE_KEEPER)];
}

static uint32_t
worker_index(const struct link *link)
{
	return (uint32_t)(CONTAINER_OF(link, struct peer, link) - peers) - FIRST_WORKER + 1;
}

struct link *
publish_link(enum role role, uint32_t index)
{
	return &peer_of(role, index)->link;
}

static int
handle_applied(struct link *link, struct message *message)
{
	struct peer *peer = CONTAINER_OF(link, struct peer, link);
	uint64_t applied;

	message_get_u64(message, &applied);
	if (message_end(message) != 0)
		return -EBADMSG;
	if (applied > peer->applied && applied <= peer->sent) {
		peer->applied = applied;
		engine_review_soon();
	}
	return 0;
}

static int
handle_sample(struct link *link, struct message *message)
{
	return metrics_take_sample(worker_index(link), message);
}

static int
handle_collected(struct link *link, struct message *message)
{
	return metrics_take_collected(worker_index(link), message);
}

static int
handle_drained(struct link *link, struct message *message)
{
	return pods_take_drained(worker_index(link), message);
}

static int
handle_fetched(struct link *link, struct message *message)
{
	return metrics_take_fetched(message);
}

static void
on_keeper_gone(struct link *link)
{
	commands_forget_keeper();
	upgrade_forget_outages();
	engine_review_soon();
}

static void
on_dialer_gone(struct link *link)
{
	health_forget_probes();
}

static void
on_fetcher_gone(struct link *link)
{
	poller_forget_fetcher();
	download_forget_fetcher();
}

static void
on_gone(struct link *link)
{
	engine_review_soon();
}

static void
on_worker_gone(struct link *link)
{
	metrics_forget_worker(worker_index(link));
	ledger_leave(worker_index(link));
	engine_review_soon();
}

static void
on_syscalls_gone(struct link *link)
{
	metrics_forget_worker(METRICS_SYSCALLS);
	engine_review_soon();
}

static void
on_observer_gone(struct link *link)
{
	observer_forget();
}

static int
handle_observer_sample(struct link *link, struct message *message)
{
	return metrics_take_sample(METRICS_OBSERVER, message);
}

static const struct link_handler from_keeper[] = {
	{ PEER_APPLIED, handle_applied },
	{ PEER_CERTIFICATE, commands_handle_certificate },
	{ PEER_SVID, health_handle_svid },
	{ PEER_OUTAGES, upgrade_handle_outages },
};
static const struct link_handler from_dialer[] = {
	{ PEER_APPLIED, handle_applied },
	{ PEER_PROBED, health_handle_probed },
};
static const struct link_handler from_fetcher[] = {
	{ PEER_APPLIED, handle_applied },
	{ PEER_FETCHED, handle_fetched },
	{ PEER_BUNDLE_FETCHED, poller_handle_answer },
	{ PEER_DOWNLOADED, download_handle_answer },
};
static const struct link_handler from_worker[] = {
	{ PEER_APPLIED, handle_applied },
	{ PEER_SAMPLE, handle_sample },
	{ PEER_COLLECTED, handle_collected },
	{ PEER_DRAINED, handle_drained },
};
static const struct link_handler from_syscalls[] = {
	{ PEER_APPLIED, handle_applied },
	{ PEER_SAMPLE, handle_sample },
	{ PEER_COLLECTED, handle_collected },
};
static const struct link_handler from_observer[] = {
	{ PEER_APPLIED, handle_applied },
	{ PEER_SAMPLE, handle_observer_sample },
	{ PEER_SOURCE, observer_handle_source },
	{ PEER_RING_LOSSES, observer_handle_ring_losses },
	{ PEER_COLLECTED, observer_handle_collected },
};
static const struct link_kind kinds[] = {
	[ROLE_KEEPER] = { "the keeper", from_keeper, COUNT(from_keeper), on_keeper_gone },
	[ROLE_DIALER] = { "the dialer", from_dialer, COUNT(from_dialer), on_dialer_gone },
	[ROLE_FETCHER] = { "the fetcher", from_fetcher, COUNT(from_fetcher), on_fetcher_gone },
	[ROLE_WORKER] = { "a worker", from_worker, COUNT(from_worker), on_worker_gone },
	[ROLE_SYSCALLS] = { "the syscall supervisor", from_syscalls, COUNT(from_syscalls),
	    on_syscalls_gone },
	[ROLE_OBSERVER] = { "the observer", from_observer, COUNT(from_observer), on_observer_gone },
};

int
publish_handle_peer(struct link *link, struct message *notice)
{
	enum role role;
	uint32_t index;
	int fd;

	engine_require(child_get_peer(notice, &role, &index, &fd));
	if (role == ROLE_LIAISON)
		return director_attach(fd);
	if (role < ROLE_KEEPER || (role == ROLE_WORKER && index == 0))
		return -EBADMSG;
	struct peer *peer = peer_of(role, index);
	if (link_is_open(&peer->link))
		kinds[role].closed(&peer->link);
	engine_require(link_open(&peer->link, child.base, fd, &kinds[role]));
	peer->role = role;
	peer->sent = peer->applied = 0;
	if (role == ROLE_WORKER)
		ledger_join(&peer->link, index, index);
	if (role == ROLE_OBSERVER)
		kernel_greet_observer();
	engine_review_soon();
	return 0;
}

static int
ignore(struct link *link, struct message *message)
{
	return 0;
}

/* An elder that is no worker is heard only on what it has applied. */
static const struct link_kind *
elder_kind(enum role role)
{
	static struct link_handler handlers[ROLE_COUNT][HANDLERS_MAX];
	static struct link_kind made[ROLE_COUNT];
	const struct link_kind *kind = &kinds[role];
	size_t count = 0;

	for (; count < kind->handler_count && count < HANDLERS_MAX; count++) {
		handlers[role][count] = kind->handlers[count];
		if (kind->handlers[count].type != PEER_APPLIED)
			handlers[role][count].handle = ignore;
	}
	made[role] = (struct link_kind){ "an elder", handlers[role], count, on_gone };
	return &made[role];
}

/* All of an engine's elders are older than it is, so no place is ever used again. */
int
publish_handle_elder(struct link *link, struct message *notice)
{
	enum role role;
	uint32_t index;
	int fd;

	engine_require(child_get_peer(notice, &role, &index, &fd));
	/* It enforces nothing, and is about to exit. */
	if (role == ROLE_LIAISON)
		return close(fd);
	if (role < ROLE_KEEPER || last_worker + other_elders == PUBLISH_WORKERS_MAX)
		return -EBADMSG;
	struct peer *peer = peer_of(ROLE_WORKER,
	    role == ROLE_WORKER ? ++last_worker : PUBLISH_WORKERS_MAX - other_elders++);
	peer->role = role;
	peer->index = index;
	engine_require(link_open(
	    &peer->link, child.base, fd, role == ROLE_WORKER ? &kinds[role] : elder_kind(role)));
	if (role == ROLE_WORKER)
		ledger_join(&peer->link, last_worker, index);
	engine_review_soon();
	return 0;
}

uint32_t
publish_last_worker(void)
{
	return last_worker;
}

uint32_t
publish_elder_index(uint32_t number)
{
	const struct peer *peer = peer_of(ROLE_WORKER, number);

	return link_is_open(&peer->link) ? peer->index : 0;
}

void
publish_drop_worker(uint32_t index)
{
	struct link *link = publish_link(ROLE_WORKER, index);

	link_close(link);
	on_worker_gone(link);
}

void
publish_init(void)
{
	/* From the clock, so that a new engine starts above anything that the last one sent. */
	serial = clock_ms() * 1000;
	publish_ruleset();
}

uint64_t
publish_latest(void)
{
	return changed ? serial + SERIAL_STEP : serial;
}

uint64_t
publish_table(void)
{
	changed = true;
	engine_review_soon();
	return publish_latest();
}

static bool
has_url(const struct policy *policy)
{
	const struct policy_workload *workload;
	const struct policy_key_set *set;

	for (size_t i = 0; (set = policy_key_set(policy, i)) != NULL; i++) {
		if (set->url.text != NULL)
			return true;
	}
	for (size_t i = 0; (workload = policy_workload(policy, i)) != NULL; i++) {
		for (size_t j = 0; j < workload->credential_count; j++) {
			if (workload->credentials[j]->kind == CREDENTIAL_OAUTH2)
				return true;
		}
	}
	return false;
}

uint64_t
publish_ruleset(void)
{
	struct message request;

	wants_fetcher = engine.ruleset->config.bundle.source == SOURCE_BUNDLE_URL ||
	    engine.ruleset->config.vault.url[0] != '\0' || has_url(engine.ruleset->policy) ||
	    engine.ruleset->config.runtime.feed_count > 0;
	message_start(&request, REQUEST_FETCHER);
	message_put_number(&request, wants_fetcher);
	engine_require(child_call(&request, NULL));
	wants_observer = engine.ruleset->runtime != NULL;
	observer_want(wants_observer);
	confine_follow_ruleset();
	ruleset_serial = publish_table() - 1;
	return publish_latest();
}

static int
seal_table(bool with_cgroups)
{
	const struct pod *pod;
	struct message table;

	message_start(&table, PEER_TABLE);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		const struct endpoint endpoint = pod_as_published(pod);

		if (with_cgroups || !endpoint_is_cgroup(&endpoint))
			endpoint_put(&table, &endpoint);
	}
	engine_require(message_finish(&table));
	const int fd = file_seal("nova-table", buffer_slice(&table.bytes));
	engine_require(fd < 0 ? fd : 0);
	message_free(&table);
	return fd;
}

static bool
send_sealed(struct peer *peer, enum peer_message type, uint64_t number, int fd)
{
	struct message message;

	message_start(&message, type);
	message_put_number(&message, number);
	message_put_fd(&message, fd);
	if (link_send(&peer->link, &message) != 0)
		return false;
	peer->sent = number;
	return true;
}

/* A child that has stopped reading is sent nothing more, and later skips to the newest. */
static bool
catch_up(struct peer *peer)
{
	if (peer->link.channel.queued > 0)
		return false;
	if (peer->applied == peer->sent)
		peer->owing_since = clock_ms();
	if (peer->role == ROLE_SYSCALLS)
		return (peer->sent >= ruleset_serial ||
		           send_sealed(
		               peer, PEER_CATALOG, ruleset_serial, confine_sealed_catalog())) &&
		    send_sealed(peer, PEER_ROSTER, serial, sealed_roster);
	if (peer->sent < ruleset_serial &&
	    !send_sealed(peer, PEER_RULESET, ruleset_serial, engine.sealed))
		return false;
	if (peer->role != ROLE_OBSERVER)
		return send_sealed(peer, PEER_TABLE, serial, sealed_table);
	if (sealed_whole_table < 0)
		sealed_whole_table = seal_table(true);
	return send_sealed(peer, PEER_TABLE, serial, sealed_whole_table);
}

void
publish_review(void)
{
	if (changed) {
		store_save();
		ledger_follow_pods();
		close(sealed_table);
		sealed_table = seal_table(false);
		close(sealed_whole_table);
		sealed_whole_table = -1;
		close(sealed_roster);
		sealed_roster = confine_seal_roster();
		serial += SERIAL_STEP;
		changed = false;
	}
	for (struct peer *peer = peers; peer < peers + COUNT(peers); peer++) {
		if (link_is_open(&peer->link) && peer->sent < serial && !catch_up(peer))
			engine_reached(clock_ms() + RETRY_MS);
	}
}

static bool
has_applied(const struct peer *peer, uint64_t number)
{
	return link_is_open(&peer->link) && peer->applied >= number;
}

bool
publish_worker_applied(uint32_t index, uint64_t number)
{
	return has_applied(peer_of(ROLE_WORKER, index), number);
}

bool
publish_can_fetch(void)
{
	return has_applied(peer_of(ROLE_KEEPER, 0), ruleset_serial) &&
	    has_applied(peer_of(ROLE_DIALER, 0), ruleset_serial) &&
	    has_applied(peer_of(ROLE_FETCHER, 0), ruleset_serial);
}

const char *
publish_fetcher_state(void)
{
	if (!wants_fetcher)
		return "unneeded";
	return has_applied(peer_of(ROLE_FETCHER, 0), PUBLISH_FIRST) ? "running" : "starting";
}

/* Is a child that does not always count to be waited for? */
static bool
is_awaited(const struct peer *peer, enum peers which)
{
	return which != PEERS_CORE && link_is_open(&peer->link) &&
	    (which == PEERS_ALL || peer->applied >= peer->sent ||
	        !engine_reached(peer->owing_since + UNRESPONSIVE_MS));
}

const char *
publish_laggard(uint64_t number, enum peers which)
{
	static char text[64];
	static bool was_ready;
	const struct peer *syscalls = peer_of(ROLE_SYSCALLS, 0);
	const struct peer *observer = peer_of(ROLE_OBSERVER, 0);

	if (!has_applied(peer_of(ROLE_KEEPER, 0), number))
		return "the keeper has not answered";
	if (!has_applied(peer_of(ROLE_DIALER, 0), number))
		return "the dialer has not answered";
	if (wants_fetcher && (which == PEERS_ALL || !was_ready) &&
	    !has_applied(peer_of(ROLE_FETCHER, 0), number))
		return "the fetcher has not answered";
	if (!has_applied(syscalls, number) && (!was_ready || is_awaited(syscalls, which)))
		return "the syscall supervisor has not answered";
	if (wants_observer && !has_applied(observer, number) &&
	    (which == PEERS_ALL || !was_ready || is_awaited(observer, which)))
		return "the observer has not answered";
	for (uint32_t index = 1; index <= PUBLISH_WORKERS_MAX; index++) {
		const struct peer *peer = peer_of(ROLE_WORKER, index);

		if (has_applied(peer, number))
			continue;
		if (index > engine.ruleset->config.workers && !is_awaited(peer, which))
			continue;
		if (index > WORKERS_MAX)
			return "a process from before an upgrade has not answered";
		snprintf(text, sizeof(text), "worker %u has not answered", index);
		return text;
	}
	was_ready = true;
	return NULL;
}
