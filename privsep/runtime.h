/*
 * Runtime policy as those who enforce it get it: for one pod, the values of all the policies that
 * select it, merged. See nova-runtimepolicy(5) for what they mean.
 */
#ifndef PRIVSEP_RUNTIME_H
#define PRIVSEP_RUNTIME_H

#include "bpfprog/observation.h"
#include "privsep/message.h"

#define RUNTIME_PLAN_TYPE 1
#define RUNTIME_PLAN_VERSION 1
#define RUNTIME_ENTRIES_MAX 262144 /* in one plan */
#define RUNTIME_ALPN_MAX 32
#define RUNTIME_COMMAND_MAX 255
#define RUNTIME_NAME_MAX 253

/* Sets of behaviors. */
#define BEHAVIORS_FILE (1U << BEHAVIOR_OPEN | 1U << BEHAVIOR_EXEC)
#define BEHAVIORS_WIRE (1U << BEHAVIOR_NETWORK | 1U << BEHAVIOR_PROTOCOL | 1U << BEHAVIOR_DNS)

enum runtime_match {
	MATCH_PATH,    /* open, exec: the text is an absolute path, with no dot segment */
	MATCH_TREE,    /* open, exec: that folder and all beneath it; the root is "/" */
	MATCH_COMMAND, /* exec: the last component of a path */
	MATCH_PREFIX,  /* network */
	MATCH_NAME,    /* network, dns: in lower case, with no final dot */
	MATCH_BENEATH, /* dns: each name beneath that one */
	MATCH_CLASS, /* protocol: with the text as its first ALPN name, or with any if that is "" */
	MATCHES,
};

struct runtime_value {
	enum runtime_match match;
	const char *text; /* "" where there is none */
	struct prefix prefix;
	enum flow_class flow_class;
};

struct runtime_entry {
	enum behavior behavior;
	struct runtime_value value;
	/* A prefix has those of the prefixes around it too, so that the longest match is enough. */
	uint32_t marks;
};

/* No two entries have the same behavior and value. Their order depends on nothing else. */
struct runtime_plan {
	uint32_t behaviors;        /* those that have an entry or a mark */
	uint32_t marks[BEHAVIORS]; /* MARK_CLOSED and MARK_WATCHED */
	struct runtime_entry *entries;
	size_t count;
	char *texts; /* where a plan that was read keeps them */
};

void runtime_value_put(struct message *message, const struct runtime_value *value);
/*
 * Returns its text, for the caller to keep. One that does not suit the behavior fails the message.
 */
struct slice runtime_value_get(
    struct message *message, enum behavior behavior, struct runtime_value *value);

/*
 * Returns a sealed descriptor with just those behaviors, or a negative errno: -E2BIG if too many.
 */
int runtime_plan_seal(const struct runtime_plan *plan, uint32_t behaviors);
/* It checks every field, since root reads what the engine wrote. */
int runtime_plan_parse(struct slice bytes, struct runtime_plan *plan);
int runtime_plan_load(int fd, struct runtime_plan *plan);
void runtime_plan_free(struct runtime_plan *plan);

#endif
