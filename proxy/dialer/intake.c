#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/starved.h"
#include "proxy/child/view.h"
#include "proxy/dialer/dial.h"
#include "proxy/dialer/intake.h"

#define ACCEPTS_PER_TURN 16
#define RETRY_MS 20
/* The vsock listener is shared, so its connections wait here in place of a backlog. */
#define OFFERED_PER_POD 1024
#define OFFERED_MAX 4096

struct intake {
	uint32_t id;
	int listener;
	struct buffer offered; /* descriptors */
	int held;              /* accepted, but its worker went away; or -1 */
	uint32_t turn;         /* among the workers */
	struct event *readable, *retry;
};

static struct hash intakes; /* by endpoint id */
static size_t offered_count;

static uint32_t
worker_count(const struct endpoint *endpoint)
{
	return endpoint->worker == WORKERS_SHARED ? view.ruleset->config.workers : 1;
}

/* Returns the next link that can take a connection, or NULL; "alive" says if any is open. */
static struct link *
next_worker(struct intake *intake, const struct endpoint *endpoint, bool *alive)
{
	const uint32_t first = endpoint->worker == WORKERS_SHARED ? 1 : endpoint->worker;
	const uint32_t count = worker_count(endpoint);

	*alive = false;
	for (uint32_t i = 0; i < count; i++) {
		struct link *link = &askers[first + intake->turn++ % count].link;

		*alive |= link_is_open(link);
		if (link_is_open(link) && link->channel.queued == 0)
			return link;
	}
	return NULL;
}

/* Returns as accept(2) does. */
static int
take_connection(struct intake *intake)
{
	int fd;

	if (buffer_length(&intake->offered) == 0)
		return accept4(intake->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	memcpy(&fd, buffer_slice(&intake->offered).data, sizeof(fd));
	buffer_consume(&intake->offered, sizeof(fd));
	offered_count--;
	return fd;
}

/* Returns -EAGAIN if none waits, -ESRCH until intake_resume(), or an error that may pass. */
static int
hand_over(struct intake *intake)
{
	const struct endpoint *endpoint = table_find(&view.table, intake->id);
	struct message message;
	bool alive = false;
	struct link *link = endpoint != NULL ? next_worker(intake, endpoint, &alive) : NULL;

	if (link == NULL)
		return alive ? -EBUSY : -ESRCH;
	if (intake->held < 0)
		intake->held = take_connection(intake);
	if (intake->held < 0) {
		const int error = -errno;

		/* That worker got nothing, so it is still its turn. */
		intake->turn--;
		return error;
	}
	message_start(&message, PEER_ACCEPTED);
	message_put_number(&message, intake->id);
	message_put_fd(&message, intake->held);
	if (link_send(link, &message) != 0)
		return -EBUSY;
	close(intake->held);
	intake->held = -1;
	return 0;
}

static void
on_ready(evutil_socket_t fd, short events, void *argument)
{
	struct intake *intake = argument;
	int error = 0;

	for (int i = 0; i < ACCEPTS_PER_TURN && error == 0; i++)
		error = hand_over(intake);
	if (error == 0 || error == -EAGAIN) {
		event_add(intake->readable, NULL);
		if (buffer_length(&intake->offered) > 0)
			child_timer_set(intake->retry, 0);
		return;
	}
	starved_warn(-error);
	event_del(intake->readable);
	if (error != -ESRCH)
		child_timer_set(intake->retry, RETRY_MS);
}

static void
close_intake(uint32_t id)
{
	struct intake *intake = hash_remove(&intakes, &id, sizeof(id));

	if (intake == NULL)
		return;
	event_free(intake->readable);
	event_free(intake->retry);
	close(intake->listener);
	if (intake->held >= 0)
		close(intake->held);
	while (buffer_length(&intake->offered) > 0)
		close(take_connection(intake));
	free(intake);
}

int
intake_handle_pod(struct link *link, struct message *notice)
{
	uint32_t id;
	int fd;

	message_get_u32(notice, &id);
	const int error = message_get_fd(notice, &fd);
	if (error != 0)
		return error;
	if (message_end(notice) != 0) {
		close(fd);
		return -EBADMSG;
	}
	close_intake(id);
	struct intake *intake = malloc(sizeof(*intake));
	if (intake == NULL || hash_put(&intakes, &id, sizeof(id), intake) != 0)
		log_fatal("out of memory");
	/* Pods start at different workers, since many make only one connection. */
	*intake = (struct intake){ .id = id, .listener = fd, .held = -1, .turn = id };
	intake->retry = child_timer(on_ready, intake);
	intake->readable = event_new(child.base, fd, EV_READ | EV_PERSIST, on_ready, intake);
	if (intake->readable == NULL)
		log_fatal("out of memory");
	child_timer_set(intake->retry, 0);
	return 0;
}

int
intake_handle_pod_closed(struct link *link, struct message *notice)
{
	uint32_t id;

	message_get_u32(notice, &id);
	if (message_end(notice) != 0)
		return -EBADMSG;
	close_intake(id);
	return 0;
}

int
intake_offer(uint32_t id, int fd)
{
	struct intake *intake = hash_get(&intakes, &id, sizeof(id));

	if (intake == NULL || offered_count == OFFERED_MAX ||
	    buffer_length(&intake->offered) == OFFERED_PER_POD * sizeof(fd))
		return -ENOBUFS;
	if (buffer_append(&intake->offered, &fd, sizeof(fd)) != 0)
		log_fatal("out of memory");
	offered_count++;
	child_timer_set(intake->retry, 0);
	return 0;
}

void
intake_resume(void)
{
	HASH_FOREACH (entry, &intakes) {
		const struct intake *intake = entry->value;

		if (!event_pending(intake->readable, EV_READ, NULL))
			child_timer_set(intake->retry, 0);
	}
}

void
intake_close_all(void)
{
	HASH_FOREACH (entry, &intakes) {
		struct intake *intake = entry->value;

		while ((intake->held >= 0 || buffer_length(&intake->offered) > 0) &&
		    hand_over(intake) == 0)
			continue;
		close_intake(intake->id);
	}
}
