#include "conf/director/policy/confine.h"
#include "conf/policy/range.h"
#include "privsep/slice.h"

#define VPC_BITS_MIN (96 + 16)

static const char *const opening_keys[] = { "cidr", "allow_ips" };

/* Widens the span, which starts zeroed, to hold the list too. False once no VPC could hold it. */
static bool
span_list(const struct node *list, struct prefix *span)
{
	for (size_t i = 0; i < field_count(list); i++) {
		struct report unheard = { 0 };
		struct prefix prefix;
		const bool valid = field_prefix(
		    &(struct scope){ .report = &unheard }, field_item(list, i), &prefix);

		report_free(&unheard);
		if (!valid || !address_is_ipv4(&prefix.address))
			return false;
		if (span->bits == 0)
			*span = prefix;
		while (span->bits >= VPC_BITS_MIN && !range_lies_within(&prefix, span)) {
			span->bits--;
			span->address.bytes[span->bits / 8] &= (uint8_t) ~(0x80 >> span->bits % 8);
		}
		if (span->bits < VPC_BITS_MIN || range_kind_of(&span->address) != RANGE_PRIVATE)
			return false;
	}
	return true;
}

static bool
span_rule(const struct node *rule, struct prefix *span)
{
	bool fits = true;

	*span = (struct prefix){ 0 };
	for (size_t i = 0; i < COUNT(opening_keys) && fits; i++)
		fits = span_list(field_find(field_find(rule, "to"), opening_keys[i]), span);
	return fits;
}

static bool
range_holds(const json_t *vpc, const struct prefix *span)
{
	struct prefix range;

	return vpc != NULL && prefix_parse(slice_of(document_text(vpc, "cidr")), &range) == 0 &&
	    range_lies_within(span, &range);
}

static bool
vpc_holds(
    const struct project *project, const struct declaration *workload, const struct prefix *span)
{
	return range_holds(json_object_get(project->vpcs, workload->vpc), span);
}

static bool
some_vpc_holds(const struct project *project, const struct prefix *span)
{
	const char *name;
	const json_t *vpc;

	json_object_foreach (project->vpcs, name, vpc) {
		if (range_holds(vpc, span))
			return true;
	}
	return false;
}

bool
confine_rule_opens(const struct node *rule)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT(opening_keys); i++)
		count += field_count(field_find(field_find(rule, "to"), opening_keys[i]));
	return count > 0 && !rule_denies(rule);
}

static enum confinement
judge_callers(const struct project *project, const struct node *rule, const struct prefix *span)
{
	const struct declarations *workloads = &project->lists[DECLARED_WORKLOAD];
	enum confinement found = CONFINED_IDLE;

	for (size_t i = 0; i < mention_count(rule, "from"); i++) {
		const struct mention mention = mention_at(project, rule, "from", i);

		for (size_t j = 0; j < workloads->count; j++) {
			if (!mention_selects(&mention, &workloads->items[j]))
				continue;
			if (!vpc_holds(project, &workloads->items[j], span))
				return CONFINED_NOT;
			found = CONFINED_INSIDE;
		}
	}
	return found;
}

enum confinement
confine_rule(const struct project *project, const struct node *rule)
{
	struct prefix span;

	return span_rule(rule, &span) && some_vpc_holds(project, &span)
	    ? judge_callers(project, rule, &span)
	    : CONFINED_NOT;
}

bool
confine_rule_needs(const struct project *project, const struct node *rule, const json_t *vpc)
{
	struct prefix span;

	return confine_rule_opens(rule) && span_rule(rule, &span) && range_holds(vpc, &span) &&
	    !some_vpc_holds(project, &span) && judge_callers(project, rule, &span) == CONFINED_IDLE;
}

enum confinement
confine_workload(const struct project *project, const struct declaration *workload)
{
	struct prefix span = { 0 };

	return span_list(field_find(workload->spec, "addresses"), &span) &&
	        vpc_holds(project, workload, &span)
	    ? CONFINED_INSIDE
	    : CONFINED_NOT;
}

static void
mark_unconfined(const struct project *project, const struct node *rule, bool *marks)
{
	const struct declarations *workloads = &project->lists[DECLARED_WORKLOAD];
	struct prefix span;
	const bool fits = span_rule(rule, &span);

	for (size_t i = 0; i < mention_count(rule, "from"); i++) {
		const struct mention mention = mention_at(project, rule, "from", i);

		for (size_t j = 0; j < workloads->count; j++) {
			const struct declaration *workload = &workloads->items[j];

			if (!marks[j] && workload->vpc != NULL &&
			    mention_selects(&mention, workload))
				marks[j] = !fits || !vpc_holds(project, workload, &span);
		}
	}
}

json_t *
confine_callers(const struct project *project)
{
	const struct declarations *workloads = &project->lists[DECLARED_WORKLOAD];
	const struct declarations *rules = &project->lists[DECLARED_RULE];
	json_t *callers = document_built(json_object());
	struct arena arena = { 0 };

	if (json_object_size(project->vpcs) == 0)
		return callers;
	bool *marks = arena_array(&arena, workloads->count + 1, sizeof(*marks));

	for (size_t i = 0; i < rules->count; i++) {
		if (confine_rule_opens(rules->items[i].spec))
			mark_unconfined(project, rules->items[i].spec, marks);
	}
	for (size_t i = 0; i < workloads->count; i++) {
		const struct declaration *workload = &workloads->items[i];

		if (workload->vpc != NULL && !marks[i])
			json_object_set_new(callers,
			    node_printf(&arena, "%s.%s", workload->name, workload->tenant),
			    json_true());
	}
	arena_free(&arena);
	return callers;
}
