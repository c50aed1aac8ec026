#include <strings.h>
#include <sys/param.h>

#include "conf/director/network/acl.h"
#include "conf/director/network/values.h"
#include "conf/yaml/word.h"
#include "privsep/overlay.h"

#define RULES_MAX 200
#define ENTRIES_MAX 200  /* ports of one rule, and again its ranges */
#define MATCHES_MAX 1000 /* in one direction: each rule's ports times its ranges */

struct way {
	const char *key, *ranges, *group;
};

static const struct way ways[] = {
	{ "ingress", "from", "fromGroup" },
	{ "egress", "to", "toGroup" },
};

static bool
parse_port(struct slice text, uint64_t *port)
{
	return word_number(text, port) == 0 && *port >= 1 && *port <= UINT16_MAX;
}

static void
read_port(const struct scope *scope, const struct node *node, json_t *ports)
{
	const char *text = field_text(scope, node, NAME_SIZE);
	uint64_t first, last;

	if (text == NULL)
		return;
	const char *dash = strchr(text, '-');

	if (!parse_port((struct slice){ text, strcspn(text, "-") }, &first) ||
	    !parse_port(slice_of(dash != NULL ? dash + 1 : text), &last) || last < first)
		field_error(scope, node,
		    "a port is from 1 to 65535, or a range such as 8000-8100; not \"%s\"", text);
	else
		json_array_append_new(
		    ports, first == last ? json_integer((json_int_t)first) : json_string(text));
}

static void
read_protocol(const struct scope *scope, const struct node *node, json_t *rule)
{
	static const char *const protocols[] = { "tcp", "udp", "icmp", "any", NULL };
	const struct node *proto = field_require(scope, node, "proto");
	const struct node *list = field_find(node, "ports");
	const size_t count = values_count(scope, list, ENTRIES_MAX);
	uint32_t chosen = 0;

	/* Other clouds write "TCP". */
	while (proto != NULL && protocols[chosen] != NULL &&
	    strcasecmp(proto->text, protocols[chosen]) != 0)
		chosen++;
	if (protocols[chosen] == NULL)
		chosen = field_choice(scope, proto, protocols, 0);
	values_set(rule, "proto", json_string(protocols[chosen]));
	if (list == NULL)
		return;
	json_t *ports = document_built(json_array());

	if (chosen > 1)
		field_error(scope, list, "only tcp and udp have ports");
	else if (list->kind == NODE_NULL || field_count(list) == 0)
		field_error(scope, list, "\"ports\" is empty; to allow every port, leave it out");
	for (size_t i = 0; i < count; i++)
		read_port(scope, field_item(list, i), ports);
	values_set(rule, "ports", ports);
}

static json_t *
read_rule(const struct scope *scope, const struct node *node, const struct way *way, bool groups)
{
	const struct node *ranges = field_given(node, way->ranges);
	const struct node *group = groups ? field_given(node, way->group) : NULL;
	const uint32_t before = scope->report->errors;
	json_t *rule = document_built(json_object());

	field_map(scope, node, WORDS("proto", "ports", way->ranges, groups ? way->group : NULL));
	if (scope->report->errors > before)
		return rule;
	read_protocol(scope, node, rule);
	if (field_count(ranges) == 0 && group == NULL)
		field_error(scope, node, "an %s rule needs \"%s\", where 0.0.0.0/0 is anywhere%s%s",
		    way->key, way->ranges, groups ? "; or " : "", groups ? way->group : "");
	else if (field_count(ranges) > 0 && group != NULL)
		field_error(scope, group, "a rule has \"%s\" or \"%s\"; for both, write two rules",
		    way->ranges, way->group);
	else if (group != NULL)
		values_read_name(scope, group, rule);
	else
		values_read_ranges(scope, ranges, ENTRIES_MAX, rule);
	return rule;
}

static json_t *
named_by(const json_t *rules, const struct way *way)
{
	json_t *named = document_built(json_object());

	for (size_t i = 0; i < json_array_size(rules); i++) {
		const char *group = document_text(json_array_get(rules, i), way->group);

		if (group[0] != '\0')
			values_set(named, group, json_true());
	}
	return named;
}

static json_t *
read_rules(const struct scope *scope, const struct node *list, const struct way *way, bool groups)
{
	const size_t count = list->kind != NODE_NULL ? values_count(scope, list, RULES_MAX) : 0;
	json_t *rules = document_built(json_array());
	size_t matches = 0;

	for (size_t i = 0; i < count; i++) {
		json_t *rule = read_rule(scope, field_item(list, i), way, groups);
		const size_t ports = json_array_size(json_object_get(rule, "ports"));
		const size_t ranges = json_array_size(json_object_get(rule, way->ranges));

		matches += MAX(ports, 1) * MAX(ranges, 1);
		json_array_append_new(rules, rule);
	}
	json_t *named = named_by(rules, way);

	if (matches > MATCHES_MAX)
		field_error(scope, list,
		    "its %s has %zu pairs of a port and a range, and the limit is %d", way->key,
		    matches, MATCHES_MAX);
	if (json_object_size(named) > OVERLAY_PORT_SETS_MAX)
		field_error(scope, list, "its %s may name at most %d groups", way->key,
		    OVERLAY_PORT_SETS_MAX);
	json_decref(named);
	return rules;
}

json_t *
acl_named(const json_t *spec)
{
	json_t *named = document_built(json_object());

	for (const struct way *way = ways; way < ways + COUNT(ways); way++)
		values_set(named, way->key, named_by(json_object_get(spec, way->key), way));
	return named;
}

const char *
acl_join(json_t *all, json_t *named)
{
	const char *crowded = NULL;

	for (const struct way *way = ways; way < ways + COUNT(ways); way++) {
		if (json_object_get(all, way->key) == NULL)
			values_set(all, way->key, json_object());
		json_t *groups = json_object_get(all, way->key);

		json_object_update(groups, json_object_get(named, way->key));
		if (json_object_size(groups) > OVERLAY_PORT_SETS_MAX)
			crowded = way->key;
	}
	return crowded;
}

int
acl_refuse_crowded(struct batch *batch, const struct edit *edit, const char *way, const char *kind,
    const char *name)
{
	return batch_refuse(batch, edit, REFUSAL_INVALID,
	    "the groups of the %s \"%s\" would together name more than %d groups in their %s rules",
	    kind, name, OVERLAY_PORT_SETS_MAX, way);
}

/* "egress:" with its last rule commented out stays closed: the list is empty, not absent. */
void
acl_read(const struct scope *scope, const struct node *map, bool groups, json_t *object)
{
	for (const struct way *way = ways; way < ways + COUNT(ways); way++) {
		const struct node *list = field_find(map, way->key);

		if (list != NULL)
			values_set(object, way->key, read_rules(scope, list, way, groups));
	}
}
