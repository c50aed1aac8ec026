/* "novactl policy": its arguments, and where the policy comes from. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "conf/ruleset/ruleset.h"
#include "privsep/log.h"

static int
check(char *const *paths, size_t count)
{
	struct policy *policy;
	size_t workloads = 0, runtime;

	if (policy_load_paths(paths, count, &policy) != 0)
		return 1;
	const size_t rules = policy_rule_count(policy);
	const int error = policy_check_runtime(policy, &runtime);

	while (policy_workload(policy, workloads) != NULL)
		workloads++;
	policy_free(policy);
	if (error != 0)
		return 1;
	if (command_json)
		printf("{\"workloads\":%zu,\"rules\":%zu", workloads, rules);
	else
		printf("ok: %zu workload%s, %zu rule%s", workloads, workloads == 1 ? "" : "s",
		    rules, rules == 1 ? "" : "s");
	if (runtime > 0 && command_json)
		printf(",\"runtime_policies\":%zu", runtime);
	else if (runtime > 0)
		printf(", %zu runtime polic%s", runtime, runtime == 1 ? "y" : "ies");
	puts(command_json ? "}" : "");
	return 0;
}

static int
fetch_live(struct ruleset **ruleset)
{
	int fd;
	int error = novactl_fetch_ruleset(&fd);

	if (error != 0) {
		log_info("with no daemon, name a policy by -p FILE");
		return error;
	}
	if ((error = ruleset_load(fd, ruleset)) != 0)
		log_info("cannot read the daemon's policy: %s; is it of this version?",
		    strerror(-error));
	close(fd);
	return error;
}

static int
explain(const struct question *blank, char *const *words, size_t count)
{
	if (count == 0)
		return explain_lines(blank);
	return explain_call(blank, words[0], count == 3 ? words[1] : NULL, words[count - 1]);
}

/* The commands that put questions to one policy. */
static const struct inquiry {
	const char *name;
	int (*run)(const struct question *blank, char *const *words, size_t count);
} inquiries[] = { { "explain", explain }, { "suggest", suggest_from_logs },
	{ "test", test_from_files } };

static bool
fits(const struct inquiry *inquiry, size_t count)
{
	return inquiry->run == explain ? count != 1 && count <= 3 : count > 0;
}

static int
inquire(const struct inquiry *inquiry, char *const *paths, size_t path_count, const char *domain,
    char *const *words, size_t word_count)
{
	struct ruleset *live = NULL;
	struct policy *offline = NULL;
	char implied[HOST_SIZE] = CONFIG_DEFAULT_DOMAIN;

	if (path_count > 0 ? policy_load_for_domain(paths, path_count, &offline, implied)
	                   : fetch_live(&live))
		return 1;
	if (domain == NULL)
		domain = implied;
	const struct question blank = { .policy = live != NULL ? live->policy : offline,
		.trust_domain = live != NULL ? live->config.trust_domain : domain,
		.live = live != NULL };
	const int status = inquiry->run(&blank, words, word_count);

	policy_free(offline);
	ruleset_free(live);
	return status;
}

int
command_policy(int argc, char **argv)
{
	static const struct option options[] = { { "policy", required_argument, NULL, 'p' },
		{ "trust-domain", required_argument, NULL, 't' }, COMMON_OPTIONS };
	const char *domain = NULL;
	char *paths[64];
	size_t path_count = 0;

	for (int option; (option = command_option(argc, argv, "p:", options)) != -1;) {
		if (option == 't') {
			domain = optarg;
			continue;
		}
		if (path_count == COUNT(paths)) {
			log_info("-p is given more than %zu times; name a folder", COUNT(paths));
			return EXIT_USAGE;
		}
		paths[path_count++] = optarg;
	}
	if (optind == argc || (domain != NULL && path_count == 0))
		return command_misused();
	char *const *words = argv + optind + 1;
	const size_t count = (size_t)(argc - optind - 1);

	if (strcmp(argv[optind], "check") == 0 && count > 0 && path_count == 0)
		return check(words, count);
	for (size_t i = 0; i < COUNT(inquiries); i++) {
		if (strcmp(argv[optind], inquiries[i].name) == 0 && fits(&inquiries[i], count))
			return inquire(&inquiries[i], paths, path_count, domain, words, count);
	}
	return command_misused();
}
