/* Which nodes are present, and the sweep for those that have gone silent. */
#include "conf/director/controller/controller.h"
#include "conf/director/hub/member.h"
#include "privsep/log.h"

#define KEPT_MS 3600000 /* a removed directive, and a deleted node's lease */
#define PRUNE_MS 60000
#define SWEEPS_PER_LEASE 8
#define COLUMNS "SELECT name, session, heard, lease_end, barred FROM nodes"
#define SILENT "SELECT name FROM nodes WHERE session <> '' AND heard < ? LIMIT 256"
#define ORPHANED " WHERE node NOT IN (SELECT name FROM objects WHERE kind = '" KIND_NODE "')"

int
presence_each(struct store *store, const char *node, presence_visitor *visit, void *context)
{
	/* The time comes first, so that outside a transaction it errs on the side of the lease. */
	const int64_t now = store_now(store);
	struct store_rows rows;

	if (now == 0)
		return -ENOTCONN;
	int result = node != NULL
	    ? store_query(store, &rows, COLUMNS " WHERE name = ?", STORE_TEXT(node))
	    : store_query(store, &rows, COLUMNS " WHERE key <> '' ORDER BY name");

	for (size_t i = 0; result == 0 && i < rows.count; i++) {
		struct presence presence = {
			.node = store_rows_text(&rows, i, 0),
			.silent_ms = now - store_rows_number(&rows, i, 2),
			.overdue_ms = now - store_rows_number(&rows, i, 3),
			.barred = store_rows_number(&rows, i, 4) > now,
		};

		presence.connected = store_rows_text(&rows, i, 1)[0] != '\0' &&
		    presence.silent_ms <= (int64_t)member_lease_ms();
		result = visit(&presence, context);
	}
	store_rows_free(&rows);
	return result;
}

/* Returns how many there are, or a negative errno. */
static int
find_silent(struct store *store, bool ending)
{
	struct store_rows rows;
	int error = store_query(
	    store, &rows, SILENT, STORE_NUMBER(store_now(store) - (int64_t)member_lease_ms()));
	const int count = (int)rows.count;

	for (size_t i = 0; ending && error == 0 && i < rows.count; i++) {
		log_warn("node %s has fallen silent", store_rows_text(&rows, i, 0));
		error = member_end_session(store, store_rows_text(&rows, i, 0), NULL);
	}
	store_rows_free(&rows);
	return error != 0 ? error : count;
}

/* The controller may have written to a node just after its deletion. */
static int
prune(struct store *store, int64_t now)
{
	int error = store_begin(store);

	if (error != 0)
		return error;
	/* After a long outage, placement may have yet to hear that a pod has ended. */
	store_execute(store,
	    "DELETE FROM directives WHERE removed > 0 AND removed < ? AND NOT EXISTS ("
	    "SELECT 1 FROM objects WHERE objects.kind = 'Pod' AND "
	    "objects.owner = directives.node AND objects.name = directives.name)",
	    STORE_NUMBER(now - KEPT_MS));
	store_execute(store, "DELETE FROM nodes WHERE key = '' AND lease_end < ?",
	    STORE_NUMBER(now - KEPT_MS));
	if (store_execute(store, "DELETE FROM directives" ORPHANED) > 0)
		store_execute(store, "DELETE FROM directive_bodies" ORPHANED);
	return store_commit(store);
}

/* A director that is killed cannot say that its sessions have ended. */
int
presence_reconcile(struct controller_turn *turn)
{
	static int64_t swept, pruned;
	const int64_t period = (int64_t)member_lease_ms() / SWEEPS_PER_LEASE;
	int error = 0;

	if (turn->everything || turn->now < swept || turn->now >= swept + period) {
		swept = turn->now;
		if ((error = find_silent(turn->store, false)) > 0 &&
		    (error = store_begin(turn->store)) == 0) {
			const int count = find_silent(turn->store, true);

			error = store_end(turn->store, count < 0 ? count : 0);
			swept = 0; /* there may be more */
		}
	}
	if (error == 0 && (turn->everything || turn->now >= pruned + PRUNE_MS)) {
		pruned = turn->now;
		error = prune(turn->store, turn->now);
	}
	if (turn->again_ms > (uint64_t)period)
		turn->again_ms = (uint64_t)period;
	return error;
}
