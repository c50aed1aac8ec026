/* Whether a declared endpoint agrees with the policy. One that does not gets its refusal here. */
#ifndef PROXY_ENGINE_PODS_AGREE_H
#define PROXY_ENGINE_PODS_AGREE_H

#include "proxy/engine/pods/apply.h"

/* The one workload that workload_id, tenant and spiffe_id name, or NULL. */
const struct policy_workload *agree_workload(
    const struct endpoint_spec *spec, struct apply_result *result);
/* Enters the declared ports in the endpoint. */
bool agree_ports(const struct endpoint_spec *spec, const struct policy_workload *workload,
    struct endpoint *endpoint, struct apply_result *result);
/* A pod that stays, if given, keeps its isolation through a reload, and may say so. */
bool agree_isolation(const struct endpoint_spec *spec, const struct policy_workload *workload,
    const struct pod *staying, struct apply_result *result);

#endif
