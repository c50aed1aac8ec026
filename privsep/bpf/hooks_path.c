/* The folders may be a hostile pod's. They are only examined, and nothing else is reached. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "privsep/bpf/hooks_plan.h"

#define LINKS_MAX 40 /* as in the kernel */
/* Each name costs root some system calls, and a walk of all the path before it. */
#define NAME_COST 256
#define COST_MAX 131072

static int
open_in(int root, const char *path)
{
	const struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

/* Where these lead depends on who asks, and when. */
static bool
is_of_a_process(const char *path)
{
	if (strncmp(path, "/proc/", strlen("/proc/")) != 0)
		return false;
	path += strlen("/proc/");
	return (path[0] >= '0' && path[0] <= '9') || strncmp(path, "self", strlen("self")) == 0 ||
	    strncmp(path, "thread-self", strlen("thread-self")) == 0;
}

/* Gives the text of a link, or "" for anything else. Returns whether only root can change it. */
static bool
examine(int root, const char *path, char target[PATH_MAX])
{
	const int fd = is_of_a_process(path) ? -1 : open_in(root, path[0] != '\0' ? path : "/");
	struct stat status, top;
	ssize_t length = 0;
	bool firm = false;

	if (fd >= 0 && fstat(fd, &status) == 0 && fstat(root, &top) == 0) {
		if (S_ISLNK(status.st_mode))
			length = readlinkat(fd, "", target, PATH_MAX - 1);
		/* In a user namespace, root is whoever owns "/". */
		firm = (status.st_uid == 0 || status.st_uid == top.st_uid) &&
		    (S_ISLNK(status.st_mode) || (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 ||
		        (status.st_mode & S_ISVTX) != 0);
	}
	target[length > 0 ? length : 0] = '\0';
	if (fd >= 0)
		close(fd);
	return firm;
}

static void
drop_last(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash != NULL)
		*slash = '\0';
}

bool
hooks_path_resolve(int root, const char *path, bool wary, char resolved[PATH_MAX])
{
	char left[PATH_MAX], target[PATH_MAX];
	bool firm = examine(root, "/", target);
	size_t links = 0, cost = 0;

	resolved[0] = '\0';
	snprintf(left, sizeof(left), "%s", path);
	for (char *rest = left, *name; (name = strsep(&rest, "/")) != NULL;) {
		const size_t length = strlen(resolved);

		if (strcmp(name, "..") == 0)
			drop_last(resolved);
		if (name[0] == '\0' || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;
		if ((cost += NAME_COST + length) > COST_MAX ||
		    (size_t)snprintf(resolved + length, PATH_MAX - length, "/%s", name) >=
		        PATH_MAX - length)
			return false;
		firm &= examine(root, resolved, target);
		const size_t size = strlen(target);

		if (size == 0)
			continue;
		if ((wary && !firm) || ++links > LINKS_MAX ||
		    (size_t)snprintf(target + size, PATH_MAX - size, "/%s",
		        rest != NULL ? rest : "") >= PATH_MAX - size)
			return false;
		resolved[target[0] == '/' ? 0 : length] = '\0';
		rest = memcpy(left, target, strlen(target) + 1);
	}
	if (resolved[0] == '\0')
		memcpy(resolved, "/", sizeof("/"));
	return true;
}
