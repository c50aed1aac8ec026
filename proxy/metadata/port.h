/* The ports that are being served, and what each has used of its share. */
#ifndef PROXY_METADATA_PORT_H
#define PROXY_METADATA_PORT_H

#include <sys/queue.h>

#include "proxy/metadata/roster.h"

/* A second; and a port that has been quiet may use PORT_BURST_SECONDS' worth at once. */
#define PORT_HTTP_RATE 100
#define PORT_BURST_SECONDS 3

struct port {
	struct roster_instance instance;
	uint64_t http_spent;            /* for port_spend() */
	TAILQ_HEAD(, visitor) visitors; /* the oldest first */
	uint32_t visitor_count;
};

/* Valid once a roster has been loaded. */
const struct roster_network *ports_network(void);
/* The port with this address, or NULL. */
struct port *ports_find(uint32_t address);
/*
 * Takes an opened ROSTER_CONTENTS for its own. Calls "leaving" before it frees a port that is gone,
 * or whose address is now another instance's. After a failure no port may be used.
 */
int ports_load(struct message *contents, void (*leaving)(struct port *port));
/* Counts one use, unless that would exceed the rate. */
bool port_spend(uint64_t *spent, uint32_t rate, uint64_t now_ms);

#endif
