/* "novactl policy compile" and "novactl policy verify". */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/bundle/bundle.h"
#include "conf/config/config.h"
#include "conf/novactl/commands.h"
#include "conf/novactl/files.h"
#include "conf/novactl/policy.h"
#include "conf/yaml/arena.h"
#include "conf/yaml/word.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"

struct arguments {
	struct arena arena;
	char **policies, **keys;
	const char **workloads;
	size_t policy_count, key_count, workload_count;
	const char *output, *node, *trust_domain, *revision, *key_id;
};

static void
read_arguments(int argc, char **argv, const char *letters, const struct option *options,
    struct arguments *given)
{
	for (int option; (option = command_option(argc, argv, letters, options)) != -1;) {
		if (option == 'p')
			ARENA_APPEND(&given->arena, given->policies, given->policy_count, optarg);
		else if (option == 'k')
			ARENA_APPEND(&given->arena, given->keys, given->key_count, optarg);
		else if (option == 'w')
			ARENA_APPEND(
			    &given->arena, given->workloads, given->workload_count, optarg);
		else if (option == 'o')
			given->output = optarg;
		else if (option == 'n')
			given->node = optarg;
		else if (option == 't')
			given->trust_domain = optarg;
		else if (option == 'r')
			given->revision = optarg;
		else
			given->key_id = optarg;
	}
}

/* As in novad.yaml. An empty variable in a script must not make a bundle for every node. */
static bool
is_name(const char *flag, const char *text, const char *letters)
{
	if (text == NULL || (word_made_of(text, letters) && strlen(text) < HOST_SIZE))
		return true;
	log_info("%s takes a name of %sletters, digits, \".\", \"-\" and \"_\"", flag,
	    strchr(letters, 'A') != NULL ? "" : "lower-case ");
	return false;
}

static bool
has_sound_names(const struct arguments *given)
{
	return is_name("--node", given->node, WORD_ALPHANUMERIC ".-_") &&
	    is_name("--key-id", given->key_id, WORD_ALPHANUMERIC ".-_") &&
	    is_name("--trust-domain", given->trust_domain, WORD_LOWER WORD_DIGITS ".-_");
}

static void
describe(const struct bundle *bundle)
{
	const struct bundle_stamp *stamp = &bundle->stamp;
	const size_t rules = policy_rule_count(bundle->policy);
	struct buffer line = { 0 };
	size_t workloads = 0;

	while (policy_workload(bundle->policy, workloads) != NULL)
		workloads++;
	if (command_json) {
		buffer_printf(&line, "{\"revision\":%" PRIu64 ",\"node\":", stamp->revision);
		text_append_json(&line, slice_of(bundle->node));
		buffer_printf(&line, ",\"trust_domain\":");
		text_append_json(&line, slice_of(bundle->trust_domain));
		buffer_printf(&line,
		    ",\"key\":\"%s\",\"digest\":\"%s\",\"workloads\":%zu,\"rules\":%zu}\n",
		    stamp->signer, stamp->digest, workloads, rules);
	} else {
		buffer_printf(&line, "ok: revision %" PRIu64 " for ", stamp->revision);
		command_append_printable(
		    &line, slice_of(bundle->node[0] != '\0' ? bundle->node : "any node"));
		buffer_printf(&line, ", %zu workload%s, %zu rule%s, signed by key %s\n", workloads,
		    workloads == 1 ? "" : "s", rules, rules == 1 ? "" : "s", stamp->signer);
	}
	fwrite(buffer_slice(&line).data, 1, buffer_length(&line), stdout);
	buffer_free(&line);
}

/* What no node could read is never written. */
static int
deliver(const char *path, struct slice archive, const struct sign_key *key)
{
	const struct sign_keys keys = { { *key }, 1 };
	struct bundle bundle;

	if (bundle_read(archive, &(struct bundle_demand){ .keys = &keys }, &bundle) !=
	    BUNDLE_GOOD) {
		log_info("a node would refuse this bundle: %s", bundle.why);
		return -EINVAL;
	}
	const bool quiet = strcmp(path, "-") == 0 || files_are_same(path, "/dev/stdout");
	const int error = files_write(path, archive);

	if (error == 0 && !quiet)
		describe(&bundle);
	policy_free(bundle.policy);
	return error;
}

static bool
spares_inputs(const struct arguments *given)
{
	bool same = files_are_same(given->output, given->keys[0]);

	for (size_t i = 0; i < given->policy_count; i++)
		same |= files_are_same(given->output, given->policies[i]);
	if (same)
		log_info("-o would replace %s, which is an input", given->output);
	return !same;
}

static int
compile(const struct arguments *given, uint64_t revision)
{
	struct sign_key key = { 0 };
	struct bundle_order order = { .revision = revision, .key = &key, .key_id = given->key_id };
	struct policy *policy = NULL;
	struct buffer archive = { 0 };
	struct report report = { 0 };
	int error;

	order.selection =
	    (struct data_selection){ .trust_domain = given->trust_domain ? given->trust_domain
		                                                         : CONFIG_DEFAULT_DOMAIN,
		    .node = given->node,
		    .workloads = given->workloads,
		    .workload_count = given->workload_count };
	if ((error = policy_load_for_domain(given->policies, given->policy_count, &policy, NULL)) !=
	        0 ||
	    (error = files_read_private_key(given->keys[0], &key)) != 0)
		goto done;
	error = bundle_write(policy, &order, &archive, &report);
	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	if (error == 0)
		error = deliver(given->output, buffer_slice(&archive), &key);
done:
	report_free(&report);
	buffer_free(&archive);
	sign_key_free(&key);
	policy_free(policy);
	return error == 0 ? 0 : 1;
}

int
command_policy_compile(int argc, char **argv)
{
	static const struct option options[] = { { "policy", required_argument, NULL, 'p' },
		{ "key", required_argument, NULL, 'k' }, { "output", required_argument, NULL, 'o' },
		{ "node", required_argument, NULL, 'n' },
		{ "workload", required_argument, NULL, 'w' },
		{ "revision", required_argument, NULL, 'r' },
		{ "trust-domain", required_argument, NULL, 't' },
		{ "key-id", required_argument, NULL, 'i' }, COMMON_OPTIONS };
	struct arguments given = { .revision = "1" };
	int status = EXIT_USAGE;
	uint64_t revision;

	read_arguments(argc, argv, "p:o:", options, &given);
	if (optind != argc || given.policy_count == 0 || given.key_count != 1 ||
	    given.output == NULL)
		command_misused();
	else if (word_number(slice_of(given.revision), &revision) != 0 || revision == 0 ||
	    revision > STAMP_REVISION_MAX)
		log_info("--revision takes a whole number from 1 to %" PRIu64, STAMP_REVISION_MAX);
	else if (strcmp(given.output, "-") == 0 && isatty(STDOUT_FILENO))
		log_info("a bundle is not text; name a file, or pipe it");
	else if (has_sound_names(&given) && spares_inputs(&given))
		status = compile(&given, revision);
	arena_free(&given.arena);
	return status;
}

static int
verify(const struct arguments *given, const char *path)
{
	struct sign_keys keys = { 0 };
	const struct bundle_demand demand = { &keys, given->node, given->trust_domain, NULL };
	struct buffer archive = { 0 };
	struct bundle bundle = { 0 };
	int error = files_read(path, BUNDLE_FILE_MAX, &archive);

	for (size_t i = 0; i < given->key_count && error == 0; i++)
		error = files_read_public_keys(given->keys[i], &keys);
	if (error == 0 && bundle_read(buffer_slice(&archive), &demand, &bundle) != BUNDLE_GOOD) {
		log_info("%s: %s", path, bundle.why);
		error = -EINVAL;
	}
	if (error == 0)
		describe(&bundle);
	policy_free(bundle.policy);
	buffer_free(&archive);
	sign_keys_free(&keys);
	return error == 0 ? 0 : 1;
}

int
command_policy_verify(int argc, char **argv)
{
	static const struct option options[] = { { "key", required_argument, NULL, 'k' },
		{ "node", required_argument, NULL, 'n' },
		{ "trust-domain", required_argument, NULL, 't' }, COMMON_OPTIONS };
	struct arguments given = { 0 };
	int status = EXIT_USAGE;

	read_arguments(argc, argv, "", options, &given);
	if (optind != argc - 1 || given.key_count == 0)
		command_misused();
	else if (has_sound_names(&given))
		status = verify(&given, argv[optind]);
	arena_free(&given.arena);
	return status;
}
