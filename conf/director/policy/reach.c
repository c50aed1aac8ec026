/* What reaches beyond a project, where the gate, which sees that project alone, cannot judge it. */
#include "conf/director/policy/confine.h"
#include "conf/director/policy/weigh.h"
#include "conf/yaml/word.h"

static bool
node_equal(const struct node *one, const struct node *other)
{
	if (one == NULL || other == NULL)
		return one == other;
	bool equal = one->kind == other->kind && one->count == other->count &&
	    strcmp(one->text, other->text) == 0;

	for (size_t i = 0; equal && i < one->count; i++)
		equal = node_equal(&one->items[i],
		    one->kind == NODE_MAP ? field_find(other, one->items[i].key)
		                          : &other->items[i]);
	return equal;
}

static const struct declaration *
find_declaration(const struct declarations *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->items[i].name, name) == 0)
			return &list->items[i];
	}
	return NULL;
}

static const struct node *
find_path(const struct declaration *declaration, const char *const *path)
{
	const struct node *node = declaration != NULL ? declaration->spec : NULL;

	while (*path != NULL)
		node = field_find(node, *path++);
	return field_count(node) > 0 ? node : NULL;
}

/* What lets a pod or the fetcher reach an address that a tenant has chosen. */
static const struct reach {
	enum declared_kind kind;
	const char *path[4];
	const char *terms; /* another key whose change matters; "" for any that widens */
	const char *text;
	bool confinable; /* within its own VPC, the choice is the tenant's */
} reaches[] = {
	{ DECLARED_WORKLOAD, { "ip" }, "ports", "has a fixed address", false },
	{ DECLARED_WORKLOAD, { "addresses" }, "ports", "stands for addresses outside the fleet",
	    true },
	{ DECLARED_RULE, { "to", "cidr" }, "", "allows a range of addresses", true },
	{ DECLARED_RULE, { "to", "allow_ips" }, "", "lifts the address guard", true },
	{ DECLARED_RULE, { "from", "jwt", "jwks" }, NULL, "has nodes fetch a URL", false },
	{ DECLARED_CREDENTIAL, { "oauth2", "token_url" }, NULL, "has nodes call a URL", false },
};

static enum confinement
confinement_of(
    const struct project *project, const struct reach *reach, const struct declaration *declaration)
{
	if (!reach->confinable)
		return CONFINED_NOT;
	return reach->kind == DECLARED_RULE ? confine_rule(project, declaration->spec)
	                                    : confine_workload(project, declaration);
}

/* Does one that is being applied reach anything that it did not? The old may be NULL. */
static bool
reaches_further(const struct reach *reach, const struct declaration *old,
    const struct declaration *new, bool widens)
{
	/* Nobody has approved the addresses of a rule that denied. */
	if (!node_equal(find_path(new, reach->path), find_path(old, reach->path)) ||
	    (reach->kind == DECLARED_RULE && rule_denies(old->spec) && !rule_denies(new->spec)))
		return true;
	if (reach->terms == NULL || reach->terms[0] == '\0')
		return reach->terms != NULL && widens;
	return !node_equal(
	    field_find(new->spec, reach->terms), field_find(old->spec, reach->terms));
}

/*
 * No operator has seen what was confined to a VPC, or may have been while it had workloads. A rule
 * that stays as it is can break out, when a workload leaves its VPC or another takes on its labels.
 */
static bool
needs_operator(const struct proposal *proposal, const struct reach *reach,
    const struct declaration *old, const struct declaration *new, bool widens)
{
	const enum confinement now = confinement_of(&proposal->projects[AFTER], reach, new);

	if (now == CONFINED_INSIDE)
		return false;
	if (new->fresh && reaches_further(reach, old, new, widens))
		return true;
	return now == CONFINED_NOT &&
	    confinement_of(&proposal->projects[BEFORE], reach, old) != CONFINED_NOT;
}

static bool
has_fresh(const struct declarations *list)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i].fresh)
			return true;
	}
	return false;
}

static void
weigh_reach(
    const struct proposal *proposal, const struct reach *reach, bool widens, struct ruling *ruling)
{
	const struct declarations *lists = proposal->projects[AFTER].lists;
	const bool callers_change = reach->kind == DECLARED_RULE && reach->confinable &&
	    has_fresh(&lists[DECLARED_WORKLOAD]);

	for (size_t at = 0; at < lists[reach->kind].count; at++) {
		const struct declaration *new = &lists[reach->kind].items[at];
		const struct node *value =
		    new->fresh || callers_change ? find_path(new, reach->path) : NULL;

		if (value == NULL || value->text[strspn(value->text, " \t\r\n")] == '{' ||
		    (reach->kind == DECLARED_RULE && reach->terms != NULL &&
		        rule_denies(new->spec)))
			continue;
		const struct declaration *old = new->fresh
		    ? find_declaration(&proposal->projects[BEFORE].lists[reach->kind], new->name)
		    : new;
		const bool held = needs_operator(proposal, reach, old, new, widens);

		for (size_t i = 0; held && i < field_count(value); i++)
			ruling_add(ruling, APPROVER_OPERATOR, "%s %s in %s %s: %s (address_guard)",
			    declared_kind_names[reach->kind], new->name, new->tenant, reach->text,
			    field_item(value, i)->text);
	}
}

static bool
end_selects(const struct project *project, const struct node *rule, const char *end,
    const struct declaration *workload)
{
	for (size_t i = 0; i < mention_count(rule, end); i++) {
		const struct mention mention = mention_at(project, rule, end, i);

		if (mention_selects(&mention, workload))
			return true;
	}
	return false;
}

static bool
keeps_ports(const struct declaration *old, const struct declaration *new)
{
	const struct node *had = field_find(old->spec, "ports"),
	                  *has = field_find(new->spec, "ports");

	for (size_t i = 0; i < field_count(had); i++) {
		size_t at = 0;

		while (
		    at < field_count(has) && !node_equal(field_item(had, i), field_item(has, at)))
			at++;
		if (at == field_count(has))
			return false;
	}
	return true;
}

/* A workload may slip out of a rule that stays as it is, by its labels or its ports. */
static void
weigh_escapes(const struct proposal *proposal, const struct declaration *rule,
    const struct hash *stored, struct ruling *ruling)
{
	const struct project *after = &proposal->projects[AFTER];
	const struct declarations *workloads = &after->lists[DECLARED_WORKLOAD];

	for (size_t i = 0; i < workloads->count; i++) {
		const struct declaration *new = &workloads->items[i];
		const struct declaration *old =
		    new->fresh ? hash_get(stored, new->name, strlen(new->name)) : NULL;
		bool escapes = false;

		for (const char *const *end = WORDS("from", "to"); old != NULL && *end != NULL;
		     end++)
			escapes |= end_selects(after, rule->spec, *end, old) &&
			    (!end_selects(after, rule->spec, *end, new) ||
			        (field_find(field_find(rule->spec, *end), "port") != NULL &&
			            !keeps_ports(old, new)));
		if (escapes)
			ruling_add(ruling, APPROVER_SECURITY,
			    "Rule %s in %s denies another project's workloads, and may no longer "
			    "cover %s (deny_lifted)",
			    rule->name, rule->tenant, new->name);
	}
}

/* Whom such a rule stopped is not known here, so the gate cannot tell that it held nothing back. */
static void
weigh_foreign_denials(const struct proposal *proposal, struct ruling *ruling)
{
	const struct project *before = &proposal->projects[BEFORE];
	const struct declarations *rules = &before->lists[DECLARED_RULE];
	const struct declarations *workloads = &before->lists[DECLARED_WORKLOAD];
	struct hash stored = { 0 };

	if (proposal->projects[AFTER].lists[DECLARED_WORKLOAD].count == 0)
		return;
	for (size_t i = 0; i < workloads->count; i++)
		arena_index(&stored, workloads->items[i].name, strlen(workloads->items[i].name),
		    &workloads->items[i]);
	for (size_t at = 0; at < rules->count; at++) {
		const struct declaration *old = &rules->items[at];

		if (!rule_denies(old->spec) ||
		    (!mention_reaches(before, old->spec, "from", NULL) &&
		        !mention_reaches(before, old->spec, "to", NULL)))
			continue;
		const struct declaration *new =
		    find_declaration(&proposal->projects[AFTER].lists[DECLARED_RULE], old->name);

		if (new == NULL || (new->fresh && !node_equal(old->spec, new->spec)))
			ruling_add(ruling, APPROVER_SECURITY,
			    "Rule %s in %s denies another project's workloads, and is %s "
			    "(deny_lifted)",
			    old->name, old->tenant, new == NULL ? "removed" : "changed");
		else
			weigh_escapes(proposal, old, &stored, ruling);
	}
	hash_free(&stored, NULL);
}

/* It errs towards yes: a comment may stand before the dot. */
static bool
calls_http(const char *text)
{
	while ((text = strstr(text, "http")) != NULL) {
		text += strlen("http");
		text += strspn(text, " \t\r\n\f)");
		if (text[0] == '.' || strncmp(text, "//", 2) == 0)
			return true;
	}
	return false;
}

static void
list_expressions(const struct node *node, json_t *texts)
{
	if (strcmp(node->key, "expression") == 0)
		json_array_append_new(texts, document_built(json_string_nocheck(node->text)));
	for (size_t i = 0; i < node->count; i++)
		list_expressions(&node->items[i], texts);
}

/* The hosts in a node's runtime.fetch are the operator's. Any variable may be part of a URL. */
static void
weigh_fetches(const struct proposal *proposal, const struct declaration *new, struct ruling *ruling)
{
	const struct declaration *old =
	    find_declaration(&proposal->projects[BEFORE].lists[DECLARED_RUNTIME_POLICY], new->name);
	json_t *texts = document_built(json_array()), *known = document_built(json_array()), *text;
	bool held = false;
	size_t i;

	list_expressions(new->spec, texts);
	if (old != NULL)
		list_expressions(old->spec, known);
	json_array_foreach (texts, i, text) {
		held |= calls_http(json_string_value(text));
	}
	held &= !json_equal(texts, known);
	for (i = 0; held && i < json_array_size(texts); i++)
		ruling_add(ruling, APPROVER_OPERATOR,
		    "RuntimePolicy %s in %s has nodes fetch a URL: %s (address_guard)", new->name,
		    new->tenant, json_string_value(json_array_get(texts, i)));
	json_decref(texts);
	json_decref(known);
}

bool
reach_is_opened(const struct project *project, const char *id)
{
	const struct declarations *rules = &project->lists[DECLARED_RULE];

	for (size_t i = 0; i < rules->count; i++) {
		const struct declaration *rule = &rules->items[i];

		if ((id == NULL || strcmp(rule->name, id) == 0) && confine_rule_opens(rule->spec) &&
		    confine_rule(project, rule->spec) != CONFINED_INSIDE)
			return true;
	}
	return false;
}

void
reach_weigh(const struct proposal *proposal, bool widens, struct ruling *ruling)
{
	const struct declarations *policies =
	    &proposal->projects[AFTER].lists[DECLARED_RUNTIME_POLICY];

	for (size_t i = 0; i < COUNT(reaches); i++)
		weigh_reach(proposal, &reaches[i], widens, ruling);
	for (size_t i = 0; i < policies->count; i++) {
		if (policies->items[i].fresh)
			weigh_fetches(proposal, &policies->items[i], ruling);
	}
	weigh_foreign_denials(proposal, ruling);
}
