/* The director's end of nodes' sessions, in the server: see nova-session(7). */
#ifndef CONF_DIRECTOR_HUB_HUB_H
#define CONF_DIRECTOR_HUB_HUB_H

#include <openssl/ssl.h>

#include "conf/session/session.h"

/* On director.base and director.store. */
void hub_start(void);
/* Ends each session, records that, and frees everything. */
void hub_stop(void);
/* Takes a connection whose handshake chose SESSION_ALPN, and its socket, which does not block. */
void hub_accept(int fd, SSL *tls, const struct address *peer_address);
/* Gives -ENOTCONN unless the node's session is in this process, and -ENOBUFS if it lags far. */
int hub_send_console(const char *node, uint64_t id, struct slice bytes);

#endif
