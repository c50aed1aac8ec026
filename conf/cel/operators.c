/* Arithmetic, negation, equality and order. */
#include "conf/cel/standard.h"

#define ORDER_BIT(order) (1 << ((order)-CEL_LESS))

static struct cel_value
by_zero(const struct cel_call *call)
{
	return cel_fail(call->run, "%s by zero", call->variant == '/' ? "division" : "modulus");
}

static struct cel_value
calculate_int(const struct cel_call *call)
{
	const int64_t left = call->arguments[0].integer, right = call->arguments[1].integer;
	int64_t result = 0;
	bool overflow;

	if (call->variant == '+')
		overflow = __builtin_add_overflow(left, right, &result);
	else if (call->variant == '-')
		overflow = __builtin_sub_overflow(left, right, &result);
	else if (call->variant == '*')
		overflow = __builtin_mul_overflow(left, right, &result);
	else if (right == 0)
		return by_zero(call);
	else if (left == INT64_MIN && right == -1)
		overflow = true;
	else
		return cel_int(call->variant == '/' ? left / right : left % right);
	if (overflow)
		return cel_fail(call->run, "%s overflow",
		    call->arguments[0].kind == CEL_INT ? "int" : "duration");
	return CEL_VALUE(call->arguments[0].kind, .integer = result);
}

static struct cel_value
calculate_uint(const struct cel_call *call)
{
	const uint64_t left = call->arguments[0].natural, right = call->arguments[1].natural;
	uint64_t result;
	bool overflow;

	if (call->variant == '+')
		overflow = __builtin_add_overflow(left, right, &result);
	else if (call->variant == '-')
		overflow = __builtin_sub_overflow(left, right, &result);
	else if (call->variant == '*')
		overflow = __builtin_mul_overflow(left, right, &result);
	else if (right == 0)
		return by_zero(call);
	else
		return cel_uint(call->variant == '/' ? left / right : left % right);
	return overflow ? cel_fail(call->run, "uint overflow") : cel_uint(result);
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
		return cel_fail(call->run, "int overflow");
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
#define WHOLE(symbol) \
	ARITHMETIC(symbol, "int", calculate_int), ARITHMETIC(symbol, "uint", calculate_uint)
#define NUMERIC(symbol) WHOLE(symbol), ARITHMETIC(symbol, "double", calculate_double)
#define RELATION(symbol, types, orders) \
	CEL_OVERLOAD("_" symbol "_(" types ") bool", test_order, .variant = (orders))
#define ORDERED(types) \
	RELATION("<", types, ORDER_BIT(CEL_LESS)), RELATION(">", types, ORDER_BIT(CEL_MORE)), \
	    RELATION("<=", types, ORDER_BIT(CEL_LESS) | ORDER_BIT(CEL_SAME)), \
	    RELATION(">=", types, ORDER_BIT(CEL_MORE) | ORDER_BIT(CEL_SAME))

static const struct cel_overload overloads[] = {
	NUMERIC("+"),
	NUMERIC("-"),
	NUMERIC("*"),
	NUMERIC("/"),
	WHOLE("%"),
	ARITHMETIC("+", "duration", calculate_int),
	ARITHMETIC("-", "duration", calculate_int),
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
