/*
 * Carries frames between a console and its node. Where another director has the node's session,
 * they cross as the store's signals, which every director hears and one takes.
 */
#include <stdio.h>
#include <stdlib.h>

#include "conf/console/frame.h"
#include "conf/director/child/child.h"
#include "conf/director/console/console.h"
#include "conf/director/hub/hub.h"
#include "privsep/clock.h"

#define TOPIC "console"
#define SWEEP_MS 60000
#define ROUTE_MS 600000 /* for a console whose director died; its next frame would make another */

enum direction {
	TO_NODE = 1,
	FROM_NODE,
};

/* Another director's console on a node of ours. A node's other frames are not passed on. */
struct route {
	uint64_t used_ms;
	char node[NAME_SIZE];
};

static struct hash routes;
static struct event *sweeper;

static int
signal_frame(enum direction direction, const char *node, uint64_t id, struct slice frame)
{
	struct message message;

	message_start(&message, direction);
	message_put_string(&message, node);
	message_put_number(&message, id);
	message_put_bytes(&message, frame.data, frame.length);
	int error = message_finish(&message);

	if (error == 0)
		error = store_signal(director.store, TOPIC, buffer_slice(&message.bytes));
	message_free(&message);
	return error;
}

int
console_to_node(const char *node, uint64_t id, struct slice frame)
{
	const int error = hub_send_console(node, id, frame);

	return error == -ENOTCONN && director.config.postgres
	    ? signal_frame(TO_NODE, node, id, frame)
	    : error;
}

void
console_from_node(const char *node, uint64_t id, struct slice bytes)
{
	const struct route *route = hash_get(&routes, &id, sizeof(id));

	if (!console_deliver(node, id, bytes) && route != NULL && strcmp(route->node, node) == 0 &&
	    bytes.length <= CONSOLE_FRAME_MAX)
		signal_frame(FROM_NODE, node, id, bytes);
}

static void
keep_route(const char *node, uint64_t id)
{
	struct route *route = hash_get(&routes, &id, sizeof(id));

	if (route == NULL) {
		route = malloc(sizeof(*route));
		if (route == NULL || hash_put(&routes, &id, sizeof(id), route) != 0) {
			free(route);
			return;
		}
	}
	route->used_ms = clock_ms();
	snprintf(route->node, sizeof(route->node), "%s", node);
	if (!evtimer_pending(sweeper, NULL))
		director_timer_set(sweeper, SWEEP_MS);
}

static void
pass_to_node(const char *node, uint64_t id, struct slice bytes)
{
	struct console_frame frame;

	if (console_frame_parse(bytes, &frame) != 0)
		return;
	if (hub_send_console(node, id, bytes) == 0 && frame.type != CONSOLE_END)
		keep_route(node, id);
	else
		free(hash_remove(&routes, &id, sizeof(id)));
}

static void
hear(void *unused, struct slice payload)
{
	struct message message = { .fd = -1 };
	char node[NAME_SIZE];
	struct slice frame;
	uint64_t id;

	buffer_append_slice(&message.bytes, payload);
	if (message_open(&message) == 0 && message_get_string(&message, node, sizeof(node)) == 0 &&
	    message_get_u64(&message, &id) == 0 && message_get_bytes(&message, &frame) == 0) {
		if (message.type == TO_NODE)
			pass_to_node(node, id, frame);
		else if (message.type == FROM_NODE)
			console_deliver(node, id, frame);
	}
	message_free(&message);
}

static void
sweep(evutil_socket_t fd, short what, void *unused)
{
	HASH_FOREACH (entry, &routes) {
		const struct route *route = entry->value;

		if (clock_ms() - route->used_ms > ROUTE_MS)
			free(hash_remove(&routes, entry->key, entry->length));
	}
	if (routes.count > 0)
		director_timer_set(sweeper, SWEEP_MS);
}

void
consoles_start(void)
{
	sweeper = director_timer(sweep, NULL);
	store_listen(director.store, TOPIC, hear, NULL);
}

void
consoles_stop(void)
{
	event_del(sweeper);
	hash_free(&routes, free);
}
