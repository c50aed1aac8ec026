/*
 * The jail, entered in two stages. A layer that cannot be applied ends the process, by name.
 *
 *   jail_drop_root()  first thing in main: its own uid, no capabilities, not dumpable
 *   jail_lock()       once libraries are initialised: Landlock, then seccomp
 */
#ifndef PRIVSEP_JAIL_H
#define PRIVSEP_JAIL_H

#include <sys/syscall.h>
#include <sys/types.h>

#include "privsep/base.h"

/* A system call that a role may make: always, or when (argument & mask) == value. */
struct jail_call {
	int32_t number;
	uint32_t argument;
	uint64_t mask, value;
};

/* clang-format off */
#define JAIL_ALLOW(name) { SYS_##name, 0, 0, 0 }
#define JAIL_ALLOW_IF(name, argument, value) { SYS_##name, argument, UINT32_MAX, value }
/*
 * In a profile, this takes the place of the common calls that send. The role can then name no
 * address, which even a connected UDP socket would obey, and can pass no descriptor.
 */
#define JAIL_SEND_TO_PEER_ONLY { SYS_sendto, 4, UINT64_MAX, 0 }
/* clang-format on */

/*
 * What a role may do beyond the common set in jail_calls.c, which covers memory, time, the event
 * loop and descriptors that it holds. Any other call kills the process. No child opens a file,
 * but beneath the folder of jail_lock_beneath().
 */
struct jail_profile {
	const struct jail_call *calls;
	size_t call_count;
	bool uses_tcp; /* otherwise Landlock forbids bind and connect too, where the kernel can */
};

/* If root_fd is not -1, that folder becomes the root, and the descriptor is closed. */
void jail_drop_root(uid_t uid, int root_fd);
/* The same, for a process that keeps its uid and its folder. */
void jail_drop_capabilities(void);
void jail_lock(const struct jail_profile *profile);
/* The same, but with these Landlock rights beneath the folder, unless that is negative. */
void jail_lock_beneath(const struct jail_profile *profile, int folder, uint64_t rights);
/* Seccomp alone. Landlock would forbid mount(2), and a look at another process's root. */
void jail_lock_calls(const struct jail_profile *profile);

#endif
