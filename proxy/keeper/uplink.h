/* The keeper's end of another child's uplink: the certificates that it presents, and signatures. */
#ifndef PROXY_KEEPER_UPLINK_H
#define PROXY_KEEPER_UPLINK_H

#include "privsep/link.h"
#include "proxy/child/peers.h"
#include "proxy/keeper/key.h"

/* With neither a key nor a cause, the child asks again soon. */
struct uplink_identity {
	char why[PUSH_WHY_SIZE];
	uint32_t serial;           /* of the key, or 0 */
	struct slice roots, chain; /* certificates in DER, one after another */
};

struct uplink_service {
	/* Fills in an identity that is empty. */
	void (*identify)(struct uplink_identity *identity);
	/* The key that may sign now, or NULL. */
	const struct key *(*key)(void);
	struct link link;
};

/* Takes the child's signer channel. */
int uplink_attach(struct uplink_service *service, int fd);
/*
 * Appends the certificates in a PEM file, in DER, and nothing else of it. Returns the fault, or
 * NULL.
 */
const char *uplink_read_roots(struct slice text, struct buffer *roots);

#endif
