#include <endian.h>
#include <errno.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/stored.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/former.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/pool.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/runtime/kernel.h"

#define STORE_VERSION_BASIC 1      /* only read: it has only pods that novactl ran */
#define STORE_VERSION_UNCONFINED 2 /* none of its pods has a profile */
#define STORE_VERSION_CONFINED 3   /* none has a cgroup, and nothing is in the kernel */
#define STORE_VERSION_FLAT 4       /* none is in a VPC, which an earlier release would overlook */
#define STORE_VERSION 5
#define STORE_FILE_MAX ((size_t)64 << 20)
#define SAVE_AGAIN_MS 1000

static struct buffer stored; /* what the file holds */
static uint32_t reserved_id; /* the last of those that the file counts as given, or 0 */
static int failure;          /* of the last save */
static uint64_t save_due;    /* after one */

/* FNV-1a, big-endian. It guards against damage, not against whoever can write the file. */
static uint64_t
checksum(struct slice bytes)
{
	uint64_t sum = 0xcbf29ce484222325;

	for (size_t i = 0; i < bytes.length; i++)
		sum = (sum ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
	return htobe64(sum);
}

/* The oldest that will do, so that a node can go back to a release that knows no later one. */
static uint32_t
choose_version(void)
{
	uint32_t version = kernel_may_hold_plans() ? STORE_VERSION_FLAT : STORE_VERSION_UNCONFINED;
	const struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->endpoint.network != 0)
			return STORE_VERSION;
		if (endpoint_is_cgroup(&pod->endpoint))
			version = STORE_VERSION_FLAT;
		if (pod->confine.kind == CONFINEMENT_PROFILE && version < STORE_VERSION_CONFINED)
			version = STORE_VERSION_CONFINED;
	}
	return version;
}

static void
note_outcome(int error)
{
	const char *folder = engine.ruleset->config.state_dir;

	if (error != 0 && error != failure)
		log_warn(
		    "cannot write %s/endpoints: %s; no pod can start, and novad tries each second",
		    folder, strerror(-error));
	else if (error == 0 && failure != 0)
		log_info("%s/endpoints can be written again", folder);
	failure = error;
	if (error != 0) {
		save_due = clock_ms() + SAVE_AGAIN_MS;
		engine_reached(save_due);
	}
}

int
store_save(void)
{
	const uint32_t version = choose_version();
	const struct pod *pod;
	struct message message;

	message_start(&message, version);
	message_put_number(&message, pods.last_id > reserved_id ? pods.last_id : reserved_id);
	pool_put(&message);
	former_put(&message);
	if (version > STORE_VERSION_CONFINED)
		message_put_number(&message, kernel_may_hold_plans());
	TAILQ_FOREACH (pod, &pods.all, entry) {
		endpoint_put(&message, &pod->endpoint);
		message_put_number(&message, pod->lease);
		message_put_number(&message, pod->started);
		message_put_number(&message, pod->held);
		message_put_number(&message, pod->vmm.listener.device);
		message_put_number(&message, pod->vmm.listener.inode);
		if (version > STORE_VERSION_UNCONFINED)
			confine_put(&message, &pod->confine);
		if (version > STORE_VERSION_CONFINED)
			cgroup_put(&message, &pod->cgroup);
	}
	engine_require(message_finish(&message));
	const uint64_t sum = checksum(buffer_slice(&message.bytes));
	engine_require(buffer_append(&message.bytes, &sum, sizeof(sum)));

	const struct slice contents = buffer_slice(&message.bytes);
	const int error = slice_equal(contents, buffer_slice(&stored))
	    ? 0
	    : stored_save(SLOT_ENDPOINTS, contents);
	buffer_free(&stored);
	if (error == 0)
		buffer_append_slice(&stored, contents);
	message_free(&message);
	note_outcome(error);
	return error;
}

void
store_review(void)
{
	if (failure != 0 && engine_reached(save_due))
		store_save();
}

void
store_reserve_ids(uint32_t count)
{
	reserved_id = count > 1 && pods.last_id < UINT32_MAX - count ? pods.last_id + count : 0;
	if (reserved_id != 0 && store_save() != 0)
		reserved_id = 0;
}

int
store_cover_id(uint32_t id)
{
	return id <= reserved_id ? 0 : store_save();
}

static int
parse(struct message *message)
{
	if (message_open(message) != 0 || message->type < STORE_VERSION_BASIC ||
	    message->type > STORE_VERSION)
		return -EPROTONOSUPPORT;
	const bool basic = message->type == STORE_VERSION_BASIC;
	message_get_u32(message, &pods.last_id);
	if (pool_get(message) != 0 || (!basic && former_get(message) != 0))
		return -EBADMSG;
	if (message->type > STORE_VERSION_CONFINED && message_get_up_to(message, true) != 0)
		kernel_restore();
	while (message->fields > 0) {
		struct endpoint endpoint = { 0 };
		uint64_t lease;
		bool started;

		if ((basic ? endpoint_get_basic : endpoint_get)(message, &endpoint) != 0 ||
		    message_get_u64(message, &lease) != 0 ||
		    message_get_bool(message, &started) != 0 || endpoint.id > pods.last_id ||
		    pod_find(endpoint.id) != NULL || pods.by_id.count == ENDPOINTS_MAX)
			return -EBADMSG;
		struct pod *pod = pod_restore(&endpoint, lease, started);
		if (basic)
			continue;
		message_get_bool(message, &pod->held);
		message_get_u64(message, &pod->vmm.listener.device);
		message_get_u64(message, &pod->vmm.listener.inode);
		if (message->type > STORE_VERSION_UNCONFINED)
			confine_get(message, &pod->confine);
		if (message->type > STORE_VERSION_CONFINED)
			cgroup_get(message, &pod->cgroup);
		if (endpoint_is_cgroup(&endpoint) != (pod->cgroup.path[0] != '\0'))
			return -EBADMSG;
	}
	return message_end(message);
}

/* Only a bad checksum is damage that the spare may mend: past it, pods have been restored. */
static int
take(struct slice contents, void *context)
{
	struct message message = { .fd = -1 };
	struct slice body = contents;
	uint64_t sum;

	if (body.length < sizeof(sum))
		return -EBADMSG;
	body.length -= sizeof(sum);
	memcpy(&sum, body.data + body.length, sizeof(sum));
	if (sum != checksum(body))
		return -EBADMSG;
	engine_require(buffer_append_slice(&stored, contents));
	engine_require(buffer_append_slice(&message.bytes, body));
	const int error = parse(&message);

	message_free(&message);
	return error == -EBADMSG ? -EPROTO : error;
}

void
store_load(void)
{
	static const struct stored_file file = { SLOT_ENDPOINTS, "endpoints", STORE_FILE_MAX,
		.take = take };
	const char *folder = engine.ruleset->config.state_dir;
	const int error = stored_load(&file, folder, NULL);

	if (error == -EBADMSG || error == -EPROTO || error == -EPROTONOSUPPORT)
		log_fatal("%s/endpoints %s; restore it, or remove it to start with no pods", folder,
		    error == -EPROTONOSUPPORT ? "was written by another version of novad"
		                              : "is damaged");
	if (error != 0 && error != -ENOENT)
		log_fatal("cannot read %s/endpoints: %s", folder, strerror(-error));
}
