/* The fields of a selection set, through its fragments, grouped by their key in the response. */
#include "conf/graphql/tree.h"

struct collector {
	struct graphql_request *request;
	const struct graphql_type *type;
	struct hash groups;
	struct graphql_group **last;
	uint32_t visit;
};

static bool
directive_says(const struct collector *collector, const struct graphql_selection *selection,
    const char *name, bool otherwise)
{
	const struct graphql_directive *directive =
	    graphql_find_directive(selection->directives, name);

	if (directive == NULL)
		return otherwise;
	const struct graphql_value *value = directive->arguments;

	if (value->kind == VALUE_VARIABLE)
		return json_is_true(json_object_get(collector->request->variables, value->text));
	return graphql_same(value->text, "true");
}

static bool
applies(const struct collector *collector, const struct graphql_selection *selection)
{
	const struct graphql_reference *condition =
	    selection->fragment != NULL ? selection->fragment->condition : selection->condition;

	if (collector->type == NULL)
		return true;
	return (condition == NULL || graphql_covers(condition->type, collector->type)) &&
	    !directive_says(collector, selection, "@skip", false) &&
	    directive_says(collector, selection, "@include", true);
}

static void
add_field(struct collector *collector, const struct graphql_selection *selection)
{
	struct arena *arena = &collector->request->arena;
	const size_t length = strlen(selection->key);
	struct graphql_group *group = hash_get(&collector->groups, selection->key, length);

	if (group == NULL) {
		group = GRAPHQL_NEW(arena, graphql_group);
		arena_index(&collector->groups, selection->key, length, group);
		*collector->last = group;
		collector->last = &group->next;
	}
	ARENA_APPEND(arena, group->selections, group->count, selection);
}

static void
collect(struct collector *collector, const struct graphql_selection *first)
{
	for (const struct graphql_selection *each = first; each != NULL; each = each->next) {
		collector->request->work++;
		if (!applies(collector, each))
			continue;
		if (each->kind == SELECTION_FIELD) {
			add_field(collector, each);
		} else if (each->kind == SELECTION_INLINE) {
			collect(collector, each->first);
		} else if (each->fragment->visit != collector->visit) {
			each->fragment->visit = collector->visit;
			collect(collector, each->fragment->first);
		}
	}
}

struct graphql_group *
graphql_collect(struct graphql_request *request, const struct graphql_selection *const *parents,
    size_t count, const struct graphql_type *type)
{
	struct graphql_group *first = NULL;
	struct collector collector = {
		.request = request, .type = type, .last = &first, .visit = ++request->visits
	};

	for (size_t i = 0; i < count; i++)
		collect(&collector, parents[i]->first);
	hash_free(&collector.groups, NULL);
	return first;
}
