/* What a change of runtime policies might let a workload do that it could not before. */
#ifndef CONF_RUNTIME_LOOSEN_H
#define CONF_RUNTIME_LOOSEN_H

#include "conf/runtime/set.h"

#define LOOSENINGS_MAX 20 /* told of one behavior of the same workloads */

/* All of it lasts only for the call. */
struct runtime_loosening {
	const struct policy_workload *workload;
	size_t others; /* workloads that the same policies select, before and after */
	enum behavior behavior;
	const char *note;
	bool vague; /* the note stands for values that it does not give */
};

typedef void runtime_tell(void *context, const struct runtime_loosening *loosening);

/*
 * Compares workloads that are in both, and errs towards telling. It fetches nothing, so an
 * expression that calls http.get is compared by its text. Gives -EINVAL if either does not compile.
 */
int runtime_find_loosenings(
    const struct policy *old, const struct policy *new, runtime_tell *tell, void *context);

#endif
