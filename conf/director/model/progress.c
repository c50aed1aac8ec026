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

/* Revocations wait for the turn to end. */
#define TURN_MS 100
/* A task is looked at less often as it ages, or if it is costly, so stuck ones delay no other. */
#define PAUSE_LEAST_MS 20
#define PAUSE_MOST_MS 2000
#define PAUSE_PER_AGE 16
#define PAUSE_PER_COST 4

typedef int task_hook(struct store *, const struct task_step *, struct task_progress *);

/* A task has two questions for each result: first all those of pods, then those of delivery. */
struct watch {
	const char *id; /* good for one turn */
	uint64_t due;
	size_t settled; /* how many of the first questions need no more asking */
};

struct tally {
	struct store *store;
	struct hash deliveries; /* the answer for each hook and namespace */
	struct arena arena;
	uint32_t percent;
	bool failed;
	char message[512]; /* of the first that failed, or else the first that is not done */
};

/* Of the running tasks, by their ids. */
static struct hash watches;

static int
ask_delivery(struct tally *tally, const struct task_step *step, struct task_progress *progress)
{
	struct {
		task_hook *hook;
		char namespace[NAMESPACE_SIZE];
	} key = { .hook = step->kind->delivered };
	int error = 0;

	snprintf(key.namespace, sizeof(key.namespace), "%s", step->namespace);
	struct task_progress *known = hash_get(&tally->deliveries, &key, sizeof(key));

	if (known == NULL) {
		known = arena_array(&tally->arena, 1, sizeof(*known));
		known->percent = 100;
		error = key.hook(tally->store, step, known);
		arena_index(&tally->deliveries, &key, sizeof(key), known);
	}
	*progress = *known;
	return error;
}

/* Returns its percentage, or a negative errno. */
static int
ask(struct tally *tally, const struct store_object *task, const json_t *result, bool of_pods)
{
	const struct task_step step = {
		.kind = kind_find(document_text(result, "kind")),
		.namespace = document_text(result, "namespace"),
		.name = document_text(result, "name"),
		.generation = json_integer_value(json_object_get(result, "generation")),
		.revision = json_integer_value(json_object_get(task->spec, "revision")),
		.removed = strcmp(document_text(result, "outcome"), "DELETED") == 0,
	};
	struct task_progress progress = { .percent = 100 };

	if (step.kind == NULL || (of_pods ? step.kind->progress : step.kind->delivered) == NULL)
		return 100;
	const int error = of_pods ? step.kind->progress(tally->store, &step, &progress)
	                          : ask_delivery(tally, &step, &progress);
	const bool tells = progress.failed || (progress.percent < 100 && tally->message[0] == '\0');

	if (tells && of_pods)
		snprintf(tally->message, sizeof(tally->message), "%s %.128s: %s", step.kind->name,
		    step.name, progress.message);
	else if (tells)
		snprintf(tally->message, sizeof(tally->message), "%s", progress.message);
	tally->failed = progress.failed;
	return error != 0 ? error : (int)MIN(progress.percent, 100);
}

/* What there was no time to ask counts as not begun. */
static int
measure(const struct store_object *task, struct watch *watch, struct tally *tally)
{
	const json_t *results = json_object_get(task->spec, "results");
	const size_t count = json_array_size(results);
	const uint64_t deadline = clock_ms() + TURN_MS;
	size_t sum = watch->settled * 100;

	for (size_t i = watch->settled; i < 2 * count && !tally->failed && clock_ms() < deadline;
	     i++) {
		const int percent =
		    ask(tally, task, json_array_get(results, i < count ? i : i - count), i < count);

		if (percent < 0)
			return percent;
		watch->settled += percent == 100 && watch->settled == i && !tally->failed;
		sum += (size_t)percent;
	}
	tally->percent = count > 0 ? (uint32_t)(sum / (2 * count)) : 100;
	if (tally->percent < 100 && tally->message[0] == '\0')
		snprintf(tally->message, sizeof(tally->message), "checking its objects");
	return 0;
}

static int
conclude(struct store_object *task, const struct tally *tally, int64_t age)
{
	char message[sizeof(tally->message) + 128];

	if (tally->failed)
		return task_store(tally->store, task, "FAILED", tally->percent, tally->message);
	if (tally->percent == 100)
		return task_store(tally->store, task, "SUCCEEDED", tally->percent, "");
	if (age < (int64_t)director.config.timeouts_task)
		return task_store(tally->store, task, "RUNNING", tally->percent, tally->message);
	snprintf(message, sizeof(message),
	    "not done in time; the change stays, and the director goes on trying: %s",
	    tally->message);
	return task_store(tally->store, task, "FAILED", tally->percent, message);
}

static int
visit(const struct controller_turn *turn, struct watch *watch)
{
	const uint64_t start = clock_ms();
	struct tally tally = { .store = turn->store };
	struct store_object task;
	int error = store_get_uid(turn->store, watch->id, &task);
	const int64_t age = turn->now - json_integer_value(json_object_get(task.spec, "started"));

	if (error == 0 && strcmp(task.owner, TASK_RUNNING) == 0 &&
	    (error = measure(&task, watch, &tally)) == 0)
		error = conclude(&task, &tally, age);
	store_object_free(&task);
	hash_free(&tally.deliveries, NULL);
	arena_free(&tally.arena);
	const uint64_t now = clock_ms();
	const uint64_t pause =
	    MAX((uint64_t)MAX(age, 0) / PAUSE_PER_AGE, (now - start) * PAUSE_PER_COST);

	watch->due = now + MIN(MAX(pause, PAUSE_LEAST_MS), PAUSE_MOST_MS);
	return error == -ENOENT || error == -ESTALE ? 0 : error;
}

static int
compare_watches(const void *one, const void *other)
{
	const uint64_t left = (*(struct watch *const *)one)->due;
	const uint64_t right = (*(struct watch *const *)other)->due;

	return (left > right) - (left < right);
}

/* Forgets the tasks that have ended. New ones, and then the longest overdue, come first. */
static struct watch **
plan(struct store_rows *rows)
{
	struct watch **list = arena_array(&rows->arena, rows->count + 1, sizeof(struct watch *));
	struct hash next = { 0 };

	for (size_t i = 0; i < rows->count; i++) {
		const char *id = store_rows_text(rows, i, 0);

		list[i] = hash_remove(&watches, id, strlen(id));
		if (list[i] == NULL && (list[i] = calloc(1, sizeof(struct watch))) == NULL)
			log_fatal("out of memory");
		list[i]->id = id;
		arena_index(&next, id, strlen(id), list[i]);
	}
	hash_free(&watches, free);
	watches = next;
	qsort(list, rows->count, sizeof(struct watch *), compare_watches);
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
	struct watch **list = plan(&rows);

	for (size_t i = 0; i < rows.count; i++) {
		if ((list[i]->due <= start || turn->everything) &&
		    (i == 0 || clock_ms() - start < TURN_MS)) {
			const int fault = visit(turn, list[i]);

			error = error != 0 ? error : fault;
		}
		const uint64_t now = clock_ms();

		turn->again_ms = MIN(turn->again_ms, list[i]->due > now ? list[i]->due - now : 0);
	}
	store_rows_free(&rows);
	return error;
}
