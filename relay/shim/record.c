/* A recording: each distinct call, exec and path of the app, written once to the holder's pipe. */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <seccomp.h>

#include "privsep/file.h"
#include "privsep/hash.h"
#include "privsep/slice.h"
#include "relay/shim/confine.h"

#define SEEN_MAX 65536

/* The calls that make, move or remove a name, and so need a right in its folder. */
static const int32_t naming_calls[] = { SCMP_SYS(mkdir), SCMP_SYS(mkdirat), SCMP_SYS(mknod),
	SCMP_SYS(mknodat), SCMP_SYS(rmdir), SCMP_SYS(unlink), SCMP_SYS(unlinkat), SCMP_SYS(symlink),
	SCMP_SYS(symlinkat), SCMP_SYS(link), SCMP_SYS(linkat), SCMP_SYS(rename), SCMP_SYS(renameat),
	SCMP_SYS(renameat2) };

static struct hash seen;
static uint32_t miss_count;

void
record_miss(void)
{
	miss_count += miss_count < UINT32_MAX;
}

static void
emit(const struct syscall_event *event)
{
	struct buffer frame = { 0 };

	errno = -syscall_event_put(&frame, event);
	if (errno == 0)
		errno = -file_write(confinement.record, buffer_slice(&frame));
	REQUIRE(errno == 0, "write the recording");
	buffer_free(&frame);
}

/* Two events are the same if their likenesses are. */
static void
emit_once(const struct syscall_event *event, const struct syscall_event *likeness)
{
	struct buffer key = { 0 };
	const int error = syscall_event_put(&key, likeness);
	const struct slice bytes = buffer_slice(&key);

	if (error != 0 || hash_get(&seen, bytes.data, bytes.length) == NULL) {
		if (error == 0 && seen.count < SEEN_MAX &&
		    hash_put(&seen, bytes.data, bytes.length, &seen) == 0)
			emit(event);
		else
			record_miss();
	}
	buffer_free(&key);
}

static void
emit_call_once(const struct syscall_event *event)
{
	const struct syscall_rule rule = syscall_rule_for(&event->call);

	emit_once(event,
	    &(struct syscall_event){ .type = event->type,
	        .cause = event->cause,
	        .call = { rule.number, { rule.conditions[0].mask, rule.conditions[0].value } } });
}

void
record_call(const struct syscall_call *call)
{
	emit_call_once(&(struct syscall_event){ .type = SYSCALL_SEEN_CALL, .call = *call });
}

void
record_denial(const struct syscall_event *denial)
{
	emit_call_once(denial);
}

static bool
is_mount(const char *path)
{
	struct statx status;

	return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
	    (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* Returns false for what is in no mount of the pod, such as a memory file. */
static bool
cut_to_mount(char *path)
{
	while (path[0] == '/' && !is_mount(path))
		*strrchr(path, '/') = '\0';
	return path[0] == '/';
}

/*
 * Takes the descriptor. A rule needs a path that is there when the pod starts, so in /proc and in
 * a writable mount it is the top. Devices need no rule, and a write that must fail gets none.
 */
static void
record_place(int place, uint32_t rights)
{
	char path[SYSCALL_PATH_SIZE];
	struct statvfs system;
	struct stat status;

	if (place < 0)
		return;
	const bool known = fstat(place, &status) == 0 && fstatvfs(place, &system) == 0 &&
	    target_path(place, path) == 0;
	close(place);
	if (!known) {
		record_miss();
		return;
	}
	const bool is_fixed = (system.f_flag & ST_RDONLY) != 0;
	if (S_ISCHR(status.st_mode) || paths_is_loader(path) ||
	    (is_fixed ? rights == SYSCALL_WRITE : !cut_to_mount(path)))
		return;
	const struct syscall_event event = {
		.type = SYSCALL_SEEN_PATH, .subject = slice_of(path), .rights = rights
	};
	emit_once(&event, &event);
}

static void
record_folder_of(pid_t thread, int folder, char *name)
{
	size_t length = strlen(name);

	while (length > 1 && name[length - 1] == '/')
		length--;
	while (length > 0 && name[length - 1] != '/')
		length--;
	name[length] = '\0';
	record_place(target_resolve(thread, folder, name, AT_EMPTY_PATH), SYSCALL_WRITE);
}

void
record_exec(const struct syscall_event *event, const struct binary *binary)
{
	const pid_t thread = (pid_t)event->process;
	struct syscall_event exec = *event;
	char loader[SYSCALL_PATH_SIZE];

	exec.type = SYSCALL_SEEN_EXEC;
	struct syscall_event likeness = exec;
	likeness.process = 0;
	likeness.call = (struct syscall_call){ 0 };
	emit_once(&exec, &likeness);
	for (uint32_t i = 0; i < exec.file_count; i++)
		record_place(
		    target_resolve(thread, AT_FDCWD, exec.files[i].path.data, 0), SYSCALL_EXECUTE);
	if (binary_loader(binary, loader))
		record_place(target_resolve(thread, AT_FDCWD, loader, 0), SYSCALL_EXECUTE);
}

/* Returns O_PATH, which needs no right, for a call that opens nothing. */
static int
open_flags(const struct syscall_call *call)
{
	if (call->number == SCMP_SYS(open))
		return (int)call->arguments[1];
	if (call->number == SCMP_SYS(openat))
		return (int)call->arguments[2];
	if (call->number == SCMP_SYS(creat))
		return O_WRONLY | O_CREAT;
	return call->number == SCMP_SYS(truncate) ? O_WRONLY : O_PATH;
}

static bool
is_naming(int32_t number)
{
	for (size_t i = 0; i < COUNT(naming_calls); i++) {
		if (naming_calls[i] == number)
			return true;
	}
	return false;
}

static void
record_open(pid_t thread, int folder, char *name, int flags)
{
	const int place = target_resolve(thread, folder, name, 0);

	if (place == -ENOENT && (flags & O_CREAT))
		record_folder_of(thread, folder, name);
	else
		record_place(place, (flags & (O_ACCMODE | O_TRUNC)) ? SYSCALL_WRITE : SYSCALL_READ);
}

static void
record_bind(pid_t thread, const struct syscall_call *call)
{
	struct sockaddr_un address = { 0 };
	char name[sizeof(address.sun_path) + 1] = "";
	const size_t size = (uint32_t)call->arguments[2];

	if (size > sizeof(address) || target_read(thread, call->arguments[1], &address, size) < 0 ||
	    address.sun_family != AF_UNIX || address.sun_path[0] == '\0')
		return;
	memcpy(name, address.sun_path, sizeof(address.sun_path));
	record_folder_of(thread, AT_FDCWD, name);
}

static void
record_names(pid_t thread, const struct syscall_call *call)
{
	const int flags = open_flags(call);
	char name[SYSCALL_PATH_SIZE];
	struct target_name where;

	if (call->number == SCMP_SYS(bind))
		record_bind(thread, call);
	if ((flags & O_PATH) && !is_naming(call->number))
		return;
	for (size_t i = 0; target_find_name(call, i, &where); i++) {
		const int error = target_read_text(thread, where.address, name);

		if (error == -EACCES || error == -EPERM)
			record_miss();
		else if (error == 0 && (flags & O_PATH))
			record_folder_of(thread, where.folder, name);
		else if (error == 0)
			record_open(thread, where.folder, name, flags);
	}
}

int
record_follow(pid_t process)
{
	const uintptr_t options =
	    PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;

	return (int)ptrace(PTRACE_SEIZE, process, NULL, options);
}

static void
take_call(pid_t thread)
{
	struct __ptrace_syscall_info info;
	struct syscall_call call;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof(info), &info) <= 0 ||
	    info.op != PTRACE_SYSCALL_INFO_SECCOMP || info.seccomp.nr > SYSCALL_NUMBER_LAST)
		return;
	call.number = (int32_t)info.seccomp.nr;
	memcpy(call.arguments, info.seccomp.args, sizeof(call.arguments));
	record_call(&call);
	record_names(thread, &call);
}

/* Signals are passed on, and a process that one has stopped stays so until it is continued. */
void
record_take_stop(pid_t thread, int status)
{
	const int event = status >> 16, number = WSTOPSIG(status);

	if (event == PTRACE_EVENT_SECCOMP)
		take_call(thread);
	if (event == PTRACE_EVENT_STOP && number != SIGTRAP)
		ptrace(PTRACE_LISTEN, thread, NULL, NULL);
	else
		ptrace(PTRACE_CONT, thread, NULL, (uintptr_t)(event == 0 ? number : 0));
}

void
record_finish(void)
{
	emit(&(struct syscall_event){ .type = SYSCALL_SEEN_END, .count = miss_count });
	close(confinement.record);
}
