#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "monitor/bpf/bpf.h"
#include "privsep/slice.h"

#define SYSTEM_BPFFS "/sys/fs/bpf"
#define OWN_BPFFS "bpf" /* in run_dir, on a machine that has not mounted the other */
#define LOCK_NAME "bpf.lock"
#define RING_SIZE (4U << 20)

static char folder[PATH_MAX + sizeof(LOCK_NAME) + 1];
static bool own;
static int lock = -1;

static bool
is_bpffs(const char *path)
{
	struct statfs system;

	return statfs(path, &system) == 0 && (uint32_t)system.f_type == BPF_FS_MAGIC;
}

bool
store_needs_mount(void)
{
	return !is_bpffs(SYSTEM_BPFFS);
}

/* The helper of an engine that has died may still be at work. */
static int
take_turn(void)
{
	snprintf(folder, sizeof(folder), "%s/" LOCK_NAME, helper.bounds.run_dir);
	lock = open(folder, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (lock < 0 || flock(lock, LOCK_EX) != 0)
		return loader_fail(&loader, -errno, "cannot lock %s", folder);
	return 0;
}

/* Nodes on one machine differ in their run_dir. */
static int
find(bool make)
{
	snprintf(folder, sizeof(folder), "%s/" OWN_BPFFS, helper.bounds.run_dir);
	own = is_bpffs(folder) || store_needs_mount();
	if (!own)
		snprintf(folder, sizeof(folder), SYSTEM_BPFFS "/nova-%016" PRIx64,
		    loader_stamp(slice_of(helper.bounds.run_dir)));
	if (is_bpffs(folder))
		return 0;
	if (!make)
		return loader_fail(&loader, -ENOENT, "cannot find %s", folder);
	if (mkdir(folder, 0700) != 0 && errno != EEXIST)
		return loader_fail(&loader, -errno, "cannot make %s", folder);
	if (own && mount("bpf", folder, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") != 0)
		return loader_fail(&loader, -errno,
		    SYSTEM_BPFFS " is no bpffs, and none can be mounted on %s", folder);
	return 0;
}

int
store_enter(bool make)
{
	struct stat status;
	/* The observer's helper changes nothing. */
	int error = helper.caller == ROLE_ENGINE ? take_turn() : 0;

	if (error != 0 || (error = find(make)) != 0)
		return error;
	if (chdir(folder) != 0 || lstat(folder, &status) != 0)
		return loader_fail(&loader, -errno, "cannot enter %s", folder);
	/* A bpffs is often mounted for all to write in. */
	if (!S_ISDIR(status.st_mode) || status.st_uid != 0 ||
	    (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
		return loader_fail(&loader, -EPERM, "%s is not root's alone", folder);
	error = loader_open(&loader, true, make ? RING_SIZE : 0);
	return error == -ENOENT && !make ? 0 : error;
}

int
store_remove(void)
{
	loader_close(&loader);
	if (own && umount2(folder, MNT_DETACH | UMOUNT_NOFOLLOW) != 0)
		return loader_fail(&loader, -errno, "cannot unmount %s", folder);
	return loader_unpin(&loader, folder);
}

void
store_leave(void)
{
	loader_close(&loader);
	if (chdir("/") != 0)
		_exit(1);
	if (lock >= 0)
		close(lock);
	lock = -1;
}
