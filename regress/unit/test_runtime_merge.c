/* The union of policies, held to a plain reading of each; and plans on their way to root. */
#include <stdlib.h>
#include <unistd.h>

#include "privsep/file.h"
#include "regress/unit/runtimes.h"

#define POLICIES 3
#define VALUES 6
#define ACTS 5

/* For each value, a mark for each act that it matches. The first value is "*". */
static const struct {
	const char *acts[ACTS];
	const char *values[VALUES][2];
} worlds[BEHAVIORS] = {
	[BEHAVIOR_OPEN] = { { "/etc", "/etc/a", "/etc/a/b", "/etcetera", "/x" },
	    { { "*", "xxxxx" }, { "/", "xxxxx" }, { "/etc/", "xxx.." }, { "/etc/a", ".x..." },
	        { "/etc/a/*", ".xx.." }, { "/etc", "x...." } } },
	[BEHAVIOR_EXEC] = { { "/bin/sh", "/bin/ssh", "/tmp/sh", "/sh/x", "/bin/x" },
	    { { "*", "xxxxx" }, { "sh", "x.x.." }, { "/bin/", "xx..x" }, { "/bin/sh", "x...." },
	        { "x", "...xx" }, { "/", "xxxxx" } } },
	[BEHAVIOR_NETWORK] = { { "10.1.2.3", "10.1.2.4", "10.128.0.1", "2001:db8::1", "a.test" },
	    { { "*", "xxxxx" }, { "0.0.0.0/0", "xxx.." }, { "10.0.0.0/9", "xx..." },
	        { "10.1.2.3", "x...." }, { "::/0", "...x." }, { "a.test", "....x" } } },
	[BEHAVIOR_PROTOCOL] = { { "tls", "tls/h2", "tls/h", "ssh", "http/2" },
	    { { "*", "xxxxx" }, { "tls", "xxx.." }, { "tls/h2", ".x..." }, { "tls/h", "..x.." },
	        { "ssh", "...x." }, { "quic", "....." } } },
	[BEHAVIOR_DNS] = { { "a.test", "b.a.test", "c.b.a.test", "ba.test", "test" },
	    { { "*", "xxxxx" }, { "*.a.test", ".xx.." }, { "a.test", "x...." },
	        { "*.test", "xxxx." }, { "b.a.test", ".x..." }, { "*.b.a.test", "..x.." } } },
};

/* A policy, with a bit for each value that it lists. */
struct draft {
	bool enforce;
	unsigned allow, deny;
};

static bool
matches(enum behavior behavior, unsigned chosen, size_t act)
{
	bool found = false;

	for (size_t i = 0; i < VALUES; i++)
		found |= (chosen >> i & 1) && worlds[behavior].values[i][1][act] == 'x';
	return found;
}

static bool
objects(enum behavior behavior, const struct draft *draft, size_t act)
{
	const bool allowed = matches(behavior, draft->allow, act);

	if (behavior == BEHAVIOR_DNS)
		return matches(behavior, draft->deny, act) || (draft->allow != 0 && !allowed);
	return matches(behavior, draft->deny & ~1U, act) || ((draft->deny & 1) && !allowed);
}

static void
write_draft(struct buffer *text, enum behavior behavior, size_t number, const struct draft *draft)
{
	buffer_printf(text,
	    "---\nkind: RuntimePolicy\nmetadata: { name: p%zu }\n"
	    "spec: { mode: %s, podSelector: {}, behaviors: [{ %s: {",
	    number, draft->enforce ? "enforce" : "monitor", runtime_behavior_name(behavior));
	for (size_t deny = 0; deny < 2; deny++) {
		buffer_printf(text, "%s: { values: [", deny ? "deny" : "allow");
		for (size_t i = 0; i < VALUES; i++) {
			if ((deny ? draft->deny : draft->allow) >> i & 1)
				buffer_printf(text, "'%s', ", worlds[behavior].values[i][0]);
		}
		buffer_printf(text, "] }, ");
	}
	buffer_printf(text, "} }] }\n");
}

static unsigned
few(void)
{
	const long some = random();

	return some & some >> VALUES & ((1 << VALUES) - 1);
}

START_TEST(a_plan_decides_as_its_policies_do)
{
	srandom(_i + 1);
	for (int round = 0; round < 400; round++) {
		struct draft drafts[POLICIES], all = { .enforce = true };
		struct buffer text = { 0 };

		buffer_printf(&text, WORKLOADS);
		for (size_t i = 0; i < POLICIES; i++) {
			drafts[i].enforce = _i != BEHAVIOR_DNS && random() % 2;
			drafts[i].allow = few();
			drafts[i].deny = few() & few();
			drafts[i].deny |= random() % 3 == 0;
			all.allow |= drafts[i].enforce ? drafts[i].allow : 0;
			all.deny |= drafts[i].enforce ? drafts[i].deny : 0;
			write_draft(&text, _i, i, &drafts[i]);
		}
		struct loaded loaded = load(buffer_slice(&text).data);

		for (size_t act = 0; act < ACTS; act++) {
			const uint32_t marks = marks_of(&loaded, _i, worlds[_i].acts[act]);
			bool found = objects(_i, &all, act);

			ck_assert_msg(marks_deny(marks) == found, "%s under %s",
			    worlds[_i].acts[act], buffer_slice(&text).data);
			for (size_t i = 0; i < POLICIES; i++)
				found |= !drafts[i].enforce && objects(_i, &drafts[i], act);
			/* A command and a folder overlap, so some execs are told needlessly. */
			ck_assert_msg(marks_tell(marks) == found || (!found && _i == BEHAVIOR_EXEC),
			    "%s under %s", worlds[_i].acts[act], buffer_slice(&text).data);
		}
		buffer_free(&text);
		unload(&loaded);
	}
}
END_TEST

START_TEST(an_address_inside_another_is_denied_but_not_allowed)
{
	struct loaded open =
	    load(WORKLOADS ENFORCE("p", "{ network: { deny: { values: 192.0.2.0/24 } } }"));
	struct loaded closed = load(WORKLOADS ENFORCE(
	    "p", "{ network: { deny: { values: '*' }, allow: { values: 192.0.2.0/24 } } }"));

	ck_assert(denies(&open, BEHAVIOR_NETWORK, "64:ff9b::192.0.2.1"));
	ck_assert(denies(&closed, BEHAVIOR_NETWORK, "64:ff9b::192.0.2.1"));
	ck_assert(!denies(&closed, BEHAVIOR_NETWORK, "::ffff:192.0.2.1"));
	unload(&open);
	unload(&closed);
}
END_TEST

static const char mixed[] = WORKLOADS ENFORCE(
    "a", "{ open: { deny: { values: [/a, /b/] } } }, { protocol: { deny: { values: '*' } } }")
    MONITOR(
        "b", "{ open: { deny: { values: /a } } }, { network: { deny: { values: 10.0.0.0/8 } } }");

START_TEST(a_sealed_plan_has_just_the_behaviors_asked_for)
{
	struct loaded loaded = load(mixed);
	const struct runtime_rules *rules =
	    runtime_rules_for(loaded.set, policy_workload(loaded.policy, 0));
	const int fd = runtime_plan_seal(&rules->plan, BEHAVIORS_FILE);
	struct buffer bytes = { 0 };
	struct runtime_plan plan;

	ck_assert_ptr_eq(rules, runtime_rules_for(loaded.set, policy_workload(loaded.policy, 2)));
	ck_assert_int_eq(runtime_plan_load(fd, &plan), 0);
	ck_assert_uint_eq(plan.behaviors, 1U << BEHAVIOR_OPEN);
	ck_assert_uint_eq(plan.count, 2);
	ck_assert_str_eq(plan.entries[0].value.text, "/a");
	ck_assert_uint_eq(plan.entries[0].marks, MARK_DENY | MARK_REPORT);
	ck_assert_int_eq(plan.entries[1].value.match, MATCH_TREE);
	runtime_plan_free(&plan);
	ck_assert_int_eq(file_read_sealed(fd, &bytes), 0);
	for (struct slice cut = buffer_slice(&bytes); cut.length-- > 0;)
		ck_assert_int_lt(runtime_plan_parse(cut, &plan), 0);
	buffer_free(&bytes);
	close(fd);
	unload(&loaded);
}
END_TEST

static struct runtime_entry misfits[] = {
	{ BEHAVIOR_OPEN, { .match = MATCH_PATH, .text = "relative" }, MARK_DENY },
	{ BEHAVIOR_OPEN, { .match = MATCH_COMMAND, .text = "sh" }, MARK_DENY },
	{ BEHAVIOR_EXEC, { .match = MATCH_COMMAND, .text = "a/b" }, MARK_DENY },
	{ BEHAVIOR_NETWORK, { .match = MATCH_NAME, .text = "" }, MARK_DENY },
	{ BEHAVIOR_OPEN, { .match = MATCH_PATH, .text = "/a" }, MARK_CLOSED },
};

START_TEST(root_refuses_an_entry_that_no_policy_gives)
{
	struct runtime_plan plan = { .entries = &misfits[_i], .count = 1 };
	const int fd = runtime_plan_seal(&plan, BEHAVIORS_FILE | BEHAVIORS_WIRE);

	ck_assert_int_eq(runtime_plan_load(fd, &plan), -EBADMSG);
	close(fd);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_plan_decides_as_its_policies_do, 0, BEHAVIORS);
	tcase_add_test(tests, an_address_inside_another_is_denied_but_not_allowed);
	tcase_add_test(tests, a_sealed_plan_has_just_the_behaviors_asked_for);
	tcase_add_loop_test(tests, root_refuses_an_entry_that_no_policy_gives, 0, COUNT(misfits));
}
