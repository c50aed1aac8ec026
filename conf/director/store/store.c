/* Connections, statements and their results. */
#include <stdlib.h>

#include "conf/director/store/driver.h"
#include "privsep/log.h"
#include "privsep/text.h"
#include "privsep/watchdog.h"

static int
open_as(struct store settings, const char *target, struct store **store, struct buffer *why)
{
	struct store *made = malloc(sizeof(*made));

	if (made == NULL)
		log_fatal("out of memory");
	*made = settings;
	made->fd = -1;

	const int error = made->driver->open(made, target, why);
	if (error != 0)
		store_close(made);
	*store = error == 0 ? made : NULL;
	return error;
}

int
store_open(const char *target, uint64_t patience_ms, struct store **store, struct buffer *why)
{
	const struct store_driver *driver =
	    store_is_postgres(target) ? &store_postgres : &store_sqlite;

	return open_as(
	    (struct store){ .driver = driver, .patience_ms = patience_ms }, target, store, why);
}

int
store_open_backup(const char *file, struct store **store, struct buffer *why)
{
	struct store_rows verdict;
	int error =
	    open_as((struct store){ .driver = &store_sqlite, .read_only = true }, file, store, why);

	if (error != 0)
		return error;
	store_query(*store, &verdict, "PRAGMA integrity_check(1)");
	if (strcmp(store_rows_text(&verdict, 0, 0), "ok") != 0) {
		buffer_printf(why, "%s is damaged", file);
		store_close(*store);
		*store = NULL;
		error = -EIO;
	}
	store_rows_free(&verdict);
	return error;
}

int
store_make_whole(struct store *store)
{
	return store_script(store, "PRAGMA journal_mode = DELETE");
}

void
store_close(struct store *store)
{
	if (store == NULL)
		return;
	store->driver->close(store);
	buffer_free(&store->outbox);
	buffer_free(&store->inbox);
	arena_free(&store->arena);
	free(store);
}

void
store_lose(struct store *store, const char *reason)
{
	if (store->lost)
		return;
	store->lost = true;
	log_warn("lost the database: %.*s", (int)strcspn(reason, "\n"), reason);
	if (store->hooks.pending != NULL)
		store->hooks.pending();
}

bool
store_is_lost(const struct store *store)
{
	return store->lost;
}

static int
refusal(const struct store *store)
{
	return store->lost ? -ENOTCONN : store->spoiled;
}

static int
spoil_if_failed(struct store *store, int result)
{
	if (result < 0 && store->depth > 0)
		store->spoiled = result;
	return result;
}

int
store_script(struct store *store, const char *sql)
{
	const int error = refusal(store);

	watchdog_feed();
	return spoil_if_failed(store, error != 0 ? error : store->driver->script(store, sql));
}

static bool
is_text(struct slice text)
{
	while (text.length > 0) {
		uint32_t character = (uint8_t)text.data[0];
		const size_t length = character < 0x80 ? 1 : text_decode(text, &character);

		if (character == 0)
			return false;
		text = slice_after(text, length);
	}
	return true;
}

int
store_run(
    struct store *store, struct store_rows *rows, const char *sql, const struct store_value *values)
{
	const bool alone = rows == NULL && !store_is_writing(store);
	size_t count = 0;

	if (rows != NULL)
		*rows = (struct store_rows){ 0 };
	/* SQLite would take what PostgreSQL refuses. */
	for (; values[count].type != STORE_TYPE_END; count++) {
		if (count == STORE_VALUES_MAX ||
		    (values[count].type == STORE_TYPE_TEXT && !is_text(values[count].bytes)))
			return -EINVAL;
	}
	watchdog_feed();
	int result = alone ? store_begin(store) : refusal(store);
	if (result != 0)
		return spoil_if_failed(store, result);
	result = spoil_if_failed(store, store->driver->run(store, rows, sql, values, count));
	if (rows != NULL && result < 0)
		store_rows_free(rows);
	if (rows != NULL)
		return result < 0 ? result : 0;

	const int error = alone ? store_commit(store) : 0;
	return error != 0 ? error : result;
}

int64_t
store_number(struct store *store, const char *sql, const struct store_value *values)
{
	struct store_rows rows;
	const int error = store_run(store, &rows, sql, values != NULL ? values : &STORE_END);
	const int64_t number = error != 0 ? error : store_rows_number(&rows, 0, 0);

	store_rows_free(&rows);
	return number;
}

int
store_is_empty(struct store *store)
{
	struct store_rows tables;
	const int error = store_query(store, &tables, store->driver->tables);
	const bool empty = tables.count == 0;

	store_rows_free(&tables);
	return error != 0 ? error : empty;
}

int
store_elect(struct store *store)
{
	return (int)store_number(store, store->driver->elect, NULL);
}

void
store_rows_add(struct store_rows *rows, size_t column, struct store_value value)
{
	size_t used = rows->count * rows->columns + column;

	if (value.bytes.length > 0)
		value.bytes.data = arena_text(&rows->arena, value.bytes);
	else
		value.bytes = SLICE("");
	ARENA_APPEND(&rows->arena, rows->cells, used, value);
}

/* What lies outside the result reads as NULL. */
static const struct store_value *
cell(const struct store_rows *rows, size_t row, size_t column)
{
	static const struct store_value none = { STORE_TYPE_NULL, 0, { "", 0 } };

	if (row >= rows->count || column >= rows->columns)
		return &none;
	return &rows->cells[row * rows->columns + column];
}

int64_t
store_rows_number(const struct store_rows *rows, size_t row, size_t column)
{
	return cell(rows, row, column)->number;
}

const char *
store_rows_text(const struct store_rows *rows, size_t row, size_t column)
{
	return cell(rows, row, column)->bytes.data;
}

struct slice
store_rows_bytes(const struct store_rows *rows, size_t row, size_t column)
{
	return cell(rows, row, column)->bytes;
}

bool
store_rows_null(const struct store_rows *rows, size_t row, size_t column)
{
	return cell(rows, row, column)->type == STORE_TYPE_NULL;
}

void
store_rows_free(struct store_rows *rows)
{
	arena_free(&rows->arena);
	*rows = (struct store_rows){ 0 };
}

int
store_fact_get(struct store *store, const char *name, struct buffer *value)
{
	struct store_rows rows;
	int error =
	    store_query(store, &rows, "SELECT value FROM facts WHERE name = ?", STORE_TEXT(name));

	if (error == 0)
		error = rows.count == 0 ? -ENOENT
		                        : buffer_append_slice(value, store_rows_bytes(&rows, 0, 0));
	store_rows_free(&rows);
	return error;
}

int
store_fact_put(struct store *store, const char *name, struct slice value)
{
	const int result = store_execute(store,
	    "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = "
	    "excluded.value",
	    STORE_TEXT(name), STORE_BYTES(value));

	return result < 0 ? result : 0;
}
