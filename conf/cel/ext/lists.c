/* Lists, and lists taken as sets. */
#include <inttypes.h>

#include "conf/cel/ext/internal.h"

enum {
	FIRST,
	LAST
};

static struct cel_value
slice_list(const struct cel_call *call)
{
	const struct cel_value list = call->arguments[0];
	const int64_t start = call->arguments[1].integer, end = call->arguments[2].integer;

	if (start < 0 || start > end || (uint64_t)end > list.list.count)
		return cel_fail(call->run,
		    "a list of %zu has no slice from %" PRId64 " to %" PRId64, list.list.count,
		    start, end);
	return cel_list(start == end ? NULL : list.list.items + start, (size_t)(end - start));
}

static bool
add_flattened(struct cel_run *run, struct cel_builder *flat, struct cel_value list, int64_t depth)
{
	if (!cel_charge(run, list.list.count) || !cel_enter(run))
		return false;
	bool added = true;

	for (size_t i = 0; i < list.list.count && added; i++) {
		const struct cel_value item = list.list.items[i];

		if (item.kind == CEL_LIST && depth > 0)
			added = add_flattened(run, flat, item, depth - 1);
		else
			added = cel_add_item(run, flat, item);
	}
	cel_leave(run);
	return added;
}

static struct cel_value
flatten(const struct cel_call *call)
{
	const int64_t depth = call->count > 1 ? call->arguments[1].integer : 1;
	struct cel_builder flat = { 0 };

	if (depth < 0)
		return cel_fail(call->run, "flatten takes no negative depth");
	add_flattened(call->run, &flat, call->arguments[0], depth);
	return cel_built_list(&flat);
}

static struct cel_value
distinct(const struct cel_call *call)
{
	const struct cel_index index = cel_index_of(call->run, call->arguments[0]);
	struct cel_builder kept = { 0 };

	for (size_t i = 0; i < index.count && call->run->halted == NULL; i++) {
		if (cel_index_find(call->run, &index, index.items[i]) >= i)
			cel_add_item(call->run, &kept, index.items[i]);
	}
	return cel_built_list(&kept);
}

static struct cel_value
range(const struct cel_call *call)
{
	const int64_t count = call->arguments[0].integer;

	if (count < 0)
		return cel_fail(call->run, "lists.range takes no negative size");
	struct cel_value *items = cel_allocate(call->run, (size_t)count, sizeof(*items));

	for (int64_t i = 0; items != NULL && i < count; i++)
		items[i] = cel_int(i);
	return cel_list(items, (size_t)count);
}

static struct cel_value
reverse(const struct cel_call *call)
{
	const size_t count = call->arguments[0].list.count;
	struct cel_value *items = cel_allocate(call->run, count, sizeof(*items));

	for (size_t i = 0; items != NULL && i < count; i++)
		items[i] = call->arguments[0].list.items[count - 1 - i];
	return cel_list(items, count);
}

static struct cel_value
no_order(struct cel_run *run)
{
	return cel_fail(
	    run, "only values of one type that has an order, and no NaN, can be sorted");
}

static struct cel_value
sort_by_keys(struct cel_run *run, struct cel_value list, struct cel_value keys)
{
	if (list.list.count == 0)
		return list;
	const struct cel_index index = cel_index_of(run, keys);

	if (index.order == NULL)
		return no_order(run);
	struct cel_value *items = cel_allocate(run, index.count, sizeof(*items));

	for (size_t i = 0; items != NULL && i < index.count; i++)
		items[i] = list.list.items[index.order[i]];
	return cel_list(items, index.count);
}

static struct cel_value
sort(const struct cel_call *call)
{
	return sort_by_keys(call->run, call->arguments[0], call->arguments[0]);
}

static struct cel_value
sort_by(const struct cel_call *call)
{
	const struct cel_value list = call->arguments[0];
	struct cel_builder keys = { 0 };

	for (size_t i = 0; i < list.list.count; i++) {
		const struct cel_value key = cel_apply(call, 2, &list.list.items[i]);

		if (key.kind == CEL_ERROR || !cel_add_item(call->run, &keys, key))
			return key;
	}
	return sort_by_keys(call->run, list, cel_built_list(&keys));
}

static struct cel_value
is_sorted(const struct cel_call *call)
{
	const struct cel_value *items = call->arguments[0].list.items;

	for (size_t i = 0; i < call->arguments[0].list.count && call->run->halted == NULL; i++) {
		const enum cel_order order = cel_compare(call->run, items[i - (i > 0)], items[i]);

		if (order > CEL_MORE)
			return no_order(call->run);
		if (order == CEL_MORE)
			return cel_bool(false);
	}
	return cel_bool(true);
}

/* The variant is the order in which a better item stands to a worse. */
static struct cel_value
extreme(const struct cel_call *call)
{
	const struct cel_value list = call->arguments[0];

	if (list.list.count == 0)
		return cel_fail(call->run, "an empty list has no least or greatest item");
	struct cel_value best = list.list.items[0];

	for (size_t i = 0; i < list.list.count && call->run->halted == NULL; i++) {
		const enum cel_order order = cel_compare(call->run, list.list.items[i], best);

		if (order > CEL_MORE)
			return no_order(call->run);
		if (order == call->variant)
			best = list.list.items[i];
	}
	return best;
}

/* The variant is the kind of an empty list's zero. */
static struct cel_value
sum(const struct cel_call *call)
{
	const struct cel_value *items = call->arguments[0].list.items;
	const size_t count = call->arguments[0].list.count;
	struct cel_value total =
	    CEL_VALUE(count > 0 ? items[0].kind : (enum cel_kind)call->variant, .natural = 0);
	bool over = false;

	if (!cel_charge(call->run, count))
		return HALTED;
	for (size_t i = 0; i < count && !over; i++) {
		const enum cel_kind kind = items[i].kind == total.kind ? total.kind : CEL_NULL;

		if (kind == CEL_INT || kind == CEL_DURATION)
			over =
			    __builtin_add_overflow(total.integer, items[i].integer, &total.integer);
		else if (kind == CEL_UINT)
			over =
			    __builtin_add_overflow(total.natural, items[i].natural, &total.natural);
		else if (kind == CEL_DOUBLE)
			total.real += items[i].real;
		else
			return cel_no_overload(call);
	}
	return over ? cel_fail(call->run, "the sum overflows") : total;
}

static struct cel_value
index_of(const struct cel_call *call)
{
	const struct cel_value list = call->arguments[0];

	for (size_t i = 0; i < list.list.count && call->run->halted == NULL; i++) {
		const size_t place = call->variant == LAST ? list.list.count - 1 - i : i;

		if (cel_equal(call->run, list.list.items[place], call->arguments[1]))
			return cel_int((int64_t)place);
	}
	return cel_int(-1);
}

/* Whether some of the items is in the set, or with "inside" false, outside it. */
static bool
has_some(struct cel_run *run, struct cel_value set, struct cel_value items, bool inside)
{
	struct cel_index index = { .items = set.list.items, .count = set.list.count };

	/* A few searches cost less than a sort. */
	if (items.list.count > 8)
		index = cel_index_of(run, set);
	for (size_t i = 0; i < items.list.count && cel_charge(run, 1); i++) {
		if ((cel_index_find(run, &index, items.list.items[i]) < index.count) == inside)
			return true;
	}
	return false;
}

static struct cel_value
contains(const struct cel_call *call)
{
	return cel_bool(!has_some(call->run, call->arguments[0], call->arguments[1], false));
}

static struct cel_value
equivalent(const struct cel_call *call)
{
	return cel_bool(!has_some(call->run, call->arguments[0], call->arguments[1], false) &&
	    !has_some(call->run, call->arguments[1], call->arguments[0], false));
}

static struct cel_value
intersects(const struct cel_call *call)
{
	return cel_bool(has_some(call->run, call->arguments[0], call->arguments[1], true));
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("list(A).slice(int, int) list(A)", slice_list),
	CEL_OVERLOAD("list(list(A)).flatten() list(A)", flatten),
	CEL_OVERLOAD("list(dyn).flatten(int) list(dyn)", flatten),
	CEL_OVERLOAD("list(A).distinct() list(A)", distinct),
	CEL_OVERLOAD("lists.range(int) list(int)", range),
	CEL_OVERLOAD("list(A).reverse() list(A)", reverse),
	CEL_OVERLOAD("list(A).sort() list(A)", sort),
	CEL_OVERLOAD("list(A).sortBy(@A, {B}) list(A)", sort_by),
	CEL_OVERLOAD("list(A).isSorted() bool", is_sorted),
	CEL_OVERLOAD("list(A).min() A", extreme, .variant = CEL_LESS),
	CEL_OVERLOAD("list(A).max() A", extreme, .variant = CEL_MORE),
	CEL_OVERLOAD("list(int).sum() int", sum, .variant = CEL_INT),
	CEL_OVERLOAD("list(uint).sum() uint", sum, .variant = CEL_UINT),
	CEL_OVERLOAD("list(double).sum() double", sum, .variant = CEL_DOUBLE),
	CEL_OVERLOAD("list(duration).sum() duration", sum, .variant = CEL_DURATION),
	CEL_OVERLOAD("list(A).indexOf(A) int", index_of, .variant = FIRST),
	CEL_OVERLOAD("list(A).lastIndexOf(A) int", index_of, .variant = LAST),
	CEL_OVERLOAD("sets.contains(list(A), list(A)) bool", contains),
	CEL_OVERLOAD("sets.equivalent(list(A), list(A)) bool", equivalent),
	CEL_OVERLOAD("sets.intersects(list(A), list(A)) bool", intersects),
};

const struct cel_library cel_lists_library = { LIBRARY(overloads) };
