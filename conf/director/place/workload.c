/* The kind Workload. Its policy half is checked, held and published with the other policy kinds. */
#include <stdio.h>
#include <sys/param.h>

#include "conf/director/compile/compile.h"
#include "conf/director/place/attach.h"
#include "conf/director/place/place.h"
#include "conf/director/place/pod.h"
#include "conf/director/place/template.h"
#include "conf/director/policy/policy.h"
#include "conf/director/publish/publish.h"

static json_int_t
number(const json_t *status, const char *key)
{
	return json_integer_value(json_object_get(status, key));
}

static void
add_usage(const json_t *spec, const json_t *status, uint64_t amounts[METERS])
{
	const json_t *retained = json_object_get(status, WORKLOAD_RETAINED);
	struct pod_template pod_template;

	template_load(spec, &pod_template);
	const json_int_t replicas = pod_template.replicas;

	amounts[METER_VMS] += pod_template.replicas;
	amounts[METER_VCPU] +=
	    (uint64_t)MAX(replicas * pod_template.run.cpus, number(retained, "vcpu"));
	amounts[METER_MEMORY_MIB] +=
	    (uint64_t)MAX(replicas * pod_template.run.memory, number(retained, "memoryMiB"));
	template_free(&pod_template);
}

/* The larger pods stay for as long as the update fails, so their quota is not yet free. */
static void
retain_quota(struct edit *edit, const struct pod_template *wanted)
{
	uint64_t amounts[METERS] = { 0 };
	struct pod_template old;

	if (edit->old_spec == NULL || edit->old_status == NULL || wanted->replicas == 0)
		return;
	template_load(edit->old_spec, &old);
	if (wanted->run.cpus < old.run.cpus || wanted->run.memory < old.run.memory) {
		add_usage(edit->old_spec, edit->old_status, amounts);
		edit->status = document_built(json_deep_copy(edit->old_status));
		json_object_set_new(edit->status, WORKLOAD_RETAINED,
		    document_built(json_pack("{sI sI}", "vcpu", (json_int_t)amounts[METER_VCPU],
		        "memoryMiB", (json_int_t)amounts[METER_MEMORY_MIB])));
	}
	template_free(&old);
}

static void
read_workload(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	const uint32_t before = scope->report->errors;
	struct pod_template pod_template;

	if (edit->node->kind == NODE_NULL)
		edit->spec = document_json(NULL);
	if (!field_map(scope, edit->node, WORDS(TEMPLATE_KEYS, POLICY_WORKLOAD_KEYS, "vpc")))
		return;
	template_read(scope, edit->node, &pod_template);
	if (scope->report->errors == before)
		template_refuse_secrets(scope, edit->node);
	if (edit->spec == NULL)
		edit->spec = document_json(edit->node);
	attach_read(edit, scope);
	/* Applying it again, even unchanged, starts a workload that a suspension has stopped. */
	if (json_is_true(json_object_get(edit->old_status, WORKLOAD_HALTED)))
		edit->status = document_built(json_object());
	else
		retain_quota(edit, &pod_template);
	template_free(&pod_template);
}

static int
await_last_pod(struct store *store, const struct task_step *step, struct task_progress *progress)
{
	struct store_list pods;
	size_t left = 0;
	const int error = store_list(
	    store, &(struct store_filter){ .kind = KIND_POD, .namespace = step->namespace }, &pods);

	for (size_t i = 0; i < pods.count; i++)
		left += strcmp(pod_workload_name(pods.items[i].spec), step->name) == 0;
	store_list_free(&pods);
	if (left > 0) {
		progress->percent = 0;
		snprintf(
		    progress->message, sizeof(progress->message), "pods yet to stop: %zu", left);
	}
	return error;
}

/* Returns whether its pods are as its spec says. */
static bool
judge(const struct store_object *workload, struct task_progress *progress)
{
	const json_t *status = workload->status;
	const char *phase = document_text(status, "phase"), *why = document_text(status, "message");
	const bool observed = number(status, "observedGeneration") == workload->generation;
	const json_int_t ready = number(status, "updatedReplicas"),
	                 wanted = number(status, "replicas");

	if (observed && json_is_true(json_object_get(status, WORKLOAD_HALTED))) {
		progress->failed = true;
	} else if (observed &&
	    (strcmp(phase, WORKLOAD_RUNNING) == 0 || strcmp(phase, WORKLOAD_STOPPED) == 0 ||
	        strcmp(phase, WORKLOAD_DECLARED) == 0)) {
		return true;
	}
	progress->percent = observed ? (uint32_t)(100 * ready / (wanted + 1)) % 100 : 0;
	if (observed)
		snprintf(progress->message, sizeof(progress->message), "%d of %d ready%s%s",
		    (int)ready, (int)wanted, why[0] != '\0' ? "; " : "", why);
	else
		snprintf(progress->message, sizeof(progress->message), "it is being placed");
	return false;
}

static int
await_pods(struct store *store, const struct task_step *step, struct task_progress *progress)
{
	struct store_object workload;
	int error = store_get(store, KIND_WORKLOAD, step->namespace, step->name, &workload);

	if (error == -ENOENT)
		return step->removed ? await_last_pod(store, step, progress) : 0;
	if (error == 0 && !step->removed && judge(&workload, progress)) {
		/* Callers on other nodes must know where the pods are, too. */
		struct task_step running = *step;

		running.revision = workload.revision;
		error = publish_delivered(store, &running, progress);
		if (error == 0 && progress->percent == 100 &&
		    json_object_get(workload.spec, "vpc") != NULL)
			error = compile_progress(store, step, progress);
	}
	store_object_free(&workload);
	return error;
}

const struct kind kind_workload = {
	.name = KIND_WORKLOAD,
	.plural = "workloads",
	.aliases = WORDS("wl"),
	.columns =
	    (const struct kind_column[]){
	        { "IMAGE", "spec.image" },
	        { "PHASE", "status.phase" },
	        { "READY", "status.readyReplicas" },
	        { "REPLICAS", "status.replicas" },
	        { "REASON", "status.reason" },
	        { 0 },
	    },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_LABEL,
	.anchored = true,
	.read = read_workload,
	.admit = attach_admit,
	.review = policy_review,
	.hold = policy_hold,
	.usage = add_usage,
	.delivered = publish_delivered,
	.progress = await_pods,
};
