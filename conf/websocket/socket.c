/* Frames are libwslay's. Messages are joined here, so that a fragment costs only its bytes. */
#include <stdio.h>
#include <sys/random.h>

#include <wslay/wslay.h>

#include "conf/websocket/websocket.h"
#include "privsep/slice.h"

struct entry {
	size_t length;
	bool is_text;
};

/* One piece for each call of the library, or it would take all the input at once. */
static ssize_t
supply(wslay_event_context_ptr context, uint8_t *room, size_t size, int flags, void *owner)
{
	struct websocket *socket = owner;
	const struct slice input = buffer_slice(socket->input);
	const size_t count = input.length < size ? input.length : size;

	if (!socket->may_read || count == 0) {
		wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
		return -1;
	}
	socket->may_read = false;
	memcpy(room, input.data, count);
	buffer_consume(socket->input, count);
	return (ssize_t)count;
}

static ssize_t
emit(wslay_event_context_ptr context, const uint8_t *data, size_t count, int flags, void *owner)
{
	const struct websocket *socket = owner;

	buffer_append(socket->output, data, count);
	return (ssize_t)count;
}

static int
make_mask(wslay_event_context_ptr context, uint8_t *mask, size_t size, void *owner)
{
	return getrandom(mask, size, 0) == (ssize_t)size ? 0 : -1;
}

static void
begin_frame(wslay_event_context_ptr context,
    const struct wslay_event_on_frame_recv_start_arg *frame, void *owner)
{
	struct websocket *socket = owner;

	socket->frames++;
	socket->in_control = wslay_is_ctrl_frame(frame->opcode);
	socket->too_big |= !socket->in_control &&
	    (frame->payload_length > socket->message_max ||
	        frame->payload_length + buffer_length(&socket->partial) > socket->message_max);
}

static void
take_chunk(wslay_event_context_ptr context, const struct wslay_event_on_frame_recv_chunk_arg *chunk,
    void *owner)
{
	struct websocket *socket = owner;

	if (!socket->in_control && !socket->too_big)
		socket->too_big =
		    buffer_append(&socket->partial, chunk->data, chunk->data_length) != 0;
}

static void
end_message(
    wslay_event_context_ptr context, const struct wslay_event_on_msg_recv_arg *message, void *owner)
{
	struct websocket *socket = owner;
	const struct entry entry = { buffer_length(&socket->partial),
		message->opcode == WSLAY_TEXT_FRAME };

	if (message->opcode == WSLAY_CONNECTION_CLOSE && message->msg_length >= 2) {
		socket->code = message->status_code;
		snprintf(socket->reason, sizeof(socket->reason), "%.*s",
		    (int)message->msg_length - 2, (const char *)message->msg + 2);
	}
	if (wslay_is_ctrl_frame(message->opcode) || socket->too_big)
		return;
	buffer_append(&socket->whole, &entry, sizeof(entry));
	buffer_append_slice(&socket->whole, buffer_slice(&socket->partial));
	buffer_free(&socket->partial);
}

int
websocket_open(struct websocket *socket, bool is_server, struct buffer *input,
    struct buffer *output, size_t message_max)
{
	static const struct wslay_event_callbacks callbacks = { supply, emit, make_mask,
		begin_frame, take_chunk, NULL, end_message };
	wslay_event_context_ptr context;

	*socket =
	    (struct websocket){ .message_max = message_max, .input = input, .output = output };
	if ((is_server ? wslay_event_context_server_init(&context, &callbacks, socket)
	               : wslay_event_context_client_init(&context, &callbacks, socket)) != 0)
		return -ENOMEM;
	wslay_event_config_set_no_buffering(context, 1);
	socket->context = context;
	return 0;
}

/* Whether there may be more to read later. A close is answered only after what came before it. */
static bool
read_on(struct websocket *socket)
{
	while (buffer_length(&socket->whole) == 0) {
		wslay_event_send(socket->context);
		if (socket->too_big)
			websocket_close(socket, CLOSE_TOO_BIG, "the message is too large");
		if (socket->frames_max != 0 && socket->frames > socket->frames_max)
			websocket_close(socket, CLOSE_POLICY, "too many frames");
		if (socket->ended || !wslay_event_want_read(socket->context))
			return false;
		if (buffer_length(socket->input) == 0)
			break;
		socket->may_read = true;
		if (wslay_event_recv(socket->context) != 0)
			wslay_event_shutdown_read(socket->context);
		if (socket->whole.failed)
			return false;
	}
	return true;
}

int
websocket_receive(struct websocket *socket, struct websocket_message *message)
{
	struct entry entry;

	if (socket->given > 0)
		buffer_consume(&socket->whole, socket->given);
	socket->given = 0;
	socket->ended = socket->ended || !read_on(socket);
	if (socket->ended)
		return -EPIPE;
	const struct slice whole = buffer_slice(&socket->whole);

	if (whole.length < sizeof(entry))
		return -EAGAIN;
	memcpy(&entry, whole.data, sizeof(entry));
	socket->given = sizeof(entry) + entry.length;
	*message = (struct websocket_message){ entry.is_text,
		{ whole.data + sizeof(entry), entry.length } };
	return 0;
}

static void
send_frame(struct websocket *socket, uint8_t opcode, struct slice bytes)
{
	const struct wslay_event_msg message = { opcode, (const uint8_t *)bytes.data,
		bytes.length };

	if (socket->ended)
		return;
	if (wslay_event_queue_msg(socket->context, &message) == WSLAY_ERR_NOMEM ||
	    wslay_event_send(socket->context) != 0)
		socket->ended = true;
}

void
websocket_send(struct websocket *socket, bool is_text, struct slice bytes)
{
	send_frame(socket, is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, bytes);
}

void
websocket_ping(struct websocket *socket)
{
	send_frame(socket, WSLAY_PING, SLICE(""));
}

void
websocket_close(struct websocket *socket, uint16_t code, const char *reason)
{
	if (socket->ended)
		return;
	socket->ended = true;
	wslay_event_queue_close(socket->context, code, (const uint8_t *)reason,
	    strnlen(reason, sizeof(socket->reason) - 1));
	wslay_event_send(socket->context);
}

size_t
websocket_held(const struct websocket *socket)
{
	return buffer_length(&socket->partial) + buffer_length(&socket->whole);
}

void
websocket_free(struct websocket *socket)
{
	if (socket->context != NULL)
		wslay_event_context_free(socket->context);
	socket->context = NULL;
	buffer_free(&socket->partial);
	buffer_free(&socket->whole);
}
