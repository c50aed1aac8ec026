/*
 * The pods' local routes and their flows in Open vSwitch, both of which nova-switch makes.
 *
 * A route takes only the kernel, and is waited for. Flows go in rounds, one at a time, each with
 * the whole table. Nothing waits long for a round, and nothing at all once one has failed.
 */
#ifndef PROXY_ENGINE_PODS_NETWORK_H
#define PROXY_ENGINE_PODS_NETWORK_H

#include "privsep/buffer.h"
#include "privsep/switch.h"

struct pod;

/* A pod's flows. */
struct network_flows {
	bool asked, asked_admits;    /* in the latest round to start */
	uint64_t round;              /* the first that asked so */
	struct switch_result result; /* of the latest round to succeed */
};

int network_add_route(const struct address *address);
/* An address has left the table, or an earlier engine may have left some behind. */
void network_prune(void);
void network_review(void);
/* For a node that is stopping: removes every route and pod's flow. Returns whether that is over. */
bool network_withdraw(void);

/* Are the pod's flows as its state demands, or no longer worth waiting for? */
bool network_has_settled(const struct pod *pod);
/* The same for all that has been removed. */
bool network_has_pruned(void);
/* Can callers on other nodes reach it? Always so on a node with no switch. */
bool network_admits(const struct pod *pod);
/* Appends why a pod lacks its flows, if it does. */
void network_explain(const struct pod *pod, struct buffer *why);

/* Asks for new counters. Returns the round that will bring them, for network_has_finished(). */
uint64_t network_refresh(void);
bool network_has_finished(uint64_t round);
bool network_has_switch(void);
/* What is wrong with the switch, or NULL. */
const char *network_fault(void);

#endif
