/* The schema, joined from the files of schema/, and the table of its resolvers. */
#include "conf/director/api/resolve.h"
#include "conf/director/model/document.h"
#include "privsep/log.h"
#include "privsep/slice.h"

/* The assembler looks for the files from the top of the tree, where make runs. */
#define PART(name) ".incbin \"conf/director/api/schema/" name ".graphql\"\n"

/* clang-format off */
__asm__(".pushsection .rodata.schema, \"a\"\n"
        ".global api_schema_text\n"
        "api_schema_text:\n"
        PART("base") PART("tenancy") PART("workloads") PART("policy") PART("network")
        ".byte 0\n"
        ".popsection");
/* clang-format on */

extern const char api_schema_text[];

static const struct graphql_resolver resolvers[] = {
	{ "Query.kinds", api_resolve_kinds, API_COST_GET },
	{ "Query.viewer", api_resolve_viewer, API_COST_GET },
	{ "Query.resources", api_resolve_resources, API_COST_LIST },
	{ "Query.task", api_resolve_task, API_COST_GET },
	{ "Query.tokens", api_resolve_tokens, API_COST_LIST },
	{ "Query.project", api_resolve_project, API_COST_GET },
	{ "Query.admin", api_resolve_admin, 0 },
	{ "Project.id", api_resolve_project_id, 0 },
	{ "Project.resources", api_resolve_resources, API_COST_LIST },
	{ "Admin.tokens", api_resolve_tokens, API_COST_LIST },
	{ "Mutation.apply", api_resolve_apply, API_COST_WRITE },
	{ "Mutation.delete", api_resolve_delete, API_COST_WRITE },
	{ "Mutation.deleteDocuments", api_resolve_delete_documents, API_COST_WRITE },
	{ "Mutation.createToken", api_resolve_create_token, API_COST_WRITE },
	{ "Mutation.revokeToken", api_resolve_revoke_token, API_COST_WRITE },
	{ "Mutation.approve", api_resolve_approve, API_COST_WRITE },
	{ "Mutation.reject", api_resolve_reject, API_COST_WRITE },
	{ "Mutation.consoleTicket", api_resolve_console_ticket, API_COST_WRITE },
	{ "@at", api_resolve_at, 0 },
	{ "@get", api_resolve_get, API_COST_GET },
	{ "@list", api_resolve_list, API_COST_LIST },
	{ "@create", api_resolve_create, API_COST_WRITE },
	{ "@replace", api_resolve_replace, API_COST_WRITE },
	{ "@update", api_resolve_update, API_COST_WRITE },
	{ "@remove", api_resolve_delete, API_COST_WRITE },
	{ "@watch", api_resolve_event, 0 },
	{ NULL, NULL, 0 },
};

static struct graphql_schema *schema;

void
api_start(void)
{
	json_t *errors = document_built(json_array());

	schema = graphql_schema_read(slice_of(api_schema_text), resolvers, errors);
	if (schema == NULL)
		log_fatal("the API's schema is faulty: %s", json_dumps(errors, 0));
	json_decref(errors);
}

void
api_stop(void)
{
	graphql_schema_free(schema);
	schema = NULL;
}

const struct graphql_schema *
api_schema(void)
{
	return schema;
}
