#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "conf/director/child/child.h"
#include "conf/director/model/document.h"
#include "conf/director/place/attach.h"
#include "conf/director/place/pod.h"
#include "conf/director/place/round.h"
#include "conf/director/policy/policy.h"

#define STARTS_MAX 64            /* each is signed while all other writers wait */
#define RETRIED_NODES_MAX 100000 /* looked at in one round, for workloads that had none */

static int
oldest_first(const void *one, const void *other)
{
	const struct store_object *left = *(const struct store_object *const *)one;
	const struct store_object *right = *(const struct store_object *const *)other;

	if (left->created != right->created)
		return left->created < right->created ? -1 : 1;
	return strcmp(left->name, right->name);
}

/* An array of pointers to its entries. */
static void *
list_table(struct round *round, enum census_table table)
{
	const struct hash *hash = &round->census->tables[table];
	void **entries = arena_array(&round->arena, hash->count + 1, sizeof(*entries));
	size_t count = 0;

	HASH_FOREACH (entry, hash)
		entries[count++] = entry->value;
	qsort(entries, count, sizeof(*entries), oldest_first);
	return entries;
}

static int
take_presence(const struct presence *presence, void *context)
{
	struct census_node *node = census_find(context, CENSUS_NODES, "", presence->node);

	if (node != NULL) {
		node->presence = *presence;
		node->presence.node = node->object.name;
	}
	return 0;
}

static int
prepare_nodes(struct round *round)
{
	const size_t count = round->census->tables[CENSUS_NODES].count;
	struct schedule_node *nodes = arena_array(&round->arena, count + 1, sizeof(*nodes));

	round->nodes = list_table(round, CENSUS_NODES);
	for (size_t i = 0; i < count; i++)
		round->nodes[i]->presence = (struct presence){ 0 };
	const int error = presence_each(round->store, NULL, take_presence, round->census);

	for (size_t i = 0; i < count; i++) {
		round->nodes[i]->index = i;
		nodes[i] = round->nodes[i]->described;
		nodes[i].open &= round->nodes[i]->presence.connected;
	}
	round->input.nodes = nodes;
	round->input.node_count = count;
	return error;
}

static int
take_lease(const struct presence *presence, void *context)
{
	*(int64_t *)context = MAX(-presence->overdue_ms, 0);
	return 0;
}

/* It is asked only once, since a node that joins under the same name has leases of its own. */
static int64_t
find_last_lease(const struct round *round, struct census_pod *pod)
{
	int64_t left = 0;

	if (pod->last_lease == 0 &&
	    presence_each(round->store, pod->object.owner, take_lease, &left) == 0)
		pod->last_lease = round->now + MAX(left, (int64_t)director.config.nodes_lease);
	return pod->last_lease != 0 ? pod->last_lease : round->now;
}

/*
 * A fenced pod is lost once its lease has surely run out. Any other is given up after a while, and
 * that while starts afresh with each controller, since nodes may have been silent for want of one.
 */
static bool
is_lost(struct round *round, struct census_pod *pod, const struct census_node *node, bool fenced)
{
	const struct director_config *config = &director.config;
	const int64_t margin = (int64_t)config->placement_margin;
	const int64_t patience = (int64_t)config->placement_lost;

	if (node != NULL && node->presence.connected)
		return false;
	round->watchful = true;
	if (node == NULL)
		return !fenced || round->now - find_last_lease(round, pod) > margin;
	return node->presence.silent_ms > patience && round->now - round->elected > patience &&
	    (!fenced || node->presence.overdue_ms > margin);
}

/* A machine that has taken over a node's name says so of pods that the other may still run. */
static bool
has_ended(
    struct round *round, const struct census_pod *pod, const struct census_node *node, bool fenced)
{
	const bool doubted = pod->ended && fenced && (node == NULL || node->presence.barred);

	round->watchful |= doubted;
	return pod->ended && !doubted;
}

static bool
frees_address(const struct census_workload *workload, const json_t *spec)
{
	const char *subnet = workload != NULL ? workload->pod_template.subnet : NULL;

	return subnet == NULL ||
	    strcmp(subnet, document_text(json_object_get(spec, "vpc"), "subnet")) == 0;
}

static struct schedule_pod
describe_pod(struct round *round, const struct round_group *group, struct census_pod *pod)
{
	const json_t *spec = pod->object.spec;
	const struct census_node *node =
	    census_find(round->census, CENSUS_NODES, "", pod->object.owner);
	const bool fenced = json_is_true(json_object_get(spec, "fenced"));

	/* A node that has joined again under the same name has none of its old pods. */
	if (node != NULL &&
	    (node->presence.node == NULL ||
	        strcmp(node->object.uid, document_text(spec, "nodeUid")) != 0))
		node = NULL;
	return (struct schedule_pod){
		.node = node != NULL ? node->index : SCHEDULE_NONE,
		.cpus = (uint32_t)json_integer_value(json_object_get(spec, "cpus")),
		.memory = (uint32_t)json_integer_value(json_object_get(spec, "memoryMiB")),
		.current = group->workload != NULL &&
		    strcmp(document_text(spec, "template"), group->workload->pod_template.digest) ==
		        0,
		.ready = node != NULL && pod->state.phase == PLACED_RUNNING,
		.fenced = fenced,
		.frees_address = frees_address(group->workload, spec),
		.stopping = pod_is_stopping(spec),
		.ended = has_ended(round, pod, node, fenced),
		.lost = is_lost(round, pod, node, fenced),
	};
}

static struct round_group *
find_group(struct round *round, struct hash *index, const char *namespace, const char *name)
{
	char key[STORE_NAMESPACE_SIZE + STORE_NAME_SIZE];

	snprintf(key, sizeof(key), "%s/%s", namespace, name);
	struct round_group *group = hash_get(index, key, strlen(key));

	if (group == NULL) {
		group = arena_array(&round->arena, 1, sizeof(*group));
		group->namespace = namespace;
		arena_index(index, key, strlen(key), group);
		ARENA_APPEND(&round->arena, round->groups, round->input.workload_count, group);
	}
	return group;
}

static void
form_groups(struct round *round)
{
	struct census_workload **workloads = list_table(round, CENSUS_WORKLOADS);
	struct census_pod **pods = list_table(round, CENSUS_PODS);
	struct hash index = { 0 };

	for (; *workloads != NULL; workloads++)
		find_group(round, &index, (*workloads)->object.namespace, (*workloads)->object.name)
		    ->workload = *workloads;
	for (; *pods != NULL; pods++) {
		struct round_group *group = find_group(round, &index, (*pods)->object.namespace,
		    pod_workload_name((*pods)->object.spec));

		ARENA_APPEND(&round->arena, group->pods, group->pod_count, *pods);
	}
	hash_free(&index, NULL);
}

static bool
requires_profiles(const struct store_object *object)
{
	return object != NULL && json_is_true(json_object_get(object->spec, "requireProfiles"));
}

static int
find_profile(const struct round *round, struct census_workload *workload)
{
	const char *name = workload->pod_template.run.image;
	struct placed_image image;

	if (workload->profile_epoch == round->census->profile_epoch)
		return 0;
	placed_image_parse(name, &image);
	const int approved = policy_profile_approved(round->store, workload->object.namespace,
	    workload->object.name, strcmp(name, PLACE_IMAGE_HOST) == 0 ? name : image.digest);

	if (approved < 0)
		return approved;
	workload->has_profile = approved > 0;
	workload->profile_epoch = round->census->profile_epoch;
	return 0;
}

/* The count is kept until the project's addresses change. */
static int
count_addresses(const struct round *round, const struct census_workload *workload, uint32_t *count)
{
	const char *namespace = workload->object.namespace;
	const json_t *vpc = json_object_get(workload->object.spec, "vpc");
	json_t *counts = json_object_get(round->census->addresses, namespace);
	char key[2 * NAME_SIZE];

	if (counts == NULL)
		json_object_set_new(
		    round->census->addresses, namespace, counts = document_built(json_object()));
	snprintf(
	    key, sizeof(key), "%s/%s", document_text(vpc, "name"), document_text(vpc, "subnet"));
	const json_t *known = json_object_get(counts, key);

	*count = (uint32_t)json_integer_value(known);
	if (known != NULL)
		return 0;
	const int error = attach_count(round->store, namespace, vpc, STARTS_MAX + 1, count);

	json_object_set_new(counts, key, json_integer(*count));
	return error;
}

/* However many workloads fit nowhere, they make no round long: they take turns. */
static enum schedule_lack
defer(struct round *round, struct census_workload *workload)
{
	struct census *census = round->census;

	if (workload->lack == LACK_NONE)
		return LACK_NONE;
	if (workload->sweep != census->sweep && round->retries > 0) {
		round->retries--;
		workload->sweep = census->sweep;
		return LACK_NONE;
	}
	census->sweeping |= workload->sweep != census->sweep;
	round->watchful = true;
	return workload->lack;
}

static int
describe_workload(struct round *round, struct round_group *group, bool nodes_require_profiles,
    struct schedule_workload *into)
{
	struct census_workload *workload = group->workload;
	char name[NAMESPACE_SIZE];

	namespace_organization(group->namespace, name);
	into->organization = arena_text(&round->arena, slice_of(name));
	const struct store_object *organization =
	    census_find(round->census, CENSUS_ORGANIZATIONS, "", name);

	group->project =
	    census_find(round->census, CENSUS_PROJECTS, name, group->namespace + strlen(name) + 1);
	if (workload == NULL || organization == NULL || group->project == NULL)
		return 0;
	group->suspended = strcmp(document_text(organization->status, "phase"), "Suspended") == 0;
	group->halted = group->suspended ||
	    json_is_true(json_object_get(workload->object.status, WORKLOAD_HALTED));
	into->pod_template = &workload->pod_template;
	into->replicas = group->halted || !workload->readable ? 0 : workload->pod_template.replicas;
	into->known_lack = defer(round, workload);
	into->needs_profile = workload->pod_template.run.needs_profile ||
	    requires_profiles(organization) || requires_profiles(group->project);
	if (into->replicas == 0)
		return 0;
	int error = workload->pod_template.vpc != NULL
	    ? count_addresses(round, workload, &into->addresses)
	    : 0;

	if (error != 0 || !(into->needs_profile || nodes_require_profiles))
		return error;
	error = find_profile(round, workload);
	into->has_profile = workload->has_profile;
	return error;
}

int
round_prepare(struct round *round)
{
	const size_t pod_count = round->census->tables[CENSUS_PODS].count;
	struct schedule_pod *pods = arena_array(&round->arena, pod_count + 1, sizeof(*pods));
	int error = prepare_nodes(round);
	bool nodes_require_profiles = false;
	size_t next = 0;

	for (size_t i = 0; i < round->input.node_count; i++)
		nodes_require_profiles |= round->input.nodes[i].requires_profiles;
	round->retries = RETRIED_NODES_MAX / (round->input.node_count + 1) + 1;
	round->census->sweep += !round->census->sweeping;
	round->census->sweeping = false;
	form_groups(round);
	struct schedule_workload *workloads =
	    arena_array(&round->arena, round->input.workload_count + 1, sizeof(*workloads));

	round->pods = arena_array(&round->arena, pod_count + 1, sizeof(void *));
	for (size_t i = 0; i < round->input.workload_count && error == 0; i++) {
		struct round_group *group = round->groups[i];

		error = describe_workload(round, group, nodes_require_profiles, &workloads[i]);
		workloads[i].first_pod = next;
		workloads[i].pod_count = group->pod_count;
		for (size_t j = 0; j < group->pod_count; j++, next++) {
			round->pods[next] = group->pods[j];
			pods[next] = describe_pod(round, group, group->pods[j]);
		}
	}
	round->input.workloads = workloads;
	round->input.pods = pods;
	round->input.starts_max = STARTS_MAX;
	return error;
}
