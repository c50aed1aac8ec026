/* "novactl profile import" and "export". */
#include "conf/novactl/profile/profile.h"
#include "conf/profile/oci.h"
#include "conf/profile/rule.h"
#include "privsep/log.h"

#define DEFAULT_TENANT "default"

static int
bind_profile(struct profile *profile, char *workload, const char *tenant, const char *image)
{
	char *dot = strchr(workload, '.');
	const char *fault = NULL;

	if (dot != NULL && tenant == NULL) {
		*dot = '\0';
		tenant = dot + 1;
	}
	if ((fault = profile_set_workload(profile, workload)) == NULL &&
	    (fault = profile_set_tenant(profile, tenant ? tenant : DEFAULT_TENANT)) == NULL)
		fault = profile_set_image(profile, image);
	if (fault != NULL)
		log_info("%s", fault);
	else if (tenant == NULL)
		log_info("with no --tenant, the profile is for the tenant \"" DEFAULT_TENANT "\"");
	return fault != NULL ? -EINVAL : 0;
}

static void
warn_of_risks(const struct profile *profile, const char *file, struct report *report)
{
	struct profile_risk risks[SYSCALL_TABLE_MAX];
	const size_t count = profile_risks(profile, risks);
	struct buffer names = { 0 };
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < count; i++)
		buffer_printf(
		    &names, "%s %s", i > 0 ? "," : "", rule_call_name(risks[i].number, name));
	if (count > 0)
		report_warning(report, (struct place){ .file = file },
		    "on the risk list, so they need a security approver, or --drop-risks:%s",
		    buffer_slice(&names).data);
	buffer_free(&names);
}

/* Neither form holds all of the other, so neither may take the other's place. */
static bool
overwrites(const char *input, const char *output)
{
	const bool same =
	    output != NULL && strcmp(output, "-") != 0 && files_are_same(input, output);

	if (same)
		log_info("%s is the input; write the result elsewhere", output);
	return same;
}

static int
import(struct profile *profile, const char *input, const char *output, bool drop_risks)
{
	const char *file = strcmp(input, "-") == 0 ? "stdin" : input;
	struct buffer source = { 0 }, result = { 0 };
	struct report report = { 0 };
	int error = files_read(input, PROFILE_FILE_MAX, &source);

	if (error == 0)
		error = oci_import(profile, file, buffer_slice(&source), drop_risks, &report);
	if (error == 0) {
		warn_of_risks(profile, file, &report);
		profile_write(profile, &result);
	}
	profile_print_report(&report);
	if (error == 0)
		error = profile_save(output, buffer_slice(&result));
	buffer_free(&source);
	buffer_free(&result);
	profile_free(profile);
	return error != 0;
}

int
command_profile_import(int argc, char **argv)
{
	static const struct option options[] = { { "workload", required_argument, NULL, 'w' },
		{ "tenant", required_argument, NULL, 't' },
		{ "image", required_argument, NULL, 'i' }, { "drop-risks", no_argument, NULL, 'd' },
		{ "output", required_argument, NULL, 'o' }, COMMON_OPTIONS };
	const char *tenant = NULL, *image = PROFILE_HOST, *output = NULL;
	struct profile profile = { 0 };
	char *workload = NULL;
	bool drop_risks = false;

	for (int option; (option = command_option(argc, argv, "o:", options)) != -1;) {
		if (option == 'w')
			workload = optarg;
		else if (option == 't')
			tenant = optarg;
		else if (option == 'i')
			image = optarg;
		else if (option == 'o')
			output = optarg;
		else
			drop_risks = true;
	}
	if (optind != argc - 1)
		return command_misused();
	if (workload == NULL) {
		log_info("a profile is bound to a workload: name it by --workload NAME.TENANT");
		return EXIT_USAGE;
	}
	if (overwrites(argv[optind], output) ||
	    bind_profile(&profile, workload, tenant, image) != 0)
		return EXIT_USAGE;
	return import(&profile, argv[optind], output, drop_risks);
}

int
command_profile_export(int argc, char **argv)
{
	static const struct option options[] = { { "listener", required_argument, NULL, 'l' },
		{ "output", required_argument, NULL, 'o' }, COMMON_OPTIONS };
	const char *listener = NULL, *output = NULL;
	struct profile profile = { 0 };
	struct report report = { 0 };
	struct buffer result = { 0 };

	for (int option; (option = command_option(argc, argv, "o:", options)) != -1;)
		*(option == 'l' ? &listener : &output) = optarg;
	if (optind != argc - 1)
		return command_misused();
	if (overwrites(argv[optind], output))
		return EXIT_USAGE;
	int error = profile_load(argv[optind], &profile);

	if (error == 0)
		error = oci_export(&profile, argv[optind], listener, &result, &report);
	profile_print_report(&report);
	if (error == 0)
		error = profile_save(output, buffer_slice(&result));
	buffer_free(&result);
	profile_free(&profile);
	return error != 0;
}
