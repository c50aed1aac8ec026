/*
 * A grant: what a director signs, as a STATEMENT_CONSOLE, to open one console. It repeats the
 * warden's challenge, so it is good for that warden once, whatever the clocks say.
 */
#ifndef CONF_CONSOLE_GRANT_H
#define CONF_CONSOLE_GRANT_H

#include <jansson.h>

#include "privsep/buffer.h"

#define GRANT_CHALLENGE_SIZE 33
#define GRANT_COMMAND_MAX 32768 /* as JSON */
#define GRANT_ARGUMENTS_MAX 1024
#define GRANT_TERM_SIZE 64
#define GRANT_ALL_LINES (-1)

/* How the client wants it shown. */
struct console_options {
	bool terminal, follow, timestamps;
	char term[GRANT_TERM_SIZE];
	uint16_t rows, columns;
	int64_t tail;
};

/* When it has been read, its texts belong to "document". */
struct console_grant {
	json_t *document;
	const char *challenge, *uid;
	bool logs;
	json_t *command; /* an array of texts, empty for a shell */
	struct console_options options;
	uint64_t silence_ms;
};

/* NULL, or what is wrong. */
const char *console_command_check(const json_t *command);
bool console_term_is_valid(struct slice name);

/* To be freed; NULL if memory is short or the challenge is not text. */
char *console_grant_write(const struct console_grant *grant);
/* On success, release the document. */
int console_grant_read(struct slice text, struct console_grant *grant);

#endif
