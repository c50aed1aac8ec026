/*
 * Execution. Fields are resolved one after another, in the order asked. A completion that returns
 * NULL has failed, and the nearest place that may be null becomes so.
 */
#include "conf/graphql/tree.h"
#include "privsep/clock.h"

struct run {
	struct graphql_request *request;
	void *context;
	json_t *errors;
	uint64_t cost, deadline_ms;
	bool begun; /* a resolver with a cost has run */
	bool halted;
};

/* A step of the path to the value in hand: a field, or with "listed" an element of its value. */
struct step {
	const struct step *outer;
	struct graphql_group *group;
	bool listed;
	size_t index;
};

static void
append_path(json_t *path, const struct step *step)
{
	if (step->outer != NULL)
		append_path(path, step->outer);
	document_append(path,
	    step->listed ? json_integer((json_int_t)step->index)
	                 : json_string(step->group->selections[0]->key));
}

/* Takes the error. Returns NULL. */
static json_t *
fail(struct run *run, const struct step *step, json_t *error)
{
	json_t *path = document_built(json_array());

	append_path(path, step);
	graphql_locate(error, step->group->selections[0]->place);
	graphql_set(error, "path", path);
	run->cost += graphql_weigh(error);
	if (json_array_size(run->errors) < GRAPHQL_ERRORS_MAX || run->halted)
		document_append(run->errors, error);
	else
		json_decref(error);
	return NULL;
}

static json_t *
fail_type(struct run *run, const struct step *step, const char *wanted)
{
	char message[GRAPHQL_MESSAGE_SIZE];

	snprintf(message, sizeof(message), "the value of \"%s\" is not %s",
	    step->group->field->name, wanted);
	return fail(run, step, graphql_error("INTERNAL", message));
}

static bool
spend(struct run *run, const struct step *step, uint64_t cost)
{
	char message[GRAPHQL_MESSAGE_SIZE];

	run->cost += cost;
	if (run->halted ||
	    (run->cost <= GRAPHQL_COST_MAX && run->request->work <= GRAPHQL_COST_MAX))
		return !run->halted;
	run->halted = true;
	snprintf(message, sizeof(message), "the request costs more than %d; ask for less at a time",
	    GRAPHQL_COST_MAX);
	fail(run, step, graphql_error("INVALID", message));
	return false;
}

/* A resolver's cost is only a guess at its time. */
static bool
may_resolve(struct run *run, const struct step *step, const struct graphql_resolver *resolver)
{
	if (resolver == NULL || resolver->cost == 0)
		return true;
	if (run->begun && run->deadline_ms != 0 && clock_ms() > run->deadline_ms) {
		run->halted = true;
		fail(run, step,
		    graphql_error(
		        "UNAVAILABLE", "the request takes too long; ask for less at a time"));
		return false;
	}
	run->begun = true;
	return spend(run, step, resolver->cost);
}

static json_t *execute_plan(
    struct run *run, const struct step *outer, const struct graphql_plan *plan, json_t *parent);
static json_t *complete(
    struct run *run, const struct step *step, const struct graphql_reference *type, json_t *value);

static json_t *
complete_object(
    struct run *run, const struct step *step, const struct graphql_type *declared, json_t *value)
{
	const struct graphql_type *type = declared;
	struct graphql_group *group = step->group;
	struct graphql_plan *plan = group->plans;

	if (type->kind != TYPE_OBJECT) {
		const char *name = json_string_value(json_object_get(value, "__typename"));

		if (name == NULL || !graphql_implements(run->request->schema, name, declared->name))
			return fail_type(run, step, declared->name);
		type = graphql_find_type(run->request->schema, name);
	}
	while (plan != NULL && plan->type != type)
		plan = plan->next;
	if (plan == NULL) {
		plan = graphql_plan(run->request, group->selections, group->count, type);
		plan->next = group->plans;
		group->plans = plan;
	}
	return spend(run, step, 0) ? execute_plan(run, step, plan, value) : NULL;
}

static json_t *
complete_list(struct run *run, const struct step *outer, const struct graphql_reference *element,
    const json_t *value)
{
	struct step step = { .outer = outer, .group = outer->group, .listed = true };

	if (!json_is_array(value))
		return fail_type(run, outer, "a list");
	json_t *list = document_built(json_array());

	for (; step.index < json_array_size(value); step.index++) {
		json_t *each = complete(run, &step, element, json_array_get(value, step.index));

		if (each == NULL && (element->required || run->halted)) {
			json_decref(list);
			return NULL;
		}
		document_append(list, each != NULL ? each : json_null());
	}
	return list;
}

/* On the way out, a whole number or a boolean may stand for a string. */
static json_t *
complete_leaf(const struct graphql_type *type, json_t *value)
{
	if (json_is_integer(value) && graphql_same(type->name, "String"))
		return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
	if (json_is_boolean(value) && graphql_same(type->name, "String"))
		return json_string(json_is_true(value) ? "true" : "false");
	return graphql_coerce_leaf(type, value);
}

static json_t *
complete(
    struct run *run, const struct step *step, const struct graphql_reference *type, json_t *value)
{
	const bool leaf = type->element == NULL && !graphql_is_composite(type->type);

	if (!spend(run, step, leaf ? graphql_weigh(value) : 1))
		return NULL;
	if (value == NULL || json_is_null(value))
		return type->required ? fail_type(run, step, "there") : json_null();
	if (type->element != NULL)
		return complete_list(run, step, type->element, value);
	if (!leaf)
		return complete_object(run, step, type->type, value);
	json_t *result = complete_leaf(type->type, value);

	return result != NULL ? result : fail_type(run, step, type->name);
}

static json_t *
resolve_introspection(const struct graphql_schema *schema, const struct graphql_type *type,
    const struct graphql_call *call)
{
	if (graphql_same(call->field, "__typename"))
		return document_built(json_string(type->name));
	if (graphql_same(call->field, "__schema"))
		return json_incref(schema->described);
	const char *name = json_string_value(json_object_get(call->arguments, "name"));

	if (name == NULL || name[0] == '@')
		return NULL;
	return json_incref(json_object_get(schema->described_types, name));
}

static json_t *
execute_field(
    struct run *run, const struct step *step, const struct graphql_type *type, json_t *parent)
{
	const struct graphql_group *group = step->group;
	const struct graphql_field *field = group->field;
	struct graphql_call call = { .field = field->name,
		.parent = parent,
		.arguments = group->arguments,
		.settings = field->settings,
		.context = run->context };
	json_t *value;

	if (!spend(run, step, strlen(group->selections[0]->key) / GRAPHQL_COST_BYTES) ||
	    !may_resolve(run, step, field->resolver))
		return NULL;
	if (group->error != NULL)
		return fail(run, step, document_built(json_deep_copy(group->error)));
	if (field->resolver != NULL)
		value = field->resolver->resolve(&call);
	else if (strncmp(field->name, "__", 2) == 0)
		value = resolve_introspection(run->request->schema, type, &call);
	else
		value = json_incref(json_object_get(parent, field->name));
	run->cost += call.cost;
	json_t *result = call.error != NULL ? fail(run, step, call.error)
	                                    : complete(run, step, field->type, value);

	json_decref(value);
	return result;
}

static json_t *
execute_plan(
    struct run *run, const struct step *outer, const struct graphql_plan *plan, json_t *parent)
{
	json_t *object = document_built(json_object());

	for (struct graphql_group *group = plan->groups; group != NULL; group = group->next) {
		const struct step step = { .outer = outer, .group = group };
		json_t *value = execute_field(run, &step, plan->type, parent);

		if (value == NULL && (group->field->type->required || run->halted)) {
			json_decref(object);
			return NULL;
		}
		graphql_set(object, group->selections[0]->key, value != NULL ? value : json_null());
	}
	return object;
}

json_t *
graphql_execute(
    struct graphql_request *request, json_t *root, void *context, struct graphql_budget *budget)
{
	struct run run = { .request = request,
		.context = context,
		.deadline_ms = budget->deadline_ms,
		.errors = document_built(json_array()) };
	json_t *data = execute_plan(&run, NULL, request->plan, root);
	json_t *response = document_built(json_object());

	if (json_array_size(run.errors) > 0)
		graphql_set(response, "errors", json_incref(run.errors));
	graphql_set(response, "data", data != NULL ? data : json_null());
	json_decref(run.errors);
	budget->cost += run.cost;
	return response;
}
