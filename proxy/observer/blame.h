/* Which of a pod's policies an observation is a finding of. No I/O. */
#ifndef PROXY_OBSERVER_BLAME_H
#define PROXY_OBSERVER_BLAME_H

#include "proxy/observer/record.h"

/* It must not be moved, and the record must outlive it. */
struct blame {
	const struct runtime_rules *rules;
	const struct observation *observation;
	struct runtime_act act;
	struct address address;
	bool shut_out; /* "*" denies it, and no policy that enforces allows it */
	size_t next;
};

/* The rules may be NULL. */
void blame_start(
    struct blame *blame, const struct runtime_rules *rules, const struct record *record);
/* Each policy that monitors and objects, and each that denied it. NULL after the last. */
const struct runtime_policy *blame_next(struct blame *blame);
/* Is there one: for a denial, one that enforces? */
bool blame_explains(const struct runtime_rules *rules, const struct record *record);

#endif
