#include <stdarg.h>
#include <stdio.h>

#include "conf/runtime/loosen.h"
#include "conf/runtime/program.h"
#include "conf/runtime/value.h"

enum age {
	OLD,
	NEW,
	AGES,
};

/* The workloads that have the same rules. */
struct cohort {
	const struct runtime_rules *rules[AGES];
	struct runtime_loosening loosening;
};

struct comparison {
	struct runtime_program *programs[AGES];
	struct runtime_set *sets[AGES];
	bool same_resources;
	runtime_tell *tell;
	void *context;

	/* In hand. */
	struct cohort *cohort;
	enum behavior behavior;
	size_t told;
	const struct unit **units[AGES]; /* those that enforce on the cohort, and a NULL */
};

PRINTF_LIKE(3, 4)
static void
note(struct comparison *comparison, bool vague, const char *format, ...)
{
	struct runtime_loosening loosening = comparison->cohort->loosening;
	char text[RUNTIME_VALUE_SIZE + 2 * HOST_SIZE] = "there are more changes like these";
	va_list arguments;

	if (comparison->told++ > LOOSENINGS_MAX)
		return;
	va_start(arguments, format);
	if (comparison->told <= LOOSENINGS_MAX)
		vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	loosening.behavior = comparison->behavior;
	loosening.note = text;
	loosening.vague = vague || comparison->told > LOOSENINGS_MAX;
	comparison->tell(comparison->context, &loosening);
}

/* In the same order too, since an expression can see the order of a mapping. */
static bool
same_nodes(const struct node *one, const struct node *other)
{
	if (one == NULL || other == NULL)
		return one == other;
	bool same = one->kind == other->kind && one->count == other->count &&
	    strcmp(one->key, other->key) == 0 && strcmp(one->text, other->text) == 0;

	for (size_t i = 0; same && i < one->count; i++)
		same = same_nodes(&one->items[i], &other->items[i]);
	return same;
}

static bool
same_resources(const struct runtime_program *old, const struct runtime_program *new)
{
	for (size_t i = 0; old != NULL && new != NULL; i++) {
		const struct policy_object *one = policy_object(old->policy, old->count + i);
		const struct policy_object *other = policy_object(new->policy, new->count + i);

		if (one == NULL || other == NULL)
			return one == other;
		if (!same_nodes(&one->node, &other->node))
			break;
	}
	return false;
}

/* Would they give the same values, if their servers gave the same replies? */
static bool
same_expressions(const struct comparison *comparison, const struct spec *one,
    const struct spec_rule *rule, const struct spec *other, const struct spec_rule *twin)
{
	bool reads = strstr(rule->expression.node->text, "resource") != NULL;

	if (rule->behavior != twin->behavior || rule->deny != twin->deny ||
	    !same_nodes(rule->expression.node, twin->expression.node) ||
	    one->variable_count != other->variable_count)
		return false;
	for (size_t i = 0; i < one->variable_count; i++) {
		const struct spec_named *left = &one->variables[i], *right = &other->variables[i];

		if (strcmp(left->name, right->name) != 0 ||
		    !same_nodes(left->expression.node, right->expression.node))
			return false;
		reads |= strstr(left->expression.node->text, "resource") != NULL;
	}
	return !reads || comparison->same_resources;
}

/* With no interval, a server's changes never come. */
static bool
is_staler(const struct spec *new, const struct spec *old)
{
	return old->interval_ms > 0 &&
	    (new->interval_ms == 0 || new->interval_ms > old->interval_ms);
}

static bool
has_expression(const struct comparison *comparison, enum age age, const struct spec *spec,
    const struct spec_rule *rule)
{
	for (const struct unit **unit = comparison->units[age]; *unit != NULL; unit++) {
		const struct spec *other = &(*unit)->spec;

		if (age == NEW ? is_staler(other, spec) : is_staler(spec, other))
			continue;
		for (size_t i = 0; i < other->rule_count; i++) {
			if (same_expressions(comparison, spec, rule, other, &other->rules[i]))
				return true;
		}
	}
	return false;
}

static const struct runtime_list *
list_in(const struct comparison *comparison, const struct unit *unit, bool deny)
{
	return &(deny ? unit->policy.deny : unit->policy.allow)[comparison->behavior];
}

/* With no value, it asks for "*". */
static bool
covers(
    const struct comparison *comparison, enum age age, bool deny, const struct runtime_value *value)
{
	for (const struct unit **unit = comparison->units[age]; *unit != NULL; unit++) {
		const struct runtime_list *list = list_in(comparison, *unit, deny);

		if (value == NULL ? list->all : runtime_list_covers(list, value))
			return true;
	}
	return false;
}

/* Each deny of an old policy must remain, and each allow of a new one must have been there. */
static void
compare_side(struct comparison *comparison, const struct unit *unit, bool deny)
{
	const struct runtime_list *list = list_in(comparison, unit, deny);
	char text[RUNTIME_VALUE_SIZE];

	for (size_t i = 0; i < unit->spec.rule_count; i++) {
		const struct spec_rule *rule = &unit->spec.rules[i];

		if (rule->behavior == comparison->behavior && rule->deny == deny &&
		    rule->expression.node != NULL && !unit->computed[i].fresh &&
		    !has_expression(comparison, deny ? NEW : OLD, &unit->spec, rule))
			note(comparison, true,
			    "%s of policy %s, whose values are not known here, is %s",
			    rule->expression.path, unit->facts.name,
			    deny ? "changed, evaluated less often or no longer enforced"
			         : "changed, evaluated less often or new");
	}
	for (size_t i = 0; i < list->count && comparison->told <= LOOSENINGS_MAX; i++) {
		const struct runtime_value *value = &list->values[i];

		if (covers(comparison, NEW, true, value) ||
		    (!deny && covers(comparison, OLD, false, value)))
			continue;
		note(comparison, false, "%s is %s by policy %s", runtime_value_format(value, text),
		    deny ? "no longer denied, as it was" : "now allowed", unit->facts.name);
	}
}

static void
compare_behavior(struct comparison *comparison)
{
	const bool lifted = covers(comparison, OLD, false, NULL);
	const bool closed = covers(comparison, OLD, true, NULL);
	bool unknown = false; /* some deny might give "*" */

	for (const struct unit **unit = comparison->units[OLD]; *unit != NULL; unit++) {
		compare_side(comparison, *unit, true);
		unknown |= list_in(comparison, *unit, true)->unknown;
	}
	if (lifted || !(closed || unknown))
		return;
	if (covers(comparison, NEW, false, NULL) ||
	    (closed && !covers(comparison, NEW, true, NULL))) {
		note(comparison, false, "it is no longer denied by default");
		return;
	}
	for (const struct unit **unit = comparison->units[NEW]; *unit != NULL; unit++)
		compare_side(comparison, *unit, false);
}

static void
compare_cohort(struct comparison *comparison, struct cohort *cohort)
{
	struct arena arena = { 0 };

	comparison->cohort = cohort;
	for (enum age age = OLD; age < AGES; age++) {
		const struct runtime_rules *rules = cohort->rules[age];
		const size_t count = rules != NULL ? rules->count : 0;
		const struct unit **next = arena_array(&arena, count + 1, sizeof(void *));

		comparison->units[age] = next;
		for (size_t i = 0; i < count; i++) {
			const struct member *member = (const struct member *)rules->policies[i];

			if (member->public.enforce)
				*next++ = &comparison->programs[age]
				               ->units[member - comparison->sets[age]->members];
		}
	}
	for (comparison->behavior = 0; comparison->behavior < BEHAVIORS; comparison->behavior++) {
		comparison->told = 0;
		compare_behavior(comparison);
	}
	arena_free(&arena);
}

static void
compare_workloads(struct comparison *comparison, const struct policy *new)
{
	const struct policy_workload *workload;
	struct cohort **cohorts = NULL;
	struct arena arena = { 0 };
	struct hash by_rules = { 0 };
	size_t count = 0;

	for (size_t i = 0; (workload = policy_workload(new, i)) != NULL; i++) {
		const struct cohort key = { { runtime_rules_for(comparison->sets[OLD], workload),
			                        runtime_rules_for(
			                            comparison->sets[NEW], workload) },
			{ .workload = workload } };

		if (workload->remote || key.rules[OLD] == NULL)
			continue;
		struct cohort *cohort = hash_get(&by_rules, key.rules, sizeof(key.rules));

		if (cohort != NULL) {
			cohort->loosening.others++;
			continue;
		}
		cohort = memcpy(arena_array(&arena, 1, sizeof(key)), &key, sizeof(key));
		arena_index(&by_rules, key.rules, sizeof(key.rules), cohort);
		ARENA_APPEND(&arena, cohorts, count, cohort);
	}
	for (size_t i = 0; i < count; i++)
		compare_cohort(comparison, cohorts[i]);
	hash_free(&by_rules, NULL);
	arena_free(&arena);
}

int
runtime_find_loosenings(
    const struct policy *old, const struct policy *new, runtime_tell *tell, void *context)
{
	struct comparison comparison = { .tell = tell, .context = context };
	struct report report = { 0 };
	int error = 0;

	for (enum age age = OLD; age < AGES && error == 0; age++) {
		error = runtime_compile(
		    age == OLD ? old : new, NULL, &comparison.programs[age], &report);
		runtime_evaluate_all(comparison.programs[age], NULL);
		comparison.sets[age] = runtime_program_set(comparison.programs[age]);
	}
	comparison.same_resources =
	    same_resources(comparison.programs[OLD], comparison.programs[NEW]);
	if (error == 0)
		compare_workloads(&comparison, new);
	for (enum age age = OLD; age < AGES; age++) {
		runtime_set_free(comparison.sets[age]);
		runtime_program_free(comparison.programs[age]);
	}
	report_free(&report);
	return error;
}
