/*
 * A pod's cgroup. It holds the shim and the relays, and its child POD_CGROUP_APP holds every
 * command, which is what a runtime plan binds. Neither has a controller or a limit of its own.
 */
#ifndef PRIVSEP_POD_CGROUP_H
#define PRIVSEP_POD_CGROUP_H

#include <stdint.h>
#include <sys/types.h>

#define POD_CGROUP_APP "app"

/* Makes both, or neither. */
int pod_cgroup_make(const char *folder);
/* Returns the pod's PID 1, as this process numbers it, or a negative errno. */
pid_t pod_cgroup_find_init(const char *folder);
/* Kills what is left in them, and removes them. They need not be there. A signal handler may. */
int pod_cgroup_remove(const char *folder, uint32_t wait_ms);

/* In pod_cgroup_fork.c. As fork(2), in a process with one thread; the child is in that cgroup. */
pid_t pod_cgroup_fork(int cgroup);

#endif
