/* The push's mutual TLS. The keeper reads the files and holds the key. */
#ifndef PROXY_OBSERVER_PUSH_TLS_H
#define PROXY_OBSERVER_PUSH_TLS_H

#include "proxy/child/peers.h"
#include "proxy/rpc/rpc.h"

/* For rpc_open_secure(), once the handshake is done. */
extern const struct rpc_cipher push_tls_cipher;

/* Before the jail. */
void push_tls_init(void);
/*
 * Has the keeper read the files. Returns 1 if they have changed and 0 if not; -EAGAIN if it cannot
 * answer yet; or -EINVAL, and why.
 */
int push_tls_refresh(char why[PUSH_WHY_SIZE]);
/* Starts the one session, on a socket that it borrows. */
int push_tls_start(int fd, const char *host);
/* Returns 0 once it is done, EV_READ or EV_WRITE to be called again on, or -EPROTO. */
int push_tls_handshake(void);
/* Why the session failed, if TLS itself knows; otherwise NULL. */
const char *push_tls_fault(void);
void push_tls_end(void);

#endif
