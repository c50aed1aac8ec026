/* Lines for "novactl policy explain". Each answer is one line of JSON, and an error is a denial. */
#include <jansson.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "conf/policy/read.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

static const char declared[] =
    "workloads:\n"
    "- { name: x, tenant: t }\n"
    "- { name: a, tenant: t, ports: [{ name: https, port: 443 }, { port: 80, mode: tls }] }\n"
    "rules:\n"
    "- { id: a, from: { workload: x }, to: { workload: a }, http: { paths: [/a/**] } }\n"
    "- { id: b, from: { workload: x }, to: { external: '*.test' } }\n"
    "- { id: c, from: { external_ca: node, cn: c }, to: { workload: a, port: 443 } }\n"
    "- { id: d, to: { workload: a, port: 80 }, from: { jwt: { issuer: i, audience: a,\n"
    "    jwks: 'https://i.test/k', claims: { scope: read } } } }\n";

/* Only a question about the daemon's own policy comes here. */
int
command_find_pod(
    uint32_t network, const struct address *address, char tenant[TENANT_SIZE], char name[NAME_SIZE])
{
	abort();
}

static void
check_answers(struct slice answers, int status)
{
	bool refused = false;

	while (answers.length > 0) {
		const struct slice line = fields_cut(&answers, '\n');
		json_t *answer = json_loadb(line.data, line.length, JSON_ALLOW_NUL, NULL);
		const char *verdict = json_string_value(json_object_get(answer, "verdict"));
		const bool error = json_object_get(answer, "error") != NULL;

		REQUIRE(verdict != NULL && (!error || strcmp(verdict, "deny") == 0));
		refused |= error;
		json_decref(answer);
	}
	REQUIRE(status == refused);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct policy *policy;
	const struct policy_source source = {
		.files = &(struct policy_file){ "p", slice_of(declared) }, .count = 1
	};
	FILE *const input = stdin, *const output = stdout;
	size_t length;
	char *answers;

	if (size == 0)
		return 0;
	if (policy == NULL)
		REQUIRE(policy_read(&source, &policy, &(struct report){ 0 }) == 0);
	stdin = fmemopen((void *)data, size, "r");
	stdout = open_memstream(&answers, &length);
	const int status = explain_lines(&(struct question){ policy, "d" });

	fclose(stdin);
	fclose(stdout);
	stdin = input;
	stdout = output;
	check_answers((struct slice){ answers, length }, status);
	free(answers);
	return 0;
}
