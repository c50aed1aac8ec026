/*
 * The kind Task: what one apply or delete did, and how far it has come. Its id is its name and its
 * uid. The spec holds what was done, and the status its state.
 */
#include <stdio.h>

#include "conf/director/model/steps.h"

#define RUNNING_MAX 1000 /* in an organisation, beside one in each of its projects */

static const char *const outcomes[] = {
	[EDIT_UNCHANGED] = "UNCHANGED",
	[EDIT_CREATED] = "CREATED",
	[EDIT_UPDATED] = "UPDATED",
	[EDIT_DELETED] = "DELETED",
};

static json_t *
describe(const struct store_object *task)
{
	const char *change = document_text(task->spec, "change");
	char created[MODEL_TIME_SIZE];

	return document_built(json_pack("{ss ss sI ss ss ss ss so? sO? sO?}", "id", task->name,
	    "state", document_text(task->status, "state"), "progress",
	    json_integer_value(json_object_get(task->status, "progress")), "message",
	    document_text(task->status, "message"), "namespace", task->namespace, "subject",
	    document_text(task->spec, "subject"), "createdAt", model_time(task->created, created),
	    "change", change[0] != '\0' ? json_pack("{ss}", "id", change) : NULL, "warnings",
	    json_object_get(task->spec, "warnings"), "results",
	    json_object_get(task->spec, "results")));
}

static void
set_state(struct store_object *task, const char *state, uint32_t percent, const char *message)
{
	const bool ended = strcmp(state, "SUCCEEDED") == 0 || strcmp(state, "FAILED") == 0;

	snprintf(task->owner, sizeof(task->owner), "%s",
	    ended                               ? TASK_ENDED
	        : strcmp(state, "RUNNING") == 0 ? TASK_RUNNING
	                                        : TASK_HELD);
	json_object_update_new(task->status,
	    document_built(json_pack("{ss si so}", "state", state, "progress", (int)percent,
	        "message", document_string(message))));
}

int
task_store(struct store *store, struct store_object *task, const char *state, uint32_t percent,
    const char *message)
{
	set_state(task, state, percent, message);
	return store_put(store, task);
}

static json_t *
list_warnings(struct report *report)
{
	json_t *warnings = document_built(json_array());

	report_sort(report);
	for (struct slice rest = buffer_slice(&report->lines); rest.length > 0;) {
		char *end = memchr(rest.data, '\n', rest.length);

		if (end == NULL)
			break;
		*end = '\0';
		json_array_append_new(warnings, document_string(rest.data));
		rest = slice_after(rest, (size_t)(end - rest.data) + 1);
	}
	return warnings;
}

static json_t *
list_results(const struct batch *batch)
{
	json_t *results = document_built(json_array());

	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];
		const bool held = batch->change != NULL && edit->outcome != EDIT_UNCHANGED;

		if (!edit->missing)
			json_array_append_new(results,
			    document_built(json_pack("{ss ss ss sI ss}", "kind", edit->kind->name,
			        "namespace", edit->namespace, "name", edit->name, "generation",
			        (json_int_t)edit->generation, "outcome",
			        held ? "HELD" : outcomes[edit->outcome])));
	}
	return results;
}

/* An organisation's hook has something to wait for only while it is suspended. */
static bool
must_wait(const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->kind == &kind_organization
		        ? strcmp(document_text(edit->status, "phase"), PHASE_SUSPENDED) == 0
		        : edit->kind->delivered != NULL || edit->kind->progress != NULL)
			return true;
	}
	return false;
}

static void
fill(struct batch *batch, int64_t revision, struct store_object *task)
{
	json_object_update_new(task->spec,
	    document_built(json_pack("{ss so so sI sI ss*}", "subject",
	        batch->call->caller->subject, "results", list_results(batch), "warnings",
	        list_warnings(&batch->report), "revision", (json_int_t)revision, "started",
	        (json_int_t)store_now(batch->call->store), "change",
	        batch->order.dry_run ? NULL : batch->change)));
	if (batch->change != NULL)
		set_state(task, batch->waiting || batch->order.dry_run ? "WAITING" : "PENDING", 0,
		    batch->held_for);
	else if (batch->order.dry_run)
		set_state(task, "SUCCEEDED", 100, "a dry run: nothing was changed");
	else if (must_wait(batch))
		set_state(task, "RUNNING", 0, "stored; waiting for the controller");
	else
		set_state(task, "SUCCEEDED", 100, "");
}

/* Following tasks is the controller's work, and refusing a new one could hold up a revocation. */
static int
make_room(struct store *store, const char *namespace)
{
	char organization[NAMESPACE_SIZE];
	const struct store_filter filter = { .kind = kind_task.name,
		.owner = TASK_RUNNING,
		.namespace = namespace_organization(namespace, organization),
		.beneath = organization[0] != '\0' };
	const int64_t count = store_count(store, &filter);
	struct store_object oldest = { 0 };
	struct store_rows rows;

	if (count < RUNNING_MAX)
		return count < 0 ? (int)count : 0;
	int error = store_query(store, &rows,
	    "SELECT uid FROM objects WHERE owner = ? AND kind = ? AND namespace = ? "
	    "ORDER BY created LIMIT 1",
	    STORE_TEXT(TASK_RUNNING), STORE_TEXT(kind_task.name), STORE_TEXT(namespace));

	if (error == 0 && rows.count > 0 &&
	    (error = store_get_uid(store, store_rows_text(&rows, 0, 0), &oldest)) == 0)
		error = task_store(store, &oldest, "FAILED", 0,
		    "no longer followed, since too many tasks are running; the change stays");
	store_object_free(&oldest);
	store_rows_free(&rows);
	return error;
}

json_t *
task_start(struct batch *batch)
{
	struct store *store = batch->call->store;
	const int64_t revision = store_revision(store);
	struct store_object task = { 0 };
	int error = revision < 0 ? (int)revision : store_get_uid(store, batch->task, &task);

	if (error == -ENOENT &&
	    (error = store_object_init(&task, kind_task.name, batch->namespace, batch->task)) ==
	        0) {
		snprintf(task.uid, sizeof(task.uid), "%s", batch->task);
		task.created = store_now(store);
	}
	if (error == 0)
		fill(batch, revision, &task);
	if (error == 0 && strcmp(task.owner, TASK_RUNNING) == 0)
		error = make_room(store, task.namespace);
	if (error == 0 && !batch->order.dry_run)
		error = store_put(store, &task);
	json_t *answer = error == 0 ? describe(&task) : model_fail(batch->call, error);

	store_object_free(&task);
	return answer;
}

/* Its author may also follow one that spans several of their projects. */
static bool
may_see(const struct caller *caller, const struct store_object *task)
{
	const json_t *result;
	size_t index;

	if (caller_may(caller, RIGHT_READ, task->namespace))
		return true;
	if (strcmp(document_text(task->spec, "subject"), caller->subject) != 0)
		return false;
	json_array_foreach (json_object_get(task->spec, "results"), index, result) {
		if (!caller_may(caller, RIGHT_READ, document_text(result, "namespace")))
			return false;
	}
	return true;
}

static int
find(struct store *store, const char *id, struct store_object *task)
{
	const int error = store_get_uid(store, id, task);

	return error == 0 && strcmp(task->kind, kind_task.name) != 0 ? -ENOENT : error;
}

static json_t *
answer_with(struct model_call *call, int error, struct store_object *task)
{
	json_t *answer = NULL;

	if (error == 0)
		answer = describe(task);
	else if (error == -ENOENT)
		model_refuse(call, REFUSAL_NOT_FOUND, "task not found");
	else
		model_fail(call, error);
	store_object_free(task);
	return answer;
}

json_t *
model_task(struct model_call *call, const char *id)
{
	struct store_object task;

	if (!model_has_caller(call))
		return NULL;
	const int error = find(call->store, id, &task);

	return answer_with(
	    call, error == 0 && !may_see(call->caller, &task) ? -ENOENT : error, &task);
}

json_t *
task_settle(struct model_call *call, const char *id, const char *state, const char *message)
{
	struct store_object task;
	int error = find(call->store, id, &task);

	if (error == 0 && strcmp(task.owner, TASK_HELD) == 0)
		error = task_store(call->store, &task, state, 0, message);
	return answer_with(call, error, &task);
}

/* The revision counts every tenant's writes. */
static int
hide_workings(struct model_call *call, json_t *document)
{
	json_object_del(json_object_get(document, "spec"), "revision");
	json_object_del(json_object_get(document, "spec"), "started");
	return 0;
}

const struct kind kind_task = {
	.name = "Task",
	.plural = "tasks",
	.columns = (const struct kind_column[]){ { "CREATED", "metadata.creationTimestamp" },
	    { "SUBJECT", "spec.subject" }, { "STATE", "status.state" },
	    { "PROGRESS", "status.progress" }, { "MESSAGE", "status.message" }, { 0 } },
	.levels = LEVEL_CLUSTER | LEVEL_ORGANIZATION | LEVEL_PROJECT,
	.transient = true,
	.derive = hide_workings,
};
