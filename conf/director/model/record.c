/* Who changed what. The rows are read as objects of the kind Record, and stay out of the log. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/model/steps.h"

/* Names sort by time, and within one transaction by their order. */
static void
make_name(int64_t now, char name[NAME_SIZE])
{
	static int64_t last;
	static uint32_t position;
	char salt[9];

	position = now == last ? position + 1 : 0;
	last = now;
	model_random_hex(salt, sizeof(salt) - 1);
	snprintf(name, NAME_SIZE, "%013" PRId64 "-%05" PRIu32 "-%s", now, position, salt);
}

static json_t *
describe(const struct caller *caller, const char *action, const char *kind, const char *namespace,
    const char *name)
{
	return document_built(json_pack("{ss ss* ss ss ss so}", "subject", caller->subject, "token",
	    caller->token[0] != '\0' ? caller->token : NULL, "action", action, "kind", kind,
	    "namespace", namespace, "name", document_string(name)));
}

/* Takes the spec. */
static int
insert(struct store *store, const char *namespace, json_t *spec)
{
	const int64_t now = store_now(store);
	char *text = json_dumps(spec, JSON_COMPACT);
	char name[NAME_SIZE];
	int count = -ENOMEM;

	make_name(now, name);
	if (text != NULL)
		count = store_execute(store,
		    "INSERT INTO records (namespace, name, created, spec) VALUES (?, ?, ?, ?)",
		    STORE_TEXT(namespace), STORE_TEXT(name), STORE_NUMBER(now), STORE_TEXT(text));
	free(text);
	json_decref(spec);
	return count < 0 ? count : 0;
}

int
model_record(struct model_call *call, const char *action, const char *kind, const char *namespace,
    const char *name)
{
	if (call->caller == NULL)
		return -EACCES;
	return insert(
	    call->store, namespace, describe(call->caller, action, kind, namespace, name));
}

static const char *
action_of(const struct edit *edit)
{
	const char *phase = document_text(edit->status, "phase");

	if (edit->outcome != EDIT_UPDATED)
		return edit->outcome == EDIT_CREATED ? "create" : "delete";
	if (edit->kind == &kind_organization && edit->status != NULL &&
	    !json_equal(edit->status, edit->old_status))
		return strcmp(phase, PHASE_SUSPENDED) == 0 ? "suspend" : "resume";
	return "update";
}

int
record_edit(struct batch *batch, const struct edit *edit)
{
	json_t *spec = describe(
	    batch->call->caller, action_of(edit), edit->kind->name, edit->namespace, edit->name);

	json_object_set_new(spec, "generation", json_integer(edit->generation));
	json_object_set_new(spec, "task", document_string(batch->task));
	return insert(batch->call->store, edit->namespace, spec);
}

int
record_bequeath(struct store *store, const char *namespace)
{
	char parent[NAMESPACE_SIZE];
	const int count =
	    store_execute(store, "UPDATE records SET namespace = ? WHERE namespace = ?",
	        STORE_TEXT(namespace_parent(namespace, parent)), STORE_TEXT(namespace));

	return count < 0 ? count : 0;
}

static int
fetch_record(struct store *store, struct store_object *object)
{
	struct store_rows rows;
	int error = store_query(store, &rows,
	    "SELECT created, spec FROM records WHERE namespace = ? AND name = ?",
	    STORE_TEXT(object->namespace), STORE_TEXT(object->name));

	if (error == 0 && rows.count == 0)
		error = -ENOENT;
	if (error == 0) {
		object->generation = 1;
		object->created = store_rows_number(&rows, 0, 0);
		if (json_object_update_new(
		        object->spec, json_loads(store_rows_text(&rows, 0, 1), 0, NULL)) != 0)
			error = -EBADMSG;
	}
	store_rows_free(&rows);
	return error;
}

const struct kind kind_record = {
	.name = "Record",
	.plural = "records",
	.aliases = WORDS("audit", "history"),
	.columns = (const struct kind_column[]){ { "TIME", "metadata.creationTimestamp" },
	    { "SUBJECT", "spec.subject" }, { "ACTION", "spec.action" }, { "KIND", "spec.kind" },
	    { "OBJECT", "spec.name" }, { 0 } },
	.levels = LEVEL_CLUSTER | LEVEL_ORGANIZATION | LEVEL_PROJECT,
	.table = "records",
	.fetch = fetch_record,
};
