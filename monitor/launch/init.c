/*
 * The pod's PID 1 while it is root. The relays and the shim are loaded while the host's libraries
 * are in reach. Only then does a child build the pod's root, into which pivot_root(2) moves them.
 */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "monitor/launch/launch.h"

#define LOAD_MS 120000 /* an emulated guest on a busy host takes over 20 s */

static int user_fd;

/* By descriptor, since the pod's users may have no right to the folders above it. */
static _Noreturn void
execute(char *name, enum user user)
{
	char path[PATH_MAX] = "";

	REQUIRE(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0, "read /proc/self/exe");
	*strrchr(path, '/') = '\0';
	const int program = openat(open(path, O_PATH | O_CLOEXEC), name, O_PATH | O_CLOEXEC);
	REQUIRE(program >= 0, "open %s/%s", path, name);
	user_become(user_fd, LAUNCH_USER + user);
	fexecve(program, (char *[]){ name, NULL }, (char *[]){ NULL });
	log_fatal("cannot run %s, which needs mode 755: %s", name, strerror(errno));
}

static _Noreturn void
execute_relay(const struct spec *spec, enum user user, int channel_fd)
{
	static char name[] = "nova-relay";

	/* The folder is the root of a detached mount, so ".." leads nowhere. */
	REQUIRE(fchdir(tree_copy_readonly(spec->folder)) == 0 &&
	        dup2(channel_fd, LAUNCH_FD) == LAUNCH_FD,
	    "prepare nova-relay");
	execute(name, user);
}

/* One serves the app. Another, with a uid of its own, holds the ports published on the host. */
static void
start_relay(const struct spec *spec, enum user user, struct channel *shim)
{
	struct channel relay;
	struct message message;
	int pair[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0, "make a channel");
	const pid_t process = fork();
	REQUIRE(process >= 0, "start nova-relay");
	if (process == 0)
		execute_relay(spec, user, pair[1]);
	close(pair[1]);
	channel_init(&relay, pair[0]);
	for (uint32_t i = 0; i < spec->listener_count; i++) {
		const struct listener *listener = &spec->listeners[i];

		if ((listener->kind == LISTENER_PUBLISH) != (user == USER_PUBLISHER))
			continue;
		message_start(&message, LAUNCH_LISTENER);
		message_put_number(&message, listener->kind);
		message_put_string(&message, listener->host);
		message_put_address(&message, &listener->address);
		message_put_number(&message, listener->port);
		message_put_fd(&message, listener->fd);
		errno = -channel_send(&relay, &message);
		REQUIRE(errno == 0, "start nova-relay");
		if (listener->fd >= 0)
			close(listener->fd);
	}
	message_start(&message, LAUNCH_START);
	message_put_address(&message, &spec->address);
	errno = -channel_call(&relay, &message, LOAD_MS);
	REQUIRE(errno == 0, "start nova-relay");
	message_free(&message);

	message_start(&message, LAUNCH_RELAY);
	message_put_number(&message, (uint64_t)process);
	message_put_fd(&message, relay.fd);
	errno = -channel_send(shim, &message);
	REQUIRE(errno == 0, "start nova-relay");
	channel_close(&relay);
}

static bool
has_listener(const struct spec *spec, enum listener_kind kind)
{
	for (uint32_t i = 0; i < spec->listener_count; i++) {
		if (spec->listeners[i].kind == kind)
			return true;
	}
	return false;
}

/* The shim dials it itself, since the relay is not trusted with answers. */
static void
introduce_supervisor(const struct spec *spec, struct channel *shim)
{
	const bool in_guest = has_listener(spec, LISTENER_VSOCK);
	const int folder = in_guest ? -1 : tree_copy_readonly(spec->folder);
	struct message message;

	message_start(&message, LAUNCH_SUPERVISOR);
	message_put_number(&message, in_guest);
	message_put_fd(&message, folder);
	errno = -channel_send(shim, &message);
	REQUIRE(errno == 0, "prepare nova-shim");
	if (folder >= 0)
		close(folder);
}

static void
make_namespaces(const struct spec *spec, uid_t uid)
{
	char map[64];

	REQUIRE(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWCGROUP) == 0,
	    "create the pod's namespaces");
	REQUIRE(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	        mount("proc", "/proc", "proc", 0, NULL) == 0 && chdir("/") == 0,
	    "separate the pod's mounts");
	REQUIRE(sethostname(spec->hostname, strlen(spec->hostname)) == 0, "set the hostname");
	snprintf(map, sizeof(map), "%d %u %d\n", LAUNCH_USER, uid, USER_COUNT);
	user_fd = user_namespace(map, map);
}

static _Noreturn void
build_root(const struct spec *spec, uid_t uid, struct channel *shim)
{
	struct message message;

	errno = -channel_wait(shim, &message, LOAD_MS);
	REQUIRE(errno == 0, "start nova-shim");
	message_free(&message);
	root_build(spec, uid);
	message_start(&message, LAUNCH_BUILT);
	message_put_number(&message, (uint64_t)getpid());
	message_put_string(&message, spec->capture_fault);
	_exit(channel_send(shim, &message) == 0 ? 0 : 1);
}

void
init_run(uid_t uid, const char *cgroup)
{
	static char name[] = "nova-shim";
	static struct spec spec;
	struct channel holder, shim;
	struct rlimit files;
	int pair[2];

	/* The relay gets all the descriptors that the caller could have; the app, what it had. */
	REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0 &&
	        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) == 0 &&
	        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0,
	    "set limits");
	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 &&
	        pair[0] == LAUNCH_SHIM_FD,
	    "make a channel");
	channel_init(&holder, LAUNCH_FD);
	channel_init(&shim, pair[1]);
	spec_receive(&holder, &shim, &spec);
	make_namespaces(&spec, uid);
	network_build(&spec);
	if (cgroup != NULL)
		cgroup_introduce(cgroup, &shim);
	if (has_listener(&spec, LISTENER_INBOUND) || has_listener(&spec, LISTENER_VSOCK)) {
		start_relay(&spec, USER_RELAY, &shim);
		introduce_supervisor(&spec, &shim);
	}
	if (has_listener(&spec, LISTENER_PUBLISH))
		start_relay(&spec, USER_PUBLISHER, &shim);

	const pid_t builder = fork();
	REQUIRE(builder >= 0, "build the pod's root");
	if (builder == 0)
		build_root(&spec, uid, &shim);
	REQUIRE(fcntl(LAUNCH_SHIM_FD, F_SETFD, 0) == 0 && setrlimit(RLIMIT_NOFILE, &files) == 0,
	    "prepare nova-shim");
	execute(name, USER_APP);
}
