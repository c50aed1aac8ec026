/* Takes connections from a listener that the monitor sent, resting when descriptors run out. */
#ifndef PROXY_ENGINE_CONTROL_ACCEPTOR_H
#define PROXY_ENGINE_CONTROL_ACCEPTOR_H

#include "privsep/link.h"

struct acceptor {
	SLIST_ENTRY(acceptor) entry;
	void (*accepted)(int fd); /* owns it; it is non-blocking */
	struct event *readable, *rest;
};

/* The listener is all that is left to read of the notice. */
int acceptor_start(struct acceptor *acceptor, struct message *notice);
/* While this is false, as at first, callers wait in the listeners, which outlast the engine. */
void acceptors_set(bool wanted);

#endif
