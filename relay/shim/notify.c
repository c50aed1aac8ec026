/* The calls that the commands' filters hand to the shim, from notification to reply. */
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "privsep/slice.h"
#include "relay/shim/confine.h"

#define WAITING_MAX 1024
#define EVENTS_PER_TURN 16

/* It lasts as long as any process under its filter, which may be longer than its command. */
struct listener {
	LIST_ENTRY(listener) entry;
	int fd;
	pid_t starter;
	int report; /* the starter's, or -1 once that has ended */
	bool followed;
};

/* A thread of the app, stopped in a call. */
struct call {
	TAILQ_ENTRY(call) entry;
	struct listener *listener;
	uint64_t id;
	bool is_hashing;
	struct binary *binary; /* of an exec */
	struct question question;
	struct syscall_event event;
	char subject[SYSCALL_PATH_SIZE];
};

static TAILQ_HEAD(calls, call) hashing = TAILQ_HEAD_INITIALIZER(hashing),
                               others = TAILQ_HEAD_INITIALIZER(others);
static uint32_t call_count;
static LIST_HEAD(, listener) listeners;
static int epoll_fd = -1;

void
notify_start(void)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	REQUIRE(epoll_fd >= 0, "watch the app's system calls");
}

/* With its listener closed, a process fails every call that is not allowed outright. */
void
notify_adopt(int fd, pid_t process, int report)
{
	struct listener *listener = malloc(sizeof(*listener));
	struct epoll_event event = { EPOLLIN, { .ptr = listener } };

	if (listener == NULL || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
		close(fd);
		free(listener);
		return;
	}
	*listener = (struct listener){
		.fd = fd, .starter = process, .report = fcntl(report, F_DUPFD_CLOEXEC, 0)
	};
	LIST_INSERT_HEAD(&listeners, listener, entry);
}

static void
forget(struct call *call)
{
	TAILQ_REMOVE(call->is_hashing ? &hashing : &others, call, entry);
	uplink_withdraw(&call->question);
	binary_free(call->binary);
	free(call);
	call_count--;
}

/* An error of 0 lets the call go on. The thread may have died or been interrupted meanwhile. */
static void
reply(struct call *call, int error)
{
	struct seccomp_notif_resp response = { .id = call->id,
		.error = -error,
		.flags = error == 0 ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0 };

	ioctl(call->listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
	forget(call);
}

/* If not, the thread's number may be another's by now, and what was read of it means nothing. */
static bool
is_waiting(const struct call *call)
{
	return ioctl(call->listener->fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

static void
read_subject(struct call *call)
{
	struct target_name name;

	if (target_find_name(&call->event.call, 0, &name) &&
	    target_read_text((pid_t)call->event.process, name.address, call->subject) == 0 &&
	    is_waiting(call))
		call->event.subject = slice_of(call->subject);
}

static void
deny(struct call *call, enum syscall_cause cause, uint32_t error)
{
	call->event.type = SYSCALL_DENIED;
	call->event.count = 1;
	call->event.cause = cause;
	call->event.error = error;
	uplink_report(&call->event);
	if (confinement.record >= 0)
		record_denial(&call->event);
	reply(call, (int)error);
}

static void
on_answer(struct question *question, int error)
{
	struct call *call = CONTAINER_OF(question, struct call, question);

	if (error < 0) {
		deny(call, SYSCALL_BY_NO_ANSWER, ENOSYS);
		return;
	}
	/* Landlock would refuse this without a word, and does not see a memory file at all. */
	for (uint32_t i = 0; i < call->event.file_count && error == 0; i++) {
		if (!paths_allow_exec(call->event.files[i].path.data)) {
			deny(call, SYSCALL_BY_PATHS, EACCES);
			return;
		}
	}
	reply(call, error);
}

static void
set_hashing(struct call *call, bool is_hashing)
{
	TAILQ_REMOVE(call->is_hashing ? &hashing : &others, call, entry);
	call->is_hashing = is_hashing;
	TAILQ_INSERT_TAIL(is_hashing ? &hashing : &others, call, entry);
}

/* Takes the result of looking at an exec's files. */
static void
continue_exec(struct call *call, int error)
{
	const bool recording = confinement.record >= 0;

	binary_describe(call->binary, &call->event);
	set_hashing(call, error == -EAGAIN);
	if (!is_waiting(call)) {
		forget(call);
	} else if (error == -EAGAIN) {
		return;
	} else if (recording) {
		if (error == 0)
			record_exec(&call->event, call->binary);
		else if (error == -ENODATA)
			record_miss();
		reply(call, 0);
	} else if (error == -ENODATA) {
		deny(call, SYSCALL_BY_UNREADABLE, EPERM);
	} else if (error != 0) {
		/*
		 * A search of PATH is no denial. The kernel must not look again, and find a file.
		 */
		reply(call, -error);
	} else {
		uplink_ask(&call->question, &call->event);
	}
}

/* The shim's own code, between loading the filter and the exec, or its failure. */
static bool
is_starting(const struct call *call)
{
	const struct syscall_call *made = &call->event.call;
	struct listener *listener = call->listener;

	if (listener->report >= 0 && poll(&(struct pollfd){ listener->report, 0, 0 }, 1, 0) != 0) {
		close(listener->report);
		listener->report = -1;
	}
	return listener->report >= 0 && (pid_t)call->event.process == listener->starter &&
	    (made->number == SYS_close || made->number == SYS_write ||
	        made->number == SYS_exit_group ||
	        (made->number == SYS_prctl && made->arguments[0] == PR_SET_DUMPABLE));
}

/* The C library tries clone3 for each thread, and then clone, which is where it is judged. */
static bool
is_routine(const struct call *call)
{
	const struct syscall_call *made = &call->event.call;
	uint64_t flags;

	return made->number == SYS_clone3 &&
	    target_read((pid_t)call->event.process, made->arguments[0], &flags, sizeof(flags)) ==
	    sizeof(flags) &&
	    !syscall_makes_namespace(flags);
}

static void
begin_exec(struct call *call)
{
	const int error = binary_open(&call->binary, (pid_t)call->event.process, &call->event.call);

	continue_exec(call, error != 0 ? error : binary_advance(call->binary));
}

static void
begin_recorded(struct call *call)
{
	struct listener *listener = call->listener;

	record_call(&call->event.call);
	if (!syscall_is_exec(call->event.call.number)) {
		reply(call, 0);
		return;
	}
	if (!listener->followed && record_follow(listener->starter) != 0) {
		log_warn("cannot trace the app: %s; see kernel.yama.ptrace_scope", strerror(errno));
		record_miss();
		reply(call, EPERM);
		return;
	}
	listener->followed = true;
	begin_exec(call);
}

static void
begin(struct call *call)
{
	const struct verdict verdict = confine_judge(&call->event.call);

	if (is_starting(call)) {
		reply(call, 0);
		return;
	}
	read_subject(call);
	if (is_routine(call))
		reply(call, ENOSYS);
	else if (verdict.tier == SYSCALL_DENY)
		deny(call, verdict.cause, verdict.error);
	else if (call_count > WAITING_MAX)
		deny(call, SYSCALL_BY_CONGESTION, EAGAIN);
	else if (confinement.record >= 0)
		begin_recorded(call);
	else if (syscall_is_exec(call->event.call.number))
		begin_exec(call);
	else
		uplink_ask(&call->question, &call->event);
}

static void
receive(struct listener *listener)
{
	struct seccomp_notif notice = { 0 };
	struct call *call = calloc(1, sizeof(*call));

	REQUIRE(call != NULL, "watch the app's system calls");
	if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) {
		free(call);
		return;
	}
	call->listener = listener;
	call->id = notice.id;
	call->question.answered = on_answer;
	call->event.process = notice.pid;
	call->event.subject = SLICE("");
	call->event.call.number = notice.data.nr;
	memcpy(call->event.call.arguments, notice.data.args, sizeof(notice.data.args));
	TAILQ_INSERT_TAIL(&others, call, entry);
	call_count++;
	begin(call);
}

static void
forget_all(struct calls *calls, const struct listener *listener)
{
	for (struct call *call = TAILQ_FIRST(calls), *next; call != NULL; call = next) {
		next = TAILQ_NEXT(call, entry);
		if (call->listener == listener)
			forget(call);
	}
}

static void
retire(struct listener *listener)
{
	forget_all(&hashing, listener);
	forget_all(&others, listener);
	LIST_REMOVE(listener, entry);
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, listener->fd, NULL);
	close(listener->fd);
	if (listener->report >= 0)
		close(listener->report);
	free(listener);
}

struct pollfd
notify_prepare(int *wait_ms)
{
	if (!TAILQ_EMPTY(&hashing))
		*wait_ms = 0;
	return (struct pollfd){ epoll_fd, POLLIN, 0 };
}

/* One call from each listener, and one step of one hash, so that none can starve the rest. */
void
notify_advance(int ready)
{
	struct epoll_event events[EVENTS_PER_TURN];
	const int count = ready != 0 ? epoll_wait(epoll_fd, events, COUNT(events), 0) : 0;

	for (int i = 0; i < count; i++) {
		if (events[i].events & EPOLLIN)
			receive(events[i].data.ptr);
		else if (events[i].events & EPOLLHUP)
			retire(events[i].data.ptr);
	}
	struct call *call = TAILQ_FIRST(&hashing);
	if (call != NULL)
		continue_exec(call, binary_advance(call->binary));
}
