/* Types as the checker sees them. Private to conf/cel. */
#ifndef CONF_CEL_TYPE_H
#define CONF_CEL_TYPE_H

#include "conf/cel/cel.h"

#define CEL_PARAMETERS 26 /* A to Z */

/* The first doubles above an int and above a uint. */
#define CEL_INT_END 9223372036854775808.0
#define CEL_UINT_END 18446744073709551616.0

/* What the checker and the evaluator both say. Each goes on with ", not TYPE". */
#define CEL_BAD_KEY "a map's key must be a bool, int, uint or string"
#define CEL_BAD_CONDITION "a condition must be a bool"
#define CEL_BAD_OMISSIBLE "an entry that is marked \"?\" must be an optional"
#define cel_fail_type(run, words, value) cel_fail(run, words ", not %s", cel_type_of(value))

/* What a signature's parameters stand for in one call. NULL where nothing has said. */
struct cel_bindings {
	const struct cel_type *types[CEL_PARAMETERS];
};

/* As type() gives it. Not of CEL_OBJECT. */
const char *cel_kind_name(enum cel_kind kind);
bool cel_kind_is_key(enum cel_kind kind);

/*
 * Of a kind that has no parts. In an expression's type, CEL_PARAMETER is what nothing has decided,
 * such as the items of []: it gives way to any other type.
 */
const struct cel_type *cel_plain_type(enum cel_kind kind);
/* The type with no parts that declarations spell so, or NULL. */
const struct cel_type *cel_plain_type_named(struct slice name);
/* A list, an optional, or with a key a map. What lies very deep becomes dyn. */
const struct cel_type *cel_compound_type(struct arena *arena, enum cel_kind kind,
    const struct cel_type *key, const struct cel_type *item);
/* Is it known only when the expression is evaluated? */
bool cel_type_is_open(const struct cel_type *type);
/* The narrowest type that holds both. */
const struct cel_type *cel_type_join(
    struct arena *arena, const struct cel_type *one, const struct cel_type *other);
/* Could an argument of this type be what a signature wants? Adds to the bindings. */
bool cel_type_bind(struct arena *arena, const struct cel_type *type, const struct cel_type *wanted,
    struct cel_bindings *bindings);
const struct cel_type *cel_type_substitute(
    struct arena *arena, const struct cel_type *type, const struct cel_bindings *bindings);

#endif
