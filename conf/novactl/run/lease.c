/* The pod's registration with the engine, kept up across restarts of the engine or of novad. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "conf/novactl/image/image.h"
#include "conf/novactl/novactl.h"
#include "conf/novactl/run/plan.h"
#include "conf/novactl/run/trust.h"
#include "conf/profile/profile.h"
#include "privsep/clock.h"

#define RETRY_MS 150
#define ATTACH_PATIENCE_MS 5000 /* how long a drain waits for an engine that does not answer */
#define FINISH_MS 5000
#define FIRST_REPLY_MS 120000

/* In the order in which they are sent. */
static struct request {
	uint32_t type;
	bool wanted, done;
} requests[] = {
	{ .type = CONTROL_POD_STARTED },
	{ .type = CONTROL_POD_DRAIN },
	{ .type = CONTROL_POD_EXIT },
};

static struct channel engine = { .fd = -1 };
static const struct run_pod *held;
static uint32_t pod_id;
static uint64_t lease_token;
static uint32_t outstanding; /* the type of the request that awaits its CONTROL_DONE, or 0 */
static uint64_t last_attempt;
static bool unreachable, ended;
static bool asks_route;      /* the engine that created the pod knows of runtime plans */
static bool drain_cut_short; /* its CONTROL_DONE comes before that of CONTROL_POD_EXIT */

static struct request *
find_request(uint32_t type)
{
	for (struct request *request = requests; request < requests + COUNT(requests); request++) {
		if (request->type == type)
			return request;
	}
	return NULL;
}

static void
read_dependency(struct message *reply, struct run_pod *pod)
{
	if (pod->dependency_count == RUN_DEPENDENCIES_MAX)
		run_fail(
		    "the workload's rules name over %d hosts and ports; use wildcards or split it",
		    RUN_DEPENDENCIES_MAX);
	struct dependency *added = &pod->dependencies[pod->dependency_count];
	const size_t index = pod->host_count;
	bool known = false;

	message_get_string(reply, added->host, sizeof(added->host));
	message_get_string(reply, added->alias, sizeof(added->alias));
	message_get_u16(reply, &added->port);
	/* This name stays the pod's own loopback. */
	if (strcmp(added->host, "localhost") == 0)
		return;
	added->address = (struct address){ { [10] = 0xff,
	    0xff,
	    127,
	    0,
	    (uint8_t)(1 + index / 254),
	    (uint8_t)(1 + index % 254) } };
	for (const struct dependency *other = pod->dependencies; other < added; other++) {
		if (strcmp(other->host, added->host) != 0)
			continue;
		if (other->port == added->port)
			return;
		added->address = other->address;
		known = true;
	}
	pod->host_count += known ? 0 : 1;
	pod->dependency_count++;
}

static int
read_description(struct message *reply, void *context)
{
	struct run_pod *pod = context;
	char text[PATH_MAX], name[HOST_SIZE];

	switch (reply->type) {
	case CONTROL_POD:
		message_get_u32(reply, &pod_id);
		message_get_string(reply, pod->name, sizeof(pod->name));
		message_get_string(reply, pod->workload, sizeof(pod->workload));
		message_get_string(reply, pod->tenant, sizeof(pod->tenant));
		message_get_address(reply, &pod->address);
		message_get_string(reply, pod->sandbox, sizeof(pod->sandbox));
		message_get_u64(reply, &lease_token);
		break;
	case CONTROL_POD_PLAN:
		reply->failed |= message_get_fd(reply, &pod->plan) != 0;
		break;
	case CONTROL_POD_PLANS:
		asks_route = true;
		break;
	case CONTROL_POD_UNHOOKED:
		pod->unhooked = true;
		break;
	case CONTROL_POD_VM:
		pod->is_vm = true;
		reply->failed |= config_get_vm(reply, &pod->vm) != 0;
		break;
	case CONTROL_POD_FOLDER:
		message_get_string(reply, text, sizeof(text));
		pod->folder = run_format("%s", text);
		break;
	case CONTROL_POD_VARIABLE:
		message_get_string(reply, name, sizeof(name));
		message_get_string(reply, text, sizeof(text));
		texts_add(&pod->variables, run_format("%s=%s", name, text));
		break;
	case CONTROL_POD_HIDDEN:
		message_get_string(reply, text, sizeof(text));
		texts_add(&pod->hidden, run_format("%s", text));
		break;
	case CONTROL_POD_DEPENDENCY:
		read_dependency(reply, pod);
		break;
	default:
		break;
	}
	if (message_end(reply) != 0)
		run_fail("novad's answer is not understood: is it of another version?");
	return 0;
}

const char *
lease_image_name(const struct run_options *options)
{
	if (options->image == NULL)
		return PROFILE_HOST;
	return options->image->digest[0] != '\0' ? options->image->digest : PROFILE_FOLDER;
}

/* Returns false if novad hangs up with no answer. */
static bool
ask_for_pod(const struct run_options *options, bool with_image)
{
	char byte;
	struct message request;
	const int error = novactl_connect(&engine);

	if (error != 0) {
		novactl_explain_connect(error);
		_Exit(EXIT_LAUNCH_FAILED);
	}
	message_start(&request, CONTROL_POD_CREATE);
	message_put_string(&request, options->workload);
	message_put_string(&request, options->name);
	message_put_string(&request, options->sandbox);
	if (with_image) {
		message_put_string(&request, lease_image_name(options));
		message_put_number(&request, options->recording);
	}
	if (channel_send(&engine, &request) != 0)
		return false;
	if (poll(&(struct pollfd){ engine.fd, POLLIN, 0 }, 1, FIRST_REPLY_MS) == 0)
		run_fail("cannot get an answer from novad: %s", strerror(ETIMEDOUT));
	return recv(engine.fd, &byte, sizeof(byte), MSG_PEEK | MSG_DONTWAIT) > 0;
}

/*
 * Until its upgrade, the novad that is running may be one that knows no profiles, and hangs up on
 * the longer request. Any other refuses the shorter one for a workload that has or needs a profile.
 */
void
lease_create(const struct run_options *options, struct run_pod *pod)
{
	pod->plan = -1;
	if (!ask_for_pod(options, true)) {
		channel_close(&engine);
		ask_for_pod(options, false);
	}
	if (novactl_await(&engine, CONTROL_POD_CREATE, read_description, pod) != 0)
		_Exit(EXIT_LAUNCH_FAILED);
	if (pod_id == 0 || pod->folder == NULL)
		run_fail("novad did not describe the pod: is it of another version?");
	held = pod;
	if (asks_route)
		plan_greet();
	trust_fetch(&engine);
}

static int
read_token(struct message *reply, void *context)
{
	if (!plan_take(reply) && reply->type == CONTROL_POD_TOKEN)
		message_get_string(reply, context, NAME_SIZE);
	return 0;
}

const char *
lease_give_cid(uint32_t cid)
{
	static char token[NAME_SIZE];
	struct message request;

	message_start(&request, CONTROL_POD_CID);
	message_put_number(&request, cid);
	if (novactl_request(&engine, &request, read_token, token) != 0)
		_Exit(EXIT_LAUNCH_FAILED);
	if (token[0] == '\0')
		run_fail("novad gave no token for the guest: is it of another version?");
	return token;
}

static void
send_request(uint32_t type)
{
	struct message message;

	message_start(&message, type);
	if (type == CONTROL_POD_ATTACH) {
		message_put_number(&message, pod_id);
		message_put_number(&message, lease_token);
	}
	if (type == CONTROL_POD_STARTED && held->capture_fault[0] != '\0')
		message_put_string(&message, held->capture_fault);
	drain_cut_short = outstanding == CONTROL_POD_DRAIN && type == CONTROL_POD_EXIT;
	outstanding = type;
	if (channel_send(&engine, &message) != 0)
		channel_close(&engine);
}

static void
read_reply(struct message *reply)
{
	struct request *request = find_request(outstanding);
	uint32_t error;

	ended |= reply->type == CONTROL_POD_REMOVED;
	if (plan_take(reply) || reply->type != CONTROL_DONE || message_get_u32(reply, &error) != 0)
		return;
	if (drain_cut_short) {
		drain_cut_short = false;
		return;
	}
	if (request != NULL)
		request->done = true;
	else if (error != 0) /* any other refusal to attach is worth another try */
		channel_close(&engine);
	ended |= error == ENOENT || outstanding == CONTROL_POD_EXIT;
	outstanding = 0;
}

void
lease_request(uint32_t type)
{
	struct request *request = find_request(type);

	if (request != NULL)
		request->wanted = true;
	lease_advance();
}

/* If the engine has left, reading will show it. */
void
lease_notify(struct message *notice)
{
	if (engine.fd >= 0)
		channel_send(&engine, notice);
	else
		message_free(notice);
}

bool
lease_is_connected(void)
{
	return engine.fd >= 0 && !ended;
}

int
lease_prepare(struct pollfd *entry)
{
	*entry = (struct pollfd){ ended ? -1 : engine.fd, POLLIN, 0 };
	return !ended && (engine.fd < 0 || outstanding == CONTROL_POD_ATTACH) ? RETRY_MS : -1;
}

enum lease_state
lease_advance(void)
{
	const struct request *drain = find_request(CONTROL_POD_DRAIN);
	const uint64_t now = clock_ms();
	struct message reply;
	int error = 0;

	while (engine.fd >= 0 && (error = channel_receive(&engine, &reply)) == 0) {
		read_reply(&reply);
		message_free(&reply);
	}
	if (ended)
		return LEASE_ENDED;
	if (error != 0 && error != -EAGAIN)
		channel_close(&engine);
	if (engine.fd < 0 && now - last_attempt >= RETRY_MS) {
		plan_forget_engine();
		last_attempt = now;
		unreachable = novactl_connect(&engine) != 0;
		if (unreachable)
			channel_init(&engine, -1);
		else
			send_request(CONTROL_POD_ATTACH);
	}
	for (size_t i = 0; i < COUNT(requests) && engine.fd >= 0 && outstanding == 0; i++) {
		if (requests[i].wanted && !requests[i].done)
			send_request(requests[i].type);
	}
	const bool unanswered =
	    outstanding == CONTROL_POD_ATTACH && now - last_attempt > ATTACH_PATIENCE_MS;
	return drain->wanted && (drain->done || unreachable || unanswered) ? LEASE_DRAINED
	                                                                   : LEASE_HELD;
}

void
lease_retry(void)
{
	last_attempt = engine.fd < 0 ? 0 : last_attempt;
	lease_advance();
}

void
lease_finish(void)
{
	const uint64_t deadline = clock_ms() + FINISH_MS;
	struct pollfd entry;

	last_attempt = engine.fd < 0 ? 0 : last_attempt;
	if (outstanding == CONTROL_POD_DRAIN && engine.fd >= 0)
		send_request(CONTROL_POD_EXIT);
	lease_request(CONTROL_POD_EXIT);
	while (lease_advance() != LEASE_ENDED && !unreachable && clock_ms() < deadline) {
		lease_prepare(&entry);
		poll(&entry, 1, RETRY_MS);
	}
	channel_close(&engine);
}
