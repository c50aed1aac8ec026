/* A namespace pod's cgroup. It lies beneath the caller's, whose limits therefore still hold. */
#include <errno.h>
#include <mntent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "conf/novactl/run/plan.h"
#include "privsep/pod.h"
#include "privsep/pod_cgroup.h"

#define REMOVE_MS 5000

static char *folder; /* or NULL */
static const char *lack = "it was started while runtime.hooks was none";
static pid_t init;

char *
cgroup_find_hierarchy(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *found = NULL;

	if (mounts == NULL)
		return NULL;
	for (const struct mntent *each; found == NULL && (each = getmntent(mounts)) != NULL;) {
		if (strcmp(each->mnt_type, "cgroup2") == 0)
			found = run_format("%s", each->mnt_dir);
	}
	endmntent(mounts);
	return found;
}

/* The folder of this process's own cgroup, or NULL. */
static char *
find_own(void)
{
	char line[PATH_MAX], *hierarchy = cgroup_find_hierarchy(), *found = NULL;
	FILE *groups = hierarchy != NULL ? fopen("/proc/self/cgroup", "re") : NULL;

	while (groups != NULL && found == NULL && fgets(line, sizeof(line), groups) != NULL) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, "0::/", 4) == 0)
			found = run_format("%s%s", hierarchy, line[4] != '\0' ? line + 3 : "");
	}
	if (groups != NULL)
		fclose(groups);
	free(hierarchy);
	return found;
}

static void
on_signal(int number)
{
	if (folder != NULL)
		pod_cgroup_remove(folder, REMOVE_MS);
	raise(number);
}

/* Until the command starts and they become its own, these end the holder. */
static void
remove_on_signals(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND }, old;

	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < COUNT(numbers); i++) {
		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(numbers[i], &action, NULL);
	}
}

/* Takes the target. The pod's folder is gone only if the pod has been removed. */
static void
link_in(const char *pod_folder, const char *name, char *target)
{
	char *path = run_format("%s/%s", pod_folder, name);

	if (symlink(target, path) != 0 && errno != EEXIST && errno != ENOENT)
		run_fail("cannot make %s: %s", path, strerror(errno));
	free(path);
	free(target);
}

void
cgroup_name(const char *pod_folder)
{
	if (folder != NULL)
		link_in(pod_folder, POD_LINK_CGROUP, run_format("%s/" POD_CGROUP_APP, folder));
	if (init > 0)
		link_in(pod_folder, POD_LINK_ROOT, run_format("/proc/%d/root", init));
}

const char *
cgroup_make(const char *pod_folder)
{
	char *own = find_own();
	uint64_t tag;

	lack = "it has no cgroup of its own, since cgroup2 is not mounted";
	if (own == NULL)
		return NULL;
	if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
		run_fail("cannot name the pod's cgroup: %s", strerror(errno));
	folder = run_format("%s/nova-pod-%016jx", own, (uintmax_t)tag);
	holder_note_cgroup(folder);
	if (plan_is_heeded())
		cgroup_name(pod_folder);
	remove_on_signals();
	const int error = pod_cgroup_make(folder);
	if (error != 0) {
		lack = run_format("it has no cgroup of its own, since none can be made in %s: %s",
		    own, strerror(-error));
		cgroup_remove();
	}
	free(own);
	return folder;
}

const char *
cgroup_check(void)
{
	if (folder == NULL)
		return lack;
	init = pod_cgroup_find_init(folder);
	return init > 0 ? NULL
	                : "it has no cgroup of its own, since clone3(2) could not start it in one";
}

void
cgroup_remove(void)
{
	char *removed = folder;

	if (removed != NULL)
		pod_cgroup_remove(removed, REMOVE_MS);
	folder = NULL;
	free(removed);
}
