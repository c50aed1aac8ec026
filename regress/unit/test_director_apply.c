/* The files that apply takes, where their objects go, and preconditions. */
#include "regress/unit/tenants.h"

#define PROJECT(metadata, spec) OBJECT("Project", "name: p, namespace: acme" metadata, spec)

static const struct {
	const char *text, *fault;
} faults[] = {
	{ "", "the files hold no object" },
	{ "# nothing\n---\n", "the files hold no object" },
	{ "kind: [", "f.yaml:2:1: not YAML" },
	{ "text", "f.yaml:1:1: the file needs a mapping" },
	{ "kind: Projct\n", "f.yaml:1:7: unknown kind \"Projct\" (did you mean \"Project\"?)" },
	{ "metadata: { name: p }\n", "f.yaml:1:1: \"kind\" is missing" },
	{ "kind: Project\n", "f.yaml:1:1: Project: \"metadata\" is missing" },
	{ "kind: Project\nmetadata:\n", "f.yaml:2:1: Project: \"name\" is missing" },
	{ "kind: Project\nmetadata: { name: p }\nspecs: {}\n",
	    "f.yaml:3:1: Project \"p\": unknown key" },
	{ PROJECT(", namspace: x", ""), "did you mean \"namespace\"" },
	{ PROJECT(", labels: { a: [b] }", ""), "a needs a single value" },
	{ PROJECT(", generation: -1", ""), "generation must be a whole number" },
	{ PROJECT("", "") PROJECT("", ""),
	    "f.yaml:6:1: Project \"p\": it is given twice; the first is at f.yaml:2" },
	{ OBJECT("Project", "name: a.b", ""), "the name \"a.b\" must be" },
	{ OBJECT("Project", "name: p, namespace: acme/prod", ""), "its organisation alone" },
	{ OBJECT("Organization", "name: o, namespace: acme", ""), "has no namespace" },
	{ OBJECT("Organization", "name: o", "owner: 'a b'"), "owner \"a b\" must be user:ID" },
	{ OBJECT("Organization", "name: o", "") "status: { Phase: Suspended }",
	    "did you mean \"phase\"" },
	{ OBJECT("Quota", "name: q, namespace: acme/", ""), "must be ORG or ORG/PROJECT" },
	{ OBJECT("Quota", "name: q", "limits: { vcpus: 1 }"), "did you mean \"vcpu\"" },
	{ OBJECT("Quota", "name: q", "limits: { memoryMiB: 64Gi }"), "must be a whole number" },
	{ OBJECT("Quota", "name: q", "limits: { vms: }"), "vms needs a single value" },
	{ OBJECT("Quota", "name: q", ""), "\"limits\" is missing" },
	{ BINDING("x", "root", "acme"), "unknown role \"root\"" },
	{ BINDING("x", "admin", "[]"), "its scope must be" },
	{ BINDING("x", "admin", ""), "f.yaml:4:34: RoleBinding \"x\": its scope must be" },
	{ "id: r\n", "a rule belongs in a list" },
	{ "workloads: { name: w }\n", "workloads needs a list" },
	{ "workloads: [{ name: a, tenant: prod.acme }, { name: b, tenant: test.acme }]\n"
	  "credentials: [{ name: c }]\n",
	    "f.yaml:2:15: Credential \"c\": \"tenant\" is missing" },
	{ "a: &a [[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]\nb: [[[[[[[[[[[[[[[[*a]]]]]]]]]]]]]]]]\n",
	    "nested more than 28 deep" },
	{ "a: &a [1,1,1,1,1,1,1,1,1,1]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a,*a]\n"
	  "c: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b,*b]\nd: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c,*c]\n"
	  "e: &e [*d,*d,*d,*d,*d,*d,*d,*d,*d,*d]\nf: [*e,*e,*e,*e,*e,*e]\n",
	    "more than 500000 values" },
};

START_TEST(a_fault_names_its_place_and_cause)
{
	assert_refused(apply("operator", faults[_i].text), "INVALID", faults[_i].fault);
}

static const struct {
	const char *subject, *asked, *text, *namespace;
} places[] = {
	{ "kim", NULL, OBJECT("Workload", "name: w", ""), "acme/prod" },
	{ "gus", NULL, OBJECT("Workload", "name: w", ""), "globex/prod" },
	{ "operator", NULL, OBJECT("Workload", "name: w", ""), "default/default" },
	{ "owen", "acme/test", OBJECT("Workload", "name: w", ""), "acme/test" },
	{ "kim", "acme", OBJECT("Workload", "name: w", ""), "acme/prod" },
	{ "owen", NULL, OBJECT("Workload", "name: w, namespace: test", ""), "acme/test" },
	{ "operator", NULL, OBJECT("Workload", "name: w, namespace: test.acme", ""), "acme/test" },
	{ "operator", "globex", "workloads: [{ name: w, tenant: prod }]", "globex/prod" },
	{ "owen", "acme/test", OBJECT("Project", "name: p", ""), "acme" },
	{ "operator", "acme/test", OBJECT("Organization", "name: o", ""), "" },
	{ "operator", "acme", OBJECT("Quota", "name: q", "limits: {}"), "acme" },
	{ "owen", NULL, OBJECT("RoleBinding", "name: b", "subject: x, role: viewer"), "acme" },
	{ "operator", "acme", OBJECT("RoleBinding", "name: b", "subject: x, role: viewer"),
	    "acme" },
	{ "owen", NULL, "[{ kind: Project, metadata: { name: p } }]", "acme" },
	{ "owen", NULL, "{ kind: List, items: [{ kind: Project, metadata: { name: p } }] }",
	    "acme" },
	{ "owen", NULL,
	    "- { id: r, from: { workload: b }, to: { external: example.com, port: 443 }, deny: "
	    "true }\n---\n"
	    "workloads: [{ name: a, tenant: prod }, { name: b, tenant: test }]\n",
	    "acme/test" },
	{ "owen", NULL,
	    "credentials: [{ name: c, env: C }]\n"
	    "workloads: [{ name: a, tenant: prod }, { name: b, tenant: test, credentials: [c] }]\n",
	    "acme/test" },
};

START_TEST(a_document_finds_its_namespace)
{
	const json_t *task =
	    apply_with(places[_i].subject, places[_i].text, ORDER(.namespace = places[_i].asked));

	assert_done(task);
	ck_assert_str_eq(at(task, "results.0.namespace"), places[_i].namespace);
}

START_TEST(a_doubtful_namespace_is_refused_or_pointed_out)
{
	assert_refused(
	    apply("owen", OBJECT("Workload", "name: w", "")), "INVALID", "more than one");
	assert_has(
	    at(apply_with("owen", WORKLOAD("w", "acme/prod", ""), ORDER(.namespace = "acme/test")),
	        "warnings"),
	    "the file puts it in acme/prod, not in acme/test");
	assert_has(
	    at(apply("operator", OBJECT("RoleBinding", "name: b", "subject: x, role: viewer")),
	        "warnings"),
	    "in every organisation");
	assert_has(at(apply("operator", OBJECT("Quota", "name: q, namespace: ''", "limits: {}")),
	               "warnings"),
	    "that of default/default");
}

START_TEST(generations_guard_against_lost_updates)
{
	const struct model_order *first = ORDER(.must_match = true, .generation = 1);

	assert_refused(apply("owen", PROJECT(", generation: 1", "")), "CONFLICT", "does not exist");
	ck_assert_str_eq(
	    at(apply("owen", PROJECT(", generation: 0", "")), "results.0.outcome"), "CREATED");
	assert_refused(apply("owen", PROJECT(", generation: 0", "")), "CONFLICT", "already exists");
	const char *printed = at(get("owen", "Project", NULL, "p"), "");

	ck_assert_str_eq(at(apply("owen", printed), "results.0.outcome"), "UNCHANGED");
	ck_assert_str_eq(
	    at(apply_with("owen", PROJECT("", "displayName: P"), first), "results.0.generation"),
	    "2");
	assert_refused(apply_with("owen", PROJECT("", ""), first), "CONFLICT", "is 2, not 1");
	assert_refused(apply("owen", printed), "CONFLICT", "is 2, not 1");
	assert_refused(model_delete(as("owen"), "Project", "p", first), "CONFLICT", "is 2, not 1");
	assert_refused(apply_with("owen", PROJECT("", "") BINDING("x", "viewer", "acme"), first),
	    "INVALID", "for one object");
	assert_done(erase("owen", "Project", NULL, "p", false));
	assert_done(apply("owen", PROJECT("", "")));
	assert_refused(apply("owen", printed), "CONFLICT", "made anew");
	assert_done(apply("owen", PROJECT(", generation: 7, resourceVersion: '88', uid: u", "")));
}

START_TEST(text_stays_as_it_was_written)
{
	assert_done(apply("owen",
	    "{\"kind\": \"Project\", \"metadata\": {\"name\": \"007\", \"labels\": {\"v\": 1, "
	    "\"e\": \"\"},\n"
	    "\"annotations\": {\"a\": \"true\"}}, \"spec\": {\"displayName\": \"'; "
	    "\\ud83d\\ude00\"}}"));
	const json_t *project = get("owen", "Project", NULL, "007");

	ck_assert_str_eq(at(project, "spec.displayName"), "'; \xf0\x9f\x98\x80");
	ck_assert_str_eq(at(project, "metadata.labels.v"), "1");
	ck_assert(json_is_string(json_object_get(
	    json_object_get(json_object_get(project, "metadata"), "annotations"), "a")));
	ck_assert_str_eq(at(apply("owen", at(project, "")), "results.0.outcome"), "UNCHANGED");
}

START_TEST(annotations_are_bounded_by_their_spec)
{
#define NOTED(kind, rest) \
	"{ kind: " kind \
	", metadata: { name: n, namespace: acme/prod, annotations: { a: a%05000d } }, " rest " }"
	const json_t *binding =
	    keep(json_sprintf(NOTED("RoleBinding", "spec: { subject: gus, role: viewer }"), 0));
	const json_t *map = keep(json_sprintf(NOTED("ConfigMap", "data: { k: a%05000d }"), 0, 0));

	assert_refused(
	    apply("owen", json_string_value(binding)), "INVALID", "annotations may take");
	assert_done(apply("owen", json_string_value(map)));
}

START_TEST(a_call_that_has_had_its_time_does_only_what_cannot_be_split)
{
	call.deadline = 1;
	assert_refused(apply("owen", WORKLOAD("w", "acme/prod", "") WORKLOAD("w", "acme/test", "")),
	    "INVALID", "change fewer at a time");
	assert_done(apply("owen", WORKLOAD("w", "acme/prod", "") WORKLOAD("x", "acme/prod", "")));
	const json_t *page =
	    keep(model_list(as("owen"), &(struct model_query){ .kind = "Workload" }));

	ck_assert_str_eq(at(page, "next"), "acme/prod:w");
	ck_assert_str_eq(column("owen", "Workload", NULL, "name"), "w x ");
	call.deadline = 0;
}

START_TEST(a_typed_update_keeps_what_it_leaves_out)
{
	const struct model_order *order = ORDER(.merge = true, .must_exist = true);
	const json_t *update = keep(json_pack("{ss s{ss} s{ss sn}}", "kind", "Project", "metadata",
	    "name", "p", "spec", "displayName", "Q", "requireProfiles"));
	const json_t *nothing =
	    keep(json_pack("{ss s{ss}}", "kind", "Project", "metadata", "name", "p"));

	assert_refused(model_apply_document(as("owen"), update, order), "NOT_FOUND", "not found");
	assert_done(
	    apply("owen", PROJECT(", labels: { a: b }", "displayName: P, requireProfiles: yes")));
	ck_assert_str_eq(
	    at(keep(model_apply_document(as("owen"), nothing, order)), "results.0.outcome"),
	    "UNCHANGED");
	assert_done(keep(model_apply_document(as("owen"), update, order)));
	ck_assert_str_eq(at(get("owen", "Project", NULL, "p"), "spec"), "{\"displayName\":\"Q\"}");
	ck_assert_str_eq(at(get("owen", "Project", NULL, "p"), "metadata.labels.a"), "b");
}

START_TEST(a_dry_run_and_a_refusal_write_nothing)
{
	const int64_t before = store_revision(store);

	ck_assert_str_eq(
	    at(apply_with("owen", PROJECT("", ""), ORDER(.dry_run = true)), "results.0.outcome"),
	    "CREATED");
	assert_refused(apply("owen", PROJECT("", "") BINDING("x", "y", "acme")), "INVALID", "");
	ck_assert_int_eq(store_revision(store), before);
	ck_assert_ptr_null(get("owen", "Project", NULL, "p"));
}

START_TEST(the_file_that_made_objects_deletes_them)
{
	const json_t *files = files_of(
	    PROJECT(", generation: 0", "") WORKLOAD("w", "acme/p", "") WORKLOAD("x", "acme/p", ""));

	assert_done(keep(model_apply(as("owen"), files, ORDER(0))));
	assert_done(erase("owen", "Workload", "acme/p", "x", false));
	assert_refused(
	    erase("owen", "Workload", "acme/p", "x", false), "NOT_FOUND", "not found in acme/p");
	const json_t *task = keep(model_delete_documents(as("owen"), files, ORDER(0)));

	assert_done(task);
	ck_assert_str_eq(at(task, "results.1.outcome"), "DELETED");
	assert_has(at(task, "warnings.0"), "Workload \"x\": not found");
	assert_refused(model_delete_documents(as("owen"), files, ORDER(0)), "NOT_FOUND", "");
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, tenants_start, tenants_stop);
	tcase_add_loop_test(tests, a_fault_names_its_place_and_cause, 0, COUNT(faults));
	tcase_add_loop_test(tests, a_document_finds_its_namespace, 0, COUNT(places));
	tcase_add_test(tests, a_doubtful_namespace_is_refused_or_pointed_out);
	tcase_add_test(tests, generations_guard_against_lost_updates);
	tcase_add_test(tests, text_stays_as_it_was_written);
	tcase_add_test(tests, annotations_are_bounded_by_their_spec);
	tcase_add_test(tests, a_call_that_has_had_its_time_does_only_what_cannot_be_split);
	tcase_add_test(tests, a_typed_update_keeps_what_it_leaves_out);
	tcase_add_test(tests, a_dry_run_and_a_refusal_write_nothing);
	tcase_add_test(tests, the_file_that_made_objects_deletes_them);
}
