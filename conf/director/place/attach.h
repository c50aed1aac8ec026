/* Workloads in a VPC: what may be applied, and the address that each pod holds there. */
#ifndef CONF_DIRECTOR_PLACE_ATTACH_H
#define CONF_DIRECTOR_PLACE_ATTACH_H

#include "conf/director/model/batch.h"

/* For a Workload's hooks. The first puts "vpc" in its canonical form. */
void attach_read(struct edit *edit, const struct scope *scope);
int attach_admit(struct batch *batch, struct edit *edit);

/* These take a Workload's "vpc", and run within the transaction that stores or deletes the pod. */

/* How many addresses are free for its pods. It stops counting at "most". */
int attach_count(
    struct store *store, const char *namespace, const json_t *vpc, uint32_t most, uint32_t *count);
/* Sets the pod's spec.vpc. Gives -ENOSPC, and has then written nothing. */
int attach_claim(struct store *store, struct store_object *pod, const json_t *vpc);
int attach_release(struct store *store, const struct store_object *pod);

/*
 * Is this the address of a pod that the filter finds, of that workload unless it is NULL?
 * Gives 1, 0 or a negative errno.
 */
int attach_is_held(struct store *store, struct store_filter filter, const char *workload,
    const struct address *address);
/* False for a pod in no VPC. */
bool attach_address(const json_t *spec, struct address *address);

#endif
