/* Which nodes a change touches. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/network/network.h"
#include "conf/director/place/pod.h"
#include "conf/director/publish/fleet.h"
#include "privsep/log.h"

struct fleet fleet;

static void *
make_entry(struct hash *hash, const char *key, size_t size)
{
	void *entry = calloc(1, size);

	if (entry == NULL)
		log_fatal("out of memory");
	arena_index(hash, key, strlen(key), entry);
	return entry;
}

void
fleet_start(void)
{
	fleet_free();
	TAILQ_INIT(&fleet.turns);
	fleet.unfolded = document_built(json_object());
	fleet.starting = true;
	fleet_holding("");
}

static void
free_node(void *value)
{
	struct fleet_node *node = value;

	json_decref(node->located);
	json_decref(node->left_out);
	json_decref(node->policies);
	json_decref(node->profiles);
	json_decref(node->report);
	free(node);
}

void
fleet_free(void)
{
	hash_free(&fleet.holdings, holding_free);
	hash_free(&fleet.nodes, free_node);
	hash_free(&fleet.replicas, free);
	hash_free(&fleet.workloads, free);
	hash_free(&fleet.lanes, free);
	json_decref(fleet.unfolded);
	fleet = (struct fleet){ 0 };
}

struct holding *
fleet_find_holding(const char *namespace)
{
	return hash_get(&fleet.holdings, namespace, strlen(namespace));
}

struct fleet_node *
fleet_find_node(const char *name)
{
	return hash_get(&fleet.nodes, name, strlen(name));
}

struct holding *
fleet_holding(const char *namespace)
{
	struct holding *holding = fleet_find_holding(namespace);

	if (holding != NULL)
		return holding;
	holding = make_entry(&fleet.holdings, namespace, sizeof(*holding));
	snprintf(holding->namespace, sizeof(holding->namespace), "%s", namespace);
	for (enum declared_kind kind = 0; kind < DECLARED_KINDS; kind++)
		holding->objects[kind] = document_built(json_object());
	holding->profiles = document_built(json_object());
	holding->vpcs = document_built(json_object());
	holding->named = document_built(json_object());
	holding->declared_stale = holding->policy_stale = true;
	return holding;
}

struct fleet_node *
fleet_node(const char *name)
{
	struct fleet_node *node = fleet_find_node(name);

	if (node != NULL)
		return node;
	node = make_entry(&fleet.nodes, name, sizeof(*node));
	snprintf(node->name, sizeof(node->name), "%s", name);
	node->located = document_built(json_object());
	node->left_out = document_built(json_object());
	node->policies = document_built(json_object());
	node->profiles = document_built(json_object());
	return node;
}

static void
leave_lane(struct fleet_node *node)
{
	struct lane *lane = node->lane;

	if (lane == NULL)
		return;
	node->lane = NULL;
	TAILQ_REMOVE(&lane->nodes, node, waiting);
	if (!TAILQ_EMPTY(&lane->nodes))
		return;
	TAILQ_REMOVE(&fleet.turns, lane, next);
	free(hash_remove(&fleet.lanes, lane->organization, strlen(lane->organization)));
}

void
fleet_mark(struct fleet_node *node, const char *namespace, int64_t since, bool urgent)
{
	char organization[NAMESPACE_SIZE];

	if (!node->joined)
		return;
	if (node->lane == NULL || since < node->since)
		node->since = since;
	if (node->lane != NULL && !urgent)
		return;
	leave_lane(node);
	namespace_organization(namespace, organization);
	if ((node->lane = hash_get(&fleet.lanes, organization, strlen(organization))) == NULL) {
		node->lane = make_entry(&fleet.lanes, organization, sizeof(*node->lane));
		memcpy(node->lane->organization, organization, sizeof(organization));
		TAILQ_INIT(&node->lane->nodes);
		TAILQ_INSERT_TAIL(&fleet.turns, node->lane, next);
	}
	if (urgent)
		TAILQ_INSERT_HEAD(&node->lane->nodes, node, waiting);
	else
		TAILQ_INSERT_TAIL(&node->lane->nodes, node, waiting);
}

struct fleet_node *
fleet_next(void)
{
	struct lane *lane = TAILQ_FIRST(&fleet.turns);

	if (lane == NULL)
		return NULL;
	struct fleet_node *node = TAILQ_FIRST(&lane->nodes);

	TAILQ_REMOVE(&fleet.turns, lane, next);
	TAILQ_INSERT_TAIL(&fleet.turns, lane, next);
	leave_lane(node);
	return node;
}

void
holding_each_linked(
    struct holding *holding, void (*visit)(struct holding *linked, void *context), void *context)
{
	const char *namespace;
	json_t *value;

	holding_declared(holding);
	json_object_foreach (holding->named, namespace, value) {
		struct holding *other = fleet_find_holding(namespace);

		if (other == NULL)
			continue;
		holding_declared(other);
		if (json_object_get(other->named, holding->namespace) != NULL)
			visit(other, context);
	}
}

/* The context is the change's revision. They come oldest first, so once in a turn is enough. */
static void
touch_holding(struct holding *holding, void *context)
{
	struct replica *replica;

	holding->policy_stale = true;
	if (holding->touched_at == fleet.turn)
		return;
	holding->touched_at = fleet.turn;
	LIST_FOREACH (replica, &holding->replicas, of_holding)
		fleet_mark(replica->node, holding->namespace, *(const int64_t *)context, false);
}

static void
touch_workload(const struct holding *holding, const char *name, int64_t since)
{
	char host[HOST_SIZE], tenant[TENANT_SIZE];
	struct replica *replica;

	snprintf(host, sizeof(host), "%.63s.%s.nova", name,
	    namespace_tenant(holding->namespace, tenant));
	const struct replica_list *list = hash_get(&fleet.workloads, host, strlen(host));

	if (list == NULL)
		return;
	LIST_FOREACH (replica, list, of_workload)
		fleet_mark(replica->node, holding->namespace, since, true);
}

static void
touch_mention(struct holding *holding, const struct mention *mention, int64_t since)
{
	const struct project *project = &holding->declared;
	const struct declarations *workloads = &project->lists[DECLARED_WORKLOAD];
	char namespace[NAMESPACE_SIZE];

	if (strcmp(mention->tenant, project->tenant) != 0) {
		struct holding *other = namespace_of_tenant(mention->tenant, NULL, namespace)
		    ? fleet_find_holding(namespace)
		    : NULL;

		/* A project is not made to work by one that it does not name. */
		if (other == NULL ||
		    (!other->declared_stale && !json_object_get(other->named, holding->namespace)))
			return;
		touch_holding(other, &since);
		touch_holding(holding, &since);
	} else if (mention->selector == NULL) {
		touch_workload(holding, mention->name, since);
	} else {
		for (size_t i = 0; i < workloads->count; i++) {
			if (mention_selects(mention, &workloads->items[i]))
				touch_workload(holding, workloads->items[i].name, since);
		}
	}
}

/*
 * A rule is in the bundles of the workloads at its two ends. The declarations may be behind, but
 * whatever has changed a workload since has marked every node that has it.
 */
static void
touch_rule(struct holding *holding, const json_t *essence, int64_t since)
{
	struct arena arena = { 0 };
	const struct node *rule =
	    document_node(&arena, json_array_get(essence, 1), (struct place){ 0 });

	if (holding->declared.kept == NULL)
		holding_declared(holding);
	for (const char *const *end = WORDS("from", "to"); *end != NULL; end++) {
		for (size_t i = 0; i < mention_count(rule, *end); i++) {
			const struct mention mention =
			    mention_at(&holding->declared, rule, *end, i);

			touch_mention(holding, &mention, since);
		}
	}
	arena_free(&arena);
}

static void
touch_everything(int64_t since)
{
	fleet_holding("")->declared_stale = true;
	HASH_FOREACH (entry, &fleet.holdings) {
		touch_holding(entry->value, &since);
	}
}

static void
touch_declared(struct holding *holding, enum declared_kind kind, int64_t since)
{
	struct holding *cluster = fleet_holding("");

	if (holding == cluster) {
		touch_everything(since);
		return;
	}
	if (kind == DECLARED_WORKLOAD && holding->linked_at != fleet.turn) {
		holding->linked_at = fleet.turn;
		holding_each_linked(holding, touch_holding, &since);
	}
	touch_holding(holding, &since);
	if (kind != DECLARED_CONFIG_MAP && kind != DECLARED_SERVICE)
		return;
	holding_declared(cluster);
	if (json_object_get(cluster->named, holding->namespace) != NULL)
		touch_everything(since);
}

static void
take_declared(enum declared_kind kind, const struct store_object *object, int64_t since)
{
	char home[NAMESPACE_SIZE], tenant[TENANT_SIZE], name[STORE_NAME_SIZE + TENANT_SIZE];
	struct holding *holding =
	    fleet_holding(declared_home(kind, object->namespace, object->name, home));
	const json_t *old = json_object_get(holding->objects[kind], object->name);
	json_t *new =
	    object->spec != NULL ? declared_essence(kind, object->labels, object->spec) : NULL;

	if (kind == DECLARED_RUNTIME_POLICY) {
		snprintf(name, sizeof(name), "%s%s%s", object->name, home[0] != '\0' ? "." : "",
		    namespace_tenant(home, tenant));
		json_object_set_new(fleet.unfolded, name, json_true());
	}
	if (old == new || json_equal(old, new)) {
		json_decref(new);
		return;
	}
	/* At the first turn every node waits already. */
	if (fleet.turn > 0 && kind == DECLARED_RULE) {
		touch_rule(holding, old, since);
		touch_rule(holding, new, since);
	} else if (fleet.turn > 0) {
		touch_declared(holding, kind, since);
	}
	if (new != NULL)
		json_object_set_new(holding->objects[kind], object->name, new);
	else
		json_object_del(holding->objects[kind], object->name);
	holding->declared_stale = holding->policy_stale = true;
}

static void
take_vpc(const struct store_object *object, int64_t since)
{
	struct holding *holding = fleet_holding(object->namespace);
	json_t *vni = json_object_get(object->status, "vni");

	if (json_equal(vni, json_object_get(json_object_get(holding->vpcs, object->name), "vni")))
		return;
	if (fleet.turn > 0)
		touch_declared(holding, DECLARED_WORKLOAD, since);
	if (vni != NULL)
		json_object_set_new(holding->vpcs, object->name,
		    document_built(json_pack(
		        "{sO ss}", "vni", vni, "cidr", document_text(object->spec, "cidr"))));
	else
		json_object_del(holding->vpcs, object->name);
	holding->declared_stale = holding->policy_stale = true;
}

static void
take_profile(const struct store_object *object, int64_t since)
{
	struct holding *holding = fleet_holding(object->namespace);
	const json_t *old =
	    json_object_get(json_object_get(holding->profiles, object->name), "spec");

	touch_workload(holding, document_text(old, "workload"), since);
	touch_workload(holding, document_text(object->spec, "workload"), since);
	if (object->spec == NULL)
		json_object_del(holding->profiles, object->name);
	else
		json_object_set_new(holding->profiles, object->name,
		    document_built(json_pack("{sO so}", "spec", object->spec, "note",
		        json_sprintf("%s/%lld", object->uid, (long long)object->generation))));
}

/* The context is a replica. Its own node knows of it without a bundle. */
static void
touch_watchers(struct holding *holding, void *context)
{
	const struct replica *moved = context;
	struct replica *replica;

	LIST_FOREACH (replica, &holding->replicas, of_holding) {
		if (replica->node != moved->node &&
		    json_object_get(replica->node->located, moved->host) != NULL)
			fleet_mark(replica->node, holding->namespace, SINCE_ALWAYS, false);
	}
}

static void
touch_address(struct replica *replica)
{
	if (fleet.turn == 0)
		return;
	touch_watchers(replica->holding, replica);
	holding_each_linked(replica->holding, touch_watchers, replica);
}

static void
remove_replica(struct replica *replica)
{
	const struct replica_list *list =
	    hash_get(&fleet.workloads, replica->host, strlen(replica->host));

	if (replica->address[0] != '\0')
		touch_address(replica);
	fleet_mark(replica->node, replica->holding->namespace, SINCE_ALWAYS, false);
	LIST_REMOVE(replica, of_holding);
	LIST_REMOVE(replica, of_node);
	LIST_REMOVE(replica, of_workload);
	if (LIST_EMPTY(list))
		free(hash_remove(&fleet.workloads, replica->host, strlen(replica->host)));
	free(replica);
}

static struct replica *
add_replica(const char *key, const struct store_object *pod)
{
	struct replica *replica = make_entry(&fleet.replicas, key, sizeof(*replica));
	char tenant[TENANT_SIZE];

	replica->holding = fleet_holding(pod->namespace);
	replica->node = fleet_node(pod->owner);
	snprintf(replica->workload, sizeof(replica->workload), "%s", pod_workload_name(pod->spec));
	snprintf(replica->host, sizeof(replica->host), "%.63s.%s.nova",
	    pod_workload_name(pod->spec), namespace_tenant(pod->namespace, tenant));
	struct replica_list *list =
	    hash_get(&fleet.workloads, replica->host, strlen(replica->host));

	if (list == NULL)
		list = make_entry(&fleet.workloads, replica->host, sizeof(*list));
	LIST_INSERT_HEAD(&replica->holding->replicas, replica, of_holding);
	LIST_INSERT_HEAD(&replica->node->replicas, replica, of_node);
	LIST_INSERT_HEAD(list, replica, of_workload);
	fleet_mark(replica->node, pod->namespace, SINCE_ALWAYS, false);
	return replica;
}

static void
take_pod(const struct store_object *pod)
{
	static const struct prefix loopback = { { { [10] = 0xff, 0xff, 127 } }, 96 + 8 };
	char key[STORE_NAMESPACE_SIZE + STORE_NAME_SIZE];
	struct address address;

	snprintf(key, sizeof(key), "%s/%s", pod->namespace, pod->name);
	struct replica *replica = hash_get(&fleet.replicas, key, strlen(key));

	if (replica != NULL &&
	    (pod->spec == NULL || strcmp(replica->node->name, pod->owner) != 0)) {
		remove_replica(hash_remove(&fleet.replicas, key, strlen(key)));
		replica = NULL;
	}
	if (pod->spec == NULL || pod->owner[0] == '\0')
		return;
	if (replica == NULL)
		replica = add_replica(key, pod);
	const bool ready = pod_is_ready(pod->spec, pod->status, NULL);
	const char *text = document_text(pod->status, "address");

	/* At a loopback address, another node would reach itself. */
	if (address_parse(slice_of(text), &address) != 0 || !policy_address_usable(&address) ||
	    prefix_contains(&loopback, &address))
		text = "";
	if (ready == replica->ready && strcmp(text, replica->address) == 0)
		return;
	replica->ready = ready;
	snprintf(replica->address, sizeof(replica->address), "%s", text);
	touch_address(replica);
}

/* Its directives go with it. */
static void
reset_node(struct fleet_node *node)
{
	status_touch(node);
	leave_lane(node);
	node->uid[0] = node->note[0] = node->why[0] = '\0';
	node->joined = node->connected = false;
	memset(node->flights, 0, sizeof(node->flights));
	json_object_clear(node->policies);
	json_object_clear(node->profiles);
}

static void
take_node(const struct store_object *object)
{
	struct fleet_node *node = fleet_node(object->name);

	if (strcmp(node->uid, object->uid) != 0)
		reset_node(node);
	if (object->spec == NULL) {
		if (LIST_EMPTY(&node->replicas))
			free_node(hash_remove(&fleet.nodes, object->name, strlen(object->name)));
		return;
	}
	const struct replica *first = LIST_FIRST(&node->replicas);
	const bool known = node->joined;

	memcpy(node->uid, object->uid, sizeof(node->uid));
	node->joined = true;
	node->connected = json_is_true(json_object_get(object->status, "connected"));
	if (!known)
		fleet_mark(
		    node, first != NULL ? first->holding->namespace : "", SINCE_ALWAYS, false);
}

/* Once a project has gone, and its last pod. */
static void
drop_if_empty(const char *namespace)
{
	const struct holding *holding = fleet_find_holding(namespace);

	if (holding == NULL || namespace[0] == '\0' || !LIST_EMPTY(&holding->replicas))
		return;
	size_t count = json_object_size(holding->profiles) + json_object_size(holding->vpcs);

	for (enum declared_kind kind = 0; kind < DECLARED_KINDS; kind++)
		count += json_object_size(holding->objects[kind]);
	if (count == 0)
		holding_free(hash_remove(&fleet.holdings, namespace, strlen(namespace)));
}

void
fleet_take(const struct store_object *object, int64_t since)
{
	const enum declared_kind kind = declared_kind_of(object->kind);
	char home[NAMESPACE_SIZE];

	if (kind != DECLARED_KINDS)
		take_declared(kind, object, since);
	else if (strcmp(object->kind, KIND_VPC) == 0)
		take_vpc(object, since);
	else if (strcmp(object->kind, "Profile") == 0)
		take_profile(object, since);
	else if (strcmp(object->kind, KIND_POD) == 0)
		take_pod(object);
	else if (strcmp(object->kind, "Node") == 0)
		take_node(object);
	if (object->spec == NULL)
		drop_if_empty(declared_home(kind, object->namespace, object->name, home));
}
