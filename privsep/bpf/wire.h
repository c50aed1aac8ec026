/* The network, protocol and dns behaviors of a pod with a network of its own, in its cgroup. */
#ifndef PRIVSEP_BPF_WIRE_H
#define PRIVSEP_BPF_WIRE_H

#include "privsep/bpf/loader.h"

struct wire_pod {
	uint32_t id;
	int cgroup; /* its folder, open for reading */
	/* A folder for all that it pins, which exists. It is removed to end the pod's plan. */
	const char *pins;
};

/*
 * Replaces the pod's plan with this one's BEHAVIORS_WIRE, in one step or not at all, having proved
 * a denial. What the folder holds is for this same cgroup, but may be from another build.
 */
int wire_apply(struct loader *loader, const struct wire_pod *pod, const struct runtime_plan *plan);

#endif
