/*
 * The flows of a VPC's bridge, as nova-overlay(8) describes them. No I/O.
 *
 *   writer.h    the tables and registers              port_flows.c   each port of this host
 *   pipeline.c  screening, routing and the services   group_flows.c  security groups
 */
#ifndef MONITOR_OVERLAY_PIPELINE_H
#define MONITOR_OVERLAY_PIPELINE_H

#include "monitor/overlay/vpc.h"
#include "monitor/switch/plan.h"

#define PIPELINE_FLOWS_MAX 200000 /* on one bridge */

/* Gives each port's result its cookie and its count, and a fault to what does not fit. */
void pipeline_plan(struct vpc *vpc, struct plan *plan);

#endif
