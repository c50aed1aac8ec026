#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/observer/push_link.h"
#include "proxy/observer/push_tls.h"
#include "proxy/observer/tally.h"

/* The keeper and the dialer may be starting, or yet to hear of a reload. */
#define POSTPONE_MS 50
#define POSTPONEMENTS_MAX 60
#define DIALER_SLACK_MS 1000

enum stage {
	OFF,
	WAITING,
	DIALLING,
	SHAKING,
	OPEN
};

static enum stage stage;
static struct config_push config;
static char authority[HOST_SIZE + 8];
static struct link dialer;
static uint64_t tag;
static struct event *timer, *shake;
static int shaking = -1; /* the socket, until the connection takes it */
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
	if (shake != NULL)
		event_free(shake);
	shake = NULL;
	if (shaking >= 0)
		close(shaking);
	shaking = -1;
	rpc_close(&connection);
	push_tls_end();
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
	    push_tls_fault() != NULL ? push_tls_fault() : cause);
	tally_state(SOURCE_PUSH, SOURCE_FAILED, why);
	disconnect();
	try_again(backoff_next(&step));
}

static void
postpone(const char *cause)
{
	if (postponements == POSTPONEMENTS_MAX) {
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
open_connection(void)
{
	const int fd = shaking;

	shaking = -1;
	evtimer_del(timer);
	if (rpc_open(&connection, child.base, fd, on_lost) != 0) {
		push_link_fail("out of memory");
		return;
	}
	rpc_secure(&connection, &push_tls_cipher, authority);
	stage = OPEN;
	on_opened(&connection);
}

static void
on_shake(evutil_socket_t fd, short events, void *argument)
{
	const int wanted = push_tls_handshake();

	if (shake != NULL)
		event_free(shake);
	shake = NULL;
	if (wanted == 0)
		open_connection();
	else if (wanted < 0)
		push_link_fail("the server closed the connection during the handshake");
	else if ((shake = event_new(child.base, fd, (short)wanted, on_shake, NULL)) == NULL ||
	    event_add(shake, NULL) != 0)
		push_link_fail("out of memory");
}

static void
start_handshake(int fd)
{
	stage = SHAKING;
	shaking = fd;
	child_timer_set(timer, view.ruleset->config.timeouts.handshake);
	if (push_tls_start(fd, config.host) == 0)
		on_shake(fd, 0, NULL);
	else
		push_link_fail("out of memory");
}

static int
handle_dialled(struct link *link, struct message *message)
{
	struct slice reason, rule;
	struct address address;
	char cause[RPC_REASON_SIZE];
	uint32_t result;
	uint64_t answered;
	int fd = -1;

	message_get_u64(message, &answered);
	message_get_u32(message, &result);
	message_get_bytes(message, &reason);
	message_get_bytes(message, &rule);
	message_get_address(message, &address);
	if (result == DIAL_DONE && message_get_fd(message, &fd) == -EMFILE)
		reason = SLICE("out of descriptors");
	const int error = message_end(message);

	if (error != 0 || stage != DIALLING || answered != tag) {
		close(fd);
		return error;
	}
	snprintf(cause, sizeof(cause), "cannot connect: %.*s", (int)reason.length, reason.data);
	if (fd >= 0)
		start_handshake(fd);
	else if (result == DIAL_DENIED)
		postpone(cause);
	else
		push_link_fail(cause);
	return 0;
}

static void
dial(void)
{
	char why[PUSH_WHY_SIZE];
	struct message request;
	const int files = push_tls_refresh(why);

	if (files == -EAGAIN) {
		postpone("the keeper has not answered");
		return;
	}
	if (files < 0) {
		push_link_fail(why);
		return;
	}
	message_start(&request, PEER_DIAL_FETCH);
	message_put_number(&request, ++tag);
	message_put_string(&request, config.host);
	message_put_number(&request, config.port);
	if (link_send(&dialer, &request) != 0) {
		postpone("the dialer has not answered");
		return;
	}
	stage = DIALLING;
	child_timer_set(timer, view.ruleset->config.timeouts.connect + DIALER_SLACK_MS);
}

/* A connection outlasts a reload, unless the files that it was made with have changed. */
static void
review_files(void)
{
	char why[PUSH_WHY_SIZE];
	const int files = push_tls_refresh(why);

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
	else if (stage == OPEN)
		review_files();
	else
		push_link_fail(
		    stage == DIALLING ? "the dialer has not answered" : "the handshake timed out");
}

void
push_link_init(void (*opened)(struct rpc_connection *connection), void (*closed)(void))
{
	on_opened = opened;
	on_closed = closed;
	timer = child_timer(on_timer, NULL);
	push_tls_init();
}

int
push_link_attach_dialer(int fd)
{
	static const struct link_handler handlers[] = { { PEER_DIALLED, handle_dialled } };
	static const struct link_kind kind = { "the dialer", handlers, COUNT(handlers), NULL };

	if (stage == DIALLING)
		try_again(0);
	return link_open(&dialer, child.base, fd, &kind);
}

void
push_link_configure(void)
{
	const struct config_push *next = &view.ruleset->config.runtime.push;
	const bool moved = next->port != config.port || strcmp(next->host, config.host) != 0;

	config = *next;
	postponements = 0;
	snprintf(authority, sizeof(authority),
	    strchr(config.host, ':') != NULL ? "[%s]:%u" : "%s:%u", config.host, config.port);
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
