/*
 * nova-enforcer puts a microVM's runtime plan into the guest's kernel, and tells the observer what
 * that sees. It is root in the guest, outside the pod. The init starts it for the first plan, and
 * passes on each LAUNCH_RUNTIME. All that it loads is pinned, so its death lifts nothing.
 */
#ifndef RELAY_ENFORCER_ENFORCER_H
#define RELAY_ENFORCER_ENFORCER_H

#include <poll.h>

#include "privsep/bpf/loader.h"

#define REPORT_POLL_COUNT 2

/* report.c: from the ring to the uplink. Until it has been started, the others do nothing. */
int report_start(struct loader *loader);
/* Returns the longest wait, or -1. */
int report_prepare(struct pollfd entries[REPORT_POLL_COUNT]);
void report_advance(const struct pollfd entries[REPORT_POLL_COUNT]);
/* Waits a bounded time for the observer to take what is left. */
void report_finish(void);

/* uplink.c: the connection of privsep/events.h. */
/* Whole frames, to which the caller appends. Each stays until all of it has been sent. */
extern struct buffer uplink_backlog;
/* May shorten the wait, of which -1 has no end. */
struct pollfd uplink_prepare(int *wait_ms);
void uplink_advance(int events);
/* Drops the records that have not begun to go, and adds their counts to "lost". */
void uplink_shed(uint64_t *lost);
/* Says that no more will come. Returns whether the observer has yet to confirm what was sent. */
bool uplink_end(void);
/* For how long the observer has been refusing, or 0. */
uint64_t uplink_absence_ms(void);

#endif
