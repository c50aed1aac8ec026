#include <stdio.h>
#include <stdlib.h>

#include "proxy/engine/engine.h"
#include "proxy/engine/runtime/survey.h"

/* For each of the node's kernel's sources, the pods that need it. */
struct demand {
	size_t served;
	struct shortfall failed, pending;
};

static uint32_t
sources_of(const struct pod *pod, enum plan_route route, uint32_t behaviors)
{
	static const uint32_t in_kernel[BEHAVIORS] = {
		[BEHAVIOR_OPEN] = 1U << SOURCE_HOOKS,
		[BEHAVIOR_EXEC] = 1U << SOURCE_HOOKS | 1U << SOURCE_TRACER,
		[BEHAVIOR_NETWORK] = 1U << SOURCE_EGRESS,
		[BEHAVIOR_PROTOCOL] = 1U << SOURCE_EGRESS,
		[BEHAVIOR_DNS] = 1U << SOURCE_QUESTIONS,
	};
	uint32_t sources = 0;

	if (!endpoint_is_cgroup(&pod->endpoint)) {
		sources |= (behaviors & BEHAVIORS_WIRE) != 0 ? 1U << SOURCE_SUPERVISOR : 0;
		behaviors &= BEHAVIORS_FILE;
	}
	if (route == ROUTE_GUEST && behaviors != 0)
		sources |= 1U << SOURCE_GUESTS;
	for (uint32_t i = 0; route == ROUTE_NODE && i < BEHAVIORS; i++)
		sources |= (behaviors & 1U << i) != 0 ? in_kernel[i] : 0;
	return sources;
}

static void
note(struct shortfall *shortfall, const struct pod *pod, const char *why)
{
	if (shortfall->count++ > 0)
		return;
	shortfall->pod = pod;
	shortfall->why = why;
}

static void
count_for_policy(struct tally *tally, uint32_t behaviors, const struct pod *pod,
    const struct plan_standing *standing)
{
	const uint32_t idle =
	    (BEHAVIORS_FILE | (endpoint_is_cgroup(&pod->endpoint) ? BEHAVIORS_WIRE : 0)) &
	    ~standing->needed;

	tally->pods++;
	tally->sources |=
	    sources_of(pod, standing->route, behaviors & ~idle) | 1U << SOURCE_REPORTS;
	if ((standing->lacking & behaviors) != 0)
		note(standing->state == PLAN_FAILED ? &tally->failed : &tally->pending, pod,
		    standing->why);
}

static void
count_for_sources(
    struct demand demands[PROBES], const struct pod *pod, const struct plan_standing *standing)
{
	const uint32_t needed = sources_of(pod, standing->route, standing->needed);
	const uint32_t served =
	    sources_of(pod, standing->route, standing->needed & ~standing->lacking);

	for (uint32_t i = 0; i < PROBES; i++) {
		if ((served & 1U << i) != 0)
			demands[i].served++;
		else if ((needed & 1U << i) != 0)
			note(standing->state == PLAN_FAILED ? &demands[i].failed
			                                    : &demands[i].pending,
			    pod, standing->why);
	}
}

/* One that serves any pod has its programs, and then it is a matter of the ring. */
static void
judge_source(struct source_health *source, const struct demand *demand)
{
	if (demand->served > 0) {
		if (source->state == SOURCE_IDLE)
			source->state = SOURCE_STARTING;
		return;
	}
	source->state = demand->pending.count > 0 ? SOURCE_STARTING : SOURCE_IDLE;
	source->why[0] = '\0';
	if (demand->failed.count > 0) {
		source->state = SOURCE_FAILED;
		snprintf(source->why, sizeof(source->why), "%s", demand->failed.why);
	}
}

static void
visit(struct survey *survey, const struct hash *tallies, struct demand demands[PROBES],
    const struct pod *pod)
{
	const struct runtime_rules *rules =
	    runtime_rules_for(engine.ruleset->runtime, pod_workload(pod));

	if (rules == NULL || pod->endpoint.leaving ||
	    (endpoint_is_cgroup(&pod->endpoint) && pod->cgroup.id == 0))
		return;
	const struct plan_standing standing = plans_standing(pod);

	survey->plans[standing.state] += standing.needed != 0;
	count_for_sources(demands, pod, &standing);
	for (size_t i = 0; i < rules->count; i++) {
		const uintptr_t key = (uintptr_t)rules->policies[i];

		count_for_policy(hash_get(tallies, &key, sizeof(key)),
		    rules->policies[i]->behaviors, pod, &standing);
	}
}

void
survey_take(struct survey *survey)
{
	const struct runtime_set *set = engine.ruleset->runtime;
	struct demand demands[PROBES] = { 0 };
	struct hash tallies = { 0 };
	const struct pod *pod;

	*survey = (struct survey){ 0 };
	while (runtime_set_policy(set, survey->count) != NULL)
		survey->count++;
	survey->tallies = engine_allocate((survey->count + 1) * sizeof(*survey->tallies));
	for (size_t i = 0; i < survey->count; i++) {
		const uintptr_t key = (uintptr_t)runtime_set_policy(set, i);

		engine_require(hash_put(&tallies, &key, sizeof(key), &survey->tallies[i]));
	}
	TAILQ_FOREACH (pod, &pods.all, entry)
		visit(survey, &tallies, demands, pod);
	hash_free(&tallies, NULL);
	for (enum event_source each = 0; each < SOURCES; each++)
		survey->sources[each] = *observer_source(each);
	for (size_t i = 0; i < PROBES; i++)
		judge_source(&survey->sources[i], &demands[i]);
}

void
survey_free(struct survey *survey)
{
	free(survey->tallies);
}
