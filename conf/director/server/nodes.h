/*
 * What the server asks of the hub, which shares its port and its loop. The server accepts each
 * connection and completes its handshake; one that chose the session's ALPN is the hub's from then
 * on, and no longer counts against the server's limits.
 */
#ifndef CONF_DIRECTOR_SERVER_NODES_H
#define CONF_DIRECTOR_SERVER_NODES_H

#include <openssl/ssl.h>

#include "privsep/address.h"

/*
 * Takes both. The socket does not block and has no event on it. The handshake is TLS 1.3, and
 * nothing has been read past it. The client was asked for a certificate, and may have given none.
 */
void hub_accept(int fd, SSL *tls, const struct address *peer);

#endif
