/* Answers each line of JSON, a request on the sample schema, with a line. */
#include <stdlib.h>

#include "regress/graphql/sample.h"

int
main(void)
{
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, stdin) > 0) {
		json_t *request = json_loads(line, 0, NULL);
		const json_t *query = json_object_get(request, "query");

		if (!json_is_string(query))
			return 1;
		json_t *response = sample_answer(
		    (struct slice){ json_string_value(query), json_string_length(query) },
		    json_string_value(json_object_get(request, "operationName")),
		    json_object_get(request, "variables"));

		json_dumpf(response, stdout, JSON_COMPACT);
		putchar('\n');
		json_decref(response);
		json_decref(request);
	}
	free(line);
	return 0;
}
