/* The network behavior of runtime policy, as a worker and the dialer each apply it to a call. */
#ifndef PROXY_CHILD_RESTRAINT_H
#define PROXY_CHILD_RESTRAINT_H

#include "conf/runtime/set.h"

struct restraint_call {
	const char *name;       /* a workload's own, a host outside, or "" */
	struct address address; /* or zeros, while it is not known */
};

/* "judged" is room for the address that the act points to. */
struct runtime_act restraint_act(
    const struct runtime_rules *rules, const struct restraint_call *call, struct address *judged);
/*
 * Each returns whether the rules, which may be NULL, deny it; and if so, sets the verdict, the rule
 * and the reason. Unless "last" is set, a call passes if its address might yet allow it.
 */
bool restraint_bars_call(const struct runtime_rules *rules, const struct restraint_call *call,
    bool last, struct decision *decision);
bool restraint_bars_act(
    const struct runtime_rules *rules, const struct runtime_act *act, struct decision *decision);

static inline bool
restraint_covers(const struct runtime_rules *rules, enum behavior behavior)
{
	return rules != NULL && (rules->plan.behaviors & 1U << behavior) != 0;
}

#endif
