/* Backup and restore: every table that the migrations made, row by row. */
#include "conf/director/store/driver.h"
#include "privsep/log.h"

#define PAGE "64" /* rows; one may hold a whole bundle */

struct table {
	struct buffer columns, select, insert;
};

static const char *
text_of(struct buffer *buffer)
{
	if (buffer->failed || buffer->storage == NULL)
		log_fatal("out of memory");
	return buffer->storage;
}

/* Each name is taken from the new database, so it comes from our own migrations. */
static int
describe(struct store *to, const char *name, struct table *table)
{
	struct store_rows columns;
	const int error = store_query(to, &columns,
	    to->driver == &store_sqlite
	        ? "SELECT name FROM pragma_table_info(?)"
	        : "SELECT column_name FROM information_schema.columns"
	          " WHERE table_schema = current_schema() AND table_name = ?",
	    STORE_TEXT(name));

	if (error != 0)
		return error;
	for (size_t i = 0; i < columns.count; i++)
		buffer_printf(&table->columns, "%s\"%s\"", i > 0 ? ", " : "",
		    store_rows_text(&columns, i, 0));
	buffer_printf(
	    &table->insert, "INSERT INTO \"%s\" (%s) VALUES (", name, text_of(&table->columns));
	for (size_t i = 0; i < columns.count; i++)
		buffer_printf(&table->insert, "?%s", i + 1 < columns.count ? ", " : ")");
	store_rows_free(&columns);
	return 0;
}

static int
insert_rows(struct store *to, const char *sql, const struct store_rows *rows, size_t columns)
{
	struct store_value values[STORE_VALUES_MAX + 1];
	int result = columns <= STORE_VALUES_MAX ? 0 : -E2BIG;

	for (size_t i = 0; i < rows->count && result >= 0; i++) {
		memcpy(values, &rows->cells[i * rows->columns], columns * sizeof(values[0]));
		values[columns] = STORE_END;
		result = store_run(to, NULL, sql, values);
	}
	return result < 0 ? result : 0;
}

/* A page at a time: by row id from SQLite, where that is the last column, or through a cursor. */
static int
copy_rows(struct store *from, struct store *to, const char *name, struct table *table)
{
	const bool by_id = from->driver == &store_sqlite;
	int64_t last = 0;

	buffer_printf(&table->select,
	    by_id ? "SELECT %s, rowid FROM \"%s\" WHERE rowid > ? ORDER BY rowid LIMIT " PAGE
	          : "CLOSE ALL; DECLARE pages CURSOR FOR SELECT %s FROM \"%s\"",
	    text_of(&table->columns), name);

	int error = by_id ? 0 : store_script(from, text_of(&table->select));
	for (bool more = true; more && error == 0;) {
		struct store_rows rows;

		error = by_id
		    ? store_query(from, &rows, text_of(&table->select), STORE_NUMBER(last))
		    : store_query(from, &rows, "FETCH " PAGE " FROM pages");
		more = rows.count > 0;
		if (more) {
			last = store_rows_number(&rows, rows.count - 1, rows.columns - 1);
			error =
			    insert_rows(to, text_of(&table->insert), &rows, rows.columns - by_id);
		}
		store_rows_free(&rows);
	}
	return error;
}

static int
copy_table(struct store *from, struct store *to, const char *name)
{
	struct table table = { 0 };
	struct buffer clear = { 0 };

	/* A migration may have put rows in it. */
	buffer_printf(&clear, "DELETE FROM \"%s\"", name);

	int error = store_script(to, text_of(&clear));
	if (error == 0)
		error = describe(to, name, &table);
	if (error == 0)
		error = copy_rows(from, to, name, &table);
	buffer_free(&clear);
	buffer_free(&table.columns);
	buffer_free(&table.select);
	buffer_free(&table.insert);
	return error;
}

static int
check_ends(struct store *from, struct store *to)
{
	struct store_rows source;
	bool ours = false;
	const int error = store_query(from, &source, from->driver->tables);

	for (size_t i = 0; i < source.count; i++)
		ours |= strcmp(store_rows_text(&source, i, 0), "object_changes") == 0;
	store_rows_free(&source);
	if (error != 0 || !ours)
		return error != 0 ? error : -ENODATA;

	const int empty = store_is_empty(to);
	if (empty == 0)
		return -EEXIST;
	return empty < 0 ? empty : 0;
}

static int
copy_all(struct store *from, struct store *to)
{
	struct store_rows tables = { 0 };
	int error = check_ends(from, to);

	if (error == 0)
		error = store_apply_migrations(to, from);
	if (error == 0)
		error = store_query(to, &tables, to->driver->tables);
	for (size_t i = 0; i < tables.count && error == 0; i++)
		error = copy_table(from, to, store_rows_text(&tables, i, 0));
	store_rows_free(&tables);
	if (error != 0)
		return error;

	/* The original may go on writing. The copy skips past every revision that it could use. */
	const int result = store_execute(to, "UPDATE clock SET revision = ? WHERE revision < ?",
	    STORE_NUMBER(store_now(to)), STORE_NUMBER(store_now(to)));
	return result < 0 ? result : store_script(to, "UPDATE clock SET horizon = revision");
}

int
store_copy(struct store *from, struct store *to)
{
	int error = store_begin_read(from);

	if (error != 0)
		return error;
	error = store_begin_with(to, to->driver->begin_migration, true);
	if (error == 0)
		error = store_end(to, copy_all(from, to));
	store_rollback(from);
	return error;
}
