/*
 * Validation of a request's operations, fragments and fields. The first walk expands fragments and
 * bounds what it finds, so that no later one can run away.
 */
#include "conf/graphql/tree.h"

struct measure {
	json_t *errors;
	struct hash fragments;
	size_t selections;
};

static size_t
count_values(const struct graphql_value *values)
{
	size_t count = 0;

	for (; values != NULL; values = values->next)
		count += 1 + count_values(values->first);
	return count;
}

static size_t
count_directives(const struct graphql_directive *directives)
{
	size_t count = 0;

	for (; directives != NULL; directives = directives->next)
		count += 1 + count_values(directives->arguments);
	return count;
}

static bool measure_selections(struct graphql_request *request, struct measure *measure,
    struct graphql_selection *first, uint32_t depth, uint32_t nesting);

static bool
measure_spread(struct graphql_request *request, struct measure *measure,
    struct graphql_selection *spread, uint32_t depth, uint32_t nesting)
{
	struct graphql_definition *fragment =
	    hash_get(&measure->fragments, spread->name, strlen(spread->name));

	if (fragment == NULL || fragment->open) {
		graphql_report(measure->errors, spread->place,
		    fragment == NULL ? "there is no fragment \"%s\""
		                     : "fragment \"%s\" spreads itself",
		    spread->name);
		return false;
	}
	spread->fragment = fragment;
	request->work += count_directives(fragment->directives);
	fragment->used = fragment->open = true;
	const bool sound =
	    measure_selections(request, measure, fragment->first, depth, nesting + 1);

	fragment->open = false;
	return sound;
}

static bool
measure_selections(struct graphql_request *request, struct measure *measure,
    struct graphql_selection *first, uint32_t depth, uint32_t nesting)
{
	for (struct graphql_selection *each = first; each != NULL; each = each->next) {
		const uint32_t inner = depth + (each->kind == SELECTION_FIELD);

		request->work += count_values(each->arguments) + count_directives(each->directives);
		if (inner > GRAPHQL_DEPTH_MAX || nesting > GRAPHQL_NESTING_MAX) {
			graphql_report(measure->errors, each->place,
			    "this is too deep: fields nest at most %d deep, and %d with fragments",
			    GRAPHQL_DEPTH_MAX, GRAPHQL_NESTING_MAX);
			return false;
		}
		if (++measure->selections > GRAPHQL_SELECTIONS_MAX ||
		    request->work > GRAPHQL_COST_MAX) {
			graphql_report(measure->errors, each->place,
			    "the document is too large: with fragments expanded, it may have %d "
			    "selections and %d values",
			    GRAPHQL_SELECTIONS_MAX, GRAPHQL_COST_MAX);
			return false;
		}
		if (each->kind == SELECTION_SPREAD
		        ? !measure_spread(request, measure, each, depth, nesting)
		        : !measure_selections(request, measure, each->first, inner, nesting + 1))
			return false;
	}
	return true;
}

static void
index_names(const struct graphql_request *request, struct measure *measure)
{
	const struct graphql_definition *anonymous = NULL;
	struct hash operations = { 0 };
	size_t count = 0;

	for (const struct graphql_definition *each = request->definitions; each != NULL;
	     each = each->next) {
		struct hash *names = each->condition != NULL ? &measure->fragments : &operations;

		count += each->condition == NULL;
		if (each->name == NULL)
			anonymous = each;
		else if (hash_get(names, each->name, strlen(each->name)) != NULL)
			graphql_report(
			    measure->errors, each->place, "\"%s\" is defined twice", each->name);
		else
			arena_index(names, each->name, strlen(each->name), each);
	}
	if (anonymous != NULL && count > 1)
		graphql_report(measure->errors, anonymous->place,
		    "an operation with no name must be the only one");
	hash_free(&operations, NULL);
}

static bool
measure_document(struct graphql_request *request, json_t *errors)
{
	struct measure measure = { .errors = errors };
	const struct graphql_definition *each;

	index_names(request, &measure);
	bool sound = json_array_size(errors) == 0;

	for (each = request->definitions; sound && each != NULL; each = each->next)
		sound = each->condition != NULL ||
		    measure_selections(request, &measure, each->first, 0, 1);
	for (each = request->definitions; sound && each != NULL; each = each->next) {
		if (each->condition != NULL && !each->used)
			graphql_report(
			    errors, each->place, "fragment \"%s\" is never used", each->name);
	}
	hash_free(&measure.fragments, NULL);
	return sound;
}

static bool
overlap(const struct graphql_schema *schema, const struct graphql_type *one,
    const struct graphql_type *other)
{
	if (one == other)
		return true;
	for (const struct graphql_type *type = schema->types; type != NULL; type = type->next) {
		if (type->kind == TYPE_OBJECT && graphql_covers(one, type) &&
		    graphql_covers(other, type))
			return true;
	}
	return false;
}

static void validate_selections(struct graphql_validator *validator,
    struct graphql_selection *first, const struct graphql_type *parent, uint32_t visit);

static void
validate_field(struct graphql_validator *validator, struct graphql_selection *selection,
    const struct graphql_type *parent, uint32_t visit)
{
	const struct graphql_field *field =
	    graphql_select_field(validator->schema, parent, selection->name);

	graphql_validate_directives(validator, selection->directives, "FIELD");
	if (field == NULL) {
		graphql_report(validator->errors, selection->place, "%s has no field \"%s\"%s",
		    parent->name, selection->name,
		    graphql_advise(validator->arena, parent->fields, selection->name));
		return;
	}
	const struct graphql_type *type = graphql_named(field->type);

	selection->parent = parent;
	selection->field = field;
	graphql_validate_members(
	    validator, selection->arguments, field->arguments, field->name, selection->place);
	if (graphql_is_composite(type) == (selection->first != NULL))
		validate_selections(validator, selection->first, type, visit);
	else
		graphql_report(validator->errors, selection->place,
		    "\"%s\" is of type %s, which %s", field->name, type->name,
		    selection->first != NULL ? "has no fields" : "needs its fields chosen in { }");
}

static void
validate_fragment(struct graphql_validator *validator, const struct graphql_selection *selection,
    const struct graphql_type *parent, uint32_t visit)
{
	struct graphql_definition *fragment = selection->fragment;
	struct graphql_reference *condition =
	    fragment != NULL ? fragment->condition : selection->condition;
	const struct graphql_type *type = condition != NULL
	    ? graphql_link(validator->schema, condition, validator->errors)
	    : parent;

	graphql_validate_directives(validator, selection->directives,
	    fragment != NULL ? "FRAGMENT_SPREAD" : "INLINE_FRAGMENT");
	if (type == NULL)
		return;
	if (!graphql_is_composite(type) || !overlap(validator->schema, type, parent)) {
		graphql_report(validator->errors, selection->place,
		    "a fragment on %s can never apply to %s", type->name, parent->name);
	} else if (fragment == NULL) {
		validate_selections(validator, selection->first, type, visit);
	} else if (fragment->visit != visit) {
		fragment->visit = visit;
		graphql_validate_directives(validator, fragment->directives, "FRAGMENT_DEFINITION");
		validate_selections(validator, fragment->first, type, visit);
	}
}

static void
validate_selections(struct graphql_validator *validator, struct graphql_selection *first,
    const struct graphql_type *parent, uint32_t visit)
{
	for (struct graphql_selection *each = first;
	     each != NULL && json_array_size(validator->errors) < GRAPHQL_ERRORS_MAX;
	     each = each->next) {
		if (each->kind == SELECTION_FIELD)
			validate_field(validator, each, parent, visit);
		else
			validate_fragment(validator, each, parent, visit);
	}
}

static void
define_variable(struct graphql_validator *validator, const struct graphql_field *variable)
{
	const size_t length = strlen(variable->name);
	const struct graphql_type *type =
	    graphql_link(validator->schema, variable->type, validator->errors);

	if (hash_get(&validator->variables, variable->name, length) != NULL)
		graphql_report(
		    validator->errors, variable->place, "$%s is defined twice", variable->name);
	arena_index(&validator->variables, variable->name, length, variable);
	graphql_validate_directives(validator, variable->directives, "VARIABLE_DEFINITION");
	if (type != NULL && !graphql_is_input(type))
		graphql_report(validator->errors, variable->type->place, "%s is not an input type",
		    type->name);
	else if (type != NULL && variable->fallback != NULL)
		graphql_validate_value(validator, variable->fallback, variable->type, false);
}

static void
validate_operation(
    struct graphql_request *request, const struct graphql_definition *operation, json_t *errors)
{
	static const char *const locations[] = { "QUERY", "MUTATION", "SUBSCRIPTION" };
	struct graphql_validator validator = {
		.schema = request->schema, .arena = &request->arena, .errors = errors
	};
	const struct graphql_type *root = request->schema->roots[operation->root];
	const struct graphql_field *variable;

	if (root == NULL) {
		graphql_report(errors, operation->place, "the schema has no %s",
		    graphql_root_words[operation->root]);
		return;
	}
	for (variable = operation->variables; variable != NULL; variable = variable->next)
		define_variable(&validator, variable);
	graphql_validate_directives(&validator, operation->directives, locations[operation->root]);
	validate_selections(&validator, operation->first, root, ++request->visits);
	hash_free(&validator.variables, NULL);
	/* After an error, some uses may not have been seen. */
	if (json_array_size(errors) > 0)
		return;
	for (variable = operation->variables; variable != NULL; variable = variable->next) {
		if (!variable->used)
			graphql_report(
			    errors, variable->place, "$%s is never used", variable->name);
	}
	graphql_validate_merging(request, operation, errors);
}

bool
graphql_validate(struct graphql_request *request, json_t *errors)
{
	if (!measure_document(request, errors))
		return false;
	for (const struct graphql_definition *each = request->definitions; each != NULL;
	     each = each->next) {
		if (each->condition == NULL)
			validate_operation(request, each, errors);
	}
	return json_array_size(errors) == 0;
}
