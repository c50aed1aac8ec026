/* The resolvers of mutations. Each is one transaction, which a clientToken lets a client repeat. */
#include "conf/director/api/resolve.h"
#include "conf/director/console/ticket.h"
#include "conf/director/model/document.h"
#include "conf/director/policy/policy.h"

/* The context of a "run" is the call. */
static json_t *
mutate(struct graphql_call *call, json_t *(*run)(struct model_call *model, void *context))
{
	const json_t *generation = json_object_get(call->arguments, "ifMatchGeneration");

	if (json_integer_value(generation) < 0)
		return graphql_fail(call, "INVALID", "ifMatchGeneration cannot be negative");
	call->cost += graphql_weigh(call->arguments);
	return api_answer(call,
	    model_mutate(call->context, api_argument(call, "clientToken"), call->field,
	        call->arguments, run, call));
}

static struct model_order
order_of(const struct graphql_call *call)
{
	static const char *const places[] = { "namespace", "projectId", "organization" };
	const json_t *generation = json_object_get(call->arguments, "ifMatchGeneration");
	struct model_order order = {
		.dry_run = json_is_true(json_object_get(call->arguments, "dryRun")),
		.force = json_is_true(json_object_get(call->arguments, "force")),
		.must_match = json_is_integer(generation),
		.generation = json_integer_value(generation),
	};

	for (size_t i = 0; i < COUNT(places) && order.namespace == NULL; i++)
		order.namespace = api_argument(call, places[i]);
	return order;
}

static json_t *
run_apply(struct model_call *model, void *context)
{
	const struct graphql_call *call = context;
	const struct model_order order = order_of(call);

	return model_apply(model, json_object_get(call->arguments, "files"), &order);
}

json_t *
api_resolve_apply(struct graphql_call *call)
{
	return mutate(call, run_apply);
}

static json_t *
run_delete(struct model_call *model, void *context)
{
	const struct graphql_call *call = context;
	const struct model_order order = order_of(call);
	const char *kind = api_setting(call, "kind");

	return model_delete(model, kind != NULL ? kind : api_argument(call, "kind"),
	    api_argument(call, "name"), &order);
}

json_t *
api_resolve_delete(struct graphql_call *call)
{
	return mutate(call, run_delete);
}

static json_t *
run_delete_documents(struct model_call *model, void *context)
{
	const struct graphql_call *call = context;
	const struct model_order order = order_of(call);

	return model_delete_documents(model, json_object_get(call->arguments, "files"), &order);
}

json_t *
api_resolve_delete_documents(struct graphql_call *call)
{
	return mutate(call, run_delete_documents);
}

static json_t *
run_create_token(struct model_call *model, void *context)
{
	const struct graphql_call *call = context;
	const json_t *lifetime = json_object_get(call->arguments, "lifetimeSeconds");

	if (json_is_integer(lifetime) && json_integer_value(lifetime) < 1)
		return model_refuse(model, REFUSAL_INVALID, "lifetimeSeconds must be at least 1");
	return model_create_token(
	    model, api_argument(call, "subject"), json_integer_value(lifetime));
}

json_t *
api_resolve_create_token(struct graphql_call *call)
{
	return mutate(call, run_create_token);
}

static json_t *
run_revoke_token(struct model_call *model, void *context)
{
	return api_unnamed(model, model_revoke_token(model, api_argument(context, "id")), "Token");
}

json_t *
api_resolve_revoke_token(struct graphql_call *call)
{
	return mutate(call, run_revoke_token);
}

static json_t *
run_approve(struct model_call *model, void *context)
{
	return change_approve(model, api_argument(context, "id"));
}

json_t *
api_resolve_approve(struct graphql_call *call)
{
	return mutate(call, run_approve);
}

static json_t *
run_reject(struct model_call *model, void *context)
{
	return change_reject(model, api_argument(context, "id"));
}

json_t *
api_resolve_reject(struct graphql_call *call)
{
	return mutate(call, run_reject);
}

/* A ticket opens one console once, so a repeat needs a new one, and nothing is replayed. */
json_t *
api_resolve_console_ticket(struct graphql_call *call)
{
	return api_answer(call,
	    console_ticket(call->context, api_argument(call, "namespace"),
	        api_argument(call, "pod"), api_argument(call, "kind"),
	        json_object_get(call->arguments, "command")));
}

/* A null removes a key in an update. Anywhere else, it is as if the key were left out. */
static json_t *
spec_of(const struct graphql_call *call, const struct model_order *order)
{
	const char *only = api_setting(call, "key"), *key;
	json_t *value;

	if (only != NULL)
		return json_pack("{sO?}", only, json_object_get(call->arguments, only));
	json_t *spec = document_built(json_object());

	json_object_foreach (json_object_get(call->arguments, "spec"), key, value) {
		if (order->merge || !json_is_null(value))
			json_object_set(spec, key, value);
	}
	return spec;
}

/* A typed mutation's document: its spec is the argument "spec", and its labels are "labels". */
static json_t *
apply_typed(
    struct model_call *model, const struct graphql_call *call, const struct model_order *order)
{
	json_t *labels = json_object_get(call->arguments, "labels");
	const char *kind = api_setting(call, "kind"), *name = api_argument(call, "name");
	const char *phase = api_setting(call, "phase");
	json_t *document =
	    document_built(json_pack("{ss s{ss sO*} so so*}", "kind", kind, "metadata", "name",
	        name, "labels", json_is_null(labels) ? NULL : labels, "spec", spec_of(call, order),
	        "status", phase != NULL ? json_pack("{ss}", "phase", phase) : NULL));
	json_t *task = model_apply_document(model, document, order);

	json_decref(document);
	if (task == NULL || !json_is_true(json_object_get(call->settings, "itself")))
		return task;
	const json_t *result = json_array_get(json_object_get(task, "results"), 0);
	json_t *resource = model_get(model, kind, document_text(result, "namespace"), name);

	json_decref(task);
	return api_typed(resource);
}

static json_t *
run_replace(struct model_call *model, void *context)
{
	const struct model_order order = order_of(context);

	return apply_typed(model, context, &order);
}

json_t *
api_resolve_replace(struct graphql_call *call)
{
	return mutate(call, run_replace);
}

static json_t *
run_create(struct model_call *model, void *context)
{
	struct model_order order = order_of(context);

	order.must_match = true;
	order.generation = 0;
	return apply_typed(model, context, &order);
}

json_t *
api_resolve_create(struct graphql_call *call)
{
	return mutate(call, run_create);
}

static json_t *
run_update(struct model_call *model, void *context)
{
	struct model_order order = order_of(context);

	order.must_exist = order.merge = true;
	return apply_typed(model, context, &order);
}

json_t *
api_resolve_update(struct graphql_call *call)
{
	return mutate(call, run_update);
}
