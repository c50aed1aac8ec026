/*
 * What this worker tells the observer. A new observation goes at once. Its repeats go at the next
 * tick as one, with a count, so a busy pod costs a lookup for each call and not a message.
 */
#ifndef PROXY_WORKER_WITNESS_H
#define PROXY_WORKER_WITNESS_H

#include "bpfprog/observation.h"
#include "privsep/base.h"

/* Takes the channel to a new observer. */
int witness_connect(int fd);
/* It fills in the count and the lengths. */
void witness_add(struct observation observation, struct slice target, struct slice detail);
/* Sends what the observer will take. Returns whether more waits. */
bool witness_flush(void);

#endif
