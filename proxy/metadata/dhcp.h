/* DHCP (RFC 2131) for one port with a static lease. It keeps no state, and does no I/O. */
#ifndef PROXY_METADATA_DHCP_H
#define PROXY_METADATA_DHCP_H

#include "proxy/metadata/roster.h"

#define DHCP_SERVER_PORT 67
#define DHCP_CLIENT_PORT 68
#define DHCP_BROADCAST_PORT 67 /* the switch sends these on to 255.255.255.255:68 */
#define DHCP_REQUEST_MAX 1500
#define DHCP_REPLY_MAX 548 /* what every client must take */

/* The lease is long, so that a VM keeps its address while novad is stopped. */
#define DHCP_LEASE_SECONDS (30 * 24 * 3600)
#define DHCP_RENEW_SECONDS 3600
#define DHCP_REBIND_SECONDS 7200

struct dhcp_reply {
	uint8_t bytes[DHCP_REPLY_MAX];
	size_t length;
	bool unicast; /* the client is using the port's address already */
};

/* Returns false if the request gets no reply. */
bool dhcp_answer(const struct roster_network *network, const struct roster_instance *instance,
    struct slice request, struct dhcp_reply *reply);

#endif
