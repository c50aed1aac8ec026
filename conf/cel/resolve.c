/*
 * Ties each name to a macro's variable, a declared variable or a type, and each call to the
 * overloads that could take it. Does once what need not be done in every run.
 */
#include <stdio.h>

#include "conf/cel/pattern.h"
#include "conf/cel/tree.h"
#include "conf/cel/type.h"
#include "conf/yaml/word.h"

#define DOTTED_SIZE 512

/* The names that one macro binds. */
struct scope {
	const struct scope *outer;
	struct slice names[CEL_NAMES_MAX];
	uint32_t count;
};

/* A name with any fields after it, such as a.b.c. */
struct dotted {
	const struct cel_node *first;
	char text[DOTTED_SIZE];
	size_t length;
};

static bool resolve(
    struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope);

static struct slice
dotted_text(const struct dotted *dotted)
{
	return (struct slice){ dotted->text, dotted->length };
}

/* Of the node's own name after those of its first child, if that is all names. */
static bool
spell(const struct cel_node *node, struct dotted *dotted)
{
	if (node->kind == CEL_NODE_NAME) {
		dotted->first = node;
		dotted->length = 0;
	} else {
		const struct cel_node *before = node->children[0];

		if (node->quoted || before->optional ||
		    (before->kind != CEL_NODE_NAME && before->kind != CEL_NODE_SELECT) ||
		    !spell(before, dotted))
			return false;
		dotted->text[dotted->length++] = '.';
	}
	if (node->name.length >= DOTTED_SIZE - dotted->length)
		return false;
	memcpy(dotted->text + dotted->length, node->name.data, node->name.length);
	dotted->length += node->name.length;
	return true;
}

/* If a macro binds the name, makes "local" that variable. */
static bool
find_local(const struct cel_node *name, const struct scope *scope, struct cel_node *local)
{
	for (uint32_t up = 0; scope != NULL && !name->rooted; scope = scope->outer, up++) {
		for (uint32_t i = 0; i < scope->count; i++) {
			if (!slice_equal(scope->names[i], name->name))
				continue;
			local->kind = CEL_NODE_LOCAL;
			local->local.scopes_up = up;
			local->local.index = i;
			return true;
		}
	}
	return false;
}

static bool
is_local(const struct cel_node *name, const struct scope *scope)
{
	struct cel_node local;

	return find_local(name, scope, &local);
}

/* Returns the name as one that lasts, or NULL. */
static const char *
find_type(const struct cel_compiler *compiler, struct slice name)
{
	const struct cel_declared_class *class =
	    cel_look_up(compiler->environment, CEL_CLASSES, name);

	for (enum cel_kind kind = CEL_NULL; kind <= CEL_OPTIONAL; kind++) {
		if (slice_equal(name, slice_of(cel_kind_name(kind))))
			return cel_kind_name(kind);
	}
	return class != NULL ? class->type.class->name : NULL;
}

/* Is the name, or any start of it, declared? */
static bool
is_declared(const struct cel_compiler *compiler, struct slice name)
{
	while (cel_look_up(compiler->environment, CEL_VARIABLES, name) == NULL &&
	    find_type(compiler, name) == NULL) {
		const char *dot = memrchr(name.data, '.', name.length);

		if (dot == NULL)
			return false;
		name.length = (size_t)(dot - name.data);
	}
	return true;
}

static bool
make_literal(struct cel_node *node, struct cel_value value)
{
	node->kind = CEL_NODE_LITERAL;
	node->count = 0;
	node->constant = true;
	node->value = value;
	return true;
}

/* With no checker, a fault counts only if it is evaluated. */
static bool
make_fault(struct cel_compiler *compiler, struct cel_node *node, struct cel_value error)
{
	if (compiler->checked)
		return cel_refuse(compiler, node->place, "%s", error.error.message);
	return make_literal(node, error);
}

static bool
make_unknown(struct cel_compiler *compiler, struct cel_node *node, const char *what,
    enum cel_table table, struct slice name)
{
	struct nearest nearest = { .wanted = arena_text(&compiler->store->arena, name) };

	for (const struct cel_environment *each = compiler->environment;
	     each != NULL && compiler->checked; each = each->parent) {
		HASH_FOREACH (entry, &each->tables[table])
			nearest_offer(&nearest,
			    arena_text(&compiler->store->arena,
			        (struct slice){ entry->key, entry->length }));
	}
	return make_fault(compiler, node,
	    cel_fail(compiler->store, "there is no %s \"%.*s\"%s", what, CEL_EXCERPT(name),
	        nearest_advice(&nearest)));
}

/* A name or a field. The longest name that is declared wins. */
static bool
resolve_name(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	struct dotted dotted;

	if (node->kind == CEL_NODE_NAME && find_local(node, scope, node))
		return true;
	if (!spell(node, &dotted) || is_local(dotted.first, scope)) {
		if (node->kind != CEL_NODE_NAME)
			return resolve(compiler, node->children[0], scope);
		return make_unknown(compiler, node, "variable", CEL_VARIABLES, node->name);
	}

	const struct slice name = dotted_text(&dotted);
	const struct cel_variable *variable =
	    cel_look_up(compiler->environment, CEL_VARIABLES, name);
	const char *type = find_type(compiler, name);
	if (variable != NULL && node->kind == CEL_NODE_HAS)
		return make_literal(node, cel_bool(true));
	if (variable != NULL) {
		node->kind = CEL_NODE_VARIABLE;
		node->count = 0;
		node->variable = variable;
		return true;
	}
	if (type != NULL && node->kind != CEL_NODE_HAS && !node->optional)
		return make_literal(node, CEL_VALUE(CEL_TYPE, .text = slice_of(type)));
	if (node->kind != CEL_NODE_NAME && is_declared(compiler, name))
		return resolve(compiler, node->children[0], scope);
	node->place = dotted.first->place;
	return make_unknown(compiler, node, "variable", CEL_VARIABLES, name);
}

/* Adds the overloads of this name that take so many arguments, a parent's first. */
static void
gather(
    struct cel_compiler *compiler, const struct cel_environment *environment, struct cel_node *call)
{
	if (environment->parent != NULL)
		gather(compiler, environment->parent, call);
	for (const struct cel_signature *each =
	         hash_get(&environment->tables[CEL_FUNCTIONS], call->name.data, call->name.length);
	     each != NULL; each = each->next) {
		if (each->method == call->method &&
		    (each->variadic ? call->count >= each->count : call->count == each->count))
			ARENA_APPEND(
			    &compiler->store->arena, call->call.candidates, call->call.count, each);
	}
}

/* What reads as a method of a name may be a function with a longer name, as math.abs(1) is. */
static void
find_dotted_function(
    struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	struct cel_node function = *node;
	struct dotted dotted;

	if (!node->method || !spell(node, &dotted))
		return;
	function.method = false;
	function.children++;
	function.count--;
	function.place = dotted.first->place;
	function.name = dotted_text(&dotted);
	gather(compiler, compiler->environment, &function);
	if (function.call.count == 0 &&
	    (is_local(dotted.first, scope) || is_declared(compiler, function.name)))
		return;
	function.name.data = arena_text(&compiler->store->arena, function.name);
	*node = function;
}

static bool
make_unknown_call(struct cel_compiler *compiler, struct cel_node *node)
{
	const size_t given = node->count - node->method;
	char what[CEL_TYPE_SIZE];

	if (cel_look_up(compiler->environment, CEL_FUNCTIONS, node->name) == NULL)
		return make_unknown(compiler, node, node->method ? "method" : "function",
		    CEL_FUNCTIONS, node->name);
	return make_fault(compiler, node,
	    cel_fail(compiler->store, "there is no %s that takes %zu argument%s",
	        cel_describe_call(node, what), given, given == 1 ? "" : "s"));
}

static bool
bind_names(struct cel_compiler *compiler, const struct cel_node *call, struct scope *scope)
{
	char what[CEL_TYPE_SIZE];

	for (size_t i = 0; i < call->count; i++) {
		const struct cel_node *name = call->children[i];

		if (cel_parameter(call->call.candidates[0], i)->role != CEL_ROLE_NAME)
			continue;
		if (name->kind != CEL_NODE_NAME || name->rooted)
			return cel_refuse(compiler, name->place,
			    "the %s needs a plain name here, for its variable",
			    cel_describe_call(call, what));
		if (scope->count > 0 && slice_equal(scope->names[0], name->name))
			return cel_refuse(
			    compiler, name->place, "the two variables need different names");
		scope->names[scope->count++] = name->name;
	}
	return true;
}

static bool
compile_pattern(struct cel_compiler *compiler, struct cel_node *call)
{
	for (size_t i = 0; i < call->call.count; i++) {
		const size_t argument = call->call.candidates[i]->overload->pattern;

		if (argument == 0)
			continue;

		const struct cel_node *source = call->children[argument];
		struct cel_value error;
		if (!source->constant || source->value.kind != CEL_STRING)
			return true;
		call->call.pattern_argument = argument;
		call->call.pattern =
		    cel_pattern_compile(compiler->store, source->value.text, &error);
		return call->call.pattern != NULL || !compiler->checked ||
		    cel_refuse(compiler, source->place, "%s", error.error.message);
	}
	return true;
}

static bool
resolve_call(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	struct scope inner = { .outer = scope };

	find_dotted_function(compiler, node, scope);
	if (node->call.count == 0)
		gather(compiler, compiler->environment, node);
	if (node->call.count == 0)
		return make_unknown_call(compiler, node);
	if (!bind_names(compiler, node, &inner))
		return false;
	for (size_t i = 0; i < node->count; i++) {
		const enum cel_role role = cel_parameter(node->call.candidates[0], i)->role;

		if (role != CEL_ROLE_NAME &&
		    !resolve(compiler, node->children[i], role == CEL_ROLE_BODY ? &inner : scope))
			return false;
	}
	return compile_pattern(compiler, node);
}

static void
fold_list(struct cel_compiler *compiler, struct cel_node *list)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct cel_node *item = list->children[i];

		if (!item->constant || item->omissible || item->value.kind == CEL_ERROR)
			return;
	}

	struct cel_value *items = arena_array(&compiler->store->arena, list->count, sizeof(*items));
	for (size_t i = 0; i < list->count; i++)
		items[i] = list->children[i]->value;
	list->constant = true;
	list->value = cel_list(items, list->count);
}

static bool
resolve(struct cel_compiler *compiler, struct cel_node *node, const struct scope *scope)
{
	if (node->kind == CEL_NODE_NAME || node->kind == CEL_NODE_SELECT ||
	    node->kind == CEL_NODE_HAS)
		return resolve_name(compiler, node, scope);
	if (node->kind == CEL_NODE_CALL)
		return resolve_call(compiler, node, scope);
	for (size_t i = 0; i < node->count; i++) {
		if (!resolve(compiler, node->children[i], scope))
			return false;
	}
	if (node->kind == CEL_NODE_LIST)
		fold_list(compiler, node);
	return true;
}

bool
cel_resolve(struct cel_compiler *compiler, struct cel_node *root)
{
	return resolve(compiler, root, NULL);
}
