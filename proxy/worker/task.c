#include "proxy/worker/task.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"
#include "proxy/child/child.h"

uint64_t task_now;

static STAILQ_HEAD(, task) queue = STAILQ_HEAD_INITIALIZER(queue);
static struct event *runner;
static bool runner_active;

static void
run_tasks(evutil_socket_t fd, short events, void *argument)
{
	struct task *task;

	/* No task reads a socket, so the queue runs dry. */
	while ((task = STAILQ_FIRST(&queue)) != NULL) {
		STAILQ_REMOVE_HEAD(&queue, entry);
		task->queued = false;
		task->run(task);
		watchdog_feed();
	}
	runner_active = false;
}

void
task_init(void)
{
	runner = event_new(child.base, -1, 0, run_tasks, NULL);
	if (runner == NULL)
		log_fatal("out of memory");
	task_update_clock();
}

void
task_schedule(struct task *task)
{
	if (task->queued)
		return;
	task->queued = true;
	STAILQ_INSERT_TAIL(&queue, task, entry);
	if (!runner_active)
		event_active(runner, 0, 0);
	runner_active = true;
}

void
task_update_clock(void)
{
	task_now = clock_ms();
}
