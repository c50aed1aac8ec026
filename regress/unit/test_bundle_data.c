/* data.json: what it keeps, what a selection leaves out, and what its reader refuses. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/bundle/data.h"
#include "regress/unit/policies.h"

#define DOCUMENTS COUNT(documents)

static const char *const documents[] = {
	"workloads:\n"
	"- { name: x, tenant: t, labels: { team: shop }, nodes: [one], ip: 10.64.0.9,\n"
	"    isolation: dedicated, limits: { connections: 7, bandwidth: unlimited },\n"
	"    credentials: [signer, ticket] }\n"
	"- name: a\n"
	"  tenant: t\n"
	"  labels: { team: shop }\n"
	"  nodes: [two, three]\n"
	"  addresses: [198.51.100.7, '2001:db8::7']\n"
	"  limits: { handshakes: 3, bandwidth: 1MB/s }\n"
	"  ports:\n"
	"  - { name: https, port: 443, target_port: 8443 }\n"
	"  - { name: web, port: 8080, mode: tls, certificate: site.pem, proxy_protocol: true }\n"
	"  - { name: raw, port: 5432, mode: tcp }\n",
	"workloads:\n"
	"- { name: b, tenant: t, nodes: [two], ports: [{ name: web, port: 80, mode: tls }] }\n"
	"- { name: pupil, tenant: t, nodes: [staging], learn: true }\n"
	"- { name: far, tenant: u, nodes: [four], ports: [{ name: https, port: 443 }] }\n"
	"- { name: stranger, tenant: u, nodes: [four] }\n",
	"credentials:\n"
	"- { name: stripe, tenant: t, env: KEY, headers: [X-B, X-A], query: [key], mask: false }\n"
	"- { name: inner, tenant: t, set: { header: X-Key, user: me }, vault: { path: a/b } }\n"
	"- { name: signer, tenant: t, aws: { region: eu-west-1, service: s3 } }\n"
	"- { name: ticket, tenant: t, oauth2: { token_url: 'https://id.test:8443/t', client_id: "
	"c,\n"
	"    scope: s, audience: d, client_auth: body } }\n"
	"authorities: [{ name: partner, file: ca.crt, crl: ca.crl }]\n",
	"authorities: [{ name: idle, file: ca.crt }]\n"
	"rules:\n"
	"- { id: pay, from: { workload: x }, to: { external: api.stripe.com },\n"
	"    http: { methods: [POST], paths: [/v1/charges] }, credential: stripe }\n"
	"- { id: x-a, from: { workload: x }, to: { workload: a }, credential: inner }\n"
	"- { id: shop, tenant: t, from: { labels: { team: shop } }, to: { labels: {}, port: web "
	"},\n"
	"    http: { methods: [GET] }, audit: true }\n",
	"- { id: anywhere, from: { workload: b }, to: { external: '*', allow_ips: [10.0.0.0/8] } "
	"}\n"
	"- { id: lan, from: { workload: a }, to: { cidr: 10.0.0.0/8, port: 443, tls: false } }\n"
	"- { id: lone, from: { workload: x }, to: { external: 10.1.1.1 } }\n"
	"- { id: dns, from: { workload: x }, to: { cidr: 10.0.0.0/8, port: 80, protocol: udp } }\n"
	"- { id: no-admin, deny: true, tenant: t, from: { labels: {} }, to: { labels: {} },\n"
	"    http: { paths: [/admin/**] } }\n"
	"- { id: token, to: { workload: a, port: web },\n"
	"    from: { jwt: { issuer: i, audience: a, jwks: keys.json, claims: { sub: [s] } } } }\n",
	"- { id: ping, tenant: t, from: { labels: {} }, to: { workload: far.u, protocol: icmp } }\n"
	"- { id: pong, tenant: u, from: { labels: { team: shop }, tenant: t },\n"
	"    to: { labels: {}, protocol: icmp }, icmp: { rate_per_s: 3 } }\n"
	"- { id: not-a, deny: true, tenant: u, from: { workload: a.t }, to: { workload: far } }\n"
	"- { id: partner, from: { external_ca: partner, cn: [p*] }, to: { workload: a } }\n"
	"- { id: office, from: { cidr: 198.51.100.0/24 }, to: { workload: b } }\n"
	"- { id: fetched, to: { workload: b },\n"
	"    from: { jwt: { issuer: h, audience: a, jwks: 'https://id.test/keys' } } }\n",
};

static const char *const names[] = { "x.t", "a.t", "b.t", "pupil.t", "far.u", "stranger.u" };

/* The documents, taken in steps of "stride" from "first". */
static struct policy *
load_sample(size_t first, size_t stride)
{
	struct buffer text = { 0 };

	for (size_t i = 0; i < DOCUMENTS; i++)
		buffer_printf(&text, "---\n%s", documents[(first + i * stride) % DOCUMENTS]);
	struct policy *policy = load_policy(buffer_slice(&text).data);

	buffer_free(&text);
	return policy;
}

static char *
write_text(const struct policy *policy, struct data_selection selection)
{
	struct report report = { 0 };
	json_t *data;

	selection.trust_domain = "nova.internal";
	ck_assert_msg(data_write(policy, &selection, &data, &report) == 0, "%s",
	    buffer_slice(&report.lines).data);
	char *text = json_dumps(data, JSON_COMPACT | JSON_SORT_KEYS);

	json_decref(data);
	return text;
}

/* The policy as a worker gets it from a bundle. */
static struct policy *
read_text(const char *text)
{
	json_t *data = json_loads(text, 0, NULL);
	struct report report = { 0 };
	struct message message;
	struct policy *policy;

	ck_assert_msg(
	    data_read(data, &policy, &report) == 0, "%s", buffer_slice(&report.lines).data);
	ck_assert_str_eq(data_trust_domain(data), "nova.internal");
	json_decref(data);
	message_start(&message, 1);
	policy_put(&message, policy);
	policy_free(policy);
	ck_assert_int_eq(message_finish(&message), 0);
	ck_assert_int_eq(message_open(&message), 0);
	ck_assert_int_eq(policy_get(&message, &policy), 0);
	message_free(&message);
	return policy;
}

static const struct policy_workload *
find(const struct policy *policy, const char *name)
{
	struct buffer why = { 0 };
	const struct policy_workload *workload = policy_resolve_workload(policy, name, &why);

	buffer_free(&why);
	return workload;
}

START_TEST(order_changes_no_byte)
{
	struct policy *one = load_sample(0, 1), *other = load_sample(_i, DOCUMENTS - 1);
	const struct data_selection selection = { .node = _i % 2 ? "two" : NULL };
	char *first = write_text(one, selection), *second = write_text(other, selection);
	struct policy *again = read_text(first);
	char *third = write_text(again, selection);

	ck_assert_str_eq(first, second);
	ck_assert_str_eq(first, third);
	policy_free(one);
	policy_free(other);
	policy_free(again);
	free(first);
	free(second);
	free(third);
}

START_TEST(a_node_gets_all_that_it_needs_to_run_a_workload)
{
	struct policy *whole = load_sample(0, 1);
	char *text = write_text(whole, (struct data_selection){ 0 });
	struct policy *policy = read_text(text);
	const struct policy_workload *x = find(policy, "x"), *a = find(policy, "a");

	ck_assert_uint_eq(policy_rule_count(policy), policy_rule_count(whole));
	ck_assert(x->dedicated && x->caps.connections == 7 && x->caps.bandwidth == CAPS_UNLIMITED);
	ck_assert(a->caps.handshakes == 3 && a->caps.bandwidth == 1000000);
	ck_assert(find(policy, "pupil")->learn && !x->learn);
	ck_assert(policy_places(a, "Three", NULL) && !policy_places(a, "one", NULL));
	ck_assert(a->ports[0].target_port == 8443 && a->ports[1].proxy_protocol);
	ck_assert_str_eq(a->ports[1].key, "site.pem");
	ck_assert_uint_eq(x->credential_count, 4);
	const struct policy_credential *const *held = x->credentials;

	ck_assert(held[0]->store == STORE_VAULT && held[0]->vault.field == NULL);
	ck_assert_str_eq(held[0]->vault.path, "a/b");
	ck_assert_str_eq(held[0]->set.header, "X-Key");
	ck_assert_str_eq(held[0]->set.user, "me");
	ck_assert(held[1]->kind == CREDENTIAL_AWS);
	ck_assert_str_eq(held[1]->aws.region, "eu-west-1");
	ck_assert_str_eq(held[1]->aws.service, "s3");
	ck_assert(held[2]->unmasked && held[2]->header_count == 2 && held[2]->query_count == 1);
	ck_assert_str_eq(held[2]->env, "KEY");
	ck_assert(held[3]->oauth2.secret_in_body && policy_fetches_from(policy, "id.test", 8443));
	ck_assert_str_eq(held[3]->oauth2.scope, "s");
	ck_assert_str_eq(held[3]->oauth2.audience, "d");
	ck_assert_str_eq(held[3]->set.prefix, "Bearer ");
	assert_slice(policy_authority(policy, 1)->certificates, CERTIFICATE);
	ck_assert_uint_gt(policy_authority(policy, 1)->crls.length, 0);
	ck_assert(policy_fetches_from(policy, "id.test", 443));
	assert_slice(policy_key_set(policy, 1)->keys, "{\"keys\":[{\"kty\":\"OKP\"}]}");
	policy_free(whole);
	policy_free(policy);
	free(text);
}

START_TEST(a_node_gets_nothing_of_the_others)
{
	static const char *const cases[][10] = {
		{ "one", "stranger", "site.pem", "8443,", "partner", "anywhere", "lan", "BEGIN",
		    "two" },
		{ "two", "stripe", "inner", "signer", "ticket", "idle", "stranger", "dedicated" },
		{ "four", "stripe", "no-admin", "pupil", "b.t", "id.test", "\"ping\"" },
	};
	struct policy *whole = load_sample(0, 1);
	char *text = write_text(whole, (struct data_selection){ .node = cases[_i][0] });
	struct policy *policy = read_text(text);
	const struct policy_workload *workload;

	for (const char *const *word = cases[_i] + 1; *word != NULL; word++)
		ck_assert_msg(strstr(text, *word) == NULL, "it has %s", *word);
	for (size_t i = 0; (workload = policy_workload(policy, i)) != NULL; i++)
		ck_assert_int_eq(policy_places(workload, cases[_i][0], NULL),
		    policy_places(find(whole, workload->host), cases[_i][0], NULL));
	policy_free(whole);
	policy_free(policy);
	free(text);
}

static void
note(struct buffer *log, const struct decision *decision)
{
	buffer_printf(log, "%d %s", decision->verdict, decision->rule);
	if (decision->verdict != VERDICT_DENY)
		buffer_printf(log, " %u %d%d%d%d %u", decision->port, decision->tls, decision->wrap,
		    decision->inspect, decision->http2, decision->rate_per_s);
	for (size_t i = 0; i < decision->grant_count; i++)
		buffer_printf(log, " %s", decision->grants[i]->name);
	buffer_printf(log, "\n");
}

static void
note_egress(const struct policy *policy, struct egress_query query, struct buffer *log)
{
	static const char *const hosts[] = { "x", "a", "b", "pupil", "far.u.nova",
		"stranger.u.nova", "api.stripe.com", "10.1.1.1", "10.64.0.9", "198.51.100.7",
		"2001:db8::7" };
	static const uint16_t ports[] = { 0, 80, 443, 5432, 8080 };
	struct decision decision;
	struct address address;

	for (size_t i = 0; i < COUNT(hosts) * COUNT(ports) * 2; i++) {
		query.host = hosts[i % COUNT(hosts)];
		query.address =
		    address_parse(slice_of(query.host), &address) == 0 ? &address : NULL;
		query.port = ports[i % COUNT(ports)];
		query.transport = query.port == 0 ? TRANSPORT_ICMP
		    : i % 2                       ? TRANSPORT_UDP
		                                  : TRANSPORT_TCP;
		policy_decide_egress(policy, &query, &decision);
		note(log, &decision);
		address_parse(slice_of(i % 2 ? "10.64.0.9" : "10.1.1.1"), &address);
		query.address = NULL;
		policy_guard(policy, &query, &address, &decision);
		buffer_printf(log, "%d\n", decision.verdict);
	}
}

static void
note_ingress(const struct policy *policy, struct ingress_query query, struct buffer *log)
{
	static const struct policy_claim claims[] = { { { "aud", 3 }, { "a", 1 } },
		{ { "sub", 3 }, { "s", 1 } } };
	const struct policy_token token = { UINT64_MAX, claims, COUNT(claims) };
	const struct policy_certificate certificate = {
		.authorities = UINT64_MAX, .cn = { { "pa", 2 } }, .cn_count = 1
	};
	struct decision decision;
	struct address address;

	address_parse(SLICE("198.51.100.8"), &address);
	for (size_t port = 0; port < query.target->port_count; port++) {
		query.port = &query.target->ports[port];
		for (size_t i = 0; i < COUNT(names) + 3; i++) {
			query.peer = i < COUNT(names) ? find(policy, names[i]) : NULL;
			query.token = i == COUNT(names) ? &token : NULL;
			query.certificate = i == COUNT(names) + 1 ? &certificate : NULL;
			query.source = i == COUNT(names) + 2 ? &address : NULL;
			policy_decide_ingress(policy, &query, &decision);
			note(log, &decision);
		}
	}
}

static struct buffer
note_all(const struct policy *policy, const char *name)
{
	const struct policy_request requests[] = { { SLICE("POST"), SLICE("/v1/charges") },
		{ SLICE("GET"), SLICE("/") }, { SLICE("GET"), SLICE("/Admin") } };
	const struct policy_workload *workload = find(policy, name);
	struct buffer log = { 0 };

	for (size_t i = 0; i <= COUNT(requests); i++) {
		const struct policy_request *request = i < COUNT(requests) ? &requests[i] : NULL;

		note_egress(
		    policy, (struct egress_query){ .source = workload, .request = request }, &log);
		note_ingress(
		    policy, (struct ingress_query){ .target = workload, .request = request }, &log);
	}
	return log;
}

/* Each bit of the number selects a workload. */
START_TEST(every_selection_decides_as_the_whole)
{
	struct policy *whole = load_sample(0, 1);

	for (uint32_t bits = 1; bits < 1U << COUNT(names); bits++) {
		const char *chosen[COUNT(names)];
		struct data_selection selection = { .workloads = chosen };

		for (size_t i = 0; i < COUNT(names); i++) {
			if (bits >> i & 1)
				chosen[selection.workload_count++] = names[i];
		}
		char *text = write_text(whole, selection);
		struct policy *part = read_text(text);

		for (size_t i = 0; i < selection.workload_count; i++) {
			struct buffer wanted = note_all(whole, chosen[i]),
			              got = note_all(part, chosen[i]);

			ck_assert_msg(slice_equal(buffer_slice(&wanted), buffer_slice(&got)),
			    "%s, in selection %u", chosen[i], bits);
			buffer_free(&wanted);
			buffer_free(&got);
		}
		policy_free(part);
		free(text);
	}
	policy_free(whole);
}

START_TEST(a_peer_is_not_decided_for_though_it_learns)
{
	struct policy *whole = load_sample(0, 1);
	char *text = write_text(whole, (struct data_selection){ .node = "two" });
	struct policy *policy = read_text(text);
	const struct egress_query query = { find(policy, "pupil"), "example.com", .port = 443 };
	struct decision decision;

	ck_assert(query.source->learn && query.source->remote);
	policy_decide_egress(policy, &query, &decision);
	ck_assert_int_eq(decision.verdict, VERDICT_DENY);
	policy_decide_name(policy, query.source, query.host, &decision);
	ck_assert_int_eq(decision.verdict, VERDICT_DENY);
	policy_free(whole);
	policy_free(policy);
	free(text);
}

START_TEST(a_selection_names_its_faults)
{
	const char *const wanted[] = { "pupli", "x" };
	const struct data_selection selection = { "d", "two", wanted, COUNT(wanted) };
	struct policy *policy = load_sample(0, 1);
	struct report report = { 0 };
	json_t *data;

	ck_assert_int_eq(data_write(policy, &selection, &data, &report), -EINVAL);
	ck_assert_ptr_null(data);
	assert_slice(buffer_slice(&report.lines),
	    "the policy has no workload \"pupli\" (did you mean \"pupil\"?)\n"
	    "x.t cannot run on two, which is not among its nodes\n");
	report_free(&report);
	policy_free(policy);
}

/* A text, what replaces it, and what the report then says. */
static const char *const faults[][3] = {
	{ "\"version\":1", "\"version\":2", "data.json: nova.policy: version is not 1" },
	{ "{\"nova\":", "{\"other\":1,\"nova\":", "must be all that there is" },
	{ "\"deny\":true", "\"denny\":true", "rule \"no-admin\": denny is an unknown key" },
	{ "\"deny\":true", "\"deny\":\"yes\"", "deny must be true" },
	{ "\"learn\":true", "\"learn\":false", "workload \"pupil.t.nova\": learn must be true" },
	{ "\"name\":\"stripe\"", "\"name\":\"../stripe\"", "name must be a secret's name" },
	{ "\"tenant\":\"t\"", "\"tenant\":\"..\"", "tenant must be a tenant" },
	{ "\"site.pem\"", "\"/etc/shadow\"", "certificate must be a secret's name" },
	{ "\"a/b\"", "\"../b\"", "vault_path must be a path" },
	{ "\"Bearer \"", "\"\\r\\nX: \"", "set_prefix must be a line" },
	{ "https://id.test:8443", "http://id.test:8443", "token_url must be an https URL" },
	{ "\"name\":\"x\"", "\"name\":\"y\"", "must make its key" },
	{ "\"port\":443", "\"port\":65536", "port must be a whole number below 65536" },
	{ "\"port\":443", "\"port\":0", "port cannot be 0" },
	{ "\"port\":5432", "\"port\":443", "ports has a name or a number twice" },
	{ "\"mode\":\"tls\"", "\"mode\":\"ssl\"", "mode must be a word" },
	{ "\"groups\":[0,", "\"groups\":[0,0,", "groups has a number twice" },
	{ "\"groups\":[0,", "\"groups\":[99,", "groups must be a whole number below" },
	{ "\"workload\":\"a.t.nova\"", "\"workload\":\"z.t.nova\"",
	    "z.t.nova, which is not there" },
	{ "\"credential\":\"stripe\"", "\"credential\":\"s\"", "t/s, which is not there" },
	{ "\"credential\":\"stripe\"", "\"credential\":true", "credential is a name" },
	{ "\"external_ca\":\"partner\"", "\"external_ca\":\"p\"", "p, which is not there" },
	{ "\"key_set\":0", "\"key_set\":2", "key_set must be a whole number below 2" },
	{ "\"external\":\"*\"", "\"external\":\"*\",\"group\":0", "to must name one party" },
	{ "\"api.stripe.com\"", "\"API.stripe.com\"", "external must be a host in lower case" },
	{ "\"10.0.0.0/8\"", "\"10.0.0.1/8\"", "must be ADDRESS/BITS" },
	{ "2001:db8::7", "2001:DB8::7", "must be an address, in its shortest form" },
	{ "[\"/admin/**\"]", "[]", "paths cannot be empty" },
	{ "\"/admin/**\"", "\"admin\"", "paths must be a path" },
	{ "\"/admin/**\"", "\"/a\\u0000\"", "paths must be a path" },
	{ "\"protocol\":\"udp\"", "\"protocol\":\"any\"", "protocol must be tcp, udp" },
};

START_TEST(the_reader_names_what_it_refuses)
{
	struct policy *policy = load_sample(0, 1);
	char *text = write_text(policy, (struct data_selection){ 0 });
	const char *at = strstr(text, faults[_i][0]);
	struct buffer changed = { 0 };
	struct report report = { 0 };

	policy_free(policy);
	ck_assert_ptr_nonnull(at);
	buffer_printf(&changed, "%.*s%s%s", (int)(at - text), text, faults[_i][1],
	    at + strlen(faults[_i][0]));
	json_t *data = json_loads(buffer_slice(&changed).data, JSON_ALLOW_NUL, NULL);

	ck_assert_ptr_nonnull(data);
	ck_assert_int_eq(data_read(data, &policy, &report), -EINVAL);
	ck_assert(policy == NULL && report.errors == 1);
	ck_assert_msg(strstr(buffer_slice(&report.lines).data, faults[_i][2]) != NULL, "%s",
	    buffer_slice(&report.lines).data);
	json_decref(data);
	report_free(&report);
	buffer_free(&changed);
	free(text);
}

START_TEST(nodes_are_checked_as_they_are_read)
{
	struct report report = { 0 };

	ck_assert_ptr_null(try_policy(
	    "workloads:\n- { name: a, nodes: [] }\n- { name: b, nodes: [a/b] }", &report));
	assert_slice(buffer_slice(&report.lines),
	    "etc/p.yaml:2:21: workload \"a\": nodes is empty; leave it out to run on any node\n"
	    "etc/p.yaml:3:22: workload \"b\": a node's name takes letters, digits, \".\", \"-\" "
	    "and \"_\"\n");
	report_free(&report);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, order_changes_no_byte, 0, DOCUMENTS);
	tcase_add_test(tests, a_node_gets_all_that_it_needs_to_run_a_workload);
	tcase_add_loop_test(tests, a_node_gets_nothing_of_the_others, 0, 3);
	tcase_add_test(tests, every_selection_decides_as_the_whole);
	tcase_add_test(tests, a_peer_is_not_decided_for_though_it_learns);
	tcase_add_test(tests, a_selection_names_its_faults);
	tcase_add_loop_test(tests, the_reader_names_what_it_refuses, 0, COUNT(faults));
	tcase_add_test(tests, nodes_are_checked_as_they_are_read);
}
