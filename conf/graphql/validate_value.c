/* Validation of values, arguments, directives, and the uses of variables. */
#include <math.h>
#include <stdlib.h>

#include "conf/graphql/tree.h"

/* Advice and spelling take time, which is not spent on an error that would be dropped. */
static bool
is_full(const struct graphql_validator *validator)
{
	return json_array_size(validator->errors) >= GRAPHQL_ERRORS_MAX;
}

/* Without a type, it is within a custom scalar, where any variable may stand. */
static void
validate_variable(struct graphql_validator *validator, const struct graphql_value *value,
    const struct graphql_reference *type, bool has_fallback)
{
	struct graphql_field *variable =
	    hash_get(&validator->variables, value->text, strlen(value->text));

	if (variable == NULL) {
		graphql_report(validator->errors, value->place, "the operation does not define $%s",
		    value->text);
		return;
	}
	variable->used = true;
	if (type == NULL || graphql_named(variable->type) == NULL)
		return;
	struct graphql_reference wanted = *type;

	if (has_fallback || (variable->fallback != NULL && variable->fallback->kind != VALUE_NULL))
		wanted.required = false;
	if (!graphql_accepts(&wanted, variable->type))
		graphql_report(validator->errors, value->place, "$%s is %s, where %s is wanted",
		    value->text, graphql_spell(validator->arena, variable->type),
		    graphql_spell(validator->arena, type));
}

static void
validate_unique(struct graphql_validator *validator, const struct graphql_value *values)
{
	struct hash seen = { 0 };

	if (values == NULL || values->next == NULL)
		return;
	for (const struct graphql_value *each = values; each != NULL; each = each->next) {
		if (hash_get(&seen, each->name, strlen(each->name)) != NULL)
			graphql_report(validator->errors, each->name_place, "\"%s\" is given twice",
			    each->name);
		arena_index(&seen, each->name, strlen(each->name), each);
	}
	hash_free(&seen, NULL);
}

static void
validate_untyped(struct graphql_validator *validator, const struct graphql_value *value)
{
	if (value->kind == VALUE_VARIABLE)
		validate_variable(validator, value, NULL, false);
	if (value->kind == VALUE_OBJECT)
		validate_unique(validator, value->first);
	if (value->kind == VALUE_FLOAT && !isfinite(strtod(value->text, NULL)))
		graphql_report(validator->errors, value->place, "this number is too large");
	for (const struct graphql_value *each = value->first; each != NULL; each = each->next)
		validate_untyped(validator, each);
}

static bool
fits_scalar(const struct graphql_value *value, const char *scalar)
{
	if (graphql_same(scalar, "Int")) {
		const long long number = strtoll(value->text, NULL, 10);

		return value->kind == VALUE_INT && number >= INT32_MIN && number <= INT32_MAX;
	}
	if (graphql_same(scalar, "Float"))
		return value->kind == VALUE_INT || value->kind == VALUE_FLOAT;
	if (graphql_same(scalar, "String"))
		return value->kind == VALUE_STRING;
	if (graphql_same(scalar, "ID"))
		return value->kind == VALUE_STRING || value->kind == VALUE_INT;
	return !graphql_same(scalar, "Boolean") || value->kind == VALUE_BOOLEAN;
}

static bool
fits(const struct graphql_value *value, const struct graphql_type *type)
{
	if (type->kind == TYPE_SCALAR)
		return fits_scalar(value, type->name);
	if (type->kind == TYPE_ENUM)
		return value->kind == VALUE_ENUM &&
		    graphql_find_field(type->fields, value->text) != NULL;
	return value->kind == VALUE_OBJECT;
}

static void
report_unfit(struct graphql_validator *validator, const struct graphql_value *value,
    const struct graphql_reference *type)
{
	static const char *const kinds[] = { "null", "this number", "this number", "a string",
		"a boolean", NULL, "a variable", "a list", "an object" };
	const bool word = value->kind == VALUE_ENUM;
	const bool advised = word && type->type->kind == TYPE_ENUM;

	graphql_report(validator->errors, value->place, "expected %s, not %s%s",
	    graphql_spell(validator->arena, type), word ? value->text : kinds[value->kind],
	    advised ? graphql_advise(validator->arena, type->type->fields, value->text) : "");
}

void
graphql_validate_value(struct graphql_validator *validator, struct graphql_value *value,
    const struct graphql_reference *type, bool has_fallback)
{
	if (is_full(validator))
		return;
	if (value->kind == VALUE_VARIABLE) {
		validate_variable(validator, value, type, has_fallback);
	} else if (value->kind == VALUE_NULL) {
		if (type->required)
			report_unfit(validator, value, type);
	} else if (type->element != NULL && value->kind == VALUE_LIST) {
		for (struct graphql_value *each = value->first; each != NULL; each = each->next)
			graphql_validate_value(validator, each, type->element, false);
	} else if (type->element != NULL) {
		graphql_validate_value(validator, value, type->element, false);
	} else if (!fits(value, type->type)) {
		report_unfit(validator, value, type);
		validate_untyped(validator, value);
	} else if (type->type->kind == TYPE_INPUT_OBJECT) {
		graphql_validate_members(
		    validator, value->first, type->type->fields, type->name, value->place);
	} else {
		value->identifier = graphql_same(type->name, "ID");
		validate_untyped(validator, value);
	}
}

void
graphql_validate_members(struct graphql_validator *validator, struct graphql_value *values,
    const struct graphql_field *fields, const char *owner, struct graphql_place place)
{
	validate_unique(validator, values);
	for (struct graphql_value *each = values; each != NULL && !is_full(validator);
	     each = each->next) {
		const struct graphql_field *field = graphql_find_field(fields, each->name);

		if (field != NULL) {
			graphql_validate_value(
			    validator, each, field->type, field->fallback != NULL);
			continue;
		}
		graphql_report(validator->errors, each->name_place, "%s takes no \"%s\"%s", owner,
		    each->name, graphql_advise(validator->arena, fields, each->name));
		validate_untyped(validator, each);
	}
	for (const struct graphql_field *field = fields; field != NULL; field = field->next) {
		if (field->type->required && field->fallback == NULL &&
		    graphql_find_value(values, field->name) == NULL)
			graphql_report(validator->errors, place, "%s needs \"%s\", of type %s",
			    owner, field->name, graphql_spell(validator->arena, field->type));
	}
}

static bool
belongs(const struct graphql_type *directive, const char *location)
{
	const struct graphql_reference *each = directive->related;

	while (each != NULL && !graphql_same(each->name, location))
		each = each->next;
	return each != NULL;
}

void
graphql_validate_directives(struct graphql_validator *validator,
    const struct graphql_directive *directives, const char *location)
{
	for (const struct graphql_directive *each = directives; each != NULL && !is_full(validator);
	     each = each->next) {
		const struct graphql_type *type = graphql_find_type(validator->schema, each->name);

		if (type == NULL) {
			graphql_report(
			    validator->errors, each->place, "there is no directive %s", each->name);
			continue;
		}
		if (!belongs(type, location))
			graphql_report(validator->errors, each->place, "%s cannot stand on %s",
			    each->name, location);
		if (!type->repeatable && graphql_find_directive(directives, each->name) != each)
			graphql_report(
			    validator->errors, each->place, "%s is given twice", each->name);
		graphql_validate_members(
		    validator, each->arguments, type->fields, each->name, each->place);
	}
}
