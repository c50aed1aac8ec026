#include <stdio.h>
#include <sys/param.h>

#include "conf/session/line.h"
#include "privsep/clock.h"
#include "privsep/place.h"
#include "proxy/child/child.h"
#include "proxy/child/frame.h"
#include "proxy/liaison/console.h"
#include "proxy/liaison/contact.h"
#include "proxy/liaison/talk.h"

#define UNSENT_MAX ((size_t)64 << 20)
#define UNSENT_CONGESTED 65536
#define RESUME_MS 5 /* between looks at a child that is behind */
#define HEARTBEAT_LEAST_MS 10
#define MALFORMED "it sent a malformed frame"

#define IN(state) (1U << (state))

/* The frames that are passed on: in which states, and whose they are. */
static const struct route {
	enum session_type type;
	uint32_t states;
	struct link *owner;
} upward[] = {
	{ SESSION_JOIN, IN(LIAISON_JOINING), &liaison.keeper },
	{ SESSION_RENEW, IN(LIAISON_CONNECTED), &liaison.keeper },
	{ SESSION_CERTIFY, IN(LIAISON_CONNECTED), &liaison.keeper },
	{ SESSION_HELLO, IN(LIAISON_GREETING), &liaison.engine },
	{ SESSION_DESCRIBE, IN(LIAISON_CONNECTED), &liaison.engine },
	{ SESSION_OUTCOME, IN(LIAISON_CONNECTED), &liaison.engine },
	{ SESSION_REPORT, IN(LIAISON_CONNECTED), &liaison.engine },
}, downward[] = {
	{ SESSION_JOINED, IN(LIAISON_JOINING) | IN(LIAISON_CONNECTED), &liaison.keeper },
	{ SESSION_REFUSED, IN(LIAISON_STATES) - 1, &liaison.keeper },
	{ SESSION_CERTIFIED, IN(LIAISON_CONNECTED), &liaison.keeper },
	{ SESSION_DIRECTIVE, IN(LIAISON_CONNECTED), &liaison.engine },
	{ SESSION_SYNCED, IN(LIAISON_CONNECTED), &liaison.engine },
	{ SESSION_LEASE, IN(LIAISON_CONNECTED), &liaison.engine },
};

static struct line line;
static struct session_welcome welcome;
static struct event *pulse, *resume;
static bool greeted;

/* NULL for a frame that is unknown, or out of its time. */
static struct link *
owner_of(const struct route *routes, size_t count, uint32_t type)
{
	for (size_t i = 0; i < count; i++) {
		if (routes[i].type == type && (routes[i].states & IN(liaison.state)) != 0)
			return routes[i].owner;
	}
	return NULL;
}

void
talk_send(struct message *frame)
{
	if (liaison.state == LIAISON_CONNECTED)
		line_send(&line, frame);
	else
		message_free(frame);
}

bool
talk_is_congested(void)
{
	return buffer_length(&line.output) > UNSENT_CONGESTED;
}

int
talk_handle_frame(struct link *link, struct message *carrier)
{
	struct message frame;
	const int error = frame_receive(carrier, &frame);

	/* A greeting that was meant for the last connection may cross with this one's. */
	if (error != 0 || owner_of(upward, COUNT(upward), frame.type) != link ||
	    (liaison.state != LIAISON_CONNECTED && greeted)) {
		message_free(&frame);
		return error;
	}
	greeted = true;
	frame.sensitive = frame.type == SESSION_JOIN;
	frame.fields += 2; /* the version and the type, which opening it has read */
	line_send(&line, &frame);
	if (buffer_length(&line.output) > UNSENT_MAX)
		contact_fail("it has stopped reading", false);
	return 0;
}

/* The stamp comes back in a lease, which so counts from before the director could know of it. */
static void
send_heartbeat(void)
{
	struct message frame;

	message_start(&frame, SESSION_HEARTBEAT);
	message_put_number(&frame, place_clock_ms());
	line_send(&line, &frame);
	child_timer_set(pulse, MAX(welcome.heartbeat_ms, HEARTBEAT_LEAST_MS));
}

static void
on_pulse(evutil_socket_t fd, short events, void *argument)
{
	if (liaison.state != LIAISON_CONNECTED)
		contact_fail(
		    greeted ? "it has not answered" : "this node is still starting", false);
	else if (clock_ms() - line.heard_ms > welcome.silence_ms)
		contact_fail(
		    line.paused ? "this node is not keeping up" : "it has fallen silent", false);
	else
		send_heartbeat();
}

static void
take_welcome(struct message *frame)
{
	if (session_get_welcome(frame, &welcome) != 0) {
		contact_fail(MALFORMED, false);
		return;
	}
	line.frame_max = SESSION_DOWN_MAX;
	contact_advance(LIAISON_CONNECTED);
	send_heartbeat();
}

static void
take_refusal(struct message *frame)
{
	struct session_refused refused;
	char cause[SESSION_TEXT_SIZE + 32];

	if (session_get_refused(frame, &refused) != 0) {
		contact_fail(MALFORMED, false);
		return;
	}
	snprintf(cause, sizeof(cause), "it refuses this node: %s", refused.why);
	contact_fail(cause, refused.code != REFUSED_UNAVAILABLE && refused.code != REFUSED_VERSION);
}

/* Nothing is read while a child has yet to take what was passed to it. */
static void
on_resume(evutil_socket_t fd, short events, void *argument)
{
	const bool behind = liaison.engine.channel.queued > 0 || liaison.keeper.channel.queued > 0;

	line_pause(&line, behind);
	if (behind)
		child_timer_set(resume, RESUME_MS);
}

/* It takes a copy, so that the frame is still unread afterwards. */
static bool
suits_engine(struct message frame)
{
	struct session_directive directive;
	struct session_lease lease;

	if (frame.type == SESSION_DIRECTIVE)
		return session_get_directive(&frame, &directive) == 0;
	return (frame.type == SESSION_LEASE ? session_get_lease(&frame, &lease)
	                                    : message_end(&frame)) == 0;
}

static void
on_frame(struct line *from, struct message *frame)
{
	struct link *owner = owner_of(downward, COUNT(downward), frame->type);

	/* The keeper asks again for what it misses, but the engine must see every directive. */
	if (owner == &liaison.engine && !suits_engine(*frame))
		contact_fail(MALFORMED, false);
	else if (owner != NULL && frame_forward(owner, frame) != 0 && owner == &liaison.engine)
		contact_fail("the engine cannot be given what it sent", false);
	else if (frame->type == SESSION_REFUSED)
		take_refusal(frame);
	else if (frame->type == SESSION_JOINED && liaison.state == LIAISON_JOINING)
		contact_start_over();
	else if (frame->type == SESSION_WELCOME && liaison.state == LIAISON_GREETING)
		take_welcome(frame);
	else if (frame->type == SESSION_CONSOLE && liaison.state == LIAISON_CONNECTED)
		consoles_take(frame);
	else
		on_resume(-1, 0, NULL);
}

static void
on_closed(struct line *closed, const char *why)
{
	contact_fail(why, false);
}

void
talk_open(SSL *tls, uint64_t patience_ms)
{
	static const struct line_kind kind = { on_frame, NULL, on_closed };
	const bool certified = SSL_CTX_get0_certificate(SSL_get_SSL_CTX(tls)) != NULL;

	if (line_open(&line, child.base, tls, &kind) != 0) {
		contact_fail("out of memory", false);
		return;
	}
	greeted = false;
	child_timer_set(pulse, patience_ms);
	contact_advance(certified ? LIAISON_GREETING : LIAISON_JOINING);
}

void
talk_close(void)
{
	evtimer_del(pulse);
	evtimer_del(resume);
	consoles_close();
	line_close(&line);
}

void
talk_init(void)
{
	pulse = child_timer(on_pulse, NULL);
	resume = child_timer(on_resume, NULL);
	consoles_init();
}
