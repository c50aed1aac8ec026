#include <stdio.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/runtime/draft.h"
#include "proxy/engine/runtime/evaluation.h"
#include "proxy/engine/runtime/kernel.h"

#define ANSWER_MS 30000
#define REFRESH_MS 1000
#define ROUTE_MS 10000 /* for the holder of a running pod to say how it is reached */

/* What a pod should have. */
struct aim {
	const struct draft *draft;
	uint32_t needed; /* the behaviors that some kernel is to judge */
	uint32_t barred; /* those of them that its route cannot carry */
	bool frozen;     /* its workload has left the policy, so it keeps what it has */
};

static uint64_t progress;

static enum plan_route
route_of(const struct pod *pod)
{
	if (pod->endpoint.origin == ORIGIN_RUN)
		return pod->plan.route;
	return endpoint_is_cgroup(&pod->endpoint) ? ROUTE_NODE : ROUTE_NONE;
}

static uint32_t
carried_by(enum plan_route route)
{
	if (route == ROUTE_NONE)
		return 0;
	if (route == ROUTE_NODE && engine.ruleset->config.runtime.hooks == CONFIG_HOOKS_NONE)
		return BEHAVIORS_WIRE;
	return BEHAVIORS_WIRE | BEHAVIORS_FILE;
}

static struct aim
aim_of(const struct pod *pod)
{
	const struct policy_workload *workload = pod_workload(pod);
	const bool cgroup = endpoint_is_cgroup(&pod->endpoint);
	const bool gone = cgroup && pod->cgroup.id == 0;
	const struct runtime_rules *rules =
	    gone ? NULL : runtime_rules_for(engine.ruleset->runtime, workload);
	const uint32_t seen = cgroup ? BEHAVIORS_FILE | BEHAVIORS_WIRE : BEHAVIORS_FILE;
	const uint32_t needed = rules != NULL ? rules->plan.behaviors & seen : 0;
	const uint32_t carried = carried_by(route_of(pod));

	return (struct aim){ draft_for(rules, needed & carried), needed, needed & ~carried,
		workload == NULL && !gone };
}

static const char *
explain_barred(const struct pod *pod)
{
	if (route_of(pod) == ROUTE_NODE)
		return "runtime.hooks is none, so this node's kernel judges no open or exec";
	return pod->endpoint.origin == ORIGIN_RUN
	    ? pod->plan.fault
	    : "open and exec cannot be judged in someone else's VM";
}

/* What a pod has kept from before the start is better than a plan that denies everything. */
static bool
awaits_values(const struct draft *draft)
{
	return evaluation_is_starting() && evaluation_delays(draft->rules);
}

static const char *
explain_pending(const struct pod *pod, const struct aim *aim)
{
	if (awaits_values(aim->draft))
		return "a policy is waiting for http.get";
	if (route_of(pod) == ROUTE_UNKNOWN)
		return pod->started ? "its holder has not answered" : "its sandbox is starting";
	return route_of(pod) == ROUTE_GUEST ? "its guest has not answered"
	                                    : "nova-bpf has not answered";
}

static bool
has_failed(const struct pod_plan *plan, const struct draft *draft)
{
	return plan->fault[0] != '\0' && plan->failed == draft->serial;
}

static bool
is_settled(const struct pod *pod, const struct aim *aim)
{
	return aim->frozen || pod->plan.held == aim->draft->serial ||
	    (aim->draft->serial == SERIAL_NONE && route_of(pod) != ROUTE_GUEST);
}

struct plan_standing
plans_standing(const struct pod *pod)
{
	const struct pod_plan *plan = &pod->plan;
	const struct aim aim = aim_of(pod);
	struct plan_standing standing = { .route = route_of(pod),
		.needed = aim.needed,
		.enforced = aim.needed & aim.draft->enforced,
		.why = "" };

	if (!is_settled(pod, &aim)) {
		const bool failed = has_failed(plan, aim.draft);

		standing.state = failed ? PLAN_FAILED : PLAN_PENDING;
		standing.lacking = aim.needed;
		standing.why = failed ? plan->fault : explain_pending(pod, &aim);
		return standing;
	}
	standing.lacking = aim.barred | (plan->lacking & aim.draft->behaviors);
	if (standing.lacking != 0) {
		standing.state = PLAN_FAILED;
		standing.why = standing.lacking == aim.barred ? explain_barred(pod) : plan->fault;
	}
	return standing;
}

enum plan_state
plans_state(const struct pod *pod, const char **why)
{
	const struct plan_standing standing = plans_standing(pod);

	if (why != NULL && standing.state != PLAN_IN_FORCE)
		*why = standing.why;
	return standing.state;
}

bool
plans_bar(const struct pod *pod)
{
	const struct plan_standing standing = plans_standing(pod);

	return (standing.lacking & standing.enforced) != 0;
}

static bool
may_be_in_kernel(const struct pod *pod)
{
	const enum plan_route route = route_of(pod);

	return (route == ROUTE_NODE || route == ROUTE_UNKNOWN) && pod->plan.held != SERIAL_NONE;
}

bool
plans_in_kernel(const struct pod *pod)
{
	if (!may_be_in_kernel(pod))
		return false;
	const struct aim aim = aim_of(pod);

	return aim.frozen || aim.draft->serial != SERIAL_NONE;
}

void
plans_renew(struct pod *pod)
{
	struct pod_plan *plan = &pod->plan;

	*plan = (struct pod_plan){ .route = plan->route,
		.deliver = plan->deliver,
		.held = plan->held == SERIAL_NONE ? SERIAL_NONE : SERIAL_UNKNOWN };
	engine_review_soon();
}

void
plans_refresh(struct pod *pod)
{
	pod->plan.stale = true;
	engine_review_soon();
}

void
plans_restore(struct pod *pod)
{
	pod->plan.held = SERIAL_UNKNOWN;
}

static void
use(struct pod *pod, enum plan_route route, plan_deliver_fn *deliver)
{
	plans_renew(pod);
	pod->plan.route = route;
	pod->plan.deliver = deliver;
}

void
plans_use_node(struct pod *pod)
{
	use(pod, ROUTE_NODE, NULL);
}

void
plans_use_guest(struct pod *pod, plan_deliver_fn *deliver)
{
	use(pod, ROUTE_GUEST, deliver);
}

static void
write_fault(struct pod_plan *plan, struct slice fault)
{
	const size_t length = fault.length < PLAN_FAULT_SIZE ? fault.length : PLAN_FAULT_SIZE - 1;

	for (size_t i = 0; i < length; i++)
		plan->fault[i] =
		    (char)(fault.data[i] >= ' ' && fault.data[i] <= '~' ? fault.data[i] : '?');
	plan->fault[length] = '\0';
}

void
plans_use_none(struct pod *pod, const char *why)
{
	use(pod, ROUTE_NONE, NULL);
	write_fault(&pod->plan, slice_of(why));
}

void
plans_forget(const struct pod *pod)
{
	if (may_be_in_kernel(pod))
		kernel_remove(pod->endpoint.id);
}

static void
fail(struct pod *pod, uint64_t serial, struct slice fault)
{
	struct pod_plan *plan = &pod->plan;
	char before[PLAN_FAULT_SIZE];

	memcpy(before, plan->fault, sizeof(before));
	write_fault(plan, fault);
	if (strcmp(before, plan->fault) != 0)
		log_warn("the runtime policy of pod %s is not in force: %s", pod->endpoint.pod,
		    plan->fault);
	plan->failed = serial;
	plan->retry = clock_ms() + backoff_next(&plan->backoff);
	engine_review_soon();
}

void
plans_take_result(struct pod *pod, uint64_t serial, uint32_t lacking, struct slice fault)
{
	struct pod_plan *plan = &pod->plan;

	if (plan->deadline == 0 || serial != plan->asked)
		return;
	if (lacking == 0 && plan->held != serial)
		progress = clock_ms();
	plan->deadline = 0;
	plan->held = lacking == PLAN_LACKS_ALL ? SERIAL_UNKNOWN : serial;
	plan->lacking = lacking;
	if (lacking != 0) {
		fail(pod, serial, fault.length > 0 ? fault : SLICE("no cause was given"));
		return;
	}
	if (plan->fault[0] != '\0')
		log_info("the runtime policy of pod %s is in force", pod->endpoint.pod);
	plan->fault[0] = '\0';
	plan->backoff = 0;
	engine_review_soon();
	if (pod->health.timer != NULL)
		health_judge(pod);
}

void
plans_take_answer(struct pod *pod, uint64_t serial, struct slice fault)
{
	if (route_of(pod) == ROUTE_GUEST)
		plans_take_result(pod, serial, fault.length > 0 ? PLAN_LACKS_ALL : 0, fault);
}

static void
deliver(struct pod *pod, const struct draft *draft, plan_deliver_fn *send)
{
	char fault[PLAN_FAULT_SIZE];
	const bool none = draft->serial == SERIAL_NONE;
	const int fd = none ? -1 : runtime_plan_seal(&draft->rules->plan, draft->behaviors);
	const int error = none || fd >= 0 ? send(pod, draft->serial, fd) : fd;

	if (fd >= 0)
		close(fd);
	if (error == 0) {
		pod->plan.asked = draft->serial;
		pod->plan.stale = false;
		pod->plan.deadline = clock_ms() + ANSWER_MS;
		/* Until the answer, it may have either. */
		if (pod->plan.held != draft->serial)
			pod->plan.held = SERIAL_UNKNOWN;
		engine_reached(pod->plan.deadline);
		return;
	}
	if (error == -E2BIG)
		snprintf(fault, sizeof(fault), "its policies have more than %d values between them",
		    RUNTIME_ENTRIES_MAX);
	else
		snprintf(fault, sizeof(fault), "cannot send its plan: %s", strerror(-error));
	fail(pod, draft->serial, slice_of(fault));
}

/* A holder from before there were plans never says. */
static void
await_route(struct pod *pod, uint64_t serial)
{
	struct pod_plan *plan = &pod->plan;

	if (!pod->started || serial == SERIAL_NONE || plan->failed == serial)
		return;
	if (plan->retry == 0)
		plan->retry = clock_ms() + ROUTE_MS;
	if (plan->failed != SERIAL_NONE || engine_reached(plan->retry))
		fail(pod, serial,
		    SLICE("its \"novactl run\" is stuck, or of an earlier release; run the pod "
		          "again"));
}

/* nova-bpf ends itself if it takes far too long, so its answer is still taken when it comes. */
static void
await_answer(struct pod *pod)
{
	if (!engine_reached(pod->plan.deadline))
		return;
	if (route_of(pod) == ROUTE_GUEST) {
		plans_take_answer(pod, pod->plan.asked, SLICE("its guest has not answered"));
		return;
	}
	pod->plan.deadline = UINT64_MAX;
	fail(pod, pod->plan.asked, SLICE("nova-bpf has not answered"));
}

/* What is held in part is asked for again, as what has failed is. */
static bool
is_due(const struct pod_plan *plan, const struct draft *draft)
{
	if (plan->held == draft->serial && plan->lacking == 0)
		return false;
	if (has_failed(plan, draft))
		return engine_reached(plan->retry);
	return !awaits_values(draft);
}

/* Returns whether nova-bpf is to try its plan again, which is left to the caller. */
static bool
review_pod(struct pod *pod)
{
	struct pod_plan *plan = &pod->plan;
	const enum plan_route route = route_of(pod);
	const struct aim aim = aim_of(pod);

	if (plan->deadline != 0) {
		await_answer(pod);
	} else if (aim.frozen || route == ROUTE_NONE) {
		return false;
	} else if (route == ROUTE_UNKNOWN) {
		await_route(pod, aim.draft->serial);
	} else if (route == ROUTE_GUEST) {
		if (is_due(plan, aim.draft))
			deliver(pod, aim.draft, plan->deliver);
	} else if (aim.draft->serial == SERIAL_NONE) {
		plans_forget(pod);
		*plan = (struct pod_plan){ .route = plan->route };
	} else if (!kernel_is_busy() && is_due(plan, aim.draft)) {
		if (has_failed(plan, aim.draft))
			return true;
		deliver(pod, aim.draft, kernel_deliver);
	}
	return false;
}

/* A pod can make its own plan stale at will, so this comes after all other work, and seldom. */
static void
refresh_one(void)
{
	struct pod *pod, *oldest = NULL;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->plan.stale && (oldest == NULL || pod->plan.refresh < oldest->plan.refresh))
			oldest = pod;
	}
	if (oldest == NULL || kernel_is_busy() || !engine_reached(oldest->plan.refresh))
		return;
	const struct aim aim = aim_of(oldest);

	oldest->plan.stale = false;
	oldest->plan.refresh = clock_ms() + REFRESH_MS;
	if (!aim.frozen && (aim.draft->behaviors & BEHAVIORS_FILE) != 0 && is_settled(oldest, &aim))
		deliver(oldest, aim.draft, kernel_deliver);
	engine_review_soon();
}

void
plans_review(void)
{
	struct pod *pod, *overdue = NULL;

	if (child.retiring)
		return;
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if ((engine.ruleset->runtime != NULL || pod->plan.held != SERIAL_NONE) &&
		    review_pod(pod) && (overdue == NULL || pod->plan.retry < overdue->plan.retry))
			overdue = pod;
	}
	/* Only now, so that a cgroup that passes to another pod is never without a plan. */
	kernel_review();
	/* Plans that keep failing could take all of nova-bpf's time from those after them. */
	if (overdue != NULL && !kernel_is_busy())
		deliver(overdue, aim_of(overdue).draft, kernel_deliver);
	refresh_one();
}

const char *
plans_laggard(void)
{
	static char text[NAME_SIZE + PLAN_FAULT_SIZE + 8];
	const struct pod *pod;
	const char *why;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		/* One that is starting waits for its plan by itself. */
		if ((!pod->started && route_of(pod) == ROUTE_UNKNOWN) || pod->endpoint.leaving ||
		    plans_state(pod, &why) != PLAN_PENDING)
			continue;
		snprintf(text, sizeof(text), "pod %s: %s", pod->endpoint.pod, why);
		return text;
	}
	return kernel_has_pruned() ? NULL : "nova-bpf has not answered";
}

uint64_t
plans_progress(void)
{
	return progress;
}

size_t
plans_report_failures(struct report *report)
{
	const struct pod *pod;
	size_t count = 0;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		const struct plan_standing standing = plans_standing(pod);

		if (standing.state != PLAN_FAILED || pod->endpoint.leaving)
			continue;
		report_warning(report, (struct place){ 0 },
		    "the runtime policy of pod %s is not in force: %s", pod->endpoint.pod,
		    standing.why);
		count +=
		    standing.route != ROUTE_NONE && (standing.lacking & standing.enforced) != 0;
	}
	return count;
}
