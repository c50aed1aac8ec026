/*
 * nghttp2's callbacks only note what has happened to a call. Owners hear of it afterwards, from
 * deliver(), where they are free to change anything.
 */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <nghttp2/nghttp2.h>

#include "privsep/slice.h"
#include "proxy/protocol/grpc.h"
#include "proxy/rpc/rpc.h"

#define PREFIX_LENGTH 5 /* a flag for compression, and the length */
#define READ_SIZE 65536
#define WINDOW_SIZE (1 << 20)
#define NO_STATUS (-1)

static const char *const status_names[] = { "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT",
	"DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED",
	"RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
	"INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED" };

static void *
allocate(void *unused, size_t size)
{
	return malloc(size);
}

/* A reply may hold a private key. */
static void
wipe_and_free(void *unused, void *memory)
{
	if (memory != NULL)
		explicit_bzero(memory, malloc_usable_size(memory));
	free(memory);
}

static ProtobufCAllocator wiping = { allocate, wipe_and_free, NULL };

static void
discard_input(struct rpc_call *call, size_t count)
{
	if (count == 0)
		return;
	explicit_bzero(call->input.storage + call->input.start, count);
	buffer_consume(&call->input, count);
}

static struct rpc_call *
find_call(const struct rpc_connection *connection, int32_t stream)
{
	return hash_get(&connection->calls, &stream, sizeof(stream));
}

static void
set_news(struct rpc_call *call, bool has_news)
{
	if (has_news && !call->has_news)
		TAILQ_INSERT_TAIL(&call->connection->news, call, entry);
	else if (!has_news && call->has_news)
		TAILQ_REMOVE(&call->connection->news, call, entry);
	call->has_news = has_news;
}

static void
release_call(void *argument)
{
	struct rpc_call *call = argument;

	set_news(call, false);
	discard_input(call, buffer_length(&call->input));
	buffer_free(&call->input);
	buffer_free(&call->output);
	*call = (struct rpc_call){ 0 };
}

static ssize_t
on_send(nghttp2_session *session, const uint8_t *data, size_t length, int flags, void *argument)
{
	const struct rpc_connection *connection = argument;
	const ssize_t sent = connection->cipher != NULL
	    ? connection->cipher->send(data, length)
	    : send(connection->fd, data, length, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent >= 0)
		return sent;
	if (errno != EAGAIN && errno != EINTR)
		return NGHTTP2_ERR_CALLBACK_FAILURE;
	event_add(connection->writable, NULL);
	return NGHTTP2_ERR_WOULDBLOCK;
}

static ssize_t
on_body_wanted(nghttp2_session *session, int32_t stream, uint8_t *data, size_t room,
    uint32_t *flags, nghttp2_data_source *source, void *argument)
{
	struct rpc_call *call = find_call(argument, stream);

	if (call == NULL)
		return NGHTTP2_ERR_DEFERRED;
	const struct slice output = buffer_slice(&call->output);
	const size_t count = output.length < room ? output.length : room;

	if (count == output.length && call->finishing)
		*flags |= NGHTTP2_DATA_FLAG_EOF;
	else if (count == 0)
		return NGHTTP2_ERR_DEFERRED;
	memcpy(data, output.data, count);
	buffer_consume(&call->output, count);
	return (ssize_t)count;
}

static int32_t
read_status(struct slice text)
{
	int32_t status = 0;

	if (text.length == 0 || text.length > 3)
		return NO_STATUS;
	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] < '0' || text.data[i] > '9')
			return NO_STATUS;
		status = status * 10 + (text.data[i] - '0');
	}
	return status;
}

/* Undoes the percent-encoding of grpc-message, but keeps only printable ASCII. */
static void
read_detail(struct slice text, char detail[RPC_REASON_SIZE])
{
	size_t length = 0;

	for (size_t i = 0; i < text.length && length < RPC_REASON_SIZE - 1; i++) {
		uint8_t byte = (uint8_t)text.data[i];

		if (byte == '%' && i + 2 < text.length) {
			const char digits[] = { text.data[i + 1], text.data[i + 2], '\0' };

			if (strspn(digits, "0123456789abcdefABCDEF") == 2) {
				byte = (uint8_t)strtoul(digits, NULL, 16);
				i += 2;
			}
		}
		detail[length++] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
	}
	detail[length] = '\0';
}

static int
on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_data,
    size_t name_length, const uint8_t *value_data, size_t value_length, uint8_t flags,
    void *argument)
{
	struct rpc_call *call = find_call(argument, frame->hd.stream_id);
	const struct slice name = { (const char *)name_data, name_length };
	const struct slice value = { (const char *)value_data, value_length };

	if (call == NULL)
		return 0;
	if (slice_equal(name, SLICE(":status")))
		call->http_status = read_status(value);
	else if (slice_equal(name, SLICE("content-type")))
		call->is_grpc = grpc_is_content_type(value);
	else if (slice_equal(name, SLICE("grpc-status")))
		call->status = read_status(value);
	else if (slice_equal(name, SLICE("grpc-message")))
		read_detail(value, call->detail);
	return 0;
}

static int
on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data, size_t length,
    void *argument)
{
	struct rpc_call *call = find_call(argument, stream);

	if (call == NULL)
		return 0;
	set_news(call, true);
	return buffer_append(&call->input, data, length) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int
on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t code, void *argument)
{
	struct rpc_call *call = find_call(argument, stream);

	if (call == NULL)
		return 0;
	if (code != NGHTTP2_NO_ERROR && call->status == NO_STATUS)
		snprintf(call->detail, sizeof(call->detail), "%s", nghttp2_http2_strerror(code));
	call->over = true;
	set_news(call, true);
	return 0;
}

static int
on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
	struct rpc_connection *connection = argument;

	if (frame->hd.type == NGHTTP2_SETTINGS)
		event_del(connection->deadline);
	/* The server's end is the call's, even if our own side is still open. */
	else if ((frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
	    (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0)
		on_stream_closed(session, frame->hd.stream_id, NGHTTP2_NO_ERROR, connection);
	return 0;
}

static void
end_call(struct rpc_call *call, const char *reason)
{
	const struct rpc_method *method = call->method;

	rpc_cancel(call);
	method->ended(call, reason);
}

static void
end_by_status(struct rpc_call *call)
{
	const char *name = "the call ended with no status";
	char reason[RPC_REASON_SIZE + 64];

	if (call->status == 0)
		name = "the server ended the call";
	else if (call->status != NO_STATUS)
		name = status_names[(size_t)call->status < COUNT(status_names) ? call->status : 2];
	snprintf(reason, sizeof(reason), "%s%s%s", name, call->detail[0] != '\0' ? ": " : "",
	    call->detail);
	end_call(call, reason);
}

/* Tells the owner one thing, or takes the call off the list. */
static void
deliver_one(struct rpc_call *call)
{
	const struct slice input = buffer_slice(&call->input);
	const uint8_t *bytes = (const uint8_t *)input.data;
	char reason[RPC_REASON_SIZE];
	size_t length = 0;

	if (call->http_status != 0 && call->status == NO_STATUS &&
	    (call->http_status != 200 || !call->is_grpc)) {
		snprintf(reason, sizeof(reason), "the answer is not gRPC (HTTP status %d)",
		    call->http_status);
		end_call(call, reason);
		return;
	}
	for (size_t i = 1; i < PREFIX_LENGTH && input.length >= PREFIX_LENGTH; i++)
		length = length << 8 | bytes[i];
	if (length > call->method->reply_max) {
		snprintf(reason, sizeof(reason), "a message of %zu bytes is over the limit of %zu",
		    length, call->method->reply_max);
		end_call(call, reason);
	} else if (input.length < PREFIX_LENGTH + length) {
		if (call->over)
			end_by_status(call);
		else
			set_news(call, false);
	} else if (bytes[0] != 0) {
		end_call(call, "a message is compressed, which was not offered");
	} else {
		ProtobufCMessage *reply = protobuf_c_message_unpack(
		    call->method->reply, &wiping, length, bytes + PREFIX_LENGTH);

		discard_input(call, PREFIX_LENGTH + length);
		if (reply == NULL) {
			end_call(call, "a message cannot be decoded");
			return;
		}
		call->method->received(call, reply);
		protobuf_c_message_free_unpacked(reply, &wiping);
	}
}

static void
lose(struct rpc_connection *connection, const char *reason)
{
	rpc_close(connection);
	connection->lost(connection, reason);
}

static void
deliver(struct rpc_connection *connection)
{
	while (rpc_is_open(connection) && !TAILQ_EMPTY(&connection->news))
		deliver_one(TAILQ_FIRST(&connection->news));
}

static void
send_soon(struct rpc_connection *connection)
{
	event_active(connection->writable, EV_WRITE, 0);
}

static void
on_writable(evutil_socket_t fd, short events, void *argument)
{
	struct rpc_connection *connection = argument;

	if (nghttp2_session_send(connection->session) != 0)
		lose(connection, "the server closed the connection");
	else if (!nghttp2_session_want_read(connection->session) &&
	    !nghttp2_session_want_write(connection->session))
		lose(connection, "the server is going away, or does not speak HTTP/2");
	else
		deliver(connection);
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	struct rpc_connection *connection = argument;
	uint8_t data[READ_SIZE];
	const ssize_t count = connection->cipher != NULL
	    ? connection->cipher->receive(data, sizeof(data))
	    : recv(fd, data, sizeof(data), MSG_DONTWAIT);

	if (count < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (count <= 0) {
		lose(connection, "the server closed the connection");
		return;
	}
	const ssize_t result = nghttp2_session_mem_recv(connection->session, data, (size_t)count);
	explicit_bzero(data, (size_t)count);
	if (result < 0) {
		lose(connection, nghttp2_strerror((int)result));
		return;
	}
	send_soon(connection);
	deliver(connection);
}

static void
on_deadline(evutil_socket_t fd, short events, void *argument)
{
	lose(argument, "the server accepted, but does not answer");
}

static int
start_session(struct rpc_connection *connection)
{
	nghttp2_session_callbacks *callbacks;

	if (nghttp2_session_callbacks_new(&callbacks) != 0)
		return -ENOMEM;
	nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
	const int result = nghttp2_session_client_new(&connection->session, callbacks, connection);
	nghttp2_session_callbacks_del(callbacks);
	return result == 0 ? 0 : -ENOMEM;
}

int
rpc_open(struct rpc_connection *connection, struct event_base *base, int fd,
    void (*lost)(struct rpc_connection *connection, const char *reason))
{
	static const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_SIZE },
	};
	const struct timeval greeting = { RPC_GREETING_S, 0 };

	rpc_close(connection);
	*connection = (struct rpc_connection){ .fd = fd, .authority = "localhost", .lost = lost };
	TAILQ_INIT(&connection->news);
	if (start_session(connection) != 0) {
		connection->session = NULL;
		close(fd);
		return -ENOMEM;
	}
	nghttp2_session *session = connection->session;
	connection->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, connection);
	connection->writable = event_new(base, fd, EV_WRITE, on_writable, connection);
	connection->deadline = evtimer_new(base, on_deadline, connection);
	if (connection->readable == NULL || connection->writable == NULL ||
	    connection->deadline == NULL || event_add(connection->readable, NULL) != 0 ||
	    event_add(connection->deadline, &greeting) != 0 ||
	    nghttp2_submit_settings(session, 0, settings, COUNT(settings)) != 0 ||
	    nghttp2_session_set_local_window_size(session, 0, 0, WINDOW_SIZE) != 0) {
		rpc_close(connection);
		return -ENOMEM;
	}
	send_soon(connection);
	return 0;
}

void
rpc_secure(
    struct rpc_connection *connection, const struct rpc_cipher *cipher, const char *authority)
{
	connection->cipher = cipher;
	connection->authority = authority;
}

void
rpc_close(struct rpc_connection *connection)
{
	struct event *const events[] = { connection->readable, connection->writable,
		connection->deadline };

	if (!rpc_is_open(connection))
		return;
	hash_free(&connection->calls, release_call);
	nghttp2_session_del(connection->session);
	for (size_t i = 0; i < COUNT(events); i++) {
		if (events[i] != NULL)
			event_free(events[i]);
	}
	close(connection->fd);
	*connection = (struct rpc_connection){ .lost = connection->lost };
}

static nghttp2_nv
field(const char *name, const char *value)
{
	return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

int
rpc_start(struct rpc_connection *connection, struct rpc_call *call, const struct rpc_method *method)
{
	rpc_cancel(call);
	if (!rpc_is_open(connection))
		return -EPIPE;
	const nghttp2_nv head[] = { field(":method", "POST"),
		field(":scheme", connection->cipher != NULL ? "https" : "http"),
		field(":path", method->path), field(":authority", connection->authority),
		field("content-type", "application/grpc"), field("te", "trailers"),
		field("user-agent", "nova-runtime/" NOVA_VERSION) };
	const nghttp2_data_provider body = { .read_callback = on_body_wanted };
	const int32_t stream =
	    nghttp2_submit_request(connection->session, NULL, head, COUNT(head), &body, NULL);
	if (stream < 0)
		return -ENOMEM;
	*call = (struct rpc_call){
		.connection = connection, .method = method, .stream = stream, .status = NO_STATUS
	};
	if (hash_put(&connection->calls, &stream, sizeof(stream), call) != 0) {
		rpc_cancel(call);
		return -ENOMEM;
	}
	send_soon(connection);
	return 0;
}

static void
resume(struct rpc_call *call)
{
	nghttp2_session_resume_data(call->connection->session, call->stream);
	send_soon(call->connection);
}

int
rpc_send(struct rpc_call *call, const ProtobufCMessage *message)
{
	const size_t length = protobuf_c_message_get_packed_size(message);

	if (!rpc_call_is_open(call) || call->finishing)
		return -EPIPE;
	if (buffer_length(&call->output) + PREFIX_LENGTH + length > RPC_QUEUE_MAX)
		return -ENOBUFS;
	uint8_t *room = (uint8_t *)buffer_reserve(&call->output, PREFIX_LENGTH + length);
	if (room == NULL)
		return -ENOMEM;
	room[0] = 0;
	for (size_t i = 1; i < PREFIX_LENGTH; i++)
		room[i] = (uint8_t)(length >> 8 * (PREFIX_LENGTH - 1 - i));
	protobuf_c_message_pack(message, room + PREFIX_LENGTH);
	buffer_commit(&call->output, PREFIX_LENGTH + length);
	resume(call);
	return 0;
}

void
rpc_finish(struct rpc_call *call)
{
	if (!rpc_call_is_open(call))
		return;
	call->finishing = true;
	resume(call);
}

void
rpc_cancel(struct rpc_call *call)
{
	struct rpc_connection *connection = call->connection;

	if (!rpc_call_is_open(call))
		return;
	if (!call->over || nghttp2_session_find_stream(connection->session, call->stream) != NULL)
		nghttp2_submit_rst_stream(connection->session, 0, call->stream, NGHTTP2_CANCEL);
	send_soon(connection);
	hash_remove(&connection->calls, &call->stream, sizeof(call->stream));
	release_call(call);
}
