/*
 * From a project's declarations to a policy. Each project is compiled alone, so nothing in one can
 * spoil another's. Other projects' workloads are there only as its rules' peers. No I/O.
 */
#ifndef CONF_DIRECTOR_POLICY_COMPOSE_H
#define CONF_DIRECTOR_POLICY_COMPOSE_H

#include "conf/director/policy/project.h"
#include "conf/policy/read.h"

struct composition {
	const struct project *project;
	const struct project *cluster; /* for the operator's RuntimePolicies; or NULL */
	bool without_runtime;          /* leave out the project's own */
	bool without_rules;

	/* For a node: each gives those workloads that its own rules let this project reach. */
	const struct project *const *peers;
	size_t peer_count;
	/*
	 * For admission, which must not show what another project has: the peers that the rules of
	 * these name are imagined, with whatever ports they ask for. Either may be NULL.
	 */
	const struct project *imagined[2];
};

/* As policy_read(). It does not compile RuntimePolicies' expressions. */
int compose_policy(
    const struct composition *composition, struct policy **policy, struct report *report);

#endif
