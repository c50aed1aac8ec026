/*
 * The ruleset, as the engine publishes it: config, policy and runtime set. The input's first line
 * picks a good one, and the rest are edits to it, as in fields.h. One that loads is safe to use.
 */
#include <unistd.h>

#include "conf/policy/read.h"
#include "conf/ruleset/ruleset.h"
#include "conf/runtime/evaluate.h"
#include "privsep/file.h"
#include "regress/fuzz/decisions.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

static const char *const configs[] = {
	"bundle: { url: 'https://b.test/b', keys: [k.pub] }\n"
	"dns: { servers: [10.0.0.2], hosts: { a.test: 10.0.0.1 } }\n"
	"upstream_proxy: { url: 'http://p.test:1', bypass: [c.test, 10.0.0.0/8] }\n"
	"opa: { url: 'http://127.0.0.1:8181' }\n"
	"profiles: { keys: [k.pub] }\n",

	"director: { url: 'https://d.test:1', ca: d.crt, labels: { a: b } }\n"
	"vpc: { underlay: 192.0.2.1 }\n"
	"runtime: { fetch: [f.test], push: { target: 'c.test:1' } }\n",
};

static const char policy_text[] =
    "workloads:\n"
    "- { name: x, tenant: t, labels: { a: b }, ip: 10.0.0.9, nodes: [n] }\n"
    "- { name: a, tenant: t, addresses: [10.0.0.8], ports: [{ port: 443 },\n"
    "    { port: 80, mode: tls }] }\n"
    "credentials: [{ name: k, env: K, headers: [X-K], query: [k] }]\n"
    "rules:\n"
    "- { id: a, from: { labels: { a: b } }, to: { workload: a },\n"
    "    http: { methods: [GET], paths: [/a/**] }, credential: k }\n"
    "- { id: b, from: { workload: x }, to: { external: '*.test', allow_ips: [10.0.0.0/8] } }\n"
    "- { id: c, deny: true, from: { workload: x }, to: { cidr: 10.0.0.0/24 } }\n"
    "- { id: d, from: { external_ca: node, cn: a }, to: { workload: a, port: 443 } }\n"
    "- { id: e, to: { workload: a, port: 80 }, from: { jwt: { issuer: 'https://i.test',\n"
    "    audience: a, jwks: 'https://i.test/k', claims: { scope: read } } } }\n"
    "---\n"
    "{ apiVersion: runtime.nirmata.io/v1alpha1, kind: RuntimePolicy, metadata: { name: r },\n"
    "  spec: { mode: enforce, podSelector: { matchLabels: { a: b } }, behaviors: [\n"
    "    { open: { deny: { values: [/etc/] } } },\n"
    "    { network: { deny: { values: [10.0.0.0/8, a.test] } } } ] } }\n";

static struct message good[COUNT(configs)];

static void
make_good(const char *config, struct message *message)
{
	const struct policy_source source = {
		.files = &(struct policy_file){ "p", slice_of(policy_text) }, .count = 1
	};
	struct ruleset *ruleset = calloc(1, sizeof(*ruleset));
	struct runtime_program *program;
	struct report report = { 0 };

	REQUIRE(config_read("c", "/etc", slice_of(config), &ruleset->config, &report) == 0);
	REQUIRE(policy_read(&source, &ruleset->policy, &report) == 0);
	REQUIRE(runtime_compile(ruleset->policy, NULL, &program, &report) == 0);
	runtime_evaluate_all(program, NULL);
	ruleset->runtime = runtime_program_set(program);
	ruleset->upstream_roots = ruleset->vault_roots = ruleset->profiles = SLICE("text");
	const int sealed = ruleset_seal(ruleset);

	*message = (struct message){ .fd = -1 };
	REQUIRE(file_read_sealed(sealed, &message->bytes) == 0 && message_open(message) == 0);
	close(sealed);
	runtime_program_free(program);
	ruleset_free(ruleset);
	report_free(&report);
}

static void
use(const struct ruleset *ruleset)
{
	const struct policy_workload *first = policy_workload(ruleset->policy, 0);
	const int sealed = ruleset_seal(ruleset);

	REQUIRE(sealed >= 0);
	close(sealed);
	config_may_fetch(&ruleset->config, "f.test", PORT_HTTPS);
	decisions_compare(ruleset->policy, ruleset->policy);
	if (ruleset->runtime != NULL && first != NULL)
		runtime_rules_for(ruleset->runtime, first);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice script = { (const char *)data, size };
	const size_t which = fields_cut(&script, '\n').length % COUNT(configs);
	struct ruleset *ruleset;
	struct message edited;

	if (good[which].fields == 0)
		make_good(configs[which], &good[which]);
	fields_edit(&good[which], script, &edited);
	const int sealed = file_seal("edited", buffer_slice(&edited.bytes));

	REQUIRE(sealed >= 0);
	if (ruleset_load(sealed, &ruleset) == 0) {
		use(ruleset);
		ruleset_free(ruleset);
	} else {
		REQUIRE(script.length > 0);
	}
	close(sealed);
	message_free(&edited);
	return 0;
}
