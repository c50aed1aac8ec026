/* Kubernetes' label selectors, over a workload's labels or its tenant's. */
#include "conf/runtime/spec.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define REQUIREMENTS_MAX 256
#define NAME_LABEL "kubernetes.io/metadata.name"

enum relation {
	OPERATOR_IN,
	OPERATOR_NOT_IN,
	OPERATOR_EXISTS,
	OPERATOR_DOES_NOT_EXIST,
	OPERATORS,
};

static const char *const operators[OPERATORS + 1] = { "In", "NotIn", "Exists", "DoesNotExist" };

/* Whose labels are asked for: a workload's, or else a tenant's. */
struct subject {
	const struct policy_workload *workload;
	const char *tenant;
	const struct node *labels;
};

void
selector_check_texts(const struct cursor *map)
{
	for (size_t i = 0, count = cursor_map(map, NULL) ? map->node->count : 0; i < count; i++) {
		const struct node *item = &map->node->items[i];

		if (item->kind == NODE_LIST || item->kind == NODE_MAP)
			field_text(&map->scope, item, BUFFER_MAX);
	}
}

/* Text that no label is likely to have would select nothing, and so enforce nothing. */
static void
check_word(const struct cursor *cursor, const struct node *node, const char *text)
{
	if (strpbrk(text, "*, ") != NULL || word_has_control(text))
		field_error(&cursor->scope, node,
		    "\"%.64s\" cannot be part of a label; a selector has no wildcards, and "
		    "matchExpressions takes several values",
		    text);
}

static void
check_requirement(const struct cursor *item)
{
	if (!cursor_map(item, WORDS("key", "operator", "values")))
		return;
	const struct cursor values = cursor_field(item, "values");
	const char *key = cursor_require(item, "key", HOST_SIZE);
	const uint32_t choice = field_choice(&item->scope,
	    field_require(&item->scope, item->node, "operator"), operators, OPERATORS);
	const size_t count = field_count(values.node);

	if (key != NULL)
		check_word(item, item->node, key);
	if (choice != OPERATORS && (choice <= OPERATOR_NOT_IN) != (count > 0))
		field_error(&values.scope, item->node, "%s %s", operators[choice],
		    count > 0 ? "takes no values" : "needs at least one value");
	for (size_t i = 0; i < count; i++) {
		const struct node *value = field_item(values.node, i);

		if (value->kind != NODE_SCALAR)
			field_text(&values.scope, value, HOST_SIZE);
		check_word(&values, value, value->text);
	}
}

void
selector_check(const struct cursor *selector)
{
	if (!cursor_map(selector, WORDS("matchLabels", "matchExpressions")))
		return;
	const struct cursor labels = cursor_field(selector, "matchLabels");
	const struct cursor requirements = cursor_field(selector, "matchExpressions");
	const size_t count = cursor_count(&requirements, REQUIREMENTS_MAX);

	selector_check_texts(&labels);
	for (size_t i = 0; labels.node != NULL && i < labels.node->count; i++) {
		check_word(&labels, &labels.node->items[i], labels.node->items[i].key);
		check_word(&labels, &labels.node->items[i], labels.node->items[i].text);
	}
	for (size_t i = 0; i < count; i++) {
		const struct cursor item = cursor_item(&requirements, i);

		check_requirement(&item);
	}
}

static const char *
label_of(const struct subject *subject, const char *key)
{
	if (subject->workload != NULL)
		return policy_label(subject->workload, key);
	if (strcmp(key, NAME_LABEL) == 0)
		return subject->tenant;
	const struct node *label = field_find(subject->labels, key);

	return label != NULL ? label->text : NULL;
}

static bool
has_labels(const struct subject *subject, const struct node *labels)
{
	for (size_t i = 0; labels != NULL && i < labels->count; i++) {
		const char *value = label_of(subject, labels->items[i].key);

		if (value == NULL || strcmp(value, labels->items[i].text) != 0)
			return false;
	}
	return true;
}

static bool
is_operator(const struct node *node, enum relation which)
{
	return slice_equal_folded(slice_of(node->text), slice_of(operators[which]));
}

static bool
meets(const struct subject *subject, const struct node *requirement)
{
	const struct node *key = field_find(requirement, "key");
	const struct node *how = field_find(requirement, "operator");
	const struct node *values = field_find(requirement, "values");

	if (key == NULL || how == NULL)
		return false;
	const char *value = label_of(subject, key->text);
	bool found = value != NULL && field_count(values) == 0;

	for (size_t i = 0; value != NULL && !found && i < field_count(values); i++)
		found = strcmp(field_item(values, i)->text, value) == 0;
	return found == (is_operator(how, OPERATOR_IN) || is_operator(how, OPERATOR_EXISTS));
}

static bool
selects(const struct node *selector, const struct subject *subject)
{
	const struct node *requirements = field_find(selector, "matchExpressions");

	for (size_t i = 0; i < field_count(requirements); i++) {
		if (!meets(subject, field_item(requirements, i)))
			return false;
	}
	return has_labels(subject, field_find(selector, "matchLabels"));
}

bool
selector_has_labels(const struct node *labels, const struct policy_workload *workload)
{
	return has_labels(&(struct subject){ .workload = workload }, labels);
}

bool
selector_selects(const struct policy *policy, const struct policy_object *object,
    const struct policy_workload *workload)
{
	const struct node *spec = field_find(&object->node, "spec");

	if (!policy_object_sees(object, workload->tenant) ||
	    !selects(field_find(spec, "podSelector"), &(struct subject){ .workload = workload }))
		return false;
	const struct policy_object *tenant =
	    policy_find_object(policy, OBJECT_NAMESPACE, "", workload->tenant);
	const struct node *metadata = tenant != NULL ? field_find(&tenant->node, "metadata") : NULL;

	return selects(field_find(spec, "namespaceSelector"),
	    &(struct subject){
	        .tenant = workload->tenant, .labels = field_find(metadata, "labels") });
}
