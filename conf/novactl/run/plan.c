#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "conf/novactl/run/plan.h"
#include "privsep/clock.h"
#include "privsep/control.h"

#define START_MS 180000 /* longer than the engine waits, since it can tell the cause */
#define CHECK_MS 200

/* These are known once the sandbox stands. */
static struct channel *sandbox;
static const char *pod_folder, *lack;
static enum control_route route = CONTROL_ROUTE_UNKNOWN;

static bool heeded; /* the engine that holds the lease knows of plans */
/* The engine's last word. */
static struct {
	bool pending, barred;
	bool stale; /* that engine has gone */
	char why[CONTROL_WHY_SIZE];
} standing;

/* The newest plan on its way to a guest. */
static struct {
	struct channel channel;
	uint64_t serial;
	bool ever;
} delivery = { .channel = { .fd = -1 } };

static int waiting[LAUNCH_EXECS_MAX];
static size_t waiting_count;

static void
tell_route(void)
{
	struct message notice;

	if (!heeded)
		return;
	if (route == CONTROL_ROUTE_NODE)
		cgroup_name(pod_folder);
	message_start(&notice, CONTROL_POD_ROUTE);
	message_put_number(&notice, route);
	message_put_bytes(&notice, lack != NULL ? lack : "",
	    lack != NULL ? strnlen(lack, CONTROL_WHY_SIZE - 1) : 0);
	lease_notify(&notice);
}

void
plan_greet(void)
{
	heeded = true;
	tell_route();
}

/* The next one delivers the guest's plan afresh. */
void
plan_forget_engine(void)
{
	heeded = false;
	standing.stale = true;
	channel_close(&delivery.channel);
}

bool
plan_is_heeded(void)
{
	return heeded;
}

static void
answer(const char *fault)
{
	struct message notice;

	channel_close(&delivery.channel);
	message_start(&notice, CONTROL_POD_ENFORCED);
	message_put_number(&notice, delivery.serial);
	message_put_string(&notice, fault);
	lease_notify(&notice);
}

static void
deliver(struct message *notice)
{
	struct message message;
	bool has_plan;
	int plan = -1, pair[2];

	channel_close(&delivery.channel);
	message_get_u64(notice, &delivery.serial);
	if (message_get_bool(notice, &has_plan) != 0 || route != CONTROL_ROUTE_GUEST)
		return;
	if (!has_plan && !delivery.ever) {
		answer("");
		return;
	}
	if ((has_plan && message_get_fd(notice, &plan) != 0) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0) {
		if (plan >= 0)
			close(plan);
		answer("the pod's holder is out of descriptors");
		return;
	}
	delivery.ever = true;
	channel_init(&delivery.channel, pair[0]);
	message_start(&message, LAUNCH_RUNTIME_PLAN);
	message_put_number(&message, has_plan);
	launcher_send(&delivery.channel, &message, plan);
	message_start(&message, LAUNCH_RUNTIME);
	message_put_fd(&message, pair[1]);
	channel_send(sandbox, &message);
	close(pair[1]);
}

bool
plan_take(struct message *notice)
{
	switch (notice->type) {
	case CONTROL_POD_PLANS:
		plan_greet();
		return true;
	case CONTROL_POD_STANDING:
		standing.stale = false;
		message_get_bool(notice, &standing.pending);
		message_get_bool(notice, &standing.barred);
		standing.barred |=
		    message_get_string(notice, standing.why, sizeof(standing.why)) != 0;
		return true;
	case CONTROL_POD_RUNTIME:
		deliver(notice);
		return true;
	default:
		return false;
	}
}

static void
hear_guest(void)
{
	char fault[CAPTURE_FAULT_SIZE];
	struct message reply;
	const int error = channel_receive(&delivery.channel, &reply);

	if (error == -EAGAIN)
		return;
	const bool understood = error == 0 && reply.type == LAUNCH_READY &&
	    message_get_string(&reply, fault, sizeof(fault)) == 0;
	if (error == 0)
		message_free(&reply);
	answer(understood ? fault : "the guest did not say whether its plan is in force");
}

static void
refuse(int fd, const char *why)
{
	char cause[2 * CONTROL_WHY_SIZE];
	struct channel channel;
	struct message message;

	channel_init(&channel, fd);
	snprintf(cause, sizeof(cause), "its runtime policy is not in force: %s", why);
	message_start(&message, LAUNCH_EXITED);
	message_put_number(&message, EXIT_LAUNCH_FAILED);
	message_put_string(&message, cause);
	channel_send(&channel, &message);
	/* To close with a message unread is a reset, which the peer would see before the cause. */
	shutdown(fd, SHUT_RD);
	while (channel_receive(&channel, &message) == 0)
		message_free(&message);
	channel_close(&channel);
}

static void
settle_execs(void)
{
	if (standing.barred && (standing.pending || standing.stale) && lease_is_connected())
		return;
	for (size_t i = 0; i < waiting_count; i++) {
		struct message message;

		if (standing.barred) {
			refuse(waiting[i], standing.pending ? "novad is away" : standing.why);
			continue;
		}
		message_start(&message, LAUNCH_EXEC);
		message_put_fd(&message, waiting[i]);
		channel_send(sandbox, &message);
		close(waiting[i]);
	}
	waiting_count = 0;
}

void
plan_admit(int fd)
{
	/* The engine's newest word may be unread, or with a novad that has just come back. */
	lease_retry();
	if (waiting_count == COUNT(waiting))
		refuse(fd, "too many commands wait for it");
	else
		waiting[waiting_count++] = fd;
	settle_execs();
}

struct pollfd
plan_prepare(void)
{
	return (struct pollfd){ delivery.channel.fd, POLLIN, 0 };
}

void
plan_advance(void)
{
	if (delivery.channel.fd >= 0)
		hear_guest();
	settle_execs();
}

/* Returns false at the sandbox's end. */
static bool
wait_a_little(void)
{
	struct pollfd entries[] = { { sandbox->fd, sandbox->queued > 0 ? POLLOUT : 0, 0 },
		plan_prepare(), { .fd = -1 } };

	lease_prepare(&entries[2]);
	poll(entries, COUNT(entries), CHECK_MS);
	return (entries[0].revents & POLLHUP) == 0 && channel_flush(sandbox) == 0;
}

bool
plan_await(struct channel *channel, const struct run_pod *pod)
{
	const uint64_t deadline = clock_ms() + START_MS;

	sandbox = channel;
	pod_folder = pod->folder;
	lack = pod->is_vm ? NULL : cgroup_check();
	if (pod->is_vm)
		route = CONTROL_ROUTE_GUEST;
	else
		route = lack == NULL ? CONTROL_ROUTE_NODE : CONTROL_ROUTE_NONE;
	tell_route();
	for (;;) {
		if (lease_advance() == LEASE_ENDED)
			run_fail("pod %s was removed from the node as it started", pod->name);
		plan_advance();
		/* A plan that only monitors is waited for too, or it would miss the beginning. */
		if (!standing.pending || clock_ms() >= deadline ||
		    (!standing.barred && !lease_is_connected()))
			break;
		if (holder_is_stopped() || !wait_a_little())
			return false;
	}
	if (standing.barred)
		run_fail("pod %s cannot start, as its runtime policy is not in force: %s",
		    pod->name,
		    standing.pending && !lease_is_connected() ? "novad is away" : standing.why);
	return true;
}
