/* The functions named "math.". */
#include <math.h>

#include "conf/cel/ext/internal.h"

enum {
	CEILING,
	FLOOR,
	ROUND,
	TRUNCATE
};
enum {
	IS_NAN,
	IS_INFINITE,
	IS_FINITE
};
enum {
	AND,
	OR,
	XOR,
	NOT
};
enum {
	LEFT,
	RIGHT
};

/* Of the arguments, or of a lone list. The variant is how a better number stands to a worse. */
static struct cel_value
extreme(const struct cel_call *call)
{
	struct cel_value list = cel_list(call->arguments, call->count);

	if (call->count == 1 && call->arguments[0].kind == CEL_LIST)
		list = call->arguments[0];
	if (list.list.count == 0)
		return cel_fail(call->run, "an empty list has no least or greatest number");
	struct cel_value best = list.list.items[0];

	for (size_t i = 0; i < list.list.count && call->run->halted == NULL; i++) {
		const struct cel_value item = list.list.items[i];

		if (item.kind != CEL_INT && item.kind != CEL_UINT && item.kind != CEL_DOUBLE)
			return cel_no_overload(call);
		const enum cel_order order = i > 0 ? cel_compare(call->run, item, best) : CEL_SAME;

		if (order == CEL_UNORDERED)
			return cel_fail(call->run, "NaN has no order");
		if (order == call->variant)
			best = item;
	}
	return best;
}

static struct cel_value
to_whole(const struct cel_call *call)
{
	static double (*const ways[])(
	    double) = { [CEILING] = ceil, [FLOOR] = floor, [ROUND] = round, [TRUNCATE] = trunc };

	return cel_double(ways[call->variant](call->arguments[0].real));
}

static struct cel_value
classify(const struct cel_call *call)
{
	const double number = call->arguments[0].real;

	if (isfinite(number))
		return cel_bool(call->variant == IS_FINITE);
	return cel_bool(call->variant == (isnan(number) ? IS_NAN : IS_INFINITE));
}

static struct cel_value
absolute(const struct cel_call *call)
{
	const struct cel_value number = call->arguments[0];

	if (number.kind == CEL_DOUBLE)
		return cel_double(fabs(number.real));
	if (number.kind == CEL_UINT || number.integer >= 0)
		return number;
	if (number.integer == INT64_MIN)
		return cel_fail(call->run, "the absolute value overflows");
	return cel_int(-number.integer);
}

static struct cel_value
sign(const struct cel_call *call)
{
	const struct cel_value number = call->arguments[0];

	if (number.kind == CEL_UINT)
		return cel_uint(number.natural > 0);
	if (number.kind == CEL_INT)
		return cel_int((number.integer > 0) - (number.integer < 0));
	return isnan(number.real) ? number : cel_double((number.real > 0) - (number.real < 0));
}

static struct cel_value
square_root(const struct cel_call *call)
{
	const struct cel_value number = call->arguments[0];

	if (number.kind == CEL_DOUBLE)
		return cel_double(sqrt(number.real));
	return cel_double(
	    sqrt(number.kind == CEL_INT ? (double)number.integer : (double)number.natural));
}

/* An int's bits are read as a uint's, here and below. */
static struct cel_value
combine_bits(const struct cel_call *call)
{
	struct cel_value result = call->arguments[0];
	const uint64_t other = call->variant == NOT ? UINT64_MAX : call->arguments[1].natural;

	if (call->variant == AND)
		result.natural &= other;
	else if (call->variant == OR)
		result.natural |= other;
	else
		result.natural ^= other;
	return result;
}

static struct cel_value
shift(const struct cel_call *call)
{
	struct cel_value result = call->arguments[0];
	const int64_t places = call->arguments[1].integer;

	if (places < 0)
		return cel_fail(call->run, "a shift cannot be negative");
	if (places >= 64)
		result.natural = 0;
	else if (call->variant == LEFT)
		result.natural <<= places;
	else
		result.natural >>= places;
	return result;
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("math.least(dyn...) dyn", extreme, .variant = CEL_LESS),
	CEL_OVERLOAD("math.greatest(dyn...) dyn", extreme, .variant = CEL_MORE),
	CEL_OVERLOAD("math.ceil(double) double", to_whole, .variant = CEILING),
	CEL_OVERLOAD("math.floor(double) double", to_whole, .variant = FLOOR),
	CEL_OVERLOAD("math.round(double) double", to_whole, .variant = ROUND),
	CEL_OVERLOAD("math.trunc(double) double", to_whole, .variant = TRUNCATE),
	CEL_OVERLOAD("math.isNaN(double) bool", classify, .variant = IS_NAN),
	CEL_OVERLOAD("math.isInf(double) bool", classify, .variant = IS_INFINITE),
	CEL_OVERLOAD("math.isFinite(double) bool", classify, .variant = IS_FINITE),
	CEL_OVERLOAD("math.abs(int) int", absolute),
	CEL_OVERLOAD("math.abs(uint) uint", absolute),
	CEL_OVERLOAD("math.abs(double) double", absolute),
	CEL_OVERLOAD("math.sign(int) int", sign),
	CEL_OVERLOAD("math.sign(uint) uint", sign),
	CEL_OVERLOAD("math.sign(double) double", sign),
	CEL_OVERLOAD("math.sqrt(int) double", square_root),
	CEL_OVERLOAD("math.sqrt(uint) double", square_root),
	CEL_OVERLOAD("math.sqrt(double) double", square_root),
	CEL_OVERLOAD("math.bitAnd(int, int) int", combine_bits, .variant = AND),
	CEL_OVERLOAD("math.bitAnd(uint, uint) uint", combine_bits, .variant = AND),
	CEL_OVERLOAD("math.bitOr(int, int) int", combine_bits, .variant = OR),
	CEL_OVERLOAD("math.bitOr(uint, uint) uint", combine_bits, .variant = OR),
	CEL_OVERLOAD("math.bitXor(int, int) int", combine_bits, .variant = XOR),
	CEL_OVERLOAD("math.bitXor(uint, uint) uint", combine_bits, .variant = XOR),
	CEL_OVERLOAD("math.bitNot(int) int", combine_bits, .variant = NOT),
	CEL_OVERLOAD("math.bitNot(uint) uint", combine_bits, .variant = NOT),
	CEL_OVERLOAD("math.bitShiftLeft(int, int) int", shift, .variant = LEFT),
	CEL_OVERLOAD("math.bitShiftLeft(uint, int) uint", shift, .variant = LEFT),
	CEL_OVERLOAD("math.bitShiftRight(int, int) int", shift, .variant = RIGHT),
	CEL_OVERLOAD("math.bitShiftRight(uint, int) uint", shift, .variant = RIGHT),
};

const struct cel_library cel_math_library = { LIBRARY(overloads) };
