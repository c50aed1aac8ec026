/* nova-director-server: how its transports start one another. */
#ifndef CONF_DIRECTOR_SERVER_SERVER_H
#define CONF_DIRECTOR_SERVER_SERVER_H

#include "conf/director/server/connection.h"

#define SERVER_NO_TOKEN "the request needs a token, as \"Authorization: Bearer TOKEN\""
#define SERVER_BAD_TOKEN "the token is unknown, expired or revoked"
#define SERVER_NO_DATABASE "the director cannot reach its database; try again"
#define SERVER_TOO_FAST "too many requests; slow down"
#define SERVER_TOO_MUCH "too much is being sent or received at once; try again"

/* listener.c */

/* Before the jail, and after it. */
void listener_prepare(void);
void listener_start(void);
void listener_stop(void);
bool listener_is_for_hub(const SSL *tls);

/* http.c */

void http_begin(struct connection *connection);
/* Answers with a GraphQL error, and finishes the connection. */
void http_refuse(struct connection *connection, uint16_t status, const char *message);
/* The same, for what caller_authenticate(), account_identify() or the store gave. */
void http_refuse_error(struct connection *connection, int error);

/* subscriber.c: GraphQL over a WebSocket. */

void subscribers_start(void);
/* Takes over a connection whose request websocket_check() has passed. */
void subscriber_begin(struct connection *connection, const struct http_head *request);

#endif
