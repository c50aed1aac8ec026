#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/un.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/pod.h"
#include "privsep/slice.h"
#include "relay/flow.h"
#include "relay/greeting.h"
#include "relay/mirror.h"
#include "relay/stream.h"
#include "relay/transport.h"

#define OPEN_TIMEOUT_MS 60000
#define RETRY_MS 10
#define UNPROVEN_MAX 256
#define SOCKET_FLAGS (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

enum phase {
	PHASE_QUEUED,   /* the Unix socket's backlog is full, and it cannot be polled for room */
	PHASE_CALLING,  /* connecting on vsock */
	PHASE_GREETING, /* reading a request or a reply from the supervisor's side */
	PHASE_DIALING,  /* connecting to the app */
	PHASE_JOINING,  /* an attempt has succeeded, and the app's connection is on its way */
	PHASE_OPEN,
};

struct flow {
	TAILQ_ENTRY(flow) entry;
	struct stream stream;
	const struct route *route;
	struct attempt *attempt; /* or NULL */
	enum phase phase;
	uint64_t deadline;
	uint16_t port; /* inbound: the app's */
	size_t tried;  /* inbound: how many of the app's addresses were tried */
};

TAILQ_HEAD(flow_list, flow);

static const struct route forwarded = { .kind = LISTENER_INBOUND };
static const struct route admitted = { .kind = LISTENER_INBOUND }; /* it has shown the token */
static struct route guarded = { .kind = LISTENER_INBOUND };        /* its host is the pod's token */
static struct flow_list opening = TAILQ_HEAD_INITIALIZER(opening); /* oldest first */
static struct flow_list streaming = TAILQ_HEAD_INITIALIZER(streaming);
static size_t count, unproven, borrowed, count_limit;
static bool any_queued;
static uint64_t next_retry;
/* In the order tried. The workload's own goes in the middle. */
static struct address app_addresses[] = {
	{ { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
	{ { 0 } },
	{ { [15] = 1 } },
};

static void
flow_close(struct flow *flow)
{
	struct flow_list *list = flow->phase == PHASE_OPEN ? &streaming : &opening;

	TAILQ_REMOVE(list, flow, entry);
	count--;
	unproven -= flow->route == &guarded;
	stream_close(&flow->stream);
	if (flow->attempt != NULL)
		flow->attempt->answered(flow->attempt, false);
	free(flow);
}

/* Each step from here on returns false if the flow is to be closed. */
static bool
start_stream(struct flow *flow)
{
	TAILQ_REMOVE(&opening, flow, entry);
	TAILQ_INSERT_TAIL(&streaming, flow, entry);
	flow->phase = PHASE_OPEN;
	return stream_start(&flow->stream);
}

/* A greeting is the first thing on its socket, so there is room for it. */
static bool
send_greeting(const struct flow *flow, const char *text)
{
	const size_t length = strlen(text);

	return send(flow->stream.local.watch.fd, text, length, MSG_NOSIGNAL) == (ssize_t)length;
}

static bool
await_greeting(struct flow *flow)
{
	flow->phase = PHASE_GREETING;
	return loop_watch(&flow->stream.local.watch, EPOLLIN) == 0;
}

static bool
greet(struct flow *flow)
{
	const struct route *route = flow->route;
	char text[2 * HOST_SIZE + 64];

	if (route->kind == LISTENER_PROXY)
		return start_stream(flow);
	if (route->kind == LISTENER_PUBLISH)
		snprintf(text, sizeof(text), "CONNECT %d\n", POD_PORT_BASE + route->port);
	else
		snprintf(text, sizeof(text), "CONNECT %s:%d HTTP/1.1\r\nHost: %s:%d\r\n\r\n",
		    route->host, route->port, route->host, route->port);
	return send_greeting(flow, text) && await_greeting(flow);
}

static bool
dial_local(struct flow *flow)
{
	static const struct sockaddr_un ingress = { AF_UNIX, POD_SOCKET };
	struct watch *watch = &flow->stream.local.watch;
	int error;

	if (flow->route->kind == LISTENER_PUBLISH)
		error = connect(watch->fd, &ingress, sizeof(ingress)) == 0 ? 0 : -errno;
	else
		error = transport_connect(watch->fd);
	if (error == -EINPROGRESS) {
		flow->phase = PHASE_CALLING;
		return loop_watch(watch, EPOLLOUT) == 0;
	}
	any_queued |= error == -EAGAIN;
	return error == 0 ? greet(flow) : error == -EAGAIN;
}

static bool
dial_app(struct flow *flow)
{
	struct watch *watch = &flow->stream.tcp.watch;
	const int on = 1;

	flow->phase = PHASE_DIALING;
	while (flow->tried < COUNT(app_addresses)) {
		struct sockaddr_storage name;
		const socklen_t length =
		    address_to_socket(&app_addresses[flow->tried++], flow->port, &name);

		loop_close(watch);
		watch->fd = socket(name.ss_family, SOCKET_FLAGS, 0);
		if (watch->fd < 0)
			continue;
		setsockopt(watch->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
		if (connect(watch->fd, (struct sockaddr *)&name, length) == 0 ||
		    errno == EINPROGRESS)
			return loop_watch(watch, EPOLLOUT) == 0;
	}
	if (transport_is_vsock())
		mirror_hurry();
	return false;
}

static bool
finish_dial(struct flow *flow)
{
	const int fd = flow->stream.tcp.watch.fd;
	struct sockaddr_in6 own = { 0 }; /* the port is at the same place in both families */
	socklen_t own_length = sizeof(own), error_length = sizeof(int);
	int error = 0;
	char text[32];

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &error_length);
	getsockname(fd, (struct sockaddr *)&own, &own_length);
	/* With nobody listening, a socket that is given the very port it dials meets itself. */
	if (ntohs(own.sin6_port) == flow->port) {
		setsockopt(
		    fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
		return dial_app(flow);
	}
	/* A reset is the app's own doing, after it accepted and perhaps answered. */
	flow->stream.tcp.broken = error == ECONNRESET || error == EPIPE;
	if (error != 0 && !flow->stream.tcp.broken)
		return dial_app(flow);
	snprintf(text, sizeof(text), "OK %d\n", POD_PORT_BASE + flow->port);
	return (flow->route == &forwarded || send_greeting(flow, text)) && start_stream(flow);
}

static bool
await_app(struct flow *flow)
{
	flow->phase = PHASE_JOINING;
	if (loop_watch(&flow->stream.local.watch, 0) != 0)
		return false;
	flow->attempt->answered(flow->attempt, true);
	return true;
}

/* Whatever follows the greeting is payload, and is left where the stream will send it. */
static bool
read_greeting(struct flow *flow)
{
	struct buffer *held = &flow->stream.tcp.unsent;
	const enum listener_kind kind = flow->route->kind;
	char bytes[GREETING_MAX];
	const ssize_t got = recv(flow->stream.local.watch.fd, bytes, sizeof(bytes), 0);
	int length;

	if (got <= 0)
		return got < 0 && errno == EAGAIN;
	if (buffer_append(held, bytes, (size_t)got) != 0)
		return false;
	if (flow->route == &guarded)
		length = greeting_parse_token(buffer_slice(held), guarded.host);
	else if (kind == LISTENER_INBOUND)
		length = greeting_parse_connect(buffer_slice(held), &flow->port);
	else if (kind == LISTENER_PUBLISH)
		length = greeting_parse_ok(buffer_slice(held));
	else
		length = greeting_parse_http(buffer_slice(held));
	if (length < 0)
		return length == -EAGAIN;
	buffer_consume(held, (size_t)length);
	if (flow->route == &guarded) {
		flow->route = &admitted;
		unproven--;
	}
	if (flow->attempt != NULL)
		return await_app(flow);
	if (kind != LISTENER_INBOUND)
		return start_stream(flow);
	/*
	 * That port is the relay's own: it would let a caller speak to the supervisor as this pod.
	 */
	return flow->port != POD_PROXY_PORT && dial_app(flow);
}

static void
on_tcp(struct watch *watch, uint32_t events)
{
	struct flow *flow = CONTAINER_OF(watch, struct flow, stream.tcp.watch);

	if (flow->phase == PHASE_OPEN ? !stream_ready(&flow->stream, &flow->stream.tcp, events)
	                              : !finish_dial(flow))
		flow_close(flow);
}

static void
on_local(struct watch *watch, uint32_t events)
{
	struct flow *flow = CONTAINER_OF(watch, struct flow, stream.local.watch);
	bool alive;

	if (flow->phase == PHASE_OPEN)
		alive = stream_ready(&flow->stream, &flow->stream.local, events);
	else if (flow->phase == PHASE_CALLING)
		alive = transport_finish(watch->fd) == 0 && greet(flow);
	else if (flow->phase == PHASE_GREETING)
		alive = read_greeting(flow);
	else if (flow->phase == PHASE_JOINING) /* The stream will find any hang-up again. */
		alive = true;
	else /* Early payload waits for the app. A caller that has left does not. */
		alive = !(events & EPOLLHUP) && loop_watch(watch, 0) == 0;
	if (!alive)
		flow_close(flow);
}

void
flow_init(const struct address *address)
{
	app_addresses[1] = *address;
}

void
flow_set_token(const char *token)
{
	snprintf(guarded.host, sizeof(guarded.host), "%s", token);
}

bool
flow_can_reach(const struct address *address)
{
	static const struct address any_ipv4 = { { [10] = 0xff, 0xff } }, any_ipv6;
	bool reached = address_equal(address, &any_ipv4) || address_equal(address, &any_ipv6);

	for (size_t i = 0; i < COUNT(app_addresses); i++)
		reached |= address_equal(address, &app_addresses[i]);
	return reached;
}

/* Returns NULL, with fd left open, if there is no memory. */
static struct flow *
create(const struct route *route, int fd)
{
	struct flow *flow = calloc(1, sizeof(*flow));
	const bool inbound = route->kind == LISTENER_INBOUND;

	if (flow == NULL)
		return NULL;
	flow->route = route;
	flow->deadline = clock_ms() + OPEN_TIMEOUT_MS;
	flow->stream.tcp.watch = (struct watch){ .fd = inbound ? -1 : fd, .ready = on_tcp };
	flow->stream.local.watch =
	    (struct watch){ .fd = inbound ? fd : transport_socket(), .ready = on_local };
	TAILQ_INSERT_TAIL(&opening, flow, entry);
	count++;
	return flow;
}

static bool
begin(const struct route *route, int fd, struct attempt *attempt)
{
	struct flow *flow = create(route, fd);

	if (flow == NULL)
		return false;
	if (attempt != NULL)
		attempt->flow = flow;
	flow->attempt = attempt;
	if (!(route->kind == LISTENER_INBOUND ? await_greeting(flow) : dial_local(flow)))
		flow_close(flow);
	return true;
}

void
flow_open(const struct route *route, int fd)
{
	if (!begin(route, fd, NULL))
		close(fd);
}

void
flow_forward(uint16_t port, int fd)
{
	struct flow *flow = port == POD_PROXY_PORT ? NULL : create(&forwarded, fd);

	if (flow == NULL) {
		close(fd);
		return;
	}
	flow->port = port;
	if (!dial_app(flow) || loop_watch(&flow->stream.local.watch, 0) != 0)
		flow_close(flow);
}

/* Any user of the host can connect, and must not use up the pod's flows by saying nothing. */
static void
evict_unproven(void)
{
	struct flow *oldest = TAILQ_FIRST(&opening);

	while (oldest->route != &guarded)
		oldest = TAILQ_NEXT(oldest, entry);
	flow_close(oldest);
}

void
flow_open_vsock(uint16_t port, int fd)
{
	if (guarded.host[0] == '\0') {
		flow_forward(port, fd);
		return;
	}
	if (unproven == UNPROVEN_MAX)
		evict_unproven();
	struct flow *flow = create(&guarded, fd);
	if (flow == NULL) {
		close(fd);
		return;
	}
	unproven++;
	flow->port = port;
	if (!await_greeting(flow))
		flow_close(flow);
}

void
flow_attempt(struct attempt *attempt)
{
	if (!begin(&attempt->route, -1, attempt))
		attempt->answered(attempt, false);
}

void
flow_join(struct attempt *attempt, int fd)
{
	static const struct route joined = { .kind = LISTENER_CAPTURE };
	struct flow *flow = attempt->flow;

	flow->attempt = NULL;
	flow->route = &joined;
	flow->stream.tcp.watch.fd = fd;
	if (!start_stream(flow))
		flow_close(flow);
}

void
flow_abandon(struct attempt *attempt)
{
	attempt->flow->attempt = NULL;
	flow_close(attempt->flow);
}

int
flow_tick(void)
{
	if (TAILQ_EMPTY(&opening))
		return -1;
	const uint64_t now = clock_ms();
	const bool retry = any_queued && now >= next_retry;
	uint64_t wait = OPEN_TIMEOUT_MS;

	if (retry) {
		any_queued = false;
		next_retry = now + RETRY_MS;
	}
	for (struct flow *flow = TAILQ_FIRST(&opening), *next; flow != NULL; flow = next) {
		next = TAILQ_NEXT(flow, entry);
		if (flow->deadline > now && flow->deadline - now < wait)
			wait = flow->deadline - now;
		if (flow->deadline > now && (!retry || any_queued))
			break;
		if (flow->deadline <= now || (flow->phase == PHASE_QUEUED && !dial_local(flow)))
			flow_close(flow);
	}
	return any_queued ? RETRY_MS : (int)wait;
}

size_t
flow_count(void)
{
	return count;
}

void
flow_set_limit(size_t limit)
{
	count_limit = limit;
}

bool
flow_has_room(void)
{
	return count + borrowed < count_limit;
}

void
flow_borrow_place(void)
{
	borrowed++;
}

void
flow_return_place(void)
{
	borrowed--;
}

static bool
any_undelivered(const struct flow_list *list)
{
	for (struct flow *flow = TAILQ_FIRST(list); flow != NULL; flow = TAILQ_NEXT(flow, entry)) {
		const enum listener_kind kind = flow->route->kind;
		const struct stream_end *app =
		    kind == LISTENER_PUBLISH ? &flow->stream.local : &flow->stream.tcp;

		if (!app->ended && (kind != LISTENER_INBOUND || flow->phase == PHASE_OPEN))
			return true;
	}
	return false;
}

bool
flow_any_undelivered(void)
{
	return any_undelivered(&opening) || any_undelivered(&streaming);
}
