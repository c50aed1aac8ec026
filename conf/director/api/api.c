/* A request's envelope, and the model's refusals as errors. */
#include "conf/director/api/resolve.h"
#include "conf/director/child/child.h"
#include "conf/director/model/document.h"
#include "conf/director/store/store.h"
#include "privsep/clock.h"

#define SUBSCRIPTION_BYTES 16384
#define BRIEF_MS 250   /* reading for longer is charged by the time */
#define COST_A_MS 2000 /* at the usual rate, one subject then has a quarter of the server */
/* A mutation may have waited for another tenant's, so it is charged by its CPU time. */
#define BRIEF_WORK_MS 50
#define COST_A_WORK_MS 10000 /* a millisecond then takes four to earn, at the default rate */

const char *
api_argument(const struct graphql_call *call, const char *name)
{
	return json_string_value(json_object_get(call->arguments, name));
}

const char *
api_setting(const struct graphql_call *call, const char *name)
{
	return json_string_value(json_object_get(call->settings, name));
}

json_t *
api_error(struct model_call *model)
{
	struct slice message = buffer_slice(&model->message);

	while (message.length > 0 && message.data[message.length - 1] == '\n')
		message.length--;
	json_t *error = graphql_error_of(model_refusal_code(model->refusal), message);

	model_call_end(model);
	return error;
}

json_t *
api_answer(struct graphql_call *call, json_t *answer)
{
	struct model_call *model = call->context;

	if (model->refusal == REFUSAL_NONE)
		return answer;
	json_decref(answer);
	call->error = api_error(model);
	return NULL;
}

json_t *
api_unnamed(struct model_call *model, json_t *answer, const char *what)
{
	if (model->refusal != REFUSAL_NOT_FOUND)
		return answer;
	model_call_end(model);
	return model_refuse(model, REFUSAL_NOT_FOUND, "%s not found", what);
}

struct graphql_budget
api_budget(void)
{
	return (
	    struct graphql_budget){ .deadline_ms = clock_ms() + director.config.timeouts_query };
}

uint64_t
api_cost_of_reading(const struct graphql_budget *budget)
{
	const uint64_t spent = clock_ms() - (budget->deadline_ms - director.config.timeouts_query);

	return budget->cost + (spent > BRIEF_MS ? (spent - BRIEF_MS) * COST_A_MS : 0);
}

json_t *
api_refusal(const char *code, const char *message)
{
	return document_built(json_pack("{s[o]}", "errors", graphql_error(code, message)));
}

static enum api_outcome
refuse(json_t *errors, enum api_outcome outcome, const char *message)
{
	json_array_append_new(errors, graphql_error("INVALID", message));
	return outcome;
}

static bool
is_unset_or(const json_t *value, json_type type)
{
	return value == NULL || json_is_null(value) || json_typeof(value) == type;
}

static struct graphql_request *
prepare(const json_t *body, json_t *errors)
{
	const json_t *query = json_object_get(body, "query");
	const json_t *name = json_object_get(body, "operationName");
	const json_t *variables = json_object_get(body, "variables");

	if (!json_is_string(query))
		refuse(
		    errors, API_INVALID, "a request is a JSON object whose \"query\" is a string");
	else if (!is_unset_or(name, JSON_STRING))
		refuse(errors, API_INVALID, "\"operationName\" must be a string");
	else if (!is_unset_or(variables, JSON_OBJECT))
		refuse(errors, API_INVALID, "\"variables\" must be an object");
	else
		return graphql_prepare(api_schema(),
		    (struct slice){ json_string_value(query), json_string_length(query) },
		    json_string_length(name) > 0 ? json_string_value(name) : NULL, variables,
		    errors);
	return NULL;
}

/* All the fields of a query see one moment. */
static json_t *
run_query(struct graphql_request *prepared, struct model_call *model, uint64_t *cost)
{
	struct graphql_budget budget = api_budget();
	const int error = store_begin_read(model->store);

	if (error != 0) {
		model_fail(model, error);
		return document_built(json_pack("{s[o]sn}", "errors", api_error(model), "data"));
	}
	json_t *body = graphql_execute(prepared, NULL, model, &budget);

	store_rollback(model->store);
	*cost += api_cost_of_reading(&budget);
	return body;
}

static json_t *
run_mutation(struct graphql_request *prepared, struct model_call *model, uint64_t *cost)
{
	struct graphql_budget budget = api_budget();
	const uint64_t start = model_work_ms();
	json_t *body = graphql_execute(prepared, NULL, model, &budget);
	const uint64_t spent = model_work_ms() - start;

	*cost += budget.cost;
	if (spent > BRIEF_WORK_MS && !caller_is_operator(model->caller))
		*cost += (spent - BRIEF_WORK_MS) * COST_A_WORK_MS;
	return body;
}

static enum api_outcome
run(const struct api_request *request, struct api_response *response, json_t *errors)
{
	struct model_call model = { .store = request->store, .caller = request->caller };
	struct graphql_request *prepared = prepare(request->body, errors);
	enum api_outcome outcome = API_ANSWERED;

	if (prepared == NULL)
		return API_INVALID;
	/* Half, since a change that has been checked has still to be weighed and written. */
	if (!caller_is_operator(request->caller))
		model.deadline = model_work_ms() + director.config.timeouts_query / 2;
	const enum graphql_root root = graphql_request_root(prepared);
	const bool subscribes = root == GRAPHQL_SUBSCRIPTION && request->transport == API_SOCKET;

	if (subscribes && graphql_weigh(request->body) <= SUBSCRIPTION_BYTES / GRAPHQL_COST_BYTES) {
		response->cost += API_COST_GET;
		response->subscription = api_subscribe(prepared, &model, errors);
		return response->subscription != NULL ? API_SUBSCRIBED : API_INVALID;
	}
	if (subscribes)
		outcome = refuse(errors, API_INVALID, "a subscription's request is at most 16 KiB");
	else if (root == GRAPHQL_SUBSCRIPTION)
		outcome = refuse(errors, API_WRONG_TRANSPORT,
		    "a subscription needs a WebSocket, with the protocol graphql-transport-ws");
	else if (root == GRAPHQL_MUTATION && request->transport == API_GET)
		outcome = refuse(errors, API_WRONG_TRANSPORT, "a mutation needs POST");
	else if (root == GRAPHQL_MUTATION)
		response->body = run_mutation(prepared, &model, &response->cost);
	else
		response->body = run_query(prepared, &model, &response->cost);
	graphql_request_free(prepared);
	return outcome;
}

enum api_outcome
api_run(const struct api_request *request, struct api_response *response)
{
	*response = (struct api_response){ .cost = graphql_weigh(request->body) };
	if (request->caller == NULL) {
		response->body = api_refusal("UNAUTHENTICATED", "a bearer token is needed");
		return API_INVALID;
	}
	json_t *errors = document_built(json_array());
	const enum api_outcome outcome = run(request, response, errors);

	if (json_array_size(errors) > 0)
		response->body = document_built(json_pack("{sO}", "errors", errors));
	json_decref(errors);
	return outcome;
}
