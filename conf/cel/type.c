#include <stdio.h>

#include "conf/cel/type.h"

#define TYPE_DEPTH_MAX 32

#define KIND(which, ...) [which] = { { .kind = (which) }, __VA_ARGS__ }
static const struct kind {
	struct cel_type type;
	const char *declared, *name;
} kinds[] = {
	KIND(CEL_NULL, "null_type", "null_type"),
	KIND(CEL_BOOL, "bool", "bool"),
	KIND(CEL_INT, "int", "int"),
	KIND(CEL_UINT, "uint", "uint"),
	KIND(CEL_DOUBLE, "double", "double"),
	KIND(CEL_STRING, "string", "string"),
	KIND(CEL_BYTES, "bytes", "bytes"),
	KIND(CEL_LIST, "list", "list"),
	KIND(CEL_MAP, "map", "map"),
	KIND(CEL_TIMESTAMP, "timestamp", "google.protobuf.Timestamp"),
	KIND(CEL_DURATION, "duration", "google.protobuf.Duration"),
	KIND(CEL_TYPE, "type", "type"),
	KIND(CEL_OPTIONAL, "optional", "optional_type"),
	KIND(CEL_OBJECT, "object", "object"),
	KIND(CEL_ERROR, "error", "error"),
	KIND(CEL_DYN, "dyn", "dyn"),
	KIND(CEL_PARAMETER, "dyn", "dyn"),
};

const char *
cel_kind_name(enum cel_kind kind)
{
	return kinds[kind].name;
}

bool
cel_kind_is_key(enum cel_kind kind)
{
	return kind == CEL_BOOL || kind == CEL_INT || kind == CEL_UINT || kind == CEL_STRING;
}

const struct cel_type *
cel_plain_type(enum cel_kind kind)
{
	return &kinds[kind].type;
}

const struct cel_type *
cel_plain_type_named(struct slice name)
{
	for (enum cel_kind kind = CEL_NULL; kind <= CEL_DYN; kind++) {
		if (kind == CEL_LIST || kind == CEL_MAP || (kind > CEL_TYPE && kind != CEL_DYN))
			continue;
		if (slice_equal(name, slice_of(kinds[kind].declared)))
			return &kinds[kind].type;
	}
	return NULL;
}

/* With no compound keys and a bounded depth, every walk of a type is short. */
const struct cel_type *
cel_compound_type(struct arena *arena, enum cel_kind kind, const struct cel_type *key,
    const struct cel_type *item)
{
	struct cel_type *type = arena_array(arena, 1, sizeof(*type));
	size_t depth = 0;

	for (const struct cel_type *each = item; each != NULL; each = each->item)
		depth++;
	type->kind = kind;
	type->key = key != NULL && key->item != NULL ? cel_plain_type(CEL_DYN) : key;
	type->item = depth < TYPE_DEPTH_MAX ? item : cel_plain_type(CEL_DYN);
	return type;
}

bool
cel_type_is_open(const struct cel_type *type)
{
	return type->kind == CEL_DYN || type->kind == CEL_PARAMETER;
}

bool
cel_type_fits(const struct cel_type *type, const struct cel_type *wanted)
{
	if (cel_type_is_open(type) || cel_type_is_open(wanted))
		return true;
	return type->kind == wanted->kind && type->class == wanted->class &&
	    (type->key == NULL || cel_type_fits(type->key, wanted->key)) &&
	    (type->item == NULL || cel_type_fits(type->item, wanted->item));
}

const struct cel_type *
cel_type_join(struct arena *arena, const struct cel_type *one, const struct cel_type *other)
{
	if (one == other || other->kind == CEL_PARAMETER)
		return one;
	if (one->kind == CEL_PARAMETER)
		return other;
	if (one->kind != other->kind || one->class != other->class)
		return cel_plain_type(CEL_DYN);
	if (one->item == NULL)
		return one;

	const struct cel_type *key = one->key ? cel_type_join(arena, one->key, other->key) : NULL;
	const struct cel_type *item = cel_type_join(arena, one->item, other->item);
	if (key == one->key && item == one->item)
		return one;
	return cel_compound_type(arena, one->kind, key, item);
}

/* What is a message elsewhere may be compared with null. */
static bool
null_stands_for(const struct cel_type *null, const struct cel_type *type)
{
	return null->kind == CEL_NULL &&
	    (type->kind == CEL_OBJECT || type->kind == CEL_OPTIONAL ||
	        type->kind == CEL_TIMESTAMP || type->kind == CEL_DURATION);
}

bool
cel_type_bind(struct arena *arena, const struct cel_type *type, const struct cel_type *wanted,
    struct cel_bindings *bindings)
{
	if (wanted->kind == CEL_PARAMETER) {
		const struct cel_type **bound = &bindings->types[wanted->parameter];

		if (*bound != NULL && !cel_type_fits(type, *bound) &&
		    !null_stands_for(type, *bound) && !null_stands_for(*bound, type))
			return false;
		*bound = *bound != NULL ? cel_type_join(arena, *bound, type) : type;
		return true;
	}
	if (wanted->kind == CEL_DYN)
		return true;

	const bool open = cel_type_is_open(type);
	if (!open && (type->kind != wanted->kind || type->class != wanted->class))
		return false;
	if (wanted->key != NULL &&
	    !cel_type_bind(arena, open ? type : type->key, wanted->key, bindings))
		return false;
	return wanted->item == NULL ||
	    cel_type_bind(arena, open ? type : type->item, wanted->item, bindings);
}

const struct cel_type *
cel_type_substitute(
    struct arena *arena, const struct cel_type *type, const struct cel_bindings *bindings)
{
	if (type->kind == CEL_PARAMETER) {
		const struct cel_type *bound = bindings->types[type->parameter];

		return bound != NULL ? bound : cel_plain_type(CEL_PARAMETER);
	}
	if (type->item == NULL)
		return type;
	return cel_compound_type(arena, type->kind,
	    type->key != NULL ? cel_type_substitute(arena, type->key, bindings) : NULL,
	    cel_type_substitute(arena, type->item, bindings));
}

static void
append(char text[CEL_TYPE_SIZE], const char *more)
{
	const size_t length = strlen(text);

	snprintf(text + length, CEL_TYPE_SIZE - length, "%s", more);
}

static void
append_type(char text[CEL_TYPE_SIZE], const struct cel_type *type)
{
	append(text, type->class != NULL ? type->class->name : kinds[type->kind].declared);
	if (type->item == NULL)
		return;
	append(text, "(");
	if (type->key != NULL) {
		append_type(text, type->key);
		append(text, ", ");
	}
	append_type(text, type->item);
	append(text, ")");
}

const char *
cel_type_format(const struct cel_type *type, char text[CEL_TYPE_SIZE])
{
	text[0] = '\0';
	append_type(text, type);
	return text;
}
