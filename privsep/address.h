/* IP addresses and prefixes. IPv4 is held in its mapped form, so one comparison serves both. */
#ifndef PRIVSEP_ADDRESS_H
#define PRIVSEP_ADDRESS_H

#include <sys/socket.h>

#include "privsep/base.h"

#define ADDRESS_TEXT_SIZE 56 /* room for "[address]:port" or "address/bits" */

struct address {
	uint8_t bytes[16];
};

struct prefix {
	struct address address;
	uint8_t bits; /* of the 128: an IPv4 /24 has 120 */
};

bool address_is_ipv4(const struct address *address);
bool address_equal(const struct address *one, const struct address *other);
/* Returns text. */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
socklen_t address_to_socket(
    const struct address *address, uint16_t port, struct sockaddr_storage *storage);
/* A prefix holds addresses of its own family only: ::/0 holds no IPv4 address. */
bool prefix_contains(const struct prefix *prefix, const struct address *address);
/*
 * A pod's address is IPv4, and unique only within its network. Its key has both: the network is in
 * the first bytes, so in network 0 the key is the address. This gives the two back.
 */
uint32_t address_from_key(const struct address *key, struct address *address);

/* The rest is in address_text.c, which the monitor does not link. */

struct address address_key(uint32_t network, const struct address *address);
/* Dotted quads and IPv6 text only: no brackets, zones, octal or short forms. */
int address_parse(struct slice text, struct address *address);
int address_from_socket(
    const struct sockaddr_storage *storage, struct address *address, uint16_t *port);
const char *address_format_port(
    const struct address *address, uint16_t port, char text[ADDRESS_TEXT_SIZE]);
/* A bare address is a prefix of one. Returns -EDOM when bits are set past the length. */
int prefix_parse(struct slice text, struct prefix *prefix);
const char *prefix_format(const struct prefix *prefix, char text[ADDRESS_TEXT_SIZE]);

#endif
