/*
 * Pods that are registered by cgroup: containers and services with a network of their own. They are
 * here for runtime policy alone, and get no address, folder, listener, worker or identity.
 *
 * nova-bpf finds each cgroup. One may vanish or be made again, so it is asked time and again.
 */
#ifndef PROXY_ENGINE_PODS_CGROUP_H
#define PROXY_ENGINE_PODS_CGROUP_H

#include "conf/endpoint/spec.h"

struct pod;

struct cgroup {
	/* These are stored. */
	char path[SPEC_CGROUP_SIZE]; /* from the hierarchy's root; empty for any other pod */
	uint64_t id;                 /* the kernel's, or 0 while there is none at that path */
	struct address address;      /* as declared, or zeros; it is only listed */

	uint64_t view; /* as struct bpf_reply has it */
};

/* Finds a declared cgroup, or says why it cannot be one. Only a pod's own may be missing. */
bool cgroup_resolve(const char *given, struct cgroup *cgroup, struct buffer *why);
struct pod *cgroup_find_pod(const char *path);
/* A pod, other than that one, whose cgroup is above or beneath this path; or NULL. */
const struct pod *cgroup_find_nested(const char *path, const struct pod *except);
/* Notes what is at the pod's path now: a cgroup's id, or 0. The plan follows. */
void cgroup_note(struct pod *pod, uint64_t id, uint64_t view);
/* Notes what its plan has just been applied to. */
void cgroup_note_planned(struct pod *pod, uint64_t id, uint64_t view);
void cgroup_review(void);

void cgroup_put(struct message *message, const struct cgroup *cgroup);
void cgroup_get(struct message *message, struct cgroup *cgroup);

#endif
