#include <stdio.h>

#include "conf/director/place/schedule.h"
#include "privsep/slice.h"

#define MILLIS 1000

/* What the step so far has made of a node. */
struct tally {
	struct schedule_room free;
	const char *organization; /* whose pods it has; or NULL */
	uint32_t siblings;        /* pods of the workload in hand */
};

enum fate {
	FATE_FRESH,   /* as its workload wants it */
	FATE_OLD,     /* to be replaced */
	FATE_LOST,    /* the same; but it stays if its node returns first */
	FATE_LEAVING, /* it still takes room */
	FATE_GONE,
	FATES,
};

struct planner {
	const struct schedule_input *input;
	struct arena *arena;
	struct schedule result;
	struct tally *tallies;
	size_t starts;

	/* Of the workload in hand. */
	const struct schedule_workload *workload;
	const struct schedule_pod *pods;
	enum fate *fates;
	uint32_t counts[FATES], ready, spread;
	uint32_t addresses; /* that are left for it */
	bool exclusive;     /* there may never be more pods than replicas */
	char image[NAME_SIZE], own_image[2 * NAME_SIZE];
};

/* With a sign of -1 a pod takes its room, and with 1 gives it back. */
static void
account(struct planner *planner, size_t node, uint32_t cpus, uint32_t memory, int64_t sign)
{
	const struct schedule_node *given = &planner->input->nodes[node];
	struct schedule_room *room = &planner->tallies[node].free;

	room->cpu_millis += sign * cpus * MILLIS;
	room->memory += sign * (memory + (given->has_vm ? given->overhead : 0));
	room->pods += sign;
}

static bool
matches(const struct schedule_node *node, const struct pod_template *wanted)
{
	bool named = json_array_size(wanted->nodes) == 0;
	const char *key;
	json_t *value;
	size_t index;

	json_array_foreach (wanted->nodes, index, value)
		named |=
		    slice_equal_folded(slice_of(json_string_value(value)), slice_of(node->name));
	json_object_foreach (wanted->selector, key, value) {
		if (!json_equal(value, json_object_get(node->labels, key)))
			return false;
	}
	return named && (!wanted->has_ip || prefix_contains(&node->subnet, &wanted->ip));
}

static bool
is_reserved_for_another(const struct schedule_node *node, const struct schedule_workload *workload)
{
	return node->reserved[0] != '\0' && strcmp(node->reserved, workload->organization) != 0;
}

static enum schedule_lack
judge(const struct planner *planner, size_t index)
{
	const struct schedule_workload *workload = planner->workload;
	const struct schedule_node *node = &planner->input->nodes[index];
	const struct placed_spec *run = &workload->pod_template->run;
	const struct tally *tally = &planner->tallies[index];

	if (!node->open || node->draining || !node->capable)
		return LACK_NODE;
	if (!matches(node, workload->pod_template))
		return LACK_MATCH;
	if (run->needs_vm && !node->has_vm)
		return LACK_VM;
	if (workload->pod_template->vpc != NULL && !node->has_vpc)
		return LACK_VPC;
	if (json_object_get(node->images, planner->image) == NULL &&
	    json_object_get(node->images, planner->own_image) == NULL)
		return LACK_IMAGE;
	if ((workload->needs_profile || node->requires_profiles) && !workload->has_profile)
		return LACK_PROFILE;
	if (is_reserved_for_another(node, workload) ||
	    (tally->organization != NULL &&
	        strcmp(tally->organization, workload->organization) != 0))
		return LACK_ROOM;
	const bool fits = tally->free.pods >= 1 &&
	    tally->free.cpu_millis >= (int64_t)run->cpus * MILLIS &&
	    tally->free.memory >= run->memory + (node->has_vm ? node->overhead : 0);

	return fits ? LACK_NONE : LACK_ROOM;
}

/* A node that nobody has yet is one fewer for every other organisation. */
static bool
is_unclaimed(const struct planner *planner, size_t node)
{
	return planner->tallies[node].organization == NULL &&
	    planner->input->nodes[node].reserved[0] == '\0';
}

static bool
is_better(const struct planner *planner, size_t one, size_t other)
{
	const struct tally *first = &planner->tallies[one], *second = &planner->tallies[other];
	const bool claims_differ = is_unclaimed(planner, one) != is_unclaimed(planner, other);

	if (claims_differ && planner->spread >= SCHEDULE_SPREAD)
		return !is_unclaimed(planner, one);
	if (first->siblings != second->siblings)
		return first->siblings < second->siblings;
	if (claims_differ)
		return !is_unclaimed(planner, one);
	if (first->free.memory != second->free.memory)
		return first->free.memory > second->free.memory;
	return strcmp(planner->input->nodes[one].name, planner->input->nodes[other].name) < 0;
}

/* Returns the best node; or SCHEDULE_NONE, and why. */
static size_t
choose(const struct planner *planner, enum schedule_lack *lack)
{
	size_t best = SCHEDULE_NONE;

	*lack = planner->workload->known_lack;
	if (*lack != LACK_NONE)
		return SCHEDULE_NONE;
	*lack = LACK_NODE;
	for (size_t node = 0; node < planner->input->node_count; node++) {
		const enum schedule_lack verdict = judge(planner, node);

		*lack = verdict > *lack ? verdict : *lack;
		if (verdict == LACK_NONE &&
		    (best == SCHEDULE_NONE || is_better(planner, node, best)))
			best = node;
	}
	if (best != SCHEDULE_NONE)
		*lack = planner->addresses > 0 ? LACK_NONE : LACK_ADDRESS;
	return *lack == LACK_NONE ? best : SCHEDULE_NONE;
}

static void
act(struct planner *planner, enum schedule_verb verb, size_t subject)
{
	const struct schedule_action action = { verb,
		(size_t)(planner->workload - planner->input->workloads), subject };

	ARENA_APPEND(planner->arena, planner->result.actions, planner->result.action_count, action);
}

static uint32_t
count_live(const struct planner *planner)
{
	return planner->counts[FATE_FRESH] + planner->counts[FATE_OLD];
}

static void
add_sibling(struct planner *planner, size_t node)
{
	planner->spread += planner->tallies[node].siblings++ == 0;
}

/* Stops a pod that is live, and forgets one that is lost. */
static void
retire(struct planner *planner, size_t index)
{
	const struct schedule_pod *pod = &planner->pods[index];
	const enum fate was = planner->fates[index];

	planner->fates[index] = was == FATE_LOST ? FATE_GONE : FATE_LEAVING;
	planner->counts[was]--;
	planner->counts[planner->fates[index]]++;
	planner->ready -= was != FATE_LOST && pod->ready;
	if (was == FATE_FRESH && pod->node != SCHEDULE_NONE)
		planner->spread -= --planner->tallies[pod->node].siblings == 0;
	act(planner, was == FATE_LOST ? SCHEDULE_FORGET : SCHEDULE_STOP,
	    planner->workload->first_pod + index);
}

static enum fate
find_fate(const struct planner *planner, const struct schedule_pod *pod)
{
	if (pod->stopping)
		return pod->ended || pod->lost ? FATE_GONE : FATE_LEAVING;
	if (pod->lost)
		return FATE_LOST;
	const struct schedule_node *node =
	    pod->node != SCHEDULE_NONE ? &planner->input->nodes[pod->node] : NULL;
	const bool displaced =
	    node != NULL && (node->draining || is_reserved_for_another(node, planner->workload));

	return pod->current && !displaced ? FATE_FRESH : FATE_OLD;
}

static void
take_up(struct planner *planner, const struct schedule_workload *workload)
{
	const struct pod_template *wanted = workload->pod_template;
	struct placed_image image = { 0 };

	planner->workload = workload;
	planner->pods = planner->input->pods + workload->first_pod;
	planner->fates = arena_array(planner->arena, workload->pod_count + 1, sizeof(enum fate));
	memset(planner->counts, 0, sizeof(planner->counts));
	planner->ready = planner->spread = 0;
	planner->addresses =
	    wanted != NULL && wanted->vpc != NULL ? workload->addresses : UINT32_MAX;
	planner->exclusive = wanted != NULL && (wanted->run.fenced || wanted->has_ip);
	if (wanted != NULL && wanted->run.image != NULL)
		placed_image_parse(wanted->run.image, &image);
	snprintf(planner->image, sizeof(planner->image), "%s", image.name);
	snprintf(planner->own_image, sizeof(planner->own_image), "%s/%s", workload->organization,
	    image.name);
	for (size_t i = 0; i < workload->pod_count; i++) {
		const struct schedule_pod *pod = &planner->pods[i];
		const enum fate fate = planner->fates[i] = find_fate(planner, pod);

		planner->counts[fate]++;
		planner->ready += (fate == FATE_FRESH || fate == FATE_OLD) && pod->ready;
		planner->exclusive |= pod->fenced && fate != FATE_GONE;
		if (fate == FATE_FRESH && pod->node != SCHEDULE_NONE)
			add_sibling(planner, pod->node);
		if (fate == FATE_GONE)
			act(planner, SCHEDULE_FORGET, workload->first_pod + i);
	}
}

/* The one of that fate that is least missed: not ready, in a crowd, new. Or SCHEDULE_NONE. */
static size_t
find_spare(const struct planner *planner, enum fate fate)
{
	size_t best = SCHEDULE_NONE;
	uint32_t best_score = 0;

	for (size_t i = 0; i < planner->workload->pod_count; i++) {
		const struct schedule_pod *pod = &planner->pods[i];
		const uint32_t crowd =
		    pod->node != SCHEDULE_NONE ? planner->tallies[pod->node].siblings : 0;
		const uint32_t score = pod->ready ? crowd : UINT32_MAX;

		if (planner->fates[i] == fate && score >= best_score) {
			best = i;
			best_score = score;
		}
	}
	return best;
}

/* Stops what is more than enough. An old pod that serves goes only once another serves for it. */
static void
trim(struct planner *planner)
{
	const uint32_t wanted = planner->workload->replicas;

	while (planner->counts[FATE_FRESH] > wanted)
		retire(planner, find_spare(planner, FATE_FRESH));
	while (planner->counts[FATE_OLD] > 0 && count_live(planner) > wanted) {
		const size_t spare = find_spare(planner, FATE_OLD);

		if (planner->pods[spare].ready && planner->ready <= wanted)
			break;
		retire(planner, spare);
	}
}

static bool
may_start(const struct planner *planner)
{
	const uint32_t wanted = planner->workload->replicas, live = count_live(planner);
	const uint32_t all = live + planner->counts[FATE_LEAVING];

	if (planner->counts[FATE_FRESH] >= wanted)
		return false;
	return planner->exclusive ? all < wanted : live <= wanted && all <= 2 * wanted;
}

static enum schedule_lack
start_pods(struct planner *planner)
{
	enum schedule_lack lack = LACK_NONE;

	while (may_start(planner) && planner->starts < planner->input->starts_max) {
		const struct placed_spec *run = &planner->workload->pod_template->run;
		const size_t node = choose(planner, &lack);

		if (node == SCHEDULE_NONE)
			break;
		account(planner, node, run->cpus, run->memory, -1);
		planner->tallies[node].organization = planner->workload->organization;
		add_sibling(planner, node);
		planner->counts[FATE_FRESH]++;
		planner->addresses--;
		planner->starts++;
		act(planner, SCHEDULE_START, node);
	}
	return lack;
}

/* Would a new pod fit on this one's node, once it has gone? */
static bool
frees_room(struct planner *planner, const struct schedule_pod *pod)
{
	if (pod->node == SCHEDULE_NONE || (planner->addresses == 0 && !pod->frees_address))
		return false;
	account(planner, pod->node, pod->cpus, pod->memory, 1);
	const bool fits = judge(planner, pod->node) == LACK_NONE;

	account(planner, pod->node, pod->cpus, pod->memory, -1);
	return fits;
}

/*
 * Where a new pod cannot start beside the old, one of those goes first: only if its successor will
 * have a place, and only while every new pod serves. So a bad update stops after one.
 */
static enum schedule_lack
make_way(struct planner *planner)
{
	enum schedule_lack lack;
	const bool has_place = choose(planner, &lack) != SCHEDULE_NONE;
	size_t chosen = SCHEDULE_NONE;
	uint32_t fresh_ready = 0;

	for (size_t i = 0; i < planner->workload->pod_count; i++) {
		const struct schedule_pod *pod = &planner->pods[i];

		fresh_ready += planner->fates[i] == FATE_FRESH && pod->ready;
		if (planner->fates[i] == FATE_OLD && (has_place || frees_room(planner, pod)) &&
		    (chosen == SCHEDULE_NONE || !pod->ready))
			chosen = i;
	}
	if (chosen == SCHEDULE_NONE)
		return lack;
	if (planner->counts[FATE_LEAVING] == 0 && fresh_ready == planner->counts[FATE_FRESH])
		retire(planner, chosen);
	return LACK_NONE;
}

static enum schedule_lack
plan_workload(struct planner *planner)
{
	const uint32_t wanted = planner->workload->replicas;

	trim(planner);
	enum schedule_lack lack = start_pods(planner);
	const bool blocked = lack != LACK_NONE || (planner->exclusive && !may_start(planner));

	if (blocked && planner->counts[FATE_OLD] > 0 && planner->counts[FATE_FRESH] < wanted)
		lack = make_way(planner);
	/* The room of its own pods is about to come back, and their addresses. */
	if ((lack == LACK_ROOM || lack == LACK_ADDRESS) && planner->counts[FATE_LEAVING] > 0)
		lack = LACK_NONE;
	/* One that is kept runs again as soon as its node returns. */
	const uint32_t others =
	    count_live(planner) + (planner->exclusive ? planner->counts[FATE_LEAVING] : 0);

	while (planner->counts[FATE_LOST] > 0 && others + planner->counts[FATE_LOST] > wanted)
		retire(planner, find_spare(planner, FATE_LOST));
	for (size_t i = 0; i < planner->workload->pod_count; i++) {
		if (planner->pods[i].node != SCHEDULE_NONE)
			planner->tallies[planner->pods[i].node].siblings = 0;
	}
	return lack;
}

static void
count_room(struct planner *planner)
{
	const struct schedule_input *input = planner->input;

	for (size_t node = 0; node < input->node_count; node++)
		planner->tallies[node].free = input->nodes[node].capacity;
	for (size_t i = 0; i < input->workload_count; i++) {
		const struct schedule_workload *workload = &input->workloads[i];

		for (size_t j = 0; j < workload->pod_count; j++) {
			const struct schedule_pod *pod = &input->pods[workload->first_pod + j];

			if (pod->node == SCHEDULE_NONE || (pod->stopping && pod->ended))
				continue;
			account(planner, pod->node, pod->cpus, pod->memory, -1);
			planner->tallies[pod->node].organization = workload->organization;
		}
	}
}

struct schedule
schedule_make(const struct schedule_input *input, struct arena *arena)
{
	struct planner planner = {
		.input = input,
		.arena = arena,
		.tallies = arena_array(arena, input->node_count + 1, sizeof(struct tally)),
		.result.lacks =
		    arena_array(arena, input->workload_count + 1, sizeof(enum schedule_lack)),
	};

	count_room(&planner);
	for (size_t i = 0; i < input->workload_count; i++) {
		const size_t first = planner.result.action_count;

		take_up(&planner, &input->workloads[i]);
		planner.result.lacks[i] = plan_workload(&planner);
		for (size_t j = first; j < planner.result.action_count; j++) {
			if (planner.result.actions[j].verb == SCHEDULE_START)
				planner.tallies[planner.result.actions[j].subject].siblings = 0;
		}
	}
	return planner.result;
}
