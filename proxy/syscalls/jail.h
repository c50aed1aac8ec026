/* The system calls that the syscall supervisor may make. */
#ifndef PROXY_SYSCALLS_JAIL_H
#define PROXY_SYSCALLS_JAIL_H

#include "privsep/jail.h"

extern const struct jail_profile syscalls_jail;

#endif
