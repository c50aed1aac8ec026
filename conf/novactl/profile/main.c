/* "novactl profile": the table of subcommands, and their files. */
#include <stdio.h>
#include <unistd.h>

#include "conf/novactl/profile/profile.h"
#include "privsep/file.h"
#include "privsep/log.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} subcommands[] = {
	{ "approve", command_profile_approve },
	{ "diff", command_profile_diff },
	{ "export", command_profile_export },
	{ "import", command_profile_import },
	{ "propose", command_profile_propose },
	{ "record", command_profile_record },
	{ "show", command_profile_show },
};

void
profile_print_report(struct report *report)
{
	report_sort(report);
	file_write(STDERR_FILENO, buffer_slice(&report->lines));
	report_free(report);
}

int
profile_load_text(const char *path, struct profile *profile, struct buffer *text)
{
	struct report report = { 0 };
	int error = files_read(path, PROFILE_FILE_MAX, text);

	if (error == 0)
		error = profile_read(
		    profile, strcmp(path, "-") == 0 ? "stdin" : path, buffer_slice(text), &report);
	profile_print_report(&report);
	return error;
}

int
profile_load(const char *path, struct profile *profile)
{
	struct buffer text = { 0 };
	const int error = profile_load_text(path, profile, &text);

	buffer_free(&text);
	return error;
}

int
profile_save(const char *path, struct slice text)
{
	return files_write(path != NULL ? path : "-", text);
}

int
command_profile(int argc, char **argv)
{
	command_option(argc, argv, "+", NULL);
	if (optind == argc)
		return command_misused();
	argc -= optind;
	argv += optind;
	optind = 0;
	for (size_t i = 0; i < COUNT(subcommands); i++) {
		if (strcmp(argv[0], subcommands[i].name) == 0)
			return subcommands[i].run(argc, argv);
	}
	log_info("there is no command \"profile %s\"", argv[0]);
	return command_misused();
}
