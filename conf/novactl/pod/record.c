#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "conf/novactl/novactl.h"
#include "conf/novactl/pod/record.h"
#include "privsep/pod_cgroup.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CGROUP_MS 1000
#define KEPT_MAX 32
#define KEPT_SECONDS 86400

struct ended {
	char name[NAME_MAX + 1];
	struct timespec time;
};

int
record_lock_all(bool create)
{
	char socket[PATH_MAX], path[PATH_MAX + 16];
	struct stat status;

	if (realpath(novactl_socket, socket) == NULL)
		snprintf(socket, sizeof(socket), "%s", novactl_socket);
	const char *slash = strrchr(socket, '/');
	snprintf(path, sizeof(path), "%.*sholders", slash == NULL ? 0 : (int)(slash + 1 - socket),
	    socket);
	if (create && mkdir(path, 0700) != 0 && errno != EEXIST)
		return -errno;
	const int all = open(path, FOLDER_FLAGS);
	if (all < 0)
		return -errno;
	if (fstat(all, &status) != 0 || status.st_uid != 0 || (status.st_mode & 077) != 0 ||
	    flock(all, LOCK_EX) != 0) {
		close(all);
		return -EPERM;
	}
	return all;
}

void
record_remove(int all, const char *name)
{
	DIR *folder = fdopendir(openat(all, name, FOLDER_FLAGS));

	if (folder == NULL)
		return;
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
		unlinkat(dirfd(folder), entry->d_name, 0);
	closedir(folder);
	unlinkat(all, name, AT_REMOVEDIR);
}

int
record_open(int all, const char *name, struct record *record)
{
	*record = (struct record){ name, -1, -1 };
	if (name[0] == '.' || strchr(name, '/') != NULL || strlen(name) >= NAME_SIZE)
		return -ENOENT;
	record->folder = openat(all, name, FOLDER_FLAGS);
	if (record->folder < 0)
		return -errno;
	record->status = openat(record->folder, RECORD_STATUS, O_RDONLY | O_CLOEXEC);
	const int error = record->status < 0 ? -errno : 0;
	if (error != 0)
		record_close(record);
	return error;
}

void
record_close(struct record *record)
{
	if (record->folder >= 0)
		close(record->folder);
	if (record->status >= 0)
		close(record->status);
	record->folder = record->status = -1;
}

bool
record_is_held(const struct record *record)
{
	return flock(record->status, LOCK_SH | LOCK_NB) != 0;
}

void
record_await_end(const struct record *record)
{
	while (flock(record->status, LOCK_SH) != 0 && errno == EINTR)
		continue;
}

/* The folder's own path may be too long for a socket address. */
void
record_address(const struct record *record, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d/" RECORD_SOCKET,
	    record->folder);
}

static void
remove_cgroup(const struct record *record)
{
	char folder[PATH_MAX] = "";

	if (readlinkat(record->folder, RECORD_CGROUP, folder, sizeof(folder) - 1) > 0 &&
	    pod_cgroup_remove(folder, CGROUP_MS) == 0)
		unlinkat(record->folder, RECORD_CGROUP, 0);
}

/* Returns whether the pod has ended and its record stays for now. */
static bool
prune_one(int all, struct ended *ended)
{
	struct record record;
	struct stat status;
	const int error = record_open(all, ended->name, &record);

	if (error != 0 ? error != -ENOENT : record_is_held(&record)) {
		record_close(&record);
		return false;
	}
	if (error == 0)
		remove_cgroup(&record);
	/* A holder that was killed left its socket. Its pod counts as having ended now. */
	if (error == 0 && unlinkat(record.folder, RECORD_SOCKET, 0) == 0)
		futimens(record.status, NULL);
	const bool stays = error == 0 && faccessat(record.folder, RECORD_KEPT, F_OK, 0) == 0 &&
	    fstat(record.status, &status) == 0 && time(NULL) - status.st_mtime < KEPT_SECONDS;
	if (stays)
		ended->time = status.st_mtim;
	else
		record_remove(all, ended->name);
	record_close(&record);
	return stays;
}

static int
newest_first(const void *one, const void *other)
{
	const struct timespec *left = &((const struct ended *)one)->time;
	const struct timespec *right = &((const struct ended *)other)->time;

	if (left->tv_sec != right->tv_sec)
		return left->tv_sec > right->tv_sec ? -1 : 1;
	return (left->tv_nsec < right->tv_nsec) - (left->tv_nsec > right->tv_nsec);
}

void
record_prune(int all)
{
	struct ended ended[KEPT_MAX + 1] = { 0 };
	DIR *folder = fdopendir(openat(all, ".", FOLDER_FLAGS));
	size_t count = 0;

	if (folder == NULL)
		return;
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
		snprintf(ended[count].name, sizeof(ended[count].name), "%s", entry->d_name);
		if (entry->d_name[0] == '.' || !prune_one(all, &ended[count]) ||
		    ++count <= KEPT_MAX)
			continue;
		qsort(ended, count, sizeof(ended[0]), newest_first);
		record_remove(all, ended[--count].name);
	}
	closedir(folder);
}
