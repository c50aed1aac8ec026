/* A project's policy on its way to a node, and what the gate makes of a change to it. */
#include "conf/director/policy/compose.h"
#include "conf/director/policy/weigh.h"
#include "conf/director/publish/assemble.h"
#include "conf/gate/gate.h"
#include "conf/runtime/evaluate.h"
#include "regress/unit/unit.h"

/* A project is written as { KIND: { NAME: SPEC } }. A name that starts with "+" is being applied.
 */
#define PAIR \
	"Workload: { x: { labels: { team: a } }, s: { ports: [{ name: https, port: 443 }] } }\n"
#define TO_S "to: { workload: s, port: https }"
#define GET_A "http: { methods: [GET], paths: [/a] }"
#define RULE(name, rest) "Rule: { " name ": { " rest " } }\n"
#define RUNTIME(name, rest) \
	"RuntimePolicy: { " name ": { mode: enforce, podSelector: " rest " } }\n"
#define EXEC(side, value) ", behaviors: [{ exec: { " side ": { values: ['" value "'] } } }]"

static struct tree tree;
static struct project projects[4];
static struct policy *policies[8];
static size_t project_count, policy_count;

static void
fill(struct project *project, const char *namespace, const char *text)
{
	struct report report = { 0 };

	project_init(project, namespace);
	json_object_update_new(project->vpcs,
	    json_pack("{s{siss} s{siss}}", "red", "vni", 7, "cidr", "10.1.0.0/16", "blue", "vni", 8,
	        "cidr", "10.2.0.0/16"));
	if (text[0] == '\0')
		return;
	ck_assert_msg(tree_parse(&tree, "test", slice_of(text), &report) == 0 && report.errors == 0,
	    "%s", buffer_slice(&report.lines).data);
	const struct node *root = &tree.documents[tree.count - 1];

	for (const struct node *kind = root->items; kind < root->items + root->count; kind++) {
		for (const struct node *spec = kind->items; spec < kind->items + kind->count;
		     spec++) {
			const bool fresh = spec->key[0] == '+';
			json_t *json = document_json(spec);

			project_add(project,
			    &(struct declaration_source){ declared_kind_of(kind->key), namespace,
			        spec->key + fresh, NULL, json, fresh ? spec : NULL,
			        fresh ? spec : NULL });
			json_decref(json);
		}
	}
}

static const struct project *
declare(const char *namespace, const char *text)
{
	fill(&projects[project_count], namespace, text);
	return &projects[project_count++];
}

static void
clean_up(void)
{
	while (policy_count > 0)
		policy_free(policies[--policy_count]);
	while (project_count > 0)
		project_free(&projects[--project_count]);
	tree_free(&tree);
}

static const struct policy *
compile(struct composition composition)
{
	struct report report = { 0 };

	ck_assert_msg(compose_policy(&composition, &policies[policy_count], &report) == 0, "%s",
	    buffer_slice(&report.lines).data);
	report_free(&report);
	return policies[policy_count++];
}

static struct assembly_part
part_of(const struct project *project, const struct project *peer, const char **hosts, size_t count)
{
	return (struct assembly_part){ compile((struct composition){ .project = project,
		                           .peers = &peer,
		                           .peer_count = peer != NULL }),
		hosts, count, false };
}

#define PART(project, peer, ...) \
	part_of(project, peer, (const char *[]){ __VA_ARGS__ }, \
	    COUNT(((const char *[]){ __VA_ARGS__ })))

static void
locate(void *context, const char *host, bool only_ready, json_t *addresses)
{
	json_array_append_new(addresses, json_string(only_ready ? "10.0.0.1" : "10.0.0.2"));
}

/* The policy that a node would read. */
static const struct policy *
deliver(struct assembly_part *parts, size_t count)
{
	json_t *data = assemble(&(struct assembly){ "nova.internal", parts, count, locate, NULL });
	struct report report = { 0 };

	ck_assert_msg(data_read(data, &policies[policy_count], &report) == 0, "%s",
	    buffer_slice(&report.lines).data);
	json_decref(data);
	return policies[policy_count++];
}

#define DELIVER(...) \
	deliver((struct assembly_part[]){ __VA_ARGS__ }, \
	    COUNT(((struct assembly_part[]){ __VA_ARGS__ })))

static struct decision
call(const struct policy *policy, const char *tenant, const char *host, enum transport transport)
{
	const struct policy_request request = { SLICE("GET"), SLICE("/a") };
	struct decision decision;

	policy_decide_egress(policy,
	    &(struct egress_query){ .source = policy_find_workload(policy, tenant, "x"),
	        .host = host,
	        .port = transport == TRANSPORT_TCP ? 443 : 0,
	        .request = transport == TRANSPORT_TCP ? &request : NULL,
	        .transport = transport },
	    &decision);
	return decision;
}

static bool
may_call(const struct policy *policy, const char *tenant, const char *host)
{
	return call(policy, tenant, host, TRANSPORT_TCP).verdict == VERDICT_ALLOW;
}

START_TEST(a_node_with_no_pod_gets_a_policy_with_nothing_in_it)
{
	ck_assert_ptr_null(policy_workload(deliver(NULL, 0), 0));
}
END_TEST

START_TEST(a_stored_rule_outlives_what_it_names_and_a_new_one_does_not)
{
	const struct project *project = declare("o/p",
	    PAIR "Rule: { a: { from: { workload: [gone, x] }, " TO_S " },"
	         " b: { from: { workload: x }, to: { workload: s, port: gone } },"
	         " c: { from: { labels: { gone: too } }, " TO_S " },"
	         " d: { from: { workload: x }, to: { workload: s, tenant: gone } } }");
	const struct policy *policy = compile((struct composition){ .project = project });
	struct report report = { 0 };
	struct policy *refused;

	ck_assert_uint_eq(policy_rule_count(policy), 1);
	ck_assert(may_call(policy, "p.o", "s"));
	project = declare("o/p", PAIR RULE("+a", "from: { workload: gone }, " TO_S));
	ck_assert_int_eq(
	    compose_policy(&(struct composition){ .project = project }, &refused, &report),
	    -EINVAL);
	ck_assert_ptr_nonnull(
	    strstr(buffer_slice(&report.lines).data, "unknown workload \"gone\""));
	report_free(&report);
}
END_TEST

START_TEST(only_callees_have_addresses_unless_a_port_knows_callers_by_theirs)
{
	const struct project *project = declare("o/p",
	    "Workload: { x: {}, idle: {}, s: { ports: [{ name: https, port: 443 }] },"
	    " db: { ports: [{ port: 5432, mode: tcp }] } }\n" RULE(
	        "a", "from: { workload: x }, to: { workload: [s, db] }"));
	const struct policy *caller = DELIVER(PART(project, NULL, "x.p.o.nova"));
	const struct policy *by_name = DELIVER(PART(project, NULL, "s.p.o.nova"));
	const struct policy *by_address = DELIVER(PART(project, NULL, "db.p.o.nova"));
	char text[ADDRESS_TEXT_SIZE];

	ck_assert_ptr_null(policy_find_workload(caller, "p.o", "idle"));
	ck_assert_uint_eq(policy_find_workload(caller, "p.o", "x")->address_count, 0);
	ck_assert_str_eq(
	    address_format(policy_find_workload(caller, "p.o", "s")->addresses, text), "10.0.0.1");
	ck_assert_uint_eq(policy_find_workload(by_name, "p.o", "x")->address_count, 0);
	ck_assert_str_eq(
	    address_format(policy_find_workload(by_address, "p.o", "x")->addresses, text),
	    "10.0.0.2");
}
END_TEST

START_TEST(a_node_learns_each_workloads_network_and_none_whose_vpc_is_unknown)
{
	const struct project *project = declare("o/p",
	    "Workload: { x: { vpc: { name: red } }, lost: { vpc: { name: gone } },"
	    " far: { vpc: { name: blue }, addresses: [10.2.0.9] },"
	    " s: { vpc: { name: red }, ports: [{ name: https, port: 443 }] } }\n" RULE(
	        "a", "from: { labels: {} }, " TO_S));
	const struct assembly_part part = PART(project, NULL, "x.p.o.nova");
	const struct policy *policy = DELIVER(part);
	const struct policy_workload *callee = policy_find_workload(policy, "p.o", "s");

	ck_assert_ptr_null(policy_find_workload(part.policy, "p.o", "lost"));
	ck_assert_ptr_null(policy_find_workload(policy, "p.o", "far"));
	ck_assert(may_call(policy, "p.o", "s"));
	ck_assert_ptr_eq(policy_find_address(policy, 7, callee->addresses), callee);
	ck_assert_ptr_null(policy_find_address(policy, 0, callee->addresses));
}
END_TEST

START_TEST(another_projects_workload_is_not_there_until_it_consents)
{
	const struct project *caller = declare(
	    "o/p", PAIR RULE("a", "from: { workload: x }, to: { labels: {}, tenant: q.other }"));
	const struct project *silent =
	    declare("other/q", PAIR RULE("a", "deny: true, from: { workload: x.p.o }, " TO_S));
	const struct project *willing =
	    declare("other/q", PAIR RULE("a", "from: { workload: x.p.o }, " TO_S));
	const struct policy *before = DELIVER(PART(caller, silent, "x.p.o.nova"));
	const struct policy *after = DELIVER(PART(caller, willing, "x.p.o.nova"));

	ck_assert_ptr_null(policy_workload(before, 1));
	ck_assert(!may_call(before, "p.o", "s.q.other.nova"));
	ck_assert(may_call(after, "p.o", "s.q.other.nova"));
	ck_assert_ptr_null(policy_find_workload(after, "q.other", "x"));
}
END_TEST

START_TEST(an_echo_to_another_project_needs_its_word_too)
{
	const struct project *caller = declare(
	    "o/p", PAIR RULE("a", "from: { workload: x }, to: { workload: s.q, protocol: icmp }"));
	const struct project *tcp =
	    declare("o/q", PAIR RULE("a", "from: { workload: x.p }, " TO_S));
	const struct project *icmp = declare(
	    "o/q", PAIR RULE("a", "from: { workload: x.p }, to: { workload: s, protocol: icmp }"));

	ck_assert_int_eq(
	    call(DELIVER(PART(caller, tcp, "x.p.o.nova")), "p.o", "s.q.o.nova", TRANSPORT_ICMP)
	        .verdict,
	    VERDICT_DENY);
	ck_assert_int_eq(
	    call(DELIVER(PART(caller, icmp, "x.p.o.nova")), "p.o", "s.q.o.nova", TRANSPORT_ICMP)
	        .verdict,
	    VERDICT_ALLOW);
}
END_TEST

#define TRIO "Workload: { x: {}, y: {}, s: { ports: [{ name: https, port: 443, mode: tls }] } }\n"
#define TOKEN(issuer) \
	"from: { jwt: { issuer: " issuer \
	", audience: a, jwks: '{\"keys\":[{\"kty\":\"EC\"}]}' } }, " TO_S

START_TEST(two_projects_on_a_node_keep_their_own_rules_groups_and_keys)
{
	const struct project *p = declare("o/p",
	    TRIO "Rule: { a: { from: { labels: {} }, to: { external: p.test } }, t: { " TOKEN(
	        "p") " }, b: { from: { labels: {} }, to: { workload: s.q } } }");
	const struct project *q = declare("o/q",
	    TRIO "Rule: { a: { from: { labels: {} }, to: { external: q.test } }, t: { " TOKEN(
	        "q") " }, b: { from: { labels: {}, tenant: p }, " TO_S " } }");
	const struct policy *policy = DELIVER(PART(p, q, "x.p.o.nova", "y.p.o.nova", "s.p.o.nova"),
	    PART(q, p, "x.q.o.nova", "y.q.o.nova", "s.q.o.nova"));
	const struct policy_workload *callee = policy_find_workload(policy, "q.o", "s");
	const struct policy_claim claim = { SLICE("aud"), SLICE("a") };
	const struct policy_request request = { SLICE("GET"), SLICE("/") };
	struct decision decision;

	ck_assert(may_call(policy, "p.o", "p.test") && !may_call(policy, "p.o", "q.test"));
	ck_assert(may_call(policy, "q.o", "q.test") && !may_call(policy, "q.o", "p.test"));
	ck_assert(may_call(policy, "p.o", "s.q.o.nova") && !may_call(policy, "q.o", "s.p.o.nova"));
	policy_decide_ingress(policy,
	    &(struct ingress_query){ .target = callee,
	        .port = callee->ports,
	        .peer = policy_find_workload(policy, "p.o", "y"),
	        .request = &request },
	    &decision);
	ck_assert_int_eq(decision.verdict, VERDICT_ALLOW);
	for (size_t i = 0; i < 2; i++) {
		policy_decide_ingress(policy,
		    &(struct ingress_query){ .target = callee,
		        .port = callee->ports,
		        .request = &request,
		        .token = &(struct policy_token){ UINT64_C(1) << i, &claim, 1 } },
		    &decision);
		ck_assert_int_eq(decision.verdict == VERDICT_ALLOW,
		    strcmp(policy_key_set(policy, i)->issuer, "q") == 0);
	}
}
END_TEST

/* The reader checks only that a certificate is one whole DER sequence. */
#define AUTHORITY(body) \
	"Authority: { ca: { pem: \"-----BEGIN CERTIFICATE-----\\nMIED" body \
	"\\n-----END CERTIFICATE-----\" } }\n" RULE("a", "from: { external_ca: ca }, " TO_S)

START_TEST(two_projects_on_a_node_each_trust_their_own_authority_of_one_name)
{
	const struct policy *policy =
	    DELIVER(PART(declare("o/p", PAIR AUTHORITY("AAAA")), NULL, "s.p.o.nova"),
	        PART(declare("o/q", PAIR AUTHORITY("BBBB")), NULL, "s.q.o.nova"));
	const struct policy_workload *callee = policy_find_workload(policy, "q.o", "s");
	struct decision decision;

	for (size_t i = 0; i < 2; i++) {
		const struct slice pem = policy_authority(policy, i)->certificates;

		policy_decide_ingress(policy,
		    &(struct ingress_query){ .target = callee,
		        .port = callee->ports,
		        .certificate =
		            &(struct policy_certificate){ .authorities = UINT64_C(1) << i } },
		    &decision);
		ck_assert_int_eq(decision.verdict == VERDICT_ALLOW,
		    memmem(pem.data, pem.length, "BBBB", 4) != NULL);
	}
}
END_TEST

START_TEST(a_project_that_does_not_fit_beside_another_is_left_out_alone)
{
	struct assembly_part parts[] = {
		PART(declare("o/p", "Workload: { x: { ip: 10.1.1.1 } }"), NULL, "x.p.o.nova"),
		PART(declare("o/q", "Workload: { x: { ip: 10.1.1.1 } }"), NULL, "x.q.o.nova"),
		PART(declare("o/r", "Workload: { x: {} }"), NULL, "x.r.o.nova"),
	};
	const struct policy *policy = deliver(parts, COUNT(parts));

	ck_assert(!parts[0].left_out && parts[1].left_out && !parts[2].left_out);
	ck_assert_ptr_null(policy_find_workload(policy, "q.o", "x"));
	ck_assert_ptr_nonnull(policy_find_workload(policy, "r.o", "x"));
}
END_TEST

#define READS(tenant) \
	"{}, behaviors: [{ exec: { deny: { expression: " \
	"'[string(resource.get(\"v1\", \"configmaps\", \"" tenant "\", \"c\").data.path)]' } } }]"

START_TEST(a_tenants_runtime_policy_selects_and_reads_its_own_project_alone)
{
	const struct project *p = declare(
	    "o/p", PAIR "ConfigMap: { c: { data: { path: /p } } }\n" RUNTIME("r", READS("q.o")));
	const struct project *q = declare("o/q",
	    PAIR "ConfigMap: { c: { data: { path: /q } } }\n" RUNTIME("r", READS("default")));
	const struct policy *policy =
	    DELIVER(PART(p, NULL, "x.p.o.nova"), PART(q, NULL, "x.q.o.nova"));
	struct runtime_program *program;
	struct report report = { 0 };

	ck_assert_int_eq(runtime_compile(policy, NULL, &program, &report), 0);
	runtime_evaluate_all(program, NULL);
	struct runtime_set *set = runtime_program_set(program);
	const struct runtime_rules *rules =
	    runtime_rules_for(set, policy_find_workload(policy, "q.o", "x"));

	ck_assert_uint_eq(rules->count, 1);
	ck_assert_str_eq(rules->policies[0]->name, "r.q.o");
	ck_assert_str_eq(rules->policies[0]->deny[BEHAVIOR_EXEC].values[0].text, "/q");
	ck_assert_ptr_nonnull(
	    strstr(runtime_program_facts(program, 0)->faults[0].text, "no ConfigMap"));
	runtime_set_free(set);
	runtime_program_free(program);
}
END_TEST

START_TEST(an_operators_selector_sees_the_labels_of_every_project_on_the_node)
{
	const struct project *cluster = declare("",
	    RUNTIME("r",
	        "{ matchExpressions: [{ key: team, operator: DoesNotExist }] }" EXEC("deny", "*")));
	const struct policy *policy = DELIVER(
	    { compile((struct composition){ .project = declare("o/p", PAIR), .cluster = cluster }),
	        (const char *[]){ "s.p.o.nova" }, 1, false },
	    { compile((struct composition){ .project = declare("o/q", PAIR), .cluster = cluster }),
	        (const char *[]){ "x.q.o.nova" }, 1, false });
	struct runtime_program *program;
	struct report report = { 0 };

	ck_assert_int_eq(runtime_compile(policy, NULL, &program, &report), 0);
	ck_assert_uint_eq(runtime_program_facts(program, 0)->workloads, 1);
	runtime_program_free(program);
}
END_TEST

#define X_TO(to) "from: { workload: x }, to: " to
#define LOCKDOWN RUNTIME("lock", "{ matchLabels: { team: a } }" EXEC("deny", "*"))
#define DENY(name, callers, cidr) \
	name ": { deny: true, from: { workload: " callers " }, to: { cidr: " cidr " } }"
#define ALLOW(name, callers, cidr) \
	name ": { from: { workload: " callers " }, to: { cidr: " cidr " } }"
#define RULES(rules) "Rule: { " rules " }\n"
#define ALL_BUT_ONE \
	RULES("a: { from: { labels: { a: b }, tenant: q.z }, to: { workload: s } }," \
	      " d: { deny: true, from: { workload: x.q.z }, to: { labels: { k: v }, port: p } }")
#define SERVER(name, label, port) \
	"Workload: { " name ": { labels: { k: " label " }, ports: [{ name: " port \
	", port: 443 }] } }\n"
#define FETCHES(name, mode, call) \
	"RuntimePolicy: { " name ": { mode: " mode \
	", podSelector: {}, behaviors: [{ exec: { deny: { expression: " \
	"\"[string(" call ".body)]\" } } }] } }\n"
#define ALLOWS(name, last) \
	RUNTIME(name, \
	    "{}, behaviors: [{ exec: { allow: { values: [/a, /b, /c, /d, /e, /f, /g, /h, /i, /j," \
	    " /k, /l, /m, /n, /o, /p, /q, /r, /s, /t, /u, " last "] } } }]")

#define RED "vpc: { name: red }"
#define WORKLOADS(list) "Workload: { " list " }\n"
#define X_IN_RED WORKLOADS("x: { " RED " }")
#define TO_RED RULES(ALLOW("a", "x", "10.1.2.0/24"))
#define TEAM_TO_RED RULE("a", "from: { labels: { team: a } }, to: { cidr: 10.1.2.0/24 }")
#define TEAM(name, rest) name ": { labels: { team: a }, " rest " }"
#define ANY_HOST "h: { " X_TO("{ external: '*' } }")

static const struct weighing {
	enum approver approver;
	const char *reason, *before, *after, *cluster;
} weighings[] = {
	{ APPROVER_NONE, NULL, PAIR, PAIR RULE("+a", "from: { workload: x }, " TO_S ", " GET_A),
	    "" },
	{ APPROVER_NONE, NULL, PAIR RULE("a", "from: { workload: x }, " TO_S), PAIR, "" },
	{ APPROVER_SECURITY, "(write_method)", PAIR,
	    PAIR RULE("+a", "from: { workload: x }, " TO_S), "" },
	/* A workload that comes back wakes the rules that named it. */
	{ APPROVER_SECURITY, "by rule a",
	    "Workload: { x: {} }\n" RULE("a", "from: { workload: x }, " TO_S),
	    PAIR RULE("a", "from: { workload: x }, " TO_S), "" },
	{ APPROVER_NONE, NULL, PAIR,
	    PAIR RULE("+a", X_TO("{ workload: s.q.z, port: web }, " GET_A)), "" },
	{ APPROVER_SECURITY, "s.q.z", PAIR, PAIR RULE("+a", X_TO("{ workload: s.q.z }")), "" },
	{ APPROVER_SECURITY, "(wildcard)", PAIR,
	    PAIR RULE("+a", "from: { labels: { a: b }, tenant: q.z }, " TO_S), "" },
	{ APPROVER_SECURITY, "(deny_lifted)",
	    PAIR RULE("d", "deny: true, from: { labels: { a: b }, tenant: q.z }, " TO_S), PAIR,
	    "" },
	{ APPROVER_OPERATOR, "10.0.0.5", PAIR,
	    PAIR RULE("+a", X_TO("{ cidr: 10.0.0.5/32, port: 80 }")), "" },
	{ APPROVER_OPERATOR, "10.0.0.0/8", PAIR,
	    PAIR RULE("+a", X_TO("{ external: a.test, allow_ips: [10.0.0.0/8] }, " GET_A)), "" },
	{ APPROVER_NONE, NULL, PAIR, PAIR RULE("+a", "deny: true, " X_TO("{ cidr: 10.0.0.0/8 }")),
	    "" },
	{ APPROVER_NONE, NULL, PAIR RULE("a", X_TO("{ cidr: 10.0.0.0/8 }")),
	    PAIR RULE("+a", X_TO("{ cidr: 10.0.0.0/8, port: 443 }")), "" },
	{ APPROVER_OPERATOR, "10.0.0.5", "", "Workload: { +db: { addresses: [10.0.0.5] } }", "" },
	{ APPROVER_OPERATOR, "fixed address", "", "Workload: { +db: { ip: 10.0.0.5 } }", "" },
	{ APPROVER_OPERATOR, "10.0.0.5", "Workload: { db: { addresses: [10.0.0.5] } }",
	    "Workload: { +db: { addresses: [10.0.0.5], ports: [{ port: 22 }] } }", "" },
	{ APPROVER_OPERATOR, "https://a.test/t", "",
	    "Credential: { +c: { oauth2: { token_url: 'https://a.test/t', client_id: c } } }", "" },
	{ APPROVER_OPERATOR, "https://a.test/k", TRIO,
	    TRIO RULE(
	        "+a", "from: { jwt: { issuer: i, audience: a, jwks: 'https://a.test/k' } }, " TO_S),
	    "" },
	{ APPROVER_SECURITY, "by rule a", TRIO, TRIO RULE("+a", TOKEN("i")), "" },
	{ APPROVER_NONE, NULL, PAIR, PAIR RUNTIME("+r", "{}" EXEC("deny", "/bin/sh")), LOCKDOWN },
	{ APPROVER_SECURITY, "(runtime)", PAIR RUNTIME("r", "{}" EXEC("deny", "/bin/sh")), PAIR,
	    "" },
	{ APPROVER_OPERATOR, "/bin/sh", PAIR, PAIR RUNTIME("+r", "{}" EXEC("allow", "/bin/sh")),
	    LOCKDOWN },
	{ APPROVER_OPERATOR, "/bin/sh", RUNTIME("r", "{}" EXEC("allow", "/bin/sh")),
	    PAIR RUNTIME("r", "{}" EXEC("allow", "/bin/sh")), LOCKDOWN },
	{ APPROVER_OPERATOR, "an operator's", PAIR, "Workload: { +x: {} }", LOCKDOWN },
	/* Nothing is slipped in behind a deny rule, to come out when that goes. */
	{ APPROVER_OPERATOR, "10.0.0.0/8",
	    PAIR RULES(DENY("a", "x", "10.0.0.0/8") ", " DENY("d", "x", "10.0.0.0/8")),
	    PAIR RULES(ALLOW("+a", "x", "10.0.0.0/8") ", " DENY("d", "x", "10.0.0.0/8")), "" },
	{ APPROVER_OPERATOR, "(deny_lifted)",
	    PAIR RULES(ALLOW("a", "[x, s]", "10.0.0.0/8") ", " DENY("d", "s", "10.0.0.0/8")),
	    PAIR RULES(ALLOW("a", "[x, s]", "10.0.0.0/8")), "" },
	/* The one that is denied may be among those that are allowed. */
	{ APPROVER_SECURITY, "(deny_lifted)", SERVER("s", "v", "p") ALL_BUT_ONE,
	    SERVER("+s", "w", "p") ALL_BUT_ONE, "" },
	{ APPROVER_SECURITY, "(deny_lifted)", SERVER("s", "v", "p") ALL_BUT_ONE,
	    SERVER("+s", "v", "q") ALL_BUT_ONE, "" },
	{ APPROVER_NONE, NULL, SERVER("s", "v", "p") ALL_BUT_ONE,
	    SERVER("+s", "v, more: too", "p") ALL_BUT_ONE, "" },
	{ APPROVER_OPERATOR, "https://a.test/", PAIR,
	    PAIR FETCHES("+r", "monitor", "http .Get('https://a.test/')"), "" },
	{ APPROVER_OPERATOR, "https://a.test/b",
	    PAIR FETCHES("r", "monitor", "http.get('https://a.test/')"),
	    PAIR FETCHES("+r", "monitor", "http.get('https://a.test/b')"), "" },
	{ APPROVER_NONE, NULL, PAIR FETCHES("r", "monitor", "http.get('https://a.test/')"),
	    PAIR FETCHES("+r", "enforce", "http.get('https://a.test/')"), "" },
	/* Within its own VPC, addresses are the tenant's to choose. */
	{ APPROVER_SECURITY, "10.1.2.0/24", X_IN_RED,
	    X_IN_RED RULES(ALLOW("+a", "x", "10.1.2.0/24")), "" },
	{ APPROVER_NONE, NULL, X_IN_RED,
	    X_IN_RED RULE("+a", X_TO("{ cidr: 10.1.2.3/32, port: 80 }, " GET_A)), "" },
	{ APPROVER_SECURITY, "(address_guard)", X_IN_RED RULES(ANY_HOST),
	    X_IN_RED RULES(ANY_HOST ", " ALLOW("+a", "x", "[10.1.0.0/17, 10.1.128.0/17]")), "" },
	{ APPROVER_SECURITY, "(address_guard)", X_IN_RED,
	    X_IN_RED RULE("+a", X_TO("{ external: a.test, allow_ips: [10.1.0.0/16] }, " GET_A)),
	    "" },
	{ APPROVER_NONE, NULL, "", WORKLOADS("+db: { addresses: [10.1.0.5], " RED " }"), "" },
	{ APPROVER_OPERATOR, "10.2.0.5", "", WORKLOADS("+db: { addresses: [10.2.0.5], " RED " }"),
	    "" },
	{ APPROVER_OPERATOR, "10.0.0.0/15", X_IN_RED,
	    X_IN_RED RULES(ALLOW("+a", "x", "10.0.0.0/15")), "" },
	{ APPROVER_OPERATOR, "10.2.0.0/24", X_IN_RED,
	    X_IN_RED RULES(ALLOW("+a", "x", "[10.1.0.0/24, 10.2.0.0/24]")), "" },
	{ APPROVER_OPERATOR, "10.1.2.0/24", WORKLOADS("x: { " RED " }, y: {}"),
	    WORKLOADS("x: { " RED " }, y: {}") RULES(ALLOW("+a", "[x, y]", "10.1.2.0/24")), "" },
	/* Such a rule cannot be carried out of the VPC, though it stays as it is. */
	{ APPROVER_OPERATOR, "10.1.2.0/24", X_IN_RED TO_RED, WORKLOADS("+x: {}") TO_RED, "" },
	{ APPROVER_OPERATOR, "10.1.2.0/24", X_IN_RED TO_RED,
	    WORKLOADS("+x: { vpc: { name: blue } }") TO_RED, "" },
	{ APPROVER_OPERATOR, "10.1.2.0/24", TO_RED, WORKLOADS("+x: {}") TO_RED, "" },
	{ APPROVER_SECURITY, "10.1.2.0/24", TO_RED, WORKLOADS("+x: { " RED " }") TO_RED, "" },
	{ APPROVER_OPERATOR, "10.1.2.0/24", WORKLOADS(TEAM("x", RED) ", y: {}") TEAM_TO_RED,
	    WORKLOADS(TEAM("x", RED) ", " TEAM("+y", "")) TEAM_TO_RED, "" },
	{ APPROVER_OPERATOR, "10.1.0.5", WORKLOADS("db: { addresses: [10.1.0.5], " RED " }"),
	    WORKLOADS("+db: { addresses: [10.1.0.5] }"), "" },
	/* What an operator has approved is not put to one again. */
	{ APPROVER_SECURITY, "10.1.2.0/24", WORKLOADS(TEAM("x", "")) TEAM_TO_RED,
	    WORKLOADS(TEAM("x", "") ", " TEAM("+y", "")) TEAM_TO_RED, "" },
	{ APPROVER_SECURITY, "10.3.0.0/24", RULES(ALLOW("a", "x", "10.3.0.0/24")),
	    WORKLOADS("+x: {}") RULES(ALLOW("a", "x", "10.3.0.0/24")), "" },
	/* Past the values that are listed. */
	{ APPROVER_OPERATOR, "more changes", PAIR ALLOWS("r", "/v"), PAIR ALLOWS("+r", "/v, /w"),
	    LOCKDOWN },
	{ APPROVER_NONE, NULL, PAIR ALLOWS("r", "/v"), PAIR ALLOWS("r", "/v"), LOCKDOWN },
};

static json_t *
rule_on(const struct weighing *weighing, uint64_t effort, bool *unfinished)
{
	struct proposal proposal = { .cluster = declare("", weighing->cluster), .runtime = true };
	struct ruling ruling = { 0 };

	fill(&proposal.projects[BEFORE], "o/p", weighing->before);
	fill(&proposal.projects[AFTER], "o/p", weighing->after);
	weigh(&proposal, effort, unfinished != NULL, &ruling);
	if (unfinished != NULL)
		*unfinished = ruling.unfinished;
	project_free(&proposal.projects[BEFORE]);
	project_free(&proposal.projects[AFTER]);
	return ruling_finish(&ruling);
}

START_TEST(a_change_needs_the_approver_that_its_reasons_call_for)
{
	const struct weighing *weighing = &weighings[_i];
	json_t *ruling = rule_on(weighing, GATE_EFFORT, NULL);
	char text[4096] = "";

	json_dumpb(ruling, text, sizeof(text) - 1, 0);
	ck_assert_msg(
	    approver_of(document_text(ruling, "approver")) == weighing->approver, "%s", text);
	ck_assert_msg(
	    weighing->reason == NULL || strstr(text, weighing->reason) != NULL, "%s", text);
	ck_assert_msg(strstr(text, "undecided") == NULL, "%s", text);
	json_decref(ruling);
}
END_TEST

START_TEST(a_server_leaves_long_work_and_tenants_expressions_unfinished)
{
	const struct weighing reads = {
		.before = PAIR, .after = PAIR RUNTIME("+r", READS("p.o")), .cluster = ""
	};
	bool unfinished;

	json_decref(rule_on(&weighings[0], GATE_EFFORT, &unfinished));
	ck_assert(!unfinished);
	json_decref(rule_on(&weighings[0], 1, &unfinished));
	ck_assert(unfinished);
	json_decref(rule_on(&reads, GATE_EFFORT, &unfinished));
	ck_assert(unfinished);
}
END_TEST

START_TEST(reasons_that_are_not_listed_still_tell_two_rulings_apart)
{
	json_t *rulings[2];

	for (int i = 0; i < 2; i++) {
		struct ruling ruling = { 0 };

		for (int j = 0; j < RULING_REASONS_MAX; j++)
			ruling_add(&ruling, APPROVER_SECURITY, "\033[2J\xff%d", j);
		ruling_add(&ruling, APPROVER_SECURITY, "last %d", i);
		rulings[i] = ruling_finish(&ruling);
	}
	ck_assert(!json_equal(rulings[0], rulings[1]));
	ck_assert_str_eq(
	    json_string_value(json_array_get(json_object_get(rulings[0], "reasons"), 0)), "?[2J?0");
	json_decref(rulings[0]);
	json_decref(rulings[1]);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, clean_up);
	tcase_add_test(tests, a_node_with_no_pod_gets_a_policy_with_nothing_in_it);
	tcase_add_test(tests, a_stored_rule_outlives_what_it_names_and_a_new_one_does_not);
	tcase_add_test(tests, only_callees_have_addresses_unless_a_port_knows_callers_by_theirs);
	tcase_add_test(tests, a_node_learns_each_workloads_network_and_none_whose_vpc_is_unknown);
	tcase_add_test(tests, another_projects_workload_is_not_there_until_it_consents);
	tcase_add_test(tests, an_echo_to_another_project_needs_its_word_too);
	tcase_add_test(tests, two_projects_on_a_node_keep_their_own_rules_groups_and_keys);
	tcase_add_test(tests, two_projects_on_a_node_each_trust_their_own_authority_of_one_name);
	tcase_add_test(tests, a_project_that_does_not_fit_beside_another_is_left_out_alone);
	tcase_add_test(tests, a_tenants_runtime_policy_selects_and_reads_its_own_project_alone);
	tcase_add_test(tests, an_operators_selector_sees_the_labels_of_every_project_on_the_node);
	tcase_add_loop_test(
	    tests, a_change_needs_the_approver_that_its_reasons_call_for, 0, COUNT(weighings));
	tcase_add_test(tests, a_server_leaves_long_work_and_tenants_expressions_unfinished);
	tcase_add_test(tests, reasons_that_are_not_listed_still_tell_two_rulings_apart);
}
