/* Suggestions as YAML, laid out as people write rules. All of it is printable ASCII. */
#include <ctype.h>

#include "conf/suggest/suggest.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define COLUMNS 100

/* Would every reader of YAML take it for text, with no quotes? */
static bool
is_plain(const char *text)
{
	static const char *const words[] = { "null", "true", "false", "yes", "no", "on", "off" };

	for (size_t i = 0; i < COUNT(words); i++) {
		if (slice_equal_folded(slice_of(text), slice_of(words[i])))
			return false;
	}
	return isalpha((uint8_t)text[0]) && word_made_of(text, WORD_ALPHANUMERIC "-_.");
}

/* jansson has checked that it is UTF-8. */
static void
append_quoted(struct buffer *yaml, const char *text)
{
	buffer_printf(yaml, "\"");
	for (const uint8_t *byte = (const uint8_t *)text; *byte != 0; byte++) {
		uint32_t code = *byte;

		if (code >= 0xc0)
			code &= code >= 0xf0 ? 0x07 : code >= 0xe0 ? 0x0f : 0x1f;
		while ((byte[1] & 0xc0) == 0x80)
			code = code << 6 | (*++byte & 0x3fU);
		if (code >= ' ' && code < 0x7f)
			buffer_printf(
			    yaml, "%s%c", code == '"' || code == '\\' ? "\\" : "", (int)code);
		else if (code <= 0xffff)
			buffer_printf(yaml, "\\u%04x", code);
		else
			buffer_printf(yaml, "\\U%08x", code);
	}
	buffer_printf(yaml, "\"");
}

static void
append_flow(struct buffer *yaml, json_t *value)
{
	const char *text = json_string_value(value), *comma = "";

	if (json_is_object(value)) {
		buffer_printf(yaml, "{ ");
		for (void *at = json_object_iter(value); at != NULL;
		     at = json_object_iter_next(value, at), comma = ", ") {
			buffer_printf(yaml, "%s%s: ", comma, json_object_iter_key(at));
			append_flow(yaml, json_object_iter_value(at));
		}
		buffer_printf(yaml, " }");
	} else if (json_is_array(value)) {
		buffer_printf(yaml, "[");
		for (size_t i = 0; i < json_array_size(value); i++, comma = ", ") {
			buffer_printf(yaml, "%s", comma);
			append_flow(yaml, json_array_get(value, i));
		}
		buffer_printf(yaml, "]");
	} else if (text != NULL && is_plain(text)) {
		buffer_printf(yaml, "%s", text);
	} else if (text != NULL) {
		append_quoted(yaml, text);
	} else if (json_is_integer(value)) {
		buffer_printf(yaml, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else {
		buffer_printf(yaml, "%s", json_is_true(value) ? "true" : "false");
	}
}

/* A value after its key: on that line if it fits, and otherwise with a line for each item. */
static void
append_member(struct buffer *yaml, int indent, const char *key, json_t *value)
{
	struct buffer flow = { 0 };

	append_flow(&flow, value);
	buffer_printf(yaml, "%s:", key);
	if ((size_t)indent + strlen(key) + strlen(": ") + buffer_length(&flow) <= COLUMNS ||
	    json_is_string(value)) {
		buffer_printf(yaml, " %s", buffer_slice(&flow).data);
	} else {
		for (void *at = json_object_iter(value); at != NULL;
		     at = json_object_iter_next(value, at)) {
			buffer_printf(yaml, "\n%*s", indent + 2, "");
			append_member(
			    yaml, indent + 2, json_object_iter_key(at), json_object_iter_value(at));
		}
		for (size_t i = 0; i < json_array_size(value); i++) {
			buffer_printf(yaml, "\n%*s- ", indent + 2, "");
			append_flow(yaml, json_array_get(value, i));
		}
	}
	yaml->failed |= flow.failed;
	buffer_free(&flow);
}

void
suggest_append_yaml(const json_t *suggestions, struct buffer *yaml)
{
	if (json_array_size(suggestions) == 0)
		buffer_printf(yaml, "[]\n");
	for (size_t i = 0; i < json_array_size(suggestions); i++) {
		const json_t *notes = json_object_get(json_array_get(suggestions, i), "notes");
		json_t *rule = json_object_get(json_array_get(suggestions, i), "rule");
		const char *lead = "- ";

		if (i > 0)
			buffer_printf(yaml, "\n");
		for (size_t j = 0; j < json_array_size(notes); j++)
			buffer_printf(yaml, "# %s\n", json_string_value(json_array_get(notes, j)));
		for (void *at = json_object_iter(rule); at != NULL;
		     at = json_object_iter_next(rule, at), lead = "  ") {
			buffer_printf(yaml, "%s", lead);
			append_member(
			    yaml, 2, json_object_iter_key(at), json_object_iter_value(at));
			buffer_printf(yaml, "\n");
		}
	}
}
