/* Kubernetes quantities, such as 500m and 1.5Gi. They are exact, to nine decimal places. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/cel/ext/internal.h"

#define TEXT_MAX 128 /* bytes */
#define PLACES 9
#define WIDTH (PLACES + 100)
#define PRINTED_SIZE (WIDTH + 3)
#define COST 20 /* of one pass over the digits */

enum {
	ADD,
	SUBTRACT
};
enum {
	IS_INTEGER,
	AS_INTEGER
};

struct quantity {
	int8_t sign;           /* -1, 0 or 1 */
	uint8_t digits[WIDTH]; /* decimal, the least significant first */
};

/* A number as it is read: its digits, by a power of ten and a power of 1024. */
struct reading {
	uint8_t digits[TEXT_MAX + 20];
	long exponent;
	size_t binary;
};

static int
compare_sizes(const struct quantity *one, const struct quantity *other)
{
	for (size_t i = WIDTH; i-- > 0;) {
		if (one->digits[i] != other->digits[i])
			return one->digits[i] - other->digits[i];
	}
	return 0;
}

/* Returns false if the sum is too large. */
static bool
add(struct quantity *total, const struct quantity *other)
{
	const int order = compare_sizes(total, other), way = total->sign * other->sign;
	const struct quantity smaller = order < 0 ? *total : *other;
	int carry = 0;

	if (order < 0)
		*total = *other;
	for (size_t i = 0; i < WIDTH; i++) {
		const int digit = total->digits[i] + way * smaller.digits[i] + carry;

		carry = (digit > 9) - (digit < 0);
		total->digits[i] = (uint8_t)(digit - 10 * carry);
	}
	if (order == 0 && way < 0)
		total->sign = 0;
	return carry == 0;
}

static struct quantity
from_integer(int64_t integer)
{
	struct quantity quantity = { .sign = (int8_t)((integer > 0) - (integer < 0)) };

	for (size_t i = PLACES; integer != 0; integer /= 10)
		quantity.digits[i++] = (uint8_t)llabs(integer % 10);
	return quantity;
}

static bool
read_suffix(struct slice suffix, struct reading *reading)
{
	static const char decimal[] = "num kMGTPE", binary[] = "KMGTPE";

	if (suffix.length == 0)
		return true;
	if (suffix.length == 1 && cel_span(suffix, "numkMGTPE") == 1) {
		reading->exponent += 3 * (strchr(decimal, suffix.data[0]) - decimal) - 9;
		return true;
	}
	if (suffix.length == 2 && cel_span(suffix, binary) == 1 && suffix.data[1] == 'i') {
		reading->binary = (size_t)(strchr(binary, suffix.data[0]) - binary) + 1;
		return true;
	}
	if (!cel_skip(&suffix, 'e') && !cel_skip(&suffix, 'E'))
		return false;
	const bool negative = !cel_skip(&suffix, '+') && cel_skip(&suffix, '-');
	long power = 0;

	if (suffix.length == 0 || cel_span(suffix, DIGITS) < suffix.length)
		return false;
	for (size_t i = 0; i < suffix.length && power < 10000; i++)
		power = power * 10 + (suffix.data[i] - '0');
	reading->exponent += negative ? -power : power;
	return true;
}

static bool
read_number(struct slice text, struct reading *reading)
{
	const struct slice whole = { text.data, cel_span(text, DIGITS) };
	struct slice rest = slice_after(text, whole.length);
	const size_t places = cel_skip(&rest, '.') ? cel_span(rest, DIGITS) : 0;

	for (size_t i = 0; i < places; i++)
		reading->digits[i] = (uint8_t)(rest.data[places - 1 - i] - '0');
	for (size_t i = 0; i < whole.length; i++)
		reading->digits[places + i] = (uint8_t)(whole.data[whole.length - 1 - i] - '0');
	reading->exponent = -(long)places;
	if (whole.length + places == 0 || !read_suffix(slice_after(rest, places), reading))
		return false;
	for (size_t power = 0; power < reading->binary; power++) {
		for (size_t i = 0, carry = 0; i < sizeof(reading->digits); i++, carry /= 10) {
			carry += (size_t)reading->digits[i] * 1024;
			reading->digits[i] = (uint8_t)(carry % 10);
		}
	}
	return true;
}

/* As Kubernetes does, it rounds away from zero, and caps a binary quantity at the largest int. */
static const char *
parse(struct slice text, struct quantity *quantity)
{
	static const char too_large[] = "it has over 100 digits";
	const struct quantity cap = from_integer(INT64_MAX);
	const bool negative = !cel_skip(&text, '+') && cel_skip(&text, '-');
	struct quantity rounding = { 0 };
	struct reading reading = { 0 };

	*quantity = (struct quantity){ 0 };
	if (text.length > TEXT_MAX)
		return "it is over 128 bytes long";
	if (!read_number(text, &reading))
		return "write a number, with an optional suffix such as m, k, Gi or e3";
	for (size_t i = 0; i < sizeof(reading.digits); i++) {
		const long place = (long)i + reading.exponent + PLACES;

		if (reading.digits[i] == 0)
			continue;
		if (place >= WIDTH)
			return too_large;
		if (place < 0) {
			rounding = (struct quantity){ .sign = 1, .digits = { 1 } };
		} else {
			quantity->sign = 1;
			quantity->digits[place] = reading.digits[i];
		}
	}
	if (!add(quantity, &rounding))
		return too_large;
	if (reading.binary > 0 && compare_sizes(quantity, &cap) > 0)
		*quantity = cap;
	quantity->sign = (int8_t)(negative ? -quantity->sign : quantity->sign);
	return NULL;
}

/* In plain decimal, with no needless zero or point. Returns text. */
static const char *
print(const struct quantity *quantity, char text[PRINTED_SIZE])
{
	size_t high = WIDTH - 1, low = 0, length = 0;

	while (high > PLACES && quantity->digits[high] == 0)
		high--;
	while (low < PLACES && quantity->digits[low] == 0)
		low++;
	if (quantity->sign < 0)
		text[length++] = '-';
	for (size_t i = high + 1; i-- > low;) {
		if (i == PLACES - 1)
			text[length++] = '.';
		text[length++] = (char)('0' + quantity->digits[i]);
	}
	text[length] = '\0';
	return text;
}

static bool
equal(struct cel_run *run, const void *one, const void *other)
{
	return memcmp(one, other, sizeof(struct quantity)) == 0;
}

static struct cel_value
show(struct cel_run *run, const void *data)
{
	char text[PRINTED_SIZE];

	return cel_copy_string(run, slice_of(print(data, text)));
}

static const struct cel_class class = {
	.name = "kubernetes.Quantity", .equal = equal, .show = show
};

static struct cel_value
make(const struct cel_call *call)
{
	struct quantity quantity;
	const char *fault = parse(call->arguments[0].text, &quantity);

	cel_charge(call->run, (uint64_t)5 * COST);
	if (fault != NULL || call->variant == PARSE_TEST)
		return cel_refusal(call, "a quantity", fault);
	return cel_new_object(call->run, &class, &quantity, sizeof(quantity));
}

static struct quantity
operand(const struct cel_call *call, size_t argument)
{
	const struct cel_value value = call->arguments[argument];

	cel_charge(call->run, COST);
	if (value.kind == CEL_INT)
		return from_integer(value.integer);
	return *(const struct quantity *)value.object.data;
}

static struct cel_value
sign(const struct cel_call *call)
{
	return cel_int(operand(call, 0).sign);
}

static struct cel_value
to_integer(const struct cel_call *call)
{
	const struct quantity quantity = operand(call, 0);
	char text[PRINTED_SIZE];
	const int64_t integer = strtoimax(print(&quantity, text), NULL, 10);
	const struct quantity again = from_integer(integer);
	const bool exact = equal(call->run, &quantity, &again);

	if (call->variant == IS_INTEGER)
		return cel_bool(exact);
	if (!exact)
		return cel_fail(call->run, "the quantity %s is not an int", text);
	return cel_int(integer);
}

static struct cel_value
to_double(const struct cel_call *call)
{
	const struct quantity quantity = operand(call, 0);
	char text[PRINTED_SIZE];

	return cel_double(strtod(print(&quantity, text), NULL));
}

static struct cel_value
calculate(const struct cel_call *call)
{
	struct quantity total = operand(call, 0), other = operand(call, 1);

	if (call->variant == SUBTRACT)
		other.sign = (int8_t)-other.sign;
	if (!add(&total, &other))
		return cel_fail(call->run, "the quantity would have over 100 digits");
	return cel_new_object(call->run, &class, &total, sizeof(total));
}

static struct cel_value
compare(const struct cel_call *call)
{
	const struct quantity one = operand(call, 0), other = operand(call, 1);

	if (one.sign != other.sign)
		return cel_ordering(call, one.sign - other.sign);
	return cel_ordering(call, one.sign * compare_sizes(&one, &other));
}

#define QUANTITY "kubernetes.Quantity"

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("quantity(string) " QUANTITY, make),
	CEL_OVERLOAD("isQuantity(string) bool", make, .variant = PARSE_TEST),
	CEL_OVERLOAD("sign(" QUANTITY ") int", sign),
	CEL_OVERLOAD(QUANTITY ".sign() int", sign),
	CEL_OVERLOAD(QUANTITY ".isInteger() bool", to_integer, .variant = IS_INTEGER),
	CEL_OVERLOAD(QUANTITY ".asInteger() int", to_integer, .variant = AS_INTEGER),
	CEL_OVERLOAD(QUANTITY ".asApproximateFloat() double", to_double),
	CEL_OVERLOAD(QUANTITY ".add(" QUANTITY ") " QUANTITY, calculate, .variant = ADD),
	CEL_OVERLOAD(QUANTITY ".add(int) " QUANTITY, calculate, .variant = ADD),
	CEL_OVERLOAD(QUANTITY ".sub(" QUANTITY ") " QUANTITY, calculate, .variant = SUBTRACT),
	CEL_OVERLOAD(QUANTITY ".sub(int) " QUANTITY, calculate, .variant = SUBTRACT),
	CEL_OVERLOAD(QUANTITY ".compareTo(" QUANTITY ") int", compare, .variant = ORDER_COMPARE),
	CEL_OVERLOAD(QUANTITY ".isLessThan(" QUANTITY ") bool", compare, .variant = ORDER_IS_LESS),
	CEL_OVERLOAD(
	    QUANTITY ".isGreaterThan(" QUANTITY ") bool", compare, .variant = ORDER_IS_GREATER),
};

static const struct cel_class *const classes[] = { &class };

const struct cel_library cel_quantity_library = { LIBRARY(overloads), CLASSES(classes) };
