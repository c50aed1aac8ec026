/*
 * The channel on which nova-bpf puts plans in force in this node's kernel. It is open only while
 * something is loaded. That outlives the engine, so the store says whether there may be anything,
 * and a new engine takes away what belongs to none of its pods.
 */
#ifndef PROXY_ENGINE_RUNTIME_KERNEL_H
#define PROXY_ENGINE_RUNTIME_KERNEL_H

#include "privsep/bpf_requests.h"
#include "privsep/message.h"

struct pod;

/* It takes one request at a time. There is a review when it is free again. */
bool kernel_is_busy(void);
/* As a plan_deliver_fn, but never with -1. Unless it fails, plans_take_result() follows. */
int kernel_deliver(struct pod *pod, uint64_t serial, int fd);
void kernel_remove(uint32_t pod);
/* Has all that is to go been taken away, or has that failed? */
bool kernel_has_pruned(void);
void kernel_review(void);
/* There is a new observer, which knows of no ring. */
void kernel_greet_observer(void);
/* Reads any reply of nova-bpf's. Returns its result, and then the fault is never empty. */
int kernel_read_reply(struct message *message, struct bpf_reply *reply);

/* These two are for the store. */
bool kernel_may_hold_plans(void);
void kernel_restore(void);

#endif
