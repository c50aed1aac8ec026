/*
 * Finds the calls that some rules match and others do not. It is exact: it fixes the bits of the
 * arguments one at a time, until every condition that matters is settled.
 */
#ifndef CONF_PROFILE_SEARCH_H
#define CONF_PROFILE_SEARCH_H

#include "conf/profile/profile.h"

#define SEARCH_STEPS_MAX 20000000 /* rules weighed, by all the searches that share a count */
#define SEARCH_LISTS 6

/* The calls whose arguments have these values at the known bits. The other bits of each are 0. */
struct search_block {
	uint64_t known[SYSCALL_ARGUMENTS], values[SYSCALL_ARGUMENTS];
};

struct search {
	const struct syscall_rule *inside, *also; /* "also" may be NULL */
	struct profile_rules outside[SEARCH_LISTS];
	uint64_t *steps;
	/* Gets each of the disjoint blocks that make up the answer, while it returns true. */
	bool (*each)(const struct search_block *block, void *context);
	void *context;
};

/*
 * Returns 1 with the first block, 0 if there is no such call, or -E2BIG once the steps run out.
 * With "each", returns 1 only if that stopped it. The block may be NULL.
 */
int search_run(const struct search *search, struct search_block *first);

#endif
