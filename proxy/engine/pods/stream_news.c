#include <errno.h>
#include <stdlib.h>

#include <supervisor.pb-c.h>

#include "privsep/clock.h"
#include "privsep/slice.h"
#include "proxy/engine/control/commands.h"
#include "proxy/engine/control/foreign.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/stream.h"
#include "proxy/engine/pods/stream_news.h"

#define BATCH_MAX 128 /* statuses in one message, which keeps it far below gRPC's usual 4 MiB */
#define ASK_AGAIN_MS 250

struct told {
	char name[NAME_SIZE];
	uint64_t generation;
	struct buffer packed; /* the last status that was sent, less the two fields for launching */
	char *authority;      /* or NULL */
	uint64_t question, ask_at; /* for that, of the keeper */
	uint64_t reloads;          /* a reload can change the variables */
};

struct batch {
	SupervisorAck message;
	struct arena arena;
	EndpointStatus *status; /* the one that is being filled in */
};

static struct hash told_by_id;

static void
free_told(void *value)
{
	struct told *told = value;

	buffer_free(&told->packed);
	free(told->authority);
	free(told);
}

void
stream_news_forget(void)
{
	hash_free(&told_by_id, free_told);
}

void
stream_news_take_authority(uint64_t question, struct slice certificate)
{
	HASH_FOREACH (entry, &told_by_id) {
		struct told *told = entry->value;

		if (told->question != question || told->authority != NULL)
			continue;
		told->authority = engine_allocate(certificate.length + 1);
		memcpy(told->authority, certificate.data, certificate.length);
		buffer_free(&told->packed);
		engine_review_soon();
	}
}

static struct told *
told_of(const struct endpoint *endpoint)
{
	struct told *told = hash_get(&told_by_id, &endpoint->id, sizeof(endpoint->id));

	if (told == NULL) {
		told = engine_allocate(sizeof(*told));
		memcpy(told->name, endpoint->pod, sizeof(told->name));
		told->generation = endpoint->generation;
		engine_require(hash_put(&told_by_id, &endpoint->id, sizeof(endpoint->id), told));
	}
	if (told->authority == NULL && !endpoint_is_cgroup(endpoint) &&
	    !commands_awaits(told->question) && engine_reached(told->ask_at)) {
		told->question = commands_ask_pod_authority(endpoint->id);
		told->ask_at = clock_ms() + ASK_AGAIN_MS;
		engine_reached(told->ask_at);
	}
	return told;
}

static void
add_status(struct batch *batch, const struct told *told, const EndpointStatus *status)
{
	batch->status = arena_array(&batch->arena, 1, sizeof(*status));
	*batch->status = *status;
	batch->status->pod_uid = arena_text(&batch->arena, slice_of(told->name));
	batch->status->generation = told->generation;
	ARENA_APPEND(
	    &batch->arena, batch->message.statuses, batch->message.n_statuses, batch->status);
}

static void
add_variable(void *context, const char *name, const char *value)
{
	struct batch *batch = context;
	EndpointStatus__VariablesEntry *entry = arena_array(&batch->arena, 1, sizeof(*entry));

	endpoint_status__variables_entry__init(entry);
	entry->key = stream_text(&batch->arena, slice_of(name));
	entry->value = stream_text(&batch->arena, slice_of(value));
	ARENA_APPEND(&batch->arena, batch->status->variables, batch->status->n_variables, entry);
}

/* Notes the status as told, and says whether it is news. */
static bool
is_news(struct told *told, const EndpointStatus *status)
{
	const size_t length = endpoint_status__get_packed_size(status);
	struct buffer packed = { 0 };
	char *room = buffer_reserve(&packed, length + 1);

	engine_require(room != NULL ? 0 : -ENOMEM);
	buffer_commit(&packed, endpoint_status__pack(status, (uint8_t *)room));
	if (told->reloads == engine.reloads &&
	    slice_equal(buffer_slice(&packed), buffer_slice(&told->packed))) {
		buffer_free(&packed);
		return false;
	}
	buffer_free(&told->packed);
	told->packed = packed;
	told->reloads = engine.reloads;
	return true;
}

static void
describe(struct batch *batch, const struct pod *pod)
{
	static const State states[] = { STATE__PENDING, STATE__READY, STATE__DRAINING };
	struct told *told = told_of(&pod->endpoint);
	EndpointStatus status = ENDPOINT_STATUS__INIT;
	struct buffer why = { 0 };

	health_explain(pod, &why);
	if (buffer_length(&why) == 0)
		network_explain(pod, &why);
	status.state = states[pod_shown_state(pod)];
	status.healthy = pod->health.passing;
	status.drained = status.state == STATE__DRAINING && pod_is_drained(pod);
	status.reason = stream_text(&batch->arena, buffer_slice(&why));
	status.workload_ip = stream_address(&batch->arena, pod);
	buffer_free(&why);
	if (!is_news(told, &status))
		return;
	if (told->authority != NULL)
		status.ca_certificate = told->authority;
	add_status(batch, told, &status);
	foreign_visit_variables(pod, add_variable, batch);
}

static int
flush(struct rpc_call *call, struct batch *batch, size_t least)
{
	if (batch->message.n_statuses < least)
		return 0;
	const int error = rpc_send(call, &batch->message.base);
	supervisor_ack__init(&batch->message);
	arena_free(&batch->arena);
	return error;
}

int
stream_news_send(struct rpc_call *call)
{
	struct batch batch = { .message = SUPERVISOR_ACK__INIT };
	EndpointStatus gone = ENDPOINT_STATUS__INIT;
	const struct pod *pod;
	int error = 0;

	gone.gone = true;
	gone.state = STATE__DRAINING;
	HASH_FOREACH (entry, &told_by_id) {
		uint32_t id;

		memcpy(&id, entry->key, sizeof(id));
		if (error != 0 || pod_find(id) != NULL)
			continue;
		add_status(&batch, entry->value, &gone);
		free_told(hash_remove(&told_by_id, &id, sizeof(id)));
		error = flush(call, &batch, BATCH_MAX);
	}
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (error != 0 || pod->endpoint.origin != ORIGIN_STREAM)
			continue;
		describe(&batch, pod);
		error = flush(call, &batch, BATCH_MAX);
	}
	if (error == 0)
		error = flush(call, &batch, 1);
	arena_free(&batch.arena);
	return error;
}
