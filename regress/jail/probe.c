/*
 * Enters a jail, tries one thing, and prints "done" or the error's name. Seccomp kills it instead.
 *
 * A jail is a role's real profile or one of three more: "root" is no jail at all, "uid" stops after
 * giving up root, and "landlock" lets file calls through seccomp so that Landlock must refuse them.
 * It works on the file "file" in the given folder, and on sockets of its own on loopback.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/dialer/jail.h"
#include "proxy/engine/jail.h"
#include "proxy/fetcher/jail.h"
#include "proxy/keeper/jail.h"
#include "proxy/liaison/jail.h"
#include "proxy/metadata/jail.h"
#include "proxy/observer/jail.h"
#include "proxy/outlet/jail.h"
#include "proxy/reader/jail.h"
#include "proxy/syscalls/jail.h"
#include "proxy/worker/jail.h"
#include "relay/vsock/jail.h"

#define PROBE_UID 61999
#define PAGE 4096
#define AT(pointer) ((intptr_t)(pointer))

static const struct jail_call file_calls[] = {
	JAIL_ALLOW(openat),
	JAIL_ALLOW(mkdirat),
	JAIL_ALLOW(unlinkat),
	JAIL_ALLOW(execve),
};
static const struct jail_profile landlock_jail = { file_calls, COUNT(file_calls), false };

static const struct jail {
	const char *name;
	bool drops_root;
	const struct jail_profile *profile;
} jails[] = {
	{ "root", false, NULL },
	{ "uid", true, NULL },
	{ "landlock", true, &landlock_jail },
	{ "reader", true, &reader_jail },
	{ "engine", true, &engine_jail },
	{ "keeper", true, &keeper_jail },
	{ "dialer", true, &dialer_jail },
	{ "fetcher", true, &fetcher_jail },
	{ "worker", true, &worker_jail },
	{ "syscalls", true, &syscalls_jail },
	{ "observer", true, &observer_jail },
	{ "liaison", true, &liaison_jail },
	{ "metadata", true, &metadata_jail },
	{ "outlet", true, &outlet_jail },
	{ "vsock", true, &vsock_jail },
};

struct action {
	const char *name;
	intptr_t number, arguments[6];
};

/* What the actions work on, all made before the jail. */
static struct {
	int folder, file, fresh, listener, flow;
	struct sockaddr_in unbound, listening;
	void *page;
} held;

static void
prepare(const char *folder)
{
	struct sockaddr *name = (struct sockaddr *)&held.listening;
	socklen_t length = sizeof(held.listening);
	const int caller = socket(AF_INET, SOCK_STREAM, 0);

	held.unbound.sin_family = AF_INET;
	held.unbound.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	held.listening = held.unbound;
	held.folder = open(folder, O_RDONLY | O_DIRECTORY);
	held.file = openat(held.folder, "file", O_RDWR | O_APPEND);
	held.fresh = socket(AF_INET, SOCK_STREAM, 0);
	held.listener = socket(AF_INET, SOCK_STREAM, 0);
	held.flow = socket(AF_INET, SOCK_DGRAM, 0);
	held.page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (held.file < 0 || held.fresh < 0 || held.page == MAP_FAILED ||
	    bind(held.listener, name, length) != 0 || listen(held.listener, 4) != 0 ||
	    getsockname(held.listener, name, &length) != 0 || connect(caller, name, length) != 0 ||
	    connect(held.flow, name, length) != 0)
		log_fatal("cannot prepare: %s", strerror(errno));
}

static struct action
find_action(const char *name, uid_t uid)
{
	static const char *const command[] = { "/bin/echo", "done", NULL };
	static struct iovec memory;
	static const struct msghdr letter = { .msg_name = &held.listening,
		.msg_namelen = sizeof(held.listening),
		.msg_iov = &memory,
		.msg_iovlen = 1 };
	const intptr_t anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
	const struct action actions[] = {
		{ "write", SYS_write, { held.file, AT("x"), 1 } },
		{ "allocate", SYS_mmap, { 0, PAGE, PROT_READ | PROT_WRITE, anonymous, -1 } },
		{ "random", SYS_getrandom, { AT(held.page), 16 } },
		{ "fsync", SYS_fsync, { held.file } },
		{ "memfd", SYS_memfd_create, { AT("probe") } },
		{ "stop-appending", SYS_fcntl, { held.file, F_SETFL, 0 } },
		{ "truncate", SYS_ftruncate, { held.file, 0 } },
		{ "open", SYS_openat, { held.folder, AT("file"), O_RDONLY } },
		{ "open-to-write", SYS_openat, { held.folder, AT("file"), O_WRONLY } },
		{ "open-folder", SYS_openat, { held.folder, AT("."), O_RDONLY | O_DIRECTORY } },
		{ "create", SYS_openat, { held.folder, AT("new"), O_WRONLY | O_CREAT, 0600 } },
		{ "mkdir", SYS_mkdirat, { held.folder, AT("new"), 0700 } },
		{ "unlink", SYS_unlinkat, { held.folder, AT("file") } },
		{ "exec", SYS_execve, { AT(command[0]), AT(command), AT(command + 2) } },
		{ "socket-inet", SYS_socket, { AF_INET, SOCK_STREAM } },
		{ "socket-inet6", SYS_socket, { AF_INET6, SOCK_STREAM } },
		{ "socket-unix", SYS_socket, { AF_UNIX, SOCK_STREAM } },
		{ "socket-netlink", SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_ROUTE } },
		{ "socket-packet", SYS_socket, { AF_PACKET, SOCK_RAW } },
		{ "socket-raw", SYS_socket, { AF_INET, SOCK_RAW, IPPROTO_ICMP } },
		{ "socketpair", SYS_socketpair, { AF_UNIX, SOCK_STREAM, 0, AT(held.page) } },
		{ "bind", SYS_bind, { held.fresh, AT(&held.unbound), sizeof(held.unbound) } },
		{ "connect", SYS_connect,
		    { held.fresh, AT(&held.listening), sizeof(held.unbound) } },
		{ "connect-by-sendto", SYS_sendto,
		    { held.fresh, AT("x"), 1, MSG_FASTOPEN, AT(&held.listening),
		        sizeof(held.listening) } },
		{ "connect-by-sendmsg", SYS_sendmsg, { held.fresh, AT(&letter), MSG_FASTOPEN } },
		{ "send", SYS_sendto, { held.flow, AT("x"), 1 } },
		{ "address-by-sendto", SYS_sendto,
		    { held.flow, AT("x"), 1, 0, AT(&held.listening), sizeof(held.listening) } },
		{ "address-by-sendmsg", SYS_sendmsg, { held.flow, AT(&letter) } },
		{ "listen", SYS_listen, { held.fresh, 1 } },
		{ "accept", SYS_accept4, { held.listener } },
		{ "fork", SYS_clone, { SIGCHLD } },
		{ "ptrace", SYS_ptrace, { PTRACE_TRACEME } },
		{ "read-process", SYS_process_vm_readv,
		    { getpid(), AT(&memory), 1, AT(&memory), 1 } },
		{ "kill", SYS_kill, { getpid(), 0 } },
		{ "setuid", SYS_setuid, { uid } },
		{ "setuid-root", SYS_setuid, { 0 } },
		{ "chroot", SYS_chroot, { AT("/") } },
		{ "unshare", SYS_unshare, { CLONE_NEWUTS } },
		{ "make-timer", SYS_timer_create, { CLOCK_MONOTONIC, 0, AT(held.page) } },
		{ "become-dumpable", SYS_prctl, { PR_SET_DUMPABLE, 1 } },
		{ "map-code", SYS_mmap, { 0, PAGE, PROT_READ | PROT_EXEC, anonymous, -1 } },
		{ "make-code", SYS_mprotect, { AT(held.page), PAGE, PROT_READ | PROT_EXEC } },
	};

	memory = (struct iovec){ held.page, 1 };
	for (size_t i = 0; i < COUNT(actions); i++) {
		if (strcmp(actions[i].name, name) == 0)
			return actions[i];
	}
	log_fatal("no action \"%s\"", name);
}

int
main(int argc, char **argv)
{
	const struct jail *jail = jails;

	log_init("probe", false);
	if (argc != 4)
		log_fatal("usage: probe JAIL ACTION FOLDER");
	while (strcmp(jail->name, argv[1]) != 0) {
		if (++jail == jails + COUNT(jails))
			log_fatal("no jail \"%s\"", argv[1]);
	}
	prepare(argv[3]);
	const struct action action = find_action(argv[2], jail->drops_root ? PROBE_UID : 0);
	const intptr_t *with = action.arguments;

	if (jail->drops_root)
		jail_drop_root(PROBE_UID, -1);
	if (jail->profile != NULL)
		jail_lock(jail->profile);
	const intptr_t result =
	    syscall(action.number, with[0], with[1], with[2], with[3], with[4], with[5]);
	if (action.number == SYS_clone && result == 0)
		_exit(0);
	const char *outcome = result == -1 ? strerrorname_np(errno) : "done";
	_exit(write(STDOUT_FILENO, outcome, strlen(outcome)) < 0);
}
