/* Reading objects. A list asks the store only for what the caller may see. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/model/steps.h"

#define PAGE_BYTES_MAX ((size_t)4 << 20) /* a page ends early once it holds so much */

struct key {
	const char *namespace, *name;
};

struct search {
	struct model_call *call;
	const struct kind *kind;
	struct key_range wanted;
	struct arena arena;
	struct key *keys;
	size_t count;
};

static json_t *
describe_kind(const struct kind *kind)
{
	json_t *aliases = document_built(json_array()), *columns = document_built(json_array());

	for (const char *const *alias = kind->aliases; alias != NULL && *alias != NULL; alias++)
		json_array_append_new(aliases, json_string(*alias));
	for (const struct kind_column *each = kind->columns; each != NULL && each->title != NULL;
	     each++)
		json_array_append_new(
		    columns, json_pack("{ss ss}", "title", each->title, "path", each->path));
	return document_built(json_pack("{ss ss so ss so}", "name", kind->name, "plural",
	    kind->plural, "aliases", aliases, "scope",
	    (kind->levels & LEVEL_PROJECT) != 0            ? "PROJECT"
	        : (kind->levels & LEVEL_ORGANIZATION) != 0 ? "ORGANIZATION"
	                                                   : "CLUSTER",
	    "columns", columns));
}

json_t *
model_kinds(void)
{
	json_t *all = document_built(json_array());

	for (const struct kind *const *kind = kinds; *kind != NULL; kind++)
		json_array_append_new(all, describe_kind(*kind));
	return all;
}

json_t *
model_viewer(struct model_call *call)
{
	char expires[MODEL_TIME_SIZE];

	if (!model_has_caller(call))
		return NULL;
	const struct caller *caller = call->caller;
	json_t *scopes = document_built(json_array());

	for (size_t i = 0; i < caller->count; i++)
		json_array_append_new(scopes, json_string(caller->grants[i].scope));
	return document_built(json_pack("{ss sb so ss}", "subject", caller->subject, "operator",
	    caller_is_operator(caller), "scopes", scopes, "expiresAt",
	    model_time(caller->expires_ms, expires)));
}

/* The namespace in which one object of that kind is meant. */
static bool
choose_namespace(
    struct model_call *call, const char *given, uint32_t levels, char namespace[NAMESPACE_SIZE])
{
	const char *within = given != NULL ? given : "";
	char absence[ABSENCE_SIZE];
	const int error =
	    namespace_is_valid(within) ? locate_default(call, within, levels, namespace) : -ENOENT;

	if (error == -ENOTUNIQ)
		model_refuse(
		    call, REFUSAL_INVALID, "more than one namespace could be meant: give one");
	else if (error == -ENOENT)
		model_refuse(call, REFUSAL_NOT_FOUND, "%s",
		    within[0] != '\0' ? model_absence(within, absence, sizeof(absence))
		                      : "project not found");
	else if (error != 0)
		model_fail(call, error);
	return error == 0;
}

bool
model_project(struct model_call *call, const char *given, char namespace[NAMESPACE_SIZE])
{
	return model_has_caller(call) && choose_namespace(call, given, LEVEL_PROJECT, namespace) &&
	    model_permit(call, RIGHT_READ, namespace);
}

static json_t *
unless_empty(json_t *map)
{
	return json_object_size(map) > 0 ? map : NULL;
}

static json_t *
make_document(const struct kind *kind, const struct store_object *object)
{
	char created[MODEL_TIME_SIZE];
	json_t *document = document_built(
	    json_pack("{ss s{ss ss* ss* sI sO* sO* ss}}", "kind", kind->name, "metadata", "name",
	        object->name, "namespace", object->namespace[0] != '\0' ? object->namespace : NULL,
	        "uid", object->uid[0] != '\0' ? object->uid : NULL, "generation",
	        (json_int_t)object->generation, "labels", unless_empty(object->labels),
	        "annotations", unless_empty(object->annotations), "creationTimestamp",
	        model_time(object->created, created)));

	if (kind->flat)
		json_object_update_missing(document, object->spec);
	else
		json_object_set(document, "spec", object->spec);
	json_object_set(document, "status", object->status);
	return document;
}

/* Whether the caller may see it is settled here, whatever found its name. */
static int
read_item(struct model_call *call, const struct kind *kind, struct key key, json_t **item)
{
	struct store_object object = { 0 };
	int error;

	*item = NULL;
	if (!caller_sees(call->caller, kind, key.namespace, key.name) ||
	    strlen(key.name) >= STORE_NAME_SIZE)
		return -ENOENT;
	if (kind->fetch == NULL)
		error = store_get(call->store, kind->name, key.namespace, key.name, &object);
	else if ((error = store_object_init(&object, kind->name, key.namespace, key.name)) == 0)
		error = kind->fetch(call->store, &object);
	json_t *document = error == 0 ? make_document(kind, &object) : NULL;

	if (error == 0 && kind->derive != NULL)
		error = kind->derive(call, document);
	if (error == 0)
		*item = document_built(json_pack("{ss ss ss sI sO}", "kind", kind->name, "name",
		    object.name, "namespace", object.namespace, "generation",
		    (json_int_t)object.generation, "document", document));
	json_decref(document);
	store_object_free(&object);
	return error;
}

json_t *
model_get(struct model_call *call, const char *kind, const char *namespace, const char *name)
{
	const struct kind *found = model_has_caller(call) ? model_kind(call, kind) : NULL;
	char chosen[NAMESPACE_SIZE];
	json_t *item;

	if (found == NULL || !choose_namespace(call, namespace, found->levels, chosen))
		return NULL;
	const int error = read_item(call, found, (struct key){ chosen, name }, &item);

	if (error == -ENOENT)
		return model_refuse(
		    call, REFUSAL_NOT_FOUND, "%s \"%.128s\" not found", found->name, name);
	return error == 0 ? item : model_fail(call, error);
}

/* Adds the names that are both in this part of the caller's view and in what was asked for. */
static int
gather(struct search *search, const char *namespace, bool beneath, const char *name)
{
	struct key_range range = search->wanted;
	struct store_rows rows;

	if (namespace_within(namespace, range.namespace)) {
		range.namespace = namespace;
		range.beneath = beneath;
	} else if (!beneath || !namespace_within(range.namespace, namespace)) {
		return 0;
	}
	if (name != NULL && range.name != NULL && strcmp(name, range.name) != 0)
		return 0;
	range.name = name != NULL ? name : range.name;
	const int error = keys_list(search->call->store, search->kind, &range, &rows);

	for (size_t i = 0; i < rows.count; i++) {
		const struct key key = {
			arena_text(&search->arena, slice_of(store_rows_text(&rows, i, 0))),
			arena_text(&search->arena, slice_of(store_rows_text(&rows, i, 1))),
		};

		ARENA_APPEND(&search->arena, search->keys, search->count, key);
	}
	store_rows_free(&rows);
	return error;
}

/* As caller_sees() has it. */
static int
gather_for_scope(struct search *search, const char *scope)
{
	const char *slash = strchr(scope, '/');
	char organization[NAMESPACE_SIZE];
	int error = 0;

	namespace_organization(scope, organization);
	if (search->kind == &kind_organization && scope[0] != '\0')
		return gather(search, "", false, organization);
	if (search->kind == &kind_project && slash != NULL)
		return gather(search, organization, false, slash + 1);
	if (search->kind == &kind_quota && slash != NULL)
		error = gather(search, organization, false, NULL);
	return error != 0 ? error : gather(search, scope, true, NULL);
}

static int
compare_keys(const void *one, const void *other)
{
	const struct key *left = one, *right = other;
	const int order = strcmp(left->namespace, right->namespace);

	return order != 0 ? order : strcmp(left->name, right->name);
}

static int
find_keys(struct search *search)
{
	const struct caller *caller = search->call->caller;
	char parent[NAMESPACE_SIZE];
	size_t count = 0;
	int error = 0;

	for (size_t i = 0; error == 0 && i < caller->count; i++) {
		const char *scope = caller->grants[i].scope;

		if (scope[0] == '\0' ||
		    !caller_may(caller, RIGHT_READ, namespace_parent(scope, parent)))
			error = gather_for_scope(search, scope);
	}
	if (search->count > 0)
		qsort(search->keys, search->count, sizeof(*search->keys), compare_keys);
	for (size_t i = 0; i < search->count; i++) {
		if (count == 0 || compare_keys(&search->keys[count - 1], &search->keys[i]) != 0)
			search->keys[count++] = search->keys[i];
	}
	search->count = count;
	return error;
}

static json_t *
read_page(struct search *search)
{
	json_t *items = document_built(json_array()), *item, *next = NULL;
	size_t taken = 0, bytes = 0;
	int error = find_keys(search);

	while (error == 0 && taken < search->count && taken < search->wanted.limit - 1 &&
	    bytes < PAGE_BYTES_MAX && (taken == 0 || !model_is_late(search->call))) {
		error = read_item(search->call, search->kind, search->keys[taken++], &item);
		if (error == 0) {
			bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
			json_array_append_new(items, item);
		}
		error = error == -ENOENT ? 0 : error;
	}
	if (error != 0) {
		json_decref(items);
		return model_fail(search->call, error);
	}
	if (taken < search->count)
		next = document_built(json_sprintf(
		    "%s:%s", search->keys[taken - 1].namespace, search->keys[taken - 1].name));
	return document_built(json_pack("{so so?}", "items", items, "next", next));
}

static bool
read_query(const struct model_query *query, struct search *search)
{
	struct key_range *wanted = &search->wanted;
	const char *colon = query->after != NULL ? strchr(query->after, ':') : NULL;
	const uint32_t levels = search->kind->levels;
	const char *namespace =
	    query->namespace != NULL && levels != LEVEL_CLUSTER ? query->namespace : "";

	if (!namespace_is_valid(namespace))
		model_refuse(search->call, REFUSAL_INVALID,
		    "the namespace \"%.128s\" must be " NAMESPACE_ADVICE, namespace);
	else if (query->first < 0 || query->first > MODEL_PAGE_MAX)
		model_refuse(search->call, REFUSAL_INVALID, "\"first\" must be from 1 to %d",
		    MODEL_PAGE_MAX);
	else if (query->after != NULL && colon == NULL)
		model_refuse(search->call, REFUSAL_INVALID, "\"after\" must be a page's \"next\"");
	*wanted = (struct key_range){ .namespace = namespace,
		.beneath = true,
		.name = query->name,
		.limit = (uint32_t)(query->first > 0 ? query->first : MODEL_PAGE_DEFAULT) + 1 };
	if (levels == LEVEL_ORGANIZATION)
		wanted->namespace = arena_text(
		    &search->arena, (struct slice){ namespace, strcspn(namespace, "/") });
	if (colon != NULL) {
		wanted->after_namespace = arena_text(
		    &search->arena, (struct slice){ query->after, (size_t)(colon - query->after) });
		wanted->after_name = colon + 1;
	}
	return search->call->refusal == REFUSAL_NONE;
}

json_t *
model_list(struct model_call *call, const struct model_query *query)
{
	struct search search = { .call = call };
	json_t *page = NULL;

	if (model_has_caller(call) && (search.kind = model_kind(call, query->kind)) != NULL &&
	    read_query(query, &search)) {
		const int error = store_begin_read(call->store);

		page =
		    error != 0 ? model_fail(call, error) : model_conclude(call, read_page(&search));
	}
	arena_free(&search.arena);
	return page;
}
