/* An object as JSON. A tree's scalars are all text, so their keys say which are something else. */
#include <inttypes.h>
#include <stdio.h>

#include <jansson.h>

#include "conf/policy/model.h"
#include "conf/yaml/word.h"

static bool
is_among(const char *key, const char *const *words)
{
	while (*words != NULL && strcmp(*words, key) != 0)
		words++;
	return *words != NULL;
}

static json_t *
make_scalar(const struct node *node)
{
	uint64_t number;

	if (is_among(node->key,
	        WORDS("port", "targetPort", "nodePort", "healthCheckNodePort", "timeoutSeconds",
	            "generation")) &&
	    word_number(slice_of(node->text), &number) == 0 && number <= INT32_MAX)
		return json_integer((json_int_t)number);
	if (is_among(node->key,
	        WORDS("immutable", "publishNotReadyAddresses", "allocateLoadBalancerNodePorts")) &&
	    is_among(node->text, WORDS("true", "false")))
		return json_boolean(node->text[0] == 't');
	return json_string(node->text);
}

/* Where users choose the keys, every value is text. */
static json_t *
make_json(const struct node *node, bool textual)
{
	if (node->kind == NODE_NULL)
		return textual ? json_string("") : json_null();
	if (node->kind == NODE_SCALAR)
		return textual ? json_string(node->text) : make_scalar(node);
	json_t *json = node->kind == NODE_MAP ? json_object() : json_array();

	textual |= is_among(node->key,
	    WORDS("data", "binaryData", "labels", "annotations", "selector", "matchLabels"));
	for (size_t i = 0; i < node->count; i++) {
		json_t *item = make_json(&node->items[i], textual);

		if ((node->kind == NODE_MAP ? json_object_set_new(json, node->items[i].key, item)
		                            : json_array_append_new(json, item)) != 0) {
			json_decref(json);
			return NULL;
		}
	}
	return json;
}

json_t *
policy_object_json(const struct policy_object *object)
{
	const bool core = object->kind != OBJECT_RUNTIME_POLICY;
	json_t *json = make_json(&object->node, false);
	int error = json_object_set_new(
	    json, "apiVersion", json_string(core ? "v1" : "runtime.nirmata.io/v1alpha1"));

	if (!core)
		json_object_del(json, "status");
	if (object->tenant[0] != '\0')
		error |= json_object_set_new(
		    json_object_get(json, "metadata"), "namespace", json_string(object->tenant));
	if (error == 0)
		return json;
	json_decref(json);
	return NULL;
}

static const char *
scalar_text(struct arena *arena, const json_t *json)
{
	char number[32];

	if (json_is_string(json))
		return json_string_value(json);
	if (json_is_boolean(json))
		return json_is_true(json) ? "true" : "false";
	snprintf(number, sizeof(number), "%.17g", json_number_value(json));
	return arena_text(arena, slice_of(number));
}

/* It borrows the JSON's text. What is too deep keeps one level more, and so is refused. */
static struct node
make_node(struct arena *arena, json_t *json, const char *key, struct place place, size_t depth)
{
	struct node node = { .text = "", .key = key, .place = place, .key_place = place };
	struct node *items = NULL;
	json_t *item;

	if (json_is_null(json) || depth > TREE_DEPTH_MAX)
		return node;
	node.kind = json_is_object(json) ? NODE_MAP : json_is_array(json) ? NODE_LIST : NODE_SCALAR;
	if (node.kind == NODE_SCALAR)
		node.text = scalar_text(arena, json);
	else
		node.items = items = arena_array(
		    arena, json_array_size(json) + json_object_size(json), sizeof(*items));
	for (size_t i = 0; node.kind == NODE_LIST && i < json_array_size(json); i++)
		items[node.count++] =
		    make_node(arena, json_array_get(json, i), key, place, depth + 1);
	if (node.kind != NODE_MAP)
		return node;
	json_object_foreach (json, key, item) {
		items[node.count++] = make_node(arena, item, key, place, depth + 1);
	}
	return node;
}

struct node
policy_json_node(struct arena *arena, const json_t *json, struct place place)
{
	return make_node(arena, (json_t *)json, "", place, 1);
}

void
policy_add_json_object(struct policy *policy, json_t *json, const char *file, struct report *report)
{
	struct arena arena = { 0 };
	const struct node node = policy_json_node(&arena, json, (struct place){ .file = file });

	policy_add_object(policy, &node, report);
	arena_free(&arena);
}
