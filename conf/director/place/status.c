/* Tenants read all of this, so it is made of our own words, and tells of no other tenant. */
#include <stdio.h>
#include <sys/param.h>

#include "conf/director/model/document.h"
#include "conf/director/place/attach.h"
#include "conf/director/place/pod.h"
#include "conf/director/place/round.h"

#define MESSAGE_SIZE 256
#define LOST_REASON "SupervisorUnavailable"
#define LOST_TEXT "its node has stopped answering"

static const struct {
	const char *reason, *text;
} lacks[LACKS] = {
	[LACK_NODE] = { "NoNode", "no node that can run pods is connected and open" },
	[LACK_MATCH] = { "NoMatchingNode", "no open node agrees with nodes, nodeSelector and ip" },
	[LACK_VM] = { "NoMatchingNode", "no open node runs microVMs" },
	[LACK_VPC] = { "NoMatchingNode", "no open node has VPCs" },
	[LACK_IMAGE] = { "ImageUnavailable", "no open node holds the image" },
	[LACK_PROFILE] = { "ProfileMissing", "it needs an approved Profile for its image" },
	[LACK_ROOM] = { "NoRoom", "no node has room for a pod of this size" },
	[LACK_ADDRESS] = { "NoAddress", "its subnet has no free address" },
};

/* How a workload's pods stand. */
struct summary {
	uint32_t ready, updated; /* the second are ready and current */
	uint32_t outdated, leaving;
	json_int_t cpus, memory; /* of those that are not leaving */
	bool failing;
	const char *reason; /* or NULL */
	char message[MESSAGE_SIZE];
};

static void
set_text(json_t *object, const char *key, const char *text)
{
	json_object_set_new(object, key, json_string(text));
}

/* Takes the status. */
static int
replace_status(struct store *store, struct store_object *object, json_t *status)
{
	const bool same = json_equal(object->status, status);

	json_decref(object->status);
	object->status = status;
	return same ? 0 : store_put(store, object);
}

static json_t *
describe_pod(const struct schedule_pod *pod, struct placed_state state)
{
	char message[MESSAGE_SIZE];

	if (pod->stopping) {
		state.phase = PLACED_TERMINATING;
		state.reason = PLACED_NO_REASON;
	}
	json_t *status = document_built(placed_state_report(&state));

	if (pod->lost || pod->node == SCHEDULE_NONE) {
		set_text(status, "phase", POD_LOST);
		set_text(status, "reason", LOST_REASON);
		set_text(status, "message", LOST_TEXT);
	} else if (state.reason == PLACED_EXITED) {
		snprintf(message, sizeof(message), "its command ended with status %u",
		    state.exit_status);
		set_text(status, "message", message);
	} else if (state.reason != PLACED_NO_REASON) {
		set_text(status, "message", placed_reason_text(state.reason));
	}
	return status;
}

int
status_show_pod(struct round *round, size_t index)
{
	struct store_object *object = &round->pods[index]->object;
	struct placed_state state = round->pods[index]->state;

	/* In a VPC, its node can say only that it has its address, and not which. */
	if (address_is_ipv4(&state.address))
		attach_address(object->spec, &state.address);
	json_t *status = describe_pod(&round->input.pods[index], state);
	const int64_t change = pod_is_metered(status) - pod_is_metered(object->status);
	const int error = replace_status(round->store, object, status);

	return error != 0 || change == 0 ? error : pod_meter(round->store, object, change);
}

static void
blame_pod(struct summary *summary, const struct store_object *pod)
{
	const char *phase = document_text(pod->status, "phase");
	const char *reason = document_text(pod->status, "reason");
	/* One that is being started again keeps the reason for which it last failed. */
	const bool failing = strcmp(phase, "CREATING") != 0 ||
	    json_integer_value(json_object_get(pod->status, "restarts")) > 0;

	if (reason[0] == '\0' || summary->failing || (summary->reason != NULL && !failing))
		return;
	summary->failing = failing;
	summary->reason = reason;
	snprintf(summary->message, sizeof(summary->message), "pod %.63s: %s", pod->name,
	    document_text(pod->status, "message"));
}

static void
summarize(const struct round *round, size_t index, struct summary *summary)
{
	const struct schedule_workload *workload = &round->input.workloads[index];

	for (size_t i = workload->first_pod; i < workload->first_pod + workload->pod_count; i++) {
		const struct schedule_pod *pod = &round->input.pods[i];
		const bool ready = pod->ready && !pod->stopping && !pod->lost;

		summary->leaving += pod->stopping;
		summary->outdated += !pod->stopping && !pod->current;
		summary->cpus += pod->stopping ? 0 : pod->cpus;
		summary->memory += pod->stopping ? 0 : pod->memory;
		summary->ready += ready;
		summary->updated += ready && pod->current;
		if (!pod->stopping && !ready)
			blame_pod(summary, &round->pods[i]->object);
	}
}

static const char *
choose_phase(const struct summary *summary, uint32_t replicas, enum schedule_lack lack)
{
	if (replicas == 0)
		return summary->leaving > 0 ? "TERMINATING" : WORKLOAD_STOPPED;
	if (summary->updated == replicas && summary->outdated + summary->leaving == 0)
		return WORKLOAD_RUNNING;
	if (summary->ready == 0 && (lack != LACK_NONE || summary->failing))
		return lack != LACK_NONE ? "PENDING" : "FAILED";
	if (lack != LACK_NONE || summary->failing)
		return "DEGRADED";
	return summary->outdated + summary->leaving > 0 ? "UPDATING" : "CREATING";
}

static void
set_reason(struct summary *summary, const char *reason, const char *text)
{
	summary->reason = reason;
	snprintf(summary->message, sizeof(summary->message), "%s", text);
}

/* It only ever falls here, so it is never more than a quota has allowed. May give NULL. */
static json_t *
still_retained(const json_t *status, const struct summary *summary)
{
	json_int_t cpus, memory;

	if (summary->outdated == 0 ||
	    json_unpack(json_object_get(status, WORKLOAD_RETAINED), "{sI sI}", "vcpu", &cpus,
	        "memoryMiB", &memory) != 0)
		return NULL;
	return document_built(json_pack("{sI sI}", "vcpu", MIN(cpus, summary->cpus), "memoryMiB",
	    MIN(memory, summary->memory)));
}

int
status_show_workload(struct round *round, size_t index, enum schedule_lack lack)
{
	const struct round_group *group = round->groups[index];
	struct census_workload *workload = group->workload;
	const bool runs = workload->pod_template.run.image != NULL;
	struct summary summary = { 0 };

	summarize(round, index, &summary);
	const char *phase = choose_phase(&summary, round->input.workloads[index].replicas, lack);

	if (!workload->readable)
		set_reason(&summary, "SpecRefused", "this director cannot read its spec");
	else if (runs && group->halted)
		set_reason(&summary, "Suspended",
		    group->suspended
		        ? "its organisation is suspended"
		        : "its organisation was suspended; apply it again to start it");
	else if (lack != LACK_NONE)
		set_reason(&summary, lacks[lack].reason, lacks[lack].text);
	if (!runs && summary.leaving == 0)
		phase = WORKLOAD_DECLARED;
	return replace_status(round->store, &workload->object,
	    document_built(json_pack("{ss sI si si si ss* ss* so* so*}", "phase", phase,
	        "observedGeneration", (json_int_t)workload->object.generation, "replicas",
	        (int)workload->pod_template.replicas, "readyReplicas", (int)summary.ready,
	        "updatedReplicas", (int)summary.updated, "reason", summary.reason, "message",
	        summary.reason != NULL ? summary.message : NULL, WORKLOAD_HALTED,
	        runs && group->halted ? json_true() : NULL, WORKLOAD_RETAINED,
	        still_retained(workload->object.status, &summary))));
}
