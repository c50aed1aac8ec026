/* The macros that walk a list or a map, with one variable or with two. */
#include "conf/cel/standard.h"
#include "conf/cel/type.h"

/* A variant is a set of these. */
enum {
	TWO_NAMES = 1 << 0,
	ANY = 1 << 1,      /* exists, and not all */
	FILTERED = 1 << 2, /* the first body is a condition */
	UNCHANGED = 1 << 3,
	MERGED = 1 << 4, /* the body gives a map of entries, and not a value */
};

struct walk {
	const struct cel_call *call;
	size_t next;
	struct cel_value names[CEL_NAMES_MAX];
};

static bool
step(struct walk *walk)
{
	const struct cel_value range = walk->call->arguments[0];
	const size_t index = walk->next++;

	if (walk->call->run->halted != NULL ||
	    index == (range.kind == CEL_MAP ? range.map->count : range.list.count))
		return false;
	if (range.kind == CEL_MAP) {
		walk->names[0] = range.map->entries[index].key;
		walk->names[1] = range.map->entries[index].value;
	} else if (walk->call->variant & TWO_NAMES) {
		walk->names[0] = cel_int((int64_t)index);
		walk->names[1] = range.list.items[index];
	} else {
		walk->names[0] = range.list.items[index];
	}
	return true;
}

static struct cel_value
test(const struct walk *walk)
{
	const struct cel_call *call = walk->call;

	return cel_condition(
	    call->run, cel_apply(call, call->variant & TWO_NAMES ? 3 : 2, walk->names));
}

/* As with && and ||, an item that decides the result does so despite errors in others. */
static struct cel_value
quantify(const struct cel_call *call)
{
	const bool decisive = (call->variant & ANY) != 0;
	struct cel_value result = cel_bool(!decisive);

	for (struct walk walk = { .call = call }; step(&walk);) {
		const struct cel_value verdict = test(&walk);

		if (verdict.kind == CEL_ERROR)
			result = result.kind == CEL_ERROR ? result : verdict;
		else if (verdict.boolean == decisive)
			return verdict;
	}
	return result;
}

static struct cel_value
exists_one(const struct cel_call *call)
{
	size_t count = 0;

	for (struct walk walk = { .call = call }; step(&walk);) {
		const struct cel_value verdict = test(&walk);

		if (verdict.kind == CEL_ERROR)
			return verdict;
		count += verdict.boolean;
	}
	return cel_bool(count == 1);
}

/* Steps to the next item that passes any filter, and gives its result or an error. */
static bool
produce(struct walk *walk, struct cel_value *result)
{
	const struct cel_call *call = walk->call;

	do {
		if (!step(walk))
			return false;
		*result = call->variant & FILTERED ? test(walk) : cel_bool(true);
		if (result->kind == CEL_ERROR)
			return true;
	} while (!result->boolean);
	if (call->variant & UNCHANGED)
		*result = walk->names[0];
	else
		*result = cel_apply(call, call->count - 1, walk->names);
	return true;
}

static struct cel_value
make_list(const struct cel_call *call)
{
	struct cel_builder items = { 0 };
	struct cel_value item;

	for (struct walk walk = { .call = call }; produce(&walk, &item);) {
		if (item.kind == CEL_ERROR)
			return item;
		cel_add_item(call->run, &items, item);
	}
	return cel_built_list(&items);
}

static struct cel_value
make_map(const struct cel_call *call)
{
	struct cel_builder entries = { 0 };
	struct cel_value value;

	for (struct walk walk = { .call = call }; produce(&walk, &value);) {
		if (value.kind == CEL_ERROR)
			return value;
		if (!(call->variant & MERGED)) {
			cel_add_entry(
			    call->run, &entries, (struct cel_entry){ walk.names[0], value });
			continue;
		}
		if (value.kind != CEL_MAP)
			return cel_fail_type(call->run, "transformMapEntry needs a map", value);
		for (size_t i = 0; i < value.map->count; i++)
			cel_add_entry(call->run, &entries, value.map->entries[i]);
	}
	return cel_built_map(call->run, &entries);
}

/* In the rest of a signature, A is an item of a list or a key of a map. */
#define ONE(name, rest, function, flags) \
	CEL_OVERLOAD("list(A)." name "(@A, " rest, function, .variant = (flags)), \
	    CEL_OVERLOAD("map(A, V)." name "(@A, " rest, function, .variant = (flags))
#define OF_LIST(name, rest, function, flags) \
	CEL_OVERLOAD("list(V)." name "(@int, @V, " rest, function, .variant = TWO_NAMES | (flags))
#define OF_MAP(name, rest, function, flags) \
	CEL_OVERLOAD("map(K, V)." name "(@K, @V, " rest, function, .variant = TWO_NAMES | (flags))
#define TWO(...) OF_LIST(__VA_ARGS__), OF_MAP(__VA_ARGS__)

static const struct cel_overload overloads[] = {
	ONE("all", "{bool}) bool", quantify, 0),
	ONE("exists", "{bool}) bool", quantify, ANY),
	ONE("exists_one", "{bool}) bool", exists_one, 0),
	ONE("existsOne", "{bool}) bool", exists_one, 0),
	ONE("filter", "{bool}) list(A)", make_list, FILTERED | UNCHANGED),
	ONE("map", "{B}) list(B)", make_list, 0),
	ONE("map", "{bool}, {B}) list(B)", make_list, FILTERED),
	TWO("all", "{bool}) bool", quantify, 0),
	TWO("exists", "{bool}) bool", quantify, ANY),
	TWO("exists_one", "{bool}) bool", exists_one, 0),
	TWO("existsOne", "{bool}) bool", exists_one, 0),
	TWO("transformList", "{B}) list(B)", make_list, 0),
	TWO("transformList", "{bool}, {B}) list(B)", make_list, FILTERED),
	OF_LIST("transformMap", "{B}) map(int, B)", make_map, 0),
	OF_LIST("transformMap", "{bool}, {B}) map(int, B)", make_map, FILTERED),
	OF_MAP("transformMap", "{B}) map(K, B)", make_map, 0),
	OF_MAP("transformMap", "{bool}, {B}) map(K, B)", make_map, FILTERED),
	TWO("transformMapEntry", "{map(A, B)}) map(A, B)", make_map, MERGED),
	TWO("transformMapEntry", "{bool}, {map(A, B)}) map(A, B)", make_map, MERGED | FILTERED),
};

const struct cel_library cel_comprehensions = CEL_LIBRARY(overloads);
