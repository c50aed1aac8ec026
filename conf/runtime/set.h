/*
 * The runtime policies as last evaluated: plain values, and whom they select. This is what the
 * ruleset carries, so judging needs neither YAML nor CEL. A set never changes.
 */
#ifndef CONF_RUNTIME_SET_H
#define CONF_RUNTIME_SET_H

#include "conf/policy/policy.h"
#include "privsep/runtime.h"

#define RUNTIME_POLICIES_MAX 4096

struct runtime_set;

struct runtime_list {
	bool all; /* it has "*" */
	bool
	    unknown; /* it enforces a deny whose expression never had values: as "*", or stricter */
	const struct runtime_value *values;
	size_t count;
};

struct runtime_filter {
	const char *name, *expression;
};

struct runtime_policy {
	const char *name;
	bool enforce;
	uint32_t behaviors; /* those for which it has a value or an expression */
	struct runtime_list allow[BEHAVIORS], deny[BEHAVIORS];
	const struct runtime_filter *filters;
	size_t filter_count;
};

/* What holds for one workload. Workloads that the same policies select share one. */
struct runtime_rules {
	const struct runtime_policy *const *policies; /* by name */
	size_t count;
	struct runtime_plan plan;
	uint32_t prefix_marks; /* all that an act's address might add */
};

/* Something that a pod does. */
struct runtime_act {
	enum behavior behavior;
	struct slice text;             /* a path, a name or an ALPN name; may be empty */
	const struct address *address; /* of a network, or NULL if it is not known */
	enum flow_class flow_class;
	struct slice
	    aliases; /* of an open or an exec, as an observation has them; any bytes will do */
};

void runtime_set_put(struct message *message, const struct runtime_set *set);
/* The policy is the one that it was evaluated against, and must outlive it. */
int runtime_set_get(struct message *message, const struct policy *policy, struct runtime_set **set);
void runtime_set_free(struct runtime_set *set); /* takes NULL */
/* Returns NULL past the last. They are in the order of their names. */
const struct runtime_policy *runtime_set_policy(const struct runtime_set *set, size_t index);

/*
 * NULL if the set or the workload is, or if no policy selects the workload. The rules are merged
 * at the first call, and live as long as the set.
 */
const struct runtime_rules *runtime_rules_for(
    const struct runtime_set *set, const struct policy_workload *workload);

/* The rest does no allocation. The marks are for marks_deny() and marks_tell(). */
uint32_t runtime_marks(const struct runtime_rules *rules, const struct runtime_act *act);
/* Would this policy, were it alone, deny the act; or for dns, report it? */
bool runtime_objects(const struct runtime_policy *policy, const struct runtime_act *act);
/* For an act that the marks deny: the first policy that names it, or else that denies "*". */
const struct runtime_policy *runtime_denier(
    const struct runtime_rules *rules, const struct runtime_act *act);

/* Does one of its values, "*" aside, match all that this one does? */
bool runtime_list_covers(const struct runtime_list *list, const struct runtime_value *value);

const char *runtime_behavior_name(enum behavior behavior);
/* As a policy spells it, or "unclassified". */
const char *runtime_class_name(enum flow_class flow_class);

#endif
