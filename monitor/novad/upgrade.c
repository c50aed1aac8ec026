/*
 * An upgrade. The installed novad is first run as a child, to check that it could take over. If so
 * the engine is retired, and novad executes it. The other children stay, as its elders: they serve
 * until its own children are ready, and then drain.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "monitor/novad/novad.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define CHECK_SECONDS 60
#define ENGINE_MS 5000 /* for the engine to answer its clients and store its table */

static pid_t checker;
static int report = -1, next_bounds = -1;

static _Noreturn void
become_checker(void)
{
	char file[] = "-f", succeed[96];
	size_t elders = 0;

	dup2(report, STDERR_FILENO);
	PROCESSES_FOREACH (each)
		elders += process_is_elder(each) && each->pid != 0;
	if (elders > ELDERS_LEFT_MAX)
		log_fatal("too many processes are still draining from earlier upgrades");
	snprintf(succeed, sizeof(succeed), "--succeed=%s", handover_stamp());
	alarm(CHECK_SECONDS);
	spawn_run(monitor.program,
	    (char *[]){ monitor.program, file, monitor.config, succeed, NULL },
	    (int[]){ monitor.first_config, next_bounds }, 2);
}

static void
end_check(bool passed)
{
	struct process *engine = &monitor.processes[ROLE_ENGINE];

	if (passed) {
		monitor.upgrade = UPGRADE_LEAVING;
		process_tell(engine, NOTICE_RETIRE, -1);
		engine->due = clock_ms() + ENGINE_MS;
		return;
	}
	log_warn("upgrade refused: %s could not take over; the node runs on", monitor.program);
	process_tell(engine, NOTICE_UPGRADE_REFUSED, report);
	close(report);
	close(next_bounds);
	monitor.upgrade = UPGRADE_NONE;
}

/* A program that merely exits with 0 has not sealed any bounds. */
void
upgrade_reap(pid_t pid, int status)
{
	if (pid != checker || monitor.upgrade != UPGRADE_CHECKING)
		return;
	end_check(
	    status == 0 && monitor.phase == PHASE_RUNNING && fcntl(next_bounds, F_GET_SEALS) > 0);
}

static void
leap(char **argv)
{
	const int bounds = monitor.sealed_bounds;

	monitor.sealed_bounds = next_bounds;
	fcntl(bounds, F_SETFD, FD_CLOEXEC);
	handover_begin(-1);
	process_hand_over();
	pods_hand_over();
	handover_exec(argv);
	unsetenv(HANDOVER_ENV);
	monitor.sealed_bounds = bounds;
	end_check(false);
}

void
upgrade_tend(char **argv)
{
	if (monitor.phase != PHASE_RUNNING)
		return;
	if (monitor.upgrade == UPGRADE_LEAVING && monitor.processes[ROLE_ENGINE].pid == 0)
		leap(argv);
	if (monitor.upgrade != UPGRADE_NONE || !monitor.upgrade_wanted)
		return;
	log_info("upgrading to %s", monitor.program);
	monitor.upgrade_wanted = false;
	monitor.upgrade = UPGRADE_CHECKING;
	report = memfd_create("nova-report", MFD_CLOEXEC);
	next_bounds = memfd_create("nova-bounds", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if ((checker = fork()) == 0)
		become_checker();
	if (checker < 0)
		end_check(false);
}

int
upgrade_handle_request(struct process *from, struct message *request)
{
	if (monitor.phase != PHASE_RUNNING || monitor.upgrade != UPGRADE_NONE)
		return -EBUSY;
	monitor.upgrade_wanted = true;
	return 0;
}

void
upgrade_take_over(int fd)
{
	handover_begin(fd);
	log_init("novad", monitor.verbose);
	if (monitor.generation++ > 0) {
		monitor.phase = PHASE_RUNNING;
		monitor.upgrade = UPGRADE_OVERLAPPING;
		monitor.reload_wanted = true;
		process_hand_over();
		pods_hand_over();
		monitor_notify("RELOADING=1");
	}
	fclose(handover.file);
	unsetenv(HANDOVER_ENV);
	if (!bounds_load(monitor.sealed_bounds, &monitor.bounds))
		log_fatal("the bounds that were handed over are of another version");
}

void
upgrade_finish(void)
{
	monitor.upgrade = UPGRADE_NONE;
	PROCESSES_FOREACH (each) {
		if (!process_is_elder(each)) {
			pods_equip(each);
		} else if (each->started && each->due == 0) {
			process_tell(each, NOTICE_RETIRE, -1);
			each->due = clock_ms() + monitor.retire_ms;
		}
	}
	process_prune_elders();
	log_info("upgraded to version " NOVA_VERSION "; the old workers are draining");
}
