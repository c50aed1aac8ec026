#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "privsep/clock.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/pool.h"

#define OWNER_SIZE (TENANT_SIZE + NAME_SIZE)
#define FIRST_HOST 2 /* past the network's own address and its gateway's */

/* An address that is in use or cooling down. */
struct claim {
	char owner[OWNER_SIZE]; /* TENANT/WORKLOAD */
	uint64_t released;      /* by the date, which outlasts a reboot; 0 while in use */
	uint64_t rested, since; /* for how long it had cooled down at this time on clock_ms() */
};

static struct hash claims;      /* by address */
static struct hash generations; /* by owner, with its NUL: the last that was given */

static const char *
owner_of(const struct endpoint *endpoint, char owner[OWNER_SIZE])
{
	snprintf(owner, OWNER_SIZE, "%s/%s", endpoint->tenant, endpoint->workload);
	return owner;
}

/* The key's value, which starts as zeros. */
static void *
value_of(struct hash *hash, const void *key, size_t length, size_t size)
{
	void *value = hash_get(hash, key, length);

	if (value == NULL) {
		value = engine_allocate(size);
		engine_require(hash_put(hash, key, length, value));
	}
	return value;
}

static struct claim *
claim_of(const struct address *address)
{
	return value_of(&claims, address, sizeof(*address), sizeof(struct claim));
}

static uint64_t *
generation_of(const char *owner)
{
	return value_of(&generations, owner, strlen(owner) + 1, sizeof(uint64_t));
}

/* Milliseconds until the address is free: UINT64_MAX while it is in use. */
static uint64_t
time_left(const struct claim *claim)
{
	const uint64_t cooldown = engine.ruleset->config.timeouts.ip_cooldown;

	if (claim == NULL || claim->released == 0)
		return claim == NULL ? 0 : UINT64_MAX;
	const uint64_t rested = claim->rested + (clock_ms() - claim->since);

	return rested < cooldown ? cooldown - rested : 0;
}

/* The date is read only here, so that a jump of it neither ends a cooldown nor prolongs one. */
static void
start_cooldown(struct claim *claim, uint64_t released)
{
	const uint64_t now = clock_date_ms();

	claim->released = released < now ? released : now;
	claim->rested = now - claim->released;
	claim->since = clock_ms();
}

static bool
choose_fixed(const struct address *address, const struct endpoint *endpoint, struct buffer *why)
{
	const struct prefix *subnet = &engine.ruleset->config.subnet;
	const struct claim *claim = hash_get(&claims, address, sizeof(*address));
	const uint64_t left = time_left(claim);
	char owner[OWNER_SIZE], text[ADDRESS_TEXT_SIZE], range[ADDRESS_TEXT_SIZE];

	address_format(address, text);
	if (!prefix_contains(subnet, address))
		buffer_printf(why,
		    "the ip of %s, %s, is outside this node's subnet, %s; change it, or "
		    "network.subnet",
		    endpoint->workload, text, prefix_format(subnet, range));
	else if (switch_reserves(&engine.ruleset->config.ovs, address))
		buffer_printf(why,
		    "the ip of %s, %s, is the gateway's or the node's own; change it",
		    endpoint->workload, text);
	else if (left == UINT64_MAX)
		buffer_printf(why,
		    "a pod of %s already has %s, and a fixed ip serves one pod at a time; "
		    "stop that pod, or remove the workload's ip",
		    claim->owner, text);
	else if (left > 0 && strcmp(claim->owner, owner_of(endpoint, owner)) != 0)
		buffer_printf(why, "%s is cooling down after %s; try again in %" PRIu64 " s", text,
		    claim->owner, (left + 999) / 1000);
	else
		return true;
	return false;
}

static bool
is_edge(const struct prefix *subnet, const struct address *address)
{
	const uint32_t last = (1U << (128 - subnet->bits)) - 1;
	uint32_t number;

	memcpy(&number, address->bytes + 12, sizeof(number));
	return (ntohl(number) & last) == 0 || (ntohl(number) & last) == last;
}

bool
pool_admits(const struct policy_workload *workload, const struct endpoint *draft,
    const struct address *vacated, struct buffer *why)
{
	const struct address *address = &draft->address;
	const struct prefix *subnet = &engine.ruleset->config.subnet;
	const struct policy_workload *named =
	    policy_find_address(engine.ruleset->policy, 0, address);
	const struct claim *claim = hash_get(&claims, address, sizeof(*address));
	const uint64_t left =
	    vacated != NULL && address_equal(vacated, address) ? 0 : time_left(claim);
	char owner[OWNER_SIZE], text[ADDRESS_TEXT_SIZE], range[ADDRESS_TEXT_SIZE];

	snprintf(owner, sizeof(owner), "%s/%s", workload->tenant, workload->name);
	address_format(address, text);
	if (!prefix_contains(subnet, address) || (named == NULL && is_edge(subnet, address)))
		buffer_printf(why, "%s is no host's address in this node's subnet, %s", text,
		    prefix_format(subnet, range));
	else if (switch_reserves(&engine.ruleset->config.ovs, address))
		buffer_printf(why, "%s is the gateway's address or the node's own", text);
	else if (named != NULL && named != workload)
		buffer_printf(
		    why, "the policy gives %s to %s.%s", text, named->name, named->tenant);
	else if (left == UINT64_MAX)
		buffer_printf(why, "a pod of %s already has %s", claim->owner, text);
	/* An agent that hands out addresses keeps their cooldowns too. */
	else if (left > 0 && strcmp(claim->owner, owner) != 0 && draft->origin != ORIGIN_STREAM)
		buffer_printf(why, "%s is cooling down after %s; try again in %" PRIu64 " s", text,
		    claim->owner, (left + 999) / 1000);
	else
		return true;
	return false;
}

static bool
choose_free(struct address *address, struct buffer *why)
{
	const struct prefix *subnet = &engine.ruleset->config.subnet;
	const uint32_t size = 1U << (128 - subnet->bits);
	uint64_t soonest = UINT64_MAX;
	char range[ADDRESS_TEXT_SIZE];
	uint32_t base;

	*address = subnet->address;
	memcpy(&base, address->bytes + 12, sizeof(base));
	for (uint32_t host = FIRST_HOST; host < size - 1; host++) {
		const uint32_t candidate = htonl(ntohl(base) + host);

		memcpy(address->bytes + 12, &candidate, sizeof(candidate));
		if (policy_find_address(engine.ruleset->policy, 0, address) != NULL ||
		    switch_reserves(&engine.ruleset->config.ovs, address))
			continue;
		const uint64_t left = time_left(hash_get(&claims, address, sizeof(*address)));
		if (left == 0)
			return true;
		soonest = left < soonest ? left : soonest;
	}
	buffer_printf(why, "no address is free in %s: ", prefix_format(subnet, range));
	if (soonest == UINT64_MAX)
		buffer_printf(why, "stop a pod, or widen network.subnet");
	else
		buffer_printf(why,
		    "the next ends its cooldown in %" PRIu64 " s; wait, or widen network.subnet",
		    (soonest + 999) / 1000);
	return false;
}

static uint32_t
last_worker(void)
{
	const uint32_t by_uids = engine.ruleset->config.uid_count - ROLE_WORKER;

	return by_uids < WORKERS_MAX ? by_uids : WORKERS_MAX;
}

/* Goes round, so that an index and its uid rest for as long as they can between pods. */
static bool
choose_worker(struct endpoint *endpoint)
{
	static uint32_t turn;
	const uint32_t shared = engine.ruleset->config.workers, room = last_worker() - shared;
	bool taken[WORKERS_MAX + 1] = { false };
	const struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry)
		taken[pod->endpoint.worker] = true;
	for (uint32_t i = 0; i < room; i++) {
		const uint32_t index = shared + 1 + turn++ % room;

		if (!taken[index]) {
			endpoint->worker = index;
			return true;
		}
	}
	return false;
}

bool
pool_choose(const struct policy_workload *workload, struct endpoint *endpoint, struct buffer *why)
{
	char owner[OWNER_SIZE];

	if (address_equal(&endpoint->address, &(struct address){ 0 })) {
		if (workload->ip != NULL)
			endpoint->address = *workload->ip;
		if (workload->ip != NULL ? !choose_fixed(workload->ip, endpoint, why)
		                         : !choose_free(&endpoint->address, why))
			return false;
	}
	if (workload->dedicated && !choose_worker(endpoint)) {
		buffer_printf(why,
		    "no dedicated worker is free: uids.count and workers leave room for %u",
		    last_worker() - engine.ruleset->config.workers);
		return false;
	}
	if (endpoint->origin == ORIGIN_RUN)
		endpoint->generation = ++*generation_of(owner_of(endpoint, owner));
	return true;
}

bool
pool_fits(struct endpoint *endpoint)
{
	const struct config *config = &engine.ruleset->config;

	if (endpoint->network != 0 &&
	    (endpoint->network < config->vpc.vni_start || endpoint->network > config->vpc.vni_end))
		return false;
	if (endpoint->network == 0 &&
	    (!prefix_contains(&config->subnet, &endpoint->address) ||
	        switch_reserves(&config->ovs, &endpoint->address)))
		return false;
	return endpoint->worker == WORKERS_SHARED ||
	    (endpoint->worker > config->workers && endpoint->worker <= last_worker()) ||
	    choose_worker(endpoint);
}

void
pool_take(const struct endpoint *endpoint)
{
	struct claim *claim = claim_of(&endpoint->address);

	owner_of(endpoint, claim->owner);
	claim->released = 0;
}

void
pool_release(const struct endpoint *endpoint)
{
	start_cooldown(claim_of(&endpoint->address), UINT64_MAX);
}

void
pool_put(struct message *message)
{
	message_put_number(message, generations.count);
	HASH_FOREACH (entry, &generations) {
		message_put_string(message, entry->key);
		message_put_number(message, *(const uint64_t *)entry->value);
	}
	HASH_FOREACH (entry, &claims) {
		if (time_left(entry->value) == 0)
			free(hash_remove(&claims, entry->key, entry->length));
	}
	message_put_number(message, claims.count);
	HASH_FOREACH (entry, &claims) {
		const struct claim *claim = entry->value;

		message_put_bytes(message, entry->key, entry->length);
		message_put_string(message, claim->owner);
		message_put_number(message, claim->released);
	}
}

int
pool_get(struct message *message)
{
	char owner[OWNER_SIZE];
	struct address address;
	uint32_t count;

	message_get_u32(message, &count);
	for (; count > 0 && message_get_string(message, owner, sizeof(owner)) == 0; count--)
		message_get_u64(message, generation_of(owner));
	message_get_u32(message, &count);
	for (; count > 0 && message_get_address(message, &address) == 0; count--) {
		struct claim *claim = claim_of(&address);

		message_get_string(message, claim->owner, sizeof(claim->owner));
		message_get_u64(message, &claim->released);
		start_cooldown(claim, claim->released);
	}
	return message->failed ? -EBADMSG : 0;
}
