#include <errno.h>
#include <stdio.h>

#include "proxy/child/child.h"
#include "proxy/child/frame.h"
#include "proxy/child/peers.h"
#include "proxy/keeper/liaison.h"
#include "proxy/keeper/member.h"
#include "proxy/keeper/petition.h"

#define UNREAD_MAX 256

static struct link liaison;
static enum liaison_state state;
static bool failing;

static int
handle_session(struct link *link, struct message *message)
{
	struct slice director, why;

	state = message_get_up_to(message, LIAISON_STATES - 1);
	message_get_bytes(message, &director);
	message_get_bytes(message, &why);
	if (message_end(message) != 0)
		return -EBADMSG;
	failing = why.length > 0;
	if (state == LIAISON_JOINING)
		member_join();
	if (state == LIAISON_CONNECTED) {
		member_start_over();
		petition_start_over();
	}
	return 0;
}

/* What is malformed came from the director, and is no fault of the liaison's. */
static int
handle_frame(struct link *link, struct message *carrier)
{
	struct session_certified certified;
	struct session_refused refused;
	struct session_joined joined;
	struct message frame;
	const int error = frame_receive(carrier, &frame);
	const uint32_t type = error == 0 ? frame.type : 0;

	if (type == SESSION_JOINED && session_get_joined(&frame, &joined) == 0)
		member_take_certificate(joined.certificate);
	else if (type == SESSION_REFUSED && session_get_refused(&frame, &refused) == 0)
		member_take_refusal(refused.code);
	else if (type == SESSION_CERTIFIED && session_get_certified(&frame, &certified) == 0)
		petition_take_answer(&certified);
	message_free(&frame);
	return error;
}

static void
on_gone(struct link *link)
{
	state = LIAISON_CONNECTING;
}

int
liaison_attach(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_SESSION, handle_session },
		{ PEER_FRAME, handle_frame },
	};
	static const struct link_kind kind = { "the liaison", handlers, COUNT(handlers), on_gone };

	state = LIAISON_CONNECTING;
	return link_open(&liaison, child.base, fd, &kind);
}

bool
liaison_is_connected(void)
{
	return state == LIAISON_CONNECTED;
}

const char *
liaison_failure(void)
{
	return failing ? "the node has no session with a director" : NULL;
}

void
liaison_send(struct message *frame)
{
	if (liaison.channel.queued < UNREAD_MAX)
		frame_send(&liaison, frame);
	else
		message_free(frame);
}

void
liaison_tell_enrolled(void)
{
	struct message message;

	message_start(&message, PEER_ENROLLED);
	link_send(&liaison, &message);
}
