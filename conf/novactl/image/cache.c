#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/image/protocol.h"
#include "conf/image/rootfs.h"
#include "conf/novactl/commands.h"
#include "conf/novactl/image/cache.h"
#include "conf/novactl/placed/placed.h"
#include "privsep/file.h"
#include "privsep/log.h"

#define DRAFT "draft-"
#define ABOUT_TYPE 1 /* of the message in "about": source, bytes, files */
#define ABOUT_MAX (2 * (size_t)PATH_MAX)
#define ATTEMPTS 100 /* to get past another process's brief hold on a name */
#define RETRY_MS 20
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int
take_state_folder(struct message *reply, void *path)
{
	message_get_string(reply, path, PATH_MAX);
	return message_end(reply);
}

/* A warden takes no path from the engine. */
static int
find_state_folder(char *path)
{
	struct message request;

	if (placed_warrant() != NULL) {
		snprintf(path, PATH_MAX, "%s", placed_warrant()->bounds.state_dir);
		return 0;
	}
	message_start(&request, CONTROL_STATE_FOLDER);
	return command_ask(&request, take_state_folder, path);
}

int
cache_open(struct cache *cache)
{
	static const char *const names[] = { "/images", "/v1" };
	char path[PATH_MAX + 16] = "";
	const int error = find_state_folder(path);
	bool made = path[0] == '/';

	if (error != 0)
		return error;
	errno = EBADMSG;
	for (size_t i = 0; made && i < COUNT(names); i++) {
		snprintf(path + strlen(path), sizeof(path) - strlen(path), "%s", names[i]);
		made = mkdir(path, 0700) == 0 || errno == EEXIST;
	}
	cache->fd = made && realpath(path, cache->path) != NULL ? open(path, FOLDER_FLAGS) : -1;
	if (cache->fd >= 0)
		return 0;
	log_info("cannot open the image cache %s: %s", path, strerror(errno));
	return -EIO;
}

/* Returns the folder, locked. It may have been renamed while the lock was being taken. */
static int
lock(const struct cache *cache, const char *name, int kind)
{
	const int fd = openat(cache->fd, name, FOLDER_FLAGS);
	struct stat held, named;
	int error = 0;

	if (fd < 0)
		return -errno;
	if (flock(fd, kind | LOCK_NB) != 0 || fstat(fd, &held) != 0 ||
	    fstatat(cache->fd, name, &named, AT_SYMLINK_NOFOLLOW) != 0)
		error = -errno;
	else if (held.st_ino != named.st_ino)
		error = -ENOENT;
	if (error != 0)
		close(fd);
	return error != 0 ? error : fd;
}

int
cache_hold(const struct cache *cache, const char *digest)
{
	int fd = lock(cache, digest, LOCK_SH);

	for (int attempt = 1; fd == -EWOULDBLOCK && attempt < ATTEMPTS; attempt++) {
		poll(NULL, 0, RETRY_MS);
		fd = lock(cache, digest, LOCK_SH);
	}
	if (fd >= 0)
		futimens(fd, NULL);
	return fd;
}

static int
name_draft(char name[CACHE_DRAFT_SIZE])
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), 0) < 0)
		return -errno;
	snprintf(name, CACHE_DRAFT_SIZE, DRAFT "%016" PRIx64, number);
	return 0;
}

int
cache_draft(const struct cache *cache, struct cache_draft *draft)
{
	*draft = (struct cache_draft){ .fd = -1, .root = -1, .spool = -1 };
	/* Until it is locked, a sweep may take it. */
	for (int attempt = 0; draft->fd < 0 && attempt < ATTEMPTS; attempt++) {
		if (name_draft(draft->name) != 0 || mkdirat(cache->fd, draft->name, 0700) != 0)
			return -errno;
		draft->fd = lock(cache, draft->name, LOCK_SH);
	}
	if (draft->fd < 0)
		return draft->fd;
	draft->spool = openat(draft->fd, "spool", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (draft->spool < 0 || unlinkat(draft->fd, "spool", 0) != 0 ||
	    mkdirat(draft->fd, "root", 0700) != 0)
		return -errno;
	draft->root = openat(draft->fd, "root", FOLDER_FLAGS);
	if (draft->root < 0 || fchmod(draft->root, 0755) != 0 ||
	    fchown(draft->root, UNPACK_UID, UNPACK_UID) != 0)
		return -errno;
	return 0;
}

static int
write_about(int folder, const struct cache_entry *entry)
{
	const int fd = openat(folder, "about", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct message about;

	if (fd < 0)
		return -errno;
	message_start(&about, ABOUT_TYPE);
	message_put_string(&about, entry->source);
	message_put_number(&about, entry->bytes);
	message_put_number(&about, entry->files);
	int error = message_finish(&about);
	if (error == 0)
		error = file_write(fd, buffer_slice(&about.bytes));
	message_free(&about);
	close(fd);
	return error;
}

int
cache_commit(
    const struct cache *cache, const struct cache_draft *draft, const struct cache_entry *entry)
{
	int held = -ENOENT;
	const int error = write_about(draft->fd, entry);

	if (error != 0)
		return error;
	if (ftruncate(draft->spool, 0) != 0 || syncfs(draft->fd) != 0)
		return -errno;
	for (int attempt = 0; held == -ENOENT && attempt < ATTEMPTS; attempt++) {
		/* A folder that is not empty is never replaced. */
		if (renameat(cache->fd, draft->name, cache->fd, entry->digest) != 0 &&
		    errno != ENOTEMPTY && errno != EEXIST)
			return -errno;
		held = cache_hold(cache, entry->digest);
	}
	return held;
}

void
cache_discard(const struct cache *cache, const struct cache_draft *draft)
{
	const int fds[] = { draft->spool, draft->root, draft->fd };

	rootfs_remove(cache->fd, draft->name);
	for (size_t i = 0; i < COUNT(fds); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
}

int
cache_sweep(const struct cache *cache)
{
	DIR *list = rootfs_list(cache->fd, ".");
	int error = 0;

	if (list == NULL)
		return -errno;
	for (const char *name; (name = rootfs_next(list)) != NULL;) {
		const int fd =
		    strncmp(name, DRAFT, strlen(DRAFT)) == 0 ? lock(cache, name, LOCK_EX) : -1;

		if (fd < 0)
			continue;
		const int result = rootfs_remove(cache->fd, name);

		error = error != 0 ? error : result;
		close(fd);
	}
	closedir(list);
	return error;
}

int
cache_describe(const struct cache *cache, const char *digest, struct cache_entry *entry)
{
	const int folder = openat(cache->fd, digest, FOLDER_FLAGS);
	struct message about = { .fd = -1 };
	struct stat status;

	if (folder < 0)
		return -errno;
	const int fd = openat(folder, "about", O_RDONLY | O_CLOEXEC);

	*entry = (struct cache_entry){ .used = fstat(folder, &status) == 0 ? status.st_mtime : 0 };
	entry->in_use = flock(folder, LOCK_EX | LOCK_NB) != 0;
	close(folder);
	snprintf(entry->digest, sizeof(entry->digest), "%s", digest);
	/* One whose note is damaged is still listed, so that it can be pruned. */
	if (fd >= 0 && file_read(fd, ABOUT_MAX, &about.bytes) == 0 && message_open(&about) == 0) {
		message_get_string(&about, entry->source, sizeof(entry->source));
		message_get_u64(&about, &entry->bytes);
		message_get_u64(&about, &entry->files);
	}
	message_free(&about);
	if (fd >= 0)
		close(fd);
	return 0;
}

int
cache_remove(const struct cache *cache, const char *digest)
{
	const int fd = lock(cache, digest, LOCK_EX);
	char name[CACHE_DRAFT_SIZE];
	int error;

	if (fd < 0)
		return fd;
	/* First, and on disk, so that half an image is never found under its digest. */
	if (name_draft(name) != 0 || renameat(cache->fd, digest, cache->fd, name) != 0 ||
	    fsync(cache->fd) != 0)
		error = -errno;
	else
		error = rootfs_remove(cache->fd, name);
	close(fd);
	return error;
}
