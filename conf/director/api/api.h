/*
 * The director's GraphQL API, as the server calls it. The server owns the transports, tokens and
 * rates; all that is between a request's JSON and its response's is here. Every call returns at
 * once, and leaves no transaction open.
 */
#ifndef CONF_DIRECTOR_API_API_H
#define CONF_DIRECTOR_API_API_H

#include <jansson.h>

#include "privsep/buffer.h"

struct caller;
struct store;

enum api_transport {
	API_GET,    /* queries */
	API_POST,   /* and mutations */
	API_SOCKET, /* and subscriptions */
};

struct api_request {
	struct store *store;
	const struct caller *caller; /* NULL is refused */
	enum api_transport transport;
	/* { query, operationName, variables } as the client sent it. Its shape is checked here. */
	const json_t *body;
};

enum api_outcome {
	API_ANSWERED,        /* "data", and perhaps "errors": 200, or "next" and "complete" */
	API_INVALID,         /* only "errors"; nothing ran: 400, or "error" */
	API_WRONG_TRANSPORT, /* the same, but 405 */
	API_SUBSCRIBED,      /* there is no response yet: poll the subscription now */
};

struct api_response {
	json_t *body;                          /* the caller's to free; NULL if subscribed */
	struct api_subscription *subscription; /* the caller's to end */
	uint64_t cost;                         /* values resolved, for a limit on rate */
};

/* Reads the schema. Call it once, before the others; a fault in it ends the process. */
void api_start(void);
void api_stop(void);

enum api_outcome api_run(const struct api_request *request, struct api_response *response);

/*
 * Appends to the array a response for each event since the last poll. Poll whenever the store has
 * changed, with the caller as its token reads now, so that a lost role ends the subscription. A
 * slow client may be polled less often; one that falls too far behind is told so. Returns false
 * once it is complete.
 */
bool api_poll(struct api_subscription *subscription, struct store *store,
    const struct caller *caller, json_t *responses);
/* What its last poll resolved. Others' changes cost it nothing. */
uint64_t api_poll_cost(const struct api_subscription *subscription);
void api_unsubscribe(struct api_subscription *subscription);

/* A response of one error with that extensions.code, for what the server itself refuses. */
json_t *api_refusal(const char *code, const char *message);

#endif
