/* Connections to the control socket: who may ask what, and requests that wait for an answer. */
#ifndef PROXY_ENGINE_CONTROL_CLIENT_H
#define PROXY_ENGINE_CONTROL_CLIENT_H

#include "privsep/control.h"
#include "privsep/link.h"

#define CLIENT_APPLY_MS 20000 /* for the children to apply a change */

enum access {
	ACCESS_NONE,
	ACCESS_READ, /* the control group */
	ACCESS_ROOT,
};

struct client {
	TAILQ_ENTRY(client) entry;
	struct link link;
	enum access access;
	uint64_t born;
	struct pod *held; /* it has this pod's lease */
	bool has_ruleset, has_networks;
	bool follows_plans;           /* it is a holder that tells its route */
	bool plan_pending, plan_bars; /* as it was last told */
	bool wants_stored;            /* the drain or removal is an operator's */
	bool wants_vm;                /* for the pod that it is creating */

	/* While a request waits, each review calls this, until it calls client_done(). */
	void (*resume)(struct client *client);
	uint32_t pod;    /* the id of the pod that it is about */
	uint64_t serial; /* of the publication, or the keeper's answer, that it waits for */
	uint64_t deadline;
};

int clients_handle_listener(struct link *link, struct message *notice);
void clients_review(void);
/* Is any client there that could not simply attach to the next engine? */
bool clients_are_busy(void);
/* The client that waits in this function for this serial, or NULL. */
struct client *clients_find(void (*resume)(struct client *client), uint64_t serial);

void client_wait(struct client *client, void (*resume)(struct client *client), uint64_t serial);
/* These end a request. They return 0, for a handler to return. The error is a negative errno. */
int client_done(struct client *client);
/* For an operator's change to the table, which fails unless it would outlast a restart. */
int client_done_if_stored(struct client *client);
int client_fail(struct client *client, int error, const char *format, ...) PRINTF_LIKE(3, 4);
/* Sends a reply whose only field is this text. */
void client_send_text(struct client *client, enum control type, struct slice text);

#endif
