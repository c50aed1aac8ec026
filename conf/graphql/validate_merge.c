/*
 * Fields that share a key must merge. The specification compares every pair. Both of its conditions
 * are equivalences, so here each field is compared with the first of its group.
 */
#include "conf/graphql/tree.h"

struct merger {
	struct graphql_request *request;
	json_t *errors;
};

/* Says nothing of a conflict that follows from another. */
static bool
may_go_on(const struct merger *merger)
{
	if (merger->request->work > GRAPHQL_COST_MAX && json_array_size(merger->errors) == 0)
		graphql_report(merger->errors, (struct graphql_place){ 0 },
		    "the document is too large: too many of its fields overlap");
	return json_array_size(merger->errors) == 0;
}

static void
report_conflict(const struct merger *merger, const struct graphql_selection *one,
    const struct graphql_selection *other, const char *what)
{
	char message[GRAPHQL_MESSAGE_SIZE];

	snprintf(message, sizeof(message), "\"%s\" is asked for with different %s; use an alias",
	    one->key, what);
	json_t *error = graphql_error("INVALID", message);

	graphql_locate(error, one->place);
	graphql_locate(error, other->place);
	graphql_add_error(merger->errors, error);
}

static bool
same_shape(const struct graphql_reference *one, const struct graphql_reference *other)
{
	if (one->required != other->required || (one->element == NULL) != (other->element == NULL))
		return false;
	if (one->element != NULL)
		return same_shape(one->element, other->element);
	return one->type == other->type ||
	    (graphql_is_composite(one->type) && graphql_is_composite(other->type));
}

static void
compare_shapes(struct merger *merger, const struct graphql_group *groups)
{
	for (; groups != NULL && may_go_on(merger); groups = groups->next) {
		const struct graphql_selection *first = groups->selections[0];

		for (size_t i = 1; i < groups->count && may_go_on(merger); i++) {
			if (!same_shape(first->field->type, groups->selections[i]->field->type))
				report_conflict(merger, first, groups->selections[i], "types");
		}
		compare_shapes(merger,
		    graphql_collect(merger->request, groups->selections, groups->count, NULL));
	}
}

/* Those with names may be in any order. */
static bool
same_values(
    struct merger *merger, const struct graphql_value *ones, const struct graphql_value *others)
{
	const struct graphql_value *one = ones, *beside = others;

	for (; one != NULL && beside != NULL; one = one->next, beside = beside->next) {
		const struct graphql_value *other = one->name != NULL ? others : beside;

		for (; one->name != NULL && other != NULL && !graphql_same(one->name, other->name);
		     other = other->next)
			merger->request->work++;
		merger->request->work += 1 + strlen(one->text) / GRAPHQL_COST_BYTES;
		if (other == NULL || !may_go_on(merger) || one->kind != other->kind ||
		    !graphql_same(one->text, other->text) ||
		    !same_values(merger, one->first, other->first))
			return false;
	}
	return one == NULL && beside == NULL;
}

static void compare_fields(struct merger *merger, const struct graphql_group *groups);

/* Those of the group that may meet on an object of this type: its own, and any abstract type's. */
static void
compare_on(
    struct merger *merger, const struct graphql_group *group, const struct graphql_type *type)
{
	const struct graphql_selection **met = NULL;
	size_t count = 0;

	merger->request->work += group->count;
	for (size_t i = 0; i < group->count && may_go_on(merger); i++) {
		const struct graphql_selection *each = group->selections[i];

		if (each->parent != type && each->parent->kind == TYPE_OBJECT)
			continue;
		ARENA_APPEND(&merger->request->arena, met, count, each);
		if (each == met[0])
			continue;
		if (!graphql_same(met[0]->name, each->name))
			report_conflict(merger, met[0], each, "fields");
		else if (!same_values(merger, met[0]->arguments, each->arguments) &&
		    may_go_on(merger))
			report_conflict(merger, met[0], each, "arguments");
	}
	compare_fields(merger, graphql_collect(merger->request, met, count, NULL));
}

static void
compare_fields(struct merger *merger, const struct graphql_group *groups)
{
	for (; groups != NULL && may_go_on(merger); groups = groups->next) {
		struct hash types = { 0 };

		for (size_t i = 0; i < groups->count; i++) {
			const struct graphql_type *type = groups->selections[i]->parent;

			if (type->kind != TYPE_OBJECT ||
			    hash_get(&types, type->name, strlen(type->name)) != NULL)
				continue;
			arena_index(&types, type->name, strlen(type->name), type);
			compare_on(merger, groups, type);
		}
		if (types.count == 0)
			compare_on(merger, groups, NULL);
		hash_free(&types, NULL);
	}
}

void
graphql_validate_merging(
    struct graphql_request *request, const struct graphql_definition *operation, json_t *errors)
{
	struct merger merger = { request, errors };
	const struct graphql_selection top = { .first = operation->first }, *tops = &top;
	const struct graphql_group *groups = graphql_collect(request, &tops, 1, NULL);

	compare_fields(&merger, groups);
	compare_shapes(&merger, groups);
	if (may_go_on(&merger) && operation->root == GRAPHQL_SUBSCRIPTION &&
	    (groups->next != NULL || strncmp(groups->selections[0]->name, "__", 2) == 0))
		graphql_report(errors, operation->place,
		    "a subscription selects one field, and none of introspection's");
}
