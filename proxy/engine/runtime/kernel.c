#include <stdio.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/runtime/kernel.h"

/* After the last plan: the observer has yet to empty the ring, and another pod may follow. */
#define LINGER_MS 5000

static struct {
	struct link link;
	enum bpf_request asked; /* and not answered; or 0 */
	uint32_t pod;           /* of a BPF_PLAN */
	uint64_t serial;
	bool keeps_none; /* of a BPF_KEEP */
} helper;

static bool loaded;            /* or so it may be */
static struct buffer removals; /* ids */
static bool untidy;            /* there may be plans that no removal names */
static uint64_t tidy_due, tidy_backoff;
static uint64_t linger_end; /* 0 while some pod has a plan */
static uint32_t ring, told_ring;

bool
kernel_may_hold_plans(void)
{
	return loaded;
}

void
kernel_restore(void)
{
	loaded = untidy = true;
}

void
kernel_greet_observer(void)
{
	told_ring = 0;
}

int
kernel_read_reply(struct message *message, struct bpf_reply *reply)
{
	uint16_t number;

	*reply = (struct bpf_reply){ 0 };
	message_get_u16(message, &number);
	if (message->fields > 0 || number == 0)
		message_get_exact(message, reply, sizeof(*reply));
	const int error = message_end(message) != 0 ? -EBADMSG : -number;

	reply->path[sizeof(reply->path) - 1] = reply->fault[sizeof(reply->fault) - 1] = '\0';
	if (error != 0 && reply->fault[0] == '\0')
		snprintf(reply->fault, sizeof(reply->fault), "nova-bpf: %s", strerror(-error));
	return error;
}

static void
finish_plan(int error, const struct bpf_reply *reply)
{
	struct pod *pod = pod_find(helper.pod);
	const uint32_t lacking = reply->failed != 0 ? reply->failed : PLAN_LACKS_ALL;

	if (pod == NULL)
		return;
	if (endpoint_is_cgroup(&pod->endpoint) && reply->cgroup != 0) {
		cgroup_note_planned(pod, reply->cgroup, reply->view);
	} else if (endpoint_is_cgroup(&pod->endpoint) && error == -ENOENT) {
		cgroup_note(pod, 0, 0);
		return;
	}
	plans_take_result(pod, helper.serial, error != 0 ? lacking : 0, slice_of(reply->fault));
}

static void
note_untidy(const char *why)
{
	if (tidy_backoff == 0)
		log_warn("cannot take unused plans out of the kernel: %s", why);
	buffer_free(&removals);
	untidy = true;
	tidy_due = clock_ms() + backoff_next(&tidy_backoff);
}

static void
finish_keep(void)
{
	untidy = false;
	tidy_due = tidy_backoff = 0;
	if (!helper.keeps_none)
		return;
	loaded = false;
	buffer_free(&removals);
	linger_end = 0;
	link_close(&helper.link);
	publish_table();
}

static void
finish(int error, const struct bpf_reply *reply)
{
	const enum bpf_request asked = helper.asked;

	helper.asked = 0;
	if (reply->ring != 0 || (asked == BPF_KEEP && error == 0))
		ring = reply->ring;
	if (asked == BPF_PLAN)
		finish_plan(error, reply);
	else if (error != 0)
		note_untidy(reply->fault);
	else if (asked == BPF_KEEP)
		finish_keep();
	engine_review_soon();
}

static int
handle_reply(struct link *link, struct message *message)
{
	struct bpf_reply reply;

	if (helper.asked == 0)
		return -EBADMSG;
	finish(kernel_read_reply(message, &reply), &reply);
	return 0;
}

static void
on_closed(struct link *link)
{
	if (helper.asked != 0)
		finish(-EPIPE, &(struct bpf_reply){ .fault = "nova-bpf ended; see novad's log" });
}

static int
ask(struct message *request)
{
	static const struct link_handler handlers[] = { { REQUEST_REPLY, handle_reply } };
	static const struct link_kind kind = { "nova-bpf", handlers, COUNT(handlers), on_closed };
	const enum bpf_request type = request->type;
	int fd, error = 0;

	if (!link_is_open(&helper.link) && (error = child_helper(HELPER_BPF, &fd)) == 0)
		error = link_open(&helper.link, child.base, fd, &kind);
	if (error == 0)
		error = link_send(&helper.link, request);
	message_free(request);
	if (error == 0)
		helper.asked = type;
	else
		link_close(&helper.link);
	return error;
}

bool
kernel_is_busy(void)
{
	return helper.asked != 0;
}

int
kernel_deliver(struct pod *pod, uint64_t serial, int fd)
{
	struct message request;

	/* If this cannot be stored, the pod is still better off with its plan. */
	if (!loaded) {
		loaded = true;
		store_save();
	}
	helper.pod = pod->endpoint.id;
	helper.serial = serial;
	message_start(&request, BPF_PLAN);
	message_put_number(&request, pod->endpoint.id);
	message_put_string(&request, pod->cgroup.path);
	message_put_fd(&request, fd);
	return ask(&request);
}

void
kernel_remove(uint32_t pod)
{
	if (!loaded)
		return;
	engine_require(buffer_append(&removals, &pod, sizeof(pod)));
	engine_review_soon();
}

static int
ask_removal(void)
{
	struct message request;
	uint32_t id;

	memcpy(&id, buffer_slice(&removals).data, sizeof(id));
	buffer_consume(&removals, sizeof(id));
	const struct pod *pod = pod_find(id);

	/* It has been given another plan since. */
	if (pod != NULL && plans_in_kernel(pod)) {
		engine_review_soon();
		return 0;
	}
	message_start(&request, BPF_REMOVE);
	message_put_number(&request, id);
	return ask(&request);
}

static int
ask_to_keep(void)
{
	struct message request;
	const struct pod *pod;

	helper.keeps_none = true;
	message_start(&request, BPF_KEEP);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (!plans_in_kernel(pod))
			continue;
		message_put_number(&request, pod->endpoint.id);
		helper.keeps_none = false;
	}
	return ask(&request);
}

static bool
has_lingered(void)
{
	const struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (plans_in_kernel(pod)) {
			linger_end = 0;
			return false;
		}
	}
	if (linger_end == 0)
		linger_end = clock_ms() + LINGER_MS;
	return engine.stop != 0 || engine_reached(linger_end);
}

static void
tell_observer(void)
{
	struct link *observer = publish_link(ROLE_OBSERVER, 0);
	struct message message;

	if (ring == told_ring || !link_is_open(observer))
		return;
	message_start(&message, PEER_RING);
	message_put_number(&message, ring);
	if (link_send(observer, &message) == 0)
		told_ring = ring;
}

void
kernel_review(void)
{
	int error = 0;

	tell_observer();
	if (!loaded || helper.asked != 0)
		return;
	if (buffer_length(&removals) > 0)
		error = ask_removal();
	else if ((has_lingered() || untidy) && engine_reached(tidy_due))
		error = ask_to_keep();
	if (error != 0) {
		note_untidy(strerror(-error));
		engine_review_soon();
	}
}

bool
kernel_has_pruned(void)
{
	return tidy_backoff != 0 ||
	    (!untidy && buffer_length(&removals) == 0 &&
	        (helper.asked == 0 || helper.asked == BPF_PLAN));
}
