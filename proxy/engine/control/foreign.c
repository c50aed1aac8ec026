#include <errno.h>
#include <string.h>

#include "proxy/engine/control/commands.h"
#include "proxy/engine/control/foreign.h"
#include "proxy/engine/control/lease.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/apply.h"
#include "proxy/engine/publish.h"

#define PROXY_URL "http://127.0.0.1:3128"
#define LOOPBACK_NAMES "localhost,127.0.0.1,::1"

const char *
foreign_laggard(const struct pod *pod, uint64_t serial)
{
	const char *laggard = pod_laggard(pod, serial);

	if (laggard == NULL && pod != NULL && plans_state(pod, &laggard) != PLAN_PENDING)
		return NULL;
	return laggard;
}

static void
resume_apply(struct client *client)
{
	const struct pod *pod = pod_find(client->pod);
	const char *laggard = foreign_laggard(pod, client->serial);
	struct buffer note = { 0 };
	const char *why;

	if (laggard != NULL) {
		if (engine_reached(client->deadline))
			client_fail(client, -ETIMEDOUT,
			    "the endpoint is stored but not in force: %s; see novad's log",
			    laggard);
		return;
	}
	if (pod == NULL || plans_state(pod, &why) != PLAN_FAILED) {
		client_done_if_stored(client);
	} else if (plans_bar(pod)) {
		client_fail(client, -ENOTSUP,
		    "pod %s is stored, but its runtime policy is not in force: %s",
		    pod->endpoint.pod, why);
	} else {
		buffer_printf(&note, "warning: the runtime policy of pod %s is not in force: %s",
		    pod->endpoint.pod, why);
		client_send_text(client, CONTROL_MESSAGE, buffer_slice(&note));
		buffer_free(&note);
		client_done_if_stored(client);
	}
}

static void
send_outcome(struct client *client, const struct apply_result *result)
{
	static const char *const outcomes[] = { "created", "replaced", "changed", "unchanged" };
	const struct endpoint *endpoint = &result->pod->endpoint;
	struct buffer note = { 0 };
	struct message reply;

	if (endpoint->state == ENDPOINT_DRAINING)
		buffer_printf(&note, "it is DRAINING");
	else if (!result->pod->started || result->pod->vmm.error != 0 ||
	    (endpoint_is_cgroup(endpoint) && result->pod->cgroup.id == 0))
		health_explain(result->pod, &note);
	message_start(&reply, CONTROL_ENDPOINT_APPLIED);
	message_put_string(&reply, endpoint->pod);
	message_put_string(&reply, outcomes[result->outcome]);
	message_put_number(&reply, endpoint->generation);
	message_put_address(&reply, pod_shown_address(result->pod));
	message_put_bytes(&reply, buffer_slice(&note).data, buffer_length(&note));
	link_send(&client->link, &reply);
	buffer_free(&note);
}

int
foreign_apply(struct client *client, struct message *request)
{
	struct endpoint_spec spec;
	struct apply_result result = { 0 };
	struct message reply;
	bool check;

	message_get_bool(request, &check);
	if (spec_get(request, &spec) != 0 || message_end(request) != 0)
		return -EBADMSG;
	if (!(check ? apply_check : apply_endpoint)(&spec, APPLY_FROM_FILE, &result)) {
		message_start(&reply, CONTROL_ENDPOINT_FAULT);
		message_put_number(&reply, result.field);
		message_put_number(&reply, result.port);
		message_put_string(&reply, result.reason);
		link_send(&client->link, &reply);
	}
	if (result.pod == NULL)
		return client_done(client);
	send_outcome(client, &result);
	client->pod = result.pod->endpoint.id;
	client_wait(client, resume_apply, publish_latest());
	return 0;
}

void
foreign_send_place(struct client *client, const struct pod *pod)
{
	static const char *const origins[] = {
		[ORIGIN_RUN] = "run", [ORIGIN_APPLY] = "apply", [ORIGIN_STREAM] = "stream"
	};
	struct message reply;

	message_start(&reply, CONTROL_ENDPOINT_PLACE);
	message_put_string(&reply, origins[pod->endpoint.origin]);
	message_put_number(&reply, pod->held);
	message_put_number(&reply, pod->endpoint.cid);
	message_put_string(&reply, pod->endpoint.vsock_path);
	if (endpoint_is_cgroup(&pod->endpoint))
		message_put_string(&reply, pod->cgroup.path);
	link_send(&client->link, &reply);
}

void
foreign_visit_variables(const struct pod *pod, pod_variable_fn *visit, void *context)
{
	static const char *const fixed[][2] = {
		{ "HTTP_PROXY", PROXY_URL },
		{ "HTTPS_PROXY", PROXY_URL },
		{ "NO_PROXY", LOOPBACK_NAMES },
		{ "http_proxy", PROXY_URL },
		{ "https_proxy", PROXY_URL },
		{ "no_proxy", LOOPBACK_NAMES },
	};
	char text[ADDRESS_TEXT_SIZE];

	if (endpoint_is_cgroup(&pod->endpoint))
		return;
	visit(context, "NOVA_WORKLOAD_IP", address_format(&pod->endpoint.address, text));
	for (size_t i = 0; i < COUNT(fixed); i++)
		visit(context, fixed[i][0], fixed[i][1]);
	pod_visit_placeholders(pod, visit, context);
}

/* Leaves the pod NULL, and answers, if there is none of that name. */
static int
find_named(struct client *client, struct message *request, const struct pod **pod)
{
	char name[HOST_SIZE + 1];

	*pod = NULL;
	message_get_string(request, name, sizeof(name));
	if (message_end(request) != 0)
		return -EBADMSG;
	*pod = pod_find_name(name);
	if (*pod == NULL)
		client_fail(
		    client, -ENOENT, "no pod is named \"%.64s\"; see novactl endpoints", name);
	return 0;
}

int
foreign_variables(struct client *client, struct message *request)
{
	const struct pod *pod;
	const int error = find_named(client, request, &pod);

	if (pod == NULL)
		return error;
	foreign_visit_variables(pod, lease_send_variable, client);
	return client_done(client);
}

int
foreign_authority(struct client *client, struct message *request)
{
	const struct pod *pod;
	const int error = find_named(client, request, &pod);

	if (pod != NULL && endpoint_is_cgroup(&pod->endpoint))
		return client_fail(client, -ENOENT,
		    "pod %s is registered by cgroup, so it has no CA", pod->endpoint.pod);
	return pod != NULL ? commands_export_pod(client, pod->endpoint.id) : error;
}
