/* Reads the config, works out what it needs of the host, and runs the checks. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/doctor/doctor.h"
#include "conf/novactl/policy.h"
#include "conf/runtime/evaluate.h"
#include "privsep/slice.h"

#define HOOKED (1U << BEHAVIOR_OPEN | 1U << BEHAVIOR_EXEC)

/* As novad does, it resolves no link: relative paths start beside the name that was given. */
static const char *
make_absolute(const char *path)
{
	char folder[PATH_MAX];
	char *joined = config_join_path(getcwd(folder, sizeof(folder)) != NULL ? folder : "", path);
	const char *kept = doctor_text("%s", joined != NULL ? joined : path);

	free(joined);
	return kept;
}

/* Only to learn the settings. Saying what is wrong with them is left to novad. */
static bool
read_config(struct patient *patient)
{
	const char *text = host_read(patient->path);
	struct report report = { 0 };
	const bool good = text != NULL &&
	    config_read(patient->path, host_parent(patient->path), slice_of(text), &patient->config,
	        &report) == 0;

	report_free(&report);
	return good;
}

/* Returns whether novad would take the files. */
static bool
check_config(const char *path)
{
	const char *const arguments[] = { host_installed("sbin/novad"), "-n", "-f", path, NULL };
	const char *said;

	if (host_run(arguments, &said)) {
		doctor_pass(
		    "config", doctor_text("%s%s%s", path, said[0] != '\0' ? "\n" : "", said));
		return true;
	}
	if (access(arguments[0], X_OK) != 0)
		doctor_lack(
		    WEIGHT_MISSING, "config", said, "install nova-runtime, which has novad");
	else if (access(path, F_OK) != 0 && errno == ENOENT)
		doctor_lack(WEIGHT_MISSING, "config", said,
		    "copy samples/novad.yaml from the documentation there, or name yours with -f");
	else
		doctor_lack(WEIGHT_MISSING, "config", said,
		    geteuid() != 0
		        ? "mend that, or " AS_ROOT
		        : doctor_text("mend that, and see that novad -n -f %s passes", path));
	return false;
}

/* novad has read it, and its warnings are already in the report. */
static struct policy *
load_quietly(char *path)
{
	const int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	const int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct policy *policy = NULL;

	dup2(null, STDERR_FILENO);
	policy_load_paths(&path, 1, &policy);
	dup2(saved, STDERR_FILENO);
	close(null);
	close(saved);
	return policy;
}

static bool
judges_opens_or_execs(char *path)
{
	struct policy *policy = load_quietly(path);
	struct runtime_program *program = NULL;
	const struct runtime_facts *facts;
	struct report report = { 0 };
	uint32_t behaviors = 0;

	if (policy != NULL)
		runtime_compile(policy, NULL, &program, &report);
	runtime_evaluate_all(program, NULL);
	for (size_t i = 0; (facts = runtime_program_facts(program, i)) != NULL; i++)
		behaviors |= facts->behaviors;
	runtime_program_free(program);
	report_free(&report);
	policy_free(policy);
	return (behaviors & HOOKED) != 0;
}

static enum weight
weigh_hooks(const struct patient *patient, bool sound)
{
	const struct config *config = &patient->config;
	const enum config_source source = config->bundle.source;

	if (config->runtime.hooks == CONFIG_HOOKS_LSM ||
	    config->runtime.hooks == CONFIG_HOOKS_FMOD_RET)
		return WEIGHT_MISSING;
	/* A microVM's own kernel judges it. */
	if (patient->namespace == WEIGHT_UNUSED && config->runtime.cgroup_root[0] == '\0')
		return WEIGHT_UNUSED;
	/* A policy that comes from elsewhere may need them at any time. */
	if (source == SOURCE_BUNDLE_URL || source == SOURCE_DIRECTOR)
		return config->runtime.hooks == CONFIG_HOOKS_NONE ? WEIGHT_UNUSED : WEIGHT_WARNING;
	return sound && judges_opens_or_execs(config->policy) ? WEIGHT_MISSING : WEIGHT_UNUSED;
}

static enum weight
weigh_sandbox(const struct patient *patient, enum config_sandbox kind)
{
	const struct config *config = &patient->config;

	if (patient->places_pods && config->director.sandbox == kind)
		return WEIGHT_MISSING;
	if (config->sandbox != kind)
		return WEIGHT_UNUSED;
	/* In a fleet, "sandbox" is only for pods that are started by hand. */
	return config->director.server_count > 0 ? WEIGHT_WARNING : WEIGHT_MISSING;
}

static void
examine(struct patient *patient, bool sound)
{
	patient->places_pods =
	    patient->config.director.server_count > 0 && patient->config.director.pods > 0;
	patient->vm = weigh_sandbox(patient, SANDBOX_VM);
	patient->namespace = weigh_sandbox(patient, SANDBOX_NAMESPACE);
	patient->hooks = weigh_hooks(patient, sound);
	check_uids(patient);
	check_files(patient);
	check_sandboxes(patient);
	check_runtime(patient);
	check_switch(patient);
	check_service(patient);
}

int
command_doctor(int argc, char **argv)
{
	static const struct option options[] = { { "file", required_argument, NULL, 'f' },
		COMMON_OPTIONS };
	static struct patient patient;
	const char *path = CONFIG_DEFAULT_PATH;

	while (command_option(argc, argv, "f:", options) != -1)
		path = optarg;
	if (optind != argc || path[0] == '\0')
		return command_misused();
	patient.path = make_absolute(path);
	check_kernel();
	const bool sound = check_config(patient.path);

	if (read_config(&patient))
		examine(&patient, sound);
	config_free(&patient.config);
	return doctor_finish();
}
