#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "monitor/setup/setup.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"

struct monitor monitor;

static const char usage[] = "usage: novad [-nv] [-f FILE]\n"
                            "  -f FILE  the config (default /etc/nova/novad.yaml)\n"
                            "  -n       check the config and its policy, then exit\n"
                            "  -v       log more\n";

static bool check_only;
static const char *predecessor; /* with --succeed, the running novad's stamp */

static const char *
read_options(int argc, char **argv)
{
	static const struct option options[] = { { "help", 0, NULL, 'h' },
		{ "version", 0, NULL, 'V' }, { "succeed", required_argument, NULL, 'S' }, { 0 } };
	const char *config = "/etc/nova/novad.yaml";
	int option;

	while ((option = getopt_long(argc, argv, "f:hnv", options, NULL)) != -1 && option != '?') {
		if (option == 'h' || option == 'V')
			exit(fputs(option == 'h' ? usage : "novad " NOVA_VERSION "\n", stdout) < 0);
		config = option == 'f' ? optarg : config;
		predecessor = option == 'S' ? optarg : predecessor;
		check_only |= option == 'n' || option == 'S';
		monitor.verbose |= option == 'v';
	}
	if (option == '?' || optind != argc) {
		fputs(usage, stderr);
		exit(2);
	}
	return config;
}

/* A path is made absolute but not resolved, so that a symlink may be moved later. */
static void
make_absolute(const char *given, char path[PATH_MAX])
{
	char folder[PATH_MAX] = "";
	const bool relative = given[0] != '/';

	if (relative && getcwd(folder, sizeof(folder)) == NULL)
		log_fatal("cannot find the working folder: %s", strerror(errno));
	if (snprintf(path, PATH_MAX, "%s%s%s", folder, relative ? "/" : "",
	        given + (strncmp(given, "./", 2) == 0 ? 2 : 0)) >= PATH_MAX)
		log_fatal("the path %s is too long", given);
}

static void
find_program(void)
{
	const char *program = getenv(HANDOVER_ENV_PROGRAM), *theirs = getenv(HANDOVER_ENV_STAMP);

	if (program == NULL || theirs == NULL) {
		fputs("nova-setup is started by novad(8), not by hand\n", stderr);
		exit(2);
	}
	make_absolute(program, monitor.program);
	spawn_find_helpers("");
	if (strcmp(handover_stamp(), theirs) != 0)
		log_fatal("%s and %s/nova-setup are of different versions; install both again",
		    monitor.program, monitor.helpers);
}

static void export(const char *name, const char *value)
{
	if (value != NULL && setenv(name, value, 1) != 0)
		log_fatal("out of memory");
}

/* novad and all its children have this environment, and nothing else of the caller's. */
static void
replace_environment(void)
{
	char limit[24];
	const bool watched = getenv(WATCHDOG_ENV) != NULL;

	snprintf(limit, sizeof(limit), "%" PRIu64, watchdog_limit_ms() * 1000);
#ifdef __SANITIZE_ADDRESS__
	const char *address = getenv("ASAN_OPTIONS"), *undefined = getenv("UBSAN_OPTIONS");

	clearenv();
	export("ASAN_OPTIONS", address);
	export("UBSAN_OPTIONS", undefined);
#else
	clearenv();
#endif
	export(CHILD_ENV_CONFIG, monitor.config);
	export(WATCHDOG_ENV, watched ? limit : NULL);
}

static void
on_terminate(int number)
{
	_exit(check_only ? 1 : 0);
}

/* Takes nothing on trust from whoever started us. Other signals are left pending, for novad. */
static void
settle_in(void)
{
	struct rlimit files;
	sigset_t set;
	int fd;

	while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
		continue;
	close(fd);
	umask(022);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGALRM, SIG_DFL);
	signal(SIGINT, on_terminate);
	signal(SIGTERM, on_terminate);
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGUSR2);
	if (sigprocmask(SIG_SETMASK, &set, NULL) != 0 || chdir("/") != 0)
		log_fatal("cannot start: %s", strerror(errno));
}

/* The bounds come from the config that the node started with, as this version reads it. */
static void
check_succession(void)
{
	const char *stamp = handover_stamp();

	if (strncmp(predecessor, stamp, strcspn(stamp, "/") + 1) != 0)
		log_fatal(
		    "the running novad hands over in version %.*s, and this one in version %.*s; "
		    "restart the node instead",
		    (int)strcspn(predecessor, "/"), predecessor, (int)strcspn(stamp, "/"), stamp);
	monitor.first_config = SUCCEED_FD_CONFIG;
	child_check_programs();
	child_run(ROLE_READER);
	monitor.state_dir = open(monitor.bounds.state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (monitor.state_dir < 0)
		log_fatal("cannot open %s: %s", monitor.bounds.state_dir, strerror(errno));
	export(CHILD_ENV_CHECK, CHILD_CHECK_UPGRADE);
	child_check_files();
	bounds_seal(SUCCEED_FD_BOUNDS);
}

/* They stay blocked across every exec of novad, so none is lost. */
static int
watch_signals(void)
{
	static const int taken[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2 };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < COUNT(taken); i++)
		sigaddset(&set, taken[i]);
	sigprocmask(SIG_SETMASK, &set, NULL);
	const int fd = signalfd(-1, &set, SFD_NONBLOCK);
	if (fd < 0)
		log_fatal("cannot watch for signals: %s", strerror(errno));
	return fd;
}

static int
connect_service_manager(void)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const size_t length = path != NULL ? strlen(path) : 0;

	if (length == 0 || length > sizeof(address.sun_path))
		return -1;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	if (connect(fd, (struct sockaddr *)&address,
	        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) == 0)
		return fd;
	log_warn("cannot notify %s: %s", path, strerror(errno));
	close(fd);
	return -1;
}

static _Noreturn void
start_node(char **argv)
{
	monitor.signals = watch_signals();
	bounds_establish();
	handover_begin(-1);
	handover_exec(argv);
	_exit(1);
}

int
main(int argc, char **argv)
{
	const char *config = read_options(argc, argv);

	log_init("novad", monitor.verbose);
	find_program();
	if (geteuid() != 0 && !check_only)
		log_fatal("only root can run the node; anyone can check its files with -n");
	make_absolute(config, monitor.config);
	settle_in();
	monitor.notify = check_only ? -1 : connect_service_manager();
	replace_environment();
	monitor.first_config = monitor.state_dir = monitor.audit_log = -1;
	monitor.metrics = monitor.kept = monitor.vsock = -1;
	if (predecessor != NULL) {
		check_succession();
		return 0;
	}
	child_run(ROLE_READER);
	if (!check_only)
		start_node(argv);
	export(CHILD_ENV_CHECK, CHILD_CHECK_FILES);
	child_check_files();
	return 0;
}
