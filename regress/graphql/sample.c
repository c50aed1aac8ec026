#include "regress/graphql/sample.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define EMBED(symbol, file) \
	".global " symbol "\n" symbol ":\n.incbin \"regress/graphql/" file "\"\n.byte 0\n"

/* clang-format off */
__asm__(".pushsection .rodata.sample, \"a\"\n"
        EMBED("sample_schema", "sample.graphql")
        EMBED("sample_values", "sample.json")
        ".popsection");
/* clang-format on */

extern const char sample_schema[], sample_values[];

static json_t *
resolve_echo(struct graphql_call *call)
{
	return json_incref(call->arguments);
}

static json_t *
resolve_fail(struct graphql_call *call)
{
	return graphql_fail(call, "BROKEN", "%s is broken", call->field);
}

static json_t *
resolve_count(struct graphql_call *call)
{
	return json_integer((*(int *)call->context)++);
}

json_t *
sample_answer(struct slice document, const char *name, const json_t *variables)
{
	static const struct graphql_resolver resolvers[] = { { "@echo", resolve_echo, 0 },
		{ "@fail", resolve_fail, 0 }, { "@count", resolve_count, SAMPLE_STEP_COST },
		{ NULL, NULL, 0 } };
	static struct graphql_schema *schema;
	static json_t *root;
	json_t *errors = json_array();
	int count = 0;

	if (schema == NULL) {
		schema = graphql_schema_read(slice_of(sample_schema), resolvers, errors);
		root = json_loads(sample_values, 0, NULL);
		if (schema == NULL || root == NULL)
			log_fatal("the sample is faulty: %s", json_dumps(errors, 0));
		/* By way of a copy, since an object cannot be its own member. */
		json_object_set_new(root, "self", json_copy(root));
		json_object_set(json_object_get(root, "self"), "self", root);
	}
	struct graphql_request *request =
	    graphql_prepare(schema, document, name, variables, errors);

	if (request == NULL)
		return json_pack("{so}", "errors", errors);
	json_t *response = graphql_execute(request, root, &count, &(struct graphql_budget){ 0 });

	graphql_request_free(request);
	json_decref(errors);
	return response;
}
