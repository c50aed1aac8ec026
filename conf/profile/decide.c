/* What a profile means: its risks, the shim's plan, and the supervisor's answers. */
#include "conf/profile/profile.h"
#include "conf/profile/search.h"
#include "privsep/slice.h"

/* Does a rule of this list let some of the risk through? In doubt it does. */
static bool
lifts(const struct profile *profile, enum profile_list list, const struct syscall_rule *risk,
    uint64_t *steps)
{
	for (size_t i = 0; i < profile->lists[list].count; i++) {
		const struct search search = { .inside = risk,
			.also = &profile->lists[list].items[i],
			.outside = { profile->lists[PROFILE_DENY] },
			.steps = steps };

		if (search_run(&search, NULL) != 0)
			return true;
	}
	return false;
}

size_t
profile_risks(const struct profile *profile, struct profile_risk found[SYSCALL_TABLE_MAX])
{
	struct syscall_rule risks[SYSCALL_TABLE_MAX];
	const size_t total = syscall_risks(risks);
	uint64_t steps = 0;
	size_t count = 0;

	for (size_t i = 0; i < total; i++) {
		const struct syscall_rule whole = { .number = risks[i].number,
			.tier = SYSCALL_ALLOW };

		if (lifts(profile, PROFILE_ALLOW, &risks[i], &steps) ||
		    lifts(profile, PROFILE_NOTIFY, &risks[i], &steps) ||
		    lifts(profile, PROFILE_RESERVED, &risks[i], &steps))
			found[count++] =
			    (struct profile_risk){ whole.number, syscall_rule_risk(&whole) };
	}
	return count;
}

static void
plan_rule(struct syscall_plan *plan, struct syscall_rule rule)
{
	if (rule.number >= 0 && rule.number <= SYSCALL_NUMBER_LAST)
		plan->rules[plan->rule_count++] = rule;
}

static bool
is_notified(const struct profile *profile, int32_t number)
{
	return syscall_is_exec(number) ||
	    profile_count_rules(profile, PROFILE_NOTIFY, number, false) > 0 ||
	    profile_count_rules(profile, PROFILE_RESERVED, number, false) > 0;
}

/*
 * A call is in the notify tier whatever its arguments, so that its conditions can change. What it
 * has on the risk list stays out of the supervisor's reach, unless a security approver let it in.
 */
static void
plan_notify(const struct profile *profile, struct syscall_plan *plan)
{
	struct syscall_rule risks[SYSCALL_TABLE_MAX];
	const size_t count = syscall_risks(risks);
	uint64_t steps = 0;

	for (size_t i = 0; i < count; i++) {
		if (is_notified(profile, risks[i].number) &&
		    !lifts(profile, PROFILE_NOTIFY, &risks[i], &steps) &&
		    !lifts(profile, PROFILE_RESERVED, &risks[i], &steps))
			plan_rule(plan, risks[i]);
	}
	for (int32_t number = 0; number <= SYSCALL_NUMBER_LAST; number++) {
		if (is_notified(profile, number))
			plan_rule(plan,
			    (struct syscall_rule){ .number = number, .tier = SYSCALL_NOTIFY });
	}
}

void
profile_compile(struct profile *profile, struct syscall_plan *plan)
{
	*plan = (struct syscall_plan){
		.rules = arena_array(&profile->arena, SYSCALL_RULES_MAX, sizeof(*plan->rules)),
		.paths = arena_array(&profile->arena, profile->path_count, sizeof(*plan->paths)),
		.error = profile->error != EPERM ? profile->error : 0,
		.limited = profile->limited,
	};
	for (enum profile_list list = PROFILE_DENY; list <= PROFILE_ALLOW; list++) {
		for (size_t i = 0; i < profile->lists[list].count; i++)
			plan_rule(plan, profile->lists[list].items[i]);
	}
	plan_notify(profile, plan);
	for (size_t i = 0; i < profile->path_count; i++) {
		const uint32_t rights = profile_listed_rights(profile, &profile->paths[i]);

		if (rights != 0)
			plan->paths[plan->path_count++] =
			    (struct syscall_path){ profile->paths[i].path, rights };
	}
}

/* A program may be listed by its own path, or by the link that the app names. */
static const char *
judge_file(const struct profile *profile, const struct syscall_file *file)
{
	const char *why = "the profile does not list this program";

	for (size_t i = 0; i < profile->program_count; i++) {
		const struct profile_program *program = &profile->programs[i];
		const struct slice path = slice_of(program->path);

		if (!slice_equal(path, file->path) &&
		    (program->any || !slice_equal(path, file->name)))
			continue;
		if (program->any || memcmp(program->hash, file->hash, SYSCALL_HASH_SIZE) == 0)
			return NULL;
		why = "the profile lists this program with another SHA-256";
	}
	return why;
}

const struct syscall_rule *
profile_find_rule(
    const struct profile *profile, enum profile_list list, const struct syscall_call *call)
{
	return syscall_rules_find(profile->lists[list].items, profile->lists[list].count, call);
}

uint32_t
profile_decide(const struct profile *profile, const struct syscall_event *question,
    const char **why, const struct syscall_file **file)
{
	const struct syscall_call *call = &question->call;
	const struct syscall_rule *denial = profile_find_rule(profile, PROFILE_DENY, call);

	*file = NULL;
	*why = "the profile denies this call";
	if (denial != NULL)
		return denial->error != 0 ? denial->error : EPERM;
	if (profile_find_rule(profile, PROFILE_ALLOW, call) != NULL ||
	    profile_find_rule(profile, PROFILE_NOTIFY, call) != NULL)
		return 0;
	*why = "no rule of the profile allows this call";
	if (!syscall_is_exec(call->number))
		return profile->error != 0 ? profile->error : EPERM;
	for (uint32_t i = 0; i < question->file_count; i++) {
		const char *fault = judge_file(profile, &question->files[i]);

		if (fault != NULL) {
			*why = fault;
			*file = &question->files[i];
			return EPERM;
		}
	}
	return question->file_count > 0 ? 0 : EPERM;
}
