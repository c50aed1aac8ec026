/* The IPv4 addresses, routes and rules of one of our namespaces. */
#ifndef MONITOR_LINKS_ROUTING_H
#define MONITOR_LINKS_ROUTING_H

#include "monitor/links/links.h"

#define ROUTING_LOOPBACK 1 /* its index, in every namespace */
#define ROUTING_ANYWHERE ((struct overlay_range){ 0, 0 })

/* A zeroed one wants nothing. */
struct routing {
	struct buffer addresses, routes;
	bool anywhere; /* every address is local to what arrives, and none to what is sent */
};

/* An address brings no route with it. */
void routing_want_address(struct routing *routing, uint32_t device, struct overlay_range address);
/* The next hop may be 0. */
void routing_want_route(
    struct routing *routing, uint32_t device, struct overlay_range range, uint32_t next_hop);
/* Leaves the namespace with these and no others, and frees them. */
int routing_settle(struct routing *routing);

#endif
