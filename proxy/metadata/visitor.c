#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/metadata/imds.h"
#include "proxy/metadata/visitor.h"

#define REST_MICROSECONDS 100000 /* when descriptors have run out */
#define INPUT_MAX 65536          /* with a body, which is read and dropped */

struct visitor {
	TAILQ_ENTRY(visitor) entry;
	struct port *port;
	int fd;
	struct event *ready, *deadline;
	struct imds_call call;
	struct buffer input, output;
	size_t received;
	bool answered;
};

static struct event_base *loop;
static struct event *acceptable, *rested;
static uint64_t started; /* tokens count from it, and so do not tell the host's uptime */

static void on_ready(evutil_socket_t fd, short events, void *argument);

static void
dismiss(struct visitor *visitor)
{
	if (visitor->ready != NULL)
		event_free(visitor->ready);
	if (visitor->deadline != NULL)
		event_free(visitor->deadline);
	close(visitor->fd);
	buffer_free(&visitor->input);
	buffer_free(&visitor->output);
	TAILQ_REMOVE(&visitor->port->visitors, visitor, entry);
	visitor->port->visitor_count--;
	free(visitor);
}

void
visitors_dismiss(struct port *port)
{
	for (struct visitor *each = TAILQ_FIRST(&port->visitors), *next; each != NULL;
	     each = next) {
		next = TAILQ_NEXT(each, entry);
		dismiss(each);
	}
}

/* Input is read to its end, since closing with some unread would reset the response away. */
static bool
receive(struct visitor *visitor)
{
	char bytes[IMDS_HEAD_MAX];
	const ssize_t count = recv(visitor->fd, bytes, sizeof(bytes), 0);

	if (count <= 0)
		return count < 0 && errno == EAGAIN;
	visitor->received += (size_t)count;
	if (visitor->answered)
		return visitor->received <= INPUT_MAX;
	if (buffer_append(&visitor->input, bytes, (size_t)count) != 0)
		return false;
	visitor->call.now = clock_ms() - started;
	visitor->answered =
	    imds_answer(&visitor->call, buffer_slice(&visitor->input), &visitor->output) != 0;
	if (visitor->answered)
		buffer_free(&visitor->input);
	return !visitor->output.failed;
}

static bool
transmit(struct visitor *visitor)
{
	const struct slice output = buffer_slice(&visitor->output);
	const ssize_t count = send(visitor->fd, output.data, output.length, MSG_NOSIGNAL);

	if (count < 0)
		return errno == EAGAIN;
	buffer_consume(&visitor->output, (size_t)count);
	return (size_t)count < output.length || shutdown(visitor->fd, SHUT_WR) == 0;
}

static void
on_ready(evutil_socket_t fd, short events, void *argument)
{
	struct visitor *visitor = argument;
	bool alive = (events & EV_READ) == 0 || receive(visitor);

	if (alive && buffer_length(&visitor->output) > 0)
		alive = transmit(visitor);
	const short next = buffer_length(&visitor->output) > 0 ? EV_WRITE : EV_READ;
	if (!alive || event_assign(visitor->ready, loop, fd, next, on_ready, visitor) != 0 ||
	    event_add(visitor->ready, NULL) != 0)
		dismiss(visitor);
}

static void
on_deadline(evutil_socket_t fd, short events, void *argument)
{
	dismiss(argument);
}

static void
admit(struct port *port, int fd)
{
	struct visitor *visitor = calloc(1, sizeof(*visitor));

	if (visitor == NULL) {
		close(fd);
		return;
	}
	if (port->visitor_count == VISITORS_MAX)
		dismiss(TAILQ_FIRST(&port->visitors));
	TAILQ_INSERT_TAIL(&port->visitors, visitor, entry);
	port->visitor_count++;
	visitor->port = port;
	visitor->fd = fd;
	visitor->call = (struct imds_call){ .network = ports_network(),
		.instance = &port->instance,
		.throttled = !port_spend(&port->http_spent, PORT_HTTP_RATE, clock_ms()) };
	visitor->ready = event_new(loop, fd, EV_READ, on_ready, visitor);
	visitor->deadline = evtimer_new(loop, on_deadline, visitor);
	if (visitor->ready == NULL || visitor->deadline == NULL ||
	    event_add(visitor->ready, NULL) != 0 ||
	    event_add(visitor->deadline, &(struct timeval){ VISIT_SECONDS, 0 }) != 0)
		dismiss(visitor);
}

static void
on_acceptable(evutil_socket_t listener, short events, void *argument)
{
	struct sockaddr_in peer = { 0 };
	socklen_t length = sizeof(peer);
	const int fd =
	    accept4(listener, (struct sockaddr *)&peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0) {
		if (errno != EAGAIN && errno != ECONNABORTED) {
			event_del(acceptable);
			event_add(rested, &(struct timeval){ 0, REST_MICROSECONDS });
		}
		return;
	}
	/* The switch wrote this address. The guest had no say in it. */
	struct port *port = ports_find(ntohl(peer.sin_addr.s_addr));
	if (port != NULL)
		admit(port, fd);
	else
		close(fd);
}

static void
on_rested(evutil_socket_t fd, short events, void *argument)
{
	if (event_add(acceptable, NULL) != 0)
		log_fatal("out of memory");
}

int
visitors_start(struct event_base *base, int listener)
{
	loop = base;
	started = clock_ms();
	acceptable = event_new(base, listener, EV_READ | EV_PERSIST, on_acceptable, NULL);
	rested = evtimer_new(base, on_rested, NULL);
	return acceptable != NULL && rested != NULL && event_add(acceptable, NULL) == 0 ? 0
	                                                                                : -ENOMEM;
}
