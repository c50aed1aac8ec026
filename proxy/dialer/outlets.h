/*
 * Sockets for pods in VPCs. Each VPC has a nova-outlet, from its pods' first call until the last of
 * them has left this node. An outlet only makes a socket, so its answer is waited for.
 */
#ifndef PROXY_DIALER_OUTLETS_H
#define PROXY_DIALER_OUTLETS_H

#include "conf/policy/policy.h"

/* Returns a non-blocking IPv4 socket, or a negative errno: -ENETDOWN if there is no outlet. */
int outlets_socket(uint32_t network, enum transport transport);
/* Call when the table has changed. */
void outlets_prune(void);

#endif
