/* Buys OAuth2 tokens with client credentials (RFC 6749, 4.4) for the keeper, and keeps nothing. */
#ifndef PROXY_FETCHER_TOKEN_H
#define PROXY_FETCHER_TOKEN_H

#include "privsep/message.h"

/* Takes the channel to a new keeper, and drops what the last one asked for. */
int token_attach_keeper(int fd);
/* Tells the keeper which credentials it may now ask about. */
int token_send_keeper(struct message *message);
void token_send_applied(void);

#endif
