/* nova-shim's start, and its loop. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "privsep/capture.h"
#include "privsep/clock.h"
#include "privsep/file.h"
#include "relay/shim/confine.h"

#define TASKS_MAX 8192
#define CONNECTS_QUEUED_MAX 1024
#define FINISH_MS 5000
#define WAITS_PER_TURN 64

/* The entries for poll(2). Each command then has two: its channel and its report. */
enum {
	POLL_SIGNALS,
	POLL_RELAY,
	POLL_NOTIFY,
	POLL_UPLINK,
	POLL_COMMANDS
};

/* The first serves the app. A second holds any ports published on the host. */
static struct relay {
	pid_t process; /* or 0 */
	struct channel channel;
} relays[2];

/* The first is the pod's own. A place is free when it has neither a channel nor a process. */
static struct command commands[1 + LAUNCH_EXECS_MAX];
static struct command *const first = commands;
static struct rlimit app_files;
static int signal_fd;
static bool more_to_reap;

/* Replaces the message with the one in its sealed descriptor. */
static int
unseal(struct message *message)
{
	int fd, error = message_get_fd(message, &fd);

	if (error != 0)
		return error;
	message_free(message);
	*message = (struct message){ .fd = -1 };
	error = file_read_sealed(fd, &message->bytes);
	close(fd);
	return error != 0 ? error : message_open(message);
}

static int
take_relay(struct message *message)
{
	struct relay *relay = &relays[relays[0].process == 0 ? 0 : 1];
	uint32_t process;
	int fd;

	message_get_u32(message, &process);
	message_get_fd(message, &fd);
	relay->process = (pid_t)process;
	channel_init(&relay->channel, fd);
	return message_end(message);
}

static int
take_supervisor(struct message *message)
{
	bool in_guest;

	confinement.supervised = true;
	if (message_get_bool(message, &in_guest) == 0 && !in_guest)
		message_get_fd(message, &confinement.folder);
	return message->lost_fd ? -EMFILE : message_end(message);
}

static int
take_confinement(struct message *message)
{
	if (confinement.has_plan || confinement.record >= 0)
		return -EBADMSG;
	if (message->type == LAUNCH_RECORD)
		return message_get_fd(message, &confinement.record);
	confinement.has_plan = true;
	if (unseal(message) != 0 || message->type != LAUNCH_PLAN ||
	    syscall_plan_get(message, &confinement.plan) != 0)
		return -EBADMSG;
	return message_end(message);
}

/* No command may start while a process of root's is left in the pod. */
static int
take_built(struct message *message, char capture_fault[CAPTURE_FAULT_SIZE])
{
	uint32_t builder;

	message_get_u32(message, &builder);
	message_get_string(message, capture_fault, CAPTURE_FAULT_SIZE);
	if (message_end(message) != 0 || waitpid((pid_t)builder, NULL, 0) < 0)
		return -EBADMSG;
	return 0;
}

/* Returns once the pod's root stands. If it never does, the launcher has said why. */
static void
await_sandbox(char capture_fault[CAPTURE_FAULT_SIZE])
{
	struct pollfd entries[] = { { LAUNCH_SHIM_FD, POLLIN, 0 }, { LAUNCH_FD, 0, 0 } };
	struct channel launcher;
	struct message message;

	channel_init(&launcher, LAUNCH_SHIM_FD);
	message_start(&message, LAUNCH_READY);
	channel_send(&launcher, &message);
	for (bool built = false; !built; message_free(&message)) {
		int error = -EBADMSG;

		if (poll(entries, COUNT(entries), -1) < 0 || entries[1].revents != 0 ||
		    channel_receive(&launcher, &message) != 0)
			_exit(1);
		built = message.type == LAUNCH_BUILT;
		if (built)
			error = take_built(&message, capture_fault);
		else if (message.type == LAUNCH_STREAM)
			error = command_take_stream(first, &message);
		else if (message.type == LAUNCH_RELAY)
			error = take_relay(&message);
		else if (message.type == LAUNCH_SUPERVISOR)
			error = take_supervisor(&message);
		else if (message.type == LAUNCH_CGROUP)
			error = message_get_fd(&message, &confinement.cgroup);
		else if (message.type == LAUNCH_PLAN || message.type == LAUNCH_RECORD)
			error = take_confinement(&message);
		else if (message.type == LAUNCH_SPEC && unseal(&message) == 0)
			error = program_read_spec(
			    &message, &first->program, &confinement.writes_volume);
		if (error != 0)
			log_fatal("the pod's description is not understood: is novactl of another "
			          "version?");
	}
	channel_close(&launcher);
}

static int
take_exec(struct message *message)
{
	struct command refused;
	char cause[64];
	int fd;

	/* With no room for the descriptor, its sender sees it end. */
	if (message_get_fd(message, &fd) != 0)
		return message->lost_fd ? 0 : -EBADMSG;
	for (struct command *command = first + 1; command < commands + COUNT(commands); command++) {
		if (command->channel.fd < 0 && command->process == 0 && first->status < 0) {
			command_init(command, fd);
			return 0;
		}
	}
	snprintf(cause, sizeof(cause), "it runs %d other commands, which is the limit",
	    LAUNCH_EXECS_MAX);
	command_init(&refused, fd);
	command_conclude(&refused, first->status < 0 ? cause : "it is ending");
	return 0;
}

/* One that cannot be passed on is closed, which refuses it. */
static int
take_connect(struct message *message)
{
	struct channel *relay = &relays[0].channel;
	struct message request;
	uint16_t port;

	if (message_get_u16(message, &port) != 0)
		return -EBADMSG;
	if (relay->fd < 0 || relay->queued >= CONNECTS_QUEUED_MAX ||
	    fcntl(message->fd, F_SETFL, O_NONBLOCK) != 0)
		return 0;
	message_start(&request, LAUNCH_CONNECT);
	message_put_number(&request, port);
	message_put_fd(&request, message->fd);
	channel_send(relay, &request);
	return 0;
}

static int
take_command(struct command *command, struct message *message)
{
	int error = unseal(message);

	if (error == 0)
		error = program_read_command(message, &first->program, &command->program);
	return error != 0 ? error : command_prepare(command, "");
}

static int
take_message(struct command *command, struct message *message)
{
	const bool described = command->program.arguments != NULL;

	switch (message->type) {
	case LAUNCH_STREAM:
		return described ? -EBADMSG : command_take_stream(command, message);
	case LAUNCH_COMMAND:
		return described ? -EBADMSG : take_command(command, message);
	case LAUNCH_TERMINAL:
		return command_take_terminal(command, message);
	case LAUNCH_START:
		if (!described || command->process != 0)
			return -EBADMSG;
		return first->status >= 0 ? -ESHUTDOWN : command_start(command, &app_files);
	case LAUNCH_SIGNAL:
		return command_take_signal(command, message);
	case LAUNCH_EXEC:
		return command == first ? take_exec(message) : -EBADMSG;
	case LAUNCH_CONNECT:
		return command == first ? take_connect(message) : -EBADMSG;
	default:
		return -EBADMSG;
	}
}

/* A command does not outlive its channel, nor the pod the first command's. */
static void
attend(struct command *command)
{
	struct message message;
	int error = channel_receive(&command->channel, &message);

	if (error == 0) {
		error = take_message(command, &message);
		message_free(&message);
	} else if (error == -EAGAIN) {
		return;
	}
	if (error == 0)
		return;
	if (command == first && error == -EPIPE)
		_exit(1);
	if (command == first)
		log_fatal("cannot attend to the command: %s", strerror(-error));
	command_signal(command, SIGKILL, true);
	command_conclude(command, strerror(-error));
}

static void
note_end(pid_t process, int status)
{
	for (struct relay *relay = relays; relay < relays + COUNT(relays); relay++) {
		if (process == relay->process && first->status < 0)
			log_fatal("nova-relay ended unexpectedly (wait status %#x)", status);
		if (process == relay->process)
			relay->process = 0;
	}
	for (struct command *command = commands; command < commands + COUNT(commands); command++) {
		if (process != command->process || command->status >= 0)
			continue;
		command->status =
		    WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
		if (command == first)
			continue;
		if (command->channel.fd >= 0)
			command_conclude(command, NULL);
		command_init(command, -1);
	}
}

/* Outside a recording, it is a process that has made its parent, the shim, its tracer. */
static void
take_stop(pid_t process, int status)
{
	if (confinement.record >= 0)
		record_take_stop(process, status);
	else if (ptrace(PTRACE_DETACH, process, NULL,
	             (uintptr_t)(WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status))) != 0)
		kill(process, SIGKILL);
}

static void
reap(void)
{
	struct signalfd_siginfo signal;
	int status;

	/* As with any init, a signal sent to this process is meant for the command. */
	if (read(signal_fd, &signal, sizeof(signal)) > 0 && signal.ssi_signo != SIGCHLD)
		command_signal(first, (int)signal.ssi_signo, false);
	more_to_reap = true;
	for (int i = 0; i < WAITS_PER_TURN && more_to_reap; i++) {
		const pid_t process = waitpid(-1, &status, WNOHANG);

		more_to_reap = process > 0;
		if (more_to_reap && WIFSTOPPED(status))
			take_stop(process, status);
		else if (more_to_reap)
			note_end(process, status);
	}
}

static void
turn(int wait_ms)
{
	struct channel *relay = &relays[0].channel;
	struct pollfd entries[POLL_COMMANDS + 2 * COUNT(commands)];
	struct pollfd *const pairs = entries + POLL_COMMANDS;
	size_t used = 0;

	entries[POLL_SIGNALS] = (struct pollfd){ signal_fd, POLLIN, 0 };
	entries[POLL_RELAY] = (struct pollfd){ relay->queued > 0 ? relay->fd : -1, POLLOUT, 0 };
	entries[POLL_NOTIFY] = notify_prepare(&wait_ms);
	entries[POLL_UPLINK] = uplink_prepare(&wait_ms);
	/* poll(2) refuses more entries than the limit on open files, which may be low. */
	for (size_t i = 0; i < COUNT(commands); i++) {
		pairs[2 * i] = (struct pollfd){ commands[i].channel.fd, POLLIN, 0 };
		pairs[2 * i + 1] = (struct pollfd){ commands[i].report, POLLIN, 0 };
		used = commands[i].channel.fd >= 0 ? i + 1 : used;
	}
	REQUIRE(poll(entries, POLL_COMMANDS + 2 * used, more_to_reap ? 0 : wait_ms) >= 0 ||
	        errno == EINTR,
	    "wait");
	if (channel_flush(relay) != 0)
		channel_close(relay);
	for (size_t i = 0; i < used; i++) {
		command_read_report(&commands[i]);
		if (pairs[2 * i].revents != 0)
			attend(&commands[i]);
	}
	notify_advance(entries[POLL_NOTIFY].revents);
	uplink_advance(entries[POLL_UPLINK].revents);
	if (entries[POLL_SIGNALS].revents != 0 || more_to_reap)
		reap();
}

static bool
others_remain(void)
{
	for (size_t i = 1; i < COUNT(commands); i++) {
		if (commands[i].process != 0)
			return true;
	}
	return false;
}

/* Ending the app's processes closes their sockets, so the relay sees the end of each. */
static void
finish(void)
{
	const uint64_t deadline = clock_ms() + FINISH_MS;

	kill(-1, SIGKILL);
	for (struct relay *relay = relays; relay < relays + COUNT(relays); relay++) {
		channel_close(&relay->channel);
		for (uint64_t now;
		     (relay->process != 0 || others_remain()) && (now = clock_ms()) < deadline;)
			turn((int)(deadline - now));
	}
	if (confinement.record >= 0)
		record_finish();
	if (!uplink_finish() && confinement.has_plan)
		log_warn(
		    "the last denials of system calls are not logged: novad did not take them");
}

static void
set_limits(void)
{
	struct rlimit tasks;

	REQUIRE(getrlimit(RLIMIT_NOFILE, &app_files) == 0 && getrlimit(RLIMIT_NPROC, &tasks) == 0,
	    "read limits");
	const struct rlimit files = { app_files.rlim_max, app_files.rlim_max };
	tasks.rlim_cur = tasks.rlim_max = tasks.rlim_max < TASKS_MAX ? tasks.rlim_max : TASKS_MAX;
	REQUIRE(setrlimit(RLIMIT_NOFILE, &files) == 0 && setrlimit(RLIMIT_NPROC, &tasks) == 0,
	    "set limits");
}

int
main(int argc, char **argv)
{
	char capture_fault[CAPTURE_FAULT_SIZE] = "";
	sigset_t signals;

	log_init("nova-shim", false);
	if (argc != 1 || getpid() != 1 || geteuid() == 0) {
		log_info("this program is started by \"novactl run\"; see novactl-run(8)");
		return 2;
	}
	sigfillset(&signals);
	signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	REQUIRE(signal_fd >= 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
	        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && prctl(PR_SET_NAME, "nova-shim") == 0,
	    "start");
	set_limits();
	for (size_t i = 0; i < COUNT(commands); i++)
		command_init(&commands[i], i == 0 ? LAUNCH_FD : -1);
	for (size_t i = 0; i < COUNT(relays); i++)
		channel_init(&relays[i].channel, -1);
	await_sandbox(capture_fault);
	REQUIRE(chdir("/") == 0, "enter the pod's root");
	confine_start();

	errno = -command_prepare(first, capture_fault);
	if (errno == EPIPE)
		_exit(1);
	REQUIRE(errno == 0, "open a terminal");
	while (first->status < 0)
		turn(-1);
	finish();
	command_conclude(first, NULL);
	_exit(0);
}
