/*
 * The holder's part in runtime policy. It tells the engine how the pod can be given a plan, carries
 * plans to a guest, and lets no command start while an enforcing plan is not in force.
 */
#ifndef CONF_NOVACTL_RUN_PLAN_H
#define CONF_NOVACTL_RUN_PLAN_H

#include "conf/novactl/run/run.h"

/* plan.c */
/* Answers CONTROL_POD_PLANS. Until the next, an engine may be too old to be told anything. */
void plan_greet(void);
void plan_forget_engine(void);
bool plan_is_heeded(void);
/* Deals with a message from the engine, if it is about plans. */
bool plan_take(struct message *notice);
/* For a sandbox that stands. Returns false if the pod was stopped, or ended, meanwhile. */
bool plan_await(struct channel *sandbox, const struct run_pod *pod);
/* Takes the channel of a "novactl exec", to pass it on, hold it back or refuse it. */
void plan_admit(int fd);
struct pollfd plan_prepare(void);
/* After lease_advance(). */
void plan_advance(void);

/* cgroup.c, for a namespace pod. */
/* Returns its folder, or NULL if this machine has none to give. */
const char *cgroup_make(const char *pod_folder);
/* Once the sandbox stands. Returns why it is not in that cgroup, or NULL. */
const char *cgroup_check(void);
/* Names it to the node, for nova-bpf and for removal if we are killed. */
void cgroup_name(const char *pod_folder);
/* Kills what is left of the pod. It may be called at any time, and again. */
void cgroup_remove(void);
/* Where cgroup2 is mounted, to be freed; or NULL. */
char *cgroup_find_hierarchy(void);

#endif
