/* Security groups, as flows: the tables from JUDGE to VERDICT. */
#ifndef MONITOR_OVERLAY_GROUP_FLOWS_H
#define MONITOR_OVERLAY_GROUP_FLOWS_H

#include "monitor/overlay/writer.h"

/* Once for a VPC. */
void group_flows_plan_judge(struct writer *writer);
/* For one direction of a port. The count is of its records, its own included. */
void group_flows_plan_questions(
    struct writer *writer, const struct overlay_record *port, size_t count, uint8_t egress);
/* The subject is the address of the port that has the rule. */
void group_flows_plan_rule(
    struct writer *writer, uint32_t subject, const struct overlay_record *record);

#endif
