/* The doctor's results, as a table or as JSON. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/novactl/command.h"
#include "conf/novactl/doctor/doctor.h"
#include "conf/yaml/arena.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define ROW "%-8s %-13s "

static struct arena texts;
static struct buffer output;
static unsigned lacks[WEIGHT_MISSING + 1];

const char *
doctor_text(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	const int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		log_fatal("out of memory");
	const char *kept = arena_text(&texts, slice_of(text));

	free(text);
	return kept;
}

static void
add_object(const char *state, const char *check, const char *detail, const char *fix)
{
	buffer_printf(&output, "%s{\"check\":\"%s\",\"state\":\"%s\",\"detail\":",
	    buffer_length(&output) > 0 ? "," : "", check, state);
	text_append_json(&output, slice_of(detail));
	buffer_printf(&output, ",\"fix\":");
	text_append_json(&output, slice_of(fix));
	buffer_printf(&output, "}");
}

static void
add_row(const char *state, const char *check, const char *text)
{
	do {
		const size_t length = strcspn(text, "\n");

		buffer_printf(&output, ROW, state, check);
		command_append_printable(&output, (struct slice){ text, length });
		buffer_printf(&output, "\n");
		state = check = "";
		text += length;
	} while (*text++ != '\0');
}

void
doctor_pass(const char *check, const char *detail)
{
	if (command_json)
		add_object("ok", check, detail, "");
	else
		add_row("ok", check, detail);
}

void
doctor_lack(enum weight weight, const char *check, const char *detail, const char *fix)
{
	static const char *const states[] = { "unused", "warning", "missing" };

	lacks[weight]++;
	if (command_json) {
		add_object(states[weight], check, detail, fix);
		return;
	}
	add_row(weight == WEIGHT_MISSING ? "MISSING" : states[weight], check, detail);
	add_row("", "", doctor_text("%s: %s", weight == WEIGHT_UNUSED ? "to use it" : "fix", fix));
}

int
doctor_finish(void)
{
	const struct slice rows = buffer_slice(&output);
	const unsigned missing = lacks[WEIGHT_MISSING], warnings = lacks[WEIGHT_WARNING];

	if (output.failed)
		log_fatal("out of memory");
	if (command_json)
		printf("[%.*s]\n", (int)rows.length, rows.data);
	else
		printf("%.*s\n%s missing, %u warning%s\n", (int)rows.length, rows.data,
		    missing > 0 ? doctor_text("%u", missing) : "nothing", warnings,
		    warnings == 1 ? "" : "s");
	buffer_free(&output);
	arena_free(&texts);
	return missing > 0;
}
