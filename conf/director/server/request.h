/* What a client's request says. Nothing here does I/O. */
#ifndef CONF_DIRECTOR_SERVER_REQUEST_H
#define CONF_DIRECTOR_SERVER_REQUEST_H

#include <jansson.h>

#include "conf/http/http.h"
#include "privsep/buffer.h"

#define REQUEST_VALUES_MAX 262144 /* in one JSON text: each takes far more memory than bytes */
#define REQUEST_FAULT_SIZE 160

/* The token of "Bearer TOKEN"; empty for anything else. */
struct slice request_bearer(struct slice authorization);
/* The same from a head, where two such fields are as none. */
struct slice request_token(const struct http_head *head);
bool request_has_type(const struct http_head *head, const char *type);
/* Appends the first parameter of that name, decoded. The query starts with its "?". */
bool request_parameter(struct slice query, const char *name, struct buffer *value);

/* These give an object, or NULL and a fault, which quotes nothing of the request. */
json_t *request_json(struct slice text, char fault[REQUEST_FAULT_SIZE]);
/* { query, operationName, variables }, from a GET's parameters or from a bare document. */
json_t *request_from_query(struct slice query, char fault[REQUEST_FAULT_SIZE]);
json_t *request_from_document(struct slice text, char fault[REQUEST_FAULT_SIZE]);

/* A failure shows in the buffer. */
void request_write_json(struct buffer *text, const json_t *value);

#endif
