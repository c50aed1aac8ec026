/* The functions that are named for types. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/cel/standard.h"
#include "conf/cel/type.h"

#define NUMBER_SIZE 32
#define FORMAT_COST 10

static struct cel_value
refuse(struct cel_run *run, struct cel_value value, enum cel_kind kind)
{
	return cel_fail(run, "cannot convert %s to %s", cel_type_of(value), cel_kind_name(kind));
}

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
		return refuse(run, value, CEL_STRING);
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
parse_double(struct cel_run *run, struct slice source)
{
	char *text = cel_allocate(run, source.length + 1, 1), *end;

	if (text == NULL || !cel_charge(run, source.length))
		return cel_halted(run);
	if (source.length > 0 && !isspace((uint8_t)source.data[0])) {
		memcpy(text, source.data, source.length);
		errno = 0;

		const double real = strtod(text, &end);
		if (end == text + source.length && end[-1] != ')' &&
		    !(errno == ERANGE && isinf(real)))
			return cel_double(real);
	}
	return cel_fail_with(run, "not a double:", cel_string(source));
}

static struct cel_value
parse_bool(struct cel_run *run, struct slice text)
{
	static const char *const words[] = { "0", "1", "f", "t", "F", "T", "false", "true", "False",
		"True", "FALSE", "TRUE" };

	for (size_t i = 0; i < COUNT(words); i++) {
		if (slice_equal(text, slice_of(words[i])))
			return cel_bool(i % 2 == 1);
	}
	return cel_fail_with(run, "not a bool:", cel_string(text));
}

static struct cel_value
from_string(struct cel_run *run, struct cel_value value, enum cel_kind kind)
{
	switch (kind) {
	case CEL_BOOL:
		return parse_bool(run, value.text);
	case CEL_INT:
	case CEL_UINT:
		return parse_whole(run, value.text, kind);
	case CEL_DOUBLE:
		return parse_double(run, value.text);
	case CEL_BYTES:
		return cel_bytes(value.text);
	case CEL_TIMESTAMP:
		return cel_parse_timestamp(run, value.text);
	case CEL_DURATION:
		return cel_parse_duration(run, value.text);
	default:
		return refuse(run, value, kind);
	}
}

static struct cel_value
from_number(struct cel_run *run, struct cel_value value, enum cel_kind kind)
{
	const bool real = value.kind == CEL_DOUBLE;

	if (kind == CEL_DOUBLE)
		return cel_double(
		    value.kind == CEL_INT ? (double)value.integer : (double)value.natural);
	if (kind == CEL_TIMESTAMP && value.kind == CEL_INT)
		return cel_timestamp(run, value.integer, 0);
	if (kind != CEL_INT && kind != CEL_UINT)
		return refuse(run, value, kind);
	if (!real && value.integer >= 0)
		return CEL_VALUE(kind, .integer = value.integer);
	if (real && kind == CEL_INT && value.real > -CEL_INT_END && value.real < CEL_INT_END)
		return cel_int((int64_t)value.real);
	if (real && kind == CEL_UINT && value.real >= 0 && value.real < CEL_UINT_END)
		return cel_uint((uint64_t)value.real);
	return cel_fail_with(
	    run, kind == CEL_INT ? "out of range for an int:" : "out of range for a uint:", value);
}

struct cel_value
cel_convert(struct cel_run *run, struct cel_value value, enum cel_kind kind)
{
	if (value.kind == kind || value.kind == CEL_ERROR || kind == CEL_DYN)
		return value;
	if (kind == CEL_STRING)
		return cel_to_string(run, value);
	if (value.kind == CEL_STRING)
		return from_string(run, value, kind);
	if (value.kind == CEL_INT || value.kind == CEL_UINT || value.kind == CEL_DOUBLE)
		return from_number(run, value, kind);
	if (kind == CEL_INT && value.kind == CEL_TIMESTAMP)
		return cel_int(value.time.seconds);
	if (kind == CEL_INT && value.kind == CEL_DURATION)
		return cel_int(value.integer);
	return refuse(run, value, kind);
}

static struct cel_value
convert(const struct cel_call *call)
{
	return cel_convert(call->run, call->arguments[0], (enum cel_kind)call->variant);
}

static struct cel_value
type_of(const struct cel_call *call)
{
	return CEL_VALUE(CEL_TYPE, .text = slice_of(cel_type_of(call->arguments[0])));
}

#define CONVERT(to, from, kind) CEL_OVERLOAD(to "(" from ") " to, convert, .variant = (kind))

static const struct cel_overload overloads[] = {
	CONVERT("bool", "bool", CEL_BOOL),
	CONVERT("bool", "string", CEL_BOOL),
	CONVERT("bytes", "bytes", CEL_BYTES),
	CONVERT("bytes", "string", CEL_BYTES),
	CONVERT("double", "double", CEL_DOUBLE),
	CONVERT("double", "int", CEL_DOUBLE),
	CONVERT("double", "uint", CEL_DOUBLE),
	CONVERT("double", "string", CEL_DOUBLE),
	CONVERT("duration", "duration", CEL_DURATION),
	CONVERT("duration", "string", CEL_DURATION),
	CONVERT("dyn", "A", CEL_DYN),
	CONVERT("int", "int", CEL_INT),
	CONVERT("int", "uint", CEL_INT),
	CONVERT("int", "double", CEL_INT),
	CONVERT("int", "string", CEL_INT),
	CONVERT("int", "timestamp", CEL_INT),
	CONVERT("int", "duration", CEL_INT),
	CONVERT("string", "string", CEL_STRING),
	CONVERT("string", "bool", CEL_STRING),
	CONVERT("string", "int", CEL_STRING),
	CONVERT("string", "uint", CEL_STRING),
	CONVERT("string", "double", CEL_STRING),
	CONVERT("string", "bytes", CEL_STRING),
	CONVERT("string", "timestamp", CEL_STRING),
	CONVERT("string", "duration", CEL_STRING),
	CONVERT("timestamp", "timestamp", CEL_TIMESTAMP),
	CONVERT("timestamp", "int", CEL_TIMESTAMP),
	CONVERT("timestamp", "string", CEL_TIMESTAMP),
	CONVERT("uint", "uint", CEL_UINT),
	CONVERT("uint", "int", CEL_UINT),
	CONVERT("uint", "double", CEL_UINT),
	CONVERT("uint", "string", CEL_UINT),
	CEL_OVERLOAD("type(A) type", type_of),
};

const struct cel_library cel_conversions = CEL_LIBRARY(overloads);
