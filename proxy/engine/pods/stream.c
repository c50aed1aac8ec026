#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/child/sockets.h"
#include "proxy/engine/control/client.h"
#include "proxy/engine/control/foreign.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/apply.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/pods/stream.h"
#include "proxy/engine/pods/stream_news.h"
#include "proxy/engine/pods/stream_spec.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/publish.h"
#include "proxy/rpc/rpc.h"

#define POLICY_WAIT_MS 250
#define UPDATE_MAX ((size_t)16 << 20)
#define ANSWERS_MAX 16384 /* updates that wait to be in force */
#define RETRY_MOST_MS 5000
#define STEADY_MS 10000 /* a call that lasted this long starts the backoff afresh */

struct answer {
	STAILQ_ENTRY(answer) entry;
	SupervisorAck message;
	struct arena arena;
	uint32_t *ids; /* of the pods that it leaves in the table */
	size_t id_count;
	uint64_t serial, deadline;
};

static struct rpc_connection connection;
static struct rpc_call call;
static struct event *retry_timer;
static uint64_t backoff, began, sequence;
static char last_failure[RPC_REASON_SIZE];
static STAILQ_HEAD(, answer) answers = STAILQ_HEAD_INITIALIZER(answers);
static size_t answer_count;

char *
stream_text(struct arena *arena, struct slice text)
{
	char *copy = arena_text(arena, text);

	for (size_t i = 0; i < text.length; i++) {
		if ((uint8_t)copy[i] > '~')
			copy[i] = '?';
	}
	return copy;
}

char *
stream_address(struct arena *arena, const struct pod *pod)
{
	const struct address *address = pod_shown_address(pod);
	char text[ADDRESS_TEXT_SIZE] = "";

	if (!address_equal(address, &(struct address){ 0 }))
		address_format(address, text);
	return arena_text(arena, slice_of(text));
}

static void
drop_first_answer(void)
{
	struct answer *answer = STAILQ_FIRST(&answers);

	STAILQ_REMOVE_HEAD(&answers, entry);
	answer_count--;
	arena_free(&answer->arena);
	free(answer);
}

static void
fail(const char *reason)
{
	if (strcmp(reason, last_failure) != 0)
		log_warn("the endpoint stream at %s is down: %s; pods stay as they are",
		    engine.ruleset->config.endpoint_stream, reason);
	snprintf(last_failure, sizeof(last_failure), "%s", reason);
	rpc_close(&connection);
	while (!STAILQ_EMPTY(&answers))
		drop_first_answer();
	stream_news_forget();
	if (began != 0 && clock_ms() - began >= STEADY_MS)
		backoff = 0;
	began = 0;
	backoff = backoff < RETRY_MOST_MS / 2 ? backoff : RETRY_MOST_MS / 2;
	child_timer_set(retry_timer, backoff_next(&backoff));
}

static void
add_result(struct answer *answer, const char *name, uint64_t generation,
    const struct apply_result *result, EndpointResult__Outcome on_change)
{
	EndpointResult *item = arena_array(&answer->arena, 1, sizeof(*item));

	endpoint_result__init(item);
	item->pod_uid =
	    stream_text(&answer->arena, (struct slice){ name, strnlen(name, HOST_SIZE) });
	item->generation = generation;
	item->reason = stream_text(&answer->arena, slice_of(result->reason));
	item->outcome = on_change;
	if (result->outcome == APPLY_UNCHANGED)
		item->outcome = ENDPOINT_RESULT__OUTCOME__UNCHANGED;
	else if (result->outcome == APPLY_STALE)
		item->outcome = ENDPOINT_RESULT__OUTCOME__STALE;
	else if (result->outcome == APPLY_REFUSED)
		item->outcome = ENDPOINT_RESULT__OUTCOME__REFUSED;
	if (result->outcome >= APPLY_STALE)
		log_warn(
		    "refused the endpoint stream's pod \"%s\": %s", item->pod_uid, item->reason);
	if (result->pod != NULL) {
		item->workload_ip = stream_address(&answer->arena, result->pod);
		ARENA_APPEND(
		    &answer->arena, answer->ids, answer->id_count, result->pod->endpoint.id);
	}
	ARENA_APPEND(&answer->arena, answer->message.results, answer->message.n_results, item);
}

static void
refuse(struct answer *answer, const char *name, uint64_t generation, const char *reason)
{
	struct apply_result result = { 0 };

	apply_refuse(&result, SPEC_WHOLE, "%s", reason);
	add_result(answer, name, generation, &result, ENDPOINT_RESULT__OUTCOME__REFUSED);
}

static void
take_upsert(struct answer *answer, const Endpoint *endpoint, enum apply_source source)
{
	struct endpoint_spec spec;
	struct apply_result result;
	const char *fault = stream_spec_read(endpoint, &spec);

	if (fault != NULL) {
		refuse(answer, endpoint->pod_uid, endpoint->generation, fault);
		return;
	}
	apply_endpoint(&spec, source, &result);
	add_result(answer, endpoint->pod_uid, endpoint->generation, &result,
	    ENDPOINT_RESULT__OUTCOME__APPLIED);
}

static void
take_removal(struct answer *answer, const char *name, uint64_t generation)
{
	struct apply_result result;

	apply_removal(name, generation, &result);
	add_result(answer, name, generation, &result, ENDPOINT_RESULT__OUTCOME__REMOVED);
}

/*
 * Removes the pods that the snapshot omits or supersedes, since their addresses and places may by
 * now be others'. Until the last pass, one whose successor is to inherit its address loses only its
 * place. A pod that it lists in any other way stays, even if its entry is refused.
 */
static void
clear_the_way(struct answer *removals, const struct hash *listed, bool last)
{
	for (struct pod *pod = TAILQ_FIRST(&pods.all), *next; pod != NULL; pod = next) {
		const struct endpoint endpoint = pod->endpoint;
		const Endpoint *entry = hash_get(listed, endpoint.pod, strlen(endpoint.pod));

		next = TAILQ_NEXT(pod, entry);
		if (endpoint.origin != ORIGIN_STREAM ||
		    (entry != NULL && entry->generation <= endpoint.generation))
			continue;
		if (entry == NULL)
			take_removal(removals, endpoint.pod, endpoint.generation);
		else if (last || entry->workload_ip[0] != '\0' || endpoint_is_cgroup(&endpoint))
			pod_remove(pod);
		else
			pod_vacate(pod);
	}
}

static void
reverse(EndpointResult **results, size_t count)
{
	for (size_t i = 0; i < count / 2; i++) {
		EndpointResult *kept = results[i];

		results[i] = results[count - 1 - i];
		results[count - 1 - i] = kept;
	}
}

static void
take_snapshot(struct answer *answer, const Snapshot *snapshot)
{
	SupervisorAck *message = &answer->message;
	struct hash listed = { 0 }; /* the first entry of each name */

	if (snapshot->n_endpoints > ENDPOINTS_MAX) {
		refuse(answer, "", 0, "the snapshot has more pods than a node holds");
		return;
	}
	for (size_t i = snapshot->n_endpoints; i-- > 0;) {
		const Endpoint *endpoint = snapshot->endpoints[i];

		arena_index(&listed, endpoint->pod_uid, strlen(endpoint->pod_uid), endpoint);
	}
	clear_the_way(answer, &listed, false);
	const size_t removed = message->n_results;
	store_reserve_ids((uint32_t)snapshot->n_endpoints);
	for (size_t i = 0; i < snapshot->n_endpoints; i++) {
		const Endpoint *endpoint = snapshot->endpoints[i];
		const char *name = endpoint->pod_uid;

		if (hash_get(&listed, name, strlen(name)) == endpoint)
			take_upsert(answer, endpoint, APPLY_FROM_SNAPSHOT);
		else
			refuse(answer, name, endpoint->generation, "the snapshot lists it twice");
	}
	store_reserve_ids(0);
	clear_the_way(answer, &listed, true);
	/* The removals move to the end, so that the agent can match the rest by position. */
	reverse(message->results, message->n_results);
	reverse(message->results, message->n_results - removed);
	hash_free(&listed, NULL);
}

static void
on_update(struct rpc_call *from, const ProtobufCMessage *message)
{
	const EndpointUpdate *update = (const EndpointUpdate *)message;

	if (engine.stop != 0)
		return;
	if (answer_count == ANSWERS_MAX) {
		fail("too many of its updates wait to be in force");
		return;
	}
	if (sequence == 0)
		log_info("the endpoint stream is up");
	last_failure[0] = '\0';
	struct answer *answer = engine_allocate(sizeof(*answer));
	supervisor_ack__init(&answer->message);
	answer->message.sequence = ++sequence;
	if (update->op_case == ENDPOINT_UPDATE__OP_SNAPSHOT)
		take_snapshot(answer, update->snapshot);
	else if (update->op_case == ENDPOINT_UPDATE__OP_UPSERT)
		take_upsert(answer, update->upsert, APPLY_FROM_DELTA);
	else if (update->op_case == ENDPOINT_UPDATE__OP_REMOVE)
		take_removal(answer, update->remove->pod_uid, update->remove->generation);
	else
		refuse(answer, "", 0, "the update is no snapshot, upsert or remove");
	answer->serial = publish_latest();
	answer->deadline = clock_ms() + CLIENT_APPLY_MS;
	STAILQ_INSERT_TAIL(&answers, answer, entry);
	answer_count++;
	engine_review_soon();
}

static void
on_ended(struct rpc_call *from, const char *reason)
{
	fail(reason);
}

static void
on_lost(struct rpc_connection *from, const char *reason)
{
	fail(reason);
}

static void
begin(evutil_socket_t unused, short events, void *argument)
{
	static const struct rpc_method method = { "/SupervisorControl/SyncEndpoints",
		&endpoint_update__descriptor, UPDATE_MAX, on_update, on_ended };
	char *node = engine.ruleset->config.node;
	SupervisorAck greeting = SUPERVISOR_ACK__INIT;

	if (engine.stop != 0)
		return;
	/* With no policy, each of the agent's pods would be refused, and not be offered again. */
	if (bundles_lack() != NULL) {
		child_timer_set(retry_timer, POLICY_WAIT_MS);
		return;
	}
	greeting.node = node[0] != '\0' ? node : engine.host;
	const int fd = child_connect();
	int error = fd < 0 ? fd : rpc_open(&connection, child.base, fd, on_lost);
	if (error == 0)
		error = rpc_start(&connection, &call, &method);
	if (error == 0)
		error = rpc_send(&call, &greeting.base);
	if (error != 0) {
		fail(strerror(-error));
		return;
	}
	began = clock_ms();
	sequence = 0;
}

void
stream_start(void)
{
	if (engine.ruleset->config.endpoint_stream[0] == '\0')
		return;
	retry_timer = child_timer(begin, NULL);
	child_timer_set(retry_timer, 0);
}

bool
stream_is_up(void)
{
	return rpc_call_is_open(&call) && sequence != 0;
}

static bool
is_due(struct answer *answer)
{
	const char *laggard = pod_laggard(NULL, answer->serial);

	for (size_t i = 0; laggard == NULL && i < answer->id_count; i++)
		laggard = foreign_laggard(pod_find(answer->ids[i]), answer->serial);
	if (laggard != NULL && !engine_reached(answer->deadline))
		return false;
	for (size_t i = 0; laggard == NULL && i < answer->id_count; i++) {
		const struct pod *pod = pod_find(answer->ids[i]);

		if (pod != NULL && plans_bar(pod))
			plans_state(pod, &laggard);
	}
	if (laggard != NULL)
		answer->message.warning = arena_text(&answer->arena, slice_of(laggard));
	return true;
}

void
stream_review(void)
{
	int error = 0;

	if (!stream_is_up() || engine.stop != 0)
		return;
	while (error == 0 && !STAILQ_EMPTY(&answers) && is_due(STAILQ_FIRST(&answers))) {
		error = rpc_send(&call, &STAILQ_FIRST(&answers)->message.base);
		drop_first_answer();
	}
	if (error == 0)
		error = stream_news_send(&call);
	if (error != 0)
		fail(error == -ENOBUFS ? "the agent does not read its answers" : strerror(-error));
}
