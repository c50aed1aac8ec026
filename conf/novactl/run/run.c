#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/novactl/image/image.h"
#include "conf/novactl/novactl.h"
#include "conf/novactl/run/plan.h"
#include "conf/novactl/run/recording.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define NEVER UINT64_MAX
#define KILL_PATIENCE_MS 10000  /* for a sandbox to end once its command has been killed */
#define RECORD_PATIENCE_MS 1000 /* for a slow reader, before the pod counts as gone */

enum {
	POLL_SIGNALS = STDIO_POLL_COUNT,
	POLL_LAUNCHER,
	POLL_LEASE,
	POLL_HOLDER,
	POLL_RECORDING,
	POLL_PLAN,
	POLL_COUNT
};

static struct attended launcher = { .status = -1 };
static pid_t launcher_process;
static bool draining, terminated, removed, killed;
static uint64_t grace_ms = NEVER; /* from SIGTERM to SIGKILL */
static uint64_t deadline = NEVER; /* for the next step in ending the pod */

static void
drain(void)
{
	draining = true;
	lease_request(CONTROL_POD_DRAIN);
}

static void
handle_signal(const struct signalfd_siginfo *signal)
{
	const bool terminates = signal->ssi_signo == SIGTERM && launcher.channel.fd >= 0;

	if (terminates && !draining) {
		drain();
		return;
	}
	terminated |= terminates;
	attend_signal(&launcher, signal);
}

static void
kill_command(void)
{
	killed = true;
	deadline = clock_ms() + KILL_PATIENCE_MS;
	attend_forward(&launcher, SIGKILL, true);
}

/* The sandbox may be hostile, so the last step asks nothing of it. */
static void
enforce_deadline(void)
{
	const uint64_t now = clock_ms();

	if (terminated && !killed && grace_ms != NEVER && now + grace_ms < deadline)
		deadline = now + grace_ms;
	if (now >= deadline && !killed) {
		kill_command();
	} else if (now >= deadline) {
		kill(launcher_process, SIGKILL);
		channel_close(&launcher.channel);
		launcher.status = EXIT_SIGNALLED + SIGKILL;
	}
}

static void
follow_lease(void)
{
	const enum lease_state state = lease_advance();

	if (state == LEASE_DRAINED && !terminated) {
		terminated = true;
		attend_forward(&launcher, SIGTERM, false);
	}
	if (state == LEASE_ENDED && !removed) {
		removed = true;
		kill_command();
	}
}

static void
follow_holder(void)
{
	uint32_t seconds;

	if (!holder_serve(&launcher.channel, &seconds))
		return;
	if (seconds != UINT32_MAX && (uint64_t)seconds * 1000 < grace_ms)
		grace_ms = (uint64_t)seconds * 1000;
	drain();
}

/* Of two waits, where -1 has no end. */
static int
sooner(int one_ms, int other_ms)
{
	return one_ms < 0 || (other_ms >= 0 && other_ms < one_ms) ? other_ms : one_ms;
}

static int
until_deadline(void)
{
	const uint64_t now = clock_ms(), left = deadline > now ? deadline - now : 0;

	return left > INT_MAX ? INT_MAX : (int)left;
}

/* Waits for anything to happen, and deals with it. */
static void
turn(int signal_fd)
{
	const bool running = launcher.channel.fd >= 0;
	struct pollfd entries[POLL_COUNT] = {
		[POLL_SIGNALS] = { signal_fd, POLLIN, 0 },
		[POLL_LAUNCHER] = attend_prepare(&launcher),
		[POLL_LEASE] = { .fd = -1 },
		[POLL_HOLDER] = { running ? holder_prepare(&launcher.channel) : -1, POLLIN, 0 },
		[POLL_RECORDING] = recording_prepare(),
		[POLL_PLAN] = running ? plan_prepare() : (struct pollfd){ .fd = -1 },
	};
	const int lease_ms = running ? lease_prepare(&entries[POLL_LEASE]) : -1;
	const int wait_ms = sooner(sooner(stdio_prepare(entries), lease_ms), until_deadline());
	struct signalfd_siginfo signal;

	if (poll(entries, POLL_COUNT, wait_ms) < 0 && errno != EINTR)
		run_fail("poll: %s", strerror(errno));
	stdio_advance(entries);
	if (entries[POLL_SIGNALS].revents != 0 && read(signal_fd, &signal, sizeof(signal)) > 0)
		handle_signal(&signal);
	if (entries[POLL_RECORDING].revents != 0)
		recording_advance();
	if (entries[POLL_HOLDER].revents != 0)
		follow_holder();
	if (entries[POLL_LAUNCHER].revents != 0)
		attend_follow(&launcher);
	if (launcher.channel.fd >= 0) {
		follow_lease();
		plan_advance();
		enforce_deadline();
	}
}

static void
reach(const struct run_options *options, enum run_stage stage, const struct run_pod *pod)
{
	if (options->reached != NULL)
		options->reached(stage, pod);
}

static void
detach(const struct run_options *options, const struct run_pod *pod, int signal_fd)
{
	while (launcher.channel.fd >= 0 && !launcher.started)
		turn(signal_fd);
	if (!launcher.started)
		return;
	reach(options, RUN_STARTED, pod);
	if (!options->remove)
		holder_keep();
	if (!detach_complete(pod->name))
		kill_command();
}

/* Takes the text. Without a caller, it goes where the pod's own errors go. */
static void
remark(const struct run_options *options, char *text)
{
	char *line = run_format("novactl: %s\n", text);

	if (options->detach)
		holder_log(true, (struct slice){ line, strlen(line) });
	else
		log_info("%s", text);
	free(line);
	free(text);
}

static void
remark_lines(const struct run_options *options, struct buffer *lines)
{
	for (struct slice rest = buffer_slice(lines); rest.length > 0;) {
		const size_t length = strcspn(rest.data, "\n");

		remark(options, run_format("%.*s", (int)length, rest.data));
		rest = slice_after(rest, length + 1);
	}
	buffer_free(lines);
}

/* Returns the exit status. */
static int
finish(const struct run_options *options, const struct run_pod *pod, int signal_fd, bool stood)
{
	int status = launcher.status < 0 ? EXIT_LAUNCH_FAILED : launcher.status;
	struct buffer remarks = { 0 };

	if (launcher.status < 0)
		reach(options, RUN_BROKEN, pod);
	if (options->recording && launcher.started && !recording_finish(options, &remarks))
		status = EXIT_LAUNCH_FAILED;
	waitpid(launcher_process, NULL, 0);
	lease_finish();
	cgroup_remove();
	deadline = options->detach ? NEVER : clock_ms() + RECORD_PATIENCE_MS;
	while (stdio_finishing() && !launcher.abandoned) {
		turn(signal_fd);
		if (clock_ms() >= deadline) {
			deadline = NEVER;
			holder_close(status);
		}
	}
	terminal_restore();
	if (!stdio_close() && status == 0)
		status = EXIT_LAUNCH_FAILED;
	remark_lines(options, &remarks);
	if (removed)
		remark(options,
		    run_format(
		        "pod %s was removed from the node, so its command was killed", pod->name));
	/* Success is silent, and a failure may be for this reason. */
	if (launcher.status > 0 && !removed && pod->capture_fault[0] != '\0')
		remark(options, run_format(CAPTURE_NOTICE, pod->name, pod->capture_fault));
	if (launcher.status < 0 && stood)
		remark(options,
		    run_format("the sandbox of pod %s ended before its command did", pod->name));
	if (options->detach && !launcher.started)
		holder_replay();
	holder_close(status);
	return status;
}

int
run_hold(struct run_options *options)
{
	static struct run_pod pod;
	struct message start;

	if (options->reached != NULL)
		grace_ms = (uint64_t)options->grace * 1000;
	image_prepare(options);
	reach(options, RUN_UNPACKED, &pod);
	launcher_publish(options);
	lease_create(options, &pod);
	reach(options, RUN_REGISTERED, &pod);
	if (options->recording)
		recording_start(options, &pod);
	holder_open(pod.name);
	if (!pod.is_vm && strcmp(pod.sandbox, "namespace") != 0)
		run_fail(
		    "the \"%s\" sandbox is not known: is novad of another version?", pod.sandbox);
	if (!pod.is_vm && (options->memory != 0 || options->cpus != 0))
		run_fail(
		    "--memory and --cpus need --sandbox vm; a namespace sandbox has the limits "
		    "of its caller's cgroup");
	launcher_process = launcher_start(&launcher.channel, options, &pod);
	const int signal_fd = attend_catch_signals();
	const bool stood = launcher.channel.fd >= 0;

	if (stood) {
		reach(options, RUN_STANDING, &pod);
		message_start(&start, LAUNCH_START);
		channel_send(&launcher.channel, &start);
		lease_request(CONTROL_POD_STARTED);
	} else if (holder_is_stopped()) {
		log_info("pod %s was stopped as it started", pod.name);
		launcher.status = EXIT_SIGNALLED + SIGTERM;
	}
	if (options->detach)
		detach(options, &pod, signal_fd);
	while (launcher.channel.fd >= 0)
		turn(signal_fd);
	return finish(options, &pod, signal_fd, stood);
}

static int
run(int argc, char **argv, bool recording)
{
	static struct run_options options;

	stdio_reserve();
	options_parse(argc, argv, recording, &options);
	if (geteuid() != 0)
		run_fail("only root can run a pod; try sudo");
	if (options.detach && options.no_log)
		run_fail("--no-log: the log is all the output that a detached pod has");
	if (recording)
		recording_check(&options);
	if (options.detach)
		detach_begin();
	return run_hold(&options);
}

int
command_run(int argc, char **argv)
{
	return run(argc, argv, false);
}

int
command_profile_record(int argc, char **argv)
{
	return run(argc, argv, true);
}
