/* What wire.c, wire_plan.c and wire_proof.c share. */
#ifndef PRIVSEP_BPF_WIRE_INTERNAL_H
#define PRIVSEP_BPF_WIRE_INTERNAL_H

#include "bpfprog/wire.h"
#include "privsep/bpf/wire.h"

/* Loads the programs with that plan, and attaches none. With no pins, they keep nothing. */
int wire_load(struct loader *loader, const struct wire_pod *pod, const struct runtime_plan *plan,
    struct bpf_object **object);

/* The first comes before bpf_object__load(), and the second after it. */
int wire_plan_declare(struct bpf_object *object, uint32_t pod, const struct runtime_plan *plan);
int wire_plan_fill(struct bpf_object *object, const struct runtime_plan *plan);

/* Proves a denial with a real packet, in a new cgroup beneath that one, or else in a dry run. */
int wire_prove(struct loader *loader, int cgroup);

#endif
