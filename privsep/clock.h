/* Clocks, in milliseconds. */
#ifndef PRIVSEP_CLOCK_H
#define PRIVSEP_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t
clock_read_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* For deadlines. It does not follow changes to the date. */
static inline uint64_t
clock_ms(void)
{
	return clock_read_ms(CLOCK_MONOTONIC);
}

/* Since 1970. It can jump, either way. */
static inline uint64_t
clock_date_ms(void)
{
	return clock_read_ms(CLOCK_REALTIME);
}

#endif
