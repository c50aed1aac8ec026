#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "monitor/switch/tool.h"
#include "privsep/file.h"
#include "privsep/log.h"

#define TOOL_PATH "/usr/bin:/bin:/usr/local/bin"
#define OUTPUT_MAX ((size_t)64 << 20)
#define STREAMS 3

unsigned tool_seconds = 4;

static _Noreturn void
become(const char *const *arguments, const int streams[STREAMS], pid_t parent)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	const struct __user_cap_data_struct none[2] = { 0 };
	const struct rlimit size = { OUTPUT_MAX, OUTPUT_MAX };
	bool ready = true;

	for (int fd = 0; fd < STREAMS; fd++)
		ready &= dup2(streams[fd], fd) == fd;
	alarm(tool_seconds);
	/* Under no_new_privs, not even root regains a capability by exec. */
	if (ready && clearenv() == 0 && setenv("PATH", TOOL_PATH, 1) == 0 &&
	    setenv("OVS_SYSLOG_METHOD", "null", 1) == 0 && setrlimit(RLIMIT_FSIZE, &size) == 0 &&
	    syscall(SYS_capset, &header, none) == 0 &&
	    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent)
		execvp(arguments[0], (char *const *)arguments);
	log_init(arguments[0], false);
	log_fatal("cannot be run from " TOOL_PATH ": %s", strerror(errno));
}

/* The tools log as they go. Their verdict is the first line that starts with their own name. */
static void
explain(const char *name, int status, int complaints, struct buffer *fault)
{
	struct buffer text = { 0 };
	char *line = NULL;

	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
		buffer_printf(fault, "%s got no answer in %u s", name, tool_seconds);
		return;
	}
	if (file_read(complaints, OUTPUT_MAX, &text) == 0 && buffer_append(&text, "", 1) == 0) {
		line = strstr(text.storage, name);
		line = line != NULL ? line : text.storage;
	}
	if (line != NULL && line[0] != '\0')
		buffer_append(fault, line, strcspn(line, "\n"));
	else
		buffer_printf(fault, "%s failed with wait status %d", name, status);
	buffer_free(&text);
}

int
tool_run(
    const char *const *arguments, struct slice input, struct buffer *output, struct buffer *fault)
{
	const pid_t parent = getpid();
	int streams[STREAMS], status = 0, error = 0;
	pid_t pid = -1;

	for (int fd = 0; fd < STREAMS; fd++) {
		if ((streams[fd] = memfd_create("nova-tool", MFD_CLOEXEC)) < 0)
			error = -errno;
	}
	if (error == 0 && (error = file_write(streams[STDIN_FILENO], input)) == 0 &&
	    (lseek(streams[STDIN_FILENO], 0, SEEK_SET) != 0 || (pid = fork()) < 0))
		error = -errno;
	if (pid == 0)
		become(arguments, streams, parent);
	if (error == 0 && waitpid(pid, &status, 0) != pid)
		error = -errno;
	if (error == 0 && status == 0 && output != NULL)
		error = file_read(streams[STDOUT_FILENO], OUTPUT_MAX, output);
	if (error != 0) {
		buffer_printf(fault, "cannot run %s: %s", arguments[0], strerror(-error));
	} else if (status != 0) {
		explain(arguments[0], status, streams[STDERR_FILENO], fault);
		error = -EIO;
	}
	for (int fd = 0; fd < STREAMS; fd++)
		close(streams[fd]);
	return error;
}

int
tool_take_turn(const char *folder, const char *name, struct buffer *fault)
{
	char path[PATH_MAX + NAME_SIZE];

	snprintf(path, sizeof(path), "%s/%s.lock", folder, name);
	const int fd = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd >= 0 && flock(fd, LOCK_EX) == 0)
		return fd;
	const int error = -errno;
	buffer_printf(fault, "cannot lock %s: %s", path, strerror(-error));
	close(fd);
	return error;
}
