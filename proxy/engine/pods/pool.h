/*
 * What a new pod is given: an address, a generation and perhaps a worker of its own. An address
 * cools down after use, so that a retry meant for one workload cannot land on the next.
 */
#ifndef PROXY_ENGINE_PODS_POOL_H
#define PROXY_ENGINE_PODS_POOL_H

#include "conf/policy/policy.h"
#include "proxy/child/table.h"

/* May a declared pod have its address? "vacated" is that of a pod that it replaces, or NULL. */
bool pool_admits(const struct policy_workload *workload, const struct endpoint *draft,
    const struct address *vacated, struct buffer *why);
/* Fills in what an endpoint that has its names still lacks, or says why it cannot. */
bool pool_choose(
    const struct policy_workload *workload, struct endpoint *endpoint, struct buffer *why);
void pool_take(const struct endpoint *endpoint);
void pool_release(const struct endpoint *endpoint);
/* Does a stored endpoint fit the config in force? Moves it to another worker if it must. */
bool pool_fits(struct endpoint *endpoint);

/* The generations and the cooldowns, for the store. */
void pool_put(struct message *message);
int pool_get(struct message *message);

#endif
