/*
 * The scheduler: from how the fleet stands, what to do next. It is a pure function, with no clock,
 * store or chance. It takes one step; once that has had its effect, it is asked again.
 */
#ifndef CONF_DIRECTOR_PLACE_SCHEDULE_H
#define CONF_DIRECTOR_PLACE_SCHEDULE_H

#include "conf/director/place/template.h"

#define SCHEDULE_NONE SIZE_MAX
/* To part a workload's replicas, its organisation takes empty nodes until it is on so many. */
#define SCHEDULE_SPREAD 3

/* Why no node takes a pod. Each stands for a node that came nearer than those before it. */
enum schedule_lack {
	LACK_NONE,
	LACK_NODE,
	LACK_MATCH,
	LACK_VM,
	LACK_VPC,
	LACK_IMAGE,
	LACK_PROFILE,
	LACK_ROOM,    /* or it is another organisation's: a tenant must not learn which */
	LACK_ADDRESS, /* in its subnet */
	LACKS,
};

struct schedule_room {
	int64_t cpu_millis, memory, pods; /* memory is in MiB */
};

struct schedule_node {
	const char *name;
	const char *reserved; /* for this organisation; or "" */
	bool open;            /* connected, and not closed by its operator */
	bool draining;
	bool capable, has_vm, has_vpc, requires_profiles;
	struct schedule_room capacity;
	int64_t overhead; /* MiB, for each microVM */
	struct prefix subnet;
	const json_t *labels; /* an object */
	const json_t *images; /* the same, whose keys are NAME or ORGANIZATION/NAME */
};

struct schedule_pod {
	size_t node; /* or SCHEDULE_NONE, if that has been deleted */
	uint32_t cpus, memory;
	bool current; /* made from its workload's template as it is */
	bool ready, fenced;
	bool frees_address; /* that a new pod of its workload could take */
	bool stopping;      /* it has been told to */
	bool ended;         /* its node says that nothing of it is left */
	bool lost;          /* with its node; if it is fenced, it is known to be dead */
};

/* Also one that has been deleted, for as long as it has pods. */
struct schedule_workload {
	const char *organization;
	const struct pod_template *pod_template; /* may be NULL if it wants none */
	uint32_t replicas;
	uint32_t addresses; /* that are free for it, if it is in a VPC */
	bool needs_profile, has_profile;
	enum schedule_lack known_lack; /* if any, it is taken to hold, and no node is looked at */
	size_t first_pod, pod_count;   /* oldest first */
};

struct schedule_input {
	const struct schedule_node *nodes;
	const struct schedule_workload *workloads;
	const struct schedule_pod *pods;
	size_t node_count, workload_count;
	size_t starts_max;
};

enum schedule_verb {
	SCHEDULE_START,  /* a pod of that workload on that node */
	SCHEDULE_STOP,   /* that pod */
	SCHEDULE_FORGET, /* that pod, which has ended or is given up */
};

struct schedule_action {
	enum schedule_verb verb;
	size_t workload, subject;
};

struct schedule {
	struct schedule_action *actions; /* to be taken all together, or not at all */
	size_t action_count;
	enum schedule_lack *lacks; /* for each workload */
};

/* The result lives in the arena. */
struct schedule schedule_make(const struct schedule_input *input, struct arena *arena);

#endif
