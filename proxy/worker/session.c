#include <stdlib.h>

#include "conf/http/syntax.h"
#include "proxy/child/child.h"
#include "proxy/worker/errand.h"
#include "proxy/worker/flow.h"
#include "proxy/worker/ping.h"

#define SESSIONS_PER_POD 8
#define BACKLOG_MAX 262144 /* bytes that the relay has yet to read, before data is dropped */
#define LAST_READS 8       /* more than a pod's socket holds */

/* Other frames answer the relay's own, and the wire stops reading those if answers pile up. */
bool
session_send(const struct session *session, const struct datagram *frame)
{
	struct wire *wire = &session->caller->conduit.wire;

	if (wire->error != NULL ||
	    (frame->type == DATAGRAM_DATA && buffer_length(&wire->out) > BACKLOG_MAX))
		return false;
	return datagram_append(wire_output(wire), frame) == 0;
}

static void
answer_name(struct session *session, const struct datagram *question)
{
	struct datagram answer = { .type = DATAGRAM_ANSWER, .id = question->id };
	struct errand errand;

	if (!errand_begin(&errand, session, question))
		answer.result = DATAGRAM_DENIED;
	session_send(session, &answer);
}

/* Returns false for a frame that only the supervisor may send. */
static bool
take_frame(struct session *session, const struct datagram *frame)
{
	if (frame->type == DATAGRAM_NAME)
		answer_name(session, frame);
	else if (frame->type == DATAGRAM_PING)
		ping_start(session, frame);
	else if (frame->type == DATAGRAM_OPEN)
		flow_open(session, frame);
	else if (frame->type == DATAGRAM_DATA)
		flow_send(session, frame);
	else if (frame->type == DATAGRAM_CLOSE)
		flow_close(session, frame->id);
	return frame->type != DATAGRAM_ANSWER;
}

/* Returns what is wrong with the input, or NULL. */
static const char *
read_frames(struct session *session, struct buffer *input)
{
	const struct slice preface = SLICE(DATAGRAM_PREFACE);
	struct datagram frame;
	int32_t length;

	if (!session->greeted) {
		if (buffer_length(input) < preface.length)
			return NULL;
		if (!syntax_starts_with(buffer_slice(input), preface))
			return "the datagram channel is of an unknown version";
		buffer_consume(input, preface.length);
		session->greeted = true;
	}
	while ((length = datagram_parse(buffer_slice(input), &frame)) > 0 &&
	    take_frame(session, &frame))
		buffer_consume(input, (size_t)length);
	return length != 0 ? "malformed frame on the datagram channel" : NULL;
}

static void
end_session(struct caller *caller)
{
	struct session *session = caller->context;

	if (session == NULL)
		return;
	flow_end_all(session);
	ping_end_all(session);
	errand_report_omitted(session->pod, true);
	session->pod->datagrams.sessions--;
	caller->context = NULL;
	free(session);
}

static void
on_ready(struct caller *caller, bool timed_out)
{
	struct session *session = caller->context;
	struct wire *wire = &caller->conduit.wire;
	const char *fault = read_frames(session, &wire->in);
	const bool over = wire->ended || wire->error != NULL;

	/* An app may send a datagram and exit, well before its flow has a socket. */
	if (fault == NULL && (!over || flow_any_held(session)))
		return;
	end_session(caller);
	if (fault != NULL)
		caller_turn_away(caller, "", fault);
	else
		caller_finish(caller);
}

static void
review(struct caller *caller)
{
	if (caller->context != NULL)
		flow_review(caller->context);
}

static void
tick(struct caller *caller)
{
	struct session *session = caller->context;
	struct wire *wire = &caller->conduit.wire;

	if (!session->greeted &&
	    task_now - caller->since >= view.ruleset->config.timeouts.handshake) {
		end_session(caller);
		caller_finish(caller);
		return;
	}
	flow_tick(session);
	ping_tick(session);
	errand_report_omitted(session->pod, false);
	/* The relay opens another when it needs one, and that goes to a new worker. */
	if (child.retiring && session->greeted && LIST_EMPTY(&session->all_flows) &&
	    LIST_EMPTY(&session->pings) && buffer_length(&wire->in) == 0 && wire_is_quiet(wire)) {
		end_session(caller);
		caller_finish(caller);
		return;
	}
	/* A pod that has exited counts as drained after this tick, unless a flow holds data. */
	for (int i = 0; i < LAST_READS && caller->pod->endpoint.leaving &&
	     caller->state == CALLER_SERVED && !wire_is_quiet(wire);
	     i++)
		wire_read_now(wire);
}

void
session_begin(struct caller *caller)
{
	static const struct caller_kind kind = {
		.open = on_ready, .review = review, .tick = tick, .closed = end_session
	};

	if (caller->pod->datagrams.sessions >= SESSIONS_PER_POD) {
		caller_turn_away(caller, "", "the pod has too many datagram channels open");
		return;
	}
	struct session *session = calloc(1, sizeof(*session));
	if (session == NULL) {
		caller_abort(caller, "out of memory");
		return;
	}
	session->caller = caller;
	session->pod = caller->pod;
	session->pod->datagrams.sessions++;
	meter_give(&caller->conduit.wire.meter, USE_CONNECTIONS); /* it has a limit of its own */
	caller->context = session;
	caller->kind = &kind;
	caller->state = CALLER_SERVED;
	on_ready(caller, false);
}
