#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <event2/event.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"

#define BEATS 8   /* in the limit */
#define FEEDS 16  /* in a beat, at most, that cost a system call */
#define STRIKES 3 /* a beat apart, and the last at the limit */

static timer_t timer;
static uint64_t beat_ms; /* 0 until it has started */
static uint64_t fed;
static volatile sig_atomic_t strikes;

static void
arm(uint64_t wait_ms)
{
	const struct itimerspec once = { .it_value = { (time_t)(wait_ms / 1000),
		                             (long)(wait_ms % 1000) * 1000000 } };

	timer_settime(timer, 0, &once, NULL);
}

/* The log takes no lock and no memory. It may be what the process is stuck on, though. */
static void
on_strike(int number, siginfo_t *info, void *context)
{
	const int saved = errno;

	if (info->si_code != SI_TIMER)
		return;
	if (++strikes < STRIKES) {
		arm(beat_ms);
		errno = saved;
		return;
	}
	if (poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) == 1)
		log_warn("stuck for %" PRIu64 " ms; exiting", clock_ms() - fed);
	_exit(1);
}

void
watchdog_feed(void)
{
	if (beat_ms == 0)
		return;
	const uint64_t now = clock_ms();

	if (strikes == 0 && now - fed < beat_ms / FEEDS)
		return;
	arm(beat_ms * (BEATS - STRIKES + 1));
	if (strikes > 0)
		log_warn("was stopped or held up for %" PRIu64 " ms; going on", now - fed);
	strikes = 0;
	fed = now;
}

static void
on_beat(evutil_socket_t fd, short events, void *argument)
{
	watchdog_feed();
}

void
watchdog_start(struct event_base *base, uint64_t margin_ms)
{
	static struct event *beat;
	const struct sigaction action = { .sa_sigaction = on_strike,
		.sa_flags = SA_SIGINFO | SA_RESTART };
	struct sigevent expiry = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };

	beat_ms = (watchdog_limit_ms() + margin_ms + BEATS - 1) / BEATS;
	const struct timeval period = { (time_t)(beat_ms / 1000),
		(suseconds_t)(beat_ms % 1000 * 1000) };

	beat = event_new(base, -1, EV_PERSIST, on_beat, NULL);
	if (beat == NULL || event_add(beat, &period) != 0 ||
	    sigaction(SIGCONT, &action, NULL) != 0 ||
	    timer_create(CLOCK_MONOTONIC, &expiry, &timer) != 0)
		log_fatal("cannot start the watchdog: %s", strerror(errno));
	watchdog_feed();
}
