/*
 * The node's CA. It lives in state_dir/authority.pem: a version line, the key, the certificate.
 * It is made once, when there is no file, and never replaced.
 */
#ifndef PROXY_KEEPER_AUTHORITY_H
#define PROXY_KEEPER_AUTHORITY_H

#include "conf/config/config.h"
#include "conf/sign/certificate.h"
#include "proxy/child/table.h"
#include "proxy/keeper/keypair.h"

/* Certificates start this many seconds early, for peers whose clocks are behind. */
#define AUTHORITY_BACKDATE 60

/* Loads the CA or creates it, unless that is done already. Exits if it can do neither. */
void authority_start(const struct config *config);
/* False if the date is outside the life of a CA that has been loaded. */
bool authority_is_current(void);
/* In DER. */
struct slice authority_certificate(void);
/* Moves the operator's CA out of "pair". From now on it signs pods' certificates. */
void authority_delegate(struct keypair *pair);
/* Counts the CAs that have signed pods' certificates. */
uint64_t authority_revision(void);
/* The CAs that a pod presents after its own certificate, in order, and then NULL. */
const X509 *authority_chain(size_t index);
/* An X.509-SVID, or NULL. Nothing outlasts the CA, so not_after may be brought forward. */
X509 *authority_issue_pod(const struct endpoint *endpoint, EVP_PKEY *key, time_t not_after);
/* The one key that follows from the CA's and this purpose, or NULL. */
EVP_PKEY *authority_derive_key(const char *purpose);
/* A pod's own CA, or NULL: the same name and key each time. The caller frees the key anyway. */
X509 *authority_derive(const struct endpoint *endpoint, EVP_PKEY **key);

/* These two append PEM to the answer, or on failure the cause in words. */
int authority_export(struct buffer *answer);
int authority_issue_caller(
    struct slice name, struct slice public_key, uint64_t seconds, struct buffer *answer);

#endif
