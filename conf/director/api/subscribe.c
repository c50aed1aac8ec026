/*
 * Subscriptions. The store's log says what to read again, and the model reads it as the caller. An
 * event shows an object as it is by then, so several changes may arrive as one.
 */
#include <stdlib.h>

#include "conf/director/api/resolve.h"
#include "conf/director/model/document.h"
#include "conf/director/store/object.h"
#include "privsep/clock.h"
#include "privsep/log.h"

struct api_subscription {
	struct graphql_request *request;
	const char *field;
	const char *kind; /* watched throughout a project; NULL for one task */
	const char *id;   /* of the project, or of the task */
	int64_t revision;
	uint64_t cost; /* of the last poll */
	json_t *shown; /* the task, as it was last sent */
};

/* One poll. */
struct watch {
	struct api_subscription *subscription;
	struct model_call model;
	json_t *responses;
	struct graphql_budget budget;
};

static json_t *
get_subject(const struct api_subscription *subscription, struct model_call *model)
{
	if (subscription->kind != NULL)
		return api_get_project(model, subscription->id);
	return api_unnamed(model, model_task(model, subscription->id), "Task");
}

struct api_subscription *
api_subscribe(struct graphql_request *request, struct model_call *model, json_t *errors)
{
	struct api_subscription *subscription = calloc(1, sizeof(*subscription));
	const struct graphql_call source = graphql_request_source(request);

	if (subscription == NULL)
		log_fatal("out of memory");
	subscription->request = request;
	subscription->field = source.field;
	subscription->kind = api_setting(&source, "kind");
	subscription->id = api_argument(&source, subscription->kind != NULL ? "projectId" : "id");
	subscription->revision = store_revision(model->store);
	if (subscription->revision < 0)
		model_fail(model, (int)subscription->revision);
	else
		json_decref(get_subject(subscription, model));
	if (model->refusal == REFUSAL_NONE)
		return subscription;
	json_array_append_new(errors, api_error(model));
	api_unsubscribe(subscription);
	return NULL;
}

void
api_unsubscribe(struct api_subscription *subscription)
{
	if (subscription == NULL)
		return;
	graphql_request_free(subscription->request);
	json_decref(subscription->shown);
	free(subscription);
}

json_t *
api_resolve_event(struct graphql_call *call)
{
	return json_incref(json_object_get(call->parent, call->field));
}

/* Takes the event. */
static void
send_event(struct watch *watch, json_t *event)
{
	json_t *root = document_built(json_pack("{so}", watch->subscription->field, event));

	json_array_append_new(watch->responses,
	    graphql_execute(watch->subscription->request, root, &watch->model, &watch->budget));
	json_decref(root);
}

static bool
mentions_task(const struct store_changes *changes, const char *id)
{
	for (size_t i = 0; i < changes->count; i++) {
		if (strcmp(changes->items[i].kind, "Task") == 0 &&
		    strcmp(changes->items[i].name, id) == 0)
			return true;
	}
	return false;
}

static bool
follow_task(struct watch *watch)
{
	struct api_subscription *subscription = watch->subscription;
	json_t *task = get_subject(subscription, &watch->model);

	if (task == NULL)
		return false;
	const char *state = document_text(task, "state");

	if (!json_equal(task, subscription->shown))
		send_event(watch, json_incref(task));
	json_decref(subscription->shown);
	subscription->shown = task;
	return strcmp(state, "SUCCEEDED") != 0 && strcmp(state, "FAILED") != 0;
}

/* The change is the first to that name since the last poll. */
static void
send_change(struct watch *watch, const struct store_change *change)
{
	json_t *resource = model_get(&watch->model, change->kind, change->namespace, change->name);
	const char *type = change->event == STORE_CREATED ? "CREATED" : "UPDATED";

	watch->budget.cost += API_COST_GET + graphql_weigh(resource) / 2;
	if (watch->model.refusal == REFUSAL_NOT_FOUND)
		model_call_end(&watch->model);
	if (watch->model.refusal == REFUSAL_NONE)
		send_event(watch,
		    document_built(
		        json_pack("{ss ss so?}", "type", resource != NULL ? type : "DELETED",
		            "name", change->name, "resource", api_typed(resource))));
}

static bool
fall_behind(struct watch *watch)
{
	model_refuse(&watch->model, REFUSAL_UNAVAILABLE,
	    "the subscription has fallen behind; subscribe again, and then query");
	return false;
}

/* The deletions that take a project along are not sent: only that it is no longer found. */
static bool
follow_project(struct watch *watch, const struct store_changes *changes)
{
	const struct api_subscription *subscription = watch->subscription;
	bool permitted = false;
	struct hash sent = { 0 };

	for (size_t i = 0; i < changes->count && watch->model.refusal == REFUSAL_NONE; i++) {
		const struct store_change *change = &changes->items[i];
		const bool watched = strcmp(change->kind, subscription->kind) == 0 &&
		    strcmp(change->namespace, subscription->id) == 0;

		if (!permitted && (watched || change->event == STORE_DELETED)) {
			json_decref(get_subject(subscription, &watch->model));
			permitted = watch->model.refusal == REFUSAL_NONE;
		}
		if (!permitted || !watched ||
		    hash_get(&sent, change->name, strlen(change->name)) != NULL)
			continue;
		arena_index(&sent, change->name, strlen(change->name), change);
		if (watch->budget.cost > GRAPHQL_COST_MAX ||
		    (sent.count > 1 && clock_ms() > watch->budget.deadline_ms))
			fall_behind(watch);
		else
			send_change(watch, change);
	}
	hash_free(&sent, NULL);
	return watch->model.refusal == REFUSAL_NONE;
}

static bool
follow(struct watch *watch)
{
	struct api_subscription *subscription = watch->subscription;
	struct store_changes changes;
	const int error = store_changes(watch->model.store, subscription->revision, &changes);
	bool open = true;

	if (error != 0 && error != -ESTALE)
		open = model_fail(&watch->model, error) != NULL;
	else if (subscription->kind == NULL)
		open = (error == 0 && subscription->shown != NULL &&
		           !mentions_task(&changes, subscription->id)) ||
		    follow_task(watch);
	else if (!caller_may(watch->model.caller, RIGHT_READ, subscription->id))
		open = model_refuse(&watch->model, REFUSAL_NOT_FOUND, "Project not found") != NULL;
	else
		open = error == 0 ? follow_project(watch, &changes) : fall_behind(watch);
	subscription->revision = changes.revision;
	store_changes_free(&changes);
	return open;
}

bool
api_poll(struct api_subscription *subscription, struct store *store, const struct caller *caller,
    json_t *responses)
{
	struct watch watch = { .subscription = subscription,
		.model = { .store = store, .caller = caller },
		.responses = responses,
		.budget = api_budget() };
	const int error = store_begin_read(store);
	const bool open = error == 0 && follow(&watch);

	if (error == 0)
		store_rollback(store);
	else
		model_fail(&watch.model, error);
	if (watch.model.refusal != REFUSAL_NONE)
		json_array_append_new(responses,
		    document_built(
		        json_pack("{s[o]sn}", "errors", api_error(&watch.model), "data")));
	subscription->cost = watch.budget.cost > 0 ? api_cost_of_reading(&watch.budget) : 0;
	return open;
}

uint64_t
api_poll_cost(const struct api_subscription *subscription)
{
	return subscription->cost;
}
