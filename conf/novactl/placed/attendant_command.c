/* The command behind a console: novactl itself, on pipes or a terminal. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <utmp.h>

#include "conf/novactl/novactl.h"
#include "conf/novactl/placed/attendant.h"
#include "conf/novactl/pod/record.h"
#include "conf/novactl/run/run.h"

#define SHELL "/bin/sh"

static const char *
find_obstacle(const char *pod, bool logs)
{
	const int all = record_lock_all(false);
	struct record record = { pod, -1, -1 };
	const bool found = all >= 0 && record_open(all, pod, &record) == 0;
	const bool runs = found && record_is_held(&record);

	record_close(&record);
	if (all >= 0)
		close(all);
	if (logs)
		return found ? NULL : "the pod has no log, since its command has not started";
	return runs ? NULL : "the pod is not running";
}

static void
add(struct texts *arguments, const char *text)
{
	texts_add(arguments, run_format("%s", text));
}

/* The tenant's words come only after "--". */
static void
compose(const char *pod, const struct console_grant *grant, struct texts *arguments)
{
	const json_t *word;
	size_t index;

	add(arguments, "novactl");
	texts_add(arguments, run_format("--socket=%s", novactl_socket));
	add(arguments, grant->logs ? "logs" : "exec");
	if (grant->logs && grant->options.follow)
		add(arguments, "--follow");
	if (grant->logs && grant->options.timestamps)
		add(arguments, "--timestamps");
	if (grant->logs && grant->options.tail != GRANT_ALL_LINES)
		texts_add(arguments, run_format("--tail=%jd", (intmax_t)grant->options.tail));
	add(arguments, pod);
	if (!grant->logs) {
		add(arguments, "--");
		json_array_foreach (grant->command, index, word) {
			add(arguments, json_string_value(word));
		}
		if (json_array_size(grant->command) == 0)
			add(arguments, SHELL);
	}
	texts_add(arguments, NULL);
}

static _Noreturn void
become_command(const char *pod, const struct console_grant *grant, const int streams[3])
{
	char *environment[] = { run_format("TERM=%s", grant->options.term),
		run_format(ATTENDED_VARIABLE "=1"), NULL };
	struct texts arguments = { 0 };

	for (int fd = 0; fd < 3; fd++) {
		if (dup2(streams[fd], fd) < 0)
			_exit(EXIT_LAUNCH_FAILED);
	}
	if (grant->options.terminal && login_tty(STDIN_FILENO) != 0)
		_exit(EXIT_LAUNCH_FAILED);
	closefrom(STDERR_FILENO + 1);
	signal(SIGPIPE, SIG_DFL);
	compose(pod, grant, &arguments);
	execve("/proc/self/exe", arguments.items, environment);
	_exit(EXIT_LAUNCH_FAILED);
}

static bool
make_terminal(const struct console_options *options, int ours[3], int theirs[3])
{
	const struct winsize size = { .ws_row = options->rows, .ws_col = options->columns };

	if (openpty(&ours[0], &theirs[0], NULL, NULL, &size) != 0)
		return false;
	ours[1] = dup(ours[0]);
	theirs[1] = dup(theirs[0]);
	theirs[2] = dup(theirs[0]);
	return ours[1] >= 0 && theirs[1] >= 0 && theirs[2] >= 0;
}

static bool
make_pipes(int ours[3], int theirs[3])
{
	for (int fd = 0; fd < 3; fd++) {
		int ends[2];

		if (pipe(ends) != 0)
			return false;
		ours[fd] = ends[fd == STDIN_FILENO ? 1 : 0];
		theirs[fd] = ends[fd == STDIN_FILENO ? 0 : 1];
	}
	return true;
}

const char *
console_command_start(
    const char *pod, const struct console_grant *grant, struct console_command *command)
{
	const char *obstacle = find_obstacle(pod, grant->logs);
	const pid_t attendant = getpid();
	int ours[3] = { -1, -1, -1 }, theirs[3];

	if (obstacle != NULL)
		return obstacle;
	const bool made = grant->options.terminal ? make_terminal(&grant->options, ours, theirs)
	                                          : make_pipes(ours, theirs);
	const pid_t pid = made ? fork() : -1;

	if (pid < 0)
		return "the node is short of processes or terminals";
	if (pid == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != attendant)
			_exit(EXIT_LAUNCH_FAILED);
		become_command(pod, grant, theirs);
	}
	for (int fd = 0; fd < 3; fd++) {
		close(theirs[fd]);
		if (ours[fd] >= 0)
			fcntl(ours[fd], F_SETFL, O_NONBLOCK);
	}
	*command = (struct console_command){ pid, ours[0], ours[1], ours[2] };
	return NULL;
}
