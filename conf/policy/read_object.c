/* Documents that have a "kind": which they are, and what they are called. */
#include <stdlib.h>

#include "conf/policy/reader.h"

/* Returns false if aliases have nested it too deep. */
static bool
copy_node(struct arena *arena, const struct node *from, size_t depth, struct node *to)
{
	struct node *items = arena_array(arena, from->count, sizeof(*items));
	const char *file = to->place.file, *key = to->key;

	*to = *from;
	to->items = items;
	to->count = 0;
	to->key = key;
	to->place.file = to->key_place.file = file;
	to->text = from->text[0] != '\0' ? arena_text(arena, slice_of(from->text)) : "";
	for (size_t i = 0; i < from->count; i++) {
		const struct node *item = &from->items[i];

		/* An API server's bookkeeping, which is often most of the object. */
		if (depth == 2 && strcmp(key, "metadata") == 0 &&
		    strcmp(item->key, "managedFields") == 0)
			continue;
		items[to->count].place.file = file;
		items[to->count].key =
		    from->kind == NODE_MAP ? arena_text(arena, slice_of(item->key)) : key;
		if (depth == TREE_DEPTH_MAX ||
		    !copy_node(arena, item, depth + 1, &items[to->count++]))
			return false;
	}
	return true;
}

static bool
is_subdomain(const char *text)
{
	const size_t length = strlen(text);

	return word_made_of(text, WORD_LOWER WORD_DIGITS "-.") && strstr(text, "..") == NULL &&
	    strchr("-.", text[0]) == NULL && strchr("-.", text[length - 1]) == NULL;
}

/* NULL if it is faulty. */
static const char *
read_name(const struct scope *scope, const struct node *node, size_t size)
{
	const char *name = field_text(scope, node, size);

	if (node == NULL || name == NULL || is_subdomain(name))
		return name;
	field_error(scope, node,
	    "metadata.%s \"%s\" must be lower-case letters and digits, with inner \"-\" and \".\"",
	    node->key, name);
	return NULL;
}

static bool
read_identity(const struct scope *scope, struct policy_object *object)
{
	const struct node *metadata = field_find(&object->node, "metadata");
	const struct node *name = field_find(metadata, "name");
	const struct node *tenant = field_find(metadata, "namespace");

	if (name == NULL)
		field_error(
		    scope, metadata != NULL ? metadata : &object->node, "metadata.name is missing");
	object->name = read_name(scope, name, HOST_SIZE);
	if (object->kind == OBJECT_RUNTIME_POLICY || object->kind == OBJECT_NAMESPACE)
		object->tenant = "";
	else if (tenant == NULL || (tenant->text[0] == '\0' && tenant->count == 0))
		object->tenant = DEFAULT_TENANT;
	else
		object->tenant = read_name(scope, tenant, TENANT_SIZE);
	return object->name != NULL && object->tenant != NULL;
}

static void
add_object(struct policy *policy, const struct node *node, struct report *report)
{
	struct scope scope = { .report = report };
	const struct node *kind = field_require(&scope, node, "kind");
	struct nearest nearest = { .wanted = field_text(&scope, kind, HOST_SIZE) };
	struct policy_object object = { .node.key = "" };

	if (nearest.wanted == NULL)
		return;
	while (object.kind < OBJECT_KINDS && strcmp(kind->text, policy_kind_name(object.kind)) != 0)
		nearest_offer(&nearest, policy_kind_name(object.kind++));
	if (object.kind == OBJECT_KINDS) {
		field_error(&scope, kind, "unknown kind \"%.64s\"%s", kind->text,
		    nearest.best != NULL
		        ? nearest_advice(&nearest)
		        : "; choose from RuntimePolicy, ConfigMap, Service, Namespace");
		return;
	}
	scope.kind = policy_kind_name(object.kind);
	object.node.place.file = arena_text(&policy->arena, slice_of(node->place.file));
	if (!copy_node(&policy->arena, node, 1, &object.node))
		field_error(&scope, node, "nested more than %d deep", TREE_DEPTH_MAX);
	else if (read_identity(&scope, &object))
		ARENA_APPEND(&policy->arena, policy->objects, policy->object_count, object);
}

void
policy_add_object(struct policy *policy, const struct node *node, struct report *report)
{
	const struct node *kind = field_find(node, "kind"), *items = field_find(node, "items");

	if (kind == NULL || strcmp(kind->text, "List") != 0) {
		add_object(policy, node, report);
		return;
	}
	field_map(&(struct scope){ report, "List", NULL }, node,
	    WORDS("apiVersion", "kind", "metadata", "items"));
	for (size_t i = 0; i < field_count(items); i++)
		add_object(policy, field_item(items, i), report);
}

static int
compare_with_places(const void *one, const void *other)
{
	const struct place *left = &((const struct policy_object *)one)->node.place;
	const struct place *right = &((const struct policy_object *)other)->node.place;
	int order = policy_compare_objects(one, other);

	if (order == 0)
		order = strcmp(left->file, right->file);
	return order != 0 ? order : (left->line > right->line) - (left->line < right->line);
}

void
policy_settle_objects(struct policy *policy, struct report *report)
{
	if (policy->object_count == 0)
		return;
	qsort(policy->objects, policy->object_count, sizeof(*policy->objects), compare_with_places);
	for (const struct policy_object *first = policy->objects, *object = first + 1;
	     object < policy->objects + policy->object_count; object++) {
		const struct scope scope = { report, policy_kind_name(object->kind), object->name };

		if (policy_compare_objects(first, object) != 0)
			first = object;
		else
			field_error(&scope, &object->node,
			    "duplicate metadata.name; the first is at %s:%u",
			    first->node.place.file, first->node.place.line);
	}
}
