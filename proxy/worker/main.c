#include <errno.h>
#include <malloc.h>
#include <unistd.h>

#include "proxy/child/child.h"
#include "proxy/child/signer.h"
#include "proxy/worker/agent.h"
#include "proxy/worker/audit.h"
#include "proxy/worker/bearer.h"
#include "proxy/worker/egress.h"
#include "proxy/worker/identity.h"
#include "proxy/worker/jail.h"
#include "proxy/worker/key_set.h"
#include "proxy/worker/listener.h"
#include "proxy/worker/replica.h"
#include "proxy/worker/room.h"
#include "proxy/worker/secret.h"
#include "proxy/worker/tls.h"
#include "proxy/worker/witness.h"
#include "proxy/worker/worker.h"

#define KEEPER_WAIT_MS 2000
#define COUNTERS_EVERY_MS 1000

static struct link engine;
static struct link keeper;
static uint64_t keeper_serial; /* the keeper has sent all that follows from it */
static uint64_t reported_serial;
static uint64_t started;
static bool heard_keeper;
static struct event *ticker;

bool
worker_is_settled(void)
{
	return view.complete && (heard_keeper || task_now - started >= KEEPER_WAIT_MS);
}

void
worker_keep_ticking(void)
{
	if (!evtimer_pending(ticker, NULL))
		child_timer_set(ticker, WORKER_TICK_MS);
}

static void
on_tick(evutil_socket_t fd, short events, void *argument)
{
	static uint64_t counters_sent;

	task_update_clock();
	listener_tick();
	bool busy = egress_adopt_early();
	bool needed = busy || dial_may_hand_over();
	busy |= pod_tick(&engine);
	const bool lingering = wire_tick();
	busy |= lingering;
	busy |= witness_flush();
	needed |= lingering;
	if (child.retiring && !needed && !pod_any_caller())
		event_base_loopbreak(child.base);
	if (!busy || task_now - counters_sent >= COUNTERS_EVERY_MS) {
		counters_send(&engine, false);
		counters_sent = task_now;
	}
	if (busy || child.retiring)
		worker_keep_ticking();
}

static void
on_retire(void)
{
	listener_close_all();
	worker_keep_ticking();
}

/* A view is in force only once its certificates and secrets are here too. */
static void
report_applied(void)
{
	if (view.complete && reported_serial != view.serial &&
	    (!link_is_open(&keeper) || keeper_serial >= view.serial)) {
		view_send_applied(&engine);
		reported_serial = view.serial;
	}
}

static void
on_view_changed(const struct ruleset *before)
{
	static bool seen_one;

	task_update_clock();
	if (before != NULL || !seen_one) {
		trust_reload(before);
		bearer_reload();
		agent_reload(before);
	}
	seen_one = true;
	replica_forget_all();
	pod_sync(before != NULL);
	identity_prune();
	secret_prune();
	listener_sync();
	egress_adopt_early();
	/* A pod with nothing open is drained at once, with its audit lines in the log. */
	audit_flush();
	witness_flush();
	if (pod_tick(&engine))
		worker_keep_ticking();
	report_applied();
}

static int
handle_collect(struct link *link, struct message *message)
{
	struct message reply;
	uint64_t serial;

	if (message_get_u64(message, &serial) != 0 || message_end(message) != 0)
		return -EBADMSG;
	audit_flush();
	witness_flush();
	counters_send(link, false);
	message_start(&reply, PEER_COLLECTED);
	message_put_number(&reply, serial);
	link_send(link, &reply);
	return 0;
}

static int
handle_keeper_applied(struct link *link, struct message *message)
{
	if (message_get_u64(message, &keeper_serial) != 0 || message_end(message) != 0)
		return -EBADMSG;
	task_update_clock();
	heard_keeper = true;
	secret_keeper_settled();
	listener_sync();
	pod_resume_handshakes();
	egress_adopt_early();
	report_applied();
	return 0;
}

static void
on_keeper_closed(struct link *link)
{
	keeper_serial = 0;
	identity_keeper_lost();
	secret_keeper_lost();
	listener_sync();
	report_applied();
}

static int
connect_engine(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_RULESET, view_handle_ruleset },
		{ PEER_TABLE, view_handle_table },
		{ PEER_LEDGER, share_handle_ledger },
		{ PEER_COLLECT, handle_collect },
	};
	static const struct link_kind kind = { "the engine", handlers, COUNT(handlers), NULL };
	const int error = link_open(&engine, child.base, fd, &kind);

	reported_serial = 0;
	counters_send(&engine, true);
	return error;
}

static int
connect_keeper(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_TRUST, trust_handle_node_ca },
		{ PEER_BUNDLE, trust_handle_bundle },
		{ PEER_IDENTITY, identity_handle_certificate },
		{ PEER_NO_IDENTITY, identity_handle_lack },
		{ PEER_PORT_CERTIFICATE, identity_handle_port_certificate },
		{ PEER_SECRET, secret_handle },
		{ PEER_SECRET_FAILED, secret_handle },
		{ PEER_APPLIED, handle_keeper_applied },
	};
	static const struct link_kind kind = { "the keeper", handlers, COUNT(handlers),
		on_keeper_closed };

	if (link_is_open(&keeper))
		on_keeper_closed(&keeper);
	return link_open(&keeper, child.base, fd, &kind);
}

static int
handle_peer(struct link *link, struct message *message)
{
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(message, &role, &index, &fd);

	if (error != 0)
		return error;
	if (message->type == NOTICE_SIGNER) {
		signer_connect(fd);
		listener_sync();
		pod_resume_handshakes();
		return 0;
	}
	if (role == ROLE_ENGINE)
		return connect_engine(fd);
	if (role == ROLE_OBSERVER)
		return witness_connect(fd);
	if (role == ROLE_FETCHER)
		return key_set_connect(fd);
	return role == ROLE_KEEPER ? connect_keeper(fd) : dial_connect(fd);
}

static int
handle_audit_log(struct link *link, struct message *message)
{
	int fd;

	if (message_get_fd(message, &fd) != 0)
		return -EMFILE;
	audit_open(fd);
	return message_end(message);
}

int
main(int argc, char **argv)
{
	static const struct link_handler notices[] = {
		{ NOTICE_PEER, handle_peer },
		{ NOTICE_SIGNER, handle_peer },
		{ NOTICE_AUDIT_LOG, handle_audit_log },
		{ NOTICE_LISTENER, listener_handle_add },
		{ NOTICE_UNLISTEN, listener_handle_remove },
	};

	child_init(ROLE_WORKER, argc, argv);
	/* OpenSSL frees its record buffers after each use: the heap must not shrink each time. */
	mallopt(M_MMAP_THRESHOLD, 1 << 18);
	mallopt(M_TRIM_THRESHOLD, 1 << 21);
	tls_init();
	signer_init();
	bearer_init();
	agent_init();
	secret_init(&keeper);
	task_init();
	audit_init();
	room_init();
	share_init(wire_take_turn);
	ticker = child_timer(on_tick, NULL);
	started = task_now;
	view.changed = on_view_changed;
	child.retire = on_retire;
	jail_lock(&worker_jail);
	child_run(notices, COUNT(notices));

	task_update_clock();
	pod_close_all(
	    child.retiring ? "the old worker stopped after an upgrade" : "the node is stopping");
	audit_flush();
	witness_flush();
	counters_send(&engine, false);
	_exit(0);
}
