/* The growth of a child's counters, until the engine collects it. */
#ifndef PROXY_CHILD_SAMPLES_H
#define PROXY_CHILD_SAMPLES_H

#include "privsep/link.h"
#include "proxy/child/peers.h"

/* The labels are those of PEER_SAMPLE; "" stands for one that does not apply. */
void samples_add(enum metric metric, const char *tenant, const char *workload,
    const char *direction, const char *label, uint64_t value);
/* What the link has no room for waits for the next time. */
void samples_send(struct link *engine);
/* Takes a PEER_SAMPLE of another child as its own. */
int samples_handle(struct link *link, struct message *message);

#endif
