#include "proxy/observer/sink.h"
#include "conf/findings/pile.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/observer/push.h"
#include "proxy/observer/report.h"

#define HOLD_MS 200
#define HELD_MAX 1024
#define EXIT_STEP_MS 10

static const struct sink *const sinks[] = { &report_sink, &push_sink };

static struct pile held;
static struct event *timer;

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	sinks_flush();
}

void
sinks_prepare(void)
{
	timer = child_timer(on_timer, NULL);
	for (size_t i = 0; i < COUNT(sinks); i++) {
		if (sinks[i]->prepare != NULL)
			sinks[i]->prepare();
	}
}

void
sinks_configure(void)
{
	for (size_t i = 0; i < COUNT(sinks); i++) {
		if (sinks[i]->configure != NULL)
			sinks[i]->configure();
	}
}

void
sinks_offer(struct finding *finding)
{
	if (held.oldest == NULL)
		child_timer_set(timer, HOLD_MS);
	if (pile_add(&held, finding) != 0)
		log_fatal("out of memory");
	if (held.entries.count == HELD_MAX)
		sinks_flush();
}

void
sinks_flush(void)
{
	for (struct finding *finding; (finding = pile_take(&held)) != NULL; finding_free(finding)) {
		for (size_t i = 0; i < COUNT(sinks); i++)
			sinks[i]->take(finding);
	}
}

static bool
drain(void)
{
	bool done = true;

	sinks_flush();
	for (size_t i = 0; i < COUNT(sinks); i++)
		done &= sinks[i]->drain == NULL || sinks[i]->drain();
	return done;
}

void
sinks_finish(void)
{
	for (const uint64_t deadline = clock_ms() + SINK_EXIT_MS;
	     !drain() && clock_ms() < deadline;) {
		child_timer_set(timer, EXIT_STEP_MS);
		event_base_loop(child.base, EVLOOP_ONCE);
	}
	for (size_t i = 0; i < COUNT(sinks); i++) {
		if (sinks[i]->abandon != NULL)
			sinks[i]->abandon();
	}
}
