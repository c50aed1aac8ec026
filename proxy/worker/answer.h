/* What a worker answers in the server's place: a JSON object, or to a gRPC call a status. */
#ifndef PROXY_WORKER_ANSWER_H
#define PROXY_WORKER_ANSWER_H

#include "proxy/worker/exchange.h"

/* The first opens the object, which the caller closes. A NULL or empty value is left out. */
void answer_add_member(struct buffer *body, const char *key, const char *value);
/* Sends the body on the front leg, or for gRPC the message. */
void answer_send(
    const struct exchange *exchange, uint16_t status, struct slice body, const char *message);

#endif
