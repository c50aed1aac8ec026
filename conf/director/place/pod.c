#include <stdio.h>

#include "conf/director/ledger/ledger.h"
#include "conf/director/place/place.h"
#include "conf/director/place/pod.h"

const char *
pod_workload_name(const json_t *spec)
{
	return document_text(spec, "workload");
}

bool
pod_is_stopping(const json_t *spec)
{
	return json_is_true(json_object_get(spec, "stopping"));
}

bool
pod_is_ready(const json_t *spec, const json_t *status, const char **address)
{
	const char *given = document_text(status, "address");

	if (pod_is_stopping(spec) || given[0] == '\0' ||
	    strcmp(document_text(status, "phase"), placed_phase_name(PLACED_RUNNING)) != 0)
		return false;
	if (address != NULL)
		*address = given;
	return true;
}

bool
pod_is_metered(const json_t *status)
{
	return strcmp(document_text(status, "phase"), POD_LOST) != 0;
}

int
pod_stop(struct store *store, struct store_object *pod)
{
	if (json_object_set_new(pod->spec, "stopping", json_true()) != 0)
		return -ENOMEM;
	return store_put(store, pod);
}

int
pod_meter(struct store *store, const struct store_object *pod, int64_t sign)
{
	const int64_t change[LEDGER_METERS] = {
		[LEDGER_PODS] = sign,
		[LEDGER_VCPU] = sign * json_integer_value(json_object_get(pod->spec, "cpus")),
		[LEDGER_MEMORY] =
		    sign * json_integer_value(json_object_get(pod->spec, "memoryMiB")),
	};

	return ledger_adjust(store, pod->namespace, document_text(pod->spec, "projectUid"),
	    store_now(store), change);
}

/* Deleting a pod only tells it to end. It keeps its room, and its fence, until it has. */
static int
keep_until_ended(struct batch *batch, const struct edit *edit)
{
	struct store_object pod;
	int error = store_object_init(&pod, KIND_POD, edit->namespace, edit->name);

	if (error != 0)
		return error;
	snprintf(pod.uid, sizeof(pod.uid), "%s", edit->uid);
	snprintf(pod.owner, sizeof(pod.owner), "%s", document_text(edit->old_spec, "node"));
	json_object_update(pod.labels, edit->old_labels);
	json_object_update(pod.spec, edit->old_spec);
	json_object_update(pod.status, edit->old_status);
	error = pod_stop(batch->call->store, &pod);
	store_object_free(&pod);
	return error;
}

static int
await_end(struct store *store, const struct task_step *step, struct task_progress *progress)
{
	const int64_t left = store_count(store,
	    &(struct store_filter){
	        .kind = KIND_POD, .namespace = step->namespace, .name = step->name });

	if (left > 0) {
		progress->percent = 0;
		snprintf(progress->message, sizeof(progress->message), "it is stopping");
	}
	return left < 0 ? (int)left : 0;
}

const struct kind kind_pod = {
	.name = KIND_POD,
	.plural = "pods",
	.aliases = WORDS("po"),
	.columns =
	    (const struct kind_column[]){
	        { "WORKLOAD", "spec.workload" },
	        { "NODE", "spec.node" },
	        { "PHASE", "status.phase" },
	        { "ADDRESS", "status.address" },
	        { "VPC", "spec.vpc.name" },
	        { "RESTARTS", "status.restarts" },
	        { "REASON", "status.reason" },
	        { 0 },
	    },
	.levels = LEVEL_PROJECT,
	.deleters = RIGHT_EDIT,
	.naming = NAMING_LABEL,
	.lingers = true,
	.written = keep_until_ended,
	.progress = await_end,
};
