/*
 * Between the dialer and nova-outlet. A request is answered by a REQUEST_REPLY, with an errno, or
 * with 0 and a descriptor. An outlet whose namespace has been replaced exits instead.
 */
#ifndef PROXY_OUTLET_OUTLET_H
#define PROXY_OUTLET_OUTLET_H

#define OUTLET_FD_DIALER 3

/* Each has no fields, and gives an IPv4 socket that is non-blocking and not yet bound. */
enum outlet_request {
	OUTLET_TCP = 1200,
	OUTLET_UDP,
	OUTLET_PING,
};

#endif
