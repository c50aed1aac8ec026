/*
 * Connections from shims. A shim shares its sandbox with the app, so all that it sends is hostile.
 */
#ifndef PROXY_SYSCALLS_SHIM_H
#define PROXY_SYSCALLS_SHIM_H

#include "proxy/syscalls/pod.h"

/* Takes fd. A pod that has too many connections loses its oldest. */
void shim_open(struct pod *pod, int fd);
/* First hears what they have sent. */
void shim_close_all(struct pod *pod);

#endif
