#include <errno.h>

#include "proxy/child/starved.h"
#include "proxy/engine/control/acceptor.h"
#include "proxy/engine/engine.h"

#define REST_MS 100

static SLIST_HEAD(, acceptor) acceptors;
static bool accepting;

static void
on_readable(evutil_socket_t listener, short events, void *argument)
{
	struct acceptor *acceptor = argument;
	const int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		acceptor->accepted(fd);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		starved_warn(errno);
		event_del(acceptor->readable);
		child_timer_set(acceptor->rest, REST_MS);
	}
}

static void
on_rested(evutil_socket_t fd, short events, void *argument)
{
	event_add(((struct acceptor *)argument)->readable, NULL);
}

int
acceptor_start(struct acceptor *acceptor, struct message *notice)
{
	int fd;

	engine_require(message_get_fd(notice, &fd));
	acceptor->readable = engine_event(fd, EV_READ | EV_PERSIST, on_readable, acceptor);
	acceptor->rest = child_timer(on_rested, acceptor);
	if (accepting)
		event_add(acceptor->readable, NULL);
	SLIST_INSERT_HEAD(&acceptors, acceptor, entry);
	return message_end(notice);
}

void
acceptors_set(bool wanted)
{
	struct acceptor *acceptor;

	if (wanted == accepting)
		return;
	accepting = wanted;
	SLIST_FOREACH (acceptor, &acceptors, entry) {
		event_del(acceptor->readable);
		event_del(acceptor->rest);
		if (accepting)
			event_add(acceptor->readable, NULL);
	}
}
