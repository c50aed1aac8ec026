#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "privsep/log.h"
#include "proxy/engine/control/client.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/former.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/pod_monitor.h"
#include "proxy/engine/pods/pod_vpc.h"
#include "proxy/engine/pods/pool.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/evaluation.h"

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

void
pod_destroy(struct pod *pod)
{
	log_debug("pod %s is gone", pod->endpoint.pod);
	if (!endpoint_is_cgroup(&pod->endpoint))
		pod_monitor_close(pod);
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
	pod_destroy(pod);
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
		error = pod_monitor_open(&endpoint);
	}
	if (error != 0) {
		buffer_printf(why, "cannot %s: %s", step, strerror(-error));
		pod_destroy(pod);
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
