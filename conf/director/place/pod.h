/*
 * The Pod: one replica of a Workload, bound to one node for life. Only the controller makes one.
 *
 *   namespace  its Workload's          name  WORKLOAD-SUFFIX, which is its name on the node too
 *   owner      its node's name
 *   spec       node, workload, template (the digest of what it runs), cpus, memoryMiB, fenced,
 *              nodeUid, projectUid; and "stopping": true, from when it is told to end. In a VPC,
 *              vpc: {name, vni, subnet, address, mac, securityGroups}, the last as it was placed
 *   status     phase, restarts; and where they apply address, reason, message, exitStatus
 *
 * The object is made with its directive, and stays until the node has said that the pod is gone, or
 * is lost. So a node needs a workload's policy exactly while it owns a Pod of it.
 */
#ifndef CONF_DIRECTOR_PLACE_POD_H
#define CONF_DIRECTOR_PLACE_POD_H

#include "conf/director/store/object.h"
#include "conf/placed/state.h"

#define KIND_POD "Pod"
#define KIND_WORKLOAD "Workload"

#define POD_STEM_MAX 52 /* of its workload's name, at the start of its own */
#define POD_LOST "LOST" /* a phase, beside those of placed_phase_name() */
/* The phases in which a Workload is as its spec says, and the key that suspension leaves. */
#define WORKLOAD_RUNNING "RUNNING"
#define WORKLOAD_STOPPED "STOPPED"
#define WORKLOAD_DECLARED "DECLARED" /* it has no image */
#define WORKLOAD_HALTED "halted"
/* In a Workload's status: the vcpu and memoryMiB that earlier, larger pods still take. */
#define WORKLOAD_RETAINED "retained"

/* What a node's description must list for any pod, and then for its own way of running them. */
#define CAPABILITY_RUNTIME "nova.io/cap.nova-runtime"
#define CAPABILITY_VM "nova.io/cap.vm"
#define CAPABILITY_NAMESPACE "nova.io/cap.namespace"
#define CAPABILITY_PROFILES_REQUIRED "nova.io/cap.profiles-required"

/* Its Workload's name, or "". */
const char *pod_workload_name(const json_t *spec);
/* Whether callers may be sent to it. If so, and address is not NULL, it gets that as text. */
bool pod_is_ready(const json_t *spec, const json_t *status, const char **address);
bool pod_is_stopping(const json_t *spec);
bool pod_is_metered(const json_t *status);

/* These run within a write transaction. */

/* Marks it as stopping. Callers are turned away from it, and then its node is told. */
int pod_stop(struct store *store, struct store_object *pod);
/* With a sign of 1 its project starts to pay for it, and with -1 stops. */
int pod_meter(struct store *store, const struct store_object *pod, int64_t sign);

#endif
