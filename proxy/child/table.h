/*
 * The endpoint table: the pods on this node. The engine alone changes it, and publishes it whole,
 * so a child that has just started and one that has seen every change hold the same thing.
 */
#ifndef PROXY_CHILD_TABLE_H
#define PROXY_CHILD_TABLE_H

#include "privsep/hash.h"
#include "privsep/message.h"

#define ENDPOINTS_MAX 4096
#define ENDPOINT_TOKEN_SIZE 33 /* 128 random bits, in hex */
#define PLACEHOLDER_SIZE (NAME_SIZE + ENDPOINT_TOKEN_SIZE + 8)
#define ENDPOINT_PATH_SIZE 256
#define ENDPOINT_PORTS_MAX 64
#define ENDPOINT_CID_FIRST 3 /* those below are the hypervisor's, loopback's and the host's */

/* Who made it. All but the first are someone else's, and their relays know no token. */
enum endpoint_origin {
	ORIGIN_RUN,
	ORIGIN_APPLY,
	ORIGIN_STREAM,
};

enum endpoint_state {
	ENDPOINT_PENDING,  /* may call out; takes no callers */
	ENDPOINT_READY,    /* its listeners are bound */
	ENDPOINT_DRAINING, /* takes no new callers; may still call out */
};

struct endpoint {
	uint32_t id;      /* never 0, and never used again: a new pod has a new id */
	uint32_t network; /* addresses are unique within one; a VNI, or 0 for the node's own */
	uint64_t generation;
	char pod[NAME_SIZE];
	char tenant[TENANT_SIZE];
	char workload[NAME_SIZE];
	struct address address;
	enum endpoint_state state;
	bool leaving; /* DRAINING, and its own calls end too: it exited, or the node is stopping */
	uint32_t worker;                 /* WORKERS_SHARED, or the index of its own */
	char token[ENDPOINT_TOKEN_SIZE]; /* makes its placeholders its own */

	enum endpoint_origin origin;
	/* At most one of these two. With neither, a pod that we run is in its folder. */
	uint32_t cid;                        /* on vhost-vsock, or 0 */
	char vsock_path[ENDPOINT_PATH_SIZE]; /* a VMM's hybrid socket beneath vsock_dir, or empty */
	/* If it declared any, it serves only these of its workload's ports. */
	uint16_t ports[ENDPOINT_PORTS_MAX];
	uint32_t port_count;
};

struct table {
	struct endpoint *endpoints;
	size_t count;
	struct hash by_id, by_address, by_cid;
};

void endpoint_put(struct message *message, const struct endpoint *endpoint);
int endpoint_get(struct message *message, struct endpoint *endpoint);
/* The fields up to the token, which are all that the first format of the store has. */
int endpoint_get_basic(struct message *message, struct endpoint *endpoint);
/* Such a pod has no address here, and is only in the table that the observer gets. */
bool endpoint_is_cgroup(const struct endpoint *endpoint);
/* Is its address from the node's own subnet? If not, it has none, or is in a VPC. */
bool endpoint_is_on_subnet(const struct endpoint *endpoint);
/* Takes one of its workload's ports, not a target port. */
bool endpoint_serves_port(const struct endpoint *endpoint, uint16_t port);
/* What the app holds in place of the credential's secret. Returns text. */
const char *endpoint_placeholder(
    const struct endpoint *endpoint, const char *credential, char text[PLACEHOLDER_SIZE]);

/* Reads a sealed PEER_TABLE message whose fields are endpoint_put() for each endpoint. */
int table_load(int fd, struct table *table);
void table_free(struct table *table);
const struct endpoint *table_find(const struct table *table, uint32_t id);
const struct endpoint *table_find_address(
    const struct table *table, uint32_t network, const struct address *address);
/* The same by its address_key(). */
const struct endpoint *table_find_key(const struct table *table, const struct address *key);
const struct endpoint *table_find_cid(const struct table *table, uint32_t cid);

#endif
