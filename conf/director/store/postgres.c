/* The store on PostgreSQL. */
#include <endian.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include <postgresql/libpq-fe.h>

#include "conf/director/store/driver.h"
#include "privsep/base64.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define OLDEST_SERVER 140000  /* the first with idle_session_timeout */
#define ANSWER_MARGIN_MS 2000 /* past the server's own limit, the server itself is gone */
#define CHANNEL "(SELECT encode(value, 'escape') FROM facts WHERE name = '" STORE_CHANNEL_FACT "')"

/* From pg_type, where they never change. */
enum {
	TYPE_BOOL = 16,
	TYPE_BYTEA = 17,
	TYPE_INT8 = 20,
	TYPE_INT2 = 21,
	TYPE_INT4 = 23,
	TYPE_TEXT = 25,
	TYPE_NUMERIC = 1700,
};

static void
on_notice(void *argument, const char *text)
{
	log_debug("PostgreSQL: %.*s", (int)strcspn(text, "\n"), text);
}

/* A payload is "TOPIC SERIAL BASE64". */
static void
take_notifications(struct store *store)
{
	for (PGnotify *note; (note = PQnotifies(store->connection)) != NULL; PQfreemem(note)) {
		char *rest = note->extra;
		const char *topic = strsep(&rest, " ");
		struct buffer payload = { 0 };

		strsep(&rest, " ");
		if (rest != NULL && base64_decode(&payload, slice_of(rest)) == 0 &&
		    buffer_length(&payload) <= STORE_SIGNAL_MAX)
			store_receive(store, topic, buffer_slice(&payload));
		buffer_free(&payload);
	}
}

static void
postgres_poll(struct store *store)
{
	if (PQconsumeInput(store->connection) == 0)
		store_lose(store, PQerrorMessage(store->connection));
	else
		take_notifications(store);
}

/* Until the next result can be had without blocking. libpq's own waits have no limit. */
static bool
await_result(struct store *store, uint64_t deadline)
{
	PGconn *connection = store->connection;

	for (int unsent; (unsent = PQflush(connection)) >= 0;) {
		struct pollfd entry = { store->fd, unsent > 0 ? POLLIN | POLLOUT : POLLIN, 0 };
		const uint64_t now = clock_ms();

		if (unsent == 0 && PQisBusy(connection) == 0)
			return true;
		if (poll(&entry, 1, now < deadline ? (int)(deadline - now) : 0) == 0) {
			store_lose(store, "it does not answer");
			return false;
		}
		if (PQconsumeInput(connection) == 0)
			break;
	}
	store_lose(store, PQerrorMessage(connection));
	return false;
}

/* Only the first line is logged: the detail would repeat values. */
static int
failure(struct store *store, const PGresult *result, const char *sql)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	if (state == NULL || message == NULL) {
		store_lose(store, PQresultErrorMessage(result));
		return -ENOTCONN;
	}
	/* It is going down, or it has become a standby. */
	if (strncmp(state, "57P", 3) == 0 ||
	    (strcmp(state, "25006") == 0 && store_is_writing(store)))
		store_lose(store, message);
	else
		log_warn("PostgreSQL: %s, in: %.200s", message, sql);
	/* The classes of a timeout and of a deadlock. */
	return store->lost || strncmp(state, "57", 2) == 0 || strncmp(state, "40", 2) == 0
	    ? -ENOTCONN
	    : -EIO;
}

static struct store_value
read_cell(const PGresult *result, int row, int column, unsigned char **to_free)
{
	const char *text = PQgetvalue(result, row, column);
	size_t length = (size_t)PQgetlength(result, row, column);

	if (PQgetisnull(result, row, column) != 0)
		return STORE_NULL;
	switch (PQftype(result, column)) {
	case TYPE_BOOL:
		return STORE_NUMBER(text[0] == 't');
	case TYPE_INT2:
	case TYPE_INT4:
	case TYPE_INT8:
	case TYPE_NUMERIC:
		return STORE_NUMBER(strtoll(text, NULL, 10));
	case TYPE_BYTEA:
		if ((*to_free = PQunescapeBytea((const unsigned char *)text, &length)) == NULL)
			log_fatal("out of memory");
		return STORE_BYTES(((struct slice){ (const char *)*to_free, length }));
	default:
		return STORE_SLICE(((struct slice){ text, length }));
	}
}

static void
read_rows(const PGresult *result, struct store_rows *rows)
{
	rows->columns = (size_t)PQnfields(result);
	for (; rows->count < (size_t)PQntuples(result); rows->count++) {
		for (size_t column = 0; column < rows->columns; column++) {
			unsigned char *to_free = NULL;

			store_rows_add(rows, column,
			    read_cell(result, (int)rows->count, (int)column, &to_free));
			PQfreemem(to_free);
		}
	}
}

/* Takes every result of what was just sent. Returns the rows changed, or a negative errno. */
static int
collect(struct store *store, int sent, struct store_rows *rows, const char *sql)
{
	const uint64_t deadline = clock_ms() + store->patience_ms + ANSWER_MARGIN_MS;
	PGresult *result;
	int outcome = 0;

	if (sent == 0)
		store_lose(store, PQerrorMessage(store->connection));
	while (!store->lost && await_result(store, deadline) &&
	    (result = PQgetResult(store->connection)) != NULL) {
		const ExecStatusType status = PQresultStatus(result);

		if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
			outcome = failure(store, result, sql);
		else if (rows != NULL)
			read_rows(result, rows);
		else
			outcome = (int)strtol(PQcmdTuples(result), NULL, 10);
		PQclear(result);
	}
	if (store->lost)
		return -ENOTCONN;
	take_notifications(store);
	return outcome;
}

static int
postgres_script(struct store *store, const char *sql)
{
	const int outcome = collect(store, PQsendQuery(store->connection, sql), NULL, sql);

	return outcome < 0 ? outcome : 0;
}

/* Each "?" outside quotes becomes $1, $2 and so on. */
static void
number_places(const char *sql, struct buffer *numbered)
{
	bool quoted = false;

	for (uint32_t count = 0; *sql != '\0'; sql++) {
		quoted ^= *sql == '\'';
		if (*sql == '?' && !quoted)
			buffer_printf(numbered, "$%" PRIu32, ++count);
		else
			buffer_append(numbered, sql, 1);
	}
	if (buffer_append(numbered, "", 1) != 0)
		log_fatal("out of memory");
}

static int
postgres_run(struct store *store, struct store_rows *rows, const char *sql,
    const struct store_value *values, size_t count)
{
	static const Oid type_of[] = { [STORE_TYPE_NUMBER] = TYPE_INT8,
		[STORE_TYPE_TEXT] = TYPE_TEXT,
		[STORE_TYPE_BYTES] = TYPE_BYTEA };
	/* Too large to clear on the stack at each call. */
	static Oid types[STORE_VALUES_MAX];
	static const char *data[STORE_VALUES_MAX];
	static int lengths[STORE_VALUES_MAX], binary[STORE_VALUES_MAX];
	static uint64_t numbers[STORE_VALUES_MAX];
	struct buffer numbered = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct slice bytes = values[i].bytes.length > 0 ? values[i].bytes : SLICE("");

		numbers[i] = htobe64((uint64_t)values[i].number);
		if (values[i].type == STORE_TYPE_NUMBER)
			bytes = (struct slice){ (const char *)&numbers[i], sizeof(numbers[i]) };
		types[i] = type_of[values[i].type];
		data[i] = values[i].type == STORE_TYPE_NULL ? NULL : bytes.data;
		lengths[i] = (int)bytes.length;
		binary[i] = 1;
	}
	number_places(sql, &numbered);

	const int sent = PQsendQueryParams(
	    store->connection, numbered.storage, (int)count, types, data, lengths, binary, 0);
	buffer_free(&numbered);
	return collect(store, sent, rows, sql);
}

static int
postgres_notify(struct store *store, const char *topic, struct slice payload)
{
	/* PostgreSQL would fold two equal ones of a transaction into one. */
	static uint64_t serial;
	struct buffer text = { 0 };
	struct store_rows rows;

	buffer_printf(&text, "%s %" PRIu64 " ", topic, serial++);
	base64_encode(&text, payload);

	const int error = store_query(
	    store, &rows, "SELECT pg_notify(" CHANNEL ", ?)", STORE_SLICE(buffer_slice(&text)));
	store_rows_free(&rows);
	buffer_free(&text);
	return error;
}

/* A director that hangs must not keep the clock or the election. No commit may be lazy. */
static int
set_session(struct store *store)
{
	struct buffer sql = { 0 };

	if (buffer_printf(&sql,
	        "SET statement_timeout = %" PRIu64 "; SET idle_session_timeout = %" PRIu64 ";"
	        "SET idle_in_transaction_session_timeout = %" PRIu64 "; SET jit = off;"
	        "SELECT set_config('synchronous_commit', 'on', false)"
	        " WHERE current_setting('synchronous_commit') = 'off'",
	        store->patience_ms, store->patience_ms, store->patience_ms) != 0)
		log_fatal("out of memory");

	const int error = postgres_script(store, sql.storage);
	buffer_free(&sql);
	return error;
}

/* libpq has a line for each host that it tried, and indents its advice. */
static void
explain_connection(const PGconn *connection, struct buffer *why)
{
	const char *separator = "";

	for (const char *rest = PQerrorMessage(connection); *rest != '\0';) {
		const size_t length = strcspn(rest, "\n");

		if (*rest != '\t') {
			buffer_printf(why, "%s%.*s", separator, (int)length, rest);
			separator = "; ";
		}
		rest += length + (rest[length] == '\n');
	}
}

/* SQL_ASCII keeps bytes as they come. Any other would refuse some of a tenant's text. */
static bool
holds_any_text(const PGconn *connection)
{
	const char *encoding = PQparameterStatus(connection, "server_encoding");

	return encoding != NULL &&
	    (strcmp(encoding, "UTF8") == 0 || strcmp(encoding, "SQL_ASCII") == 0);
}

static int
postgres_open(struct store *store, const char *target, struct buffer *why)
{
	/* The URL overrides what comes before it. */
	static const char *const keys[] = { "connect_timeout", "target_session_attrs",
		"fallback_application_name", "dbname", "client_encoding", NULL };
	const char *const values[] = { "5", "read-write", program_invocation_short_name, target,
		"UTF8", NULL };
	PQconninfoOption *options = PQconninfoParse(target, NULL);

	/* libpq's own complaint would quote the URL, password and all. */
	if (options == NULL) {
		buffer_printf(
		    why, "PostgreSQL cannot read the URL: check its parameters and %%-escapes");
		return -EINVAL;
	}
	PQconninfoFree(options);

	PGconn *connection = store->connection = PQconnectdbParams(keys, values, 1);
	if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, 1) != 0) {
		explain_connection(connection, why);
		return -ENOTCONN;
	}
	if (PQserverVersion(connection) < OLDEST_SERVER) {
		buffer_printf(why, "it needs PostgreSQL %d or later", OLDEST_SERVER / 10000);
		return -EPROTO;
	}
	if (!holds_any_text(connection)) {
		buffer_printf(why, "it must be made with ENCODING UTF8");
		return -EPROTO;
	}
	PQsetNoticeProcessor(connection, on_notice, NULL);
	store->fd = PQsocket(connection);

	const int error = set_session(store);
	if (error != 0)
		buffer_printf(why, "PostgreSQL refused the session's settings");
	return error;
}

static void
postgres_close(struct store *store)
{
	PQfinish(store->connection);
}

const struct store_driver store_postgres = {
	.open = postgres_open,
	.close = postgres_close,
	.run = postgres_run,
	.script = postgres_script,
	.poll = postgres_poll,
	.notify = postgres_notify,
	/* Once it has the clock, each statement sees all that earlier writers did. */
	.begin = "BEGIN ISOLATION LEVEL READ COMMITTED",
	.begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
	/* There may be no clock yet. */
	.begin_migration = "BEGIN ISOLATION LEVEL READ COMMITTED;"
	                   "SELECT pg_advisory_xact_lock(hashtext('nova_director'), 0)",
	.take_clock = "SELECT revision FROM clock FOR UPDATE",
	.now = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint",
	/* The lock and the writes share a session, so a controller that lost one has lost both. */
	.elect = "SELECT pg_try_advisory_lock('clock'::regclass::oid::bigint)",
	.listen = "DO $$BEGIN EXECUTE format('LISTEN %I', " CHANNEL "); END$$",
	.tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
	.text_type = "TEXT COLLATE \"C\"",
	.bytes_type = "BYTEA",
};
