/* Arithmetic, negation, equality and order. */
#include "conf/cel/standard.h"
#include "conf/cel/type.h"

#define ORDER_BIT(order) (1 << ((order)-CEL_LESS))

/* Of +, - or *, in the type of the result. */
#define OVERFLOWS(symbol, left, right, result) \
	(((symbol) == '+' && __builtin_add_overflow(left, right, result)) || \
	    ((symbol) == '-' && __builtin_sub_overflow(left, right, result)) || \
	    ((symbol) == '*' && __builtin_mul_overflow(left, right, result)))

static struct cel_value
overflow(const struct cel_call *call)
{
	const enum cel_kind kind = call->arguments[0].kind;

	return cel_fail(
	    call->run, "%s overflow", kind == CEL_DURATION ? "duration" : cel_kind_name(kind));
}

static struct cel_value
calculate_whole(const struct cel_call *call)
{
	const struct cel_value left = call->arguments[0], right = call->arguments[1];
	struct cel_value result = left;

	if (left.kind == CEL_UINT
	        ? OVERFLOWS(call->variant, left.natural, right.natural, &result.natural)
	        : OVERFLOWS(call->variant, left.integer, right.integer, &result.integer))
		return overflow(call);
	return result;
}

static struct cel_value
divide_whole(const struct cel_call *call)
{
	const struct cel_value left = call->arguments[0], right = call->arguments[1];
	const bool quotient = call->variant == '/';

	if (right.natural == 0)
		return cel_fail(call->run, "%s by zero", quotient ? "division" : "modulus");
	if (left.kind == CEL_UINT)
		return cel_uint(
		    quotient ? left.natural / right.natural : left.natural % right.natural);
	if (left.integer == INT64_MIN && right.integer == -1)
		return overflow(call);
	return cel_int(quotient ? left.integer / right.integer : left.integer % right.integer);
}

static struct cel_value
calculate_double(const struct cel_call *call)
{
	const double left = call->arguments[0].real, right = call->arguments[1].real;

	if (call->variant == '+')
		return cel_double(left + right);
	if (call->variant == '-')
		return cel_double(left - right);
	return cel_double(call->variant == '*' ? left * right : left / right);
}

static struct cel_value
negate(const struct cel_call *call)
{
	const struct cel_value value = call->arguments[0];

	if (value.kind == CEL_BOOL)
		return cel_bool(!value.boolean);
	if (value.kind == CEL_DOUBLE)
		return cel_double(-value.real);
	if (value.integer == INT64_MIN)
		return overflow(call);
	return cel_int(-value.integer);
}

static struct cel_value
test_equality(const struct cel_call *call)
{
	return cel_bool(
	    cel_equal(call->run, call->arguments[0], call->arguments[1]) == (call->variant == '='));
}

/* The variant has a bit for each order that makes it true. */
static struct cel_value
test_order(const struct cel_call *call)
{
	const enum cel_order order = cel_compare(call->run, call->arguments[0], call->arguments[1]);

	return cel_bool((call->variant & ORDER_BIT(order)) != 0);
}

#define ARITHMETIC(symbol, type, function) \
	CEL_OVERLOAD("_" symbol "_(" type ", " type ") " type, function, .variant = (symbol)[0])
#define WHOLE(symbol, function) \
	ARITHMETIC(symbol, "int", function), ARITHMETIC(symbol, "uint", function)
#define NUMERIC(symbol, function) \
	WHOLE(symbol, function), ARITHMETIC(symbol, "double", calculate_double)
#define RELATION(symbol, types, orders) \
	CEL_OVERLOAD("_" symbol "_(" types ") bool", test_order, .variant = (orders))
#define ORDERED(types) \
	RELATION("<", types, ORDER_BIT(CEL_LESS)), RELATION(">", types, ORDER_BIT(CEL_MORE)), \
	    RELATION("<=", types, ORDER_BIT(CEL_LESS) | ORDER_BIT(CEL_SAME)), \
	    RELATION(">=", types, ORDER_BIT(CEL_MORE) | ORDER_BIT(CEL_SAME))

static const struct cel_overload overloads[] = {
	NUMERIC("+", calculate_whole),
	NUMERIC("-", calculate_whole),
	NUMERIC("*", calculate_whole),
	NUMERIC("/", divide_whole),
	WHOLE("%", divide_whole),
	ARITHMETIC("+", "duration", calculate_whole),
	ARITHMETIC("-", "duration", calculate_whole),
	CEL_OVERLOAD("-_(int) int", negate),
	CEL_OVERLOAD("-_(double) double", negate),
	CEL_OVERLOAD("!_(bool) bool", negate),
	CEL_OVERLOAD("_==_(A, A) bool", test_equality, .variant = '='),
	CEL_OVERLOAD("_!=_(A, A) bool", test_equality, .variant = '!'),
	ORDERED("int, int"),
	ORDERED("uint, uint"),
	ORDERED("double, double"),
	ORDERED("string, string"),
	ORDERED("bytes, bytes"),
	ORDERED("bool, bool"),
	ORDERED("timestamp, timestamp"),
	ORDERED("duration, duration"),
	ORDERED("int, uint"),
	ORDERED("int, double"),
	ORDERED("uint, int"),
	ORDERED("uint, double"),
	ORDERED("double, int"),
	ORDERED("double, uint"),
};

const struct cel_library cel_operators = CEL_LIBRARY(overloads);
