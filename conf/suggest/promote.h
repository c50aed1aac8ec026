/*
 * From a monitored run's findings to RuntimePolicies that enforce; see nova-learn(7). No I/O.
 *
 * Pods chose the targets, so one becomes a value only if that value matches nothing else. The
 * result depends on which findings there are, and not on their order or counts.
 */
#ifndef CONF_SUGGEST_PROMOTE_H
#define CONF_SUGGEST_PROMOTE_H

#include <jansson.h>

#include "conf/findings/finding.h"
#include "conf/runtime/set.h"
#include "conf/yaml/report.h"

#define PROMOTE_TARGETS_MAX RUNTIME_ENTRIES_MAX

struct promoter;

/* Borrows all three; the set may be NULL. The report gets a warning for each target left out. */
struct promoter *promote_new(
    const struct policy *policy, const struct runtime_set *set, struct report *report);
/* The place must outlive it. Gives -E2BIG past PROMOTE_TARGETS_MAX. */
int promote_take(struct promoter *promoter, struct place place, const struct finding *finding);
/* Once, after the last finding. A new array of { "policy": the object, "notes": [text] }. */
json_t *promote_policies(struct promoter *promoter);
void promote_free(struct promoter *promoter);

#endif
