/* The publisher's turn: what has changed, what nodes have answered, and whether a task is done. */
#include <stdio.h>

#include "conf/director/hub/directive.h"
#include "conf/director/network/network.h"
#include "conf/director/place/pod.h"
#include "conf/director/publish/fleet.h"
#include "conf/director/publish/publish.h"

/* Pods come before nodes, so that each node first waits with its own organisation. */
static const char *const placed_kinds[] = { KIND_VPC, "Profile", KIND_POD, "Node", NULL };

static bool
is_followed(const struct store_change *change)
{
	if (declared_kind_of(change->kind) != DECLARED_KINDS)
		return change->event != STORE_TOUCHED;
	for (const char *const *kind = placed_kinds; *kind != NULL; kind++) {
		if (strcmp(change->kind, *kind) == 0)
			return true;
	}
	return false;
}

static void
take_bundle_outcome(struct fleet_node *node, const struct directive *directive)
{
	json_t *report = json_loadb(directive->report.data, directive->report.length, 0, NULL);

	if (directive->applied != node->applied || !json_equal(report, node->report))
		status_touch(node);
	node->applied = directive->applied;
	json_decref(node->report);
	node->report = report;
	while (node->flights[0].since != 0 && node->flights[0].revision <= directive->applied) {
		node->flights[0] = node->flights[1];
		node->flights[1] = (struct flight){ 0 };
	}
	if (directive->revision != node->revision)
		return;
	node->reissued &= directive->state != DIRECTIVE_APPLIED;
	/* After a restore the node may have a later revision, and then needs one later still. */
	if (directive->state == DIRECTIVE_FAILED && !node->reissued) {
		node->reissued = true;
		node->note[0] = '\0';
		fleet_mark(node, "", SINCE_ALWAYS, false);
	}
}

static int
take_outcome(const struct directive *directive, void *context)
{
	struct fleet_node *node = fleet_find_node(directive->node);

	if (node == NULL || directive->state >= DIRECTIVE_WITHDRAWING)
		return 0;
	json_t *profile = json_object_get(node->profiles, directive->name);

	if (directive->kind == DIRECTIVE_BUNDLE)
		take_bundle_outcome(node, directive);
	else if (directive->kind == DIRECTIVE_PROFILE && profile != NULL)
		json_array_set_new(profile, 1, json_boolean(directive->state == DIRECTIVE_APPLIED));
	else
		return 0;
	if (directive->state != DIRECTIVE_PENDING)
		snprintf(node->why, sizeof(node->why), "%s",
		    directive->state == DIRECTIVE_FAILED ? directive->why : "");
	return 0;
}

/* What an earlier controller sent need not be sent again. */
static int
recall_directive(const struct directive *directive, void *context)
{
	struct fleet_node *node = fleet_find_node(directive->node);
	const char *note = directive->note != NULL ? directive->note : "";

	if (node == NULL || directive->state >= DIRECTIVE_WITHDRAWING)
		return 0;
	if (directive->kind == DIRECTIVE_PROFILE) {
		json_object_set_new(
		    node->profiles, directive->name, json_pack("[sb]", note, false));
	} else {
		snprintf(node->note, sizeof(node->note), "%s", note);
		node->revision = directive->revision;
		node->flights[0] = (struct flight){ directive->revision, SINCE_ALWAYS };
	}
	return take_outcome(directive, context);
}

static int
read_kind(struct store *store, const char *kind)
{
	struct store_list list;
	const int error = store_list(store, &(struct store_filter){ .kind = kind }, &list);

	for (size_t i = 0; i < list.count; i++)
		fleet_take(&list.items[i], SINCE_ALWAYS);
	store_list_free(&list);
	return error;
}

static int
read_everything(struct store *store)
{
	int error = 0;

	fleet_start();
	for (enum declared_kind kind = 0; kind < DECLARED_KINDS && error == 0; kind++)
		error = read_kind(store, declared_kind_names[kind]);
	for (const char *const *kind = placed_kinds; *kind != NULL && error == 0; kind++)
		error = read_kind(store, *kind);
	if (error == 0)
		error = directive_each(store, NULL, DIRECTIVE_BUNDLE, NULL, recall_directive, NULL);
	if (error == 0)
		error =
		    directive_each(store, NULL, DIRECTIVE_PROFILE, NULL, recall_directive, NULL);
	return error;
}

static int
read_change(struct store *store, const struct store_change *change)
{
	struct store_object object;
	int error = store_get(store, change->kind, change->namespace, change->name, &object);

	if (error == -ENOENT &&
	    (error = store_object_init(&object, change->kind, change->namespace, change->name)) ==
	        0) {
		json_decref(object.spec);
		object.spec = NULL;
	}
	if (error == 0)
		fleet_take(&object, change->revision);
	store_object_free(&object);
	return error;
}

/*
 * It reads the log itself, at the same moment as the objects. Otherwise a bundle could have one
 * half of a later change, such as its allow rule and not its deny rule.
 */
static int
read_changes(struct store *store, bool everything)
{
	struct store_changes changes;
	int error = store_changes(store, everything ? -1 : fleet.seen, &changes);

	fleet.turn++;
	for (size_t i = 0; error == 0 && i < changes.count; i++) {
		if (is_followed(&changes.items[i]))
			error = read_change(store, &changes.items[i]);
	}
	if (error == -ESTALE)
		error = read_everything(store);
	if (error == 0)
		fleet.seen = changes.revision;
	store_changes_free(&changes);
	return error;
}

int
publish_reconcile(struct controller_turn *turn)
{
	int error = store_begin_read(turn->store);

	if (error != 0)
		return error;
	error = read_changes(turn->store, turn->everything || fleet.unfolded == NULL);
	if (error == 0)
		error = directive_news(turn->store, &fleet.cursor, take_outcome, NULL);
	if ((error = store_end(turn->store, error)) == 0 && (error = build_waiting(turn)) == 0)
		error = status_write(turn);
	if (error != 0)
		fleet_free();
	return error;
}

struct tally {
	const struct task_step *step;
	struct task_progress *progress;
	size_t nodes, behind;
	const struct fleet_node *example;
};

static bool
is_behind(const struct fleet_node *node, int64_t revision)
{
	const char *name;
	json_t *profile;

	if (!node->connected)
		return false;
	json_object_foreach (node->profiles, name, profile) {
		if (!json_is_true(json_array_get(profile, 1)))
			return true;
	}
	for (size_t i = 0; i < COUNT(node->flights); i++) {
		if (node->flights[i].since != 0 && node->flights[i].since <= revision)
			return true;
	}
	return node->lane != NULL && node->since <= revision;
}

static void
count_holding(struct holding *holding, void *context)
{
	struct tally *tally = context;
	const struct replica *replica;

	LIST_FOREACH (replica, &holding->replicas, of_holding) {
		const struct fleet_node *node = replica->node;

		tally->nodes++;
		if (node->lane == NULL &&
		    json_object_get(node->left_out, holding->namespace) != NULL) {
			tally->progress->failed = true;
			snprintf(tally->progress->message, sizeof(tally->progress->message),
			    "it is stored, but the policy of %.100s does not fit in the bundle of "
			    "node %s, "
			    "which denies its calls",
			    holding->namespace, node->name);
		}
		if (!is_behind(node, tally->step->revision))
			continue;
		tally->behind++;
		if (tally->example == NULL || node->why[0] != '\0')
			tally->example = node;
	}
}

/* Those of its own organisation: how another's nodes are doing is none of the tenant's business. */
static void
count_linked(struct holding *linked, void *context)
{
	struct tally *tally = context;
	char organization[NAMESPACE_SIZE];

	if (namespace_within(
	        linked->namespace, namespace_organization(tally->step->namespace, organization)))
		count_holding(linked, tally);
}

/* Callers elsewhere must hear of a pod that has just become ready. */
static int
has_pod_news(struct store *store, const char *namespace)
{
	struct store_changes changes;
	int found = store_changes(store, fleet.seen, &changes);

	for (size_t i = 0; found == 0 && i < changes.count; i++)
		found = strcmp(changes.items[i].kind, KIND_POD) == 0 &&
		    namespace_within(changes.items[i].namespace, namespace);
	store_changes_free(&changes);
	return found == -ESTALE ? 1 : found;
}

static void
count_step(struct tally *tally)
{
	struct holding *holding = fleet_find_holding(tally->step->namespace);

	if (namespace_level(tally->step->namespace) == LEVEL_PROJECT) {
		if (holding == NULL)
			return;
		count_holding(holding, tally);
		holding_each_linked(holding, count_linked, tally);
		return;
	}
	HASH_FOREACH (entry, &fleet.holdings) {
		holding = entry->value;
		if (namespace_within(holding->namespace, tally->step->namespace))
			count_holding(holding, tally);
	}
}

int
publish_delivered(struct store *store, const struct task_step *step, struct task_progress *progress)
{
	struct tally tally = { .step = step, .progress = progress };
	const int unread = fleet.seen < step->revision ? 1 : has_pod_news(store, step->namespace);

	if (unread != 0) {
		progress->percent = 0;
		snprintf(progress->message, sizeof(progress->message), "compiling the policy");
		return unread < 0 ? unread : 0;
	}
	count_step(&tally);
	if (tally.behind == 0 || progress->failed)
		return 0;
	progress->percent = (uint32_t)(100 * (tally.nodes - tally.behind) / tally.nodes);
	if (tally.example->why[0] != '\0')
		snprintf(progress->message, sizeof(progress->message),
		    "node %s has refused its policy: %.150s", tally.example->name,
		    tally.example->why);
	else
		snprintf(progress->message, sizeof(progress->message),
		    "waiting for node %s%s to enforce the policy", tally.example->name,
		    tally.behind > 1 ? " and others" : "");
	return 0;
}
