/*
 * Each pod with a plan has a folder, pods/ID. A link in it gives the id of its cgroup, and is there
 * before anything is in force and until nothing is, so that no helper's death can strand a plan.
 */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "monitor/bpf/bpf.h"
#include "privsep/bpf/wire.h"

#define PODS_PINS "pods"
#define PIN_SIZE 48

static struct hooks hooks = { .kind = HOOKS_NONE, .plans = -1, .links = { -1, -1, -1 } };
static ino_t proved_pins; /* another helper may have removed those, and made others */

static const char *
pin_of(uint32_t pod, const char *name, char path[PIN_SIZE])
{
	snprintf(path, PIN_SIZE, PODS_PINS "/%" PRIu32 "/%s", pod, name);
	return path;
}

/* Returns 0 if it has none. */
static uint64_t
cgroup_of(uint32_t pod)
{
	char path[PIN_SIZE], text[PIN_SIZE] = "";

	return readlink(pin_of(pod, "cgroup", path), text, sizeof(text) - 1) < 0
	    ? 0
	    : strtoull(text, NULL, 10);
}

int
pods_remove(uint32_t pod)
{
	char path[PIN_SIZE];
	const uint64_t cgroup = cgroup_of(pod);
	const int error = cgroup != 0 ? hooks_remove_pinned(&loader, cgroup) : 0;

	return error != 0 ? error : loader_unpin(&loader, pin_of(pod, "", path));
}

/* Returns the next pod in the folder, or 0. */
static uint32_t
next_pod(DIR *list)
{
	uint32_t pod = 0;

	for (const struct dirent *each; pod == 0 && list != NULL && (each = readdir(list)) != NULL;)
		pod = (uint32_t)strtoul(each->d_name, NULL, 10);
	return pod;
}

/* A cgroup is one pod's. If it was another's, what is in force stays so until it is replaced. */
static int
claim(uint32_t pod, uint64_t cgroup)
{
	char path[PIN_SIZE], other[PIN_SIZE];
	uint32_t former;

	if (cgroup_of(pod) == cgroup)
		return 0;
	const int error = pods_remove(pod);

	if (error != 0)
		return error;
	mkdir(PODS_PINS, 0700);
	DIR *list = opendir(PODS_PINS);

	if (list == NULL)
		return loader_fail(&loader, -errno, "cannot list the pods' pins");
	do
		former = next_pod(list);
	while (former != 0 && cgroup_of(former) != cgroup);
	closedir(list);
	pin_of(pod, "", path);
	snprintf(other, sizeof(other), "%" PRIu64, cgroup);
	if (former != 0
	        ? rename(pin_of(former, "", other), path) != 0
	        : mkdir(path, 0700) != 0 || symlink(other, pin_of(pod, "cgroup", path)) != 0)
		return loader_fail(&loader, -errno, "cannot make %s", path);
	return 0;
}

static ino_t
hooks_pins(void)
{
	struct stat status;

	return stat(HOOKS_PINS, &status) == 0 ? status.st_ino : 0;
}

static int
plan_files(uint32_t pod, const struct cgroup *cgroup, const struct runtime_plan *plan)
{
	if ((plan->behaviors & BEHAVIORS_FILE) == 0)
		return hooks_remove_pinned(&loader, cgroup->id);
	if (hooks.kind == HOOKS_NONE || hooks_pins() != proved_pins) {
		hooks_close(&hooks);
		const int error = hooks_start(&hooks, &loader, helper.bounds.hooks);

		if (error != 0)
			return error;
		proved_pins = hooks_pins();
	}
	return hooks_apply(&hooks,
	    &(struct hooks_pod){ pod, cgroup->id, cgroup->roots, cgroup->root_count }, plan);
}

static int
plan_wire(uint32_t pod, const struct cgroup *cgroup, const struct runtime_plan *plan)
{
	char path[PIN_SIZE];

	pin_of(pod, "wire", path);
	if ((plan->behaviors & BEHAVIORS_WIRE) == 0)
		return loader_unpin(&loader, path);
	if (mkdir(path, 0700) != 0 && errno != EEXIST)
		return loader_fail(&loader, -errno, "cannot make %s", path);
	return wire_apply(&loader, &(struct wire_pod){ pod, cgroup->fd, path }, plan);
}

int
pods_plan(
    uint32_t pod, const struct cgroup *cgroup, const struct runtime_plan *plan, uint32_t *failed)
{
	char first[BPF_FAULT_SIZE];
	int error = claim(pod, cgroup->id);

	if (error != 0)
		return error;
	if ((error = plan_files(pod, cgroup, plan)) == 0)
		*failed &= ~BEHAVIORS_FILE;
	memcpy(first, loader.fault, sizeof(first));
	const int wire_error = plan_wire(pod, cgroup, plan);

	if (wire_error == 0)
		*failed &= ~BEHAVIORS_WIRE;
	if (error != 0)
		memcpy(loader.fault, first, sizeof(first));
	return error != 0 ? error : wire_error;
}

int
pods_keep(const uint32_t *kept, size_t count)
{
	DIR *list = opendir(PODS_PINS);
	bool any = false;
	int error = 0;

	if (list == NULL && errno != ENOENT)
		return loader_fail(&loader, -errno, "cannot list the pods' pins");
	for (uint32_t pod; error == 0 && (pod = next_pod(list)) != 0;) {
		size_t i = 0;

		while (i < count && kept[i] != pod)
			i++;
		any |= i < count;
		error = i < count ? 0 : pods_remove(pod);
	}
	if (list != NULL)
		closedir(list);
	if (error != 0 || (any && !hooks_pinned_are_idle()))
		return error;
	hooks_close(&hooks);
	return any ? loader_unpin(&loader, HOOKS_PINS) : store_remove();
}

enum hooks_kind
pods_proved(void)
{
	return hooks.kind;
}
