/*
 * The director's database, on SQLite or PostgreSQL: transactions, portable SQL and signals.
 * Objects are in object.h. Every call blocks, for a bounded time. Beside their own results, all
 * give
 *
 *   -ENOTCONN  the database is out of reach, or busy for too long: say "unavailable"
 *   -EIO       anything else, which has been logged
 *
 * Either one spoils the open transaction: later calls fail alike, and so does its commit.
 * A process never connects twice. When its connection is lost it is replaced, so no module has to
 * make up for signals that it missed.
 */
#ifndef CONF_DIRECTOR_STORE_STORE_H
#define CONF_DIRECTOR_STORE_STORE_H

#include "conf/yaml/arena.h"
#include "privsep/buffer.h"
#include "privsep/slice.h"

struct store;

/*
 * The target is a postgresql:// URL, or an SQLite file, or ":memory:". No wait lasts much over
 * patience_ms, and a PostgreSQL server drops a session that stays silent for so long. On failure
 * the reason, which holds no password, is appended to "why".
 */
int store_open(const char *target, uint64_t patience_ms, struct store **store, struct buffer *why);
/* Applies the files of schema/ that the database lacks. -EPROTO: a later release has been here. */
int store_migrate(struct store *store);
void store_close(struct store *store);

/*
 * Transactions. One that writes has the whole database to itself, among all directors, so what it
 * counted is still true when it commits: keep it short, and never hold one across a loop's turn.
 * One that reads sees one moment, and holds nobody up. They nest, 8 deep, and an inner one can be
 * rolled back alone; but a write cannot be inside a read. A begin that fails needs no end.
 */
int store_begin(struct store *store);
int store_begin_read(struct store *store);
/* The outermost is durable on return. After -ENOTCONN it may or may not have taken place. */
int store_commit(struct store *store);
void store_rollback(struct store *store);
/* Commits if the error is 0, and otherwise rolls back and returns it. */
int store_end(struct store *store, int error);

/* The database's time, in ms since 1970. It stands still within a transaction. 0 on failure. */
int64_t store_now(struct store *store);
/* The newest revision, or a negative errno. It counts all tenants' writes: show it to none. */
int64_t store_revision(struct store *store);
/* Within a write: takes a new revision, for a row in a table of one's own. */
int64_t store_next_revision(struct store *store);

/*
 * SQL that both databases take, with "?" for each value. Safe: ON CONFLICT, RETURNING, LIMIT, row
 * values, joins, COUNT, COALESCE, SUM, CASE. Not: LIKE, booleans as values, two-argument MAX.
 *
 *   store_execute(store, "DELETE FROM tokens WHERE expires < ?", STORE_NUMBER(now));
 *
 * Text that is not UTF-8, or has a NUL, gives -EINVAL. A broken constraint is -EIO.
 */
enum store_type {
	STORE_TYPE_END,
	STORE_TYPE_NULL,
	STORE_TYPE_NUMBER,
	STORE_TYPE_TEXT,
	STORE_TYPE_BYTES,
};

struct store_value {
	enum store_type type;
	int64_t number;
	struct slice bytes;
};

#define STORE_VALUES_MAX 1024 /* in one statement */
#define STORE_END ((struct store_value){ .type = STORE_TYPE_END })
#define STORE_NULL ((struct store_value){ .type = STORE_TYPE_NULL })
#define STORE_NUMBER(n) ((struct store_value){ .type = STORE_TYPE_NUMBER, .number = (int64_t)(n) })
#define STORE_SLICE(slice) ((struct store_value){ .type = STORE_TYPE_TEXT, .bytes = (slice) })
#define STORE_TEXT(text) STORE_SLICE(slice_of(text))
#define STORE_BYTES(slice) ((struct store_value){ .type = STORE_TYPE_BYTES, .bytes = (slice) })

/* A whole result, in memory, so other statements may run while it is read. */
struct store_rows {
	size_t count, columns;
	struct store_value *cells;
	struct arena arena;
};

/*
 * The values end with STORE_END. With rows, which it always initialises, it returns 0; without, the
 * number of rows changed, and outside a transaction it then makes one of its own.
 */
int store_run(struct store *store, struct store_rows *rows, const char *sql,
    const struct store_value *values);
#define store_query(store, rows, sql, ...) \
	store_run(store, rows, sql, \
	    (const struct store_value[]){ STORE_END, ##__VA_ARGS__, STORE_END } + 1)
/* Returns how many rows it changed, or a negative errno. */
#define store_execute(store, sql, ...) store_query(store, NULL, sql, ##__VA_ARGS__)

/* NULL reads as 0, "" or no bytes. What they return lives as long as the rows. */
int64_t store_rows_number(const struct store_rows *rows, size_t row, size_t column);
const char *store_rows_text(const struct store_rows *rows, size_t row, size_t column);
struct slice store_rows_bytes(const struct store_rows *rows, size_t row, size_t column);
bool store_rows_null(const struct store_rows *rows, size_t row, size_t column);
void store_rows_free(struct store_rows *rows);

/* Single values that need no table. A get appends, or gives -ENOENT. */
int store_fact_get(struct store *store, const char *name, struct buffer *value);
int store_fact_put(struct store *store, const char *name, struct slice value);

/*
 * Signals reach the server and the controller of every director, the sender too, in the order
 * sent, from the event loop and outside any transaction. One sent within a transaction goes only if
 * that commits. None is stored.
 */
#define STORE_TOPIC_SIZE 32     /* of a-z, 0-9, '.', '_' and '-' */
#define STORE_SIGNAL_MAX 5120   /* bytes, of any kind; more gives -EMSGSIZE */
#define STORE_CHANGED "changed" /* sent, with no bytes, by each commit that changed an object */

typedef void store_listener(void *argument, struct slice payload);

int store_signal(struct store *store, const char *topic, struct slice payload);
/* For the life of the store. The topic is borrowed. */
void store_listen(struct store *store, const char *topic, store_listener *listener, void *argument);

#endif
