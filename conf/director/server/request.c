#include <stdio.h>

#include "conf/director/server/request.h"
#include "conf/http/escape.h"
#include "conf/http/fields.h"
#include "conf/http/syntax.h"
#include "conf/yaml/mark.h"

struct slice
request_bearer(struct slice authorization)
{
	struct slice scheme;

	authorization = syntax_trim(authorization);
	if (!syntax_cut(&authorization, ' ', &scheme) ||
	    !slice_equal_folded(scheme, SLICE("Bearer")))
		return SLICE("");
	return syntax_trim(authorization);
}

struct slice
request_token(const struct http_head *head)
{
	const struct http_field *found = NULL;

	for (size_t i = 0; i < head->field_count; i++) {
		if (head->fields[i].kind != FIELD_AUTHORIZATION)
			continue;
		if (found != NULL)
			return SLICE("");
		found = &head->fields[i];
	}
	return found != NULL ? request_bearer(found->value) : SLICE("");
}

bool
request_has_type(const struct http_head *head, const char *type)
{
	const struct http_field *field = fields_find(head, SLICE("Content-Type"));
	struct slice rest = field != NULL ? field->value : SLICE(""), given;

	syntax_cut(&rest, ';', &given);
	return slice_equal_folded(syntax_trim(given), slice_of(type));
}

static void
decode(struct slice text, struct buffer *value)
{
	while (text.length > 0) {
		struct escape_character character;
		const size_t used = escape_read(text, ESCAPE_PERCENT, &character);

		buffer_append(value, text.data[0] == '+' ? " " : character.bytes, 1);
		text = slice_after(text, used > 0 ? used : 1);
	}
}

bool
request_parameter(struct slice query, const char *name, struct buffer *value)
{
	for (query = slice_after(query, query.length > 0 ? 1 : 0); query.length > 0;) {
		struct slice pair, key;

		syntax_cut(&query, '&', &pair);
		if (syntax_cut(&pair, '=', &key) && slice_equal(key, slice_of(name))) {
			decode(pair, value);
			return !value->failed;
		}
	}
	return false;
}

static json_t *
refuse(char fault[REQUEST_FAULT_SIZE], const char *cause)
{
	snprintf(fault, REQUEST_FAULT_SIZE, "%s", cause);
	return NULL;
}

static size_t
count_values(struct slice text)
{
	bool quoted = false;
	size_t count = 0;

	for (size_t i = 0; i < text.length; i++) {
		const char byte = text.data[i];

		if (quoted && byte == '\\')
			i++;
		else if (byte == '"')
			quoted = !quoted;
		else if (!quoted && (byte == ',' || byte == '[' || byte == '{'))
			count++;
	}
	return count;
}

static const char *
describe(const json_error_t *error)
{
	switch (json_error_code(error)) {
	case json_error_invalid_utf8:
		return "it is not UTF-8";
	case json_error_premature_end_of_input:
		return "it ends too soon";
	case json_error_stack_overflow:
		return "it nests too deeply";
	case json_error_duplicate_key:
		return "a key is repeated";
	case json_error_numeric_overflow:
		return "a number is too large";
	case json_error_null_character:
	case json_error_null_byte_in_key:
		return "a string has a NUL";
	default:
		return "bad syntax";
	}
}

json_t *
request_json(struct slice text, char fault[REQUEST_FAULT_SIZE])
{
	json_error_t error;

	text = mark_skip(text);
	if (count_values(text) > REQUEST_VALUES_MAX) {
		snprintf(fault, REQUEST_FAULT_SIZE,
		    "the JSON has over %d values; split the request", REQUEST_VALUES_MAX);
		return NULL;
	}
	json_t *value =
	    json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);

	if (json_is_object(value))
		return value;
	if (value == NULL)
		snprintf(fault, REQUEST_FAULT_SIZE,
		    "cannot read the JSON at line %d, column %d: %s", error.line, error.column,
		    describe(&error));
	else
		refuse(fault, "the JSON must be one object");
	json_decref(value);
	return NULL;
}

json_t *
request_from_document(struct slice text, char fault[REQUEST_FAULT_SIZE])
{
	text = mark_skip(text);
	json_t *request = memchr(text.data, '\0', text.length) == NULL
	    ? json_pack("{ss%}", "query", text.data, text.length)
	    : NULL;

	return request != NULL ? request : refuse(fault, "the query is not UTF-8, or has a NUL");
}

json_t *
request_from_query(struct slice query, char fault[REQUEST_FAULT_SIZE])
{
	struct buffer document = { 0 }, name = { 0 }, variables = { 0 };
	json_t *request = request_parameter(query, "query", &document)
	    ? request_from_document(buffer_slice(&document), fault)
	    : refuse(fault, "a GET needs the parameter \"query\"");
	bool good = request != NULL;

	request_parameter(query, "operationName", &name);
	request_parameter(query, "variables", &variables);
	if (good && buffer_length(&name) > 0) {
		const struct slice text = buffer_slice(&name);

		refuse(fault, "\"operationName\" is not a name");
		good = syntax_all(text, SYNTAX_LABEL) &&
		    json_object_set_new(
		        request, "operationName", json_stringn(text.data, text.length)) == 0;
	}
	if (good && buffer_length(&variables) > 0 &&
	    !slice_equal(buffer_slice(&variables), SLICE("null")))
		good = json_object_set_new(request, "variables",
		           request_json(buffer_slice(&variables), fault)) == 0;
	buffer_free(&document);
	buffer_free(&name);
	buffer_free(&variables);
	if (good)
		return request;
	json_decref(request);
	return NULL;
}

static int
append(const char *data, size_t count, void *text)
{
	return buffer_append(text, data, count) == 0 ? 0 : -1;
}

void
request_write_json(struct buffer *text, const json_t *value)
{
	text->failed |= json_dump_callback(value, append, text, JSON_COMPACT) != 0;
}
