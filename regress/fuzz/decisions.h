/* Puts calls of every kind to a policy, among its first few workloads and to hosts outside. */
#ifndef REGRESS_FUZZ_DECISIONS_H
#define REGRESS_FUZZ_DECISIONS_H

#include "conf/policy/policy.h"

/* The two must decide each alike. They may be the same policy. */
void decisions_compare(const struct policy *policy, const struct policy *copy);
/* So must the policy as a worker gets it, and as a node reads it from a bundle. */
void decisions_check_copies(const struct policy *policy);

#endif
