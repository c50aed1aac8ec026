#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "privsep/slice.h"
#include "proxy/protocol/grpc.h"
#include "proxy/worker/agent.h"
#include "proxy/worker/answer.h"
#include "proxy/worker/audit.h"
#include "proxy/worker/caller.h"
#include "proxy/worker/credential.h"
#include "proxy/worker/egress.h"
#include "proxy/worker/identity.h"
#include "proxy/worker/pool.h"

#define REPLAY_MAX 65536 /* a longer body is not kept, so its request is never retried */
#define REFUSALS_MAX 8
#define CONTINUE_AFTER_MS 200
#define OPEN_AFTER_MS 1000

static void
dispose(struct task *task)
{
	struct exchange *exchange = CONTAINER_OF(task, struct exchange, disposal);

	buffer_free(&exchange->host);
	credential_release(exchange->grant);
	free(exchange->bearer);
	buffer_free(&exchange->preamble);
	buffer_free(&exchange->replay);
	free(exchange);
}

static void
rebase(struct slice *slice, struct slice from, const char *to)
{
	const uintptr_t offset = (uintptr_t)slice->data - (uintptr_t)from.data;

	if (offset <= from.length)
		slice->data = to + offset;
}

/* The fields and then the bytes follow the exchange, in the same allocation. */
static void
copy_head(struct exchange *exchange, const struct http_head *head, struct slice bytes)
{
	struct http_head *copy = &exchange->request;
	struct http_field *fields = (struct http_field *)(exchange + 1);
	char *text = memcpy(fields + head->field_count, bytes.data, bytes.length);

	*copy = *head;
	copy->fields = fields;
	rebase(&copy->method, bytes, text);
	rebase(&copy->authority, bytes, text);
	rebase(&copy->path, bytes, text);
	rebase(&copy->query, bytes, text);
	rebase(&copy->upgrade, bytes, text);
	for (size_t i = 0; i < head->field_count; i++) {
		fields[i] = head->fields[i];
		rebase(&fields[i].name, bytes, text);
		rebase(&fields[i].value, bytes, text);
	}
}

struct exchange *
exchange_new(
    struct caller *caller, struct leg *front, const struct http_head *head, struct slice bytes)
{
	const size_t field_bytes = head != NULL ? head->field_count * sizeof(*head->fields) : 0;
	struct exchange *exchange = malloc(sizeof(*exchange) + field_bytes + bytes.length);

	if (exchange == NULL)
		return NULL;
	memset(exchange, 0, sizeof(*exchange));
	exchange->caller = caller;
	exchange->front = front;
	exchange->started = task_now;
	exchange->disposal.run = dispose;
	if (head != NULL)
		copy_head(exchange, head, bytes);
	if (head == NULL && caller->within != NULL) {
		exchange->destination = *caller->within;
		exchange->dialled_port = caller->within->port;
	}
	exchange->tunnel = head == NULL || slice_equal(head->method, SLICE("CONNECT"));
	exchange->raw = exchange->tunnel;
	front->exchange = exchange;
	return exchange;
}

const char *
exchange_peer(const struct exchange *exchange)
{
	if (exchange->caller->direction == EGRESS)
		return NULL;
	return exchange->bearer != NULL ? exchange->bearer : exchange->caller->arrival->peer.name;
}

static void
copy_text(char text[EXCHANGE_TEXT_SIZE], const char *from)
{
	const size_t length = strnlen(from, EXCHANGE_TEXT_SIZE - 1);

	memcpy(text, from, length);
	text[length] = '\0';
}

void
exchange_set_verdict(
    struct exchange *exchange, enum verdict verdict, const char *rule, const char *reason)
{
	exchange->verdict = verdict;
	copy_text(exchange->rule, rule);
	copy_text(exchange->reason, reason);
}

static void
detach(struct exchange *exchange, struct leg **place, bool whole)
{
	struct leg *leg = *place;

	if (leg == NULL)
		return;
	*place = NULL;
	leg->exchange = NULL;
	leg->ops->detach(leg, exchange, whole);
}

/* One that was counted while open is counted again if it ends in a denial. */
static void
count_decision(const struct exchange *exchange)
{
	if (!exchange->logged_open || exchange->verdict == VERDICT_DENY)
		counters_add_decision(
		    caller_tally(exchange->caller), exchange->verdict, exchange->rule);
}

static void
record(struct exchange *exchange)
{
	struct tally *tally = caller_tally(exchange->caller);
	const bool egress = exchange->caller->direction == EGRESS;

	tally->values[egress ? METRIC_BYTES_OUT : METRIC_BYTES_IN] += exchange->request_bytes;
	tally->values[egress ? METRIC_BYTES_IN : METRIC_BYTES_OUT] += exchange->response_bytes;
	count_decision(exchange);
	audit_write(exchange, false);
	conduct_tell(exchange->caller->pod, &exchange->conduct);
}

static void
release(struct exchange *exchange, bool whole)
{
	exchange->over = true;
	agent_cancel(exchange->question);
	exchange->question = NULL;
	if (exchange->counted)
		share_give(exchange->caller->pod->share, USE_STREAMS + exchange->caller->direction);
	exchange->counted = false;
	detach(exchange, &exchange->back, whole && exchange->request_ended);
	detach(exchange, &exchange->front, whole);
	task_schedule(&exchange->disposal);
}

static void
finish(struct exchange *exchange, bool whole)
{
	if (exchange->over)
		return;
	record(exchange);
	pool_note_size(exchange);
	release(exchange, whole);
}

static void
open_tunnel(struct exchange *exchange)
{
	static const struct http_head established = { .status = 200 };

	exchange->status = exchange->caller->direction == EGRESS ? 200 : 0;
	exchange->response_started = true;
	exchange->front->ops->send_head(exchange->front, &established);
}

void
exchange_admit(struct exchange *exchange)
{
	open_tunnel(exchange);
	exchange->raw = false;
	exchange->request_ended = true;
	release(exchange, true);
}

/* RFC 9110, 9.2.2: only these may be sent again when it is unknown whether they were acted on. */
static bool
is_idempotent(struct slice method)
{
	static const char *const methods[] = { "GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE" };

	for (size_t i = 0; i < COUNT(methods); i++) {
		if (slice_equal(method, slice_of(methods[i])))
			return true;
	}
	return false;
}

bool
exchange_has_identity(struct exchange *exchange)
{
	const struct caller *caller = exchange->caller;
	const char *lack = identity_lack(caller->pod->endpoint.id);

	if (lack == NULL ||
	    (caller->direction == INGRESS
	            ? caller->arrival->mode == MODE_TCP
	            : exchange->route.kind != ROUTE_WORKLOAD || !exchange->route.tls))
		return true;
	exchange_fail(exchange, 503, "pod %s: %s", caller->pod->endpoint.pod, lack);
	return false;
}

void
exchange_forward(struct exchange *exchange)
{
	if (!exchange_has_identity(exchange))
		return;
	exchange->repeatable = !exchange->retried && is_idempotent(exchange->request.method);
	exchange->route.trunk = pool_wants_trunk(exchange);
	if (exchange->tunnel || !upstream_reuse(exchange))
		upstream_open(exchange);
}

void
exchange_attach(struct exchange *exchange, struct leg *back, bool reused)
{
	struct leg *front = exchange->front;

	exchange->repeatable &= reused;
	/* An HTTP/2 server may refuse any request. */
	exchange->replayable = exchange->repeatable || exchange->multiplexed;
	exchange->attached = true;
	conduct_reach(&exchange->conduct, &exchange->reached);
	exchange->conduct.placed = true;
	conduct_tell(exchange->caller->pod, &exchange->conduct);
	/* First, so that the start of the body joins the head before that is written. */
	if (!exchange->request_ended)
		front->ops->resume(front);
	if (exchange->tunnel) {
		open_tunnel(exchange);
		return;
	}
	back->ops->send_head(back, &exchange->request);
	if (buffer_length(&exchange->replay) > 0)
		back->ops->send_data(back, buffer_slice(&exchange->replay));
	if (!exchange->replayable)
		buffer_free(&exchange->replay);
	if (exchange->request_ended)
		back->ops->send_end(back, NULL);
}

static void
drop_back_leg(struct exchange *exchange)
{
	exchange->attached = false;
	exchange->multiplexed = false;
	detach(exchange, &exchange->back, false);
}

void
exchange_retry(struct exchange *exchange, const char *cause)
{
	if (!exchange->repeatable || !exchange->replayable) {
		exchange_fail(exchange, 502, "no response from the server: %s", cause);
		return;
	}
	exchange->retried = true;
	drop_back_leg(exchange);
	upstream_open(exchange);
}

void
exchange_resend(struct exchange *exchange)
{
	if (!exchange->replayable || exchange->refusals++ == REFUSALS_MAX) {
		exchange_fail(exchange, 503, "the server refused the stream");
		return;
	}
	drop_back_leg(exchange);
	if (exchange->replicas > 0)
		egress_try_next_replica(exchange);
	else
		exchange_forward(exchange);
}

void
exchange_respond(struct exchange *exchange, const struct http_head *response)
{
	struct leg *front = exchange->front;

	exchange->replayable = false;
	buffer_free(&exchange->replay);
	if (exchange->filter != NULL &&
	    (response = exchange->filter->head(exchange, response)) == NULL)
		return;
	if (response->status == 101) {
		if (exchange->request.upgrade.length == 0 || !exchange->request_ended) {
			exchange_fail(exchange, 502, "the server switched protocols unasked");
			return;
		}
		exchange->raw = true;
		exchange->request_ended = false;
		front->ops->resume(front);
	}
	if (response->status >= 200 || response->status == 101) {
		exchange->status = response->status;
		exchange->response_started = true;
	}
	front->ops->send_head(front, response);
}

static struct leg *
other_leg(const struct exchange *exchange, const struct leg *leg)
{
	return leg == exchange->front ? exchange->back : exchange->front;
}

bool
exchange_wants(const struct exchange *exchange, const struct leg *from)
{
	struct leg *to = other_leg(exchange, from);

	return to != NULL && (exchange->salvaging || !to->ops->congested(to));
}

void
exchange_resume(const struct exchange *exchange, const struct leg *leg)
{
	struct leg *other = other_leg(exchange, leg);

	if (other != NULL)
		other->ops->resume(other);
}

void
exchange_deliver(struct exchange *exchange, const struct leg *from, struct slice data)
{
	struct leg *to = other_leg(exchange, from);

	*(from == exchange->back ? &exchange->response_bytes : &exchange->request_bytes) +=
	    data.length;
	if (exchange->filter != NULL) {
		data = exchange->filter->data(exchange, from, data);
		if (exchange->over || data.length == 0)
			return;
	}
	if (from == exchange->front)
		exchange->replayable = exchange->replayable &&
		    exchange->request_bytes <= REPLAY_MAX &&
		    buffer_append_slice(&exchange->replay, data) == 0;
	to->ops->send_data(to, data);
}

void
exchange_end(struct exchange *exchange, const struct leg *from, const struct http_head *trailers)
{
	struct leg *to = other_leg(exchange, from);

	if (exchange->filter != NULL)
		trailers = exchange->filter->end(exchange, from, trailers);
	if (exchange->over)
		return;
	if (from == exchange->back)
		exchange->response_ended = true;
	else
		exchange->request_ended = true;
	exchange->replayable &= trailers == NULL;
	to->ops->send_end(to, trailers);
	/* A caller that was answered in place of being told to continue owes no body. */
	const bool withheld = exchange->request.expects_continue && exchange->request_bytes == 0;
	if (exchange->response_ended && (exchange->request_ended || (withheld && !exchange->raw)))
		finish(exchange, true);
}

/*
 * Answers in the server's place, and ends the exchange. The answer has the members gathered in
 * "body", or for gRPC the message.
 */
static void
answer(struct exchange *exchange, uint16_t status, struct buffer *body, const char *message)
{
	const bool possible = !exchange->over && !exchange->response_started &&
	    buffer_append_slice(body, SLICE("}\n")) == 0;

	if (possible) {
		detach(exchange, &exchange->back, false);
		exchange->status = exchange->caller->speaks == SPEAKS_NOTHING ? 0 : status;
		exchange->raw = false;
		answer_send(exchange, status, buffer_slice(body), message);
	}
	finish(exchange, possible);
	buffer_free(body);
}

void
exchange_deny(struct exchange *exchange, const char *hint)
{
	const bool hinted = hint != NULL && hint[0] != '\0';
	struct buffer body = { 0 };
	char message[GRPC_MESSAGE_MAX];

	answer_add_member(&body, "verdict", "deny");
	answer_add_member(&body, "reason", exchange->reason);
	answer_add_member(&body, "rule", exchange->rule);
	answer_add_member(&body, "hint", hint);
	snprintf(message, sizeof(message), "%s%s%s", exchange->reason, hinted ? "; hint: " : "",
	    hinted ? hint : "");
	answer(exchange, 403, &body, message);
}

void
exchange_refuse(struct exchange *exchange, uint16_t status, const char *reason)
{
	struct buffer body = { 0 };

	exchange_set_verdict(exchange, VERDICT_DENY, "", reason);
	answer_add_member(&body, "error", reason);
	answer(exchange, status, &body, reason);
}

void
exchange_fail(struct exchange *exchange, uint16_t status, const char *format, ...)
{
	struct buffer body = { 0 };
	char cause[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	if (status >= 500)
		caller_tally(exchange->caller)->values[METRIC_UPSTREAM_FAILURES]++;
	exchange->error = cause;
	answer_add_member(&body, "error", cause);
	answer(exchange, status, &body, cause);
	exchange->error = NULL;
}

void
exchange_abort(struct exchange *exchange, const char *cause)
{
	/* A server may answer in full before it has read the whole request. */
	const bool answered = !exchange->raw && exchange->response_ended;

	exchange->error = answered ? NULL : cause;
	finish(exchange, answered);
}

static uint64_t
quiet_time(const struct exchange *exchange)
{
	const uint64_t front = exchange->front->ops->last_active(exchange->front);
	const uint64_t back = exchange->back->ops->last_active(exchange->back);

	return task_now - (front > back ? front : back);
}

/* Some servers ignore Expect in HTTP/2, where a caller that speaks HTTP/1 cannot know it. */
static void
prompt_for_body(struct exchange *exchange)
{
	const struct http_head interim = { .status = 100, .phrase = SLICE("Continue") };

	if (exchange->multiplexed && exchange->request.expects_continue &&
	    !exchange->request.http2 && !exchange->request_ended && !exchange->response_started &&
	    quiet_time(exchange) >= CONTINUE_AFTER_MS)
		exchange->front->ops->send_head(exchange->front, &interim);
}

void
exchange_tick(struct exchange *exchange)
{
	const struct config_timeouts *limits = &view.ruleset->config.timeouts;
	const bool open_tunnel =
	    exchange->raw && !exchange->request_ended && !exchange->response_ended;
	const uint64_t age = task_now - exchange->started;

	if (!exchange->logged_open && !exchange->undecided && age >= OPEN_AFTER_MS) {
		count_decision(exchange);
		exchange->logged_open = true;
		audit_write(exchange, true);
	}
	prompt_for_body(exchange);
	if (exchange->raw && limits->tunnel_lifetime > 0 && age >= limits->tunnel_lifetime) {
		exchange_abort(exchange, "the tunnel reached timeouts.tunnel_lifetime");
	} else if (exchange->unheard && exchange->hello_started != 0 &&
	    task_now - exchange->hello_started >= limits->handshake) {
		exchange_refuse(exchange, 408,
		    exchange->check_hello ? "the TLS ClientHello was never finished"
		                          : "the tunnel's first bytes never showed their protocol");
	} else if (quiet_time(exchange) >= (open_tunnel ? limits->tunnel_idle : limits->idle)) {
		if (exchange->raw || exchange->response_started)
			exchange_abort(exchange, "idle for too long");
		else if (exchange->request_ended || !exchange_wants(exchange, exchange->front))
			exchange_fail(exchange, 504, "the server did not answer in time");
		else
			exchange_fail(exchange, 408, "the request's body did not arrive in time");
	}
}
