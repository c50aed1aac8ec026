/*
 * The VPCs of this host. On a node with no key "vpc", there are none, and nothing here costs.
 *
 *   overlay.c        the table, from the director's directives
 *   overlay_round.c  has the root helpers make each so, and look for drift
 *   overlay_tell.c   outcomes, reports, "novactl networks" and metrics
 *
 * What stands on the host outlives novad. There is a review after each change here, and
 * overlays_review() comes early in it. A pointer from here is good until the review ends.
 */
#ifndef PROXY_ENGINE_VPC_OVERLAY_H
#define PROXY_ENGINE_VPC_OVERLAY_H

#include "conf/overlay/objects.h"
#include "proxy/engine/control/client.h"
#include "proxy/engine/fleet/directives.h"

bool overlays_are_configured(void);
/* Takes up what an earlier engine kept, so that drift is repaired with no director. */
void overlays_start(void);
/* Is it a directive for a VPC, on a node that has them? */
bool overlays_has(const struct session_directive *news);
void overlays_take(struct directive *directive, struct slice body);
/* After directives_end_snapshot(). */
void overlays_end_snapshot(void);
void overlays_review(void);

/* Gives the directives their outcomes and reports. */
void overlays_answer(void);
/* CONTROL_NETWORKS. */
int overlays_list(struct client *client, struct message *request);
void overlays_send_status(struct link *client);
void overlays_render_metrics(struct buffer *text);

/* The objects of a VPC that nova-links has been through at least once, or NULL. */
const struct host_objects *overlays_find(uint32_t vni);
/* Each of those in turn: the one after that, or the first after NULL. */
const struct host_objects *overlays_next(const struct host_objects *last);
/*
 * Rises whenever nova-links has made or repaired anything in the VPC, after which any of its
 * namespaces may be a new one. It is 0 until nova-links has first answered this engine.
 */
uint64_t overlays_epoch(uint32_t vni);
/* Does the pod's port stand, in the switch and in the pods' namespace? If so, gives its address. */
bool overlays_pod_address(uint32_t vni, const char *pod, struct address *address);
/* From a number in host order. */
struct address overlays_address(uint32_t number);

#endif
