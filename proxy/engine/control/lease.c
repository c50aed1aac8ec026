#include <errno.h>
#include <unistd.h>

#include "privsep/capture.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/pod.h"
#include "privsep/slice.h"
#include "proxy/engine/control/commands.h"
#include "proxy/engine/control/lease.h"
#include "proxy/engine/control/lease_plan.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/kernel.h"
#include "proxy/engine/runtime/plans.h"
#include "proxy/reader/settings.h"

#define ARGUMENT_SIZE 4096 /* well past any valid name, so that a long one gets a clear error */

static void
hold(struct client *client, struct pod *pod)
{
	if (pod->holder != NULL)
		pod->holder->held = NULL;
	pod->holder = client;
	pod->orphaned = 0;
	client->held = pod;
	client->pod = pod->endpoint.id;
}

static void
send_dependency(void *context, const char *host, const char *alias, uint16_t port)
{
	struct client *client = context;
	struct message reply;

	message_start(&reply, CONTROL_POD_DEPENDENCY);
	message_put_string(&reply, host);
	message_put_string(&reply, alias);
	message_put_number(&reply, port);
	link_send(&client->link, &reply);
}

void
lease_send_variable(void *context, const char *name, const char *value)
{
	struct client *client = context;
	struct message reply;

	message_start(&reply, CONTROL_POD_VARIABLE);
	message_put_string(&reply, name);
	message_put_string(&reply, value);
	link_send(&client->link, &reply);
}

static void
send_grants(struct client *client, const struct pod *pod, const struct policy_workload *workload)
{
	pod_visit_placeholders(pod, lease_send_variable, client);
	policy_dependencies(engine.ruleset->policy, workload, send_dependency, client);
}

static void
describe(struct client *client, const struct pod *pod, const struct policy_workload *workload)
{
	const struct config *config = &engine.ruleset->config;
	const struct endpoint *endpoint = &pod->endpoint;
	const char *const hidden[] = { settings_path(), config->policy, config->secrets_dir,
		config->state_dir, config->run_dir, config->audit_log, config->vsock_dir,
		config->endpoint_stream, config->spire_socket, config->profiles.dir,
		config->director.images };
	struct buffer folder = { 0 };
	struct message reply;

	/* First, so that a long list of dependencies can never crowd them out of the queue. */
	message_start(&reply, CONTROL_POD);
	message_put_number(&reply, endpoint->id);
	message_put_string(&reply, endpoint->pod);
	message_put_string(&reply, endpoint->workload);
	message_put_string(&reply, endpoint->tenant);
	message_put_address(&reply, &endpoint->address);
	message_put_string(&reply, client->wants_vm ? "vm" : "namespace");
	message_put_number(&reply, pod->lease);
	link_send(&client->link, &reply);
	lease_plan_greet(client);
	if (config->runtime.hooks == CONFIG_HOOKS_NONE) {
		message_start(&reply, CONTROL_POD_UNHOOKED);
		link_send(&client->link, &reply);
	}
	if (client->wants_vm) {
		message_start(&reply, CONTROL_POD_VM);
		config_put_vm(&reply, &config->vm);
		link_send(&client->link, &reply);
	}
	engine_require(
	    buffer_printf(&folder, "%s/" POD_FOLDER "/%u", config->run_dir, endpoint->id));
	client_send_text(client, CONTROL_POD_FOLDER, buffer_slice(&folder));
	buffer_free(&folder);
	for (size_t i = 0; i < COUNT(hidden); i++) {
		if (hidden[i][0] != '\0')
			client_send_text(client, CONTROL_POD_HIDDEN, slice_of(hidden[i]));
	}
	send_grants(client, pod, workload);
}

static void
resume_create(struct client *client)
{
	struct pod *pod = client->held;
	const struct policy_workload *workload = pod != NULL ? pod_workload(pod) : NULL;
	const char *laggard = pod_laggard(pod, client->serial);

	if (workload == NULL || pod_as_published(pod).leaving) {
		client_fail(client, -ECANCELED, "the pod was removed as it started");
	} else {
		if (laggard == NULL) {
			describe(client, pod, workload);
			client_done(client);
			return;
		}
		if (!engine_reached(client->deadline))
			return;
		client_fail(client, -ETIMEDOUT, "cannot add the pod: %s; see novad's log", laggard);
	}
	if (pod != NULL)
		pod_leave(pod);
}

static bool
choose_sandbox(struct client *client, const char *sandbox, struct buffer *why)
{
	client->wants_vm = sandbox[0] == '\0' ? engine.ruleset->config.sandbox == SANDBOX_VM
	                                      : strcmp(sandbox, "vm") == 0;
	if (client->wants_vm || sandbox[0] == '\0' || strcmp(sandbox, "namespace") == 0)
		return true;
	buffer_printf(why, "there is no %.64s sandbox; use vm or namespace", sandbox);
	return false;
}

static void
get_wishes(struct message *request, struct confine *confine)
{
	bool recording;

	*confine = (struct confine){ 0 };
	if (request->fields == 0)
		return;
	message_get_string(request, confine->image, sizeof(confine->image));
	message_get_bool(request, &recording);
	confine->kind = recording ? CONFINEMENT_RECORDING : CONFINEMENT_BASELINE;
}

/* A holder that has missed its plan would start the pod under the baseline. */
static struct pod *
create_confined(struct client *client, const struct policy_workload *workload, const char *name,
    struct confine *confine, struct buffer *why)
{
	struct message reply;
	int plan, error = 0;

	if (!confine_settle(workload, confine, &plan, why))
		return NULL;
	if (plan >= 0) {
		message_start(&reply, CONTROL_POD_PLAN);
		message_put_fd(&reply, plan);
		error = link_send(&client->link, &reply);
		close(plan);
	}
	if (error != 0) {
		buffer_printf(why, "cannot send the pod's profile: %s", strerror(-error));
		return NULL;
	}
	struct pod *pod = pod_create(workload, name, why);
	if (pod != NULL)
		pod->confine = *confine;
	return pod;
}

int
lease_create(struct client *client, struct message *request)
{
	char wanted[ARGUMENT_SIZE], name[ARGUMENT_SIZE], sandbox[ARGUMENT_SIZE];
	struct buffer why = { 0 };
	struct pod *pod = NULL;
	struct confine confine;

	message_get_string(request, wanted, sizeof(wanted));
	message_get_string(request, name, sizeof(name));
	message_get_string(request, sandbox, sizeof(sandbox));
	get_wishes(request, &confine);
	if (message_end(request) != 0 || client->held != NULL)
		return -EBADMSG;
	if (engine.stop != 0)
		return client_fail(
		    client, -ESHUTDOWN, "the node is stopping, and takes no new pods");
	if (bundles_lack() != NULL)
		return client_fail(client, -EAGAIN, "the node is not ready: %s; see novactl status",
		    bundles_lack());
	const struct policy_workload *workload =
	    policy_resolve_workload(engine.ruleset->policy, wanted, &why);
	if (workload != NULL && choose_sandbox(client, sandbox, &why))
		pod = create_confined(client, workload, name, &confine, &why);
	if (pod != NULL) {
		hold(client, pod);
		client_wait(client, resume_create, publish_latest());
	} else {
		const struct slice text = buffer_slice(&why);

		client_fail(client, -EINVAL, "%.*s", (int)text.length, text.data);
	}
	buffer_free(&why);
	return 0;
}

int
lease_attach(struct client *client, struct message *request)
{
	uint32_t id;
	uint64_t lease;

	message_get_u32(request, &id);
	message_get_u64(request, &lease);
	if (message_end(request) != 0 || client->held != NULL)
		return -EBADMSG;
	struct pod *pod = pod_find(id);
	if (pod == NULL || pod->lease != lease || pod->endpoint.leaving)
		return client_fail(client, -ENOENT, "the node no longer knows this pod");
	hold(client, pod);
	lease_plan_greet(client);
	return client_done(client);
}

/* A keeper that is restarting is waited for, as it is when the pod is created. */
static void
resume_trust(struct client *client)
{
	if (link_is_open(publish_link(ROLE_KEEPER, 0)) || engine_reached(client->deadline))
		commands_export_pod(client, client->pod);
}

int
lease_trust(struct client *client, struct message *request)
{
	struct message reply;

	if (message_end(request) != 0)
		return -EBADMSG;
	if (client->held == NULL)
		return client_fail(client, -ENOENT, "the pod has been removed");
	/* A holder that knows of plans has said so by now. Any other would not wait for one. */
	if (!client->follows_plans && plans_bar(client->held))
		return client_fail(client, -EPROTONOSUPPORT,
		    "a runtime policy selects the pod, and this novactl is too old to enforce it");
	const int fd = file_seal("roots", engine.ruleset->upstream_roots);
	ruleset_release_roots(engine.ruleset);
	if (fd < 0)
		return client_fail(client, fd, "cannot send upstream_ca: %s", strerror(-fd));
	message_start(&reply, CONTROL_POD_ROOTS);
	message_put_fd(&reply, fd);
	const int error = link_send(&client->link, &reply);
	close(fd);
	if (error != 0)
		return client_fail(client, error, "cannot send upstream_ca: %s", strerror(-error));
	client_wait(client, resume_trust, 0);
	return 0;
}

int
lease_started(struct client *client, struct message *request)
{
	char fault[CAPTURE_FAULT_SIZE] = "";

	if (request->fields > 0)
		message_get_string(request, fault, sizeof(fault));
	if (message_end(request) != 0)
		return -EBADMSG;
	if (client->held == NULL)
		return client_fail(client, -ENOENT, "the pod has been removed");
	if (fault[0] != '\0')
		log_warn(CAPTURE_NOTICE, client->held->endpoint.pod, fault);
	pod_start(client->held);
	return client_done(client);
}

/* A holder's pod ends with its holder, whatever the stored table says. */
static void
end_wind_down(struct client *client)
{
	if (client->wants_stored)
		client_done_if_stored(client);
	else
		client_done(client);
}

static void
resume_drain(struct client *client)
{
	const struct pod *pod = pod_find(client->pod);

	if (pod == NULL || pod_is_drained(pod))
		end_wind_down(client);
}

static void
resume_removal(struct client *client)
{
	if (pod_find(client->pod) != NULL || !network_has_pruned() ||
	    (!kernel_has_pruned() && !engine_reached(client->deadline)))
		return;
	if (client->serial == 0)
		client->serial = publish_latest();
	/* With the pod's listeners closed, a child that has died can do nothing more for it. */
	if (engine_not_serving() != NULL ||
	    publish_laggard(client->serial, PEERS_RESPONSIVE) == NULL ||
	    engine_reached(client->deadline))
		end_wind_down(client);
}

/* Drains or removes a pod, which may be gone already, and answers when that is over. */
static int
wind_down(struct client *client, struct pod *pod, bool leaving)
{
	if (pod == NULL)
		return client_done(client);
	if (leaving)
		pod_leave(pod);
	else
		pod_drain(pod);
	client->pod = pod->endpoint.id;
	client_wait(client, leaving ? resume_removal : resume_drain, 0);
	return 0;
}

int
lease_drain(struct client *client, struct message *request)
{
	return message_end(request) != 0 ? -EBADMSG : wind_down(client, client->held, false);
}

int
lease_exit(struct client *client, struct message *request)
{
	return message_end(request) != 0 ? -EBADMSG : wind_down(client, client->held, true);
}

static int
wind_down_named(struct client *client, struct message *request, bool leaving)
{
	char name[ARGUMENT_SIZE];
	struct message notice;

	message_get_string(request, name, sizeof(name));
	if (message_end(request) != 0)
		return -EBADMSG;
	struct pod *pod = pod_find_name(name);
	if (pod == NULL)
		return client_fail(
		    client, -ENOENT, "no pod is named \"%.64s\"; see novactl endpoints", name);
	log_info("%s pod %s, as the operator asked", leaving ? "removing" : "draining", name);
	if (leaving && pod->holder != NULL && !pod->endpoint.leaving) {
		message_start(&notice, CONTROL_POD_REMOVED);
		link_send(&pod->holder->link, &notice);
	}
	client->wants_stored = true;
	return wind_down(client, pod, leaving);
}

int
lease_drain_named(struct client *client, struct message *request)
{
	return wind_down_named(client, request, false);
}

int
lease_remove_named(struct client *client, struct message *request)
{
	return wind_down_named(client, request, true);
}
