/*
 * Asking nova-director-signer, the only holder of private keys. Each call waits, for at most
 * SIGNER_WAIT_MS. One that this process may not make gives -EPERM, and no answer -ENOTCONN.
 */
#ifndef CONF_DIRECTOR_SIGNER_SIGNER_H
#define CONF_DIRECTOR_SIGNER_SIGNER_H

#include <openssl/ssl.h>

#include "conf/session/session.h"
#include "conf/session/trust.h"

#define SIGNER_WAIT_MS 5000
#define SIGNER_BODY_MAX 65536 /* of a statement; more gives -EFBIG */

/* Frees what this process has remembered of the signer's answers. */
void signer_forget(void);

/* For the server and the controller. */

/* The fleet's trust domain, or NULL if the signer does not answer. */
const char *signer_trust_domain(void);
/* The "trust" directive; empty if the signer does not answer. */
struct slice signer_trust(void);
/*
 * Appends a statement that director_trust_verify() takes. The server may ask only for
 * STATEMENT_CONSOLE, and the controller only for STATEMENT_POD and STATEMENT_NETWORK.
 */
int signer_state(const char *start, struct slice body, struct buffer *statement);
/* The same, with the body as an annex of at most STATEMENT_ANNEX_MAX. */
int signer_state_annex(const char *start, struct slice body, struct buffer *statement);

/* For the controller. */

/* The key to give bundle_write() and profile_sign(); NULL if the signer does not answer. */
const struct sign_key *signer_signing_key(void);

/* For the server. Certificates and keys are in DER; -EINVAL says that the key is not P-256. */

/* Gives the context a certificate that renews itself, its key, and ca.crt to judge nodes by. */
int signer_serve(SSL_CTX *context);
int signer_issue_node(const char *node, struct slice key, uint32_t seconds, struct buffer *issued);
int signer_issue_pod(const struct session_certify *wanted, struct buffer *issued);

#endif
