/*
 * Session tokens. One is its time of expiry and an HMAC of that, the port and the instance, so
 * none is stored and a guest can ask for any number. Times are in milliseconds, from any origin.
 */
#ifndef PROXY_METADATA_TOKEN_H
#define PROXY_METADATA_TOKEN_H

#include "proxy/metadata/roster.h"

/* Draws a new key, which ends every token. Call it before the jail is locked. */
int token_init(void);
/* Appends one to the buffer. */
int token_issue(const struct roster_instance *instance, uint64_t expiry, struct buffer *text);
/* Returns its expiry, or 0 unless it was issued to this instance on this port. */
uint64_t token_expiry(const struct roster_instance *instance, struct slice text);

#endif
