/*
 * One connection to a director. The liaison itself only keeps it alive: each other frame is the
 * engine's or the keeper's, and is passed on as it is.
 */
#ifndef PROXY_LIAISON_TALK_H
#define PROXY_LIAISON_TALK_H

#include <openssl/ssl.h>

#include "privsep/link.h"

/* Before the jail. */
void talk_init(void);
/* Takes a connection whose handshake is done. The director has so long to answer a greeting. */
void talk_open(SSL *tls, uint64_t patience_ms);
void talk_close(void);
/* Frees the frame. It is dropped unless there is a session. */
void talk_send(struct message *frame);
/* Whether much is waiting to be written, so that what can wait should. */
bool talk_is_congested(void);
/* PEER_FRAME, from the engine or the keeper. */
int talk_handle_frame(struct link *link, struct message *carrier);

#endif
