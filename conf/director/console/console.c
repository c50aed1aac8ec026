/* One console, between a client's WebSocket and the frames of conf/console/frame.h. */
#include <stdio.h>
#include <stdlib.h>

#include <openssl/rand.h>

#include "conf/console/frame.h"
#include "conf/director/child/child.h"
#include "conf/director/console/console.h"
#include "conf/director/console/options.h"
#include "conf/director/console/ticket.h"
#include "conf/director/server/account.h"
#include "conf/director/server/request.h"
#include "conf/director/server/server.h"
#include "conf/director/signer/signer.h"
#include "privsep/log.h"

#define FRAMES_A_MESSAGE (CONSOLE_MESSAGE_MAX / CONSOLE_PAYLOAD_MAX)
#define CHECKS_IN_SILENCE 4
#define BAD_TICKET "the ticket is unknown, used or expired, or no longer allows this"
#define NO_NODE "the pod's node cannot be reached"

enum stage {
	STAGE_OPENED,
	STAGE_GRANTED,
	STAGE_READY,
};

struct console {
	uint64_t id;
	enum stage stage;
	struct connection *connection;
	struct ticket ticket; /* its pod's owner is the node */
	struct console_options options;
	struct console_flow flow;
};

static struct hash consoles;

static void
fail(const struct console *console, const char *why)
{
	connection_goodbye(console->connection, CLOSE_INTERNAL, why);
}

static void
send_frame(struct console_flow *flow, struct slice frame)
{
	const struct console *console = CONTAINER_OF(flow, struct console, flow);

	if (console_to_node(console->ticket.pod.owner, console->id, frame) != 0)
		fail(console, NO_NODE);
}

static void
grant(struct console *console, struct slice challenge)
{
	char repeated[GRANT_CHALLENGE_SIZE];
	struct buffer statement = { 0 };

	snprintf(repeated, sizeof(repeated), "%.*s", (int)challenge.length, challenge.data);
	char *text = console_grant_write(&(struct console_grant){ .challenge = repeated,
	    .uid = console->ticket.pod.uid,
	    .logs = console->ticket.logs,
	    .command = console->ticket.command,
	    .options = console->options,
	    .silence_ms = console->flow.silence_ms });

	if (text == NULL || signer_state(STATEMENT_CONSOLE, slice_of(text), &statement) != 0 ||
	    buffer_append(&statement, "\n", 1) != 0 ||
	    buffer_append_slice(&statement, signer_trust()) != 0) {
		fail(console, "the director cannot sign the console's grant");
	} else {
		console_flow_send(&console->flow, CONSOLE_GRANT, buffer_slice(&statement));
		console_flow_send(&console->flow, CONSOLE_START, SLICE(""));
		console->stage = STAGE_GRANTED;
	}
	free(text);
	buffer_free(&statement);
}

static void
show_output(const struct console *console, const struct console_frame *frame)
{
	char message[1 + CONSOLE_PAYLOAD_MAX];

	message[0] = frame->type == CONSOLE_OUTPUT ? STREAM_OUTPUT : STREAM_ERRORS;
	memcpy(message + 1, frame->payload.data, frame->payload.length);
	websocket_send(&console->connection->socket, false,
	    (struct slice){ message, 1 + frame->payload.length });
}

static void
show_exit(const struct console *console, uint8_t status)
{
	char message[64];

	snprintf(message, sizeof(message), "{\"type\":\"exit\",\"status\":%u}", status);
	websocket_send(&console->connection->socket, true, slice_of(message));
	connection_goodbye(console->connection, CLOSE_NORMAL, "");
}

static void
show_end(const struct console *console, struct slice words)
{
	char why[sizeof(console->connection->socket.reason)] = "";

	for (size_t i = 0; i < words.length && i + 1 < sizeof(why); i++)
		why[i] = (char)(words.data[i] >= ' ' && words.data[i] <= '~' ? words.data[i] : '?');
	fail(console, why);
}

static void
take_frame(struct console *console, const struct console_frame *frame)
{
	const bool ready = console->stage == STAGE_READY;

	if (frame->type == CONSOLE_END) {
		show_end(console, frame->payload);
	} else if (frame->type == CONSOLE_CHALLENGE && console->stage == STAGE_OPENED) {
		grant(console, frame->payload);
	} else if (frame->type == CONSOLE_READY && console->stage == STAGE_GRANTED) {
		console->stage = STAGE_READY;
		connection_expect(console->connection, director.config.timeouts_recheck);
		websocket_send(&console->connection->socket, true, SLICE("{\"type\":\"ready\"}"));
	} else if (ready && (frame->type == CONSOLE_OUTPUT || frame->type == CONSOLE_ERRORS)) {
		show_output(console, frame);
	} else if (ready && frame->type == CONSOLE_EXIT && frame->payload.length == 1) {
		show_exit(console, (uint8_t)frame->payload.data[0]);
	} else if (frame->type != CONSOLE_CREDIT) {
		fail(console, "the pod's node is not understood");
	}
}

bool
console_deliver(const char *node, uint64_t id, struct slice frame)
{
	struct console *console = hash_get(&consoles, &id, sizeof(id));
	struct console_frame taken;

	if (console == NULL || strcmp(console->ticket.pod.owner, node) != 0)
		return false;
	if (console->connection->phase != PHASE_OPEN)
		return true;
	if (console_flow_take(&console->flow, frame, &taken) == 0)
		take_frame(console, &taken);
	else
		fail(console, "some of the console's output was lost on the way");
	connection_wake(console->connection);
	return true;
}

static bool
take_request(struct console *console, struct slice text)
{
	char fault[REQUEST_FAULT_SIZE];
	json_t *request = request_json(text, fault);
	json_int_t rows = -1, columns = -1;
	const char *type = "";

	json_unpack(request, "{ss s?I s?I}", "type", &type, "rows", &rows, "columns", &columns);
	const bool ends = strcmp(type, "eof") == 0;
	const bool resizes = strcmp(type, "resize") == 0 && (uint64_t)rows <= UINT16_MAX &&
	    (uint64_t)columns <= UINT16_MAX;
	const char size[] = { (char)(rows >> 8), (char)rows, (char)(columns >> 8), (char)columns };

	json_decref(request);
	if (ends)
		console_flow_send(&console->flow, CONSOLE_INPUT_END, SLICE(""));
	else if (resizes)
		console_flow_send(
		    &console->flow, CONSOLE_RESIZE, (struct slice){ size, sizeof(size) });
	return ends || resizes;
}

static bool
take_input(struct console *console, struct slice bytes)
{
	if (bytes.length == 0 || bytes.data[0] != STREAM_INPUT)
		return false;
	if (bytes.length > 1)
		console_flow_send(&console->flow, CONSOLE_INPUT, slice_after(bytes, 1));
	return true;
}

/* It is not called while the client lags, so the node then gets no credit. */
static void
advance(struct connection *connection)
{
	struct console *console = connection->state;
	struct websocket_message message;

	console_flow_use_up(&console->flow);
	if (console->stage != STAGE_READY || console_flow_room(&console->flow) < FRAMES_A_MESSAGE ||
	    buffer_length(&connection->input) + buffer_length(&connection->socket.whole) == 0 ||
	    !account_take_turn(connection) || !connection_receive(connection, &message))
		return;
	if (!(message.is_text ? take_request(console, message.bytes)
	                      : take_input(console, message.bytes)))
		connection_goodbye(connection, CLOSE_UNSUPPORTED,
		    "expected input after a zero byte, or JSON of the type resize or eof");
	connection_wake(connection);
}

static void
expire(struct connection *connection)
{
	struct console *console = connection->state;

	if (console->stage != STAGE_READY || !console_flow_tick(&console->flow)) {
		fail(console, NO_NODE);
		return;
	}
	const int error = ticket_recheck(director.store, &console->ticket);

	if (error == -EACCES)
		connection_goodbye(connection, CLOSE_POLICY, "you may no longer use this console");
	else if (error != 0)
		connection_goodbye(connection, CLOSE_TRY_LATER, SERVER_NO_DATABASE);
	else if (connection_keep_alive(connection))
		connection_expect(connection, director.config.timeouts_recheck);
}

static void
discard(struct console *console)
{
	if (hash_get(&consoles, &console->id, sizeof(console->id)) == console)
		hash_remove(&consoles, &console->id, sizeof(console->id));
	ticket_free(&console->ticket);
	free(console);
}

static void
release(struct connection *connection)
{
	struct console *console = connection->state;
	char room[CONSOLE_FRAME_MAX];

	console_to_node(console->ticket.pod.owner, console->id, console_frame_end("", room));
	discard(console);
}

static const struct protocol protocol = { advance, expire, release };

/* Returns false, having refused the request. The ticket is spent only if all else is well. */
static bool
admit(struct console *console, struct slice query, struct slice secret)
{
	const struct ticket *ticket = &console->ticket;
	int error = ticket_read(director.store, secret, &console->ticket);
	const char *fault = console_options_read(
	    query, !ticket->logs && json_array_size(ticket->command) == 0, &console->options);

	if (error == 0 && fault != NULL) {
		http_refuse(console->connection, 400, fault);
		return false;
	}
	if (error == 0)
		error = account_identify(console->connection, ticket->caller->subject);
	if (error == 0 &&
	    account_speakers(console->connection, &protocol) >= director.config.consoles_open) {
		http_refuse(
		    console->connection, 429, "you have too many consoles open; close some");
		return false;
	}
	if (error == 0 && RAND_bytes((uint8_t *)&console->id, sizeof(console->id)) != 1)
		error = -EIO;
	if (error == 0)
		error = hash_put(&consoles, &console->id, sizeof(console->id), console);
	if (error == 0)
		error = ticket_spend(director.store, secret, ticket);
	if (error == -EACCES)
		http_refuse(console->connection, 401, BAD_TICKET);
	else if (error != 0)
		http_refuse_error(console->connection, error);
	return error == 0;
}

static void
open_console(struct console *console, const struct http_head *request)
{
	const uint64_t checks_ms = CHECKS_IN_SILENCE * director.config.timeouts_recheck;
	const struct store_object *pod = &console->ticket.pod;

	log_info("%s opens the %s of pod %s in %s", console->ticket.caller->subject,
	    console->ticket.logs ? "log" : "console", pod->name, pod->namespace);
	console->flow.send = send_frame;
	console->flow.silence_ms =
	    director.config.timeouts_idle > checks_ms ? director.config.timeouts_idle : checks_ms;
	connection_speak(console->connection, &protocol, console);
	connection_expect(console->connection, director.config.timeouts_handshake);
	if (connection_upgrade(
	        console->connection, request, CONSOLE_SUBPROTOCOL, CONSOLE_MESSAGE_MAX))
		console_flow_send(&console->flow, CONSOLE_OPEN, slice_of(pod->name));
}

void
console_begin(struct connection *connection, const struct http_head *request)
{
	struct console *console = calloc(1, sizeof(*console));
	struct buffer secret = { 0 };

	if (console == NULL) {
		http_refuse_error(connection, -ENOMEM);
		return;
	}
	console->connection = connection;
	request_parameter(request->query, "ticket", &secret);
	if (admit(console, request->query, buffer_slice(&secret)))
		open_console(console, request);
	else
		discard(console);
	buffer_free(&secret);
}
