#include <stdio.h>
#include <stdlib.h>

#include "conf/director/compile/atlas.h"
#include "privsep/log.h"

#define USE_SIZE (STORE_KIND_SIZE + STORE_OWNER_SIZE)

struct atlas atlas = { .queue = TAILQ_HEAD_INITIALIZER(atlas.queue) };

static void *
add_entry(struct hash *table, const void *key, size_t length, size_t size)
{
	void *entry = calloc(1, size);

	if (entry == NULL || hash_put(table, key, length, entry) != 0)
		log_fatal("out of memory");
	return entry;
}

static void
free_site(void *value)
{
	struct atlas_site *site = value;

	if (site != NULL)
		json_decref(site->report);
	free(site);
}

static void
free_vpc(void *value)
{
	struct atlas_vpc *vpc = value;

	hash_free(&vpc->sites, free_site);
	hash_free(&vpc->uses, NULL);
	json_decref(vpc->overridden);
	free(vpc);
}

void
atlas_clear(void)
{
	hash_free(&atlas.nodes, free);
	hash_free(&atlas.vpcs, free_vpc);
	hash_free(&atlas.projects, free);
	atlas = (struct atlas){ 0 };
	TAILQ_INIT(&atlas.queue);
}

struct atlas_vpc *
atlas_find(uint32_t vni)
{
	return hash_get(&atlas.vpcs, &vni, sizeof(vni));
}

struct atlas_project *
atlas_project(const char *namespace)
{
	return hash_get(&atlas.projects, namespace, strlen(namespace));
}

void
atlas_dequeue(struct atlas_project *project)
{
	if (project->queued)
		TAILQ_REMOVE(&atlas.queue, project, entry);
	project->queued = false;
}

static void
leave_project(struct atlas_vpc *vpc)
{
	struct atlas_project *project = vpc->project;

	TAILQ_REMOVE(&project->vpcs, vpc, entry);
	if (!TAILQ_EMPTY(&project->vpcs))
		return;
	atlas_dequeue(project);
	free(hash_remove(&atlas.projects, project->namespace, strlen(project->namespace)));
}

void
atlas_enter(uint32_t vni, const char *namespace, const char *name)
{
	struct atlas_vpc *vpc = atlas_find(vni);

	if (vpc == NULL)
		vpc = add_entry(&atlas.vpcs, &vni, sizeof(vni), sizeof(*vpc));
	else
		leave_project(vpc);
	struct atlas_project *project = atlas_project(namespace);

	if (project == NULL) {
		project =
		    add_entry(&atlas.projects, namespace, strlen(namespace), sizeof(*project));
		snprintf(project->namespace, sizeof(project->namespace), "%s", namespace);
		TAILQ_INIT(&project->vpcs);
	}
	vpc->vni = vni;
	vpc->project = project;
	snprintf(vpc->name, sizeof(vpc->name), "%s", name);
	TAILQ_INSERT_TAIL(&project->vpcs, vpc, entry);
	atlas_mark(vpc, NEED_COMPILING);
}

void
atlas_remove(struct atlas_vpc *vpc)
{
	leave_project(vpc);
	free_vpc(hash_remove(&atlas.vpcs, &vpc->vni, sizeof(vpc->vni)));
}

void
atlas_mark(struct atlas_vpc *vpc, enum atlas_need need)
{
	if (vpc->need < need)
		vpc->need = need;
	if (!vpc->project->queued)
		TAILQ_INSERT_TAIL(&atlas.queue, vpc->project, entry);
	vpc->project->queued = true;
}

static size_t
name_use(const char *kind, const char *name, char key[USE_SIZE])
{
	snprintf(key, USE_SIZE, "%s/%s", kind, name);
	return strlen(key);
}

void
atlas_use(struct atlas_vpc *vpc, const char *kind, const char *name)
{
	char key[USE_SIZE];

	arena_index(&vpc->uses, key, name_use(kind, name, key), vpc);
}

bool
atlas_uses(const struct atlas_vpc *vpc, const char *kind, const char *name)
{
	char key[USE_SIZE];

	return hash_get(&vpc->uses, key, name_use(kind, name, key)) != NULL;
}

struct atlas_site *
atlas_site(const struct atlas_vpc *vpc, const char *node)
{
	return hash_get(&vpc->sites, node, strlen(node));
}

void
atlas_drop_site(struct atlas_vpc *vpc, const char *node)
{
	free_site(hash_remove(&vpc->sites, node, strlen(node)));
}

bool
atlas_is_connected(const char *node)
{
	const struct layout_node *known = hash_get(&atlas.nodes, node, strlen(node));

	return known != NULL && known->connected;
}

static void
update_site(struct atlas_site *site, const struct directive *directive, const int64_t *built)
{
	if (site->revision != directive->revision) {
		site->built = built != NULL ? *built : atlas.seen;
		snprintf(site->digest, sizeof(site->digest), "%s", directive->note);
	}
	site->revision = directive->revision;
	site->state = directive->state;
	snprintf(site->node, sizeof(site->node), "%s", directive->node);
	snprintf(site->why, sizeof(site->why), "%s", directive->why);
	json_decref(site->report);
	site->report = json_loadb(directive->report.data, directive->report.length, 0, NULL);
	if (site->awaited.revision != 0 && directive->applied >= site->awaited.revision) {
		site->in_force = site->awaited.built;
		site->awaited.revision = 0;
	}
	if (site->awaited.revision == 0 && built != NULL) {
		site->awaited.revision = site->revision;
		site->awaited.built = site->built;
	}
}

int
atlas_take(const struct directive *directive, void *context)
{
	const char *dash = strchr(directive->name, '-');

	if (directive->kind != DIRECTIVE_NETWORK || dash == NULL)
		return 0;
	const uint32_t vni = (uint32_t)strtoul(dash + 1, NULL, 10);

	/* One whose VPC went while no controller ran is in no project. */
	if (atlas_find(vni) == NULL && directive->state != DIRECTIVE_REMOVED)
		atlas_enter(vni, "", directive->name);
	struct atlas_vpc *vpc = atlas_find(vni);

	if (vpc == NULL)
		return 0;
	struct atlas_site *site = atlas_site(vpc, directive->node);

	atlas_mark(vpc, NEED_STATUS);
	if (directive->state == DIRECTIVE_REMOVED) {
		atlas_drop_site(vpc, directive->node);
		return 0;
	}
	if (site == NULL)
		site =
		    add_entry(&vpc->sites, directive->node, strlen(directive->node), sizeof(*site));
	update_site(site, directive, context);
	site->reissued &= site->state != DIRECTIVE_APPLIED;
	/* After a restore the host may have a later revision, and then needs one later still. */
	if (site->state == DIRECTIVE_FAILED && !site->reissued &&
	    strstr(site->why, OUTCOME_TOO_OLD) != NULL) {
		site->reissued = true;
		site->digest[0] = '\0';
		atlas_mark(vpc, NEED_COMPILING);
	}
	return 0;
}
