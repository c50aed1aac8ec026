/*
 * Addresses are held by IPAllocations, whose names the store's primary key keeps unique. A stock is
 * what one transaction knows of a pool: it chooses, and the insert decides.
 */
#ifndef CONF_DIRECTOR_NETWORK_CLAIM_H
#define CONF_DIRECTOR_NETWORK_CLAIM_H

#include "conf/director/network/network.h"
#include "conf/director/network/range.h"

#define POOL_LENGTH_MIN 16
#define POD_MAC_PREFIX "0a:58:"

struct stock {
	struct range range;
	uint8_t taken[(1U << (32 - POOL_LENGTH_MIN)) / 8];
};

int stock_load(struct stock *stock, struct store *store, const char *namespace, const char *pool,
    struct range range);
/* False if it is taken already, or not the pool's. */
bool stock_take(struct stock *stock, uint32_t address);
/*
 * Takes the lowest free address that the spec of a Subnet or of a public pool offers, but for those
 * in the list "spared", which may be NULL. Returns 0 if there is none.
 */
uint32_t stock_take_next(struct stock *stock, const json_t *spec, const json_t *spared);
/* The lowest that is taken above that one, or 0. */
uint32_t stock_next_taken(const struct stock *stock, uint32_t after);
/* Whether such a spec offers it: a host's address, and neither the gateway's nor excluded. */
bool claim_is_offered(const json_t *spec, uint32_t address);

/* Each returns the buffer that it has filled. */
const char *claim_name(const char *pool, uint32_t address, char name[STORE_NAME_SIZE]);
const char *claim_owner(const struct network_holder *holder, char owner[STORE_OWNER_SIZE]);
/* Gives -EEXIST if it is held. */
int claim_insert(struct store *store, const char *namespace, const char *pool, uint32_t address,
    const struct network_holder *holder);
/* Stores a new object of the director's own. It takes the spec; the owner may be NULL. */
int claim_create(struct store *store, const struct network_holder *object,
    const struct network_holder *owner, json_t *spec);

#endif
