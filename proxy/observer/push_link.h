/* The connection to the collector: dialled, secured, and made again after a backoff. */
#ifndef PROXY_OBSERVER_PUSH_LINK_H
#define PROXY_OBSERVER_PUSH_LINK_H

#include "proxy/rpc/rpc.h"

/* Before the jail. One is called when a connection is open, and the other when it no longer is. */
void push_link_init(void (*opened)(struct rpc_connection *connection), void (*closed)(void));
/* Follows the config and the files that it names, and ends any backoff. */
void push_link_configure(void);
/* A call has been answered, which "delivered" some findings or none. */
void push_link_succeed(bool delivered);
/* Closes the connection, marks the source as failed, and backs off. */
void push_link_fail(const char *cause);
/* Ends any backoff. */
void push_link_hurry(void);

#endif
