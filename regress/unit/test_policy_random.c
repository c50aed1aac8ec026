/* Seeded rules for calls outside, held to a plain reading of their hosts, ranges, ports and
 * methods. */
#include "regress/unit/dice.h"
#include "regress/unit/policies.h"

#define POLICIES 200
#define RULES 6
#define CALLS 200

/* Each table has a mark for each value that a rule's text matches, as nova-policy(5) has it. */
struct matcher {
	const char *text, *marks;
};

static const char *const hosts[] = { "a.test", "b.a.test", "c.b.a.test", "ba.test", "test",
	"198.51.100.1", "198.51.100.129", "198.51.101.1", "2001:db8::1", "2001:db8:8000::1" };
static const struct matcher ends[] = {
	{ "external: a.test", "x........." },
	{ "external: B.A.Test.", ".x........" },
	{ "external: '*.a.test'", ".xx......." },
	{ "external: '*.test'", "xxxx......" },
	{ "external: '*'", "xxxxx....." },
	{ "external: [ba.test, '*.b.a.test']", "..xx......" },
	{ "cidr: 198.51.100.1", ".....x...." },
	{ "cidr: 198.51.100.0/25", ".....x...." },
	{ "cidr: 198.51.100.0/24", ".....xx..." },
	{ "cidr: 0.0.0.0/0", ".....xxx.." },
	{ "cidr: '::/0'", "........xx" },
	{ "cidr: ['2001:db8::/33', 198.51.101.0/24]", ".......xx." },
};

static const uint16_t ports[] = { 443, 8080, 8081 };
static const struct matcher port_lists[] = { { "https", "x.." }, { "8080", ".x." },
	{ "[443, 8081]", "x.x" }, { "'*'", "xxx" } };

/* A deny ignores case, and takes HEAD for GET. */
static const char *const methods[] = { "GET", "HEAD", "POST", "get" };
static const struct matcher method_lists[][2] = {
	{ { "GET", "x..." }, { "GET", "xx.x" } },
	{ { "[head, POST]", ".xx." }, { "[head, POST]", ".xx." } },
	{ { NULL, "xxxx" }, { NULL, "xxxx" } },
};

static const char *const callers[] = { "x", "y", "z" };
static const struct matcher sources[] = { { "workload: x", "x.." }, { "workload: [y, z]", ".xx" },
	{ "labels: { a: b }", "xx." }, { "labels: { a: b, c: d }", ".x." },
	{ "labels: {}", "xxx" } };

struct rule {
	bool deny;
	struct matcher source, end, ports, methods;
};

static void
draft_rule(struct rule *rule, size_t number, struct buffer *text)
{
	rule->deny = roll(4) == 0;
	rule->source = PICK(sources);
	rule->end = PICK(ends);
	rule->ports = PICK(port_lists);
	rule->methods = PICK(method_lists)[rule->deny];
	buffer_printf(text, "- { id: r%zu, deny: %s, from: { %s }, to: { %s, port: %s }", number,
	    rule->deny ? "true" : "false", rule->source.text, rule->end.text, rule->ports.text);
	if (rule->methods.text != NULL)
		buffer_printf(text, ", http: { methods: %s }", rule->methods.text);
	buffer_printf(text, " }\n");
}

/* Puts one call to the policy. Returns how many kinds of rule, of allow and deny, match it. */
static size_t
check_call(const struct policy *policy, const struct rule *rules, const char *text)
{
	const size_t caller = roll(COUNT(callers)), host = roll(COUNT(hosts));
	const size_t port = roll(COUNT(ports)), method = roll(COUNT(methods));
	const struct policy_request request = { slice_of(methods[method]), SLICE("/") };
	struct egress_query query = { policy_find_workload(policy, "t", callers[caller]),
		hosts[host], .port = ports[port], .request = &request };
	bool matched[2] = { false, false };
	struct decision decision;
	struct address address;

	for (const struct rule *rule = rules; rule < rules + RULES; rule++)
		matched[rule->deny] |= rule->source.marks[caller] == 'x' &&
		    rule->end.marks[host] == 'x' && rule->ports.marks[port] == 'x' &&
		    rule->methods.marks[method] == 'x';
	if (address_parse(slice_of(query.host), &address) == 0)
		query.address = &address;
	policy_decide_egress(policy, &query, &decision);
	if (decision.verdict != (matched[0] && !matched[1] ? VERDICT_ALLOW : VERDICT_DENY))
		ck_abort_msg("%s: %s %s port %u: %s, under\n%s", callers[caller], methods[method],
		    query.host, query.port, decision.reason, text);
	return matched[0] ? 1 + matched[1] : 0;
}

START_TEST(a_call_passes_if_an_allow_matches_and_no_deny)
{
	size_t seen[3] = { 0 };

	dice_seed(_i);
	for (int round = 0; round < POLICIES; round++) {
		struct rule rules[RULES];
		struct buffer text = { 0 };

		buffer_printf(&text,
		    "workloads:\n- { name: x, tenant: t, labels: { a: b } }\n"
		    "- { name: y, tenant: t, labels: { a: b, c: d } }\n"
		    "- { name: z, tenant: t, labels: { c: d } }\nrules:\n");
		for (size_t i = 0; i < RULES; i++)
			draft_rule(&rules[i], i, &text);
		struct policy *policy = load_policy(buffer_slice(&text).data);

		for (int call = 0; call < CALLS; call++)
			seen[check_call(policy, rules, buffer_slice(&text).data)]++;
		policy_free(policy);
		buffer_free(&text);
	}
	for (size_t i = 0; i < COUNT(seen); i++)
		ck_assert_uint_gt(seen[i], 100);
}
END_TEST

START_TEST(a_prefix_holds_the_addresses_that_start_with_its_bits)
{
	dice_seed(0);
	for (int round = 0; round < 20000; round++) {
		const bool ipv4 = roll(2);
		const uint32_t first = ipv4 ? 96 : 0, flipped = first + roll(128 - first);
		struct prefix prefix = { { { [10] = 0xff, 0xff } }, first + roll(129 - first) };

		for (size_t i = first / 8; i < sizeof(prefix.address.bytes); i++)
			prefix.address.bytes[i] = roll(256);
		struct address address = prefix.address;

		for (uint32_t bit = prefix.bits; bit < 128; bit++)
			prefix.address.bytes[bit / 8] &= ~(0x80 >> bit % 8);
		address.bytes[flipped / 8] ^= 0x80 >> flipped % 8;
		if (prefix_contains(&prefix, &address) != (flipped >= prefix.bits))
			ck_abort_msg("bit %u under a length of %u", flipped, prefix.bits);
	}
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_call_passes_if_an_allow_matches_and_no_deny, 0, 2);
	tcase_add_test(tests, a_prefix_holds_the_addresses_that_start_with_its_bits);
}
