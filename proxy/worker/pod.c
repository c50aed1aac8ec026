#include <stdlib.h>

#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/worker/caller.h"
#include "proxy/worker/http2_caller.h"
#include "proxy/worker/http2_stream.h"
#include "proxy/worker/intercept.h"
#include "proxy/worker/upstream.h"

#define SALVAGE_READS 8 /* more than a pod's socket holds */

static struct hash pods; /* by id */
/* Pods that have gone, with callers that are still owed their last bytes. */
static LIST_HEAD(, pod) departed = LIST_HEAD_INITIALIZER(departed);

struct pod *
pod_find(uint32_t id)
{
	return hash_get(&pods, &id, sizeof(id));
}

static void
add_audit_field(struct pod *pod, const char *key, const char *value)
{
	buffer_printf(&pod->audit_fields, ",\"%s\":", key);
	text_append_json(&pod->audit_fields, slice_of(value));
}

static struct pod *
add_pod(const struct endpoint *endpoint)
{
	struct pod *pod = entry_add(&pods, &endpoint->id, sizeof(endpoint->id), sizeof(*pod));

	TAILQ_INIT(&pod->idle);
	pod->share = share_new(endpoint->id);
	address_format(&endpoint->address, pod->address_text);
	add_audit_field(pod, "tenant", endpoint->tenant);
	add_audit_field(pod, "workload", endpoint->workload);
	add_audit_field(pod, "pod", endpoint->pod);
	if (endpoint->network != 0)
		buffer_printf(&pod->audit_fields, ",\"network\":%u", endpoint->network);
	pod->counters = counters_hold(endpoint->tenant, endpoint->workload);
	if (pod->counters == NULL || pod->audit_fields.failed)
		log_fatal("out of memory");
	return pod;
}

/* An app may write its last bytes and exit, well before a slow reader has taken them. */
static void
salvage(struct exchange *exchange)
{
	const bool egress = exchange->caller->direction == EGRESS;
	struct leg *leg = egress ? exchange->front : exchange->back;

	if (!exchange->response_started || exchange->check_hello)
		return;
	exchange->salvaging = true;
	for (int i = 0; i < SALVAGE_READS && !exchange->over; i++) {
		if (egress ? exchange->request.http2 : exchange->multiplexed)
			http2_stream_read_now(http2_stream_of(leg));
		else
			wire_read_now(&conduit_of(leg)->wire);
	}
}

/* Ends every exchange. A stream's window may hold back what was salvaged, so its caller stays. */
static void
see_off_callers(struct pod *pod, const char *reason)
{
	LIST_HEAD(, caller) staying = LIST_HEAD_INITIALIZER(staying);
	struct caller *caller;

	while ((caller = LIST_FIRST(&pod->callers)) != NULL) {
		caller_visit_exchanges(caller, salvage);
		if (caller->direction == INGRESS && caller->state == CALLER_MULTIPLEXING &&
		    http2_caller_wind_down(caller, reason)) {
			LIST_REMOVE(caller, entry);
			LIST_INSERT_HEAD(&staying, caller, entry);
		} else {
			caller_abort(caller, reason);
		}
	}
	while ((caller = LIST_FIRST(&staying)) != NULL) {
		meter_close(&caller->conduit.wire.meter);
		LIST_REMOVE(caller, entry);
		LIST_INSERT_HEAD(&pod->callers, caller, entry);
	}
}

static void
remove_pod(struct pod *pod, const char *reason)
{
	see_off_callers(pod, reason);
	while (!LIST_EMPTY(&pod->upstreams))
		upstream_close(LIST_FIRST(&pod->upstreams));
	hash_remove(&pods, &pod->endpoint.id, sizeof(pod->endpoint.id));
	hash_free(&pod->pools, NULL);
	share_close(pod->share);
	pod->share = NULL;
	pod->workload = NULL;
	pod->rules = NULL;
	pod->draining_since = task_now;
	LIST_INSERT_HEAD(&departed, pod, departure);
}

/* The visitor may close the connection that it is given, but no other of the same kind. */
static void
visit_callers(const struct pod *pod, void (*visit)(struct caller *caller))
{
	for (struct caller *caller = LIST_FIRST(&pod->callers), *next; caller; caller = next) {
		next = LIST_NEXT(caller, entry);
		visit(caller);
	}
}

static void
visit_upstreams(const struct pod *pod, void (*visit)(struct upstream *upstream))
{
	for (struct upstream *one = LIST_FIRST(&pod->upstreams), *next; one; one = next) {
		next = LIST_NEXT(one, entry);
		visit(one);
	}
}

void
pod_sync(bool reloaded)
{
	for (size_t i = 0; i < view.table.count; i++) {
		const struct endpoint *endpoint = &view.table.endpoints[i];

		if (!view_worker_serves(child.index, endpoint))
			continue;
		struct pod *pod = pod_find(endpoint->id);
		if (pod == NULL)
			pod = add_pod(endpoint);
		pod->endpoint = *endpoint;
		pod->workload = view_workload(endpoint);
		pod->rules = runtime_rules_for(view.ruleset->runtime, pod->workload);
		share_follow(pod->share, pod->workload);
		pod->drain_reported = false;
		if (endpoint->state != ENDPOINT_DRAINING)
			pod->draining_since = 0;
		else if (pod->draining_since == 0)
			pod->draining_since = task_now;
	}
	HASH_FOREACH (entry, &pods) {
		struct pod *pod = entry->value;
		const struct endpoint *endpoint = table_find(&view.table, pod->endpoint.id);

		if (endpoint == NULL || !view_worker_serves(child.index, endpoint)) {
			remove_pod(pod, "the pod has gone");
		} else if (reloaded) {
			visit_callers(pod, caller_review);
			visit_upstreams(pod, upstream_review);
		}
	}
}

void
pod_resume_handshakes(void)
{
	HASH_FOREACH (entry, &pods) {
		visit_callers(entry->value, intercept_resume);
		visit_upstreams(entry->value, upstream_resume_handshake);
	}
}

static void
check_exchange(struct exchange *exchange)
{
	/* One with no back leg is checked when it is forwarded. */
	if (exchange->back != NULL)
		exchange_has_identity(exchange);
}

static void
check_caller(struct caller *caller)
{
	caller_visit_exchanges(caller, check_exchange);
}

static void
close_if_idle(struct upstream *upstream)
{
	if (upstream->state == UPSTREAM_IDLE && !upstream->outside)
		upstream_close(upstream);
}

void
pod_end_unidentified(uint32_t id)
{
	const struct pod *pod = pod_find(id);

	if (pod == NULL)
		return;
	visit_callers(pod, check_caller);
	visit_upstreams(pod, close_if_idle);
}

static bool
is_drained(const struct pod *pod)
{
	const struct caller *caller;

	LIST_FOREACH (caller, &pod->callers, entry) {
		if (caller->direction == INGRESS ||
		    (pod->endpoint.leaving && caller_is_busy(caller)))
			return false;
	}
	return !pod->endpoint.leaving || pod->datagrams.held == 0;
}

static void
report_drained(struct pod *pod, struct link *engine)
{
	struct message message;

	message_start(&message, PEER_DRAINED);
	message_put_number(&message, pod->endpoint.id);
	message_put_number(&message, pod->endpoint.leaving);
	link_send(engine, &message);
	pod->drain_reported = true;
}

static void
visit_departed(void (*visit)(struct caller *caller))
{
	for (struct pod *pod = LIST_FIRST(&departed), *next; pod != NULL; pod = next) {
		next = LIST_NEXT(pod, departure);
		visit_callers(pod, visit);
		if (!LIST_EMPTY(&pod->callers))
			continue;
		LIST_REMOVE(pod, departure);
		counters_release(pod->counters);
		buffer_free(&pod->audit_fields);
		free(pod);
	}
}

bool
pod_tick(struct link *engine)
{
	visit_departed(caller_tick);
	bool busy = !LIST_EMPTY(&departed);

	HASH_FOREACH (entry, &pods) {
		struct pod *pod = entry->value;

		visit_callers(pod, caller_tick);
		visit_upstreams(pod, upstream_tick);
		if (pod->draining_since != 0 && !pod->drain_reported && is_drained(pod))
			report_drained(pod, engine);
		busy |= !LIST_EMPTY(&pod->callers) || !LIST_EMPTY(&pod->upstreams);
	}
	return busy;
}

bool
pod_any_caller(void)
{
	HASH_FOREACH (entry, &pods) {
		const struct pod *pod = entry->value;
		const struct upstream *upstream;

		if (!LIST_EMPTY(&pod->callers))
			return true;
		LIST_FOREACH (upstream, &pod->upstreams, entry) {
			if (upstream->state == UPSTREAM_FLUSHING)
				return true;
		}
	}
	return !LIST_EMPTY(&departed);
}

static void
cut_off(struct caller *caller)
{
	caller_abort(caller, "the pod has gone");
}

void
pod_close_all(const char *reason)
{
	HASH_FOREACH (entry, &pods)
		remove_pod(entry->value, reason);
	visit_departed(cut_off);
}
