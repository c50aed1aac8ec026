/* The dialer's answer to PEER_DIAL_FETCH. */
#ifndef PROXY_CHILD_DIALLED_H
#define PROXY_CHILD_DIALLED_H

#include "privsep/message.h"
#include "proxy/child/peers.h"

struct dialled {
	uint64_t tag;
	uint32_t result;                /* enum dial_result */
	int fd;                         /* or -1 */
	char cause[FETCH_FAILURE_SIZE]; /* why there is none */
};

/* Reads a whole PEER_DIALLED. The descriptor is the caller's, even if the message is bad. */
int dialled_read(struct message *message, struct dialled *answer);

#endif
