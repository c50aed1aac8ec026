/* The last generation of each declared pod that has gone, so that an older one cannot return. */
#ifndef PROXY_ENGINE_PODS_FORMER_H
#define PROXY_ENGINE_PODS_FORMER_H

#include "privsep/message.h"

#define FORMER_MAX 4096 /* past this many names, the one that was noted first is forgotten */

void former_note(const char *name, uint64_t generation);
/* 0 if it is not known. */
uint64_t former_generation(const char *name);

/* For the store. */
void former_put(struct message *message);
int former_get(struct message *message);

#endif
