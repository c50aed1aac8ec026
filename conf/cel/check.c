/*
 * The type checker. It refuses what could never be evaluated, and leaves each call with just the
 * overloads that its arguments could fit. Each function returns NULL once it has refused.
 */
#include <stdio.h>

#include "conf/cel/tree.h"
#include "conf/cel/type.h"
#include "conf/yaml/word.h"

/* The types of the names that one macro binds. */
struct scope {
	const struct scope *outer;
	const struct cel_type *types[CEL_NAMES_MAX];
};

static const struct cel_type *check(
    struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope);

static const struct cel_type *
refuse_type(struct cel_compiler *compiler, const struct cel_node *node, const char *words,
    const struct cel_type *type)
{
	char text[CEL_TYPE_SIZE];

	cel_refuse(compiler, node->place, "%s, not %s", words, cel_type_format(type, text));
	return NULL;
}

static const struct cel_type *
optional_of(struct cel_compiler *compiler, const struct cel_type *type)
{
	return cel_compound_type(&compiler->store->arena, CEL_OPTIONAL, NULL, type);
}

static const struct cel_type *
local_type(const struct cel_node *node, const struct scope *scope)
{
	for (uint32_t up = node->local.scopes_up; scope != NULL; scope = scope->outer) {
		if (up-- == 0)
			return scope->types[node->local.index];
	}
	return cel_plain_type(CEL_DYN);
}

static const struct cel_type *
field_type(struct cel_compiler *compiler, const struct cel_node *node, const struct cel_type *type)
{
	struct nearest nearest = { 0 };
	char text[CEL_TYPE_SIZE];

	if (cel_type_is_open(type))
		return cel_plain_type(CEL_DYN);
	if (type->kind == CEL_MAP && cel_type_fits(type->key, cel_plain_type(CEL_STRING)))
		return type->item;
	if (type->kind == CEL_OBJECT) {
		const struct cel_declared_class *declared =
		    cel_look_up(compiler->environment, CEL_CLASSES, slice_of(type->class->name));
		const size_t field = cel_field_index(type->class, node->name);

		if (field < type->class->field_count)
			return declared != NULL ? declared->fields[field] : cel_plain_type(CEL_DYN);
		nearest.wanted = arena_text(&compiler->store->arena, node->name);
		for (size_t i = 0; i < type->class->field_count; i++)
			nearest_offer(&nearest, type->class->fields[i].name);
	}
	cel_refuse(compiler, node->place, "%s has no field \"%.*s\"%s", cel_type_format(type, text),
	    CEL_EXCERPT(node->name), nearest_advice(&nearest));
	return NULL;
}

static const struct cel_type *
check_field(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	const struct cel_type *operand = check(compiler, node->children[0], scope);

	if (operand == NULL)
		return NULL;

	const bool chained = operand->kind == CEL_OPTIONAL;
	const struct cel_type *type = field_type(compiler, node, chained ? operand->item : operand);
	if (type == NULL)
		return NULL;
	if (node->kind == CEL_NODE_HAS)
		return cel_plain_type(CEL_BOOL);
	return chained || node->optional ? optional_of(compiler, type) : type;
}

/*
 * Arguments whose type is NULL are passed over. A dyn where a list(A) is wanted says nothing of A,
 * so it comes last, and leaves what the others have said.
 */
static bool
takes(struct cel_compiler *compiler, const struct cel_signature *signature,
    const struct cel_type *const *types, size_t count, struct cel_bindings *bindings)
{
	*bindings = (struct cel_bindings){ 0 };
	for (size_t turn = 0; turn < 2 * count; turn++) {
		const size_t i = turn % count;
		const struct cel_type *wanted = cel_parameter(signature, i)->type;

		if (types[i] == NULL ||
		    (types[i]->kind == CEL_DYN && wanted->kind == CEL_LIST) != (turn >= count))
			continue;
		if (turn >= count && wanted->item->kind == CEL_PARAMETER &&
		    bindings->types[wanted->item->parameter] != NULL &&
		    !cel_type_is_open(bindings->types[wanted->item->parameter]))
			continue;
		if (!cel_type_bind(&compiler->store->arena, types[i], wanted, bindings))
			return false;
	}
	return true;
}

static void
refuse_call(
    struct cel_compiler *compiler, const struct cel_node *node, const struct cel_type *const *types)
{
	char what[CEL_TYPE_SIZE], type[CEL_TYPE_SIZE], list[CEL_MESSAGE_SIZE] = "";
	size_t length = 0;

	for (size_t i = 0; i < node->count && length < sizeof(list); i++) {
		if (types[i] != NULL)
			length += (size_t)snprintf(list + length, sizeof(list) - length, "%s%s",
			    length > 0 ? ", " : "", cel_type_format(types[i], type));
	}
	cel_refuse(compiler, node->place, "the %s does not take (%s)",
	    cel_describe_call(node, what), list);
}

/*
 * Drops the overloads that do not take these types. Returns the type of the result by those that
 * are left, and gives the scope those of a macro's names.
 */
static const struct cel_type *
narrow(struct cel_compiler *compiler, struct cel_node *node, const struct cel_type *const *types,
    struct scope *inner)
{
	struct arena *arena = &compiler->store->arena;
	const struct cel_type *result = cel_plain_type(CEL_PARAMETER);
	struct cel_bindings bindings;
	size_t kept = 0;

	for (size_t i = 0; i < CEL_NAMES_MAX; i++)
		inner->types[i] = result;
	for (size_t i = 0; i < node->call.count; i++) {
		const struct cel_signature *signature = node->call.candidates[i];
		const struct cel_type **name = inner->types;

		if (!takes(compiler, signature, types, node->count, &bindings))
			continue;
		node->call.candidates[kept++] = signature;
		result = cel_type_join(
		    arena, result, cel_type_substitute(arena, signature->result, &bindings));
		for (size_t j = 0; j < signature->count; j++) {
			if (signature->parameters[j].role != CEL_ROLE_NAME)
				continue;
			*name = cel_type_join(arena, *name,
			    cel_type_substitute(arena, signature->parameters[j].type, &bindings));
			name++;
		}
	}
	node->call.count = kept;
	if (kept > 0)
		return result;
	refuse_call(compiler, node, types);
	return NULL;
}

/* A macro's bodies come after its values, which say what its names are. */
static const struct cel_type *
check_call(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	const struct cel_signature *shape = node->call.candidates[0];
	const struct cel_type **types =
	    arena_array(&compiler->store->arena, node->count, sizeof(struct cel_type *));
	struct scope inner = { .outer = scope };
	bool macro = false;

	for (size_t i = 0; i < node->count; i++) {
		if (cel_parameter(shape, i)->role != CEL_ROLE_VALUE)
			macro = true;
		else if ((types[i] = check(compiler, node->children[i], scope)) == NULL)
			return NULL;
	}

	const struct cel_type *result = narrow(compiler, node, types, &inner);
	if (result == NULL || !macro)
		return result;
	for (size_t i = 0; i < node->count; i++) {
		const struct cel_parameter *parameter = cel_parameter(shape, i);

		if (parameter->role != CEL_ROLE_BODY)
			continue;
		if ((types[i] = check(compiler, node->children[i], &inner)) == NULL)
			return NULL;
		if (parameter->type->kind == CEL_BOOL && !cel_type_fits(types[i], parameter->type))
			return refuse_type(
			    compiler, node->children[i], CEL_BAD_CONDITION, types[i]);
	}
	return narrow(compiler, node, types, &inner);
}

static const struct cel_type *
check_conditions(
    struct cel_compiler *compiler, struct cel_node *node, size_t count, const struct scope *scope)
{
	for (size_t i = 0; i < count; i++) {
		const struct cel_type *type = check(compiler, node->children[i], scope);

		if (type == NULL)
			return NULL;
		if (!cel_type_fits(type, cel_plain_type(CEL_BOOL)))
			return refuse_type(compiler, node->children[i], CEL_BAD_CONDITION, type);
	}
	return cel_plain_type(CEL_BOOL);
}

static const struct cel_type *
check_choice(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	const struct cel_type *either = cel_plain_type(CEL_PARAMETER), *types[2];
	struct cel_bindings bindings = { 0 };
	char one[CEL_TYPE_SIZE], other[CEL_TYPE_SIZE];

	if (check_conditions(compiler, node, 1, scope) == NULL)
		return NULL;
	for (size_t i = 0; i < COUNT(types); i++) {
		if ((types[i] = check(compiler, node->children[1 + i], scope)) == NULL)
			return NULL;
	}
	bindings.types[either->parameter] = types[0];
	if (cel_type_bind(&compiler->store->arena, types[1], either, &bindings))
		return bindings.types[either->parameter];
	cel_refuse(compiler, node->place, "the two results of \"?:\" differ in type: %s and %s",
	    cel_type_format(types[0], one), cel_type_format(types[1], other));
	return NULL;
}

static const struct cel_type *
check_container(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	struct arena *arena = &compiler->store->arena;
	const bool map = node->kind == CEL_NODE_MAP;
	const struct cel_type *key = cel_plain_type(CEL_PARAMETER), *item = key;

	for (size_t i = 0; i < node->count; i++) {
		struct cel_node *child = node->children[i];
		const struct cel_type *type = check(compiler, child, scope);

		if (type == NULL)
			return NULL;
		if (map && i % 2 == 0) {
			if (!cel_type_is_open(type) && !cel_kind_is_key(type->kind))
				return refuse_type(compiler, child, CEL_BAD_KEY, type);
			key = cel_type_join(arena, key, type);
			continue;
		}
		if (child->omissible && !cel_type_is_open(type)) {
			if (type->kind != CEL_OPTIONAL)
				return refuse_type(compiler, child, CEL_BAD_OMISSIBLE, type);
			type = type->item;
		}
		item = cel_type_join(arena, item, type);
	}
	return cel_compound_type(arena, map ? CEL_MAP : CEL_LIST, map ? key : NULL, item);
}

static const struct cel_type *
check(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	switch (node->kind) {
	case CEL_NODE_LOCAL:
		return local_type(node, scope);
	case CEL_NODE_VARIABLE:
		return node->optional ? optional_of(compiler, node->variable->type)
		                      : node->variable->type;
	case CEL_NODE_SELECT:
	case CEL_NODE_HAS:
		return check_field(compiler, node, scope);
	case CEL_NODE_CALL:
		return check_call(compiler, node, scope);
	case CEL_NODE_AND:
	case CEL_NODE_OR:
		return check_conditions(compiler, node, node->count, scope);
	case CEL_NODE_CHOICE:
		return check_choice(compiler, node, scope);
	case CEL_NODE_LIST:
	case CEL_NODE_MAP:
		return check_container(compiler, node, scope);
	default:
		return cel_plain_type(node->value.kind);
	}
}

/* What nothing has decided by the end is dyn. */
static const struct cel_type *
settle(struct arena *arena, const struct cel_type *type)
{
	struct cel_bindings bindings;

	for (size_t i = 0; i < CEL_PARAMETERS; i++)
		bindings.types[i] = cel_plain_type(CEL_DYN);
	return cel_type_substitute(arena, type, &bindings);
}

const struct cel_type *
cel_check(struct cel_compiler *compiler, struct cel_node *root)
{
	const struct cel_type *type = check(compiler, root, NULL);

	return type != NULL ? settle(&compiler->store->arena, type) : NULL;
}
