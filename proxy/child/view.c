#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "privsep/log.h"
#include "privsep/monitor.h"
#include "proxy/child/child.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"

struct view view;
static uint32_t highest_id; /* in any table so far: ids only rise */
static bool behind;

/* Exiting is how a child fails closed: it must not go on enforcing what was replaced. */
static void
require_loaded(int error, const char *what)
{
	if (error != 0)
		log_fatal("cannot load the %s: %s", what, strerror(-error));
}

static void
on_grace_over(evutil_socket_t fd, short events, void *argument)
{
	event_base_loopbreak(child.base);
}

/*
 * After an upgrade, the engine may write a format that this child does not know. It then follows
 * no more, so that no reload is reported as in force, and has the drain timeout to finish.
 */
static bool
falls_behind(int error, const char *what)
{
	if (error == 0 || !child.superseded || !view.complete) {
		require_loaded(error, what);
		return false;
	}
	log_warn("cannot read the new version's %s; stopping within timeouts.drain", what);
	child_timer_set(child_timer(on_grace_over, NULL), view.ruleset->config.timeouts.drain);
	behind = true;
	return true;
}

static int
take_publication(struct message *message, uint64_t *serial, const char *what)
{
	int fd;

	message_get_u64(message, serial);
	require_loaded(message_get_fd(message, &fd), what);
	require_loaded(message_end(message), what);
	return fd;
}

int
view_handle_ruleset(struct link *link, struct message *message)
{
	struct ruleset *before = view.ruleset, *next = NULL;
	uint64_t serial;
	const int fd = take_publication(message, &serial, "policy");
	const bool lost = behind || falls_behind(ruleset_load(fd, &next), "policy");

	close(fd);
	if (lost)
		return 0;
	view.ruleset = next;
	view.serial = serial;
	if (view.complete)
		view.changed(before);
	(view.release != NULL ? view.release : ruleset_free)(before);
	child_shed_memory();
	return 0;
}

bool
view_is_reload(const struct ruleset *before)
{
	return before != NULL &&
	    (view.ruleset->runtime == NULL || view.ruleset->load != before->load);
}

int
view_handle_table(struct link *link, struct message *message)
{
	struct table before = view.table, next = { 0 };
	uint64_t serial;
	const int fd = take_publication(message, &serial, "endpoint table");
	const bool lost = behind ||
	    falls_behind(view.ruleset != NULL ? table_load(fd, &next) : -EPROTO, "endpoint table");

	close(fd);
	if (lost)
		return 0;
	view.table = next;
	view.serial = serial;
	for (size_t i = 0; i < view.table.count; i++) {
		if (view.table.endpoints[i].id > highest_id)
			highest_id = view.table.endpoints[i].id;
	}
	view.complete = true;
	view.changed(NULL);
	table_free(&before);
	return 0;
}

void
view_send_applied(struct link *link)
{
	struct message message;

	message_start(&message, PEER_APPLIED);
	message_put_number(&message, view.serial);
	link_send(link, &message);
}

const struct policy_workload *
view_workload(const struct endpoint *endpoint)
{
	const struct policy_workload *workload =
	    policy_find_workload(view.ruleset->policy, endpoint->tenant, endpoint->workload);

	return workload != NULL && workload->network == endpoint->network ? workload : NULL;
}

bool
view_has_lost(uint32_t id)
{
	return id <= highest_id && table_find(&view.table, id) == NULL;
}

bool
view_worker_serves(uint32_t index, const struct endpoint *endpoint)
{
	if (endpoint->worker == WORKERS_SHARED)
		return index <= view.ruleset->config.workers;
	return index == endpoint->worker;
}
