#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/novactl/command.h"
#include "conf/novactl/novactl.h"
#include "conf/yaml/field.h"
#include "privsep/log.h"
#include "privsep/slice.h"

static const struct command_set *set;
static const struct command *running;
bool command_json;
const char *novactl_socket = CONTROL_SOCKET_DEFAULT;

/* Lists the commands whose first word is the running one's name. */
static void
print_kin(FILE *stream)
{
	const size_t length = strlen(running->name);
	const char *heading = "\nThese have a --help of their own:\n";

	for (const struct command *each = set->commands; each < set->commands + set->count;
	     each++) {
		if (strncmp(each->name, running->name, length) != 0 || each->name[length] != ' ')
			continue;
		fprintf(stream, "%s  %-16s %s\n", heading, each->name, each->summary);
		heading = "";
	}
}

static void
print_usage(FILE *stream)
{
	if (running != NULL) {
		fprintf(stream, "usage: %s %s", set->program, running->usage);
		print_kin(stream);
		return;
	}
	fprintf(stream, "usage: %s COMMAND [ARGUMENT...]\n\n", set->program);
	for (size_t i = 0; i < set->count; i++)
		fprintf(stream, "  %-16s %s\n", set->commands[i].name, set->commands[i].summary);
	fprintf(stream, "\n%sSee novactl COMMAND --help, and novactl(8).\n", set->footer);
}

int
command_misused(void)
{
	print_usage(stderr);
	return EXIT_USAGE;
}

static _Noreturn void
print_version(void)
{
	exit(puts("novactl " NOVA_VERSION) < 0);
}

int
command_option(int argc, char **argv, const char *letters, const struct option *options)
{
	static const struct option common[] = { COMMON_OPTIONS };
	char all[32];
	int option;

	snprintf(all, sizeof(all), "%shs:", letters);
	do {
		option = getopt_long(argc, argv, all, options ? options : common, NULL);
		if (option == 's')
			novactl_socket = optarg;
		command_json |= option == 'j';
	} while (option == 's' || option == 'j');
	if (option == 'V')
		print_version();
	if (option == 'h') {
		print_usage(stdout);
		exit(0);
	}
	if (option == '?')
		exit(command_misused());
	return option;
}

/* A name of two words beats that of the first alone. */
static const struct command *
find_command(int argc, char **argv)
{
	const size_t length = strlen(argv[0]);
	const struct command *found = NULL;

	for (const struct command *each = set->commands; each < set->commands + set->count;
	     each++) {
		if (strncmp(each->name, argv[0], length) != 0 || strchr(argv[0], ' ') != NULL)
			continue;
		if (each->name[length] == '\0')
			found = each;
		else if (each->name[length] == ' ' && argc > 1 &&
		    strcmp(each->name + length + 1, argv[1]) == 0)
			return each;
	}
	return found;
}

/* The length of a printable character at the start of the text, or 0. */
static size_t
printable_length(struct slice text)
{
	const uint8_t first = (uint8_t)text.data[0];
	size_t length = 2;

	if (first < 0xc2 || first > 0xf4)
		return first >= ' ' && first < 0x7f ? 1 : 0;
	length += (first >= 0xe0 ? 1U : 0U) + (first >= 0xf0 ? 1U : 0U);
	uint32_t code = first & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if (i == text.length || (text.data[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text.data[i] & 0x3f);
	}
	/* The C1 controls, and those that break lines or reverse the text. */
	if (code < 0xa0 || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069))
		return 0;
	return length;
}

void
command_append_printable(struct buffer *line, struct slice text)
{
	while (text.length > 0) {
		const size_t length = printable_length(text);

		if (length > 0)
			buffer_append(line, text.data, length);
		else
			buffer_printf(line, "\\x%02x", (uint8_t)text.data[0]);
		text = slice_after(text, length > 0 ? length : 1);
	}
}

bool
command_read_duration(const char *option, const char *text, uint64_t *milliseconds)
{
	const struct node node = { .kind = NODE_SCALAR, .key = option, .text = text };
	struct report report = { 0 };
	const struct scope scope = { .report = &report };
	const bool good = field_duration(&scope, &node, 1000, milliseconds);
	const struct slice lines = buffer_slice(&report.lines);

	if (lines.length > 0)
		log_info("%.*s", (int)lines.length - 1, lines.data);
	report_free(&report);
	return good;
}

int
command_main(const struct command_set *commands, int argc, char **argv)
{
	set = commands;
	log_init("novactl", false);
	command_option(argc, argv, "+", NULL);
	if (optind == argc)
		return command_misused();
	argc -= optind;
	argv += optind;
	optind = 0;
	if ((running = find_command(argc, argv)) == NULL) {
		log_info("there is no command \"%s\"", argv[0]);
		return command_misused();
	}
	if (strchr(running->name, ' ') != NULL) {
		argc--;
		argv++;
	}
	if (argc == 2 && strcmp(argv[1], "--version") == 0)
		print_version();
	const int status = running->run(argc, argv);
	if (status == 0 && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE) {
		log_info("cannot write the output: %s", strerror(errno));
		return 1;
	}
	return status;
}
