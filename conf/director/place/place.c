#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/child/child.h"
#include "conf/director/place/attach.h"
#include "conf/director/place/place.h"
#include "conf/director/place/pod.h"
#include "conf/director/place/round.h"
#include "conf/director/publish/publish.h"
#include "conf/director/signer/signer.h"

static struct census census;
static bool unsettled; /* the last round left something to watch for */

static int
order_pod(struct round *round, const struct store_object *pod, struct placed_spec run)
{
	struct buffer json = { 0 }, statement = { 0 };
	char tenant[TENANT_SIZE];

	run.node = pod->owner;
	run.pod = pod->name;
	run.uid = pod->uid;
	run.tenant = namespace_tenant(pod->namespace, tenant);
	run.workload = pod_workload_name(pod->spec);
	int error = placed_spec_write(&run, &json);

	if (error == 0)
		error = signer_state(STATEMENT_POD, buffer_slice(&json), &statement);
	if (error == 0)
		error = directive_put(round->store,
		    &(struct directive_order){ .node = run.node,
		        .kind = DIRECTIVE_POD,
		        .name = run.pod,
		        .body = buffer_slice(&statement),
		        .tenant = run.tenant,
		        .workload = run.workload });
	buffer_free(&json);
	buffer_free(&statement);
	return error;
}

static int
start_pod(struct round *round, const struct schedule_action *action)
{
	const struct round_group *group = round->groups[action->workload];
	const struct store_object *workload = &group->workload->object;
	const struct store_object *node = &round->nodes[action->subject]->object;
	const struct pod_template *wanted = &group->workload->pod_template;
	struct placed_spec run = wanted->run;
	struct store_object pod;
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "%.*s-%08" PRIx32 "%02" PRIx32, POD_STEM_MAX, workload->name,
	    arc4random(), arc4random_uniform(256));
	int error = store_object_init(&pod, KIND_POD, workload->namespace, name);

	if (error != 0)
		return error;
	snprintf(pod.owner, sizeof(pod.owner), "%s", node->name);
	json_object_update(pod.labels, workload->labels);
	json_object_update_new(pod.spec,
	    document_built(json_pack("{ss ss ss ss ss si si sb}", "workload", workload->name,
	        "projectUid", group->project->uid, "node", node->name, "nodeUid", node->uid,
	        "template", wanted->digest, "cpus", (int)run.cpus, "memoryMiB", (int)run.memory,
	        "fenced", run.fenced)));
	json_object_update_new(
	    pod.status, document_built(placed_state_report(&(struct placed_state){ 0 })));
	run.needs_profile = round->input.workloads[action->workload].needs_profile;
	if (wanted->vpc != NULL)
		error = attach_claim(round->store, &pod, json_object_get(workload->spec, "vpc"));
	/* Another pod of this round took the last one, and that brings on another round. */
	const bool outrun = error == -ENOSPC;

	if (error == 0)
		error = store_put(round->store, &pod);
	if (error == 0)
		error = order_pod(round, &pod, run);
	if (error == 0)
		error = pod_meter(round->store, &pod, 1);
	store_object_free(&pod);
	return outrun ? 0 : error;
}

/* Should its node come back, that finds the directive withdrawn. */
static int
forget_pod(struct store *store, const struct store_object *pod)
{
	int error = directive_withdraw(store, pod->owner, DIRECTIVE_POD, pod->name);

	if (error == 0 && pod_is_metered(pod->status))
		error = pod_meter(store, pod, -1);
	if (error == 0)
		error = attach_release(store, pod);
	return error != 0 ? error : store_delete(store, KIND_POD, pod->namespace, pod->name);
}

static int
carry_out(struct round *round, const struct schedule_action *action)
{
	round->groups[action->workload]->acted_on = true;
	if (action->verb == SCHEDULE_START)
		return start_pod(round, action);
	struct store_object *pod = &round->pods[action->subject]->object;

	return action->verb == SCHEDULE_STOP ? pod_stop(round->store, pod)
	                                     : forget_pod(round->store, pod);
}

/* A pod that serves is drained only once its callers have the other replicas' addresses. */
static int
hand_over(struct round *round, struct census_pod *pod, bool has_successors)
{
	struct task_progress progress = { .percent = 100 };
	int error = 0;

	if (pod->handover_end == 0) {
		pod->handover_end = round->now + (int64_t)director.config.placement_handover;
		pod->handover_revision = pod->object.revision;
	}
	if (has_successors && pod->state.phase == PLACED_RUNNING && round->now < pod->handover_end)
		error = publish_delivered(round->store,
		    &(struct task_step){ .kind = &kind_pod,
		        .namespace = pod->object.namespace,
		        .name = pod->object.name,
		        .revision = pod->handover_revision },
		    &progress);
	pod->withdrawn = progress.percent == 100;
	round->watchful |= !pod->withdrawn;
	if (error != 0 || !pod->withdrawn)
		return error;
	return directive_withdraw(round->store, pod->object.owner, DIRECTIVE_POD, pod->object.name);
}

static int
withdraw_stopping(struct round *round)
{
	int error = 0;

	for (size_t i = 0; i < round->input.workload_count; i++) {
		const struct round_group *group = round->groups[i];

		for (size_t j = 0; j < group->pod_count && error == 0; j++) {
			struct census_pod *pod = group->pods[j];

			if (pod_is_stopping(pod->object.spec) && !pod->withdrawn)
				error =
				    hand_over(round, pod, round->input.workloads[i].replicas > 0);
		}
	}
	return error;
}

/* What a round does brings on another, which shows the workloads that this one acted on. */
static int
play(struct round *round)
{
	const struct schedule plan = schedule_make(&round->input, &round->arena);
	int error = 0;

	for (size_t i = 0; round->pods[i] != NULL && error == 0; i++)
		error = status_show_pod(round, i);
	for (size_t i = 0; i < plan.action_count && error == 0; i++)
		error = carry_out(round, &plan.actions[i]);
	if (error == 0)
		error = withdraw_stopping(round);
	for (size_t i = 0; i < round->input.workload_count && error == 0; i++) {
		const struct round_group *group = round->groups[i];

		if (group->workload == NULL)
			continue;
		group->workload->lack = plan.lacks[i];
		if (!group->acted_on || group->suspended)
			error = status_show_workload(round, i, plan.lacks[i]);
	}
	return error;
}

/* Leases are judged in the transaction that acts on them, so none is granted in between. */
static int
run_round(const struct controller_turn *turn)
{
	struct round round = { .store = turn->store, .census = &census, .elected = turn->elected };
	int error = store_begin(turn->store);

	if (error != 0)
		return error;
	round.now = store_now(turn->store);
	error = census_refresh(&census, turn->store);
	census.changed = false;
	if (error == 0)
		error = round_prepare(&round);
	if (error == 0)
		error = play(&round);
	unsettled = round.watchful;
	arena_free(&round.arena);
	return store_end(turn->store, error);
}

int
place_reconcile(struct controller_turn *turn)
{
	int error = store_begin_read(turn->store);

	if (error == 0)
		error = store_end(turn->store, census_refresh(&census, turn->store));
	if (error == 0 && (census.changed || unsettled))
		error = run_round(turn);
	if (error != 0)
		census_free(&census);
	return error;
}
