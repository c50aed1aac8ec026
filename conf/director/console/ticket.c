#include <stdio.h>
#include <stdlib.h>

#include <openssl/rand.h>
#include <openssl/sha.h>

#include "conf/console/client.h"
#include "conf/console/grant.h"
#include "conf/director/child/child.h"
#include "conf/director/console/ticket.h"
#include "conf/director/place/pod.h"
#include "privsep/base64.h"

#define PREFIX "nova_console_"
#define RANDOM_BYTES 32

static uint32_t
right_for(bool logs)
{
	return logs ? RIGHT_READ : RIGHT_EDIT;
}

static struct store_value
digest_of(struct slice secret, uint8_t digest[SHA256_DIGEST_LENGTH])
{
	SHA256((const uint8_t *)secret.data, secret.length, digest);
	return STORE_BYTES(((struct slice){ (const char *)digest, SHA256_DIGEST_LENGTH }));
}

static int
make_secret(struct buffer *secret)
{
	uint8_t random[RANDOM_BYTES];

	if (RAND_bytes(random, sizeof(random)) != 1)
		return -EIO;
	buffer_append_slice(secret, SLICE(PREFIX));
	base64_encode_url(secret, (struct slice){ (const char *)random, sizeof(random) });
	return secret->failed ? -ENOMEM : 0;
}

/* Gives -EDQUOT if the subject has too many. */
static int
make_room(struct store *store, const char *subject)
{
	struct store_rows rows;
	int error = store_execute(store, "DELETE FROM console_tickets WHERE expires <= ?",
	    STORE_NUMBER(store_now(store)));

	if (error < 0)
		return error;
	error = store_query(store, &rows, "SELECT COUNT(*) FROM console_tickets WHERE subject = ?",
	    STORE_TEXT(subject));
	if (error == 0 && store_rows_number(&rows, 0, 0) >= TICKETS_MAX)
		error = -EDQUOT;
	store_rows_free(&rows);
	return error;
}

static int
insert(const struct model_call *call, struct slice secret, int64_t expires, const char *uid,
    bool logs, const json_t *command)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	char *words = command != NULL ? json_dumps(command, JSON_COMPACT) : strdup("[]");
	int error = words != NULL ? store_begin(call->store) : -ENOMEM;

	if (error == 0) {
		if ((error = make_room(call->store, call->caller->subject)) == 0)
			error = store_execute(call->store,
			    "INSERT INTO console_tickets VALUES (?, ?, ?, ?, ?, ?, ?)",
			    digest_of(secret, digest), STORE_NUMBER(expires),
			    STORE_TEXT(call->caller->subject), STORE_TEXT(call->caller->token),
			    STORE_TEXT(uid), STORE_NUMBER(logs), STORE_TEXT(words));
		error = store_end(call->store, error < 0 ? error : 0);
	}
	free(words);
	return error;
}

static json_t *
issue(struct model_call *call, const char *uid, bool logs, const json_t *command)
{
	const int64_t expires = store_now(call->store) + (int64_t)director.config.consoles_ticket;
	struct buffer secret = { 0 };
	char time[MODEL_TIME_SIZE];
	json_t *answer = NULL;
	int error = make_secret(&secret);
	const struct slice text = buffer_slice(&secret);

	if (error == 0)
		error = insert(call, text, expires, uid, logs, command);
	if (error == -EDQUOT)
		model_refuse(call, REFUSAL_RATE_LIMITED,
		    "you have %d console tickets unused; use them, or let them expire",
		    TICKETS_MAX);
	else if (error != 0)
		model_fail(call, error);
	else
		answer = json_pack("{ss% ss+% ss}", "ticket", text.data, text.length, "path",
		    CONSOLE_PATH "?ticket=", text.data, text.length, "expiresAt",
		    model_time(expires, time));
	buffer_free(&secret);
	return answer;
}

json_t *
console_ticket(struct model_call *call, const char *namespace, const char *pod, const char *kind,
    const json_t *command)
{
	const bool logs = kind != NULL && strcmp(kind, "LOGS") == 0;
	const char *uid = "", *phase = "", *fault;
	char project[NAMESPACE_SIZE];
	json_t *found, *answer = NULL;

	command = json_is_null(command) ? NULL : command;
	if (command != NULL && (fault = console_command_check(command)) != NULL)
		return model_refuse(call, REFUSAL_INVALID, "%s", fault);
	if (logs && json_array_size(command) > 0)
		return model_refuse(call, REFUSAL_INVALID, "a console of LOGS takes no command");
	if (!model_project(call, namespace, project) ||
	    (found = model_get(call, KIND_POD, project, pod)) == NULL)
		return NULL;
	json_unpack(found, "{s{s{ss} s?{s?s}}}", "document", "metadata", "uid", &uid, "status",
	    "phase", &phase);
	if (model_permit(call, right_for(logs), project))
		answer = logs || strcmp(phase, "RUNNING") == 0
		    ? issue(call, uid, logs, command)
		    : model_refuse(call, REFUSAL_FAILED_PRECONDITION,
		          "pod %s is not running; its logs may say why", pod);
	json_decref(found);
	return answer;
}

int
ticket_recheck(struct store *store, const struct ticket *ticket)
{
	int error = caller_refresh(store, ticket->caller);

	if (error != 0)
		return error;
	if (!caller_may(ticket->caller, right_for(ticket->logs), ticket->pod.namespace))
		return -EACCES;
	error = ticket->logs ? 0 : model_suspended(store, ticket->pod.namespace);
	return error > 0 ? -EACCES : error;
}

static int
fill(struct store *store, const struct store_rows *rows, struct ticket *ticket)
{
	int error = caller_load(store, store_rows_text(rows, 0, 0), &ticket->caller);

	if (error != 0 ||
	    (error = store_get_uid(store, store_rows_text(rows, 0, 2), &ticket->pod)) != 0)
		return error == -ENOENT ? -EACCES : error;
	snprintf(ticket->caller->token, TOKEN_ID_SIZE, "%s", store_rows_text(rows, 0, 1));
	ticket->logs = store_rows_number(rows, 0, 3) != 0;
	ticket->command = json_loads(store_rows_text(rows, 0, 4), 0, NULL);
	return ticket->command != NULL ? ticket_recheck(store, ticket) : -ENOMEM;
}

int
ticket_read(struct store *store, struct slice secret, struct ticket *ticket)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	struct store_rows rows;
	const int64_t now = store_now(store);

	*ticket = (struct ticket){ 0 };
	if (now == 0)
		return -ENOTCONN;
	int error = store_query(store, &rows,
	    "SELECT subject, token, pod_uid, logs, command FROM console_tickets "
	    "WHERE digest = ? AND expires > ?",
	    digest_of(secret, digest), STORE_NUMBER(now));

	if (error == 0)
		error = rows.count == 1 ? fill(store, &rows, ticket) : -EACCES;
	store_rows_free(&rows);
	return error;
}

int
ticket_spend(struct store *store, struct slice secret, const struct ticket *ticket)
{
	struct model_call call = { .store = store, .caller = ticket->caller };
	uint8_t digest[SHA256_DIGEST_LENGTH];
	int error = store_begin(store);

	if (error != 0)
		return error;
	error = store_execute(
	    store, "DELETE FROM console_tickets WHERE digest = ?", digest_of(secret, digest));
	if (error == 0)
		error = -EACCES;
	else if (error > 0)
		error = model_record(&call, ticket->logs ? "logs" : "console", KIND_POD,
		    ticket->pod.namespace, ticket->pod.name);
	model_call_end(&call);
	return store_end(store, error);
}

void
ticket_free(struct ticket *ticket)
{
	if (ticket->caller != NULL)
		caller_free(ticket->caller);
	store_object_free(&ticket->pod);
	json_decref(ticket->command);
	*ticket = (struct ticket){ 0 };
}
