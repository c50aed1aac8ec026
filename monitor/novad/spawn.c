#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "monitor/novad/novad.h"
#include "privsep/log.h"

/* Leaves the new process with stderr, these descriptors from 3 on, and no others. */
static bool
place_descriptors(int *fds, int count)
{
	const int null = open("/dev/null", O_RDWR);
	bool placed = dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0;

	for (int i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD, CHILD_FD_REQUESTS + count);
	for (int i = 0; i < count; i++)
		placed &= dup2(fds[i], CHILD_FD_REQUESTS + i) >= 0;
	return placed && close_range((unsigned)(CHILD_FD_REQUESTS + count), ~0U, 0) == 0;
}

void
spawn_find_helpers(const char *from_self)
{
	char self[PATH_MAX];

	if (realpath("/proc/self/exe", self) == NULL)
		log_fatal("cannot find the helpers through /proc/self/exe: %s", strerror(errno));
	snprintf(monitor.helpers, PATH_MAX, "%s%s", dirname(self), from_self);
}

_Noreturn void
spawn_run(const char *path, char **arguments, int *fds, int count)
{
	sigset_t none;

	sigemptyset(&none);
	if (setsid() >= 0 && place_descriptors(fds, count) &&
	    sigprocmask(SIG_SETMASK, &none, NULL) == 0)
		execv(path, arguments);
	log_fatal("cannot run %s: %s", path, strerror(errno));
}

_Noreturn void
spawn_become(const char *name, char *first, char *second, int *fds, int count)
{
	char path[PATH_MAX + 16], verbose[] = "-v";

	snprintf(path, sizeof(path), "%s/nova-%s", monitor.helpers, name);
	char *arguments[5] = { strrchr(path, '/') + 1, first, second };
	arguments[second != NULL ? 3 : 2] = monitor.verbose ? verbose : NULL;
	setenv(CHILD_ENV_SPARES, "1", 1); /* only now: an older novad must not inherit it */
	spawn_run(path, arguments, fds, count);
}
