/*
 * A tenant's GraphQL request on the director's own schema and resolvers, and after any NUL its
 * variables. The answer is JSON, blames no fault of the director's, and has no other tenant's name.
 */
#include "conf/director/api/api.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/tenancy.h"

static const char owned[] = "- { kind: VPC, metadata: { name: v }, spec: { cidr: 10.0.0.0/16 } }\n"
                            "- { kind: Workload, metadata: { name: w }, spec: { image: app } }\n";

static void
start(void)
{
	json_t *files = files_of(slice_of(owned));

	tenancy_start();
	struct model_call call = { .store = director.store, .caller = tenant };

	json_decref(model_apply(&call, files, &(struct model_order){ .namespace = "acme/prod" }));
	REQUIRE(call.refusal == REFUSAL_NONE);
	model_call_end(&call);
	json_decref(files);
	api_start();
}

/* Takes the answer. */
static void
check_answer(json_t *answer, struct slice input)
{
	char *text = json_dumps(answer, JSON_COMPACT);

	REQUIRE(text != NULL);
	REQUIRE(strstr(text, TENANCY_SECRET) == NULL ||
	    memmem(input.data, input.length, TENANCY_SECRET, 4) != NULL);
	REQUIRE(strstr(text, "\"extensions\":{\"code\":\"INTERNAL") == NULL);
	free(text);
	json_decref(answer);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	struct slice rest = input;
	const struct slice query = fields_cut(&rest, '\0');
	json_t *body = json_pack("{ss% so?}", "query", query.data, query.length, "variables",
	    json_loadb(rest.data, rest.length, 0, NULL));
	struct api_response response;

	if (body == NULL)
		return 0;
	if (tenant == NULL)
		start();
	REQUIRE(store_begin(director.store) == 0);
	if (api_run(&(struct api_request){ director.store, tenant, API_SOCKET, body }, &response) ==
	    API_SUBSCRIBED) {
		response.body = json_array();
		api_poll(response.subscription, director.store, tenant, response.body);
		api_unsubscribe(response.subscription);
	}
	check_answer(response.body, input);
	store_rollback(director.store);
	json_decref(body);
	return 0;
}
