/* A pod in a VPC has the address of the port that names it, which the director has given out. */
#ifndef PROXY_ENGINE_PODS_POD_VPC_H
#define PROXY_ENGINE_PODS_POD_VPC_H

#include "proxy/engine/pods/pod.h"

/* Gives a named endpoint of a workload in a VPC its network and address, or says why it cannot. */
bool pod_vpc_choose(
    const struct policy_workload *workload, struct endpoint *endpoint, struct buffer *why);
/* Would that succeed for a pod of this name? */
bool pod_vpc_has_room(const struct policy_workload *workload, const char *name);
/* Appends that the pod lacks its port, if it does. */
void pod_vpc_explain(const struct pod *pod, struct buffer *why);

#endif
