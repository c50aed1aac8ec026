/*
 * The fleet's three keys, and the form in which the database keeps them. Nothing here does I/O.
 *
 *   "nova-keys 1 plain\n", then each key and its certificate in PEM
 *   "nova-keys 1 sealed\n", a nonce, the same under AES-256-GCM, and the tag
 */
#ifndef CONF_DIRECTOR_SIGNER_KEYRING_H
#define CONF_DIRECTOR_SIGNER_KEYRING_H

#include "conf/sign/certificate.h"

#define KEYRING_SEAL_SIZE 32
#define KEYRING_TEXT_MAX 8192

enum keyring_use {
	KEYRING_ROOT,      /* of the server's, nodes' and the signing key's certificates */
	KEYRING_WORKLOADS, /* of pods' */
	KEYRING_SIGNING,
	KEYRING_USES,
};

/* Zeroed, it is empty. */
struct keyring {
	EVP_PKEY *keys[KEYRING_USES];
	X509 *certificates[KEYRING_USES];
};

/*
 * These give NULL, or what is wrong. A seal has KEYRING_SEAL_SIZE bytes, or none. Free the ring
 * whatever the result.
 */
const char *keyring_make(struct keyring *ring, const char *trust_domain);
const char *keyring_write(const struct keyring *ring, struct slice seal, struct buffer *kept);
const char *keyring_read(
    struct keyring *ring, struct slice seal, struct slice kept, const char *trust_domain);
bool keyring_is_sealed(struct slice kept);
void keyring_free(struct keyring *ring);

#endif
