/*
 * The pods that a director has placed here. Each has a warden, a root process that nova-place
 * starts, which checks the signed spec, runs the pod's holder, and outlives novad.
 *
 * Nothing of this is stored. Until its first snapshot ends, an engine keeps up whichever pods it
 * finds, so each new engine needs a snapshot.
 */
#ifndef PROXY_ENGINE_FLEET_PLACED_H
#define PROXY_ENGINE_FLEET_PLACED_H

#include "conf/placed/state.h"
#include "proxy/engine/control/client.h"

/* What this node can run. */
struct placed_offer {
	bool known;   /* nova-place has answered */
	bool can_run; /* its sandbox is installed */
	/* A line each: NAME for a shared one, ORGANIZATION/NAME, and "host" if that is offered. */
	struct buffer images;
};

typedef void placed_visit_fn(void *context, const struct placed_state *state);

/* Copies the "trust" directive, without which no pod starts. */
void placed_take_trust(struct slice text);
/* A pod that was not given between these two is stopped. */
void placed_begin_snapshot(void);
void placed_end_snapshot(void);
/* Takes a pod's directive, and copies the body. Returns NULL, or why it is refused. */
const char *placed_take(const char *name, struct slice body);
/* Its directive is withdrawn. It is PLACED_STOPPED once nothing of it is left. */
void placed_drop(const char *name);
/* Fenced pods may run until then, by place_clock_ms(). Give it only after the snapshot. */
void placed_renew(uint64_t until);

/* Rises whenever a pod's state or the offer changes. */
uint64_t placed_serial(void);
/* Visits each pod that was taken or dropped. One that is PLACED_STOPPED is then forgotten. */
void placed_visit(placed_visit_fn *visit, void *context);
const struct placed_offer *placed_offer(void);

/* From each review, on a node with a director. */
void placed_review(void);
/* PEER_CONSOLE. If the pod has no warden, the descriptor is only closed. */
int placed_handle_console(struct link *link, struct message *request);
/* CONTROL_PLACED_ATTEND. */
int placed_attend(struct client *client, struct message *request);

#endif
