/* Apply and delete: the steps that every change takes, in their order. */
#include <inttypes.h>
#include <stdio.h>

#include "conf/director/child/child.h"
#include "conf/director/model/steps.h"

#define KINDS_MAX 64

typedef int (*batch_step)(struct batch *batch);

static int
refuse_suspended(struct batch *batch)
{
	return permit_phases(batch, false);
}

static int
refuse_still_suspended(struct batch *batch)
{
	return permit_phases(batch, true);
}

/* In deleting by file, what has gone already is no fault, so long as something is left to do. */
static void
pass_over_missing(struct batch *batch)
{
	size_t kept = 0;

	for (size_t i = 0; i < batch->count; i++)
		kept += batch->edits[i]->old_spec != NULL;
	for (size_t i = 0; i < batch->count; i++) {
		struct edit *edit = batch->edits[i];

		if (edit->old_spec != NULL ||
		    (edit->outcome != EDIT_DELETED && !batch->order.must_exist))
			continue;
		if (kept == 0)
			batch_refuse(batch, edit, REFUSAL_NOT_FOUND, "not found%s%s",
			    edit->namespace[0] != '\0' ? " in " : "", edit->namespace);
		else
			field_warning(
			    &(struct scope){ &batch->report, edit->kind->name, edit->name },
			    edit->document, "not found");
		edit->outcome = EDIT_UNCHANGED;
		edit->missing = true;
	}
}

static int
load_edits(struct batch *batch)
{
	int error = 0;

	for (size_t i = 0; error == 0 && i < batch->count; i++)
		error = batch_load(batch, batch->edits[i]);
	if (error == 0)
		pass_over_missing(batch);
	return error;
}

/* A key that is left out stays as it is, and one that is null goes. */
static void
merge_with_stored(struct batch *batch, struct edit *edit)
{
	const struct node *old = document_node(&batch->arena, edit->old_spec, edit->node->place);
	struct node *merged = arena_array(&batch->arena, 1, sizeof(*merged));
	struct node *items = NULL;

	*merged = (struct node){ .kind = NODE_MAP, .text = "", .key = "spec" };
	for (size_t i = 0; i < old->count; i++) {
		if (field_find(edit->node, old->items[i].key) == NULL)
			ARENA_APPEND(&batch->arena, items, merged->count, old->items[i]);
	}
	for (size_t i = 0; i < edit->node->count; i++) {
		if (edit->node->items[i].kind != NODE_NULL)
			ARENA_APPEND(&batch->arena, items, merged->count, edit->node->items[i]);
	}
	merged->items = items;
	edit->node = merged;
	if (edit->labels == NULL)
		edit->labels = json_incref(edit->old_labels);
	if (edit->annotations == NULL)
		edit->annotations = json_incref(edit->stored.annotations);
}

static size_t
size_of(const json_t *json)
{
	return json_dumpb(json, NULL, 0, JSON_COMPACT);
}

static void
read_edit(struct batch *batch, struct edit *edit)
{
	const struct scope scope = { &batch->report, edit->kind->name, edit->name };
	const struct store_object *old = &edit->stored;

	if (batch->order.merge && old->spec != NULL && edit->node->kind != NODE_LIST &&
	    edit->node->kind != NODE_SCALAR)
		merge_with_stored(batch, edit);
	if (edit->labels == NULL)
		edit->labels = document_built(json_object());
	if (edit->annotations == NULL)
		edit->annotations = document_built(json_object());
	if (edit->kind->read != NULL)
		edit->kind->read(batch, edit, &scope);
	else if (field_map(&scope, edit->node, NULL))
		edit->spec = document_json(edit->node);
	if (edit->spec == NULL)
		edit->spec = document_built(json_object());
	const size_t size = size_of(edit->spec);

	if (size + size_of(edit->labels) + size_of(edit->annotations) > SPEC_MAX)
		field_error(
		    &scope, edit->document, "larger than %zu bytes, which is the limit", SPEC_MAX);
	/* They are read with the spec, which alone has other limits. kubectl copies it to one. */
	if (size_of(edit->annotations) > ANNOTATIONS_FREE + 2 * size)
		field_error(&scope, edit->document,
		    "its annotations may take %d bytes, and twice the size of its spec besides",
		    ANNOTATIONS_FREE);
	if (old->spec == NULL)
		edit->outcome = EDIT_CREATED;
	else if (!json_equal(edit->spec, old->spec) || !json_equal(edit->labels, old->labels) ||
	    !json_equal(edit->annotations, old->annotations) ||
	    (edit->status != NULL && !json_equal(edit->status, old->status)))
		edit->outcome = EDIT_UPDATED;
}

static int
read_edits(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		if (batch->edits[i]->outcome != EDIT_DELETED && !batch->edits[i]->missing)
			read_edit(batch, batch->edits[i]);
	}
	return 0;
}

static void
check_generation(struct batch *batch, const struct edit *edit, int64_t wanted)
{
	if (wanted == 0 && edit->generation != 0)
		batch_refuse(batch, edit, REFUSAL_CONFLICT, "it already exists");
	else if (wanted != 0 && edit->generation == 0)
		batch_refuse(batch, edit, REFUSAL_CONFLICT,
		    "it does not exist, so it is not at generation %" PRId64
		    "; to make it, leave out the generation",
		    wanted);
	else if (wanted != edit->generation)
		batch_refuse(batch, edit, REFUSAL_CONFLICT,
		    "it has changed: its generation is %" PRId64 ", not %" PRId64 "; read it again",
		    edit->generation, wanted);
	else if (edit->wanted_uid[0] != '\0' && strcmp(edit->wanted_uid, edit->uid) != 0)
		batch_refuse(batch, edit, REFUSAL_CONFLICT,
		    "it has been deleted and made anew; read it again");
}

static int
check_generations(struct batch *batch)
{
	if (batch->order.must_match && batch->count != 1)
		return batch_refuse(batch, NULL, REFUSAL_INVALID,
		    "ifMatchGeneration is for one object; give each of several its own "
		    "metadata.generation");
	if (batch->order.must_match)
		check_generation(batch, batch->edits[0], batch->order.generation);
	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];
		/* The file that made an object can delete it. */
		const int64_t least = edit->outcome == EDIT_DELETED ? 1 : 0;

		if (edit->wanted_generation >= least && !edit->missing)
			check_generation(batch, edit, edit->wanted_generation);
	}
	return 0;
}

/* Even with no quota, one namespace cannot fill the database. */
static int
check_counts(struct batch *batch)
{
	char key[STORE_KIND_SIZE + NAMESPACE_SIZE];
	const uint32_t limit = director.config.limits_objects;
	struct hash counts = { 0 };
	int error = 0;

	for (size_t i = 0; error == 0 && i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->outcome != EDIT_CREATED || edit->namespace[0] == '\0')
			continue;
		snprintf(key, sizeof(key), "%s %s", edit->kind->name, edit->namespace);
		int64_t *count = hash_get(&counts, key, strlen(key));

		if (count == NULL) {
			count = arena_array(&batch->arena, 1, sizeof(*count));
			*count = store_count(batch->call->store,
			    &(struct store_filter){
			        .kind = edit->kind->name, .namespace = edit->namespace });
			arena_index(&counts, key, strlen(key), count);
		}
		if (*count < 0)
			error = (int)*count;
		else if (++*count > limit)
			batch_refuse(batch, edit, REFUSAL_QUOTA_EXCEEDED,
			    "%s may have %" PRIu32 " %s, and no more", edit->namespace, limit,
			    edit->kind->plural);
	}
	hash_free(&counts, NULL);
	return error;
}

static int
admit_edits(struct batch *batch)
{
	int error = 0;

	for (size_t i = 0; error == 0 && i < batch->count; i++) {
		struct edit *edit = batch->edits[i];
		int (*check)(struct batch *, struct edit *) =
		    edit->outcome == EDIT_DELETED ? edit->kind->release : edit->kind->admit;

		if (check != NULL && edit->outcome != EDIT_UNCHANGED)
			error = check(batch, edit);
	}
	return error;
}

static int
ask_each_once(struct batch *batch, bool holding)
{
	batch_step asked[KINDS_MAX] = { 0 };
	size_t count = 0;
	int error = 0;

	for (size_t i = 0; error == 0 && batch->change == NULL && i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];
		const batch_step hook = holding ? edit->kind->hold : edit->kind->review;
		size_t seen = 0;

		while (seen < count && asked[seen] != hook)
			seen++;
		if (hook == NULL || seen < count || edit->outcome == EDIT_UNCHANGED)
			continue;
		if (count == COUNT(asked))
			return -E2BIG;
		asked[count++] = hook;
		error = hook(batch);
	}
	return error;
}

static int
review(struct batch *batch)
{
	return ask_each_once(batch, false);
}

static int
hold(struct batch *batch)
{
	return ask_each_once(batch, true);
}

static int
write_edit(struct batch *batch, struct edit *edit)
{
	struct store_object object = edit->stored;

	if (edit->outcome == EDIT_DELETED)
		return store_delete(batch->call->store, object.kind, object.namespace, object.name);
	json_t *empty = document_built(json_object());

	snprintf(object.kind, sizeof(object.kind), "%s", edit->kind->name);
	snprintf(object.namespace, sizeof(object.namespace), "%s", edit->namespace);
	snprintf(object.name, sizeof(object.name), "%s", edit->name);
	if (edit->owner != NULL || edit->kind == &kind_organization)
		snprintf(object.owner, sizeof(object.owner), "%s",
		    edit->owner != NULL ? edit->owner : "");
	object.labels = edit->labels;
	object.annotations = edit->annotations;
	object.spec = edit->spec;
	object.status = edit->status != NULL ? edit->status
	    : object.status != NULL          ? object.status
	                                     : empty;
	const int error = store_put(batch->call->store, &object);

	json_decref(empty);
	edit->generation = object.generation;
	edit->uid = arena_text(&batch->arena, slice_of(object.uid));
	return error;
}

static int
write_edits(struct batch *batch)
{
	int error = 0;

	if (batch->change != NULL || batch->order.dry_run)
		return 0;
	for (size_t i = 0; error == 0 && i < batch->count; i++) {
		struct edit *edit = batch->edits[i];

		if (edit->outcome != EDIT_UNCHANGED && (error = write_edit(batch, edit)) == 0 &&
		    (error = record_edit(batch, edit)) == 0 && edit->kind->written != NULL)
			error = edit->kind->written(batch, edit);
	}
	return error != 0 ? error : cascade_sweep(batch);
}

static const batch_step steps[] = { locate_edits, permit_breadth, permit_scopes, refuse_suspended,
	load_edits, read_edits, refuse_still_suspended, check_generations, cascade_expand,
	admit_edits, review, check_counts, quota_check, hold, write_edits };

static json_t *
refuse(struct batch *batch)
{
	const bool plain = batch->report.errors > batch->refusals;

	report_sort(&batch->report);
	const struct slice lines = buffer_slice(&batch->report.lines);

	return model_refuse(batch->call,
	    plain && (batch->refusals == 0 || batch->refusal > REFUSAL_INVALID) ? REFUSAL_INVALID
	                                                                        : batch->refusal,
	    "%.*s", (int)lines.length - (lines.length > 0), lines.data);
}

static json_t *
take_steps(struct batch *batch)
{
	struct model_call *call = batch->call;
	int error = store_begin(call->store);

	if (error != 0)
		return model_fail(call, error);
	for (size_t i = 0; i < COUNT(steps) && error == 0 && batch->report.errors == 0 &&
	     call->refusal == REFUSAL_NONE;
	     i++)
		error = steps[i](batch);
	json_t *task = NULL;

	if (error != 0)
		model_fail(call, error);
	else if (batch->report.errors > 0)
		refuse(batch);
	else if (call->refusal == REFUSAL_NONE)
		task = task_start(batch);
	if (!batch->order.dry_run)
		return model_conclude(call, task);
	store_rollback(call->store);
	return task;
}

/* A UUID of version 4, as the store's own are. */
static const char *
make_task_id(struct batch *batch)
{
	char *id = arena_array(&batch->arena, STORE_UID_SIZE, 1);

	model_random_hex(id, STORE_UID_SIZE - 1);
	id[8] = id[13] = id[18] = id[23] = '-';
	id[14] = '4';
	id[19] = "89ab"[id[19] & 3];
	return id;
}

json_t *
apply_batch(struct batch *batch)
{
	json_t *task = NULL;

	if (batch->task == NULL)
		batch->task = make_task_id(batch);
	if (model_has_caller(batch->call))
		task = batch->report.errors > 0 ? refuse(batch) : take_steps(batch);
	batch_free(batch);
	return task;
}

json_t *
model_apply(struct model_call *call, const json_t *files, const struct model_order *order)
{
	struct batch batch = { .call = call, .order = *order };

	parse_files(&batch, files);
	return apply_batch(&batch);
}

json_t *
model_apply_document(
    struct model_call *call, const json_t *document, const struct model_order *order)
{
	struct batch batch = { .call = call, .order = *order };

	parse_json(&batch, document);
	return apply_batch(&batch);
}

static json_t *
delete_batch(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct edit *edit = batch->edits[i];

		edit->outcome = EDIT_DELETED;
		json_decref(edit->labels);
		edit->labels = NULL;
	}
	return apply_batch(batch);
}

json_t *
model_delete(
    struct model_call *call, const char *kind, const char *name, const struct model_order *order)
{
	const struct kind *found = model_has_caller(call) ? model_kind(call, kind) : NULL;
	struct batch batch = { .call = call, .order = *order };

	if (found == NULL)
		return NULL;
	if (name[0] == '\0' || strlen(name) >= STORE_NAME_SIZE)
		return model_refuse(
		    call, REFUSAL_INVALID, "a name takes 1 to %d bytes", STORE_NAME_SIZE - 1);
	batch_add(&batch, found, document_node(&batch.arena, NULL, (struct place){ 0 }))->name =
	    name;
	return delete_batch(&batch);
}

json_t *
model_delete_documents(
    struct model_call *call, const json_t *files, const struct model_order *order)
{
	struct batch batch = { .call = call, .order = *order };

	parse_files(&batch, files);
	return delete_batch(&batch);
}
