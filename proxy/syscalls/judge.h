/* Decides notified calls from the profiles that the engine has verified. */
#ifndef PROXY_SYSCALLS_JUDGE_H
#define PROXY_SYSCALLS_JUDGE_H

#include "proxy/syscalls/pod.h"

/* Takes an opened PEER_CATALOG, in place of the last. */
int judge_take_catalog(struct message *message);
/* Returns 0, or the app's errno. Logs a refusal. */
uint32_t judge_question(struct pod *pod, const struct syscall_event *question);
/* Logs what the shim refused by itself. */
void judge_report(struct pod *pod, const struct syscall_event *report);

#endif
