/* string.format(list), with clauses of the form %[.precision]conversion. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/cel/ext/internal.h"
#include "privsep/text.h"

#define PRECISION_DEFAULT 6
#define PRECISION_MAX 100
#define DOUBLE_COST 50 /* of one conversion by the C library */

/* Each add_*() that may meet a value that it cannot write returns false then, or at a halt. */
struct printer {
	struct cel_run *run;
	struct cel_builder text;
	const char *refused; /* the type of that value */
};

static bool add_value(struct printer *printer, struct cel_value value);

static bool
add(struct printer *printer, const char *text)
{
	return cel_add_text(printer->run, &printer->text, slice_of(text));
}

static bool
refuse(struct printer *printer, struct cel_value value)
{
	printer->refused = cel_type_of(value);
	return false;
}

static bool
add_integer(struct printer *printer, struct cel_value value, const char *digits)
{
	const bool negative = value.kind == CEL_INT && value.integer < 0;
	const size_t base = strlen(digits);
	char text[66] = "", *start = text + sizeof(text) - 1;

	if (value.kind != CEL_INT && value.kind != CEL_UINT)
		return refuse(printer, value);
	uint64_t left = negative ? -value.natural : value.natural;

	do {
		*--start = digits[left % base];
		left /= base;
	} while (left > 0);
	if (negative)
		*--start = '-';
	return add(printer, start);
}

static bool
add_not_finite(struct printer *printer, double number)
{
	if (isnan(number))
		return add(printer, "NaN");
	return add(printer, number < 0 ? "-Infinity" : "Infinity");
}

/* With the fewest digits that read back the same, and no exponent. */
static bool
add_shortest(struct printer *printer, double number)
{
	char text[32] = "";
	int last = 0;

	if (!isfinite(number))
		return add_not_finite(printer, number);
	for (; cel_charge(printer->run, DOUBLE_COST); last++) {
		snprintf(text, sizeof(text), "%#.*e", last, fabs(number));
		if (last == DBL_DECIMAL_DIG - 1 || strtod(text, NULL) == fabs(number))
			break;
	}
	if (printer->run->halted != NULL)
		return false;
	const long exponent = strtol(text + last + 3, NULL, 10);

	text[1] = text[0];
	add(printer, signbit(number) ? "-" : "");
	/* The place of the first digit is 0, and that of the units is the exponent. */
	for (long place = exponent < 0 ? exponent : 0; place <= last || place <= exponent;
	     place++) {
		const char digit[] = { (char)(place < 0 || place > last ? '0' : text[place + 1]),
			0 };

		add(printer, place == exponent + 1 ? "." : "");
		add(printer, digit);
	}
	return true;
}

static bool
add_rounded(struct printer *printer, struct cel_value value, char conversion, int precision)
{
	char text[DBL_MAX_10_EXP + PRECISION_MAX + 8];
	double number = value.real;

	if (value.kind == CEL_INT)
		number = (double)value.integer;
	else if (value.kind == CEL_UINT)
		number = (double)value.natural;
	else if (value.kind != CEL_DOUBLE)
		return refuse(printer, value);
	if (!isfinite(number))
		return add_not_finite(printer, number);
	snprintf(text, sizeof(text), conversion == 'f' ? "%.*f" : "%.*e", precision, number);
	return cel_charge(printer->run, DOUBLE_COST + strlen(text)) && add(printer, text);
}

static bool
add_hexadecimal(struct printer *printer, struct cel_value value, const char *digits)
{
	if (value.kind != CEL_STRING && value.kind != CEL_BYTES)
		return add_integer(printer, value, digits);
	for (size_t i = 0; i < value.text.length; i++) {
		const uint8_t byte = (uint8_t)value.text.data[i];
		const char pair[] = { digits[byte >> 4], digits[byte & 15], '\0' };

		if (!cel_charge(printer->run, 1) || !add(printer, pair))
			return false;
	}
	return true;
}

/* Each run of bytes that are not UTF-8 becomes one U+FFFD. */
static bool
add_bytes(struct printer *printer, struct slice bytes)
{
	for (bool was_valid = true; bytes.length > 0 && cel_charge(printer->run, 1);) {
		uint32_t character;
		const size_t length = text_decode(bytes, &character);

		if (length > 0 || was_valid)
			cel_add_character(
			    printer->run, &printer->text, length > 0 ? character : 0xfffd);
		was_valid = length > 0;
		bytes = slice_after(bytes, was_valid ? length : 1);
	}
	return printer->run->halted == NULL;
}

static bool
add_list(struct printer *printer, struct cel_value list)
{
	add(printer, "[");
	for (size_t i = 0; i < list.list.count; i++) {
		if (!add(printer, i > 0 ? ", " : "") || !add_value(printer, list.list.items[i]))
			return false;
	}
	return add(printer, "]");
}

/* In the order of the keys as they are written. */
static bool
add_map(struct printer *printer, const struct cel_map *map)
{
	struct cel_builder keys = { 0 };

	for (size_t i = 0; i < map->count && printer->run->halted == NULL; i++)
		cel_add_item(printer->run, &keys, cel_to_string(printer->run, map->entries[i].key));
	const struct cel_index index = cel_index_of(printer->run, cel_built_list(&keys));

	add(printer, "{");
	for (size_t i = 0; index.order != NULL && i < index.count; i++) {
		if (!add(printer, i > 0 ? ", " : "") ||
		    !add_value(printer, index.items[index.order[i]]) || !add(printer, ": ") ||
		    !add_value(printer, map->entries[index.order[i]].value))
			return false;
	}
	return add(printer, "}");
}

static bool
add_value(struct printer *printer, struct cel_value value)
{
	bool added;

	if (!cel_charge(printer->run, 1))
		return false;
	switch (value.kind) {
	case CEL_NULL:
		return add(printer, "null");
	case CEL_BOOL:
		return add(printer, value.boolean ? "true" : "false");
	case CEL_DOUBLE:
		return add_shortest(printer, value.real);
	case CEL_BYTES:
		return add_bytes(printer, value.text);
	case CEL_STRING:
	case CEL_TYPE:
		return cel_add_text(printer->run, &printer->text, value.text);
	case CEL_TIMESTAMP:
	case CEL_DURATION:
		value = cel_to_string(printer->run, value);
		return value.kind == CEL_STRING && add_value(printer, value);
	case CEL_LIST:
	case CEL_MAP:
		if (!cel_enter(printer->run))
			return false;
		added =
		    value.kind == CEL_MAP ? add_map(printer, value.map) : add_list(printer, value);
		cel_leave(printer->run);
		return added;
	default:
		return add_integer(printer, value, DIGITS);
	}
}

static bool
add_clause(struct printer *printer, struct cel_value value, char conversion, int precision)
{
	switch (conversion) {
	case 's':
		return add_value(printer, value);
	case 'd':
		if (value.kind == CEL_DOUBLE)
			return add_shortest(printer, value.real);
		return add_integer(printer, value, DIGITS);
	case 'b':
		return add_integer(
		    printer, value.kind == CEL_BOOL ? cel_int(value.boolean) : value, "01");
	case 'o':
		return add_integer(printer, value, "01234567");
	case 'x':
		return add_hexadecimal(printer, value, DIGITS "abcdef");
	case 'X':
		return add_hexadecimal(printer, value, DIGITS "ABCDEF");
	default:
		return add_rounded(printer, value, conversion, precision);
	}
}

/* Returns -1 for a bad one. */
static int
take_precision(struct slice *rest)
{
	if (!cel_skip(rest, '.'))
		return PRECISION_DEFAULT;
	const size_t length = cel_span(*rest, DIGITS);
	int precision = 0;

	for (size_t i = 0; i < length && precision <= PRECISION_MAX; i++)
		precision = precision * 10 + (rest->data[i] - '0');
	*rest = slice_after(*rest, length);
	return length == 0 || precision > PRECISION_MAX ? -1 : precision;
}

static struct cel_value
format(const struct cel_call *call)
{
	struct printer printer = { .run = call->run, .refused = "" };
	struct slice rest = call->arguments[0].text;
	const struct cel_value values = call->arguments[1];
	size_t used = 0;

	cel_charge_bytes(call->run, rest.length);
	while (cel_charge(call->run, 1)) {
		struct slice plain = rest;

		rest = cel_cut(&plain, '%');
		cel_add_text(call->run, &printer.text, plain);
		if (rest.data == NULL)
			break;
		if (cel_skip(&rest, '%')) {
			add(&printer, "%");
			continue;
		}
		const int precision = take_precision(&rest);

		if (precision < 0)
			return cel_fail(call->run,
			    "clause %zu of the format needs a precision "
			    "from 0 to %d",
			    used + 1, PRECISION_MAX);
		if (rest.length == 0 || cel_span((struct slice){ rest.data, 1 }, "sdfexXob") == 0)
			return cel_fail(call->run,
			    "clause %zu of the format must end in "
			    "s, d, f, e, x, X, o or b",
			    used + 1);
		if (used == values.list.count)
			return cel_fail(
			    call->run, "clause %zu of the format has no value", used + 1);
		if (!add_clause(&printer, values.list.items[used++], rest.data[0], precision))
			return cel_fail(call->run, "clause %zu of the format, %%%c, takes no %s",
			    used, rest.data[0], printer.refused);
		rest = slice_after(rest, 1);
	}
	return cel_string(cel_built_text(&printer.text));
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("string.format(list(dyn)) string", format),
};

const struct cel_library cel_printf_library = { LIBRARY(overloads) };
