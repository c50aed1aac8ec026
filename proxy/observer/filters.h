/* The policies' monitorFilters, each compiled when an event first needs it. */
#ifndef PROXY_OBSERVER_FILTERS_H
#define PROXY_OBSERVER_FILTERS_H

#include "conf/runtime/filter.h"

/* A filter that fails hides nothing, and is counted. */
bool filters_pass(const struct runtime_policy *policy, const struct runtime_event *event);
/* Before any ruleset is freed. */
void filters_forget(void);

#endif
