/* What the engine knows of the observer: its sources' health and losses, which outlast it. */
#ifndef PROXY_ENGINE_RUNTIME_OBSERVER_H
#define PROXY_ENGINE_RUNTIME_OBSERVER_H

#include "proxy/child/sources.h"
#include "proxy/engine/control/client.h"

struct source_health {
	/*
	 * For the kernel's sources, this is about the ring alone: nova-bpf knows of the programs.
	 */
	enum source_state state;
	char why[SOURCE_WHY_SIZE]; /* if it has failed; printable ASCII */
	uint64_t events, drops[DROPS];
};

/* At most a second old. While a wanted observer is away, each is starting, or has failed. */
const struct source_health *observer_source(enum event_source source);
const char *observer_source_name(enum event_source source);
const char *observer_state_name(enum source_state state);
const char *observer_drop_name(enum drop drop);

/* Asks for the latest counts. There is a review when the answer to that serial comes. */
uint64_t observer_collect(void);
bool observer_has_answered(uint64_t serial);
/* Nothing on a node that has never had an observer. */
void observer_render_metrics(struct buffer *text);
/* CONTROL_FINDINGS. */
int observer_handle_findings(struct client *client, struct message *request);

/* The rest is for publish.c. */
void observer_want(bool wanted);
void observer_forget(void);
int observer_handle_source(struct link *link, struct message *message);
int observer_handle_ring_losses(struct link *link, struct message *message);
int observer_handle_collected(struct link *link, struct message *message);

#endif
