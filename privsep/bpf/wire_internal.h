/* What wire.c, wire_plan.c and wire_proof.c share. */
#ifndef PRIVSEP_BPF_WIRE_INTERNAL_H
#define PRIVSEP_BPF_WIRE_INTERNAL_H

#include "bpfprog/wire.h"
#include "privsep/bpf/wire.h"

/* The maps that the loader uses. Any may be negative. */
struct wire_maps {
	int state, plans, values, pod;
};

/*
 * Loads the programs and attaches none. With no pins, they keep nothing. The caller closes the
 * object, even after a failure, and the maps go with it.
 */
int wire_load(
    struct loader *loader, const char *pins, struct bpf_object **object, struct wire_maps *maps);
/* Puts the plan in force for whichever programs have these maps. */
int wire_write_plan(struct loader *loader, const struct wire_maps *maps, uint32_t pod,
    const struct runtime_plan *plan);
/* Proves a denial with a real packet, in a new cgroup beneath that one, or else in a dry run. */
int wire_prove(struct loader *loader, int cgroup);

#endif
