#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/file.h"
#include "proxy/child/peers.h"
#include "proxy/engine/control/acceptor.h"
#include "proxy/engine/control/commands.h"
#include "proxy/engine/control/exporter.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/upgrade.h"

#define REPORT_MAX ((size_t)1 << 20)
#define RETIRE_MS 3000 /* for requests under way; the monitor waits a little longer */
#define RECHECK_MS 10

static uint64_t retire_end;
static bool outages[SUPPLIERS];

int
upgrade_handle_outages(struct link *link, struct message *message)
{
	for (size_t i = 0; i < SUPPLIERS; i++)
		message_get_bool(message, &outages[i]);
	return message_end(message);
}

void
upgrade_forget_outages(void)
{
	memset(outages, 0, sizeof(outages));
}

/* The monitor ends a check that takes too long, so this has no deadline of its own. */
static void
resume_begin(struct client *client)
{
	struct message reply;

	if (!child.retiring)
		return;
	message_start(&reply, CONTROL_UPGRADE);
	message_put_number(&reply, engine.upgrades + 1);
	link_send(&client->link, &reply);
	client_done(client);
}

int
upgrade_begin(struct client *client, struct message *request)
{
	struct message question;

	if (message_end(request) != 0)
		return -EBADMSG;
	if (outages[SUPPLIER_SPIRE] || outages[SUPPLIER_VAULT])
		return client_fail(client, -EAGAIN,
		    "upgrade refused: %s is failing, and pods would lose what they last had from "
		    "it; try again once it is back, or send novad SIGUSR2 to upgrade anyway",
		    outages[SUPPLIER_SPIRE] ? "SPIRE" : "Vault");
	message_start(&question, REQUEST_UPGRADE);
	if (child_call(&question, NULL) != 0)
		return client_fail(client, -EBUSY,
		    "the node is starting, stopping or in the middle of an upgrade; try again");
	client_wait(client, resume_begin, 0);
	return 0;
}

static void
resume_await(struct client *client)
{
	const char *laggard = engine_not_serving();

	if (laggard == NULL)
		client_done(client);
	else if (engine.stop != 0 || engine_reached(client->deadline))
		client_fail(client, -ETIMEDOUT,
		    "the new novad runs but is not ready: %s; see its log", laggard);
}

int
upgrade_await(struct client *client, struct message *request)
{
	uint64_t wanted;

	message_get_u64(request, &wanted);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (engine.upgrades < wanted)
		return client_fail(
		    client, -ECANCELED, "the new novad did not take over; see novad's log");
	client_wait(client, resume_await, 0);
	return 0;
}

int
upgrade_handle_refused(struct link *link, struct message *notice)
{
	struct client *client = clients_find(resume_begin, 0);
	struct buffer lines = { 0 };
	int fd;

	if (message_get_fd(notice, &fd) == 0) {
		file_read(fd, REPORT_MAX, &lines);
		close(fd);
	}
	file_write(STDERR_FILENO, buffer_slice(&lines));
	for (; client != NULL; client = clients_find(resume_begin, 0)) {
		commands_send_lines(client, buffer_slice(&lines));
		client_fail(client, -ENOEXEC,
		    "upgrade refused: the installed novad could not take over; the node runs on");
	}
	buffer_free(&lines);
	return 0;
}

void
upgrade_retire(void)
{
	acceptors_set(false);
	retire_end = clock_ms() + RETIRE_MS;
	engine_review_soon();
}

void
upgrade_review(void)
{
	if (!child.retiring)
		return;
	if ((clients_are_busy() || exporter_is_busy()) && !engine_reached(retire_end)) {
		engine_reached(clock_ms() + RECHECK_MS);
		return;
	}
	store_save();
	_exit(0);
}
