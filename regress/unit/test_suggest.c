/* From paths to patterns, from logs to rules, and the reader of a policy's tests. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/suggest/cases.h"
#include "conf/suggest/fold.h"
#include "conf/suggest/suggest.h"
#include "regress/unit/policies.h"

/* A pattern of NULL is the path itself, and "" is none. */
static const char *const paths[][2] = {
	{ "/v1/orders/7", "/v1/orders/*" },
	{ "/v1/orders/42/items/9/", "/v1/orders/*/items/*/" },
	{ "/u/abcdefab-7a1b-4c2d-8e3f-0123456789ab", "/u/*" },
	{ "/commits/e3b0c44298fc1c149afbf4c8996fb92427ae41e4", "/commits/*" },
	{ "/events/01ARZ3NDEKTSV4RRFFQ69G5FAV", "/events/*" },
	{ "/d/1BxiMVs0XRA5nFMd-KvBdBZjgm_UUqptlbs74OgvE2upms/edit", "/d/*/edit" },
	{ "/v1/customers/cus_NffrFeUfNV2Hib", "/v1/customers/cus_*" },
	{ "/v1/charges/ch_3MqLiJLkdIwHu7ix0snN0B15/capture", "/v1/charges/ch_*/capture" },
	{ "/v2/app/blobs/sha256:e3b0c44298fc1c14", "/v2/app/blobs/sha256:*" },
	{ "/browse/NOVA-1234", "/browse/NOVA-*" },
	{ "/jobs/123:cancel", "/jobs/*:cancel" },
	{ "/files/123.tar.gz", "/files/*.tar.gz" },
	{ "/static/app.3f2a1b9c.js", "/static/app.*.js" },
	{ "/projects/a%2Fb/issues/5", "/projects/a%2Fb/issues/*" },
	{ "/", NULL },
	{ "/42", NULL },
	{ "/2/tweets", NULL },
	{ "/rest/api/3/issue", NULL },
	{ "/1.1/oauth2/s3/ec2/x86_64/gpt-4/utf-8/sha256/facade/2010-04-01", NULL },
	{ "/apis/v1beta1/v1alpha1/v20240101/route53/k8s-2fa", NULL },
	{ "/orders.v1.Orders/ListObjectsV2", NULL },
	{ "/svc/GetEc2UserData/payment_intents/.well-known", NULL },
	{ "/a/1;b/2%2F3/\"quoted\"/caf\xc3\xa9", NULL },
	{ "/a/*", "" },
	{ "/**", "" },
	{ "*", "" },
	{ "/a/../b", "" },
	{ "/a/%2e%2E%2Fb", "" },
	{ "/a\n- id: all", "" },
	{ "/a#b", "" },
	{ "/a\xef\xbf\xbd", "" },
};

START_TEST(folding)
{
	const char *wanted = paths[_i][1] != NULL ? paths[_i][1] : paths[_i][0];
	struct buffer pattern = { 0 };

	ck_assert_int_eq(fold_path(slice_of(paths[_i][0]), &pattern) != NULL, wanted[0] == '\0');
	assert_slice(buffer_slice(&pattern), wanted);
	buffer_free(&pattern);
}
END_TEST

static const char declared[] =
    "workloads:\n"
    "- { name: x, tenant: t }\n"
    "- { name: 'no', tenant: t, learn: true }\n"
    "- name: a\n"
    "  tenant: t\n"
    "  ports: [{ name: https, port: 443 }, { port: 5432, mode: tcp }, { port: 8443, mode: tls }]\n"
    "- { name: b, tenant: u, ports: [{ port: 444 }] }\n"
    "authorities: [{ name: partner, file: ca.crt }]\n"
    "credentials: [{ name: key, env: KEY }]\n"
    "rules:\n"
    "- { id: x-to-pay.test-get, from: { workload: x }, to: { external: pay.test, port: [443, 444] "
    "},\n"
    "    http: { paths: [/pay] }, credential: key }\n"
    "- { id: others, from: { workload: a }, to: { external: tls.test } }\n"
    "- { id: never, deny: true, from: { workload: x }, to: { external: bad.test } }\n"
    "- { id: soon, deny: true, audit: true, from: { workload: x }, to: { external: old.test } }\n"
    "- { id: clerks, from: { jwt: { issuer: i, audience: a, jwks: keys.json } },\n"
    "    to: { workload: a, port: 8443 } }\n";

/* clang-format off */
/* In a line, ' stands for ". */
#define OUT(dest, rest) "{'direction':'egress','tenant':'t','workload':'x','dest':'" dest "'," \
	rest "'verdict':'deny'}\n"
#define IN(port, peer, rest) "{'direction':'ingress','tenant':'t','workload':'a'," \
	"'dest':'127.77.0.2:" port "','src_ip':'10.1.1.1','peer':'" peer "'," rest \
	"'verdict':'would_deny'}\n"
#define ASK(method, path) "'method':'" method "','path':'" path "',"
#define GET(path) OUT("h.test:443", ASK("GET", path))

/* A log; then a part of its rules, or "[]"; then a part of its warnings, or none. */
static const char *const logs[][3] = {
	{ GET("/a/1") GET("/b") OUT("h.test:443", ASK("PUT", "/b")),
	  "{ methods: [GET], paths: [\"/a/*\"] }\n\n- id: x-to-h.test-get-put\n" },
	{ GET("/r/1.2.3") GET("/r/1.2.4"), "[\"/r/1.2.3\", \"/r/1.2.4\"]" },
	{ GET("/r/1.2.3") GET("/r/1.2.4") GET("/r/2.0") GET("/r/new"), "[\"/r/*\", \"/r/new\"]" },
	{ GET("/v1/a") GET("/v2/a") GET("/v3/a"), "[\"/v1/a\", \"/v2/a\", \"/v3/a\"]" },
	{ GET("/a?token=1"), "[\"/a\"]" },
	{ GET("/\\'],\\\\\\u00e9\\u2028\\ud83d\\ude00"),
	  "[\"/\\\"],\\\\\\u00e9\\u2028\\U0001f600\"]" },
	{ GET("/a") OUT("h.test:443", ASK("CONNECT", "")), "held to these requests.\n- id" },
	{ OUT("H.Test.:80", ASK("GET", "/")), "{ external: h.test, port: 80 }" },
	{ OUT("h.test:80", ASK("GET", "/")) OUT("h.test:443", ""), "sent.\n- id: x-to-h.test\n" },
	{ OUT("tls.test:80", ASK("GET", "/")), "{ external: tls.test, port: 443 }" },
	{ OUT("tls.test:80", ASK("GET", "/")) OUT("tls.test:80", ""), "tls.test, port: 80 }" },
	{ OUT("a:443", ASK("GET", "/")) OUT("a:443", ASK("CONNECT", "")), "has tunnels too" },
	{ OUT("h.test", ASK("GET", "/a")), "port: 443 }\n  http: { methods: [GET]" },
	{ OUT("h.test:22", ASK("CONNECT", "h.test:22")), "{ external: h.test, port: 22 }" },
	{ OUT("h.test:22", "'peer':'h.test',"), "{ external: h.test, port: 22 }" },
	{ OUT("h.test:22", "'rule':'default','reason':'tunnel denied',"), "port: 22 }" },
	{ OUT("h.test:80", ASK("CONNECT", "")), "{ external: h.test, port: 80 }" },
	{ OUT("pay.test:443", ASK("GET", "/b")), "- id: x-to-pay.test-get-2\n" },
	{ OUT("pay.test:444", ASK("GET", "/b")), "port: 444, tls: true }" },
	{ OUT("[2001:db8::1]:53", "'protocol':'udp',"),
	  "{ cidr: \"2001:db8::1/128\", port: 53, protocol: udp }" },
	{ OUT("2001:db8::1", ""), "{ cidr: \"2001:db8::1/128\", protocol: icmp }" },
	{ OUT("a", "'protocol':'icmp',"), "{ workload: a, protocol: icmp }" },
	{ OUT("h.test", "'protocol':'dns',"), "the port is a guess" },
	{ OUT("b.u.nova", "'protocol':'dns',"), "to: { workload: b, tenant: u, port: 444 }" },
	{ OUT("h.test", "") OUT("h.test:22", ""), "sent.\n- id: x-to-h.test-22\n" },
	{ OUT("a:80", ASK("GET", "/")), "{ workload: a, port: https }" },
	{ OUT("a:5432", ASK("GET", "/")), "{ workload: a, port: 5432 }\n" },
	{ OUT("127.77.0.2:5432", "'peer':'spiffe://d/t/t/w/a',"), "{ workload: a, port: 5432 }" },
	{ IN("443", "spiffe://d/t/t/w/no", ASK("GET", "/")), "from: { workload: \"no\" }" },
	{ IN("443", "spiffe://p/app", ""), "{ external_ca: partner, uri: \"spiffe://p/app\" }" },
	{ IN("443", "Some One", ""), "{ external_ca: partner, cn: \"Some One\" }" },
	{ IN("5432", "", ""), "from: { cidr: \"10.1.1.1/32\" }" },
	{ OUT("pay.test:443", ASK("GET", "/pay")) OUT("pay.test", ""), "[]" },
	{ "{'direction':'syscall','verdict':'deny'}\n{'verdict': 'allow'}\n", "[]" },
	{ OUT("bad.test:443", ""), "[]", "denied by rule never" },
	{ OUT("old.test:443", ""), "[]", "denied by rule soon" },
	{ OUT("h.test:443", "'rule':'net','reason':'denied by rule',"), "[]", "denied by rule net" },
	{ OUT("h.test:443", "'reason':'address guard: private',"), "[]", "address guard" },
	{ OUT("h.test:443", "'reason':'bad request','status':400,"), "[]", "bad request" },
	{ OUT("h.test:443", "'protocol':'tcp','reason':'some new cause',"), "[]", "some new cause" },
	{ OUT("gone:443", "'peer':'spiffe://d/t/t/w/gone',"), "[]", "no such workload" },
	{ OUT("10.0.0.1:22", ""), "[]", "address guard: private" },
	{ OUT("[64:ff9b::a9fe:707]:80", ""), "[]", "address guard: link-local" },
	{ OUT("*.test:443", ""), "[]", "malformed host" },
	{ OUT("h.test\\u0000:443", ""), "[]", "malformed host" },
	{ OUT("h.test\\n- id: all:443", ""), "[]", "h.test\\x0a- id" },
	{ OUT("0x7f.1:443", ""), "[]", "malformed host" },
	{ OUT("c.t.nova:443", ""), "[]", "no such workload" },
	{ OUT("a:443", "'protocol':'udp',"), "[]", "no such udp port" },
	{ OUT("h.test:443", ASK("*", "/")), "[]", "cannot list the method" },
	{ OUT("h.test:443", ASK("get", "/")), "[]", "cannot list the method" },
	{ OUT("h.test:443", ASK("GOT", "/")), "[]", "cannot list the method" },
	{ OUT("h.test:443", ASK("GET", "/a") "'truncated':true,"), "[]", "cut the request short" },
	{ OUT("", "'omitted':9,"), "[]", "only counts" },
	{ GET("/a\\u0000b"), "[]", "control character" },
	{ IN("443", "spiffe://other/t/t/w/x", ""), "[]", "--trust-domain" },
	{ IN("443", "spiffe://p/*", ""), "[]", "just this certificate" },
	{ IN("443", "", ""), "[]", "that a rule could name" },
	{ IN("8443", "", ASK("GET", "/")), "[]", "asks for a token" },
};
/* clang-format on */

/* Returns the rules, and appends the warnings. */
static char *
suggest(const char *more, const char *log, struct report *report, struct suggest_counts *counts)
{
	struct buffer text = { 0 }, yaml = { 0 };

	buffer_printf(&text, "%s---\n%s", declared, more);
	struct policy *policy = load_policy(buffer_slice(&text).data);
	struct suggester *suggester = suggest_new(policy, "d", report);
	char *copy = strdup(log), *rest = copy;

	for (char *quote = copy; (quote = strchr(quote, '\'')) != NULL;)
		*quote = '"';
	while (rest != NULL)
		suggest_take_line(suggester, (struct place){ 0 }, slice_of(strsep(&rest, "\n")));
	json_t *suggestions = suggest_rules(suggester);

	suggest_append_yaml(suggestions, &yaml);
	*counts = *suggest_counts(suggester);
	free(copy);
	copy = strdup(buffer_slice(&yaml).data);
	json_decref(suggestions);
	suggest_free(suggester);
	policy_free(policy);
	buffer_free(&text);
	buffer_free(&yaml);
	return copy;
}

/* The rules are valid beside the policy, and then each denial that they were for is allowed. */
static char *
suggest_and_check(const char *log, struct report *report)
{
	struct suggest_counts before, after;
	struct report second = { 0 };
	char *rules = suggest("", log, report, &before);
	char *more = suggest(rules, log, &second, &after);

	ck_assert_str_eq(more, "[]\n");
	ck_assert_int_eq(before.damaged, 0);
	ck_assert_int_ge(after.allowed, before.allowed + before.taken);
	ck_assert_ptr_null(strstr(rules, "credential"));
	ck_assert_ptr_null(strstr(rules, "**"));
	report_free(&second);
	free(more);
	return rules;
}

START_TEST(rules_for_a_log)
{
	struct report report = { 0 };
	char *rules = suggest_and_check(logs[_i][0], &report);

	ck_assert_msg(strstr(rules, logs[_i][1]) != NULL, "%s", rules);
	ck_assert_int_eq(report.warnings, logs[_i][2] != NULL);
	if (logs[_i][2] != NULL)
		ck_assert_msg(strstr(buffer_slice(&report.lines).data, logs[_i][2]) != NULL, "%s",
		    buffer_slice(&report.lines).data);
	report_free(&report);
	free(rules);
}
END_TEST

START_TEST(neither_order_nor_repeats_change_the_rules)
{
	struct buffer forward = { 0 }, backward = { 0 };
	struct report report = { 0 };

	for (size_t i = 0; i < COUNT(logs); i++) {
		buffer_printf(&forward, "%s", logs[i][0]);
		buffer_printf(&backward, "%s%s", logs[COUNT(logs) - 1 - i][0], logs[i / 2][0]);
	}
	char *one = suggest_and_check(buffer_slice(&forward).data, &report);
	char *other = suggest_and_check(buffer_slice(&backward).data, &report);

	ck_assert_str_eq(one, other);
	free(one);
	free(other);
	buffer_free(&forward);
	buffer_free(&backward);
	report_free(&report);
}
END_TEST

START_TEST(a_crowd_of_words_is_folded_but_not_at_the_root)
{
	const int count = FOLD_CROWD - _i;
	struct buffer log = { 0 };
	struct report report = { 0 };

	for (int i = 0; i < count; i++) {
		buffer_printf(&log, GET("/users/u%c%c/keys"), 'g' + i / 8, 'g' + i % 8);
		buffer_printf(&log, GET("/u%c%c"), 'g' + i / 8, 'g' + i % 8);
	}
	buffer_printf(&log, OUT("h.test:443", ASK("DELETE", "/users/ugg/keys")));
	char *rules = suggest_and_check(buffer_slice(&log).data, &report);

	ck_assert_int_eq(strstr(rules, "      - \"/users/*/keys\"\n") != NULL, count == FOLD_CROWD);
	ck_assert_int_eq(strstr(rules, "may not be ids") != NULL, count == FOLD_CROWD);
	ck_assert_ptr_nonnull(strstr(rules, "paths: [\"/users/ugg/keys\"]"));
	ck_assert_ptr_null(strstr(rules, "\"/*\""));
	free(rules);
	buffer_free(&log);
}
END_TEST

static const char *const bad_cases[][2] = {
	{ "", "f: it has no tests" },
	{ "tests: []", "f: it has no tests" },
	{ "test: []", "f:1:1: unknown key \"test\" (did you mean \"tests\"?)" },
	{ "{ from: x, call: a, expect: deny }", "f:1:1: tests belong in a list" },
	{ "- GET a", "f:1:3: each test needs a mapping" },
	{ "- { from: x, call: a }", "expect" },
	{ "- { from: x, call: a, expect: alow }", "(did you mean \"allow\"?)" },
	{ "- { name: n, from: x, call: [], expect: deny }", "test \"n\": call is empty" },
	{ "- { from: x, call: GET a b, expect: deny }", "f:1:20: a call is [METHOD] URL" },
	{ "- { from: {}, call: a, expect: deny }", "from needs" },
	{ "- { from: { cn: a }, call: a, expect: deny }", "only with external_ca" },
	{ "- { from: { claims: { sub: a } }, call: a, expect: deny }", "iss" },
	{ "- { from: x, call: a, resolves_to: b, expect: deny }", "f:1:36: " },
};

START_TEST(faults_in_tests)
{
	struct policy_cases cases = { 0 };
	struct report report = { 0 };

	ck_assert_int_eq(cases_read(&cases, "f", slice_of(bad_cases[_i][0]), &report), -EINVAL);
	ck_assert_msg(strstr(buffer_slice(&report.lines).data, bad_cases[_i][1]) != NULL, "%s",
	    buffer_slice(&report.lines).data);
	report_free(&report);
	cases_free(&cases);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, folding, 0, COUNT(paths));
	tcase_add_loop_test(tests, rules_for_a_log, 0, COUNT(logs));
	tcase_add_test(tests, neither_order_nor_repeats_change_the_rules);
	tcase_add_loop_test(tests, a_crowd_of_words_is_folded_but_not_at_the_root, 0, 2);
	tcase_add_loop_test(tests, faults_in_tests, 0, COUNT(bad_cases));
}
