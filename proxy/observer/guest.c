#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "privsep/clock.h"
#include "privsep/events.h"
#include "privsep/log.h"
#include "privsep/pod.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/observer/attribute.h"
#include "proxy/observer/guest.h"
#include "proxy/observer/roster.h"
#include "proxy/observer/tally.h"

#define READ_STEP 16384 /* for each guest, in one turn of the loop */
#define LAST_READS 64   /* more than a socket holds */
#define ACCEPTS_PER_TURN 16
#define RETRY_MS 100
#define QUIET_RETRIES 100 /* after an upgrade, the elder has the vsock port for a while */

/* A guest that has spent its credit is not read, so the loss is in its own ring, and counted. */
#define CREDIT_MAX ((int64_t)16 << 20)
#define CREDIT_PER_MS 2048
#define FRAME_COST 256 /* beyond its bytes */
#define CALL_COST 65536
#define MICROSECOND_COST 20 /* of our own work, if that comes to more: a tenth of a core */

struct guest {
	uint32_t id, cid;
	struct event *listener; /* of hybrid vsock, or NULL */
	struct event *readable; /* its one connection, or NULL */
	struct event *resume;
	struct buffer input;
	int64_t credit;
	uint64_t credited; /* when */
};

static struct hash guests;  /* by id */
static struct event *vsock; /* the AF_VSOCK listener, or NULL */
static struct event *retry;
static bool closed;

static void
close_event(struct event **event)
{
	if (*event == NULL)
		return;
	const int fd = event_get_fd(*event);

	event_free(*event);
	close(fd);
	*event = NULL;
}

static void
watch(struct event *event)
{
	if (event == NULL || event_add(event, NULL) != 0)
		log_fatal("out of memory");
}

static void
charge(struct guest *guest, size_t cost)
{
	const uint64_t now = clock_ms();

	guest->credit += (int64_t)(now - guest->credited) * CREDIT_PER_MS;
	guest->credit = (guest->credit < CREDIT_MAX ? guest->credit : CREDIT_MAX) - (int64_t)cost;
	guest->credited = now;
	if (guest->credit >= 0)
		return;
	if (guest->readable != NULL)
		event_del(guest->readable);
	if (guest->listener != NULL)
		event_del(guest->listener);
	child_timer_set(guest->resume, (uint64_t)-guest->credit / CREDIT_PER_MS + 1);
}

static void
on_resume(evutil_socket_t fd, short events, void *argument)
{
	struct guest *guest = argument;

	charge(guest, 0);
	if (guest->credit < 0)
		return;
	if (guest->readable != NULL)
		watch(guest->readable);
	if (guest->listener != NULL)
		watch(guest->listener);
}

static uint64_t
worked_us(void)
{
	struct timespec spent;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
	return (uint64_t)spent.tv_sec * 1000000 + (uint64_t)spent.tv_nsec / 1000;
}

/* Gives -EAGAIN if nothing had come, and any other error when no more will. */
static int
hear(struct guest *guest)
{
	char *room = buffer_reserve(&guest->input, READ_STEP);
	struct events_frame frame;
	size_t frames = 0;
	int32_t used;

	if (room == NULL)
		log_fatal("out of memory");
	const ssize_t count = read(event_get_fd(guest->readable), room, READ_STEP);
	const int error = count < 0 ? -errno : -EPIPE;

	buffer_commit(&guest->input, count > 0 ? (size_t)count : 0);
	if (count <= 0)
		return error;
	const uint64_t start = worked_us();

	for (; (used = events_parse(buffer_slice(&guest->input), &frame)) > 0; frames++) {
		frame.observation.pod = guest->id;
		if (frame.type == EVENTS_LOST)
			tally_drops(SOURCE_GUESTS, (enum drop)frame.loss, frame.count);
		else
			attribute_record(SOURCE_GUESTS, 0,
			    &(struct record){
			        frame.observation, frame.target, frame.detail, frame.aliases });
		buffer_consume(&guest->input, (size_t)used);
	}
	const size_t size = (size_t)count + frames * FRAME_COST;
	const size_t work = (worked_us() - start) * MICROSECOND_COST;

	charge(guest, size > work ? size : work);
	return used;
}

static void
hang_up(struct guest *guest)
{
	tally_drops(SOURCE_GUESTS, DROP_UNDECODABLE, buffer_length(&guest->input) > 0);
	buffer_free(&guest->input);
	close_event(&guest->readable);
}

static void
hear_some(struct guest *guest, int reads)
{
	int error = 0;

	while (guest->readable != NULL && error == 0 && reads-- > 0)
		error = hear(guest);
	if (error != 0 && error != -EAGAIN)
		hang_up(guest);
}

static void
on_readable(evutil_socket_t fd, short events, void *guest)
{
	hear_some(guest, 1);
}

/* From the shutdown on its writes fail, so nothing that it takes for sent goes unread. */
static void
finish(struct guest *guest)
{
	if (guest->readable != NULL)
		shutdown(event_get_fd(guest->readable), SHUT_RD);
	hear_some(guest, LAST_READS);
	hang_up(guest);
}

static struct guest *
find_by_cid(uint32_t cid)
{
	const struct endpoint *endpoint = table_find_cid(&view.table, cid);

	return endpoint != NULL ? hash_get(&guests, &endpoint->id, sizeof(endpoint->id)) : NULL;
}

/* The listener says who is calling, or for AF_VSOCK, which has no owner, the peer's CID does. */
static void
on_called(evutil_socket_t listener, short events, void *argument)
{
	struct guest *owner = argument;

	for (int i = 0; i < ACCEPTS_PER_TURN && (owner == NULL || owner->credit >= 0); i++) {
		struct sockaddr_vm peer = { 0 };
		socklen_t size = sizeof(peer);
		const int fd = accept4(
		    listener, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0) {
			if (errno != EAGAIN &&
			    event_del(owner != NULL ? owner->listener : vsock) == 0)
				child_timer_set(retry, RETRY_MS);
			return;
		}
		struct guest *guest = owner != NULL ? owner : find_by_cid(peer.svm_cid);

		/* That listener is everyone's, and so cannot wait until one guest has credit. */
		if (guest == NULL || guest->credit < -CREDIT_MAX) {
			tally_drops(SOURCE_GUESTS, guest == NULL ? DROP_FORBIDDEN : DROP_RATE, 1);
			close(fd);
			continue;
		}
		finish(guest);
		watch(guest->readable =
		          event_new(child.base, fd, EV_READ | EV_PERSIST, on_readable, guest));
		charge(guest, CALL_COST);
	}
}

static int
listen_for(struct guest *guest)
{
	struct guest *owner = guest->cid == 0 ? guest : NULL;
	struct event **listener = owner != NULL ? &owner->listener : &vsock;
	int fd, error;

	if (*listener == NULL) {
		if ((error = child_pod_listener(owner != NULL ? owner->id : 0, &fd)) != 0)
			return error;
		*listener = event_new(child.base, fd, EV_READ | EV_PERSIST, on_called, owner);
	}
	if (owner == NULL || owner->credit >= 0)
		watch(*listener);
	return 0;
}

static void
listen_for_all(evutil_socket_t fd, short events, void *argument)
{
	static uint32_t failures;
	char why[SOURCE_WHY_SIZE];
	int error = 0;

	HASH_FOREACH (entry, &guests) {
		const int result = listen_for(entry->value);

		error = result != 0 ? result : error;
	}
	if (error == 0) {
		failures = 0;
		tally_state(SOURCE_GUESTS, guests.count > 0 ? SOURCE_AVAILABLE : SOURCE_IDLE, NULL);
		return;
	}
	child_timer_set(retry, RETRY_MS);
	snprintf(why, sizeof(why), "cannot listen on a pod's port %d: %s", POD_EVENT_PORT,
	    strerror(-error));
	if (++failures < QUIET_RETRIES || child.superseded)
		tally_state(SOURCE_GUESTS, SOURCE_STARTING, NULL);
	else
		tally_state(SOURCE_GUESTS, SOURCE_FAILED, why);
}

static void
admit(const struct endpoint *endpoint)
{
	struct guest *guest = hash_get(&guests, &endpoint->id, sizeof(endpoint->id));

	if (guest == NULL) {
		if (endpoint->origin != ORIGIN_RUN || !roster_watches(endpoint, BEHAVIORS_FILE))
			return;
		if ((guest = malloc(sizeof(*guest))) == NULL ||
		    hash_put(&guests, &endpoint->id, sizeof(endpoint->id), guest) != 0)
			log_fatal("out of memory");
		*guest = (struct guest){ .id = endpoint->id,
			.resume = child_timer(on_resume, guest),
			.credit = CREDIT_MAX,
			.credited = clock_ms() };
	}
	guest->cid = endpoint->cid;
}

static void
answer(struct event *listener, struct guest *owner)
{
	if (listener != NULL)
		on_called(event_get_fd(listener), EV_READ, owner);
}

static void
forget(struct guest *guest)
{
	guest->credit = CREDIT_MAX;
	answer(guest->listener, guest);
	close_event(&guest->listener);
	finish(guest);
	event_free(guest->resume);
	hash_remove(&guests, &guest->id, sizeof(guest->id));
	free(guest);
}

void
guests_follow(void)
{
	if (closed)
		return;
	if (retry == NULL)
		retry = child_timer(listen_for_all, NULL);
	for (size_t i = 0; i < view.table.count; i++)
		admit(&view.table.endpoints[i]);
	HASH_FOREACH (entry, &guests) {
		struct guest *guest = entry->value;

		if (table_find(&view.table, guest->id) == NULL)
			forget(guest);
	}
	listen_for_all(-1, 0, NULL);
}

void
guests_drain(void)
{
	answer(vsock, NULL);
	HASH_FOREACH (entry, &guests) {
		struct guest *guest = entry->value;

		answer(guest->listener, guest);
		hear_some(guest, guest->credit >= 0 ? LAST_READS : 0);
	}
}

void
guests_close(void)
{
	closed = true;
	answer(vsock, NULL);
	close_event(&vsock);
	HASH_FOREACH (entry, &guests)
		forget(entry->value);
}
