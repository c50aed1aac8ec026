#include <stdio.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/samples.h"
#include "proxy/observer/tally.h"

#define SEND_MS 500

static struct tally {
	enum source_state state;
	char why[SOURCE_WHY_SIZE];
	uint64_t events, drops[DROPS]; /* since they were last sent */
	bool changed;
} tallies[SOURCES];

static struct link *to_engine, *to_successor;
static struct event *timer;

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	tally_send();
}

static void
send_soon(void)
{
	if (timer == NULL)
		timer = child_timer(on_timer, NULL);
	if (!evtimer_pending(timer, NULL))
		child_timer_set(timer, SEND_MS);
}

static struct tally *
change(enum event_source source)
{
	if (!tallies[source].changed)
		send_soon();
	tallies[source].changed = true;
	return &tallies[source];
}

void
tally_events(enum event_source source, uint64_t count)
{
	change(source)->events += count;
}

void
tally_drops(enum event_source source, enum drop drop, uint64_t count)
{
	if (count > 0)
		change(source)->drops[drop] += count;
}

void
tally_state(enum event_source source, enum source_state state, const char *why)
{
	static const char *const names[SOURCES] = { SOURCE_NAMES };
	struct tally *tally = &tallies[source];

	why = why != NULL ? why : "";
	if (state == tally->state && strncmp(why, tally->why, sizeof(tally->why) - 1) == 0)
		return;
	if (state == SOURCE_FAILED)
		log_warn("%s: %s", names[source], why);
	change(source)->state = state;
	snprintf(tally->why, sizeof(tally->why), "%s", why);
	child_timer_set(timer, 0);
}

void
tally_use(struct link *engine, struct link *successor)
{
	to_engine = engine;
	to_successor = successor;
	for (enum event_source source = 0; source < SOURCES; source++)
		change(source);
}

void
tally_send(void)
{
	if (to_engine == NULL)
		return;
	if (child.superseded)
		samples_send(to_successor);
	for (struct tally *tally = tallies; tally < tallies + SOURCES; tally++) {
		struct message message;

		if (!tally->changed)
			continue;
		message_start(&message, PEER_SOURCE);
		message_put_number(&message, (uint64_t)(tally - tallies));
		message_put_number(&message, tally->state);
		message_put_string(&message, tally->why);
		message_put_number(&message, tally->events);
		for (size_t i = 0; i < DROPS; i++)
			message_put_number(&message, tally->drops[i]);
		if (link_send(child.superseded ? to_successor : to_engine, &message) != 0) {
			send_soon();
			return;
		}
		memset(tally->drops, 0, sizeof(tally->drops));
		tally->events = 0;
		tally->changed = false;
	}
}

/* An earlier version may know fewer reasons. */
int
tally_handle_elder(struct link *link, struct message *message)
{
	const enum event_source source = message_get_up_to(message, SOURCES - 1);
	struct slice why;
	uint64_t count;

	message_get_u64(message, &count);
	message_get_bytes(message, &why);
	message_get_u64(message, &count);
	tally_events(source, count);
	for (enum drop drop = 0; drop < DROPS && message_get_u64(message, &count) == 0; drop++)
		tally_drops(source, drop, count);
	return 0;
}
