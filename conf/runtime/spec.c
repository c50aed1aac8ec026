/* The fields of a RuntimePolicy. */
#include <stdlib.h>

#include "conf/cel/cel.h"
#include "conf/runtime/spec.h"
#include "conf/runtime/value.h"
#include "conf/yaml/word.h"

#define INTERVAL_MOST_MS (366 * 86400e3)

/* As Kubernetes reads a duration, which may have fractions. Negative if it is none. */
static double
parse_interval(const char *text)
{
	static const struct {
		const char *name;
		double milliseconds;
	} units[] = { { "ns", 1e-6 }, { "us", 1e-3 }, { "ms", 1 }, { "s", 1e3 }, { "m", 60e3 },
		{ "h", 3600e3 }, { "d", 86400e3 } };
	double total = 0;

	if (strcmp(text, "0") == 0)
		return 0;
	while (*text != '\0') {
		char *end;
		const double number = strtod(text, &end);
		const struct slice unit = { end, strspn(end, WORD_LOWER) };
		size_t i = 0;

		while (i < COUNT(units) && !slice_equal(unit, slice_of(units[i].name)))
			i++;
		if (end == text || end != text + strspn(text, WORD_DIGITS ".") || i == COUNT(units))
			return -1;
		total += number * units[i].milliseconds;
		text = end + unit.length;
	}
	return total;
}

static uint64_t
read_interval(const struct cursor *cursor)
{
	const char *text = field_text(&cursor->scope, cursor->node, NAME_SIZE);
	const double interval = text != NULL ? parse_interval(text) : 0;

	if (interval == 0 || (interval >= SPEC_INTERVAL_LEAST_MS && interval <= INTERVAL_MOST_MS))
		return (uint64_t)interval;
	field_error(&cursor->scope, cursor->node,
	    "\"%s\" must be a duration from %dms to 366d, such as 30s or 1h30m", text,
	    SPEC_INTERVAL_LEAST_MS);
	return 0;
}

static bool
is_identifier(const char *text)
{
	return word_made_of(text, WORD_ALPHANUMERIC "_") && strchr(WORD_DIGITS, text[0]) == NULL;
}

static size_t
read_named(const struct cursor *list, size_t most, bool identifiers, struct spec_named **items)
{
	const size_t total = cursor_count(list, most);
	size_t count = 0;

	*items = arena_array(list->arena, total, sizeof(**items));
	for (size_t i = 0; i < total; i++) {
		const struct cursor item = cursor_item(list, i);
		size_t first = 0;

		if (!cursor_map(&item, WORDS("name", "expression")))
			continue;
		const char *name = cursor_require(&item, "name", HOST_SIZE);

		if (cursor_require(&item, "expression", CEL_SOURCE_MAX + 1) == NULL || name == NULL)
			continue;
		while (first < count && strcmp((*items)[first].name, name) != 0)
			first++;
		const struct cursor at = cursor_field(&item, "name");

		if (first < count)
			field_error(&at.scope, at.node, "duplicate name \"%s\"", name);
		else if (identifiers && !is_identifier(name))
			field_error(&at.scope, at.node,
			    "\"%s\" must be letters, digits and \"_\", and not start with a digit",
			    name);
		else if (word_has_control(name))
			field_error(&at.scope, at.node, "\"%s\" has a control character", name);
		else
			(*items)[count++] =
			    (struct spec_named){ name, cursor_field(&item, "expression") };
	}
	return count;
}

static void
check_values(const struct cursor *values, enum behavior behavior)
{
	const size_t count = cursor_count(values, RUNTIME_ENTRIES_MAX);

	for (size_t i = 0; i < count; i++) {
		const struct node *node = field_item(values->node, i);
		char room[RUNTIME_VALUE_SIZE];
		struct runtime_value value;

		if (runtime_is_all(slice_of(node->text)))
			continue;
		const char *why = runtime_value_parse(behavior, slice_of(node->text), &value, room);

		if (why == NULL)
			continue;
		const struct cursor item = cursor_item(values, i);

		if (field_text(&item.scope, node, BUFFER_MAX) != NULL)
			field_error(&item.scope, node, "\"%.200s\" %s", node->text, why);
	}
}

static void
read_rule(const struct cursor *parent, enum behavior behavior, bool deny, struct spec *spec)
{
	const struct cursor side = cursor_field(parent, deny ? "deny" : "allow");

	if (!cursor_map(&side, WORDS("values", "expression")))
		return;
	struct spec_rule rule = { behavior, deny, cursor_field(&side, "values"),
		cursor_field(&side, "expression") };
	const struct node *expression = rule.expression.node;

	check_values(&rule.values, behavior);
	if (expression != NULL &&
	    ((expression->kind == NODE_SCALAR && expression->text[0] == '\0') ||
	        field_text(&rule.expression.scope, expression, CEL_SOURCE_MAX + 1) == NULL))
		rule.expression.node = NULL;
	if (field_count(rule.values.node) > 0 || rule.expression.node != NULL)
		ARENA_APPEND(parent->arena, spec->rules, spec->rule_count, rule);
}

static void
read_behavior(const struct cursor *item, struct spec *spec)
{
	const uint32_t before = item->scope.report->errors;
	const char *first = NULL;

	if (!cursor_map(item, WORDS("network", "exec", "open", "protocol", "dns")))
		return;
	for (enum behavior behavior = 0; behavior < BEHAVIORS; behavior++) {
		const char *name = runtime_behavior_name(behavior);
		const struct cursor cursor = cursor_field(item, name);

		if (!cursor_map(&cursor, WORDS("allow", "deny")))
			continue;
		if (first != NULL)
			field_error(&item->scope, item->node,
			    "has both %s and %s; give each an item of its own, starting \"- \"",
			    first, name);
		first = name;
		if (behavior == BEHAVIOR_DNS && spec->enforce)
			field_error(&cursor.scope, cursor.node,
			    "dns only reports, so it needs \"mode: monitor\"; "
			    "to block a name, use a network behavior");
		read_rule(&cursor, behavior, false, spec);
		read_rule(&cursor, behavior, true, spec);
	}
	if (first == NULL && item->scope.report->errors == before)
		field_error(&item->scope, item->node,
		    "needs one of network, exec, open, protocol and dns, with allow or deny "
		    "beneath it");
}

static void
read_filter(const struct cursor *filter, struct spec *spec)
{
	if (!cursor_map(filter, WORDS("expressions")))
		return;
	const struct cursor list = cursor_field(filter, "expressions");

	if (spec->enforce)
		field_error(&filter->scope, filter->node,
		    "needs \"mode: monitor\": every denial that is enforced is reported");
	if (field_count(list.node) == 0)
		field_error(&list.scope, list.node != NULL ? list.node : filter->node,
		    "needs at least one item; without a monitorFilter, every finding is reported");
	spec->filter_count = read_named(&list, SPEC_FILTERS_MAX, false, &spec->filters);
}

static void
read_scope(const struct cursor *top, struct spec *spec)
{
	const struct cursor mode = cursor_field(top, "mode");
	const struct cursor pods = cursor_field(top, "podSelector");
	const struct cursor tenants = cursor_field(top, "namespaceSelector");

	spec->enforce = field_choice(&mode.scope, mode.node, WORDS("monitor", "enforce"), 0) == 1;
	selector_check(&pods);
	selector_check(&tenants);
	if (spec->enforce && pods.node == NULL && tenants.node == NULL)
		field_error(&mode.scope, mode.node,
		    "enforce needs spec.podSelector or spec.namespaceSelector; "
		    "\"podSelector: {}\" selects every pod");
}

void
spec_read(const struct cursor *root, struct spec *spec)
{
	const struct cursor top = cursor_field(root, "spec");

	*spec = (struct spec){ 0 };
	cursor_map(root, WORDS("apiVersion", "kind", "metadata", "spec", "status"));
	field_choice(&root->scope, field_find(root->node, "apiVersion"),
	    WORDS("runtime.nirmata.io/v1alpha1", "runtime.kyverno.io/v1alpha1"), 0);
	if (!cursor_map(&top,
	        WORDS("mode", "podSelector", "namespaceSelector", "evaluationInterval", "variables",
	            "behaviors", "monitorFilter")))
		return;
	const struct cursor interval = cursor_field(&top, "evaluationInterval");
	const struct cursor variables = cursor_field(&top, "variables");
	const struct cursor behaviors = cursor_field(&top, "behaviors");
	const struct cursor filter = cursor_field(&top, "monitorFilter");
	const size_t count = cursor_count(&behaviors, SPEC_BEHAVIORS_MAX);

	read_scope(&top, spec);
	spec->interval_ms = read_interval(&interval);
	spec->variable_count = read_named(&variables, SPEC_VARIABLES_MAX, true, &spec->variables);
	for (size_t i = 0; i < count; i++) {
		const struct cursor item = cursor_item(&behaviors, i);

		read_behavior(&item, spec);
	}
	read_filter(&filter, spec);
}
