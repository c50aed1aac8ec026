/* The input is a schema. It is refused with an error, or it can describe itself. */
#include "conf/graphql/graphql.h"
#include "regress/fuzz/fuzz.h"

#define DESCRIBE \
	"{ __schema { types { kind name fields { name args { defaultValue } type { kind } } " \
	"possibleTypes { name } } directives { name locations } } }"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct graphql_resolver none[] = { { NULL, NULL, 0 } };
	json_t *errors = json_array();
	struct graphql_schema *schema = graphql_schema_read(
	    (struct slice){ size > 0 ? (const char *)data : "", size }, none, errors);

	REQUIRE((schema == NULL) == (json_array_size(errors) > 0));
	if (schema != NULL) {
		struct graphql_request *request =
		    graphql_prepare(schema, SLICE(DESCRIBE), NULL, NULL, errors);

		REQUIRE(request != NULL);
		json_t *response =
		    graphql_execute(request, NULL, NULL, &(struct graphql_budget){ 0 });

		REQUIRE(json_object_get(response, "errors") == NULL);
		json_decref(response);
		graphql_request_free(request);
	}
	graphql_schema_free(schema);
	json_decref(errors);
	return 0;
}
