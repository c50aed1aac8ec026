/* The network behavior of runtime policy, as a worker and the dialer each apply it to a call. */
#ifndef PROXY_CHILD_RESTRAINT_H
#define PROXY_CHILD_RESTRAINT_H

#include "conf/runtime/set.h"

/*
 * A call, as an act. The name is a workload's own, a host outside, or "". The address is zeros
 * while it is not known, and must outlive the act.
 */
struct runtime_act restraint_act(const char *name, const struct address *address);
/* Until a call is "placed", an address that is not known counts as the best that it could be. */
uint32_t restraint_marks(
    const struct runtime_rules *rules, const struct runtime_act *act, bool placed);
/* Do the rules, which may be NULL, deny it? If so, sets the verdict, the rule and the reason. */
bool restraint_bars(const struct runtime_rules *rules, const struct runtime_act *act, bool placed,
    struct decision *decision);

static inline bool
restraint_covers(const struct runtime_rules *rules, enum behavior behavior)
{
	return rules != NULL && (rules->plan.behaviors & 1U << behavior) != 0;
}

#endif
