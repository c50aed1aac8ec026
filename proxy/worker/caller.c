#include <stdlib.h>
#include <unistd.h>

#include "conf/http/syntax.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/protocol/http2.h"
#include "proxy/protocol/socks.h"
#include "proxy/worker/alpn.h"
#include "proxy/worker/caller.h"
#include "proxy/worker/egress.h"
#include "proxy/worker/http2_caller.h"
#include "proxy/worker/room.h"
#include "proxy/worker/worker.h"

#define DRAINING_KEEPALIVE_MS 250 /* time for a request that is already on its way */
#define HELLO_SHARE 10 /* of timeouts.handshake, for a ClientHello while turns are scarce */
/* A close could cross a request, so a caller that is still at work is told in a response. */
#define RETIRING_KEEPALIVE_MS 10000

enum ending {
	ENDING_ORDERLY,
	ENDING_BROKEN, /* a failure, told after all that came before it */
	ENDING_ABRUPT,
};

static void
enter(struct caller *caller, enum caller_state state)
{
	caller->state = state;
	caller->since = task_now;
	caller->head_begun = false;
}

void
caller_count_handshake(struct caller *caller, bool open)
{
	uint64_t *gauge = &caller_tally(caller)->values[METRIC_HANDSHAKES_OPEN];

	*gauge = *gauge + open - caller->counted_handshake;
	caller->counted_handshake = open;
}

static void
close_now(struct caller *caller, enum ending ending)
{
	if (caller->state == CALLER_CLOSED)
		return;
	caller->state = CALLER_CLOSED;
	caller_count_handshake(caller, false);
	caller_tally(caller)->values[METRIC_CONNECTIONS_OPEN]--;
	if (caller->direction == INGRESS)
		dial_cancel(&caller->arrival->identify);
	if (caller->kind->closed != NULL)
		caller->kind->closed(caller);
	LIST_REMOVE(caller, entry);
	if (ending == ENDING_ORDERLY)
		wire_close(&caller->conduit.wire);
	else if (ending == ENDING_BROKEN)
		wire_break(&caller->conduit.wire);
	else
		wire_abort(&caller->conduit.wire, true);
}

void
caller_finish(struct caller *caller)
{
	if (caller->http2 != NULL)
		http2_caller_close(caller, "the connection was closed");
	enter(caller, CALLER_FLUSHING);
	wire_wake(&caller->conduit.wire);
}

void
caller_abort(struct caller *caller, const char *cause)
{
	const bool between_requests = wire_flushed(&caller->conduit.wire) &&
	    (caller->state == CALLER_WAITING ||
	        (caller->state == CALLER_MULTIPLEXING && !http2_caller_has_streams(caller)));

	if (caller->http2 != NULL)
		http2_caller_close(caller, cause);
	if (caller->conduit.leg.exchange != NULL)
		exchange_abort(caller->conduit.leg.exchange, cause);
	close_now(caller, between_requests ? ENDING_ORDERLY : ENDING_BROKEN);
}

static uint8_t
socks_reply_for(uint16_t status)
{
	if (status == 200)
		return SOCKS_SUCCEEDED;
	if (status == 403)
		return SOCKS_DENIED;
	if (status == 502)
		return SOCKS_REFUSED;
	return status == 503 || status == 504 ? SOCKS_HOST_UNREACHABLE : SOCKS_FAILED;
}

static void
send_tunnel_verdict(struct caller *caller, uint16_t status)
{
	struct conduit *conduit = &caller->conduit;

	conduit->keep_alive = status == 200;
	conduit->sending = status == 200 ? FRAMING_CLOSE : FRAMING_NONE;
	if (caller->speaks == SPEAKS_HTTP)
		wire_write(&conduit->wire, SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
	else if (caller->speaks == SPEAKS_SOCKS)
		egress_send_socks_reply(caller, socks_reply_for(status));
}

static void
send_head(struct leg *leg, const struct http_head *head)
{
	struct caller *caller = CONTAINER_OF(leg, struct caller, conduit.leg);
	struct conduit *conduit = &caller->conduit;
	struct exchange *exchange = leg->exchange;
	struct http_head *request = &exchange->request;

	if (exchange->tunnel && (head->status == 200 || caller->speaks != SPEAKS_HTTP)) {
		send_tunnel_verdict(caller, head->status);
		return;
	}
	if (head->status < 200 && request->minor == 0)
		return;
	if (head->status == 100)
		request->expects_continue = false;
	/* A caller that was never told to continue may send its body or not: nobody can tell. */
	if (head->status >= 200 && !exchange->request_ended && request->framing != FRAMING_NONE &&
	    (!head->keep_alive || (request->expects_continue && exchange->request_bytes == 0)))
		conduit->keep_alive = false;
	if (head->status == 408 && !exchange->request_ended)
		conduit->keep_alive = false;
	if (exchange->tunnel || child.retiring ||
	    (caller->direction == INGRESS && caller->pod->draining_since != 0))
		conduit->keep_alive = false;
	conduit_write_response(conduit, head, request->minor);
	if (exchange->raw)
		conduit->sending = FRAMING_CLOSE;
}

static void
detach(struct leg *leg, const struct exchange *exchange, bool whole)
{
	struct caller *caller = CONTAINER_OF(leg, struct caller, conduit.leg);
	struct conduit *conduit = &caller->conduit;
	const bool framed =
	    conduit->sending == FRAMING_LENGTH || conduit->sending == FRAMING_CHUNKED;

	if (!whole && !(framed && exchange->response_started)) {
		close_now(
		    caller, exchange->verdict == VERDICT_DENY ? ENDING_ABRUPT : ENDING_BROKEN);
	} else if (!whole || !conduit->keep_alive || exchange->raw) {
		caller_finish(caller);
	} else {
		enter(caller, exchange->request_ended ? CALLER_WAITING : CALLER_DISCARDING);
		caller->speaks = SPEAKS_HTTP;
		if (caller->state == CALLER_DISCARDING || buffer_length(&conduit->wire.in) > 0 ||
		    conduit->wire.ended || conduit->wire.error != NULL)
			wire_wake(&conduit->wire);
	}
}

static struct exchange *
begin_exchange(struct caller *caller, const struct http_head *head, struct slice bytes)
{
	struct exchange *exchange = exchange_new(caller, &caller->conduit.leg, head, bytes);

	if (exchange == NULL) {
		close_now(caller, ENDING_ABRUPT);
		return NULL;
	}
	enter(caller, CALLER_EXCHANGING);
	caller->conduit.sending = FRAMING_NONE;
	return exchange;
}

struct exchange *
caller_begin_tunnel(struct caller *caller, enum caller_speech speaks)
{
	caller->speaks = speaks;
	return begin_exchange(caller, NULL, SLICE(""));
}

void
caller_turn_away(struct caller *caller, const char *rule, const char *reason)
{
	struct exchange *exchange = caller_begin_tunnel(caller, SPEAKS_NOTHING);

	if (exchange == NULL)
		return;
	exchange_set_verdict(exchange, VERDICT_DENY, rule, reason);
	exchange_deny(exchange, NULL);
}

static void
refuse_request(struct caller *caller, uint16_t status, const char *reason)
{
	struct exchange *exchange = caller_begin_tunnel(caller, SPEAKS_HTTP);

	if (exchange != NULL)
		exchange_refuse(exchange, status, reason);
}

/* Inside these, requests would pass with no decision on each. */
static bool
upgrade_hides_requests(struct slice protocols)
{
	static const char *const hiding[] = { "h2", "http/", "tls" };

	for (size_t start = 0; start < protocols.length; start++) {
		const struct slice rest = slice_after(protocols, start);

		if (start > 0 && strchr(", \t", protocols.data[start - 1]) == NULL)
			continue;
		for (size_t i = 0; i < COUNT(hiding); i++) {
			const struct slice name = slice_of(hiding[i]);

			if (rest.length >= name.length &&
			    slice_equal_folded((struct slice){ rest.data, name.length }, name))
				return true;
		}
	}
	return false;
}

static void
start_request(struct caller *caller, struct http_head *head, struct slice bytes)
{
	struct conduit *conduit = &caller->conduit;

	if (head->minor == 0 || upgrade_hides_requests(head->upgrade))
		head->upgrade = SLICE("");
	struct exchange *exchange = begin_exchange(caller, head, bytes);
	if (exchange == NULL)
		return;
	buffer_consume(&conduit->wire.in, bytes.length);
	conduit->keep_alive = head->keep_alive;
	http1_body_start(&conduit->body, head);
	exchange->request_ended = !exchange->tunnel && head->framing == FRAMING_NONE;
	caller->kind->start(exchange);
}

static void
begin_http2(struct caller *caller)
{
	caller->conduit.keep_alive = false;
	caller->conduit.sending = FRAMING_NONE;
	if (http2_caller_begin(caller) == 0)
		enter(caller, CALLER_MULTIPLEXING);
	else
		close_now(caller, ENDING_ABRUPT);
}

static void
read_request(struct caller *caller)
{
	struct wire *wire = &caller->conduit.wire;
	struct http_head head = conduit_blank_head();
	struct slice input = buffer_slice(&wire->in);
	struct http1_fault fault;

	/* A caller that reads no answers gets no more of them queued. */
	if (wire_congested(wire) || (caller->within != NULL && egress_intercept(caller)))
		return;
	if (syntax_starts_with(input, HTTP2_PREFACE_START)) {
		begin_http2(caller);
		return;
	}
	const int32_t length = http1_head_length(input, &caller->conduit.scanned, &fault);
	if (length == 0 && (wire->ended || wire->error != NULL)) {
		caller_finish(caller);
	} else if (length == 0) {
		/* Some clients follow a body with an empty line, which begins nothing. */
		const bool begun = input.length > 0 && !slice_equal(input, SLICE("\r\n"));

		if (begun && !caller->head_begun)
			caller->since = task_now;
		caller->head_begun = begun;
	} else {
		input.length = length > 0 ? (size_t)length : 0;
		if (length < 0 || http1_parse_request(input, &head, &fault) != 0)
			refuse_request(caller, fault.status, fault.reason);
		else
			start_request(caller, &head, input);
	}
}

static void
feed_exchange(struct caller *caller, struct exchange *exchange)
{
	struct conduit *conduit = &caller->conduit;
	const char *broken = conduit->wire.error;
	struct http1_fault fault;

	if (exchange->raw && !exchange->request_ended && exchange->response_started) {
		if (exchange->unheard && !egress_check_opening(exchange))
			return;
		broken = conduit_read_raw(conduit);
	} else if (!exchange->raw && !exchange->request_ended && broken == NULL &&
	    conduit_read_body(conduit, &fault) == HTTP1_FAULT) {
		conduit->keep_alive = false;
		if (exchange->response_started)
			exchange_abort(exchange, fault.reason);
		else
			exchange_fail(exchange, fault.status, "%s", fault.reason);
	}
	/* What a tunnel's caller sent before it went is still to be read and passed on. */
	if (conduit->wire.write_failed && (!exchange->raw || exchange->request_ended))
		broken = "gone";
	if (broken != NULL && !exchange->over)
		caller_abort(caller, "the caller went away");
}

static void
discard_body(struct caller *caller)
{
	struct http1_fault fault;
	const enum http1_step step = conduit_read_body(&caller->conduit, &fault);

	if (step == HTTP1_END)
		caller_await_requests(caller);
	else if (step == HTTP1_FAULT)
		caller_finish(caller);
}

static void
flush_last_output(struct caller *caller)
{
	struct wire *wire = &caller->conduit.wire;
	/* The relay takes a close for an abort, even if it has yet to read as far as the end. */
	const bool end_unread = wire->to_pod && caller->conduit.sending == FRAMING_CLOSE &&
	    !wire->ended && wire->error == NULL;

	/* The caller may read nothing until it has sent everything. */
	buffer_free(&wire->in);
	if (wire_flushed(wire) && !end_unread)
		close_now(caller, ENDING_ORDERLY);
}

/* With no stream open, it is judged as a connection between two requests is. */
static void
review_connection(struct caller *caller)
{
	const bool idle = caller->state == CALLER_MULTIPLEXING && !http2_caller_has_streams(caller);

	caller->review_due = caller->state == CALLER_MULTIPLEXING && !idle;
	if (idle)
		caller->state = CALLER_WAITING;
	caller->kind->review(caller);
	if (idle && caller->state == CALLER_WAITING)
		caller->state = CALLER_MULTIPLEXING;
}

static void
multiplex(struct caller *caller)
{
	if (caller->conduit.wire.write_failed)
		caller_abort(caller, "the caller went away");
	else
		http2_caller_run(caller);
	if (caller->state == CALLER_MULTIPLEXING && caller->review_due &&
	    !http2_caller_has_streams(caller))
		review_connection(caller);
}

static void
on_ready(struct wire *wire)
{
	struct caller *caller = CONTAINER_OF(wire, struct caller, conduit.wire);

	conduit_check_room(&caller->conduit);
	if (wire->write_failed && caller->state != CALLER_EXCHANGING &&
	    caller->state != CALLER_MULTIPLEXING) {
		close_now(caller, ENDING_ABRUPT);
		return;
	}
	switch (caller->state) {
	case CALLER_OPENING:
	case CALLER_SERVED:
		caller->kind->open(caller, false);
		break;
	case CALLER_WAITING:
		read_request(caller);
		break;
	case CALLER_EXCHANGING:
		feed_exchange(caller, caller->conduit.leg.exchange);
		break;
	case CALLER_MULTIPLEXING:
		multiplex(caller);
		break;
	case CALLER_DISCARDING:
		discard_body(caller);
		break;
	case CALLER_FLUSHING:
		flush_last_output(caller);
		break;
	case CALLER_CLOSED:
		break;
	}
}

static void
on_release(struct wire *wire)
{
	struct caller *caller = CONTAINER_OF(wire, struct caller, conduit.wire);

	if (caller->http2 != NULL)
		http2_caller_free(caller);
	if (caller->direction == INGRESS)
		peer_free(&caller->arrival->peer);
	free(caller->within);
	free(caller->alpn);
	free(caller);
}

bool
caller_fits(struct caller *caller)
{
	if (meter_take(&caller->conduit.wire.meter, USE_CONNECTIONS))
		return true;
	caller_tally(caller)->values[METRIC_CAPPED]++;
	/* Telling it costs a line in the log and a lingering socket, so a flood is not told. */
	if (!share_may_explain(caller->pod->share))
		close_now(caller, ENDING_ABRUPT);
	else if (caller->direction == EGRESS)
		refuse_request(caller, 503, CALLER_CAPPED);
	else
		caller_turn_away(caller, "", CALLER_CAPPED);
	return false;
}

struct caller *
caller_new(struct pod *pod, enum direction direction, const struct caller_kind *kind, int fd)
{
	static const struct wire_ops wire_ops = { on_ready, on_release };
	static const struct leg_ops leg_ops = { send_head, conduit_send_data, conduit_send_end,
		conduit_congested, conduit_resume, conduit_last_active, detach };
	if (!room_for_pod(fd, share_sockets(pod->share), true))
		return NULL;
	struct caller *caller =
	    calloc(1, sizeof(*caller) + (direction == INGRESS ? sizeof(struct arrival) : 0));

	if (caller == NULL) {
		close(fd);
		return NULL;
	}
	wire_init(&caller->conduit.wire, &wire_ops);
	if (wire_open(&caller->conduit.wire, fd, direction == EGRESS) != 0) {
		free(caller);
		return NULL;
	}
	caller->conduit.leg.ops = &leg_ops;
	caller->kind = kind;
	caller->pod = pod;
	caller->direction = direction;
	enter(caller, CALLER_OPENING);
	LIST_INSERT_HEAD(&pod->callers, caller, entry);
	caller_tally(caller)->values[METRIC_CONNECTIONS]++;
	caller_tally(caller)->values[METRIC_CONNECTIONS_OPEN]++;
	worker_keep_ticking();
	meter_open(&caller->conduit.wire.meter, pod->share, direction);
	return caller;
}

void
caller_await_requests(struct caller *caller)
{
	enter(caller, CALLER_WAITING);
	wire_wake(&caller->conduit.wire);
	if (alpn_chose_http2(caller->conduit.wire.tls))
		begin_http2(caller);
}

void
caller_visit_exchanges(const struct caller *caller, void (*visit)(struct exchange *exchange))
{
	if (caller->http2 != NULL)
		http2_caller_visit(caller, visit);
	else if (caller->conduit.leg.exchange != NULL)
		visit(caller->conduit.leg.exchange);
}

void
caller_review(struct caller *caller)
{
	review_connection(caller);
	caller_visit_exchanges(caller, caller->kind->review_exchange);
}

bool
caller_is_busy(const struct caller *caller)
{
	return caller->state == CALLER_EXCHANGING || caller->state == CALLER_FLUSHING ||
	    buffer_length(&caller->conduit.wire.out) > 0 ||
	    (caller->http2 != NULL && http2_caller_has_streams(caller));
}

static void
tick_waiting(struct caller *caller, const struct config_timeouts *limits, bool draining)
{
	struct wire *wire = &caller->conduit.wire;
	const uint64_t quiet = task_now - wire->active;

	if (!wire_flushed(wire)) {
		if (quiet >= limits->idle)
			close_now(caller, ENDING_ABRUPT);
	} else if (caller->head_begun) {
		if (task_now - caller->since >= limits->request_head)
			refuse_request(caller, 408, "the request's head did not arrive in time");
	} else if (quiet >= (draining ? DRAINING_KEEPALIVE_MS : limits->keepalive) ||
	    (child.retiring && quiet >= RETIRING_KEEPALIVE_MS)) {
		close_now(caller, ENDING_ORDERLY);
	}
}

void
caller_tick(struct caller *caller)
{
	const struct config_timeouts *limits = &view.ruleset->config.timeouts;
	const bool draining = caller->direction == INGRESS && caller->pod->draining_since != 0;
	struct wire *wire = &caller->conduit.wire;

	if (draining && task_now - caller->pod->draining_since >= limits->drain) {
		caller_abort(caller, "the pod's drain timed out");
	} else if (caller->state == CALLER_WAITING) {
		tick_waiting(caller, limits, draining);
	} else if (caller->state == CALLER_EXCHANGING) {
		wire_probe(wire);
		exchange_tick(caller->conduit.leg.exchange);
	} else if (caller->state == CALLER_MULTIPLEXING) {
		http2_caller_tick(caller);
	} else if (caller->state == CALLER_OPENING) {
		if (task_now - caller->since >= limits->handshake)
			caller->kind->open(caller, true);
		else if (caller->direction == INGRESS &&
		    task_now - caller->since >= limits->handshake / HELLO_SHARE)
			wire_hurry_hello(wire);
	} else if (caller->state == CALLER_SERVED) {
		caller->kind->tick(caller);
	} else if (caller->state == CALLER_DISCARDING) {
		if (task_now - caller->since >= limits->request_head)
			caller_finish(caller);
	} else if (task_now - wire->active >= limits->idle) {
		close_now(caller, ENDING_ABRUPT);
	}
}
