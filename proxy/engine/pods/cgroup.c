#include <stdio.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/runtime/kernel.h"

#define FIND_WAIT_MS 10000
#define FINDER_LINGER_MS 1000 /* for the next entry of a file */
#define ROUND_MS 100          /* between rounds, and for each pod: */
#define ROUND_POD_MS 2
#define RETRY_MS 1000

_Static_assert(SPEC_CGROUP_SIZE == BPF_CGROUP_SIZE, "each takes the other's paths");

/* A declaration is answered at once, so this helper is waited for. */
static struct channel finder = { .fd = -1 };
static uint64_t finder_end;

/* This one asks after each pod's cgroup in turn. */
static struct {
	struct link link;
	uint32_t pod; /* whose answer is awaited; or 0 between rounds */
	bool stale;   /* something newer is known of it */
	uint64_t due;
} watcher;

static void
start_find(struct message *request, const char *path)
{
	message_start(request, BPF_FIND);
	message_put_string(request, path);
}

static int
find(const char *path, struct bpf_reply *reply)
{
	struct message request;
	int fd, error = 0;

	start_find(&request, path);
	if (finder.fd < 0 && (error = child_helper(HELPER_BPF, &fd)) == 0)
		channel_init(&finder, fd);
	if (error == 0)
		error = channel_call(&finder, &request, FIND_WAIT_MS);
	if (error == 0) {
		error = kernel_read_reply(&request, reply);
	} else {
		*reply = (struct bpf_reply){ 0 };
		snprintf(reply->fault, sizeof(reply->fault), "cannot ask nova-bpf: %s",
		    strerror(-error));
		if (finder.fd >= 0)
			channel_close(&finder);
	}
	message_free(&request);
	finder_end = clock_ms() + FINDER_LINGER_MS;
	engine_reached(finder_end);
	return error;
}

bool
cgroup_resolve(const char *given, struct cgroup *cgroup, struct buffer *why)
{
	const char *fault = spec_resolve_cgroup(given, cgroup->path);
	struct bpf_reply reply;

	if (fault != NULL) {
		buffer_printf(why, "cgroup %s", fault);
		return false;
	}
	const int error = find(cgroup->path, &reply);

	if (error != 0 && (error != -ENOENT || cgroup_find_pod(reply.path) == NULL)) {
		buffer_printf(why, "%s", reply.fault);
		return false;
	}
	memcpy(cgroup->path, reply.path, sizeof(cgroup->path));
	cgroup->id = reply.cgroup;
	cgroup->view = reply.view;
	return true;
}

struct pod *
cgroup_find_pod(const char *path)
{
	struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (path[0] != '\0' && strcmp(pod->cgroup.path, path) == 0)
			break;
	}
	return pod;
}

static bool
is_beneath(const char *path, const char *parent)
{
	const size_t length = strlen(parent);

	return length > 0 && strncmp(path, parent, length) == 0 && path[length] == '/';
}

const struct pod *
cgroup_find_nested(const char *path, const struct pod *except)
{
	const struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod != except &&
		    (is_beneath(path, pod->cgroup.path) || is_beneath(pod->cgroup.path, path)))
			break;
	}
	return pod;
}

void
cgroup_note(struct pod *pod, uint64_t id, uint64_t view)
{
	watcher.stale |= watcher.pod == pod->endpoint.id;
	if (id != pod->cgroup.id) {
		if (id != 0)
			log_info("the cgroup of pod %s has been made again", pod->endpoint.pod);
		pod->cgroup.id = id;
		publish_table();
		plans_renew(pod);
		if (pod->health.timer != NULL)
			health_judge(pod);
	} else if (view != 0 && view != pod->cgroup.view) {
		plans_refresh(pod);
	}
	if (view != 0)
		pod->cgroup.view = view;
}

void
cgroup_note_planned(struct pod *pod, uint64_t id, uint64_t view)
{
	if (id == pod->cgroup.id)
		pod->cgroup.view = view;
	else
		cgroup_note(pod, id, view);
}

static struct pod *
next_after(uint32_t id)
{
	struct pod *pod = pod_find(id);

	/* Ids rise along the list, so a round can go on from a pod that has gone. */
	for (pod = pod != NULL ? pod : TAILQ_FIRST(&pods.all); pod != NULL;
	     pod = TAILQ_NEXT(pod, entry)) {
		if (pod->endpoint.id > id && endpoint_is_cgroup(&pod->endpoint))
			break;
	}
	return pod;
}

static void
on_closed(struct link *link)
{
	link_close(link);
	watcher.pod = 0;
	watcher.due = clock_ms() + RETRY_MS;
	engine_reached(watcher.due);
}

static void
watch(const struct pod *pod)
{
	struct message request;

	watcher.pod = pod->endpoint.id;
	watcher.stale = false;
	start_find(&request, pod->cgroup.path);
	if (link_send(&watcher.link, &request) != 0)
		on_closed(&watcher.link);
}

static int
handle_found(struct link *link, struct message *message)
{
	struct pod *pod = pod_find(watcher.pod);
	const struct pod *next = next_after(watcher.pod);
	struct bpf_reply reply;
	const int error = kernel_read_reply(message, &reply);

	if (pod != NULL && !watcher.stale && (reply.cgroup != 0 || error == -ENOENT))
		cgroup_note(pod, reply.cgroup, error == 0 ? reply.view : 0);
	if (next != NULL) {
		watch(next);
		return 0;
	}
	watcher.pod = 0;
	watcher.due = clock_ms() + ROUND_MS + ROUND_POD_MS * pods.by_id.count;
	engine_reached(watcher.due);
	return 0;
}

void
cgroup_review(void)
{
	static const struct link_handler handlers[] = { { REQUEST_REPLY, handle_found } };
	static const struct link_kind kind = { "nova-bpf", handlers, COUNT(handlers), on_closed };
	const struct pod *first = child.retiring ? NULL : next_after(0);
	int fd;

	if (finder.fd >= 0 && engine_reached(finder_end))
		channel_close(&finder);
	if (first == NULL) {
		link_close(&watcher.link);
		watcher.pod = 0;
		return;
	}
	if (watcher.pod != 0 || !engine_reached(watcher.due))
		return;
	if (link_is_open(&watcher.link) ||
	    (child_helper(HELPER_BPF, &fd) == 0 &&
	        link_open(&watcher.link, child.base, fd, &kind) == 0))
		watch(first);
	else
		on_closed(&watcher.link);
}

void
cgroup_put(struct message *message, const struct cgroup *cgroup)
{
	message_put_string(message, cgroup->path);
	message_put_number(message, cgroup->id);
	message_put_address(message, &cgroup->address);
}

void
cgroup_get(struct message *message, struct cgroup *cgroup)
{
	message_get_string(message, cgroup->path, sizeof(cgroup->path));
	message_get_u64(message, &cgroup->id);
	message_get_address(message, &cgroup->address);
}
