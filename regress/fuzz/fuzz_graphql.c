/*
 * The input is a request on the sample schema, and after any NUL its variables. Whatever it is, the
 * response is JSON that can be sent, with data or with errors that say why there is none.
 */
#include "regress/fuzz/fuzz.h"
#include "regress/graphql/sample.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { size > 0 ? (const char *)data : "", size };
	const struct slice document = { input.data, strnlen(input.data, size) };
	const struct slice rest = slice_after(input, document.length + (document.length < size));
	json_t *variables = json_loadb(rest.data, rest.length, JSON_ALLOW_NUL, NULL);
	json_t *response = sample_answer(document, NULL, variables);
	const size_t errors = json_array_size(json_object_get(response, "errors"));

	REQUIRE(json_is_object(json_object_get(response, "data")) || errors > 0);
	REQUIRE(errors <= GRAPHQL_ERRORS_MAX + 1);
	REQUIRE(json_dumpb(response, NULL, 0, 0) > 0);
	json_decref(response);
	json_decref(variables);
	return 0;
}
