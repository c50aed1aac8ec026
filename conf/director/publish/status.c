/* Writing each RuntimePolicy's status. A node is heard only on those that its bundle has. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "conf/director/publish/fleet.h"
#include "conf/director/publish/fold.h"

#define FOLD_EVERY_MS 200
#define FOLD_PATIENCE_MS 2000 /* for nodes that wait to be built */
#define FOLDS_MAX 200         /* in one turn */

void
status_touch(const struct fleet_node *node)
{
	const char *name;
	json_t *value;

	json_object_foreach (node->policies, name, value) {
		json_object_set_new(fleet.unfolded, name, json_true());
	}
}

static const json_t *
find_report(const struct fleet_node *node, const char *name, const json_t *sent)
{
	const json_t *policies = json_object_get(node->report, "policies");

	if (node->applied < (uint64_t)json_integer_value(json_array_get(sent, 1)))
		return NULL;
	for (size_t i = 0; i < json_array_size(policies); i++) {
		if (strcmp(document_text(json_array_get(policies, i), "name"), name) == 0)
			return json_array_get(policies, i);
	}
	return NULL;
}

static int
compare_shards(const void *one, const void *other)
{
	return strcmp(((const struct shard *)one)->node, ((const struct shard *)other)->node);
}

static json_t *
fold_object(const struct store_object *object, const char *name, int64_t now)
{
	struct arena arena = { 0 };
	struct shard *shards = NULL;
	size_t count = 0;

	HASH_FOREACH (entry, &fleet.nodes) {
		const struct fleet_node *node = entry->value;
		const json_t *sent = json_object_get(node->policies, name);

		if (sent != NULL)
			ARENA_APPEND(&arena, shards, count,
			    ((struct shard){ node->name, find_report(node, name, sent) }));
	}
	if (count > 0)
		qsort(shards, count, sizeof(*shards), compare_shards);
	json_t *status = fold_status(&(struct folding){ .shards = shards,
	    .count = count,
	    .enforce = strcasecmp(document_text(object->spec, "mode"), "enforce") == 0,
	    .earlier = object->status,
	    .now = now });

	json_object_set_new(status, "observedGeneration", json_integer(object->generation));
	arena_free(&arena);
	return status;
}

/* A tenant's is NAME.PROJECT.ORG on a node, and an operator's has fewer dots. */
static int
write_one(struct controller_turn *turn, const char *name)
{
	const char *last = strrchr(name, '.');
	const char *dot = last != NULL ? memrchr(name, '.', (size_t)(last - name)) : NULL;
	char namespace[NAMESPACE_SIZE] = "", own[STORE_NAME_SIZE];
	struct store_object object;

	snprintf(own, sizeof(own), "%.*s", (int)(dot != NULL ? (size_t)(dot - name) : strlen(name)),
	    name);
	if (dot != NULL && !namespace_of_tenant(dot + 1, NULL, namespace))
		return 0;
	int error = store_get(turn->store, "RuntimePolicy", namespace, own, &object);

	/* If it has changed again, its nodes are yet to be marked, and so is it. */
	if (error == 0 && object.revision <= fleet.seen) {
		json_t *status = fold_object(&object, name, turn->now);

		json_decref(object.status);
		object.status = status;
		error = store_put(turn->store, &object);
	}
	store_object_free(&object);
	return error == -ENOENT ? 0 : error;
}

int
status_write(struct controller_turn *turn)
{
	const bool building = !TAILQ_EMPTY(&fleet.turns);
	void *next;

	fleet.starting &= building;
	if (json_object_size(fleet.unfolded) == 0 || fleet.starting)
		return 0;
	const int64_t wait =
	    fleet.folded + (building ? FOLD_PATIENCE_MS : FOLD_EVERY_MS) - turn->now;

	if (wait > 0) {
		turn->again_ms = MIN(turn->again_ms, (uint64_t)MIN(wait, FOLD_PATIENCE_MS));
		return 0;
	}
	int error = store_begin(turn->store);

	if (error != 0)
		return error;
	fleet.folded = turn->now;
	for (size_t i = 0; i < FOLDS_MAX && error == 0 && (next = json_object_iter(fleet.unfolded));
	     i++) {
		error = write_one(turn, json_object_iter_key(next));
		json_object_del(fleet.unfolded, json_object_iter_key(next));
	}
	if (json_object_size(fleet.unfolded) > 0)
		turn->again_ms = MIN(turn->again_ms, FOLD_EVERY_MS);
	return store_end(turn->store, error);
}
