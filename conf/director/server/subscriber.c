/* GraphQL over a WebSocket, by the protocol graphql-transport-ws. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/api/api.h"
#include "conf/director/child/child.h"
#include "conf/director/model/caller.h"
#include "conf/director/server/account.h"
#include "conf/director/server/request.h"
#include "conf/director/server/server.h"

#define SUBPROTOCOL "graphql-transport-ws"
#define GREETING_MAX 16384
#define GREETING_FRAMES 32 /* a stranger takes no turns, so it may not go on pinging */
#define ID_SIZE 128
#define GATHER_MS 25 /* changes within this time cost one poll */

enum {
	CLOSE_BAD_REQUEST = 4400,
	CLOSE_NOT_GREETED = 4401,
	CLOSE_FORBIDDEN = 4403,
	CLOSE_SUBPROTOCOL = 4406,
	CLOSE_GREETING_LATE = 4408,
	CLOSE_ID_IN_USE = 4409,
	CLOSE_GREETED_TWICE = 4429,
};

struct operation {
	TAILQ_ENTRY(operation) entry;
	struct api_subscription *subscription;
	uint64_t polled; /* "changes", as it was then */
	char id[ID_SIZE];
};

struct subscriber {
	LIST_ENTRY(subscriber) entry;
	struct connection *connection;
	struct caller *caller;
	TAILQ_HEAD(, operation) operations; /* the one polled longest ago is first */
	bool greeted;
};

static LIST_HEAD(, subscriber) subscribers;
static struct event *gatherer;
static uint64_t changes;

/* Takes the payload. It and the id may be NULL. */
static void
send_message(const struct subscriber *subscriber, const char *type, const char *id, json_t *payload)
{
	json_t *message = json_pack("{ss* ss so*}", "id", id, "type", type, "payload", payload);
	struct buffer text = { 0 };

	request_write_json(&text, message);
	if (text.failed)
		connection_goodbye(subscriber->connection, CLOSE_INTERNAL, "out of memory");
	else
		websocket_send(&subscriber->connection->socket, true, buffer_slice(&text));
	buffer_free(&text);
	json_decref(message);
}

/* Takes the response. */
static void
send_errors(const struct subscriber *subscriber, const char *id, json_t *response)
{
	send_message(subscriber, "error", id, json_incref(json_object_get(response, "errors")));
	json_decref(response);
}

/* Returns whether the error is 0. */
static bool
close_on_error(const struct subscriber *subscriber, int error)
{
	if (error == -EACCES)
		connection_goodbye(subscriber->connection, CLOSE_FORBIDDEN, SERVER_BAD_TOKEN);
	else if (error == -EMFILE || error == -ENFILE)
		connection_goodbye(subscriber->connection, CLOSE_TRY_LATER, "too many connections");
	else if (error != 0)
		connection_goodbye(subscriber->connection, CLOSE_TRY_LATER, SERVER_NO_DATABASE);
	return error == 0;
}

static bool
refresh(const struct subscriber *subscriber)
{
	return close_on_error(subscriber, caller_refresh(director.store, subscriber->caller));
}

static struct operation *
find(const struct subscriber *subscriber, const char *id)
{
	struct operation *operation;

	TAILQ_FOREACH (operation, &subscriber->operations, entry) {
		if (strcmp(operation->id, id) == 0)
			break;
	}
	return operation;
}

static void
end_operation(struct subscriber *subscriber, struct operation *operation)
{
	TAILQ_REMOVE(&subscriber->operations, operation, entry);
	subscriber->connection->subscriptions--;
	api_unsubscribe(operation->subscription);
	free(operation);
}

static void
poll_operation(struct subscriber *subscriber, struct operation *operation)
{
	json_t *responses = json_array(), *response;
	const bool goes_on =
	    api_poll(operation->subscription, director.store, subscriber->caller, responses);
	size_t index;

	json_array_foreach (responses, index, response) {
		send_message(subscriber, "next", operation->id, json_incref(response));
	}
	json_decref(responses);
	if (api_poll_cost(operation->subscription) > 0)
		account_charge(subscriber->connection, 0, api_poll_cost(operation->subscription));
	operation->polled = changes;
	TAILQ_REMOVE(&subscriber->operations, operation, entry);
	TAILQ_INSERT_TAIL(&subscriber->operations, operation, entry);
	if (!goes_on) {
		send_message(subscriber, "complete", operation->id, NULL);
		end_operation(subscriber, operation);
	}
}

static void
keep(struct subscriber *subscriber, const char *id, struct api_subscription *subscription)
{
	struct operation *operation =
	    account_subscriptions(subscriber->connection) < director.config.server_subscriptions
	    ? calloc(1, sizeof(*operation))
	    : NULL;

	if (operation == NULL) {
		api_unsubscribe(subscription);
		send_errors(subscriber, id,
		    api_refusal("RATE_LIMITED", "you have too many subscriptions; complete some"));
		return;
	}
	operation->subscription = subscription;
	snprintf(operation->id, sizeof(operation->id), "%s", id);
	TAILQ_INSERT_TAIL(&subscriber->operations, operation, entry);
	subscriber->connection->subscriptions++;
	poll_operation(subscriber, operation);
}

static void
subscribe(struct subscriber *subscriber, const char *id, const json_t *payload)
{
	const struct api_request request = { director.store, subscriber->caller, API_SOCKET,
		payload };
	struct api_response response = { 0 };

	if (account_delay(subscriber->connection) > 0) {
		send_errors(subscriber, id, api_refusal("RATE_LIMITED", SERVER_TOO_FAST));
		return;
	}
	if (!refresh(subscriber))
		return;
	const enum api_outcome outcome = api_run(&request, &response);

	account_charge(subscriber->connection, 0, response.cost);
	if (outcome == API_SUBSCRIBED) {
		keep(subscriber, id, response.subscription);
	} else if (outcome == API_ANSWERED) {
		send_message(subscriber, "next", id, response.body);
		send_message(subscriber, "complete", id, NULL);
	} else {
		send_errors(subscriber, id, response.body);
	}
}

static int
identify(struct connection *connection, struct slice token, struct caller **caller)
{
	const int error = caller_authenticate(director.store, token, caller);

	return error != 0 ? error : account_identify(connection, (*caller)->subject);
}

/* A browser cannot set a header, so its token is here, under any of the customary keys. */
static struct slice
find_token(const json_t *payload)
{
	const json_t *headers = json_object_get(payload, "headers");
	const char *text = json_string_value(json_object_get(payload, "token"));

	if (text != NULL)
		return slice_of(text);
	if (headers != NULL)
		payload = headers;
	if ((text = json_string_value(json_object_get(payload, "Authorization"))) == NULL)
		text = json_string_value(json_object_get(payload, "authorization"));
	return text != NULL ? request_bearer(slice_of(text)) : SLICE("");
}

static void
greet(struct subscriber *subscriber, const json_t *payload)
{
	struct connection *connection = subscriber->connection;
	const struct slice token = find_token(payload);

	if (subscriber->greeted) {
		connection_goodbye(connection, CLOSE_GREETED_TWICE, "connection_init came twice");
	} else if (subscriber->caller == NULL && token.length == 0) {
		connection_goodbye(connection, CLOSE_FORBIDDEN,
		    "connection_init needs the payload { \"Authorization\": \"Bearer TOKEN\" }");
	} else if (subscriber->caller != NULL ||
	    close_on_error(subscriber, identify(connection, token, &subscriber->caller))) {
		subscriber->greeted = true;
		connection->socket.message_max = director.config.server_request_bytes;
		connection->socket.frames_max = 0;
		connection_expect(connection, director.config.timeouts_recheck);
		send_message(subscriber, "connection_ack", NULL, NULL);
	}
}

static void
dispatch(struct subscriber *subscriber, const char *type, const json_t *message)
{
	struct connection *connection = subscriber->connection;
	const json_t *payload = json_object_get(message, "payload");
	const char *id = json_string_value(json_object_get(message, "id"));
	const bool starts = strcmp(type, "subscribe") == 0;
	struct operation *operation = id != NULL ? find(subscriber, id) : NULL;

	if (strcmp(type, "connection_init") == 0)
		greet(subscriber, payload);
	else if (strcmp(type, "ping") == 0)
		send_message(subscriber, "pong", NULL, NULL);
	else if (strcmp(type, "pong") == 0)
		return;
	else if (!starts && strcmp(type, "complete") != 0)
		connection_goodbye(connection, CLOSE_BAD_REQUEST, "unknown type of message");
	else if (id == NULL || id[0] == '\0' || strlen(id) >= ID_SIZE)
		connection_goodbye(connection, CLOSE_BAD_REQUEST, "an id has 1 to 127 bytes");
	else if (!subscriber->greeted)
		connection_goodbye(connection, CLOSE_NOT_GREETED, "send connection_init first");
	else if (starts && !json_is_object(payload))
		connection_goodbye(connection, CLOSE_BAD_REQUEST, "subscribe needs a payload");
	else if (starts && operation != NULL)
		connection_goodbye(connection, CLOSE_ID_IN_USE, "that id is in use");
	else if (starts)
		subscribe(subscriber, id, payload);
	else if (operation != NULL)
		end_operation(subscriber, operation);
}

static void
take_message(struct subscriber *subscriber, struct slice text)
{
	const bool is_large = text.length > GREETING_MAX;
	char fault[REQUEST_FAULT_SIZE];

	/* Reading it is the cost, whatever its type. */
	if (is_large && account_delay(subscriber->connection) > 0) {
		connection_goodbye(subscriber->connection, CLOSE_TRY_LATER, SERVER_TOO_FAST);
		return;
	}
	json_t *message = request_json(text, fault);
	const char *type = json_string_value(json_object_get(message, "type"));

	if (message == NULL)
		connection_goodbye(subscriber->connection, CLOSE_BAD_REQUEST, fault);
	else
		dispatch(subscriber, type != NULL ? type : "", message);
	if (is_large)
		account_charge(subscriber->connection, text.length, 0);
	json_decref(message);
}

/* A subject that is over its rate is polled later, and so misses nothing. */
static struct operation *
next_due(const struct subscriber *subscriber)
{
	struct operation *first = TAILQ_FIRST(&subscriber->operations);

	if (first == NULL || first->polled == changes)
		return NULL;
	return account_delay(subscriber->connection) == 0 ? first : NULL;
}

/* One message, or else one poll, to a turn. */
static void
advance(struct connection *connection)
{
	struct subscriber *subscriber = connection->state;
	struct websocket_message message;

	if (buffer_length(&connection->input) + buffer_length(&connection->socket.whole) == 0 &&
	    next_due(subscriber) == NULL)
		return;
	if (subscriber->greeted && !account_take_turn(connection))
		return;
	if (subscriber->greeted && account_is_bloated(connection)) {
		connection_goodbye(connection, CLOSE_TRY_LATER, SERVER_TOO_MUCH);
		return;
	}
	if (connection_receive(connection, &message)) {
		take_message(subscriber, message.bytes);
		connection_wake(connection);
		return;
	}
	struct operation *due = next_due(subscriber);

	if (due != NULL && connection->phase == PHASE_OPEN && refresh(subscriber)) {
		poll_operation(subscriber, due);
		connection_wake(connection);
	}
}

static void
expire(struct connection *connection)
{
	const struct subscriber *subscriber = connection->state;

	if (!subscriber->greeted)
		connection_goodbye(connection, CLOSE_GREETING_LATE, "connection_init did not come");
	else if (connection_keep_alive(connection) && refresh(subscriber))
		connection_expect(connection, director.config.timeouts_recheck);
}

static void
release(struct connection *connection)
{
	struct subscriber *subscriber = connection->state;

	for (struct operation *next, *each = TAILQ_FIRST(&subscriber->operations); each != NULL;
	     each = next) {
		next = TAILQ_NEXT(each, entry);
		end_operation(subscriber, each);
	}
	if (subscriber->caller != NULL)
		caller_free(subscriber->caller);
	LIST_REMOVE(subscriber, entry);
	free(subscriber);
}

void
subscriber_begin(struct connection *connection, const struct http_head *request)
{
	static const struct protocol protocol = { advance, expire, release };
	const struct slice token = request_token(request);
	struct subscriber *subscriber = calloc(1, sizeof(*subscriber));
	int error = subscriber == NULL ? -ENOMEM : 0;

	if (error == 0 && token.length > 0)
		error = identify(connection, token, &subscriber->caller);
	if (error != 0) {
		if (subscriber != NULL && subscriber->caller != NULL)
			caller_free(subscriber->caller);
		free(subscriber);
		http_refuse_error(connection, error);
		return;
	}
	subscriber->connection = connection;
	TAILQ_INIT(&subscriber->operations);
	LIST_INSERT_HEAD(&subscribers, subscriber, entry);
	connection_speak(connection, &protocol, subscriber);
	connection_expect(connection, director.config.timeouts_handshake);
	if (connection_upgrade(connection, request, SUBPROTOCOL, GREETING_MAX) &&
	    !websocket_is_offered(request, SUBPROTOCOL))
		connection_goodbye(
		    connection, CLOSE_SUBPROTOCOL, "the subprotocol is " SUBPROTOCOL);
	connection->socket.frames_max = GREETING_FRAMES;
}

static void
wake_all(evutil_socket_t fd, short what, void *unused)
{
	const struct subscriber *subscriber;

	changes++;
	LIST_FOREACH (subscriber, &subscribers, entry) {
		if (subscriber->connection->subscriptions > 0)
			connection_wake(subscriber->connection);
	}
}

static void
note_change(void *unused, struct slice payload)
{
	if (!LIST_EMPTY(&subscribers) && !evtimer_pending(gatherer, NULL))
		director_timer_set(gatherer, GATHER_MS);
}

void
subscribers_start(void)
{
	gatherer = director_timer(wake_all, NULL);
	store_listen(director.store, STORE_CHANGED, note_change, NULL);
}
