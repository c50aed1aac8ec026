/* The flows of one port of this host: what it may send as, what reaches it, and its rules. */
#ifndef MONITOR_OVERLAY_PORT_FLOWS_H
#define MONITOR_OVERLAY_PORT_FLOWS_H

#include "monitor/overlay/writer.h"

/* The index is of the port's record, which its ranges and rules follow. */
void port_flows_plan(struct writer *writer, size_t index);

#endif
