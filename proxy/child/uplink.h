/*
 * A child's one connection to a server of the operator's: made by the dialer, and secured with a
 * key that stays in the keeper. Its user says when to try, and what is sent.
 */
#ifndef PROXY_CHILD_UPLINK_H
#define PROXY_CHILD_UPLINK_H

#include "proxy/child/uplink_tls.h"

#define UPLINK_NAME_SIZE (HOST_SIZE + 8)

struct uplink_kind {
	struct uplink_protocol protocol;
	/* The handshake is done, and the socket is the user's. */
	void (*opened)(int fd);
	/* "early": the keeper or the dialer may be starting, or yet to hear of a reload. */
	void (*failed)(const char *cause, bool early);
};

struct uplink_target {
	char host[HOST_SIZE];
	uint16_t port;
	uint64_t connect_ms, handshake_ms;
	uint64_t view_serial; /* the keeper's view must have reached it */
};

/* Before the jail. It borrows the kind. */
void uplink_init(const struct uplink_kind *kind);
int uplink_attach_dialer(int fd);
/* Ends in one call of "opened" or "failed", perhaps before it returns. */
void uplink_dial(const struct uplink_target *wanted);
/* Gives up any attempt, with no call, and ends the TLS session. */
void uplink_cancel(void);
/* HOST:PORT, with an IPv6 address in brackets. Returns name. */
const char *uplink_name(const char *host, uint16_t port, char name[UPLINK_NAME_SIZE]);

#endif
