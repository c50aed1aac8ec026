/* A request, from its text to the plan by which it is executed. */
#include "conf/graphql/tree.h"

static void
plan_field(
    struct graphql_request *request, struct graphql_group *group, const struct graphql_type *type)
{
	const struct graphql_selection *first = group->selections[0];

	group->field = graphql_select_field(request->schema, type, first->name);
	if (group->field->arguments == NULL)
		return;
	json_t *given = graphql_members_json(first->arguments, request->variables);

	group->arguments =
	    graphql_coerce(group->field->arguments, given, false, &request->work, &group->error);
	document_append(request->held, group->arguments != NULL ? group->arguments : group->error);
	json_decref(given);
}

struct graphql_plan *
graphql_plan(struct graphql_request *request, const struct graphql_selection *const *parents,
    size_t count, const struct graphql_type *type)
{
	struct graphql_plan *plan = GRAPHQL_NEW(&request->arena, graphql_plan);

	plan->type = type;
	plan->groups = graphql_collect(request, parents, count, type);
	for (struct graphql_group *group = plan->groups;
	     group != NULL && request->work <= GRAPHQL_COST_MAX; group = group->next)
		plan_field(request, group, type);
	return plan;
}

static bool
choose_operation(struct graphql_request *request, const char *name, json_t *errors)
{
	size_t count = 0;

	for (const struct graphql_definition *each = request->definitions; each != NULL;
	     each = each->next) {
		if (each->condition == NULL &&
		    (name == NULL || (each->name != NULL && graphql_same(each->name, name)))) {
			request->operation = each;
			count++;
		}
	}
	if (count != 1 && name != NULL)
		graphql_report(
		    errors, (struct graphql_place){ 0 }, "there is no operation \"%.256s\"", name);
	else if (count != 1)
		graphql_report(errors, (struct graphql_place){ 0 },
		    "there are several operations: choose one with operationName");
	return count == 1;
}

static bool
coerce_variables(struct graphql_request *request, const json_t *given, json_t *errors)
{
	uint64_t work = 0;
	json_t *error;

	request->variables =
	    graphql_coerce(request->operation->variables, given, true, &work, &error);
	if (request->variables == NULL)
		graphql_add_error(errors, error);
	return request->variables != NULL;
}

/* The top fields' cost is known beforehand, so too many mutations are refused before any runs. */
static bool
plan_root(struct graphql_request *request, json_t *errors)
{
	const struct graphql_definition *operation = request->operation;
	const struct graphql_selection top = { .first = operation->first }, *tops = &top;
	uint64_t cost = 0;

	if (operation->root == GRAPHQL_SUBSCRIPTION && request->work > GRAPHQL_SUBSCRIPTION_MAX) {
		graphql_report(errors, operation->place,
		    "the document is too large for a subscription, which may have about %d "
		    "selections",
		    GRAPHQL_SUBSCRIPTION_MAX / 2);
		return false;
	}
	request->work = 0;
	request->plan = graphql_plan(request, &tops, 1, request->schema->roots[operation->root]);
	const struct graphql_group *first = request->plan->groups;

	for (const struct graphql_group *group = first; group != NULL; group = group->next) {
		if (group->field != NULL && group->field->resolver != NULL)
			cost += group->field->resolver->cost;
	}
	if (cost > GRAPHQL_COST_MAX || request->work > GRAPHQL_COST_MAX)
		graphql_report(errors, operation->place,
		    "the request costs more than %d; ask for less at a time", GRAPHQL_COST_MAX);
	else if (operation->root == GRAPHQL_SUBSCRIPTION && first == NULL)
		graphql_report(errors, operation->place, "the subscription's field is skipped");
	else if (operation->root == GRAPHQL_SUBSCRIPTION && first->error != NULL)
		graphql_add_error(errors, json_incref(first->error));
	return json_array_size(errors) == 0;
}

struct graphql_request *
graphql_prepare(const struct graphql_schema *schema, struct slice document, const char *name,
    const json_t *variables, json_t *errors)
{
	struct arena arena = { 0 };
	struct graphql_request *request = GRAPHQL_NEW(&arena, graphql_request);

	request->arena = arena;
	request->schema = schema;
	request->held = document_built(json_array());
	if (graphql_parse_request(request, document, errors) && graphql_validate(request, errors) &&
	    choose_operation(request, name, errors) &&
	    coerce_variables(request, variables, errors) && plan_root(request, errors))
		return request;
	graphql_request_free(request);
	return NULL;
}

enum graphql_root
graphql_request_root(const struct graphql_request *request)
{
	return request->operation->root;
}

struct graphql_call
graphql_request_source(const struct graphql_request *request)
{
	const struct graphql_group *group = request->plan->groups;

	return (struct graphql_call){ .field = group->field->name,
		.arguments = group->arguments,
		.settings = group->field->settings };
}

void
graphql_request_free(struct graphql_request *request)
{
	if (request == NULL)
		return;
	struct arena arena = request->arena;

	json_decref(request->variables);
	json_decref(request->held);
	arena_free(&arena);
}
