/* The functions that are named for types. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/cel/standard.h"

#define NUMBER_SIZE 32
#define FORMAT_COST 10

/* With the fewest digits that give the same double, and an exponent from a million up. */
static void
format_double(struct cel_run *run, double real, char text[NUMBER_SIZE])
{
	int decimals = 0;

	if (!isfinite(real)) {
		const char *infinity = real > 0 ? "+Inf" : "-Inf";

		snprintf(text, NUMBER_SIZE, "%s", isnan(real) ? "NaN" : infinity);
		return;
	}
	for (;; decimals++) {
		cel_charge(run, FORMAT_COST);
		snprintf(text, NUMBER_SIZE, "%.*e", decimals, real);
		if (decimals == 16 || strtod(text, NULL) == real)
			break;
	}

	const int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
	if (exponent >= -4 && exponent < 6)
		snprintf(
		    text, NUMBER_SIZE, "%.*f", decimals > exponent ? decimals - exponent : 0, real);
}

struct cel_value
cel_to_string(struct cel_run *run, struct cel_value value)
{
	char text[NUMBER_SIZE];

	switch (value.kind) {
	case CEL_STRING:
	case CEL_ERROR:
		return value;
	case CEL_BOOL:
		return cel_string(value.boolean ? SLICE("true") : SLICE("false"));
	case CEL_BYTES:
		if (!cel_charge(run, value.text.length / 4) || !cel_is_utf8(value.text))
			return cel_fail(run, "the bytes are not UTF-8");
		return cel_string(value.text);
	case CEL_TIMESTAMP:
		return cel_format_timestamp(run, value);
	case CEL_DURATION:
		return cel_format_duration(run, value.integer);
	case CEL_INT:
		snprintf(text, sizeof(text), "%" PRId64, value.integer);
		break;
	case CEL_UINT:
		snprintf(text, sizeof(text), "%" PRIu64, value.natural);
		break;
	case CEL_DOUBLE:
		format_double(run, value.real, text);
		break;
	default:
		return cel_fail(run, "%s cannot be converted to a string", cel_type_of(value));
	}
	cel_charge(run, 2);
	return cel_copy_string(run, slice_of(text));
}

struct cel_value
cel_fail_with(struct cel_run *run, const char *words, struct cel_value value)
{
	const struct cel_value shown = cel_to_string(run, value);
	const char *quote = value.kind == CEL_STRING ? "\"" : "";

	if (shown.kind == CEL_ERROR)
		return cel_fail(run, "%s %s", words, cel_type_of(value));
	return cel_fail(run, "%s %s%.*s%s", words, quote, CEL_EXCERPT(shown.text), quote);
}

/* Decimal digits, after a sign if it is for an int. */
static struct cel_value
parse_whole(struct cel_run *run, struct slice text, enum cel_kind kind)
{
	const char *words = kind == CEL_INT ? "not an int:" : "not a uint:";
	const bool sign =
	    kind == CEL_INT && text.length > 0 && (text.data[0] == '-' || text.data[0] == '+');
	const bool negative = sign && text.data[0] == '-';
	uint64_t magnitude = 0;

	if (text.length == sign || !cel_charge(run, text.length / 4))
		return cel_fail_with(run, words, cel_string(text));
	for (size_t i = sign; i < text.length; i++) {
		if (!isdigit((uint8_t)text.data[i]) ||
		    __builtin_mul_overflow(magnitude, 10, &magnitude) ||
		    __builtin_add_overflow(magnitude, text.data[i] - '0', &magnitude))
			return cel_fail_with(run, words, cel_string(text));
	}
	if (kind == CEL_INT && magnitude > (uint64_t)INT64_MAX + negative)
		return cel_fail_with(run, words, cel_string(text));
	return CEL_VALUE(kind, .natural = negative ? -magnitude : magnitude);
}

static struct cel_value
to_int(const struct cel_call *call)
{
	const struct cel_value value = call->arguments[0];

	if (value.kind == CEL_STRING)
		return parse_whole(call->run, value.text, CEL_INT);
	if (value.kind == CEL_TIMESTAMP)
		return cel_int(value.time.seconds);
	if (value.kind == CEL_DURATION || (value.kind == CEL_UINT && value.natural <= INT64_MAX))
		return cel_int(value.integer);
	if (value.kind == CEL_DOUBLE && value.real > -0x1p63 && value.real < 0x1p63)
		return cel_int((int64_t)value.real);
	return cel_fail_with(call->run, "out of range for an int:", value);
}

static struct cel_value
to_uint(const struct cel_call *call)
{
	const struct cel_value value = call->arguments[0];

	if (value.kind == CEL_STRING)
		return parse_whole(call->run, value.text, CEL_UINT);
	if (value.kind == CEL_INT && value.integer >= 0)
		return cel_uint(value.natural);
	if (value.kind == CEL_DOUBLE && value.real >= 0 && value.real < 0x1p64)
		return cel_uint((uint64_t)value.real);
	return cel_fail_with(call->run, "out of range for a uint:", value);
}

static struct cel_value
to_double(const struct cel_call *call)
{
	const struct cel_value value = call->arguments[0];

	if (value.kind != CEL_STRING)
		return cel_double(
		    value.kind == CEL_INT ? (double)value.integer : (double)value.natural);

	const size_t length = value.text.length;
	char *text = cel_allocate(call->run, length + 1, 1), *end;
	if (text == NULL || !cel_charge(call->run, length))
		return cel_halted(call->run);
	if (length > 0 && !isspace((uint8_t)value.text.data[0])) {
		memcpy(text, value.text.data, length);
		errno = 0;

		const double real = strtod(text, &end);
		if (end == text + length && !(errno == ERANGE && isinf(real)) && end[-1] != ')')
			return cel_double(real);
	}
	return cel_fail_with(call->run, "not a double:", value);
}

static struct cel_value
to_bool(const struct cel_call *call)
{
	static const char *const words[] = { "0", "1", "f", "t", "F", "T", "false", "true", "False",
		"True", "FALSE", "TRUE" };

	for (size_t i = 0; i < COUNT(words); i++) {
		if (slice_equal(call->arguments[0].text, slice_of(words[i])))
			return cel_bool(i % 2 == 1);
	}
	return cel_fail_with(call->run, "not a bool:", call->arguments[0]);
}

static struct cel_value
to_string(const struct cel_call *call)
{
	return cel_to_string(call->run, call->arguments[0]);
}

static struct cel_value
to_bytes(const struct cel_call *call)
{
	return cel_bytes(call->arguments[0].text);
}

static struct cel_value
to_timestamp(const struct cel_call *call)
{
	const struct cel_value value = call->arguments[0];

	if (value.kind == CEL_INT)
		return cel_timestamp(call->run, value.integer, 0);
	return cel_parse_timestamp(call->run, value.text);
}

static struct cel_value
to_duration(const struct cel_call *call)
{
	return cel_parse_duration(call->run, call->arguments[0].text);
}

static struct cel_value
to_type(const struct cel_call *call)
{
	return CEL_VALUE(CEL_TYPE, .text = slice_of(cel_type_of(call->arguments[0])));
}

static struct cel_value
identity(const struct cel_call *call)
{
	return call->arguments[0];
}

#define CONVERT(to, from, function) CEL_OVERLOAD(to "(" from ") " to, function)

static const struct cel_overload overloads[] = {
	CONVERT("bool", "bool", identity),
	CONVERT("bool", "string", to_bool),
	CONVERT("bytes", "bytes", identity),
	CONVERT("bytes", "string", to_bytes),
	CONVERT("double", "double", identity),
	CONVERT("double", "int", to_double),
	CONVERT("double", "uint", to_double),
	CONVERT("double", "string", to_double),
	CONVERT("duration", "duration", identity),
	CONVERT("duration", "string", to_duration),
	CONVERT("dyn", "A", identity),
	CONVERT("int", "int", identity),
	CONVERT("int", "uint", to_int),
	CONVERT("int", "double", to_int),
	CONVERT("int", "string", to_int),
	CONVERT("int", "timestamp", to_int),
	CONVERT("int", "duration", to_int),
	CONVERT("string", "string", identity),
	CONVERT("string", "bool", to_string),
	CONVERT("string", "int", to_string),
	CONVERT("string", "uint", to_string),
	CONVERT("string", "double", to_string),
	CONVERT("string", "bytes", to_string),
	CONVERT("string", "timestamp", to_string),
	CONVERT("string", "duration", to_string),
	CONVERT("timestamp", "timestamp", identity),
	CONVERT("timestamp", "int", to_timestamp),
	CONVERT("timestamp", "string", to_timestamp),
	CONVERT("type", "A", to_type),
	CONVERT("uint", "uint", identity),
	CONVERT("uint", "int", to_uint),
	CONVERT("uint", "double", to_uint),
	CONVERT("uint", "string", to_uint),
};

const struct cel_library cel_conversions = CEL_LIBRARY(overloads);
