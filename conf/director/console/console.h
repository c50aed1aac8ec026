/*
 * Consoles: a ticket from the API opens one pod's shell or log over a WebSocket. The director that
 * has the WebSocket need not be the one that has the node's session. See nova-console(7).
 */
#ifndef CONF_DIRECTOR_CONSOLE_CONSOLE_H
#define CONF_DIRECTOR_CONSOLE_CONSOLE_H

#include "conf/console/client.h"
#include "conf/http/http.h"

struct connection;

/* console.c */

/* Takes over a connection whose request websocket_check() has passed. */
void console_begin(struct connection *connection, const struct http_head *request);
/* Gives a frame to that console. Returns false if it is not in this process, or not that node's. */
bool console_deliver(const char *node, uint64_t id, struct slice frame);

/* relay.c */

void consoles_start(void);
void consoles_stop(void);
/* By whichever director has the node's session. Success is no promise that one has. */
int console_to_node(const char *node, uint64_t id, struct slice frame);
/* For the hub: what SESSION_CONSOLE brought from that node. Nothing in it is trusted. */
void console_from_node(const char *node, uint64_t id, struct slice bytes);

#endif
