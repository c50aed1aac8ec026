/* "novactl status" and "novactl reload". */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

#include "conf/novactl/commands.h"
#include "privsep/clock.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define WAIT_MS 30000
#define RETRY_MS 50

static int
take_learners(struct message *reply, struct node_status *status)
{
	message_get_u32(reply, &status->learning);
	for (size_t i = 0; i < status->learning && i < COUNT(status->learners); i++)
		message_get_string(reply, status->learners[i], sizeof(status->learners[i]));
	return message_end(reply);
}

static void
format_learners(struct buffer *text, const struct node_status *status)
{
	const size_t named = MIN(status->learning, COUNT(status->learners));

	if (command_json) {
		buffer_printf(text, ",\"learning\":%u,\"learners\":[", status->learning);
		for (size_t i = 0; i < named; i++)
			buffer_printf(text, "%s\"%s\"", i > 0 ? "," : "", status->learners[i]);
		buffer_printf(text, "]");
	} else if (named > 0) {
		for (size_t i = 0; i < named; i++)
			buffer_printf(
			    text, "%s%s", i > 0 ? ", " : "  LEARNING      ", status->learners[i]);
		if (status->learning > named)
			buffer_printf(text, " and %zu more", status->learning - named);
		buffer_printf(text, ": calls pass with no rule\n");
	}
}

static int
take_profiles(struct message *reply, struct node_status *status)
{
	status->has_profiles = true;
	message_get_bool(reply, &status->requires_profiles);
	message_get_u32(reply, &status->profiles_approved);
	message_get_u32(reply, &status->profiles_refused);
	return message_end(reply);
}

static void
format_profiles(struct buffer *text, const struct node_status *status)
{
	if (status->has_profiles && command_json)
		buffer_printf(text,
		    ",\"profiles\":{\"required\":%s,\"approved\":%u,\"refused\":%u}",
		    status->requires_profiles ? "true" : "false", status->profiles_approved,
		    status->profiles_refused);
	else if (status->has_profiles)
		buffer_printf(text, "  profiles      %s: %u approved, %u refused\n",
		    status->requires_profiles ? "required" : "optional", status->profiles_approved,
		    status->profiles_refused);
}

static int
take_director(struct message *reply, struct node_status *status)
{
	status->has_director = true;
	message_get_bool(reply, &status->connected);
	message_get_string(reply, status->director, sizeof(status->director));
	message_get_string(reply, status->director_failure, sizeof(status->director_failure));
	return message_end(reply);
}

static void
format_director(struct buffer *text, const struct node_status *status)
{
	if (status->has_director && command_json) {
		buffer_printf(text, ",\"director\":{\"connected\":%s,\"address\":",
		    status->connected ? "true" : "false");
		text_append_json(text, slice_of(status->director));
		buffer_printf(text, ",\"failure\":");
		text_append_json(text, slice_of(status->director_failure));
		buffer_printf(text, "}");
	} else if (status->has_director) {
		buffer_printf(text, "  director      %sconnected%s",
		    status->connected ? "" : "not ", status->director[0] != '\0' ? " to " : "");
		command_append_printable(text, slice_of(status->director));
		buffer_printf(
		    text, "%s", status->director_failure[0] != '\0' ? "\n    cause       " : "");
		command_append_printable(text, slice_of(status->director_failure));
		buffer_printf(text, "\n");
	}
}

static int
take_vpcs(struct message *reply, struct node_status *status)
{
	status->has_vpcs = true;
	message_get_u32(reply, &status->vpcs_pending);
	message_get_u32(reply, &status->vpcs_ready);
	message_get_u32(reply, &status->vpcs_degraded);
	message_get_string(reply, status->vpcs_fault, sizeof(status->vpcs_fault));
	return message_end(reply);
}

static void
format_vpcs(struct buffer *text, const struct node_status *status)
{
	if (status->has_vpcs && command_json) {
		buffer_printf(text,
		    ",\"vpcs\":{\"Pending\":%u,\"Ready\":%u,\"Degraded\":%u,\"failure\":",
		    status->vpcs_pending, status->vpcs_ready, status->vpcs_degraded);
		text_append_json(text, slice_of(status->vpcs_fault));
		buffer_printf(text, "}");
	} else if (status->has_vpcs) {
		buffer_printf(text, "  VPCs          %u Ready, %u Pending, %u Degraded%s",
		    status->vpcs_ready, status->vpcs_pending, status->vpcs_degraded,
		    status->vpcs_fault[0] != '\0' ? "\n    cause       " : "");
		command_append_printable(text, slice_of(status->vpcs_fault));
		buffer_printf(text, "\n");
	}
}

static int
take_status(struct message *reply, void *context)
{
	struct node_status *status = context;

	if (reply->type == CONTROL_LEARNERS)
		return take_learners(reply, status);
	if (reply->type == CONTROL_DIRECTOR)
		return take_director(reply, status);
	if (reply->type == CONTROL_VPCS)
		return take_vpcs(reply, status);
	if (reply->type == CONTROL_PROFILES)
		return take_profiles(reply, status);
	if (reply->type == CONTROL_RUNTIME_POLICY || reply->type == CONTROL_RUNTIME_SOURCE)
		return status->runtime != NULL ? status_runtime_take(reply, status->runtime) : 0;
	if (reply->type == CONTROL_BUNDLE)
		return status_bundle_take(reply, &status->bundle);
	message_get_string(reply, status->version, sizeof(status->version));
	message_get_string(reply, status->node, sizeof(status->node));
	message_get_string(reply, status->trust_domain, sizeof(status->trust_domain));
	message_get_string(reply, status->audit_log, sizeof(status->audit_log));
	message_get_string(reply, status->unready, sizeof(status->unready));
	message_get_u32(reply, &status->workers);
	message_get_u32(reply, &status->workloads);
	message_get_u32(reply, &status->rules);
	message_get_u32(reply, &status->pending);
	message_get_u32(reply, &status->ready);
	message_get_u32(reply, &status->draining);
	message_get_string(reply, status->fetcher, sizeof(status->fetcher));
	return message_end(reply);
}

static int
fetch(struct node_status *status, struct runtime_status *runtime)
{
	struct message request;

	if (runtime != NULL)
		status_runtime_free(runtime);
	*status = (struct node_status){ .unready = "it did not say", .runtime = runtime };
	message_start(&request, CONTROL_STATUS);
	return command_ask(&request, take_status, status);
}

int
command_fetch_status(struct node_status *status)
{
	return fetch(status, NULL);
}

static void
format_json(struct buffer *text, const struct node_status *status)
{
	const char *const strings[][2] = { { "reason", status->unready }, { "node", status->node },
		{ "version", status->version }, { "trust_domain", status->trust_domain },
		{ "audit_log", status->audit_log }, { "fetcher", status->fetcher } };

	buffer_printf(text, "{\"ready\":%s", status->unready[0] == '\0' ? "true" : "false");
	for (size_t i = 0; i < COUNT(strings); i++) {
		buffer_printf(text, ",\"%s\":", strings[i][0]);
		text_append_json(text, slice_of(strings[i][1]));
	}
	format_learners(text, status);
	format_director(text, status);
	format_vpcs(text, status);
	status_bundle_json(text, &status->bundle);
	format_profiles(text, status);
	status_runtime_format(text, status->runtime);
	buffer_printf(text,
	    ",\"workers\":%u,\"workloads\":%u,\"rules\":%u,"
	    "\"endpoints\":{\"PENDING\":%u,\"READY\":%u,\"DRAINING\":%u}}\n",
	    status->workers, status->workloads, status->rules, status->pending, status->ready,
	    status->draining);
}

static void
format_text(struct buffer *text, const struct node_status *status)
{
	command_append_printable(text, slice_of(status->node));
	buffer_printf(text,
	    " is %s%s\n"
	    "  version       %s\n"
	    "  trust domain  %s\n"
	    "  workers       %u\n"
	    "  fetcher       %s\n"
	    "  workloads     %u\n"
	    "  rules         %u\n"
	    "  pods          %u READY, %u PENDING, %u DRAINING\n",
	    status->unready[0] == '\0' ? "ready" : "not ready: ", status->unready, status->version,
	    status->trust_domain, status->workers, status->fetcher, status->workloads,
	    status->rules, status->ready, status->pending, status->draining);
	format_learners(text, status);
	format_director(text, status);
	format_vpcs(text, status);
	status_bundle_text(text, &status->bundle);
	format_profiles(text, status);
	status_runtime_format(text, status->runtime);
}

/* Is there no daemon behind the socket yet? */
static bool
is_absent(void)
{
	struct channel channel;
	const int error = novactl_connect(&channel);

	if (error == 0)
		channel_close(&channel);
	return error == -ENOENT || error == -ECONNREFUSED;
}

static int
await_status(struct node_status *status, struct runtime_status *runtime, uint64_t deadline)
{
	for (; clock_ms() < deadline; poll(NULL, 0, RETRY_MS)) {
		if (is_absent())
			continue;
		const int error = fetch(status, runtime);

		if (error != 0 || status->unready[0] == '\0')
			return error;
	}
	return fetch(status, runtime);
}

int
command_status(int argc, char **argv)
{
	static const struct option options[] = { { "wait", no_argument, NULL, 'w' },
		COMMON_OPTIONS };
	struct node_status status;
	struct runtime_status runtime = { 0 };
	struct buffer text = { 0 };
	uint64_t deadline = 0;

	while (command_option(argc, argv, "w", options) != -1)
		deadline = clock_ms() + WAIT_MS;
	if (optind != argc)
		return command_misused();
	const int error = await_status(&status, &runtime, deadline);

	if (error == 0)
		(command_json ? format_json : format_text)(&text, &status);
	status_runtime_free(&runtime);
	fwrite(buffer_slice(&text).data, 1, buffer_length(&text), stdout);
	buffer_free(&text);
	return error == 0 && status.unready[0] == '\0' ? 0 : 1;
}

int
command_reload(int argc, char **argv)
{
	struct message request;

	if (command_option(argc, argv, "", NULL) != -1 || optind != argc)
		return command_misused();
	message_start(&request, CONTROL_RELOAD);
	return command_ask(&request, NULL, NULL) == 0 ? 0 : 1;
}
