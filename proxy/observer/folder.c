#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "conf/findings/read.h"
#include "conf/findings/write.h"
#include "conf/yaml/arena.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/observer/folder.h"
#include "proxy/observer/tally.h"

#define NEXT_NAME ".next"
#define SWEEP_MS 60000
/* Of the files of pods that have ended. */
#define KEPT_SECONDS ((time_t)7 * 24 * 3600)
#define KEPT_FILES 4096
#define KEPT_BYTES ((uint64_t)1 << 30)

struct ended {
	const char *name;
	time_t written;
	uint64_t size;
};

static int folder = -1;

int
folder_open(void)
{
	/* The folder keeps others out. Its next owner, if the uids change, must read the files. */
	umask(022);
	if ((folder = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		log_fatal("cannot open state_dir/" REPORTS_FOLDER ": %s", strerror(errno));
	return folder;
}

int
folder_lock(void)
{
	return flock(folder, LOCK_EX | LOCK_NB) == 0 ? 0 : -errno;
}

void
folder_unlock(void)
{
	flock(folder, LOCK_UN);
}

bool
folder_holds(const char *name, const struct stat *known)
{
	struct stat now;

	return fstatat(folder, name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
	    now.st_ino == known->st_ino && now.st_size == known->st_size &&
	    now.st_mtim.tv_sec == known->st_mtim.tv_sec &&
	    now.st_mtim.tv_nsec == known->st_mtim.tv_nsec;
}

int
folder_read(const char *name, struct buffer *contents)
{
	const int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	const int error = file_read(fd, FINDINGS_FILE_MAX, contents);

	close(fd);
	return error;
}

int
folder_write(const char *name, struct slice contents, bool durably, struct stat *written)
{
	unlinkat(folder, NEXT_NAME, 0);
	const int fd = openat(folder, NEXT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		return -errno;
	int error = file_write(fd, contents);

	if (error == 0 &&
	    ((durably && fsync(fd) != 0) || fstat(fd, written) != 0 ||
	        renameat(folder, NEXT_NAME, folder, name) != 0))
		error = -errno;
	close(fd);
	if (error != 0)
		unlinkat(folder, NEXT_NAME, 0);
	return error;
}

int
folder_set_aside(const char *name)
{
	char aside[NAME_MAX + 1];

	snprintf(aside, sizeof(aside), "%s.%lld.unread", name, (long long)time(NULL));
	return renameat(folder, name, folder, aside) == 0 ? 0 : -errno;
}

/* Whatever else an operator has put there is left alone. */
static bool
is_of_ended_pod(const char *name)
{
	const char *uid = strrchr(name, '_');
	char *rest;

	if (uid == NULL)
		return false;
	const unsigned long id = strtoul(uid + 1, &rest, 10);

	return rest > uid + 1 && strncmp(rest, REPORT_SUFFIX, strlen(REPORT_SUFFIX)) == 0 &&
	    table_find(&view.table, (uint32_t)id) == NULL;
}

static int
newest_first(const void *one, const void *other)
{
	const time_t first = ((const struct ended *)one)->written,
	             second = ((const struct ended *)other)->written;

	return (first < second) - (first > second);
}

static void
sweep(DIR *listing)
{
	const time_t oldest = time(NULL) - KEPT_SECONDS;
	struct arena arena = { 0 };
	struct ended *files = NULL;
	size_t count = 0;
	uint64_t bytes = 0;
	struct stat status;

	for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
		if (!is_of_ended_pod(entry->d_name) ||
		    fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
			continue;
		const struct ended file = { arena_text(&arena, slice_of(entry->d_name)),
			status.st_mtime, (uint64_t)status.st_size };

		ARENA_APPEND(&arena, files, count, file);
	}
	if (count > 0)
		qsort(files, count, sizeof(*files), newest_first);
	for (size_t i = 0; i < count; i++) {
		bytes += files[i].size;
		if (files[i].written < oldest)
			unlinkat(folder, files[i].name, 0);
		else if ((i >= KEPT_FILES || bytes > KEPT_BYTES) &&
		    unlinkat(folder, files[i].name, 0) == 0)
			tally_drops(SOURCE_REPORTS, DROP_FOLDER_FULL, 1);
	}
	arena_free(&arena);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	folder_sweep();
}

void
folder_sweep(void)
{
	static struct event *timer;

	if (timer == NULL)
		timer = child_timer(on_timer, NULL);
	child_timer_set(timer, SWEEP_MS);
	if (child.superseded || folder_lock() != 0)
		return;
	DIR *listing = opendir("/");

	if (listing != NULL) {
		sweep(listing);
		closedir(listing);
	}
	folder_unlock();
}
