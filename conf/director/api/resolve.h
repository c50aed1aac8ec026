/*
 * The resolvers of schema/, for this folder alone. They decide nothing: each asks the model, as the
 * caller. The context of every call is a struct model_call.
 */
#ifndef CONF_DIRECTOR_API_RESOLVE_H
#define CONF_DIRECTOR_API_RESOLVE_H

#include "conf/director/api/api.h"
#include "conf/director/model/model.h"
#include "conf/graphql/graphql.h"

/* Against GRAPHQL_COST_MAX. */
#define API_COST_GET 100
#define API_COST_LIST 500
#define API_COST_ITEM 20
#define API_COST_WRITE 5000

/* api.c */

/* The text of that argument, or NULL. */
const char *api_argument(const struct graphql_call *call, const char *name);
const char *api_setting(const struct graphql_call *call, const char *name);
/* Returns the model's answer, or makes its refusal the field's error. */
json_t *api_answer(struct graphql_call *call, json_t *answer);
/* The refusal, which it ends, as an entry for "errors". */
json_t *api_error(struct model_call *model);
/* Returns the answer. A NOT_FOUND is made to say only "what", so that all such read alike. */
json_t *api_unnamed(struct model_call *model, json_t *answer, const char *what);

/* For what starts now. */
struct graphql_budget api_budget(void);
/* Its cost, and more if it has kept the server long. */
uint64_t api_cost_of_reading(const struct graphql_budget *budget);

/* schema.c */

const struct graphql_schema *api_schema(void);

/* read.c */

/* Gives what model_get() answers, or NULL, its type as a Resource. Returns it. */
json_t *api_typed(json_t *resource);
/* The Project of "org/project", with the model's refusal if there is none. */
json_t *api_get_project(struct model_call *model, const char *id);

json_t *api_resolve_kinds(struct graphql_call *call);
json_t *api_resolve_viewer(struct graphql_call *call);
json_t *api_resolve_resources(struct graphql_call *call);
json_t *api_resolve_task(struct graphql_call *call);
json_t *api_resolve_tokens(struct graphql_call *call);
json_t *api_resolve_project(struct graphql_call *call);
json_t *api_resolve_project_id(struct graphql_call *call);
json_t *api_resolve_admin(struct graphql_call *call);
json_t *api_resolve_at(struct graphql_call *call);
json_t *api_resolve_get(struct graphql_call *call);
json_t *api_resolve_list(struct graphql_call *call);

/* write.c */

json_t *api_resolve_apply(struct graphql_call *call);
json_t *api_resolve_delete(struct graphql_call *call);
json_t *api_resolve_delete_documents(struct graphql_call *call);
json_t *api_resolve_create_token(struct graphql_call *call);
json_t *api_resolve_revoke_token(struct graphql_call *call);
json_t *api_resolve_approve(struct graphql_call *call);
json_t *api_resolve_reject(struct graphql_call *call);
json_t *api_resolve_create(struct graphql_call *call);
json_t *api_resolve_replace(struct graphql_call *call);
json_t *api_resolve_update(struct graphql_call *call);
json_t *api_resolve_console_ticket(struct graphql_call *call);

/* subscribe.c */

/* Takes the request. Returns NULL, having added to the errors, if it is refused. */
struct api_subscription *api_subscribe(
    struct graphql_request *request, struct model_call *model, json_t *errors);
json_t *api_resolve_event(struct graphql_call *call);

#endif
