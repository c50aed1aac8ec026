#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include <seccomp.h>

#include "regress/unit/filters.h"

#define FILTERS 300
#define CALLS 300

/* Each half is one of a few values, so that comparisons often meet their edges. */
static uint64_t
near_edges(void)
{
	static const uint64_t halves[] = { 0, 0, 1, 2, UINT32_MAX };

	return halves[random() % COUNT(halves)] << 32 | halves[random() % COUNT(halves)];
}

static void
make_rule(struct syscall_rule *rule)
{
	*rule = (struct syscall_rule){ .number = random() % 5 - 1,
		.condition_count = random() % (random() % 2 ? 3 : SYSCALL_CONDITIONS_MAX + 1) };
	for (uint32_t i = 0; i < rule->condition_count; i++)
		rule->conditions[i] = (struct syscall_condition){ random() % SYSCALL_ARGUMENTS,
			random() % (SYSCALL_GE + 1), random() % 2 ? UINT64_MAX : near_edges(),
			near_edges() };
}

START_TEST(the_filter_and_the_shim_find_the_same_rule)
{
	static struct filter filter;
	struct syscall_rule rules[12];
	uint32_t matched = 0;

	srandom(1);
	for (int i = 0; i < FILTERS; i++) {
		filter_begin(&filter);
		for (uint32_t j = 0; j < COUNT(rules); j++) {
			make_rule(&rules[j]);
			filter_add(&filter, &rules[j], j);
		}
		ck_assert_int_eq(filter_end(&filter, COUNT(rules)), 0);
		for (int j = 0; j < CALLS; j++) {
			struct syscall_call call = { .number = random() % 4 };

			for (size_t k = 0; k < SYSCALL_ARGUMENTS; k++)
				call.arguments[k] = near_edges();
			const struct syscall_rule *rule =
			    syscall_rules_find(rules, COUNT(rules), &call);
			const size_t expected =
			    rule != NULL ? (size_t)(rule - rules) : COUNT(rules);
			if (run(&filter, &call, seccomp_arch_native()) != expected)
				ck_abort_msg("filter %d differs on call %d", i, j);
			matched += rule != NULL && rule->condition_count > 0;
		}
	}
	ck_assert_uint_gt(matched, FILTERS * CALLS / 5);
}
END_TEST

START_TEST(foreign_and_unknown_calls_meet_no_rule)
{
	static struct filter filter;
	const uint32_t native = seccomp_arch_native();
	const struct {
		int32_t number;
		uint32_t arch, result;
	} cases[] = {
		{ SYSCALL_NUMBER_LAST, native, SECCOMP_RET_ALLOW },
		{ SYSCALL_NUMBER_LAST + 1, native, SECCOMP_RET_ERRNO | ENOSYS },
		{ -1, native, SECCOMP_RET_ERRNO | ENOSYS },
		{ 0x40000001, native, SECCOMP_RET_KILL_PROCESS },
		{ 1, SCMP_ARCH_X86, SECCOMP_RET_KILL_PROCESS },
	};

	filter_begin(&filter);
	filter_end(&filter, SECCOMP_RET_ALLOW);
	for (size_t i = 0; i < COUNT(cases); i++)
		ck_assert_uint_eq(run(&filter, &(struct syscall_call){ .number = cases[i].number },
		                      cases[i].arch),
		    cases[i].result);
}
END_TEST

START_TEST(a_filter_too_long_is_refused)
{
	static struct filter filter;

	filter_begin(&filter);
	for (int i = 0; i < SYSCALL_RULES_MAX; i++)
		filter_add(&filter,
		    &(struct syscall_rule){
		        1, SYSCALL_ALLOW, 0, 1, { { 0, SYSCALL_GT, ~0UL, i } } },
		    0);
	ck_assert_int_eq(filter_end(&filter, 0), -E2BIG);
}
END_TEST

static const struct {
	struct syscall_call call;
	uint32_t error, with_volume;
} guarded[] = {
	{ { SYS_socket, { AF_VSOCK, SOCK_STREAM } }, EPERM, EPERM },
	{ { SYS_socket, { 1UL << 32 | AF_VSOCK, SOCK_STREAM } }, EPERM, EPERM },
	{ { SYS_socketpair, { AF_TIPC } }, EPERM, EPERM },
	{ { SYS_socket, { AF_INET6, SOCK_STREAM, 6 } }, 0, 0 },
	{ { SYS_socket, { AF_INET, SOCK_STREAM, 132 } }, EPROTONOSUPPORT, EPROTONOSUPPORT },
	{ { SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG } }, 0, 0 },
	{ { SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_XFRM } }, EPROTONOSUPPORT,
	    EPROTONOSUPPORT },
	{ { SYS_seccomp, { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC } }, 0, 0 },
	{ { SYS_fchmod, { 3, 01777 } }, 0, 0 },
	{ { SYS_fchmod, { 3, 02755 } }, 0, EPERM },
	{ { SYS_openat, { 3, 0, O_CREAT, 04755 } }, 0, EPERM },
	{ { SYS_clone, { CLONE_NEWUSER } }, 0, EPERM },
	{ { SYS_openat2, { 0 } }, ENOSYS, ENOSYS },
};

static uint32_t
guard_error(const struct syscall_call *call, bool writes_volume)
{
	struct syscall_rule rules[SYSCALL_TABLE_MAX];
	const size_t count = syscall_guards(writes_volume, rules);
	const struct syscall_rule *rule = syscall_rules_find(rules, count, call);

	return rule != NULL ? rule->error : 0;
}

START_TEST(the_guards_refuse_what_reaches_the_host)
{
	ck_assert_uint_eq(guard_error(&guarded[_i].call, false), guarded[_i].error);
	ck_assert_uint_eq(guard_error(&guarded[_i].call, true), guarded[_i].with_volume);
}
END_TEST

START_TEST(a_rule_is_risky_if_it_can_allow_a_risk)
{
	const struct syscall_call thread = { SYS_clone, { CLONE_VM | CLONE_THREAD } };
	const struct syscall_call jail = { SYS_clone, { CLONE_NEWNET } };
	struct syscall_rule rule = syscall_rule_for(&thread), core[SYSCALL_TABLE_MAX];

	ck_assert(syscall_rule_matches(&rule, &thread) && !syscall_rule_matches(&rule, &jail));
	ck_assert_ptr_null(syscall_rule_risk(&rule));
	rule.conditions[0].argument = 1;
	ck_assert_ptr_nonnull(syscall_rule_risk(&rule));
	rule = syscall_rule_for(&jail);
	ck_assert(syscall_rule_matches(&rule, &jail) && syscall_rule_risk(&rule) != NULL);
	rule = (struct syscall_rule){ .number = SYS_ptrace, .tier = SYSCALL_NOTIFY };
	ck_assert_ptr_nonnull(syscall_rule_risk(&rule));
	rule.tier = SYSCALL_DENY;
	ck_assert_ptr_null(syscall_rule_risk(&rule));
	for (size_t i = syscall_core(core); i-- > 0;)
		ck_assert(
		    syscall_rule_risk(&core[i]) == NULL && !syscall_is_barred(core[i].number));
	ck_assert(syscall_is_barred(SYS_io_uring_setup) && !syscall_is_barred(SYS_socket));
}
END_TEST

static int
reread(const struct syscall_plan *plan, struct syscall_plan *copy)
{
	struct message message;

	message_start(&message, LAUNCH_PLAN);
	syscall_plan_put(&message, plan);
	ck_assert(message_finish(&message) == 0 && message_open(&message) == 0);
	const int error = syscall_plan_get(&message, copy);
	ck_assert(error != 0 || message_end(&message) == 0);
	message_free(&message);
	return error;
}

START_TEST(a_plan_is_read_back_unless_it_is_out_of_bounds)
{
	char name[] = "/tmp";
	struct syscall_rule rule = { -10, SYSCALL_NOTIFY, EDOM, 1, { { 5, SYSCALL_GE, ~0UL, 7 } } };
	struct syscall_path path = { name, SYSCALL_WRITE };
	struct syscall_plan plan = { &rule, &path, 1, 1, ENOSYS, SYSCALL_RIGHTS }, copy;

	rule.tier += _i == 1;
	rule.conditions[0].argument += _i == 2;
	rule.conditions[0].comparison += _i == 3;
	path.path += _i == 4;
	plan.limited += _i == 5;
	ck_assert_int_eq(reread(&plan, &copy), _i == 0 ? 0 : -EBADMSG);
	if (_i == 0) {
		ck_assert_mem_eq(copy.rules, &rule, sizeof(rule));
		ck_assert_str_eq(copy.paths[0].path, "/tmp");
		ck_assert(copy.error == ENOSYS && copy.paths[0].rights == SYSCALL_WRITE);
	}
	syscall_plan_free(&copy);
}
END_TEST

START_TEST(the_largest_event_is_read_once_it_is_whole)
{
	static char text[SYSCALL_PATH_SIZE - 1];
	const struct slice longest = { memset(text, 'x', sizeof(text)), sizeof(text) };
	struct syscall_event sent = { SYSCALL_QUESTION, 9, .call = { 59, { [5] = ~0UL } },
		.subject = longest, .file_count = SYSCALL_FILES_MAX };
	struct buffer frame = { 0 }, stream = { 0 };
	struct syscall_event event;
	struct message storage;

	for (size_t i = 0; i < SYSCALL_FILES_MAX; i++)
		sent.files[i] = (struct syscall_file){ longest, longest, { [31] = 1 } };
	ck_assert_int_eq(syscall_event_put(&frame, &sent), 0);
	buffer_append(&stream, frame.storage, buffer_length(&frame) - 1);
	ck_assert_int_eq(syscall_event_take(&stream, &storage, &event), -EAGAIN);
	ck_assert_int_eq(syscall_event_take(&frame, &storage, &event), 0);
	ck_assert(event.id == 9 && event.call.arguments[5] == ~0UL && event.files[5].hash[31] == 1);
	ck_assert_uint_eq(event.files[5].path.length, sizeof(text));
	ck_assert_uint_eq(buffer_length(&frame), 0);
	message_free(&storage);
	buffer_free(&stream);
}
END_TEST

static const struct syscall_event bad_events[] = {
	{ .type = SYSCALL_SEEN_END + 1 },
	{ .type = SYSCALL_ANSWER, .error = SYSCALL_ERROR_MAX + 1 },
	{ .type = SYSCALL_DENIED, .cause = SYSCALL_CAUSES },
	{ .type = SYSCALL_DENIED, .call.number = -1 },
	{ .type = SYSCALL_DENIED, .subject = { "a\0b", 3 } },
};

START_TEST(an_event_out_of_bounds_is_refused)
{
	struct buffer stream = { 0 };
	struct syscall_event event;
	struct message storage;

	syscall_event_put(&stream, &bad_events[_i]);
	ck_assert_int_eq(syscall_event_take(&stream, &storage, &event), -EBADMSG);
	message_free(&storage);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_filter_and_the_shim_find_the_same_rule);
	tcase_add_test(tests, foreign_and_unknown_calls_meet_no_rule);
	tcase_add_test(tests, a_filter_too_long_is_refused);
	tcase_add_loop_test(tests, the_guards_refuse_what_reaches_the_host, 0, COUNT(guarded));
	tcase_add_test(tests, a_rule_is_risky_if_it_can_allow_a_risk);
	tcase_add_loop_test(tests, a_plan_is_read_back_unless_it_is_out_of_bounds, 0, 6);
	tcase_add_test(tests, the_largest_event_is_read_once_it_is_whole);
	tcase_add_loop_test(tests, an_event_out_of_bounds_is_refused, 0, COUNT(bad_events));
}
