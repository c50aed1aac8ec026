/* Reading, writing, deciding, approving and importing syscall profiles. */
#include <stdio.h>
#include <sys/syscall.h>

#include <openssl/ec.h>

#include "conf/profile/oci.h"
#include "regress/unit/unit.h"

#define HEAD "version: 1\nworkload: web\ntenant: t\nimage: host\n"
#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"
#define FULL \
	HEAD "allow:\n  - read\n  - { call: socket, when: [arg0 == AF_INET, arg1 & 0xf < 3] }\n" \
	     "notify:\n  exec:\n    - path: /bin/sh\n      sha256: " ZEROS "\n" \
	     "    - path: \"/srv/caf\\u00e9 \\\"x\\\"\\u000a\"\n      sha256: any\n" \
	     "  calls:\n    - { call: clone, when: [arg0 & 0x7e020000 == 0] }\n" \
	     "    - { call: kill, when: [arg1 == 15] }\n  reserved:\n    - sync\n" \
	     "deny:\n  - { call: kill, when: [arg0 == 1], errno: ESRCH }\nerrno: ENOSYS\n" \
	     "paths:\n  read:\n    - /etc\n  write: []\n  execute:\n    - /usr\n"

static struct profile
read_text(const char *text)
{
	struct profile profile = { 0 };
	struct report report = { 0 };

	ck_assert_msg(profile_read(&profile, "f", slice_of(text), &report) == 0, "%s",
	    buffer_slice(&report.lines).data);
	report_free(&report);
	return profile;
}

static void
assert_written(const struct profile *profile, const char *expected)
{
	struct buffer text = { 0 };

	profile_write(profile, &text);
	assert_slice(buffer_slice(&text), expected);
	buffer_free(&text);
}

/* If this digest changes, every approved profile stops being so. */
START_TEST(is_written_as_it_was_read_and_keeps_its_digest)
{
	struct profile profile = read_text(FULL);
	char digest[SIGN_DIGEST_SIZE];

	assert_written(&profile, FULL);
	profile_digest(&profile, digest);
	ck_assert_str_eq(
	    digest, "8634d87ed56565a4df7c5a537e2d7974206cba8f4058557bf86b7b7a9998404f");
	profile_free(&profile);
}

static const struct {
	const char *text, *fault;
} faults[] = {
	{ "", "f: it holds no profile" },
	{ "version: 2\nfuture: 1", "f:1:10: version 2 is newer" },
	{ "version: 1\nworkload: web\ntenant: t", "\"image\" is missing" },
	{ "version: 1\nworkload: web\ntenant: t\nimage: sha256:abc", "f:4:8: an image is" },
	{ HEAD "---\n" HEAD, "f:6:1: a file holds one profile" },
	{ HEAD "alow: [read]", "did you mean \"allow\"" },
	{ HEAD "allow: [{ call: read, when: [] }]", "when takes 1 to 6" },
	{ HEAD "allow: [{ call: read, when: }]", "when takes 1 to 6" },
	{ HEAD "allow: [{ call: read, when: arg6 == 1 }]", "f:5:29: \"arg6 == 1\" is not a" },
	{ HEAD "allow: [{ call: read, when: arg0 == 0644 }]", "is not a condition" },
	{ HEAD "allow: [{ call: read, when: arg0 == -1 }]", "is not a condition" },
	{ HEAD "allow: [{ call: read, when: arg0 == 18446744073709551616 }]", "is not a" },
	{ HEAD "allow: [{ call: read, when: [arg0 == 1, arg0 == 2] }]", "can never all hold" },
	{ HEAD "allow: [{ call: read, errno: EPERM }]", "unknown key \"errno\"" },
	{ HEAD "errno: 0", "from 1 to 4095" },
	{ HEAD "notify: { calls: [execve] }", "list the programs under notify.exec" },
	{ HEAD "notify: { exec: [/bin/sh] }", "a program is {" },
	{ HEAD "notify: { exec: [{ path: /bin/sh, sha256: abc }] }", "64 digits" },
	{ HEAD "allow: [execve]\nnotify: { exec: [{ path: /a, sha256: any }] }",
	    "never be checked" },
	{ HEAD "paths: { read: [etc] }", "must start with" },
	{ HEAD "paths: { read: [/usr/../etc] }", "must start with" },
};

START_TEST(a_fault_names_its_place_and_cause)
{
	struct profile profile = { 0 };
	struct report report = { 0 };

	ck_assert_int_eq(profile_read(&profile, "f", slice_of(faults[_i].text), &report), -EINVAL);
	ck_assert_msg(strstr(buffer_slice(&report.lines).data, faults[_i].fault) != NULL, "%s",
	    buffer_slice(&report.lines).data);
	report_free(&report);
	profile_free(&profile);
}

START_TEST(limits_hold_and_the_plan_has_room)
{
	struct profile profile = { 0 };
	struct syscall_rule rule = { SYS_read, .condition_count = 1,
		.conditions = { { .mask = ~0UL } } };
	struct syscall_plan plan;

	ck_assert_int_eq(profile_add_path(&profile, SLICE("/a\xff"), SYSCALL_READ), -EINVAL);
	ck_assert_int_eq(profile_add_path(&profile, SLICE("/a"), SYSCALL_WRITE), 1);
	ck_assert_int_eq(profile_add_path(&profile, SLICE("/a/b"), SYSCALL_READ), 0);
	ck_assert_int_eq(profile_add_path(&profile, SLICE("/ab"), SYSCALL_READ), 1);
	for (; rule.conditions[0].value < PROFILE_FILTER_MAX / 10; rule.conditions[0].value++)
		ck_assert_int_eq(profile_add_rule(&profile, PROFILE_ALLOW, rule), 1);
	ck_assert_int_eq(profile_add_rule(&profile, PROFILE_ALLOW, rule), -E2BIG);
	profile_compile(&profile, &plan);
	ck_assert_uint_eq(plan.rule_count, PROFILE_FILTER_MAX / 10 + 2);
	profile_free(&profile);
	for (rule.conditions[0].value = 0; rule.conditions[0].value < PROFILE_RULES_MAX;
	     rule.conditions[0].value++)
		ck_assert_int_eq(profile_add_rule(&profile, PROFILE_NOTIFY, rule), 1);
	ck_assert_int_eq(profile_add_rule(&profile, PROFILE_NOTIFY, rule), -E2BIG);
	profile_free(&profile);
}

static const struct {
	struct syscall_call call;
	enum syscall_tier tier;
	uint32_t answer; /* should the supervisor be asked */
} decisions[] = {
	{ { SYS_read, { 0 } }, SYSCALL_ALLOW, 0 },
	{ { SYS_write, { 0 } }, SYSCALL_DENY, ENOSYS },
	{ { SYS_kill, { 2, 15 } }, SYSCALL_NOTIFY, 0 },
	{ { SYS_kill, { 2, 9 } }, SYSCALL_NOTIFY, ENOSYS },
	{ { SYS_kill, { 1, 15 } }, SYSCALL_DENY, ESRCH },
	{ { SYS_sync, { 0 } }, SYSCALL_NOTIFY, ENOSYS },
	{ { SYS_clone, { 17 } }, SYSCALL_NOTIFY, 0 },
	{ { SYS_clone, { 0x10000000 } }, SYSCALL_DENY, ENOSYS },
	{ { SYS_execveat, { 0 } }, SYSCALL_NOTIFY, EPERM },
};

START_TEST(each_call_has_its_tier_and_answer)
{
	const struct syscall_event question = { .call = decisions[_i].call };
	struct profile profile = read_text(FULL);
	const struct syscall_file *file;
	struct syscall_plan plan;
	const char *why;

	profile_compile(&profile, &plan);
	const struct syscall_rule *rule =
	    syscall_rules_find(plan.rules, plan.rule_count, &question.call);

	ck_assert_int_eq(rule != NULL ? rule->tier : SYSCALL_DENY, decisions[_i].tier);
	ck_assert_uint_eq(profile_decide(&profile, &question, &why, &file), decisions[_i].answer);
	profile_free(&profile);
}

START_TEST(an_exec_needs_the_path_and_hash_of_each_file)
{
	struct profile profile = read_text(HEAD "notify: { exec: [{ path: /run.sh, sha256: any },"
	                                        "{ path: /bin/sh, sha256: " ZEROS " }] }");
	struct syscall_event question = { .call.number = SYS_execve,
		.file_count = 2,
		.files = { { SLICE("./run.sh"), SLICE("/run.sh"), { 7 } },
		    { SLICE("/bin/sh"), SLICE("/usr/bin/dash"), { 0 } } } };
	const struct syscall_file *file;
	const char *why;

	ck_assert_uint_eq(profile_decide(&profile, &question, &why, &file), 0);
	question.files[1].hash[31] = 1;
	ck_assert_uint_eq(profile_decide(&profile, &question, &why, &file), EPERM);
	ck_assert(file == &question.files[1] && strstr(why, "another SHA-256") != NULL);
	question.files[0] = (struct syscall_file){ SLICE("/run.sh"), SLICE("/tmp/other"), { 0 } };
	ck_assert_uint_eq(profile_decide(&profile, &question, &why, &file), EPERM);
	ck_assert(file == &question.files[0] && strstr(why, "does not list") != NULL);
	profile_free(&profile);
}

static const struct {
	const char *text;
	size_t count;
} risks[] = {
	{ HEAD "allow: [read, { call: clone, when: arg0 & 0x7e020000 == 0 }]", 0 },
	{ HEAD "allow: [{ call: clone, when: arg0 < 0x20000 }]", 0 },
	{ HEAD "allow: [{ call: clone, when: arg0 <= 0x20000 }]", 1 },
	{ HEAD "allow: [clone, bpf, io_uring_setup]", 3 },
	{ HEAD "allow: [mount]\ndeny: [mount]", 0 },
	{ HEAD "allow: [ptrace]\ndeny: [{ call: ptrace, when: arg0 <= 0xffffffff }]", 1 },
	{ HEAD "notify: { calls: [keyctl], reserved: [ptrace] }", 2 },
};

START_TEST(a_risk_is_found_in_any_tier)
{
	struct profile profile = read_text(risks[_i].text);
	struct profile_risk found[SYSCALL_TABLE_MAX];

	ck_assert_uint_eq(profile_risks(&profile, found), risks[_i].count);
	profile_free(&profile);
}

START_TEST(a_signature_in_anothers_name_is_refused)
{
	struct sign_keys owners = { { { EVP_EC_gen("P-256"), "00000000000000aa", NULL } }, 1 },
	                 none = { 0 };
	struct sign_key impostor = { EVP_EC_gen("P-256"), "00000000000000aa", NULL };
	struct profile profile = read_text(FULL "approval: { revision: 1, signatures: [x.y.z] }");
	char why[PROFILE_WHY_SIZE];

	ck_assert(!profile_verify(&profile, &owners, &none, why));
	ck_assert_ptr_nonnull(strstr(why, "damaged"));
	ck_assert_int_eq(profile_sign(&profile, PROFILE_OWNER, &impostor), 0);
	ck_assert(!profile_verify(&profile, &owners, &none, why));
	ck_assert_ptr_nonnull(strstr(why, "is not valid"));
	ck_assert_int_eq(profile_sign(&profile, PROFILE_OWNER, &owners.items[0]), 0);
	ck_assert(profile_verify(&profile, &owners, &none, why));
	ck_assert(!profile_verify(&profile, &none, &owners, why));
	sign_key_free(&impostor);
	sign_keys_free(&owners);
	profile_free(&profile);
}

#define ERRNO_JSON(entries) "{\n\t\"defaultAction\":\"SCMP_ACT_ERRNO\",\"syscalls\":[" entries "]}"
#define ALLOW(name, more) "{\"names\":[\"" name "\"],\"action\":\"SCMP_ACT_ALLOW\"" more "}"
#define ARG(index, op, value) \
	"{\"index\":" #index ",\"op\":\"SCMP_CMP_" #op "\",\"value\":" #value "}"

static const struct {
	const char *json, *result, *said; /* a result of NULL is a failure */
} imports[] = {
	{ ERRNO_JSON(ALLOW("read", ",\"includes\":{\"caps\":[\"CAP_BPF\"]}")), "",
	    "capability: read" },
	{ ERRNO_JSON(ALLOW("read", ",\"args\":null,\"excludes\":{\"caps\":[\"CAP_BPF\"]}")),
	    "allow:\n  - read\n", "no program can run" },
	{ ERRNO_JSON(ALLOW("read", ",\"includes\":{\"arches\":[\"s390\"]}")), "", "" },
	{ ERRNO_JSON(ALLOW("read", ",\"excludes\":{\"arches\":[\"amd64\",\"arm64\"]}")), "", "" },
	{ ERRNO_JSON(ALLOW("read", ",\"includes\":{\"minKernel\":\"4.10\"}")), "allow:\n  - read\n",
	    "" },
	{ ERRNO_JSON(ALLOW("read", ",\"includes\":{\"minKernel\":\"6.10\"}")), "", "" },
	{ ERRNO_JSON(ALLOW("read", ",\"excludes\":{\"minKernel\":\"5.0\"}")), "", "" },
	{ ERRNO_JSON(ALLOW("novel", "") "," ALLOW("clone3", "")), "", "Linux 6.1: novel" },
	{ ERRNO_JSON(
	      ALLOW("read", ",\"args\":[" ARG(0, EQ, 1) "," ARG(0, EQ, 18446744073709551615) "]")),
	    "allow:\n  - { call: read, when: [arg0 == 1] }\n"
	    "  - { call: read, when: [arg0 == 0xffffffffffffffff] }\n",
	    "" },
	{ ERRNO_JSON(ALLOW("read", ",\"args\":[" ARG(1, MASKED_EQ, 6) "," ARG(0, GE, 3) "]")),
	    "allow:\n  - { call: read, when: [arg0 >= 3, arg1 & 0x6 == 0] }\n", "" },
	{ ERRNO_JSON(ALLOW("read", "") ",{\"name\":\"read\",\"action\":\"SCMP_ACT_KILL\"}"), "",
	    "both allows and denies them: read" },
	{ ERRNO_JSON("{\"name\":\"read\",\"action\":\"SCMP_ACT_ERRNO\",\"errnoRet\":22}"),
	    "deny:\n  - { call: read, errno: EINVAL }\n", "" },
	{ "{\"linux\":{\"seccomp\":{\"defaultAction\":\"SCMP_ACT_ERRNO\",\"defaultErrnoRet\":38}}}",
	    "errno: ENOSYS\n", "" },
	{ ERRNO_JSON(ALLOW("read", ",\"arg\":[]")), NULL, "f:2:91: unknown key \"arg\"" },
	{ ERRNO_JSON(ALLOW("read", ",\"args\":[" ARG(6, EQ, 1) "]")), NULL, "from 0 to 5" },
	{ ERRNO_JSON(ALLOW("read", ",\"args\":[" ARG(0, IN, 1) "]")), NULL, "unknown op" },
	{ "{\"syscalls\":[]}", NULL, "\"defaultAction\" is missing" },
	{ "", NULL, "one JSON object" },
};

START_TEST(an_import_is_for_an_app_with_no_capabilities)
{
	struct profile profile = read_text(HEAD);
	struct report report = { 0 };
	char expected[512];
	const int error = oci_import(&profile, "f", slice_of(imports[_i].json), false, &report);

	ck_assert_msg(strstr(buffer_slice(&report.lines).data, imports[_i].said) != NULL, "%s",
	    buffer_slice(&report.lines).data);
	ck_assert_int_eq(error, imports[_i].result != NULL ? 0 : -EINVAL);
	if (error == 0) {
		snprintf(expected, sizeof(expected), HEAD "%s", imports[_i].result);
		assert_written(&profile, expected);
	}
	report_free(&report);
	profile_free(&profile);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, is_written_as_it_was_read_and_keeps_its_digest);
	tcase_add_loop_test(tests, a_fault_names_its_place_and_cause, 0, COUNT(faults));
	tcase_add_test(tests, limits_hold_and_the_plan_has_room);
	tcase_add_loop_test(tests, each_call_has_its_tier_and_answer, 0, COUNT(decisions));
	tcase_add_test(tests, an_exec_needs_the_path_and_hash_of_each_file);
	tcase_add_loop_test(tests, a_risk_is_found_in_any_tier, 0, COUNT(risks));
	tcase_add_test(tests, a_signature_in_anothers_name_is_refused);
	tcase_add_loop_test(tests, an_import_is_for_an_app_with_no_capabilities, 0, COUNT(imports));
}
