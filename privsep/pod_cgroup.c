#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/pod_cgroup.h"

#define RETRY_MS 5

int
pod_cgroup_make(const char *folder)
{
	char app[PATH_MAX];

	if (snprintf(app, sizeof(app), "%s/" POD_CGROUP_APP, folder) >= (int)sizeof(app))
		return -ENAMETOOLONG;
	if (mkdir(folder, 0755) != 0)
		return -errno;
	const int error = mkdir(app, 0755) == 0 ? 0 : -errno;
	if (error != 0)
		rmdir(folder);
	return error;
}

static bool
is_init(pid_t process)
{
	char path[32], line[512];
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%d/status", process);
	FILE *status = fopen(path, "re");
	if (status == NULL)
		return false;
	while (!found && fgets(line, sizeof(line), status) != NULL)
		found = strncmp(line, "NSpid:", 6) == 0 && strstr(line, "\t1\n") != NULL;
	fclose(status);
	return found;
}

pid_t
pod_cgroup_find_init(const char *folder)
{
	char path[PATH_MAX], line[32];
	pid_t found = -ESRCH;

	snprintf(path, sizeof(path), "%s/cgroup.procs", folder);
	FILE *members = fopen(path, "re");
	if (members == NULL)
		return -errno;
	while (found < 0 && fgets(line, sizeof(line), members) != NULL) {
		const pid_t process = (pid_t)strtol(line, NULL, 10);

		found = is_init(process) ? process : found;
	}
	fclose(members);
	return found;
}

static int
remove_both(int fd, const char *folder)
{
	if (unlinkat(fd, POD_CGROUP_APP, AT_REMOVEDIR) != 0 && errno != ENOENT)
		return -errno;
	return rmdir(folder) == 0 || errno == ENOENT ? 0 : -errno;
}

/* Before Linux 5.14 there is no such file, and the end of the launch channel must do. */
static bool
kill_all(int fd)
{
	const int file = openat(fd, "cgroup.kill", O_WRONLY | O_CLOEXEC);

	if (file < 0)
		return false;
	const bool killed = write(file, "1", 1) == 1;
	close(file);
	return killed;
}

int
pod_cgroup_remove(const char *folder, uint32_t wait_ms)
{
	const uint64_t deadline = clock_ms() + wait_ms;
	const int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	bool killed = false;
	int error;

	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	while ((error = remove_both(fd, folder)) == -EBUSY && clock_ms() < deadline) {
		killed = killed || kill_all(fd);
		poll(NULL, 0, RETRY_MS);
	}
	close(fd);
	return error;
}
