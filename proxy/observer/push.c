/*
 * A client stream is acknowledged only at its end. So findings go in batches, one call each, and
 * stay here until that call is answered: each is then known to be delivered, or is counted as lost.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <finding.pb-c.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/observer/push.h"
#include "proxy/observer/push_link.h"
#include "proxy/observer/push_message.h"
#include "proxy/observer/tally.h"

#define QUEUE_MAX 4096
#define QUEUE_BYTES_MAX ((size_t)16 << 20)
#define BATCH_MAX 512
#define BATCH_BYTES_MAX ((size_t)1 << 20)
#define TRIES_MAX 3 /* so that a finding which the collector cannot take holds up no others */
#define ACK_BYTES_MAX 4096

struct item {
	TAILQ_ENTRY(item) entry;
	struct finding *finding;
	uint64_t number;
	uint32_t tries;
};

struct queue {
	TAILQ_HEAD(items, item) items; /* the oldest first */
	size_t count, bytes;
};

static struct queue waiting, batch;
static struct rpc_connection *collector; /* NULL while there is no connection */
static struct rpc_call call;
static struct event *timer; /* for the open call's deadline, or else to start the next */
static uint64_t instance, last_number, accepted;
static bool enabled, acknowledged;

static struct item *
take_item(struct queue *queue, struct item *item)
{
	TAILQ_REMOVE(&queue->items, item, entry);
	queue->count--;
	queue->bytes -= finding_size(item->finding);
	return item;
}

static void
put_item(struct queue *queue, struct item *item, bool first)
{
	if (first)
		TAILQ_INSERT_HEAD(&queue->items, item, entry);
	else
		TAILQ_INSERT_TAIL(&queue->items, item, entry);
	queue->count++;
	queue->bytes += finding_size(item->finding);
}

static void
free_item(struct item *item)
{
	finding_free(item->finding);
	free(item);
}

static void
empty(struct queue *queue)
{
	for (struct item *item = TAILQ_FIRST(&queue->items), *next; item != NULL; item = next) {
		next = TAILQ_NEXT(item, entry);
		free_item(item);
	}
	TAILQ_INIT(&queue->items);
	queue->count = queue->bytes = 0;
}

static void
trim(void)
{
	while (waiting.count > QUEUE_MAX || waiting.bytes > QUEUE_BYTES_MAX) {
		free_item(take_item(&waiting, TAILQ_FIRST(&waiting.items)));
		tally_drops(SOURCE_PUSH, DROP_QUEUE_FULL, 1);
	}
}

static void
on_ack(struct rpc_call *unused, const ProtobufCMessage *reply)
{
	acknowledged = true;
	accepted = ((const Finding__Ack *)reply)->accepted;
}

static void
on_call_ended(struct rpc_call *unused, const char *reason)
{
	const uint64_t delivered = accepted < batch.count ? accepted : batch.count;

	if (!acknowledged) {
		push_link_fail(reason);
		return;
	}
	tally_events(SOURCE_PUSH, delivered);
	tally_drops(SOURCE_PUSH, DROP_SEND_FAILED, batch.count - delivered);
	empty(&batch);
	push_link_succeed(delivered > 0);
	child_timer_set(timer, 0);
}

static void
start_call(size_t most)
{
	static const struct rpc_method report = { "/finding.FindingService/Report",
		&finding__ack__descriptor, ACK_BYTES_MAX, on_ack, on_call_ended };
	int error = rpc_start(collector, &call, &report);

	acknowledged = false;
	while (error == 0 && waiting.count > 0 && batch.count < most &&
	    batch.bytes < BATCH_BYTES_MAX) {
		struct item *item = take_item(&waiting, TAILQ_FIRST(&waiting.items));
		char id[40];

		put_item(&batch, item, false);
		item->tries++;
		snprintf(id, sizeof(id), "%016" PRIx64 "-%" PRIu64, instance, item->number);
		error = push_message_send(&call, item->finding, id);
	}
	if (error != 0) {
		push_link_fail(strerror(-error));
		return;
	}
	rpc_finish(&call);
	child_timer_set(timer, view.ruleset->config.timeouts.request_head);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	if (rpc_call_is_open(&call))
		push_link_fail("it has not acknowledged in time");
	else if (collector != NULL && waiting.count > 0)
		start_call(BATCH_MAX);
}

/* An empty call shows that the collector takes this node, at no cost in any finding's tries. */
static void
on_opened(struct rpc_connection *connection)
{
	collector = connection;
	start_call(0);
}

static void
on_closed(void)
{
	collector = NULL;
	while (batch.count > 0) {
		struct item *item = take_item(&batch, TAILQ_LAST(&batch.items, items));

		if (item->tries < TRIES_MAX) {
			put_item(&waiting, item, true);
		} else {
			free_item(item);
			tally_drops(SOURCE_PUSH, DROP_SEND_FAILED, 1);
		}
	}
	trim();
}

static void
prepare(void)
{
	TAILQ_INIT(&waiting.items);
	TAILQ_INIT(&batch.items);
	arc4random_buf(&instance, sizeof(instance));
	timer = child_timer(on_timer, NULL);
	push_link_init(on_opened, on_closed);
}

static void
abandon(void)
{
	const size_t left = waiting.count + batch.count;

	/* At exit there may be no engine left to take the count. */
	if (left > 0)
		log_warn("push: %zu findings were never acknowledged", left);
	tally_drops(SOURCE_PUSH, DROP_SEND_FAILED, left);
	empty(&waiting);
	empty(&batch);
}

static void
configure(void)
{
	enabled = view.ruleset->config.runtime.push.port != 0;
	push_link_configure();
	if (!enabled)
		abandon();
}

static void
take(const struct finding *finding)
{
	if (!enabled)
		return;
	struct item *item = calloc(1, sizeof(*item));

	if (item == NULL || (item->finding = finding_copy(finding)) == NULL) {
		free(item);
		tally_drops(SOURCE_PUSH, DROP_QUEUE_FULL, 1);
		return;
	}
	item->number = ++last_number;
	put_item(&waiting, item, false);
	trim();
	if (collector != NULL && !rpc_call_is_open(&call))
		child_timer_set(timer, 0);
}

static bool
drain(void)
{
	static bool hurried;

	if (waiting.count + batch.count == 0)
		return true;
	if (!hurried)
		push_link_hurry();
	hurried = true;
	return false;
}

const struct sink push_sink = {
	.prepare = prepare, .configure = configure, .take = take, .drain = drain, .abandon = abandon
};
