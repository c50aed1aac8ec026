#include <stdarg.h>
#include <stdio.h>

#include "conf/director/policy/compose.h"
#include "conf/director/policy/weigh.h"
#include "conf/gate/gate.h"
#include "conf/runtime/loosen.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define REASON_SIZE 2048

const char *const approver_names[APPROVERS] = { "none", "editor", "security", "operator" };

struct loosenings {
	struct ruling *ruling; /* NULL: only note them */
	json_t *known;
};

enum approver
approver_of(const char *name)
{
	enum approver approver = APPROVERS - 1;

	while (approver > APPROVER_NONE && strcmp(name, approver_names[approver]) != 0)
		approver--;
	return approver;
}

/* A tenant chose much of the text, and an approver reads it on a terminal. */
static void
make_printable(char *text)
{
	for (size_t left = strlen(text); left > 0;) {
		uint32_t character;
		size_t length = text_decode((struct slice){ text, left }, &character);

		if (length == 0 || character < ' ' || (character >= 0x7f && character < 0xa0)) {
			length = length > 0 ? length : 1;
			memset(text, '?', length);
		}
		text += length;
		left -= length;
	}
}

void
ruling_add(struct ruling *ruling, enum approver approver, const char *format, ...)
{
	char text[SIGN_DIGEST_SIZE + REASON_SIZE] = "", *line = text + SIGN_DIGEST_SIZE;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, REASON_SIZE, format, arguments);
	va_end(arguments);
	make_printable(line);
	if (ruling->reasons == NULL)
		ruling->reasons = document_built(json_array());
	/* What raises the bar is always shown. */
	if (json_array_size(ruling->reasons) < RULING_REASONS_MAX || approver > ruling->approver) {
		json_array_append_new(ruling->reasons, document_built(json_string(line)));
	} else {
		memcpy(text, ruling->digest, SIGN_DIGEST_SIZE);
		sign_digest(
		    (struct slice){ text, SIGN_DIGEST_SIZE + strlen(line) }, ruling->digest);
		ruling->unlisted++;
	}
	if (approver > ruling->approver)
		ruling->approver = approver;
}

json_t *
ruling_finish(struct ruling *ruling)
{
	json_t *reasons = ruling->reasons != NULL ? ruling->reasons : json_array();

	if (ruling->unlisted > 0)
		json_array_append_new(reasons,
		    json_sprintf("and %zu more (%.16s)", ruling->unlisted, ruling->digest));
	json_t *json =
	    json_pack("{ssso}", "approver", approver_names[ruling->approver], "reasons", reasons);

	*ruling = (struct ruling){ 0 };
	return document_built(json);
}

static void
add_widening(struct ruling *ruling, const struct gate_widening *widening, enum approver approver)
{
	struct buffer line = { 0 };
	const char *joint = ": ";

	if (widening->from[0] != '\0' || widening->to[0] != '\0')
		buffer_printf(
		    &line, "%s -> %s", widening->from[0] ? widening->from : "*", widening->to);
	else
		buffer_printf(&line, "the change as a whole");
	if (widening->rule[0] != '\0')
		buffer_printf(&line, ", by rule %s", widening->rule);
	if (widening->credential[0] != '\0')
		buffer_printf(&line, ", with the credential %s", widening->credential);
	for (uint32_t hold = 1; hold < HOLD_END; hold <<= 1) {
		if ((widening->holds & hold) == 0)
			continue;
		buffer_printf(
		    &line, "%s%s (%s)", joint, gate_hold_text(hold), gate_hold_name(hold));
		joint = ", ";
	}
	if (widening->note[0] != '\0')
		buffer_printf(&line, "; %s", widening->note);
	if (widening->methods[0] != '\0')
		buffer_printf(&line, "; methods %s%s%s", widening->methods,
		    widening->pattern[0] != '\0' ? " on " : "", widening->pattern);
	if (widening->summary[0] != '\0')
		buffer_printf(&line, "; for example %s", widening->summary);
	ruling_add(ruling, approver, "%s", buffer_slice(&line).data);
	buffer_free(&line);
}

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
} reaches[] = {
	{ DECLARED_WORKLOAD, { "ip" }, "ports", "has a fixed address" },
	{ DECLARED_WORKLOAD, { "addresses" }, "ports", "stands for addresses outside the fleet" },
	{ DECLARED_RULE, { "to", "cidr" }, "", "allows a range of addresses" },
	{ DECLARED_RULE, { "to", "allow_ips" }, "", "lifts the address guard" },
	{ DECLARED_RULE, { "from", "jwt", "jwks" }, NULL, "has nodes fetch a URL" },
	{ DECLARED_CREDENTIAL, { "oauth2", "token_url" }, NULL, "has nodes call a URL" },
};

static void
weigh_reach(
    const struct proposal *proposal, const struct reach *reach, bool widens, struct ruling *ruling)
{
	const struct declarations *list = &proposal->projects[AFTER].lists[reach->kind];

	for (size_t at = 0; at < list->count; at++) {
		const struct declaration *new = &list->items[at];
		const struct node *value = new->fresh ? find_path(new, reach->path) : NULL;

		if (value == NULL || value->text[strspn(value->text, " \t\r\n")] == '{' ||
		    (reach->kind == DECLARED_RULE && reach->terms != NULL &&
		        rule_denies(new->spec)))
			continue;
		const struct declaration *old =
		    find_declaration(&proposal->projects[BEFORE].lists[reach->kind], new->name);
		bool held = !node_equal(value, find_path(old, reach->path));

		if (!held && reach->terms != NULL)
			held = reach->terms[0] == '\0'
			    ? widens
			    : !node_equal(field_find(new->spec, reach->terms),
			          field_find(old->spec, reach->terms));
		for (size_t i = 0; held && i < field_count(value); i++)
			ruling_add(ruling, APPROVER_OPERATOR, "%s %s in %s %s: %s (address_guard)",
			    declared_kind_names[reach->kind], new->name, new->tenant, reach->text,
			    field_item(value, i)->text);
	}
}

/* Whom such a rule stopped is not known here, so the gate cannot tell that it held nothing back. */
static void
weigh_foreign_denials(const struct proposal *proposal, struct ruling *ruling)
{
	const struct project *before = &proposal->projects[BEFORE];
	const struct declarations *rules = &before->lists[DECLARED_RULE];

	if (proposal->projects[AFTER].lists[DECLARED_WORKLOAD].count == 0)
		return;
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
	}
}

static struct policy *
compile(const struct composition *composition)
{
	struct report unheard = { 0 };
	struct policy *policy;

	compose_policy(composition, &policy, &unheard);
	report_free(&unheard);
	return policy;
}

static bool
has_reach(const struct project *project)
{
	const struct declarations *rules = &project->lists[DECLARED_RULE];

	for (size_t i = 0; i < rules->count; i++) {
		if (find_path(&rules->items[i], WORDS("to", "cidr")) != NULL ||
		    find_path(&rules->items[i], WORDS("to", "allow_ips")) != NULL)
			return true;
	}
	return false;
}

/* Returns whether anything is widened. */
static bool
compare(const struct proposal *proposal, struct policy *const policies[MOMENTS], uint64_t effort,
    bool hurry, struct ruling *ruling)
{
	const uint32_t grave =
	    HOLD_GUARD | (has_reach(&proposal->projects[AFTER]) ? HOLD_UNDECIDED : 0);
	struct gate_report report;

	gate_compare(policies[BEFORE], policies[AFTER], effort, &report);
	for (size_t i = 0; i < report.count; i++) {
		const struct gate_widening *widening = report.widenings[i];

		ruling->unfinished |= hurry && (widening->holds & HOLD_UNDECIDED) != 0;
		if (widening->holds != 0)
			add_widening(ruling, widening,
			    (widening->holds & grave) != 0 ? APPROVER_OPERATOR : APPROVER_SECURITY);
	}
	const bool widens = report.count > 0;

	gate_report_free(&report);
	return widens;
}

static void
take_loosening(void *context, const struct runtime_loosening *loosening)
{
	const struct loosenings *loosenings = context;
	const char *behavior = runtime_behavior_name(loosening->behavior);
	char key[REASON_SIZE];

	snprintf(key, sizeof(key), "%s: %s", behavior, loosening->note);
	if (loosenings->ruling == NULL)
		json_object_set_new_nocheck(loosenings->known, key, json_true());
	else if (json_object_get(loosenings->known, key) == NULL)
		ruling_add(loosenings->ruling, APPROVER_OPERATOR,
		    "%s.%s%s -> %s: an operator's runtime policy denies less (runtime); %s",
		    loosening->workload->name, loosening->workload->tenant,
		    loosening->others > 0 ? " and more" : "", behavior, loosening->note);
}

/*
 * Policies are merged on the node, so a tenant's allow lifts an operator's "*". A workload may also
 * leave the operator's selector.
 */
static void
weigh_operator_policies(const struct proposal *proposal, struct ruling *ruling)
{
	struct policy *bare[MOMENTS], *whole[MOMENTS];
	struct loosenings loosenings = { .known = document_built(json_object()) };
	int error = 0;

	for (enum moment moment = BEFORE; moment < MOMENTS; moment++) {
		struct composition composition = { .project = &proposal->projects[moment],
			.cluster = proposal->cluster,
			.without_rules = true };

		whole[moment] = compile(&composition);
		composition.without_runtime = true;
		bare[moment] = compile(&composition);
		error |= whole[moment] == NULL || bare[moment] == NULL;
	}
	if (error == 0) {
		error |= runtime_find_loosenings(
		    bare[BEFORE], whole[BEFORE], take_loosening, &loosenings);
		loosenings.ruling = ruling;
		error |=
		    runtime_find_loosenings(bare[AFTER], whole[AFTER], take_loosening, &loosenings);
		json_object_clear(loosenings.known);
		error |=
		    runtime_find_loosenings(bare[BEFORE], bare[AFTER], take_loosening, &loosenings);
	}
	if (error != 0)
		ruling_add(ruling, APPROVER_OPERATOR,
		    "the runtime policies cannot be compared with the operator's (undecided)");
	for (enum moment moment = BEFORE; moment < MOMENTS; moment++) {
		policy_free(bare[moment]);
		policy_free(whole[moment]);
	}
	json_decref(loosenings.known);
}

static bool
has_expression(const struct node *node)
{
	bool found = strcmp(node->key, "expression") == 0;

	for (size_t i = 0; !found && i < node->count; i++)
		found = has_expression(&node->items[i]);
	return found;
}

static bool
evaluates(const struct project *project)
{
	const struct declarations *policies = &project->lists[DECLARED_RUNTIME_POLICY];

	for (size_t i = 0; i < policies->count; i++) {
		if (has_expression(policies->items[i].spec))
			return true;
	}
	return false;
}

void
weigh(const struct proposal *proposal, uint64_t effort, bool hurry, struct ruling *ruling)
{
	const struct project *projects = proposal->projects;
	const bool tenant = projects[AFTER].namespace[0] != '\0';
	struct policy *policies[MOMENTS];
	bool widens = true;

	if (hurry && tenant && proposal->runtime &&
	    (evaluates(&projects[BEFORE]) || evaluates(&projects[AFTER]))) {
		ruling->unfinished = true;
		return;
	}
	for (enum moment moment = BEFORE; moment < MOMENTS; moment++) {
		struct composition composition = { .project = &projects[moment],
			.cluster = proposal->runtime ? proposal->cluster : NULL,
			.without_runtime = !proposal->runtime,
			.without_rules = !tenant,
			.imagined = { &projects[AFTER], &projects[BEFORE] } };

		policies[moment] = compile(&composition);
	}
	if (policies[BEFORE] != NULL && policies[AFTER] != NULL)
		widens = compare(proposal, policies, effort, hurry, ruling);
	else
		ruling_add(ruling, APPROVER_OPERATOR,
		    "the policy of %s cannot be compared with the last (undecided)",
		    tenant ? projects[AFTER].namespace : "the cluster");
	policy_free(policies[BEFORE]);
	policy_free(policies[AFTER]);
	if (!tenant)
		return;
	for (size_t i = 0; i < COUNT(reaches); i++)
		weigh_reach(proposal, &reaches[i], widens, ruling);
	weigh_foreign_denials(proposal, ruling);
	if (proposal->runtime && proposal->cluster != NULL &&
	    proposal->cluster->lists[DECLARED_RUNTIME_POLICY].count > 0)
		weigh_operator_policies(proposal, ruling);
}
