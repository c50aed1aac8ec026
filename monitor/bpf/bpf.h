/*
 * nova-bpf puts pods' runtime plans into this node's kernel. It keeps nothing that is not pinned.
 *
 *   main.c    the table of requests        cgroup.c  which cgroups may be pods', and their roots
 *   pods.c    each pod's plan and pins     store.c   the node's folder in a bpffs
 *   confine.c the system calls that it keeps
 *
 * A function that fails returns a negative errno, and leaves the cause in loader.fault.
 */
#ifndef MONITOR_BPF_BPF_H
#define MONITOR_BPF_BPF_H

#include "monitor/helper/helper.h"
#include "privsep/bpf/hooks.h"

#define ROOTS_MAX 16

struct cgroup {
	int fd; /* or -1 */
	uint64_t id, view;
	char path[BPF_CGROUP_SIZE];
	int roots[ROOTS_MAX];
	size_t root_count;
};

extern struct loader loader;

void confine(void);

/* After either of these, whatever its result, the caller closes the cgroup. */
int cgroup_open_path(const char *given, struct cgroup *cgroup);
int cgroup_open_linked(uint32_t pod, struct cgroup *cgroup);
void cgroup_close(struct cgroup *cgroup);

/* Is there no bpffs in the usual place? */
bool store_needs_mount(void);
/* Makes it the working folder and opens the loader. Without "make", it may give -ENOENT. */
int store_enter(bool make);
/* Removes it, and all that is pinned in it. */
int store_remove(void);
/* After store_enter(), whatever its result. */
void store_leave(void);

/* These need the store. The first clears from "failed" the behaviors that it has changed. */
int pods_plan(
    uint32_t pod, const struct cgroup *cgroup, const struct runtime_plan *plan, uint32_t *failed);
int pods_remove(uint32_t pod);
int pods_keep(const uint32_t *kept, size_t count);
enum hooks_kind pods_proved(void);

#endif
