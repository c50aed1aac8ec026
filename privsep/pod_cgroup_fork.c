#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/sched.h>

#include "privsep/pod_cgroup.h"

pid_t
pod_cgroup_fork(int cgroup)
{
	struct clone_args arguments = {
		.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint32_t)cgroup
	};

	return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}
