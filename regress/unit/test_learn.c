/* What "learn" lifts, and what it leaves. */
#include "regress/unit/policies.h"

static const char text[] =
    "workloads:\n"
    "- { name: x, tenant: t, learn: true, ports: [{ port: 443 }] }\n"
    "- { name: y, tenant: t }\n"
    "- { name: a, tenant: t, ports: [{ port: 443 }, { port: 5432, mode: tcp }] }\n"
    "- { name: b, tenant: u, ports: [{ port: 443 }] }\n"
    "credentials: [{ name: key, env: KEY }]\n"
    "rules:\n"
    "- { id: pay, from: { workload: x }, to: { external: pay.test }, http: { paths: [/pay] },\n"
    "    credential: key }\n"
    "- { id: pinned, from: { workload: x }, to: { external: pinned.test } }\n"
    "- { id: never, deny: true, from: { workload: x }, to: { external: '*.bad.test' } }\n"
    "- { id: admin, deny: true, from: { workload: x }, to: { workload: a },\n"
    "    http: { paths: [/admin] } }\n"
    "- { id: net, deny: true, from: { workload: x }, to: { cidr: 203.0.113.0/24 } }\n";

static const struct {
	const char *host, *path;
	enum transport transport;
	uint16_t port;
	enum verdict verdict;
	uint16_t dialled;
	bool inspect;
} calls[] = {
	{ "new.test", "/", TRANSPORT_TCP, 80, VERDICT_WOULD_DENY, 80, true },
	{ "new.test", NULL, TRANSPORT_TCP, 443, VERDICT_WOULD_DENY, 443, true },
	{ "new.test", NULL, TRANSPORT_TCP, 22, VERDICT_WOULD_DENY, 22, false },
	{ "new.test", NULL, TRANSPORT_UDP, 443, VERDICT_WOULD_DENY, 443, false },
	{ "new.test", NULL, TRANSPORT_ICMP, 0, VERDICT_WOULD_DENY, 0, false },
	{ "pinned.test", NULL, TRANSPORT_TCP, 443, VERDICT_ALLOW, 443, false },
	{ "pay.test", "/pay", TRANSPORT_TCP, 80, VERDICT_ALLOW, 443, true },
	{ "pay.test", "/refund", TRANSPORT_TCP, 80, VERDICT_WOULD_DENY, 443, true },
	{ "pay.test", "/pay/../refund", TRANSPORT_TCP, 443, VERDICT_WOULD_DENY, 443, true },
	{ "198.51.100.1", NULL, TRANSPORT_TCP, 22, VERDICT_WOULD_DENY, 22, false },
	{ "a", "/", TRANSPORT_TCP, 80, VERDICT_WOULD_DENY, 443, true },
	{ "a", NULL, TRANSPORT_TCP, 5432, VERDICT_WOULD_DENY, 5432, false },
	{ "a", NULL, TRANSPORT_ICMP, 0, VERDICT_WOULD_DENY, 0, false },
	{ "a", "/x/../Admin", TRANSPORT_TCP, 443, VERDICT_DENY, 0, false },
	{ "a", NULL, TRANSPORT_TCP, 22, VERDICT_DENY, 0, false },
	{ "a", NULL, TRANSPORT_UDP, 443, VERDICT_DENY, 0, false },
	{ "b.u.nova", "/", TRANSPORT_TCP, 443, VERDICT_DENY, 0, false },
	{ "b.u.nova", NULL, TRANSPORT_ICMP, 0, VERDICT_DENY, 0, false },
	{ "c.t.nova", "/", TRANSPORT_TCP, 443, VERDICT_DENY, 0, false },
	{ "www.bad.test", NULL, TRANSPORT_UDP, 53, VERDICT_DENY, 0, false },
	{ ".www.bad.test", NULL, TRANSPORT_TCP, 443, VERDICT_DENY, 0, false },
	{ "www.bad.test", NULL, TRANSPORT_TCP, 0, VERDICT_DENY, 0, false },
	{ "203.0.113.1", NULL, TRANSPORT_TCP, 22, VERDICT_DENY, 0, false },
	{ "10.0.0.1", NULL, TRANSPORT_TCP, 22, VERDICT_DENY, 0, false },
	{ "169.254.7.7", "/", TRANSPORT_TCP, 80, VERDICT_DENY, 0, false },
};

START_TEST(egress)
{
	struct policy *policy = load_policy(text);
	const struct policy_request request = { SLICE("GET"),
		slice_of(calls[_i].path ? calls[_i].path : "") };
	struct address address;
	struct egress_query query = { .source = policy_find_workload(policy, "t", "x"),
		.host = calls[_i].host,
		.address = address_parse(slice_of(calls[_i].host), &address) == 0 ? &address : NULL,
		.port = calls[_i].port,
		.request = calls[_i].path != NULL ? &request : NULL,
		.transport = calls[_i].transport };
	struct decision decision;

	policy_decide_egress(policy, &query, &decision);
	ck_assert_int_eq(decision.verdict, calls[_i].verdict);
	ck_assert_int_eq(decision.grant_count, 0);
	if (decision.verdict != VERDICT_DENY) {
		ck_assert_int_eq(decision.port, calls[_i].dialled);
		ck_assert_int_eq(decision.inspect, calls[_i].inspect);
		ck_assert_int_eq(decision.rate_per_s, query.transport == TRANSPORT_ICMP ? 10 : 0);
	}
	query.source = policy_find_workload(policy, "t", "y");
	policy_decide_egress(policy, &query, &decision);
	ck_assert_int_eq(decision.verdict, VERDICT_DENY);
	policy_free(policy);
}
END_TEST

static enum verdict
arrival(const struct policy *policy, const char *peer, const char *tenant, const char *target)
{
	struct ingress_query query = { .target = policy_find_workload(policy, tenant, target),
		.peer = policy_find_workload(policy, "t", peer) };
	struct decision decision;

	query.port = policy_find_port(query.target, 443);
	policy_decide_ingress(policy, &query, &decision);
	return decision.verdict;
}

START_TEST(only_its_own_calls_in_its_own_tenant_arrive)
{
	struct policy *policy = load_policy(text);

	ck_assert_int_eq(arrival(policy, "x", "t", "a"), VERDICT_WOULD_DENY);
	ck_assert_int_eq(arrival(policy, "x", "u", "b"), VERDICT_DENY);
	ck_assert_int_eq(arrival(policy, "y", "t", "x"), VERDICT_DENY);
	ck_assert_int_eq(arrival(policy, "nobody", "t", "x"), VERDICT_DENY);
	policy_free(policy);
}
END_TEST

START_TEST(names_resolve_unless_no_call_could_pass)
{
	static const char *const names[] = { "new.test", "a", "www.bad.test", "b.u.nova",
		"c.t.nova" };
	struct policy *policy = load_policy(text);
	struct decision decision;

	for (size_t i = 0; i < COUNT(names); i++) {
		policy_decide_name(
		    policy, policy_find_workload(policy, "t", "x"), names[i], &decision);
		ck_assert_int_eq(decision.verdict, i < 2 ? VERDICT_ALLOW : VERDICT_DENY);
	}
	policy_free(policy);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, egress, 0, COUNT(calls));
	tcase_add_test(tests, only_its_own_calls_in_its_own_tenant_arrive);
	tcase_add_test(tests, names_resolve_unless_no_call_could_pass);
}
