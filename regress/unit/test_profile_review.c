/* The comparison of two profiles, by cases and against brute force. */
#include <stdlib.h>
#include <sys/syscall.h>

#include "conf/profile/review.h"
#include "regress/unit/unit.h"

#define ROUNDS 2000
#define HEAD "version: 1\nworkload: web\ntenant: t\nimage: host\n"
#define SHELL(hash) "notify: { exec: [{ path: /bin/sh, sha256: " hash " }] }\n"
#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"

static const struct {
	const char *old, *new, *changes;
	bool restart;
} cases[] = {
	{ "allow: [read, write]", "allow: [write, read, read]", "", false },
	{ "allow: [read]",
	    "allow: [{ call: read, when: arg0 < 9 }, { call: read, when: arg0 > 8 }]", "", true },
	{ "allow: [read]\ndeny: [{ call: read, when: arg1 == 7 }]", "allow: [read]",
	    "+allow read read(0, 7);", true },
	{ "notify: { calls: [kill] }", "allow: [kill]",
	    "+allow kill: the supervisor is no longer asked;", true },
	{ "notify: { reserved: [kill] }", "notify: { calls: [kill] }",
	    "+notify kill; no longer reserve kill;", false },
	{ "", "notify: { reserved: [bpf] }", "+reserve bpf;", true },
	{ SHELL(ZEROS), SHELL("any"), "+exec /bin/sh sha256 any;", false },
	{ SHELL("any"), "allow: [execve]", "+allow execve: programs are not checked;", true },
	{ "allow: [execve]", SHELL("any"), "-allow execve: the supervisor now decides it;", true },
	{ SHELL("any") "deny: [execveat]", SHELL("any"), "+notify execveat;", true },
	{ "paths: { read: [/usr] }", "paths: { read: [/usr/lib, /usr2] }",
	    "+read /usr2;-read /usr;", true },
	{ "paths: { read: [/a], write: [] }", "paths: { read: [], write: [/a] }", "+write /a;",
	    true },
	{ "paths: { read: [] }", "paths: { read: [], write: [/a] }", "+read /a;-write anywhere;",
	    true },
	{ "paths: { execute: [/usr] }", "", "+execute anywhere;", true },
	{ "", "errno: ENOSYS", " deny the rest with ENOSYS;", true },
};

static void
read_body(struct profile *profile, const char *body)
{
	struct report report = { 0 };
	struct buffer text = { 0 };

	buffer_printf(&text, HEAD "%s", body);
	ck_assert_int_eq(profile_read(profile, "f", buffer_slice(&text), &report), 0);
	buffer_free(&text);
	report_free(&report);
}

START_TEST(each_change_is_named)
{
	struct profile old = { 0 }, new = { 0 };
	struct review review = { 0 };
	struct buffer text = { 0 };

	read_body(&old, cases[_i].old);
	read_body(&new, cases[_i].new);
	review_profiles(&review, &old, &new);
	for (size_t i = 0; i < review.count; i++) {
		const struct review_change *change = &review.changes[i];

		buffer_printf(&text, "%c%s%s%s;", "+- "[change->effect], change -> text,
		    change -> example ? " " : "", change->example ? change->example : "");
	}
	assert_slice(buffer_slice(&text), cases[_i].changes);
	ck_assert_int_eq(review.widens, strchr(cases[_i].changes, '+') != NULL);
	ck_assert_int_eq(review.restart, cases[_i].restart);
	buffer_free(&text);
	review_free(&review);
	profile_free(&old);
	profile_free(&new);
}

/* Only a profile built to be hard gets here: each rule doubles the search. */
START_TEST(a_search_that_runs_out_holds)
{
	struct profile old = { 0 }, new = { 0 };
	struct review review = { 0 };

	read_body(&new, "allow: [read]");
	read_body(
	    &old, "allow: [{ call: read, when: arg5 == 0 }, { call: read, when: arg5 != 0 }]");
	for (uint32_t bit = 0; bit < 40; bit++) {
		const struct syscall_rule rule = { SYS_read, .condition_count = 2,
			.conditions = {
			    { 0, SYSCALL_EQ, 1UL << bit, 0 }, { 1, SYSCALL_EQ, 1UL << bit, 0 } } };

		profile_add_rule(&old, PROFILE_ALLOW, rule);
	}
	review_profiles(&review, &old, &new);
	ck_assert(review.widens && strstr(review.changes[0].text, "too intricate") != NULL);
	review_free(&review);
	profile_free(&old);
	profile_free(&new);
}

static void
add_random(struct profile *profile, unsigned seed, size_t count)
{
	static const uint64_t masks[] = { UINT64_MAX, UINT64_MAX, 1, 5, 6 };

	for (size_t i = 0; i < count; i++) {
		struct syscall_rule rule = { SYS_read, .condition_count = 1 + rand_r(&seed) % 3 };

		for (uint32_t j = 0; j < rule.condition_count; j++) {
			rule.conditions[j].argument = rand_r(&seed) % 2;
			rule.conditions[j].comparison = rand_r(&seed) % (SYSCALL_GE + 1);
			rule.conditions[j].mask = masks[rand_r(&seed) % COUNT(masks)];
			rule.conditions[j].value = rand_r(&seed) % 8;
		}
		profile_add_rule(profile, rand_r(&seed) % (PROFILE_NOTIFY + 1), rule);
	}
}

/* 2 if the kernel allows it, 1 if the supervisor does, and otherwise 0. */
static int
ease_of(
    const struct profile *profile, const struct syscall_plan *plan, uint64_t first, uint64_t second)
{
	const struct syscall_event question = { .call = { SYS_read, { first, second } } };
	const struct syscall_rule *rule =
	    syscall_rules_find(plan->rules, plan->rule_count, &question.call);
	const struct syscall_file *file;
	const char *why;

	if (rule == NULL || rule->tier != SYSCALL_NOTIFY)
		return rule != NULL && rule->tier == SYSCALL_ALLOW ? 2 : 0;
	return profile_decide(profile, &question, &why, &file) == 0;
}

/* Values below 16 stand for all, since the rules tell apart only three bits and what is over 7. */
static bool
compare_with_brute_force(struct profile *old, struct profile *new)
{
	struct syscall_plan before, after;
	struct review review = { 0 };
	bool widens = false;

	profile_compile(old, &before);
	profile_compile(new, &after);
	for (uint64_t i = 0; i < 256; i++)
		widens |=
		    ease_of(new, &after, i / 16, i % 16) > ease_of(old, &before, i / 16, i % 16);
	review_profiles(&review, old, new);
	ck_assert_int_eq(review.widens, widens);
	for (size_t i = 0; i < review.count && review.changes[i].effect == REVIEW_WIDENS; i++) {
		char *rest =
		    strchr(review.changes[i].example ? review.changes[i].example : "(0)", '(');
		const uint64_t first = strtoull(rest + 1, &rest, 0),
		               second = strtoull(rest + 1, NULL, 0);

		ck_assert_int_gt(
		    ease_of(new, &after, first, second), ease_of(old, &before, first, second));
	}
	review_free(&review);
	return widens;
}

START_TEST(widenings_are_exactly_those_of_brute_force)
{
	size_t widenings = 0;

	for (unsigned round = 0; round < ROUNDS; round++) {
		struct profile old = { 0 }, new = { 0 };

		add_random(&old, round, 4);
		add_random(&new, round, 4);
		add_random(&old, round + ROUNDS, round % 3);
		add_random(&new, round + 2 * ROUNDS, round % 4);
		widenings += compare_with_brute_force(&old, &new);
		profile_free(&old);
		profile_free(&new);
	}
	ck_assert(widenings > ROUNDS / 5 && widenings < ROUNDS * 4 / 5);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, each_change_is_named, 0, COUNT(cases));
	tcase_add_test(tests, a_search_that_runs_out_holds);
	tcase_add_test(tests, widenings_are_exactly_those_of_brute_force);
}
