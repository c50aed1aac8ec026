#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/peers.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/publish.h"

#define INTERVAL_FIRST_MS 20
#define INTERVAL_MOST_MS 250
#define PARTIAL_MS 2000 /* how long ports that answer wait for those that do not */
#define BEATS 10        /* in one health_interval, which is at least as many milliseconds */

struct port_probe {
	uint16_t port;
	bool answers;
	bool asked; /* and the dialer has not said */
};

static struct port_probe *
find_probe(const struct health *health, uint16_t port)
{
	for (size_t i = 0; i < health->count; i++) {
		if (health->probes[i].port == port)
			return &health->probes[i];
	}
	return NULL;
}

static bool
is_starting(const struct pod *pod)
{
	return pod->endpoint.state == ENDPOINT_PENDING && !(pod->held && pod->health.passing);
}

static void
send_probes(struct pod *pod)
{
	const struct health *health = &pod->health;

	for (struct port_probe *probe = health->probes; probe < health->probes + health->count;
	     probe++) {
		struct message message;

		/*
		 * An app that is starting is spared more connections to a port that has answered.
		 */
		if (probe->asked || (probe->answers && is_starting(pod)))
			continue;
		message_start(&message, PEER_PROBE);
		message_put_number(&message, pod->endpoint.id);
		message_put_number(&message, probe->port);
		probe->asked = link_send(publish_link(ROLE_DIALER, 0), &message) == 0;
	}
}

static void
append_silent_ports(const struct health *health, struct buffer *text)
{
	const char *before = "no answer on port ";

	for (size_t i = 0; i < health->count; i++) {
		if (!health->probes[i].answers) {
			buffer_printf(text, "%s%u", before, health->probes[i].port);
			before = ", ";
		}
	}
}

static bool
awaits_svid(const struct pod *pod)
{
	const struct config *config = &engine.ruleset->config;

	return (config->spire_socket[0] != '\0' || config->director.server_count > 0) &&
	    !pod->has_svid && !endpoint_is_cgroup(&pod->endpoint);
}

bool
health_lacks_svid(const struct pod *pod)
{
	return pod->svid_lack[0] != '\0' || awaits_svid(pod);
}

static bool
lacks_cgroup(const struct pod *pod)
{
	return endpoint_is_cgroup(&pod->endpoint) && pod->cgroup.id == 0;
}

/* A pod that we run starts only under its plan. One that is READY stays so, with what it has. */
static bool
awaits_plan(const struct pod *pod)
{
	return pod->endpoint.origin != ORIGIN_RUN && pod->endpoint.state != ENDPOINT_READY &&
	    plans_bar(pod);
}

void
health_explain(const struct pod *pod, struct buffer *why)
{
	const char *cause;

	if (pod_workload(pod) == NULL)
		buffer_printf(why, "its workload is not in the policy");
	else if (pod->health.listen_error != 0)
		buffer_printf(why, "cannot listen: %s", strerror(-pod->health.listen_error));
	else if (!pod->started && pod->endpoint.state == ENDPOINT_PENDING)
		buffer_printf(why, "%s",
		    pod->endpoint.origin == ORIGIN_RUN ? "its sandbox is starting"
		                                       : "it has no vsock_cid or vsock_path yet");
	else if (lacks_cgroup(pod))
		buffer_printf(why, "its cgroup is gone");
	else if (pod->started && plans_state(pod, &cause) != PLAN_IN_FORCE && plans_bar(pod))
		buffer_printf(why, "its runtime policy is not in force: %s", cause);
	else if (pod->svid_lack[0] != '\0')
		buffer_printf(why, "%s", pod->svid_lack);
	else if (awaits_svid(pod) && pod->endpoint.state == ENDPOINT_PENDING)
		buffer_printf(why, "it is waiting for its SVID");
	else if (pod->vmm.error != 0)
		vmm_explain(pod, why);
	else if (pod->held && pod->health.passing)
		buffer_printf(why, "it is healthy, and held back");
	else
		append_silent_ports(&pod->health, why);
}

/* About one interval. Checks fall on shared beats, so that many pods cost one wake-up. */
static uint64_t
until_next_check(void)
{
	const uint64_t interval = engine.ruleset->config.timeouts.health_interval;
	const uint64_t beat = interval / BEATS, now = clock_ms();

	return (now + interval + beat / 2) / beat * beat - now;
}

static void
promote(struct pod *pod)
{
	struct health *health = &pod->health;
	const uint64_t interval = engine.ruleset->config.timeouts.health_interval;
	struct buffer why = { 0 };

	health->listen_error = pod_set_ready(pod, true);
	if (health->listen_error != 0)
		health->retry = clock_ms() + interval;
	else
		child_timer_set(health->timer, until_next_check());
	health_explain(pod, &why);
	const struct slice text = buffer_slice(&why);
	if (text.length > 0)
		log_warn("pod %s is %s: %.*s", pod->endpoint.pod,
		    pod_state_name(pod->endpoint.state), (int)text.length, text.data);
	buffer_free(&why);
}

void
health_judge(struct pod *pod)
{
	struct health *health = &pod->health;
	const uint64_t now = clock_ms();
	size_t answering = 0;

	if (engine.stop != 0)
		return;
	for (size_t i = 0; i < health->count; i++)
		answering += health->probes[i].answers ? 1 : 0;
	/* A READY pod stays so while a new keeper asks for its SVID. */
	const bool nameless = pod->svid_lack[0] != '\0' ||
	    (awaits_svid(pod) && pod->endpoint.state != ENDPOINT_READY);
	const bool dead = nameless || pod_workload(pod) == NULL || lacks_cgroup(pod) ||
	    awaits_plan(pod) || (health->count > 0 && answering == 0);
	if (dead)
		health->first_answer = 0;
	else if (health->first_answer == 0)
		health->first_answer = now;
	const bool passing = !dead &&
	    (pod->endpoint.state == ENDPOINT_READY || answering == health->count ||
	        now - health->first_answer >= PARTIAL_MS);
	if (passing != health->passing)
		engine_review_soon();
	health->passing = passing;

	if (pod->endpoint.state == ENDPOINT_READY && dead) {
		const char *cause =
		    lacks_cgroup(pod) ? "its cgroup is gone" : "none of its ports answers";

		log_info("pod %s is PENDING again: %s", pod->endpoint.pod,
		    nameless ? pod->svid_lack : cause);
		pod_set_ready(pod, false);
		health->interval = INTERVAL_FIRST_MS;
		child_timer_set(health->timer, health->interval);
	} else if (pod->endpoint.state == ENDPOINT_PENDING && passing && !pod->held &&
	    now >= health->retry) {
		promote(pod);
	}
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	struct pod *pod = argument;
	struct health *health = &pod->health;

	if (!is_starting(pod)) {
		child_timer_set(health->timer, until_next_check());
	} else {
		child_timer_set(health->timer, health->interval);
		health->interval += health->interval / 4;
		if (health->interval > INTERVAL_MOST_MS)
			health->interval = INTERVAL_MOST_MS;
	}
	health_judge(pod);
	send_probes(pod);
}

void
health_start(struct pod *pod)
{
	const struct policy_workload *workload = pod_workload(pod);
	const bool serves = workload != NULL && !endpoint_is_cgroup(&pod->endpoint);
	const size_t ports = serves ? workload->port_count : 0;
	struct health next = { .timer = child_timer(on_timer, pod),
		.probes = engine_allocate((ports + 1) * sizeof(struct port_probe)),
		.interval = INTERVAL_FIRST_MS };

	for (size_t i = 0; i < ports; i++) {
		const uint16_t port = workload->ports[i].target_port;
		const struct port_probe fresh = { port, pod->endpoint.state == ENDPOINT_READY,
			false };
		const struct port_probe *known = find_probe(&pod->health, port);

		if (find_probe(&next, port) == NULL &&
		    endpoint_serves_port(&pod->endpoint, workload->ports[i].port))
			next.probes[next.count++] = known != NULL ? *known : fresh;
	}
	health_stop(pod);
	pod->health = next;
	/* The first probes wait a moment, so that the dialer has the policy that names them. */
	child_timer_set(next.timer, INTERVAL_FIRST_MS);
	health_judge(pod);
}

void
health_stop(struct pod *pod)
{
	if (pod->health.timer != NULL)
		event_free(pod->health.timer);
	free(pod->health.probes);
	pod->health = (struct health){ 0 };
}

int
health_handle_probed(struct link *link, struct message *message)
{
	uint32_t id;
	uint16_t port;
	bool accepted;

	message_get_u32(message, &id);
	message_get_u16(message, &port);
	message_get_bool(message, &accepted);
	if (message_end(message) != 0)
		return -EBADMSG;
	struct pod *pod = pod_find(id);
	struct port_probe *probe = pod != NULL ? find_probe(&pod->health, port) : NULL;
	if (probe == NULL)
		return 0;
	if (!probe->asked && !accepted) {
		send_probes(pod);
		return 0;
	}
	probe->asked = false;
	probe->answers = accepted;
	health_judge(pod);
	return 0;
}

int
health_handle_svid(struct link *link, struct message *message)
{
	char lack[FETCH_FAILURE_SIZE];
	uint32_t id;

	message_get_u32(message, &id);
	message_get_string(message, lack, sizeof(lack));
	if (message_end(message) != 0)
		return -EBADMSG;
	struct pod *pod = pod_find(id);
	if (pod == NULL)
		return 0;
	pod->has_svid = lack[0] == '\0';
	memcpy(pod->svid_lack, lack, sizeof(lack));
	if (pod->health.timer != NULL)
		health_judge(pod);
	return 0;
}

void
health_forget_probes(void)
{
	struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		for (size_t i = 0; i < pod->health.count; i++)
			pod->health.probes[i].asked = false;
	}
}
