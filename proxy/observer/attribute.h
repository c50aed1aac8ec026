/*
 * From an observation to its findings. Whoever saw the act judged it by a merged plan, which names
 * no policy, so the policies are asked afresh, each alone.
 */
#ifndef PROXY_OBSERVER_ATTRIBUTE_H
#define PROXY_OBSERVER_ATTRIBUTE_H

#include "conf/ruleset/ruleset.h"
#include "proxy/child/sources.h"
#include "proxy/observer/record.h"

/* Before the jail is locked. */
void attribute_init(void);
/* "worker" is the index of the one that sent it, for SOURCE_SUPERVISOR. */
void attribute_record(enum event_source source, uint32_t worker, const struct record *record);
/* Takes a ruleset that was replaced, for the events of its time that are still on their way. */
void attribute_keep_former(struct ruleset *ruleset);
/* Tries again the events that came ahead of their pod or policy. If final, none waits longer. */
void attribute_review(bool final);

#endif
