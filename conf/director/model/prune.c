/* In the controller: removes what has been kept long enough, a little at a time. */
#include <sys/param.h>

#include "conf/director/child/child.h"
#include "conf/director/controller/controller.h"
#include "conf/director/model/steps.h"
#include "conf/director/model/upkeep.h"

#define PRUNE_EVERY_MS 60000
#define PRUNE_STEP 200

/* Each of these returns how many it removed. */

static int
prune_tasks(struct store *store, int64_t before)
{
	struct store_rows rows;
	int error = store_query(store, &rows,
	    "SELECT namespace, name FROM objects WHERE owner = ? AND kind = ? AND updated < ? "
	    "LIMIT ?",
	    STORE_TEXT(TASK_ENDED), STORE_TEXT(kind_task.name), STORE_NUMBER(before),
	    STORE_NUMBER(PRUNE_STEP));
	const int count = (int)rows.count;

	for (size_t i = 0; error == 0 && i < rows.count; i++)
		error = store_delete(store, kind_task.name, store_rows_text(&rows, i, 0),
		    store_rows_text(&rows, i, 1));
	store_rows_free(&rows);
	return error != 0 ? error : count;
}

static int
prune_rows(struct store *store, const char *sql, int64_t before)
{
	return store_execute(store, sql, STORE_NUMBER(before), STORE_NUMBER(PRUNE_STEP));
}

int
model_prune(struct controller_turn *turn)
{
	static int64_t last;
	const int64_t tasks = (int64_t)director.config.keep_tasks;
	const int64_t records = (int64_t)director.config.keep_records;
	struct store *store = turn->store;

	if (!turn->everything && turn->now >= last &&
	    turn->now - last < MIN(PRUNE_EVERY_MS, MIN(tasks, records)))
		return 0;
	int error = store_begin(store);

	if (error != 0)
		return error;
	const int counts[] = {
		prune_tasks(store, turn->now - tasks),
		prune_rows(store,
		    "DELETE FROM replays WHERE (subject, client_token) IN "
		    "(SELECT subject, client_token FROM replays WHERE created < ? LIMIT ?)",
		    turn->now - tasks),
		prune_rows(store,
		    "DELETE FROM records WHERE (namespace, name) IN "
		    "(SELECT namespace, name FROM records WHERE created < ? LIMIT ?)",
		    turn->now - records),
		prune_rows(store,
		    "DELETE FROM tokens WHERE id IN (SELECT id FROM tokens WHERE expires <= ? "
		    "LIMIT "
		    "?)",
		    turn->now),
	};

	last = turn->now;
	for (size_t i = 0; i < COUNT(counts); i++) {
		error = MIN(error, counts[i]);
		if (counts[i] == PRUNE_STEP) {
			last = 0;
			turn->again_ms = 0;
		}
	}
	return store_end(store, error);
}
