/* Detached copies of the host's mounts, taken while the host's root is still in reach. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "monitor/launch/launch.h"

#define MAP_SIZE 128
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

static int
change(int tree, struct mount_attr attributes)
{
	return mount_setattr(
	    tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof(attributes));
}

/* The path was resolved when it was checked. A link in it now was put there since. */
static int
copy(const char *path, uint64_t flags)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	const int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	REQUIRE(fd >= 0, "open %s", path);
	const int tree =
	    open_tree(fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
	REQUIRE(tree >= 0 && change(tree, (struct mount_attr){ .attr_set = flags }) == 0,
	    "copy the mount at %s", path);
	close(fd);
	return tree;
}

/* The owner becomes the app. Other ids below the pods' range stay, so their modes still apply. */
static void
format_map(char map[MAP_SIZE], uint32_t owner, uint32_t uid)
{
	int length = snprintf(map, MAP_SIZE, "%u %u 1\n", owner, uid);

	if (owner > 0)
		length += snprintf(
		    map + length, MAP_SIZE - (size_t)length, "0 0 %u\n", owner < uid ? owner : uid);
	if (owner < uid - 1)
		snprintf(map + length, MAP_SIZE - (size_t)length, "%u %u %u\n", owner + 1,
		    owner + 1, uid - owner - 1);
}

static bool
lend(int tree, uid_t uid)
{
	char uid_map[MAP_SIZE], gid_map[MAP_SIZE];
	struct stat status;

	/* In a guest, where the host has done it. */
	if (uid == LAUNCH_USER)
		return true;
	REQUIRE(fstat(tree, &status) == 0, "read a volume's owner");
	format_map(uid_map, status.st_uid, uid);
	format_map(gid_map, status.st_gid, uid);
	const int user_fd = user_namespace(uid_map, gid_map);
	const int result = change(tree,
	    (struct mount_attr){ .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint32_t)user_fd });
	close(user_fd);
	return result == 0;
}

int
tree_copy_readonly(const char *path)
{
	return copy(path, INERT | MOUNT_ATTR_RDONLY);
}

int
tree_copy_writable(const char *path)
{
	return copy(path, INERT);
}

void
tree_prepare(struct step *step, uid_t uid)
{
	switch (step->kind) {
	case STEP_SYSTEM:
		step->tree = tree_copy_readonly(step->source);
		break;
	case STEP_DEVICE:
	case STEP_NODE:
		step->tree = copy(step->source, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY);
		break;
	case STEP_VOLUME_RO:
		/* Where the owner cannot be mapped, the app reads what any user may. */
		step->tree = tree_copy_readonly(step->source);
		lend(step->tree, uid);
		break;
	case STEP_VOLUME:
		step->tree = tree_copy_writable(step->source);
		if (!lend(step->tree, uid))
			log_fatal(
			    "volume %s: a file system there has no ID-mapped mounts, so the app "
			    "cannot write as the owner; use ext4, xfs or btrfs, or add \":ro\"",
			    step->source);
		break;
	default:
		step->tree = -1;
	}
}
