/* The mutual TLS of an uplink. The keeper reads the files and holds the key. */
#ifndef PROXY_CHILD_UPLINK_TLS_H
#define PROXY_CHILD_UPLINK_TLS_H

#include <openssl/ssl.h>

#include "privsep/base.h"
#include "proxy/child/peers.h"

struct uplink_protocol {
	const char *alpn;
	const char *missing; /* what to say of a server that does not choose it */
	int least_version;   /* of TLS */
};

/* Before the jail. It borrows the protocol. */
void uplink_tls_init(const struct uplink_protocol *wanted);
/*
 * Has the keeper read the files, once its view has that serial. Returns 1 if they have changed and
 * 0 if not; -EAGAIN if it cannot answer yet; or -EINVAL, and why.
 */
int uplink_tls_refresh(uint64_t view_serial, char why[PUSH_WHY_SIZE]);
/* Starts the one session, on a socket that it borrows. */
int uplink_tls_start(int fd, const char *host);
/* Returns 0 once it is done, EV_READ or EV_WRITE to be called again on, or -EPROTO. */
int uplink_tls_handshake(void);
/* These answer as send(2) and recv(2) do. */
ssize_t uplink_tls_send(const void *data, size_t length);
ssize_t uplink_tls_receive(void *data, size_t room);
/* Gives the session away, for a caller that has no use for those two. */
SSL *uplink_tls_release(void);
/* Why the session failed, if TLS itself knows; otherwise NULL. */
const char *uplink_tls_fault(void);
void uplink_tls_end(void);

#endif
