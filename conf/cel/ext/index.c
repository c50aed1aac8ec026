/* Finding a list's items by value. */
#include <math.h>

#include "conf/cel/ext/internal.h"

/* Whether values of that kind have an order. */
static bool
cel_has_order(enum cel_kind kind)
{
	return (kind >= CEL_BOOL && kind <= CEL_BYTES) || kind == CEL_TIMESTAMP ||
	    kind == CEL_DURATION;
}

static bool
can_sort(const struct cel_index *index)
{
	for (size_t i = 0; i < index->count; i++) {
		const struct cel_value *item = &index->items[i];

		if (item->kind != index->items[0].kind || !cel_has_order(item->kind) ||
		    (item->kind == CEL_DOUBLE && isnan(item->real)))
			return false;
	}
	return index->count > 0;
}

/* Merges two sorted runs that adjoin: the first "middle" places, and the rest. */
static void
merge(struct cel_run *run, const struct cel_value *items, size_t *places, size_t middle,
    size_t count, size_t *spare)
{
	size_t left = 0, right = middle;

	memcpy(spare, places, middle * sizeof(*places));
	for (size_t i = 0; left < middle; i++) {
		if (right < count &&
		    cel_compare(run, items[places[right]], items[spare[left]]) == CEL_LESS)
			places[i] = places[right++];
		else
			places[i] = spare[left++];
	}
}

/* Not qsort(), which is unsafe once a halted run answers at random, and makes system calls. */
static void
sort(
    struct cel_run *run, const struct cel_value *items, size_t *places, size_t count, size_t *spare)
{
	if (count < 2 || run->halted != NULL)
		return;
	sort(run, items, places, count / 2, spare);
	sort(run, items, places + count / 2, count - count / 2, spare);
	merge(run, items, places, count / 2, count, spare);
}

struct cel_index
cel_index_of(struct cel_run *run, struct cel_value list)
{
	struct cel_index index = { .items = list.list.items, .count = list.list.count };

	if (!cel_charge(run, index.count) || !can_sort(&index))
		return index;
	size_t *places = cel_allocate(run, index.count + index.count / 2, sizeof(*places));

	if (places == NULL)
		return index;
	for (size_t i = 0; i < index.count; i++)
		places[i] = i;
	sort(run, index.items, places, index.count, places + index.count);
	index.order = places;
	return index;
}

size_t
cel_index_find(struct cel_run *run, const struct cel_index *index, struct cel_value item)
{
	size_t low = 0, high = index->count;

	if (index->order == NULL || item.kind != index->items[0].kind) {
		for (size_t i = 0; i < index->count && run->halted == NULL; i++) {
			if (cel_equal(run, index->items[i], item))
				return i;
		}
		return index->count;
	}
	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (cel_compare(run, index->items[index->order[middle]], item) == CEL_LESS)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < index->count && cel_equal(run, index->items[index->order[low]], item))
		return index->order[low];
	return index->count;
}
