/* The Change: a batch that the gate holds, until a second person decides on it. */
#include "conf/director/policy/change.h"

#define REASONS_TOLD 20 /* in a task's message */

static const struct {
	uint32_t rights;
	const char *who;
} approvers[APPROVERS] = {
	[APPROVER_NONE] = { RIGHT_SECURE, "an administrator or a security approver" },
	[APPROVER_EDITOR] = { RIGHT_EDIT | RIGHT_SECURE, "an editor or a security approver" },
	[APPROVER_SECURITY] = { RIGHT_SECURE, "an administrator or a security approver" },
	[APPROVER_OPERATOR] = { RIGHT_OPERATE, "an operator" },
};

const struct kind kind_change = {
	.name = "Change",
	.plural = "changes",
	.columns =
	    (const struct kind_column[]){ { "PHASE", "status.phase" }, { "AUTHOR", "spec.subject" },
	        { "APPROVER", "status.approver" }, { "DECIDED-BY", "status.decidedBy" }, { 0 } },
	.levels = LEVEL_CLUSTER | LEVEL_ORGANIZATION | LEVEL_PROJECT,
	.naming = NAMING_FREE,
	.transient = true,
};

static void
set_text(json_t *object, const char *key, const char *text)
{
	json_object_set_new(object, key, document_built(json_string(text)));
}

bool
change_is(const struct store_object *change, const char *phase)
{
	return strcmp(document_text(change->status, "phase"), phase) == 0;
}

/* The owner's index finds those that are open, and among them those to weigh. */
static int
store_change(struct store *store, struct store_object *change, const char *phase)
{
	set_text(change->status, "phase", phase);
	stpcpy(stpcpy(change->owner, "Change/"), phase);
	return store_put(store, change);
}

static int
start_change(struct batch *batch, struct store_object *change)
{
	int64_t open = 0;

	for (const char *const *owner = WORDS("Change/Waiting", "Change/Weighing"); *owner;
	     owner++) {
		const int64_t count = store_count(batch->call->store,
		    &(struct store_filter){
		        .kind = kind_change.name, .namespace = batch->namespace, .owner = *owner });

		if (count < 0)
			return (int)count;
		open += count;
	}
	if (open >= CHANGES_OPEN_MAX)
		return batch_refuse(batch, NULL, REFUSAL_FAILED_PRECONDITION,
		    "the gate holds this change, and %d others are waiting; approve or reject some",
		    CHANGES_OPEN_MAX);
	const int error =
	    store_object_init(change, kind_change.name, batch->namespace, batch->task);

	if (error == 0) {
		json_decref(change->spec);
		change->spec = batch_save(batch);
	}
	return error;
}

static void
describe(const json_t *ruling, struct buffer *message)
{
	const json_t *reasons = json_object_get(ruling, "reasons");
	const size_t count = json_array_size(reasons);

	buffer_printf(message, "held for approval by %s other than its author:",
	    approvers[approver_of(document_text(ruling, "approver"))].who);
	for (size_t i = 0; i < count && i < REASONS_TOLD; i++)
		buffer_printf(message, "\n  %s", json_string_value(json_array_get(reasons, i)));
	if (count > REASONS_TOLD)
		buffer_printf(message, "\n  and more, which the Change lists");
}

int
change_hold(struct batch *batch, const json_t *ruling, const char *digest)
{
	const struct resumption *resumption = batch->approval;
	struct store_object made = { 0 }, *change = resumption != NULL ? resumption->change : &made;
	struct buffer message = { 0 };
	int error = resumption != NULL ? 0 : start_change(batch, &made);

	if (error != 0 || change->status == NULL)
		return error;
	if (ruling != NULL) {
		json_t *status = document_built(json_pack("{sOsOss*}", "approver",
		    json_object_get(ruling, "approver"), "reasons",
		    json_object_get(ruling, "reasons"), "weighed", digest[0] ? digest : NULL));

		json_decref(change->status);
		change->status = status;
		describe(status, &message);
	} else {
		buffer_printf(&message, "%s",
		    batch->order.dry_run
		        ? "it is valid, but too long for the gate to compare in a dry run"
		        : "the gate is comparing the policies");
	}
	error = store_change(batch->call->store, change, ruling != NULL ? "Waiting" : "Weighing");
	if (error == 0)
		batch_hold(batch, change->name, ruling != NULL, buffer_slice(&message).data);
	if (resumption != NULL)
		*resumption->held = true;
	buffer_free(&message);
	store_object_free(&made);
	return error;
}

bool
change_grants(const struct store_object *change, const json_t *ruling)
{
	const json_t *shown = json_object_get(change->status, "reasons");
	const json_t *reasons = json_object_get(ruling, "reasons");

	if (json_object_get(change->status, "decidedBy") == NULL ||
	    approver_of(document_text(ruling, "approver")) >
	        approver_of(document_text(change->status, "approver")))
		return false;
	for (size_t i = 0; i < json_array_size(reasons); i++) {
		size_t at = 0;

		while (at < json_array_size(shown) &&
		    !json_equal(json_array_get(shown, at), json_array_get(reasons, i)))
			at++;
		if (at == json_array_size(shown))
			return false;
	}
	return true;
}

json_t *
change_resume(struct model_call *call, struct resumption resumption)
{
	bool held = false;

	resumption.held = &held;
	json_t *task = batch_resume(call, resumption.change->spec, &resumption);
	const int error =
	    task != NULL && !held ? store_change(call->store, resumption.change, "Applied") : 0;

	/* A change that deletes its own project takes itself along. */
	if (error == 0 || error == -ENOENT)
		return task;
	json_decref(task);
	return model_fail(call, error);
}

json_t *
change_end(struct model_call *call, struct store_object *change, const char *phase, const char *why)
{
	set_text(change->status, "message", why);
	const int error = store_change(call->store, change, phase);

	return error != 0 ? model_fail(call, error)
	                  : task_settle(call, change->name, "FAILED", why);
}

/* One that the caller cannot see reads as none. */
static bool
find_open(struct model_call *call, const char *id, struct store_object *change)
{
	struct store_list list = { 0 };
	const int error = id[0] == '\0' || strlen(id) >= STORE_NAME_SIZE
	    ? 0
	    : store_list(call->store,
	          &(struct store_filter){ .kind = kind_change.name, .name = id, .limit = 1 },
	          &list);

	*change = (struct store_object){ 0 };
	if (error != 0) {
		model_fail(call, error);
	} else if (list.count == 0 ||
	    !caller_may(call->caller, RIGHT_READ, list.items->namespace)) {
		model_refuse(call, REFUSAL_NOT_FOUND, "Change \"%.64s\" not found", id);
	} else if (!change_is(list.items, "Waiting") && !change_is(list.items, "Weighing")) {
		model_refuse(call, REFUSAL_FAILED_PRECONDITION, "this change is %s already",
		    document_text(list.items->status, "phase"));
	} else {
		*change = list.items[0];
		list.items[0] = (struct store_object){ 0 };
	}
	store_list_free(&list);
	return change->status != NULL;
}

static bool
is_author(const struct model_call *call, const struct store_object *change)
{
	return strcmp(call->caller->subject, document_text(change->spec, "subject")) == 0;
}

static bool
may_approve(struct model_call *call, const struct store_object *change)
{
	const enum approver approver = approver_of(document_text(change->status, "approver"));

	if (caller_may(call->caller, approvers[approver].rights, change->namespace))
		return true;
	model_refuse(
	    call, REFUSAL_FORBIDDEN, "only %s may decide on this change", approvers[approver].who);
	return false;
}

static bool
record_decision(struct model_call *call, struct store_object *change, const char *action)
{
	const int error =
	    model_record(call, action, kind_change.name, change->namespace, change->name);
	char time[MODEL_TIME_SIZE];

	set_text(change->status, "decidedBy", call->caller->subject);
	set_text(change->status, "decidedAt", model_time(store_now(call->store), time));
	if (error != 0)
		model_fail(call, error);
	return error == 0;
}

/* One that no longer fits what is stored can never be applied, and so stops waiting. */
static json_t *
apply_approved(struct model_call *call, struct store_object *change)
{
	json_t *task = change_resume(call, (struct resumption){ .change = change });
	struct buffer why = { 0 };

	if (call->refusal != REFUSAL_CONFLICT)
		return task;
	buffer_printf(
	    &why, "it is out of date, so apply it again: %s", buffer_slice(&call->message).data);
	model_call_end(call);
	task = change_end(call, change, "Failed", buffer_slice(&why).data);
	buffer_free(&why);
	return task;
}

json_t *
change_approve(struct model_call *call, const char *id)
{
	struct store_object change;
	json_t *task = NULL;

	if (!find_open(call, id, &change))
		return NULL;
	if (is_author(call, &change))
		model_refuse(call, REFUSAL_FORBIDDEN,
		    "a change needs a second person: its author cannot approve it");
	else if (!change_is(&change, "Waiting"))
		model_refuse(call, REFUSAL_FAILED_PRECONDITION,
		    "the gate is still comparing the policies; try again");
	else if (may_approve(call, &change) && record_decision(call, &change, "approve"))
		task = apply_approved(call, &change);
	store_object_free(&change);
	return task;
}

json_t *
change_reject(struct model_call *call, const char *id)
{
	struct store_object change;
	struct buffer why = { 0 };
	json_t *task = NULL;

	if (!find_open(call, id, &change))
		return NULL;
	buffer_printf(&why, "rejected by %s", call->caller->subject);
	if ((is_author(call, &change) || may_approve(call, &change)) &&
	    record_decision(call, &change, "reject"))
		task = change_end(call, &change, "Rejected", buffer_slice(&why).data);
	buffer_free(&why);
	store_object_free(&change);
	return task;
}
