#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "conf/console/frame.h"
#include "conf/session/session.h"
#include "privsep/clock.h"
#include "privsep/hash.h"
#include "proxy/child/child.h"
#include "proxy/liaison/console.h"
#include "proxy/liaison/contact.h"
#include "proxy/liaison/talk.h"

#define CONSOLES_MAX 256
#define UNSENT_MAX ((size_t)2 * CONSOLE_WINDOW * CONSOLE_FRAME_MAX)
/*
 * Heartbeats queue behind consoles' frames, so those take turns at a pace that a director will
 * read: by default, 500 full frames a second.
 */
#define FRAME_US 2500
#define BURST_US 500000
#define CONGESTED_MS 10

struct console {
	uint64_t id;
	int fd;
	struct event *readable, *writable;
	struct buffer unsent; /* frames, each after its length as a size_t */
	TAILQ_ENTRY(console) in_line;
	bool waits;
};

static struct hash consoles;
static TAILQ_HEAD(, console) line = TAILQ_HEAD_INITIALIZER(line);
static struct event *pacer;
static uint64_t paid_us; /* when all the frames sent so far will have been due */

static void
send_up(uint64_t id, struct slice bytes)
{
	struct message frame;

	session_put_console(&frame, &(struct session_console){ id, bytes });
	talk_send(&frame);
	paid_us = MAX(paid_us, clock_ms() * 1000) + FRAME_US;
}

static void
send_end(uint64_t id, const char *why)
{
	char room[CONSOLE_FRAME_MAX];

	send_up(id, console_frame_end(why, room));
}

static void
release(void *argument)
{
	struct console *console = argument;

	if (console->waits)
		TAILQ_REMOVE(&line, console, in_line);
	if (console->readable != NULL)
		event_free(console->readable);
	if (console->writable != NULL)
		event_free(console->writable);
	close(console->fd);
	buffer_free(&console->unsent);
	free(console);
}

static void
drop(struct console *console)
{
	hash_remove(&consoles, &console->id, sizeof(console->id));
	release(console);
}

/* A reset says only that the other end left frames unread. Its own last ones come after it. */
static void
pass_up(struct console *console)
{
	char bytes[CONSOLE_FRAME_MAX];
	const ssize_t count = recv(console->fd, bytes, sizeof(bytes), MSG_DONTWAIT);

	if (count > 0) {
		send_up(console->id, (struct slice){ bytes, (size_t)count });
	} else if (count == 0 || (errno != EAGAIN && errno != ECONNRESET)) {
		send_end(console->id, "the pod is not on its node");
		drop(console);
	}
}

static void
pace(evutil_socket_t fd, short events, void *argument)
{
	for (struct console *next; (next = TAILQ_FIRST(&line)) != NULL;) {
		const uint64_t covered = clock_ms() * 1000 + BURST_US;

		if (paid_us > covered || talk_is_congested()) {
			child_timer_set(pacer,
			    paid_us > covered ? (paid_us - covered) / 1000 + 1 : CONGESTED_MS);
			return;
		}
		TAILQ_REMOVE(&line, next, in_line);
		next->waits = false;
		event_add(next->readable, NULL);
		pass_up(next);
	}
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	struct console *console = argument;

	console->waits = true;
	TAILQ_INSERT_TAIL(&line, console, in_line);
	pace(-1, 0, NULL);
}

/* If the other end has gone, reading will show it. */
static void
on_writable(evutil_socket_t fd, short events, void *argument)
{
	struct console *console = argument;

	while (buffer_length(&console->unsent) > 0) {
		const char *next = buffer_slice(&console->unsent).data;
		size_t length;

		memcpy(&length, next, sizeof(length));
		if (send(fd, next + sizeof(length), length, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
		    errno == EAGAIN) {
			event_add(console->writable, NULL);
			return;
		}
		buffer_consume(&console->unsent, sizeof(length) + length);
	}
}

static int
hand_over(struct slice pod, int fd)
{
	struct message message;

	message_start(&message, PEER_CONSOLE);
	message_put_bytes(&message, pod.data, pod.length);
	message_put_fd(&message, fd);
	const int error = link_send(&liaison.engine, &message);

	close(fd);
	return error;
}

static struct console *
open_console(uint64_t id, struct slice pod)
{
	struct console *console =
	    consoles.count < CONSOLES_MAX ? calloc(1, sizeof(*console)) : NULL;
	int ends[2];

	if (console == NULL || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
		free(console);
		return NULL;
	}
	console->id = id;
	console->fd = ends[0];
	console->readable = event_new(child.base, ends[0], EV_READ, on_readable, console);
	console->writable = event_new(child.base, ends[0], EV_WRITE, on_writable, console);
	if (hand_over(pod, ends[1]) == 0 && console->readable != NULL &&
	    console->writable != NULL && event_add(console->readable, NULL) == 0 &&
	    hash_put(&consoles, &id, sizeof(id), console) == 0)
		return console;
	release(console);
	return NULL;
}

static void
send_down(struct console *console, struct slice bytes)
{
	buffer_append(&console->unsent, &bytes.length, sizeof(bytes.length));
	if (buffer_append_slice(&console->unsent, bytes) == 0 &&
	    buffer_length(&console->unsent) <= UNSENT_MAX) {
		on_writable(console->fd, EV_WRITE, console);
		return;
	}
	send_end(console->id, "the pod's node is not keeping up");
	drop(console);
}

void
consoles_take(struct message *frame)
{
	struct session_console taken;
	struct console_frame inner;

	if (session_get_console(frame, &taken) != 0 ||
	    console_frame_parse(taken.bytes, &inner) != 0)
		return;
	struct console *console = hash_get(&consoles, &taken.id, sizeof(taken.id));

	if (inner.type == CONSOLE_END) {
		if (console != NULL)
			drop(console);
	} else if (console == NULL && inner.type != CONSOLE_OPEN) {
		send_end(taken.id, "the node's session was broken");
	} else if (console == NULL && (console = open_console(taken.id, inner.payload)) == NULL) {
		send_end(taken.id, "the pod's node has too many consoles open");
	} else {
		send_down(console, taken.bytes);
	}
}

void
consoles_init(void)
{
	pacer = child_timer(pace, NULL);
}

void
consoles_close(void)
{
	hash_free(&consoles, release);
}
