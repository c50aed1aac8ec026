/*
 * An endpoint as someone declares it, in a file or on the stream: see nova-endpoint(5). A zeroed
 * field was left out. Only the engine can say whether it agrees with the policy and the node.
 */
#ifndef CONF_ENDPOINT_SPEC_H
#define CONF_ENDPOINT_SPEC_H

#include "privsep/message.h"
#include "privsep/socket_requests.h"

#define SPEC_PORTS_MAX 64
#define SPEC_TEXT_SIZE 512
#define SPEC_CGROUP_SIZE 1024
#define SPEC_GENERATION_MAX ((uint64_t)INT64_MAX - 1) /* JSON's readers stop there */

/* The keys, in the order of enum spec_field. */
#define SPEC_KEYS \
	"workload_id", "tenant", "spiffe_id", "pod_uid", "generation", "workload_ip", "vsock_cid", \
	    "vsock_path", "ports", "isolation", "state", "cgroup"

enum spec_field {
	SPEC_WORKLOAD,
	SPEC_TENANT,
	SPEC_SPIFFE_ID,
	SPEC_POD,
	SPEC_GENERATION,
	SPEC_ADDRESS,
	SPEC_CID,
	SPEC_PATH,
	SPEC_PORTS,
	SPEC_ISOLATION,
	SPEC_STATE,
	SPEC_CGROUP,
	SPEC_WHOLE, /* no one field */
};

enum spec_isolation {
	SPEC_SHARED = 1,
	SPEC_DEDICATED,
};

enum spec_state {
	SPEC_PENDING = 1,
	SPEC_READY,
	SPEC_DRAINING,
};

struct spec_port {
	char name[NAME_SIZE];
	uint16_t port, target_port;
	uint32_t mode, protocol; /* one more than enum port_mode, and than enum port_protocol */
};

struct endpoint_spec {
	char workload[SPEC_TEXT_SIZE], tenant[TENANT_SIZE], spiffe_id[SPEC_TEXT_SIZE];
	char pod[NAME_SIZE];
	bool has_generation, has_address;
	uint64_t generation;
	struct address address;
	uint32_t cid;
	char path[SOCKET_PATH_SIZE];
	uint32_t isolation, state;
	struct spec_port ports[SPEC_PORTS_MAX];
	uint32_t port_count;
	char cgroup[SPEC_CGROUP_SIZE];
};

/* A spec must end its message. */
void spec_put(struct message *message, const struct endpoint_spec *spec);
int spec_get(struct message *message, struct endpoint_spec *spec);
/*
 * Gives a vsock_path its one spelling, which is absolute; a relative one starts at the folder.
 * Returns NULL, or what is wrong with it.
 */
const char *spec_resolve_path(const char *folder, const char *given, char path[SOCKET_PATH_SIZE]);
/* The same for a cgroup, but for any mount point before it. A relative one starts at the root. */
const char *spec_resolve_cgroup(const char *given, char path[SPEC_CGROUP_SIZE]);

#endif
