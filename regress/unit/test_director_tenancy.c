/* Who may see and change what: roles, suspension, quotas and deletion. */
#include "conf/director/store/object.h"
#include "regress/unit/tenants.h"

#define QUOTA(namespace, limits) \
	OBJECT("Quota", "name: q, namespace: " namespace, "limits: { " limits " }")
#define PHASE(phase) \
	OBJECT("Organization", "name: acme", "owner: owen") "status: { phase: " phase " }\n"

static const struct {
	const char *subject, *text, *code;
} attempts[] = {
	{ "kim", WORKLOAD("w", "acme/prod", ""), NULL },
	{ "owen", WORKLOAD("w", "acme/test", ""), NULL },
	{ "vera", WORKLOAD("w", "acme/prod", ""), "FORBIDDEN" },
	{ "sam", WORKLOAD("w", "acme/prod", ""), "FORBIDDEN" },
	{ "kim", WORKLOAD("w", "acme/test", ""), "NOT_FOUND" },
	{ "gus", WORKLOAD("w", "acme/prod", ""), "NOT_FOUND" },
	{ "nobody", WORKLOAD("w", "acme/prod", ""), "NOT_FOUND" },
	{ NULL, WORKLOAD("w", "acme/prod", ""), "UNAUTHENTICATED" },
	{ "operator", WORKLOAD("w", "acme/none", ""), "NOT_FOUND" },
	{ "owen", BINDING("x", "admin", "acme"), NULL },
	{ "kim", BINDING("kim", "admin", "acme/prod"), "FORBIDDEN" },
	{ "kim", BINDING("kim", "admin", "acme"), "NOT_FOUND" },
	{ "owen", BINDING("owen", "admin", "''"), "NOT_FOUND" },
	{ "owen", BINDING("owen", "admin", "globex"), "NOT_FOUND" },
	{ "owen", BINDING("x", "admin", "acme") BINDING("owen", "admin", "''"), "NOT_FOUND" },
	{ "operator",
	    OBJECT("RoleBinding", "name: b, namespace: acme", "subject: x, role: admin, scope: ''"),
	    "INVALID" },
	{ "operator", OBJECT("RoleBinding", "name: b", "subject: 'node:n', role: admin"),
	    "INVALID" },
	{ "operator", BINDING("operator", "viewer", "''"), "FAILED_PRECONDITION" },
	{ "operator", BINDING("operator", "viewer", "''") BINDING("x", "super_admin", "''"), NULL },
	{ "owen", OBJECT("Project", "name: new", ""), NULL },
	{ "kim", OBJECT("Project", "name: prod", ""), "FORBIDDEN" },
	{ "owen", QUOTA("acme", "vms: 0"), "FORBIDDEN" },
	{ "owen", QUOTA("acme/prod", "vms: 0"), "FORBIDDEN" },
	{ "owen", PHASE("Active"), "FORBIDDEN" },
	{ "gus", PHASE("Suspended"), "NOT_FOUND" },
	{ "operator", OBJECT("Task", "name: t", ""), "INVALID" },
};

START_TEST(a_role_allows_only_its_own_work)
{
	const int64_t before = store_revision(store);
	const json_t *task = apply(attempts[_i].subject, attempts[_i].text);

	if (attempts[_i].code == NULL) {
		assert_done(task);
	} else {
		assert_refused(task, attempts[_i].code, "");
		ck_assert_int_eq(store_revision(store), before);
	}
}

static const char *
probe(const char *subject)
{
	static const char *const texts[] = { WORKLOAD("w", "acme/test", ""),
		OBJECT("Project", "name: test, namespace: acme, generation: 0", ""),
		QUOTA("acme/test", "vms: 1"), BINDING("x", "admin", "acme/test"),
		OBJECT("Task", "name: t, namespace: acme/test", ""),
		OBJECT("Workload", "name: w", "") };
	const char *all = "";

	for (size_t i = 0; i < 2 * COUNT(texts); i++) {
		const json_t *files = files_of(texts[i / 2]);

		ck_assert_ptr_null((i % 2 == 0 ? model_apply : model_delete_documents)(
		    as(subject), files, ORDER(.namespace = "acme/test")));
		all = json_string_value(keep(json_sprintf("%s%d %s\n", all, call.refusal, why())));
	}
	for (const char *const *kind = WORDS("Workload", "Quota", "Task", "Record"); *kind;
	     kind++) {
		ck_assert_ptr_null(get(subject, *kind, "acme/test", "w"));
		all = json_string_value(keep(json_sprintf("%s%d %s\n", all, call.refusal, why())));
		ck_assert_str_eq(column(subject, *kind, "acme/test", "name"), "");
	}
	return all;
}

START_TEST(what_is_hidden_reads_as_what_is_absent)
{
	const char *subject = WORDS("gus", "kim", "nobody")[_i];

	assert_done(apply("operator", WORKLOAD("w", "acme/test", "") QUOTA("acme/test", "vms: 1")));
	const char *hidden = probe(subject);

	assert_done(erase("operator", "Workload", "acme/test", "w", false));
	assert_done(erase("operator", "Project", "acme", "test", false));
	ck_assert_str_eq(probe(subject), hidden);
}

START_TEST(lists_hold_only_what_the_caller_sees)
{
	/* clang-format off */
	assert_done(apply("operator",
	    OBJECT("Organization", "name: acme-x", "")
	    OBJECT("Project", "name: prod, namespace: acme-x", "")
	    BINDING("both", "viewer", "acme") BINDING("both", "viewer", "acme/prod")
	    BINDING("both", "viewer", "acme-x/prod")
	    QUOTA("acme", "vms: 9") QUOTA("acme/prod", "vms: 9") QUOTA("acme/test", "vms: 9")
	    QUOTA("acme-x", "vms: 9") QUOTA("acme-x/prod", "vms: 9") QUOTA("globex", "vms: 9")));
	/* clang-format on */
	ck_assert_str_eq(column("operator", "orgs", NULL, "name"), "acme acme-x default globex ");
	ck_assert_str_eq(column("kim", "orgs", NULL, "name"), "acme ");
	ck_assert_str_eq(column("kim", "projects", NULL, "name"), "prod ");
	ck_assert_str_eq(column("owen", "projects", NULL, "name"), "prod test ");
	ck_assert_str_eq(column("kim", "quotas", NULL, "namespace"), "acme acme/prod ");
	ck_assert_str_eq(column("kim", "quotas", "acme/prod", "namespace"), "acme/prod ");
	ck_assert_str_eq(
	    column("operator", "quotas", "acme", "namespace"), "acme acme/prod acme/test ");
	ck_assert_str_eq(column("both", "quotas", NULL, "namespace"),
	    "acme acme-x acme-x/prod acme/prod acme/test ");
	ck_assert_str_eq(column("kim", "rolebindings", NULL, "name"), "both kim sam vera ");
	ck_assert_str_eq(column("gus", "quotas", "acme", "name"), "");
	ck_assert_str_eq(column("nobody", "orgs", NULL, "name"), "");
	ck_assert_str_eq(at(get("owen", "org", NULL, "acme"), "status.projects"), "2");
	ck_assert_str_eq(at(get("kim", "org", NULL, "acme"), "status.projects"), "(absent)");
	assert_refused(
	    model_list(as(NULL), &(struct model_query){ .kind = "orgs" }), "UNAUTHENTICATED", "");
}

START_TEST(an_owner_who_is_replaced_loses_the_role)
{
	assert_done(apply("operator", OBJECT("Organization", "name: acme", "")));
	ck_assert_str_eq(column("owen", "orgs", NULL, "name"), "");
}

START_TEST(scope_then_suspension_then_quota)
{
	const char *large = WORKLOAD("w", "acme/prod", "replicas: 2");

	assert_done(apply("operator", QUOTA("acme", "vms: 1") PHASE("Suspended")));
	assert_refused(apply("gus", large), "NOT_FOUND", "project \"acme/prod\" not found");
	assert_refused(apply("kim", large), "FAILED_PRECONDITION", "\"acme\" is suspended");
	assert_refused(apply("operator", large), "FAILED_PRECONDITION", "\"acme\" is suspended");
	assert_refused(
	    erase("owen", "Project", "acme", "test", false), "FAILED_PRECONDITION", "acme");
	ck_assert(!model_permit(as("kim"), RIGHT_EDIT, "acme/prod"));
	ck_assert_int_eq(call.refusal, REFUSAL_FAILED_PRECONDITION);
	ck_assert_str_eq(at(get("kim", "Project", "acme", "prod"), "status.phase"), "Suspended");
	assert_done(apply("gus", WORKLOAD("w", "globex/prod", "")));

	/* The file that suspended it can be applied again, and one without a phase does not resume.
	 */
	assert_done(apply("operator", QUOTA("acme", "vms: 1") PHASE("Suspended")));
	assert_refused(apply("operator", QUOTA("acme", "vms: 2") PHASE("Suspended")),
	    "FAILED_PRECONDITION", "");
	assert_done(apply("operator", OBJECT("Organization", "name: acme", "owner: owen")));
	assert_refused(apply("kim", large), "FAILED_PRECONDITION", "");
	assert_refused(apply("operator", PHASE("Activ")), "INVALID", "did you mean \"Active\"");
	assert_done(apply("operator", PHASE("Active")));
	assert_refused(apply("kim", large), "QUOTA_EXCEEDED", "allows 1 vms");
}

START_TEST(every_quota_applies_to_what_grows)
{
	assert_done(
	    apply("operator", QUOTA("acme", "vms: 5, vcpu: 0") QUOTA("acme/prod", "vms: 3")));
	assert_done(apply("kim", WORKLOAD("a", "acme/prod", "replicas: 3")));
	assert_refused(apply("kim", WORKLOAD("b", "acme/prod", "")), "QUOTA_EXCEEDED",
	    "f.yaml:2:1: Workload \"b\": the quota \"q\" of acme/prod allows 3 vms: 3 in use, and "
	    "this needs 1 more");
	assert_refused(
	    apply("owen", WORKLOAD("b", "acme/test", "replicas: 2") WORKLOAD("c", "acme/test", "")),
	    "QUOTA_EXCEEDED", "of acme allows 5 vms");
	assert_done(apply("gus", WORKLOAD("a", "globex/prod", "replicas: 9")));
	assert_done(
	    apply("kim", WORKLOAD("b", "acme/prod", "") WORKLOAD("a", "acme/prod", "replicas: 2")));
	ck_assert_str_eq(at(get("kim", "Quota", "acme", "q"), "status.used.vms"), "3");

	assert_done(apply("operator", QUOTA("acme/prod", "vms: 1")));
	assert_done(apply("kim", WORKLOAD("a", "acme/prod", "replicas: 1")));
	assert_refused(
	    apply("kim", WORKLOAD("a", "acme/prod", "replicas: 2")), "QUOTA_EXCEEDED", "");
	assert_done(apply(
	    "operator", WORKLOAD("a", "acme/prod", "replicas: 2") QUOTA("acme/prod", "vms: 3")));
	assert_done(erase("kim", "Workload", NULL, "a", false));
	ck_assert_str_eq(at(get("kim", "Quota", "acme/prod", "q"), "status.used.vms"), "1");
}

START_TEST(counts_are_bounded_with_no_quota)
{
	struct buffer text = { 0 };

	for (int i = 0; i < 257; i++)
		buffer_printf(
		    &text, OBJECT("RoleBinding", "name: b%d", "subject: gus, role: viewer"), i);
	assert_refused(apply("owen", buffer_slice(&text).data), "QUOTA_EXCEEDED", "256 bindings");
	buffer_free(&text);
	for (int i = 0; i < 101; i++)
		buffer_printf(&text, OBJECT("Project", "name: p%d, namespace: globex", ""), i);
	assert_refused(apply("gus", buffer_slice(&text).data), "INVALID", "101 namespaces");
	assert_done(apply("operator", buffer_slice(&text).data));
	buffer_free(&text);
	director.config.limits_objects = 3;
	assert_done(apply("owen", OBJECT("Project", "name: third", "")));
	assert_refused(apply("owen", OBJECT("Project", "name: fourth", "")), "QUOTA_EXCEEDED",
	    "may have 3 projects");
}

START_TEST(a_namesake_inherits_nothing)
{
	struct store_object pod;

	assert_done(apply("kim", WORKLOAD("w", "acme/prod", "")));
	assert_refused(erase("operator", "org", NULL, "acme", false), "FAILED_PRECONDITION",
	    "still has projects");
	assert_refused(erase("operator", "org", NULL, "acme", true), "FAILED_PRECONDITION",
	    "still has workloads");
	assert_done(erase("kim", "Workload", NULL, "w", false));
	ck_assert_int_eq(store_object_init(&pod, "Pod", "acme/prod", "w-1"), 0);
	ck_assert_int_eq(store_put(store, &pod), 0);
	store_object_free(&pod);
	assert_done(erase("operator", "org", NULL, "acme", true));
	assert_refused(apply("operator", OBJECT("Organization", "name: acme", "")),
	    "FAILED_PRECONDITION", "still stopping");
	ck_assert_int_eq(store_delete(store, "Pod", "acme/prod", "w-1"), 0);
	assert_done(apply("operator",
	    OBJECT("Organization", "name: acme", "owner: heir")
	        OBJECT("Project", "name: prod, namespace: acme", "")));
	ck_assert_str_eq(column("kim", "orgs", NULL, "name"), "");
	ck_assert_str_eq(column("heir", "rolebindings", NULL, "name"), "");
	ck_assert_str_eq(column("heir", "tasks", NULL, "name"), "");
	ck_assert_str_eq(column("heir", "records", NULL, "document.spec.name"), "prod ");
	assert_has(column("operator", "records", NULL, "document.spec.subject"), "user:kim");
}

START_TEST(deleting_a_project_is_no_way_round_its_quota)
{
	assert_done(apply("operator", QUOTA("acme/prod", "vms: 1")));
	assert_refused(erase("owen", "Project", NULL, "prod", true), "FORBIDDEN", "an operator");
	assert_done(erase("owen", "Project", NULL, "test", false));
	assert_refused(erase("operator", "RoleBinding", NULL, "operator", false),
	    "FAILED_PRECONDITION", "no operator");
}

START_TEST(records_say_who_did_what)
{
	assert_done(apply("owen", WORKLOAD("w", "acme/test", "")));
	assert_done(apply("owen", WORKLOAD("w", "acme/test", "")));
	assert_done(apply("operator", WORKLOAD("w", "acme/test", "replicas: 2")));
	assert_done(erase("owen", "Workload", "acme/test", "w", false));
	ck_assert_str_eq(column("owen", "records", "acme/test", "document.spec.action"),
	    "create update delete ");
	ck_assert_str_eq(column("owen", "records", "acme/test", "document.spec.subject"),
	    "user:owen user:operator user:owen ");
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, tenants_start, tenants_stop);
	tcase_add_loop_test(tests, a_role_allows_only_its_own_work, 0, COUNT(attempts));
	tcase_add_loop_test(tests, what_is_hidden_reads_as_what_is_absent, 0, 3);
	tcase_add_test(tests, lists_hold_only_what_the_caller_sees);
	tcase_add_test(tests, an_owner_who_is_replaced_loses_the_role);
	tcase_add_test(tests, scope_then_suspension_then_quota);
	tcase_add_test(tests, every_quota_applies_to_what_grows);
	tcase_add_test(tests, counts_are_bounded_with_no_quota);
	tcase_add_test(tests, a_namesake_inherits_nothing);
	tcase_add_test(tests, deleting_a_project_is_no_way_round_its_quota);
	tcase_add_test(tests, records_say_who_did_what);
}
