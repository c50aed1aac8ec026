/* A project's declarations and its compiled policy, each made again only when it is next needed. */
#include <stdlib.h>

#include "conf/director/policy/compose.h"
#include "conf/director/publish/fleet.h"
#include "privsep/log.h"

#define TRIES_MAX 16 /* at leaving out peers; those not yet found good by then are left out too */

static void
declare(struct project *project, const struct holding *holding, enum declared_kind kind)
{
	char organization[NAMESPACE_SIZE];
	const char *name;
	json_t *essence;

	namespace_organization(holding->namespace, organization);
	json_object_foreach (holding->objects[kind], name, essence) {
		project_add(project,
		    &(struct declaration_source){ .kind = kind,
		        .namespace = kind == DECLARED_PROJECT ? organization : holding->namespace,
		        .name = name,
		        .labels = json_array_get(essence, 0),
		        .spec = json_array_get(essence, 1) });
	}
}

static int
add_library(void *context, const char *namespace)
{
	struct holding *cluster = context;
	const struct holding *library = fleet_find_holding(namespace);

	json_object_set_new(cluster->named, namespace, json_true());
	if (library != NULL) {
		declare(&cluster->declared, library, DECLARED_CONFIG_MAP);
		declare(&cluster->declared, library, DECLARED_SERVICE);
	}
	return 0;
}

static void
note_named(struct holding *holding, const struct node *rule, const char *end)
{
	for (size_t i = 0; i < mention_count(rule, end); i++) {
		const struct mention mention = mention_at(&holding->declared, rule, end, i);
		char namespace[NAMESPACE_SIZE];

		if (strcmp(mention.tenant, holding->declared.tenant) != 0 &&
		    namespace_of_tenant(mention.tenant, NULL, namespace))
			json_object_set_new(holding->named, namespace, json_true());
	}
}

const struct project *
holding_declared(struct holding *holding)
{
	struct project *project = &holding->declared;

	if (!holding->declared_stale)
		return project;
	holding->declared_stale = false;
	project_free(project);
	project_init(project, holding->namespace);
	json_object_update(project->vpcs, holding->vpcs);
	json_object_clear(holding->named);
	for (enum declared_kind kind = 0; kind < DECLARED_KINDS; kind++)
		declare(project, holding, kind);
	for (size_t i = 0; i < project->lists[DECLARED_RULE].count; i++) {
		note_named(holding, project->lists[DECLARED_RULE].items[i].spec, "from");
		note_named(holding, project->lists[DECLARED_RULE].items[i].spec, "to");
	}
	if (holding->namespace[0] == '\0')
		project_each_library(project, add_library, holding);
	return project;
}

struct peers {
	struct arena arena;
	const struct project **items;
	size_t count;
};

static void
add_peer(struct holding *linked, void *context)
{
	struct peers *peers = context;

	ARENA_APPEND(&peers->arena, peers->items, peers->count, holding_declared(linked));
}

/* With the first so many peers. If that fails, the policy stays as it was. */
static bool
compile(struct holding *holding, const struct peers *peers, size_t count)
{
	struct report report = { 0 };
	struct policy *policy;
	const int error =
	    compose_policy(&(struct composition){ .project = holding_declared(holding),
	                       .cluster = holding_declared(fleet_holding("")),
	                       .peers = peers->items,
	                       .peer_count = count },
	        &policy, &report);

	if (error == 0) {
		policy_free(holding->policy);
		holding->policy = policy;
	} else {
		log_warn("the policy of %s does not compile with %zu of its peers: %.*s",
		    holding->namespace, count, (int)strcspn(buffer_slice(&report.lines).data, "\n"),
		    buffer_slice(&report.lines).data);
	}
	report_free(&report);
	return error == 0;
}

/* Another project can cost this one the calls between them. It is found by halving. */
static void
compile_without_spoilers(struct holding *holding, struct peers *peers)
{
	size_t good = 0, bad = peers->count; /* so many are known to compile, and not to */

	for (size_t tries = 0; good < peers->count && tries < TRIES_MAX; tries++) {
		if (bad == good + 1) {
			peers->items[good] = peers->items[--peers->count];
			bad = SIZE_MAX;
		}
		const size_t count = bad == SIZE_MAX ? peers->count : (good + bad) / 2;

		if (count == good || compile(holding, peers, count))
			good = count;
		else
			bad = count;
	}
}

const struct policy *
holding_policy(struct holding *holding)
{
	struct peers peers = { 0 };

	if (!holding->policy_stale)
		return holding->policy;
	holding->policy_stale = false;
	policy_free(holding->policy);
	holding->policy = NULL;
	holding_each_linked(holding, add_peer, &peers);
	if (!compile(holding, &peers, peers.count) && peers.count > 0 &&
	    compile(holding, &peers, 0))
		compile_without_spoilers(holding, &peers);
	arena_free(&peers.arena);
	return holding->policy;
}

void
holding_free(void *value)
{
	struct holding *holding = value;

	policy_free(holding->policy);
	project_free(&holding->declared);
	for (enum declared_kind kind = 0; kind < DECLARED_KINDS; kind++)
		json_decref(holding->objects[kind]);
	json_decref(holding->profiles);
	json_decref(holding->vpcs);
	json_decref(holding->named);
	free(holding);
}
