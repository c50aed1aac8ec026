/* What the keeper asks of a certificate that a director has made. No I/O, and no clock. */
#ifndef PROXY_KEEPER_VOUCH_H
#define PROXY_KEEPER_VOUCH_H

#include <openssl/x509.h>

#include "conf/session/session.h"

/* NULL unless the DER is exactly one certificate, and of that key. */
X509 *vouch_read(struct slice der, const EVP_PKEY *key);
/* Has one of these roots, in DER one after another, signed it? Dates are not looked at. */
bool vouch_is_signed(X509 *certificate, struct slice roots);
bool vouch_is_named(const X509 *certificate, const char *name);
/* Each is 0 if it cannot be read. */
time_t vouch_start(const X509 *certificate);
time_t vouch_end(const X509 *certificate);
/* As a request has it. The slice lies in "room", and is empty on failure. */
struct slice vouch_public_key(const EVP_PKEY *key, uint8_t room[SESSION_KEY_MAX]);

#endif
