/* What the engine's overlay*.c share. */
#ifndef PROXY_ENGINE_VPC_OVERLAY_VPC_H
#define PROXY_ENGINE_VPC_OVERLAY_VPC_H

#include "proxy/engine/vpc/overlay.h"

#define OVERLAY_DIRECTIVE "vpc-%u"
#define OVERLAY_FAULT_SIZE (SWITCH_FAULT_SIZE + 32)

/* One revision of a VPC's objects. A round keeps the one that it began with. */
struct edition {
	struct host_objects objects;
	uint32_t holders;
};

/* What the helpers said of one object. */
struct object_state {
	const char *why; /* it is not as planned; or NULL */
	uint64_t cookie; /* these two of a port */
	uint32_t flows;
};

/* What a round found. Zeroed, it is none. */
struct finding {
	struct edition *edition;
	struct object_state *states;    /* one for each object */
	struct overlay_summary summary; /* the flows are nova-overlay's; repairs, both helpers' */
	char fault[OVERLAY_FAULT_SIZE]; /* a helper could do nothing; or empty */
	bool flawed;                    /* that, or some state has a "why" */
	struct arena arena;
};

enum vpc_phase {
	VPC_PENDING,
	VPC_READY,
	VPC_DEGRADED,
	VPC_PHASES,
};

struct vpc {
	TAILQ_ENTRY(vpc) entry;
	uint32_t vni;
	char name[NAME_SIZE];             /* its directive's */
	struct edition *wanted;           /* the newest that could be read, or NULL */
	char refusal[OBJECTS_FAULT_SIZE]; /* of the last directive, or empty */

	/* For overlay_round.c. */
	struct finding found;   /* by the last round that ended */
	struct edition *linked; /* the last that nova-links went through */
	uint64_t epoch, changed_at, due, backoff;
	uint32_t added, removed; /* flows, by this edition's first round or its last repair */
	bool changed;            /* "wanted" has yet to have its round */
	bool retried;            /* its first round failed, and has been repeated */
	bool hurried;            /* its last round made a repair, and brought the next forward */
	bool unsure;             /* nova-links may have changed what it did not tell of */

	/* For overlay_tell.c. */
	bool told;
	enum vpc_phase phase;
	char message[SESSION_TEXT_SIZE];
	char *lease_fault; /* as metadata_fault() last gave it */
	char *logged;      /* the last message in the log */
};

struct overlays {
	TAILQ_HEAD(, vpc) all;
	struct hash by_vni;
	bool known;        /* a snapshot has ended */
	uint64_t removals; /* rises when a VPC goes */
	uint64_t pruned;   /* what that was when the last pruning that succeeded began */
	char prune_fault[OVERLAY_FAULT_SIZE];
	uint64_t rounds, failures, repairs, flows_added, flows_removed;
};

extern struct overlays overlays;

/* overlay.c */
struct vpc *overlays_get(uint32_t vni);
struct edition *edition_hold(struct edition *edition);
/* Takes NULL too. */
void edition_release(struct edition *edition);
void finding_free(struct finding *finding);

/* overlay_round.c */
void overlay_rounds_review(void);

#endif
