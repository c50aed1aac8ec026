#include <stdlib.h>
#include <string.h>

#include "proxy/worker/replica.h"

static struct hash sets; /* by the workload's host name */

/*
 * A lone node would only leak its workloads' names to the host's resolver, and wait for it. So
 * would one whose director tells it of every replica.
 */
static bool
dns_may_know(const struct policy_workload *workload)
{
	const struct config *config = &view.ruleset->config;

	for (uint32_t i = 0; i < config->host_count; i++) {
		if (strcmp(config->hosts[i].name, workload->host) == 0)
			return true;
	}
	return config->director.server_count == 0 && (config->servers_given || config->has_network);
}

static bool
is_replica(const struct endpoint *endpoint, const struct policy_workload *workload)
{
	return endpoint->state == ENDPOINT_READY && endpoint->network == workload->network &&
	    strcmp(endpoint->workload, workload->name) == 0 &&
	    strcmp(endpoint->tenant, workload->tenant) == 0;
}

static struct replica_set *
make_set(const struct policy_workload *workload)
{
	static uint32_t sets_made;
	size_t room = workload->address_count + 1;

	for (size_t i = 0; i < view.table.count; i++)
		room += is_replica(&view.table.endpoints[i], workload);
	struct replica_set *set = calloc(1, sizeof(*set) + room * sizeof(set->replicas[0]));
	if (set == NULL)
		return NULL;
	for (size_t i = 0; i < view.table.count; i++) {
		const struct endpoint *endpoint = &view.table.endpoints[i];

		if (!is_replica(endpoint, workload))
			continue;
		set->replicas[set->count++] = (struct replica){ endpoint->address, endpoint->id };
		set->uneven |= endpoint->port_count > 0;
	}
	for (size_t i = 0; i < workload->address_count; i++) {
		if (table_find_address(&view.table, workload->network, &workload->addresses[i]) ==
		    NULL)
			set->replicas[set->count++].address = workload->addresses[i];
	}
	if (set->count == 0 && dns_may_know(workload))
		set->count = 1;
	/* Sets are remade whenever a pod comes or goes, which must not favour the first replica. */
	set->turn = (++sets_made * 2654435761U) >> 16;
	spiffe_format_workload(
	    view.ruleset->config.trust_domain, workload->tenant, workload->name, set->spiffe_id);
	return set;
}

struct replica_set *
replica_set(const struct policy_workload *workload)
{
	const size_t length = strlen(workload->host);
	struct replica_set *set = hash_get(&sets, workload->host, length);

	if (set != NULL)
		return set;
	set = make_set(workload);
	if (set != NULL && hash_put(&sets, workload->host, length, set) != 0) {
		free(set);
		return NULL;
	}
	return set;
}

bool
replica_seek(const struct replica_set *set, uint16_t port, uint32_t *turn)
{
	for (uint32_t i = 0; i < set->count; i++, ++*turn) {
		const struct endpoint *endpoint =
		    table_find(&view.table, set->replicas[*turn % set->count].id);

		if (endpoint == NULL || endpoint_serves_port(endpoint, port))
			return true;
	}
	return false;
}

void
replica_forget_all(void)
{
	hash_free(&sets, free);
}
