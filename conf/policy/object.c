#include <limits.h>
#include <stdlib.h>

#include "conf/policy/model.h"

const char *
policy_kind_name(enum object_kind kind)
{
	static const char *const names[OBJECT_KINDS] = {
		[OBJECT_RUNTIME_POLICY] = "RuntimePolicy",
		[OBJECT_CONFIG_MAP] = "ConfigMap",
		[OBJECT_SERVICE] = "Service",
		[OBJECT_NAMESPACE] = "Namespace",
	};

	return names[kind];
}

const struct policy_object *
policy_object(const struct policy *policy, size_t index)
{
	return index < policy->object_count ? &policy->objects[index] : NULL;
}

int
policy_compare_objects(const void *one, const void *other)
{
	const struct policy_object *left = one, *right = other;

	if (left->kind != right->kind)
		return (int)left->kind - (int)right->kind;
	const int order = strcmp(left->tenant, right->tenant);

	return order != 0 ? order : strcmp(left->name, right->name);
}

const struct policy_object *
policy_find_object(
    const struct policy *policy, enum object_kind kind, const char *tenant, const char *name)
{
	const struct policy_object key = { .kind = kind, .tenant = tenant, .name = name };

	if (policy->object_count == 0)
		return NULL;
	return bsearch(
	    &key, policy->objects, policy->object_count, sizeof(key), policy_compare_objects);
}

const char *
policy_label_at(const struct policy_workload *workload, size_t index, const char **value)
{
	const struct patterns *labels = &((const struct workload *)workload)->labels;

	if (index >= labels->count)
		return NULL;
	*value = strchr(labels->items[index].data, '\0') + 1;
	return labels->items[index].data;
}

const char *
policy_label(const struct policy_workload *workload, const char *key)
{
	const char *name, *value;

	for (size_t i = 0; (name = policy_label_at(workload, i, &value)) != NULL; i++) {
		if (strcmp(name, key) == 0)
			return value;
	}
	return NULL;
}

static void
put_node(struct message *message, const struct node *node)
{
	message_put_number(message, node->kind);
	message_put_number(message, node->place.line);
	message_put_number(message, node->place.column);
	if (node->kind == NODE_SCALAR)
		message_put_string(message, node->text);
	if (node->kind == NODE_LIST || node->kind == NODE_MAP)
		message_put_number(message, node->count);
	for (size_t i = 0; i < node->count; i++) {
		if (node->kind == NODE_MAP)
			message_put_string(message, node->items[i].key);
		put_node(message, &node->items[i]);
	}
}

void
objects_put(struct message *message, const struct policy *policy)
{
	for (size_t i = 0; i < policy->workload_count; i++) {
		const struct patterns *labels = &policy->workloads[i].labels;

		message_put_number(message, labels->count);
		for (size_t j = 0; j < labels->count; j++)
			message_put_bytes(message, labels->items[j].data, labels->items[j].length);
	}
	message_put_number(message, policy->object_count);
	for (size_t i = 0; i < policy->object_count; i++) {
		const struct policy_object *object = &policy->objects[i];

		message_put_number(message, object->kind);
		message_put_string(message, object->tenant);
		message_put_string(message, object->name);
		message_put_string(message, object->node.place.file);
		put_node(message, &object->node);
	}
}

static const char *
get_string(struct message *message, struct policy *policy, size_t size)
{
	struct slice text;

	message_get_bytes(message, &text);
	message->failed |= text.length >= size;
	return message->failed || text.length == 0 ? "" : arena_text(&policy->arena, text);
}

/* The node has its key and its file. Room is made only for items that the message holds. */
static void
get_node(struct message *message, struct policy *policy, size_t depth, struct node *node)
{
	message->failed |= depth > TREE_DEPTH_MAX;
	node->kind = message_get_up_to(message, NODE_MAP);
	message_get_u32(message, &node->place.line);
	message_get_u32(message, &node->place.column);
	node->key_place = node->place;
	node->text = node->kind == NODE_SCALAR ? get_string(message, policy, BUFFER_MAX) : "";
	if (node->kind != NODE_LIST && node->kind != NODE_MAP)
		return;
	node->count = message_get_up_to(message, message->fields / 3);
	struct node *items = arena_array(&policy->arena, node->count, sizeof(*items));

	node->items = items;
	for (size_t i = 0; i < node->count && !message->failed; i++) {
		items[i].key =
		    node->kind == NODE_MAP ? get_string(message, policy, BUFFER_MAX) : node->key;
		items[i].place.file = node->place.file;
		get_node(message, policy, depth + 1, &items[i]);
	}
}

static void
get_labels(struct message *message, struct policy *policy, struct patterns *labels)
{
	const uint32_t count = message_get_up_to(message, LABELS_MAX);

	for (struct slice label;
	     labels->count < count && message_get_bytes(message, &label) == 0;) {
		message->failed |= memchr(label.data, '\0', label.length) == NULL;
		label.data = arena_text(&policy->arena, label);
		ARENA_APPEND(&policy->arena, labels->items, labels->count, label);
	}
}

void
objects_get(struct message *message, struct policy *policy)
{
	for (size_t i = 0; i < policy->workload_count; i++)
		get_labels(message, policy, &policy->workloads[i].labels);
	const uint32_t count = message_get_up_to(message, message->fields);

	for (size_t i = 0; i < count && !message->failed; i++) {
		struct policy_object object = { .node.key = "" };

		object.kind = message_get_up_to(message, OBJECT_KINDS - 1);
		object.tenant = get_string(message, policy, TENANT_SIZE);
		object.name = get_string(message, policy, HOST_SIZE);
		object.node.place.file = get_string(message, policy, PATH_MAX);
		get_node(message, policy, 1, &object.node);
		message->failed |=
		    i > 0 && policy_compare_objects(&policy->objects[i - 1], &object) >= 0;
		ARENA_APPEND(&policy->arena, policy->objects, policy->object_count, object);
	}
}

const char *
policy_object_owner(const struct policy_object *object)
{
	const struct node *owner = field_find(
	    field_find(field_find(&object->node, "metadata"), "annotations"), OBJECT_OWNER_KEY);

	return owner != NULL ? owner->text : NULL;
}

bool
policy_object_sees(const struct policy_object *object, const char *tenant)
{
	const char *owner = policy_object_owner(object);

	return owner == NULL || strcmp(owner, tenant) == 0;
}
