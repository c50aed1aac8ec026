/* The log of changes to objects. */
#include "conf/director/store/driver.h"

int
store_log_change(struct store *store, const struct store_change *change)
{
	const int result =
	    store_execute(store, "INSERT INTO object_changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
	        STORE_NUMBER(change->revision), STORE_NUMBER(change->event),
	        STORE_TEXT(change->kind), STORE_TEXT(change->namespace), STORE_TEXT(change->name),
	        STORE_TEXT(change->uid), STORE_TEXT(change->owner), STORE_TEXT(change->old_owner));

	store->changed = true;
	return result < 0 ? result : 0;
}

int
store_prune_changes(struct store *store)
{
	const int64_t last = store_number(store,
	    "SELECT revision FROM object_changes ORDER BY revision DESC LIMIT 1 OFFSET ?",
	    (const struct store_value[]){ STORE_NUMBER(STORE_CHANGES_KEPT), STORE_END });

	if (last <= 0)
		return (int)last;
	store_execute(store, "DELETE FROM object_changes WHERE revision <= ?", STORE_NUMBER(last));
	store_execute(store, "UPDATE clock SET horizon = ? WHERE horizon < ?", STORE_NUMBER(last),
	    STORE_NUMBER(last));
	return store->spoiled;
}

static int
read_log(struct store *store, int64_t since, struct store_changes *changes)
{
	struct store_rows *rows = &changes->rows;
	const int64_t horizon = store_number(store, "SELECT horizon FROM clock", NULL);
	const int64_t newest = store_revision(store);

	if (horizon < 0 || newest < 0)
		return store->spoiled;
	changes->revision = newest;
	if (since < horizon || since > newest)
		return -ESTALE;

	const int error = store_query(store, rows,
	    "SELECT revision, event, kind, namespace, name, uid, owner, old_owner"
	    " FROM object_changes WHERE revision > ? ORDER BY revision",
	    STORE_NUMBER(since));
	changes->items = arena_array(&rows->arena, rows->count, sizeof(*changes->items));
	for (size_t i = 0; i < rows->count; i++)
		changes->items[changes->count++] = (struct store_change){
			.revision = store_rows_number(rows, i, 0),
			.event = (enum store_event)store_rows_number(rows, i, 1),
			.kind = store_rows_text(rows, i, 2),
			.namespace = store_rows_text(rows, i, 3),
			.name = store_rows_text(rows, i, 4),
			.uid = store_rows_text(rows, i, 5),
			.owner = store_rows_text(rows, i, 6),
			.old_owner = store_rows_text(rows, i, 7),
		};
	return error;
}

int
store_changes(struct store *store, int64_t since, struct store_changes *changes)
{
	*changes = (struct store_changes){ .revision = since };
	/* Most who ask have seen everything. */
	if (since >= 0 && store_revision(store) == since)
		return 0;

	int error = store_begin_read(store);
	if (error == 0)
		error = store_end(store, read_log(store, since, changes));
	if (error != 0 && error != -ESTALE) {
		store_changes_free(changes);
		changes->revision = since;
	}
	return error;
}

void
store_changes_free(struct store_changes *changes)
{
	store_rows_free(&changes->rows);
	changes->items = NULL;
	changes->count = 0;
}
