/* The functions of optional values. Their syntax is the parser's and the evaluator's. */
#include "conf/cel/standard.h"
#include "conf/cel/type.h"

static struct cel_value
none(const struct cel_call *call)
{
	return cel_none();
}

static struct cel_value
of(const struct cel_call *call)
{
	return cel_some(call->run, call->arguments[0]);
}

static bool
is_zero(struct cel_value value)
{
	switch (value.kind) {
	case CEL_NULL:
		return true;
	case CEL_BOOL:
		return !value.boolean;
	case CEL_INT:
	case CEL_UINT:
	case CEL_DURATION:
		return value.natural == 0;
	case CEL_DOUBLE:
		return value.real == 0;
	case CEL_STRING:
	case CEL_BYTES:
		return value.text.length == 0;
	case CEL_LIST:
		return value.list.count == 0;
	case CEL_MAP:
		return value.map->count == 0;
	case CEL_TIMESTAMP:
		return value.time.seconds == 0 && value.time.nanoseconds == 0;
	default:
		return false;
	}
}

static struct cel_value
of_non_zero(const struct cel_call *call)
{
	return is_zero(call->arguments[0]) ? cel_none() : of(call);
}

static struct cel_value
has_value(const struct cel_call *call)
{
	return cel_bool(call->arguments[0].optional != NULL);
}

static struct cel_value
value_of(const struct cel_call *call)
{
	const struct cel_value *value = call->arguments[0].optional;

	return value != NULL ? *value : cel_fail(call->run, "the optional has no value");
}

static struct cel_value
apply_for_optional(const struct cel_call *call)
{
	const struct cel_value value =
	    cel_apply(call, call->count - 1, call->arguments[0].optional);

	if (value.kind == CEL_OPTIONAL || value.kind == CEL_ERROR)
		return value;
	return cel_fail_type(call->run, "the argument must be an optional", value);
}

static struct cel_value
or_else(const struct cel_call *call)
{
	return call->arguments[0].optional != NULL ? call->arguments[0] : apply_for_optional(call);
}

static struct cel_value
or_value(const struct cel_call *call)
{
	const struct cel_value *value = call->arguments[0].optional;

	return value != NULL ? *value : cel_apply(call, 1, NULL);
}

static struct cel_value
map(const struct cel_call *call)
{
	const struct cel_value *value = call->arguments[0].optional;

	return value != NULL ? cel_some(call->run, cel_apply(call, 2, value)) : cel_none();
}

static struct cel_value
flat_map(const struct cel_call *call)
{
	return call->arguments[0].optional != NULL ? apply_for_optional(call) : cel_none();
}

static struct cel_value
end_of_list(const struct cel_call *call)
{
	const struct cel_value list = call->arguments[0];

	return cel_index(
	    call->run, list, cel_uint(call->variant == '$' ? list.list.count - 1 : 0), true);
}

static struct cel_value
unwrap(const struct cel_call *call)
{
	const struct cel_value list = call->arguments[0];
	struct cel_builder values = { 0 };

	if (!cel_charge(call->run, list.list.count))
		return cel_halted(call->run);
	for (size_t i = 0; i < list.list.count; i++) {
		const struct cel_value item = list.list.items[i];

		if (item.kind != CEL_OPTIONAL)
			return cel_fail_type(call->run, "each item must be an optional", item);
		if (item.optional != NULL)
			cel_add_item(call->run, &values, *item.optional);
	}
	return cel_built_list(&values);
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("optional.none() optional(A)", none),
	CEL_OVERLOAD("optional.of(A) optional(A)", of),
	CEL_OVERLOAD("optional.ofNonZeroValue(A) optional(A)", of_non_zero),
	CEL_OVERLOAD("optional.unwrap(list(optional(A))) list(A)", unwrap),
	CEL_OVERLOAD("optional(A).hasValue() bool", has_value),
	CEL_OVERLOAD("optional(A).value() A", value_of),
	CEL_OVERLOAD("optional(A).or({optional(A)}) optional(A)", or_else),
	CEL_OVERLOAD("optional(A).orValue({A}) A", or_value),
	CEL_OVERLOAD("optional(A).optMap(@A, {B}) optional(B)", map),
	CEL_OVERLOAD("optional(A).optFlatMap(@A, {optional(B)}) optional(B)", flat_map),
	CEL_OVERLOAD("list(optional(A)).unwrapOpt() list(A)", unwrap),
	CEL_OVERLOAD("list(A).first() optional(A)", end_of_list, .variant = '^'),
	CEL_OVERLOAD("list(A).last() optional(A)", end_of_list, .variant = '$'),
};

const struct cel_library cel_optionals = CEL_LIBRARY(overloads);
