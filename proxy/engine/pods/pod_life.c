/* A pod's way from PENDING through READY to DRAINING, and the review that moves it on. */
#include <errno.h>
#include <string.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/pod_monitor.h"
#include "proxy/engine/pods/pool.h"
#include "proxy/engine/pods/vhost.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/vpc/overlay.h"

#define LEAVE_GRACE_MS 1000
#define ATTACH_GRACE_MS 10000

/* Levels of pod->drained. */
#define DRAINED_CALLERS 1
#define DRAINED_WHOLLY 2

void
pod_start(struct pod *pod)
{
	if (pod->started || pod->endpoint.state == ENDPOINT_DRAINING)
		return;
	pod->started = true;
	publish_table();
	health_start(pod);
}

int
pod_set_ready(struct pod *pod, bool ready)
{
	const int error = ready ? pod_monitor_listen(pod, true) : 0;

	if (error != 0) {
		pod_monitor_listen(pod, false);
		return error;
	}
	pod->endpoint.state = ready ? ENDPOINT_READY : ENDPOINT_PENDING;
	pod->ready_serial = publish_table();
	log_debug("pod %s is %s", pod->endpoint.pod, pod_state_name(pod->endpoint.state));
	return 0;
}

void
pod_hold(struct pod *pod, bool held)
{
	pod->held = held;
	if (held && pod->endpoint.state == ENDPOINT_READY)
		pod_set_ready(pod, false);
	else if (pod->started && pod->endpoint.state == ENDPOINT_PENDING)
		health_judge(pod);
}

void
pod_set_ports(struct pod *pod, const uint16_t *ports, uint32_t count)
{
	memcpy(pod->endpoint.ports, ports, count * sizeof(*ports));
	pod->endpoint.port_count = count;
	if (pod->endpoint.state == ENDPOINT_DRAINING || !pod->started)
		return;
	const int error = pod->listening ? pod_monitor_listen(pod, true) : 0;
	health_start(pod);
	pod->health.listen_error = error;
}

void
pod_drain(struct pod *pod)
{
	if (pod->endpoint.state == ENDPOINT_DRAINING)
		return;
	pod->endpoint.state = ENDPOINT_DRAINING;
	pod->drain_end = clock_ms() + engine.ruleset->config.timeouts.drain;
	health_stop(pod);
	publish_table();
}

void
pod_leave(struct pod *pod)
{
	if (pod->endpoint.leaving)
		return;
	pod_drain(pod);
	pod->endpoint.leaving = true;
	pod->drain_end = clock_ms() + LEAVE_GRACE_MS;
	publish_table();
}

static bool
workers_reached(const struct pod *pod, uint8_t level)
{
	const uint32_t own = pod->endpoint.worker;
	const uint32_t last = own != WORKERS_SHARED ? own : engine.ruleset->config.workers;

	if (endpoint_is_cgroup(&pod->endpoint))
		return true;
	for (uint32_t index = own != WORKERS_SHARED ? own : 1; index <= last; index++) {
		if (pod->drained[index] < level)
			return false;
	}
	for (uint32_t number = WORKERS_MAX + 1; number <= publish_last_worker(); number++) {
		const uint32_t index = publish_elder_index(number);

		if (index != 0 && (own != WORKERS_SHARED ? index == own : index <= last) &&
		    pod->drained[number] < level)
			return false;
	}
	return true;
}

bool
pod_is_drained(const struct pod *pod)
{
	return !pod->listening &&
	    (workers_reached(pod, pod->endpoint.leaving ? DRAINED_WHOLLY : DRAINED_CALLERS) ||
	        engine_reached(pod->drain_end));
}

int
pods_take_drained(uint32_t worker, struct message *message)
{
	uint32_t id;
	bool leaving;

	message_get_u32(message, &id);
	message_get_bool(message, &leaving);
	if (message_end(message) != 0)
		return -EBADMSG;
	struct pod *pod = pod_find(id);
	const uint8_t level = leaving ? DRAINED_WHOLLY : DRAINED_CALLERS;
	if (pod != NULL && pod_as_published(pod).state == ENDPOINT_DRAINING &&
	    pod->drained[worker] < level) {
		pod->drained[worker] = level;
		engine_review_soon();
	}
	return 0;
}

/* Only once callers here have been told to turn elsewhere, and the switch keeps the others out. */
static void
stop_listening(struct pod *pod)
{
	pod_monitor_listen(pod, false);
	if (network_has_switch()) {
		/* A caller may have come since the workers last said that they had none. */
		memset(pod->drained, 0, sizeof(pod->drained));
		publish_table();
	}
}

/*
 * The VPC's namespace may be a new one, and then the monitor listens again there. If it cannot, the
 * pod is PENDING, and its health checks try again.
 */
static void
follow_vpc(struct pod *pod)
{
	const uint64_t epoch = overlays_epoch(pod->endpoint.network);

	if (epoch == pod->epoch)
		return;
	pod->epoch = epoch;
	if (pod->listening && pod->endpoint.state == ENDPOINT_READY &&
	    (pod->health.listen_error = pod_monitor_listen(pod, true)) != 0)
		pod_set_ready(pod, false);
}

bool
pods_review(void)
{
	bool drained = engine.stop != 0;

	for (struct pod *pod = TAILQ_FIRST(&pods.all), *next; pod != NULL; pod = next) {
		next = TAILQ_NEXT(pod, entry);
		if (pod->endpoint.cid != 0)
			vhost_listen();
		if (pod->listening && pod_as_published(pod).state != ENDPOINT_READY &&
		    network_has_settled(pod))
			stop_listening(pod);
		if (pod->endpoint.network != 0)
			follow_vpc(pod);
		if (pod->ready_serial != 0 &&
		    publish_laggard(pod->ready_serial, PEERS_RESPONSIVE) == NULL)
			pod->ready_serial = 0;
		if (pod->orphaned != 0 && engine_reached(pod->orphaned)) {
			log_info("removing pod %s: nothing holds it", pod->endpoint.pod);
			pod->orphaned = 0;
			pod_leave(pod);
		}
		if (pod->endpoint.leaving && pod_is_drained(pod))
			pod_remove(pod);
		else
			drained =
			    drained && !pod->listening && workers_reached(pod, DRAINED_WHOLLY);
	}
	return drained;
}

static void
check_against_policy(struct pod *pod, struct report *report)
{
	const struct policy_workload *workload = pod_workload(pod);
	const struct endpoint *endpoint = &pod->endpoint;
	const struct place nowhere = { 0 };
	const int error = pod->listening ? pod_monitor_listen(pod, true) : 0;

	if (error != 0)
		report_warning(report, nowhere, "pod %s cannot listen on all its ports: %s",
		    endpoint->pod, strerror(-error));
	if (workload == NULL)
		report_warning(report, nowhere, "pod %s runs %s.%s, which is not in the policy: %s",
		    endpoint->pod, endpoint->workload, endpoint->tenant,
		    endpoint_is_cgroup(endpoint) ? "it keeps the runtime policy that it had"
		                                 : "all its calls are denied");
	if (workload == NULL || endpoint_is_cgroup(endpoint))
		return;
	if (workload->network != endpoint->network)
		report_warning(report, nowhere,
		    "pod %s is not in its workload's network: all its calls are denied",
		    endpoint->pod);
	else if (workload->dedicated != (endpoint->worker != WORKERS_SHARED) ||
	    (workload->ip != NULL && !address_equal(workload->ip, &endpoint->address)))
		report_warning(report, nowhere,
		    "pod %s keeps its isolation and its address until it is run again",
		    endpoint->pod);
}

void
pods_follow_policy(struct report *report)
{
	struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->endpoint.state == ENDPOINT_DRAINING || engine.stop != 0)
			continue;
		check_against_policy(pod, report);
		if (pod->started)
			health_start(pod);
	}
}

static void
resume(struct pod *pod, bool unbroken)
{
	struct endpoint *endpoint = &pod->endpoint;
	const uint64_t now = clock_ms();
	const bool fits = endpoint_is_cgroup(endpoint) || pool_fits(endpoint);
	const int error = fits ? pod_monitor_open(endpoint) : -EADDRNOTAVAIL;

	if (error != 0) {
		log_warn("cannot take up pod %s again: %s", endpoint->pod, strerror(-error));
		pod_destroy(pod);
		return;
	}
	if (endpoint->origin == ORIGIN_RUN)
		pod->orphaned = now + ATTACH_GRACE_MS;
	if (!unbroken)
		pod->vmm.listener = (struct socket_file){ 0 };
	vmm_tend(pod);
	pod->drain_end =
	    now + (endpoint->leaving ? LEAVE_GRACE_MS : engine.ruleset->config.timeouts.drain);
	/* While all of novad was away, the app may have ended: it must answer again. */
	if (!unbroken && endpoint->state == ENDPOINT_READY)
		endpoint->state = ENDPOINT_PENDING;
	pod_monitor_listen(pod, endpoint->state == ENDPOINT_READY);
	if (pod->started && endpoint->state != ENDPOINT_DRAINING)
		health_start(pod);
}

void
pods_resume(bool unbroken)
{
	for (struct pod *pod = TAILQ_FIRST(&pods.all), *next; pod != NULL; pod = next) {
		next = TAILQ_NEXT(pod, entry);
		resume(pod, unbroken);
	}
}
