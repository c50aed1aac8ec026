/*
 * Keeps each pod's runtime plan in force: in this node's kernel through nova-bpf, or in its guest
 * through its holder. Nothing here waits. A plan that fails is tried again, and meanwhile the pod
 * keeps the one that it had.
 *
 * A pod registered by cgroup has all five behaviors in its plan. Any other has just open and exec,
 * since the supervisor sees the rest.
 */
#ifndef PROXY_ENGINE_PLANS_H
#define PROXY_ENGINE_PLANS_H

#include "privsep/runtime.h"

#define PLAN_FAULT_SIZE 320

struct pod;

/*
 * Passes a sealed plan to the pod's holder, or -1 if the pod is to have none. The descriptor stays
 * ours. After a result other than 0 it is tried again.
 */
typedef int plan_deliver_fn(struct pod *pod, uint64_t serial, int fd);

enum plan_route {
	ROUTE_UNKNOWN, /* its holder has not said */
	ROUTE_NODE,
	ROUTE_GUEST,
	ROUTE_NONE,
};

enum plan_state {
	PLAN_IN_FORCE, /* or it needs none, and has none */
	PLAN_PENDING,
	PLAN_FAILED,
};

/* Zeroed for a new pod, which holds no plan. Only plans.c and its kin look inside. */
struct pod_plan {
	enum plan_route route;
	plan_deliver_fn *deliver;
	uint64_t held, asked; /* serials; a plan has the same one for as long as it is the same */
	char fault[PLAN_FAULT_SIZE];
};

/*
 * A holder says how its pod is reached: when the sandbox is ready for a plan, and again each time
 * that it attaches. For the first, it must have named the pod's cgroup to nova-bpf. For the second,
 * the plan is delivered from the next review on, and never to a new pod that needs none.
 */
void plans_use_node(struct pod *pod);
void plans_use_guest(struct pod *pod, plan_deliver_fn *deliver);
void plans_use_none(struct pod *pod, const char *why);
/* The guest's answer to a delivery: "" if that plan is in force, or why not. It is not trusted. */
void plans_take_answer(struct pod *pod, uint64_t serial, struct slice fault);

/* Does any policy give the pod a plan? */
bool plans_needed(const struct pod *pod);
/*
 * Each change of state brings a review, and no plan stays pending for more than 30 s once it is on
 * its way. "why", which may be NULL, gets the cause of any state but the first.
 */
enum plan_state plans_state(const struct pod *pod, const char **why);
/* Must the pod do nothing yet, or not start at all, as an enforcing plan is not in force? */
bool plans_bar(const struct pod *pod);

#endif
