/* Looking things up by name, and how types relate. */
#include "conf/graphql/tree.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

struct graphql_type *
graphql_find_type(const struct graphql_schema *schema, const char *name)
{
	return hash_get(&schema->index, name, strlen(name));
}

struct graphql_field *
graphql_find_field(const struct graphql_field *fields, const char *name)
{
	while (fields != NULL && !graphql_same(fields->name, name))
		fields = fields->next;
	return (struct graphql_field *)fields;
}

const struct graphql_field *
graphql_select_field(
    const struct graphql_schema *schema, const struct graphql_type *type, const char *name)
{
	if (graphql_same(name, "__typename") ||
	    (type == schema->roots[GRAPHQL_QUERY] && strncmp(name, "__", 2) == 0))
		type = graphql_find_type(schema, "__Meta");
	return graphql_find_field(type->fields, name);
}

struct graphql_value *
graphql_find_value(const struct graphql_value *values, const char *name)
{
	while (values != NULL && !graphql_same(values->name, name))
		values = values->next;
	return (struct graphql_value *)values;
}

const struct graphql_directive *
graphql_find_directive(const struct graphql_directive *directives, const char *name)
{
	while (directives != NULL && !graphql_same(directives->name, name))
		directives = directives->next;
	return directives;
}

const struct graphql_type *
graphql_link(
    const struct graphql_schema *schema, struct graphql_reference *reference, json_t *errors)
{
	while (reference->element != NULL)
		reference = reference->element;
	const struct graphql_type *type = graphql_find_type(schema, reference->name);
	struct nearest nearest = { .wanted = reference->name };

	reference->type = type != NULL && !type->hidden ? type : NULL;
	if (reference->type != NULL || json_array_size(errors) >= GRAPHQL_ERRORS_MAX)
		return reference->type;
	for (type = schema->types; type != NULL; type = type->next) {
		if (!type->hidden && type->kind != TYPE_DIRECTIVE)
			nearest_offer(&nearest, type->name);
	}
	graphql_report(errors, reference->place, "there is no type \"%s\"%s", reference->name,
	    nearest_advice(&nearest));
	return NULL;
}

const struct graphql_type *
graphql_named(const struct graphql_reference *reference)
{
	while (reference->element != NULL)
		reference = reference->element;
	return reference->type;
}

bool
graphql_is_composite(const struct graphql_type *type)
{
	return type->kind == TYPE_OBJECT || type->kind == TYPE_INTERFACE ||
	    type->kind == TYPE_UNION;
}

bool
graphql_is_input(const struct graphql_type *type)
{
	return type->kind == TYPE_SCALAR || type->kind == TYPE_ENUM ||
	    type->kind == TYPE_INPUT_OBJECT;
}

static bool
is_related(const struct graphql_type *type, const struct graphql_type *named)
{
	for (const struct graphql_reference *each = type->related; each != NULL;
	     each = each->next) {
		if (each->type == named)
			return true;
	}
	return false;
}

bool
graphql_covers(const struct graphql_type *outer, const struct graphql_type *inner)
{
	if (outer->kind == TYPE_UNION && is_related(outer, inner))
		return true;
	return outer == inner || (outer->kind == TYPE_INTERFACE && is_related(inner, outer));
}

bool
graphql_implements(const struct graphql_schema *schema, const char *name, const char *abstract)
{
	const struct graphql_type *type = graphql_find_type(schema, name);

	return type != NULL && type->kind == TYPE_OBJECT &&
	    graphql_covers(graphql_find_type(schema, abstract), type);
}

bool
graphql_accepts(const struct graphql_reference *outer, const struct graphql_reference *inner)
{
	if ((outer->required && !inner->required) ||
	    (outer->element == NULL) != (inner->element == NULL))
		return false;
	if (outer->element != NULL)
		return graphql_accepts(outer->element, inner->element);
	return graphql_covers(outer->type, inner->type);
}

const char *
graphql_spell(struct arena *arena, const struct graphql_reference *reference)
{
	const bool list = reference->element != NULL;
	const char *inner = list ? graphql_spell(arena, reference->element) : reference->name;
	const size_t size = strlen(inner) + sizeof("[]!");
	char *text = arena_array(arena, size, 1);

	snprintf(text, size, list ? "[%s]%s" : "%s%s", inner, reference->required ? "!" : "");
	return text;
}

const char *
graphql_advise(struct arena *arena, const struct graphql_field *fields, const char *name)
{
	struct nearest nearest = { .wanted = name };

	for (; fields != NULL; fields = fields->next)
		nearest_offer(&nearest, fields->name);
	return arena_text(arena, slice_of(nearest_advice(&nearest)));
}
