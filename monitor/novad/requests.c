#include <signal.h>
#include <unistd.h>

#include "monitor/novad/novad.h"
#include "privsep/log.h"

static int
handle_started(struct process *from, struct message *request)
{
	if (from->started)
		return -EBADMSG;
	/* One that was dismissed as it started has only to find its notices closed. */
	from->started = from->notices.fd >= 0;
	if (from->started)
		process_equip(from);
	return 0;
}

static int
handle_keep(struct process *from, struct message *request)
{
	uint32_t drain_ms, retire_ms;
	int fd;

	message_get_u32(request, &drain_ms);
	message_get_u32(request, &retire_ms);
	const int error = message_get_fd(request, &fd);
	if (error != 0)
		return error;
	if (message_end(request) != 0) {
		close(fd);
		return -EBADMSG;
	}
	close(monitor.kept);
	monitor.kept = fd;
	monitor.drain_ms = drain_ms;
	monitor.retire_ms = retire_ms;
	return 0;
}

static int
handle_ready(struct process *from, struct message *request)
{
	if (monitor.phase == PHASE_STARTING)
		log_info("ready");
	else if (monitor.phase == PHASE_RUNNING && monitor.upgrade == UPGRADE_OVERLAPPING)
		upgrade_finish();
	else
		return 0;
	monitor.phase = PHASE_RUNNING;
	monitor_notify("READY=1");
	return 0;
}

static int
handle_drained(struct process *from, struct message *request)
{
	if (monitor.phase != PHASE_DRAINING)
		return OUT_OF_BOUNDS;
	monitor_finish(0);
	return 0;
}

static int
handle_restart(struct process *from, struct message *request)
{
	uint32_t index;

	message_get_u32(request, &index);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (index == 0 || index > WORKERS_MAX)
		return OUT_OF_BOUNDS;
	PROCESSES_FOREACH (each) {
		if (each->started && each->index == index && each->generation == from->generation)
			kill(each->pid, SIGKILL);
	}
	return 0;
}

static int
handle_optional(struct process *from, struct message *request)
{
	const size_t place = request->type == REQUEST_FETCHER ? ROLE_FETCHER : PROCESS_OBSERVER;
	bool wanted;

	message_get_bool(request, &wanted);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (wanted)
		process_want(&monitor.processes[place]);
	else
		process_dismiss(&monitor.processes[place]);
	return 0;
}

/* All that root does for a child. A handler gives 0, a descriptor to pass, or a negative errno. */
static const struct request_handler {
	enum request type;
	uint32_t roles;
	int (*handle)(struct process *from, struct message *request);
	bool bare; /* it has no fields, which its handler need not check */
} handlers[] = {
	{ REQUEST_STARTED, FROM_ANY, handle_started, true },
	{ REQUEST_OPEN, FROM_ENGINE | FROM_KEEPER | FROM_DIALER, slots_handle, false },
	{ REQUEST_CREATE, FROM_ENGINE | FROM_KEEPER, slots_handle, false },
	{ REQUEST_COMMIT, FROM_ENGINE | FROM_KEEPER, slots_handle, false },
	{ REQUEST_POD_OPEN, FROM_ENGINE, pods_handle_open, false },
	{ REQUEST_POD_PORTS, FROM_ENGINE, pods_handle_ports, false },
	{ REQUEST_POD_LISTENER, FROM_ENGINE, pods_handle_listener, false },
	{ REQUEST_POD_CLOSE, FROM_ENGINE, pods_handle_close, false },
	{ REQUEST_KEEP, FROM_ENGINE, handle_keep, false },
	{ REQUEST_READY, FROM_ENGINE, handle_ready, true },
	{ REQUEST_DRAINED, FROM_ENGINE, handle_drained, true },
	{ REQUEST_RESTART, FROM_KEEPER | FROM_DIALER, handle_restart, false },
	{ REQUEST_FETCHER, FROM_ENGINE, handle_optional, false },
	{ REQUEST_OBSERVER, FROM_ENGINE, handle_optional, false },
	{ REQUEST_HELPER, FROM_ANY, helpers_handle_start,
	    false }, /* each kind has roles of its own */
	{ REQUEST_VSOCK, FROM_ENGINE, pods_handle_vsock, true },
	{ REQUEST_UPGRADE, FROM_ENGINE, upgrade_handle_request, true },
	{ REQUEST_SHIM_LISTENER, FROM_SYSCALLS | FROM_OBSERVER, pods_handle_shim_listener, false },
};

static int
dispatch(struct process *from, struct message *request)
{
	for (size_t i = 0; i < COUNT(handlers); i++) {
		if (handlers[i].type == request->type && (handlers[i].roles & 1U << from->role))
			return handlers[i].bare && message_end(request) != 0
			    ? -EBADMSG
			    : handlers[i].handle(from, request);
	}
	return OUT_OF_BOUNDS;
}

void
requests_serve(struct process *process)
{
	struct message message;
	int result = channel_receive(&process->requests, &message);

	if (result == -EAGAIN)
		return;
	const uint32_t type = message.type;
	/* A child takes a closed channel to mean that novad has gone, and exits. */
	if (result == 0 && monitor.phase == PHASE_EXITING) {
		message_free(&message);
		channel_close(&process->requests);
		return;
	}
	const bool closed = result == -EPIPE;
	result = result == 0 ? dispatch(process, &message) : -EBADMSG;
	message_free(&message);
	if (result != -EBADMSG && result != OUT_OF_BOUNDS) {
		message_start(&message, REQUEST_REPLY);
		message_put_number(&message, result < 0 ? (uint32_t)-result : 0);
		message_put_fd(&message, result > 0 ? result : -1);
		const int error = channel_send(&process->requests, &message);
		if (result > 0)
			close(result);
		/* Replies pile up only for a child that does not wait for them. */
		if (error == 0 && process->requests.queued == 0)
			return;
	} else if (!closed) {
		log_warn("%s made a request (type %u) that is %s", process->name, type,
		    result == -EBADMSG ? "malformed" : "out of its bounds");
	}
	kill(process->pid, SIGKILL);
	channel_close(&process->requests);
}
