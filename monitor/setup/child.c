#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "monitor/helper/path.h"
#include "monitor/setup/setup.h"
#include "privsep/log.h"

static const char *const roles[] = { ROLE_NAMES };

static pid_t
must_fork(void)
{
	const pid_t pid = fork();

	if (pid < 0)
		log_fatal("cannot fork: %s", strerror(errno));
	return pid;
}

/* A child that exits with an error has explained itself. */
static void
await_success(pid_t pid, enum role role)
{
	int status = 0;

	if (waitpid(pid, &status, 0) != pid)
		log_fatal("cannot wait for the %s: %s", roles[role], strerror(errno));
	if (WIFSIGNALED(status))
		log_fatal("cannot start: %s was killed by signal %d (%s)", roles[role],
		    WTERMSIG(status), strsignal(WTERMSIG(status)));
	if (status != 0)
		_exit(1);
}

/* Before an upgrade, the bounds are drawn from the same text as at the start. */
static int
open_config(struct message *request)
{
	uint32_t slot;

	if (message_get_u32(request, &slot) == 0 && slot != SLOT_CONFIG)
		return OUT_OF_BOUNDS;
	if (message_end(request) != 0)
		return -EBADMSG;
	return path_regular(monitor.first_config >= 0 ? dup(monitor.first_config)
	                                              : open(monitor.config, PATH_READ_FLAGS),
	    false);
}

/* A checking engine leaves its ruleset if the keeper has files to check. */
static int
keep_ruleset(struct message *request)
{
	uint32_t unused;

	message_get_u32(request, &unused);
	message_get_u32(request, &unused);
	close(monitor.kept);
	message_get_fd(request, &monitor.kept);
	return message_end(request) != 0 ? -EBADMSG : 0;
}

static int
dispatch(struct process *from, struct message *request)
{
	const bool reader = from->role == ROLE_READER;

	if (request->type == REQUEST_OPEN)
		return reader ? open_config(request) : slots_handle(from, request);
	if (request->type == REQUEST_BOUNDS && reader)
		return bounds_handle(request);
	if (request->type == REQUEST_KEEP && from->role == ROLE_ENGINE)
		return keep_ruleset(request);
	if (request->type == REQUEST_HELPER && from->role == ROLE_ENGINE)
		return helpers_handle_start(from, request);
	return OUT_OF_BOUNDS;
}

static void
serve(struct process *process)
{
	struct message message;
	int result;

	while ((result = channel_wait(&process->requests, &message, -1)) != -EPIPE) {
		const uint32_t type = message.type;

		result = result == 0 ? dispatch(process, &message) : -EBADMSG;
		message_free(&message);
		if (result == -EBADMSG || result == OUT_OF_BOUNDS) {
			kill(process->pid, SIGKILL);
			log_fatal("%s made a request (type %u) that is %s", roles[process->role],
			    type, result == -EBADMSG ? "malformed" : "out of its bounds");
		}
		message_start(&message, REQUEST_REPLY);
		message_put_number(&message, result < 0 ? (uint32_t)-result : 0);
		message_put_fd(&message, result > 0 ? result : -1);
		channel_send(&process->requests, &message);
		if (result > 0)
			close(result);
	}
}

void
child_run(enum role role)
{
	const uid_t own = role == ROLE_READER ? READER_UID : monitor.bounds.uid_first + role;
	struct process process = { .role = role };
	char uid[16], index[] = "0";
	int ends[2];

	snprintf(uid, sizeof(uid), "%u", geteuid() != 0 ? geteuid() : own);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		log_fatal("cannot make a channel: %s", strerror(errno));
	if ((process.pid = must_fork()) == 0)
		spawn_become(roles[role], uid, index, (int[]){ ends[1], monitor.kept },
		    role == ROLE_KEEPER ? 2 : 1);
	close(ends[1]);
	channel_init(&process.requests, ends[0]);
	serve(&process);
	channel_close(&process.requests);
	await_success(process.pid, role);
	if (monitor.bounds.version == 0)
		log_fatal("cannot start: the reader gave no bounds");
}

void
child_check_files(void)
{
	child_run(ROLE_ENGINE);
	if (monitor.kept >= 0)
		child_run(ROLE_KEEPER);
}

void
child_check_programs(void)
{
	char version[] = "--version";

	for (enum role role = ROLE_KEEPER; role < ROLE_COUNT; role++) {
		const pid_t pid = must_fork();

		if (pid == 0)
			spawn_become(roles[role], version, NULL, NULL, 0);
		await_success(pid, role);
	}
}
