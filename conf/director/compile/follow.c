/* Which VPCs each change touches. One that was compiled from an object remembers it. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/child/child.h"
#include "conf/director/compile/atlas.h"
#include "conf/director/controller/controller.h"
#include "conf/director/network/network.h"
#include "conf/director/place/pod.h"
#include "privsep/log.h"

/* The settings that the atlas was loaded under. */
static char gateway_label[HOST_SIZE], public_pool[HOST_SIZE];

static void
mark_users(const char *kind, const char *name, enum atlas_need need)
{
	HASH_FOREACH (entry, &atlas.vpcs) {
		if (atlas_uses(entry->value, kind, name))
			atlas_mark(entry->value, need);
	}
}

static void
mark_project(struct atlas_project *project)
{
	struct atlas_vpc *vpc;

	TAILQ_FOREACH (vpc, &project->vpcs, entry)
		atlas_mark(vpc, NEED_COMPILING);
}

static void
mark_vni(uint32_t vni)
{
	struct atlas_vpc *vpc = atlas_find(vni);

	if (vpc != NULL)
		atlas_mark(vpc, NEED_COMPILING);
}

/* Marks the project's VPCs that used the object. Returns whether any other might now. */
static bool
mark_former(const struct store_change *change, enum atlas_need need)
{
	struct atlas_project *project = atlas_project(change->namespace);
	struct atlas_vpc *vpc;
	bool others = false;

	if (project == NULL)
		return false;
	TAILQ_FOREACH (vpc, &project->vpcs, entry) {
		if (atlas_uses(vpc, change->kind, change->name))
			atlas_mark(vpc, need);
		others |= vpc->need != NEED_COMPILING;
	}
	return others;
}

static int
follow_vpc(struct store *store, const struct store_change *change)
{
	struct store_object object;

	mark_former(change, change->event == STORE_TOUCHED ? NEED_STATUS : NEED_COMPILING);
	if (change->event != STORE_CREATED)
		return 0;
	const int error = store_get(store, KIND_VPC, change->namespace, change->name, &object);

	if (error == 0)
		atlas_enter(layout_vni(object.status), object.namespace, object.name);
	store_object_free(&object);
	return error == -ENOENT ? 0 : error;
}

/* A VirtualMachine, a Pod or a Workload. Their addresses change only with their specs. */
static int
follow_member(struct store *store, const struct store_change *change)
{
	const bool is_machine = strcmp(change->kind, KIND_MACHINE) == 0;
	struct store_object object;

	if (change->event == STORE_TOUCHED) {
		if (is_machine)
			mark_former(change, NEED_STATUS);
		return 0;
	}
	if (!mark_former(change, NEED_COMPILING) || change->event == STORE_DELETED)
		return 0;
	const int error = store_get(store, change->kind, change->namespace, change->name, &object);
	const json_t *interfaces = json_object_get(object.status, "interfaces");

	for (size_t i = 0; i < json_array_size(interfaces); i++)
		mark_vni(layout_vni(json_array_get(interfaces, i)));
	mark_vni(layout_vni(json_object_get(object.spec, "vpc")));
	store_object_free(&object);
	return error == -ENOENT ? 0 : error;
}

static int
follow_in_project(struct store *store, const struct store_change *change)
{
	struct atlas_project *project = atlas_project(change->namespace);

	if (project != NULL)
		mark_project(project);
	return 0;
}

static int
follow_organization(struct store *store, const struct store_change *change)
{
	HASH_FOREACH (entry, &atlas.projects) {
		struct atlas_project *project = entry->value;

		if (namespace_within(project->namespace, change->name))
			mark_project(project);
	}
	return 0;
}

static int
follow_override(struct store *store, const struct store_change *change)
{
	atlas.overrides_due = true;
	if (change->event != STORE_TOUCHED) {
		mark_users(ATLAS_TAP, change->owner, NEED_COMPILING);
		mark_users(KIND_PORT_SECURITY, change->name, NEED_COMPILING);
	}
	return 0;
}

/* A public pool, or one of its addresses that has become free. */
static int
follow_pool(struct store *store, const struct store_change *change)
{
	const bool is_pool = strcmp(change->kind, KIND_POOL) == 0;

	if (change->namespace[0] != '\0' || (!is_pool && change->event != STORE_DELETED))
		return 0;
	mark_users(ATLAS_ROUTER, "", NEED_COMPILING);
	if (is_pool)
		mark_users(KIND_POOL, change->name, NEED_COMPILING);
	return 0;
}

/* Returns what its VPCs need. */
static enum atlas_need
enter_node(const struct store_object *object)
{
	struct layout_node *known = hash_get(&atlas.nodes, object->name, strlen(object->name));
	struct layout_node now;

	layout_node_read(object, gateway_label, &now);
	if (known == NULL &&
	    ((known = calloc(1, sizeof(*known))) == NULL ||
	        hash_put(&atlas.nodes, object->name, strlen(object->name), known) != 0))
		log_fatal("out of memory");
	const bool came_or_went = known->connected != now.connected;

	known->connected = now.connected;
	const bool changed = memcmp(known, &now, sizeof(now)) != 0;

	*known = now;
	return changed ? NEED_COMPILING : came_or_went ? NEED_STATUS : NEED_NOTHING;
}

/* Its directives went with it, but for any that were written since. */
static int
forget_node(struct store *store, const char *name)
{
	free(hash_remove(&atlas.nodes, name, strlen(name)));
	HASH_FOREACH (entry, &atlas.vpcs) {
		if (atlas_site(entry->value, name) != NULL ||
		    atlas_uses(entry->value, KIND_NODE, name))
			atlas_mark(entry->value, NEED_COMPILING);
		atlas_drop_site(entry->value, name);
	}
	return directive_each(store, name, DIRECTIVE_NETWORK, NULL, atlas_take, NULL);
}

static int
follow_node(struct store *store, const struct store_change *change)
{
	struct store_object object;

	if (change->event == STORE_DELETED)
		return forget_node(store, change->name);
	const int error = store_get(store, KIND_NODE, "", change->name, &object);
	const enum atlas_need need = error == 0 ? enter_node(&object) : NEED_NOTHING;

	if (need != NEED_NOTHING)
		mark_users(KIND_NODE, change->name, need);
	if (need == NEED_COMPILING &&
	    json_is_true(json_object_get(json_object_get(object.status, "vpc"), "gateway")))
		mark_users(ATLAS_ROUTER, "", need);
	store_object_free(&object);
	return error == -ENOENT ? 0 : error;
}

static const struct {
	const char *kind;
	int (*follow)(struct store *store, const struct store_change *change);
} followers[] = {
	{ KIND_VPC, follow_vpc },
	{ KIND_MACHINE, follow_member },
	{ KIND_POD, follow_member },
	{ KIND_WORKLOAD, follow_member },
	{ KIND_SUBNET, follow_in_project },
	{ KIND_SECURITY_GROUP, follow_in_project },
	{ KIND_FLOATING_IP, follow_in_project },
	{ KIND_PORT_SECURITY, follow_override },
	{ KIND_POOL, follow_pool },
	{ KIND_ALLOCATION, follow_pool },
	{ KIND_NODE, follow_node },
	{ "Organization", follow_organization },
};

static int
follow_changes(const struct controller_turn *turn)
{
	int error = 0;

	for (size_t i = 0; i < turn->change_count && error == 0; i++) {
		for (size_t j = 0; j < COUNT(followers); j++) {
			if (strcmp(turn->changes[i].kind, followers[j].kind) == 0)
				error = followers[j].follow(turn->store, &turn->changes[i]);
		}
	}
	return error != 0 ? error : directive_news(turn->store, &atlas.news, atlas_take, NULL);
}

static int
load(struct store *store)
{
	const int64_t revision = store_revision(store);
	struct store_list list;

	if (revision < 0)
		return (int)revision;
	atlas_clear();
	snprintf(gateway_label, sizeof(gateway_label), "%s", director.config.vpc_gateway_label);
	snprintf(public_pool, sizeof(public_pool), "%s", director.config.vpc_public_pool);
	atlas.news = (uint64_t)revision;
	atlas.overrides_due = true;
	int error = store_list(store, &(struct store_filter){ .kind = KIND_VPC }, &list);

	for (size_t i = 0; i < list.count; i++)
		atlas_enter(
		    layout_vni(list.items[i].status), list.items[i].namespace, list.items[i].name);
	store_list_free(&list);
	atlas.seen = revision;
	if (error == 0)
		error = directive_each(store, NULL, DIRECTIVE_NETWORK, NULL, atlas_take, NULL);
	atlas.loaded = atlas.vpcs.count > 0;
	if (error != 0 || !atlas.loaded)
		return error;
	error = store_list(store, &(struct store_filter){ .kind = KIND_NODE }, &list);
	for (size_t i = 0; i < list.count; i++)
		enter_node(&list.items[i]);
	store_list_free(&list);
	return error;
}

static bool
must_load(const struct controller_turn *turn)
{
	for (size_t i = 0; i < turn->change_count && !atlas.loaded; i++) {
		if (strcmp(turn->changes[i].kind, KIND_VPC) == 0 ||
		    strcmp(turn->changes[i].kind, KIND_PORT_SECURITY) == 0)
			return true;
	}
	return turn->everything || strcmp(gateway_label, director.config.vpc_gateway_label) != 0 ||
	    strcmp(public_pool, director.config.vpc_public_pool) != 0;
}

int
follow_turn(const struct controller_turn *turn)
{
	const bool loading = must_load(turn);
	int error = 0;

	if ((loading || atlas.loaded) && (error = store_begin_read(turn->store)) == 0)
		error = store_end(turn->store, loading ? load(turn->store) : follow_changes(turn));
	if (turn->change_count > 0 && atlas.seen < turn->changes[turn->change_count - 1].revision)
		atlas.seen = turn->changes[turn->change_count - 1].revision;
	return error;
}
