#include <stdio.h>

#include "conf/director/child/child.h"
#include "conf/director/ledger/ledger.h"

#define CARRIED_MAX 256 /* projects in one turn */

struct entry {
	int64_t day, since;
	int64_t rates[LEDGER_METERS], totals[LEDGER_METERS];
};

char *
ledger_date(int64_t day, char date[LEDGER_DATE_SIZE])
{
	char text[MODEL_TIME_SIZE];

	snprintf(date, LEDGER_DATE_SIZE, "%.10s", model_time(day * LEDGER_DAY_MS, text));
	return date;
}

/* A project with none gets an idle one. */
static int
read_newest(struct store *store, const char *project, struct entry *entry)
{
	struct store_rows rows;
	const int error = store_query(store, &rows,
	    "SELECT day, since, pods, vcpu, memory, pod_ms, vcpu_ms, memory_ms FROM ledger"
	    " WHERE project = ? ORDER BY day DESC LIMIT 1",
	    STORE_TEXT(project));

	*entry = (struct entry){ 0 };
	if (error == 0 && rows.count > 0) {
		entry->day = store_rows_number(&rows, 0, 0);
		entry->since = store_rows_number(&rows, 0, 1);
		for (size_t i = 0; i < LEDGER_METERS; i++) {
			entry->rates[i] = store_rows_number(&rows, 0, 2 + i);
			entry->totals[i] = store_rows_number(&rows, 0, 2 + LEDGER_METERS + i);
		}
	}
	store_rows_free(&rows);
	return error;
}

static int
write_entry(struct store *store, const char *namespace, const char *project,
    const struct entry *entry, const int64_t rates[LEDGER_METERS])
{
	char date[LEDGER_DATE_SIZE];
	const int result = store_execute(store,
	    "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
	    " ON CONFLICT (project, day) DO UPDATE SET since = excluded.since, pods = "
	    "excluded.pods,"
	    " vcpu = excluded.vcpu, memory = excluded.memory, pod_ms = excluded.pod_ms,"
	    " vcpu_ms = excluded.vcpu_ms, memory_ms = excluded.memory_ms",
	    STORE_TEXT(namespace), STORE_TEXT(ledger_date(entry->day, date)), STORE_TEXT(namespace),
	    STORE_TEXT(project), STORE_NUMBER(entry->day), STORE_NUMBER(entry->since),
	    STORE_NUMBER(rates[LEDGER_PODS]), STORE_NUMBER(rates[LEDGER_VCPU]),
	    STORE_NUMBER(rates[LEDGER_MEMORY]), STORE_NUMBER(entry->totals[LEDGER_PODS]),
	    STORE_NUMBER(entry->totals[LEDGER_VCPU]), STORE_NUMBER(entry->totals[LEDGER_MEMORY]));

	return result < 0 ? result : 0;
}

/* A clock that was set back stands still here until it has caught up. */
static void
accrue(struct entry *entry, int64_t until)
{
	if (until <= entry->since)
		return;
	for (size_t i = 0; i < LEDGER_METERS; i++)
		entry->totals[i] += entry->rates[i] * (until - entry->since);
	entry->since = until;
}

int
ledger_adjust(struct store *store, const char *namespace, const char *project, int64_t now,
    const int64_t change[LEDGER_METERS])
{
	static const int64_t idle[LEDGER_METERS];
	const int64_t today = now / LEDGER_DAY_MS;
	struct entry entry;
	int error = read_newest(store, project, &entry);

	if (entry.rates[LEDGER_PODS] == 0 && entry.day < today)
		entry = (struct entry){ .day = today, .since = now };
	for (; entry.day < today && error == 0; entry.day++) {
		accrue(&entry, (entry.day + 1) * LEDGER_DAY_MS);
		error = write_entry(store, namespace, project, &entry, idle);
		memset(entry.totals, 0, sizeof(entry.totals));
	}
	accrue(&entry, now);
	for (size_t i = 0; i < LEDGER_METERS; i++)
		entry.rates[i] += change[i];
	return error != 0 ? error : write_entry(store, namespace, project, &entry, entry.rates);
}

/* Returns how many projects it has brought into this day. */
static int
carry_over(struct store *store, int64_t now)
{
	static const int64_t none[LEDGER_METERS];
	struct store_rows rows;
	int error = store_query(store, &rows,
	    "SELECT origin, project FROM ledger WHERE pods > 0 AND day < ? LIMIT ?",
	    STORE_NUMBER(now / LEDGER_DAY_MS), STORE_NUMBER(CARRIED_MAX));
	const int count = (int)rows.count;

	for (size_t i = 0; i < rows.count && error == 0; i++)
		error = ledger_adjust(
		    store, store_rows_text(&rows, i, 0), store_rows_text(&rows, i, 1), now, none);
	store_rows_free(&rows);
	return error != 0 ? error : count;
}

static int
tidy(struct store *store, int64_t today)
{
	const int result = store_execute(store,
	    "UPDATE ledger SET namespace = '', name = origin || '/' || name || '/' || project"
	    " WHERE namespace <> '' AND NOT EXISTS (SELECT 1 FROM objects WHERE uid = "
	    "ledger.project)");

	return result < 0 ? result
	                  : store_execute(store, "DELETE FROM ledger WHERE pods = 0 AND day < ?",
	                        STORE_NUMBER(today - director.config.ledger_days));
}

static bool
has_lost_project(const struct controller_turn *turn)
{
	for (size_t i = 0; i < turn->change_count; i++) {
		if (turn->changes[i].event == STORE_DELETED &&
		    strcmp(turn->changes[i].kind, kind_project.name) == 0)
			return true;
	}
	return false;
}

int
ledger_reconcile(struct controller_turn *turn)
{
	static int64_t done;
	const int64_t today = turn->now / LEDGER_DAY_MS;

	if (done == today && !turn->everything && !has_lost_project(turn))
		return 0;
	int result = store_begin(turn->store);

	if (result != 0)
		return result;
	const int carried = carry_over(turn->store, turn->now);

	result = carried < 0 ? carried : tidy(turn->store, today);
	result = store_end(turn->store, result < 0 ? result : 0);
	done = result == 0 && carried < CARRIED_MAX ? today : 0;
	if (carried == CARRIED_MAX)
		turn->again_ms = 0;
	return result;
}
