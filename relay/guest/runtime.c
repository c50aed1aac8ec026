/* Runs nova-enforcer once the pod has a runtime plan, so that the bridge never waits for BPF. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/launch.h"
#include "privsep/pod_cgroup.h"
#include "relay/guest/guest.h"

#define ENFORCER "/nova/nova-enforcer"
#define STEADY_MS 5000 /* one that ends sooner is not started again until the next plan */

static struct channel enforcer = { .fd = -1 };
static uint64_t started_at;
static bool ending;

void
runtime_make_cgroup(void)
{
	REQUIRE(mkdir(GUEST_HIERARCHY, 0755) == 0 &&
	        mount("cgroup2", GUEST_HIERARCHY, "cgroup2", MS_NOSUID, NULL) == 0,
	    "mount cgroup2");
	errno = -pod_cgroup_make(GUEST_CGROUP);
	REQUIRE(errno == 0, "make the pod's cgroup");
}

static _Noreturn void
run_enforcer(int fd)
{
	static char name[] = "nova-enforcer", cgroup[] = GUEST_CGROUP;

	REQUIRE(dup2(fd, LAUNCH_FD) == LAUNCH_FD, "prepare nova-enforcer");
	closefrom(LAUNCH_FD + 1);
	execve(ENFORCER, (char *[]){ name, cgroup, NULL }, (char *[]){ NULL });
	log_fatal("cannot run " ENFORCER ": %s", strerror(errno));
}

/* If it fails, the plan's channel ends with no answer. */
static void
start_enforcer(void)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return;
	const pid_t process = fork();
	if (process == 0)
		run_enforcer(pair[1]);
	close(pair[1]);
	channel_init(&enforcer, pair[0]);
	started_at = clock_ms();
}

bool
runtime_take(struct message *message)
{
	struct message copy;

	if (message->type != LAUNCH_RUNTIME)
		return false;
	if (ending)
		return true;
	if (enforcer.fd < 0)
		start_enforcer();
	message_start(&copy, LAUNCH_RUNTIME);
	message_put_fd(&copy, message->fd);
	channel_send(&enforcer, &copy);
	return true;
}

struct pollfd
runtime_prepare(void)
{
	return (struct pollfd){ enforcer.fd, enforcer.queued > 0 && !ending ? POLLOUT : 0, 0 };
}

bool
runtime_advance(int events, bool pod_has_ended)
{
	if ((events & POLLOUT) != 0)
		channel_flush(&enforcer);
	if ((events & POLLHUP) != 0) {
		channel_close(&enforcer);
		if (!ending && clock_ms() - started_at >= STEADY_MS)
			start_enforcer();
	}
	if (pod_has_ended && !ending && enforcer.fd >= 0)
		shutdown(enforcer.fd, SHUT_WR);
	ending = pod_has_ended;
	return enforcer.fd >= 0;
}
