/*
 * The change gate against brute force. Seeded policies are changed a little, and every call of a
 * fixed universe is put to both. Examples are read back from their JSON, and decided again.
 */
#include <stdlib.h>

#include "conf/gate/gate.h"
#include "conf/policy/claims.h"
#include "conf/policy/path.h"
#include "regress/unit/policies.h"

#define ROUNDS 150 /* of each test; GATE_ROUNDS asks for more */
#define RULES_MAX 8
#define PICK(choices) ((choices)[roll(COUNT(choices))])

enum part {
	FROM,
	TO,
	METHODS,
	PATHS,
	EFFECT,
	PARTS
};

struct sketch {
	const char *workloads[3];
	bool in_vpc[3];
	const char *rules[RULES_MAX][PARTS];
	size_t count;
};

/* One question for explain. */
struct probe {
	const char *source, *host, *resolved, *target, *peer, *address, *authority;
	uint16_t port;
	enum transport transport;
	struct policy_certificate certificate;
	struct policy_token token;
	struct policy_request request;
};

/* What brute force finds. */
struct gains {
	const struct gate_report *report;
	bool any, write, credential, deny, wildcard;
	bool unlisted; /* no widening has its caller and its path */
};

struct theme {
	const char *const *choices[PARTS];
	void (*probe_all)(struct policy *const policies[2], struct gains *gains);
	bool graduates; /* x learns at first, and stops in every other round */
	bool networked; /* some workloads are in a VPC, with the addresses of the rest */
};

static const char *const workloads[3][4] = {
	{ "labels: {team: a}", "labels: {team: b}", "labels: {team: a}, ip: 10.0.0.5",
	    "labels: {team: a}, learn: true" },
	{ "labels: {team: a}, ports: [{port: 443}, {port: 81, mode: tls}]",
	    "labels: {team: b}, ports: [{port: 443}, {port: 81, mode: tls}]",
	    "labels: {team: a}, ports: [{port: 443}, {port: 81, mode: tcp}]",
	    "labels: {team: a}, addresses: [10.1.0.7], ports: [{port: 443}, {port: 81, mode: "
	    "tls}]" },
	{ "labels: {team: b}, ports: [{port: 443}]", "labels: {team: a}, ports: [{port: 443}]",
	    "labels: {team: b}, ports: [{port: 443, protocol: tcp}, {port: 80}]",
	    "labels: {team: b}, addresses: [10.1.0.7], ports: [{port: 443, mode: tls}]" },
};
static const char *const methods[] = { "", "", "GET", "GET, POST", "HEAD", "DELETE", NULL };
static const char *const few_paths[] = { "", "", "/a", "/a/*", "/**", NULL };
static const char *const many_paths[] = { "", "/**", "/a", "/a/", "/A", "/a/*", "/a/**", "/*",
	"/*/b", "/*/*", "/a/b", "/**/b", "/a/**/b", "/a*", "/*b", "/a*b/**", "/*/**", "/a/*/b",
	"/a//b", "/*1", "/a%2Fb", "/a%2F*", "/a;b", "/%61", "/a\", \"/b", "/a/*\", \"/a/*/**",
	"/**/a/**/b", NULL };
static const char *const effects[] = { "", "", "", "", "deny: true", "deny: true", "audit: true",
	"deny: true, audit: true", "credential: k", "credential: j", NULL };
static const char *const only_x[] = { "workload: x", NULL };
static const char *const one_host[] = { "external: h.test, port: 443",
	"external: h.test, port: 443", "external: h.test, port: 443",
	"external: h.test, port: 443, tls: false", NULL };
static const char *const insiders[] = { "workload: x", "workload: x", "labels: {team: a}",
	"labels: {}", NULL };
static const char *const destinations[] = { "workload: a", "workload: a, port: 81",
	"labels: {team: a}", "labels: {team: b}, port: 443", "labels: {}, protocol: icmp",
	"external: h.test", "external: h.test, port: 80", "external: h.test, port: '*'",
	"external: '*.test'", "external: '*.h.test', port: 81", "external: '*'",
	"external: h.test, allow_ips: [10.0.0.0/8]", "external: '*', allow_ips: [10.1.0.0/16]",
	"external: h.test, port: 81, protocol: udp", "cidr: 10.0.0.0/8",
	"cidr: 10.1.0.0/16, port: 443", "cidr: 0.0.0.0/0, port: 81", "cidr: '::/0'",
	"external: 10.1.0.7", "cidr: 0.0.0.0/0, protocol: icmp", NULL };
static const char *const callers[] = { "workload: x", "labels: {team: a}", "cidr: 10.0.0.0/8",
	"cidr: 10.1.0.0/16", "cidr: 0.0.0.0/0", "external_ca: ca", "external_ca: ca, cn: m",
	"external_ca: ca, cn: 'm*', ou: o", "external_ca: ca, uri: 's://p/**'",
	"external_ca: ca, uri: ['s://p', 's://p/*']", "external_ca: node, cn: m",
	"jwt: {issuer: i, audience: u, jwks: keys.json}",
	"jwt: {issuer: i, audience: u, jwks: keys.json, claims: {sub: m}}",
	"jwt: {issuer: i, audience: [u, v], jwks: keys.json, claims: {sub: 'm*'}}", NULL };
static const char *const callees[] = { "workload: a", "workload: a", "labels: {}",
	"workload: a, port: 81", NULL };

static uint64_t seed;

static size_t
roll(size_t sides)
{
	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return (size_t)(seed >> 33) % sides;
}

static const char *
pick(const char *const *choices)
{
	size_t count = 1;

	while (choices[count] != NULL)
		count++;
	return choices[roll(count)];
}

/* Returns NULL if it is not valid. The names and the order of the rules follow from the turn. */
static struct policy *
build(const struct sketch *sketch, size_t turn, struct buffer *text)
{
	struct report report = { 0 };

	buffer_free(text);
	buffer_printf(text, "authorities: [{name: ca, file: ca.crt}]\n");
	buffer_printf(text, "credentials: [{name: k}, {name: j}]\nworkloads:\n");
	for (size_t i = turn; i < turn + 3; i++)
		buffer_printf(text, "- {name: %c, %s%s}\n", "xab"[i % 3],
		    sketch -> in_vpc[i % 3] ? "network: 7, " : "", sketch->workloads[i % 3]);
	buffer_printf(text, "rules:\n");
	for (size_t i = 0; i < sketch->count; i++) {
		const char *const *rule = sketch->rules[(i + turn) % sketch->count];

		buffer_printf(text, "- {id: r%zu, from: {%s}, to: {%s}, ", i, rule[FROM], rule[TO]);
		if (rule[METHODS][0] != '\0' || rule[PATHS][0] != '\0')
			buffer_printf(text, "http: {methods: [%s], paths: [\"%s\"]}, ",
			    rule[METHODS][0] ? rule[METHODS] : "'*'",
			    rule[PATHS][0] ? rule[PATHS] : "/**");
		buffer_printf(text, "%s}\n", rule[EFFECT]);
	}
	struct policy *policy = try_policy(buffer_slice(text).data, &report);

	report_free(&report);
	return policy;
}

/* Makes one change that leaves the sketch valid. */
static void
mutate(const struct theme *theme, struct sketch *sketch, bool grow)
{
	struct buffer text = { 0 };
	struct policy *policy = NULL;
	struct sketch changed;

	while (policy == NULL) {
		const size_t kind = grow ? 0 : roll(6), part = roll(PARTS), who = roll(3);

		changed = *sketch;
		if (kind == 0 && changed.count < RULES_MAX) {
			for (size_t i = 0; i < PARTS; i++)
				changed.rules[changed.count][i] = pick(theme->choices[i]);
			changed.count++;
		} else if (kind <= 2 && changed.count > 1) {
			const size_t gone = roll(changed.count--);

			memmove(changed.rules[gone], changed.rules[changed.count],
			    sizeof(changed.rules[0]));
		} else if (kind == 3 && theme->choices[FROM] != only_x) {
			changed.workloads[who] = PICK(workloads[who]);
		} else {
			changed.rules[roll(changed.count)][part] = pick(theme->choices[part]);
		}
		policy = build(&changed, 0, &text);
	}
	*sketch = changed;
	policy_free(policy);
	buffer_free(&text);
}

static const struct policy_workload *
named(const struct policy *policy, const char *host)
{
	return host != NULL ? policy_find_workload(policy, "default", (char[]){ host[0], '\0' })
	                    : NULL;
}

static const struct address *
parsed(const char *text, struct address *room)
{
	return text != NULL && address_parse(slice_of(text), room) == 0 ? room : NULL;
}

static struct decision
decide(const struct policy *policy, const struct probe *probe)
{
	const struct policy_request *request = probe->request.method.data ? &probe->request : NULL;
	struct address literal, resolved, source;
	struct decision decision;

	if (probe->source != NULL) {
		const struct egress_query query = { named(policy, probe->source), probe->host,
			parsed(probe->host, &literal), NULL, probe->port, request,
			probe->transport };

		policy_decide_egress(policy, &query, &decision);
		if (decision.verdict != VERDICT_DENY &&
		    parsed(probe->resolved, &resolved) != NULL) {
			struct decision guarded = decision;

			policy_guard(policy, &query, &resolved, &guarded);
			return guarded.verdict == VERDICT_DENY ? guarded : decision;
		}
		return decision;
	}
	struct ingress_query query = { named(policy, probe->target),
		policy_find_port(named(policy, probe->target), probe->port),
		named(policy, probe->peer), probe->authority != NULL ? &probe->certificate : NULL,
		parsed(probe->address, &source), request,
		probe->token.claim_count > 0 ? &probe->token : NULL };

	if (query.peer == NULL && query.source && query.port && query.port->mode != MODE_MTLS)
		query.peer = policy_find_address(policy, query.target->network, query.source);
	policy_decide_ingress(policy, &query, &decision);
	return decision;
}

static void
trust(struct probe *probe, const char *authority)
{
	probe->authority = authority;
	probe->certificate.issued_here = authority != NULL && strcmp(authority, "node") == 0;
	probe->certificate.authorities = !probe->certificate.issued_here;
}

static bool
grants(const struct decision *decision, const char *name)
{
	for (size_t i = 0; i < decision->grant_count; i++) {
		if (strcmp(decision->grants[i]->name, name) == 0)
			return true;
	}
	return false;
}

static bool
is_listed(const struct gate_report *report, const struct probe *probe)
{
	const struct slice path = probe->request.path;

	for (size_t i = 0; i < report->count; i++) {
		const struct gate_widening *widening = report->widenings[i];

		if ((probe->source == NULL || widening->from[0] == probe->source[0]) &&
		    (widening->pattern[0] == '\0' || path.length < 2 || path_steps(path) != 0 ||
		        path_match(slice_of(widening->pattern), path)))
			return true;
	}
	return false;
}

/* Under any reading of its path. */
static bool
allows_some_method(const struct policy *policy, struct probe probe)
{
	static const char *const verbs[] = { "GET", "HEAD", "POST", "DELETE", "PUT" };
	const struct slice path = probe.request.path;
	char room[PATH_PATTERN_SIZE];
	uint32_t reading = 0;

	do {
		probe.request.path = path_read(path, reading, room);
		for (size_t i = 0; i < COUNT(verbs); i++) {
			probe.request.method = slice_of(verbs[i]);
			if (decide(policy, &probe).verdict != VERDICT_DENY)
				return true;
		}
	} while ((reading = path_next_reading(reading, path_steps(path))) != 0);
	return false;
}

static void
probe_one(struct policy *const policies[2], const struct probe *probe, struct gains *gains)
{
	const struct decision new = decide(policies[1], probe);

	/* Where 80 stands for 443, the probe of 443 speaks for it. */
	if (new.verdict == VERDICT_DENY || (probe->source != NULL && new.port != probe->port))
		return;
	const struct decision old = decide(policies[0], probe);
	const bool ambiguous = path_steps(probe->request.path) != 0;

	if (old.verdict == VERDICT_DENY) {
		/* For an mtls port's address, the probe of its workload's name speaks. */
		const bool judged = probe->resolved == NULL && probe->request.method.data != NULL &&
		    (new.target_port == NULL || new.target_port->mode != MODE_MTLS ||
		        probe->source == NULL || strstr(probe->host, ".nova") != NULL);

		gains->any = true;
		gains->unlisted |= !is_listed(gains->report, probe);
		/* No pattern has a "c". */
		gains->wildcard = gains->wildcard ||
		    (judged && strchr(probe->request.path.data, 'c') != NULL &&
		        !allows_some_method(policies[0], *probe));
		/* An address's deny for 443 is not lifted when a name's port 80 is called itself.
		 */
		gains->deny |=
		    old.rule[0] != '\0' && (probe->resolved == NULL || old.port == new.port);
		gains->write |= judged && strchr("PD", probe->request.method.data[0]) != NULL;
	}
	/* Two rules that are merged grant a path whose readings each matched one of them. */
	for (size_t i = 0; i < new.grant_count && !ambiguous; i++)
		gains->credential |= !grants(&old, new.grants[i]->name) || (old.tls && !new.tls);
}

static void
probe_requests(struct policy *const policies[2], struct probe probe, struct gains *gains)
{
	static const char *const verbs[] = { "GET", "POST" },
	                         *const paths[] = { "/a", "/a/b", "/c" };

	for (size_t i = 0; i < COUNT(verbs) * COUNT(paths); i++) {
		probe.request =
		    (struct policy_request){ slice_of(verbs[i % 2]), slice_of(paths[i / 2]) };
		probe_one(policies, &probe, gains);
	}
}

static void
probe_paths(struct policy *const policies[2], struct gains *gains)
{
	static const char *const segments[] = { "a", "b", "", "c", "A", "ab", "%61", "a%2Fb", "a;b",
		".." };
	static const char *const verbs[] = { "GET", "HEAD", "POST", "DELETE", "PROPPATCH" };
	struct probe probe = { .source = "x", .host = "h.test", .port = 443 };

	for (size_t number = 0; number < 1111; number++) {
		char path[64] = "*", *end = path;

		for (size_t rest = number; rest > 0; rest = (rest - 1) / 10)
			end = stpcpy(stpcpy(end, "/"), segments[(rest - 1) % 10]);
		for (size_t i = 0; i < COUNT(verbs); i += (number > 110) + 1) {
			probe.request =
			    (struct policy_request){ slice_of(verbs[i]), slice_of(path) };
			probe_one(policies, &probe, gains);
		}
	}
}

static void
probe_egress(struct policy *const policies[2], struct gains *gains)
{
	static const char *const hosts[] = { "h.test", "g.test", "w.h.test", "other.org",
		"a.default.nova", "b.default.nova", "10.0.0.5", "10.1.0.7", "10.1.2.3", "10.2.0.1",
		"192.168.0.1", "192.0.2.1", "2001:db8::1", "64:ff9b::a01:203" };
	static const uint16_t ports[] = { 80, 81, 443, 444 };

	for (size_t i = 0; i < 3 * COUNT(hosts) * COUNT(ports); i++) {
		struct probe probe = { .source = &"xab"[i % 3],
			.host = hosts[i / 3 % COUNT(hosts)],
			.port = ports[i / 3 / COUNT(hosts)] };

		probe_requests(policies, probe, gains);
		for (size_t j = 6; j < COUNT(hosts) && i / 3 % COUNT(hosts) < 4; j++) {
			probe.resolved = hosts[j];
			probe_requests(policies, probe, gains);
		}
		probe.resolved = NULL;
		probe.transport = probe.port == 444 ? TRANSPORT_ICMP : TRANSPORT_UDP;
		probe.port = probe.port == 444 ? 0 : probe.port;
		probe_one(policies, &probe, gains);
	}
}

static void
probe_ingress(struct policy *const policies[2], struct gains *gains)
{
	static const char *const addresses[] = { NULL, "10.0.0.5", "10.1.0.7", "10.1.2.3",
		"10.2.0.1", "192.0.2.1" };
	static const char *const uris[] = { "s://q", "s://p", "s://p/a", "s://p/a/b" };
	static const char *const peers[] = { NULL, "x", "a", "b" },
	                         *const names[] = { "m", "mm", "n" };

	for (size_t i = 0; i < 4 * COUNT(addresses) * 24; i++) {
		const size_t who = i / 4 / COUNT(addresses);
		const struct policy_claim claims[] = { { SLICE("sub"), slice_of(names[who % 3]) },
			{ SLICE("aud"), who / 12 ? SLICE("u") : SLICE("v") } };
		struct probe probe = { .target = i % 2 ? "a" : "b",
			.port = i / 2 % 2 ? 443 : 81,
			.address = addresses[i / 4 % COUNT(addresses)],
			.peer = peers[who / 3 % 4] };

		if (who % 3 == 0)
			probe_requests(policies, probe, gains);
		probe.token = (struct policy_token){ 1, claims, COUNT(claims) };
		probe_requests(policies, probe, gains);
		probe.token.claim_count = 0;
		probe.peer = NULL;
		trust(&probe, who == 0 ? "node" : "ca");
		probe.certificate.cn[probe.certificate.cn_count++] = slice_of(names[who % 3]);
		probe.certificate.uri[probe.certificate.uri_count++] = slice_of(uris[who / 3 % 4]);
		probe.certificate.ou[probe.certificate.ou_count++] =
		    who / 12 ? SLICE("o") : SLICE("p");
		probe_requests(policies, probe, gains);
	}
}

static const char *
text_of(const json_t *example, const char *key)
{
	return json_string_value(json_object_get(example, key));
}

static size_t
names_of(const json_t *example, const char *key, struct slice *names)
{
	const json_t *list = json_object_get(example, key);

	for (size_t i = 0; i < json_array_size(list); i++)
		names[i] = slice_of(json_string_value(json_array_get(list, i)));
	return json_array_size(list);
}

static void
replay(struct policy *const policies[2], const struct gate_widening *widening)
{
	json_t *example = json_loads(widening->example, JSON_REJECT_DUPLICATES, NULL);
	const char *protocol = text_of(example, "protocol");
	struct probe probe = { text_of(example, "source"), text_of(example, "dest_host"),
		text_of(example, "dest_ip"), text_of(example, "target"), text_of(example, "peer"),
		text_of(example, "src_ip"),
		.transport = !protocol   ? TRANSPORT_TCP
		    : protocol[0] == 'u' ? TRANSPORT_UDP
		                         : TRANSPORT_ICMP };
	struct claims claims = { 0 };

	ck_assert_ptr_nonnull(example);
	probe.port =
	    json_integer_value(json_object_get(example, probe.source ? "dest_port" : "port"));
	if (text_of(example, "method") != NULL)
		probe.request = (struct policy_request){ slice_of(text_of(example, "method")),
			slice_of(text_of(example, "path")) };
	trust(&probe, text_of(example, "external_ca"));
	probe.certificate.uri_count = names_of(example, "uri", probe.certificate.uri);
	probe.certificate.cn_count = names_of(example, "cn", probe.certificate.cn);
	probe.certificate.ou_count = names_of(example, "ou", probe.certificate.ou);
	ck_assert_int_eq(claims_flatten(json_object_get(example, "claims"), &claims), 0);
	probe.token = (struct policy_token){ 1, claims.items, claims.count };
	const struct decision old = decide(policies[0], &probe), new = decide(policies[1], &probe);

	ck_assert_int_eq(old.verdict, widening->before.verdict);
	ck_assert_int_eq(new.verdict, widening->after.verdict);
	ck_assert_int_ne(new.verdict, VERDICT_DENY);
	ck_assert(widening->credential[0] == '\0' || grants(&new, widening->credential));
	ck_assert_msg(old.verdict == VERDICT_DENY || widening->note[0] != '\0' ||
	        (widening->credential[0] != '\0' && !grants(&old, widening->credential)),
	    "%s gains nothing", widening->example);
	ck_assert(strstr(widening->note, "root or key") == NULL);
	claims_free(&claims);
	json_decref(example);
}

/* Returns the holds of all its widenings. */
static uint32_t
check_report(struct policy *const policies[2], const struct gate_report *report)
{
	uint32_t holds = 0;

	for (size_t i = 0; i < report->count; i++) {
		holds |= report->widenings[i]->holds;
		if (!(report->widenings[i]->holds & HOLD_UNDECIDED))
			replay(policies, report->widenings[i]);
	}
	ck_assert_int_eq(report->held > 0, holds != 0);
	return holds;
}

static const struct theme themes[] = {
	{ { only_x, one_host, methods, many_paths, effects }, probe_paths, false, false },
	{ { insiders, destinations, methods, few_paths, effects }, probe_egress, false, false },
	{ { callers, callees, methods, few_paths, effects }, probe_ingress, false, false },
	{ { only_x, destinations, methods, few_paths, effects }, probe_egress, true, false },
	{ { insiders, destinations, methods, few_paths, effects }, probe_egress, false, true },
	{ { callers, callees, methods, few_paths, effects }, probe_ingress, false, true },
};

static struct sketch
sketch_policy(const struct theme *theme)
{
	struct sketch sketch = { .workloads = { workloads[0][theme->graduates ? 3 : 0],
		                     workloads[1][0], workloads[2][0] } };

	for (size_t i = 0; theme->networked && i < COUNT(sketch.in_vpc); i++)
		sketch.in_vpc[i] = roll(3) != 0;
	for (size_t count = 2 + roll(RULES_MAX - 2); sketch.count < count;)
		mutate(theme, &sketch, true);
	for (size_t i = roll(4); i > 0; i--)
		mutate(theme, &sketch, false);
	return sketch;
}

START_TEST(no_widening_is_missed_and_each_example_is_true)
{
	const size_t rounds =
	    getenv("GATE_ROUNDS") ? strtoul(getenv("GATE_ROUNDS"), NULL, 10) : ROUNDS;
	const uint32_t blanket = HOLD_AUDIT | HOLD_LEARN | HOLD_UNDECIDED;
	size_t widened = 0, clean = 0, undecided = 0;

	for (size_t round = 0; round < rounds; round++) {
		struct buffer texts[2] = { { 0 } };
		struct gate_report report;
		struct gains gains = { .report = &report };

		seed = round;
		struct sketch sketch = sketch_policy(&themes[_i]);
		struct policy *policies[2] = { build(&sketch, 0, &texts[0]) };

		policies[1] = build(&sketch, 1, &texts[1]);
		gate_compare(policies[0], policies[1], GATE_EFFORT, &report);
		ck_assert_msg(report.count == 0, "reordered:\n%s", buffer_slice(&texts[0]).data);
		policy_free(policies[1]);
		for (size_t i = roll(2); i < 2; i++)
			mutate(&themes[_i], &sketch, false);
		if (themes[_i].graduates && round % 2 == 0)
			sketch.workloads[0] = workloads[0][0];
		policies[1] = build(&sketch, round % 3, &texts[1]);
		gate_compare(policies[0], policies[1], GATE_EFFORT, &report);
		const uint32_t holds = check_report(policies, &report);

		themes[_i].probe_all(policies, &gains);
		ck_assert_msg(!gains.unlisted &&
		        (!gains.wildcard ||
		            (holds & (HOLD_WILDCARD | HOLD_DENY | HOLD_TCP_PEER | blanket))) &&
		        (!gains.write || (holds & (HOLD_WRITE | HOLD_TCP_PEER | blanket))) &&
		        (!gains.deny || (holds & (HOLD_DENY | HOLD_UNDECIDED))) &&
		        (!gains.credential || (holds & (HOLD_CREDENTIAL | HOLD_UNDECIDED))),
		    "round %zu, holds %#x, gains %d%d%d%d%d:\n%s\n%s", round, holds, gains.unlisted,
		    gains.wildcard, gains.write, gains.deny, gains.credential,
		    strstr(buffer_slice(&texts[0]).data, "workloads"),
		    strstr(buffer_slice(&texts[1]).data, "workloads"));
		widened += gains.any || gains.credential;
		clean += report.count == 0;
		undecided += (holds & HOLD_UNDECIDED) != 0;
		gate_report_free(&report);
		for (size_t i = 0; i < 2; i++) {
			policy_free(policies[i]);
			buffer_free(&texts[i]);
		}
	}
	ck_assert_uint_gt(widened, rounds / 8);
	ck_assert_uint_gt(clean, rounds / 8);
	ck_assert_uint_le(undecided, rounds / 50);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(
	    tests, no_widening_is_missed_and_each_example_is_true, 0, COUNT(themes));
}
