/* In the controller: asks each running task's kinds how far it has come. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "conf/director/child/child.h"
#include "conf/director/controller/controller.h"
#include "conf/director/model/steps.h"
#include "conf/director/model/upkeep.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define TURN_MS 100
/* A task is looked at less often as it ages, or if it is costly, so stuck ones delay no other. */
#define PAUSE_LEAST_MS 20
#define PAUSE_MOST_MS 2000
#define PAUSE_PER_AGE 16
#define PAUSE_PER_COST 4

typedef int task_hook(struct store *, const struct task_step *, struct task_progress *);

struct tally {
	struct store *store;
	struct hash asked;
	uint64_t sum, count;
	bool failed;
	char message[512]; /* of the first that failed, or else the first that is not done */
};

/* When each running task is next due, by its id. */
static struct hash schedule;

static int
ask(struct tally *tally, task_hook *hook, const struct task_step *step, bool named)
{
	struct task_progress progress = { .percent = 100 };
	const int error = hook(tally->store, step, &progress);

	if (error != 0)
		return error;
	if (!tally->failed &&
	    (progress.failed || (progress.percent < 100 && tally->sum == tally->count * 100)))
		snprintf(tally->message, sizeof(tally->message), "%s%s%.128s%s%s",
		    named ? step->kind->name : "", named ? " " : "", named ? step->name : "",
		    named ? ": " : "", progress.message);
	tally->failed |= progress.failed;
	tally->sum += MIN(progress.percent, 100);
	tally->count++;
	return 0;
}

static int
ask_delivery(struct tally *tally, const struct task_step *step)
{
	struct {
		task_hook *hook;
		char namespace[NAMESPACE_SIZE];
	} key = { .hook = step->kind->delivered };

	snprintf(key.namespace, sizeof(key.namespace), "%s", step->namespace);
	if (key.hook == NULL || hash_get(&tally->asked, &key, sizeof(key)) != NULL)
		return 0;
	arena_index(&tally->asked, &key, sizeof(key), tally);
	return ask(tally, key.hook, step, false);
}

/* Pods come first, since they have the more telling reasons. */
static int
measure(const struct store_object *task, struct tally *tally)
{
	const json_t *results = json_object_get(task->spec, "results");
	const size_t count = json_array_size(results);
	int error = 0;

	for (size_t i = 0; error == 0 && i < 2 * count; i++) {
		const json_t *result = json_array_get(results, i % count);
		const struct task_step step = {
			.kind = kind_find(document_text(result, "kind")),
			.namespace = document_text(result, "namespace"),
			.name = document_text(result, "name"),
			.generation = json_integer_value(json_object_get(result, "generation")),
			.revision = json_integer_value(json_object_get(task->spec, "revision")),
			.removed = strcmp(document_text(result, "outcome"), "DELETED") == 0,
		};

		if (step.kind != NULL && i >= count)
			error = ask_delivery(tally, &step);
		else if (step.kind != NULL && step.kind->progress != NULL)
			error = ask(tally, step.kind->progress, &step, true);
	}
	hash_free(&tally->asked, NULL);
	return error;
}

static int
advance(struct store *store, struct store_object *task, int64_t age)
{
	struct tally tally = { .store = store };
	char message[sizeof(tally.message) + 128];
	const int error = measure(task, &tally);

	if (error != 0)
		return error;
	const uint32_t percent = tally.count > 0 ? (uint32_t)(tally.sum / tally.count) : 100;

	if (tally.failed)
		return task_store(store, task, "FAILED", percent, tally.message);
	if (percent == 100)
		return task_store(store, task, "SUCCEEDED", percent, "");
	if (age < (int64_t)director.config.timeouts_task)
		return task_store(store, task, "RUNNING", percent, tally.message);
	snprintf(message, sizeof(message),
	    "not done in time; the change stays, and the director goes on trying: %s",
	    tally.message);
	return task_store(store, task, "FAILED", percent, message);
}

static int
visit(const struct controller_turn *turn, const char *id, uint64_t *due)
{
	const uint64_t start = clock_ms();
	struct store_object task;
	int error = store_get_uid(turn->store, id, &task);
	const int64_t age = turn->now - json_integer_value(json_object_get(task.spec, "started"));

	if (error == 0 && strcmp(task.owner, TASK_RUNNING) == 0)
		error = advance(turn->store, &task, age);
	store_object_free(&task);
	const uint64_t now = clock_ms();
	const uint64_t pause =
	    MAX((uint64_t)MAX(age, 0) / PAUSE_PER_AGE, (now - start) * PAUSE_PER_COST);

	*due = now + MIN(MAX(pause, PAUSE_LEAST_MS), PAUSE_MOST_MS);
	return error == -ENOENT || error == -ESTALE ? 0 : error;
}

struct appointment {
	const char *id;
	uint64_t *due;
};

static int
compare_appointments(const void *one, const void *other)
{
	const uint64_t left = *((const struct appointment *)one)->due;
	const uint64_t right = *((const struct appointment *)other)->due;

	return (left > right) - (left < right);
}

/* Forgets the tasks that have ended. New ones, and then the longest overdue, come first. */
static struct appointment *
plan(struct store_rows *rows)
{
	struct appointment *list = arena_array(&rows->arena, rows->count + 1, sizeof(*list));
	struct hash next = { 0 };

	for (size_t i = 0; i < rows->count; i++) {
		const char *id = store_rows_text(rows, i, 0);
		uint64_t *due = hash_remove(&schedule, id, strlen(id));

		if (due == NULL && (due = calloc(1, sizeof(*due))) == NULL)
			log_fatal("out of memory");
		arena_index(&next, id, strlen(id), due);
		list[i] = (struct appointment){ id, due };
	}
	hash_free(&schedule, free);
	schedule = next;
	qsort(list, rows->count, sizeof(*list), compare_appointments);
	return list;
}

int
model_reconcile(struct controller_turn *turn)
{
	const uint64_t start = clock_ms();
	struct store_rows rows;
	int error =
	    store_query(turn->store, &rows, "SELECT uid FROM objects WHERE owner = ? AND kind = ?",
	        STORE_TEXT(TASK_RUNNING), STORE_TEXT(kind_task.name));
	const struct appointment *list = plan(&rows);

	for (size_t i = 0; i < rows.count; i++) {
		if ((*list[i].due <= start || turn->everything) && clock_ms() - start < TURN_MS) {
			const int fault = visit(turn, list[i].id, list[i].due);

			error = error != 0 ? error : fault;
		}
		const uint64_t now = clock_ms();

		turn->again_ms = MIN(turn->again_ms, *list[i].due > now ? *list[i].due - now : 0);
	}
	store_rows_free(&rows);
	return error;
}
