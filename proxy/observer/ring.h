/* The node's kernel as a source: nova-bpf's ring and its counts of losses, read through mmap(2). */
#ifndef PROXY_OBSERVER_RING_H
#define PROXY_OBSERVER_RING_H

#include "privsep/link.h"

/* PEER_RING. */
int ring_handle_number(struct link *link, struct message *message);
/* Takes what the ring holds by now, and tells the engine of new losses. */
void ring_drain(void);
/* The same, and leaves the rest to the next observer. */
void ring_close(void);

#endif
