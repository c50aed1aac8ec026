/*
 * Ends a process whose loop has stopped turning, so that whoever started it starts another.
 *
 * The timer is the kernel's, so no other process need be awake, and its signal is SIGCONT, so one
 * that was merely stopped goes on. The last quarter of the limit is counted in signals, not by the
 * clock: a process that was paused with its machine gets its turn to run first.
 */
#ifndef PRIVSEP_WATCHDOG_H
#define PRIVSEP_WATCHDOG_H

#include "privsep/base.h"

/* The limit, as systemd passes WatchdogSec=. With it, the service manager is told of life too. */
#define WATCHDOG_ENV "WATCHDOG_USEC"
#define WATCHDOG_ALIVE "WATCHDOG=1"

struct event_base;

/* Exits if the environment's is not valid. In watchdog_limit.c, which needs no libevent. */
uint64_t watchdog_limit_ms(void);
/* Before the jail. The margin adds to the limit: the longest wait that a setting may allow. */
void watchdog_start(struct event_base *base, uint64_t margin_ms);
/* Work that holds up the loop has taken a step. Cheap, and does nothing before the start. */
void watchdog_feed(void);

#endif
