#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "monitor/links/kernel.h"
#include "monitor/links/space.h"
#include "privsep/log.h"

#define OWN "/proc/self/ns/net"
#define FOLDER "netns"

static int host;
static struct stat host_status;
static char folder[SPACE_PATH_SIZE];

void
space_init(void)
{
	host = open(OWN, O_RDONLY | O_CLOEXEC);
	if (host < 0 || fstat(host, &host_status) != 0)
		log_fatal("cannot open " OWN ": %s", strerror(errno));
	snprintf(folder, sizeof(folder), "%s/" FOLDER, helper.bounds.run_dir);
}

int
space_take_turn(void)
{
	mkdir(folder, 0700);
	const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0 && flock(fd, LOCK_EX) == 0)
		return fd;
	const int error = links_fail(-errno, "lock %s", folder);
	if (fd >= 0)
		close(fd);
	return error;
}

void
space_path(char path[SPACE_PATH_SIZE], enum space kind, uint32_t vni, const char *suffix)
{
	char name[32];

	snprintf(name, sizeof(name),
	    kind == SPACE_ROUTER     ? OVERLAY_NETNS_ROUTER
	        : kind == SPACE_PODS ? OVERLAY_NETNS_PODS
	                             : OVERLAY_NETNS_METADATA,
	    vni);
	snprintf(path, SPACE_PATH_SIZE, "%s/%s%s", helper.bounds.run_dir, name, suffix);
}

/* All that is in a namespace is taken for ours, so the host's must never pass for one. */
int
space_open(enum space kind)
{
	char path[SPACE_PATH_SIZE];
	struct statfs system;
	struct stat status;

	space_path(path, kind, links.vni, "");
	const int fd = or_errno(open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
	if (fd < 0 ||
	    (fstatfs(fd, &system) == 0 && system.f_type == NSFS_MAGIC && fstat(fd, &status) == 0 &&
	        status.st_ino != host_status.st_ino))
		return fd;
	close(fd);
	return -ENOENT;
}

/* Unlinking the file also detaches the copies of its mount that other mount namespaces took. */
static int
unmount(const char *path)
{
	while (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
		continue;
	return or_errno(unlink(path));
}

int
space_make(enum space kind)
{
	char path[SPACE_PATH_SIZE];
	const int fd = space_open(kind);

	space_path(path, kind, links.vni, "");
	if (fd != -ENOENT)
		return fd < 0 ? links_fail(fd, "open %s", path) : fd;
	unmount(path);
	const bool made = mknod(path, S_IFREG | 0400, 0) == 0 && unshare(CLONE_NEWNET) == 0 &&
	    mount(OWN, path, "none", MS_BIND, NULL) == 0;
	const int error =
	    links_changed(made ? 0 : -errno, "make the namespace", strrchr(path, '/') + 1);
	space_enter(SPACE_HOST);
	if (error != 0)
		return error;
	const int fresh = space_open(kind);
	return fresh < 0 ? links_fail(fresh, "open %s", path) : fresh;
}

void
space_enter(int space)
{
	kernel_forget();
	if (setns(space == SPACE_HOST ? host : space, CLONE_NEWNET) != 0)
		log_fatal("cannot enter a network namespace: %s", strerror(errno));
}

static int
prune_entry(const char *name, bool (*is_wanted)(enum space kind, uint32_t vni))
{
	const uint32_t vni = (uint32_t)strtoul(name + strcspn(name, "0123456789"), NULL, 10);
	char path[SPACE_PATH_SIZE], rules[SPACE_PATH_SIZE];

	if (vni < helper.bounds.vpc.vni_start || vni > helper.bounds.vpc.vni_end)
		return 0;
	for (enum space kind = 0; kind < SPACE_COUNT; kind++) {
		if (is_wanted(kind, vni))
			continue;
		space_path(path, kind, vni, "");
		if (strcmp(strrchr(path, '/') + 1, name) != 0)
			continue;
		space_path(rules, kind, vni, SPACE_RULES);
		unlink(rules);
		return links_changed(unmount(path), "remove the namespace", name);
	}
	return 0;
}

int
space_prune(bool (*is_wanted)(enum space kind, uint32_t vni))
{
	DIR *entries = opendir(folder);
	int error = 0;

	if (entries == NULL)
		return links_fail(-errno, "list %s", folder);
	for (const struct dirent *entry; (entry = readdir(entries)) != NULL;) {
		const int result = prune_entry(entry->d_name, is_wanted);

		error = error != 0 ? error : result;
	}
	closedir(entries);
	return error;
}
