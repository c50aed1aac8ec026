/*
 * Consoles: a ticket from the API opens one pod's shell or log over a WebSocket. The director that
 * has the WebSocket need not be the one that has the node's session. See nova-console(7).
 */
#ifndef CONF_DIRECTOR_CONSOLE_CONSOLE_H
#define CONF_DIRECTOR_CONSOLE_CONSOLE_H

#include "privsep/base.h"

/* For the hub: what SESSION_CONSOLE brought from that node. Nothing in it is trusted. */
void console_from_node(const char *node, uint64_t id, struct slice bytes);

#endif
