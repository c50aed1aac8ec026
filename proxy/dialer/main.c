/*
 * nova-dialer makes every connection that workers use, since they can make none. Its root is
 * run_dir/pods. It reads no payload: only a pod's one-line reply, DNS, echo replies and the head
 * of an upstream proxy's answer.
 */
#include <errno.h>
#include <unistd.h>

#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/dialer/agent.h"
#include "proxy/dialer/dial.h"
#include "proxy/dialer/echo.h"
#include "proxy/dialer/inbound.h"
#include "proxy/dialer/intake.h"
#include "proxy/dialer/jail.h"
#include "proxy/dialer/origin.h"
#include "proxy/dialer/outbound.h"
#include "proxy/dialer/outlets.h"
#include "proxy/dialer/resolver.h"
#include "proxy/dialer/sibling.h"
#include "proxy/dialer/vhost.h"

static void
on_worker_closed(struct link *link)
{
	dial_abandon(link);
	child_restart_if_refused(link, (uint32_t)(CONTAINER_OF(link, struct asker, link) - askers));
}

static const struct link_handler engine_handlers[] = {
	{ PEER_RULESET, view_handle_ruleset },
	{ PEER_TABLE, view_handle_table },
	{ PEER_PROBE, inbound_handle_probe },
};

static const struct link_handler worker_handlers[] = {
	{ PEER_DIAL, outbound_handle_dial },
	{ PEER_DIAL_UDP, outbound_handle_dial },
	{ PEER_PING, outbound_handle_dial },
	{ PEER_DIAL_POD, inbound_handle_dial },
	{ PEER_DIAL_AGENT, agent_handle_dial },
	{ PEER_IDENTIFY, origin_handle_identify },
};

static const struct link_handler fetcher_handlers[] = {
	{ PEER_DIAL_FETCH, outbound_handle_dial },
};

static const struct link_kind engine_kind = { "the engine", engine_handlers, COUNT(engine_handlers),
	dial_abandon };
static const struct link_kind worker_kind = { "a worker", worker_handlers, COUNT(worker_handlers),
	on_worker_closed };
static const struct link_kind fetcher_kind = { "the fetcher", fetcher_handlers,
	COUNT(fetcher_handlers), dial_abandon };
static const struct link_kind observer_kind = { "the observer", fetcher_handlers,
	COUNT(fetcher_handlers), dial_abandon };
static const struct link_kind liaison_kind = { "the liaison", fetcher_handlers,
	COUNT(fetcher_handlers), dial_abandon };

/* For a child that makes the node's own calls. */
static int
attach_caller(uint32_t asker, const struct link_kind *kind, int fd)
{
	dial_abandon(&askers[asker].link);
	return link_open(&askers[asker].link, child.base, fd, kind);
}

static int
handle_peer(struct link *link, struct message *notice)
{
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(notice, &role, &index, &fd);

	if (error != 0)
		return error;
	if (role == ROLE_FETCHER)
		return attach_caller(ASKER_FETCHER, &fetcher_kind, fd);
	if (role == ROLE_OBSERVER)
		return attach_caller(ASKER_OBSERVER, &observer_kind, fd);
	if (role == ROLE_LIAISON)
		return attach_caller(ASKER_LIAISON, &liaison_kind, fd);
	if (role != (index == ASKER_ENGINE ? ROLE_ENGINE : ROLE_WORKER)) {
		close(fd);
		return -EBADMSG;
	}
	dial_abandon(&askers[index].link);
	intake_resume();
	return link_open(
	    &askers[index].link, child.base, fd, role == ROLE_ENGINE ? &engine_kind : &worker_kind);
}

static void
on_view_changed(const struct ruleset *before)
{
	static bool started;

	if (!started || view_is_reload(before))
		outbound_configure();
	if (!started)
		dial_begin_waiting();
	started = true;
	echo_prune();
	outlets_prune();
	intake_resume();
	vhost_resume();
	view_send_applied(&askers[ASKER_ENGINE].link);
}

/* The monitor holds the listeners, so what waits on them is left for the next dialer. */
static void
on_retire(void)
{
	vhost_close();
	intake_close_all();
	for (uint32_t index = 1; index <= WORKERS_MAX; index++) {
		struct message message;

		message_start(&message, PEER_RETIRED);
		link_send(&askers[index].link, &message);
	}
}

int
main(int argc, char **argv)
{
	static const struct link_handler notices[] = {
		{ NOTICE_PEER, handle_peer },
		{ NOTICE_SIBLING, sibling_handle_notice },
		{ NOTICE_POD, intake_handle_pod },
		{ NOTICE_VSOCK, vhost_handle_listener },
		{ NOTICE_POD_CLOSED, intake_handle_pod_closed },
	};

	child_init(ROLE_DIALER, argc, argv);
	dial_init();
	resolver_init();
	jail_lock(&dialer_jail);
	view.changed = on_view_changed;
	child.retire = on_retire;
	child_run(notices, COUNT(notices));
	_exit(0);
}
