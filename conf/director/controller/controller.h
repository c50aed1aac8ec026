/*
 * The controller calls each reconciler in turn: when an object changes, on controller_wake(), when
 * one asked for it, and at least every timeouts.reconcile. It does so only while it is the elected
 * one, and exits when it no longer is, so what a reconciler remembers never spans another's reign.
 */
#ifndef CONF_DIRECTOR_CONTROLLER_CONTROLLER_H
#define CONF_DIRECTOR_CONTROLLER_CONTROLLER_H

#include "conf/director/store/object.h"

#define CONTROLLER_TOPIC "reconcile"

struct controller_turn {
	struct store *store; /* with no transaction open */
	int64_t now;         /* the database's */
	int64_t elected;     /* when this controller took over, by the same clock */
	/* At the first turn, after a failed one, or when the log ran out: there are no changes. */
	bool everything;
	/* Since this reconciler's last turn, its own writes included. */
	const struct store_change *changes;
	size_t change_count;
	/* A result, if lowered: call again within so many ms. Long work goes in steps, with 0. */
	uint64_t again_ms;
};

struct reconciler {
	const char *name;
	/* It should return within a second. A negative errno is logged, and it is tried again. */
	int (*reconcile)(struct controller_turn *turn);
};

/* In reconcilers.c, in the order of their turns. The last has no name. */
extern const struct reconciler controller_reconcilers[];

/* From any process, for a change that is not an object's. */
static inline int
controller_wake(struct store *store)
{
	return store_signal(store, CONTROLLER_TOPIC, SLICE(""));
}

#endif
