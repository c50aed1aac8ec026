#include <stdarg.h>
#include <stdio.h>

#include "conf/director/model/steps.h"

#define KEY_SIZE (STORE_KIND_SIZE + STORE_NAMESPACE_SIZE + STORE_NAME_SIZE)
#define CAUSE_SIZE 768

static size_t
make_key(const char *kind, const char *namespace, const char *name, char key[KEY_SIZE])
{
	snprintf(key, KEY_SIZE, "%s %s %s", kind, namespace, name);
	return strlen(key);
}

struct edit *
batch_add(struct batch *batch, const struct kind *kind, const struct node *document)
{
	struct edit *edit = arena_array(&batch->arena, 1, sizeof(*edit));

	edit->kind = kind;
	edit->document = edit->node = document;
	edit->uid = edit->wanted_uid = "";
	edit->wanted_generation = MODEL_ANY_GENERATION;
	ARENA_APPEND(&batch->arena, batch->edits, batch->count, edit);
	return edit;
}

void
batch_index(struct batch *batch, struct edit *edit)
{
	char key[KEY_SIZE];
	const size_t length = make_key(edit->kind->name, edit->namespace, edit->name, key);
	const struct edit *first = hash_get(&batch->index, key, length);

	if (first == NULL)
		arena_index(&batch->index, key, length, edit);
	else
		batch_refuse(batch, edit, REFUSAL_INVALID,
		    "it is given twice; the first is at %s:%u",
		    first->document->place.file != NULL ? first->document->place.file : "",
		    first->document->place.line);
}

struct edit *
batch_find(const struct batch *batch, const char *kind, const char *namespace, const char *name)
{
	char key[KEY_SIZE];

	return hash_get(&batch->index, key, make_key(kind, namespace, name, key));
}

int
batch_load(struct batch *batch, struct edit *edit)
{
	const struct store_object *stored = &edit->stored;
	const int error = store_get(
	    batch->call->store, edit->kind->name, edit->namespace, edit->name, &edit->stored);

	edit->old_labels = stored->labels;
	edit->old_spec = stored->spec;
	edit->old_status = stored->status;
	edit->generation = stored->generation;
	edit->uid = stored->uid;
	return error == -ENOENT ? 0 : error;
}

int
batch_refuse(
    struct batch *batch, const struct edit *edit, enum refusal refusal, const char *format, ...)
{
	char cause[CAUSE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	if (edit != NULL)
		field_error(&(struct scope){ &batch->report, edit->kind->name, edit->name },
		    edit->document, "%s", cause);
	else
		report_error(&batch->report, (struct place){ 0 }, "%s", cause);
	if (batch->refusals++ == 0 || refusal < batch->refusal)
		batch->refusal = refusal;
	return 0;
}

int
batch_check_time(const struct batch *batch)
{
	return batch->breadth > 1 && model_is_late(batch->call) ? -ETIME : 0;
}

int
batch_get(
    struct batch *batch, const char *kind, const char *namespace, const char *name, json_t **spec)
{
	const struct edit *edit = batch_find(batch, kind, namespace, name);
	struct store_object object = { 0 };
	int error = 0;

	if (edit == NULL)
		error = store_get(batch->call->store, kind, namespace, name, &object);
	else if (edit->outcome == EDIT_DELETED)
		error = -ENOENT;
	if (spec != NULL)
		*spec = json_incref(edit != NULL ? edit->spec : object.spec);
	store_object_free(&object);
	return error;
}

int
batch_list_named(struct batch *batch, const char *kind, const char *namespace, const char *name,
    int (*visit)(void *context, const struct batch_object *object), void *context)
{
	const struct store_filter filter = {
		.kind = kind, .namespace = namespace, .name = name, .beneath = true
	};
	const struct kind *wanted = kind_find(kind);
	struct store_list list = { 0 };
	int result = batch_check_time(batch);

	if (result == 0)
		result = store_list(batch->call->store, &filter, &list);
	for (size_t i = 0; result == 0 && i < list.count; i++) {
		const struct store_object *item = &list.items[i];

		if (batch_find(batch, kind, item->namespace, item->name) == NULL)
			result = visit(context,
			    &(struct batch_object){
			        item->namespace, item->name, item->labels, item->spec, NULL });
	}
	store_list_free(&list);
	for (size_t i = 0; result == 0 && i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->spec != NULL && edit->kind == wanted &&
		    namespace_within(edit->namespace, namespace) &&
		    (name == NULL || strcmp(edit->name, name) == 0))
			result = visit(context,
			    &(struct batch_object){
			        edit->namespace, edit->name, edit->labels, edit->spec, edit });
	}
	return result;
}

int
batch_list(struct batch *batch, const char *kind, const char *namespace,
    int (*visit)(void *context, const struct batch_object *object), void *context)
{
	return batch_list_named(batch, kind, namespace, NULL, visit, context);
}

void
batch_free(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct edit *edit = batch->edits[i];

		json_decref(edit->labels);
		json_decref(edit->annotations);
		json_decref(edit->spec);
		json_decref(edit->status);
		store_object_free(&edit->stored);
	}
	hash_free(&batch->index, NULL);
	tree_free(&batch->tree);
	report_free(&batch->report);
	arena_free(&batch->arena);
}
