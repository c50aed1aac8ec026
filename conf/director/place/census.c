#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "conf/director/model/document.h"
#include "conf/director/network/network.h"
#include "conf/director/place/census.h"
#include "conf/director/place/pod.h"
#include "privsep/log.h"

#define KEY_SIZE (STORE_OWNER_SIZE + STORE_NAME_SIZE)
#define AMOUNT_MAX (INT64_C(1) << 40) /* so that no node can make a sum overflow */

static bool
has_capability(const json_t *status, const char *wanted)
{
	const json_t *each;
	size_t index;

	json_array_foreach (json_object_get(status, "capabilities"), index, each) {
		if (json_is_string(each) && strcmp(json_string_value(each), wanted) == 0)
			return true;
	}
	return false;
}

static int64_t
amount(const json_t *status, const char *group, const char *key)
{
	const json_int_t given =
	    json_integer_value(json_object_get(json_object_get(status, group), key));

	return MIN(MAX(given, 0), AMOUNT_MAX);
}

static void
prepare_node(void *entry)
{
	struct census_node *node = entry;
	const json_t *spec = node->object.spec, *status = node->object.status, *image;
	const bool has_vm = has_capability(status, CAPABILITY_VM);
	size_t index;

	node->labels = document_built(json_object());
	json_object_update(node->labels, json_object_get(status, "labels"));
	json_object_update(node->labels, node->object.labels);
	node->images = document_built(json_object());
	json_array_foreach (json_object_get(status, "images"), index, image) {
		json_object_set_new(node->images,
		    json_is_string(image) ? json_string_value(image) : document_text(image, "name"),
		    json_true());
	}
	node->described = (struct schedule_node){
		.name = node->object.name,
		.reserved = document_text(spec, "organization"),
		.open = !json_is_true(json_object_get(spec, "unschedulable")),
		.draining = json_is_true(json_object_get(spec, "drain")),
		.capable = has_capability(status, CAPABILITY_RUNTIME) &&
		    (has_vm || has_capability(status, CAPABILITY_NAMESPACE)),
		.has_vm = has_vm,
		.has_vpc = has_capability(status, CAPABILITY_VPC),
		.requires_profiles = has_capability(status, CAPABILITY_PROFILES_REQUIRED),
		.capacity = { amount(status, "capacity", "cpuMillis"),
		    amount(status, "capacity", "memoryMiB"), amount(status, "capacity", "pods") },
		.overhead = amount(status, "overhead", "memoryMiB"),
		.labels = node->labels,
		.images = node->images,
	};
	prefix_parse(slice_of(document_text(status, "subnet")), &node->described.subnet);
}

static void
clear_node(void *entry)
{
	struct census_node *node = entry;

	json_decref(node->labels);
	json_decref(node->images);
}

static void
prepare_workload(void *entry)
{
	struct census_workload *workload = entry;

	if (workload->generation != workload->object.generation)
		workload->lack = LACK_NONE;
	workload->generation = workload->object.generation;
	workload->readable = template_load(workload->object.spec, &workload->pod_template);
	workload->profile_epoch = 0;
}

static void
clear_workload(void *entry)
{
	template_free(&((struct census_workload *)entry)->pod_template);
}

static const struct table {
	const char *kind;
	size_t size;
	/* Make and free what follows from the object. */
	void (*prepare)(void *entry), (*clear)(void *entry);
} tables[CENSUS_TABLES] = {
	[CENSUS_ORGANIZATIONS] = { "Organization", sizeof(struct store_object), NULL, NULL },
	[CENSUS_PROJECTS] = { "Project", sizeof(struct store_object), NULL, NULL },
	[CENSUS_NODES] = { "Node", sizeof(struct census_node), prepare_node, clear_node },
	[CENSUS_WORKLOADS] = { KIND_WORKLOAD, sizeof(struct census_workload), prepare_workload,
	    clear_workload },
	[CENSUS_PODS] = { KIND_POD, sizeof(struct census_pod), NULL, NULL },
};

static size_t
make_key(const char *where, const char *name, char key[KEY_SIZE])
{
	snprintf(key, KEY_SIZE, "%s/%s", where, name);
	return strlen(key);
}

void *
census_find(
    const struct census *census, enum census_table table, const char *namespace, const char *name)
{
	char key[KEY_SIZE];

	return hash_get(&census->tables[table], key, make_key(namespace, name, key));
}

static void
clear(enum census_table table, void *entry)
{
	if (tables[table].clear != NULL)
		tables[table].clear(entry);
	store_object_free(entry);
}

/* Takes the object, and leaves it zeroed. */
static void
enter(struct census *census, enum census_table table, struct store_object *object)
{
	char key[KEY_SIZE];
	const size_t length =
	    make_key(table == CENSUS_PODS ? object->owner : object->namespace, object->name, key);
	struct store_object *entry = hash_get(&census->tables[table], key, length);

	if (entry != NULL)
		clear(table, entry);
	else if ((entry = calloc(1, tables[table].size)) == NULL ||
	    hash_put(&census->tables[table], key, length, entry) != 0)
		log_fatal("out of memory");
	*entry = *object;
	*object = (struct store_object){ 0 };
	if (tables[table].prepare != NULL)
		tables[table].prepare(entry);
}

static int
follow(struct census *census, struct store *store, enum census_table table,
    const struct store_change *change)
{
	struct store_object object;
	char key[KEY_SIZE];
	const int error = store_get(store, change->kind, change->namespace, change->name, &object);

	census->changed = true;
	if (error == 0)
		enter(census, table, &object);
	if (error != -ENOENT)
		return error;
	void *entry = hash_remove(&census->tables[table], key,
	    make_key(table == CENSUS_PODS ? change->owner : change->namespace, change->name, key));

	if (entry != NULL)
		clear(table, entry);
	free(entry);
	return 0;
}

static int
follow_changes(struct census *census, struct store *store, const struct store_changes *changes)
{
	int error = 0;

	for (size_t i = 0; i < changes->count && error == 0; i++) {
		const struct store_change *change = &changes->items[i];

		if (strcmp(change->kind, "Profile") == 0) {
			census->profile_epoch++;
			census->changed = true;
		}
		for (const char *const *kind = WORDS(KIND_VPC, KIND_SUBNET, KIND_ALLOCATION);
		     *kind != NULL; kind++) {
			if (strcmp(change->kind, *kind) == 0 && change->event != STORE_TOUCHED)
				census->changed |=
				    json_object_del(census->addresses, change->namespace) == 0;
		}
		for (enum census_table table = 0; table < CENSUS_TABLES; table++) {
			if (strcmp(change->kind, tables[table].kind) == 0)
				error = follow(census, store, table, change);
		}
	}
	return error;
}

static int
load(struct census *census, struct store *store)
{
	int error = 0;

	census_free(census);
	census->loaded = census->changed = true;
	census->profile_epoch = 1;
	census->addresses = document_built(json_object());
	for (enum census_table table = 0; table < CENSUS_TABLES && error == 0; table++) {
		struct store_list list;

		error =
		    store_list(store, &(struct store_filter){ .kind = tables[table].kind }, &list);
		for (size_t i = 0; i < list.count; i++)
			enter(census, table, &list.items[i]);
		store_list_free(&list);
	}
	return error;
}

/* A node is heard only about the pods that it has. */
static int
take_news(const struct directive *directive, void *context)
{
	struct census *census = context;
	struct census_pod *pod = directive->kind == DIRECTIVE_POD
	    ? census_find(census, CENSUS_PODS, directive->node, directive->name)
	    : NULL;

	if (pod == NULL)
		return 0;
	json_t *report = json_loadb(directive->report.data, directive->report.length, 0, NULL);

	if (!placed_state_read(report, &pod->state) || pod->state.phase == PLACED_STOPPED)
		pod->state = (struct placed_state){ 0 };
	if (directive->state == DIRECTIVE_FAILED)
		pod->state =
		    (struct placed_state){ .phase = PLACED_FAILED, .reason = PLACED_SPEC_REFUSED };
	pod->ended = directive->state == DIRECTIVE_REMOVED;
	census->changed = true;
	json_decref(report);
	return 0;
}

int
census_refresh(struct census *census, struct store *store)
{
	struct store_changes changes;
	int error = store_changes(store, census->loaded ? census->revision : -1, &changes);

	if (error == -ESTALE)
		error = load(census, store);
	else if (error == 0)
		error = follow_changes(census, store, &changes);
	census->revision = changes.revision;
	store_changes_free(&changes);
	return error != 0 ? error : directive_news(store, &census->news, take_news, census);
}

void
census_free(struct census *census)
{
	for (enum census_table table = 0; table < CENSUS_TABLES; table++) {
		HASH_FOREACH (entry, &census->tables[table])
			clear(table, entry->value);
		hash_free(&census->tables[table], free);
	}
	json_decref(census->addresses);
	*census = (struct census){ 0 };
}
