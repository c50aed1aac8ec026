/*
 * Staying in touch with some director. A failure moves on to the next in the list at once; after a
 * whole round of failures comes a pause, which doubles up to director.retry.
 */
#ifndef PROXY_LIAISON_CONTACT_H
#define PROXY_LIAISON_CONTACT_H

#include "privsep/link.h"
#include "proxy/child/uplink.h"

struct liaison {
	struct link engine, keeper;
	enum liaison_state state;
};

extern struct liaison liaison;

/* Before the jail. */
void contact_init(void);
int contact_handle_directors(struct link *link, struct message *message);
int contact_handle_enrolled(struct link *link, struct message *message);
/* Closes any connection, and makes none until an engine names the directors. */
void contact_suspend(void);
/* Sends PEER_SESSION. */
void contact_tell(struct link *link);

/* These are for the open connection. */
void contact_advance(enum liaison_state state);
/* Closes it. "final": no other director would answer otherwise, so there is no hurry. */
void contact_fail(const char *cause, bool final);
/* The same when the node has joined: the next connection has a certificate. */
void contact_start_over(void);

#endif
