/* What the workers see of pods with no NIC. Each may speak only for the pods that it serves. */
#ifndef PROXY_OBSERVER_WORKER_H
#define PROXY_OBSERVER_WORKER_H

#include "privsep/base.h"

/* Takes the descriptor of a new channel to that worker. */
int workers_open(uint32_t index, int fd);
/* Call it on each change of the view. */
void workers_follow(void);
/* Takes what they have sent by now. */
void workers_drain(void);

#endif
