/*
 * What root does for hostile children. Each line of input is a request: a role, a type and fields
 * as in fields.h, where "fd" adds a descriptor. fuzz.mk leads the calls that would change the
 * machine to stand-ins here, which hold them to the bounds.
 */
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "monitor/novad/novad.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

#define REQUESTS_MAX 16
#define DESCRIPTORS_SEEN 64
#define NO_PROCESS INT_MAX

struct monitor monitor;

static int nothing; /* /dev/null, which stands for every file, folder and socket */
static enum role asker;
static bool killed;

static bool
stays_beneath(const char *path)
{
	for (struct slice rest = slice_of(path); rest.length > 0;) {
		const struct slice name = fields_cut(&rest, '/');

		if (name.length == 0 || slice_equal(name, SLICE("..")))
			return false;
	}
	return true;
}

static void
check_name(int folder, const char *path)
{
	REQUIRE(stays_beneath(path) && asker != ROLE_WORKER && asker != ROLE_FETCHER);
	if (folder == monitor.state_dir) {
		const bool has_key =
		    strncmp(path, "authority", 9) == 0 || strncmp(path, "node", 4) == 0;

		REQUIRE(asker == ROLE_KEEPER || (asker == ROLE_ENGINE && !has_key));
	}
}

/* The system. */

int
fake_kill(pid_t pid, int signal)
{
	REQUIRE(pid == NO_PROCESS);
	killed = true;
	return 0;
}

pid_t
fake_fork(void)
{
	REQUIRE(asker != ROLE_WORKER && asker != ROLE_FETCHER && asker != ROLE_LIAISON);
	errno = EAGAIN;
	return -1;
}

int
fake_open(const char *path, int flags, ...)
{
	REQUIRE(strcmp(path, monitor.bounds.secrets_dir) == 0);
	return dup(nothing);
}

long
fake_syscall(long number, ...)
{
	va_list arguments;

	REQUIRE(number == SYS_openat2);
	va_start(arguments, number);
	(void)va_arg(arguments, int);
	const char *secret = va_arg(arguments, const char *);

	va_end(arguments);
	REQUIRE(stays_beneath(secret));
	REQUIRE(asker == ROLE_KEEPER || (asker == ROLE_DIALER && strchr(secret, '/') == NULL));
	return dup(nothing);
}

int
fake_openat(int folder, const char *path, int flags, ...)
{
	check_name(folder, path);
	return dup(nothing);
}

int
fake_mkdirat(int folder, const char *path, mode_t mode)
{
	check_name(folder, path);
	return 0;
}

int
fake_unlinkat(int folder, const char *path, int flags)
{
	check_name(folder, path);
	return 0;
}

int
fake_renameat(int from_folder, const char *from, int to_folder, const char *to)
{
	check_name(from_folder, from);
	check_name(to_folder, to);
	return 0;
}

/* The rest of the monitor. */

int
sockets_listen_tcp(uint32_t vni, const struct address *address, uint16_t port)
{
	const struct bounds *bounds = &monitor.bounds;

	REQUIRE(asker == ROLE_ENGINE && port != 0 && address_is_ipv4(address));
	REQUIRE(vni == 0 ? prefix_contains(&bounds->subnet, address)
	                 : vni >= bounds->vpc.vni_start && vni <= bounds->vpc.vni_end);
	return port < 1024 ? dup(nothing) : -EADDRINUSE;
}

int
sockets_listen_unix(int folder, const char *name, int type, mode_t mode, gid_t group)
{
	check_name(folder, name);
	return dup(nothing);
}

int
sockets_listen_vsock(uint32_t port)
{
	REQUIRE(asker == ROLE_ENGINE || asker == ROLE_SYSCALLS || asker == ROLE_OBSERVER);
	return dup(nothing);
}

void
process_want_worker(uint32_t index)
{
	REQUIRE(index == WORKERS_SHARED ||
	    (index > monitor.bounds.workers && index + ROLE_WORKER <= monitor.bounds.uid_count));
}

void
process_want(struct process *process)
{
	REQUIRE(asker == ROLE_ENGINE);
}

void
process_dismiss(struct process *process)
{
	REQUIRE(asker == ROLE_ENGINE);
}

void
monitor_finish(int status)
{
	REQUIRE(asker == ROLE_ENGINE);
}

void
upgrade_finish(void)
{
	REQUIRE(asker == ROLE_ENGINE);
}

int
upgrade_handle_request(struct process *from, struct message *request)
{
	REQUIRE(asker == ROLE_ENGINE);
	return -EBUSY;
}

void
process_equip(struct process *process)
{
	pods_equip(process);
}

void
process_send(struct process *process, struct message *notice, int fd)
{
	message_free(notice);
}

void
process_tell(struct process *process, enum notice type, int fd)
{
}

void
monitor_notify(const char *state)
{
}

void
spawn_become(const char *name, char *first, char *second, int *fds, int count)
{
	abort();
}

static void
start(void)
{
	nothing = open("/dev/null", O_RDONLY);
	monitor.state_dir = dup(nothing);
	monitor.pods_dir = dup(nothing);
	monitor.first_config = dup(nothing);
	monitor.bounds = (struct bounds){ .secrets_dir = "/nonexistent",
		.workers = 2,
		.uid_count = 16,
		.vpc = { .vni_start = 100, .vni_end = 199 } };
	REQUIRE(prefix_parse(SLICE("10.0.0.0/24"), &monitor.bounds.subnet) == 0);
}

/* A child gets an answer, or is killed. */
static void
ask(struct slice line)
{
	struct channel child;
	struct message message;
	int pair[2];

	asker = ROLE_ENGINE + fields_cut_number(&line) % (ROLE_COUNT - ROLE_ENGINE);
	struct process *process = &monitor.processes[asker];

	message_start(&message, (uint32_t)fields_cut_number(&line));
	while (line.length > 0) {
		const struct slice word = fields_cut(&line, ' ');

		if (slice_equal(word, SLICE("fd")))
			message_put_fd(&message, nothing);
		else
			fields_put_word(&message, word);
	}
	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair) == 0);
	channel_init(&child, pair[0]);
	channel_init(&process->requests, pair[1]);
	killed = false;
	if (channel_send(&child, &message) == 0) {
		requests_serve(process);
		REQUIRE(channel_receive(&child, &message) == 0 ? message.type == REQUEST_REPLY
		                                               : killed);
		message_free(&message);
	}
	channel_close(&child);
	channel_close(&process->requests);
}

static size_t
count_descriptors(void)
{
	size_t count = 0;

	for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice rest = { (const char *)data, size };

	if (monitor.bounds.workers == 0)
		start();
	const size_t before = count_descriptors();

	monitor.kept = monitor.vsock = -1;
	monitor.phase = (enum phase)(size % PHASE_EXITING);
	for (enum role role = ROLE_ENGINE; role < ROLE_COUNT; role++)
		monitor.processes[role] = (struct process){
			.pid = NO_PROCESS, .role = role, .index = role == ROLE_WORKER
		};
	for (size_t i = 0; i < REQUESTS_MAX && rest.length > 0; i++)
		ask(fields_cut(&rest, '\n'));
	asker = ROLE_ENGINE;
	pods_doubt();
	pods_release_doubted();
	close(monitor.kept);
	close(monitor.vsock);
	REQUIRE(count_descriptors() == before);
	return 0;
}
