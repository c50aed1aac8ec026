/* Reads profiles.dir, or takes the director's profiles, and checks each file's approvals. */
#ifndef PROXY_ENGINE_POLICY_PROFILES_H
#define PROXY_ENGINE_POLICY_PROFILES_H

#include "conf/ruleset/ruleset.h"

/* Gives the ruleset its catalog. A file at fault is only a warning; keys at fault are an error. */
int profiles_load(struct ruleset *ruleset, struct report *report);

#endif
