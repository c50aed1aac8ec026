/* Equality and order, and maps, which are searched by the order of their keys. */
#include <math.h>
#include <stdlib.h>

#include "conf/cel/type.h"

#define ORDER(one, other) ((enum cel_order)(((one) > (other)) - ((one) < (other))))

static bool
is_whole(struct cel_value value)
{
	return value.kind == CEL_INT || value.kind == CEL_UINT;
}

static bool
is_number(struct cel_value value)
{
	return is_whole(value) || value.kind == CEL_DOUBLE;
}

static double
as_double(struct cel_value number)
{
	if (number.kind == CEL_DOUBLE)
		return number.real;
	return number.kind == CEL_INT ? (double)number.integer : (double)number.natural;
}

static enum cel_order
compare_numbers(struct cel_value one, struct cel_value other)
{
	if (!is_whole(one) || !is_whole(other)) {
		const double left = as_double(one), right = as_double(other);

		return isunordered(left, right) ? CEL_UNORDERED : ORDER(left, right);
	}
	const bool one_negative = one.kind == CEL_INT && one.integer < 0;
	const bool other_negative = other.kind == CEL_INT && other.integer < 0;
	if (one_negative != other_negative)
		return one_negative ? CEL_LESS : CEL_MORE;
	return ORDER(one.natural, other.natural);
}

static enum cel_order
compare_texts(struct cel_run *run, struct slice one, struct slice other)
{
	const size_t shared = one.length < other.length ? one.length : other.length;

	if (shared == 0 || !cel_charge_bytes(run, shared))
		return ORDER(one.length, other.length);

	const int order = memcmp(one.data, other.data, shared);
	return order != 0 ? ORDER(order, 0) : ORDER(one.length, other.length);
}

enum cel_order
cel_compare(struct cel_run *run, struct cel_value one, struct cel_value other)
{
	cel_charge(run, 1);
	if (is_number(one) && is_number(other))
		return compare_numbers(one, other);
	if (one.kind != other.kind)
		return CEL_INCOMPARABLE;
	switch (one.kind) {
	case CEL_BOOL:
		return ORDER(one.boolean, other.boolean);
	case CEL_STRING:
	case CEL_BYTES:
		return compare_texts(run, one.text, other.text);
	case CEL_DURATION:
		return ORDER(one.integer, other.integer);
	case CEL_TIMESTAMP:
		if (one.time.seconds != other.time.seconds)
			return ORDER(one.time.seconds, other.time.seconds);
		return ORDER(one.time.nanoseconds, other.time.nanoseconds);
	default:
		return CEL_INCOMPARABLE;
	}
}

static bool
equal_lists(struct cel_run *run, struct cel_value one, struct cel_value other)
{
	if (one.list.count != other.list.count)
		return false;
	for (size_t i = 0; i < one.list.count; i++) {
		if (!cel_equal(run, one.list.items[i], other.list.items[i]))
			return false;
	}
	return true;
}

static bool
equal_maps(struct cel_run *run, const struct cel_map *one, const struct cel_map *other)
{
	if (one->count != other->count)
		return false;
	for (size_t i = 0; i < one->count; i++) {
		if (!cel_equal(run, one->sorted[i]->key, other->sorted[i]->key) ||
		    !cel_equal(run, one->sorted[i]->value, other->sorted[i]->value))
			return false;
	}
	return true;
}

static bool
equal_of_one_kind(struct cel_run *run, struct cel_value one, struct cel_value other)
{
	switch (one.kind) {
	case CEL_NULL:
		return true;
	case CEL_STRING:
	case CEL_BYTES:
	case CEL_TYPE:
		return one.text.length == other.text.length &&
		    compare_texts(run, one.text, other.text) == CEL_SAME;
	case CEL_LIST:
		return equal_lists(run, one, other);
	case CEL_MAP:
		return equal_maps(run, one.map, other.map);
	case CEL_OPTIONAL:
		if (one.optional == NULL || other.optional == NULL)
			return one.optional == other.optional;
		return cel_equal(run, *one.optional, *other.optional);
	case CEL_OBJECT:
		if (one.object.class != other.object.class)
			return false;
		if (one.object.class->equal == NULL)
			return one.object.data == other.object.data;
		return one.object.class->equal(run, one.object.data, other.object.data);
	default:
		return cel_compare(run, one, other) == CEL_SAME;
	}
}

bool
cel_equal(struct cel_run *run, struct cel_value one, struct cel_value other)
{
	if (!cel_charge(run, 1))
		return false;
	if (is_number(one) && is_number(other))
		return compare_numbers(one, other) == CEL_SAME;
	if (one.kind != other.kind || !cel_enter(run))
		return false;

	const bool equal = equal_of_one_kind(run, one, other);
	cel_leave(run);
	return equal;
}

/* Bools come first, then numbers, then strings. */
static enum cel_order
compare_keys(struct cel_run *run, struct cel_value one, struct cel_value other)
{
	const enum cel_order order = cel_compare(run, one, other);

	return order != CEL_INCOMPARABLE ? order : ORDER(one.kind, other.kind);
}

static int
compare_entries(const void *one, const void *other, void *run)
{
	const struct cel_entry *const *left = one, *const *right = other;

	return compare_keys(run, (*left)->key, (*right)->key);
}

struct cel_value
cel_map(struct cel_run *run, const struct cel_entry *entries, size_t count)
{
	struct cel_map *map = cel_allocate(run, 1, sizeof(*map));
	const struct cel_entry **sorted = cel_allocate(run, count, sizeof(struct cel_entry *));

	if (map == NULL || sorted == NULL)
		return cel_halted(run);
	for (size_t i = 0; i < count; i++) {
		if (!cel_kind_is_key(entries[i].key.kind))
			return cel_fail_type(run, CEL_BAD_KEY, entries[i].key);
		sorted[i] = &entries[i];
	}
	qsort_r(sorted, count, sizeof(struct cel_entry *), compare_entries, run);
	for (size_t i = 1; i < count; i++) {
		if (compare_keys(run, sorted[i - 1]->key, sorted[i]->key) == CEL_SAME)
			return cel_fail_with(run, "a map repeats the key", sorted[i]->key);
	}
	*map = (struct cel_map){ entries, count, sorted };
	return run->halted == NULL ? CEL_VALUE(CEL_MAP, .map = map) : cel_halted(run);
}

struct cel_value
cel_exact_whole(struct cel_value value)
{
	if (value.kind != CEL_DOUBLE)
		return value;
	if (value.real >= -CEL_INT_END && value.real < CEL_INT_END)
		return (double)(int64_t)value.real == value.real ? cel_int((int64_t)value.real)
		                                                 : value;
	return value.real > 0 && value.real < CEL_UINT_END ? cel_uint((uint64_t)value.real) : value;
}

const struct cel_value *
cel_find(struct cel_run *run, const struct cel_map *map, struct cel_value key)
{
	size_t low = 0, high = map->count;

	key = cel_exact_whole(key);
	if (!cel_kind_is_key(key.kind))
		return NULL;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		const enum cel_order order = compare_keys(run, key, map->sorted[middle]->key);

		if (order == CEL_SAME)
			return &map->sorted[middle]->value;
		if (order == CEL_LESS)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}
