#include <stdlib.h>

#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/worker/alpn.h"
#include "proxy/worker/caller.h"
#include "proxy/worker/egress.h"
#include "proxy/worker/http2_session.h"
#include "proxy/worker/http2_upstream.h"
#include "proxy/worker/identity.h"
#include "proxy/worker/pool.h"
#include "proxy/worker/room.h"
#include "proxy/worker/tls.h"

#define DIALER_GRACE_MS 1000 /* the dialer's own deadline comes first, and says more */

enum upstream_version
upstream_version(const struct exchange *exchange)
{
	const struct http_head *request = &exchange->request;
	const struct route *route = &exchange->route;

	if (exchange->tunnel)
		return UPSTREAM_HTTP1;
	/* With no handshake in which to ask, only a pod on this node is known to take either. */
	if (!route->tls)
		return route->http2 || request->grpc || (request->http2 && route->replica != 0)
		    ? UPSTREAM_HTTP2
		    : UPSTREAM_HTTP1;
	if (request->upgrade.length > 0 || exchange->http1_only)
		return UPSTREAM_HTTP1;
	return route->kind == ROUTE_OUTSIDE || route->http2 || route->trunk || request->http2
	    ? UPSTREAM_EITHER
	    : UPSTREAM_HTTP1;
}

static void
enter(struct upstream *upstream, enum upstream_state state)
{
	if (state == UPSTREAM_HANDSHAKING)
		upstream->pod->counters->tallies[EGRESS].values[METRIC_HANDSHAKES_OPEN]++;
	if (upstream->state == UPSTREAM_HANDSHAKING)
		upstream->pod->counters->tallies[EGRESS].values[METRIC_HANDSHAKES_OPEN]--;
	upstream->state = state;
	upstream->since = task_now;
}

static void
forget(struct upstream *upstream)
{
	pool_leave(upstream);
	waiter_release_all(&upstream->waiters, upstream_open);
	dial_cancel(&upstream->dial);
	LIST_REMOVE(upstream, entry);
	enter(upstream, UPSTREAM_CLOSED);
}

void
upstream_close(struct upstream *upstream)
{
	struct wire *wire = &upstream->conduit.wire;
	const bool flushed = wire_flushed(wire);

	forget(upstream);
	if (upstream->http2 != NULL)
		http2_session_close(upstream->http2, "the connection to the server was closed");
	if (flushed)
		wire_close(wire);
	else
		wire_break(wire);
}

static void
detach(struct leg *leg, const struct exchange *exchange, bool whole)
{
	struct upstream *upstream = CONTAINER_OF(leg, struct upstream, conduit.leg);
	struct wire *wire = &upstream->conduit.wire;

	if (!whole) {
		forget(upstream);
		if (exchange->raw && exchange->verdict != VERDICT_DENY)
			wire_break(wire);
		else
			wire_abort(wire, wire->handshaking);
	} else if (upstream->conduit.keep_alive && !exchange->raw && !upstream->outdated &&
	    !wire->ended && wire->error == NULL && !wire->write_failed &&
	    buffer_length(&wire->in) == 0) {
		upstream->since = task_now;
		pool_put(upstream);
	} else {
		enter(upstream, UPSTREAM_FLUSHING);
		wire_wake(wire);
	}
}

static void
send_head(struct leg *leg, const struct http_head *head)
{
	conduit_write_request(conduit_of(leg), head, exchange_peer(leg->exchange));
}

static bool
congested(struct leg *leg)
{
	const struct upstream *upstream = CONTAINER_OF(leg, struct upstream, conduit.leg);

	return upstream->state < UPSTREAM_AWAITING || conduit_congested(leg);
}

static void
attach(struct upstream *upstream, struct exchange *exchange, bool reused)
{
	enter(upstream, exchange->tunnel ? UPSTREAM_RELAYING : UPSTREAM_AWAITING);
	upstream->conduit.leg.exchange = exchange;
	upstream->conduit.wire.active = task_now;
	if (exchange->tunnel)
		upstream->conduit.sending = FRAMING_CLOSE;
	exchange->back = &upstream->conduit.leg;
	exchange->reached = upstream->reached;
	exchange_attach(exchange, exchange->back, reused);
}

/* Nothing has been sent yet, so any request may go to another replica. */
static void
give_up(struct upstream *upstream, uint16_t status, const char *step, const char *cause)
{
	struct exchange *exchange = upstream->conduit.leg.exchange;

	if (upstream->state == UPSTREAM_HANDSHAKING)
		caller_tally(exchange->caller)->values[METRIC_HANDSHAKE_FAILURES]++;
	if (exchange->replicas > 0) {
		exchange->back = NULL;
		upstream->conduit.leg.exchange = NULL;
		detach(&upstream->conduit.leg, exchange, false);
		egress_try_next_replica(exchange);
	} else {
		exchange_fail(exchange, status, "%s %s: %s", step,
		    exchange->route.kind == ROUTE_POD ? "the app" : exchange->destination.host,
		    cause);
	}
}

/* Others wait for the server's settings, which say how many streams it takes. */
static void
begin_http2(struct upstream *upstream, struct exchange *exchange)
{
	if (http2_upstream_begin(upstream) != 0) {
		give_up(upstream, 503, "cannot reach", "out of memory");
		return;
	}
	enter(upstream, UPSTREAM_MULTIPLEXING);
	upstream->conduit.leg.exchange = NULL;
	exchange->back = NULL;
	pool_offer(upstream);
	http2_upstream_attach(upstream, exchange, false);
}

/* The connection stands, and so its version is known. */
static void
begin(struct upstream *upstream, struct exchange *exchange)
{
	const enum upstream_version version = upstream_version(exchange);
	const bool http2 =
	    version == UPSTREAM_HTTP2 || alpn_chose_http2(upstream->conduit.wire.tls);

	if (version == UPSTREAM_EITHER)
		pool_note_choice(upstream, http2);
	if (http2) {
		begin_http2(upstream, exchange);
		return;
	}
	pool_withdraw(upstream);
	waiter_release_all(&upstream->waiters, exchange->route.trunk ? NULL : upstream_open);
	if (exchange->route.trunk && pool_give_up_trunk(upstream, exchange) != 0)
		give_up(upstream, 503, "cannot reach", "out of memory");
	else
		attach(upstream, exchange, false);
}

static int
verify_callee(void *owner, X509 *leaf, STACK_OF(X509) * chain)
{
	const struct upstream *upstream = owner;

	return trust_verify_callee(leaf, chain, upstream->conduit.leg.exchange->callee);
}

static void
start_handshake(struct upstream *upstream)
{
	static const struct tls_verifier verifier = { verify_callee };
	struct exchange *exchange = upstream->conduit.leg.exchange;
	const uint32_t id = upstream->pod->endpoint.id;
	struct wire *wire = &upstream->conduit.wire;

	if (!exchange_has_identity(exchange))
		return;
	if (!upstream->outside && !identity_is_usable(id)) {
		enter(upstream, UPSTREAM_UNSIGNED);
		return;
	}
	enter(upstream, UPSTREAM_HANDSHAKING);
	wire->needs_notify = !upstream->outside;
	SSL *tls = upstream->outside
	    ? tls_new_public_client(&exchange->destination)
	    : tls_new_workload_client(id, exchange->callee_host, &verifier, upstream);
	if (tls != NULL && upstream_version(exchange) == UPSTREAM_EITHER)
		alpn_offer_http2(tls, exchange->route.trunk);
	if (wire_start_tls(wire, tls) != 0)
		give_up(upstream, 502, "TLS with", "out of memory");
}

void
upstream_resume_handshake(struct upstream *upstream)
{
	if (upstream->state == UPSTREAM_UNSIGNED && identity_is_usable(upstream->pod->endpoint.id))
		start_handshake(upstream);
}

static void
ask_dialer(struct dial *dial, struct message *message)
{
	const struct upstream *upstream = CONTAINER_OF(dial, struct upstream, dial);
	const struct exchange *exchange = upstream->conduit.leg.exchange;
	const struct route *route = &exchange->route;

	message_start(message, route->kind == ROUTE_POD ? PEER_DIAL_POD : PEER_DIAL);
	message_put_number(message, dial->tag);
	message_put_number(message, upstream->pod->endpoint.id);
	if (route->kind != ROUTE_POD)
		message_put_string(message,
		    upstream->outside ? exchange->destination.host : exchange->callee_host);
	message_put_number(message, route->port);
	if (route->kind != ROUTE_POD)
		message_put_address(message, &route->address);
}

static uint16_t
status_for(enum dial_result result, const struct route *route)
{
	if (result == DIAL_TIMED_OUT)
		return 504;
	if (result == DIAL_BUSY || (result == DIAL_UNRESOLVED && route->kind == ROUTE_WORKLOAD))
		return 503;
	return 502;
}

static bool
is_restrained(const struct upstream *upstream)
{
	return upstream->conduit.wire.meter.direction == EGRESS &&
	    restraint_covers(upstream->pod->rules, BEHAVIOR_NETWORK);
}

static void
on_connected(struct upstream *upstream, struct exchange *exchange)
{
	exchange->reached = upstream->reached;
	/* The dialer may have checked the address under an earlier policy. */
	if (upstream->outdated || is_restrained(upstream))
		egress_review_exchange(exchange);
	if (exchange->over)
		return;
	if (buffer_length(&exchange->preamble) > 0)
		wire_write(&upstream->conduit.wire, buffer_slice(&exchange->preamble));
	if (exchange->route.tls)
		start_handshake(upstream);
	else
		begin(upstream, exchange);
}

static void
on_dialled(struct dial *dial, const struct dial_answer *answer)
{
	struct upstream *upstream = CONTAINER_OF(dial, struct upstream, dial);
	struct exchange *exchange = upstream->conduit.leg.exchange;
	const struct route *route = &exchange->route;

	upstream->reached = answer->address;
	conduct_reach(&exchange->conduct, &answer->address);
	if (answer->result == DIAL_DENIED && route->kind != ROUTE_POD && route->replica == 0)
		egress_deny_address(exchange, answer);
	else if (answer->result != DIAL_DONE)
		give_up(
		    upstream, status_for(answer->result, route), "cannot reach", answer->reason);
	else if (!room_for_pod(answer->fd, share_sockets(upstream->pod->share), false))
		give_up(upstream, 503, "cannot reach", "the worker is out of descriptors");
	else if (wire_open(&upstream->conduit.wire, answer->fd, route->kind == ROUTE_POD) != 0)
		give_up(upstream, 503, "cannot reach", "out of memory");
	else
		on_connected(upstream, exchange);
}

/* Returns whether there may be more to do with the input. */
static bool
read_response(struct upstream *upstream, struct exchange *exchange)
{
	struct conduit *conduit = &upstream->conduit;
	struct wire *wire = &conduit->wire;
	struct http_head head = conduit_blank_head();
	struct slice input = buffer_slice(&wire->in);
	struct http1_fault fault;

	if (!exchange_wants(exchange, &conduit->leg))
		return false;
	const int32_t length = http1_head_length(input, &conduit->scanned, &fault);
	if (length == 0) {
		exchange->replayable &= input.length == 0;
		if (wire->ended || wire->error != NULL)
			exchange_retry(
			    exchange, wire->error ? wire->error : "it closed the connection");
		return false;
	}
	input.length = length > 0 ? (size_t)length : 0;
	if (length < 0 ||
	    http1_parse_response(
	        input, slice_equal(exchange->request.method, SLICE("HEAD")), &head, &fault) != 0) {
		exchange_fail(exchange, 502, "bad response from the server: %s", fault.reason);
		return false;
	}
	if (head.status >= 200 || head.status == 101) {
		upstream->state = UPSTREAM_RELAYING;
		upstream->ends_by_close = head.framing == FRAMING_CLOSE;
		conduit->keep_alive = head.keep_alive;
		http1_body_start(&conduit->body, &head);
	}
	if (head.status == 101)
		conduit->sending = FRAMING_CLOSE;
	exchange_respond(exchange, &head);
	buffer_consume(&wire->in, input.length);
	return !exchange->over;
}

static void
relay(struct upstream *upstream, struct exchange *exchange)
{
	struct conduit *conduit = &upstream->conduit;
	const struct wire *wire = &conduit->wire;
	const char *broken = NULL;
	struct http1_fault fault;

	if (!exchange->response_ended) {
		if (exchange->raw || upstream->ends_by_close)
			broken = conduit_read_raw(conduit);
		else if (conduit_read_body(conduit, &fault) == HTTP1_FAULT)
			broken = wire->error != NULL ? wire->error : fault.reason;
	}
	if (exchange->over)
		return;
	if (broken != NULL) {
		exchange_fail(exchange, 502, "the server's response broke off: %s", broken);
	} else if (exchange->response_ended &&
	    (wire->write_failed || wire->error != NULL || (!exchange->raw && wire->ended))) {
		exchange_abort(exchange, "the server went away");
	}
}

static void
multiplex(struct upstream *upstream)
{
	struct http2_session *session = upstream->http2;

	http2_session_run(session);
	if (upstream->state == UPSTREAM_CLOSED)
		return;
	const bool usable = http2_upstream_is_usable(upstream);
	if (session->greeted || session->ended != NULL)
		waiter_release_all(&upstream->waiters, usable ? NULL : upstream_open);
	if (session->stream_count > 0)
		return;
	if (!usable) {
		upstream_close(upstream);
	} else if (upstream->state != UPSTREAM_IDLE && session->greeted) {
		upstream->since = task_now;
		pool_put(upstream);
	}
}

static void
on_ready(struct wire *wire)
{
	struct upstream *upstream = CONTAINER_OF(wire, struct upstream, conduit.wire);
	struct exchange *exchange = upstream->conduit.leg.exchange;
	const bool spoke = buffer_length(&wire->in) > 0 || wire->ended || wire->error != NULL;

	if (upstream->http2 != NULL) {
		multiplex(upstream);
		return;
	}
	conduit_check_room(&upstream->conduit);
	if (upstream->state == UPSTREAM_UNSIGNED && spoke)
		give_up(upstream, 502, "TLS with", "closed before the handshake");
	else if (upstream->state == UPSTREAM_HANDSHAKING && !wire->handshaking)
		begin(upstream, exchange);
	else if (upstream->state == UPSTREAM_HANDSHAKING && wire->error != NULL)
		give_up(upstream, 502, "TLS with", wire->error);
	while (upstream->state == UPSTREAM_AWAITING && read_response(upstream, exchange))
		continue;
	if (upstream->state == UPSTREAM_RELAYING)
		relay(upstream, exchange);
	else if (exchange == NULL &&
	    (upstream->state == UPSTREAM_IDLE ? spoke : wire_flushed(wire)))
		upstream_close(upstream);
}

static void
on_release(struct wire *wire)
{
	struct upstream *upstream = CONTAINER_OF(wire, struct upstream, conduit.wire);

	http2_session_free(upstream->http2);
	free(upstream);
}

void
upstream_open(struct exchange *exchange)
{
	static const struct wire_ops wire_ops = { on_ready, on_release };
	static const struct dial_ops dial_ops = { ask_dialer, on_dialled };
	static const struct leg_ops leg_ops = { send_head, conduit_send_data, conduit_send_end,
		congested, conduit_resume, conduit_last_active, detach };
	struct upstream *upstream = calloc(1, sizeof(*upstream));

	if (upstream == NULL) {
		exchange_fail(exchange, 503, "out of memory");
		return;
	}
	wire_init(&upstream->conduit.wire, &wire_ops);
	upstream->conduit.leg = (struct leg){ &leg_ops, exchange };
	upstream->pod = exchange->caller->pod;
	meter_open(
	    &upstream->conduit.wire.meter, upstream->pod->share, exchange->caller->direction);
	upstream->outside = exchange->route.kind == ROUTE_OUTSIDE;
	upstream->since = task_now;
	TAILQ_INIT(&upstream->waiters);
	LIST_INSERT_HEAD(&upstream->pod->upstreams, upstream, entry);
	exchange->back = &upstream->conduit.leg;
	exchange->reached = (struct address){ 0 };
	if ((!exchange->tunnel && pool_join(upstream, exchange) != 0) ||
	    dial_start(&upstream->dial, &dial_ops) != 0)
		exchange_fail(exchange, 503, "too many calls are waiting to connect");
}

bool
upstream_reuse(struct exchange *exchange)
{
	struct upstream *upstream;

	while ((upstream = pool_take(exchange)) != NULL) {
		const bool standing = upstream->http2 != NULL
		    ? upstream->http2->greeted
		    : upstream->state == UPSTREAM_AWAITING;
		const bool idle = upstream->http2 == NULL || upstream->http2->stream_count == 0;

		/* A request that cannot be sent twice is worth a last look at the connection. */
		if (standing && idle && !exchange->repeatable &&
		    !wire_is_quiet(&upstream->conduit.wire)) {
			upstream_close(upstream);
			continue;
		}
		if (!standing)
			waiter_add(&upstream->waiters, exchange, 0, exchange_forward);
		else if (upstream->http2 != NULL)
			http2_upstream_attach(upstream, exchange, true);
		else
			attach(upstream, exchange, true);
		return true;
	}
	return false;
}

/* What its address was checked against may have changed: the next call starts afresh. */
void
upstream_review(struct upstream *upstream)
{
	upstream->outdated = upstream->outdated || upstream->outside || is_restrained(upstream);
	if (upstream->outdated && upstream->state == UPSTREAM_IDLE)
		upstream_close(upstream);
}

void
upstream_tick(struct upstream *upstream)
{
	const struct config_timeouts *limits = &view.ruleset->config.timeouts;
	const uint64_t waited = task_now - upstream->since;
	const enum upstream_state state = upstream->state;

	if (state == UPSTREAM_DIALLING && waited >= limits->connect + DIALER_GRACE_MS)
		give_up(upstream, 504, "cannot reach", "the dialer did not answer");
	else if (state == UPSTREAM_UNSIGNED && waited >= limits->handshake)
		give_up(upstream, 503, "TLS with", "the keeper has given this pod no certificate");
	else if (state == UPSTREAM_HANDSHAKING && waited >= limits->handshake)
		give_up(upstream, 504, "TLS with", "the handshake timed out");
	/* At half the time, we close before another supervisor does, and lose no race with it. */
	else if ((state == UPSTREAM_IDLE && (child.retiring || waited >= limits->keepalive / 2)) ||
	    (state == UPSTREAM_FLUSHING &&
	        task_now - upstream->conduit.wire.active >= limits->idle))
		upstream_close(upstream);
	else if (state == UPSTREAM_RELAYING)
		wire_probe(&upstream->conduit.wire);
	else if (state == UPSTREAM_MULTIPLEXING)
		http2_upstream_tick(upstream);
}
