#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "conf/config/config.h"
#include "conf/session/session.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/liaison/contact.h"
#include "proxy/liaison/talk.h"

#define PAUSE_FIRST_MS 100
#define POSTPONE_MS 50 /* the keeper and the dialer may be starting */
#define POSTPONEMENTS_MAX 60
#define STEADY_MS 1000 /* a session that lasted so long makes up for the failures before it */

static struct config_director config;
static struct uplink_target target;
static char name[UPLINK_NAME_SIZE];
static char failure[SESSION_TEXT_SIZE];                      /* the last, since a session */
static char logged[CONFIG_DIRECTORS_MAX][SESSION_TEXT_SIZE]; /* the same of each director */
static struct event *timer;
static uint32_t turn, failures, postponements;
static uint64_t pause_ms, connected_at;

void
contact_tell(struct link *link)
{
	struct message message;

	message_start(&message, PEER_SESSION);
	message_put_number(&message, liaison.state);
	message_put_string(&message, name);
	message_put_string(&message, failure);
	link_send(link, &message);
}

void
contact_advance(enum liaison_state state)
{
	liaison.state = state;
	if (state == LIAISON_CONNECTED) {
		log_info("connected to the director at %s", name);
		connected_at = clock_ms();
		failure[0] = logged[turn][0] = '\0';
	}
	contact_tell(&liaison.engine);
	contact_tell(&liaison.keeper);
}

static void
disconnect(void)
{
	if (liaison.state == LIAISON_CONNECTED && clock_ms() - connected_at >= STEADY_MS)
		pause_ms = failures = 0;
	evtimer_del(timer);
	uplink_cancel();
	talk_close();
	contact_advance(LIAISON_CONNECTING);
}

/* Up to half is taken off at random, so that a fleet does not come back in step. */
static uint64_t
next_pause(bool final)
{
	if (!final && ++failures < config.server_count)
		return 0;
	failures = 0;
	pause_ms = final ? config.retry : MIN(MAX(2 * pause_ms, PAUSE_FIRST_MS), config.retry);
	return pause_ms - arc4random_uniform((uint32_t)MIN(pause_ms / 2, UINT32_MAX));
}

void
contact_fail(const char *cause, bool final)
{
	snprintf(failure, sizeof(failure), "%s", cause);
	if (strcmp(failure, logged[turn]) != 0)
		log_warn("%s the director at %s: %s",
		    liaison.state == LIAISON_CONNECTED ? "lost" : "no session with", name, failure);
	memcpy(logged[turn], failure, sizeof(failure));
	disconnect();
	turn = (turn + 1) % config.server_count;
	child_timer_set(timer, next_pause(final));
}

/* The keeper cuts this wait short, once it has stored the certificate. */
void
contact_start_over(void)
{
	failure[0] = '\0';
	disconnect();
	child_timer_set(timer, config.retry);
}

static void
on_failed(const char *cause, bool early)
{
	if (early && postponements < POSTPONEMENTS_MAX) {
		postponements++;
		child_timer_set(timer, POSTPONE_MS);
	} else {
		contact_fail(cause, false);
	}
}

static void
on_opened(int fd)
{
	postponements = 0;
	talk_open(uplink_tls_release(), target.handshake_ms);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	memcpy(target.host, config.servers[turn].host, sizeof(target.host));
	target.port = config.servers[turn].port;
	uplink_name(target.host, target.port, name);
	uplink_dial(&target);
}

void
contact_init(void)
{
	static const struct uplink_kind kind = {
		{ SESSION_ALPN, "it is not a nova-director", TLS1_3_VERSION }, on_opened, on_failed
	};

	timer = child_timer(on_timer, NULL);
	uplink_init(&kind);
}

void
contact_suspend(void)
{
	failure[0] = '\0';
	disconnect();
	config.server_count = 0;
}

/* A session outlasts a reload, unless its director has left the list. */
int
contact_handle_directors(struct link *link, struct message *message)
{
	struct config_director next = { 0 };

	message_get_u64(message, &target.connect_ms);
	message_get_u64(message, &target.handshake_ms);
	config_get_director(message, &next);
	if (message_end(message) != 0 || next.server_count == 0)
		return -EBADMSG;
	config = next;
	pause_ms = failures = postponements = 0;
	for (turn = 0; liaison.state != LIAISON_CONNECTING && turn < config.server_count; turn++) {
		if (config.servers[turn].port == target.port &&
		    strcmp(config.servers[turn].host, target.host) == 0)
			return 0;
	}
	disconnect();
	turn = arc4random_uniform(config.server_count);
	child_timer_set(timer, 0);
	return 0;
}

int
contact_handle_enrolled(struct link *link, struct message *message)
{
	if (evtimer_pending(timer, NULL))
		child_timer_set(timer, 0);
	pause_ms = 0;
	return message_end(message);
}
