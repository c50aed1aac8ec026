#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/child/child.h"
#include "proxy/worker/errand.h"
#include "proxy/worker/flow.h"

#define READS_PER_TURN 32
/* Bytes that may wait for sockets, with their bookkeeping. */
#define HELD_PER_FLOW 262144
#define HELD_PER_POD 2097152

struct held {
	STAILQ_ENTRY(held) entry;
	size_t length;
	char data[];
};

struct flow {
	struct errand errand;
	LIST_ENTRY(flow) entry;
	struct event *readable; /* NULL until it has its socket */
	STAILQ_HEAD(, held) queue;
	size_t held;
	uint64_t active; /* when a datagram last passed */
	bool listed;     /* under its id; if not, the relay has closed it */
	bool outdated;   /* the policy changed while it was being dialled */
};

static void
tell_closed(const struct session *session, uint32_t id, enum datagram_result result)
{
	session_send(session,
	    &(struct datagram){ .type = DATAGRAM_CLOSE, .result = (uint8_t)result, .id = id });
}

static void
free_queue(struct flow *flow)
{
	const struct session *session = flow->errand.session;

	for (struct held *held = STAILQ_FIRST(&flow->queue), *next; held != NULL; held = next) {
		next = STAILQ_NEXT(held, entry);
		free(held);
	}
	STAILQ_INIT(&flow->queue);
	/* The channel may be waiting only for this, to close. */
	if (flow->held > 0)
		wire_wake(&session->caller->conduit.wire);
	session->pod->datagrams.held -= flow->held;
	flow->held = 0;
}

static void
release(struct flow *flow)
{
	struct session *session = flow->errand.session;

	errand_cancel(&flow->errand);
	free_queue(flow);
	if (flow->readable != NULL) {
		const int fd = event_get_fd(flow->readable);

		event_free(flow->readable);
		close(fd);
	}
	if (flow->listed)
		hash_remove(&session->flows, &flow->errand.id, sizeof(flow->errand.id));
	LIST_REMOVE(flow, entry);
	share_give(session->pod->share, USE_FLOWS);
	free(flow);
}

/* Its end has been recorded. */
static void
dismiss(struct flow *flow, enum datagram_result result)
{
	if (flow->listed)
		tell_closed(flow->errand.session, flow->errand.id, result);
	release(flow);
}

static void
end(struct flow *flow, enum datagram_result result, const char *error)
{
	errand_end(&flow->errand, error);
	dismiss(flow, result);
}

/* Returns whether the flow stands. Errors come from ICMP, and some speak of one datagram only. */
static bool
survive(struct flow *flow, int error)
{
	if (error == EAGAIN || error == ENOBUFS || error == ENOMEM || error == EMSGSIZE)
		return true;
	caller_tally(flow->errand.session->caller)->values[METRIC_UPSTREAM_FAILURES]++;
	end(flow, DATAGRAM_UNREACHABLE, strerrordesc_np(error));
	return false;
}

/* Returns whether the flow stands. */
static bool
hear(struct flow *flow, struct slice datagram)
{
	struct errand *errand = &flow->errand;
	const struct pod *pod = errand->session->pod;

	if (!conduct_hear_datagram(pod, &errand->conduct, datagram))
		return true;
	if (errand_restrain(errand, NULL)) {
		dismiss(flow, DATAGRAM_DENIED);
		return false;
	}
	conduct_tell(pod, &errand->conduct);
	return true;
}

/* Returns whether the flow stands. */
static bool
transmit(struct flow *flow, struct slice datagram)
{
	if (!hear(flow, datagram))
		return false;
	flow->active = task_now;
	if (send(event_get_fd(flow->readable), datagram.data, datagram.length, 0) < 0) {
		flow->errand.dropped++;
		return survive(flow, errno);
	}
	flow->errand.bytes_out += datagram.length;
	return true;
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	static char bytes[DATAGRAM_PAYLOAD_MAX];
	struct flow *flow = argument;

	task_update_clock();
	for (int i = 0; i < READS_PER_TURN; i++) {
		const ssize_t count = recv(fd, bytes, sizeof(bytes), 0);

		if (count < 0) {
			survive(flow, errno);
			return;
		}
		const struct datagram frame = { .type = DATAGRAM_DATA,
			.id = flow->errand.id,
			.payload = { bytes, (size_t)count } };

		flow->active = task_now;
		if (share_afford(flow->errand.session->pod->share, frame.payload.length) &&
		    session_send(flow->errand.session, &frame))
			flow->errand.bytes_in += frame.payload.length;
		else
			flow->errand.dropped++;
	}
}

static void
ask_dialer(struct dial *dial, struct message *message)
{
	const struct errand *errand = CONTAINER_OF(dial, struct errand, dial);

	message_start(message, PEER_DIAL_UDP);
	message_put_number(message, dial->tag);
	message_put_number(message, errand->session->pod->endpoint.id);
	message_put_string(message, errand->destination.host);
	message_put_number(message, errand->destination.port);
}

static void
on_connected(struct flow *flow)
{
	const struct held *held;

	if ((flow->outdated || flow->errand.session->pod->rules != NULL) &&
	    !errand_review(&flow->errand)) {
		dismiss(flow, DATAGRAM_DENIED);
		return;
	}
	conduct_reach(&flow->errand.conduct, &flow->errand.reached);
	conduct_tell(flow->errand.session->pod, &flow->errand.conduct);
	flow->active = task_now;
	STAILQ_FOREACH (held, &flow->queue, entry) {
		if (!transmit(flow, (struct slice){ held->data, held->length }))
			return;
	}
	free_queue(flow);
	if (!flow->listed)
		end(flow, DATAGRAM_DONE, NULL);
}

static void
on_dialled(struct dial *dial, const struct dial_answer *answer)
{
	struct flow *flow = CONTAINER_OF(dial, struct flow, errand.dial);

	if (answer->result != DIAL_DONE) {
		dismiss(flow, errand_fail(&flow->errand, answer));
		return;
	}
	flow->errand.reached = answer->address;
	flow->readable = event_new(child.base, answer->fd, EV_READ | EV_PERSIST, on_readable, flow);
	if (flow->readable == NULL)
		close(answer->fd);
	if (flow->readable == NULL || event_add(flow->readable, NULL) != 0)
		end(flow, DATAGRAM_DROPPED, "out of memory");
	else
		on_connected(flow);
}

void
flow_open(struct session *session, const struct datagram *frame)
{
	static const struct dial_ops dial_ops = { ask_dialer, on_dialled };
	struct errand errand;

	flow_close(session, frame->id);
	if (!errand_begin(&errand, session, frame)) {
		tell_closed(session, frame->id, DATAGRAM_DENIED);
		return;
	}
	if (!share_take(session->pod->share, USE_FLOWS)) {
		errand_deny(&errand, "", "the pod has too many UDP flows open",
		    "raise limits.udp_flows, or lower timeouts.udp_idle");
		tell_closed(session, frame->id, DATAGRAM_DROPPED);
		return;
	}
	struct flow *flow = calloc(1, sizeof(*flow));
	if (flow == NULL || hash_put(&session->flows, &frame->id, sizeof(frame->id), flow) != 0) {
		free(flow);
		share_give(session->pod->share, USE_FLOWS);
		errand_end(&errand, "out of memory");
		tell_closed(session, frame->id, DATAGRAM_DROPPED);
		return;
	}
	errand_move(&flow->errand, &errand);
	flow->listed = true;
	STAILQ_INIT(&flow->queue);
	LIST_INSERT_HEAD(&session->all_flows, flow, entry);
	if (errand_dial(&flow->errand, &dial_ops) != 0)
		end(flow, DATAGRAM_DROPPED, "too many calls are waiting to connect");
}

static void
hold(struct flow *flow, struct slice datagram)
{
	struct pod_datagrams *shared = &flow->errand.session->pod->datagrams;
	const size_t size = sizeof(struct held) + datagram.length;
	const bool fits = flow->held + size <= HELD_PER_FLOW && shared->held + size <= HELD_PER_POD;
	struct held *held = fits ? malloc(size) : NULL;

	if (held == NULL) {
		flow->errand.dropped++;
		return;
	}
	held->length = datagram.length;
	memcpy(held->data, datagram.data, datagram.length);
	STAILQ_INSERT_TAIL(&flow->queue, held, entry);
	flow->held += size;
	shared->held += size;
}

void
flow_send(const struct session *session, const struct datagram *frame)
{
	struct flow *flow = hash_get(&session->flows, &frame->id, sizeof(frame->id));

	if (flow != NULL && flow->readable != NULL)
		transmit(flow, frame->payload);
	else if (flow != NULL)
		hold(flow, frame->payload);
}

void
flow_close(struct session *session, uint32_t id)
{
	struct flow *flow = hash_remove(&session->flows, &id, sizeof(id));

	if (flow == NULL)
		return;
	flow->listed = false;
	/* One that is being dialled goes on counting, or opening and closing would be free. */
	if (flow->readable != NULL)
		end(flow, DATAGRAM_DONE, NULL);
}

bool
flow_any_held(const struct session *session)
{
	const struct flow *flow;

	LIST_FOREACH (flow, &session->all_flows, entry) {
		if (flow->held > 0)
			return true;
	}
	return false;
}

/* The visitor may end the flow that it is given. */
static void
visit_flows(const struct session *session, void (*visit)(struct flow *flow))
{
	for (struct flow *flow = LIST_FIRST(&session->all_flows), *next; flow; flow = next) {
		next = LIST_NEXT(flow, entry);
		visit(flow);
	}
}

static void
review(struct flow *flow)
{
	flow->outdated = true;
	if (!errand_review(&flow->errand))
		dismiss(flow, DATAGRAM_DENIED);
}

void
flow_review(const struct session *session)
{
	visit_flows(session, review);
}

static void
tick(struct flow *flow)
{
	if (flow->readable == NULL && errand_is_overdue(&flow->errand))
		end(flow, DATAGRAM_DROPPED, "the dialer did not answer");
	else if (flow->readable != NULL &&
	    task_now - flow->active >= view.ruleset->config.timeouts.udp_idle)
		end(flow, DATAGRAM_DONE, NULL);
	else
		errand_tick(&flow->errand);
}

void
flow_tick(const struct session *session)
{
	visit_flows(session, tick);
}

static void
abandon(struct flow *flow)
{
	errand_end(
	    &flow->errand, flow->held > 0 ? "the pod went before the flow had a socket" : NULL);
	release(flow);
}

void
flow_end_all(struct session *session)
{
	visit_flows(session, abandon);
	hash_free(&session->flows, NULL);
}
