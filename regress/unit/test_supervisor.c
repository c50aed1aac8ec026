/* Which profile a pod gets, the audit line of a denial, and the proposal that the line leads to. */
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "conf/profile/propose.h"
#include "proxy/child/catalog.h"
#include "proxy/syscalls/line.h"
#include "regress/unit/unit.h"

#define HEAD "version: 1\nworkload: x\ntenant: t\nimage: host\n"
/* clang-format off */
#define GOOD(file, tenant, workload, image, revision, digest) \
	{ file, tenant, workload, image, "", revision, digest, { "", 0 }, false }
#define BAD(file, tenant, workload) { file, tenant, workload, "", "damaged", 0, "", { "", 0 }, false }
#define CALL(name, ...) { SYS_##name, { __VA_ARGS__ } }
/* clang-format on */

static const struct choice {
	struct catalog_entry entries[3];
	int result;
	const char *words; /* the file that is chosen, or some of the cause */
} choices[] = {
	{ { GOOD("y.yaml", "t", "y", "host", 1, "a") }, -ENOENT, "no profile" },
	{ { GOOD("a.yaml", "t", "x", "host", 1, "a"), GOOD("b.yaml", "t", "x", "host", 3, "b"),
	      GOOD("c.yaml", "t", "x", "host", 2, "c") },
	    0, "b.yaml" },
	{ { GOOD("a.yaml", "t", "x", "host", 2, "a"), GOOD("b.yaml", "t", "x", "host", 2, "a") }, 0,
	    "a.yaml" },
	{ { GOOD("a.yaml", "t", "x", "host", 2, "a"), GOOD("b.yaml", "t", "x", "host", 2, "b") },
	    -EPERM, "both are revision 2" },
	{ { GOOD("a.yaml", "t", "x", "host", 2, "a"), GOOD("b.yaml", "t", "x", "host", 2, "b"),
	      GOOD("c.yaml", "t", "x", "host", 3, "c") },
	    0, "c.yaml" },
	{ { BAD("x.yaml", "t", "x"), GOOD("b.yaml", "t", "x", "host", 1, "a") }, 0, "b.yaml" },
	{ { GOOD("x.yaml", "t", "x", "sha256:0", 1, "a") }, -EPERM, "for the image sha256:0" },
	{ { GOOD("x.yaml", "u", "x", "host", 1, "a") }, -ENOENT, "for the workload x.u" },
	{ { BAD("a.yaml", "", "x") }, -EPERM, "damaged" },
	{ { BAD("X@2.yaml", "", "") }, -EPERM, "damaged" },
	{ { BAD("x.yaml", "t", "y") }, -EPERM, "damaged" },
	{ { BAD("x-ray.yaml", "", ""), BAD("a.yaml", "u", "x") }, -ENOENT, "no profile" },
};

START_TEST(a_pod_gets_the_newest_approval_or_a_cause)
{
	const struct choice *choice = &choices[_i];
	const struct catalog_entry *chosen;
	struct catalog catalog;
	struct message message;
	struct buffer why = { 0 };

	message_start(&message, 1);
	for (size_t i = 0; i < COUNT(choice->entries) && choice->entries[i].file[0] != '\0'; i++)
		catalog_put(&message, &choice->entries[i]);
	ck_assert(message_finish(&message) == 0 && message_open(&message) == 0);
	ck_assert_int_eq(catalog_get(&message, &catalog), 0);
	ck_assert_int_eq(
	    catalog_choose(&catalog, (struct catalog_key){ "t", "x", "host" }, &chosen, &why),
	    choice->result);
	ck_assert_ptr_nonnull(
	    strstr(chosen != NULL ? chosen->file : buffer_slice(&why).data, choice->words));
	buffer_free(&why);
	catalog_free(&catalog);
	message_free(&message);
}
END_TEST

static const struct denial {
	const char *profile, *cause;
	struct syscall_call call;
	const char *program;
	const char *added; /* to the profile's text, or NULL for no change */
	const char *note;
} denials[] = {
	{ "", "profile", CALL(mkdirat, 0), NULL, "allow:\n  - mkdirat\n", "" },
	{ "", "profile", CALL(socket, AF_INET6, 1), NULL, "[arg0 == AF_INET6]", "" },
	{ "allow: [mkdirat]", "profile", CALL(mkdirat, 0), NULL, NULL, "" },
	{ "deny: [mkdirat]", "profile", CALL(mkdirat, 0), NULL, NULL, "a deny rule" },
	{ "", "guard", CALL(socket, AF_VSOCK), NULL, NULL, "no profile can allow" },
	{ "", "baseline", CALL(io_uring_setup, 0), NULL, NULL, "no profile can allow" },
	{ "", "no-answer", CALL(mkdirat, 0), NULL, NULL, "" },
	{ "", "baseline", CALL(ptrace, 0), NULL, "- ptrace\n", "needs a security approver" },
	{ "notify: { reserved: [umask] }", "notify", CALL(umask, 0), NULL, "calls:\n    - umask\n",
	    "" },
	{ "allow: [{ call: ioctl, when: [arg1 == 1] }]", "profile",
	    CALL(ioctl, 9, 0x8000000000000001), NULL, "[arg1 == 0x8000000000000001]", "" },
	{ "", "notify", CALL(execve, 0), "/bin/a", "path: /bin/a\n      sha256: ab00", "" },
	{ "paths: { execute: [/usr] }", "paths", CALL(execve, 0), "/opt/a", "- /opt/a\n", "" },
	{ "notify: { exec: [{ path: /a, sha256: "
	  "ff00000000000000000000000000000000000000000000000000000000000000 }] }",
	    "notify", CALL(execve, 0), "/a", "sha256: ab00", "with other contents" },
	{ "", "notify", CALL(execve, 0), "/tmp/a\nallow: [bpf]", "\"/tmp/a\\", "made while" },
	{ "", "notify", CALL(execve, 0), "/bin/../a", NULL, "left out a path" },
};

static json_t *
logged(const struct denial *denial, const char *workload)
{
	struct syscall_event event = { .call = denial->call };
	const struct line line = { .tenant = "t",
		.workload = workload,
		.pod = "p",
		.image = "host",
		.cause = denial->cause,
		.reason = "",
		.event = &event };
	struct buffer text = { 0 };

	if (denial->program != NULL)
		event.files[event.file_count++] =
		    (struct syscall_file){ SLICE("a"), slice_of(denial->program), { 0xab } };
	line_write(&text, &line);
	json_t *entry = json_loadb(buffer_slice(&text).data, buffer_length(&text), 0, NULL);
	ck_assert_ptr_nonnull(entry);
	buffer_free(&text);
	return entry;
}

static void
read_profile(struct profile *profile, struct slice text)
{
	struct report report = { 0 };

	ck_assert_msg(
	    profile_read(profile, "p", text, &report) == 0, "%s", buffer_slice(&report.lines).data);
	report_free(&report);
}

START_TEST(a_denial_becomes_the_narrowest_change)
{
	const struct denial *denial = &denials[_i];
	json_t *own = logged(denial, "x"), *other = logged(denial, "y");
	struct profile profile = { 0 }, again = { 0 };
	struct proposal proposal = { .profile = &profile };
	struct buffer text = { 0 };

	buffer_printf(&text, HEAD "%s", denial->profile);
	read_profile(&profile, buffer_slice(&text));
	buffer_free(&text);
	ck_assert(propose_from_line(&proposal, other) == 0 && proposal.changes == 0);
	ck_assert_int_eq(propose_from_line(&proposal, own), 1);
	const size_t changes = proposal.changes;
	propose_from_line(&proposal, own);
	ck_assert(proposal.changes == changes && (changes > 0) == (denial->added != NULL));

	propose_write(&proposal, &text);
	buffer_printf(&text, "\n");
	ck_assert_msg(denial->added == NULL || strstr(buffer_slice(&text).data, denial->added),
	    "%s", buffer_slice(&text).data);
	read_profile(&again, buffer_slice(&text));
	ck_assert_uint_eq(again.lists[PROFILE_ALLOW].count, profile.lists[PROFILE_ALLOW].count);
	ck_assert_ptr_nonnull(strstr(buffer_slice(&proposal.notes).data, denial->note));
	ck_assert((buffer_length(&proposal.notes) == 0) == (denial->note[0] == '\0'));

	json_array_remove(json_object_get(own, "args"), 0);
	ck_assert_int_eq(propose_from_line(&proposal, own), -EINVAL);
	buffer_free(&text);
	json_decref(own);
	json_decref(other);
	propose_free(&proposal);
	profile_free(&profile);
	profile_free(&again);
}
END_TEST

static bool
allows(const struct profile *profile, struct syscall_call call)
{
	const struct profile_rules *rules = &profile->lists[PROFILE_ALLOW];

	return syscall_rules_find(rules->items, rules->count, &call) != NULL;
}

START_TEST(a_recording_allows_for_timing_but_for_no_risk_unasked)
{
	const struct syscall_event events[] = {
		{ .type = SYSCALL_SEEN_CALL, .call = CALL(socket, AF_UNIX) },
		{ .type = SYSCALL_SEEN_CALL, .call = CALL(clone, CLONE_VM) },
		{ .type = SYSCALL_DENIED, .cause = SYSCALL_BY_BASELINE, .call = CALL(bpf, 0) },
		{ .type = SYSCALL_SEEN_PATH, .subject = SLICE("/usr/lib/a/b/c"), .rights = 1 },
		{ .type = SYSCALL_SEEN_PATH, .subject = SLICE("/usr/lib/d/e"), .rights = 4 },
		{ .type = SYSCALL_SEEN_PATH, .subject = SLICE("/etc/a/b"), .rights = 1 },
	};
	struct profile profile = { 0 };
	struct proposal proposal = { .profile = &profile, .takes_risks = _i };

	read_profile(&profile, SLICE(HEAD "deny: [shutdown]\npaths: { read: [], execute: [] }"));
	for (size_t i = 0; i < COUNT(events); i++)
		propose_from_event(&proposal, &events[i]);
	ck_assert(allows(&profile, (struct syscall_call)CALL(getsockopt, 0)));
	ck_assert(!allows(&profile, (struct syscall_call)CALL(shutdown, 0)));
	ck_assert(!allows(&profile, (struct syscall_call)CALL(socket, AF_INET)));
	ck_assert(!allows(&profile, (struct syscall_call)CALL(clone, CLONE_NEWUSER)));
	ck_assert(allows(&profile, (struct syscall_call)CALL(bpf, 0)) == _i);
	ck_assert_uint_eq(profile_rights_at(&profile, SLICE("/usr/lib/a/z")), SYSCALL_READ);
	ck_assert_uint_eq(profile_rights_at(&profile, SLICE("/usr/lib/d/z")), 0);
	ck_assert_uint_eq(profile_rights_at(&profile, SLICE("/etc/a/z")), 0);
	propose_free(&proposal);
	profile_free(&profile);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_pod_gets_the_newest_approval_or_a_cause, 0, COUNT(choices));
	tcase_add_loop_test(tests, a_denial_becomes_the_narrowest_change, 0, COUNT(denials));
	tcase_add_loop_test(tests, a_recording_allows_for_timing_but_for_no_risk_unasked, 0, 2);
}
