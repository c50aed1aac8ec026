/*
 * In the controller: removes what has been kept long enough, or has too many newer ones beside it.
 * It searches before it takes the writers' lock, and removes a little at a time.
 */
#include <sys/param.h>

#include "conf/director/child/child.h"
#include "conf/director/controller/controller.h"
#include "conf/director/model/steps.h"
#include "conf/director/model/upkeep.h"

#define PRUNE_EVERY_MS 60000
#define PRUNE_STEP 500

/* "find" takes a time, a count if "counted", and a limit. "remove" takes each row. */
struct heap {
	const char *find, *remove; /* tasks have none, being objects */
	const uint64_t *keep;      /* for how long; NULL for no time at all */
	bool counted;
};

static const struct heap heaps[] = {
	{ "SELECT namespace, name FROM (SELECT namespace, name, updated, "
	  "ROW_NUMBER() OVER (PARTITION BY namespace ORDER BY revision DESC) AS place "
	  "FROM objects WHERE owner = '" TASK_ENDED "' AND kind = 'Task') AS ended "
	  "WHERE updated <= ? OR place > ? LIMIT ?",
	    NULL, &director.config.keep_tasks, true },
	{ "SELECT subject, client_token FROM (SELECT subject, client_token, created, "
	  "ROW_NUMBER() OVER (PARTITION BY subject ORDER BY created DESC) AS place "
	  "FROM replays) AS answers WHERE created <= ? OR place > ? LIMIT ?",
	    "DELETE FROM replays WHERE subject = ? AND client_token = ?",
	    &director.config.keep_tasks, true },
	/* By age alone, so that nobody can flush a record by making more. */
	{ "SELECT namespace, name FROM records WHERE created <= ? LIMIT ?",
	    "DELETE FROM records WHERE namespace = ? AND name = ?", &director.config.keep_records,
	    false },
	{ "SELECT subject, id FROM tokens WHERE expires <= ? LIMIT ?",
	    "DELETE FROM tokens WHERE subject = ? AND id = ?", NULL, false },
};

static int
remove_rows(struct store *store, const struct heap *heap, const struct store_rows *rows)
{
	int error = store_begin(store);

	if (error != 0)
		return error;
	for (size_t i = 0; error == 0 && i < rows->count; i++) {
		const char *first = store_rows_text(rows, i, 0),
		           *second = store_rows_text(rows, i, 1);
		const int result = heap->remove != NULL
		    ? store_execute(store, heap->remove, STORE_TEXT(first), STORE_TEXT(second))
		    : store_delete(store, kind_task.name, first, second);

		error = result < 0 && result != -ENOENT ? result : 0;
	}
	return store_end(store, error);
}

static int
prune(struct controller_turn *turn, const struct heap *heap, bool *unfinished)
{
	const struct store_value limit = STORE_NUMBER(PRUNE_STEP);
	struct store_rows rows;
	int error = store_query(turn->store, &rows, heap->find,
	    STORE_NUMBER(turn->now - (heap->keep != NULL ? (int64_t)*heap->keep : 0)),
	    heap->counted ? STORE_NUMBER(director.config.limits_objects) : limit,
	    heap->counted ? limit : STORE_END);

	if (error == 0 && rows.count > 0)
		error = remove_rows(turn->store, heap, &rows);
	*unfinished |= rows.count == PRUNE_STEP;
	store_rows_free(&rows);
	return error;
}

int
model_prune(struct controller_turn *turn)
{
	static int64_t last;
	const uint64_t briefest = MIN(director.config.keep_tasks, director.config.keep_records);
	bool unfinished = false;
	int error = 0;

	if (!turn->everything && turn->now >= last &&
	    turn->now - last < (int64_t)MIN(PRUNE_EVERY_MS, briefest))
		return 0;
	for (size_t i = 0; error == 0 && i < COUNT(heaps); i++)
		error = prune(turn, &heaps[i], &unfinished);
	last = unfinished ? 0 : turn->now;
	if (unfinished)
		turn->again_ms = 0;
	return error;
}
