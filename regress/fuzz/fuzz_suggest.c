/* The same bytes as an audit log, and as a file of a policy's tests. */
#include "conf/policy/read.h"
#include "conf/suggest/cases.h"
#include "conf/suggest/suggest.h"
#include "regress/fuzz/fuzz.h"

static const char declared[] =
    "workloads:\n"
    "- { name: x, tenant: t }\n"
    "- { name: y, tenant: t, learn: true }\n"
    "- { name: a, tenant: t, ports: [{ port: 443 }, { port: 80, mode: tcp, protocol: http }] }\n"
    "- { name: b, tenant: u, ports: [{ port: 443 }, { port: 22, mode: tcp }] }\n"
    "rules:\n"
    "- { id: p, from: { workload: x }, to: { external: p.test }, http: { paths: [/a/*] } }\n"
    "- { id: d, deny: true, from: { workload: x }, to: { external: '*.d' }, http: { paths: [/d] } "
    "}\n";

/* Appends the rules for the log, given those that are there already. Returns how many. */
static size_t
suggest(struct slice log, struct buffer *rules)
{
	const struct policy_file files[] = { { "p", slice_of(declared) },
		{ "q", buffer_slice(rules) } };
	const struct policy_source source = { .files = files, .count = COUNT(files) };
	struct report report = { 0 };
	struct policy *policy;

	REQUIRE(policy_read(&source, &policy, &report) == 0);
	struct suggester *suggester = suggest_new(policy, "d", &report);

	while (log.length > 0) {
		const char *end = memchr(log.data, '\n', log.length);
		const size_t length = end != NULL ? (size_t)(end - log.data) + 1 : log.length;

		suggest_take_line(
		    suggester, (struct place){ 0 }, (struct slice){ log.data, length });
		log = slice_after(log, length);
	}
	json_t *suggestions = suggest_rules(suggester);
	const size_t count = json_array_size(suggestions);

	suggest_append_yaml(suggestions, rules);
	json_decref(suggestions);
	suggest_free(suggester);
	policy_free(policy);
	report_free(&report);
	return count;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	struct policy_cases cases = { 0 };
	struct report report = { 0 };
	struct buffer rules = { 0 };

	/* The rules are valid, leave nothing to suggest, and have no star that the log wrote. */
	if (suggest(input, &rules) > 0) {
		REQUIRE(strstr(buffer_slice(&rules).data, "**") == NULL);
		REQUIRE(suggest(input, &rules) == 0);
	}
	buffer_free(&rules);

	const int error = cases_read(&cases, "f", input, &report);

	REQUIRE((error != 0) == (report.errors > 0) && (error != 0 || cases.count > 0));
	for (size_t i = 0; error == 0 && i < cases.count; i++)
		REQUIRE(cases.items[i].url != NULL &&
		    (!cases.items[i].claims || cases.items[i].issuer));
	cases_free(&cases);
	report_free(&report);
	return 0;
}
