/* Transactions, and the clock that puts writers in order. */
#include "conf/director/store/driver.h"
#include "privsep/log.h"

#define PRUNE_EVERY 1024 /* revisions */

bool
store_is_writing(const struct store *store)
{
	return store->depth > 0 && store->levels[store->depth - 1].writes;
}

static void
push_level(struct store *store, bool writes)
{
	store->levels[store->depth++] = (struct store_level){ .writes = writes,
		.changed = store->changed,
		.revision = store->revision,
		.outbox_length = buffer_length(&store->outbox) };
}

int
store_begin_with(struct store *store, const char *sql, bool writes)
{
	store->changed = false;
	store->revision = store->now = 0;
	push_level(store, writes);

	const int error = store_script(store, sql);
	if (error != 0)
		store_rollback(store);
	return error;
}

static int
begin_inner(struct store *store, bool writes)
{
	if (store->depth == STORE_DEPTH_MAX || (writes && !store_is_writing(store))) {
		log_warn("a transaction is nested too deeply, or writes within one that reads");
		return store->spoiled = -EIO;
	}
	const int error = writes ? store_script(store, "SAVEPOINT inner_level") : store->spoiled;
	if (error == 0)
		push_level(store, writes);
	return error;
}

int
store_begin(struct store *store)
{
	if (store->depth > 0)
		return begin_inner(store, true);

	const int error = store_begin_with(store, store->driver->begin, true);
	if (error != 0)
		return error;
	const int64_t revision = store_number(store, store->driver->take_clock, NULL);
	if (revision < 0) {
		store_rollback(store);
		return (int)revision;
	}
	store->revision = store->levels[0].revision = revision;
	return 0;
}

int
store_begin_read(struct store *store)
{
	if (store->depth > 0)
		return begin_inner(store, false);
	return store_begin_with(store, store->driver->begin_read, false);
}

/* A failure here has spoiled the transaction, which is how the commit learns of it. */
static void
finish_writing(struct store *store)
{
	const int64_t first = store->levels[0].revision;

	if (store->revision != first)
		store_execute(
		    store, "UPDATE clock SET revision = ?", STORE_NUMBER(store->revision));
	if (store->revision / PRUNE_EVERY != first / PRUNE_EVERY)
		store_prune_changes(store);
	if (store->changed)
		store_signal(store, STORE_CHANGED, SLICE(""));
	/* They then share the commit's fate, even if this process dies. */
	if (store->driver->notify != NULL)
		store_send_signals(store);
}

int
store_commit(struct store *store)
{
	const bool writes = store_is_writing(store);
	int error = store->spoiled;

	if (store->depth == 1 && writes)
		finish_writing(store);
	if (store->depth == 1 || writes)
		error = store_script(store, store->depth == 1 ? "COMMIT" : "RELEASE inner_level");
	if (error != 0) {
		store_rollback(store);
		return error;
	}
	if (store->depth > 0 && --store->depth == 0)
		store_send_signals(store);
	return 0;
}

void
store_rollback(struct store *store)
{
	if (store->depth == 0)
		return;

	const struct store_level *level = &store->levels[--store->depth];
	if (store->depth == 0) {
		store->spoiled = 0;
		buffer_free(&store->outbox);
		if (store_script(store, "ROLLBACK") != 0)
			store_lose(store, "a transaction could not be rolled back");
		return;
	}
	if (level->writes)
		store_script(store, "ROLLBACK TO inner_level; RELEASE inner_level");
	store->changed = level->changed;
	store->revision = level->revision;
	store->outbox.end = store->outbox.start + (uint32_t)level->outbox_length;
}

int
store_end(struct store *store, int error)
{
	if (error == 0)
		return store_commit(store);
	store_rollback(store);
	return error;
}

int64_t
store_now(struct store *store)
{
	if (store->depth == 0 || store->now <= 0)
		store->now = store_number(store, store->driver->now, NULL);
	return store->now > 0 ? store->now : 0;
}

int64_t
store_revision(struct store *store)
{
	if (store->depth > 0 && store->levels[0].writes)
		return store->spoiled != 0 ? store->spoiled : store->revision;
	return store_number(store, "SELECT revision FROM clock", NULL);
}

int64_t
store_next_revision(struct store *store)
{
	if (!store_is_writing(store)) {
		log_warn("a revision was asked for outside a transaction that writes");
		return -EIO;
	}
	return store->spoiled != 0 ? store->spoiled : ++store->revision;
}
