/* Connects a worker to the OPA agent. The config alone says where that is. */
#ifndef PROXY_DIALER_AGENT_H
#define PROXY_DIALER_AGENT_H

#include "privsep/link.h"

int agent_handle_dial(struct link *link, struct message *request);

#endif
