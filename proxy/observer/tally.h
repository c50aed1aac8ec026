/* The observer's counts and its sources' health, until the engine has been told of them. */
#ifndef PROXY_OBSERVER_TALLY_H
#define PROXY_OBSERVER_TALLY_H

#include "privsep/link.h"
#include "proxy/child/sources.h"

void tally_events(enum event_source source, uint64_t count);
void tally_drops(enum event_source source, enum drop drop, uint64_t count);
/* "why" is for SOURCE_FAILED, and otherwise NULL. A new cause of failure is logged. */
void tally_state(enum event_source source, enum source_state state, const char *why);

/* For each new engine, which is told every state. After an upgrade the next observer listens. */
void tally_use(struct link *engine, struct link *successor);
/* Sends what has changed. That also happens within a second. */
void tally_send(void);
/* PEER_SOURCE from an elder observer, to which the engine no longer listens. */
int tally_handle_elder(struct link *link, struct message *message);

#endif
