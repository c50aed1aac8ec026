/*
 * Requests to nova-bpf, the root helper that puts pods' plans into this node's kernel. See
 * nova-bpf(8). Each gets a REQUEST_REPLY, in order, with a struct bpf_reply as bytes after the
 * errno.
 *
 * All its state is pinned, so a helper may be closed or killed at any time, several may run at
 * once, and every request may be repeated. One that takes longer than BPF_REQUEST_SECONDS ends it.
 *
 * A cgroup's path starts at the root of the cgroup2 hierarchy, and may have the mount point before
 * it.
 */
#ifndef PRIVSEP_BPF_REQUESTS_H
#define PRIVSEP_BPF_REQUESTS_H

#include <stdint.h>

#define BPF_CGROUP_SIZE 1024
#define BPF_FAULT_SIZE 256
#define BPF_REQUEST_SECONDS 120

/* How opens and execs are judged. */
enum hooks_kind {
	HOOKS_AUTO,
	HOOKS_LSM,
	HOOKS_FMOD_RET,
	HOOKS_NONE,
};

enum bpf_request {
	/*
	 * Engine: path -> cgroup, view, path. ENOENT, with the path, if there is none there now;
	 * EXDEV if it may not be a pod's. It loads nothing and waits for no other helper.
	 */
	BPF_FIND = 900,
	/*
	 * Engine: pod id, path, a sealed plan -> the same, and failed, hooks, ring. An empty path
	 * is for a namespace pod, which POD_LINK_CGROUP and POD_LINK_ROOT name. BEHAVIORS_FILE and
	 * BEHAVIORS_WIRE each change as a whole or not at all; the errno is the first failure's.
	 */
	BPF_PLAN,
	BPF_REMOVE, /* engine: pod id. What pods share stays, so the next one starts at once */
	/*
	 * Engine: pod id... -> hooks, ring. Removes every other pod's plan, and then all that no
	 * plan needs. With the last plan goes the ring, so the observer should have been given it
	 * by then.
	 */
	BPF_KEEP,
	/* Observer: no fields -> ring, ring_size, a map to mmap(2); or ENOENT. They go together. */
	BPF_RING,
	BPF_LOSSES, /* it holds a struct losses */
};

struct bpf_reply {
	uint64_t cgroup; /* the kernel's id for it */
	/*
	 * Stands for the root folders of its processes, in which values' symbolic links are read; 0
	 * while it has none. After a change to another than 0, the plan should be sent again.
	 */
	uint64_t view;
	uint32_t failed; /* a set of behaviors: those that are still as they were */
	uint32_t hooks;  /* what this helper has proved: HOOKS_LSM, HOOKS_FMOD_RET or HOOKS_NONE */
	uint32_t ring;   /* differs for each ring that is made; 0 if there is none */
	uint32_t ring_size;
	char path[BPF_CGROUP_SIZE]; /* with no mount point */
	char fault[BPF_FAULT_SIZE]; /* with any errno: the cause, in words */
};

#endif
