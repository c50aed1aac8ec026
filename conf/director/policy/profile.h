/* A Profile as the store has it, and so approved. Its owner is its workload. */
#ifndef CONF_DIRECTOR_POLICY_PROFILE_H
#define CONF_DIRECTOR_POLICY_PROFILE_H

#include <jansson.h>

#include "conf/profile/profile.h"

/* Fills a zeroed profile, which the caller frees whatever the result. */
int profile_of_spec(const char *namespace, const json_t *spec, struct profile *profile);

#endif
