/* A table of commands, their options and their help. novactl and nova-client each have one. */
#ifndef CONF_NOVACTL_COMMAND_H
#define CONF_NOVACTL_COMMAND_H

#include <getopt.h>

#include "privsep/buffer.h"

/* Every command's options end with these. */
/* clang-format off */
#define COMMON_OPTIONS \
	{ "help", no_argument, NULL, 'h' }, { "version", no_argument, NULL, 'V' }, \
	{ "socket", required_argument, NULL, 's' }, { "json", no_argument, NULL, 'j' }, { 0 }
/* clang-format on */

/* --json was given, before or after the command. A command with no such form ignores it. */
extern bool command_json;

struct command {
	const char *name; /* one word, or two */
	int (*run)(int argc, char **argv);
	const char *summary;
	const char *usage; /* NULL if the command has help of its own */
};

struct command_set {
	const char *program; /* as a usage line begins */
	const char *footer;  /* of the list of commands */
	const struct command *commands;
	size_t count;
};

/* Runs the command that the arguments name, and returns its exit status. */
int command_main(const struct command_set *commands, int argc, char **argv);
/*
 * getopt_long(3), but it deals with the common options and with mistakes, exiting if it must.
 * NULL stands for the common options alone.
 */
int command_option(int argc, char **argv, const char *letters, const struct option *options);
/* Shows how the running command is used, and returns EXIT_USAGE. */
int command_misused(void);
/* At least a second, spelt as in the config. Says why if it is not. */
bool command_read_duration(const char *option, const char *text, uint64_t *milliseconds);
/* Appends text that is safe for a terminal: control characters and bad UTF-8 are escaped. */
void command_append_printable(struct buffer *line, struct slice text);

#endif
