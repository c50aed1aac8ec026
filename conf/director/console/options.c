#include <stdio.h>

#include "conf/director/console/options.h"
#include "conf/director/server/request.h"
#include "conf/http/syntax.h"

#define DEFAULT_TERM "xterm"
#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80

/* Clears "good" if it is there and is no such number. */
static int64_t
number(struct slice query, const char *name, int64_t otherwise, uint64_t most, bool *good)
{
	struct buffer text = { 0 };
	uint64_t value = 0;
	const bool given = request_parameter(query, name, &text);

	*good &= !given || syntax_number(buffer_slice(&text), most, &value) == 0;
	buffer_free(&text);
	return given ? (int64_t)value : otherwise;
}

const char *
console_options_read(struct slice query, bool terminal, struct console_options *options)
{
	bool flags = true, size = true, tail = true;
	struct buffer given = { 0 };
	const struct slice term =
	    request_parameter(query, "term", &given) ? buffer_slice(&given) : SLICE(DEFAULT_TERM);
	const bool named = console_term_is_valid(term);

	options->terminal = number(query, "tty", terminal, 1, &flags) != 0;
	options->follow = number(query, "follow", 1, 1, &flags) != 0;
	options->timestamps = number(query, "timestamps", 0, 1, &flags) != 0;
	options->rows = (uint16_t)number(query, "rows", DEFAULT_ROWS, UINT16_MAX, &size);
	options->columns = (uint16_t)number(query, "columns", DEFAULT_COLUMNS, UINT16_MAX, &size);
	options->tail = number(query, "tail", GRANT_ALL_LINES, INT64_MAX, &tail);
	snprintf(options->term, sizeof(options->term), "%.*s", (int)term.length, term.data);
	buffer_free(&given);
	if (!flags)
		return "tty, follow and timestamps are 0 or 1";
	if (!size)
		return "rows and columns are numbers up to 65535";
	if (!tail)
		return "tail is a number of lines";
	return named ? NULL : "term is the name of a terminal, such as xterm-256color";
}
