/* One command of the pod: its streams, its terminal and its process. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "privsep/pod_cgroup.h"
#include "relay/shim/confine.h"

#define REPORT_FD 3

static void
release(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void
command_init(struct command *command, int channel_fd)
{
	*command = (struct command){
		.streams = { -1, -1, -1 }, .terminal = -1, .report = -1, .status = -1
	};
	channel_init(&command->channel, channel_fd);
}

int
command_take_stream(struct command *command, struct message *message)
{
	uint32_t index;

	if (message_get_u32(message, &index) != 0 || index >= COUNT(command->streams) ||
	    command->streams[index] >= 0)
		return -EBADMSG;
	const int error = message_get_fd(message, &command->streams[index]);
	return error != 0 ? error : message_end(message);
}

int
command_take_terminal(const struct command *command, struct message *message)
{
	struct winsize size = { 0 };
	struct termios modes;
	struct slice bytes;

	message_get_u16(message, &size.ws_row);
	message_get_u16(message, &size.ws_col);
	message_get_bytes(message, &bytes);
	if (message_end(message) != 0 || (bytes.length != 0 && bytes.length != sizeof(modes)))
		return -EBADMSG;
	/* Either fails once the terminal has hung up, and is then of no use. */
	ioctl(command->terminal, TIOCSWINSZ, &size);
	if (bytes.length != 0) {
		memcpy(&modes, bytes.data, sizeof(modes));
		tcsetattr(command->terminal, TCSANOW, &modes);
	}
	return 0;
}

void
command_signal(const struct command *command, int number, bool to_group)
{
	if (command->process == 0 || command->status >= 0)
		return;
	/* The group does not exist until the command has started its session. */
	if (!to_group || kill(-command->process, number) != 0)
		kill(command->process, number);
}

int
command_take_signal(const struct command *command, struct message *message)
{
	uint16_t number;
	bool to_group;

	message_get_u16(message, &number);
	message_get_bool(message, &to_group);
	if (message_end(message) != 0)
		return -EBADMSG;
	command_signal(command, number, to_group);
	return 0;
}

/* Returns the master, or a negative errno. */
static int
open_terminal(struct command *command)
{
	const int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	if (master < 0)
		return -errno;
	if (unlockpt(master) == 0)
		command->terminal = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (command->terminal >= 0)
		return master;
	const int error = -errno;
	close(master);
	return error;
}

int
command_prepare(struct command *command, const char *capture_fault)
{
	struct message ready;
	int master = -1;

	for (size_t i = 0; i < COUNT(command->streams) && master < 0; i++) {
		if (command->streams[i] >= 0)
			continue;
		master = open_terminal(command);
		if (master < 0)
			return master;
	}
	message_start(&ready, LAUNCH_READY);
	message_put_string(&ready, capture_fault);
	message_put_fd(&ready, master);
	const int error = channel_send(&command->channel, &ready);
	release(&master);
	return error;
}

static _Noreturn void
give_up(int report, int status, const char *action, const char *subject)
{
	log_info("cannot %s %s in the sandbox: %s", action, subject, strerror(errno));
	_exit(write(report, "", 1) == 1 ? status : EXIT_LAUNCH_FAILED);
}

static _Noreturn void
execute(const struct command *command, const struct rlimit *files, int report)
{
	const struct program *program = &command->program;
	sigset_t none;

	log_init("novactl", false);
	if (setsid() < 0 || (command->terminal >= 0 && ioctl(command->terminal, TIOCSCTTY, 0) != 0))
		give_up(report, EXIT_LAUNCH_FAILED, "start", "a session");
	for (int fd = 0; fd < (int)COUNT(command->streams); fd++) {
		if (dup2(command->streams[fd] < 0 ? command->terminal : command->streams[fd], fd) <
		    0)
			give_up(report, EXIT_LAUNCH_FAILED, "attach", "the standard streams");
	}
	if (paths_enter() != 0)
		give_up(report, EXIT_LAUNCH_FAILED, "apply", "the profile's paths");
	if (dup3(report, REPORT_FD, O_CLOEXEC) < 0 || setrlimit(RLIMIT_NOFILE, files) != 0)
		give_up(report, EXIT_LAUNCH_FAILED, "limit", "open files");
	closefrom(REPORT_FD + 1);
	umask(022);
	if (chdir(program->workdir) != 0)
		give_up(
		    REPORT_FD, EXIT_LAUNCH_FAILED, "enter the working folder", program->workdir);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	environ = program->environment;
	if (confine_command(REPORT_FD) != 0)
		give_up(REPORT_FD, EXIT_LAUNCH_FAILED, "load", "the seccomp filter");
	execvp(program->arguments[0], program->arguments);
	give_up(REPORT_FD,
	    errno == ENOENT || errno == ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, "run",
	    program->arguments[0]);
}

/* The terminal stays open here, so that it outlasts an app that closes and reopens it. */
int
command_start(struct command *command, const struct rlimit *files)
{
	int report[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, report) != 0)
		return -errno;
	const pid_t process =
	    confinement.cgroup >= 0 ? pod_cgroup_fork(confinement.cgroup) : fork();
	const int error = process < 0 ? -errno : 0;
	if (process == 0)
		execute(command, files, report[1]);
	close(report[1]);
	if (error != 0) {
		if (confinement.cgroup >= 0 && error != -EAGAIN && error != -ENOMEM)
			log_warn(
			    "no process can start in the pod's cgroup; with runtime.hooks set to "
			    "none it would have no cgroup");
		close(report[0]);
		return error;
	}
	command->process = process;
	command->report = report[0];
	for (size_t i = 0; i < COUNT(command->streams); i++)
		release(&command->streams[i]);
	return 0;
}

/* Returns as read(2) does. The listener is -1 unless one came. */
static ssize_t
receive_report(int report, int *listener)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr header = { .msg_iov = &byte,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control) };
	const ssize_t count = recvmsg(report, &header, MSG_CMSG_CLOEXEC);
	const struct cmsghdr *rights = count > 0 ? CMSG_FIRSTHDR(&header) : NULL;

	*listener = -1;
	if (rights != NULL && rights->cmsg_type == SCM_RIGHTS)
		memcpy(listener, CMSG_DATA(rights), sizeof(*listener));
	return count;
}

void
command_read_report(struct command *command)
{
	struct message started;
	int listener;

	if (command->report < 0)
		return;
	ssize_t count = receive_report(command->report, &listener);
	if (listener >= 0) {
		notify_adopt(listener, command->process, command->report);
		count = read(command->report, &(char){ 0 }, 1);
	}
	if (count < 0)
		return;
	release(&command->report);
	if (count == 0) {
		message_start(&started, LAUNCH_STARTED);
		channel_send(&command->channel, &started);
	}
}

void
command_conclude(struct command *command, const char *cause)
{
	struct message message;

	command_read_report(command);
	release(&command->report);
	release(&command->terminal);
	for (size_t i = 0; i < COUNT(command->streams); i++)
		release(&command->streams[i]);
	program_free(&command->program);

	message_start(&message, LAUNCH_EXITED);
	message_put_number(
	    &message, command->status < 0 ? EXIT_LAUNCH_FAILED : (uint64_t)command->status);
	if (cause != NULL)
		message_put_string(&message, cause);
	channel_send(&command->channel, &message);
	/* To close with a message unread is a reset, which the peer would see before the status. */
	shutdown(command->channel.fd, SHUT_RD);
	while (channel_receive(&command->channel, &message) == 0)
		message_free(&message);
	channel_close(&command->channel);
}
