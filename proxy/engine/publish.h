/*
 * The engine's channels to the other children, and what each has applied.
 * Changes made in one turn of the loop are stored and published together, in the next review.
 */
#ifndef PROXY_ENGINE_PUBLISH_H
#define PROXY_ENGINE_PUBLISH_H

#include "privsep/link.h"
#include "privsep/monitor.h"

#define PUBLISH_FIRST 1 /* a serial that any publication reaches */
/* The workers that an upgrade left to drain, the elders, are numbered from WORKERS_MAX + 1. */
#define PUBLISH_WORKERS_MAX (WORKERS_MAX + ELDERS_MAX)

/*
 * The keeper, the dialer and the shared workers always count. Which dedicated workers and elders
 * do? Once the node has been ready, the fetcher counts only among PEERS_ALL: most pods can do
 * without it. The syscall supervisor and the observer then count as a dedicated worker does.
 */
enum peers {
	PEERS_CORE,
	PEERS_RESPONSIVE, /* so that one tenant's stuck worker does not hold up another's pods */
	PEERS_ALL,
};

void publish_init(void);
int publish_handle_peer(struct link *link, struct message *notice);
int publish_handle_elder(struct link *link, struct message *notice);
/* The highest number that a worker has. */
uint32_t publish_last_worker(void);
/* The index that an elder worker had in its own generation, or 0 if it has gone. */
uint32_t publish_elder_index(uint32_t number);
/* Each notes a change, and returns the serial that will carry it. */
uint64_t publish_table(void);
uint64_t publish_ruleset(void);
/* The serial that carries every change so far. */
uint64_t publish_latest(void);
void publish_review(void);

/* Says which child has not applied this serial, or returns NULL. Valid until the next call. */
const char *publish_laggard(uint64_t number, enum peers which);
/* Have the children that a fetch needs applied the ruleset? */
bool publish_can_fetch(void);
/* In a word, for the status. */
const char *publish_fetcher_state(void);
bool publish_worker_applied(uint32_t index, uint64_t number);
/* The index is a worker's, and otherwise 0. The link may be closed. */
struct link *publish_link(enum role role, uint32_t index);
/* Forgets a dedicated worker whose pod has gone. */
void publish_drop_worker(uint32_t index);

#endif
