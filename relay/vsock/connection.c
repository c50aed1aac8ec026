#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "privsep/hash.h"
#include "privsep/pod.h"
#include "relay/greeting.h"
#include "relay/loop.h"
#include "relay/timer.h"
#include "relay/vsock/connection.h"
#include "relay/vsock/device.h"

#define OPEN_TIMEOUT_MS 30000
#define RETRY_MS 10
#define READS_PER_TURN 64
/* So that an app cannot silence the shim and the enforcer by using up the connections. */
#define WATCHERS_SPARE 4
#define LINE_SIZE 32
#define HOST_PORT_FIRST (1U << 30)

enum phase {
	PHASE_GREETING,  /* inward: reading the CONNECT line */
	PHASE_REQUESTED, /* inward: waiting for the guest to answer */
	PHASE_QUEUED,    /* outward: the backlog is full, and it cannot be polled for room */
	PHASE_OPEN,
	PHASE_ORPHANED, /* the guest has let go, and its last bytes are being delivered */
};

struct ports {
	uint32_t host, guest;
};

struct connection {
	LIST_ENTRY(connection) entry;
	TAILQ_ENTRY(connection) turn;
	struct watch watch;
	struct timer deadline, retry;
	enum phase phase;
	struct ports ports;
	/* From the guest. The counts wrap, as they do in the packets. */
	struct buffer held;
	uint32_t window, forwarded, announced;
	bool guest_ended, shut_down;
	/* To the guest. */
	uint32_t guest_window, guest_forwarded, sent;
	bool readable, has_turn, host_ended;
	bool host_gone; /* what it sent still counts, but it takes no more */
};

static void on_deadline(struct timer *timer);
static void on_retry(struct timer *timer);

static struct timer_queue deadlines = { .duration_ms = OPEN_TIMEOUT_MS, .expired = on_deadline };
static struct timer_queue retries = { .duration_ms = RETRY_MS, .expired = on_retry };
static LIST_HEAD(, connection) connections;
static TAILQ_HEAD(, connection) turns = TAILQ_HEAD_INITIALIZER(turns); /* to be read */
static struct hash by_ports;                                           /* those the guest knows */
static size_t count, wide_count;

static struct virtio_vsock_hdr
header_for(struct connection *connection, uint16_t operation)
{
	return (struct virtio_vsock_hdr){ .src_port = connection->ports.host,
		.dst_port = connection->ports.guest,
		.type = VIRTIO_VSOCK_TYPE_STREAM,
		.op = operation,
		.buf_alloc = connection->window,
		.fwd_cnt = connection->forwarded };
}

static void
tell_guest(struct connection *connection, uint16_t operation, uint32_t flags)
{
	struct virtio_vsock_hdr header = header_for(connection, operation);

	header.flags = flags;
	connection->announced = connection->forwarded;
	device_send(&header);
}

static void
leave_turn(struct connection *connection)
{
	if (connection->has_turn)
		TAILQ_REMOVE(&turns, connection, turn);
	connection->has_turn = false;
}

static bool
is_known_to_guest(const struct connection *connection)
{
	return connection->phase != PHASE_GREETING && connection->phase != PHASE_ORPHANED;
}

static void
disown(struct connection *connection)
{
	if (is_known_to_guest(connection))
		hash_remove(&by_ports, &connection->ports, sizeof(connection->ports));
	connection->phase = PHASE_ORPHANED;
	leave_turn(connection);
	timer_stop(&connection->deadline);
	timer_stop(&connection->retry);
}

static void
reset(struct connection *connection)
{
	if (is_known_to_guest(connection))
		tell_guest(connection, VIRTIO_VSOCK_OP_RST, 0);
	disown(connection);
}

/* None if the guest has shrunk its window, or claims to have read what was never sent. */
static uint32_t
credit(const struct connection *connection)
{
	const uint32_t in_flight = connection->sent - connection->guest_forwarded;

	return in_flight < connection->guest_window ? connection->guest_window - in_flight : 0;
}

static void
settle_open(struct connection *connection)
{
	const bool delivered = connection->guest_ended && buffer_length(&connection->held) == 0;

	if (delivered && !connection->shut_down) {
		connection->shut_down = true;
		shutdown(connection->watch.fd, SHUT_WR);
	}
	if (connection->host_ended && (delivered || connection->host_gone)) {
		reset(connection);
		return;
	}
	if (connection->forwarded - connection->announced >= connection->window / 4)
		tell_guest(connection, VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0);
	if (connection->readable && !connection->host_ended && !connection->has_turn) {
		connection->has_turn = true;
		TAILQ_INSERT_TAIL(&turns, connection, turn);
	}
}

static void
release(struct connection *connection)
{
	LIST_REMOVE(connection, entry);
	count--;
	wide_count -= connection->window == WINDOW_WIDE;
	loop_close(&connection->watch);
	buffer_free(&connection->held);
	free(connection);
}

/* Every event ends here, and only here is a connection freed. */
static void
settle(struct connection *connection)
{
	const bool holding = buffer_length(&connection->held) > 0;
	const uint32_t events = EPOLLET | EPOLLIN | (holding ? EPOLLOUT : 0);

	if (connection->phase == PHASE_OPEN)
		settle_open(connection);
	if (connection->phase == PHASE_QUEUED)
		return;
	if ((connection->phase == PHASE_ORPHANED && !holding) || connection->held.failed ||
	    loop_watch(&connection->watch, events) != 0) {
		reset(connection);
		release(connection);
	}
}

/* Returns how many of the bytes are done with, which is all of them if nobody is left to read. */
static size_t
forward(struct connection *connection, struct iovec *parts, size_t part_count, size_t length)
{
	const struct msghdr message = { .msg_iov = parts, .msg_iovlen = part_count };

	if (!connection->host_gone) {
		const ssize_t sent = sendmsg(connection->watch.fd, &message, MSG_NOSIGNAL);

		if (sent >= 0)
			length = (size_t)sent;
		else if (errno == EAGAIN)
			length = 0;
		else
			connection->host_gone = true;
	}
	connection->forwarded += (uint32_t)length;
	return length;
}

static void
forward_held(struct connection *connection)
{
	struct buffer *held = &connection->held;
	struct iovec part = { held->storage + held->start, buffer_length(held) };

	buffer_consume(held, forward(connection, &part, 1, part.iov_len));
}

static void
take_payload(struct connection *connection, struct guest_packet *packet)
{
	struct buffer *held = &connection->held;
	size_t done = 0;

	if (connection->guest_ended ||
	    packet->header.len > connection->window - buffer_length(held)) {
		reset(connection);
		return;
	}
	if (buffer_length(held) == 0)
		done = forward(connection, packet->payload, packet->part_count, packet->header.len);
	for (size_t i = 0; i < packet->part_count; i++) {
		const struct iovec *part = &packet->payload[i];
		const size_t skipped = done < part->iov_len ? done : part->iov_len;

		if (skipped < part->iov_len)
			buffer_append(
			    held, (const char *)part->iov_base + skipped, part->iov_len - skipped);
		done -= skipped;
	}
}

static void
take_shutdown(struct connection *connection, uint32_t flags)
{
	connection->guest_ended |= (flags & VIRTIO_VSOCK_SHUTDOWN_SEND) != 0;
	if (!(flags & VIRTIO_VSOCK_SHUTDOWN_RCV))
		return;
	connection->host_ended = true;
	leave_turn(connection);
	if (connection->guest_ended)
		reset(connection);
	else
		shutdown(connection->watch.fd, SHUT_RD);
}

static void
take_response(struct connection *connection)
{
	char line[LINE_SIZE];
	const int length = snprintf(line, sizeof(line), "OK %u\n", connection->ports.host);

	timer_stop(&connection->deadline);
	connection->phase = PHASE_OPEN;
	/* It is the first thing on its socket, so there is room for it. */
	if (send(connection->watch.fd, line, (size_t)length, MSG_NOSIGNAL) != length)
		reset(connection);
}

/* The end of file needs no credit, so with none it is looked for alone. */
static ssize_t
read_host(struct connection *connection)
{
	const struct virtio_vsock_hdr header = header_for(connection, VIRTIO_VSOCK_OP_RW);
	char byte;

	if (credit(connection) > 0)
		return device_send_from(&header, connection->watch.fd, credit(connection));
	const ssize_t seen = recv(connection->watch.fd, &byte, sizeof(byte), MSG_PEEK);
	return seen > 0 ? -EDQUOT : seen < 0 ? -errno : 0;
}

/* Returns false if the guest has no buffer, and then the connection keeps its turn. */
static bool
take_turn(struct connection *connection)
{
	const ssize_t result = read_host(connection);

	if (result == -ENOBUFS)
		return false;
	leave_turn(connection);
	if (result == -EDQUOT)
		return true;
	if (result > 0) {
		connection->sent += (uint32_t)result;
		connection->announced = connection->forwarded;
	} else if (result == -EAGAIN) {
		connection->readable = false;
	} else {
		connection->host_ended = true;
		connection->host_gone |= result < 0;
		/* After our own shutdown the empty send fails anyway, and so says nothing. */
		if (!connection->shut_down)
			forward(connection, NULL, 0, 0);
		if (!connection->host_gone)
			tell_guest(
			    connection, VIRTIO_VSOCK_OP_SHUTDOWN, VIRTIO_VSOCK_SHUTDOWN_SEND);
	}
	settle(connection);
	return true;
}

static bool
make_known(struct connection *connection, enum phase phase)
{
	if (hash_put(&by_ports, &connection->ports, sizeof(connection->ports), connection) != 0)
		return false;
	connection->phase = phase;
	return true;
}

/* The line stays in the socket until it is whole, and what follows it stays for the guest. */
static void
read_greeting(struct connection *connection, uint32_t events)
{
	static uint32_t serial;
	char line[LINE_SIZE];
	uint16_t port = 0;
	const ssize_t seen = recv(connection->watch.fd, line, sizeof(line), MSG_PEEK);
	int length = seen < 0 ? -errno : -EPIPE;

	if (seen > 0)
		length = greeting_parse_connect((struct slice){ line, (size_t)seen }, &port);
	if (length == -EAGAIN && seen < LINE_SIZE && !(events & EPOLLHUP))
		return;
	connection->ports.guest = POD_PORT_BASE + (uint32_t)port;
	do
		connection->ports.host = HOST_PORT_FIRST + serial++ % HOST_PORT_FIRST;
	while (hash_get(&by_ports, &connection->ports, sizeof(connection->ports)) != NULL);
	if (length > 0 && recv(connection->watch.fd, line, (size_t)length, 0) == length &&
	    make_known(connection, PHASE_REQUESTED))
		tell_guest(connection, VIRTIO_VSOCK_OP_REQUEST, 0);
	else
		disown(connection);
}

static void
on_socket(struct watch *watch, uint32_t events)
{
	struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
	const bool hung_up = (events & (EPOLLHUP | EPOLLERR)) != 0;

	connection->readable |= hung_up || (events & EPOLLIN);
	connection->host_gone |= hung_up && !connection->shut_down;
	if (connection->phase == PHASE_GREETING)
		read_greeting(connection, events);
	else if (connection->phase == PHASE_REQUESTED && hung_up)
		reset(connection);
	else if (buffer_length(&connection->held) > 0)
		forward_held(connection);
	settle(connection);
}

/* Takes fd. Returns NULL if there is no room. */
static struct connection *
create(int fd, size_t limit)
{
	struct connection *connection =
	    fd >= 0 && count < limit ? calloc(1, sizeof(*connection)) : NULL;

	if (connection == NULL) {
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	connection->watch = (struct watch){ .fd = fd, .ready = on_socket };
	connection->window = wide_count < WIDE_WINDOWS_MAX ? WINDOW_WIDE : WINDOW_NARROW;
	wide_count += connection->window == WINDOW_WIDE;
	count++;
	LIST_INSERT_HEAD(&connections, connection, entry);
	timer_start(&connection->deadline, &deadlines);
	return connection;
}

/* The socket behind a port of the host's, or NULL. */
static const struct sockaddr_un *
socket_for(uint32_t port)
{
	static const struct {
		uint32_t port;
		struct sockaddr_un name;
	} services[] = {
		{ POD_PROXY_PORT, { AF_UNIX, POD_SOCKET_EGRESS } },
		{ POD_SYSCALL_PORT, { AF_UNIX, POD_SOCKET_SYSCALLS } },
		{ POD_EVENT_PORT, { AF_UNIX, POD_SOCKET_EVENTS } },
	};

	for (size_t i = 0; i < COUNT(services); i++) {
		if (services[i].port == port)
			return &services[i].name;
	}
	return NULL;
}

/* By name each time, since novad binds its socket afresh when it restarts. */
static void
dial(struct connection *connection)
{
	const struct sockaddr_un *name = socket_for(connection->ports.host);

	if (connect(connection->watch.fd, name, sizeof(*name)) == 0) {
		timer_stop(&connection->deadline);
		connection->phase = PHASE_OPEN;
		tell_guest(connection, VIRTIO_VSOCK_OP_RESPONSE, 0);
	} else if (errno == EAGAIN) {
		timer_start(&connection->retry, &retries);
	} else {
		reset(connection);
	}
}

static void
on_retry(struct timer *timer)
{
	struct connection *connection = CONTAINER_OF(timer, struct connection, retry);

	dial(connection);
	settle(connection);
}

static void
on_deadline(struct timer *timer)
{
	struct connection *connection = CONTAINER_OF(timer, struct connection, deadline);

	reset(connection);
	settle(connection);
}

/* Returns NULL if it is refused. */
static struct connection *
take_request(const struct ports *ports)
{
	if (socket_for(ports->host) == NULL)
		return NULL;
	struct connection *connection =
	    create(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
	        CONNECTIONS_MAX + (ports->host == POD_PROXY_PORT ? 0 : WATCHERS_SPARE));
	if (connection == NULL)
		return NULL;
	connection->ports = *ports;
	if (make_known(connection, PHASE_QUEUED))
		return connection;
	disown(connection);
	settle(connection);
	return NULL;
}

static void
refuse(const struct virtio_vsock_hdr *header)
{
	if (header->op != VIRTIO_VSOCK_OP_RST)
		device_send(&(struct virtio_vsock_hdr){ .src_port = header->dst_port,
		    .dst_port = header->src_port,
		    .type = header->type,
		    .op = VIRTIO_VSOCK_OP_RST });
}

static void
on_packet(struct guest_packet *packet)
{
	const struct virtio_vsock_hdr *header = &packet->header;
	const struct ports ports = { header->dst_port, header->src_port };
	struct connection *connection = hash_get(&by_ports, &ports, sizeof(ports));
	const bool is_stream = header->type == VIRTIO_VSOCK_TYPE_STREAM;
	const bool is_new = connection == NULL && header->op == VIRTIO_VSOCK_OP_REQUEST;

	if (is_new && is_stream)
		connection = take_request(&ports);
	if (connection == NULL || !is_stream) {
		refuse(header);
		return;
	}
	const bool open = connection->phase == PHASE_OPEN;
	connection->guest_window = header->buf_alloc;
	connection->guest_forwarded = header->fwd_cnt;
	if (is_new)
		dial(connection);
	else if (header->op == VIRTIO_VSOCK_OP_RST)
		disown(connection);
	else if (header->op == VIRTIO_VSOCK_OP_RESPONSE && connection->phase == PHASE_REQUESTED)
		take_response(connection);
	else if (header->op == VIRTIO_VSOCK_OP_RW && open)
		take_payload(connection, packet);
	else if (header->op == VIRTIO_VSOCK_OP_SHUTDOWN && open)
		take_shutdown(connection, header->flags);
	else if (header->op == VIRTIO_VSOCK_OP_CREDIT_REQUEST && open)
		tell_guest(connection, VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0);
	else if (header->op != VIRTIO_VSOCK_OP_CREDIT_UPDATE)
		reset(connection);
	/* The host may be waiting to write before it reads the rest. */
	if (connection->phase == PHASE_ORPHANED && buffer_length(&connection->held) > 0)
		shutdown(connection->watch.fd, SHUT_RD);
	settle(connection);
}

void
connection_adopt(int fd)
{
	struct connection *connection = create(fd, CONNECTIONS_MAX);

	if (connection != NULL)
		settle(connection);
}

bool
connection_serve(void)
{
	bool has_buffers = device_flush();
	const bool more = device_receive(on_packet);
	const bool was_congested = device_is_congested();

	for (int i = 0; i < READS_PER_TURN && has_buffers && !TAILQ_EMPTY(&turns); i++)
		has_buffers = take_turn(TAILQ_FIRST(&turns));
	device_flush();
	return more || (has_buffers && !TAILQ_EMPTY(&turns)) ||
	    (was_congested && !device_is_congested());
}

void
connection_abandon_all(void)
{
	for (struct connection *each = LIST_FIRST(&connections), *next; each != NULL; each = next) {
		next = LIST_NEXT(each, entry);
		disown(each);
		if (buffer_length(&each->held) > 0)
			shutdown(each->watch.fd, SHUT_RD);
		settle(each);
	}
	buffer_free(&device.queue);
}

size_t
connection_count(void)
{
	return count;
}
