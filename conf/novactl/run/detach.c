/* --detach: a child holds the pod, and its parent stays only until the command has started. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/novactl/novactl.h"
#include "conf/novactl/run/run.h"
#include "privsep/file.h"
#include "privsep/slice.h"

static int parent_fd = -1;

static _Noreturn void
await_start(pid_t holder, int fd)
{
	char name[NAME_SIZE] = "";
	int status;

	if (read(fd, name, sizeof(name) - 1) > 0) {
		if (dprintf(STDOUT_FILENO, "%s\n", name) < 0)
			run_fail("pod %s is running, but its name cannot be printed: %s", name,
			    strerror(errno));
		_exit(0);
	}
	if (waitpid(holder, &status, 0) != holder || !WIFEXITED(status))
		run_fail("the pod's holder was killed before the command had started");
	_exit(WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : EXIT_LAUNCH_FAILED);
}

void
detach_begin(void)
{
	char folder[PATH_MAX];
	int ends[2];

	/* Whoever waits for the end of a descriptor that we inherited must not wait for the pod. */
	closefrom(STDERR_FILENO + 1);
	if (novactl_socket[0] != '/' && getcwd(folder, sizeof(folder)) != NULL)
		novactl_socket = run_format("%s/%s", folder, novactl_socket);
	signal(SIGCHLD, SIG_DFL);
	const pid_t holder = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (holder < 0)
		run_fail("cannot detach: %s", strerror(errno));
	close(ends[holder == 0 ? 0 : 1]);
	if (holder > 0)
		await_start(holder, ends[0]);
	parent_fd = ends[1];
	setsid();
}

bool
detach_complete(const char *name)
{
	const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (nothing < 0 || chdir("/") != 0)
		run_fail("cannot detach: %s", strerror(errno));
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nothing, fd);
	close(nothing);
	if (parent_fd < 0)
		return true;
	const bool heard = file_write(parent_fd, slice_of(name)) == 0;
	close(parent_fd);
	return heard;
}
