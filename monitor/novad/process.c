#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "monitor/novad/novad.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define BACKOFF_FIRST_MS 50
#define BACKOFF_MOST_MS 5000
#define STEADY_MS 10000 /* a child that ran this long starts again from the first backoff */
#define DISMISS_MS 2000 /* for a dismissed child to finish its logs */

static const char *const roles[] = { ROLE_NAMES };

/* Who has a channel to whom, within a generation. The engine has one to the elders too. */
static const struct wire {
	enum role one, other;
	enum notice type;
} wires[] = { { ROLE_ENGINE, ROLE_KEEPER, NOTICE_PEER }, { ROLE_ENGINE, ROLE_DIALER, NOTICE_PEER },
	{ ROLE_ENGINE, ROLE_WORKER, NOTICE_PEER }, { ROLE_KEEPER, ROLE_WORKER, NOTICE_SIGNER },
	{ ROLE_KEEPER, ROLE_WORKER, NOTICE_PEER }, { ROLE_DIALER, ROLE_WORKER, NOTICE_PEER },
	{ ROLE_FETCHER, ROLE_ENGINE, NOTICE_PEER }, { ROLE_FETCHER, ROLE_KEEPER, NOTICE_PEER },
	{ ROLE_FETCHER, ROLE_DIALER, NOTICE_PEER }, { ROLE_FETCHER, ROLE_WORKER, NOTICE_PEER },
	{ ROLE_ENGINE, ROLE_SYSCALLS, NOTICE_PEER }, { ROLE_OBSERVER, ROLE_WORKER, NOTICE_PEER },
	{ ROLE_OBSERVER, ROLE_ENGINE, NOTICE_PEER }, { ROLE_OBSERVER, ROLE_DIALER, NOTICE_PEER },
	{ ROLE_OBSERVER, ROLE_KEEPER, NOTICE_SIGNER }, { ROLE_LIAISON, ROLE_KEEPER, NOTICE_SIGNER },
	{ ROLE_LIAISON, ROLE_KEEPER, NOTICE_PEER }, { ROLE_LIAISON, ROLE_ENGINE, NOTICE_PEER },
	{ ROLE_LIAISON, ROLE_DIALER, NOTICE_PEER },
	/* Between generations. */
	{ ROLE_DIALER, ROLE_DIALER, NOTICE_SIBLING },
	{ ROLE_OBSERVER, ROLE_OBSERVER, NOTICE_SIBLING } };

static void
name(struct process *process)
{
	snprintf(process->name, sizeof(process->name), process->index == 0 ? "%s%s" : "%s%s %u",
	    process_is_elder(process) ? "old " : "", roles[process->role], process->index);
}

void
process_init(void)
{
	for (uint32_t i = 0; i < COUNT(monitor.processes); i++) {
		struct process *process = &monitor.processes[i];

		process->role = i < ROLE_WORKER ? (enum role)i : ROLE_WORKER;
		if (i == ROLE_READER)
			process->role = ROLE_SYSCALLS;
		if (i == PROCESS_OBSERVER || i == PROCESS_LIAISON)
			process->role = i == PROCESS_OBSERVER ? ROLE_OBSERVER : ROLE_LIAISON;
		process->index = process->role == ROLE_WORKER ? i - ROLE_WORKER + 1 : 0;
		name(process);
		channel_init(&process->requests, -1);
		channel_init(&process->notices, -1);
	}
}

static int
open_reports(uid_t owner)
{
	mkdirat(monitor.state_dir, REPORTS_FOLDER, 0700);
	const int fd = openat(monitor.state_dir, REPORTS_FOLDER, O_DIRECTORY | O_NOFOLLOW);
	if (fd < 0 || fchown(fd, owner, 0) != 0)
		log_fatal("cannot make %s/reports: %s", monitor.bounds.state_dir, strerror(errno));
	return fd;
}

static _Noreturn void
become(const struct process *process, int requests, int notices)
{
	const uid_t place = (uid_t)(process - monitor.processes);
	const uid_t spare = OBSERVER_SPARE_UID + PROCESS_OBSERVER - place;
	const uid_t own =
	    place < monitor.bounds.uid_count ? monitor.bounds.uid_first + place : spare;
	const bool observes = process->role == ROLE_OBSERVER;
	int fds[] = { requests, notices, observes ? open_reports(own) : monitor.pods_dir };
	char uid[16], index[16];

	snprintf(uid, sizeof(uid), "%u", own);
	snprintf(index, sizeof(index), "%u", process->index);
	spawn_become(roles[process->role], uid, index, fds,
	    observes || process->role == ROLE_DIALER ? 3 : 2);
}

static void
back_off(struct process *process, const char *cause)
{
	const uint64_t now = clock_ms();

	if (monitor.phase < PHASE_RUNNING) {
		log_info("cannot start: %s %s", process->name, cause);
		monitor_finish(1);
		return;
	}
	if (process->backoff == 0 || now - process->born >= STEADY_MS)
		process->backoff = BACKOFF_FIRST_MS;
	else if ((process->backoff *= 2) > BACKOFF_MOST_MS)
		process->backoff = BACKOFF_MOST_MS;
	process->due = now + process->backoff;
	log_warn("%s %s; restarting it in %u ms", process->name, cause, process->backoff);
}

static void
start(struct process *process)
{
	int requests[2] = { -1, -1 }, notices[2] = { -1, -1 };
	pid_t pid = -1;

	process->born = clock_ms();
	process->generation = monitor.generation;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, requests) == 0 &&
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, notices) == 0)
		pid = fork();
	if (pid == 0)
		become(process, requests[1], notices[1]);
	if (pid < 0)
		log_warn("cannot fork: %s", strerror(errno));
	close(requests[1]);
	close(notices[1]);
	channel_init(&process->requests, requests[0]);
	channel_init(&process->notices, notices[0]);
	if (pid < 0) {
		channel_close(&process->requests);
		channel_close(&process->notices);
		back_off(process, "could not be started");
		return;
	}
	process->pid = pid;
	log_debug("started %s as pid %d", process->name, pid);
	if (process->role == ROLE_ENGINE)
		pods_doubt();
}

void
process_want(struct process *process)
{
	if (!process->wanted && process->pid == 0)
		process->due = clock_ms();
	process->wanted = true;
}

void
process_want_worker(uint32_t index)
{
	if (index != WORKERS_SHARED)
		process_want(&monitor.processes[ROLE_WORKER + index - 1]);
}

void
process_dismiss(struct process *process)
{
	if (process->wanted)
		process->due = process->pid != 0 ? clock_ms() + DISMISS_MS : 0;
	process->wanted = process->started = false;
	process->backoff = 0;
	channel_close(&process->notices);
}

void
process_tend(struct process *process, uint64_t now)
{
	if (process->due == 0 || process->due > now)
		return;
	process->due = 0;
	if (process->pid == 0) {
		start(process);
	} else if (process->started) {
		log_info("%s has had its time to drain; stopping it", process->name);
		process_dismiss(process);
	} else {
		log_warn("%s did not exit when told to; killing it", process->name);
		kill(process->pid, SIGKILL);
	}
}

static void
report_deaths(void)
{
	struct message notice;

	message_start(&notice, NOTICE_RESTARTS);
	for (size_t role = ROLE_ENGINE; role < ROLE_COUNT; role++)
		message_put_number(&notice, monitor.deaths[role]);
	message_put_number(&notice, monitor.generation - 1);
	process_send(&monitor.processes[ROLE_ENGINE], &notice, -1);
}

void
process_prune_elders(void)
{
	PROCESSES_FOREACH (each) {
		bool needed = !process_is_elder(each) || !each->started;

		for (size_t i = PROCESSES_MAX; i < COUNT(monitor.processes) && !needed; i++)
			needed = monitor.processes[i].role == ROLE_WORKER &&
			    monitor.processes[i].pid != 0 &&
			    monitor.processes[i].generation == each->generation;
		if (!needed)
			process_dismiss(each);
	}
}

static void
bury(struct process *process, int status)
{
	const bool dismissed = process->due != 0;
	char cause[96];

	if (WIFEXITED(status))
		snprintf(cause, sizeof(cause), "exited with status %d", WEXITSTATUS(status));
	else
		snprintf(cause, sizeof(cause), "was killed by signal %d (%s)", WTERMSIG(status),
		    strsignal(WTERMSIG(status)));
	process->pid = 0;
	process->wanted &= !process_is_elder(process);
	/* A dedicated worker may be wanted for a new pod before it has finished with the last. */
	process->due = process->wanted ? clock_ms() : 0;
	process->started = false;
	channel_close(&process->requests);
	channel_close(&process->notices);
	if (process_is_elder(process) && status != 0)
		log_warn("%s %s", process->name, cause);
	process_prune_elders();
	if (dismissed || !process->wanted)
		return;
	/* Without the engine, nobody ends a drain. */
	if (monitor.phase == PHASE_DRAINING && process->role == ROLE_ENGINE) {
		monitor_finish(0);
		return;
	}
	monitor.deaths[process->role]++;
	back_off(process, cause);
	report_deaths();
}

void
process_reap(void)
{
	pid_t pid;
	int status;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		upgrade_reap(pid, status);
		PROCESSES_FOREACH (each) {
			if (each->pid == pid)
				bury(each, status);
		}
	}
}

/* The list ends with an entry that has no pid. */
void
process_hand_over(void)
{
	PROCESSES_FOREACH (each) {
		if (handover.writing ? each->pid == 0 : !process_is_elder(each))
			continue;
		/* It would miss notices that are queued, or that come when it has started. */
		if (handover.writing && (each->notices.queued > 0 || !each->started))
			process_dismiss(each);
		handover_bytes(each, HANDOVER_PROCESS_SIZE);
		if (each->pid == 0)
			return;
		HANDOVER(each->requests.fd);
		HANDOVER(each->notices.fd);
		handover_keep(each->requests.fd);
		handover_keep(each->notices.fd);
		name(each);
		if (!handover.writing)
			process_tell(each, NOTICE_SUPERSEDED, -1);
	}
	handover_bytes(&(struct process){ 0 }, HANDOVER_PROCESS_SIZE);
}

void
process_send(struct process *process, struct message *notice, int fd)
{
	if (!process->started) {
		message_free(notice);
		return;
	}
	message_put_fd(notice, fd);
	const int error = channel_send(&process->notices, notice);
	/* A child that has missed a notice can only catch up by starting again. */
	if (error != 0) {
		log_debug("cannot notify %s: %s", process->name, strerror(-error));
		process->started = false;
		kill(process->pid, SIGKILL);
	}
}

void
process_tell(struct process *process, enum notice type, int fd)
{
	struct message notice;

	message_start(&notice, type);
	process_send(process, &notice, fd);
}

static void
connect_pair(struct process *one, struct process *other, enum notice type)
{
	struct process *const ends[] = { one, other };
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
		log_warn("cannot connect %s to %s: %s", one->name, other->name, strerror(errno));
		kill(one->pid, SIGKILL);
		return;
	}
	for (size_t i = 0; i < 2; i++) {
		struct message notice;
		const bool of_elder = ends[i]->role == ROLE_ENGINE && process_is_elder(ends[1 - i]);

		message_start(&notice, of_elder ? NOTICE_ELDER : type);
		message_put_number(&notice, ends[1 - i]->role);
		message_put_number(&notice, ends[1 - i]->index);
		process_send(ends[i], &notice, fds[i]);
		close(fds[i]);
	}
}

static void
equip_engine(struct process *engine)
{
	struct message notice;

	pods_sweep();
	message_start(&notice, NOTICE_CONTROL);
	message_put_number(&notice, monitor.bounds.control_gid);
	process_send(engine, &notice, monitor.control);
	if (monitor.metrics >= 0)
		process_tell(engine, NOTICE_METRICS, monitor.metrics);
	report_deaths();
	if (monitor.reload_wanted)
		process_tell(engine, NOTICE_RELOAD, -1);
	monitor.reload_wanted = false;
	if (monitor.phase == PHASE_DRAINING)
		process_tell(engine, NOTICE_STOP, -1);
}

void
process_equip(struct process *process)
{
	if (process->role == ROLE_WORKER || process->role == ROLE_SYSCALLS)
		process_tell(process, NOTICE_AUDIT_LOG, monitor.audit_log);
	PROCESSES_FOREACH (peer) {
		const bool kin = peer->generation == process->generation;

		for (const struct wire *wire = wires; wire < wires + COUNT(wires); wire++) {
			if (peer->started &&
			    (process->role == ROLE_ENGINE ||
			        kin != (wire->type == NOTICE_SIBLING)) &&
			    ((wire->one == process->role && wire->other == peer->role) ||
			        (wire->one == peer->role && wire->other == process->role)))
				connect_pair(process, peer, wire->type);
		}
	}
	if (process->role == ROLE_ENGINE)
		equip_engine(process);
	pods_equip(process);
}
