/*
 * Whether the addresses that a tenant names lie within its own VPC. Those are the tenant's to
 * choose, and all others an operator's. Nothing here does I/O.
 */
#ifndef CONF_DIRECTOR_POLICY_CONFINE_H
#define CONF_DIRECTOR_POLICY_CONFINE_H

#include "conf/director/policy/project.h"

enum confinement {
	CONFINED_IDLE,   /* no workload has it, and it is within one of the project's VPCs */
	CONFINED_INSIDE, /* it is within the VPC of each workload that has it */
	CONFINED_NOT,
};

/* Does it allow a "cidr" or have "allow_ips"? */
bool confine_rule_opens(const struct node *rule);
/* Of those two, for the rule's callers. */
enum confinement confine_rule(const struct project *project, const struct node *rule);
/* Would the rule be idle only if the project also had the VPC with this spec? */
bool confine_rule_needs(const struct project *project, const struct node *rule, const json_t *vpc);
/* Of its "addresses". */
enum confinement confine_workload(
    const struct project *project, const struct declaration *workload);
/* The workloads to which no rule opens a range beyond their VPC, as keys NAME.TENANT. Free it. */
json_t *confine_callers(const struct project *project);

#endif
