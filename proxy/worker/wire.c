#include <errno.h>
#include <linux/sock_diag.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/worker/wire_tls.h"

#define READ_SIZE 131072
#define IN_MAX 139264    /* one pooled block; more than the largest head */
#define OUT_HIGH 32768   /* a producer waits while more than this is queued */
#define DIRECT_MIN 16384 /* smaller writes wait for the end of the loop turn */
#define LINGER_QUIET_MS 5000
#define LINGER_MAX_MS 30000

struct lingerer {
	LIST_ENTRY(lingerer) entry;
	struct wire *wire;
	uint64_t since; /* it was closed, or "owed" last changed */
	uint32_t owed;
};

static LIST_HEAD(, lingerer) lingering = LIST_HEAD_INITIALIZER(lingering);

static void on_writable(evutil_socket_t fd, short events, void *argument);

static size_t
queued_bytes(const struct wire *wire)
{
	return buffer_length(&wire->out) +
	    (wire->tls != NULL ? buffer_length(&wire->records->staged) : 0);
}

static bool
peer_is_gone(const struct wire *wire)
{
	return !wire->shut && send(wire->fd, "", 0, MSG_NOSIGNAL) < 0 && errno != EAGAIN;
}

size_t
wire_receive(struct wire *wire, char *room, size_t size)
{
	if (!wire->may_receive)
		return 0;
	wire->may_receive = false;
	const size_t portion = wire->rationed ? meter_portion(&wire->meter) : size;
	const ssize_t count = recv(wire->fd, room, size < portion ? size : portion, 0);
	if (count > 0) {
		meter_pay(&wire->meter, (size_t)count);
		wire->active = task_now;
		return (size_t)count;
	}
	if (count < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	wire->socket_ended = true;
	/* A failed write takes the socket's error with it, and leaves what looks like an end. */
	if (count < 0)
		wire->error = strerrordesc_np(errno);
	else if (wire->write_failed || (wire->to_pod && peer_is_gone(wire)))
		wire->error = strerrordesc_np(ECONNRESET);
	else if (wire->tls == NULL)
		wire->ended = true;
	return 0;
}

static bool
wants_input(const struct wire *wire)
{
	if (wire->closed)
		return !wire->socket_ended;
	/* TLS can owe replies to what it reads: a peer that reads none must not pile them up. */
	return !wire->held && !wire->ended && wire->error == NULL &&
	    buffer_length(&wire->in) <= READ_SIZE && buffer_length(&wire->out) < 4 * (size_t)IN_MAX;
}

static void
fill(struct wire *wire)
{
	const size_t left = IN_MAX - buffer_length(&wire->in);
	const size_t size = left < READ_SIZE ? left : READ_SIZE;
	char *room = buffer_reserve(&wire->in, size);

	if (room == NULL) {
		wire->error = "out of memory";
		wire->socket_ended = true;
	} else if (wire->closed) {
		wire_receive(wire, room, size);
		buffer_free(&wire->in);
	} else if (wire->tls == NULL) {
		buffer_commit(&wire->in, wire_receive(wire, room, size));
	} else if (wire->handshaking && !meter_may_shake_hands(&wire->meter)) {
		buffer_commit(&wire->in, 0);
	} else {
		buffer_commit(&wire->in, wire_tls_read(wire, room, size));
		if (!wire->handshaking)
			meter_give(&wire->meter, USE_HANDSHAKES);
		if (buffer_length(&wire->out) > 0)
			task_schedule(&wire->task);
	}
	wire->may_receive = false;
}

static void
wait_for_room(struct wire *wire)
{
	if (wire->writable == NULL)
		wire->writable = event_new(child.base, wire->fd, EV_WRITE, on_writable, wire);
	if (wire->writable == NULL || event_add(wire->writable, NULL) != 0)
		wire->write_failed = true;
	else
		wire->blocked = true;
}

/* Sends "out" and then "extra", as far as the socket takes them. The rest stays in "out". */
static void
transmit(struct wire *wire, struct slice extra)
{
	const struct slice held = buffer_slice(&wire->out);
	const struct iovec parts[] = { { (void *)held.data, held.length },
		{ (void *)extra.data, extra.length } };
	ssize_t count = 0;

	wire->write_failed |= wire->out.failed;
	if (!wire->blocked && !wire->write_failed && held.length + extra.length > 0) {
		count = extra.length > 0 ? writev(wire->fd, parts, COUNT(parts))
		                         : send(wire->fd, held.data, held.length, MSG_NOSIGNAL);
		wire->write_failed = count < 0 && errno != EAGAIN && errno != EINTR;
	}
	const size_t sent = count > 0 ? (size_t)count : 0;
	if (sent > 0)
		wire->active = task_now;
	buffer_consume(&wire->out, sent);
	buffer_append_slice(
	    &wire->out, slice_after(extra, sent > held.length ? sent - held.length : 0));
	if (buffer_length(&wire->out) > 0 && !wire->blocked && !wire->write_failed)
		wait_for_room(wire);
	if (wire->write_failed || wire->out.failed) {
		wire->write_failed = true;
		wire->wake = true;
		buffer_free(&wire->out);
	}
}

static void
seal_staged(struct wire *wire)
{
	struct buffer *staged = &wire->records->staged;

	wire->write_failed |= staged->failed;
	if (!wire->write_failed)
		wire_tls_seal(wire, buffer_slice(staged));
	buffer_free(staged);
}

static void
flush(struct wire *wire)
{
	if (wire->tls != NULL)
		seal_staged(wire);
	transmit(wire, SLICE(""));
	if (buffer_length(&wire->out) > 0)
		return;
	/* Closing the socket says as much, and is all that is left when both sides have ended. */
	if (wire->shutting && !wire->shut && !(wire->closed && wire->socket_ended))
		shutdown(wire->fd, SHUT_WR);
	wire->shut = wire->shutting;
	wire->wake |= wire->wake_when_flushed;
	wire->wake_when_flushed = false;
}

static void
close_socket(struct wire *wire)
{
	if (wire->reading)
		event_del(&wire->readable);
	if (wire->writable != NULL)
		event_free(wire->writable);
	if (wire->fd >= 0)
		close(wire->fd);
	if (wire->lingerer != NULL)
		LIST_REMOVE(wire->lingerer, entry);
	free(wire->lingerer);
	meter_close(&wire->meter);
	wire->reading = false;
	wire->writable = NULL;
	wire->fd = -1;
	wire->lingerer = NULL;
	wire->closed = true;
	task_schedule(&wire->task);
}

/* A reset discards what the kernel still holds. Closing a pod's socket discards nothing. */
static uint32_t
undelivered_bytes(const struct wire *wire)
{
	uint32_t memory[SK_MEMINFO_VARS] = { 0 };
	socklen_t size = sizeof(memory);

	if (!wire->to_pod)
		getsockopt(wire->fd, SOL_SOCKET, SO_MEMINFO, memory, &size);
	return (uint32_t)buffer_length(&wire->out) + memory[SK_MEMINFO_WMEM_QUEUED];
}

static bool
has_lingered_enough(const struct wire *wire)
{
	if (wire->write_failed)
		return true;
	if (wire->breaking)
		return undelivered_bytes(wire) == 0;
	return wire->shut && wire->socket_ended;
}

/* The read event stays armed while input is wanted, so that steady traffic changes nothing. */
static void
update(struct wire *wire)
{
	if (wire->fd < 0)
		return;
	if (wire->closed && has_lingered_enough(wire)) {
		close_socket(wire);
		return;
	}
	const bool wanted = wants_input(wire) && wire->meter.queue == NULL;
	if (wanted && !wire->reading && event_add(&wire->readable, NULL) != 0) {
		wire->error = "out of memory";
		wire_wake(wire);
		return;
	}
	if (!wanted && wire->reading)
		event_del(&wire->readable);
	wire->reading = wanted;
	if (wanted && wire->tls_backlog && !wire->closed)
		task_schedule(&wire->task);
}

static void
read_once(struct wire *wire, bool rationed)
{
	if (wants_input(wire)) {
		wire->may_receive = true;
		wire->rationed = rationed;
		fill(wire);
	}
	if (!wire->closed)
		wire->ops->ready(wire);
	update(wire);
}

void
wire_read_now(struct wire *wire)
{
	read_once(wire, false);
}

void
wire_take_turn(struct meter *meter)
{
	read_once(CONTAINER_OF(meter, struct wire, meter), true);
}

void
wire_hurry_hello(struct wire *wire)
{
	if (wire->error != NULL || !meter_has_scarce_turn(&wire->meter))
		return;
	const OSSL_HANDSHAKE_STATE state = SSL_get_state(wire->tls);

	if (state != TLS_ST_BEFORE && state != TLS_ST_SR_CLNT_HELLO)
		return;
	wire->error = "the ClientHello came too slowly for a pod at its cap of handshakes";
	wire_wake(wire);
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	struct wire *wire = argument;

	task_update_clock();
	if (meter_may_read(&wire->meter))
		read_once(wire, true);
	else
		update(wire);
}

static void
on_writable(evutil_socket_t fd, short events, void *argument)
{
	struct wire *wire = argument;

	task_update_clock();
	wire->blocked = false;
	task_schedule(&wire->task);
}

static void
settle(struct task *task)
{
	struct wire *wire = CONTAINER_OF(task, struct wire, task);

	if (wire->closed && wire->fd < 0) {
		wire_tls_free(wire);
		buffer_free(&wire->in);
		buffer_free(&wire->out);
		wire->ops->release(wire);
		return;
	}
	if (wire->tls_backlog && !wire->closed && wire->meter.queue == NULL && wants_input(wire)) {
		fill(wire);
		wire->wake = true;
	}
	if (wire->fd >= 0)
		flush(wire);
	if (wire->wake && !wire->closed) {
		wire->wake = false;
		wire->ops->ready(wire);
	}
	update(wire);
}

void
wire_init(struct wire *wire, const struct wire_ops *ops)
{
	*wire = (struct wire){ .ops = ops, .task.run = settle, .fd = -1, .active = task_now };
}

int
wire_open(struct wire *wire, int fd, bool to_pod)
{
	/* The event is embedded, so a libevent whose events have grown cannot be used. */
	if (event_get_struct_event_size() > sizeof(wire->readable) ||
	    event_assign(
	        &wire->readable, child.base, fd, EV_READ | EV_PERSIST, on_readable, wire) != 0) {
		close(fd);
		return -EINVAL;
	}
	wire->fd = fd;
	wire->to_pod = wire->meter.from_pod = to_pod;
	wire->active = task_now;
	task_schedule(&wire->task);
	return 0;
}

int
wire_start_tls(struct wire *wire, SSL *tls)
{
	wire->handshaking = true;
	if (tls == NULL || wire_tls_attach(wire, tls) != 0) {
		SSL_free(tls);
		wire->tls_failed = true;
		return -ENOMEM;
	}
	wire->records->early = wire->in;
	wire->in = (struct buffer){ 0 };
	/* A client has to speak first, and a server may have been spoken to already. */
	wire->tls_backlog = !SSL_is_server(tls) || buffer_length(&wire->records->early) > 0;
	/* It is for TLS to say whether the input ended well. */
	wire->ended = false;
	task_schedule(&wire->task);
	return 0;
}

void
wire_hold(struct wire *wire, bool held)
{
	wire->held = held;
	task_schedule(&wire->task);
}

struct buffer *
wire_output(struct wire *wire)
{
	task_schedule(&wire->task);
	return wire->tls != NULL ? &wire->records->staged : &wire->out;
}

void
wire_write(struct wire *wire, struct slice data)
{
	struct buffer *output = wire_output(wire);

	if (data.length < DIRECT_MIN) {
		buffer_append_slice(output, data);
	} else if (wire->tls == NULL) {
		transmit(wire, data);
	} else {
		seal_staged(wire);
		wire_tls_seal(wire, data);
		transmit(wire, SLICE(""));
	}
}

bool
wire_congested(struct wire *wire)
{
	return queued_bytes(wire) > OUT_HIGH && !wire_flushed(wire);
}

bool
wire_flushed(struct wire *wire)
{
	wire->wake_when_flushed = queued_bytes(wire) > 0;
	return !wire->wake_when_flushed;
}

void
wire_shutdown(struct wire *wire)
{
	if (wire->tls != NULL && !wire->shutting) {
		seal_staged(wire);
		wire_tls_notify(wire);
	}
	wire->shutting = true;
	task_schedule(&wire->task);
}

void
wire_wake(struct wire *wire)
{
	wire->wake = true;
	task_schedule(&wire->task);
}

bool
wire_is_quiet(const struct wire *wire)
{
	char byte;

	return recv(wire->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}

void
wire_probe(struct wire *wire)
{
	if (wire->ended && !wire->write_failed && peer_is_gone(wire)) {
		wire->write_failed = true;
		wire_wake(wire);
	}
}

static void
linger(struct wire *wire)
{
	wire->lingerer = malloc(sizeof(*wire->lingerer));
	if (wire->lingerer == NULL) {
		wire_abort(wire, true);
		return;
	}
	*wire->lingerer = (struct lingerer){ .wire = wire, .since = task_now };
	LIST_INSERT_HEAD(&lingering, wire->lingerer, entry);
	wire->closed = true;
	wire->active = task_now;
	meter_stop_waiting(&wire->meter);
	meter_give(&wire->meter, USE_HANDSHAKES);
	task_schedule(&wire->task);
}

void
wire_close(struct wire *wire)
{
	if (wire->closed)
		return;
	if (wire->fd < 0) {
		close_socket(wire);
		return;
	}
	wire_shutdown(wire);
	linger(wire);
}

/* From here on, closing the socket tells the other end of a failure. */
static void
mark_failed(struct wire *wire, bool deliver)
{
	static const struct linger reset = { .l_onoff = 1 };

	wire->shutting = false;
	if (wire->fd >= 0 && deliver)
		flush(wire);
	if (wire->fd >= 0 && !wire->to_pod)
		setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
}

void
wire_abort(struct wire *wire, bool deliver)
{
	if (wire->closed)
		return;
	mark_failed(wire, deliver);
	close_socket(wire);
}

void
wire_break(struct wire *wire)
{
	if (wire->closed)
		return;
	mark_failed(wire, true);
	wire->breaking = true;
	if (wire->fd < 0 || has_lingered_enough(wire))
		close_socket(wire);
	else
		linger(wire);
}

static bool
gives_up(struct lingerer *lingerer)
{
	const struct wire *wire = lingerer->wire;

	if (!wire->breaking)
		return task_now - wire->active > LINGER_QUIET_MS ||
		    task_now - lingerer->since > LINGER_MAX_MS;
	const uint32_t owed = undelivered_bytes(wire);
	if (owed != lingerer->owed)
		lingerer->since = task_now;
	lingerer->owed = owed;
	return has_lingered_enough(wire) || task_now - lingerer->since > LINGER_MAX_MS;
}

bool
wire_tick(void)
{
	for (struct lingerer *one = LIST_FIRST(&lingering), *next; one != NULL; one = next) {
		next = LIST_NEXT(one, entry);
		if (gives_up(one))
			close_socket(one->wire);
	}
	return !LIST_EMPTY(&lingering);
}
