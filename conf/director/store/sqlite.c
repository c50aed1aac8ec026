/* The store on SQLite. */
#include <poll.h>
#include <stdlib.h>

#include <sqlite3.h>

#include "conf/director/store/driver.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define STATEMENTS_KEPT 512

/* The query opens the log, and seeds SQLite, while files may still be opened. */
#define SETUP \
	"PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF;" \
	"SELECT random(), count(*) FROM sqlite_master"
/* With FULL, a commit has reached the disk. */
#define SETUP_TO_WRITE \
	"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;" \
	"PRAGMA journal_size_limit = 67108864;" SETUP

struct connection {
	sqlite3 *database;
	struct hash statements; /* by their text */
	uint64_t waiting_since;
};

/* SQLite's own handler sleeps for up to 100 ms, which a busy writer would never leave free. */
static int
on_busy(void *argument, int tries)
{
	const struct store *store = argument;
	struct connection *connection = store->connection;

	if (tries == 0)
		connection->waiting_since = clock_ms();
	poll(NULL, 0, 1);
	return clock_ms() - connection->waiting_since < store->patience_ms;
}

static int
sqlite_open(struct store *store, const char *target, struct buffer *why)
{
	struct connection *connection = store->connection = calloc(1, sizeof(*connection));
	const int mode =
	    store->read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;

	if (connection == NULL)
		log_fatal("out of memory");
	if (sqlite3_open_v2(target, &connection->database, mode | SQLITE_OPEN_NOMUTEX, NULL) ==
	        SQLITE_OK &&
	    sqlite3_busy_handler(connection->database, on_busy, store) == SQLITE_OK &&
	    sqlite3_db_config(connection->database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) ==
	        SQLITE_OK &&
	    sqlite3_exec(connection->database, store->read_only ? SETUP : SETUP_TO_WRITE, NULL,
	        NULL, NULL) == SQLITE_OK)
		return 0;
	const int code = sqlite3_errcode(connection->database);
	const bool damaged = !store->read_only && (code == SQLITE_CORRUPT || code == SQLITE_NOTADB);

	buffer_printf(why, "%s: %s%s", target, sqlite3_errmsg(connection->database),
	    damaged ? "; move it away, and restore a backup" : "");
	return -EIO;
}

static void
finalize(void *statement)
{
	sqlite3_finalize(statement);
}

static void
sqlite_close(struct store *store)
{
	struct connection *connection = store->connection;

	hash_free(&connection->statements, finalize);
	sqlite3_close(connection->database);
	free(connection);
}

static int
failure(const struct connection *connection, const char *sql)
{
	log_warn("SQLite: %s, in: %.200s", sqlite3_errmsg(connection->database), sql);
	return sqlite3_errcode(connection->database) == SQLITE_BUSY ? -ENOTCONN : -EIO;
}

static int
sqlite_script(struct store *store, const char *sql)
{
	const struct connection *connection = store->connection;

	/* Some faults, such as a full disk, have rolled back already. */
	if (strcmp(sql, "ROLLBACK") == 0 && sqlite3_get_autocommit(connection->database) != 0)
		return 0;
	if (sqlite3_exec(connection->database, sql, NULL, NULL, NULL) != SQLITE_OK)
		return failure(connection, sql);
	return 0;
}

static sqlite3_stmt *
prepare(struct connection *connection, const char *sql)
{
	const size_t length = strlen(sql);
	sqlite3_stmt *statement = hash_get(&connection->statements, sql, length);

	if (statement != NULL)
		return statement;
	if (connection->statements.count == STATEMENTS_KEPT)
		hash_free(&connection->statements, finalize);
	if (sqlite3_prepare_v2(connection->database, sql, -1, &statement, NULL) != SQLITE_OK)
		return NULL;
	arena_index(&connection->statements, sql, length, statement);
	return statement;
}

static int
bind_value(sqlite3_stmt *statement, int place, const struct store_value *value)
{
	/* A null pointer would bind NULL. */
	const struct slice bytes = value->bytes.length > 0 ? value->bytes : SLICE("");

	switch (value->type) {
	case STORE_TYPE_NUMBER:
		return sqlite3_bind_int64(statement, place, value->number);
	case STORE_TYPE_TEXT:
		return sqlite3_bind_text64(
		    statement, place, bytes.data, bytes.length, SQLITE_STATIC, SQLITE_UTF8);
	case STORE_TYPE_BYTES:
		return sqlite3_bind_blob64(
		    statement, place, bytes.data, bytes.length, SQLITE_STATIC);
	default:
		return sqlite3_bind_null(statement, place);
	}
}

static struct store_value
read_cell(sqlite3_stmt *statement, int column)
{
	const int type = sqlite3_column_type(statement, column);

	if (type == SQLITE_NULL)
		return STORE_NULL;
	if (type == SQLITE_INTEGER || type == SQLITE_FLOAT)
		return STORE_NUMBER(sqlite3_column_int64(statement, column));

	struct slice bytes = { .data = sqlite3_column_blob(statement, column) };
	bytes.length = (size_t)sqlite3_column_bytes(statement, column);
	return type == SQLITE_TEXT ? STORE_SLICE(bytes) : STORE_BYTES(bytes);
}

static int
sqlite_run(struct store *store, struct store_rows *rows, const char *sql,
    const struct store_value *values, size_t count)
{
	struct connection *connection = store->connection;
	sqlite3_stmt *statement = prepare(connection, sql);
	int state = SQLITE_OK;

	if (statement == NULL)
		return failure(connection, sql);
	if ((size_t)sqlite3_bind_parameter_count(statement) != count) {
		log_warn("SQLite: %zu values do not fit: %.200s", count, sql);
		return -EIO;
	}
	for (size_t i = 0; i < count && state == SQLITE_OK; i++)
		state = bind_value(statement, (int)i + 1, &values[i]);
	while ((state == SQLITE_OK || state == SQLITE_ROW) &&
	    (state = sqlite3_step(statement)) == SQLITE_ROW) {
		if (rows == NULL)
			continue;
		rows->columns = (size_t)sqlite3_column_count(statement);
		for (size_t column = 0; column < rows->columns; column++)
			store_rows_add(rows, column, read_cell(statement, (int)column));
		rows->count++;
	}
	const int result =
	    state == SQLITE_DONE ? sqlite3_changes(connection->database) : failure(connection, sql);
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return result;
}

const struct store_driver store_sqlite = {
	.open = sqlite_open,
	.close = sqlite_close,
	.run = sqlite_run,
	.script = sqlite_script,
	.begin = "BEGIN IMMEDIATE",
	.begin_read = "BEGIN",
	.begin_migration = "BEGIN IMMEDIATE",
	.take_clock = "SELECT revision FROM clock",
	.now = "SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)",
	/* The parent has locked state_dir, and runs one controller. */
	.elect = "SELECT 1",
	.tables =
	    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'",
	.text_type = "TEXT",
	.bytes_type = "BLOB",
};
