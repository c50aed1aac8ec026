/* The guards, the risk list and the core. Only libseccomp's header is used, for its numbers. */
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <seccomp.h>

#include "privsep/syscalls.h"

#define NAMESPACES \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	    CLONE_NEWPID | CLONE_NEWNET)
#define SET_ID (S_ISUID | S_ISGID)

/* clang-format off */
/* The kernel reads these arguments as 32 bits, and so must a rule that refuses. */
#define INT(argument, comparison, value) { argument, SYSCALL_##comparison, UINT32_MAX, value }
#define ANY_OF(argument, bits) { argument, SYSCALL_NE, bits, 0 }
#define DENY(name) { .number = SCMP_SYS(name), .tier = SYSCALL_DENY, .error = EPERM }
#define DENY_IF(name, error, ...) { SCMP_SYS(name), SYSCALL_DENY, error, \
	sizeof((struct syscall_condition[]){ __VA_ARGS__ }) / sizeof(struct syscall_condition), \
	{ __VA_ARGS__ } }
#define ABSENT(name) { .number = SCMP_SYS(name), .tier = SYSCALL_DENY, .error = ENOSYS }

/* Leaves Unix, IP, and netlink for ip(8) and ss(8); not AF_VSOCK, nor SCTP, MPTCP or their like. */
#define DENY_FAMILIES(name) \
	DENY_IF(name, EPERM, INT(0, NE, AF_UNIX), INT(0, NE, AF_INET), INT(0, NE, AF_INET6), \
	    INT(0, NE, AF_NETLINK)), \
	DENY_IF(name, EPROTONOSUPPORT, INT(0, EQ, AF_NETLINK), INT(2, NE, NETLINK_ROUTE), \
	    INT(2, NE, NETLINK_SOCK_DIAG)), \
	DENY_IF(name, EPROTONOSUPPORT, INT(2, GT, IPPROTO_ICMPV6))

static const struct syscall_rule guards[] = {
	DENY_IF(ioctl, EPERM, INT(1, EQ, TIOCSTI)),
	DENY_IF(ioctl, EPERM, INT(1, EQ, TIOCLINUX)),
	DENY_IF(ioctl, EPERM, INT(1, EQ, TIOCSETD)),
	DENY_FAMILIES(socket),
	DENY_FAMILIES(socketpair),
	/* The newest listener hears first, and could let a call through. */
	DENY_IF(seccomp, EPERM, ANY_OF(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)),
	/* The shim has the app's uid, and with its limits lowered it could report nothing. */
	DENY_IF(prlimit64, EPERM, INT(0, EQ, 1), ANY_OF(2, UINT64_MAX)),
	/* A ring makes sockets and files that no filter sees. */
	DENY(io_uring_setup), DENY(io_uring_enter), DENY(io_uring_register),
	/* A filter cannot see their arguments. Programs fall back when told that they are missing. */
	ABSENT(clone3), ABSENT(openat2),
};

/* In a volume the app writes as the owner, perhaps root, and the host may honour what it sets. */
static const struct syscall_rule volume_guards[] = {
	DENY_IF(chmod, EPERM, ANY_OF(1, SET_ID)),
	DENY_IF(fchmod, EPERM, ANY_OF(1, SET_ID)),
	DENY_IF(fchmodat, EPERM, ANY_OF(2, SET_ID)),
	DENY_IF(creat, EPERM, ANY_OF(1, SET_ID)),
	DENY_IF(open, EPERM, ANY_OF(2, SET_ID)),
	DENY_IF(openat, EPERM, ANY_OF(3, SET_ID)),
	DENY_IF(mknod, EPERM, ANY_OF(1, SET_ID)),
	DENY_IF(mknodat, EPERM, ANY_OF(2, SET_ID)),
	/* In a user namespace of its own it could give a file capabilities. */
	DENY_IF(clone, EPERM, ANY_OF(0, CLONE_NEWUSER)),
	DENY_IF(unshare, EPERM, ANY_OF(0, CLONE_NEWUSER)),
};

#define RISK(name, what) { SCMP_SYS(name), 0, what }
#define MOUNTS "changes mounts"
#define KEYRINGS "reaches the kernel's keyrings"
#define KERNEL "changes the running kernel"
#define MACHINE "administers the machine"
#define RING "makes calls that no filter sees"
#define HARDWARE "reaches the hardware"

static const struct risk {
	int32_t number;
	uint32_t flags; /* if not 0, it is a risk only with one of these in its first argument */
	const char *what;
} risks[] = {
	{ SCMP_SYS(clone), NAMESPACES, "makes namespaces" },
	{ SCMP_SYS(unshare), NAMESPACES | CLONE_NEWTIME, "makes namespaces" },
	RISK(clone3, "makes namespaces"), RISK(setns, "enters namespaces"),
	RISK(mount, MOUNTS), RISK(umount2, MOUNTS), RISK(pivot_root, MOUNTS), RISK(chroot, MOUNTS),
	RISK(open_tree, MOUNTS), RISK(move_mount, MOUNTS), RISK(mount_setattr, MOUNTS),
	RISK(fsopen, MOUNTS), RISK(fsconfig, MOUNTS), RISK(fsmount, MOUNTS), RISK(fspick, MOUNTS),
	RISK(open_by_handle_at, "opens files without a path"),
	RISK(fanotify_init, "watches whole file systems"),
	RISK(bpf, "loads programs into the kernel"),
	RISK(ptrace, "controls other processes"),
	RISK(perf_event_open, "measures the kernel"),
	RISK(userfaultfd, "stalls the kernel at will"),
	RISK(io_uring_setup, RING), RISK(io_uring_enter, RING), RISK(io_uring_register, RING),
	RISK(add_key, KEYRINGS), RISK(request_key, KEYRINGS), RISK(keyctl, KEYRINGS),
	RISK(init_module, KERNEL), RISK(finit_module, KERNEL), RISK(delete_module, KERNEL),
	RISK(kexec_load, KERNEL), RISK(kexec_file_load, KERNEL),
	RISK(reboot, MACHINE), RISK(swapon, MACHINE), RISK(swapoff, MACHINE), RISK(acct, MACHINE),
	RISK(quotactl, MACHINE), RISK(quotactl_fd, MACHINE), RISK(syslog, MACHINE),
	RISK(vhangup, MACHINE), RISK(settimeofday, MACHINE), RISK(clock_settime, MACHINE),
	RISK(uselib, "loads code by an obsolete route"),
	RISK(iopl, HARDWARE), RISK(ioperm, HARDWARE), RISK(modify_ldt, HARDWARE),
};

#define S(name) SCMP_SYS(name)
static const int32_t core[] = {
	S(read), S(write), S(readv), S(writev), S(pread64), S(pwrite64), S(lseek), S(close),
	S(close_range), S(dup), S(dup2), S(dup3), S(fcntl), S(fstat), S(newfstatat),
	S(poll), S(ppoll), S(select), S(pselect6), S(epoll_ctl), S(epoll_wait), S(epoll_pwait),
	S(brk), S(mmap), S(munmap), S(mremap), S(mprotect), S(madvise),
	S(rt_sigaction), S(rt_sigprocmask), S(rt_sigreturn), S(rt_sigsuspend), S(sigaltstack),
	S(restart_syscall), S(tgkill), S(wait4), S(waitid), S(exit), S(exit_group),
	S(futex), S(sched_yield), S(sched_getaffinity), S(set_robust_list), S(set_tid_address),
	S(rseq), S(arch_prctl), S(getpid), S(gettid), S(getrandom),
	/* Whether these reach the kernel at all depends on the machine's clock source. */
	S(clock_gettime), S(clock_getres), S(gettimeofday), S(time), S(getcpu),
	S(nanosleep), S(clock_nanosleep),
};
/* clang-format on */

_Static_assert(COUNT(guards) + COUNT(volume_guards) <= SYSCALL_TABLE_MAX &&
        COUNT(risks) <= SYSCALL_TABLE_MAX && COUNT(core) <= SYSCALL_TABLE_MAX,
    "each table fits");

size_t
syscall_guards(bool writes_volume, struct syscall_rule rules[SYSCALL_TABLE_MAX])
{
	memcpy(rules, guards, sizeof(guards));
	if (!writes_volume)
		return COUNT(guards);
	memcpy(rules + COUNT(guards), volume_guards, sizeof(volume_guards));
	return COUNT(guards) + COUNT(volume_guards);
}

size_t
syscall_risks(struct syscall_rule rules[SYSCALL_TABLE_MAX])
{
	for (size_t i = 0; i < COUNT(risks); i++)
		rules[i] = (struct syscall_rule){ risks[i].number, SYSCALL_DENY, EPERM,
			risks[i].flags != 0, { ANY_OF(0, risks[i].flags) } };
	return COUNT(risks);
}

size_t
syscall_core(struct syscall_rule rules[SYSCALL_TABLE_MAX])
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT(core); i++) {
		if (core[i] >= 0)
			rules[count++] =
			    (struct syscall_rule){ .number = core[i], .tier = SYSCALL_ALLOW };
	}
	return count;
}

static const struct risk *
find_risk(int32_t number)
{
	for (size_t i = 0; i < COUNT(risks); i++) {
		if (risks[i].number == number)
			return &risks[i];
	}
	return NULL;
}

const char *
syscall_rule_risk(const struct syscall_rule *rule)
{
	const struct risk *risk = find_risk(rule->number);
	uint64_t clear = 0; /* the flags that the conditions rule out */

	if (risk == NULL || (rule->tier != SYSCALL_ALLOW && rule->tier != SYSCALL_NOTIFY))
		return NULL;
	for (uint32_t i = 0; i < rule->condition_count; i++) {
		const struct syscall_condition *condition = &rule->conditions[i];

		if (condition->argument == 0 && condition->comparison == SYSCALL_EQ)
			clear |= condition->mask & ~condition->value;
	}
	return risk->flags != 0 && (risk->flags & ~clear) == 0 ? NULL : risk->what;
}

bool
syscall_is_barred(int32_t number)
{
	for (size_t i = 0; i < COUNT(guards); i++) {
		if (guards[i].number == number && guards[i].condition_count == 0)
			return true;
	}
	return number > SYSCALL_NUMBER_LAST;
}

bool
syscall_makes_namespace(uint64_t flags)
{
	return (flags & (NAMESPACES | CLONE_NEWTIME)) != 0;
}

struct syscall_rule
syscall_rule_for(const struct syscall_call *call)
{
	struct syscall_rule rule = { .number = call->number, .tier = SYSCALL_ALLOW };
	const struct risk *risk = find_risk(call->number);
	const uint32_t first = (uint32_t)call->arguments[0];

	if (risk != NULL && risk->flags != 0)
		rule.conditions[rule.condition_count++] =
		    (struct syscall_condition){ 0, SYSCALL_EQ, risk->flags & ~first, 0 };
	else if (call->number == SCMP_SYS(socket) || call->number == SCMP_SYS(socketpair))
		rule.conditions[rule.condition_count++] =
		    (struct syscall_condition){ 0, SYSCALL_EQ, UINT64_MAX, first };
	return rule;
}
