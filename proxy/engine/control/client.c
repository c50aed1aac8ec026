#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "proxy/engine/control/acceptor.h"
#include "proxy/engine/control/client.h"
#include "proxy/engine/control/commands.h"
#include "proxy/engine/control/foreign.h"
#include "proxy/engine/control/lease.h"
#include "proxy/engine/control/lease_plan.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/placed.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/pods/vhost.h"
#include "proxy/engine/runtime/observer.h"
#include "proxy/engine/upgrade.h"
#include "proxy/engine/vpc/overlay.h"

#define ROOT_CLIENTS_MAX (ENDPOINTS_MAX + 256) /* a holder for each pod, and commands */
#define OTHER_CLIENTS_MAX 64
#define OTHER_CLIENT_MS 30000 /* how long one that is not root may stay */
#define GROUPS_MAX 1024

static const struct command {
	enum control type;
	enum access access;
	int (*handle)(struct client *client, struct message *request);
} commands[] = {
	{ CONTROL_STATUS, ACCESS_READ, commands_status },
	{ CONTROL_ENDPOINTS, ACCESS_READ, commands_endpoints },
	{ CONTROL_NETWORKS, ACCESS_READ, overlays_list },
	{ CONTROL_RULESET, ACCESS_READ, commands_ruleset },
	{ CONTROL_CA_EXPORT, ACCESS_READ, commands_export },
	{ CONTROL_CA_ISSUE, ACCESS_ROOT, commands_issue },
	{ CONTROL_STATE_FOLDER, ACCESS_ROOT, commands_state_folder },
	{ CONTROL_FINDINGS, ACCESS_ROOT, observer_handle_findings },
	{ CONTROL_RELOAD, ACCESS_ROOT, commands_reload },
	{ CONTROL_UPGRADE, ACCESS_ROOT, upgrade_begin },
	{ CONTROL_UPGRADED, ACCESS_ROOT, upgrade_await },
	{ CONTROL_ENDPOINT_DRAIN, ACCESS_ROOT, lease_drain_named },
	{ CONTROL_ENDPOINT_REMOVE, ACCESS_ROOT, lease_remove_named },
	{ CONTROL_ENDPOINT_APPLY, ACCESS_ROOT, foreign_apply },
	{ CONTROL_ENDPOINT_VARIABLES, ACCESS_ROOT, foreign_variables },
	{ CONTROL_ENDPOINT_AUTHORITY, ACCESS_ROOT, foreign_authority },
	{ CONTROL_POD_CREATE, ACCESS_ROOT, lease_create },
	{ CONTROL_POD_ATTACH, ACCESS_ROOT, lease_attach },
	{ CONTROL_POD_TRUST, ACCESS_ROOT, lease_trust },
	{ CONTROL_POD_CID, ACCESS_ROOT, vhost_handle_cid },
	{ CONTROL_POD_STARTED, ACCESS_ROOT, lease_started },
	{ CONTROL_POD_DRAIN, ACCESS_ROOT, lease_drain },
	{ CONTROL_POD_EXIT, ACCESS_ROOT, lease_exit },
	{ CONTROL_POD_ROUTE, ACCESS_ROOT, lease_plan_take_route },
	{ CONTROL_POD_ENFORCED, ACCESS_ROOT, lease_plan_take_answer },
	{ CONTROL_PLACED_ATTEND, ACCESS_ROOT, placed_attend },
};

static TAILQ_HEAD(, client) clients = TAILQ_HEAD_INITIALIZER(clients);
static size_t root_count, other_count;
static uint32_t reading_gid;

static int
finish(struct client *client, int error, const char *cause)
{
	struct message reply;

	message_start(&reply, CONTROL_DONE);
	message_put_number(&reply, (uint32_t)-error);
	message_put_string(&reply, cause);
	link_send(&client->link, &reply);
	client->resume = NULL;
	return 0;
}

int
client_done(struct client *client)
{
	return finish(client, 0, "");
}

int
client_done_if_stored(struct client *client)
{
	const int error = store_save();

	if (error == 0)
		return client_done(client);
	return client_fail(client, error,
	    "the change is in force, but cannot be stored in state_dir: %s; novad keeps trying, "
	    "and "
	    "a restart before it succeeds undoes the change",
	    strerror(-error));
}

int
client_fail(struct client *client, int error, const char *format, ...)
{
	char cause[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	return finish(client, error, cause);
}

void
client_send_text(struct client *client, enum control type, struct slice text)
{
	struct message reply;

	message_start(&reply, type);
	message_put_bytes(&reply, text.data, text.length);
	link_send(&client->link, &reply);
}

void
client_wait(struct client *client, void (*resume)(struct client *client), uint64_t serial)
{
	client->resume = resume;
	client->serial = serial;
	client->deadline = clock_ms() + CLIENT_APPLY_MS;
	engine_review_soon();
}

static int
dispatch(struct link *link, struct message *request)
{
	struct client *client = CONTAINER_OF(link, struct client, link);
	const struct command *command = commands;
	const bool is_notice = client->access == ACCESS_ROOT &&
	    (request->type == CONTROL_POD_ROUTE || request->type == CONTROL_POD_ENFORCED);

	/* A command may end while its pod drains, and then the drain is over. */
	if (client->resume != NULL && request->type == CONTROL_POD_EXIT)
		client_done(client);
	if (!is_notice && (client->resume != NULL || link->channel.queued > 0))
		return -EPROTO;
	while (command->type != request->type)
		command++;
	if (client->access >= command->access)
		return command->handle(client, request);
	return client_fail(client, -EACCES, "permission denied: %s",
	    client->access == ACCESS_READ ? "the control group may only read; run this as root"
	                                  : "novad admits only root and its control_group");
}

static void
on_closed(struct link *link)
{
	struct client *client = CONTAINER_OF(link, struct client, link);

	if (client->held != NULL) {
		client->held->holder = NULL;
		pod_leave(client->held);
	}
	*(client->access == ACCESS_ROOT ? &root_count : &other_count) -= 1;
	TAILQ_REMOVE(&clients, client, entry);
	free(client);
}

static enum access
access_of(int fd)
{
	gid_t groups[GROUPS_MAX];
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
		return ACCESS_NONE;
	if (peer.uid == 0)
		return ACCESS_ROOT;
	length = sizeof(groups);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &length) != 0)
		length = 0;
	bool member = peer.gid == reading_gid;
	for (size_t i = 0; i < length / sizeof(*groups); i++)
		member |= groups[i] == reading_gid;
	return member && reading_gid != 0 ? ACCESS_READ : ACCESS_NONE;
}

static void
on_accepted(int fd)
{
	static struct link_handler handlers[COUNT(commands)];
	static const struct link_kind kind = { "a control client", handlers, COUNT(handlers),
		on_closed };
	const enum access access = access_of(fd);
	size_t *count = access == ACCESS_ROOT ? &root_count : &other_count;

	if (*count >= (access == ACCESS_ROOT ? ROOT_CLIENTS_MAX : OTHER_CLIENTS_MAX)) {
		close(fd);
		return;
	}
	for (size_t i = 0; i < COUNT(commands); i++)
		handlers[i] = (struct link_handler){ commands[i].type, dispatch };
	struct client *client = engine_allocate(sizeof(*client));
	if (link_open(&client->link, child.base, fd, &kind) != 0) {
		free(client);
		return;
	}
	client->access = access;
	client->born = clock_ms();
	TAILQ_INSERT_TAIL(&clients, client, entry);
	*count += 1;
	if (access != ACCESS_ROOT)
		engine_reached(client->born + OTHER_CLIENT_MS);
}

int
clients_handle_listener(struct link *link, struct message *notice)
{
	static struct acceptor acceptor = { .accepted = on_accepted };

	message_get_u32(notice, &reading_gid);
	return acceptor_start(&acceptor, notice);
}

void
clients_review(void)
{
	for (struct client *client = TAILQ_FIRST(&clients), *next; client != NULL; client = next) {
		next = TAILQ_NEXT(client, entry);
		lease_plan_review(client);
		if (client->resume != NULL)
			client->resume(client);
		if (client->access != ACCESS_ROOT &&
		    engine_reached(client->born + OTHER_CLIENT_MS)) {
			link_close(&client->link);
			on_closed(&client->link);
		}
	}
}

bool
clients_are_busy(void)
{
	const struct client *client;

	TAILQ_FOREACH (client, &clients, entry) {
		if (client->held == NULL || !client->held->started)
			return true;
	}
	return false;
}

struct client *
clients_find(void (*resume)(struct client *client), uint64_t serial)
{
	struct client *client;

	TAILQ_FOREACH (client, &clients, entry) {
		if (client->resume == resume && client->serial == serial)
			break;
	}
	return client;
}
