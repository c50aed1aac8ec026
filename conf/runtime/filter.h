/* A policy's monitorFilter: which of the acts that it objects to become findings. */
#ifndef CONF_RUNTIME_FILTER_H
#define CONF_RUNTIME_FILTER_H

#include "conf/runtime/set.h"
#include "conf/yaml/report.h"

/* Of all of one policy's expressions, for one event. */
#define RUNTIME_FILTER_COST_MAX 200000
#define RUNTIME_FILTER_MEMORY_MAX ((size_t)4 << 20)

struct runtime_filters;

/* What "event" is made from. Its bytes may be a guest's, and need not be UTF-8. */
struct runtime_event {
	const struct observation *observation; /* its behavior and its class are in range */
	struct slice target, detail;
	uint64_t time_ms;                       /* since the epoch */
	const struct policy_workload *workload; /* for the namespace, owner and labels; or NULL */
	const char *pod, *uid, *node;           /* any may be NULL */
};

/* The filters are NULL if the policy has none. The policy must outlive them. */
int runtime_filters_compile(
    const struct runtime_policy *policy, struct runtime_filters **filters, struct report *report);
void runtime_filters_free(struct runtime_filters *filters); /* takes NULL */
/*
 * Is it to be reported? With NULL filters it is. So it is if an expression fails, and "failed" is
 * then that expression's name, and otherwise NULL.
 */
bool runtime_filters_pass(
    struct runtime_filters *filters, const struct runtime_event *event, const char **failed);

#endif
