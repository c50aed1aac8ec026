#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "privsep/bpf_requests.h"
#include "proxy/child/child.h"
#include "proxy/child/peers.h"
#include "proxy/observer/attribute.h"
#include "proxy/observer/consumer.h"
#include "proxy/observer/ring.h"
#include "proxy/observer/tally.h"

#define RECORDS_PER_TURN 256
#define TICK_MS 500
#define ASK_MS 10000

static struct consumer consumer;
static struct event *readable, *timer; /* the first is NULL while there is no ring */
static const volatile struct losses *losses;
static struct losses told;
static struct link *engine;
static uint32_t wanted;
static bool closed;

static void
set_state(enum source_state state, const char *why)
{
	for (enum event_source source = 0; source < (enum event_source)PROBES; source++)
		tally_state(source, state, why);
}

static enum event_source
source_of(const struct record *record)
{
	switch (record->observation.behavior) {
	case BEHAVIOR_OPEN:
		return SOURCE_HOOKS;
	case BEHAVIOR_EXEC:
		return record->detail.length > 0 ? SOURCE_TRACER : SOURCE_HOOKS;
	case BEHAVIOR_DNS:
		return SOURCE_QUESTIONS;
	default:
		return SOURCE_EGRESS;
	}
}

static void
take_records(size_t most)
{
	static char bytes[RECORD_MAX];
	struct record record;
	int32_t length;

	while (most-- > 0 && (length = consumer_take(&consumer, bytes, sizeof(bytes))) != -EAGAIN) {
		if (length >= 0 &&
		    record_parse((struct slice){ bytes, (size_t)length }, &record) == 0)
			attribute_record(source_of(&record), 0, &record);
		else
			tally_drops(SOURCE_HOOKS, DROP_UNDECODABLE, 1);
	}
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	take_records(RECORDS_PER_TURN);
}

static void
tell_losses(struct losses now)
{
	struct message message;

	if (memcmp(&now, &told, sizeof(now)) == 0)
		return;
	message_start(&message, PEER_RING_LOSSES);
	for (size_t probe = 0; probe < PROBES; probe++) {
		for (size_t loss = 0; loss < LOSSES; loss++)
			message_put_number(&message, now.counts[probe][loss]);
	}
	if (link_send(engine, &message) == 0)
		told = now;
}

void
ring_drain(void)
{
	if (readable == NULL)
		return;
	take_records(consumer.size / sizeof(struct observation));
	tell_losses(*losses);
}

static void
detach(void)
{
	if (readable == NULL)
		return;
	const int fd = event_get_fd(readable);

	ring_drain();
	event_free(readable);
	readable = NULL;
	consumer_unmap(&consumer);
	munmap((void *)losses, sizeof(*losses));
	close(fd);
}

static int
ask(struct channel *helper, enum bpf_request type, struct bpf_reply *reply, int *fd)
{
	struct message message;
	uint32_t result = 0;

	message_start(&message, type);
	int error = channel_call(helper, &message, ASK_MS);

	if (error == 0) {
		message_get_u32(&message, &result);
		message_get_exact(&message, reply, sizeof(*reply));
		error = result != 0 ? -(int)result : message_get_fd(&message, fd);
	}
	message_free(&message);
	return error;
}

static int
map(int ring, uint32_t size, int counts)
{
	void *mapping = mmap(NULL, sizeof(*losses), PROT_READ, MAP_SHARED, counts, 0);
	const int error = mapping != MAP_FAILED ? consumer_map(&consumer, ring, size) : -errno;

	if (error != 0) {
		if (mapping != MAP_FAILED)
			munmap(mapping, sizeof(*losses));
		return error;
	}
	losses = mapping;
	readable = child_watch(ring, EV_READ, on_readable, NULL);
	return 0;
}

/* It waits, so that the engine's next question is answered with the ring in hand. */
static void
attach(void)
{
	struct bpf_reply reply = { 0 }, other = { 0 };
	struct channel helper;
	char why[SOURCE_WHY_SIZE];
	int end = -1, ring = -1, counts = -1;
	int error = child_helper(HELPER_BPF, &end);

	channel_init(&helper, end);
	error = error != 0 ? error : ask(&helper, BPF_RING, &reply, &ring);
	error = error != 0 ? error : ask(&helper, BPF_LOSSES, &other, &counts);
	error = error != 0 ? error : map(ring, reply.ring_size, counts);
	channel_close(&helper);
	if (counts >= 0)
		close(counts);
	if (error == 0) {
		wanted = reply.ring;
		set_state(SOURCE_AVAILABLE, NULL);
		return;
	}
	if (ring >= 0)
		close(ring);
	snprintf(why, sizeof(why), "cannot get the ring from nova-bpf: %s", strerror(-error));
	/* The ring has just gone, or other helpers are at work. */
	if (error == -ENOENT || error == -EBUSY)
		set_state(SOURCE_STARTING, NULL);
	else
		set_state(SOURCE_FAILED, why);
}

static void
on_tick(evutil_socket_t fd, short events, void *argument)
{
	if (wanted == 0 || closed)
		return;
	if (readable == NULL)
		attach();
	if (readable != NULL)
		tell_losses(*losses);
	child_timer_set(timer, TICK_MS);
}

int
ring_handle_number(struct link *link, struct message *message)
{
	uint32_t number;

	message_get_u32(message, &number);
	if (message_end(message) != 0)
		return -EBADMSG;
	engine = link;
	if (timer == NULL)
		timer = child_timer(on_tick, NULL);
	if (number != wanted && readable != NULL) {
		detach();
		tell_losses((struct losses){ 0 });
	}
	/* The engine may be a new one, which has heard of none. */
	told = (struct losses){ 0 };
	if ((wanted = number) == 0)
		set_state(SOURCE_IDLE, NULL);
	on_tick(-1, 0, NULL);
	return 0;
}

void
ring_close(void)
{
	detach();
	closed = true;
}
