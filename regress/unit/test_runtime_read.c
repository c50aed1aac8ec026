/* RuntimePolicy's schema: values, selectors, Services, and what is refused. */
#include <stdio.h>

#include "regress/unit/runtimes.h"

static const struct {
	enum behavior behavior;
	const char *text, *reading; /* a reading that starts with "!" is part of a refusal */
} values[] = {
	{ BEHAVIOR_OPEN, " /etc//./shadow\r\n", "/etc/shadow" },
	{ BEHAVIOR_OPEN, "/etc/ssh/*", "/etc/ssh/" },
	{ BEHAVIOR_OPEN, "/etc/ssh/**", "/etc/ssh/" },
	{ BEHAVIOR_OPEN, "/**", "/" },
	{ BEHAVIOR_OPEN, "/", "/" },
	{ BEHAVIOR_OPEN, "/my files/[a]?", "/my files/[a]?" },
	{ BEHAVIOR_OPEN, "/etc/*.conf", "!wildcard" },
	{ BEHAVIOR_OPEN, "/home/*/.ssh/", "!wildcard" },
	{ BEHAVIOR_OPEN, "/etc/../root", "!\"..\"" },
	{ BEHAVIOR_OPEN, "shadow", "!absolute" },
	{ BEHAVIOR_OPEN, "~/.ssh/", "!absolute" },
	{ BEHAVIOR_OPEN, "/a\n/b", "!control" },
	{ BEHAVIOR_OPEN, " ", "!empty" },
	{ BEHAVIOR_EXEC, "curl", "curl" },
	{ BEHAVIOR_EXEC, "curl -k", "!arguments" },
	{ BEHAVIOR_EXEC, "bin/", "!absolute" },
	{ BEHAVIOR_EXEC, "python*", "!wildcard" },
	{ BEHAVIOR_NETWORK, "10.1.2.3/8", "10.0.0.0/8" },
	{ BEHAVIOR_NETWORK, "0.0.0.0/0", "0.0.0.0/0" },
	{ BEHAVIOR_NETWORK, "2001:DB8::1/128", "2001:db8::1" },
	{ BEHAVIOR_NETWORK, "API.Example.com.", "api.example.com" },
	{ BEHAVIOR_NETWORK, "10.0.0.0/33", "!not an address" },
	{ BEHAVIOR_NETWORK, "10.0.0.256", "!not an address" },
	{ BEHAVIOR_NETWORK, "example.com:443", "!port" },
	{ BEHAVIOR_NETWORK, "*.example.com", "!wildcard" },
	{ BEHAVIOR_NETWORK, "redis", "!single label" },
	{ BEHAVIOR_NETWORK, "redis.default.svc", "!Service" },
	{ BEHAVIOR_NETWORK, "10-1-2-3.default.pod.cluster.local", "!Service" },
	{ BEHAVIOR_PROTOCOL, "HTTP/1.1", "http/1.1" },
	{ BEHAVIOR_PROTOCOL, "tls/http/1.1", "tls/http/1.1" },
	{ BEHAVIOR_PROTOCOL, "tls/", "!ALPN" },
	{ BEHAVIOR_PROTOCOL, "tls/123456789012345678901234567890123", "!ALPN" },
	{ BEHAVIOR_PROTOCOL, "https", "!choose from" },
	{ BEHAVIOR_PROTOCOL, "unclassified", "!findings" },
	{ BEHAVIOR_DNS, "*.Example.com", "*.example.com" },
	{ BEHAVIOR_DNS, "_sip._tcp.example.com", "_sip._tcp.example.com" },
	{ BEHAVIOR_DNS, "a.*.example.com", "!wildcard" },
	{ BEHAVIOR_DNS, "*example.com", "!wildcard" },
	{ BEHAVIOR_DNS, "2001:db8::1", "!is an address" },
};

START_TEST(a_value_has_one_reading)
{
	char room[RUNTIME_VALUE_SIZE], text[RUNTIME_VALUE_SIZE];
	struct runtime_value value;
	const char *why =
	    runtime_value_parse(values[_i].behavior, slice_of(values[_i].text), &value, room);

	if (values[_i].reading[0] == '!') {
		ck_assert_msg(why != NULL && strstr(why, values[_i].reading + 1), "%s", why);
	} else {
		ck_assert_pstr_eq(why, NULL);
		ck_assert_str_eq(runtime_value_format(&value, text), values[_i].reading);
	}
}
END_TEST

START_TEST(a_path_may_be_as_long_as_the_kernels)
{
	char path[OBSERVATION_TARGET_MAX + 1], room[RUNTIME_VALUE_SIZE];
	struct runtime_value value;

	for (size_t i = 0; i < sizeof(path); i++)
		path[i] = i % 200 == 0 ? '/' : 'a';
	ck_assert_ptr_nonnull(
	    runtime_value_parse(BEHAVIOR_OPEN, (struct slice){ path, sizeof(path) }, &value, room));
	ck_assert_ptr_null(runtime_value_parse(
	    BEHAVIOR_OPEN, (struct slice){ path, sizeof(path) - 1 }, &value, room));
	ck_assert_uint_eq(strlen(value.text), OBSERVATION_TARGET_MAX);
}
END_TEST

#define REQUIRING(text) POLICY("p", "podSelector: { matchExpressions: [{ key: a, " text " }] }")

static const char *const refusals[][2] = {
	{ "kind: RuntimePolcy", "(did you mean \"RuntimePolicy\"?)" },
	{ "apiVersion: v1", "\"kind\" is missing" },
	{ "kind: RuntimePolicy", "metadata.name is missing" },
	{ POLICY("Big", ""), "metadata.name \"Big\" must be" },
	{ "kind: RuntimePolicy\nmetadata:\n  name: p\n  spec: {}",
	    "metadata: unknown key \"spec\"" },
	{ OBJECT("Namespace", "t, lables: {}", "spec: {}"), "(did you mean \"labels\"?)" },
	{ POLICY("p", "") POLICY("p", ""), "p.yaml:4:1: RuntimePolicy \"p\": duplicate" },
	{ OBJECT("RuntimePolicy", "p", "behaviors: []"), "unknown key \"behaviors\"" },
	{ OBJECT("RuntimePolicy", "p", "apiVersion: v2"), "unknown apiVersion" },
	{ POLICY("p", "behaviours: []"), "spec: unknown key \"behaviours\" (did you mean" },
	{ POLICY("p", "mode: audit"), "spec.mode: unknown mode" },
	{ POLICY("p", "mode: enforce, podSelector: null"), "spec.mode: enforce needs" },
	{ POLICY("p", "evaluationInterval: 30"), "spec.evaluationInterval: \"30\" must be" },
	{ POLICY("p", "evaluationInterval: -1s"), "spec.evaluationInterval" },
	{ POLICY("p", "evaluationInterval: 1ms"), "from 100ms" },
	{ POLICY("p", "podSelector: { app: x }"), "spec.podSelector: unknown key \"app\"" },
	{ POLICY("p", "podSelector: { matchLabels: { a: 'web-*' } }"), "no wildcards" },
	{ POLICY("p", "podSelector: { matchLabels: { a: [b] } }"), "needs a single value" },
	{ POLICY("p", "podSelector: { matchLabels: [a] }"), "matchLabels needs a mapping" },
	{ REQUIRING("operator: Is"), "matchExpressions[0]: unknown operator" },
	{ REQUIRING("operator: In"), "matchExpressions[0].values: In needs" },
	{ REQUIRING("operator: Exists, values: [b]"), "Exists takes no values" },
	{ POLICY("p", "variables: [{ name: a-b, expression: '1' }]"), "spec.variables[0].name" },
	{ POLICY("p", "variables: [{ name: a }]"), "[0]: \"expression\" is missing" },
	{ MONITOR("p", "{}"), "spec.behaviors[0]: needs one of" },
	{ MONITOR("p", "{ open: null }"), "spec.behaviors[0]: needs one of" },
	{ MONITOR("p", "{ open: {} }, { open: {}, dns: {} }"), "[1]: has both open and dns" },
	{ MONITOR("p", "{ open: { deny: [/a] } }"), "open.deny: deny needs a mapping" },
	{ MONITOR("p", "{ open: { deny: { value: /a } } }"), "(did you mean \"values\"?)" },
	{ MONITOR("p", "{ open: { deny: { values: [/a, b] } } }"), "open.deny.values[1]: \"b\"" },
	{ MONITOR("p", "{ open: { deny: { values: [[/a]] } } }"), "values[0]: values needs" },
	{ ENFORCE("p", "{ dns: {} }"), "spec.behaviors[0].dns: dns only reports" },
	{ POLICY("p", "monitorFilter: {}"), "spec.monitorFilter.expressions: needs" },
	{ POLICY("p",
	      "mode: enforce, podSelector: {}, "
	      "monitorFilter: { expressions: [{ name: a, expression: 'true' }] }"),
	    "spec.monitorFilter: needs \"mode: monitor\"" },
	{ OBJECT("Service", "s", "spec: { clusterIp: 10.0.0.1 }"),
	    "(did you mean \"clusterIP\"?)" },
	{ OBJECT("Service", "s", "spec: { clusterIP: 10.0.0 }"), "spec.clusterIP: \"10.0.0\"" },
	{ OBJECT("ConfigMap", "c", "data: { a: [b] }"), "data: a needs a single value" },
};

START_TEST(a_fault_names_its_field)
{
	assert_refused(refusals[_i][0], refusals[_i][1]);
}
END_TEST

START_TEST(aliases_cannot_nest_an_object_without_bound)
{
	struct buffer text = { 0 };

	buffer_printf(&text, "kind: Namespace\nmetadata: { name: n }\nstatus:\n- &a0 []\n");
	for (int i = 1; i < 40; i++)
		buffer_printf(&text, "- &a%d [*a%d]\n", i, i - 1);
	assert_refused(buffer_slice(&text).data, "nested more than 32 deep");
	buffer_free(&text);
}
END_TEST

START_TEST(what_an_api_server_prints_is_read)
{
	struct loaded loaded =
	    load("apiVersion: v1\nkind: List\nmetadata: { resourceVersion: '' }\nitems:\n"
	         "- apiVersion: runtime.nirmata.io/v1alpha1\n  kind: RuntimePolicy\n"
	         "  metadata: { name: p.q, uid: u, creationTimestamp: null, managedFields: [{ a: b "
	         "}] }\n"
	         "  spec: { evaluationInterval: 1m0.5s, behaviors: [{ open: { deny: null } }] }\n"
	         "  status: { conditions: [] }\n");
	const struct runtime_facts *facts = runtime_program_facts(loaded.program, 0);

	ck_assert_str_eq(facts->name, "p.q");
	ck_assert_uint_eq(facts->interval_ms, 60500);
	ck_assert(!facts->enforce && facts->behaviors == 0);
	unload(&loaded);
}
END_TEST

#define PODS(text) "podSelector: { matchExpressions: [" text "] }"
#define TENANTS(text) "namespaceSelector: { matchLabels: { " text " } }"

static const char *const selections[][2] = {
	{ "", "x db y " },
	{ "podSelector: {}, namespaceSelector: {}", "x db y " },
	{ "podSelector: { matchLabels: { team: shop, tier: web } }", "x " },
	{ "podSelector: { matchLabels: { team: shop, tier: data } }", "" },
	{ PODS("{ key: team, operator: In, values: [lab, shop] }"), "x y " },
	{ PODS("{ key: team, operator: NotIn, values: [lab] }"), "x db " },
	{ PODS("{ key: tier, operator: Exists }, { key: team, operator: DoesNotExist }"), "db " },
	{ TENANTS("kubernetes.io/metadata.name: u.org"), "y " },
	{ TENANTS("stage: live"), "x db " },
	{ TENANTS("team: shop"), "" },
	{ TENANTS("stage: live") ", " PODS("{ key: team, operator: Exists }"), "x " },
};

START_TEST(selectors_select)
{
	struct buffer text = { 0 }, names = { 0 };
	const struct policy_workload *workload;

	buffer_printf(&text,
	    WORKLOADS POLICY("p", "%s") "---\nkind: Namespace\nmetadata: { name: t, labels: "
	                                "{ stage: live, kubernetes.io/metadata.name: u.org } }",
	    selections[_i][0]);
	struct loaded loaded = load(buffer_slice(&text).data);

	for (size_t i = 0; (workload = policy_workload(loaded.policy, i)) != NULL; i++) {
		if (runtime_rules_for(loaded.set, workload) != NULL)
			buffer_printf(&names, "%s ", workload->name);
	}
	assert_slice(buffer_slice(&names), selections[_i][1]);
	buffer_free(&names);
	buffer_free(&text);
	unload(&loaded);
}
END_TEST

static const char *const services[][2] = {
	{ "db.t.nova", "10.64.0.9 2001:db8::9 db.t.nova " },
	{ "y.u.org.svc.cluster.local", "y.u.org.nova y.u.org.svc.cluster.local " },
	{ "store.t.svc.cluster.local",
	    "10.64.0.9 10.96.0.5 192.0.2.5 2001:db8::9 db.t.nova store.t.svc.cluster.local " },
	{ "db.store.t.svc.cluster.local",
	    "10.64.0.9 2001:db8::9 db.store.t.svc.cluster.local db.t.nova " },
	{ "out.default.svc.cluster.local", "out.default.svc.cluster.local out.example.com " },
	{ "alias.default.svc.cluster.local",
	    "10.64.0.9 2001:db8::9 alias.default.svc.cluster.local db.t.nova "
	    "db.t.svc.cluster.local " },
	{ "loop.default.svc.cluster.local", NULL },
	{ "x.store.t.svc.cluster.local", NULL },
	{ "store.default.svc.cluster.local", NULL },
	{ "gone.t.nova", NULL },
};

START_TEST(a_service_stands_for_what_is_behind_it)
{
	struct buffer text = { 0 }, all = { 0 };
	char room[RUNTIME_VALUE_SIZE];

	buffer_printf(&text,
	    WORKLOADS ENFORCE("p", "{ network: { deny: { values: %s } } }") OBJECT("Service",
	        "store, namespace: t",
	        "spec: { clusterIP: 10.96.0.5, externalIPs: [192.0.2.5], selector: { tier: "
	        "data } }") OBJECT("Service", "out",
	        "spec: { clusterIP: None, externalName: Out.example.com. }")
	        OBJECT("Service", "alias", "spec: { externalName: db.t.svc.cluster.local }") OBJECT(
	            "Service", "loop", "spec: { externalName: loop.default.svc.cluster.local }"),
	    services[_i][0]);
	struct loaded loaded = load(buffer_slice(&text).data);
	const struct runtime_list *list =
	    &runtime_set_policy(loaded.set, 0)->deny[BEHAVIOR_NETWORK];
	const struct runtime_facts *facts = runtime_program_facts(loaded.program, 0);

	for (size_t i = 0; i < list->count; i++)
		buffer_printf(&all, "%s ", runtime_value_format(&list->values[i], room));
	if (services[_i][1] != NULL)
		assert_slice(buffer_slice(&all), services[_i][1]);
	else
		ck_assert_uint_eq(list->count, 1);
	ck_assert_uint_eq(
	    facts->totals[BEHAVIOR_NETWORK][RUNTIME_UNRESOLVED], services[_i][1] == NULL);
	buffer_free(&all);
	buffer_free(&text);
	unload(&loaded);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_value_has_one_reading, 0, COUNT(values));
	tcase_add_test(tests, a_path_may_be_as_long_as_the_kernels);
	tcase_add_loop_test(tests, a_fault_names_its_field, 0, COUNT(refusals));
	tcase_add_test(tests, aliases_cannot_nest_an_object_without_bound);
	tcase_add_test(tests, what_an_api_server_prints_is_read);
	tcase_add_loop_test(tests, selectors_select, 0, COUNT(selections));
	tcase_add_loop_test(tests, a_service_stands_for_what_is_behind_it, 0, COUNT(services));
}
