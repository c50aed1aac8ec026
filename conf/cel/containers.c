/* The standard functions of strings, bytes, lists and maps. */
#include "conf/cel/standard.h"
#include "conf/cel/type.h"

static struct cel_value
measure(const struct cel_call *call)
{
	const struct cel_value value = call->arguments[0];

	if (value.kind == CEL_LIST)
		return cel_int((int64_t)value.list.count);
	if (value.kind == CEL_MAP)
		return cel_int((int64_t)value.map->count);
	if (value.kind == CEL_BYTES)
		return cel_int((int64_t)value.text.length);
	if (!cel_charge(call->run, value.text.length / 4))
		return cel_halted(call->run);
	return cel_int((int64_t)cel_count_characters(value.text));
}

/* Of two arrays, neither empty. */
static const void *
splice(struct cel_run *run, const void *one, size_t one_size, const void *other, size_t other_size)
{
	char *both = cel_allocate(run, one_size + other_size, 1);

	if (both != NULL)
		memcpy(mempcpy(both, one, one_size), other, other_size);
	return both;
}

static struct cel_value
add_texts(const struct cel_call *call)
{
	const struct slice one = call->arguments[0].text, other = call->arguments[1].text;

	if (one.length == 0 || other.length == 0)
		return call->arguments[one.length == 0];

	const struct slice both = { splice(
		                        call->run, one.data, one.length, other.data, other.length),
		one.length + other.length };
	return CEL_VALUE(call->arguments[0].kind, .text = both);
}

static struct cel_value
add_lists(const struct cel_call *call)
{
	const struct cel_value one = call->arguments[0], other = call->arguments[1];

	if (one.list.count == 0 || other.list.count == 0)
		return one.list.count == 0 ? other : one;

	const struct cel_value *items = splice(call->run, one.list.items,
	    one.list.count * sizeof(one), other.list.items, other.list.count * sizeof(other));
	return cel_list(items, one.list.count + other.list.count);
}

static struct cel_value
index_list(struct cel_run *run, struct cel_value list, struct cel_value key, bool optional)
{
	const struct cel_value index = cel_exact_whole(key);

	if (index.kind != CEL_INT && index.kind != CEL_UINT)
		return cel_fail_type(run, "a list's index must be a whole number", key);
	/* A negative int reads as a very large uint. */
	if (index.natural < list.list.count) {
		const struct cel_value *item = &list.list.items[index.natural];

		return optional ? CEL_VALUE(CEL_OPTIONAL, .optional = item) : *item;
	}
	return optional ? cel_none() : cel_fail_with(run, "the list has no index", index);
}

struct cel_value
cel_index(struct cel_run *run, struct cel_value container, struct cel_value key, bool optional)
{
	if (container.kind == CEL_LIST)
		return index_list(run, container, key, optional);
	if (container.kind != CEL_MAP)
		return cel_fail_type(run, "only a list or a map has an index", container);
	if (!cel_kind_is_key(key.kind) && key.kind != CEL_DOUBLE)
		return cel_fail_type(run, CEL_BAD_KEY, key);

	const struct cel_value *found = cel_find(run, container.map, key);
	if (optional)
		return CEL_VALUE(CEL_OPTIONAL, .optional = found);
	return found != NULL ? *found : cel_fail_with(run, "no such key:", key);
}

static struct cel_value
subscript(const struct cel_call *call)
{
	const struct cel_value container = call->arguments[0];

	if (container.kind != CEL_OPTIONAL)
		return cel_index(call->run, container, call->arguments[1], call->variant == '?');
	if (container.optional == NULL)
		return container;
	return cel_index(call->run, *container.optional, call->arguments[1], true);
}

static struct cel_value
is_member(const struct cel_call *call)
{
	const struct cel_value item = call->arguments[0], container = call->arguments[1];

	if (container.kind == CEL_MAP)
		return cel_bool(cel_find(call->run, container.map, item) != NULL);
	for (size_t i = 0; i < container.list.count && call->run->halted == NULL; i++) {
		if (cel_equal(call->run, item, container.list.items[i]))
			return cel_bool(true);
	}
	return cel_bool(false);
}

static struct cel_value
contains(const struct cel_call *call)
{
	const struct slice text = call->arguments[0].text, part = call->arguments[1].text;

	if (part.length == 0 || part.length > text.length)
		return cel_bool(part.length == 0);
	return cel_bool(cel_charge(call->run, text.length / 4) &&
	    memmem(text.data, text.length, part.data, part.length) != NULL);
}

static struct cel_value
has_affix(const struct cel_call *call)
{
	const struct slice text = call->arguments[0].text, part = call->arguments[1].text;

	if (part.length == 0 || part.length > text.length)
		return cel_bool(part.length == 0);

	const size_t start = call->variant == '$' ? text.length - part.length : 0;
	return cel_bool(cel_charge_bytes(call->run, part.length) &&
	    memcmp(text.data + start, part.data, part.length) == 0);
}

static struct cel_value
matches(const struct cel_call *call)
{
	struct cel_search search = { .pattern = call->pattern, .text = call->arguments[0].text };

	return cel_bool(cel_search_next(call->run, &search));
}

#define SIZED(type) \
	CEL_OVERLOAD("size(" type ") int", measure), CEL_OVERLOAD(type ".size() int", measure)

/* The evaluator takes a uint or a whole double as a list's index too. */
#define LIST_INDEX(name, list, result, mark) \
	CEL_OVERLOAD(name "(" list ", int) " result, subscript, .variant = (mark)), \
	    CEL_OVERLOAD(name "(" list ", uint) " result, subscript, .variant = (mark)), \
	    CEL_OVERLOAD(name "(" list ", double) " result, subscript, .variant = (mark))

static const struct cel_overload overloads[] = {
	SIZED("string"),
	SIZED("bytes"),
	SIZED("list(A)"),
	SIZED("map(K, V)"),
	CEL_OVERLOAD("_+_(string, string) string", add_texts),
	CEL_OVERLOAD("_+_(bytes, bytes) bytes", add_texts),
	CEL_OVERLOAD("_+_(list(A), list(A)) list(A)", add_lists),
	CEL_OVERLOAD("_[_](map(K, V), K) V", subscript),
	LIST_INDEX("_[_]", "list(A)", "A", 0),
	CEL_OVERLOAD("_[_](optional(map(K, V)), K) optional(V)", subscript),
	CEL_OVERLOAD("_[_](optional(list(A)), int) optional(A)", subscript),
	CEL_OVERLOAD("_[?_](map(K, V), K) optional(V)", subscript, .variant = '?'),
	LIST_INDEX("_[?_]", "list(A)", "optional(A)", '?'),
	CEL_OVERLOAD("_[?_](optional(map(K, V)), K) optional(V)", subscript),
	CEL_OVERLOAD("_[?_](optional(list(A)), int) optional(A)", subscript),
	CEL_OVERLOAD("_ in _(A, list(A)) bool", is_member),
	CEL_OVERLOAD("_ in _(K, map(K, V)) bool", is_member),
	CEL_OVERLOAD("string.contains(string) bool", contains),
	CEL_OVERLOAD("string.startsWith(string) bool", has_affix, .variant = '^'),
	CEL_OVERLOAD("string.endsWith(string) bool", has_affix, .variant = '$'),
	CEL_OVERLOAD("string.matches(string) bool", matches, .pattern = 1),
	CEL_OVERLOAD("matches(string, string) bool", matches, .pattern = 1),
};

const struct cel_library cel_containers = CEL_LIBRARY(overloads);
