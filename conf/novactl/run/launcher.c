/* Starts nova-launch and tells it everything about the pod. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "conf/novactl/image/image.h"
#include "conf/novactl/run/plan.h"
#include "conf/novactl/run/recording.h"
#include "conf/novactl/run/trust.h"
#include "conf/novactl/run/vm.h"
#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/pod.h"

#define START_MS 30000
#define LEASE_CHECK_MS 200
#define SOCKET_FLAGS (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define PROXY "http://127.0.0.1:3128"
/* Names only: workload addresses may lie in 127.0.0.0/8 too, and those must reach the proxy. */
#define LOOPBACK "localhost,127.0.0.1,::1"

/* An image may set these otherwise. */
static const char *const login_variables[] = {
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	("HOME=" RUN_HOME),
	"USER=nova",
	"LOGNAME=nova",
};

static const char *const fixed_variables[] = {
	("HTTP_PROXY=" PROXY),
	("HTTPS_PROXY=" PROXY),
	("http_proxy=" PROXY),
	("https_proxy=" PROXY),
	("NO_PROXY=" LOOPBACK),
	("no_proxy=" LOOPBACK),
};

void
launcher_publish(struct run_options *options)
{
	for (size_t i = 0; i < options->published_count; i++) {
		struct forward *port = &options->published[i];
		char text[ADDRESS_TEXT_SIZE];
		const int error = port_listen(port);

		if (error != 0)
			run_fail("--publish: cannot listen on %s: %s",
			    address_format_port(&port->address, port->local_port, text),
			    strerror(-error));
	}
}

/*
 * Bound by the holder of the lease, so that it cannot appear after the lease has ended and the
 * folder is being removed. The folder's own path may be too long for a socket address.
 */
int
launcher_listen(const char *folder)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	const int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	const int fd = folder_fd < 0 ? -1 : socket(AF_UNIX, SOCKET_FLAGS, 0);
	const mode_t mask = umask(0111);

	snprintf(name.sun_path, sizeof(name.sun_path), "/proc/self/fd/%d/" POD_SOCKET, folder_fd);
	if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof(name)) != 0 ||
	    listen(fd, SOMAXCONN) != 0)
		run_fail("cannot listen in %s: %s", folder, strerror(errno));
	umask(mask);
	close(folder_fd);
	return fd;
}

static void
put_environment(
    struct message *message, const struct run_options *options, const struct run_pod *pod)
{
	const char *terminal = getenv("TERM");
	struct texts variables = { 0 };
	char address[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < COUNT(login_variables); i++)
		variables_set(&variables, run_format("%s", login_variables[i]));
	for (size_t i = 0; options->image != NULL && i < options->image->variables.count; i++) {
		const char *variable = options->image->variables.items[i];

		if (variable[0] != '=' && strchr(variable, '=') != NULL)
			variables_set(&variables, run_format("%s", variable));
	}
	for (size_t i = 0; i < COUNT(fixed_variables); i++)
		variables_set(&variables, run_format("%s", fixed_variables[i]));
	for (const char *const *each = trust_variables(); *each != NULL; each++)
		variables_set(&variables, run_format("%s", *each));
	variables_set(&variables, run_format("HOSTNAME=%s", pod->name));
	variables_set(
	    &variables, run_format("NOVA_WORKLOAD_IP=%s", address_format(&pod->address, address)));
	if (stdio_has_terminal())
		variables_set(
		    &variables, run_format("TERM=%s", terminal != NULL ? terminal : "xterm"));
	for (size_t i = 0; i < pod->variables.count; i++)
		variables_set(&variables, run_format("%s", pod->variables.items[i]));
	for (size_t i = 0; i < options->variables.count; i++)
		variables_set(&variables, run_format("%s", options->variables.items[i]));
	texts_put(message, variables.items, variables.count);
	texts_free(&variables);
}

int
launcher_seal(struct message *message)
{
	const int fd = message_finish(message) == 0
	    ? file_seal("pod", buffer_slice(&message->bytes))
	    : -ENOMEM;

	if (fd < 0)
		run_fail("cannot describe the pod: %s", strerror(-fd));
	message_free(message);
	return fd;
}

/* In a file, since a command line may be larger than any message. */
static int
seal_spec(const struct run_options *options, const struct run_pod *pod)
{
	char folder[PATH_MAX];
	struct message spec;
	size_t count = 0;

	if (realpath(pod->folder, folder) == NULL)
		run_fail("cannot find the pod's folder %s: %s", pod->folder, strerror(errno));
	while (options->command[count] != NULL)
		count++;
	message_start(&spec, LAUNCH_SPEC);
	message_put_string(&spec, pod->is_vm ? LAUNCH_VMM_POD : folder);
	message_put_string(&spec, pod->name);
	message_put_address(&spec, &pod->address);
	message_put_string(&spec, options->workdir);
	texts_put(&spec, options->command, count);
	put_environment(&spec, options, pod);
	if (pod->is_vm)
		vm_put_steps(&spec);
	else
		layout_put(&spec, options, pod);
	return launcher_seal(&spec);
}

char *
launcher_helper(const char *name)
{
	char self[PATH_MAX];

	if (realpath("/proc/self/exe", self) == NULL)
		run_fail("cannot find this program: /proc/self/exe: %s", strerror(errno));
	*strrchr(self, '/') = '\0';
	return run_format("%s/../libexec/nova/%s", self, name);
}

/* With no environment, no terminal and every signal at its default. */
pid_t
launcher_spawn(int channel_fd, int log, const char *cgroup)
{
	char *arguments[] = { launcher_helper("nova-launch"),
		cgroup != NULL ? run_format("%s", cgroup) : NULL, NULL };
	char *nothing = NULL;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	pid_t process;

	sigfillset(&signals);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
	posix_spawn_file_actions_adddup2(&actions, channel_fd, LAUNCH_FD);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	const int error =
	    posix_spawn(&process, arguments[0], &actions, &attributes, arguments, &nothing);
	if (error != 0)
		run_fail("cannot run %s: %s", arguments[0], strerror(error));
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	free(arguments[0]);
	free(arguments[1]);
	return process;
}

void
launcher_send(struct channel *channel, struct message *message, int fd)
{
	message_put_fd(message, fd);
	const int error = channel_send(channel, message);
	if (error != 0 && error != -EPIPE && error != -ECONNRESET)
		run_fail("cannot describe the pod: %s", strerror(-error));
	if (fd >= 0)
		close(fd);
}

static void
send_listener(
    struct channel *channel, enum listener_kind kind, const struct dependency *place, int fd)
{
	struct message message;

	message_start(&message, LAUNCH_LISTENER);
	message_put_number(&message, kind);
	message_put_string(&message, place->host);
	message_put_address(&message, &place->address);
	message_put_number(&message, place->port);
	launcher_send(channel, &message, fd);
}

static void
send_listeners(
    struct channel *channel, const struct run_options *options, const struct run_pod *pod)
{
	static const struct dependency proxy = { .address = { { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
		.port = POD_PROXY_PORT };
	struct dependency inbound = { 0 };

	send_listener(channel, LISTENER_PROXY, &proxy, -1);
	if (pod->is_vm) {
		snprintf(inbound.host, sizeof(inbound.host), "%s", vm_token());
		send_listener(channel, LISTENER_VSOCK, &inbound, -1);
	} else {
		send_listener(channel, LISTENER_INBOUND, &inbound, launcher_listen(pod->folder));
	}
	for (size_t i = 0; i < pod->dependency_count; i++)
		send_listener(channel, LISTENER_DEPENDENCY, &pod->dependencies[i], -1);
	for (size_t i = 0; i < options->published_count; i++)
		send_listener(channel, LISTENER_PUBLISH,
		    &(struct dependency){ .port = options->published[i].port },
		    options->published[i].fd);
}

/* A boot is long enough for novad to restart, or for the pod to be stopped or removed. */
static int
await_ready(struct channel *channel, struct message *message, const struct run_pod *pod)
{
	const uint32_t limit_ms = pod->is_vm ? VM_START_MS : START_MS;
	const uint64_t deadline = clock_ms() + limit_ms;
	int error;

	while ((error = channel_wait(channel, message, LEASE_CHECK_MS)) == -ETIMEDOUT) {
		if (holder_is_stopped())
			return -ECANCELED;
		if (lease_advance() == LEASE_ENDED)
			run_fail("pod %s was removed from the node as it started", pod->name);
		if (clock_ms() >= deadline)
			run_fail("the sandbox did not start in %u s: does a volume hang?",
			    limit_ms / 1000);
	}
	return error;
}

pid_t
launcher_start(struct channel *channel, const struct run_options *options, struct run_pod *pod)
{
	struct message message;
	int streams[3], log, pair[2], master = -1;

	stdio_open(options, streams, &log);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		run_fail("cannot make a channel: %s", strerror(errno));
	channel_init(channel, pair[0]);
	if (pod->is_vm)
		vm_describe(channel, options, pod);
	const pid_t process = pod->is_vm
	    ? vm_start(pair[1], log, options, pod)
	    : launcher_spawn(pair[1], log, pod->unhooked ? NULL : cgroup_make(pod->folder));
	close(pair[1]);
	close(log);
	attend_send_streams(channel, streams);
	send_listeners(channel, options, pod);
	if (options->recording || pod->plan >= 0) {
		message_start(&message, options->recording ? LAUNCH_RECORD : LAUNCH_PLAN);
		launcher_send(channel, &message, options->recording ? recording_pipe() : pod->plan);
	}
	/* Last, so that the bundle of roots is put together while the launcher loads. */
	message_start(&message, LAUNCH_SPEC);
	launcher_send(channel, &message, seal_spec(options, pod));

	const int error = await_ready(channel, &message, pod);
	if (error != 0 ||
	    message_get_string(&message, pod->capture_fault, sizeof(pod->capture_fault)) != 0 ||
	    (stdio_has_terminal() && message_get_fd(&message, &master) != 0) ||
	    !plan_await(channel, pod))
		channel_close(channel);
	message_free(&message);
	stdio_start(master, channel);
	return process;
}
