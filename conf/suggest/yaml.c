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
		else if (code == '\n')
			buffer_printf(yaml, "\\n");
		else if (code <= 0xffff)
			buffer_printf(yaml, "\\u%04x", code);
		else
			buffer_printf(yaml, "\\U%08x", code);
	}
	buffer_printf(yaml, "\"");
}

static void
append_text(struct buffer *yaml, const char *text)
{
	if (is_plain(text))
		buffer_printf(yaml, "%s", text);
	else
		append_quoted(yaml, text);
}

static void
append_flow(struct buffer *yaml, json_t *value)
{
	const char *text = json_string_value(value), *comma = "";

	if (json_is_object(value) && json_object_size(value) == 0) {
		buffer_printf(yaml, "{}");
	} else if (json_is_object(value)) {
		buffer_printf(yaml, "{ ");
		for (void *at = json_object_iter(value); at != NULL;
		     at = json_object_iter_next(value, at), comma = ", ") {
			buffer_printf(yaml, "%s", comma);
			append_text(yaml, json_object_iter_key(at));
			buffer_printf(yaml, ": ");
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
	} else if (text != NULL) {
		append_text(yaml, text);
	} else if (json_is_null(value)) {
		buffer_printf(yaml, "null");
	} else if (json_is_integer(value)) {
		buffer_printf(yaml, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else {
		buffer_printf(yaml, "%s", json_is_true(value) ? "true" : "false");
	}
}

static void append_member(struct buffer *yaml, int indent, const char *key, json_t *value);

/* The first member goes where the line stands. */
static void
append_members(struct buffer *yaml, int indent, json_t *object)
{
	for (void *at = json_object_iter(object); at != NULL;
	     at = json_object_iter_next(object, at)) {
		if (at != json_object_iter(object))
			buffer_printf(yaml, "\n%*s", indent, "");
		append_member(yaml, indent, json_object_iter_key(at), json_object_iter_value(at));
	}
}

static void
append_item(struct buffer *yaml, int indent, json_t *item)
{
	buffer_printf(yaml, "- ");
	if (json_object_size(item) > 0)
		append_members(yaml, indent + 2, item);
	else
		append_flow(yaml, item);
}

/* A value after its key: on that line if it fits, and otherwise with a line for each item. */
static void
append_member(struct buffer *yaml, int indent, const char *key, json_t *value)
{
	struct buffer flow = { 0 };

	append_flow(&flow, value);
	append_text(yaml, key);
	buffer_printf(yaml, ":");
	if ((size_t)indent + strlen(key) + strlen(": ") + buffer_length(&flow) <= COLUMNS ||
	    json_array_size(value) + json_object_size(value) == 0) {
		buffer_printf(yaml, " %s", buffer_slice(&flow).data);
	} else if (json_is_object(value)) {
		buffer_printf(yaml, "\n%*s", indent + 2, "");
		append_members(yaml, indent + 2, value);
	} else {
		for (size_t i = 0; i < json_array_size(value); i++) {
			buffer_printf(yaml, "\n%*s", indent + 2, "");
			append_item(yaml, indent + 2, json_array_get(value, i));
		}
	}
	yaml->failed |= flow.failed;
	buffer_free(&flow);
}

static void
append_notes(struct buffer *yaml, const json_t *suggestion)
{
	const json_t *notes = json_object_get(suggestion, "notes");

	for (size_t i = 0; i < json_array_size(notes); i++)
		buffer_printf(yaml, "# %s\n", json_string_value(json_array_get(notes, i)));
}

void
suggest_append_yaml(const json_t *suggestions, struct buffer *yaml)
{
	if (json_array_size(suggestions) == 0)
		buffer_printf(yaml, "[]\n");
	for (size_t i = 0; i < json_array_size(suggestions); i++) {
		if (i > 0)
			buffer_printf(yaml, "\n");
		append_notes(yaml, json_array_get(suggestions, i));
		append_item(yaml, 0, json_object_get(json_array_get(suggestions, i), "rule"));
		buffer_printf(yaml, "\n");
	}
}

void
suggest_append_documents(const json_t *policies, struct buffer *yaml)
{
	for (size_t i = 0; i < json_array_size(policies); i++) {
		buffer_printf(yaml, "---\n");
		append_notes(yaml, json_array_get(policies, i));
		append_members(yaml, 0, json_object_get(json_array_get(policies, i), "policy"));
		buffer_printf(yaml, "\n");
	}
}
