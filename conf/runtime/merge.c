/* The union of the policies that select a workload, as one plan. */
#include <stdlib.h>

#include "conf/policy/model.h"
#include "conf/runtime/model.h"

/* For workloads that no policy selects. */
static const struct merged nothing;

static int
compare_entries(const void *one, const void *other)
{
	return value_compare(&((const struct runtime_entry *)one)->value,
	    &((const struct runtime_entry *)other)->value);
}

static uint32_t
behavior_marks(const struct runtime_rules *rules, enum behavior behavior)
{
	bool closed = false, lifted = false, unknown = false, watched = false;

	for (size_t i = 0; i < rules->count; i++) {
		const struct runtime_policy *policy = rules->policies[i];

		if (!policy->enforce) {
			watched |= policy_watches(policy, behavior);
			continue;
		}
		closed |= policy->deny[behavior].all;
		unknown |= policy->deny[behavior].unknown;
		lifted |= policy->allow[behavior].all;
	}
	return (unknown || (closed && !lifted) ? MARK_CLOSED : 0) | (watched ? MARK_WATCHED : 0);
}

static bool
is_expected(const struct runtime_rules *rules, const struct runtime_entry *entry)
{
	for (size_t i = 0; i < rules->count; i++) {
		const struct runtime_policy *policy = rules->policies[i];

		if (policy->enforce || !policy_watches(policy, entry->behavior))
			continue;
		if ((entry->behavior == BEHAVIOR_DNS && policy->deny[BEHAVIOR_DNS].all) ||
		    !runtime_list_covers(&policy->allow[entry->behavior], &entry->value))
			return false;
	}
	return true;
}

static void
add_list(struct runtime_plan *plan, enum behavior behavior, const struct runtime_list *list,
    uint32_t mark)
{
	for (size_t i = 0; i < list->count; i++)
		plan->entries[plan->count++] =
		    (struct runtime_entry){ behavior, list->values[i], mark };
}

/* Sorts the entries from "start" on, and leaves one for each value that has a mark. */
static void
fold_entries(struct runtime_rules *rules, size_t start)
{
	struct runtime_entry *entries = rules->plan.entries;
	const size_t end = rules->plan.count;
	size_t kept = start;

	qsort(entries + start, end - start, sizeof(*entries), compare_entries);
	for (size_t i = start; i < end;) {
		struct runtime_entry entry = entries[i];

		while (++i < end && compare_entries(&entry, &entries[i]) == 0)
			entry.marks |= entries[i].marks;
		if ((entry.marks & MARK_EXPECT) != 0 && !is_expected(rules, &entry))
			entry.marks &= ~MARK_EXPECT;
		if (entry.marks == 0)
			continue;
		if (entry.value.match == MATCH_PREFIX) {
			const struct table wider = { &entries[start].value, kept - start,
				sizeof(entry) };

			entry.marks |= entries_around(wider, &entry.value);
			rules->prefix_marks |= entry.marks;
		}
		entries[kept++] = entry;
	}
	rules->plan.count = kept;
}

static void
merge_behavior(struct runtime_rules *rules, enum behavior behavior)
{
	struct runtime_plan *plan = &rules->plan;
	const size_t start = plan->count;

	plan->marks[behavior] = behavior_marks(rules, behavior);
	for (size_t i = 0; i < rules->count; i++) {
		const struct runtime_policy *policy = rules->policies[i];

		add_list(plan, behavior, &policy->deny[behavior],
		    policy->enforce ? MARK_DENY : MARK_REPORT);
		if (policy->enforce && (plan->marks[behavior] & MARK_CLOSED) != 0)
			add_list(plan, behavior, &policy->allow[behavior], MARK_ALLOW);
		else if (!policy->enforce && policy_watches(policy, behavior))
			add_list(plan, behavior, &policy->allow[behavior], MARK_EXPECT);
	}
	fold_entries(rules, start);
	if (plan->count > start || plan->marks[behavior] != 0)
		plan->behaviors |= 1U << behavior;
}

static const struct merged *
merge(struct runtime_set *set, const uint8_t *chosen)
{
	struct merged *merged = arena_array(&set->arena, 1, sizeof(*merged));
	struct runtime_rules *rules = &merged->public;
	const struct runtime_policy **policies = NULL;
	size_t room = 1;

	for (size_t i = 0; i < set->count; i++) {
		const struct runtime_policy *policy = &set->members[i].public;

		if (!bitmap_has(chosen, i))
			continue;
		ARENA_APPEND(&set->arena, policies, rules->count, policy);
		for (size_t j = 0; j < BEHAVIORS; j++)
			room += policy->allow[j].count + policy->deny[j].count;
	}
	if (policies == NULL)
		return &nothing;
	rules->policies = policies;
	rules->plan.entries = arena_array(&set->arena, room, sizeof(*rules->plan.entries));
	for (enum behavior behavior = 0; behavior < BEHAVIORS; behavior++) {
		merge_behavior(rules, behavior);
		merged->starts[behavior + 1] = rules->plan.count;
	}
	return merged;
}

static const struct merged *
find_merged(struct runtime_set *set, size_t workload)
{
	uint8_t chosen[RUNTIME_POLICIES_MAX / 8] = { 0 };
	const size_t size = bitmap_size(set->count);

	for (size_t i = 0; i < set->count; i++) {
		if (bitmap_has(set->members[i].selected, workload))
			bitmap_add(chosen, i);
	}
	const struct merged *merged = hash_get(&set->by_members, chosen, size);

	if (merged == NULL) {
		merged = merge(set, chosen);
		arena_index(&set->by_members, chosen, size, merged);
	}
	return merged;
}

const struct runtime_rules *
runtime_rules_for(const struct runtime_set *set, const struct policy_workload *workload)
{
	if (set == NULL || workload == NULL)
		return NULL;
	const struct policy *policy = set->policy;
	const size_t index =
	    ((uintptr_t)workload - (uintptr_t)policy->workloads) / sizeof(*policy->workloads);

	/* One of another policy is known by its name. */
	if (index >= policy->workload_count)
		return runtime_rules_for(
		    set, policy_find_workload(policy, workload->tenant, workload->name));
	if (set->by_workload[index] == NULL)
		set->by_workload[index] = find_merged((struct runtime_set *)set, index);
	return set->by_workload[index] != &nothing ? &set->by_workload[index]->public : NULL;
}
