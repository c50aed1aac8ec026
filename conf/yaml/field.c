#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "conf/yaml/field.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define MESSAGE_SIZE 768
#define DURATION_MAX (UINT64_C(366) * 24 * 3600 * 1000)

static const char *const kind_names[] = {
	[NODE_NULL] = "nothing",
	[NODE_SCALAR] = "a single value",
	[NODE_LIST] = "a list",
	[NODE_MAP] = "a mapping",
};

static const struct {
	const char *name;
	uint64_t milliseconds;
} units[] = { { "ms", 1 }, { "s", 1000 }, { "m", 60000 }, { "h", 3600000 }, { "d", 86400000 } };

PRINTF_LIKE(3, 0)
static const char *
format_message(
    char message[MESSAGE_SIZE], const struct scope *scope, const char *format, va_list arguments)
{
	int length = 0;

	if (scope->kind != NULL && scope->name != NULL)
		length =
		    snprintf(message, MESSAGE_SIZE, "%s \"%.128s\": ", scope->kind, scope->name);
	else if (scope->kind != NULL)
		length = snprintf(message, MESSAGE_SIZE, "%s: ", scope->kind);
	vsnprintf(message + length, MESSAGE_SIZE - (size_t)length, format, arguments);
	return message;
}

void
field_error(const struct scope *scope, const struct node *node, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	report_error(
	    scope->report, node->place, "%s", format_message(message, scope, format, arguments));
	va_end(arguments);
}

void
field_warning(const struct scope *scope, const struct node *node, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	report_warning(
	    scope->report, node->place, "%s", format_message(message, scope, format, arguments));
	va_end(arguments);
}

static bool
has_kind(const struct scope *scope, const struct node *node, enum node_kind kind)
{
	if (node != NULL && node->kind != kind)
		field_error(scope, node, "%.64s needs %s here, not %s",
		    node->key[0] != '\0' ? node->key : "the file", kind_names[kind],
		    node->kind == NODE_LIST && node->count == 0 ? "an empty list"
		                                                : kind_names[node->kind]);
	return node != NULL && node->kind == kind;
}

/* Names the nearest of the words, or else all of them. */
static void
report_unknown(const struct scope *scope, const struct node *node, const char *what,
    const char *text, const char *const *words)
{
	struct nearest nearest = { .wanted = text };
	struct buffer all = { 0 };

	for (size_t i = 0; words[i] != NULL; i++) {
		nearest_offer(&nearest, words[i]);
		buffer_printf(&all, "%s%s", i == 0 ? "; choose from " : ", ", words[i]);
	}
	field_error(scope, node, "unknown %s \"%.64s\"%s", what, text,
	    nearest.best != NULL ? nearest_advice(&nearest) : buffer_slice(&all).data);
	buffer_free(&all);
}

bool
field_map(const struct scope *scope, const struct node *node, const char *const *keys)
{
	if (node == NULL || (node->kind != NODE_NULL && !has_kind(scope, node, NODE_MAP)))
		return false;
	for (size_t i = 0; keys != NULL && i < node->count; i++) {
		const struct node at_key = { .place = node->items[i].key_place };
		const char *const *key = keys;

		while (*key != NULL && strcmp(*key, node->items[i].key) != 0)
			key++;
		if (*key == NULL)
			report_unknown(scope, &at_key, "key", node->items[i].key, keys);
	}
	return true;
}

const struct node *
field_find(const struct node *map, const char *key)
{
	for (size_t i = 0; map != NULL && map->kind == NODE_MAP && i < map->count; i++) {
		if (strcmp(map->items[i].key, key) == 0)
			return &map->items[i];
	}
	return NULL;
}

const struct node *
field_given(const struct node *map, const char *key)
{
	const struct node *node = field_find(map, key);

	return node != NULL && node->kind != NODE_NULL ? node : NULL;
}

const struct node *
field_require(const struct scope *scope, const struct node *map, const char *key)
{
	const struct node *node = field_find(map, key);

	if (node == NULL)
		field_error(scope, map, "\"%s\" is missing", key);
	return node;
}

size_t
field_count(const struct node *node)
{
	if (node == NULL || node->kind == NODE_NULL)
		return 0;
	return node->kind == NODE_LIST ? node->count : 1;
}

const struct node *
field_item(const struct node *node, size_t index)
{
	return node->kind == NODE_LIST ? &node->items[index] : node;
}

const char *
field_text(const struct scope *scope, const struct node *node, size_t size)
{
	if (!has_kind(scope, node, NODE_SCALAR))
		return NULL;
	if (node->text[0] == '\0')
		field_error(scope, node, "%.64s cannot be empty", node->key);
	else if (strlen(node->text) >= size)
		field_error(scope, node, "%.64s is longer than %zu bytes", node->key, size - 1);
	else
		return node->text;
	return NULL;
}

bool
field_number(const struct scope *scope, const struct node *node, uint32_t least, uint32_t most,
    uint32_t *value)
{
	uint64_t number;

	if (!has_kind(scope, node, NODE_SCALAR))
		return false;
	if (word_number(slice_of(node->text), &number) != 0 || number < least || number > most) {
		field_error(scope, node, "%s must be a whole number from %u to %u, not \"%.64s\"",
		    node->key, least, most, node->text);
		return false;
	}
	*value = (uint32_t)number;
	return true;
}

bool
field_flag(const struct scope *scope, const struct node *node, bool *value)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on" };

	if (!has_kind(scope, node, NODE_SCALAR))
		return false;
	for (size_t i = 0; i < COUNT(words); i++) {
		if (slice_equal_folded(slice_of(node->text), slice_of(words[i]))) {
			*value = i % 2 == 1;
			return true;
		}
	}
	field_error(scope, node, "%s must be true or false, not \"%.64s\"", node->key, node->text);
	return false;
}

uint32_t
field_choice(
    const struct scope *scope, const struct node *node, const char *const *words, uint32_t fallback)
{
	if (!has_kind(scope, node, NODE_SCALAR))
		return fallback;
	for (uint32_t i = 0; words[i] != NULL; i++) {
		if (slice_equal_folded(slice_of(node->text), slice_of(words[i])))
			return i;
	}
	report_unknown(scope, node, node->key, node->text, words);
	return fallback;
}

static int
parse_duration(const char *text, uint64_t *total)
{
	*total = 0;
	if (strcmp(text, "0") == 0)
		return 0;
	do {
		const struct slice digits = { text, strspn(text, WORD_DIGITS) };
		const char *rest = text + digits.length;
		const struct slice unit = { rest, strspn(rest, WORD_LOWER) };
		uint64_t number;
		size_t i = 0;

		while (i < COUNT(units) && !slice_equal(unit, slice_of(units[i].name)))
			i++;
		if (i == COUNT(units) || word_number(digits, &number) != 0 ||
		    number > (DURATION_MAX - *total) / units[i].milliseconds)
			return -EINVAL;
		*total += number * units[i].milliseconds;
		text = rest + unit.length;
	} while (*text != '\0');
	return 0;
}

bool
field_duration(const struct scope *scope, const struct node *node, uint64_t least, uint64_t *value)
{
	uint64_t total;

	if (!has_kind(scope, node, NODE_SCALAR))
		return false;
	if (parse_duration(node->text, &total) != 0) {
		field_error(scope, node,
		    "%s must be a duration of up to 366d, such as 500ms, 10s or 1h, not \"%.64s\"",
		    node->key, node->text);
		return false;
	}
	if (total < least) {
		field_error(scope, node, "%s must be at least %" PRIu64 "ms", node->key, least);
		return false;
	}
	*value = total;
	return true;
}

bool
field_address(const struct scope *scope, const struct node *node, struct address *address)
{
	struct address parsed;

	if (!has_kind(scope, node, NODE_SCALAR))
		return false;
	if (address_parse(slice_of(node->text), &parsed) != 0) {
		field_error(
		    scope, node, "\"%.64s\" is not an address, such as 192.0.2.1", node->text);
		return false;
	}
	*address = parsed;
	return true;
}

bool
field_prefix(const struct scope *scope, const struct node *node, struct prefix *prefix)
{
	char text[ADDRESS_TEXT_SIZE];
	struct prefix parsed;

	if (!has_kind(scope, node, NODE_SCALAR))
		return false;
	const int error = prefix_parse(slice_of(node->text), &parsed);
	if (error == 0) {
		*prefix = parsed;
	} else if (error == -EDOM) {
		for (size_t bit = parsed.bits; bit < 128; bit++)
			parsed.address.bytes[bit / 8] &= (uint8_t) ~(0x80 >> (bit % 8));
		field_error(scope, node,
		    "\"%s\" has bits set past its length (did you mean \"%s\"?)", node->text,
		    prefix_format(&parsed, text));
	} else {
		field_error(
		    scope, node, "\"%.64s\" is not a CIDR, such as 192.0.2.0/24", node->text);
	}
	return error == 0;
}
