/* A node's bundle and profiles. Only what differs from the last is signed and sent. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "conf/bundle/bundle.h"
#include "conf/director/hub/directive.h"
#include "conf/director/policy/profile.h"
#include "conf/director/publish/assemble.h"
#include "conf/director/publish/fleet.h"
#include "conf/director/signer/signer.h"
#include "conf/policy/object.h"
#include "privsep/log.h"

#define TURN_US 50000 /* after which it looks for newer changes */

/* One turn's work. The directives are written together, since each commit waits for the disk. */
struct building {
	struct controller_turn *turn;
	const struct sign_key *key;
	const char *trust_domain;
	struct arena arena;
	struct directive_order *orders; /* one with no body is a withdrawal */
	size_t count;
	size_t built, bundles;
};

static int64_t
monotonic_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void
add_order(struct building *building, struct directive_order order)
{
	struct arena *arena = &building->arena;

	order.name = arena_text(arena, slice_of(order.name));
	if (order.body.data != NULL) {
		order.body.data = arena_text(arena, order.body);
		order.note = arena_text(arena, slice_of(order.note));
	}
	ARENA_APPEND(arena, building->orders, building->count, order);
}

static int
compare_texts(const void *one, const void *other)
{
	return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static void
locate(void *context, const char *host, bool only_ready, json_t *addresses)
{
	const struct replica_list *list = hash_get(&fleet.workloads, host, strlen(host));
	struct fleet_node *node = context;
	struct arena arena = { 0 };
	const char **found = NULL;
	size_t count = 0;

	json_object_set_new(node->located, host, json_true());
	for (const struct replica *replica = list != NULL ? LIST_FIRST(list) : NULL;
	     replica != NULL; replica = LIST_NEXT(replica, of_workload)) {
		if (replica->node != node && replica->address[0] != '\0' &&
		    (replica->ready || !only_ready))
			ARENA_APPEND(&arena, found, count, replica->address);
	}
	if (count > 0)
		qsort(found, count, sizeof(*found), compare_texts);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(addresses, json_string(found[i]));
	arena_free(&arena);
}

static int
compare_replicas(const void *one, const void *other)
{
	const struct replica *left = *(struct replica *const *)one;
	const struct replica *right = *(struct replica *const *)other;
	const int order = strcmp(left->holding->namespace, right->holding->namespace);

	return order != 0 ? order : strcmp(left->host, right->host);
}

/* One replica of each workload that has a pod on the node, by project. */
struct residents {
	struct replica **items;
	size_t count;
};

static struct residents
list_residents(struct arena *arena, const struct fleet_node *node)
{
	struct residents all = { 0 };
	struct replica *replica;
	size_t kept = 0;

	LIST_FOREACH (replica, &node->replicas, of_node)
		ARENA_APPEND(arena, all.items, all.count, replica);
	if (all.count > 0)
		qsort(all.items, all.count, sizeof(void *), compare_replicas);
	for (size_t i = 0; i < all.count; i++) {
		if (kept == 0 || compare_replicas(&all.items[kept - 1], &all.items[i]) != 0)
			all.items[kept++] = all.items[i];
	}
	all.count = kept;
	return all;
}

/* A project that is left out has no workload on the node, so all its calls there are denied. */
static json_t *
make_data(struct building *building, struct fleet_node *node, const struct residents *residents)
{
	struct assembly assembly = {
		.trust_domain = building->trust_domain, .locate = locate, .context = node
	};
	const char **namespaces =
	    arena_array(&building->arena, residents->count + 1, sizeof(char *));

	json_object_clear(node->located);
	json_object_clear(node->left_out);
	for (size_t i = 0; i < residents->count; i++) {
		const struct replica *replica = residents->items[i];
		struct holding *holding = replica->holding;
		const struct policy *policy = holding_policy(holding);

		if (policy == NULL)
			json_object_set_new(node->left_out, holding->namespace, json_true());
		if (policy == NULL ||
		    policy_find_workload(policy, holding->declared.tenant, replica->workload) ==
		        NULL)
			continue;
		if (assembly.count == 0 || assembly.parts[assembly.count - 1].policy != policy) {
			namespaces[assembly.count] = holding->namespace;
			ARENA_APPEND(&building->arena, assembly.parts, assembly.count,
			    (struct assembly_part){ .policy = policy });
		}
		struct assembly_part *part = &assembly.parts[assembly.count - 1];

		ARENA_APPEND(&building->arena, part->workloads, part->count, replica->host);
	}
	json_t *data = assemble(&assembly);

	for (size_t i = 0; i < assembly.count; i++) {
		if (!assembly.parts[i].left_out)
			continue;
		log_warn(
		    "the policy of %s does not fit in the bundle of %s", namespaces[i], node->name);
		json_object_set_new(node->left_out, namespaces[i], json_true());
	}
	return data;
}

/* A report counts for a RuntimePolicy only from the bundle that brought it as it now is. */
static void
note_policies(struct fleet_node *node, const json_t *data, uint64_t revision)
{
	const json_t *objects = json_object_get(assembly_top(data), "objects");
	json_t *policies = document_built(json_object());

	for (size_t i = 0; i < json_array_size(objects); i++) {
		const json_t *object = json_array_get(objects, i);
		const char *name = document_text(json_object_get(object, "metadata"), "name");
		json_t *known = json_object_get(node->policies, name);
		char digest[SIGN_DIGEST_SIZE];

		if (strcmp(document_text(object, "kind"),
		        policy_kind_name(OBJECT_RUNTIME_POLICY)) != 0)
			continue;
		digest_json(object, "", digest);
		if (known != NULL &&
		    strcmp(json_string_value(json_array_get(known, 0)), digest) == 0)
			json_object_set(policies, name, known);
		else
			json_object_set_new(
			    policies, name, json_pack("[sI]", digest, (json_int_t)revision));
	}
	const bool differs = !json_equal(policies, node->policies);

	if (differs)
		status_touch(node);
	json_decref(node->policies);
	node->policies = policies;
	if (differs)
		status_touch(node);
}

static int
send_bundle(
    struct building *building, struct fleet_node *node, const json_t *data, const char *note)
{
	const uint64_t revision = MAX(node->revision + 1, (uint64_t)building->turn->now);
	struct flight *flight = &node->flights[node->flights[0].since != 0];
	struct buffer archive = { 0 };
	const int error = bundle_write_data(data,
	    &(struct bundle_order){
	        .selection.node = node->name, .revision = revision, .key = building->key },
	    &archive);

	if (error == 0) {
		add_order(building,
		    (struct directive_order){ .node = node->name,
		        .kind = DIRECTIVE_BUNDLE,
		        .name = DIRECTIVE_BUNDLE_NAME,
		        .revision = revision,
		        .body = buffer_slice(&archive),
		        .note = note });
		snprintf(node->note, sizeof(node->note), "%s", note);
		node->revision = flight->revision = revision;
		flight->since = flight->since != 0 ? MIN(flight->since, node->since) : node->since;
		node->why[0] = '\0';
		building->bundles++;
	}
	buffer_free(&archive);
	return error;
}

static int
build_bundle(struct building *building, struct fleet_node *node, const struct residents *residents)
{
	json_t *data = make_data(building, node, residents);
	char note[SIGN_DIGEST_SIZE];

	digest_json(data, building->key->id, note);
	const bool differs = strcmp(note, node->note) != 0;
	const int error = differs ? send_bundle(building, node, data, note) : 0;

	if (error == 0)
		note_policies(node, data, differs ? node->revision : 0);
	json_decref(data);
	return error;
}

/* One that is too large fails closed, and does not keep other nodes from theirs. */
static int
build_fitting_bundle(
    struct building *building, struct fleet_node *node, const struct residents *residents)
{
	int error = build_bundle(building, node, residents);

	if (error != -EFBIG)
		return error;
	log_warn("the bundle of %s is too large, so it gets an empty one", node->name);
	error = build_bundle(building, node, &(struct residents){ 0 });
	for (size_t i = 0; i < residents->count; i++)
		json_object_set_new(
		    node->left_out, residents->items[i]->holding->namespace, json_true());
	return error;
}

/* A stored profile has had every approval that it needs. It is signed once. */
static int
sign_profile(const struct building *building, const struct holding *holding, json_t *stored)
{
	struct profile_risk risks[SYSCALL_TABLE_MAX];
	struct profile profile = { 0 };
	struct buffer text = { 0 };

	if (json_object_get(stored, "text") != NULL)
		return 0;
	int error = profile_of_spec(holding->namespace, json_object_get(stored, "spec"), &profile);

	/* A node takes no lower one, and a Profile may be deleted and made again. */
	profile.revision = (uint32_t)(building->turn->now / 1000);
	if (error == 0)
		error = profile_sign(&profile, PROFILE_OWNER, building->key);
	if (error == 0 && profile_risks(&profile, risks) > 0)
		error = profile_sign(&profile, PROFILE_SECURITY, building->key);
	if (error == 0) {
		profile_write(&profile, &text);
		json_object_set_new(stored, "text",
		    document_built(json_stringn(buffer_slice(&text).data, buffer_length(&text))));
	}
	buffer_free(&text);
	profile_free(&profile);
	return error;
}

static int
send_profile(struct building *building, struct fleet_node *node, const struct replica *replica,
    json_t *stored, json_t *wanted)
{
	const char *note = document_text(stored, "note");
	char name[SESSION_NAME_SIZE], tenant[TENANT_SIZE];

	snprintf(name, sizeof(name), "%s/%s/%.39s",
	    namespace_tenant(replica->holding->namespace, tenant), replica->workload,
	    document_text(json_object_get(stored, "spec"), "image"));
	json_t *sent = json_object_get(node->profiles, name);

	if (sent != NULL && strcmp(json_string_value(json_array_get(sent, 0)), note) == 0)
		return json_object_set(wanted, name, sent) == 0 ? 0 : -ENOMEM;
	const int error = sign_profile(building, replica->holding, stored);

	if (error != 0)
		return error;
	add_order(building,
	    (struct directive_order){ .node = node->name,
	        .kind = DIRECTIVE_PROFILE,
	        .name = name,
	        .body = slice_of(document_text(stored, "text")),
	        .note = note });
	return json_object_set_new(wanted, name, json_pack("[sb]", note, false)) == 0 ? 0 : -ENOMEM;
}

static int
build_profiles(
    struct building *building, struct fleet_node *node, const struct residents *residents)
{
	json_t *wanted = document_built(json_object()), *value;
	const char *name;
	int error = 0;

	for (size_t i = 0; i < residents->count; i++) {
		const struct replica *replica = residents->items[i];

		json_object_foreach (replica->holding->profiles, name, value) {
			if (error == 0 &&
			    strcmp(document_text(json_object_get(value, "spec"), "workload"),
			        replica->workload) == 0)
				error = send_profile(building, node, replica, value, wanted);
		}
	}
	json_object_foreach (node->profiles, name, value) {
		if (json_object_get(wanted, name) == NULL)
			add_order(building,
			    (struct directive_order){
			        .node = node->name, .kind = DIRECTIVE_PROFILE, .name = name });
	}
	json_decref(node->profiles);
	node->profiles = wanted;
	return error;
}

static int
write_orders(const struct building *building)
{
	struct store *store = building->turn->store;
	int error = store_begin(store);

	if (error != 0)
		return error;
	for (size_t i = 0; i < building->count && error == 0; i++) {
		const struct directive_order *order = &building->orders[i];

		error = order->body.data != NULL
		    ? directive_put(store, order)
		    : directive_withdraw(store, order->node, order->kind, order->name);
	}
	return store_end(store, error);
}

int
build_waiting(struct controller_turn *turn)
{
	struct building building = { .turn = turn };
	const int64_t start = monotonic_us();
	struct fleet_node *node;
	int error = 0;

	if (TAILQ_EMPTY(&fleet.turns))
		return 0;
	building.key = signer_signing_key();
	building.trust_domain = signer_trust_domain();
	if (building.key == NULL || building.trust_domain == NULL)
		return -ENOTCONN;
	while (error == 0 && monotonic_us() - start < TURN_US && (node = fleet_next()) != NULL) {
		const struct residents residents = list_residents(&building.arena, node);

		if ((error = build_profiles(&building, node, &residents)) == 0)
			error = build_fitting_bundle(&building, node, &residents);
		building.built++;
	}
	log_debug("compiled %zu nodes and signed %zu bundles in %lld us", building.built,
	    building.bundles, (long long)(monotonic_us() - start));
	if (error == 0 && building.count > 0)
		error = write_orders(&building);
	arena_free(&building.arena);
	if (!TAILQ_EMPTY(&fleet.turns))
		turn->again_ms = 0;
	return error;
}
