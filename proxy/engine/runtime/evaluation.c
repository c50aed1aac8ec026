#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/runtime/defer.h"
#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/hash.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/watchdog.h"
#include "proxy/child/backoff.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/evaluation.h"
#include "proxy/engine/runtime/feeds.h"

#define FIRST_WAIT_MS 10000
#define TURN_MS 10     /* of evaluating, before the loop gets a turn */
#define PUBLISH_MS 100 /* at least, between sets: every child reads each whole */
#define RETRY_MS 1000  /* after a set could not be published */
#define NEVER UINT64_MAX

/* The schedule of one policy. */
struct task {
	struct feeds feeds;
	uint64_t due, backoff;
	uint64_t time;        /* as evaluation_time() */
	bool fetches;         /* it was loaded without all its values */
	struct buffer logged; /* its faults, as the log last had them */
};

static struct {
	struct policy *policy;
	struct runtime_program *program;
	struct task *tasks;
	size_t count, next;
	struct hash delaying; /* the names of those that enforce, and have not had their replies */
	size_t unheard;       /* how many have not, in either mode */
	uint64_t wait_end;    /* for those; 0 once it has come */
	bool changed, heard;  /* since the set that was published */
	uint64_t publish_due, serial;
} present;

static bool is_first_load;
static uint64_t evaluations[2]; /* those with a fault, then the rest */

const struct runtime_facts *
evaluation_facts(size_t index)
{
	return runtime_program_facts(present.program, index);
}

uint64_t
evaluation_time(size_t index)
{
	return index < present.count ? present.tasks[index].time : 0;
}

static size_t
count_faults(const struct runtime_facts *facts, enum runtime_fault_kind kind)
{
	size_t count = 0;

	for (size_t i = 0; i < BEHAVIORS; i++)
		count += facts->totals[i][kind];
	return count;
}

static void
report_faults(const struct runtime_facts *facts, struct report *report)
{
	size_t total = 0;

	for (size_t i = 0; i < facts->fault_count; i++)
		report_warning(report, facts->faults[i].place, "RuntimePolicy \"%s\": %s: %s",
		    facts->name, facts->faults[i].field, facts->faults[i].text);
	for (enum runtime_fault_kind kind = 0; kind < RUNTIME_FAULT_KINDS; kind++)
		total += count_faults(facts, kind);
	if (total > facts->fault_count)
		report_warning(report, (struct place){ 0 }, "RuntimePolicy \"%s\": and %zu more",
		    facts->name, total - facts->fault_count);
}

int
evaluation_prepare(struct ruleset *ruleset, struct runtime_program **program, struct report *report)
{
	const struct runtime_set *earlier = engine.ruleset != NULL ? engine.ruleset->runtime : NULL;
	const struct runtime_facts *facts;
	const int error = runtime_compile(ruleset->policy, earlier, program, report);

	if (error != 0)
		return error;
	for (size_t i = 0; runtime_program_facts(*program, i) != NULL; i++) {
		runtime_evaluate(*program, i, NULL);
		watchdog_feed();
	}
	runtime_set_free(ruleset->runtime);
	ruleset->runtime = runtime_program_set(*program);
	is_first_load = engine.ruleset == NULL;
	for (size_t i = 0; (facts = runtime_program_facts(*program, i)) != NULL; i++) {
		if (!facts->waiting)
			report_faults(facts, report);
		else if (!is_first_load)
			runtime_set_defer(ruleset->runtime, i, earlier);
	}
	return 0;
}

/* Each change of its faults is logged once, however often it is evaluated. */
static void
note_faults(struct task *task, const struct runtime_facts *facts, bool quietly)
{
	struct report report = { 0 };

	report_faults(facts, &report);
	const struct slice lines = buffer_slice(&report.lines);

	if (!quietly && !slice_equal(lines, buffer_slice(&task->logged))) {
		file_write(STDERR_FILENO, lines);
		if (lines.length == 0)
			log_info("RuntimePolicy \"%s\" has all its values again", facts->name);
	}
	buffer_free(&task->logged);
	engine_require(buffer_append_slice(&task->logged, lines));
	report_free(&report);
}

/* After an evaluation that waited for nothing. */
static void
conclude(struct task *task, const struct runtime_facts *facts)
{
	const bool retries = task->feeds.count > 0 && count_faults(facts, RUNTIME_FAILED) > 0;
	uint64_t wait = facts->interval_ms != 0 ? facts->interval_ms : NEVER;

	if (retries) {
		const uint64_t sooner = backoff_next(&task->backoff);

		wait = sooner < wait ? sooner : wait;
	} else {
		task->backoff = 0;
	}
	task->due = wait != NEVER ? clock_ms() + wait : NEVER;
	task->time = (uint64_t)time(NULL);
	evaluations[facts->fault_count == 0]++;
	feeds_clear(&task->feeds);
}

static void
forget(void)
{
	for (size_t i = 0; i < present.count; i++) {
		feeds_clear(&present.tasks[i].feeds);
		buffer_free(&present.tasks[i].logged);
	}
	free(present.tasks);
	hash_free(&present.delaying, NULL);
	runtime_program_free(present.program);
	policy_free(present.policy);
	memset(&present, 0, sizeof(present));
}

void
evaluation_begin(struct ruleset *ruleset, struct runtime_program *program)
{
	forget();
	if (program == NULL)
		return;
	present.program = program;
	present.policy = ruleset->policy;
	ruleset->policy = NULL;
	while (evaluation_facts(present.count) != NULL)
		present.count++;
	present.tasks = engine_allocate((present.count + 1) * sizeof(*present.tasks));
	present.wait_end = clock_ms() + FIRST_WAIT_MS;
	engine_review_soon();
	for (size_t i = 0; i < present.count; i++) {
		const struct runtime_facts *facts = evaluation_facts(i);
		struct task *task = &present.tasks[i];

		task->fetches = facts->waiting;
		present.unheard += facts->waiting;
		if (facts->waiting && facts->enforce)
			engine_require(
			    hash_put(&present.delaying, facts->name, strlen(facts->name), task));
		if (!facts->waiting) {
			note_faults(task, facts, true);
			conclude(task, facts);
		}
	}
}

static enum runtime_fetched
fetch(void *context, size_t index, const char *url, struct runtime_response *response)
{
	return feeds_get(&present.tasks[index].feeds, url, response);
}

static void
end_deferral(void)
{
	present.changed = present.heard = true;
	present.publish_due = 0;
}

static void
evaluate(size_t index)
{
	static const struct runtime_fetcher fetcher = { fetch, NULL };
	struct task *task = &present.tasks[index];

	present.changed |= runtime_evaluate(present.program, index, &fetcher);
	const struct runtime_facts *facts = evaluation_facts(index);

	if (facts->waiting)
		return;
	if (task->time == 0) {
		hash_remove(&present.delaying, facts->name, strlen(facts->name));
		present.unheard--;
		end_deferral();
	}
	note_faults(task, facts, false);
	conclude(task, facts);
	engine_reached(task->due);
}

static void
publish(void)
{
	struct runtime_set *set = runtime_program_set(present.program);

	for (size_t i = 0; !is_first_load && present.wait_end != 0 && i < present.count; i++) {
		if (present.tasks[i].time == 0)
			runtime_set_defer(set, i, engine.ruleset->runtime);
	}
	const int error = engine_enforce_runtime(set);

	runtime_set_free(set);
	present.changed = error != 0;
	present.publish_due = clock_ms() + (error != 0 ? RETRY_MS : PUBLISH_MS);
	if (error != 0) {
		log_warn("cannot publish the runtime policies' new values: %s", strerror(-error));
		engine_reached(present.publish_due);
	} else if (present.heard) {
		present.heard = false;
		present.serial = publish_latest();
	}
}

uint64_t
evaluation_serial(void)
{
	return present.serial;
}

void
evaluation_review(void)
{
	const uint64_t turn_end = clock_ms() + TURN_MS;

	if (child.retiring || engine.stop != 0)
		return;
	/* In rotation, so that none is starved by those before it. */
	for (size_t left = present.count; left > 0; left--) {
		const size_t index = present.next;
		const struct task *task = &present.tasks[index];

		present.next = (index + 1) % present.count;
		if (task->feeds.awaited > 0 || !engine_reached(task->due))
			continue;
		evaluate(index);
		if (clock_ms() >= turn_end) {
			engine_review_soon();
			break;
		}
	}
	if (evaluation_is_awaited() && engine_reached(present.wait_end)) {
		present.wait_end = 0;
		end_deferral();
	}
	if (present.changed && engine_reached(present.publish_due))
		publish();
}

bool
evaluation_is_awaited(void)
{
	return present.unheard > 0 && present.wait_end != 0;
}

bool
evaluation_is_starting(void)
{
	return is_first_load && evaluation_is_awaited();
}

bool
evaluation_delays(const struct runtime_rules *rules)
{
	if (rules == NULL || !evaluation_is_awaited())
		return false;
	for (size_t i = 0; i < rules->count; i++) {
		const char *name = rules->policies[i]->name;

		if (hash_get(&present.delaying, name, strlen(name)) != NULL)
			return true;
	}
	return false;
}

void
evaluation_report_fetches(struct report *report)
{
	for (size_t i = 0; i < present.count; i++) {
		if (present.tasks[i].time == 0)
			report_warning(report, (struct place){ 0 },
			    "RuntimePolicy \"%s\" is still waiting for http.get",
			    evaluation_facts(i)->name);
		else if (present.tasks[i].fetches)
			report_faults(evaluation_facts(i), report);
	}
}

void
evaluation_render_metrics(struct buffer *text)
{
	static const char *const results[] = { "faulty", "ok" };

	metrics_render_head(text, "nova_runtime_evaluations_total", "counter",
	    "Evaluations of a runtime policy, by result.");
	for (size_t i = 0; i < COUNT(results); i++)
		buffer_printf(text, "nova_runtime_evaluations_total{result=\"%s\"} %" PRIu64 "\n",
		    results[i], evaluations[i]);
}
