#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "monitor/bpf/bpf.h"
#include "privsep/pod.h"

#define DEPTH_MAX 32  /* half of what the programs look through: a cgroup namespace hides some */
#define VISITS_MAX 64 /* cgroups in which roots are looked for */

static char hierarchy[PATH_MAX];

static int
find_hierarchy(void)
{
	FILE *mounts = hierarchy[0] == '\0' ? setmntent("/proc/self/mounts", "re") : NULL;

	for (const struct mntent *each;
	     mounts != NULL && hierarchy[0] == '\0' && (each = getmntent(mounts)) != NULL;) {
		if (strcmp(each->mnt_type, "cgroup2") == 0)
			snprintf(hierarchy, sizeof(hierarchy), "%s", each->mnt_dir);
	}
	if (mounts != NULL)
		endmntent(mounts);
	return hierarchy[0] != '\0' ? 0 : loader_fail(&loader, -ENODEV, "cgroup2 is not mounted");
}

/* Returns the rest of the path, if it is that folder or beneath it; or NULL. */
static const char *
within(const char *folder, const char *path)
{
	const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

	return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0')
	    ? path + length
	    : NULL;
}

static const char *
from_root(const char *path)
{
	const char *rest = within(hierarchy, path);

	return rest != NULL ? rest : path;
}

static bool
is_plain(const char *path)
{
	size_t depth = 0;

	for (size_t length; path[0] == '/'; path += 1 + length, depth++) {
		length = strcspn(path + 1, "/");
		if (length <= 2 && strspn(path + 1, ".") == length)
			return false;
	}
	return depth >= 1 && depth <= DEPTH_MAX;
}

/* This helper is where novad is. If that cannot be told, any cgroup might hold them. */
static bool
holds_novad(const char *path)
{
	FILE *file = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX];
	bool holds = true;

	while (file != NULL && fgets(line, sizeof(line), file) != NULL) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, "0::", strlen("0::")) == 0)
			holds = within(path, line + strlen("0::")) != NULL;
	}
	if (file != NULL)
		fclose(file);
	return holds;
}

static int
refuse(const char *path, const char *why)
{
	snprintf(loader.fault, sizeof(loader.fault), "cgroup %.140s %s", path, why);
	return -EXDEV;
}

static int
open_folder(const char *given, const char *bound, struct cgroup *cgroup)
{
	const struct open_how how = { .flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV };
	struct stat status;

	if (find_hierarchy() != 0)
		return -ENODEV;
	const char *path = from_root(given), *rest = within(from_root(bound), path);

	if (!is_plain(path) || strlen(path) >= sizeof(cgroup->path))
		return refuse(
		    given, "is not a plain path, 1 to 32 folders beneath the hierarchy's root");
	/* The engine may be compromised: it can bind only what the operator set apart. */
	if (rest == NULL || rest[0] == '\0')
		return refuse(given, "is not beneath runtime.cgroup_root");
	if (holds_novad(path))
		return refuse(given, "holds novad itself");
	memcpy(cgroup->path, path, strlen(path) + 1);
	const int top = open(hierarchy, O_PATH | O_DIRECTORY | O_CLOEXEC);

	cgroup->fd = top < 0 ? -1 : (int)syscall(SYS_openat2, top, path + 1, &how, sizeof(how));
	const int error = cgroup->fd >= 0 && fstat(cgroup->fd, &status) == 0 ? 0 : -errno;

	if (top >= 0)
		close(top);
	if (error != 0 || cgroup->fd < 0)
		return loader_fail(&loader, error, "cannot open cgroup %s", path);
	cgroup->id = status.st_ino;
	return 0;
}

/* It asks a file system for nothing that is not in memory. */
static uint64_t
identify(int root)
{
	struct statx status = { 0 };

	statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status);
	const uint64_t numbers[] = { status.stx_dev_major, status.stx_dev_minor, status.stx_ino };

	return loader_stamp((struct slice){ (const char *)numbers, sizeof(numbers) });
}

static int
add_root(struct cgroup *cgroup, const char *path)
{
	const int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	bool known = cgroup->root_count == ROOTS_MAX;

	if (root < 0)
		return loader_fail(&loader, -errno, "cannot open the pod's root, %s", path);
	const uint64_t identity = identify(root);

	for (size_t i = 0; i < cgroup->root_count; i++)
		known |= identify(cgroup->roots[i]) == identity;
	if (known)
		return close(root);
	cgroup->roots[cgroup->root_count++] = root;
	cgroup->view += identity;
	return 0;
}

/* Takes the root of the first process that is still there. */
static int
visit(struct cgroup *cgroup, int folder)
{
	const int fd = openat(folder, "cgroup.procs", O_RDONLY | O_CLOEXEC);
	char text[256] = "", path[64], *rest = text;
	int error = -ENOENT;

	if (fd >= 0 && read(fd, text, sizeof(text) - 1) < 0)
		text[0] = '\0';
	if (fd >= 0)
		close(fd);
	for (const char *pid; (error == -ENOENT || error == -ESRCH) &&
	     (pid = strsep(&rest, "\n")) != NULL && rest != NULL;) {
		snprintf(path, sizeof(path), "/proc/%.16s/root", pid);
		error = add_root(cgroup, path);
	}
	return error == -ENOENT || error == -ESRCH ? 0 : error;
}

/* Each container of a pod is in a cgroup beneath the pod's. The nearest are visited first. */
static int
find_roots(struct cgroup *cgroup)
{
	int queue[VISITS_MAX] = { openat(cgroup->fd, ".", O_RDONLY | O_CLOEXEC) }, error = 0;

	for (size_t next = 0, count = 1; next < count; next++) {
		DIR *list = queue[next] >= 0 ? fdopendir(queue[next]) : NULL;

		if (list == NULL)
			continue;
		if (error == 0)
			error = visit(cgroup, queue[next]);
		for (const struct dirent *each;
		     count < VISITS_MAX && (each = readdir(list)) != NULL;) {
			if (each->d_type == DT_DIR && strcmp(each->d_name, ".") != 0 &&
			    strcmp(each->d_name, "..") != 0)
				queue[count++] =
				    openat(queue[next], each->d_name, O_RDONLY | O_CLOEXEC);
		}
		closedir(list);
	}
	/* Until something runs in it, it is taken for one of this machine's own services. */
	if (error == 0 && cgroup->root_count == 0) {
		error = add_root(cgroup, "/");
		cgroup->view = 0;
	}
	return error;
}

int
cgroup_open_path(const char *given, struct cgroup *cgroup)
{
	*cgroup = (struct cgroup){ .fd = -1 };
	const int error = open_folder(given, helper.bounds.cgroup_root, cgroup);

	return error != 0 ? error : find_roots(cgroup);
}

static int
read_link(uint32_t pod, const char *name, char target[PATH_MAX])
{
	char path[PATH_MAX + 64];
	struct stat status;

	snprintf(path, sizeof(path), "%s/" POD_FOLDER "/%" PRIu32 "/%s", helper.bounds.run_dir, pod,
	    name);
	memset(target, 0, PATH_MAX);
	if (lstat(path, &status) != 0 || readlink(path, target, PATH_MAX - 1) < 0)
		return loader_fail(&loader, -errno, "the pod has no %s of its own", name);
	return status.st_uid == 0 ? 0 : loader_fail(&loader, -EPERM, "root did not make %s", path);
}

/* Root named these, and so cgroup_root does not bound them. */
int
cgroup_open_linked(uint32_t pod, struct cgroup *cgroup)
{
	char target[PATH_MAX];

	*cgroup = (struct cgroup){ .fd = -1 };
	int error = read_link(pod, POD_LINK_CGROUP, target);

	if (error == 0)
		error = open_folder(target, "", cgroup);
	if (error == 0)
		error = read_link(pod, POD_LINK_ROOT, target);
	return error != 0 ? error : add_root(cgroup, target);
}

void
cgroup_close(struct cgroup *cgroup)
{
	while (cgroup->root_count > 0)
		close(cgroup->roots[--cgroup->root_count]);
	if (cgroup->fd >= 0)
		close(cgroup->fd);
	cgroup->fd = -1;
}
