#include <errno.h>
#include <stdio.h>

#include "privsep/clock.h"
#include "proxy/child/backoff.h"
#include "proxy/child/child.h"
#include "proxy/child/uplink.h"
#include "proxy/child/view.h"
#include "proxy/observer/push_link.h"
#include "proxy/observer/tally.h"

/* The keeper and the dialer may be starting, or yet to hear of a reload. */
#define POSTPONE_MS 50
#define POSTPONEMENTS_MAX 60

enum stage {
	OFF,
	WAITING,
	DIALLING,
	OPEN
};

static enum stage stage;
static struct config_push config;
static char authority[UPLINK_NAME_SIZE];
static struct event *timer;
static struct rpc_connection connection;
static uint64_t step, proved; /* when this connection's first call was answered, or 0 */
static uint32_t postponements;
static void (*on_opened)(struct rpc_connection *connection), (*on_closed)(void);

static void
disconnect(void)
{
	const bool was_open = stage == OPEN;

	if (proved != 0 && clock_ms() - proved >= BACKOFF_MOST_MS)
		step = 0;
	proved = 0;
	stage = OFF;
	evtimer_del(timer);
	rpc_close(&connection);
	uplink_cancel();
	if (was_open)
		on_closed();
}

static void
try_again(uint64_t wait_ms)
{
	disconnect();
	stage = WAITING;
	child_timer_set(timer, wait_ms);
}

void
push_link_fail(const char *cause)
{
	char why[sizeof(authority) + PUSH_WHY_SIZE + 2];

	snprintf(why, sizeof(why), "%s: %s", authority,
	    uplink_tls_fault() != NULL ? uplink_tls_fault() : cause);
	tally_state(SOURCE_PUSH, SOURCE_FAILED, why);
	disconnect();
	try_again(backoff_next(&step));
}

static void
on_failed(const char *cause, bool early)
{
	if (!early || postponements == POSTPONEMENTS_MAX) {
		push_link_fail(cause);
		return;
	}
	postponements++;
	try_again(POSTPONE_MS);
}

/* Servers close connections that are old or idle, which is no failure unless the next fails. */
static void
on_lost(struct rpc_connection *lost, const char *reason)
{
	if (proved == 0) {
		push_link_fail(reason);
		return;
	}
	disconnect();
	try_again(backoff_next(&step));
}

static void
on_secured(int fd)
{
	static const struct rpc_cipher cipher = { uplink_tls_send, uplink_tls_receive };

	if (rpc_open(&connection, child.base, fd, on_lost) != 0) {
		push_link_fail("out of memory");
		return;
	}
	rpc_secure(&connection, &cipher, authority);
	stage = OPEN;
	on_opened(&connection);
}

static void
dial(void)
{
	const struct config_timeouts *timeouts = &view.ruleset->config.timeouts;
	struct uplink_target target = { .port = config.port,
		.connect_ms = timeouts->connect,
		.handshake_ms = timeouts->handshake,
		.view_serial = view.serial };

	memcpy(target.host, config.host, sizeof(target.host));
	stage = DIALLING;
	uplink_dial(&target);
}

/* A connection outlasts a reload, unless the files that it was made with have changed. */
static void
review_files(void)
{
	char why[PUSH_WHY_SIZE];
	const int files = uplink_tls_refresh(view.serial, why);

	if (files == -EAGAIN && postponements < POSTPONEMENTS_MAX) {
		postponements++;
		child_timer_set(timer, POSTPONE_MS);
	} else if (files != 0) {
		try_again(0);
	}
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	if (stage == WAITING)
		dial();
	else
		review_files();
}

void
push_link_init(void (*opened)(struct rpc_connection *connection), void (*closed)(void))
{
	static const struct uplink_kind kind = {
		{ "h2", "it does not offer HTTP/2", TLS1_2_VERSION }, on_secured, on_failed
	};

	on_opened = opened;
	on_closed = closed;
	timer = child_timer(on_timer, NULL);
	uplink_init(&kind);
}

void
push_link_configure(void)
{
	const struct config_push *next = &view.ruleset->config.runtime.push;
	const bool moved = next->port != config.port || strcmp(next->host, config.host) != 0;

	config = *next;
	postponements = 0;
	uplink_name(config.host, config.port, authority);
	if (config.port == 0) {
		disconnect();
		tally_state(SOURCE_PUSH, SOURCE_IDLE, NULL);
	} else if (moved) {
		tally_state(SOURCE_PUSH, SOURCE_STARTING, NULL);
		step = 0;
		try_again(0);
	} else if (stage == OPEN) {
		child_timer_set(timer, 0);
	} else {
		try_again(0);
	}
}

void
push_link_succeed(bool delivered)
{
	if (proved == 0)
		proved = clock_ms();
	if (delivered)
		step = 0;
	postponements = 0;
	tally_state(SOURCE_PUSH, SOURCE_AVAILABLE, NULL);
}

void
push_link_hurry(void)
{
	if (stage == WAITING)
		try_again(0);
}
