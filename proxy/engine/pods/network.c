#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/network.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/publish.h"

#define ROUTE_WAIT_MS 10000
#define PATIENCE_MS 2000 /* how long anything waits for a round */
#define CHECK_MS 2000    /* between rounds, which is how a restarted switch is noticed */
#define RETRY_MS 500     /* the same, while it is unwell */
#define FRESH_MS 200     /* the same, while someone asks for counters */
#define FAREWELL_MS 250  /* for workers to close a pod's connections while packets still pass */

static struct channel routes = { .fd = -1 }; /* kept until the next review */
static bool stale;                           /* there may be routes and flows of no pod */
static uint64_t stale_serial, stale_due;
static bool withdrawn;

static struct {
	struct link link;
	uint64_t started, finished; /* counts */
	uint64_t wanted;            /* the last that someone waits for */
	uint64_t pruning;           /* the first that lacks every pod that has gone */
	uint64_t start, end;        /* times, of the latest */
	bool failed;
	char fault[SWITCH_FAULT_SIZE];
} rounds = { .fault = "the switch has not answered yet" };

bool
network_has_switch(void)
{
	return engine.ruleset->config.ovs.run_dir[0] != '\0';
}

const char *
network_fault(void)
{
	return network_has_switch() && rounds.fault[0] != '\0' ? rounds.fault : NULL;
}

static void
put_address(struct message *request, const struct address *address)
{
	uint32_t number;

	memcpy(&number, address->bytes + 12, sizeof(number));
	message_put_number(request, ntohl(number));
}

static int
call_routes(struct message *request)
{
	uint16_t result;
	int fd, error = 0;

	if (routes.fd < 0 && (error = child_helper(HELPER_SWITCH, &fd)) == 0) {
		channel_init(&routes, fd);
		engine_review_soon();
	}
	watchdog_feed();
	if (error == 0 && (error = channel_call(&routes, request, ROUTE_WAIT_MS)) == 0) {
		message_get_u16(request, &result);
		error = message_end(request) != 0 ? -EBADMSG : -result;
	}
	message_free(request);
	if (error != 0 && routes.fd >= 0)
		channel_close(&routes);
	return error;
}

int
network_add_route(const struct address *address)
{
	struct message request;

	if (!engine.ruleset->config.has_network)
		return 0;
	message_start(&request, SWITCH_ROUTE_ADD);
	put_address(&request, address);
	return call_routes(&request);
}

static int
set_routes(void)
{
	const struct pod *pod;
	struct message request;

	message_start(&request, SWITCH_ROUTES);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (!withdrawn && endpoint_is_on_subnet(&pod->endpoint))
			put_address(&request, &pod->endpoint.address);
	}
	return call_routes(&request);
}

void
network_prune(void)
{
	if (!engine.ruleset->config.has_network)
		return;
	if (!stale)
		stale_due = clock_ms() + FAREWELL_MS;
	stale = true;
	stale_serial = publish_latest();
	engine_review_soon();
}

static void
finish_round(bool failed, struct slice cause)
{
	char fault[SWITCH_FAULT_SIZE] = "";

	if (cause.length > 0)
		snprintf(fault, sizeof(fault), "the switch is unwell: %.*s", (int)cause.length,
		    cause.data);
	for (char *each = fault; *each != '\0'; each++) {
		if (*each < ' ' || *each > '~')
			*each = '?';
	}
	if (fault[0] != '\0' && strcmp(fault, rounds.fault) != 0)
		log_warn("%s", fault);
	else if (fault[0] == '\0' && rounds.fault[0] != '\0' && rounds.finished > 0)
		log_info("the switch is well again");
	memcpy(rounds.fault, fault, sizeof(fault));
	link_close(&rounds.link);
	rounds.failed = failed;
	rounds.finished = rounds.started;
	rounds.end = clock_ms();
	engine_review_soon();
}

static int
take_results(int fd)
{
	struct buffer contents = { 0 };
	struct switch_result result;
	const int error = file_read_sealed(fd, &contents);

	while (error == 0 && buffer_length(&contents) >= sizeof(result)) {
		memcpy(&result, buffer_slice(&contents).data, sizeof(result));
		buffer_consume(&contents, sizeof(result));
		struct pod *pod = pod_find(result.id);
		if (pod != NULL)
			pod->flows.result = result;
	}
	buffer_free(&contents);
	close(fd);
	return error;
}

static int
handle_reply(struct link *link, struct message *reply)
{
	struct slice cause = SLICE("");
	uint16_t number;
	int fd = -1;

	message_get_u16(reply, &number);
	if (reply->fields > 0)
		message_get_bytes(reply, &cause);
	int error = number != 0 ? -number : message_get_fd(reply, &fd);
	if (error == 0)
		error = take_results(fd);
	if (error != 0 && cause.length == 0)
		cause = (struct slice){ strerror(-error), strlen(strerror(-error)) };
	finish_round(error != 0, cause);
	return 0;
}

static void
on_closed(struct link *link)
{
	finish_round(true, SLICE("nova-switch ended without an answer"));
}

static bool
should_admit(const struct pod *pod)
{
	return pod->endpoint.state == ENDPOINT_READY && engine.stop == 0;
}

static bool
is_asked_for(const struct pod *pod)
{
	if (!endpoint_is_on_subnet(&pod->endpoint))
		return true;
	return pod->flows.asked && pod->flows.asked_admits == should_admit(pod);
}

static void
start_round(void)
{
	static const struct link_handler handlers[] = { { REQUEST_REPLY, handle_reply } };
	static const struct link_kind kind = { "nova-switch", handlers, COUNT(handlers),
		on_closed };
	struct message request;
	struct pod *pod;
	int fd;

	rounds.started++;
	rounds.start = clock_ms();
	message_start(&request, SWITCH_FLOWS);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (withdrawn)
			break;
		if (!endpoint_is_on_subnet(&pod->endpoint))
			continue;
		if (!is_asked_for(pod))
			pod->flows.round = rounds.started;
		pod->flows.asked = true;
		pod->flows.asked_admits = should_admit(pod);
		message_put_number(&request, pod->endpoint.id);
		put_address(&request, &pod->endpoint.address);
		message_put_number(&request, pod->flows.asked_admits);
	}
	if (child_helper(HELPER_SWITCH, &fd) != 0 ||
	    link_open(&rounds.link, child.base, fd, &kind) != 0 ||
	    link_send(&rounds.link, &request) != 0)
		finish_round(true, SLICE("nova-switch cannot be started"));
	message_free(&request);
}

static bool
is_round_due(void)
{
	const struct pod *pod;

	if (rounds.started == 0 || rounds.pruning > rounds.started)
		return true;
	if (rounds.failed)
		return engine_reached(rounds.end + RETRY_MS);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (!withdrawn && !is_asked_for(pod))
			return true;
	}
	return engine_reached(rounds.end + (rounds.wanted > rounds.started ? FRESH_MS : CHECK_MS));
}

void
network_review(void)
{
	if (stale &&
	    (publish_laggard(stale_serial, PEERS_RESPONSIVE) == NULL ||
	        engine_reached(stale_due))) {
		const int error = set_routes();

		if (error != 0)
			log_warn("cannot bring the local routes up to date: %s", strerror(-error));
		stale = false;
		rounds.pruning = rounds.started + 1;
	}
	if (routes.fd >= 0)
		channel_close(&routes);
	if (network_has_switch() && !stale && !link_is_open(&rounds.link) && is_round_due())
		start_round();
}

bool
network_has_finished(uint64_t round)
{
	return !network_has_switch() || rounds.finished >= round || rounds.failed ||
	    (link_is_open(&rounds.link) && engine_reached(rounds.start + PATIENCE_MS));
}

uint64_t
network_refresh(void)
{
	if (rounds.started == 0 || clock_ms() >= rounds.start + FRESH_MS)
		rounds.wanted = rounds.started + 1;
	else
		rounds.wanted = rounds.started;
	engine_review_soon();
	return rounds.wanted;
}

bool
network_has_settled(const struct pod *pod)
{
	return withdrawn ||
	    network_has_finished(is_asked_for(pod) ? pod->flows.round : rounds.started + 1);
}

bool
network_has_pruned(void)
{
	return !stale && network_has_finished(rounds.pruning);
}

bool
network_withdraw(void)
{
	if (!withdrawn) {
		withdrawn = true;
		network_prune();
	}
	return network_has_pruned();
}

bool
network_admits(const struct pod *pod)
{
	return !network_has_switch() || pod->flows.result.admits ||
	    !endpoint_is_on_subnet(&pod->endpoint);
}

void
network_explain(const struct pod *pod, struct buffer *why)
{
	if (!endpoint_is_on_subnet(&pod->endpoint))
		return;
	if (network_fault() != NULL && (rounds.failed || !pod->flows.result.calls))
		buffer_printf(why, "%s", network_fault());
	else if (should_admit(pod) && !network_admits(pod))
		buffer_printf(why, "its flows are being added");
}
