/*
 * Starts PID 1 in the pod's cgroup, and lets it start commands in the app's; see
 * privsep/pod_cgroup.h. To be born in a cgroup costs nothing, where a move waits on every CPU.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "monitor/launch/launch.h"
#include "privsep/pod_cgroup.h"

pid_t
cgroup_fork(const char *folder, uid_t uid, bool *entered)
{
	const int fd = folder != NULL ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	pid_t process = -1;

	/* The app has that uid too, but no mount through which to write to either file. */
	if (fd >= 0 && fchownat(fd, "cgroup.procs", uid, uid, 0) == 0 &&
	    fchownat(fd, POD_CGROUP_APP "/cgroup.procs", uid, uid, 0) == 0)
		process = pod_cgroup_fork(fd);
	if (fd >= 0)
		close(fd);
	*entered = process >= 0;
	return *entered ? process : fork();
}

void
cgroup_introduce(const char *folder, struct channel *shim)
{
	char app[PATH_MAX];
	struct message message;

	snprintf(app, sizeof(app), "%s/" POD_CGROUP_APP, folder);
	/* Newer kernels start no process in a cgroup that is named by a read-only mount. */
	const int fd = tree_copy_writable(app);
	message_start(&message, LAUNCH_CGROUP);
	message_put_fd(&message, fd);
	errno = -channel_send(shim, &message);
	REQUIRE(errno == 0, "prepare nova-shim");
	close(fd);
}
