#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/launch.h"
#include "relay/bridge/bridge.h"
#include "relay/guest/guest.h"

#define LAUNCHER "/nova/nova-launch"
#define BILLION 1000000000
#define CLOCK_CHECK_MS 10000
#define CLOCK_SLACK_MS 20

static uint64_t asked_at;

/* The answer is as old as the question at most, so a smaller difference proves nothing. */
static void
set_clock(uint64_t nanoseconds)
{
	const struct timespec host = { (time_t)(nanoseconds / BILLION),
		(int64_t)(nanoseconds % BILLION) };
	const int64_t age_ms = (int64_t)(clock_ms() - asked_at);
	struct timespec own;

	clock_gettime(CLOCK_REALTIME, &own);
	const int64_t ahead_ms =
	    (own.tv_sec - host.tv_sec) * 1000 + (own.tv_nsec - host.tv_nsec) / 1000000;
	if (ahead_ms < -CLOCK_SLACK_MS || ahead_ms > age_ms + CLOCK_SLACK_MS)
		REQUIRE(clock_settime(CLOCK_REALTIME, &host) == 0, "set the clock");
}

static _Noreturn void
run_launcher(int fd)
{
	static char name[] = "nova-launch", mode[] = LAUNCH_IN_GUEST, cgroup[] = GUEST_CGROUP;
	const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct channel channel;
	struct message message;
	int log;

	channel_init(&channel, fd);
	REQUIRE(channel_wait(&channel, &message, -1) == 0 && message.type == LAUNCH_LOG &&
	        message_get_fd(&message, &log) == 0,
	    "hear from nova-vmm");
	REQUIRE(dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
	        dup2(log, STDERR_FILENO) >= 0 && dup2(fd, LAUNCH_FD) >= 0,
	    "prepare nova-launch");
	signal(SIGPIPE, SIG_DFL);
	signal(SIGCHLD, SIG_DFL);
	execve(LAUNCHER, (char *[]){ name, mode, cgroup, NULL }, (char *[]){ NULL });
	log_fatal("cannot run " LAUNCHER ": %s", strerror(errno));
}

int
main(int argc, char **argv)
{
	static struct bridge bridge = {
		.is_guest = true, .divert = runtime_take, .on_clock = set_clock
	};
	static struct pollfd entries[1 + BRIDGE_POLL_MAX];
	int pair[2];

	log_init("nova-init", false);
	if (getpid() != 1) {
		log_info("this program is the init of a microVM; see nova-vm(7)");
		return 2;
	}
	const int port = boot_machine();
	runtime_make_cgroup();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0, "make a channel");
	const pid_t launcher = fork();
	REQUIRE(launcher >= 0, "start nova-launch");
	if (launcher == 0)
		run_launcher(pair[1]);
	close(pair[1]);
	REQUIRE(bridge_open(&bridge, port, pair[0]) == 0, "open the bridge");

	/* The first question tells the host that the guest is up. The host ends the machine. */
	while (bridge.error == 0) {
		int wait_ms = CLOCK_CHECK_MS;

		if (asked_at == 0 || clock_ms() - asked_at >= CLOCK_CHECK_MS) {
			asked_at = clock_ms();
			bridge_ask_clock(&bridge);
		}
		entries[0] = runtime_prepare();
		const size_t count = 1 + bridge_prepare(&bridge, entries + 1, &wait_ms);
		REQUIRE(poll(entries, count, wait_ms) >= 0 || errno == EINTR, "wait");
		bridge.lingers = runtime_advance(entries[0].revents, bridge.exited);
		bridge_advance(&bridge, entries + 1);
		bridge.lingers = runtime_advance(0, bridge.exited);
	}
	log_fatal("the bridge to the host has ended: %s", strerror(-bridge.error));
}
