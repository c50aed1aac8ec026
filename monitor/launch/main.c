/* The half of the launcher that stays outside the pod: it starts PID 1 and waits for it. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "monitor/launch/launch.h"

int
main(int argc, char **argv)
{
	const bool in_guest = argc > 1 && strcmp(argv[1], LAUNCH_IN_GUEST) == 0;
	const char *cgroup = argc > 1 && argv[argc - 1][0] == '/' ? argv[argc - 1] : NULL;
	sigset_t signals;
	bool entered;

	log_init("nova-launch", false);
	if (argc != 1 + in_guest + (cgroup != NULL) || fcntl(LAUNCH_FD, F_GETFD) < 0) {
		log_info("this program is started by \"novactl run\"; see novactl-run(8)");
		return 2;
	}
	closefrom(LAUNCH_FD + 1);
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	umask(0);

	REQUIRE(unshare(CLONE_NEWPID | CLONE_NEWIPC) == 0, "create the pod's namespaces");
	const uid_t uid = in_guest ? LAUNCH_USER : user_allocate();
	const pid_t init = cgroup_fork(cgroup, uid, &entered);
	REQUIRE(init >= 0, "start the pod");
	if (init == 0)
		init_run(uid, entered ? cgroup : NULL);
	closefrom(LAUNCH_FD);
	REQUIRE(chdir("/") == 0, "leave the working folder");
	/* PID 1's own uid, or the signal that it asks for at our death would not be allowed. */
	user_become(-1, uid);
	_exit(waitpid(init, NULL, 0) == init ? 0 : 1);
}
