/* RuntimePolicies and the objects beside them in a bundle, and the labels that they select by. */
#include "conf/bundle/data_field.h"
#include "conf/bundle/data_select.h"
#include "conf/runtime/spec.h"

/* Might this part of a policy's behaviors lead to another object, or to a workload? */
static bool
looks_around(const struct node *node)
{
	bool found = strcmp(node->key, "expression") == 0 ||
	    strcasestr(node->text, ".cluster.local") != NULL ||
	    strcasestr(node->text, WORKLOAD_SUFFIX) != NULL;

	for (size_t i = 0; !found && i < node->count; i++)
		found = looks_around(&node->items[i]);
	return found;
}

static bool
bears_on_selected(const struct data_share *share, const struct policy_object *object)
{
	const struct policy_workload *workload;

	for (size_t i = 0; (workload = policy_workload(share->policy, i)) != NULL; i++) {
		if ((share->needs[i] & NEED_SELECTED) == 0)
			continue;
		if (object->kind == OBJECT_NAMESPACE
		        ? strcmp(object->name, workload->tenant) == 0
		        : selector_selects(share->policy, object, workload))
			return true;
	}
	return false;
}

void
data_select_objects(struct data_share *share)
{
	const struct policy_object *object;
	bool all = share->whole;

	/* RuntimePolicies come first. */
	for (size_t i = 0; (object = policy_object(share->policy, i)) != NULL; i++) {
		const struct node *behaviors =
		    field_find(field_find(&object->node, "spec"), "behaviors");
		bool wanted = all;

		if (object->kind == OBJECT_RUNTIME_POLICY) {
			wanted = share->whole || bears_on_selected(share, object);
			all |= wanted && behaviors != NULL && looks_around(behaviors);
		} else if (object->kind == OBJECT_NAMESPACE && share->object_count > 0) {
			wanted = all || bears_on_selected(share, object);
		}
		if (wanted)
			ARENA_APPEND(&share->arena, share->objects, share->object_count, object);
	}
	for (size_t i = 0; i < share->policy->workload_count && share->object_count > 0; i++) {
		if (all || (share->needs[i] & NEED_SELECTED) != 0)
			share->needs[i] |= NEED_LABELLED;
	}
}

void
data_read_labels(struct data_reader *reader, const json_t *object, struct workload *workload)
{
	if (json_object_get(object, "labels") == NULL)
		return;
	json_t *labels = data_get_object(reader, object, "labels"), *value;
	struct arena *arena = &reader->policy->arena;
	const char *key;

	if (json_object_size(labels) > LABELS_MAX)
		data_fail(reader, "labels", "has more than %d", LABELS_MAX);
	json_object_foreach (labels, key, value) {
		if (!json_is_string(value))
			data_fail(reader, "labels", "must all be text");
		if (reader->failed)
			return;
		const size_t length = strlen(key) + 1 + strlen(json_string_value(value));
		char *label = arena_array(arena, length + 1, 1);

		stpcpy(stpcpy(label, key) + 1, json_string_value(value));
		ARENA_APPEND(arena, workload->labels.items, workload->labels.count,
		    ((struct slice){ label, length }));
	}
}

void
data_read_objects(struct data_reader *reader, const json_t *list)
{
	const uint32_t before = reader->report->errors;

	for (size_t i = 0; i < json_array_size(list) && reader->report->errors == before; i++)
		policy_add_json_object(
		    reader->policy, json_array_get(list, i), "data.json", reader->report);
	if (reader->report->errors == before)
		policy_settle_objects(reader->policy, reader->report);
	reader->failed |= reader->report->errors > before;
}
