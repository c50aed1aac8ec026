#include <stdio.h>

#include "conf/director/child/child.h"
#include "conf/director/network/claim.h"

static void
swap_characters(char *text, char old, char new)
{
	while ((text = strchr(text, old)) != NULL)
		*text++ = new;
}

const char *
claim_owner(const struct network_holder *holder, char owner[STORE_OWNER_SIZE])
{
	snprintf(
	    owner, STORE_OWNER_SIZE, "%s/%s/%s", holder->kind, holder->namespace, holder->name);
	return owner;
}

const char *
claim_name(const char *pool, uint32_t address, char name[STORE_NAME_SIZE])
{
	char text[ADDRESS_TEXT_SIZE];

	snprintf(name, STORE_NAME_SIZE, "%s-%s", pool, range_format_address(address, text));
	swap_characters(name, '.', '-');
	return name;
}

int
stock_load(struct stock *stock, struct store *store, const char *namespace, const char *pool,
    struct range range)
{
	char first[STORE_NAME_SIZE], last[STORE_NAME_SIZE], text[STORE_NAME_SIZE];
	struct store_rows rows;

	if (range.length < POOL_LENGTH_MIN)
		return -ERANGE;
	*stock = (struct stock){ .range = range };
	/* After "-" comes ".". Of a pool whose name goes on, what follows is no address. */
	snprintf(first, sizeof(first), "%s-", pool);
	snprintf(last, sizeof(last), "%s.", pool);
	const int error = store_query(store, &rows,
	    "SELECT name FROM objects WHERE kind = ? AND namespace = ? AND name > ? AND name < ?",
	    STORE_TEXT(KIND_ALLOCATION), STORE_TEXT(namespace), STORE_TEXT(first),
	    STORE_TEXT(last));

	for (size_t i = 0; i < rows.count; i++) {
		snprintf(text, sizeof(text), "%s", store_rows_text(&rows, i, 0) + strlen(first));
		swap_characters(text, '-', '.');
		stock_take(stock, range_parse(text).first);
	}
	store_rows_free(&rows);
	return error;
}

bool
stock_take(struct stock *stock, uint32_t address)
{
	const uint32_t index = address - stock->range.first;
	const uint8_t bit = (uint8_t)(1U << index % 8);

	if (!range_has(stock->range, address) || (stock->taken[index / 8] & bit) != 0)
		return false;
	stock->taken[index / 8] |= bit;
	return true;
}

uint32_t
stock_next_taken(const struct stock *stock, uint32_t after)
{
	const uint32_t first = stock->range.first, last = range_last(stock->range) - first;

	for (uint32_t index = after - first + 1; index <= last; index++) {
		if (stock->taken[index / 8] == 0)
			index |= 7;
		else if ((stock->taken[index / 8] >> index % 8 & 1) != 0)
			return first + index;
	}
	return 0;
}

/* The range of the list that has the address, or one of no length. */
static struct range
find_listed(const json_t *list, uint32_t address)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *text = json_string_value(json_array_get(list, i));
		const struct range range = range_parse(text != NULL ? text : "");

		if (range_has(range, address))
			return range;
	}
	return (struct range){ 0, 0 };
}

bool
claim_is_offered(const json_t *spec, uint32_t address)
{
	return range_has_host(range_at(spec, "cidr"), address) &&
	    address != range_address_at(spec, "gateway") &&
	    find_listed(json_object_get(spec, "exclude"), address).length == 0;
}

uint32_t
stock_take_next(struct stock *stock, const json_t *spec, const json_t *spared)
{
	const struct range range = range_at(spec, "cidr");
	const uint32_t gateway = range_address_at(spec, "gateway"), last = range_last(range);

	if (!range_within(range, stock->range))
		return 0;
	for (uint32_t address = range.first + 1; address < last; address++) {
		const uint32_t index = address - stock->range.first;

		if ((stock->taken[index / 8] >> index % 8 & 1) != 0 || address == gateway)
			continue;
		const struct range excluded =
		    find_listed(json_object_get(spec, "exclude"), address);

		if (excluded.length != 0)
			address = range_last(excluded);
		else if (find_listed(spared, address).length == 0 && stock_take(stock, address))
			return address;
	}
	return 0;
}

int
claim_create(struct store *store, const struct network_holder *object,
    const struct network_holder *owner, json_t *spec)
{
	struct store_object made;
	int error = store_object_init(&made, object->kind, object->namespace, object->name);

	json_decref(made.spec);
	made.spec = document_built(spec);
	if (owner != NULL)
		claim_owner(owner, made.owner);
	if (error == 0)
		error = store_put(store, &made);
	store_object_free(&made);
	return error;
}

int
claim_insert(struct store *store, const char *namespace, const char *pool, uint32_t address,
    const struct network_holder *holder)
{
	char name[STORE_NAME_SIZE], text[ADDRESS_TEXT_SIZE];

	claim_name(pool, address, name);
	range_format_address(address, text);
	return claim_create(store, &(struct network_holder){ KIND_ALLOCATION, namespace, name },
	    holder,
	    json_pack("{ss ss s{ss ss ss}}", "pool", pool, "address", text, "holder", "kind",
	        holder->kind, "namespace", holder->namespace, "name", holder->name));
}

/* The pool is a public one, or a VPC, which has its own pool's name and range. */
static int
claim_next(struct store *store, const struct network_holder *holder,
    const struct store_object *pool, const json_t *offer, struct network_claim *claim)
{
	struct stock stock;
	int error =
	    stock_load(&stock, store, pool->namespace, pool->name, range_at(pool->spec, "cidr"));

	if (error != 0)
		return error;
	const uint32_t address = stock_take_next(&stock, offer, json_object_get(pool->spec, "dns"));

	if (address == 0)
		return -ENOSPC;
	*claim = (struct network_claim){ 0 };
	range_format_address(address, claim->address);
	snprintf(claim->mac, sizeof(claim->mac), POD_MAC_PREFIX "%02x:%02x:%02x:%02x",
	    address >> 24, address >> 16 & 0xff, address >> 8 & 0xff, address & 0xff);
	return claim_insert(store, pool->namespace, pool->name, address, holder);
}

int
network_claim_private(struct store *store, const struct network_holder *holder, const char *vpc,
    const char *subnet, struct network_claim *claim)
{
	char owner[STORE_OWNER_SIZE];
	const struct store_filter filter = { .kind = KIND_SUBNET,
		.namespace = holder->namespace,
		.owner = claim_owner(
		    &(struct network_holder){ KIND_VPC, holder->namespace, vpc }, owner),
		.name = subnet != NULL && subnet[0] != '\0' ? subnet : NULL };
	struct store_list subnets = { 0 };
	struct store_object network;
	int error = store_get(store, KIND_VPC, holder->namespace, vpc, &network);

	if (error == 0 && (error = store_list(store, &filter, &subnets)) == 0)
		error = -ENOENT;
	for (size_t i = 0; i < subnets.count && (error == -ENOENT || error == -ENOSPC); i++) {
		const struct store_object *each = &subnets.items[i];

		if ((error = claim_next(store, holder, &network, each->spec, claim)) != 0)
			continue;
		claim->vni = (uint32_t)json_integer_value(json_object_get(network.status, "vni"));
		snprintf(claim->subnet, sizeof(claim->subnet), "%.*s", NAME_SIZE - 1, each->name);
	}
	store_list_free(&subnets);
	store_object_free(&network);
	return error;
}

int
network_claim_public(struct store *store, const struct network_holder *holder,
    const struct store_object *pool, struct network_claim *claim)
{
	return claim_next(store, holder, pool, pool->spec, claim);
}

int
network_release(struct store *store, const struct network_holder *holder)
{
	char owner[STORE_OWNER_SIZE];
	struct store_list held;
	int error = store_list(store,
	    &(struct store_filter){ .kind = KIND_ALLOCATION, .owner = claim_owner(holder, owner) },
	    &held);

	for (size_t i = 0; error == 0 && i < held.count; i++)
		error = store_delete(
		    store, KIND_ALLOCATION, held.items[i].namespace, held.items[i].name);
	store_list_free(&held);
	return error;
}

int
network_public_pool(struct store *store, struct store_object *pool)
{
	const char *chosen = director.config.vpc_public_pool;
	const struct store_filter filter = { .kind = KIND_POOL,
		.namespace = "",
		.name = chosen[0] != '\0' ? chosen : NULL,
		.limit = 1 };
	struct store_list pools;
	const int error = store_list(store, &filter, &pools);
	const bool found = pools.count > 0;

	*pool = (struct store_object){ 0 };
	if (found) {
		*pool = pools.items[0];
		pools.items[0] = (struct store_object){ 0 };
	}
	store_list_free(&pools);
	return error != 0 || found ? error : -ENOENT;
}

const struct kind kind_allocation = {
	.name = KIND_ALLOCATION,
	.plural = "ipallocations",
	.aliases = WORDS("allocation", "allocations"),
	.columns =
	    (const struct kind_column[]){ { "POOL", "spec.pool" }, { "ADDRESS", "spec.address" },
	        { "KIND", "spec.holder.kind" }, { "HOLDER", "spec.holder.name" }, { 0 } },
	.levels = LEVEL_CLUSTER | LEVEL_PROJECT,
	.naming = NAMING_SUBDOMAIN,
	.lingers = true,
};
