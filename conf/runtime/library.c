/* http.get and resource.get, which behaviors have and filters lack. */
#include <jansson.h>

#include "conf/cel/function.h"
#include "conf/runtime/program.h"
#include "conf/runtime/value.h"
#include "conf/yaml/url.h"

/* What a URL gave in this evaluation. */
struct reply {
	const char *url;
	enum runtime_fetched outcome;
	struct runtime_response response;
};

/* NULL if there have been too many. */
static const struct reply *
fetch(struct evaluation *evaluation, struct slice url)
{
	const struct runtime_fetcher *fetcher = evaluation->fetcher;
	struct arena *arena = &evaluation->arena;

	for (size_t i = 0; i < evaluation->reply_count; i++) {
		if (slice_equal(slice_of(evaluation->replies[i].url), url))
			return &evaluation->replies[i];
	}
	if (evaluation->reply_count == RUNTIME_URLS_MAX)
		return NULL;
	struct reply reply = { .url = arena_text(arena, url), .outcome = RUNTIME_NOT_YET };
	struct runtime_response *response = &reply.response;

	if (fetcher != NULL)
		reply.outcome =
		    fetcher->get(fetcher->context, evaluation->index, reply.url, response);
	if (reply.outcome == RUNTIME_FETCHED)
		response->body.data =
		    response->body.length > 0 ? arena_text(arena, response->body) : "";
	else if (reply.outcome == RUNTIME_UNFETCHED)
		response->why = arena_text(arena, slice_of(response->why));
	ARENA_APPEND(arena, evaluation->replies, evaluation->reply_count, reply);
	return &evaluation->replies[evaluation->reply_count - 1];
}

static void
add_field(struct cel_run *run, struct cel_builder *map, const char *key, struct cel_value value)
{
	cel_add_entry(run, map, (struct cel_entry){ cel_string(slice_of(key)), value });
}

/* An error page has no "body", so that it is never taken for an empty list. */
static struct cel_value
make_response(struct cel_run *run, const struct runtime_response *response)
{
	struct evaluation *evaluation = run->context;
	struct cel_builder map = { 0 };

	add_field(run, &map, "statusCode", cel_int(response->status));
	if (response->status / 100 != 2) {
		evaluation->refusal = response->status;
		return cel_built_map(run, &map);
	}
	const struct slice text = runtime_trim(response->body);
	const struct cel_value body = cel_parse_json(run, text);

	add_field(run, &map, "body", body.kind == CEL_ERROR ? cel_string(text) : body);
	return cel_built_map(run, &map);
}

static struct cel_value
http_get(const struct cel_call *call)
{
	struct evaluation *evaluation = call->run->context;
	const struct slice url = call->arguments[0].text;

	if (url.length == 0 || url.length >= URL_SIZE || memchr(url.data, '\0', url.length) != NULL)
		return cel_fail(
		    call->run, "http.get: that is not a URL of 1 to %d bytes", URL_SIZE - 1);
	const struct reply *reply = fetch(evaluation, url);

	evaluation->fetched = true;
	if (reply == NULL)
		return cel_halt(call->run, "http.get: more than %d URLs", RUNTIME_URLS_MAX);
	if (reply->outcome == RUNTIME_UNFETCHED)
		return cel_fail(call->run, "http.get: %s", reply->response.why);
	if (reply->outcome == RUNTIME_FETCHED)
		return make_response(call->run, &reply->response);
	evaluation->waiting = true;
	return cel_halt(call->run, "http.get: the reply has not come");
}

static uint64_t
weight_of(const struct node *node)
{
	uint64_t weight = 1 + (strlen(node->key) + strlen(node->text)) / 64;

	for (size_t i = 0; i < node->count; i++)
		weight += weight_of(&node->items[i]);
	return weight;
}

static struct cel_value
make_object(struct cel_run *run, const struct policy_object *object)
{
	if (!cel_charge(run, weight_of(&object->node)))
		return cel_null();
	json_t *json = policy_object_json(object);
	const struct cel_value value =
	    json != NULL ? cel_from_json(run, json) : cel_halt(run, "out of memory");

	json_decref(json);
	return value;
}

/* OBJECT_KINDS if the policy files cannot hold it. */
static enum object_kind
kind_of(const struct cel_call *call)
{
	static const char *const plurals[OBJECT_KINDS] = { [OBJECT_CONFIG_MAP] = "configmaps",
		[OBJECT_SERVICE] = "services",
		[OBJECT_NAMESPACE] = "namespaces" };
	enum object_kind kind = OBJECT_CONFIG_MAP;

	while (
	    kind < OBJECT_KINDS && !slice_equal(call->arguments[1].text, slice_of(plurals[kind])))
		kind++;
	return slice_equal(call->arguments[0].text, SLICE("v1")) ? kind : OBJECT_KINDS;
}

/* To a policy that is confined to "project.org", that is also "project", and "default". */
static struct slice
meant_tenant(const struct policy_object *asker, struct slice written)
{
	const char *owner = policy_object_owner(asker);

	if (owner != NULL &&
	    (slice_equal(written, SLICE("default")) ||
	        slice_equal(written, (struct slice){ owner, strcspn(owner, ".") })))
		return slice_of(owner);
	return written;
}

/* With a name it is "get", and without, "list". */
static struct cel_value
resource_read(const struct cel_call *call)
{
	struct cel_run *run = call->run;
	const struct evaluation *evaluation = run->context;
	const struct policy *policy = evaluation->program->policy;
	const struct policy_object *asker = evaluation->program->units[evaluation->index].object;
	const enum object_kind kind = kind_of(call);
	const struct slice tenant = meant_tenant(asker, call->arguments[2].text);
	const bool named = call->count == 4;
	const struct policy_object *object;
	struct cel_builder items = { 0 }, list = { 0 };

	if (kind == OBJECT_KINDS)
		return cel_fail(run,
		    "there is no resource \"%.*s\" in \"%.*s\"; choose from configmaps, services "
		    "and "
		    "namespaces in v1",
		    CEL_EXCERPT(call->arguments[1].text), CEL_EXCERPT(call->arguments[0].text));
	for (size_t i = 0; (object = policy_object(policy, i)) != NULL && cel_charge(run, 1); i++) {
		if (object->kind != kind ||
		    !policy_object_sees(
		        asker, kind == OBJECT_NAMESPACE ? object->name : object->tenant) ||
		    ((named || tenant.length > 0) &&
		        !slice_equal(tenant, slice_of(object->tenant))))
			continue;
		if (!named)
			cel_add_item(run, &items, make_object(run, object));
		else if (slice_equal(call->arguments[3].text, slice_of(object->name)))
			return make_object(run, object);
	}
	if (named)
		return cel_fail(run, "the policy has no %s \"%.*s\" in the namespace \"%.*s\"",
		    policy_kind_name(kind), CEL_EXCERPT(call->arguments[3].text),
		    CEL_EXCERPT(tenant));
	add_field(run, &list, "items", cel_built_list(&items));
	return cel_built_map(run, &list);
}

/* Kyverno's own policies spell them with a capital. */
static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("http.get(string) map(string, dyn)", http_get),
	CEL_OVERLOAD("http.Get(string) map(string, dyn)", http_get),
	CEL_OVERLOAD(
	    "resource.get(string, string, string, string) map(string, dyn)", resource_read),
	CEL_OVERLOAD(
	    "resource.Get(string, string, string, string) map(string, dyn)", resource_read),
	CEL_OVERLOAD("resource.list(string, string, string) map(string, dyn)", resource_read),
	CEL_OVERLOAD("resource.List(string, string, string) map(string, dyn)", resource_read),
};

const struct cel_library runtime_library = { .overloads = overloads,
	.overload_count = COUNT(overloads) };
