/* The inside of a set, for this folder alone. All of it lives in the set's arena. */
#ifndef CONF_RUNTIME_MODEL_H
#define CONF_RUNTIME_MODEL_H

#include "conf/runtime/set.h"
#include "conf/yaml/arena.h"

/* What an expression last gave. It goes with the set, and so outlives a reload and an engine. */
struct memory {
	struct slice key;   /* see memory_key() */
	struct slice texts; /* each ended by a NUL */
};

struct member {
	struct runtime_policy public;
	uint8_t *selected; /* a bit for each workload */
};

struct merged {
	struct runtime_rules public;
	size_t starts[BEHAVIORS + 1]; /* of each behavior's entries */
};

struct runtime_set {
	struct arena arena;
	const struct policy *policy;
	struct member *members;
	struct memory *memories;
	size_t count, memory_count;

	/* Filled in as they are asked for. */
	const struct merged **by_workload;
	struct hash by_members;
};

/* Values in the order of value_compare(), each at the start of "stride" bytes. */
struct table {
	const struct runtime_value *first;
	size_t count, stride;
};

static inline struct table
table_of(const struct runtime_list *list)
{
	return (struct table){ list->values, list->count, sizeof(*list->values) };
}

static inline size_t
bitmap_size(size_t count)
{
	return (count + 7) / 8;
}

static inline bool
bitmap_has(const uint8_t *bitmap, size_t index)
{
	return (bitmap[index / 8] >> index % 8 & 1) != 0;
}

static inline void
bitmap_add(uint8_t *bitmap, size_t index)
{
	bitmap[index / 8] |= (uint8_t)(1U << index % 8);
}

/* set.c */

/* With room for that many members. */
struct runtime_set *set_new(const struct policy *policy, size_t count);

/* match.c */

int value_compare(const struct runtime_value *one, const struct runtime_value *other);
/* Drops repeats, and returns how many are left. */
size_t values_sort(struct runtime_value *values, size_t count);
void prefix_narrow(struct prefix *prefix, uint8_t bits);
/* The marks of the entries that match all that the value does. */
uint32_t entries_around(struct table entries, const struct runtime_value *value);
/* Does the policy, were it alone, object to all that it does not allow? */
bool policy_watches(const struct runtime_policy *policy, enum behavior behavior);

#endif
