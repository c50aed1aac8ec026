/* One pass over the pods, for what they say of each runtime policy and each source of events. */
#ifndef PROXY_ENGINE_RUNTIME_SURVEY_H
#define PROXY_ENGINE_RUNTIME_SURVEY_H

#include "proxy/engine/pods/pod.h"
#include "proxy/engine/runtime/observer.h"

/* Some pods for which a policy is not in force, and the first of them. */
struct shortfall {
	size_t count;
	const struct pod *pod;
	const char *why;
};

struct tally {
	size_t pods; /* that it selects */
	struct shortfall failed, pending;
	uint32_t sources; /* a bit for each that its findings depend on */
};

/* It holds until a pod or the ruleset changes. */
struct survey {
	struct tally *tallies; /* numbered as the policies are */
	size_t count;
	size_t plans[PLAN_STATES]; /* pods that need one */
	/* As the observer has them, unless their programs could not be loaded. */
	struct source_health sources[SOURCES];
};

void survey_take(struct survey *survey);
void survey_free(struct survey *survey);

#endif
