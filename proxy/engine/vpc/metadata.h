/* Keeps one nova-metadata running, with the present leases, for each VPC that has a VM here. */
#ifndef PROXY_ENGINE_VPC_METADATA_H
#define PROXY_ENGINE_VPC_METADATA_H

#include <stdint.h>

/* After overlays_review(). */
void metadata_review(void);
/* NULL if the VPC's present leases are served, or it has none. Otherwise why not; "" is not yet. */
const char *metadata_fault(uint32_t vni);

#endif
