/*
 * Seeded profiles, from their text through the plan and the filter to the supervisor's answer, held
 * to a plain reading: a deny beats an allow, which beats a notify, and all else is refused.
 */
#include <sys/syscall.h>

#include <seccomp.h>

#include "conf/profile/profile.h"
#include "regress/unit/dice.h"
#include "regress/unit/filters.h"

#define PROFILES 150
#define RULES_MAX 4 /* in each list */
#define UNIVERSE (COUNT(calls) * COUNT(values) * COUNT(values))
#define LISTS (PROFILE_NOTIFY + 1)

static const struct {
	const char *name;
	int32_t number;
} calls[] = { { "flock", SYS_flock }, { "fchmod", SYS_fchmod } };
static const char *const comparisons[] = { "==", "!=", "<", "<=", ">", ">=" };
static const uint64_t values[] = { 0, 1, 2, 3, UINT32_MAX, 1UL << 32, 1UL << 32 | 1, UINT64_MAX };
static const uint64_t masks[] = { UINT64_MAX, UINT64_MAX, 3, 1UL << 32 | 1 };

struct draft {
	struct syscall_rule rules[LISTS][RULES_MAX];
	size_t counts[LISTS];
};

static bool
holds(const struct syscall_condition *condition, const struct syscall_call *call)
{
	const uint64_t left = call->arguments[condition->argument] & condition->mask;
	const uint64_t right = condition->value;
	const bool results[] = { left == right, left != right, (left < right), left <= right,
		(left > right), left >= right };

	return results[condition->comparison];
}

static bool
meets(const struct syscall_rule *rule, const struct syscall_call *call)
{
	bool all = rule->number == call->number;

	for (size_t i = 0; i < rule->condition_count; i++)
		all &= holds(&rule->conditions[i], call);
	return all;
}

static bool
listed(const struct draft *draft, enum profile_list list, const struct syscall_call *call)
{
	for (size_t i = 0; i < draft->counts[list]; i++) {
		if (meets(&draft->rules[list][i], call))
			return true;
	}
	return false;
}

static struct syscall_call
call_at(size_t index)
{
	const size_t pair = index / COUNT(calls);

	return (struct syscall_call){ .number = calls[index % COUNT(calls)].number,
		.arguments = { values[pair % COUNT(values)], values[pair / COUNT(values)] } };
}

/* The reader refuses a rule that no call meets, so each is made to fit one. */
static void
draft_rule(struct syscall_rule *rule, struct buffer *text)
{
	const size_t index = roll(UNIVERSE);
	const struct syscall_call call = call_at(index);
	const uint32_t count = roll(8) == 0 ? 0 : 1 + roll(2);

	*rule = (struct syscall_rule){ .number = call.number, .condition_count = count };
	buffer_printf(
	    text, "{ call: %s%s", calls[index % COUNT(calls)].name, count ? ", when: [" : "");
	for (size_t i = 0; i < count; i++) {
		struct syscall_condition *condition = &rule->conditions[i];

		do {
			condition->argument = roll(2);
			condition->comparison = roll(COUNT(comparisons));
			condition->mask = PICK(masks);
			condition->value = PICK(values) & condition->mask;
		} while (!holds(condition, &call));
		buffer_printf(text, "'arg%u & %#lx %s %lu', ", condition->argument, condition->mask,
		    comparisons[condition->comparison], condition->value);
	}
	buffer_printf(text, "%s }, ", count ? "]" : "");
}

static void
draft_profile(struct draft *draft, struct buffer *text)
{
	static const char *const starts[] = { "deny: [", "allow: [", "notify: { calls: [" };

	buffer_printf(text, "version: 1\nworkload: x\ntenant: t\nimage: host\n");
	for (size_t list = 0; list < LISTS; list++) {
		buffer_printf(text, "%s", starts[list]);
		draft->counts[list] = roll(RULES_MAX + 1);
		for (size_t i = 0; i < draft->counts[list]; i++)
			draft_rule(&draft->rules[list][i], text);
		buffer_printf(text, list == PROFILE_NOTIFY ? "] }\n" : "]\n");
	}
}

/* The filter's result is the tier. */
static void
compile(struct profile *profile, struct filter *filter)
{
	struct syscall_plan plan;

	profile_compile(profile, &plan);
	filter_begin(filter);
	for (size_t i = 0; i < plan.rule_count; i++)
		filter_add(filter, &plan.rules[i], plan.rules[i].tier);
	ck_assert_int_eq(filter_end(filter, SYSCALL_DENY), 0);
}

/* Returns the tier in which it passes, or SYSCALL_DENY. */
static enum syscall_tier
enforce(const struct profile *profile, const struct filter *filter, const struct syscall_call *call)
{
	const enum syscall_tier tier = run(filter, call, seccomp_arch_native());
	const struct syscall_file *file;
	const char *why;

	if (tier == SYSCALL_NOTIFY &&
	    profile_decide(profile, &(struct syscall_event){ .call = *call }, &why, &file) != 0)
		return SYSCALL_DENY;
	return tier;
}

static enum syscall_tier
read_plainly(const struct draft *draft, const struct syscall_call *call)
{
	if (listed(draft, PROFILE_DENY, call))
		return SYSCALL_DENY;
	if (listed(draft, PROFILE_ALLOW, call))
		return SYSCALL_ALLOW;
	return listed(draft, PROFILE_NOTIFY, call) ? SYSCALL_NOTIFY : SYSCALL_DENY;
}

START_TEST(a_call_passes_just_where_the_text_says)
{
	static struct filter filter;
	size_t seen[SYSCALL_NOTIFY + 1] = { 0 };

	dice_seed(_i);
	for (int round = 0; round < PROFILES; round++) {
		struct profile profile = { 0 };
		struct report report = { 0 };
		struct buffer text = { 0 };
		struct draft draft;

		draft_profile(&draft, &text);
		ck_assert_msg(profile_read(&profile, "p", buffer_slice(&text), &report) == 0,
		    "%s%s", buffer_slice(&report.lines).data, buffer_slice(&text).data);
		compile(&profile, &filter);
		for (size_t i = 0; i < UNIVERSE; i++) {
			const struct syscall_call call = call_at(i);
			const enum syscall_tier wanted = read_plainly(&draft, &call);

			if (enforce(&profile, &filter, &call) != wanted)
				ck_abort_msg("call %d(%#lx, %#lx) is not of tier %d under\n%s",
				    call.number, call.arguments[0], call.arguments[1], wanted,
				    buffer_slice(&text).data);
			seen[wanted]++;
		}
		profile_free(&profile);
		report_free(&report);
		buffer_free(&text);
	}
	for (size_t tier = 0; tier < COUNT(seen); tier++)
		ck_assert_uint_gt(seen[tier], 1000);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_call_passes_just_where_the_text_says, 0, 2);
}
