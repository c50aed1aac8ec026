#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <seccomp.h>

#include "privsep/jail.h"
#include "privsep/log.h"

static const struct jail_call common_calls[] = {
	/* Memory, none of it executable. */
	JAIL_ALLOW(brk), { SYS_mmap, 2, PROT_EXEC, 0 }, { SYS_mprotect, 2, PROT_EXEC, 0 },
	JAIL_ALLOW(mremap), JAIL_ALLOW(munmap), JAIL_ALLOW(madvise),
	/* Descriptors that it was given. Without F_SETFL, an append-only log stays so. */
	JAIL_ALLOW(read), JAIL_ALLOW(pread64), JAIL_ALLOW(write), JAIL_ALLOW(writev),
	JAIL_ALLOW(recvfrom), JAIL_ALLOW(recvmsg), JAIL_ALLOW(close),
	JAIL_ALLOW_IF(fcntl, 1, F_DUPFD_CLOEXEC), JAIL_ALLOW_IF(fcntl, 1, F_GET_SEALS),
	/* Waiting. */
	JAIL_ALLOW(epoll_ctl), JAIL_ALLOW(epoll_pwait), JAIL_ALLOW(ppoll),
#ifdef SYS_poll
	JAIL_ALLOW(epoll_wait), JAIL_ALLOW(poll),
#endif
	JAIL_ALLOW(futex), JAIL_ALLOW(restart_syscall),
	/* Itself. */
	JAIL_ALLOW(clock_gettime), JAIL_ALLOW(gettimeofday), JAIL_ALLOW(getrandom),
	JAIL_ALLOW(getpid), JAIL_ALLOW(gettid), JAIL_ALLOW(rt_sigprocmask),
	JAIL_ALLOW(rt_sigreturn), JAIL_ALLOW(exit_group),
	JAIL_ALLOW(timer_settime), /* the watchdog's: no timer can be made from here on */
#ifdef __SANITIZE_ADDRESS__
	JAIL_ALLOW(
	    sigaltstack), /* asked before each call that does not return, and must not fail */
#endif
};

/* With this flag a send connects, and so could point a TCP socket somewhere else. */
static const struct jail_call sending_calls[] = {
	{ SYS_sendto, 3, MSG_FASTOPEN, 0 },
	{ SYS_sendmsg, 2, MSG_FASTOPEN, 0 },
};

/* Calls that fail instead of killing, because a library tries them and does without. */
static const int32_t refused_calls[] = {
	SYS_sysinfo, /* qsort(3) */
#ifdef __SANITIZE_ADDRESS__
	SYS_ioctl,
	SYS_pipe2,
	SYS_sched_yield,
#endif
};

static void
require_seccomp(int result)
{
	if (result != 0)
		log_fatal("cannot enter the jail: seccomp: %s", strerror(-result));
}

static void
allow_calls(scmp_filter_ctx filter, const struct jail_call *calls, size_t count)
{
	for (const struct jail_call *call = calls; call < calls + count; call++) {
		const struct scmp_arg_cmp test = { call->argument, SCMP_CMP_MASKED_EQ, call->mask,
			call->value };

		require_seccomp(seccomp_rule_add_array(
		    filter, SCMP_ACT_ALLOW, call->number, call->mask != 0 ? 1 : 0, &test));
	}
}

static bool
sends_to_peer_only(const struct jail_profile *profile)
{
	const struct jail_call mark = JAIL_SEND_TO_PEER_ONLY;

	for (size_t i = 0; i < profile->call_count; i++) {
		if (profile->calls[i].number == mark.number && profile->calls[i].mask == mark.mask)
			return true;
	}
	return false;
}

static bool
names(const struct jail_profile *profile, int32_t number)
{
	for (size_t i = 0; i < profile->call_count; i++) {
		if (profile->calls[i].number == number)
			return true;
	}
	return false;
}

void
jail_lock_calls(const struct jail_profile *profile)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

	require_seccomp(filter != NULL ? 0 : -ENOMEM);
	require_seccomp(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
	require_seccomp(seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1));
	allow_calls(filter, common_calls, COUNT(common_calls));
	if (!sends_to_peer_only(profile))
		allow_calls(filter, sending_calls, COUNT(sending_calls));
	allow_calls(filter, profile->calls, profile->call_count);
	/* A refusal would override a profile's leave for some arguments. */
	for (size_t i = 0; i < COUNT(refused_calls); i++) {
		if (!names(profile, refused_calls[i]))
			require_seccomp(
			    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), refused_calls[i], 0));
	}
	require_seccomp(seccomp_load(filter));
	seccomp_release(filter);
}
