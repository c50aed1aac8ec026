/* What the files behind hooks.h share. */
#ifndef PRIVSEP_BPF_HOOKS_PLAN_H
#define PRIVSEP_BPF_HOOKS_PLAN_H

#include <limits.h>

#include "bpfprog/hooks.h"
#include "privsep/bpf/hooks.h"

#define ROOT_CGROUP 1

/* Makes the trie that bpfprog/hooks.h describes, and puts it in the place of the cgroup's. */
int hooks_plan_install(const struct hooks *hooks, const struct hooks_pod *pod,
    const struct runtime_plan *plan, enum hooks_proof proof);
int hooks_prove(struct hooks *hooks, enum hooks_proof proof);

/*
 * Gives the path with each symbolic link in it replaced, as a process with that root would find it.
 * It need not exist. Returns false if it leads nowhere, or if "wary" and it leads through a link
 * that another than root could have made.
 */
bool hooks_path_resolve(int root, const char *path, bool wary, char resolved[PATH_MAX]);

#endif
