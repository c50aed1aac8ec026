/* How far a task's edit has come on the hosts. One that is cut off is not waited for. */
#include <stdio.h>

#include "conf/director/compile/atlas.h"
#include "conf/director/compile/compile.h"
#include "conf/director/network/network.h"

#define PERCENT_STORED 10
#define PERCENT_SENT 50

static void
wait_for(struct task_progress *progress, uint32_t percent, const char *what, const char *name)
{
	if (progress->failed || progress->percent <= percent)
		return;
	progress->percent = percent;
	snprintf(progress->message, sizeof(progress->message), "waiting for %s%s", what, name);
}

/* These may have caused what cannot be compiled. Another's change is in force in spite of it. */
static bool
answers_for_faults(const struct kind *kind)
{
	return strcmp(kind->name, KIND_VPC) == 0 || strcmp(kind->name, KIND_MACHINE) == 0 ||
	    strcmp(kind->name, KIND_FLOATING_IP) == 0;
}

/* A VPC that no longer uses the object shows by its directives that it may have done. */
static void
measure_vpc(
    const struct atlas_vpc *vpc, const struct task_step *step, struct task_progress *progress)
{
	const bool used =
	    step->kind == &kind_organization || atlas_uses(vpc, step->kind->name, step->name);

	if (vpc->need == NEED_COMPILING) {
		wait_for(progress, PERCENT_STORED, "the compiler", "");
		return;
	}
	HASH_FOREACH (entry, &vpc->sites) {
		const struct atlas_site *site = entry->value;

		if (site->state == DIRECTIVE_APPLIED || site->in_force >= step->revision ||
		    !(used || site->built >= step->revision) || !atlas_is_connected(site->node))
			continue;
		if (site->state != DIRECTIVE_FAILED) {
			wait_for(progress, PERCENT_SENT, "host ", site->node);
		} else if (used) {
			progress->failed = true;
			show_refusal(site, progress->message, sizeof(progress->message));
		}
	}
	if (!progress->failed && used && vpc->fault[0] != '\0' &&
	    (vpc->withheld || answers_for_faults(step->kind))) {
		progress->failed = true;
		snprintf(progress->message, sizeof(progress->message), "%.255s", vpc->fault);
	}
}

static void
measure_project(const struct atlas_project *project, const struct task_step *step,
    struct task_progress *progress)
{
	const struct atlas_vpc *vpc;

	TAILQ_FOREACH (vpc, &project->vpcs, entry)
		measure_vpc(vpc, step, progress);
}

int
compile_progress(struct store *store, const struct task_step *step, struct task_progress *progress)
{
	const char *scope = step->kind == &kind_organization ? step->name : step->namespace;

	if (atlas.seen < step->revision) {
		wait_for(progress, PERCENT_STORED, "the compiler", "");
	} else if (namespace_level(scope) != LEVEL_PROJECT) {
		HASH_FOREACH (entry, &atlas.projects) {
			const struct atlas_project *project = entry->value;

			if (namespace_within(project->namespace, scope))
				measure_project(project, step, progress);
		}
	} else if (atlas_project(scope) != NULL) {
		measure_project(atlas_project(scope), step, progress);
	}
	if (progress->failed)
		progress->percent = PERCENT_SENT;
	return 0;
}
