/* Reads a thread's arguments from its memory, and finds the files that they name. */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <seccomp.h>

#include "relay/shim/confine.h"

#define LINKS_MAX 40 /* as in the kernel */
#define PROC_ROOT_INODE 1
#define PROC_NAME_SIZE 64

/* clang-format off */
#define PLAIN(name, path) { SCMP_SYS(name), -1, path }
#define AT(name, folder) { SCMP_SYS(name), folder, (folder) + 1 }

/* Which arguments of a call are a folder's descriptor and a path. */
static const struct {
	int32_t number, folder, path;
} named[] = {
	PLAIN(execve, 0), AT(execveat, 0), PLAIN(open, 0), PLAIN(creat, 0), AT(openat, 0),
	AT(openat2, 0),
	PLAIN(mkdir, 0), AT(mkdirat, 0), PLAIN(mknod, 0), AT(mknodat, 0), PLAIN(truncate, 0),
	PLAIN(rmdir, 0), PLAIN(unlink, 0), AT(unlinkat, 0), PLAIN(symlink, 1), AT(symlinkat, 1),
	PLAIN(rename, 0), PLAIN(rename, 1), AT(renameat, 0), AT(renameat, 2),
	AT(renameat2, 0), AT(renameat2, 2), PLAIN(link, 0), PLAIN(link, 1),
	AT(linkat, 0), AT(linkat, 2),
	PLAIN(chmod, 0), AT(fchmodat, 0), PLAIN(chown, 0), PLAIN(lchown, 0), AT(fchownat, 0),
	AT(utimensat, 0), PLAIN(setxattr, 0), PLAIN(lsetxattr, 0), PLAIN(getxattr, 0),
	PLAIN(lgetxattr, 0), PLAIN(stat, 0), PLAIN(lstat, 0), AT(newfstatat, 0), AT(statx, 0),
	PLAIN(statfs, 0), PLAIN(access, 0), AT(faccessat, 0), AT(faccessat2, 0), PLAIN(readlink, 0),
	AT(readlinkat, 0), PLAIN(chdir, 0), PLAIN(inotify_add_watch, 1),
	PLAIN(mount, 1), PLAIN(umount2, 0), PLAIN(chroot, 0), PLAIN(pivot_root, 0),
	AT(open_tree, 0), PLAIN(swapon, 0), PLAIN(swapoff, 0), PLAIN(acct, 0),
};
/* clang-format on */

/* A lookup in progress. The kernel cannot do it whole, since "/proc/self" would be the shim. */
struct walk {
	pid_t thread;
	int root, place;
	uint32_t links;
	char rest[2 * SYSCALL_PATH_SIZE];
};

bool
target_find_name(const struct syscall_call *call, size_t index, struct target_name *name)
{
	for (size_t i = 0; i < COUNT(named); i++) {
		if (named[i].number != call->number || index-- > 0)
			continue;
		name->folder =
		    named[i].folder < 0 ? AT_FDCWD : (int)call->arguments[named[i].folder];
		name->address = call->arguments[named[i].path];
		return true;
	}
	return false;
}

static int
open_entry(pid_t thread, const char *entry, int flags)
{
	char path[2 * PROC_NAME_SIZE];

	snprintf(path, sizeof(path), "/proc/%d/%s", thread, entry);
	const int fd = open(path, flags | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

ssize_t
target_read(pid_t thread, uint64_t address, void *data, size_t size)
{
	const int fd = open_entry(thread, "mem", O_RDONLY);

	if (fd < 0)
		return fd;
	const ssize_t count = pread(fd, data, size, (off_t)address);
	close(fd);
	return count > 0 ? count : -EFAULT;
}

int
target_read_text(pid_t thread, uint64_t address, char text[SYSCALL_PATH_SIZE])
{
	const ssize_t count = target_read(thread, address, text, SYSCALL_PATH_SIZE);

	if (count > 0 && memchr(text, 0, (size_t)count) != NULL)
		return 0;
	text[0] = '\0';
	return count < 0 ? (int)count : count == SYSCALL_PATH_SIZE ? -ENAMETOOLONG : -EFAULT;
}

int
target_path(int fd, char text[SYSCALL_PATH_SIZE])
{
	char path[PROC_NAME_SIZE];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	const ssize_t length = readlink(path, text, SYSCALL_PATH_SIZE);
	if (length < 0 || length == SYSCALL_PATH_SIZE)
		return length < 0 ? -errno : -ENAMETOOLONG;
	text[length] = '\0';
	return 0;
}

int
target_reopen(int fd)
{
	char entry[PROC_NAME_SIZE];

	snprintf(entry, sizeof(entry), "fd/%d", fd);
	return open_entry(getpid(), entry, O_RDONLY | O_NONBLOCK);
}

static int
move(struct walk *walk, int place)
{
	if (place < 0)
		return -errno;
	close(walk->place);
	walk->place = place;
	return 0;
}

/* Puts a link's text in front of what is left to walk. */
static int
divert(struct walk *walk, const char *text)
{
	const size_t length = strlen(text), left = strlen(walk->rest) + 1;

	if (++walk->links > LINKS_MAX)
		return -ELOOP;
	if (length + left > sizeof(walk->rest))
		return -ENAMETOOLONG;
	memmove(walk->rest + length, walk->rest, left);
	memcpy(walk->rest, text, length);
	return text[0] == '/' ? move(walk, fcntl(walk->root, F_DUPFD_CLOEXEC, 0)) : 0;
}

static bool
is_in_proc(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool
is_proc(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_ino == PROC_ROOT_INODE && is_in_proc(fd);
}

static bool
is_at_root(const struct walk *walk)
{
	struct stat root, place;

	return fstat(walk->root, &root) == 0 && fstat(walk->place, &place) == 0 &&
	    root.st_dev == place.st_dev && root.st_ino == place.st_ino;
}

static int
follow(struct walk *walk, const char *name)
{
	char text[SYSCALL_PATH_SIZE] = "";

	if (is_proc(walk->place) && (strcmp(name, "self") == 0 || strcmp(name, "thread-self") == 0))
		snprintf(text, sizeof(text), "%d", walk->thread);
	else if (is_in_proc(walk->place) && !is_proc(walk->place)) /* it leads to an open file */
		return move(walk, openat(walk->place, name, O_PATH | O_CLOEXEC));
	else if (readlinkat(walk->place, name, text, sizeof(text) - 1) <= 0)
		return -ENOENT;
	return divert(walk, text);
}

static int
step(struct walk *walk, bool follows_last)
{
	const char *start = walk->rest + strspn(walk->rest, "/");
	const size_t length = strcspn(start, "/");
	char name[SYSCALL_PATH_SIZE] = ".";
	struct stat status;

	if (length > 0)
		snprintf(name, sizeof(name), "%.*s", (int)length, start);
	memmove(walk->rest, start + length, strlen(start + length) + 1);
	if (strcmp(name, "..") == 0 && is_at_root(walk))
		return 0;
	/* The shim could follow its own links, which the app cannot. */
	if (strcmp(name, "1") == 0 && is_proc(walk->place))
		return -EACCES;
	const int next = openat(walk->place, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (next < 0 || fstat(next, &status) != 0 || !S_ISLNK(status.st_mode) ||
	    (walk->rest[0] == '\0' && !follows_last))
		return move(walk, next);
	close(next);
	return follow(walk, name);
}

int
target_resolve(pid_t thread, int folder, const char *name, int flags)
{
	struct walk walk = { .thread = thread };
	char entry[PROC_NAME_SIZE] = "cwd";

	if (name[0] == '\0' && !(flags & AT_EMPTY_PATH))
		return -ENOENT;
	if (name[0] == '/')
		snprintf(entry, sizeof(entry), "root");
	else if (folder != AT_FDCWD)
		snprintf(entry, sizeof(entry), "fd/%d", folder);
	walk.place = open_entry(thread, entry, O_PATH);
	if (walk.place < 0)
		return walk.place == -ENOENT ? -EBADF : walk.place;
	walk.root = open_entry(thread, "root", O_PATH);
	snprintf(walk.rest, sizeof(walk.rest), "%s", name);

	int error = walk.root < 0 ? walk.root : 0;
	while (error == 0 && walk.rest[0] != '\0')
		error = step(&walk, !(flags & AT_SYMLINK_NOFOLLOW));
	if (walk.root >= 0)
		close(walk.root);
	if (error != 0)
		close(walk.place);
	return error != 0 ? error : walk.place;
}
