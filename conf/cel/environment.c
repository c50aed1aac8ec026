/* Environments, and the reading of the types and signatures that are declared in them. */
#include <ctype.h>
#include <stdlib.h>

#include "conf/cel/environment.h"
#include "conf/cel/standard.h"
#include "conf/cel/type.h"
#include "privsep/log.h"

struct declaration {
	struct cel_environment *environment;
	const char *whole, *next;
};

struct cel_environment *
cel_environment_new(const struct cel_environment *parent)
{
	static const struct cel_library *const standard[] = { &cel_operators, &cel_conversions,
		&cel_containers, &cel_comprehensions, &cel_optionals, &cel_times };
	struct cel_environment *environment = calloc(1, sizeof(*environment));

	if (environment == NULL)
		log_fatal("out of memory");
	environment->parent = parent;
	for (size_t i = 0; parent == NULL && i < COUNT(standard); i++)
		cel_add_library(environment, standard[i]);
	return environment;
}

void
cel_environment_free(struct cel_environment *environment)
{
	if (environment == NULL)
		return;
	for (size_t i = 0; i < CEL_TABLES; i++)
		hash_free(&environment->tables[i], NULL);
	arena_free(&environment->arena);
	free(environment);
}

const void *
cel_look_up(const struct cel_environment *environment, enum cel_table table, struct slice name)
{
	const void *found = NULL;

	for (; environment != NULL && found == NULL; environment = environment->parent)
		found = hash_get(&environment->tables[table], name.data, name.length);
	return found;
}

size_t
cel_field_index(const struct cel_class *class, struct slice name)
{
	size_t i = 0;

	while (i < class->field_count && !slice_equal(name, slice_of(class->fields[i].name)))
		i++;
	return i;
}

static _Noreturn void
malformed(const struct declaration *declaration)
{
	log_fatal("the CEL declaration \"%s\" is malformed at \"%s\"", declaration->whole,
	    declaration->next);
}

static bool
take(struct declaration *declaration, const char *text)
{
	declaration->next += strspn(declaration->next, " ");
	if (strncmp(declaration->next, text, strlen(text)) != 0)
		return false;
	declaration->next += strlen(text);
	return true;
}

static void
expect(struct declaration *declaration, const char *text)
{
	if (!take(declaration, text))
		malformed(declaration);
}

static const struct cel_type *
named_type(struct cel_environment *environment, struct slice name)
{
	if (name.length == 1 && isupper((uint8_t)name.data[0])) {
		struct cel_type *type = arena_array(&environment->arena, 1, sizeof(*type));

		type->kind = CEL_PARAMETER;
		type->parameter = (uint32_t)(name.data[0] - 'A');
		return type;
	}

	const struct cel_declared_class *class = cel_look_up(environment, CEL_CLASSES, name);
	return class != NULL ? &class->type : cel_plain_type_named(name);
}

/* Returns CEL_DYN if no compound type starts here. */
static enum cel_kind
take_compound(struct declaration *declaration)
{
	if (take(declaration, "list("))
		return CEL_LIST;
	if (take(declaration, "map("))
		return CEL_MAP;
	return take(declaration, "optional(") ? CEL_OPTIONAL : CEL_DYN;
}

static const struct cel_type *
read_type(struct declaration *declaration)
{
	const enum cel_kind kind = take_compound(declaration);
	const struct cel_type *key = NULL, *type;

	if (kind == CEL_DYN) {
		struct slice name = { declaration->next, strcspn(declaration->next, " ,(){}") };

		while (name.length > 0 && name.data[name.length - 1] == '.')
			name.length--;
		if ((type = named_type(declaration->environment, name)) == NULL)
			malformed(declaration);
		declaration->next += name.length;
		return type;
	}
	if (kind == CEL_MAP) {
		key = read_type(declaration);
		expect(declaration, ",");
	}
	type = read_type(declaration);
	expect(declaration, ")");
	return cel_compound_type(&declaration->environment->arena, kind, key, type);
}

static const struct cel_type *
read_last_type(struct declaration *declaration)
{
	const struct cel_type *type = read_type(declaration);

	if (*declaration->next != '\0')
		malformed(declaration);
	return type;
}

const struct cel_type *
cel_type(struct cel_environment *environment, const char *text)
{
	return read_last_type(&(struct declaration){ environment, text, text });
}

/* Returns NULL for a function, having read nothing. */
static const struct cel_type *
read_receiver(struct declaration *declaration)
{
	const char *start = declaration->next;
	const struct cel_type *type = NULL;
	struct declaration ahead = *declaration;

	if (take_compound(&ahead) != CEL_DYN) {
		type = read_type(declaration);
		expect(declaration, ".");
		return type;
	}

	const char *dot = memrchr(start, '.', strcspn(start, "("));
	if (dot != NULL)
		type = named_type(
		    declaration->environment, (struct slice){ start, (size_t)(dot - start) });
	if (type != NULL)
		declaration->next = dot + 1;
	return type;
}

static struct slice
read_name(struct declaration *declaration)
{
	const struct slice spelt = { declaration->next, strcspn(declaration->next, "(") };
	char *name = arena_text(&declaration->environment->arena, spelt);
	char *colons = strstr(name, "::");

	if (colons != NULL) {
		memmove(colons, colons + 1, strlen(colons));
		*colons = '.';
	}
	declaration->next += spelt.length;
	return slice_of(name);
}

static struct cel_parameter
read_parameter(struct declaration *declaration)
{
	if (take(declaration, "@"))
		return (struct cel_parameter){ CEL_ROLE_NAME, read_type(declaration) };
	if (!take(declaration, "{"))
		return (struct cel_parameter){ CEL_ROLE_VALUE, read_type(declaration) };

	const struct cel_parameter body = { CEL_ROLE_BODY, read_type(declaration) };
	expect(declaration, "}");
	return body;
}

static void
add_overload(struct cel_environment *environment, const struct cel_overload *overload)
{
	struct declaration declaration = { environment, overload->signature, overload->signature };
	struct arena *arena = &environment->arena;
	struct cel_signature *signature = arena_array(arena, 1, sizeof(*signature));
	struct cel_parameter *parameters = NULL;
	struct cel_parameter parameter = { CEL_ROLE_VALUE, read_receiver(&declaration) };
	const struct slice name = read_name(&declaration);
	size_t names = 0;

	signature->method = parameter.type != NULL;
	if (signature->method)
		ARENA_APPEND(arena, parameters, signature->count, parameter);
	expect(&declaration, "(");
	while (!take(&declaration, ")")) {
		parameter = read_parameter(&declaration);
		names += parameter.role == CEL_ROLE_NAME;
		if (signature->variadic || names > CEL_NAMES_MAX)
			malformed(&declaration);
		ARENA_APPEND(arena, parameters, signature->count, parameter);
		signature->variadic = take(&declaration, "...");
		take(&declaration, ",");
	}
	signature->overload = overload;
	signature->parameters = parameters;
	signature->result = read_last_type(&declaration);

	struct hash *functions = &environment->tables[CEL_FUNCTIONS];
	struct cel_signature *last = hash_get(functions, name.data, name.length);
	if (last == NULL) {
		arena_index(functions, name.data, name.length, signature);
		return;
	}
	while (last->next != NULL)
		last = last->next;
	last->next = signature;
}

void
cel_add_class(struct cel_environment *environment, const struct cel_class *class)
{
	struct arena *arena = &environment->arena;
	struct cel_declared_class *declared = arena_array(arena, 1, sizeof(*declared));

	declared->type = (struct cel_type){ .kind = CEL_OBJECT, .class = class };
	declared->fields = arena_array(arena, class->field_count, sizeof(struct cel_type *));
	arena_index(&environment->tables[CEL_CLASSES], class->name, strlen(class->name), declared);
	for (size_t i = 0; i < class->field_count; i++)
		declared->fields[i] = cel_type(environment, class->fields[i].type);
}

void
cel_add_library(struct cel_environment *environment, const struct cel_library *library)
{
	for (size_t i = 0; i < library->class_count; i++)
		cel_add_class(environment, library->classes[i]);
	for (size_t i = 0; i < library->overload_count; i++)
		add_overload(environment, &library->overloads[i]);
}

void
cel_add_variable(struct cel_environment *environment, const char *name, const struct cel_type *type,
    cel_reader *read, const void *data)
{
	struct cel_variable *variable = arena_array(&environment->arena, 1, sizeof(*variable));

	*variable = (struct cel_variable){ type, read, data };
	arena_index(&environment->tables[CEL_VARIABLES], name, strlen(name), variable);
}
