/* A batch that waits for approval: nothing of it is written until it has been admitted again. */
#include "conf/director/model/steps.h"

void
batch_hold(struct batch *batch, const char *change, bool waiting, const char *message)
{
	batch->change = arena_text(&batch->arena, slice_of(change));
	batch->held_for = arena_text(&batch->arena, slice_of(message));
	batch->waiting = waiting;
}

static json_t *
save_edit(const struct edit *edit)
{
	return document_built(json_pack("{ss s{ss ss ss sI sO* sO*} sO* sO* sO*}", "kind",
	    edit->kind->name, "metadata", "name", edit->name, "namespace", edit->namespace, "uid",
	    edit->uid, "generation", (json_int_t)edit->generation, "labels", edit->labels,
	    "annotations", edit->annotations, "spec", edit->spec, "status", edit->status, "remove",
	    edit->outcome == EDIT_DELETED ? json_true() : NULL));
}

json_t *
batch_save(const struct batch *batch)
{
	json_t *edits = document_built(json_array());

	for (size_t i = 0; i < batch->count; i++) {
		if (batch->edits[i]->outcome != EDIT_UNCHANGED)
			json_array_append_new(edits, save_edit(batch->edits[i]));
	}
	return document_built(json_pack("{ss ss so}", "subject", batch->call->caller->subject,
	    "task", batch->task, "edits", edits));
}

static void
restore_edit(struct batch *batch, const struct kind *kind, const json_t *saved)
{
	const json_t *metadata = json_object_get(saved, "metadata");
	struct edit *edit =
	    batch_add(batch, kind, document_node(&batch->arena, saved, (struct place){ 0 }));

	edit->name = document_text(metadata, "name");
	edit->namespace = document_text(metadata, "namespace");
	edit->wanted_uid = document_text(metadata, "uid");
	edit->wanted_generation = json_integer_value(json_object_get(metadata, "generation"));
	if (json_is_true(json_object_get(saved, "remove"))) {
		edit->outcome = EDIT_DELETED;
		return;
	}
	edit->labels = json_incref(json_object_get(metadata, "labels"));
	edit->annotations = json_incref(json_object_get(metadata, "annotations"));
	edit->node =
	    document_node(&batch->arena, json_object_get(saved, "spec"), (struct place){ 0 });
}

json_t *
batch_resume(struct model_call *call, const json_t *saved, const void *approval)
{
	const struct caller *approver = call->caller;
	struct batch batch = {
		.call = call, .task = document_text(saved, "task"), .approval = approval
	};
	struct caller *author;
	const json_t *edit;
	size_t index;

	if (!model_has_caller(call))
		return NULL;
	const int error = caller_load(call->store, document_text(saved, "subject"), &author);

	if (error != 0)
		return model_fail(call, error);
	json_array_foreach (json_object_get(saved, "edits"), index, edit) {
		const struct kind *kind = kind_find(document_text(edit, "kind"));

		if (kind != NULL)
			restore_edit(&batch, kind, edit);
		else
			batch_refuse(&batch, NULL, REFUSAL_INVALID,
			    "this director has no kind \"%s\"", document_text(edit, "kind"));
	}
	call->caller = author;
	json_t *task = apply_batch(&batch);

	call->caller = approver;
	caller_free(author);
	return task;
}
