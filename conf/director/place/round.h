/*
 * One round of placement, within one write transaction.
 *
 *   round.c  from the census to the scheduler's input     place.c  carrying out its actions
 *   status.c  what pods and workloads show
 */
#ifndef CONF_DIRECTOR_PLACE_ROUND_H
#define CONF_DIRECTOR_PLACE_ROUND_H

#include "conf/director/controller/controller.h"
#include "conf/director/place/census.h"

/* A workload's name, and the pods that have it. */
struct round_group {
	struct census_workload *workload; /* NULL if it has been deleted */
	const struct store_object *project;
	const char *namespace;
	struct census_pod **pods;
	size_t pod_count;
	bool suspended; /* its organisation is */
	bool halted;    /* it is, or was and the workload has not been applied since */
	bool acted_on;
};

/* Each array runs beside the input's. */
struct round {
	struct store *store;
	struct census *census;
	int64_t now, elected;
	struct arena arena;
	struct schedule_input input;
	struct census_node **nodes;
	struct round_group **groups;
	struct census_pod **pods;
	size_t retries; /* left, for workloads that had no node in the last round */
	bool watchful;  /* the next round may differ though nothing changes */
};

/* Set the first four fields, and zero the rest. Afterwards free the arena. */
int round_prepare(struct round *round);

/* These write only what differs. */
int status_show_pod(struct round *round, size_t index);
int status_show_workload(struct round *round, size_t index, enum schedule_lack lack);

#endif
