/* The controller's copy of all that placement depends on, kept up from the store's change log. */
#ifndef CONF_DIRECTOR_PLACE_CENSUS_H
#define CONF_DIRECTOR_PLACE_CENSUS_H

#include "conf/director/hub/directive.h"
#include "conf/director/place/schedule.h"
#include "conf/director/store/object.h"
#include "conf/placed/state.h"

enum census_table {
	CENSUS_ORGANIZATIONS,
	CENSUS_PROJECTS,
	CENSUS_NODES,
	CENSUS_WORKLOADS,
	CENSUS_PODS,
	CENSUS_TABLES,
};

/* Each entry of a table starts with its object. */
struct census_node {
	struct store_object object;
	struct schedule_node described; /* but for "open", which needs its presence */
	json_t *labels, *images;
	struct presence presence; /* if its "node" is not NULL */
	size_t index;             /* in the round under way */
};

struct census_workload {
	struct store_object object;
	struct pod_template pod_template;
	int64_t generation; /* of that */
	bool readable;
	enum schedule_lack lack; /* in the last round */
	uint64_t sweep;          /* in which a node was last sought despite that */
	bool has_profile;
	uint64_t profile_epoch; /* at which that was asked, or 0 */
};

struct census_pod {
	struct store_object object;
	struct placed_state state; /* as its node last said */
	bool withdrawn, ended;
	int64_t handover_end, handover_revision; /* from when it was first seen to be stopping */
	int64_t last_lease; /* when that of its deleted node ends at the latest, or 0 */
};

/* A zeroed census is empty. */
struct census {
	struct hash tables[CENSUS_TABLES];
	bool loaded;
	int64_t revision;
	uint64_t news, profile_epoch;
	json_t *addresses; /* how many are free, by project and then by VPC/SUBNET; or NULL */
	uint64_t sweep;
	bool sweeping; /* some workload has not had its turn in it */
	bool changed;  /* for the reader to clear */
};

/* After a failure, free it. */
int census_refresh(struct census *census, struct store *store);
void census_free(struct census *census);
/* A pod is found by its node in place of its namespace. Gives NULL if there is none. */
void *census_find(
    const struct census *census, enum census_table table, const char *namespace, const char *name);

#endif
