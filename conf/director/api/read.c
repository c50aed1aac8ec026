/* The resolvers of queries. A Resource, from model_get(), has its fields in its document. */
#include "conf/director/api/resolve.h"
#include "conf/director/model/document.h"
#include "conf/director/network/network.h"

#define PAGE_WEIGHT_MAX (GRAPHQL_COST_MAX / 4)

json_t *
api_typed(json_t *resource)
{
	const char *kind = document_text(resource, "kind");

	if (strcmp(kind, KIND_VPC) == 0)
		kind = "Vpc";
	if (resource != NULL)
		json_object_set_new(resource, "__typename",
		    document_built(json_string(graphql_implements(api_schema(), kind, "Resource")
		            ? kind
		            : "OtherResource")));
	return resource;
}

/* The namespace of what is inside an Organization or a Project; NULL inside a root. */
static const char *
api_inside(const json_t *resource, char namespace[NAMESPACE_SIZE])
{
	const char *outer = document_text(resource, "namespace");

	if (json_object_get(resource, "name") == NULL)
		return NULL;
	snprintf(namespace, NAMESPACE_SIZE, "%s%s%s", outer, outer[0] != '\0' ? "/" : "",
	    document_text(resource, "name"));
	return namespace;
}

json_t *
api_get_project(struct model_call *model, const char *id)
{
	char organization[NAMESPACE_SIZE];

	if (!namespace_is_valid(id) || namespace_level(id) != LEVEL_PROJECT)
		return model_refuse(model, REFUSAL_NOT_FOUND,
		    "Project not found: an id is \"ORGANIZATION/PROJECT\"");
	json_t *project = model_get(
	    model, "Project", namespace_organization(id, organization), strchr(id, '/') + 1);

	return api_unnamed(model, api_typed(project), "Project");
}

/* A page of large objects ends early, so that a client which pages can always read them all. */
static json_t *
list(struct graphql_call *call, struct model_query query)
{
	const json_t *first = json_object_get(call->arguments, "first");
	uint64_t weight = 0;
	size_t count = 0;

	query.first = json_integer_value(first);
	query.after = api_argument(call, "after");
	if (json_is_integer(first) && (query.first < 1 || query.first > MODEL_PAGE_MAX))
		return graphql_fail(call, "INVALID", "first must be from 1 to %d", MODEL_PAGE_MAX);
	json_t *page = model_list(call->context, &query);
	const json_t *items = json_object_get(page, "items");

	while (count < json_array_size(items) && weight < PAGE_WEIGHT_MAX)
		weight += graphql_weigh(json_array_get(items, count++));
	/* Reading takes time, even if little of it is asked for. */
	call->cost += json_array_size(items) * API_COST_ITEM + weight / 2;
	if (count < json_array_size(items)) {
		json_decref(page);
		query.first = (int64_t)count;
		page = model_list(call->context, &query);
		items = json_object_get(page, "items");
	}
	for (size_t i = 0; i < json_array_size(items); i++)
		api_typed(json_array_get(items, i));
	return api_answer(call, page);
}

json_t *
api_resolve_resources(struct graphql_call *call)
{
	char buffer[NAMESPACE_SIZE];
	const char *project = api_inside(call->parent, buffer);

	return list(call,
	    (struct model_query){ .kind = api_argument(call, "kind"),
	        .namespace = project != NULL ? project : api_argument(call, "namespace"),
	        .name = api_argument(call, "name") });
}

json_t *
api_resolve_list(struct graphql_call *call)
{
	char namespace[NAMESPACE_SIZE];

	return list(call,
	    (struct model_query){ .kind = api_setting(call, "kind"),
	        .namespace = api_inside(call->parent, namespace) });
}

json_t *
api_resolve_get(struct graphql_call *call)
{
	const char *kind = api_setting(call, "kind");
	char namespace[NAMESPACE_SIZE];
	json_t *resource = model_get(
	    call->context, kind, api_inside(call->parent, namespace), api_argument(call, "name"));

	call->cost += graphql_weigh(resource) / 2;
	return api_answer(call, api_unnamed(call->context, api_typed(resource), kind));
}

json_t *
api_resolve_at(struct graphql_call *call)
{
	json_t *value = json_object_get(call->parent, "document");
	json_t *otherwise = json_object_get(call->settings, "otherwise");

	value = value != NULL ? value : call->parent;
	for (const char *path = api_setting(call, "path"); *path != '\0'; path += *path == '.') {
		const size_t length = strcspn(path, ".");

		value = json_object_getn(value, path, length);
		path += length;
	}
	if (value == NULL || json_is_null(value))
		return json_incref(otherwise);
	/* In a spec, one item may stand for a list of one. */
	if (json_is_array(otherwise) && !json_is_array(value))
		return document_built(json_pack("[O]", value));
	return json_incref(value);
}

json_t *
api_resolve_kinds(struct graphql_call *call)
{
	return model_kinds();
}

json_t *
api_resolve_viewer(struct graphql_call *call)
{
	return api_answer(call, model_viewer(call->context));
}

json_t *
api_resolve_task(struct graphql_call *call)
{
	json_t *task = model_task(call->context, api_argument(call, "id"));

	call->cost += graphql_weigh(task) / 2;
	return api_answer(call, api_unnamed(call->context, task, "Task"));
}

json_t *
api_resolve_tokens(struct graphql_call *call)
{
	json_t *tokens = model_tokens(call->context, api_argument(call, "subject"));

	call->cost += graphql_weigh(tokens) / 2;
	return api_answer(call, tokens);
}

json_t *
api_resolve_project(struct graphql_call *call)
{
	return api_answer(call, api_get_project(call->context, api_argument(call, "id")));
}

json_t *
api_resolve_project_id(struct graphql_call *call)
{
	char id[NAMESPACE_SIZE];

	return document_built(json_string(api_inside(call->parent, id)));
}

json_t *
api_resolve_admin(struct graphql_call *call)
{
	const struct model_call *model = call->context;

	return caller_is_operator(model->caller) ? document_built(json_object()) : NULL;
}
