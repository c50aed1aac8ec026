/*
 * What nova-metadata knows: one VPC, and its VMs' ports on this host. The engine writes the whole
 * of it after each change. Addresses are IPv4, as numbers in host order.
 */
#ifndef PROXY_METADATA_ROSTER_H
#define PROXY_METADATA_ROSTER_H

#include "privsep/message.h"
#include "privsep/overlay.h"

#define ROSTER_DNS_MAX 8
#define ROSTER_MAC_SIZE 6

enum roster_message {
	/* Engine: serial, and a sealed ROSTER_CONTENTS. */
	ROSTER_PUBLISH = 1200,
	/* nova-metadata: the serial of the roster that it now serves. */
	ROSTER_APPLIED,
	/* The network, and then each instance. */
	ROSTER_CONTENTS,
};

struct roster_network {
	uint32_t vni, mtu;
	uint32_t server; /* the metadata address */
	struct overlay_range range;
	uint32_t dns[ROSTER_DNS_MAX], dns_count;
};

/* One port of a VM. Any text but the id may be empty. */
struct roster_instance {
	uint32_t address, gateway;
	struct overlay_range subnet;
	uint8_t mac[ROSTER_MAC_SIZE];
	bool dhcp;
	struct slice id, hostname, zone, user_data;
	struct slice keys; /* a line each */
};

void roster_put_network(struct message *message, const struct roster_network *network);
void roster_put_instance(struct message *message, const struct roster_instance *instance);
/* A failure sticks to the message. The instance borrows its text from it. */
void roster_get_network(struct message *message, struct roster_network *network);
void roster_get_instance(struct message *message, struct roster_instance *instance);

#endif
