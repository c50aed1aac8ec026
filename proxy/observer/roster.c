#include <stdlib.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/view.h"
#include "proxy/observer/roster.h"

#define LINGER_MS 60000

struct known {
	struct endpoint endpoint;
	uint64_t left; /* when it left the table, or 0 */
};

static struct hash pods; /* by id */

void
roster_follow(void)
{
	const uint64_t now = clock_ms();

	for (size_t i = 0; i < view.table.count; i++) {
		const struct endpoint *endpoint = &view.table.endpoints[i];
		struct known *pod = hash_get(&pods, &endpoint->id, sizeof(endpoint->id));

		if (pod == NULL &&
		    ((pod = malloc(sizeof(*pod))) == NULL ||
		        hash_put(&pods, &endpoint->id, sizeof(endpoint->id), pod) != 0))
			log_fatal("out of memory");
		*pod = (struct known){ .endpoint = *endpoint };
	}
	HASH_FOREACH (entry, &pods) {
		struct known *pod = entry->value;

		if (pod->left == 0 && table_find(&view.table, pod->endpoint.id) == NULL)
			pod->left = now;
		if (pod->left != 0 && now - pod->left > LINGER_MS)
			free(hash_remove(&pods, entry->key, entry->length));
	}
}

const struct endpoint *
roster_find(uint32_t id)
{
	const struct known *pod = hash_get(&pods, &id, sizeof(id));

	return pod != NULL ? &pod->endpoint : NULL;
}

const struct runtime_rules *
roster_rules(const struct ruleset *ruleset, const struct endpoint *endpoint)
{
	if (ruleset == NULL)
		return NULL;
	return runtime_rules_for(ruleset->runtime,
	    policy_find_workload(ruleset->policy, endpoint->tenant, endpoint->workload));
}

bool
roster_watches(const struct endpoint *endpoint, uint32_t behaviors)
{
	const struct runtime_rules *rules = roster_rules(view.ruleset, endpoint);

	return rules != NULL && (rules->plan.behaviors & behaviors) != 0;
}
