#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/worker/identity.h"
#include "proxy/worker/ingress.h"
#include "proxy/worker/listener.h"
#include "proxy/worker/room.h"
#include "proxy/worker/task.h"
#include "proxy/worker/worker.h"

struct listener_key {
	struct address address; /* an address_key() */
	uint16_t port;
};

struct listener {
	struct listener_key key;
	struct event *event;
	bool dead;
	/* While it is being accepted from. */
	struct pod *pod;
	const struct policy_port *port;
};

static struct hash listeners;
static bool some_paused;

/* One at a time: the workers share the listener, and a handshake is a turn's worth of work. */
static void
on_acceptable(evutil_socket_t fd, short events, void *argument)
{
	struct listener *listener = argument;
	struct sockaddr_storage from;
	socklen_t length = sizeof(from);
	const int accepted =
	    accept4(fd, (struct sockaddr *)&from, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
	const int error = accepted < 0 ? errno : 0;
	const bool starved =
	    error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;

	task_update_clock();
	if (accepted < 0 && !starved) {
		/* The monitor has shut it down, and its notice is on the way. */
		listener->dead = error == EINVAL;
		if (listener->dead)
			event_del(listener->event);
	} else if (room_for_caller(accepted)) {
		ingress_accept(listener->pod, listener->port, accepted, &from);
	} else {
		event_del(listener->event);
		some_paused = true;
		worker_keep_ticking();
	}
}

static void
sync_one(struct listener *listener)
{
	const struct endpoint *endpoint = table_find_key(&view.table, &listener->key.address);
	struct pod *pod = endpoint != NULL ? pod_find(endpoint->id) : NULL;

	listener->pod = pod;
	listener->port = NULL;
	if (pod != NULL && pod->workload != NULL && endpoint->state != ENDPOINT_PENDING)
		listener->port = policy_find_port(pod->workload, listener->key.port);
	if (listener->port != NULL && !listener->dead &&
	    (listener->port->mode == MODE_TCP || identity_is_usable(endpoint->id)))
		event_add(listener->event, NULL);
	else
		event_del(listener->event);
}

void
listener_sync(void)
{
	some_paused = false;
	HASH_FOREACH (entry, &listeners)
		sync_one(entry->value);
}

void
listener_tick(void)
{
	if (some_paused)
		listener_sync();
}

static void
remove_listener(const struct listener_key *key)
{
	struct listener *listener = hash_remove(&listeners, key, sizeof(*key));

	if (listener == NULL)
		return;
	const int fd = event_get_fd(listener->event);
	event_free(listener->event);
	close(fd);
	free(listener);
}

void
listener_close_all(void)
{
	HASH_FOREACH (entry, &listeners)
		remove_listener(&((const struct listener *)entry->value)->key);
}

int
listener_handle_add(struct link *link, struct message *message)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	int fd;

	if (listener == NULL)
		log_fatal("out of memory");
	message_get_address(message, &listener->key.address);
	message_get_u16(message, &listener->key.port);
	/* A new worker would get it again; this one would leave its callers waiting for ever. */
	if (message_get_fd(message, &fd) != 0 || message_end(message) != 0)
		log_fatal("cannot take a listener: out of descriptors");
	remove_listener(&listener->key);
	listener->event = event_new(child.base, fd, EV_READ | EV_PERSIST, on_acceptable, listener);
	if (listener->event == NULL ||
	    hash_put(&listeners, &listener->key, sizeof(listener->key), listener) != 0)
		log_fatal("out of memory");
	sync_one(listener);
	return 0;
}

int
listener_handle_remove(struct link *link, struct message *message)
{
	struct listener_key key;

	message_get_address(message, &key.address);
	message_get_u16(message, &key.port);
	if (message_end(message) != 0)
		return -EBADMSG;
	remove_listener(&key);
	return 0;
}
