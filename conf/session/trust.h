/*
 * What a node believes because of ca.crt. The "trust" directive is text: the signing key's
 * certificate in PEM, and then a statement by that key of the trust domain and the workloads' root.
 * Any process that holds ca.crt can check it, whoever passed it on. Nothing here does I/O.
 *
 * A function that returns text gives NULL on success, and otherwise what is wrong.
 */
#ifndef CONF_SESSION_TRUST_H
#define CONF_SESSION_TRUST_H

#include <openssl/x509.h>

#include "conf/sign/sign.h"

#define TRUST_TEXT_MAX 8192
#define TRUST_SIGNER_URI "nova:signer"

/* A statement is a compact JWS whose payload starts with one of these, which tell them apart. */
#define STATEMENT_TRUST "nova-trust 1\n"
#define STATEMENT_POD "nova-pod 1\n"
#define STATEMENT_CONSOLE "nova-console 1\n"
#define STATEMENT_NETWORK "nova-network 1\n"

/*
 * A body that may be too long for a JWS follows it as an annex, after a newline. What is signed
 * after the start is then this, and the annex's digest.
 */
#define STATEMENT_ANNEX "sha256:"
#define STATEMENT_ANNEX_MAX ((size_t)32 << 20)

/* Zeroed, it trusts nothing. */
struct director_trust {
	struct sign_keys keys; /* of bundles, profiles in either role, and statements */
	char domain[HOST_SIZE];
	struct buffer roots; /* of pods' certificates, in PEM */
};

/* Free it afterwards, whatever the result. */
const char *director_trust_read(
    struct slice ca_pem, struct slice text, struct director_trust *trust);
/* Appends what follows that start in the statement, or its annex, if the signing key made it. */
const char *director_trust_verify(const struct director_trust *trust, const char *start,
    struct slice statement, struct buffer *body);
void director_trust_free(struct director_trust *trust);

#endif
