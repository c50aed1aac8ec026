#include <errno.h>

#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/engine/control/commands.h"
#include "proxy/engine/control/foreign.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/pod_vpc.h"
#include "proxy/engine/pods/stream_news.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/conditions.h"
#include "proxy/engine/runtime/evaluation.h"
#include "proxy/engine/vpc/overlay.h"
#include "proxy/protocol/spiffe.h"

#define PUBLIC_KEY_MAX 4096
#define LINE_MAX_SENT 16384
#define KEEPER_QUESTIONS_MAX 256
#define RELOAD_MOST_MS 110000 /* novactl waits a little longer */

/* The keeper answers in order, so a count tells whose answer has come. */
static uint64_t keeper_asked, keeper_answered;

static void
send_learners(struct client *client, const struct policy *policy)
{
	const struct policy_workload *workload, *named[CONTROL_LEARNERS_NAMED];
	struct message reply;
	size_t count = 0;

	for (size_t i = 0; (workload = policy_workload(policy, i)) != NULL; i++) {
		if (workload->learn && count < COUNT(named))
			named[count] = workload;
		count += workload->learn;
	}
	if (count == 0)
		return;
	message_start(&reply, CONTROL_LEARNERS);
	message_put_number(&reply, count);
	for (size_t i = 0; i < count && i < COUNT(named); i++)
		message_put_string(&reply, named[i]->host);
	link_send(&client->link, &reply);
}

int
commands_status(struct client *client, struct message *request)
{
	const struct config *config = &engine.ruleset->config;
	const char *unready = engine_unready();
	size_t counts[ENDPOINT_DRAINING + 1], workloads = 0;
	struct message reply;

	if (message_end(request) != 0)
		return -EBADMSG;
	while (policy_workload(engine.ruleset->policy, workloads) != NULL)
		workloads++;
	pods_count(counts);
	message_start(&reply, CONTROL_NODE);
	message_put_string(&reply, NOVA_VERSION);
	message_put_string(&reply, config->node[0] != '\0' ? config->node : engine.host);
	message_put_string(&reply, config->trust_domain);
	message_put_string(&reply, config->audit_log);
	message_put_string(&reply, unready != NULL ? unready : "");
	message_put_number(&reply, config->workers);
	message_put_number(&reply, workloads);
	message_put_number(&reply, policy_rule_count(engine.ruleset->policy));
	for (size_t i = 0; i < COUNT(counts); i++)
		message_put_number(&reply, counts[i]);
	message_put_string(&reply, publish_fetcher_state());
	link_send(&client->link, &reply);
	send_learners(client, engine.ruleset->policy);
	director_send_status(&client->link);
	overlays_send_status(&client->link);
	bundles_send_status(&client->link);
	confine_send_status(&client->link);
	conditions_send_status(&client->link);
	return client_done(client);
}

static void
put_ports(
    struct message *reply, const struct endpoint *endpoint, const struct policy_workload *workload)
{
	static const char *const modes[] = {
		[MODE_MTLS] = "mtls", [MODE_TLS] = "tls", [MODE_TCP] = "tcp"
	};
	static const char *const protocols[] = { [PROTOCOL_TCP] = "tcp",
		[PROTOCOL_HTTP] = "http",
		[PROTOCOL_GRPC] = "grpc",
		[PROTOCOL_HTTP2] = "http2" };

	/* As many as one message has room for. */
	for (size_t i = 0; i < workload->port_count &&
	     buffer_length(&reply->bytes) < CHANNEL_MESSAGE_MAX - 2 * NAME_SIZE;
	     i++) {
		const struct policy_port *port = &workload->ports[i];

		if (!endpoint_serves_port(endpoint, port->port))
			continue;
		message_put_string(reply, port->name);
		message_put_number(reply, port->port);
		message_put_number(reply, port->target_port);
		message_put_string(reply, modes[port->mode]);
		message_put_string(reply, protocols[port->protocol]);
	}
}

static void
send_endpoint(struct client *client, const struct pod *pod)
{
	const struct endpoint *endpoint = &pod->endpoint;
	const struct policy_workload *workload = pod_workload(pod);
	char identity[SPIFFE_OWN_SIZE];
	struct buffer why = { 0 };
	struct message reply;

	health_explain(pod, &why);
	if (buffer_length(&why) == 0)
		(endpoint->network != 0 ? pod_vpc_explain : network_explain)(pod, &why);
	message_start(&reply, CONTROL_ENDPOINT);
	message_put_number(&reply, endpoint->id);
	message_put_number(&reply, endpoint->generation);
	message_put_string(&reply, endpoint->pod);
	message_put_string(&reply, endpoint->workload);
	message_put_string(&reply, endpoint->tenant);
	message_put_string(&reply,
	    spiffe_format_workload(engine.ruleset->config.trust_domain, endpoint->tenant,
	        endpoint->workload, identity));
	message_put_address(&reply, pod_shown_address(pod));
	message_put_string(&reply, endpoint->worker == WORKERS_SHARED ? "shared" : "dedicated");
	message_put_string(&reply, pod_state_name(pod_shown_state(pod)));
	message_put_bytes(&reply, buffer_slice(&why).data, buffer_length(&why));
	if (workload != NULL && !endpoint_is_cgroup(endpoint))
		put_ports(&reply, endpoint, workload);
	link_send(&client->link, &reply);
	foreign_send_place(client, pod);
	buffer_free(&why);
	if (endpoint->network != 0) {
		message_start(&reply, CONTROL_ENDPOINT_NETWORK);
		message_put_number(&reply, endpoint->network);
		link_send(&client->link, &reply);
	}
}

static void
send_counters(struct client *client, const struct switch_result *result)
{
	struct message reply;

	message_start(&reply, CONTROL_ENDPOINT_COUNTERS);
	message_put_number(&reply, result->in.packets);
	message_put_number(&reply, result->in.bytes);
	message_put_number(&reply, result->out.packets);
	message_put_number(&reply, result->out.bytes);
	link_send(&client->link, &reply);
}

static void
resume_endpoints(struct client *client)
{
	const struct pod *pod;

	if (!network_has_finished(client->serial))
		return;
	TAILQ_FOREACH (pod, &pods.all, entry) {
		send_endpoint(client, pod);
		if (network_has_switch())
			send_counters(client, &pod->flows.result);
	}
	client_done(client);
}

int
commands_endpoints(struct client *client, struct message *request)
{
	if (message_end(request) != 0)
		return -EBADMSG;
	/* Answered after the next review, so that each state it lists has been acted on. */
	client_wait(client, resume_endpoints, network_refresh());
	return 0;
}

int
commands_ruleset(struct client *client, struct message *request)
{
	struct message reply;

	if (message_end(request) != 0)
		return -EBADMSG;
	/*
	 * Descriptors in flight count against the engine's limit, so a client that is not root
	 * gets one for each connection.
	 */
	if (client->access != ACCESS_ROOT && client->has_ruleset)
		return -EPROTO;
	client->has_ruleset = true;
	message_start(&reply, CONTROL_RULESET);
	message_put_fd(&reply, engine.sealed);
	const int error = link_send(&client->link, &reply);
	if (error != 0)
		return client_fail(client, error, "cannot send the policy: %s", strerror(-error));
	return client_done(client);
}

static void
finish_reload(struct client *client)
{
	struct report report = { 0 };

	evaluation_report_fetches(&report);
	const size_t unenforced = plans_report_failures(&report);

	commands_send_lines(client, buffer_slice(&report.lines));
	report_free(&report);
	if (unenforced == 0)
		client_done(client);
	else
		client_fail(client, -ENOTSUP,
		    "the new policy is loaded but not in force for %zu pod%s; see novactl status",
		    unenforced, unenforced == 1 ? "" : "s");
}

static void
resume_reload(struct client *client)
{
	const char *laggard = evaluation_is_awaited() ? "a policy is waiting for http.get" : NULL;

	/* What http.get has brought is in a later ruleset. */
	if (client->serial < evaluation_serial())
		client->serial = evaluation_serial();
	if (laggard == NULL)
		laggard = publish_laggard(client->serial, PEERS_ALL);
	if (laggard == NULL)
		laggard = plans_laggard();
	/* nova-bpf takes one pod at a time, and there may be thousands. */
	if (plans_progress() + CLIENT_APPLY_MS > client->deadline &&
	    plans_progress() < client->born + RELOAD_MOST_MS - CLIENT_APPLY_MS)
		client->deadline = plans_progress() + CLIENT_APPLY_MS;
	if (laggard == NULL)
		finish_reload(client);
	else if (engine_reached(client->deadline))
		client_fail(client, -ETIMEDOUT,
		    "the new policy is loaded but not in force everywhere: %s; see novad's log",
		    laggard);
}

void
commands_send_lines(struct client *client, struct slice lines)
{
	for (struct slice rest = lines; rest.length > 0;) {
		const char *end = memchr(rest.data, '\n', rest.length);
		const size_t length = end != NULL ? (size_t)(end - rest.data) : rest.length - 1;

		client_send_text(client, CONTROL_MESSAGE,
		    (struct slice){ rest.data, length < LINE_MAX_SENT ? length : LINE_MAX_SENT });
		rest = slice_after(rest, length + 1);
	}
}

int
commands_reload(struct client *client, struct message *request)
{
	struct report report = { 0 };

	if (message_end(request) != 0)
		return -EBADMSG;
	const int error = engine_reload(&report);
	commands_send_lines(client, buffer_slice(&report.lines));
	report_free(&report);
	if (error != 0)
		return client_fail(client, -EINVAL,
		    "reload refused: the config and policy in force are unchanged");
	client_wait(client, resume_reload, publish_latest());
	return 0;
}

int
commands_state_folder(struct client *client, struct message *request)
{
	if (message_end(request) != 0)
		return -EBADMSG;
	client_send_text(client, CONTROL_STATE_FOLDER, slice_of(engine.ruleset->config.state_dir));
	return client_done(client);
}

static void
resume_certificate(struct client *client)
{
	if (client->serial <= keeper_answered || engine_reached(client->deadline))
		client_fail(client, -EAGAIN, "the keeper has not answered; try again");
}

static int
ask_keeper(struct client *client, struct message *question)
{
	if (keeper_asked - keeper_answered >= KEEPER_QUESTIONS_MAX) {
		message_free(question);
		return client_fail(client, -EAGAIN, "the keeper is busy; try again");
	}
	if (link_send(publish_link(ROLE_KEEPER, 0), question) != 0)
		return client_fail(client, -EAGAIN, "the keeper is starting; try again");
	client_wait(client, resume_certificate, ++keeper_asked);
	return 0;
}

int
commands_export(struct client *client, struct message *request)
{
	struct message question;

	if (message_end(request) != 0)
		return -EBADMSG;
	message_start(&question, PEER_EXPORT);
	return ask_keeper(client, &question);
}

int
commands_export_pod(struct client *client, uint32_t id)
{
	struct message question;

	message_start(&question, PEER_EXPORT_POD);
	message_put_number(&question, id);
	return ask_keeper(client, &question);
}

uint64_t
commands_ask_pod_authority(uint32_t id)
{
	struct message question;

	/* Half the room is left to clients. */
	if (keeper_asked - keeper_answered >= KEEPER_QUESTIONS_MAX / 2)
		return 0;
	message_start(&question, PEER_EXPORT_POD);
	message_put_number(&question, id);
	return link_send(publish_link(ROLE_KEEPER, 0), &question) == 0 ? ++keeper_asked : 0;
}

bool
commands_awaits(uint64_t question)
{
	return question > keeper_answered;
}

int
commands_issue(struct client *client, struct message *request)
{
	struct message question;
	struct slice name, key;
	uint32_t lifetime;

	message_get_bytes(request, &name);
	message_get_bytes(request, &key);
	message_get_u32(request, &lifetime);
	if (message_end(request) != 0 || name.length > HOST_SIZE || key.length > PUBLIC_KEY_MAX)
		return -EBADMSG;
	message_start(&question, PEER_ISSUE);
	message_put_bytes(&question, name.data, name.length);
	message_put_bytes(&question, key.data, key.length);
	message_put_number(&question, lifetime);
	return ask_keeper(client, &question);
}

int
commands_handle_certificate(struct link *link, struct message *message)
{
	struct slice text;
	uint16_t error;

	message_get_u16(message, &error);
	message_get_bytes(message, &text);
	if (message_end(message) != 0 || keeper_answered == keeper_asked)
		return -EBADMSG;
	struct client *client = clients_find(resume_certificate, ++keeper_answered);
	if (client == NULL && error == 0)
		stream_news_take_authority(keeper_answered, text);
	if (client == NULL)
		return 0;
	if (error != 0)
		return client_fail(client, -error, "%.*s", (int)text.length, text.data);
	client_send_text(client, CONTROL_CERTIFICATE, text);
	return client_done(client);
}

void
commands_forget_keeper(void)
{
	keeper_answered = keeper_asked;
}
