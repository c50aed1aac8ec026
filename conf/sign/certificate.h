/* Makes X.509 certificates in the shapes that nodes and directors have. No I/O, and no clock. */
#ifndef CONF_SIGN_CERTIFICATE_H
#define CONF_SIGN_CERTIFICATE_H

#include <openssl/x509.h>

#include "privsep/buffer.h"

enum certificate_use {
	CERTIFICATE_AUTHORITY, /* signs leaves only */
	CERTIFICATE_POD,       /* a client and a server */
	CERTIFICATE_CALLER,    /* a client only */
	CERTIFICATE_SERVER,    /* a server only */
	CERTIFICATE_SIGNER,    /* signs statements, and is no end of a connection */
};

struct certificate_order {
	enum certificate_use use;
	EVP_PKEY *key;
	const char *common_name;
	const char *uri, *hosts[2], *address; /* each may be NULL */
	const char *const *names;             /* more hosts and addresses, up to a NULL; or NULL */
	time_t not_before, not_after;
};

/* These return NULL on failure. A NULL issuer means that the certificate signs itself. */
EVP_PKEY *certificate_make_key(void);
/* The one P-256 key that follows from this parent and this purpose. */
EVP_PKEY *certificate_derive_key(const EVP_PKEY *parent, const char *purpose);
X509 *certificate_make(const struct certificate_order *order, X509 *issuer, EVP_PKEY *issuer_key);
bool certificate_has_uri(const X509 *certificate, const char *uri);
/* These fail on NULL. The first then appends the cause in words. */
int certificate_append_pem(struct buffer *answer, const X509 *certificate);
int certificate_append_der(struct buffer *answer, const X509 *certificate);
/* Why OpenSSL last failed. Clears its errors. */
const char *certificate_failure(void);

#endif
