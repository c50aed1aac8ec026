#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "monitor/novad/novad.h"
#include "privsep/clock.h"
#include "privsep/control.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"

#define DRAIN_MARGIN_MS 5000 /* past the drain timeout, the engine is taken to be stuck */

struct monitor monitor;

void
monitor_notify(const char *state)
{
	if (monitor.notify >= 0 && send(monitor.notify, state, strlen(state), 0) < 0)
		log_warn("cannot notify the service manager: %s", strerror(errno));
}

void
monitor_finish(int status)
{
	monitor.phase = PHASE_EXITING;
	monitor.status = status;
	monitor.stop = 0;
	unlinkat(monitor.run_dir, CONTROL_SOCKET, 0);
	PROCESSES_FOREACH (each)
		process_dismiss(each);
	pods_doubt();
	pods_release_doubted();
}

static void
stop(void)
{
	if (monitor.phase < PHASE_DRAINING)
		monitor_notify("STOPPING=1");
	if (monitor.phase == PHASE_RUNNING) {
		log_info("draining; a second signal stops at once");
		monitor.phase = PHASE_DRAINING;
		monitor.stop = clock_ms() + monitor.drain_ms + DRAIN_MARGIN_MS;
		process_tell(&monitor.processes[ROLE_ENGINE], NOTICE_STOP, -1);
	} else if (monitor.phase != PHASE_EXITING) {
		monitor_finish(0);
	}
}

static void
take_signal(void)
{
	struct process *engine = &monitor.processes[ROLE_ENGINE];
	struct signalfd_siginfo info;

	if (read(monitor.signals, &info, sizeof(info)) != sizeof(info))
		return;
	switch (info.ssi_signo) {
	case SIGCHLD:
		process_reap();
		break;
	case SIGHUP:
		monitor.reload_wanted = !engine->started;
		process_tell(engine, NOTICE_RELOAD, -1);
		break;
	case SIGUSR1:
		if (slots_open_audit_log() != 0)
			break;
		PROCESSES_FOREACH (each) {
			if (each->role == ROLE_WORKER || each->role == ROLE_SYSCALLS)
				process_tell(each, NOTICE_AUDIT_LOG, monitor.audit_log);
		}
		log_info("reopened %s", monitor.bounds.audit_log);
		break;
	case SIGUSR2:
		monitor.upgrade_wanted = true;
		break;
	default:
		stop();
	}
}

/* One turn of the loop. Returns false once the last child has gone for good. */
static bool
turn(void)
{
	static uint64_t life_due; /* when a service manager that watches is next to hear of it */
	const char *watchdog_us = getenv(WATCHDOG_ENV); /* nova-setup has checked it */
	struct pollfd entries[1 + 2 * COUNT(monitor.processes)] = { { monitor.signals, POLLIN,
	    0 } };
	struct process *owners[COUNT(entries)];
	const uint64_t now = clock_ms();
	uint64_t wake = monitor.stop != 0 ? monitor.stop : now + INT_MAX;
	nfds_t count = 1;
	bool alive = false;

	if (wake <= now) {
		log_warn("the engine did not finish draining");
		monitor_finish(0);
	}
	if (watchdog_us != NULL && life_due <= now) {
		monitor_notify(WATCHDOG_ALIVE);
		life_due = now + strtoull(watchdog_us, NULL, 10) / 1000 / 4;
	}
	wake = watchdog_us != NULL && life_due < wake ? life_due : wake;
	PROCESSES_FOREACH (each) {
		process_tend(each, now);
		alive |= each->pid != 0 || each->wanted;
		if (each->due != 0 && each->due < wake)
			wake = each->due;
		if (each->requests.fd >= 0) {
			owners[count] = each;
			entries[count++] = (struct pollfd){ each->requests.fd, POLLIN, 0 };
		}
		if (each->notices.queued > 0) {
			owners[count] = each;
			entries[count++] = (struct pollfd){ each->notices.fd, POLLOUT, 0 };
		}
	}
	if (!alive)
		return false;
	poll(entries, count, wake <= now ? 0 : (int)(wake - now < INT_MAX ? wake - now : INT_MAX));
	for (nfds_t i = 1; i < count; i++) {
		if (entries[i].revents != 0 && entries[i].events == POLLIN)
			requests_serve(owners[i]);
		else if (entries[i].revents != 0 && channel_flush(&owners[i]->notices) != 0)
			channel_close(&owners[i]->notices);
	}
	if (entries[0].revents != 0)
		take_signal();
	return true;
}

/* Whoever starts novad hands it no state: nova-setup makes that, and comes back with it. */
static _Noreturn void
become_setup(char **argv)
{
	char path[PATH_MAX + 16];

	snprintf(path, sizeof(path), "%s/nova-setup", monitor.helpers);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	if (setenv(HANDOVER_ENV_PROGRAM, (const char *)getauxval(AT_EXECFN), 1) == 0 &&
	    setenv(HANDOVER_ENV_STAMP, handover_stamp(), 1) == 0)
		execv(path, argv);
	log_fatal("cannot run %s: %s", path, strerror(errno));
}

int
main(int argc, char **argv)
{
	const char *state = getenv(HANDOVER_ENV);

	log_init("novad", false);
	spawn_find_helpers("/../libexec/nova");
	if (state == NULL)
		become_setup(argv);
	process_init();
	upgrade_take_over((int)strtol(state, NULL, 10));
	for (uint32_t i = 0; i < ROLE_WORKER + monitor.bounds.workers; i++) {
		if (i != ROLE_FETCHER)
			process_want(&monitor.processes[i]);
	}
	if (monitor.bounds.director_ca[0] != '\0')
		process_want(&monitor.processes[PROCESS_LIAISON]);
	while (turn())
		upgrade_tend(argv);
	return monitor.status;
}
