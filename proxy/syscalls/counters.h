/* What has been counted since the engine last collected it. */
#ifndef PROXY_SYSCALLS_COUNTERS_H
#define PROXY_SYSCALLS_COUNTERS_H

#include "privsep/link.h"
#include "proxy/child/peers.h"

void counters_add(enum metric metric, const char *tenant, const char *workload, const char *label,
    uint64_t value);
void counters_send(struct link *engine);

#endif
