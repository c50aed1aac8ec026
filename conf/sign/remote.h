/* EC and RSA keys that hold only the public half, and have another process make each signature. */
#ifndef CONF_SIGN_REMOTE_H
#define CONF_SIGN_REMOTE_H

#include <openssl/x509.h>

#include "privsep/base.h"

/* What the other process calls the key. */
struct remote_name {
	uint32_t id;
	uint64_t serial;
};

/* Signs a digest, or a padded block. Returns the signature's length, or 0. */
typedef size_t remote_signer(
    const struct remote_name *name, const uint8_t *input, size_t length, uint8_t *out, size_t room);

/* Once in a process. */
void remote_init(remote_signer *signer);
/* The key of that certificate, or NULL. */
EVP_PKEY *remote_key(X509 *certificate, struct remote_name wanted);

#endif
