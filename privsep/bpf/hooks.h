/*
 * Opens and execs, judged in this kernel by bpfprog/hooks.c. A plan binds a cgroup and all beneath
 * it. It needs CAP_BPF and CAP_PERFMON, /proc, and /sys/kernel/btf/vmlinux.
 */
#ifndef PRIVSEP_BPF_HOOKS_H
#define PRIVSEP_BPF_HOOKS_H

#include "privsep/bpf/loader.h"

#define HOOKS_PINS "hooks" /* the folder of all that it pins; removing it detaches them */
#define HOOKS_LINKS 3

struct hooks {
	struct loader *loader;
	enum hooks_kind kind; /* what was proved, or HOOKS_NONE */
	int plans, links[HOOKS_LINKS];
};

struct hooks_pod {
	uint32_t id;
	uint64_t cgroup; /* the inode number of its folder */
	/* Folders that its processes have as "/". Values' links are followed in each. */
	const int *roots;
	size_t root_count;
};

/* Attaches the programs, or takes up the pinned ones, and proves that they deny. */
int hooks_start(struct hooks *hooks, struct loader *loader, enum hooks_kind wanted);
/* What is pinned stays in force. */
void hooks_close(struct hooks *hooks);
/* Replaces the cgroup's plan with this one's BEHAVIORS_FILE, in one step or not at all. */
int hooks_apply(struct hooks *hooks, const struct hooks_pod *pod, const struct runtime_plan *plan);
int hooks_remove(struct hooks *hooks, uint64_t cgroup);
/* These two act on the pins alone, and load nothing. */
int hooks_remove_pinned(struct loader *loader, uint64_t cgroup);
bool hooks_pinned_are_idle(void);

#endif
