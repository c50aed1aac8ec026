/* From a plan's values to the trie that bpfprog/hooks.h describes. */
#ifndef PRIVSEP_BPF_HOOKS_PLAN_H
#define PRIVSEP_BPF_HOOKS_PLAN_H

#include <limits.h>

#include "bpfprog/hooks.h"
#include "privsep/bpf/hooks.h"

/* Returns a new trie, or a negative errno. */
int hooks_plan_make(
    const struct hooks_pod *pod, const struct runtime_plan *plan, enum hooks_proof proof);

/*
 * Gives the path with each symbolic link in it replaced, as a process with that root would find it.
 * It need not exist. Returns false if it leads nowhere, or if "wary" and it leads through a link
 * that another than root could have made.
 */
bool hooks_path_resolve(int root, const char *path, bool wary, char resolved[PATH_MAX]);

#endif
