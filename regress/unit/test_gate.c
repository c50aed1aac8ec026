/* The change gate's borders, a case to a line. */
#include "conf/gate/gate.h"
#include "regress/unit/policies.h"

#define NOTHING UINT32_MAX /* is widened */
#define PASSES 0

#define WORLD(x, a) \
	"workloads:\n- {name: x, " x "}\n- {name: y, labels: {team: shop}}\n- {name: a, " a "}\n"
#define PORTS "ports: [{port: 443}, {port: 81, mode: tls}, {port: 5432, mode: tcp}]"
#define SECRET(terms) "credentials: [{name: k, " terms "}]\n"
#define USUAL WORLD("", PORTS) SECRET("") "authorities: [{name: ca, file: ca.crt}]\n"

#define HTTP(methods, paths) "http: {methods: [" methods "], paths: [" paths "]}, "
#define GET(paths) HTTP("GET", paths)
#define RULE(from, to, rest) "from: {" from "}, to: {" to "}, " rest "\n"
#define TO_A(rest) RULE("workload: x", "workload: a, port: 443", rest)
#define OUT(host, rest) RULE("workload: x", "external: " host, rest)
#define INTO(from, port, rest) RULE(from, "workload: a, port: " port, rest)
#define JWT(rest) "jwt: {issuer: i, audience: u, " rest "}"
#define DENY "deny: true"
#define CARRY "credential: k"
#define OAUTH(rest) SECRET("oauth2: {client_id: c, " rest "}")

static const struct change {
	uint32_t holds;
	const char *old, *new;             /* a rule to a line */
	const char *old_world, *new_world; /* NULL: the usual one; then the old one */
} changes[] = {
/* clang-format off */
#define RULES(holds, old, new) { holds, old, new, NULL, NULL }
#define WORLDS(holds, rules, old, new) { holds, rules, rules, old, new }
	/* The same meaning, or less. */
	RULES(NOTHING, TO_A(GET("/a")) OUT("h.test", ""), OUT("H.test., port: https", "") TO_A(GET("/a"))),
	RULES(NOTHING, TO_A(HTTP("GET, PUT", "/a/*, /b")), TO_A(GET("/b, /a/*")) TO_A(HTTP("PUT", "/a/*, /b"))),
	RULES(NOTHING, TO_A(GET("/a/*") CARRY) TO_A(GET("/a/*/*") CARRY), TO_A(GET("/a/*, /a/*/*") CARRY)),
	RULES(NOTHING, TO_A(GET("/a, /a/*, /a/*/*/**")), TO_A(GET("/a/**"))),
	RULES(NOTHING, TO_A(GET("/a/**")), TO_A(GET("/a/**")) TO_A(GET("/a/*/b/*.js"))),
	RULES(NOTHING, TO_A(""), TO_A(HTTP("POST", "/a/*"))),
	RULES(NOTHING, OUT("'*.test'", ""), OUT("'*.h.test'", "") OUT("g.test", "")),
	RULES(NOTHING, TO_A(""), TO_A("") TO_A(GET("/a") DENY)),
	RULES(NOTHING, TO_A("") TO_A(GET("/A/") DENY), TO_A("") TO_A(GET("/a/**") DENY)),
	RULES(NOTHING, TO_A(GET("/a")) TO_A(GET("/b") DENY), TO_A(GET("/a"))),
	RULES(NOTHING, TO_A(GET("/a") "audit: true"), TO_A(HTTP("PUT", "/b/*"))),
	RULES(NOTHING, TO_A(GET("/a") CARRY), TO_A(GET("/a"))),
	RULES(NOTHING, TO_A(GET("/a%2Fb/**")), TO_A(GET("/a%2Fb/c/*"))),
	RULES(NOTHING, INTO("labels: {team: shop}", "5432", ""), INTO("workload: y", "5432", "")),
	RULES(NOTHING, INTO("cidr: [10.0.0.0/9, 10.128.0.0/9]", "81", ""), INTO("cidr: 10.0.0.0/8", "81", "")),
	RULES(NOTHING, INTO("external_ca: ca, uri: 's://p/**'", "443", ""), INTO("external_ca: ca, uri: 's://p/a/*', ou: o", "443", "")),
	RULES(NOTHING, OUT("h.test, allow_ips: 10.0.0.0/8", ""), OUT("h.test, allow_ips: 10.1.0.0/16", "")),
	WORLDS(NOTHING, TO_A(CARRY), WORLD("", PORTS) SECRET("headers: [A, B]"), WORLD("", PORTS) SECRET("headers: [b], env: K")),
	WORLDS(NOTHING, TO_A(GET("/a")), WORLD("learn: true", PORTS), WORLD("", PORTS)),
	WORLDS(NOTHING, TO_A(""), WORLD("", "ports: [{port: 443, mode: tls}]"), WORLD("", "ports: [{port: 443}]")),
	WORLDS(NOTHING, TO_A(CARRY), WORLD("", PORTS) OAUTH("token_url: 'https://t.test', scope: a b"), WORLD("", PORTS) OAUTH("token_url: 'https://t.test', scope: b")),
	{ NOTHING, "", TO_A(CARRY), WORLD("learn: true", PORTS) SECRET(""), NULL },
	WORLDS(NOTHING, "", USUAL, WORLD("", PORTS) OAUTH("token_url: 'https://t.test'")),
	{ NOTHING, INTO("external_ca: ca", "443", ""), INTO("external_ca: other", "443", ""), USUAL, WORLD("", PORTS) "authorities: [{name: other, file: pair.pem}]\n" },

	/* No rule joins two networks, and an address in one is nothing to another. */
	{ NOTHING, "", TO_A(""), WORLD("network: 7", PORTS), NULL },
	WORLDS(NOTHING, TO_A(""), USUAL, WORLD("", "network: 7, " PORTS)),
	WORLDS(NOTHING, INTO("workload: y", "5432", ""), WORLD("network: 7", PORTS), WORLD("network: 7, addresses: [10.0.0.1]", PORTS)),
	WORLDS(HOLD_TCP_PEER, RULE("workload: x", "cidr: 10.0.0.1/32, port: 22", ""), WORLD("network: 7", PORTS), USUAL),
	WORLDS(HOLD_CREDENTIAL, TO_A(GET("/a") CARRY), WORLD("network: 7", PORTS) SECRET(""), WORLD("network: 7", "network: 7, " PORTS) SECRET("")),

	/* Widenings with no reason to hold. */
	RULES(PASSES, TO_A(GET("/a")), TO_A(GET("/a, /b"))),
	RULES(PASSES, TO_A(HTTP("POST", "/a")), TO_A(HTTP("POST, GET, HEAD, OPTIONS", "/a"))),
	RULES(PASSES, "", TO_A(GET("/a")) OUT("h.test", GET("/"))),
	RULES(PASSES, TO_A(GET("/a/*/**")), TO_A(GET("/a/**")) TO_A(GET("/a"))),
	RULES(PASSES, TO_A(HTTP("POST", "/a/**")), TO_A(HTTP("POST", "/a/**")) TO_A(HTTP("GET, HEAD", "/a/**"))),
	RULES(PASSES, OUT("'*.test'", "http: {methods: [GET]}"), OUT("'*.test'", HTTP("GET, OPTIONS", "/**"))),
	RULES(PASSES, "", TO_A(GET("/a%2Fb"))),
	RULES(PASSES, "", INTO("external_ca: node, cn: m", "443", GET("/a"))),
	RULES(PASSES, "", OUT("h.test, protocol: icmp", "")),
	RULES(PASSES, OUT("h.test, port: [80, 443]", "") OUT("h.test, port: 80", HTTP("PUT", "/a")), OUT("h.test", "") OUT("h.test, port: 81", GET("/a"))),
	RULES(PASSES, OUT("h.test", CARRY), OUT("h.test", "")),
	WORLDS(PASSES, TO_A(""), USUAL, WORLD("", "ports: [{port: 443, target_port: 9000}]")),
	WORLDS(PASSES, TO_A(HTTP("PUT", "/a/*") "audit: true"), USUAL, WORLD("", "addresses: [10.0.0.1], " PORTS)),

	/* The four reasons. */
	RULES(HOLD_CREDENTIAL, "", OUT("h.test", GET("/a") CARRY)),
	RULES(HOLD_CREDENTIAL, OUT("h.test", GET("/a")), OUT("h.test", GET("/a") CARRY)),
	RULES(HOLD_CREDENTIAL, OUT("h.test", GET("/a") CARRY), OUT("h.test", GET("/a, /b") CARRY)),
	RULES(HOLD_CREDENTIAL, OUT("h.test", GET("/a") CARRY), OUT("h.test, tls: false", GET("/a") CARRY)),
	RULES(HOLD_CREDENTIAL, OUT("h.test", GET("/a") CARRY), OUT("h.test, port: 80", GET("/a") CARRY)),
	RULES(HOLD_CREDENTIAL, TO_A(CARRY) TO_A(GET("/a") DENY ", audit: true"), TO_A(CARRY)),
	RULES(HOLD_WILDCARD, TO_A(GET("/a/b")), TO_A(GET("/a/*"))),
	RULES(HOLD_WILDCARD, TO_A(GET("/a/*, /a/*/*, /a")), TO_A(GET("/a/**"))),
	RULES(HOLD_WILDCARD, TO_A(HTTP("POST", "/a/**")), TO_A(GET("/a/*"))),
	RULES(HOLD_WILDCARD, OUT("h.test", HTTP("POST", "/a/*")), OUT("'*.test'", GET("/a/*"))),
	RULES(HOLD_WILDCARD, TO_A(HTTP("PUT", "/a/*")) TO_A(HTTP("PUT", "/a/*") DENY), TO_A(GET("/a/*"))),
	RULES(HOLD_WILDCARD, TO_A(GET("/*/**")), TO_A(GET("/**"))),
	RULES(HOLD_WILDCARD, TO_A(GET("/a/**")), TO_A(GET("/a%2F*"))),
	RULES(HOLD_WILDCARD, TO_A(GET("/a/*")), TO_A(GET("/a/*%2Fb"))),
	RULES(HOLD_WILDCARD, OUT("[x.h.test, x1.h.test]", GET("/a")), OUT("'*.h.test'", GET("/a"))),
	RULES(HOLD_WILDCARD, OUT("['*.example', '*.test']", GET("/a")), OUT("'*'", GET("/a"))),
	RULES(HOLD_WILDCARD, OUT("h.test, port: [80, 443, 8000]", GET("/a")), OUT("h.test, port: '*'", GET("/a"))),
	RULES(HOLD_WILDCARD, INTO("cidr: 10.0.0.0/9", "81", GET("/a")), INTO("cidr: 10.0.0.0/8", "81", GET("/a"))),
	RULES(HOLD_WILDCARD, INTO("external_ca: ca, uri: ['s:/', 's://*']", "443", GET("/a")), INTO("external_ca: ca, uri: 's://**'", "443", GET("/a"))),
	RULES(HOLD_WILDCARD, INTO(JWT("jwks: keys.json, claims: {sub: m}"), "81", GET("/a")), INTO(JWT("jwks: keys.json"), "81", GET("/a"))),
	RULES(HOLD_WILDCARD | HOLD_WRITE, "", OUT("h.test", "")),
	RULES(HOLD_WILDCARD | HOLD_WRITE, "", TO_A("")),
	RULES(HOLD_WRITE, TO_A(GET("/a")), TO_A(HTTP("GET, DELETE", "/a"))),
	RULES(HOLD_WRITE, TO_A(GET("/a/**")), TO_A(HTTP("GET, DELETE", "/a/**"))),
	RULES(HOLD_WRITE, TO_A(HTTP("POST", "/a")), TO_A(HTTP("POST", "/a, /b"))),
	RULES(HOLD_WRITE, TO_A(HTTP("GET, POST, PUT, PATCH, DELETE, PURGE", "/a")), TO_A(HTTP("'*'", "/a"))),
	RULES(HOLD_WRITE, "", TO_A(HTTP("PUT", "/a%2Fb") CARRY) TO_A(HTTP("PUT", "/*") DENY ", audit: true")),
	RULES(HOLD_TCP_PEER, INTO("workload: x", "5432", ""), INTO("workload: [x, y]", "5432", "")),
	RULES(HOLD_TCP_PEER, "", OUT("db.test, port: 5432", "")),
	WORLDS(HOLD_TCP_PEER, TO_A(""), USUAL, WORLD("", "ports: [{port: 443, protocol: tcp}]")),
	WORLDS(HOLD_TCP_PEER, INTO("workload: x", "5432", ""), USUAL, WORLD("", "ports: [{port: 5432, mode: tcp, target_port: 22}]")),
	WORLDS(HOLD_TCP_PEER | HOLD_TRUST, INTO("workload: x", "5432", ""), WORLD("", "ports: [{port: 5432, mode: tcp, proxy_protocol: true}]"), USUAL),
	{ HOLD_TCP_PEER, "", TO_A(GET("/a")), WORLD("", "ports: [{port: 443, mode: tcp, protocol: http}]"), NULL },

	/* Widenings by other roads. */
	RULES(HOLD_UDP_PEER, "", OUT("h.test, port: 53, protocol: udp", "")),
	RULES(HOLD_DENY, TO_A(GET("/**")) TO_A(GET("/a") DENY), TO_A(GET("/**"))),
	RULES(HOLD_DENY, TO_A(GET("/**")) TO_A(GET("/a/**") DENY), TO_A(GET("/**")) TO_A(GET("/a, /a/*") DENY)),
	RULES(HOLD_DENY, TO_A(GET("/a")) TO_A(DENY), TO_A(GET("/a")) TO_A(DENY ", audit: true")),
	RULES(HOLD_DENY, TO_A(GET("/Admin")) TO_A(GET("/admin") DENY), TO_A(GET("/Admin"))),
	RULES(HOLD_DENY, TO_A(GET("/a/*/b")) TO_A(GET("/a/b") DENY), TO_A(GET("/a/*/b"))),
	RULES(HOLD_DENY, TO_A(GET("/*1")) TO_A(GET("/a") DENY), TO_A(GET("/*1"))),
	RULES(HOLD_DENY, TO_A(GET("/a%2Fb")) TO_A(GET("/a/b") DENY), TO_A(GET("/a%2Fb"))),
	RULES(HOLD_DENY, TO_A(HTTP("HEAD", "/a")) TO_A(GET("/a") DENY), TO_A(HTTP("HEAD", "/a"))),
	RULES(HOLD_DENY, TO_A(GET("/a")) INTO("cidr: 10.0.0.0/8", "443", DENY), TO_A(GET("/a"))),
	RULES(HOLD_DENY, OUT("h.test", "") RULE("workload: x", "cidr: 192.0.2.0/24", DENY), OUT("h.test", "")),
	RULES(HOLD_AUDIT, TO_A(GET("/a")), TO_A(GET("/a") "audit: true")),
	WORLDS(HOLD_LEARN, "", WORLD("", PORTS), WORLD("learn: true", PORTS)),
	WORLDS(HOLD_LEARN, OUT("h.test", GET("/a") CARRY), USUAL, WORLD("learn: true", PORTS) SECRET("")),
	WORLDS(HOLD_CREDENTIAL, OUT("h.test", GET("/a") CARRY), WORLD("learn: true", PORTS) SECRET(""), USUAL),
	WORLDS(HOLD_CREDENTIAL, TO_A(GET("/a/*") CARRY), WORLD("learn: true", PORTS) SECRET(""), USUAL),
	WORLDS(HOLD_RELABEL, INTO("labels: {team: shop}", "443", GET("/a")), USUAL, WORLD("labels: {team: shop}", PORTS)),
	WORLDS(HOLD_DENY, TO_A(GET("/a")) INTO("labels: {team: shop}", "443", GET("/a") DENY), WORLD("labels: {team: shop}", PORTS), USUAL),
	RULES(HOLD_GUARD, OUT("h.test, allow_ips: 10.0.0.0/9", ""), OUT("h.test, allow_ips: 10.0.0.0/8", "")),
	WORLDS(HOLD_TCP_PEER, INTO("workload: x", "5432", ""), USUAL, WORLD("addresses: [192.0.2.1]", PORTS)),
	WORLDS(HOLD_WRITE, INTO("workload: x", "81", HTTP("PUT", "/a")), USUAL, WORLD("", "addresses: [192.0.2.1], " PORTS)),
	{ HOLD_WRITE, TO_A(GET("/a")), TO_A(HTTP("PUT", "/a")), USUAL, WORLD("", "addresses: [192.0.2.1], " PORTS) },
	WORLDS(HOLD_CREDENTIAL, TO_A(GET("/a") CARRY), USUAL, WORLD("", "addresses: [192.0.2.1], " PORTS) SECRET("")),
	WORLDS(HOLD_TRUST, TO_A(""), USUAL, WORLD("", "ports: [{port: 443, mode: tls}]")),
	RULES(HOLD_TRUST, INTO(JWT("jwks: keys.json, claims: {sub: m}"), "81", GET("/a")), INTO(JWT("jwks: 'https://k.test', claims: {sub: m}"), "81", GET("/a"))),
	WORLDS(HOLD_TRUST, INTO("external_ca: ca, cn: m", "443", GET("/a")), WORLD("", PORTS) "authorities: [{name: ca, file: ca.crt, crl: ca.crl}]\n", USUAL),
	WORLDS(HOLD_CREDENTIAL, TO_A(GET("/a") CARRY), USUAL, WORLD("", PORTS) SECRET("query: [key]")),
	WORLDS(HOLD_CREDENTIAL, TO_A(GET("/a") CARRY), USUAL, WORLD("", PORTS) SECRET("mask: false")),
	WORLDS(HOLD_CREDENTIAL, TO_A(GET("/a") CARRY), USUAL, WORLD("", PORTS) SECRET("vault: {path: root}")),
	WORLDS(HOLD_CREDENTIAL, "", USUAL, WORLD("credentials: [k]", PORTS) OAUTH("token_url: 'https://t.test'")),
	WORLDS(HOLD_CREDENTIAL, "", WORLD("", PORTS) OAUTH("token_url: 'https://t.test'"), WORLD("credentials: [k]", PORTS) OAUTH("token_url: 'https://t.test'")),
	/* clang-format on */
};

static struct policy *
build(const char *world, const char *rules)
{
	struct buffer text = { 0 };
	struct report report = { 0 };

	buffer_printf(&text, "%srules: [\n", world);
	for (size_t length; (length = strcspn(rules, "\n")) > 0; rules += length + 1)
		buffer_printf(
		    &text, "{id: r%zu, %.*s},\n", buffer_length(&text), (int)length, rules);
	buffer_printf(&text, "]\n");
	struct policy *policy = try_policy(buffer_slice(&text).data, &report);

	ck_assert_msg(policy != NULL, "%.900s", buffer_slice(&report.lines).data);
	report_free(&report);
	buffer_free(&text);
	return policy;
}

static uint32_t
compare(const struct change *change, uint64_t effort, size_t *count)
{
	const char *world = change->old_world != NULL ? change->old_world : USUAL;
	struct policy *old = build(world, change->old);
	struct policy *new =
	    build(change->new_world != NULL ? change->new_world : world, change->new);
	struct gate_report report;
	uint32_t holds = 0;

	gate_compare(old, new, effort, &report);
	policy_free(old);
	policy_free(new);
	for (size_t i = 0; i < report.count; i++)
		holds |= report.widenings[i]->holds;
	ck_assert_int_eq(report.held > 0, holds != 0);
	*count = report.count;
	gate_report_free(&report);
	return *count > 0 ? holds : NOTHING;
}

START_TEST(a_change_is_held_for_just_its_reasons)
{
	size_t count;
	const uint32_t holds = compare(&changes[_i], GATE_EFFORT, &count);

	ck_assert_msg(holds == changes[_i].holds, "%#x, not %#x, for:\n%s", holds,
	    changes[_i].holds, changes[_i].new);
}
END_TEST

START_TEST(a_search_that_is_cut_short_never_passes_a_widening)
{
	const struct change change =
	    RULES(HOLD_WRITE, TO_A(GET("/a")), TO_A(GET("/a/b, /c")) TO_A(HTTP("PUT", "/a")));
	uint32_t holds = HOLD_UNDECIDED;
	size_t count;

	for (uint64_t effort = 0; holds != NOTHING && (holds & HOLD_UNDECIDED); effort += 97)
		holds = compare(&change, effort, &count);
	ck_assert_uint_eq(holds, HOLD_WRITE);
	ck_assert_uint_eq(count, 3);
}
END_TEST

START_TEST(too_many_methods_hold)
{
	struct buffer rule = { 0 };
	size_t count;

	buffer_printf(&rule, "from: {workload: x}, to: {external: h.test}, http: {methods: [");
	for (int i = 0; i < 64; i++)
		buffer_printf(&rule, "METHOD%d,", i);
	buffer_printf(&rule, "]}\n");
	const struct change change = RULES(0, OUT("h.test", ""), buffer_slice(&rule).data);

	ck_assert_uint_eq(compare(&change, GATE_EFFORT, &count), HOLD_UNDECIDED);
	buffer_free(&rule);
}
END_TEST

/* The effort is counted, and not timed. */
START_TEST(ten_thousand_rules_take_a_small_part_of_the_effort)
{
	struct buffer old = { 0 }, new = { 0 };
	size_t count;

	for (int i = 0; i < 5000; i++) {
		buffer_printf(&old, TO_A(GET("/r%d/**")) OUT("h%d.test", GET("/a")), i, i);
		buffer_printf(&new, TO_A(GET("/r%d/*/b")) OUT("h%d.test", GET("/a, /b")), i, i);
	}
	const struct change change = RULES(0, buffer_slice(&old).data, buffer_slice(&new).data);

	ck_assert_uint_eq(compare(&change, GATE_EFFORT / 10, &count), PASSES);
	ck_assert_uint_eq(count, 5000);
	buffer_free(&old);
	buffer_free(&new);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_change_is_held_for_just_its_reasons, 0, COUNT(changes));
	tcase_add_test(tests, a_search_that_is_cut_short_never_passes_a_widening);
	tcase_add_test(tests, too_many_methods_hold);
	tcase_add_test(tests, ten_thousand_rules_take_a_small_part_of_the_effort);
}
