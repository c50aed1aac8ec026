/*
 * System call control: the plan that a pod's shim enforces, and what the shim tells of the app.
 *
 * A call meets the guards, which no plan lifts, and then the plan's rules in order. The first that
 * matches gives its tier. The allow tier stays in the kernel. The shim refuses the deny tier itself
 * and reports it. Only the notify tier is put to the syscall supervisor.
 *
 * Calls go by this architecture's numbers; libseccomp has their names. Nothing here does I/O.
 */
#ifndef PRIVSEP_SYSCALLS_H
#define PRIVSEP_SYSCALLS_H

#include "privsep/message.h"

#define SYSCALL_ARGUMENTS 6
#define SYSCALL_NUMBER_LAST 450 /* that of Linux 6.1. Later calls are absent, under any plan */
#define SYSCALL_CONDITIONS_MAX 6
#define SYSCALL_RULES_MAX 1024
#define SYSCALL_PATHS_MAX 4096
#define SYSCALL_PATH_SIZE 4096
#define SYSCALL_ERROR_MAX 4095
#define SYSCALL_HASH_SIZE 32 /* SHA-256 */
#define SYSCALL_FILES_MAX 6  /* a script, and as many interpreters as the kernel follows */
#define SYSCALL_FRAME_MAX 65536

enum syscall_tier {
	SYSCALL_DENY,
	SYSCALL_ALLOW,
	SYSCALL_NOTIFY,
};

enum syscall_comparison {
	SYSCALL_EQ,
	SYSCALL_NE,
	SYSCALL_LT,
	SYSCALL_LE,
	SYSCALL_GT,
	SYSCALL_GE,
};

/* Compares (argument & mask) with the value, unsigned. For no mask, give UINT64_MAX. */
struct syscall_condition {
	uint32_t argument;
	enum syscall_comparison comparison;
	uint64_t mask, value;
};

/* It matches when all its conditions hold. */
struct syscall_rule {
	int32_t number; /* negative, as libseccomp has it, for a call of other architectures */
	enum syscall_tier tier;
	uint32_t error; /* for SYSCALL_DENY; 0 stands for EPERM */
	uint32_t condition_count;
	struct syscall_condition conditions[SYSCALL_CONDITIONS_MAX];
};

/* To write or to execute implies to read. */
enum syscall_right {
	SYSCALL_READ = 1,
	SYSCALL_WRITE = 2,
	SYSCALL_EXECUTE = 4,
	SYSCALL_RIGHTS = 7,
};

/* A file, or a folder with all beneath it. One that is missing when the pod starts is left out. */
struct syscall_path {
	char *path; /* absolute, in the pod; links are followed */
	uint32_t rights;
};

/*
 * A zeroed plan denies all. To check exec by path and hash, put execve and execveat in the notify
 * tier. Under any limits the app has /dev/null and its kin, terminals, and its programs' loaders.
 */
struct syscall_plan {
	struct syscall_rule *rules;
	struct syscall_path *paths;
	uint32_t rule_count, path_count;
	uint32_t error;   /* for a call that no rule matches; 0 stands for EPERM */
	uint32_t limited; /* the rights that Landlock confines to the paths */
};

struct syscall_call {
	int32_t number;
	uint64_t arguments[SYSCALL_ARGUMENTS];
};

/* syscalls_rule.c */
bool syscall_is_exec(int32_t number);
bool syscall_rule_matches(const struct syscall_rule *rule, const struct syscall_call *call);
/* Returns the first that matches, or NULL. */
const struct syscall_rule *syscall_rules_find(
    const struct syscall_rule *rules, size_t count, const struct syscall_call *call);

/* syscalls_table.c. Each of these three tables has at most this many rules. */
#define SYSCALL_TABLE_MAX 128
/* What protects the host. Some hold only in a pod that can write to a volume. */
size_t syscall_guards(bool writes_volume, struct syscall_rule rules[SYSCALL_TABLE_MAX]);
/* The risk list, as deny rules. The baseline is the guards and these, and allows all else. */
size_t syscall_risks(struct syscall_rule rules[SYSCALL_TABLE_MAX]);
/*
 * Allow rules for what any program may need on a bad day: memory, signals, threads, time, and the
 * descriptors that it holds. A recording does not report them, so a proposal must start from them.
 */
size_t syscall_core(struct syscall_rule rules[SYSCALL_TABLE_MAX]);
/* What an allow or notify rule would lift from the risk list, in a few words; or NULL. */
const char *syscall_rule_risk(const struct syscall_rule *rule);
/* Whether the guards refuse this call whatever its arguments, so that to allow it does nothing. */
bool syscall_is_barred(int32_t number);
/* Whether clone3 with these flags would make a namespace. */
bool syscall_makes_namespace(uint64_t flags);
/*
 * The allow rule for a call that was seen: for clone and unshare with no namespaces but those
 * it had, for socket and socketpair with its family, and otherwise with no condition.
 */
struct syscall_rule syscall_rule_for(const struct syscall_call *call);

/* syscalls_plan.c. The plan is the fields of a message, such as the one in LAUNCH_PLAN. */
void syscall_plan_put(struct message *message, const struct syscall_plan *plan);
/* The caller frees the plan, whatever the result. */
int syscall_plan_get(struct message *message, struct syscall_plan *plan);
void syscall_plan_free(struct syscall_plan *plan);

/*
 * syscalls_frame.c. The shim connects to POD_SYSCALL_PORT when it first has something to say, and
 * again whenever it must, repeating its open questions. As the pod ends it shuts down its side, and
 * waits for the supervisor to close. The pipe of LAUNCH_RECORD carries the same frames: each a
 * length, in four bytes of network order, and a message.
 */
enum syscall_event_type {
	SYSCALL_QUESTION = 900, /* id, process, call, subject, files: one of the notify tier */
	SYSCALL_ANSWER,         /* <- id, and error: 0 lets it go on. In any order */
	SYSCALL_DENIED,         /* count, cause, error, process, call, subject, files */
	/* On the pipe alone, beside SYSCALL_DENIED. Each is sent once. */
	SYSCALL_SEEN_CALL, /* call; distinct by syscall_rule_for() */
	SYSCALL_SEEN_EXEC, /* call, subject, files */
	SYSCALL_SEEN_PATH, /* subject, rights: ready to be a struct syscall_path */
	SYSCALL_SEEN_END,  /* the last. A count that is not 0 is of things left unrecorded */
};

/* Why the shim refused a call by itself. */
enum syscall_cause {
	SYSCALL_BY_GUARD,
	SYSCALL_BY_BASELINE,   /* the risk list, in a pod with no plan */
	SYSCALL_BY_PLAN,       /* its deny tier */
	SYSCALL_BY_PATHS,      /* an exec outside the plan's paths */
	SYSCALL_BY_NO_ANSWER,  /* the supervisor was away, or too slow */
	SYSCALL_BY_UNREADABLE, /* an exec whose name or file could not be read */
	SYSCALL_BY_CONGESTION, /* too many calls were waiting */
	SYSCALL_CAUSES,
};

struct syscall_file {
	struct slice name; /* as the call, or the script before it, gave it */
	struct slice path; /* absolute, with no link; a memory file is "/memfd:NAME (deleted)" */
	uint8_t hash[SYSCALL_HASH_SIZE];
};

/* Fields that a type does not name are zero. Texts have no NUL, and are the app's: any bytes. */
struct syscall_event {
	enum syscall_event_type type;
	uint64_t id;
	uint32_t count; /* how many denials this stands for. Above 1, it shows the last of them */
	enum syscall_cause cause;
	uint32_t error, rights;
	uint32_t process; /* the thread, as the pod numbers it */
	struct syscall_call call;
	struct slice subject; /* the path that the call names, if it names one */
	/*
	 * Of an exec, the file and then each interpreter that "#!" leads to: all must be allowed. A
	 * program's ELF loader is not among them.
	 */
	struct syscall_file files[SYSCALL_FILES_MAX];
	uint32_t file_count;
};

int syscall_event_put(struct buffer *stream, const struct syscall_event *event);
/*
 * Consumes one frame. Returns -EAGAIN until it is whole, and -EBADMSG if the stream is of no more
 * use. The event's texts lie in "storage", which the caller frees whatever the result.
 */
int syscall_event_take(struct buffer *stream, struct message *storage, struct syscall_event *event);
/* For a log: "guard", "baseline", "profile" and so on. */
const char *syscall_cause_name(enum syscall_cause cause);

#endif
