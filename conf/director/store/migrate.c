/* Brings a database's schema up to date. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "conf/director/store/driver.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"

#define LIST_APPLIED "SELECT number FROM migrations"

static const struct migration {
	int64_t number;
	const char *sql;
} migrations[] = {
#define MIGRATION(number, sql) { number, sql },
#include <migrations.h>
};

static bool
has_number(const struct store_rows *rows, int64_t number)
{
	for (size_t i = 0; i < rows->count; i++) {
		if (store_rows_number(rows, i, 0) == number)
			return true;
	}
	return false;
}

static bool
knows_all(const struct store_rows *applied)
{
	size_t known = 0;

	for (size_t i = 0; i < COUNT(migrations); i++)
		known += has_number(applied, migrations[i].number);
	return known == applied->count;
}

/* With the types as this database spells them. */
static int
apply(struct store *store, const struct migration *migration)
{
	struct buffer sql = { 0 };

	for (const char *rest = migration->sql; *rest != '\0';) {
		const size_t length = strspn(rest, WORD_ALPHANUMERIC "_");
		struct slice word = { rest, length > 0 ? length : 1 };

		rest += word.length;
		if (slice_equal(word, SLICE("TEXT")))
			word = slice_of(store->driver->text_type);
		else if (slice_equal(word, SLICE("BLOB")))
			word = slice_of(store->driver->bytes_type);
		buffer_append_slice(&sql, word);
	}
	int result = buffer_append(&sql, "", 1);
	if (result == 0)
		result = store_script(store, sql.storage);
	if (result == 0)
		result = store_execute(store, "INSERT INTO migrations VALUES (?, ?)",
		    STORE_NUMBER(migration->number), STORE_NUMBER(store_now(store)));
	buffer_free(&sql);
	return result < 0 ? result : 0;
}

int
store_apply_migrations(struct store *store, struct store *like)
{
	struct store_rows applied = { 0 }, wanted = { 0 };
	int error = store_script(store,
	    "CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY, applied BIGINT NOT "
	    "NULL)");

	if (error == 0)
		error = store_query(store, &applied, LIST_APPLIED);
	if (error == 0 && like != NULL)
		error = store_query(like, &wanted, LIST_APPLIED);
	if (error == 0 && (!knows_all(&applied) || !knows_all(&wanted)))
		error = -EPROTO;
	for (size_t i = 0; i < COUNT(migrations) && error == 0; i++) {
		const int64_t number = migrations[i].number;

		if (has_number(&applied, number) || (like != NULL && !has_number(&wanted, number)))
			continue;
		if (applied.count > 0)
			log_info("applying the database's migration %d", (int)number);
		error = apply(store, &migrations[i]);
	}
	store_rows_free(&applied);
	store_rows_free(&wanted);
	return error;
}

/*
 * Signals carry consoles, and PostgreSQL lets any role that can connect use any channel. So ours
 * has a name that only those who can read the tables know.
 */
static int
name_channel(struct store *store)
{
	uint64_t random[2];
	char name[sizeof("nova_") + 2 * sizeof(random)];

	if (getrandom(random, sizeof(random), 0) != (ssize_t)sizeof(random))
		log_fatal("cannot get random bytes");
	snprintf(name, sizeof(name), "nova_%016" PRIx64 "%016" PRIx64, random[0], random[1]);

	const int result =
	    store_execute(store, "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) DO NOTHING",
	        STORE_TEXT(STORE_CHANNEL_FACT), STORE_BYTES(slice_of(name)));
	return result < 0 ? result : 0;
}

int
store_migrate(struct store *store)
{
	int error = store_begin_with(store, store->driver->begin_migration, true);

	if (error != 0)
		return error;
	error = store_apply_migrations(store, NULL);
	return store_end(store, error != 0 ? error : name_channel(store));
}
