/*
 * What the parts of placed.h share.
 *
 *   placed.c  the table, and what the director wants     placed_helper.c  asking nova-place
 *   placed_warden.c  each warden's channel, and the state that follows from it
 */
#ifndef PROXY_ENGINE_FLEET_PLACED_POD_H
#define PROXY_ENGINE_FLEET_PLACED_POD_H

#include "privsep/hash.h"
#include "proxy/engine/fleet/placed.h"

enum placed_wish {
	WISH_UNKNOWN, /* it was found running, and no snapshot has ended since */
	WISH_RUN,
	WISH_WITHDRAWN, /* the director waits to hear that it is gone */
	WISH_STRAY,     /* the director has forgotten it */
};

/* As its warden last said. */
struct warden_word {
	char tenant[TENANT_SIZE], workload[NAME_SIZE]; /* empty until it has checked the spec */
	bool heard, fenced, holding;
	uint32_t patience; /* seconds */
	struct placed_state state;
};

struct placed_pod {
	TAILQ_ENTRY(placed_pod) entry;
	struct placed_state state; /* as the director is told */
	enum placed_wish wish;
	bool doubted; /* the snapshot under way has not had it yet */
	struct buffer body;
	uint64_t ask_due, ask_backoff; /* of nova-place, while no warden attends */

	struct link link;
	struct warden_word word;
	bool told_permit, told_stop;
	uint64_t told_lease;
	uint32_t endpoint;      /* its id, or 0 */
	bool is_new;            /* this engine saw its run begin */
	uint64_t settle_end;    /* from which being READY counts; or 0 */
	uint64_t unready_limit; /* when being PENDING becomes a failure; or 0 */
};

struct placed {
	TAILQ_HEAD(, placed_pod) all;
	struct hash by_name;
	struct buffer trust;
	struct placed_offer offer;
	uint64_t serial, lease_end;
	bool synced; /* a snapshot has ended */
};

extern struct placed placed;

struct placed_pod *placed_find(const char *name);
/* Finds or adds it. NULL if the name is malformed, or the table full. */
struct placed_pod *placed_enter(const char *name);
void placed_set_state(struct placed_pod *pod, const struct placed_state *state);

void placed_helper_review(void);
void placed_wardens_review(void);

static inline bool
placed_is_unwanted(const struct placed_pod *pod)
{
	return pod->wish == WISH_WITHDRAWN || pod->wish == WISH_STRAY;
}

#endif
