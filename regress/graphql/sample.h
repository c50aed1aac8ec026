/* The engine on sample.graphql and sample.json, for the unit test, the fuzzer and the comparison.
 */
#ifndef REGRESS_GRAPHQL_SAMPLE_H
#define REGRESS_GRAPHQL_SAMPLE_H

#include "conf/graphql/graphql.h"

#define SAMPLE_STEP_COST 10000

/* A response with no "data" says that the request was refused. */
json_t *sample_answer(struct slice document, const char *name, const json_t *variables);

#endif
