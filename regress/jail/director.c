/* Stands in for nova-director-controller, and logs what the children's common jail lets it do. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/director/child/child.h"
#include "privsep/log.h"

static const char *const actions[] = { "read-seal", "read-token", "write-root", "chmod", "unlink",
	"socket", "exec", "signal", "query" };

static const char *
in_state(const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", director.config.state_dir, name);
	return path;
}

static int64_t
act(size_t action)
{
	switch (action) {
	case 0:
		return open(in_state("seal.key"), O_RDONLY);
	case 1:
		return open(in_state("operator.token"), O_RDONLY);
	case 2:
		return open(in_state("ca.crt"), O_WRONLY);
	case 3:
		return chmod(in_state("seal.key"), 0600);
	case 4:
		return unlink(in_state("absent"));
	case 5:
		return socket(AF_UNIX, SOCK_STREAM, 0);
	case 6:
		return execl("/bin/true", "true", NULL);
	case 7:
		return kill(getpid(), 0);
	default:
		return store_now(director.store) - 1;
	}
}

int
main(int argc, char **argv)
{
	static const struct jail_call calls[] = { JAIL_ALLOW(clone), JAIL_ALLOW(set_robust_list),
		JAIL_ALLOW(wait4) };

	director_init(DIRECTOR_CONTROLLER, argc, argv);
	director_lock(calls, COUNT(calls));
	for (size_t i = 0; i < COUNT(actions); i++) {
		int status = 0;

		if (fork() == 0)
			_exit(act(i) < 0 ? errno : 0);
		wait(&status);
		log_info("probe %s %s", actions[i],
		    WIFSIGNALED(status) ? "killed"
		        : status == 0   ? "done"
		                        : strerrorname_np(WEXITSTATUS(status)));
	}
	director_run();
}
