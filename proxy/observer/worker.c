#include "proxy/observer/worker.h"
#include "proxy/child/child.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/observer/attribute.h"
#include "proxy/observer/roster.h"
#include "proxy/observer/tally.h"

#define DRAIN_MAX 4096 /* messages: more than a socket holds */

static struct link workers[WORKERS_MAX + 1];

/* To close the channel over a bad message would only lose the good ones after it. */
static int
handle_news(struct link *link, struct message *message)
{
	struct record record;
	struct slice bytes;
	uint64_t lost;

	if (message->type == PEER_OBSERVED && message_get_bytes(message, &bytes) == 0 &&
	    message_end(message) == 0 && record_parse(bytes, &record) == 0)
		attribute_record(SOURCE_SUPERVISOR, (uint32_t)(link - workers), &record);
	else if (message->type == PEER_OBSERVATIONS_LOST && message_get_u64(message, &lost) == 0)
		tally_drops(SOURCE_SUPERVISOR, DROP_QUEUE_FULL, lost);
	else
		tally_drops(SOURCE_SUPERVISOR, DROP_UNDECODABLE, 1);
	return 0;
}

static void
drain(struct link *link)
{
	struct message message;

	for (int i = 0; i < DRAIN_MAX && link_is_open(link); i++) {
		const int error = channel_receive(&link->channel, &message);

		if (error == 0)
			handle_news(link, &message);
		message_free(&message);
		if (error != 0)
			return;
	}
}

int
workers_open(uint32_t index, int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_OBSERVED, handle_news },
		{ PEER_OBSERVATIONS_LOST, handle_news },
	};
	static const struct link_kind kind = { "a worker", handlers, COUNT(handlers), NULL };

	drain(&workers[index]);
	return link_open(&workers[index], child.base, fd, &kind);
}

void
workers_follow(void)
{
	bool needed = false;

	for (size_t i = 0; i < view.table.count && !needed; i++)
		needed = !endpoint_is_cgroup(&view.table.endpoints[i]) &&
		    roster_watches(&view.table.endpoints[i], BEHAVIORS_WIRE);
	tally_state(SOURCE_SUPERVISOR, needed ? SOURCE_AVAILABLE : SOURCE_IDLE, NULL);
}

void
workers_drain(void)
{
	for (struct link *link = workers; link < workers + COUNT(workers); link++)
		drain(link);
}
