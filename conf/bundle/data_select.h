/*
 * What of a policy a bundle needs: the selected workloads' sides of its rules, and of the other
 * workloads only what those decisions depend on.
 */
#ifndef CONF_BUNDLE_DATA_SELECT_H
#define CONF_BUNDLE_DATA_SELECT_H

#include "conf/bundle/data.h"
#include "conf/policy/model.h"

/* Why a workload is there. With none of these, it is left out. */
enum data_need {
	NEED_SELECTED = 1 << 0,
	NEED_NAMED = 1 << 1,    /* its name or its addresses bear on a decision */
	NEED_CALLED = 1 << 2,   /* and its ports */
	NEED_PINGED = 1 << 3,   /* and its consent to an echo, which no ingress check awaits */
	NEED_LABELLED = 1 << 4, /* its labels bear on a runtime policy */
};

/* Some workloads. Equal sets are one. */
struct data_set {
	struct numbers members; /* in the order of their hosts */
	bool used;
	uint32_t number; /* among those of several members */
};

/* One side of a rule. */
struct data_half {
	const struct rule *rule;
	enum side side;
	const struct data_set *sets[SIDES]; /* NULL for a party that is no workload */
};

struct data_share {
	const struct policy *policy;
	struct arena arena;
	uint8_t *needs; /* for each workload */
	struct data_half *halves;
	struct data_set **groups; /* the sets of several members, in the order of their hosts */
	const struct policy_object **objects;
	size_t half_count, group_count, object_count;
	bool whole; /* nothing was selected, so nothing is left out */
};

/* The caller frees the share's arena, even after a failure. */
int data_select(const struct policy *policy, const struct data_selection *selection,
    struct data_share *share, struct report *report);
/* For data_select(), once the workloads are chosen. */
void data_select_objects(struct data_share *share);

#endif
