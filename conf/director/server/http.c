/* HTTP/1.1: the routes, and GraphQL by GET and POST. No body is kept before its token is known. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/api/api.h"
#include "conf/director/child/child.h"
#include "conf/director/console/console.h"
#include "conf/director/model/caller.h"
#include "conf/director/server/account.h"
#include "conf/director/server/request.h"
#include "conf/director/server/server.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define HEALTH_FRESH_MS 1000

enum stage {
	STAGE_IDLE,
	STAGE_HEAD,
	STAGE_BODY,
	STAGE_TURN,
};

struct exchange {
	enum stage stage;
	uint32_t scanned;
	struct http1_body framing;
	struct caller *caller;
	bool waited; /* since its token was checked */
	bool keep_alive, is_head, is_get, is_document;
};

static const struct {
	uint16_t status;
	const char *code, *fields;
} refusals[] = {
	{ 401, "UNAUTHENTICATED", "WWW-Authenticate: Bearer\r\n" },
	{ 404, "NOT_FOUND", "" },
	{ 405, "INVALID", "Allow: GET, POST\r\n" },
	{ 426, "INVALID", "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" },
	{ 429, "RATE_LIMITED", "Retry-After: 1\r\n" },
	{ 500, "INTERNAL", "" },
	{ 503, "UNAVAILABLE", "Retry-After: 1\r\n" },
};

static void
respond(struct connection *connection, uint16_t status, const char *fields, const char *type,
    struct slice body)
{
	struct exchange *exchange = connection->state;

	buffer_printf(&connection->output,
	    "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
	    "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n%s%s\r\n",
	    status, http_phrase(status), type, body.length, fields,
	    exchange->keep_alive ? "" : "Connection: close\r\n");
	if (!exchange->is_head)
		buffer_append_slice(&connection->output, body);
	if (!exchange->keep_alive)
		connection_finish(connection);
	if (exchange->caller != NULL)
		caller_free(exchange->caller);
	*exchange = (struct exchange){ 0 };
	buffer_free(&connection->body);
	connection_expect(connection, director.config.timeouts_idle);
	if (buffer_length(&connection->input) > 0)
		connection_wake(connection);
}

/* Takes the value. */
static void
respond_json(struct connection *connection, uint16_t status, const char *fields, json_t *value)
{
	struct buffer text = { 0 };

	request_write_json(&text, value);
	json_decref(value);
	if (text.failed)
		connection_finish(connection);
	else
		respond(connection, status, fields, "application/json", buffer_slice(&text));
	buffer_free(&text);
}

static void
respond_error(struct connection *connection, uint16_t status, const char *message)
{
	const char *code = "INVALID", *fields = "";
	char peer[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < COUNT(refusals); i++) {
		if (refusals[i].status == status) {
			code = refusals[i].code;
			fields = refusals[i].fields;
		}
	}
	log_debug("%s: %u: %s", address_format(&connection->peer, peer), status, message);
	respond_json(connection, status, fields, api_refusal(code, message));
}

void
http_refuse(struct connection *connection, uint16_t status, const char *message)
{
	struct exchange *exchange = connection->state;

	exchange->keep_alive = false;
	respond_error(connection, status, message);
}

void
http_refuse_error(struct connection *connection, int error)
{
	if (error == -EACCES)
		http_refuse(connection, 401, SERVER_BAD_TOKEN);
	else if (error == -EMFILE)
		http_refuse(connection, 429, "you have too many connections; close some");
	else if (error == -ENFILE)
		http_refuse(connection, 503, "the director has too many connections; try again");
	else if (error == -ENOTCONN)
		http_refuse(connection, 503, SERVER_NO_DATABASE);
	else
		http_refuse(connection, 500, "the director failed; its log says why");
}

static void
refuse_size(struct connection *connection)
{
	char message[REQUEST_FAULT_SIZE];

	snprintf(message, sizeof(message), "the request is over %u bytes; split it",
	    director.config.server_request_bytes);
	http_refuse(connection, 413, message);
}

static json_t *
read_request(const struct connection *connection, char fault[REQUEST_FAULT_SIZE])
{
	const struct exchange *exchange = connection->state;
	const struct slice text = buffer_slice(&connection->body);

	if (exchange->is_get)
		return request_from_query(text, fault);
	return exchange->is_document ? request_from_document(text, fault)
	                             : request_json(text, fault);
}

static void
execute(struct connection *connection)
{
	const struct exchange *exchange = connection->state;
	struct api_response response = { 0 };
	char fault[REQUEST_FAULT_SIZE];
	json_t *body = read_request(connection, fault);
	const struct api_request request = { director.store, exchange->caller,
		exchange->is_get ? API_GET : API_POST, body };
	const enum api_outcome outcome = body != NULL ? api_run(&request, &response) : API_INVALID;

	account_charge(connection, buffer_length(&connection->body), response.cost);
	if (body == NULL)
		respond_error(connection, 400, fault);
	else if (outcome == API_WRONG_TRANSPORT)
		respond_json(connection, 405, "Allow: POST\r\n", response.body);
	else
		respond_json(connection, outcome == API_ANSWERED ? 200 : 400, "", response.body);
	json_decref(body);
}

static void
take_turn(struct connection *connection)
{
	const struct exchange *exchange = connection->state;

	if (!account_take_turn(connection))
		return;
	const int error = exchange->waited ? caller_refresh(director.store, exchange->caller) : 0;

	if (error != 0)
		http_refuse_error(connection, error);
	else if (account_delay(connection) > 0)
		respond_error(connection, 429, SERVER_TOO_FAST);
	else if (account_is_bloated(connection))
		respond_error(connection, 429, SERVER_TOO_MUCH);
	else
		execute(connection);
}

static void
read_body(struct connection *connection)
{
	struct exchange *exchange = connection->state;
	enum http1_step step;
	struct http1_fault fault;
	size_t used;

	do {
		struct slice piece;

		step = http1_body_next(
		    &exchange->framing, buffer_slice(&connection->input), &used, &piece, &fault);
		if (step == HTTP1_FAULT) {
			http_refuse(connection, fault.status, fault.reason);
			return;
		}
		if (step == HTTP1_DATA && !exchange->is_get)
			buffer_append_slice(&connection->body, piece);
		buffer_consume(&connection->input, used);
	} while (step != HTTP1_END && used > 0);
	if (connection->body.failed ||
	    buffer_length(&connection->body) > director.config.server_request_bytes)
		refuse_size(connection);
	else if (step == HTTP1_END)
		exchange->stage = STAGE_TURN;
	else if (account_is_bloated(connection))
		http_refuse(connection, 429, SERVER_TOO_MUCH);
}

static void
begin_graphql(struct connection *connection, const struct http_head *head)
{
	struct exchange *exchange = connection->state;
	const struct slice token = request_token(head);

	if (!exchange->is_get && !slice_equal(head->method, SLICE("POST"))) {
		http_refuse(connection, 405, "/graphql takes GET and POST");
		return;
	}
	if (token.length == 0) {
		http_refuse(connection, 401, SERVER_NO_TOKEN);
		return;
	}
	int error = caller_authenticate(director.store, token, &exchange->caller);

	if (error != 0 || (error = account_identify(connection, exchange->caller->subject)) != 0) {
		http_refuse_error(connection, error);
		return;
	}
	if (head->content_length > director.config.server_request_bytes) {
		refuse_size(connection);
		return;
	}
	if (exchange->is_get)
		buffer_append_slice(&connection->body, head->query);
	if (head->expects_continue)
		buffer_append_slice(&connection->output, SLICE("HTTP/1.1 100 Continue\r\n\r\n"));
	exchange->is_document = request_has_type(head, "application/graphql");
	exchange->stage = STAGE_BODY;
	http1_body_start(&exchange->framing, head);
	connection_expect(connection, director.config.timeouts_request);
}

/* Anyone may ask, so the database is asked at most once a second. */
static void
report_health(struct connection *connection, const struct http_head *head)
{
	static uint64_t checked_ms;
	static bool healthy;
	struct exchange *exchange = connection->state;

	if (!exchange->is_get && !exchange->is_head) {
		exchange->keep_alive = false;
		respond(connection, 405, "Allow: GET, HEAD\r\n", "text/plain", SLICE("use GET\n"));
		return;
	}
	if (checked_ms == 0 || clock_ms() - checked_ms >= HEALTH_FRESH_MS) {
		healthy = store_revision(director.store) >= 0;
		checked_ms = clock_ms();
	}
	exchange->keep_alive &= head->framing != FRAMING_CHUNKED && head->content_length == 0;
	respond(connection, healthy ? 200 : 503, "", "text/plain",
	    healthy ? SLICE("ok\n") : SLICE("no database\n"));
}

static void
route(struct connection *connection, const struct http_head *head)
{
	const bool for_console = slice_equal(head->path, SLICE(CONSOLE_PATH));
	const bool for_graphql = slice_equal(head->path, SLICE("/graphql")) ||
	    slice_equal(head->path, SLICE("/graphql/"));
	struct http1_fault fault;

	if (slice_equal(head->path, SLICE("/healthz")))
		report_health(connection, head);
	else if (!for_console && !for_graphql)
		http_refuse(connection, 404, "there is no such path; the API is at /graphql");
	else if (for_graphql && !websocket_is_asked(head))
		begin_graphql(connection, head);
	else if (websocket_check(head, &fault) != 0)
		http_refuse(connection, fault.status, fault.reason);
	else if (for_console)
		console_begin(connection, head);
	else
		subscriber_begin(connection, head);
}

/* Returns whether a body is to be read next. If not, the exchange may be gone. */
static bool
read_head(struct connection *connection, const struct protocol *self)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	struct exchange *exchange = connection->state;
	const struct slice input = buffer_slice(&connection->input);
	struct http_head head = { .fields = fields };
	struct http1_fault fault;
	const int32_t length = http1_head_length(input, &exchange->scanned, &fault);

	if (length == 0)
		return false;
	if (length < 0 ||
	    http1_parse_request((struct slice){ input.data, (size_t)length }, &head, &fault) != 0) {
		http_refuse(connection, fault.status, fault.reason);
		return false;
	}
	exchange->keep_alive = head.keep_alive && head.minor > 0;
	exchange->is_get = slice_equal(head.method, SLICE("GET"));
	exchange->is_head = slice_equal(head.method, SLICE("HEAD"));
	route(connection, &head);
	buffer_consume(&connection->input, (size_t)length);
	return connection->protocol == self && exchange->stage == STAGE_BODY;
}

static void
advance(struct connection *connection)
{
	struct exchange *exchange = connection->state;

	exchange->waited = exchange->stage >= STAGE_BODY;
	if (exchange->stage == STAGE_IDLE && buffer_length(&connection->input) > 0) {
		exchange->stage = STAGE_HEAD;
		connection_expect(connection, director.config.timeouts_handshake);
	}
	if (exchange->stage == STAGE_HEAD && !read_head(connection, connection->protocol))
		return;
	if (exchange->stage == STAGE_BODY)
		read_body(connection);
	if (exchange->stage == STAGE_TURN && connection->phase == PHASE_OPEN)
		take_turn(connection);
}

static void
expire(struct connection *connection)
{
	const struct exchange *exchange = connection->state;

	if (exchange->stage == STAGE_IDLE)
		connection_finish(connection);
	else if (exchange->stage == STAGE_TURN)
		http_refuse(connection, 503, "the director is too busy; try again");
	else
		http_refuse(connection, 408, "the request took too long to arrive");
}

static void
release(struct connection *connection)
{
	struct exchange *exchange = connection->state;

	if (exchange->caller != NULL)
		caller_free(exchange->caller);
	free(exchange);
}

void
http_begin(struct connection *connection)
{
	static const struct protocol protocol = { advance, expire, release };
	struct exchange *exchange = calloc(1, sizeof(*exchange));

	if (exchange == NULL) {
		connection_finish(connection);
		return;
	}
	connection_speak(connection, &protocol, exchange);
	connection_expect(connection, director.config.timeouts_idle);
}
