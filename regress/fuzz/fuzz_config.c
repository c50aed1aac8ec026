/*
 * The input is novad.yaml, and after any NUL resolv.conf. It is refused with a cause, or reaches
 * every child whole; and a reload of the same text has nothing to warn of.
 */
#include <unistd.h>

#include "conf/policy/read.h"
#include "conf/ruleset/ruleset.h"
#include "privsep/file.h"
#include "regress/fuzz/faults.h"
#include "regress/fuzz/fields.h"

/* Returns what a child makes of it. */
static struct ruleset *
pass_on(const struct ruleset *ruleset, struct buffer *bytes)
{
	const int sealed = ruleset_seal(ruleset);
	struct ruleset *copy;

	REQUIRE(sealed >= 0 && file_read_sealed(sealed, bytes) == 0);
	REQUIRE(ruleset_load(sealed, &copy) == 0);
	close(sealed);
	return copy;
}

static void
check_passage(const struct config *config)
{
	struct ruleset ruleset = {
		.config = *config, .upstream_roots = SLICE(""), .vault_roots = SLICE("")
	};
	struct buffer first = { 0 }, second = { 0 };
	struct report report = { 0 };

	REQUIRE(policy_read(&(struct policy_source){ 0 }, &ruleset.policy, &report) == 0);
	struct ruleset *copy = pass_on(&ruleset, &first);

	ruleset_free(pass_on(copy, &second));
	REQUIRE(slice_equal(buffer_slice(&first), buffer_slice(&second)));
	ruleset_free(copy);
	policy_free(ruleset.policy);
	buffer_free(&first);
	buffer_free(&second);
	report_free(&report);
}

static void
check_reload(const struct config *running, struct slice text)
{
	struct report report = { 0 };
	struct config next;

	REQUIRE(config_read("novad.yaml", "/etc", text, &next, &report) == 0);
	const uint32_t warnings = report.warnings;

	REQUIRE(config_keep_fixed(&next, running, &report) == 0 && report.warnings == warnings);
	config_free(&next);
	report_free(&report);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice rest = { (const char *)data, size };
	const struct slice text = fields_cut(&rest, '\0');
	struct report report = { 0 };
	struct config config;
	const int error = config_read("novad.yaml", "/etc", text, &config, &report);

	faults_check(error, &report);
	if (error == 0) {
		config_read_resolvers(&config, rest);
		REQUIRE(config.server_count > 0 && config.server_count <= CONFIG_SERVERS_MAX);
		REQUIRE(config.workers > 0 && config.workers <= CONFIG_WORKERS_MAX);
		REQUIRE(config.uid_first > 0 && config.state_dir[0] == '/');
		check_passage(&config);
		check_reload(&config, text);
	}
	config_free(&config);
	return 0;
}
