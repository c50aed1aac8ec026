/* The reconciler. Projects take turns, and each is read once for all of its VPCs that wait. */
#include "conf/director/compile/compile.h"
#include "conf/director/compile/atlas.h"
#include "conf/director/controller/controller.h"
#include "conf/director/model/model.h"
#include "conf/director/network/network.h"
#include "conf/director/place/pod.h"
#include "privsep/clock.h"

#define TURN_MS 200
#define VISIT_MS 100 /* for which one project may hold the database, beyond its first VPC */

static const struct source {
	const char *kind;
	size_t offset;
} source_lists[] = {
	{ KIND_MACHINE, offsetof(struct layout_sources, machines) }, /* all that a status needs */
	{ KIND_SUBNET, offsetof(struct layout_sources, subnets) },
	{ KIND_SECURITY_GROUP, offsetof(struct layout_sources, groups) },
	{ KIND_POD, offsetof(struct layout_sources, pods) },
	{ KIND_WORKLOAD, offsetof(struct layout_sources, workloads) },
	{ KIND_FLOATING_IP, offsetof(struct layout_sources, floating) },
	{ KIND_PORT_SECURITY, offsetof(struct layout_sources, overrides) },
};

static struct store_list *
list_of(struct layout_sources *sources, const struct source *source)
{
	return (struct store_list *)(void *)((char *)sources + source->offset);
}

static int
read_sources(
    struct store *store, const struct atlas_project *project, struct layout_sources *sources)
{
	const struct atlas_vpc *vpc;
	size_t count = 1;
	int result = model_suspended(store, project->namespace);

	sources->suspended = result > 0;
	TAILQ_FOREACH (vpc, &project->vpcs, entry) {
		if (vpc->need == NEED_COMPILING)
			count = COUNT(source_lists);
	}
	for (size_t i = 0; i < count && result >= 0; i++) {
		struct store_list *list = list_of(sources, &source_lists[i]);

		result = store_list(store,
		    &(struct store_filter){ .kind = source_lists[i].kind,
		        .namespace = list == &sources->overrides ? "" : project->namespace },
		    list);
	}
	return result;
}

static int
attend_vpc(struct store *store, struct atlas_vpc *vpc, const struct layout_sources *sources)
{
	struct store_object object;
	int error = store_get(store, KIND_VPC, vpc->project->namespace, vpc->name, &object);
	const bool exists = error == 0 && layout_vni(object.status) == vpc->vni;

	if (error != 0 && error != -ENOENT)
		return error;
	error = vpc->need == NEED_COMPILING || !exists
	    ? issue_vpc(store, vpc, sources, exists ? &object : NULL)
	    : 0;
	vpc->need = NEED_NOTHING;
	atlas.overrides_due |= json_object_size(vpc->overridden) > 0;
	if (error == 0 && exists)
		error = show_vpc(store, vpc, &object);
	if (!exists && vpc->sites.count == 0)
		atlas_remove(vpc);
	store_object_free(&object);
	return error;
}

static struct atlas_vpc *
next_in_need(const char *namespace)
{
	struct atlas_project *project = atlas_project(namespace);
	struct atlas_vpc *vpc = project != NULL ? TAILQ_FIRST(&project->vpcs) : NULL;

	while (vpc != NULL && vpc->need == NEED_NOTHING)
		vpc = TAILQ_NEXT(vpc, entry);
	if (vpc != NULL) {
		TAILQ_REMOVE(&project->vpcs, vpc, entry);
		TAILQ_INSERT_TAIL(&project->vpcs, vpc, entry);
	}
	return vpc;
}

/* What there is no time for goes to the end of the queue. */
static int
attend_project(struct store *store, const struct atlas_project *first)
{
	struct layout_sources sources = { .nodes = &atlas.nodes };
	char namespace[STORE_NAMESPACE_SIZE];
	int error = read_sources(store, first, &sources);
	const uint64_t deadline = clock_ms() + VISIT_MS;
	struct atlas_vpc *vpc;

	memcpy(namespace, first->namespace, sizeof(namespace));
	while ((vpc = next_in_need(namespace)) != NULL && error == 0 && clock_ms() < deadline)
		error = attend_vpc(store, vpc, &sources);
	if (atlas_project(namespace) != NULL)
		atlas_dequeue(atlas_project(namespace));
	if (vpc != NULL)
		atlas_mark(vpc, vpc->need);
	for (size_t i = 0; i < sources.machines.count && error == 0; i++)
		error = show_machine(store, &sources.machines.items[i]);
	for (size_t i = 0; i < COUNT(source_lists); i++)
		store_list_free(list_of(&sources, &source_lists[i]));
	return error;
}

int
compile_reconcile(struct controller_turn *turn)
{
	const uint64_t deadline = clock_ms() + TURN_MS;
	int error = follow_turn(turn);

	while (error == 0 && !TAILQ_EMPTY(&atlas.queue) && turn->again_ms != 0) {
		if ((error = store_begin(turn->store)) == 0)
			error = store_end(
			    turn->store, attend_project(turn->store, TAILQ_FIRST(&atlas.queue)));
		if (clock_ms() >= deadline)
			turn->again_ms = 0;
	}
	if (error == 0 && atlas.overrides_due && TAILQ_EMPTY(&atlas.queue) &&
	    (error = store_begin(turn->store)) == 0) {
		error = store_end(turn->store, show_overrides(turn->store));
		atlas.overrides_due = false;
	}
	if (error != 0)
		atlas_clear();
	return error;
}
