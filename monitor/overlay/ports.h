/* A VPC's bridge and its ports. Only what has our mark, with a VNI in bounds, is ever removed. */
#ifndef MONITOR_OVERLAY_PORTS_H
#define MONITOR_OVERLAY_PORTS_H

#include "monitor/overlay/database.h"
#include "monitor/overlay/vpc.h"

/*
 * Makes them as planned, and notes each port's number or its fault. On success the bridge is ours
 * and the numbers are true, even if the database has an error for a change that failed.
 */
int ports_apply(struct vpc *vpc, struct database *database);
/* Removes the bridges and ports of every VNI that is not a key of "kept". */
int ports_prune(
    const struct overlay_settings *settings, const struct hash *kept, struct database *database);

#endif
