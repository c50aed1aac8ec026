#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/engine/control/client.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/former.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/pod_vpc.h"
#include "proxy/engine/pods/pool.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/pods/vhost.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/evaluation.h"
#include "proxy/engine/vpc/overlay.h"

#define LEAVE_GRACE_MS 1000
#define ATTACH_GRACE_MS 10000

/* Levels of pod->drained. */
#define DRAINED_CALLERS 1
#define DRAINED_WHOLLY 2

_Static_assert(ENDPOINTS_MAX <= PODS_MAX, "the monitor has room for every endpoint");

struct pods pods = { .all = TAILQ_HEAD_INITIALIZER(pods.all) };

struct pod *
pod_find(uint32_t id)
{
	return hash_get(&pods.by_id, &id, sizeof(id));
}

struct pod *
pod_find_name(const char *name)
{
	struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (strcmp(pod->endpoint.pod, name) == 0)
			break;
	}
	return pod;
}

struct pod *
pod_find_cid(uint32_t cid)
{
	struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (cid != 0 && pod->endpoint.cid == cid)
			break;
	}
	return pod;
}

const struct policy_workload *
pod_workload(const struct pod *pod)
{
	return policy_find_workload(
	    engine.ruleset->policy, pod->endpoint.tenant, pod->endpoint.workload);
}

struct endpoint
pod_as_published(const struct pod *pod)
{
	struct endpoint endpoint = pod->endpoint;

	if (engine.stop != 0) {
		endpoint.state = ENDPOINT_DRAINING;
		endpoint.leaving = true;
	}
	return endpoint;
}

enum endpoint_state
pod_shown_state(const struct pod *pod)
{
	const enum endpoint_state state = pod_as_published(pod).state;

	if (state == ENDPOINT_READY && (pod->ready_serial != 0 || !network_admits(pod)))
		return ENDPOINT_PENDING;
	return state;
}

const struct address *
pod_shown_address(const struct pod *pod)
{
	return endpoint_is_cgroup(&pod->endpoint) ? &pod->cgroup.address : &pod->endpoint.address;
}

const char *
pod_state_name(enum endpoint_state state)
{
	static const char *const names[] = { "PENDING", "READY", "DRAINING" };

	return names[state];
}

void
pod_visit_placeholders(const struct pod *pod, pod_variable_fn *visit, void *context)
{
	const struct policy_workload *workload = pod_workload(pod);

	for (size_t i = 0; workload != NULL && i < workload->credential_count; i++) {
		const struct policy_credential *credential = workload->credentials[i];
		char placeholder[PLACEHOLDER_SIZE];

		if (credential->env == NULL)
			continue;
		visit(context, credential->env,
		    endpoint_placeholder(&pod->endpoint, credential->name, placeholder));
		/* An AWS client signs with whatever is here, and its signature is replaced. */
		if (credential->kind == CREDENTIAL_AWS &&
		    strcmp(credential->env, "AWS_ACCESS_KEY_ID") == 0)
			visit(context, "AWS_SECRET_ACCESS_KEY", "nova-signs-this-request");
	}
}

const char *
pod_laggard(const struct pod *pod, uint64_t serial)
{
	const uint64_t evaluated = evaluation_serial();
	const char *laggard =
	    publish_laggard(serial > evaluated ? serial : evaluated, PEERS_RESPONSIVE);

	if (laggard == NULL && pod != NULL &&
	    evaluation_delays(runtime_rules_for(engine.ruleset->runtime, pod_workload(pod))))
		return "a runtime policy is waiting for http.get";
	if (laggard == NULL && pod != NULL && pod->endpoint.worker != WORKERS_SHARED &&
	    !publish_worker_applied(pod->endpoint.worker, serial))
		return "its dedicated worker has not started";
	if (laggard == NULL && pod != NULL && !network_has_settled(pod))
		return "the switch has not answered";
	return laggard;
}

void
pods_count(size_t counts[ENDPOINT_DRAINING + 1])
{
	const struct pod *pod;

	memset(counts, 0, sizeof(*counts) * (ENDPOINT_DRAINING + 1));
	TAILQ_FOREACH (pod, &pods.all, entry)
		counts[pod_shown_state(pod)]++;
}

static int
open_at_monitor(const struct endpoint *endpoint)
{
	const struct address key = address_key(endpoint->network, &endpoint->address);
	struct message request;

	if (endpoint_is_cgroup(endpoint))
		return 0;
	const int error =
	    endpoint_is_on_subnet(endpoint) ? network_add_route(&endpoint->address) : 0;

	if (error != 0)
		return error;
	message_start(&request, REQUEST_POD_OPEN);
	message_put_number(&request, endpoint->id);
	message_put_address(&request, &key);
	message_put_number(&request, endpoint->worker);
	return child_call(&request, NULL);
}

/* Listens on the ports that the policy gives the pod now, or on none. */
static int
set_listening(struct pod *pod, bool listening)
{
	const struct policy_workload *workload = listening ? pod_workload(pod) : NULL;
	const size_t count = workload != NULL ? workload->port_count : 0;
	struct message request;

	if (endpoint_is_cgroup(&pod->endpoint))
		return 0;
	if (count > POD_PORTS_MAX)
		return -E2BIG;
	message_start(&request, REQUEST_POD_PORTS);
	message_put_number(&request, pod->endpoint.id);
	for (size_t i = 0; i < count; i++) {
		if (endpoint_serves_port(&pod->endpoint, workload->ports[i].port))
			message_put_number(&request, workload->ports[i].port);
	}
	pod->listening = listening;
	return child_call(&request, NULL);
}

static struct pod *
enter(const struct endpoint *endpoint, uint64_t lease)
{
	struct pod *pod = engine_allocate(sizeof(*pod));

	pod->endpoint = *endpoint;
	pod->lease = lease;
	TAILQ_INSERT_TAIL(&pods.all, pod, entry);
	engine_require(hash_put(&pods.by_id, &endpoint->id, sizeof(endpoint->id), pod));
	if (endpoint_is_on_subnet(endpoint))
		pool_take(endpoint);
	return pod;
}

static void
close_at_monitor(const struct pod *pod)
{
	struct message request;

	vmm_release(pod);
	message_start(&request, REQUEST_POD_CLOSE);
	message_put_number(&request, pod->endpoint.id);
	child_call(&request, NULL);
	if (pod->endpoint.worker > engine.ruleset->config.workers)
		publish_drop_worker(pod->endpoint.worker);
}

static void
destroy(struct pod *pod)
{
	log_debug("pod %s is gone", pod->endpoint.pod);
	if (!endpoint_is_cgroup(&pod->endpoint))
		close_at_monitor(pod);
	if (endpoint_is_on_subnet(&pod->endpoint))
		pool_release(&pod->endpoint);
	plans_forget(pod);
	if (pod->holder != NULL)
		pod->holder->held = NULL;
	health_stop(pod);
	hash_remove(&pods.by_id, &pod->endpoint.id, sizeof(pod->endpoint.id));
	TAILQ_REMOVE(&pods.all, pod, entry);
	free(pod);
	publish_table();
	network_prune();
}

void
pod_remove(struct pod *pod)
{
	if (pod->endpoint.origin != ORIGIN_RUN)
		former_note(pod->endpoint.pod, pod->endpoint.generation);
	destroy(pod);
}

void
pod_vacate(struct pod *pod)
{
	vmm_release(pod);
	pod->vmm = (struct vmm){ 0 };
	pod->endpoint.cid = 0;
	pod->endpoint.vsock_path[0] = '\0';
}

static uint64_t
random_number(void)
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), 0) != sizeof(number))
		log_fatal("cannot get random bytes: %s", strerror(errno));
	return number;
}

bool
pod_check_name(const char *name, struct buffer *why)
{
	static const char allowed[] =
	    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
	const size_t length = strlen(name);

	if (length < NAME_SIZE && strspn(name, allowed) == length && !strchr("_.-", name[0]))
		return true;
	buffer_printf(why,
	    "a pod's name is up to %d letters, digits, \"_\", \".\" and \"-\", "
	    "and starts with a letter or a digit",
	    NAME_SIZE - 1);
	return false;
}

static void
choose_name(struct endpoint *endpoint)
{
	do {
		snprintf(endpoint->pod, NAME_SIZE, "%.56s-%06" PRIx64, endpoint->workload,
		    random_number() & 0xffffff);
	} while (pod_find_name(endpoint->pod) != NULL || former_generation(endpoint->pod) != 0);
}

bool
pod_may_run(const struct policy_workload *workload, struct buffer *why)
{
	const char *node = engine.ruleset->config.node;

	return policy_places(workload, node[0] != '\0' ? node : engine.host, why);
}

struct pod *
pod_create(const struct policy_workload *workload, const char *name, struct buffer *why)
{
	struct endpoint draft = { .origin = ORIGIN_RUN };

	if (!pod_may_run(workload, why) || (name[0] != '\0' && !pod_check_name(name, why)))
		return NULL;
	if (pod_find_name(name) != NULL) {
		buffer_printf(why, "a pod named %s already exists; choose another --name", name);
		return NULL;
	}
	snprintf(draft.pod, sizeof(draft.pod), "%s", name);
	return pod_add(workload, &draft, &(struct cgroup){ 0 }, why);
}

struct pod *
pod_add(const struct policy_workload *workload, const struct endpoint *draft,
    const struct cgroup *cgroup, struct buffer *why)
{
	struct endpoint endpoint = *draft;

	endpoint.id = pods.last_id + 1;
	if (pods.by_id.count >= ENDPOINTS_MAX || endpoint.id == 0) {
		buffer_printf(why, "this node is full: it holds at most %d pods", ENDPOINTS_MAX);
		return NULL;
	}
	snprintf(endpoint.tenant, sizeof(endpoint.tenant), "%s", workload->tenant);
	snprintf(endpoint.workload, sizeof(endpoint.workload), "%s", workload->name);
	snprintf(endpoint.token, sizeof(endpoint.token), "%016" PRIx64 "%016" PRIx64,
	    random_number(), random_number());
	if (endpoint.pod[0] == '\0')
		choose_name(&endpoint);
	if (workload->network != 0 && !pod_vpc_choose(workload, &endpoint, why))
		return NULL;
	if (cgroup->path[0] == '\0' && !pool_choose(workload, &endpoint, why))
		return NULL;
	pods.last_id = endpoint.id;
	struct pod *pod = enter(&endpoint, random_number() | 1);
	pod->cgroup = *cgroup;
	/* Stored before anyone hears of it, so that no crash can give its id to another. */
	const char *step = "store the pod in state_dir";
	int error = store_cover_id(endpoint.id);
	if (error == 0) {
		step = "make the pod's folder and route";
		error = open_at_monitor(&endpoint);
	}
	if (error != 0) {
		buffer_printf(why, "cannot %s: %s", step, strerror(-error));
		destroy(pod);
		return NULL;
	}
	log_debug("pod %s is PENDING", endpoint.pod);
	publish_table();
	return pod;
}

struct pod *
pod_restore(const struct endpoint *endpoint, uint64_t lease, bool started)
{
	struct pod *pod = enter(endpoint, lease);

	pod->started = started;
	plans_restore(pod);
	return pod;
}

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
	const int error = ready ? set_listening(pod, true) : 0;

	if (error != 0) {
		set_listening(pod, false);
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
	const int error = pod->listening ? set_listening(pod, true) : 0;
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
	set_listening(pod, false);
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
	    (pod->health.listen_error = set_listening(pod, true)) != 0)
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
	const int error = pod->listening ? set_listening(pod, true) : 0;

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
	const int error = fits ? open_at_monitor(endpoint) : -EADDRNOTAVAIL;

	if (error != 0) {
		log_warn("cannot take up pod %s again: %s", endpoint->pod, strerror(-error));
		destroy(pod);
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
	set_listening(pod, endpoint->state == ENDPOINT_READY);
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
