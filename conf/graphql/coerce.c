/*
 * Input coercion. A literal has been validated, so it is made JSON and then coerced as a variable
 * is. No message repeats a value, which may be a secret.
 */
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "conf/graphql/tree.h"

#define EXACT_MAX 9007199254740992.0 /* whole numbers up to it survive being doubles */

struct coercion {
	struct arena arena;
	uint64_t *work;
	uint32_t nesting;
	struct graphql_place place;          /* of the variable that failed */
	char path[GRAPHQL_MESSAGE_SIZE / 2]; /* to the value in hand */
	json_t *error;
};

static json_t *
number_json(const struct graphql_value *value)
{
	errno = 0;
	const long long whole = strtoll(value->text, NULL, 10);

	if (value->kind == VALUE_INT && errno == 0)
		return json_integer(whole);
	const double real = strtod(value->text, NULL);

	return isfinite(real) ? json_real(real) : json_null();
}

/* Returns NULL for a variable that is absent. */
static json_t *
value_json(const struct graphql_value *value, const json_t *variables)
{
	if (value->kind == VALUE_VARIABLE)
		return json_incref(json_object_get(variables, value->text));
	if (value->kind == VALUE_OBJECT)
		return graphql_members_json(value->first, variables);
	if (value->kind == VALUE_NULL)
		return json_null();
	if (value->kind == VALUE_BOOLEAN)
		return json_boolean(graphql_same(value->text, "true"));
	if (value->kind == VALUE_STRING || value->kind == VALUE_ENUM || value->identifier)
		return document_built(json_string_nocheck(value->text));
	if (value->kind != VALUE_LIST)
		return document_built(number_json(value));
	json_t *list = document_built(json_array());

	for (const struct graphql_value *each = value->first; each != NULL; each = each->next) {
		json_t *element = value_json(each, variables);

		document_append(list, element != NULL ? element : json_null());
	}
	return list;
}

json_t *
graphql_members_json(const struct graphql_value *values, const json_t *variables)
{
	json_t *object = document_built(json_object());

	for (const struct graphql_value *each = values; each != NULL; each = each->next) {
		json_t *member = value_json(each, variables);

		if (member != NULL)
			graphql_set(object, each->name, member);
	}
	return object;
}

static bool
is_text(const json_t *value)
{
	return json_is_string(value) &&
	    strlen(json_string_value(value)) == json_string_length(value);
}

static bool
is_whole(const json_t *value, double least, double most)
{
	const double number = json_number_value(value);

	return json_is_number(value) && number >= least && number <= most &&
	    number == (double)(json_int_t)number;
}

static json_t *
coerce_id(json_t *value)
{
	if (json_is_integer(value))
		return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
	if (is_whole(value, -EXACT_MAX, EXACT_MAX))
		return json_sprintf("%" JSON_INTEGER_FORMAT, (json_int_t)json_real_value(value));
	return is_text(value) ? json_incref(value) : NULL;
}

json_t *
graphql_coerce_leaf(const struct graphql_type *type, json_t *value)
{
	bool fits = true;

	if (graphql_same(type->name, "ID"))
		return coerce_id(value);
	if (graphql_same(type->name, "Int"))
		return is_whole(value, INT32_MIN, INT32_MAX)
		    ? json_integer((json_int_t)json_number_value(value))
		    : NULL;
	if (type->kind == TYPE_ENUM)
		fits = is_text(value) &&
		    graphql_find_field(type->fields, json_string_value(value)) != NULL;
	else if (graphql_same(type->name, "String"))
		fits = is_text(value);
	else if (graphql_same(type->name, "Float"))
		fits = json_is_number(value);
	else if (graphql_same(type->name, "Boolean"))
		fits = json_is_boolean(value);
	return fits ? json_incref(value) : NULL;
}

static void
weigh(json_t *value, uint64_t *weight)
{
	const char *key;
	json_t *each;

	*weight += 1 + json_string_length(value) / GRAPHQL_COST_BYTES;
	for (size_t i = 0; i < json_array_size(value) && *weight <= GRAPHQL_COST_MAX; i++)
		weigh(json_array_get(value, i), weight);
	json_object_foreach (value, key, each) {
		if (*weight > GRAPHQL_COST_MAX)
			return;
		*weight += strlen(key) / GRAPHQL_COST_BYTES;
		weigh(each, weight);
	}
}

uint64_t
graphql_weigh(const json_t *value)
{
	uint64_t weight = 0;

	weigh((json_t *)value, &weight);
	return weight;
}

static json_t *fail(struct coercion *coercion, const char *format, ...) PRINTF_LIKE(2, 3);

static json_t *
fail(struct coercion *coercion, const char *format, ...)
{
	char message[GRAPHQL_MESSAGE_SIZE];
	const size_t lead = (size_t)snprintf(message, sizeof(message), "%s: ", coercion->path);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message + lead, sizeof(message) - lead, format, arguments);
	va_end(arguments);
	coercion->error = graphql_error("INVALID", message);
	return NULL;
}

static json_t *coerce(
    struct coercion *coercion, json_t *value, const struct graphql_reference *type);

static json_t *
coerce_list(struct coercion *coercion, json_t *value, const struct graphql_reference *element)
{
	const size_t end = strlen(coercion->path);
	const bool single = !json_is_array(value);
	json_t *list = document_built(json_array());

	for (size_t i = 0; i < (single ? 1 : json_array_size(value)); i++) {
		if (!single)
			snprintf(coercion->path + end, sizeof(coercion->path) - end, "[%zu]", i);
		json_t *each = coerce(coercion, single ? value : json_array_get(value, i), element);

		if (each == NULL) {
			json_decref(list);
			return NULL;
		}
		document_append(list, each);
	}
	return list;
}

static json_t *
coerce_fields(struct coercion *coercion, const json_t *given, const struct graphql_field *fields)
{
	const size_t end = strlen(coercion->path);
	json_t *object = document_built(json_object());

	for (const struct graphql_field *field = fields; field != NULL; field = field->next) {
		json_t *value = json_incref(json_object_get(given, field->name));

		(*coercion->work)++;
		if (value == NULL && field->fallback != NULL)
			value = value_json(field->fallback, NULL);
		if (value == NULL && !field->type->required)
			continue;
		snprintf(coercion->path + end, sizeof(coercion->path) - end, "%s%s",
		    coercion->nesting > 0 ? "." : "", field->name);
		json_t *member = coerce(coercion, value, field->type);

		json_decref(value);
		if (member == NULL) {
			if (coercion->nesting == 0)
				coercion->place = field->place;
			json_decref(object);
			return NULL;
		}
		graphql_set(object, field->name, member);
	}
	return object;
}

static json_t *
coerce_object(struct coercion *coercion, json_t *value, const struct graphql_type *type)
{
	const char *key;
	json_t *each;

	if (!json_is_object(value))
		return fail(coercion, "expected an object of type %s", type->name);
	json_object_foreach (value, key, each) {
		if (graphql_find_field(type->fields, key) == NULL)
			return fail(coercion, "%s takes no \"%.64s\"%s", type->name, key,
			    graphql_advise(&coercion->arena, type->fields, key));
	}
	return coerce_fields(coercion, value, type->fields);
}

/* The value is NULL if it is absent. */
static json_t *
coerce(struct coercion *coercion, json_t *value, const struct graphql_reference *type)
{
	const bool leaf = type->element == NULL && type->type->kind != TYPE_INPUT_OBJECT;
	json_t *result;

	*coercion->work += leaf ? graphql_weigh(value) : 1;
	if (*coercion->work > GRAPHQL_COST_MAX || coercion->nesting >= GRAPHQL_NESTING_MAX)
		return fail(coercion, "the input is too large, or too deep");
	if (value == NULL || json_is_null(value))
		return !type->required ? json_null()
		                       : fail(coercion, "a value of type %s is needed",
		                             graphql_spell(&coercion->arena, type));
	if (leaf) {
		result = graphql_coerce_leaf(type->type, value);
		return result != NULL ? result : fail(coercion, "expected %s", type->name);
	}
	coercion->nesting++;
	result = type->element != NULL ? coerce_list(coercion, value, type->element)
	                               : coerce_object(coercion, value, type->type);
	coercion->nesting--;
	return result;
}

json_t *
graphql_coerce(const struct graphql_field *fields, const json_t *given, bool variables,
    uint64_t *work, json_t **error)
{
	struct coercion coercion = { .work = work, .path = { variables ? '$' : '\0' } };
	json_t *coerced = coerce_fields(&coercion, given, fields);

	if (coerced == NULL && variables)
		graphql_locate(coercion.error, coercion.place);
	*error = coercion.error;
	arena_free(&coercion.arena);
	return coerced;
}
