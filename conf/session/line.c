#include <unistd.h>

#include <openssl/err.h>

#include "conf/session/line.h"
#include "privsep/clock.h"

#define RECORD_SIZE 16384
#define STEPS_PER_TURN 64 /* frames or records, so that other lines get their turn */

static void
fail(struct line *line, const char *why)
{
	line_close(line);
	line->kind->on_closed(line, why);
}

static const char *
explain(const struct line *line, int trouble)
{
	const long verdict = SSL_get_verify_result(line->tls);
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	if (verdict != X509_V_OK)
		return X509_verify_cert_error_string(verdict);
	if (trouble == SSL_ERROR_SYSCALL && errno != 0)
		return strerror(errno);
	if (reason == NULL ||
	    ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
		return "the other side closed the connection";
	return reason;
}

/* After a read or a write that moved nothing. Returns false if the line is gone. */
static bool
await(struct line *line, int result)
{
	const int trouble = SSL_get_error(line->tls, result);

	if (trouble == SSL_ERROR_WANT_WRITE) {
		event_add(line->writer, NULL);
	} else if (trouble != SSL_ERROR_WANT_READ) {
		const char *why = explain(line, trouble);

		ERR_clear_error();
		SSL_set_quiet_shutdown(line->tls, 1);
		fail(line, why);
		return false;
	}
	return true;
}

static void
wake_writer(struct line *line)
{
	if (!event_pending(line->writer, EV_WRITE, NULL))
		event_active(line->writer, EV_WRITE, 0);
}

/* In the loop's next turn: an event made active from its own callback would run in this one. */
static void
wake_reader(struct line *line)
{
	event_add(line->reader, &(struct timeval){ 0, 1 });
}

static void
on_writable(evutil_socket_t fd, short events, void *argument)
{
	struct line *line = argument;

	if (line->output.failed) {
		fail(line, "out of memory");
		return;
	}
	/* It may have been the handshake, within a read, that wanted to write. */
	if (!SSL_is_init_finished(line->tls) && !line->paused)
		wake_reader(line);
	for (uint32_t step = 0; buffer_length(&line->output) > 0; step++) {
		const struct slice rest = buffer_slice(&line->output);

		if (step == STEPS_PER_TURN) {
			event_add(line->writer, NULL);
			return;
		}
		ERR_clear_error();
		errno = 0;
		const int count = SSL_write(line->tls, rest.data, (int)rest.length);

		if (count <= 0) {
			await(line, count);
			return;
		}
		buffer_consume(&line->output, (size_t)count);
	}
	if (line->finishing)
		fail(line, "this side closed the connection");
	else if (line->kind->on_drained != NULL)
		line->kind->on_drained(line);
}

/* Returns whether there may be more to do. */
static bool
read_record(struct line *line)
{
	const bool greeting = !SSL_is_init_finished(line->tls);
	char record[RECORD_SIZE];

	ERR_clear_error();
	errno = 0;
	const int count = SSL_read(line->tls, record, sizeof(record));

	if (count <= 0 && !await(line, count))
		return false;
	if (greeting && SSL_is_init_finished(line->tls))
		wake_writer(line);
	if (count <= 0)
		return false;
	line->heard_ms = clock_ms();
	if (buffer_append(&line->input, record, (size_t)count) == 0)
		return true;
	fail(line, "out of memory");
	return false;
}

static bool
take_frame(struct line *line)
{
	struct message message;
	const int error = session_frame_take(&line->input, line->frame_max, &message);

	if (error == -EAGAIN)
		return read_record(line);
	if (error != 0) {
		fail(line, error == -EMSGSIZE ? "a frame is too large" : "a frame is malformed");
		return false;
	}
	line->kind->on_frame(line, &message);
	message_free(&message);
	return line->tls != NULL && !line->paused;
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	struct line *line = argument;

	/* A persistent event would repeat its timeout. */
	event_remove_timer(line->reader);
	for (uint32_t step = 0; step < STEPS_PER_TURN; step++) {
		if (!take_frame(line))
			return;
	}
	wake_reader(line);
}

int
line_open(struct line *line, struct event_base *base, SSL *tls, const struct line_kind *kind)
{
	const int fd = SSL_get_fd(tls);

	*line = (struct line){ .frame_max = SESSION_GREETING_MAX,
		.heard_ms = clock_ms(),
		.tls = tls,
		.kind = kind,
		.reader = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, line),
		.writer = event_new(base, fd, EV_WRITE, on_writable, line) };
	if (line->reader == NULL || line->writer == NULL) {
		line_close(line);
		return -ENOMEM;
	}
	SSL_set_mode(tls,
	    SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
	        SSL_MODE_RELEASE_BUFFERS);
	wake_reader(line);
	return 0;
}

void
line_send(struct line *line, struct message *message)
{
	if (line->tls == NULL || line->finishing) {
		message_free(message);
		return;
	}
	if (session_frame_append(&line->output, message) != 0)
		line->output.failed = true;
	wake_writer(line);
}

void
line_pause(struct line *line, bool paused)
{
	if (line->tls == NULL || line->finishing || line->paused == paused)
		return;
	line->paused = paused;
	if (paused)
		event_del(line->reader);
	else
		wake_reader(line);
}

void
line_finish(struct line *line)
{
	if (line->tls == NULL)
		return;
	line_pause(line, true);
	line->finishing = true;
	wake_writer(line);
}

void
line_close(struct line *line)
{
	if (line->tls == NULL)
		return;
	const int fd = SSL_get_fd(line->tls);

	if (line->reader != NULL)
		event_free(line->reader);
	if (line->writer != NULL)
		event_free(line->writer);
	if (SSL_is_init_finished(line->tls))
		SSL_shutdown(line->tls);
	ERR_clear_error();
	SSL_free(line->tls);
	close(fd);
	buffer_free(&line->input);
	buffer_free(&line->output);
	line->tls = NULL;
	line->reader = line->writer = NULL;
}
