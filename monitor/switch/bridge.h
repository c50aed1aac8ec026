/* Brings one bridge's flows in line with a plan, in one bundle. */
#ifndef MONITOR_SWITCH_BRIDGE_H
#define MONITOR_SWITCH_BRIDGE_H

#include "monitor/switch/plan.h"

/* On success, each flow of the plan stands unless it is FLOW_TAKEN. */
int bridge_apply(const char *run_dir, const char *name, struct plan *plan, struct buffer *fault);
/* Forgets the connections that the bridge's datapath tracks in that zone. */
int bridge_flush_zone(const char *run_dir, const char *name, uint16_t zone, struct buffer *fault);
/* Only those that one IPv4 address began. It takes Open vSwitch 3.1. */
int bridge_flush_caller(const char *run_dir, const char *name, uint16_t zone, const char *address,
    struct buffer *fault);

#endif
