/*
 * The shim's control of the app's system calls; see privsep/syscalls.h.
 *
 * Each command gets a filter of its own, and the shim holds the listener. What the filter does not
 * allow comes to the shim, which decides again from the same rules. Nothing here waits for the app
 * or for the supervisor: slow work is done a step at a time, between turns of the shim's loop.
 */
#ifndef RELAY_SHIM_CONFINE_H
#define RELAY_SHIM_CONFINE_H

#include <fcntl.h>
#include <linux/filter.h>
#include <poll.h>

#include "privsep/syscalls.h"
#include "relay/shim/shim.h"

/* What the launcher has told. It does not change once confine_start() has been called. */
extern struct confinement {
	struct syscall_plan plan;
	bool has_plan, writes_volume;
	bool supervised; /* not so around a VMM, where denials go unreported */
	int folder;      /* holds the supervisor's socket; -1 in a guest, which has AF_VSOCK */
	int cgroup;      /* in which every command starts, or -1 */
	int record;      /* the pipe of a recording, or -1 */
} confinement;

/* filter.c */
struct filter {
	struct sock_filter code[BPF_MAXINSNS];
	uint32_t length;
	bool overflowed;
};

/* A call of another architecture kills the process. */
void filter_begin(struct filter *filter);
/* The first rule that matches gives the result, a SECCOMP_RET value. */
void filter_add(struct filter *filter, const struct syscall_rule *rule, uint32_t result);
/* Returns -E2BIG if the kernel would not take so much. */
int filter_end(struct filter *filter, uint32_t otherwise);

/* confine.c */
struct verdict {
	enum syscall_tier tier;
	enum syscall_cause cause;
	uint32_t error;
};

/* Puts the shim under its own filter, once the pod's root stands. */
void confine_start(void);
/*
 * In a command's process, as its last act before exec. The listener is sent on the socket. From
 * then on the process can count on no call but write and exit. Returns -1 and sets errno on
 * failure.
 */
int confine_command(int report);
struct verdict confine_judge(const struct syscall_call *call);

/* paths.c */
void paths_prepare(const struct syscall_plan *plan);
/* In a command's process. Returns -1 and sets errno on failure. */
int paths_enter(void);
/* Whether a file with this path, which has no link, lies where programs may be run. */
bool paths_allow_exec(const char *path);
bool paths_is_loader(const char *path);

/* target.c: a thread of the app, stopped in a call. Results are a negative errno on failure. */
struct target_name {
	int folder; /* a descriptor of the app's, or AT_FDCWD */
	uint64_t address;
};

/* Finds the first or the second path among a call's arguments. */
bool target_find_name(const struct syscall_call *call, size_t index, struct target_name *name);
/* Returns how many bytes could be read. */
ssize_t target_read(pid_t thread, uint64_t address, void *data, size_t size);
int target_read_text(pid_t thread, uint64_t address, char text[SYSCALL_PATH_SIZE]);
/* Returns an O_PATH descriptor of what the name means to the thread. Flags are execveat(2)'s. */
int target_resolve(pid_t thread, int folder, const char *name, int flags);
/* These two take a descriptor of the shim's: for its path, and to open it for reading. */
int target_path(int fd, char text[SYSCALL_PATH_SIZE]);
int target_reopen(int fd);

/* binary.c: the files that an exec would run, and their hashes. */
struct binary;

/*
 * Gives -ENODATA if the name or a file cannot be read, and otherwise fails as the exec would. The
 * caller frees the binary, whatever the result.
 */
int binary_open(struct binary **result, pid_t thread, const struct syscall_call *call);
/* Hashes a little more. Returns -EAGAIN until all is hashed, or -ENODATA. */
int binary_advance(struct binary *binary);
/* Lends the event its subject, and the files that have been hashed. */
void binary_describe(const struct binary *binary, struct syscall_event *event);
/* The ELF loader that the last file names. */
bool binary_loader(const struct binary *binary, char name[SYSCALL_PATH_SIZE]);
void binary_free(struct binary *binary);

/* uplink.c: the connection to the syscall supervisor. */
struct question {
	TAILQ_ENTRY(question) entry;
	uint64_t id, asked_at;
	struct buffer frame;
	bool sent;
	/* With 0 to go on, the supervisor's errno, or -ETIMEDOUT. Not called from uplink_ask(). */
	void (*answered)(struct question *question, int error);
};

/* The question is the uplink's until it is answered or withdrawn. */
void uplink_ask(struct question *question, const struct syscall_event *event);
void uplink_withdraw(struct question *question);
void uplink_report(const struct syscall_event *denial);
/* May shorten the wait, of which -1 has no end. */
struct pollfd uplink_prepare(int *wait_ms);
void uplink_advance(int events);
/* Waits a little for the last reports to be taken. Returns false if some were not. */
bool uplink_finish(void);

/* notify.c: the listeners. */
void notify_start(void);
/* Takes the listener. While the report socket is open, its process is still the shim's code. */
void notify_adopt(int fd, pid_t process, int report);
struct pollfd notify_prepare(int *wait_ms);
void notify_advance(int ready);

/* record.c */
/* Follows the process and all that it starts. */
int record_follow(pid_t process);
/* For a wait status that says "stopped". */
void record_take_stop(pid_t thread, int status);
void record_call(const struct syscall_call *call);
void record_exec(const struct syscall_event *event, const struct binary *binary);
void record_denial(const struct syscall_event *denial);
/* Counts something that the app did and the recording lacks. */
void record_miss(void);
void record_finish(void);

#endif
