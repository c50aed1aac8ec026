/*
 * Keeps each pod's runtime plan in force: in this node's kernel through nova-bpf, or in its guest
 * through its holder. Nothing here waits. A plan that fails is tried again, and meanwhile the pod
 * keeps the one that it had.
 *
 * A pod registered by cgroup has all five behaviors in its plan. Any other has just open and exec,
 * since the supervisor sees the rest.
 */
#ifndef PROXY_ENGINE_RUNTIME_PLANS_H
#define PROXY_ENGINE_RUNTIME_PLANS_H

#include "conf/yaml/report.h"
#include "privsep/runtime.h"

#define PLAN_FAULT_SIZE 320
#define PLAN_LACKS_ALL UINT32_MAX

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
	PLAN_STATES,
};

/* Zeroed for a new pod, which holds no plan. Only plans.c and its kin look inside. */
struct pod_plan {
	enum plan_route route;
	plan_deliver_fn *deliver;
	uint64_t held, asked; /* serials; a plan has the same one for as long as it is the same */
	uint32_t lacking;     /* the behaviors of the one held that are not in force */
	bool stale;           /* it is in force, but to be sent again */
	uint64_t deadline;    /* for the answer, or 0 if none is awaited */
	uint64_t failed;      /* the serial that the fault is about */
	uint64_t retry, backoff, refresh;
	char fault[PLAN_FAULT_SIZE];
};

struct plan_standing {
	enum plan_route route;
	enum plan_state state;
	/* Sets of behaviors: those that some kernel is to judge, and two parts of those. */
	uint32_t needed, enforced, lacking;
	const char *why; /* "" while it is in force */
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

/*
 * Each change of state brings a review, and no plan stays pending for more than 30 s once it is on
 * its way. "why", which may be NULL, gets the cause of any state but the first.
 */
enum plan_state plans_state(const struct pod *pod, const char **why);
/* Must the pod do nothing yet, or not start at all, as an enforcing plan is not in force? */
bool plans_bar(const struct pod *pod);
struct plan_standing plans_standing(const struct pod *pod);
/*
 * Says what is still on its way, for any running pod; or returns NULL. Valid until the next call.
 */
const char *plans_laggard(void);
/* When a plan last came into force, on clock_ms(); or 0. */
uint64_t plans_progress(void);
/* Warns of each plan that has failed. Returns how many of them enforce, and might be mended. */
size_t plans_report_failures(struct report *report);

void plans_review(void);
/* For a stored pod, which may hold any plan; and for one that is about to be freed. */
void plans_restore(struct pod *pod);
void plans_forget(const struct pod *pod);
/* Each has the plan sent again. After the first, it is not in force until then. */
void plans_renew(struct pod *pod);
void plans_refresh(struct pod *pod);

/* These two are for kernel.c. A fault goes with any behavior that is lacking. */
void plans_take_result(struct pod *pod, uint64_t serial, uint32_t lacking, struct slice fault);
bool plans_in_kernel(const struct pod *pod);

#endif
