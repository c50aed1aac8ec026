#include <stdio.h>

#include "conf/console/grant.h"
#include "conf/http/syntax.h"

const char *
console_command_check(const json_t *command)
{
	const json_t *argument;
	size_t index;

	if (!json_is_array(command) || json_array_size(command) > GRANT_ARGUMENTS_MAX)
		return "a command is a list of at most 1024 words";
	json_array_foreach (command, index, argument) {
		const char *text = json_string_value(argument);

		if (text == NULL || strlen(text) != json_string_length(argument))
			return "a command's words are text, with no NUL";
		if (index == 0 && text[0] == '\0')
			return "a command's first word cannot be empty";
	}
	return json_dumpb(command, NULL, 0, JSON_COMPACT) > GRANT_COMMAND_MAX
	    ? "the command is over 32768 bytes; send a script as its input"
	    : NULL;
}

bool
console_term_is_valid(struct slice name)
{
	for (size_t i = 0; i < name.length; i++) {
		if (!syntax_is(name.data[i], SYNTAX_LABEL) && name.data[i] != '.' &&
		    name.data[i] != '+')
			return false;
	}
	return name.length > 0 && name.length < GRANT_TERM_SIZE;
}

char *
console_grant_write(const struct console_grant *grant)
{
	const struct console_options *options = &grant->options;
	json_t *document = json_pack("{ss ss sb sO sb ss si si sb sb sI sI}", "challenge",
	    grant->challenge, "uid", grant->uid, "logs", grant->logs, "command", grant->command,
	    "terminal", options->terminal, "term", options->term, "rows", options->rows, "columns",
	    options->columns, "follow", options->follow, "timestamps", options->timestamps, "tail",
	    (json_int_t)options->tail, "silence", (json_int_t)grant->silence_ms);
	char *text = json_dumps(document, JSON_COMPACT);

	json_decref(document);
	return text;
}

int
console_grant_read(struct slice text, struct console_grant *grant)
{
	json_t *document = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL);
	int logs = 0, terminal = 0, follow = 0, timestamps = 0;
	json_int_t rows = 0, columns = 0, tail = 0, silence = 0;
	const char *term = "";

	if (json_unpack(document, "{ss ss sb so sb ss sI sI sb sb sI sI}", "challenge",
	        &grant->challenge, "uid", &grant->uid, "logs", &logs, "command", &grant->command,
	        "terminal", &terminal, "term", &term, "rows", &rows, "columns", &columns, "follow",
	        &follow, "timestamps", &timestamps, "tail", &tail, "silence", &silence) != 0 ||
	    console_command_check(grant->command) != NULL ||
	    !console_term_is_valid(slice_of(term)) || (uint64_t)rows > UINT16_MAX ||
	    (uint64_t)columns > UINT16_MAX || tail < GRANT_ALL_LINES || silence <= 0) {
		json_decref(document);
		*grant = (struct console_grant){ 0 };
		return -EBADMSG;
	}
	grant->document = document;
	grant->logs = logs != 0;
	grant->silence_ms = (uint64_t)silence;
	grant->options = (struct console_options){ .terminal = terminal != 0,
		.follow = follow != 0,
		.timestamps = timestamps != 0,
		.rows = (uint16_t)rows,
		.columns = (uint16_t)columns,
		.tail = tail };
	snprintf(grant->options.term, sizeof(grant->options.term), "%s", term);
	return 0;
}
