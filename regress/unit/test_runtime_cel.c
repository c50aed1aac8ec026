/* A policy's expressions: what they can read, what holds when they fail, and filters. */
#include "conf/runtime/filter.h"
#include "regress/unit/runtimes.h"

#define NETWORK(side, text) "{ network: { " side ": { expression: '" text "' } } }"
#define CLOSED "{ network: { deny: { values: '*' } } }, "
#define FEED "http.get(\"http://feed.test/\").body.map(x, string(x))"
#define LISTED "resource.get(\"v1\", \"configmaps\", \"default\", \"c\").data[\"ips\"].split(\",\")"
#define FILTER(text) \
	POLICY("p", "monitorFilter: { expressions: [{ name: f, expression: '" text "' }] }")

struct server {
	enum runtime_fetched outcome;
	uint32_t status;
	const char *body;
	size_t calls;
};

static enum runtime_fetched
serve(void *context, size_t index, const char *url, struct runtime_response *response)
{
	struct server *server = context;

	server->calls++;
	*response =
	    (struct runtime_response){ server->status, slice_of(server->body), "it is down" };
	return server->outcome;
}

static bool
poll_server(struct loaded *loaded, struct server *server)
{
	const bool changed =
	    runtime_evaluate(loaded->program, 0, &(struct runtime_fetcher){ serve, server });

	publish(loaded);
	return changed;
}

static bool
poll_body(struct loaded *loaded, uint32_t status, const char *body)
{
	return poll_server(loaded, &(struct server){ RUNTIME_FETCHED, status, body, 0 });
}

static void
assert_fault(const struct loaded *loaded, enum runtime_fault_kind kind, const char *text)
{
	const struct runtime_facts *facts = runtime_program_facts(loaded->program, 0);

	ck_assert_uint_ge(facts->fault_count, 1);
	ck_assert_int_eq(facts->faults[0].kind, kind);
	ck_assert_msg(strstr(facts->faults[0].text, text) != NULL, "%s", facts->faults[0].text);
}

static const char *const refusals[][2] = {
	{ MONITOR("p", NETWORK("deny", "[(")), "spec.behaviors[0].network.deny.expression: " },
	{ MONITOR("p", NETWORK("deny", "[1]")), "gives list(int), and must give list(string)" },
	{ MONITOR("p", NETWORK("deny", "json.unmarshal(\"[]\")")), "end it with .map" },
	{ MONITOR("p", NETWORK("deny", "variables.none")), "variables" },
	{ MONITOR("p", NETWORK("deny", "[event.kind]")), "event" },
	{ POLICY("p", "variables: [{ name: a, expression: variables.a }]"), "spec.variables[0]." },
	{ POLICY("p", "variables: [{ name: a, expression: '1' }, { name: a, expression: '2' }]"),
	    "spec.variables[1].name: duplicate" },
	{ FILTER("event.kind"), "expressions[0].expression: gives string, and must give bool" },
	{ FILTER("event.open.name == \"\""), "name" },
	{ FILTER("http.get(\"http://a.test\").statusCode == 200"), "expressions[0].expression" },
	{ FILTER("resource.list(\"v1\", \"services\", \"\") == {}"), "expressions[0].expression" },
	{ FILTER("json.unmarshal(\"1\") == 1"), "expressions[0].expression" },
};

START_TEST(an_expression_is_checked_when_it_is_loaded)
{
	assert_refused(refusals[_i][0], refusals[_i][1]);
}
END_TEST

/* Each gives 192.0.2.1, and not 192.0.2.2. */
static const char *const readings[] = {
	LISTED,
	"json.unmarshal(variables.text)[\"ips\"].map(x, string(x))",
	"resource.list(\"v1\", \"services\", \"t\").items.map(s, string(s.spec.clusterIP))",
	"resource.list(\"v1\", \"services\", \"\").items.filter(s, s.metadata.namespace == \"t\" "
	"&& "
	"s.spec.ports[0].port == 443).map(s, string(s.spec.clusterIP))",
	"[\"192.0.2.\" + string(variables.map.data.port + \"\")]",
};

START_TEST(an_expression_reads_variables_and_objects)
{
	struct buffer text = { 0 };

	buffer_printf(&text,
	    WORKLOADS POLICY("p",
	        "mode: enforce, podSelector: {}, variables: ["
	        "{ name: unused, expression: '" FEED "' },"
	        "{ name: map, expression: 'resource.get(\"v1\", \"configmaps\", \"default\", "
	        "\"c\")' },"
	        "{ name: text, expression: variables.map.data.json }"
	        "], behaviors: [" NETWORK("deny", "%s") "]") OBJECT("ConfigMap", "c",
	        "data: { ips: \"a.test, 192.0.2.1,\\n\", json: '{\"ips\": [\"192.0.2.1\"]}', port: "
	        "1 }") OBJECT("Service", "s, namespace: t",
	        "spec: { clusterIP: 192.0.2.1, ports: [{ port: 443 }] }")
	        OBJECT("Service", "s", "spec: { clusterIP: 192.0.2.2 }"),
	    readings[_i]);
	struct loaded loaded = load(buffer_slice(&text).data);
	const struct runtime_facts *facts = runtime_program_facts(loaded.program, 0);

	ck_assert_msg(
	    facts->fault_count == 0, "%s", facts->fault_count ? facts->faults[0].text : "");
	ck_assert(!facts->waiting);
	ck_assert(denies(&loaded, BEHAVIOR_NETWORK, "192.0.2.1"));
	ck_assert(!denies(&loaded, BEHAVIOR_NETWORK, "192.0.2.2"));
	buffer_free(&text);
	unload(&loaded);
}
END_TEST

START_TEST(a_deny_is_closed_until_its_feed_comes_and_then_outlives_it)
{
	static const char text[] = WORKLOADS ENFORCE("p", NETWORK("deny", FEED));
	struct loaded loaded = load(text);
	const struct runtime_facts *facts = runtime_program_facts(loaded.program, 0);

	ck_assert(facts->waiting && facts->fault_count == 0);
	ck_assert_uint_eq(facts->closed, 1U << BEHAVIOR_NETWORK);
	ck_assert(denies(&loaded, BEHAVIOR_NETWORK, "192.0.2.2"));
	ck_assert(poll_body(&loaded, 200, "\xef\xbb\xbf[\"192.0.2.1\"]\r\n"));
	ck_assert(!facts->waiting && facts->closed == 0);
	ck_assert(!poll_body(&loaded, 200, "[\"192.0.2.1\"]"));

	ck_assert(!poll_body(&loaded, 503, "[]"));
	assert_fault(&loaded, RUNTIME_FAILED, "the server answered 503");
	ck_assert(!poll_body(&loaded, 200, "<html>"));
	ck_assert(!poll_server(&loaded, &(struct server){ RUNTIME_UNFETCHED, 0, "", 0 }));
	assert_fault(&loaded, RUNTIME_FAILED, "http.get: it is down");

	struct loaded again = load_after(text, loaded.set);
	struct loaded changed =
	    load_after(WORKLOADS ENFORCE("p", NETWORK("deny", FEED " + [\"a.test\"]")), loaded.set);

	unload(&loaded);
	ck_assert(denies(&again, BEHAVIOR_NETWORK, "192.0.2.1"));
	ck_assert(!denies(&again, BEHAVIOR_NETWORK, "192.0.2.2"));
	ck_assert(denies(&changed, BEHAVIOR_NETWORK, "192.0.2.2"));
	ck_assert(poll_body(&again, 200, "[]"));
	ck_assert(!denies(&again, BEHAVIOR_NETWORK, "192.0.2.1"));
	unload(&again);
	unload(&changed);
}
END_TEST

START_TEST(an_allow_outlives_its_server_but_not_its_config_map)
{
	static const char text[] =
	    WORKLOADS ENFORCE("p", CLOSED NETWORK("allow", FEED) ", " NETWORK("allow", LISTED));
	struct buffer whole = { 0 };

	buffer_printf(&whole, "%s" OBJECT("ConfigMap", "c", "data: { ips: 192.0.2.2 }"), text);
	struct loaded loaded = load(buffer_slice(&whole).data);

	ck_assert(denies(&loaded, BEHAVIOR_NETWORK, "192.0.2.1"));
	ck_assert(poll_body(&loaded, 200, "[\"192.0.2.1\"]"));
	ck_assert(!denies(&loaded, BEHAVIOR_NETWORK, "192.0.2.2"));
	struct loaded later = load_after(text, loaded.set);

	assert_fault(&later, RUNTIME_FAILED, "no ConfigMap \"c\" in the namespace \"default\"");
	ck_assert(!denies(&later, BEHAVIOR_NETWORK, "192.0.2.1"));
	ck_assert(denies(&later, BEHAVIOR_NETWORK, "192.0.2.2"));
	buffer_free(&whole);
	unload(&loaded);
	unload(&later);
}
END_TEST

START_TEST(a_bad_computed_value_is_a_fault_and_the_others_hold)
{
	struct loaded loaded = load(WORKLOADS ENFORCE(
	    "p", NETWORK("deny", "string(http.get(\"http://a.test\").body).split(\"\\n\")")));
	const struct runtime_facts *facts = runtime_program_facts(loaded.program, 0);
	struct buffer body = { 0 };

	for (int i = 0; i < 2 * RUNTIME_FAULTS_MAX; i++)
		buffer_printf(&body, "\x1b[%d\r\n", i);
	buffer_printf(&body, "\r\n192.0.2.1\r\n");
	ck_assert(poll_body(&loaded, 200, buffer_slice(&body).data));
	assert_fault(&loaded, RUNTIME_REJECTED, "\"\\x1b[0\" has a control character");
	ck_assert_str_eq(facts->faults[0].field, "spec.behaviors[0].network.deny.expression");
	ck_assert_uint_eq(facts->fault_count, RUNTIME_FAULTS_MAX);
	ck_assert_uint_eq(
	    facts->totals[BEHAVIOR_NETWORK][RUNTIME_REJECTED], 2 * RUNTIME_FAULTS_MAX);
	ck_assert(denies(&loaded, BEHAVIOR_NETWORK, "192.0.2.1"));
	ck_assert(!denies(&loaded, BEHAVIOR_NETWORK, "192.0.2.2"));
	buffer_free(&body);
	unload(&loaded);
}
END_TEST

START_TEST(a_feed_may_be_as_large_as_a_reply)
{
	struct loaded loaded = load(WORKLOADS ENFORCE("p", NETWORK("deny", FEED)));
	struct buffer body = { 0 };

	for (int i = 0; i < 250000; i++)
		buffer_printf(
		    &body, "%c\"10.%d.%d.%d\"", i > 0 ? ',' : '[', i >> 16, i >> 8 & 255, i & 255);
	buffer_printf(&body, "]");
	poll_body(&loaded, 200, buffer_slice(&body).data);
	const struct runtime_facts *facts = runtime_program_facts(loaded.program, 0);

	ck_assert_msg(
	    facts->fault_count == 0, "%s", facts->fault_count ? facts->faults[0].text : "");
	ck_assert(denies(&loaded, BEHAVIOR_NETWORK, "10.3.0.1"));
	ck_assert(!denies(&loaded, BEHAVIOR_NETWORK, "10.4.0.1"));
	buffer_free(&body);
	unload(&loaded);
}
END_TEST

START_TEST(urls_are_fetched_once_and_are_bounded)
{
	struct loaded twice =
	    load(WORKLOADS MONITOR("p", NETWORK("deny", FEED) "," NETWORK("allow", FEED)));
	struct loaded many = load(WORKLOADS MONITOR("p",
	    NETWORK("deny",
	        "lists.range(99).map(i, string(http.get(\"http://a.test/\" + string(i)).body))")));
	struct server server = { RUNTIME_FETCHED, 200, "[]", 0 };

	poll_server(&twice, &server);
	ck_assert_uint_eq(server.calls, 1);
	server = (struct server){ RUNTIME_FETCHED, 200, "a.test", 0 };
	poll_server(&many, &server);
	ck_assert_uint_eq(server.calls, RUNTIME_URLS_MAX);
	assert_fault(&many, RUNTIME_FAILED, "more than 32 URLs");
	unload(&twice);
	unload(&many);
}
END_TEST

enum outcome {
	DROPS,
	PASSES,
	FAILS
};

static const struct {
	enum behavior behavior;
	enum outcome outcome;
	const char *expression;
} filterings[] = {
	{ BEHAVIOR_OPEN, PASSES, "event.kind == \"open\" && event.open.path == \"target\"" },
	{ BEHAVIOR_OPEN, DROPS, "has(event.exec)" },
	{ BEHAVIOR_OPEN, FAILS, "event.exec.filename == \"\"" },
	{ BEHAVIOR_OPEN, FAILS, "lists.range(999).all(a, lists.range(999).all(b, b >= 0))" },
	{ BEHAVIOR_EXEC, PASSES,
	    "event.exec.filename == \"target\" && event.exec.argv == [\"a\", \"\", \"cut\"]" },
	{ BEHAVIOR_EXEC, PASSES,
	    "event.comm == \"sixteen-letters!\" && event.pid == 7 && event.count == 2" },
	{ BEHAVIOR_EXEC, PASSES, "event.time == timestamp(\"1970-01-01T00:00:01.5Z\")" },
	{ BEHAVIOR_EXEC, PASSES, "event.wouldDeny && !event.kernelDenied" },
	{ BEHAVIOR_NETWORK, PASSES,
	    "event.kind == \"net\" && cidr(\"192.0.2.0/24\").containsIP(event.net.destIP) && "
	    "event.net.domain == \"target\" && event.net.destPort == 443" },
	{ BEHAVIOR_PROTOCOL, PASSES,
	    "event.protocol.protocol == \"tls\" && event.protocol.alpn == \"target\"" },
	{ BEHAVIOR_DNS, PASSES, "event.dns.qname == \"target\" && !event.wouldDeny" },
	{ BEHAVIOR_DNS, PASSES,
	    "[event.pod.namespace, event.pod.name, event.pod.ownerName, event.pod.nodeName, "
	    "event.pod.uid, event.pod.container, event.pod.labels[\"team\"]] == "
	    "[\"t\", \"x-1\", \"x\", \"one\", \"\", \"\", \"shop\"]" },
};

START_TEST(a_filter_sees_the_event)
{
	const struct observation observation = { .behavior = filterings[_i].behavior,
		.count = 2,
		.pid = 7,
		.port = 443,
		.flow_class = FLOW_TLS,
		.address = { [10] = 255, 255, 192, 0, 2, 1 },
		.command = "sixteen-letters!" };
	struct runtime_filters *filters;
	struct buffer text = { 0 };
	struct report report = { 0 };
	const char *failed;

	/* The last would fail, so it shows whether it was reached. */
	buffer_printf(&text,
	    WORKLOADS POLICY("p",
	        "monitorFilter: { expressions: [{ name: first, expression: '%s' },"
	        "{ name: last, expression: '1 / (event.pid - 7) == 1' }] }"),
	    filterings[_i].expression);
	struct loaded loaded = load(buffer_slice(&text).data);
	const struct runtime_event event = { .observation = &observation,
		.target = SLICE("target"),
		.detail = SLICE("a\0\0cut"),
		.time_ms = 1500,
		.workload = policy_workload(loaded.policy, 0),
		.pod = "x-1",
		.node = "one" };
	const char *const names[] = { [DROPS] = NULL, [PASSES] = "last", [FAILS] = "first" };

	ck_assert_int_eq(
	    runtime_filters_compile(runtime_set_policy(loaded.set, 0), &filters, &report), 0);
	ck_assert_int_eq(
	    runtime_filters_pass(filters, &event, &failed), filterings[_i].outcome != DROPS);
	ck_assert_pstr_eq(failed, names[filterings[_i].outcome]);
	runtime_filters_free(filters);
	buffer_free(&text);
	unload(&loaded);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, an_expression_is_checked_when_it_is_loaded, 0, COUNT(refusals));
	tcase_add_loop_test(tests, an_expression_reads_variables_and_objects, 0, COUNT(readings));
	tcase_add_test(tests, a_deny_is_closed_until_its_feed_comes_and_then_outlives_it);
	tcase_add_test(tests, an_allow_outlives_its_server_but_not_its_config_map);
	tcase_add_test(tests, a_bad_computed_value_is_a_fault_and_the_others_hold);
	tcase_add_test(tests, a_feed_may_be_as_large_as_a_reply);
	tcase_add_test(tests, urls_are_fetched_once_and_are_bounded);
	tcase_add_loop_test(tests, a_filter_sees_the_event, 0, COUNT(filterings));
}
