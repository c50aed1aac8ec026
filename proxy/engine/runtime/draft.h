/* What is known of a plan before it is sealed. Pods with the same rules share the work. */
#ifndef PROXY_ENGINE_RUNTIME_DRAFT_H
#define PROXY_ENGINE_RUNTIME_DRAFT_H

#include "conf/runtime/set.h"

#define SERIAL_NONE 0             /* of no plan */
#define SERIAL_UNKNOWN UINT64_MAX /* no plan has it */

struct draft {
	const struct runtime_rules *rules; /* may be NULL */
	uint32_t behaviors;                /* in the plan */
	uint32_t enforced; /* in which the rules deny anything, in the plan or not */
	uint64_t serial;   /* a digest, so that it is the same for the next engine */
};

/* Of the rules' plan for just these behaviors. Valid until drafts_forget(). */
const struct draft *draft_for(const struct runtime_rules *rules, uint32_t behaviors);
/* The ruleset has changed. */
void drafts_forget(void);

#endif
