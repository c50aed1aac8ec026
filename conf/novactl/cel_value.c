#include <jansson.h>
#include <math.h>

#include "conf/novactl/cel_value.h"
#include "privsep/base64.h"
#include "privsep/text.h"

typedef void printer(struct cel_run *run, struct buffer *text, struct cel_value value);

static const char *const tags[] = {
	[CEL_NULL] = "null",
	[CEL_BOOL] = "bool",
	[CEL_INT] = "int",
	[CEL_UINT] = "uint",
	[CEL_DOUBLE] = "double",
	[CEL_STRING] = "string",
	[CEL_BYTES] = "bytes",
	[CEL_LIST] = "list",
	[CEL_MAP] = "map",
	[CEL_TIMESTAMP] = "timestamp",
	[CEL_DURATION] = "duration",
	[CEL_TYPE] = "type",
	[CEL_OPTIONAL] = "optional",
};

static struct cel_value
read_list(struct cel_run *run, const json_t *array)
{
	struct cel_builder items = { 0 };

	for (size_t i = 0; i < json_array_size(array); i++) {
		const struct cel_value item = cel_read_typed(run, json_array_get(array, i));

		if (item.kind == CEL_ERROR)
			return item;
		if (!cel_add_item(run, &items, item))
			return cel_halted(run);
	}
	return cel_built_list(&items);
}

static struct cel_value
read_map(struct cel_run *run, const json_t *array)
{
	struct cel_builder entries = { 0 };

	for (size_t i = 0; i < json_array_size(array); i++) {
		const struct cel_value pair = read_list(run, json_array_get(array, i));

		if (pair.kind == CEL_ERROR)
			return pair;
		if (pair.list.count != 2)
			return cel_fail(run, "a map's entry must be a list of a key and a value");
		cel_add_entry(
		    run, &entries, (struct cel_entry){ pair.list.items[0], pair.list.items[1] });
	}
	return cel_built_map(run, &entries);
}

static struct cel_value
read_bytes(struct cel_run *run, struct slice text)
{
	struct buffer bytes = { 0 };
	struct cel_value value = base64_decode(&bytes, text) == 0
	    ? cel_copy_string(run, buffer_slice(&bytes))
	    : cel_fail(run, "bytes must be in base64");

	buffer_free(&bytes);
	return value.kind == CEL_ERROR ? value : cel_bytes(value.text);
}

static struct cel_value
read_tagged(struct cel_run *run, enum cel_kind kind, const json_t *json)
{
	if (kind == CEL_OPTIONAL)
		return json_is_null(json) ? cel_none() : cel_some(run, cel_read_typed(run, json));
	if (kind == CEL_LIST && json_is_array(json))
		return read_list(run, json);
	if (kind == CEL_MAP && json_is_array(json))
		return read_map(run, json);

	const struct cel_value value = cel_from_json(run, json);
	if (kind == CEL_BYTES && value.kind == CEL_STRING)
		return read_bytes(run, value.text);
	if (kind == CEL_TYPE && value.kind == CEL_STRING)
		return CEL_VALUE(CEL_TYPE, .text = value.text);
	return cel_convert(run, value, kind);
}

struct cel_value
cel_read_typed(struct cel_run *run, const json_t *typed)
{
	for (enum cel_kind kind = 0; kind < COUNT(tags) && json_object_size(typed) == 1; kind++) {
		const json_t *json = json_object_get(typed, tags[kind]);

		if (json != NULL)
			return read_tagged(run, kind, json);
	}
	return cel_fail(run, "expected a typed value, such as {\"int\": \"1\"}");
}

static void
add(struct buffer *text, const char *more)
{
	buffer_append_slice(text, slice_of(more));
}

/* What string() gives, or a class shows. */
static struct slice
spelling(struct cel_run *run, struct cel_value value)
{
	if (value.kind == CEL_OBJECT && value.object.class->show != NULL)
		value = value.object.class->show(run, value.object.data);
	else if (value.kind == CEL_NULL)
		value = cel_string(SLICE("null"));
	else if (value.kind != CEL_TYPE && value.kind != CEL_BYTES)
		value = cel_to_string(run, value);
	return value.kind != CEL_ERROR && cel_charge(run, value.text.length / 4) ? value.text
	                                                                         : SLICE("");
}

/* A JSON reader must not take it for an integer, nor CEL. */
static void
print_finite(struct buffer *text, struct slice digits)
{
	buffer_append_slice(text, digits);
	if (memchr(digits.data, '.', digits.length) == NULL &&
	    memchr(digits.data, 'e', digits.length) == NULL)
		add(text, ".0");
}

static const char *
name_of_infinite(double real)
{
	if (isnan(real))
		return "\"NaN\"";
	return real > 0 ? "\"Infinity\"" : "\"-Infinity\"";
}

static void
print_list(struct cel_run *run, struct buffer *text, struct cel_value list, printer *print)
{
	add(text, "[");
	for (size_t i = 0; i < list.list.count && run->halted == NULL; i++) {
		add(text, i > 0 ? ", " : "");
		print(run, text, list.list.items[i]);
	}
	add(text, "]");
}

static void
print_pairs(struct cel_run *run, struct buffer *text, const struct cel_map *map)
{
	add(text, "[");
	for (size_t i = 0; i < map->count && run->halted == NULL; i++) {
		const struct cel_value pair[] = { map->entries[i].key, map->entries[i].value };

		add(text, i > 0 ? ", " : "");
		print_list(run, text, cel_list(pair, COUNT(pair)), cel_print_typed);
	}
	add(text, "]");
}

static void
print_untagged(struct cel_run *run, struct buffer *text, struct cel_value value)
{
	switch (value.kind) {
	case CEL_NULL:
	case CEL_BOOL:
		buffer_append_slice(text, spelling(run, value));
		break;
	case CEL_DOUBLE:
		if (isfinite(value.real))
			print_finite(text, spelling(run, value));
		else
			add(text, name_of_infinite(value.real));
		break;
	case CEL_BYTES:
		add(text, "\"");
		base64_encode(text, spelling(run, value));
		add(text, "\"");
		break;
	case CEL_LIST:
		print_list(run, text, value, cel_print_typed);
		break;
	case CEL_MAP:
		print_pairs(run, text, value.map);
		break;
	case CEL_OPTIONAL:
		if (value.optional != NULL)
			cel_print_typed(run, text, *value.optional);
		else
			add(text, "null");
		break;
	default:
		text_append_json(text, spelling(run, value));
	}
}

void
cel_print_typed(struct cel_run *run, struct buffer *text, struct cel_value value)
{
	if (!cel_charge(run, 1) || !cel_enter(run))
		return;
	buffer_printf(
	    text, "{\"%s\": ", value.kind < COUNT(tags) ? tags[value.kind] : cel_type_of(value));
	print_untagged(run, text, value);
	add(text, "}");
	cel_leave(run);
}

static void
print_bytes(struct buffer *text, struct slice bytes)
{
	add(text, "b\"");
	for (size_t i = 0; i < bytes.length; i++) {
		const uint8_t byte = (uint8_t)bytes.data[i];

		if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
			buffer_printf(text, "\\x%02x", byte);
		else
			buffer_append(text, &byte, 1);
	}
	add(text, "\"");
}

static void
print_entries(struct cel_run *run, struct buffer *text, const struct cel_map *map)
{
	add(text, "{");
	for (size_t i = 0; i < map->count && run->halted == NULL; i++) {
		add(text, i > 0 ? ", " : "");
		cel_print_plain(run, text, map->entries[i].key);
		add(text, ": ");
		cel_print_plain(run, text, map->entries[i].value);
	}
	add(text, "}");
}

static void
print_plain(struct cel_run *run, struct buffer *text, struct cel_value value)
{
	switch (value.kind) {
	case CEL_DOUBLE:
		if (isfinite(value.real))
			print_finite(text, spelling(run, value));
		else
			buffer_printf(text, "double(%s)", name_of_infinite(value.real));
		break;
	case CEL_STRING:
		text_append_json(text, spelling(run, value));
		break;
	case CEL_BYTES:
		print_bytes(text, spelling(run, value));
		break;
	case CEL_LIST:
		print_list(run, text, value, cel_print_plain);
		break;
	case CEL_MAP:
		print_entries(run, text, value.map);
		break;
	case CEL_OPTIONAL:
		add(text, value.optional != NULL ? "optional.of(" : "optional.none(");
		if (value.optional != NULL)
			cel_print_plain(run, text, *value.optional);
		add(text, ")");
		break;
	case CEL_TIMESTAMP:
	case CEL_DURATION:
	case CEL_OBJECT:
		buffer_printf(
		    text, "%s(", value.kind == CEL_OBJECT ? cel_type_of(value) : tags[value.kind]);
		text_append_json(text, spelling(run, value));
		add(text, ")");
		break;
	default:
		buffer_append_slice(text, spelling(run, value));
		add(text, value.kind == CEL_UINT ? "u" : "");
	}
}

void
cel_print_plain(struct cel_run *run, struct buffer *text, struct cel_value value)
{
	if (!cel_charge(run, 1) || !cel_enter(run))
		return;
	print_plain(run, text, value);
	cel_leave(run);
}
