/* Whom events may be about: the pods in the table, and those that have just left it. */
#ifndef PROXY_OBSERVER_ROSTER_H
#define PROXY_OBSERVER_ROSTER_H

#include "conf/ruleset/ruleset.h"
#include "proxy/child/table.h"

/* Call it on each new table. */
void roster_follow(void);
/* NULL if there is none. It is valid until the next table. */
const struct endpoint *roster_find(uint32_t id);
/* NULL if no policy of that ruleset selects the pod, or if there is no ruleset. */
const struct runtime_rules *roster_rules(
    const struct ruleset *ruleset, const struct endpoint *endpoint);
/* Does a policy now in force have any of these behaviors for the pod? */
bool roster_watches(const struct endpoint *endpoint, uint32_t behaviors);

#endif
