/* The start and the event loop of every jailed child, and its calls to the monitor. */
#ifndef PROXY_CHILD_CHILD_H
#define PROXY_CHILD_CHILD_H

#include "privsep/jail.h"
#include "privsep/link.h"
#include "privsep/monitor.h"

struct child {
	struct event_base *base;
	uint32_t index;            /* a worker's; otherwise 0 */
	struct channel requests;   /* to the monitor */
	struct link notices;       /* from the monitor */
	bool superseded, retiring; /* it has had NOTICE_SUPERSEDED, and NOTICE_RETIRE */
	void (*retire)(void);      /* if set, called on the second */
};

/* The one child that this process is. */
extern struct child child;

/* First thing in main: reads the arguments, gives up root and makes the event base. */
void child_init(enum role role, int argc, char **argv);
/*
 * After jail_lock(): reports REQUEST_STARTED, then runs the loop with these handlers for notices.
 * Returns when the monitor goes, on SIGTERM, or on event_base_loopbreak(). End with _exit().
 */
void child_run(const struct link_handler *notices, size_t count);
/*
 * Sends a request and waits for the reply. Returns the monitor's result; fd, if not NULL, gets
 * the descriptor that comes with success. Exits if the monitor is gone.
 */
int child_call(struct message *request, int *fd);
/* The same of nova-open, which is started if need be, and runs until it is closed. */
int child_call_opener(struct message *request, int *fd);
void child_close_opener(void);
/* Opens a slot's file for reading. The names end with NULL, and may be NULL. */
int child_open(enum slot slot, const char *const *names, int *fd);
/* The same, and reads it whole. */
int child_read(enum slot slot, const char *const *names, size_t limit, struct buffer *contents);
/* For stored.h: replaces one file, durably and all at once. The jail must allow fsync. */
int child_store(enum slot slot, struct slice contents);
/* Has a root helper started, without waiting for it. fd gets the channel, for link_open(). */
int child_helper(enum helper_kind kind, int *fd);
/* A new listener on this role's port: in that pod's folder, or for 0 on AF_VSOCK. */
int child_pod_listener(uint32_t id, int *fd);
/* From a link's "closed". A worker that was cut off can serve again only by starting afresh. */
void child_restart_if_refused(const struct link *link, uint32_t worker);
/* Reads NOTICE_PEER or NOTICE_SIGNER. */
int child_get_peer(struct message *notice, enum role *role, uint32_t *index, int *fd);

/* A timer on the child's loop, for event_free(). Both exit if memory has run out. */
struct event *child_timer(event_callback_fn callback, void *argument);
void child_timer_set(struct event *timer, uint64_t wait_ms);
/* An event that lasts until it is deleted, and is already added. It exits likewise. */
struct event *child_watch(int fd, short events, event_callback_fn callback, void *argument);

/* Gives back what starting up or loading a policy has left free. */
void child_shed_memory(void);

#endif
