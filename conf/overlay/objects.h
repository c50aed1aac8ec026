/*
 * A host's objects for one VPC, as the director compiles them (nova-session(7)), read into the plan
 * that the root helpers take and the leases that nova-metadata serves. Nothing here does I/O.
 *
 * Addresses are IPv4, as numbers in host order.
 */
#ifndef CONF_OVERLAY_OBJECTS_H
#define CONF_OVERLAY_OBJECTS_H

#include "conf/yaml/arena.h"
#include "privsep/overlay.h"

#define OBJECTS_VERSION 1
#define OBJECTS_NAME_SIZE 320
#define OBJECTS_FAULT_SIZE 768
#define OBJECTS_DNS_MAX 8
#define OBJECTS_MAX (1 << 17)

/* In the order in which they come. */
enum host_kind {
	HOST_NETWORK,
	HOST_SEGMENT,
	HOST_SET,
	HOST_PORT,
	HOST_LEASE,
	HOST_ROUTER,
	HOST_EXTERNAL,
	HOST_KINDS,
};

/* What a VM's port is told, by DHCP and by the metadata service. No text is NULL. */
struct host_lease {
	uint32_t address;
	uint8_t mac[6];
	struct overlay_range subnet; /* these three are its segment's */
	uint32_t gateway;
	bool dhcp;
	const char *hostname, *instance_id, *zone;
	const char **ssh_keys;
	size_t ssh_key_count;
	struct slice user_data;
};

struct host_object {
	enum host_kind kind;
	const char *name;
	uint32_t first, count; /* its records in the plan; a lease has none */
	const char *pod;       /* of a pod's port; otherwise NULL */
	bool dhcp;             /* of a segment */
	const char *refusal;   /* why it is left out, or NULL */
};

/* Zeroed, it is empty. It owns all that it points to. */
struct host_objects {
	char node[HOST_SIZE];
	uint32_t vni, mtu;
	uint64_t revision;
	bool blocks; /* some port is blocked */
	uint32_t dns[OBJECTS_DNS_MAX];
	size_t dns_count;
	struct host_object *objects;
	size_t count;
	struct host_lease *leases;
	size_t lease_count;
	struct overlay_record *records;
	size_t record_count;

	struct hash by_pod;
	struct arena arena;
};

/*
 * Gives 0, and a plan that overlay_plan_check() passes. An object that cannot stand here is left
 * out, with whatever needs it, so that it holds up no change to the others. Without the network
 * itself there is no plan: that gives -EINVAL, its fault, and what could be read of node, vni,
 * revision and blocks. Free the objects, whatever the result.
 */
int host_objects_read(struct slice text, const struct overlay_settings *settings,
    struct host_objects *objects, char fault[OBJECTS_FAULT_SIZE]);
void host_objects_free(struct host_objects *objects);

/* The object that a record of the plan comes from, or NULL. */
const struct host_object *host_objects_owner(const struct host_objects *objects, size_t record);
/* The port that names the pod, or NULL if the plan has none. */
const struct host_object *host_objects_pod(const struct host_objects *objects, const char *pod);
/* Such as "PortSecurity". */
const char *host_kind_name(enum host_kind kind);

#endif
