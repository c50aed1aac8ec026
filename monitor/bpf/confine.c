#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "monitor/bpf/bpf.h"
#include "privsep/jail.h"

/* It only passes on two pinned maps, and so can do without opening a file. */
static const struct jail_call for_observer[] = {
	JAIL_ALLOW_IF(bpf, 0, BPF_OBJ_GET),
	JAIL_ALLOW_IF(bpf, 0, BPF_OBJ_GET_INFO_BY_FD),
	JAIL_ALLOW(statfs),
	JAIL_ALLOW(newfstatat),
	JAIL_ALLOW(chdir),
	JAIL_ALLOW(setitimer),
#ifdef SYS_alarm
	JAIL_ALLOW(alarm),
#endif
};

/* Above all, CAP_SYS_PTRACE must not bring ptrace(2), nor CAP_NET_ADMIN a netlink socket. */
static const struct jail_call for_engine[] = {
	/* libbpf, in its several releases. */
	JAIL_ALLOW(bpf), JAIL_ALLOW(uname), JAIL_ALLOW(fcntl), JAIL_ALLOW(dup3), JAIL_ALLOW(lseek),
	JAIL_ALLOW(memfd_create), JAIL_ALLOW_IF(prlimit64, 0, 0),
	/* Pins, cgroups and pods' roots. */
	{ SYS_openat, 2, O_ACCMODE | O_TRUNC, O_RDONLY }, JAIL_ALLOW(openat2), JAIL_ALLOW(fstat),
	JAIL_ALLOW(newfstatat), JAIL_ALLOW(statx), JAIL_ALLOW(statfs), JAIL_ALLOW(faccessat),
	JAIL_ALLOW(faccessat2), JAIL_ALLOW(getdents64), JAIL_ALLOW(readlinkat), JAIL_ALLOW(chdir),
	JAIL_ALLOW(flock), JAIL_ALLOW(mkdirat), JAIL_ALLOW(symlinkat), JAIL_ALLOW(renameat),
	JAIL_ALLOW(unlinkat), JAIL_ALLOW(setitimer),
#ifdef SYS_alarm
	JAIL_ALLOW(access), JAIL_ALLOW(readlink), JAIL_ALLOW(mkdir), JAIL_ALLOW(symlink),
	JAIL_ALLOW(rename), JAIL_ALLOW(unlink), JAIL_ALLOW(rmdir), JAIL_ALLOW(alarm),
	JAIL_ALLOW(dup2),
#endif
	/* The proofs. */
	JAIL_ALLOW_IF(execveat, 4, AT_EMPTY_PATH), JAIL_ALLOW(clone3),
	JAIL_ALLOW_IF(clone, 0, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD),
	JAIL_ALLOW(set_robust_list), JAIL_ALLOW(wait4), JAIL_ALLOW_IF(kill, 1, SIGKILL),
	JAIL_ALLOW(clock_nanosleep), JAIL_ALLOW(getcpu), JAIL_ALLOW_IF(sched_getaffinity, 0, 0),
	JAIL_ALLOW_IF(sched_setaffinity, 0, 0), JAIL_ALLOW_IF(socket, 0, AF_INET), JAIL_ALLOW(bind),
	JAIL_ALLOW(getsockname),
	/* Without CAP_SYS_ADMIN these only fail. */
	JAIL_ALLOW_IF(mount, 3, MS_NOSUID | MS_NODEV | MS_NOEXEC), JAIL_ALLOW(umount2)
};

void
confine(void)
{
	static const struct jail_profile engine = { for_engine, COUNT(for_engine), false };
	static const struct jail_profile observer = { for_observer, COUNT(for_observer), false };

	jail_lock_calls(helper.caller == ROLE_ENGINE ? &engine : &observer);
}
