#include <stdlib.h>
#include <unistd.h>

#include <openssl/err.h>

#include "conf/director/child/child.h"
#include "conf/director/hub/hub.h"
#include "conf/director/server/account.h"
#include "conf/director/server/server.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define RECORD_MAX 16384 /* a read of this size leaves nothing within OpenSSL */
#define INPUT_MAX (HTTP_HEAD_MAX + RECORD_MAX)
#define RECORDS_A_TURN 8
#define OUTPUT_CONGESTED 65536
#define LINGER_MS 2000

static TAILQ_HEAD(, connection) connections = TAILQ_HEAD_INITIALIZER(connections);

void
connection_speak(struct connection *connection, const struct protocol *protocol, void *state)
{
	if (connection->protocol != NULL)
		connection->protocol->release(connection);
	connection->protocol = protocol;
	connection->state = state;
}

/* All but the socket and its TLS. */
static void
forget(struct connection *connection)
{
	struct event *const events[] = { connection->reader, connection->writer, connection->waker,
		connection->deadline };

	connection_speak(connection, NULL, NULL);
	account_leave(connection);
	for (size_t i = 0; i < COUNT(events); i++) {
		if (events[i] != NULL)
			event_free(events[i]);
	}
	websocket_free(&connection->socket);
	buffer_free(&connection->input);
	buffer_free(&connection->output);
	buffer_free(&connection->body);
	TAILQ_REMOVE(&connections, connection, entry);
	free(connection);
}

void
connection_drop(struct connection *connection)
{
	SSL *tls = connection->tls;
	const int fd = connection->fd;

	forget(connection);
	SSL_free(tls);
	close(fd);
}

void
connection_wake(struct connection *connection)
{
	director_timer_set(connection->waker, 0);
}

void
connection_expect(struct connection *connection, uint64_t wait_ms)
{
	if (connection->phase <= PHASE_OPEN)
		director_timer_set(connection->deadline, wait_ms);
}

bool
connection_is_congested(const struct connection *connection)
{
	return buffer_length(&connection->output) >= OUTPUT_CONGESTED;
}

void
connection_finish(struct connection *connection)
{
	if (connection->phase != PHASE_OPEN)
		return;
	connection_expect(connection, director.config.timeouts_request);
	connection->phase = PHASE_FINISHING;
	connection_wake(connection);
}

/* After a call of OpenSSL that did nothing: is it only a matter of waiting? */
static bool
must_wait(struct connection *connection, int result)
{
	const int error = SSL_get_error(connection->tls, result);

	connection->wants_room |= error == SSL_ERROR_WANT_WRITE;
	return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

static void
receive(struct connection *connection)
{
	for (int i = 0; i < RECORDS_A_TURN; i++) {
		char record[RECORD_MAX];

		if (connection->ended || buffer_length(&connection->input) >= INPUT_MAX)
			return;
		const int count = SSL_read(connection->tls, record, sizeof(record));

		if (count <= 0) {
			connection->ended = !must_wait(connection, count);
			return;
		}
		connection->heard_ms = clock_ms();
		connection->ended = buffer_append(&connection->input, record, (size_t)count) != 0;
	}
}

static bool
transmit(struct connection *connection)
{
	ERR_clear_error();
	while (buffer_length(&connection->output) > 0 && !connection->output.failed) {
		const struct slice bytes = buffer_slice(&connection->output);
		const int count = SSL_write(connection->tls, bytes.data, (int)bytes.length);

		if (count <= 0)
			return must_wait(connection, count);
		connection->wrote_ms = clock_ms();
		buffer_consume(&connection->output, (size_t)count);
	}
	return !connection->output.failed;
}

static bool
converse(struct connection *connection)
{
	receive(connection);
	const bool held_up = connection_is_congested(connection);

	if (!held_up)
		connection->protocol->advance(connection);
	if (!transmit(connection))
		return false;
	if (held_up && !connection_is_congested(connection))
		connection_wake(connection);
	/* A client may end its side and still wait for its answers. */
	if (connection->ended && !held_up && !connection->waits &&
	    !evtimer_pending(connection->waker, NULL))
		connection_finish(connection);
	return true;
}

static bool
write_last(struct connection *connection)
{
	connection_speak(connection, NULL, NULL);
	if (!transmit(connection))
		return false;
	if (buffer_length(&connection->output) > 0)
		return true;
	SSL_shutdown(connection->tls);
	shutdown(connection->fd, SHUT_WR);
	connection->phase = PHASE_LINGERING;
	director_timer_set(connection->deadline, LINGER_MS);
	return true;
}

static bool
discard(const struct connection *connection)
{
	const ssize_t count = recv(connection->fd, NULL, BUFFER_MAX, MSG_TRUNC);

	return count > 0 || (count < 0 && errno == EAGAIN);
}

static void
watch(struct event *event, bool wanted)
{
	if (wanted)
		event_add(event, NULL);
	else
		event_del(event);
}

/* Returns false if the connection is no longer ours. */
static bool
shake_hands(struct connection *connection)
{
	const struct address peer = connection->peer;
	char text[ADDRESS_TEXT_SIZE];
	SSL *tls = connection->tls;
	const int fd = connection->fd;
	const int result = SSL_accept(tls);

	if (result != 1 && must_wait(connection, result))
		return true;
	if (result != 1) {
		const char *reason = ERR_reason_error_string(ERR_peek_error());

		log_debug("%s: no TLS: %s", address_format(&peer, text),
		    reason != NULL ? reason : "the connection ended");
		connection_drop(connection);
		return false;
	}
	if (listener_is_for_hub(tls)) {
		forget(connection);
		hub_accept(fd, tls, &peer);
		return false;
	}
	/* Or a run of records with no data would keep one read from returning. */
	SSL_clear_mode(tls, SSL_MODE_AUTO_RETRY);
	connection->phase = PHASE_OPEN;
	http_begin(connection);
	return true;
}

static void
run(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;

	ERR_clear_error();
	connection->wants_room = false;
	if (connection->phase == PHASE_HANDSHAKE && !shake_hands(connection))
		return;
	if ((connection->phase == PHASE_OPEN && !converse(connection)) ||
	    (connection->phase == PHASE_FINISHING && !write_last(connection)) ||
	    (connection->phase == PHASE_LINGERING && !discard(connection))) {
		connection_drop(connection);
		return;
	}
	watch(connection->writer, connection->wants_room);
	watch(connection->reader,
	    connection->phase == PHASE_LINGERING ||
	        (connection->phase != PHASE_FINISHING && !connection->ended &&
	            !(connection->phase == PHASE_HANDSHAKE && connection->wants_room) &&
	            buffer_length(&connection->input) < INPUT_MAX));
}

static void
expire(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;
	const uint64_t patience = director.config.timeouts_request;

	if (connection->phase == PHASE_OPEN) {
		connection->protocol->expire(connection);
		connection_wake(connection);
	} else if (connection->phase == PHASE_FINISHING &&
	    clock_ms() - connection->wrote_ms < patience) {
		director_timer_set(connection->deadline, patience);
	} else {
		connection_drop(connection);
	}
}

void
connection_accept(int fd, SSL *tls, const struct address *peer)
{
	struct connection *connection = malloc(sizeof(*connection));

	if (connection == NULL) {
		SSL_free(tls);
		close(fd);
		return;
	}
	*connection = (struct connection){ .fd = fd,
		.tls = tls,
		.peer = *peer,
		.reader = event_new(director.base, fd, EV_READ | EV_PERSIST, run, connection),
		.writer = event_new(director.base, fd, EV_WRITE | EV_PERSIST, run, connection),
		.waker = director_timer(run, connection),
		.deadline = director_timer(expire, connection) };
	TAILQ_INSERT_TAIL(&connections, connection, entry);
	if (connection->reader == NULL || connection->writer == NULL ||
	    account_admit(connection) != 0 || event_add(connection->reader, NULL) != 0)
		connection_drop(connection);
	else
		connection_expect(connection, director.config.timeouts_handshake);
}

void
connections_stop(void)
{
	for (struct connection *next, *each = TAILQ_FIRST(&connections); each != NULL;
	     each = next) {
		next = TAILQ_NEXT(each, entry);
		if (each->socket.context != NULL)
			connection_goodbye(each, CLOSE_GOING_AWAY, "the director is stopping");
		connection_finish(each);
		if (each->phase == PHASE_FINISHING)
			write_last(each);
		connection_drop(each);
	}
}
