/*
 * GraphQL, by the specification of October 2021: a schema read from its definition language, and
 * requests that are parsed, validated and executed against it. Values are JSON. Nothing here does
 * I/O, and what a request may hold and do is bounded, so running out of memory ends the process.
 */
#ifndef CONF_GRAPHQL_GRAPHQL_H
#define CONF_GRAPHQL_GRAPHQL_H

#include <jansson.h>

#include "privsep/base.h"

#define GRAPHQL_TOKENS_MAX 20000     /* in a request's document */
#define GRAPHQL_NESTING_MAX 64       /* of brackets, and of selections with fragments expanded */
#define GRAPHQL_DEPTH_MAX 20         /* of fields; the usual introspection query needs 15 */
#define GRAPHQL_SELECTIONS_MAX 10000 /* with fragments expanded */
#define GRAPHQL_ERRORS_MAX 100       /* the rest are dropped */
#define GRAPHQL_COST_MAX 500000      /* values, with text by its length, and resolvers' costs */
#define GRAPHQL_COST_BYTES 64        /* of text for each unit */
/* A subscription is kept, so it is small: values count once, and selections about twice. */
#define GRAPHQL_SUBSCRIPTION_MAX 1000

enum graphql_root {
	GRAPHQL_QUERY,
	GRAPHQL_MUTATION,
	GRAPHQL_SUBSCRIPTION,
};

/* One field of one object, for its resolver. All is borrowed. */
struct graphql_call {
	const char *field;
	json_t *parent;
	json_t *arguments;      /* coerced, with defaults; no string holds a NUL */
	const json_t *settings; /* the arguments of the directive that chose the resolver */
	void *context;
	uint64_t cost; /* a resolver may add what it did beyond the usual */
	json_t *error; /* see graphql_fail() */
};

/*
 * A field with no resolver of its own takes its interface's, or else the parent's member of its
 * name. A value of an interface or a union names its type in "__typename".
 */
struct graphql_resolver {
	const char *name; /* "Type.field", or "@directive" for each field that bears it */
	/* Returns a new reference, or NULL for null. */
	json_t *(*resolve)(struct graphql_call *call);
	uint32_t cost;
};

/* Gives the field an error with that extensions.code. Returns NULL. */
json_t *graphql_fail(struct graphql_call *call, const char *code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* An entry for a response's "errors". */
json_t *graphql_error(const char *code, const char *message);
json_t *graphql_error_of(const char *code, struct slice message);
/* What the value costs to send, or more than GRAPHQL_COST_MAX. */
uint64_t graphql_weigh(const json_t *value);

/*
 * The roots are the types Query, Mutation and Subscription, unless "schema" names others. The
 * resolvers end with a NULL name, and outlive the schema. On failure, fills the errors, an empty
 * array, and returns NULL.
 */
struct graphql_schema *graphql_schema_read(
    struct slice text, const struct graphql_resolver *resolvers, json_t *errors);
void graphql_schema_free(struct graphql_schema *schema);
/* Is there an object type of that name, which may stand for that interface or union? */
bool graphql_implements(
    const struct graphql_schema *schema, const char *name, const char *abstract);

/*
 * Parses and validates the document, chooses its operation, and coerces the variables. The name and
 * the variables may be NULL. On failure, fills the errors, an empty array, and returns NULL.
 */
struct graphql_request *graphql_prepare(const struct graphql_schema *schema, struct slice document,
    const char *name, const json_t *variables, json_t *errors);
enum graphql_root graphql_request_root(const struct graphql_request *request);
/*
 * A subscription's field, arguments and settings. For each event, execute the request with a root
 * whose member of that name is the event.
 */
struct graphql_call graphql_request_source(const struct graphql_request *request);

struct graphql_budget {
	uint64_t cost;        /* each execution adds its own */
	uint64_t deadline_ms; /* by clock_ms(), or 0. No second resolver with a cost starts later */
};

/* Returns the response. A request may be executed many times. */
json_t *graphql_execute(
    struct graphql_request *request, json_t *root, void *context, struct graphql_budget *budget);
void graphql_request_free(struct graphql_request *request);

#endif
