/* Tells each warden whether its pod may run, and makes of its word and the endpoint one state. */
#include <unistd.h>

#include "conf/placed/spec.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/placed_pod.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/pod_vpc.h"
#include "proxy/engine/policy/bundles.h"

#define SETTLE_MS 500

static void
log_failure(const struct placed_state *state, char *words)
{
	const size_t length = strcspn(words, "\n");

	words[length] = '\0';
	if (state->reason == PLACED_EXITED)
		log_info("placed pod %s ended with status %u", state->pod, state->exit_status);
	else
		log_warn("placed pod %s failed: %s%s%s", state->pod,
		    placed_reason_text(state->reason), length > 0 ? ": " : "", words);
}

static int
handle_state(struct link *link, struct message *message)
{
	struct placed_pod *pod = CONTAINER_OF(link, struct placed_pod, link);
	char words[PLACE_WORDS_SIZE];
	struct warden_word word = { .heard = true };

	message_get_string(message, word.tenant, sizeof(word.tenant));
	message_get_string(message, word.workload, sizeof(word.workload));
	message_get_bool(message, &word.fenced);
	message_get_u32(message, &word.patience);
	message_get_bool(message, &word.holding);
	message_get_string(message, words, sizeof(words));
	/* A warden outlives upgrades, so it may be of a version that says more. */
	if (placed_state_get(message, &word.state) != 0 ||
	    strcmp(word.state.pod, pod->state.pod) != 0)
		return -EBADMSG;
	if (word.state.phase == PLACED_FAILED)
		log_failure(&word.state, words);
	if (word.holding)
		pod->ask_backoff = 0;
	else
		pod->told_permit = false;
	pod->is_new = word.holding && pod->word.heard;
	pod->settle_end = 0;
	pod->word = word;
	engine_review_soon();
	return 0;
}

static void
on_closed(struct link *link)
{
	struct placed_pod *pod = CONTAINER_OF(link, struct placed_pod, link);

	if (placed_is_unwanted(pod))
		pod->ask_due = pod->ask_backoff = 0;
	pod->word.holding = pod->told_permit = false;
	engine_review_soon();
}

int
placed_attend(struct client *client, struct message *request)
{
	static const struct link_handler handlers[] = { { WARDEN_STATE, handle_state } };
	static const struct link_kind kind = { "a warden", handlers, COUNT(handlers), on_closed };
	char name[NAME_SIZE];
	int fd;

	message_get_string(request, name, sizeof(name));
	if (message_get_fd(request, &fd) != 0)
		return -EBADMSG;
	struct placed_pod *pod = placed_enter(name);

	if (pod == NULL) {
		close(fd);
		return -EBADMSG;
	}
	pod->word = (struct warden_word){ 0 };
	pod->told_permit = pod->told_stop = false;
	pod->told_lease = 0;
	return link_open(&pod->link, child.base, fd, &kind);
}

int
placed_handle_console(struct link *link, struct message *request)
{
	struct message message;
	char name[NAME_SIZE];
	int fd;

	if (message_get_string(request, name, sizeof(name)) != 0 ||
	    message_get_fd(request, &fd) != 0)
		return 0;
	struct placed_pod *pod = placed_find(name);

	if (pod != NULL && link_is_open(&pod->link) && pod->link.channel.queued == 0) {
		message_start(&message, WARDEN_CONSOLE);
		message_put_fd(&message, fd);
		link_send(&pod->link, &message);
	}
	close(fd);
	return 0;
}

static struct pod *
find_endpoint(struct placed_pod *pod)
{
	struct pod *found = pod_find(pod->endpoint);

	if (found == NULL)
		found = pod_find_name(pod->state.pod);
	if (found == NULL || found->endpoint.id != pod->endpoint)
		pod->unready_limit = 0;
	pod->endpoint = found != NULL ? found->endpoint.id : 0;
	return found;
}

/* The director keeps organisations apart, but cannot know what a node that was lost still runs. */
static bool
has_strangers(const char *organization)
{
	const struct placed_pod *other;
	const struct pod *each;

	TAILQ_FOREACH (other, &placed.all, entry) {
		if ((other->word.holding || other->told_permit) &&
		    strcmp(placed_organization(other->word.tenant), organization) != 0)
			return true;
	}
	TAILQ_FOREACH (each, &pods.all, entry) {
		if (strcmp(placed_organization(each->endpoint.tenant), organization) != 0)
			return true;
	}
	return false;
}

/* What keeps a new run from starting. */
static enum placed_reason
find_obstacle(const struct placed_pod *pod, const struct pod *endpoint)
{
	const struct warden_word *word = &pod->word;
	const struct policy_workload *workload =
	    policy_find_workload(engine.ruleset->policy, word->tenant, word->workload);

	if (engine_not_serving() != NULL)
		return PLACED_SUPERVISOR_UNAVAILABLE;
	if (bundles_lack() != NULL || workload == NULL || workload->remote)
		return PLACED_AWAITS_POLICY;
	if (endpoint != NULL || has_strangers(placed_organization(word->tenant)))
		return PLACED_AWAITS_NODE;
	if (workload->network != 0 && !pod_vpc_has_room(workload, pod->state.pod))
		return PLACED_AWAITS_NETWORK;
	if (word->fenced && place_clock_ms() >= placed.lease_end)
		return PLACED_AWAITS_LEASE;
	return PLACED_NO_REASON;
}

static void
tell_warden(struct placed_pod *pod, bool permit)
{
	/* A lease speaks only for the pods that the director still counts: no stray may linger. */
	const bool leased =
	    pod->word.fenced && (pod->wish == WISH_RUN || pod->wish == WISH_WITHDRAWN);
	const uint64_t lease = leased ? placed.lease_end : 0;
	struct message message;

	if (placed_is_unwanted(pod) && !pod->told_stop) {
		message_start(&message, WARDEN_STOP);
		pod->told_stop = link_send(&pod->link, &message) == 0;
	}
	if (permit == pod->told_permit && lease == pod->told_lease)
		return;
	message_start(&message, WARDEN_PERMIT);
	message_put_number(&message, permit);
	message_put_number(&message, lease);
	link_send(&pod->link, &message);
	pod->told_permit = permit;
	pod->told_lease = lease;
}

static enum placed_reason
explain_pending(const struct pod *endpoint)
{
	if (engine_unready() != NULL)
		return PLACED_SUPERVISOR_UNAVAILABLE;
	return health_lacks_svid(endpoint) ? PLACED_SVID_TIMEOUT : PLACED_HEALTH_CHECK_FAILED;
}

/* With no port to check, a pod is READY at once, even if its command is about to fail. */
static bool
has_settled(struct placed_pod *pod, const struct pod *endpoint)
{
	if (!pod->is_new || endpoint->health.count > 0)
		return true;
	if (pod->settle_end == 0)
		pod->settle_end = clock_ms() + SETTLE_MS;
	return engine_reached(pod->settle_end);
}

/* A pod that is up but cannot be reached does not count as running. */
static void
follow_endpoint(struct placed_pod *pod, const struct pod *endpoint, struct placed_state *state)
{
	const enum endpoint_state shown = pod_shown_state(endpoint);

	state->address = endpoint->endpoint.address;
	if (engine.stop != 0) {
		state->phase = PLACED_FAILED;
		state->reason = PLACED_SUPERVISOR_UNAVAILABLE;
	} else if (shown == ENDPOINT_READY) {
		if (!has_settled(pod, endpoint))
			return;
		state->phase = PLACED_RUNNING;
		state->reason = PLACED_NO_REASON;
		pod->unready_limit = clock_ms();
	} else if (shown == ENDPOINT_DRAINING) {
		state->phase = PLACED_TERMINATING;
	} else if (endpoint->started && pod->word.heard) {
		if (pod->unready_limit == 0)
			pod->unready_limit = clock_ms() + (uint64_t)pod->word.patience * 1000;
		if (engine_reached(pod->unready_limit)) {
			state->phase = PLACED_FAILED;
			state->reason = explain_pending(endpoint);
		}
	}
}

static void
review_pod(struct placed_pod *pod)
{
	struct pod *endpoint = find_endpoint(pod);
	const bool idle = pod->word.tenant[0] != '\0' && !pod->word.holding &&
	    link_is_open(&pod->link) && !placed_is_unwanted(pod);
	const enum placed_reason obstacle = idle ? find_obstacle(pod, endpoint) : PLACED_NO_REASON;
	struct placed_state state = pod->word.state;

	memcpy(state.pod, pod->state.pod, sizeof(state.pod));
	/* Its holder died while novad was away, and need not be waited for. */
	if (idle && endpoint != NULL && endpoint->orphaned != 0)
		pod_leave(endpoint);
	if (link_is_open(&pod->link))
		tell_warden(pod, idle && obstacle == PLACED_NO_REASON);
	/*
	 * So after a restart of the engine, a pod does not falter while its warden is on its way.
	 */
	if (endpoint != NULL && (pod->word.holding || !pod->word.heard))
		follow_endpoint(pod, endpoint, &state);
	else if (state.reason == PLACED_NO_REASON)
		state.reason = obstacle;
	if (placed_is_unwanted(pod)) {
		state.phase = PLACED_TERMINATING;
		state.reason = PLACED_NO_REASON;
	}
	placed_set_state(pod, &state);
}

void
placed_wardens_review(void)
{
	struct placed_pod *pod;

	TAILQ_FOREACH (pod, &placed.all, entry) {
		if (pod->state.phase != PLACED_STOPPED)
			review_pod(pod);
	}
}
