/*
 * novad, the one long-lived root process. It starts the jailed children and does for them the few
 * things that need root, within bounds that it learns once. It trusts no child after that.
 *
 *   main.c      signals and the loop              requests.c  the table of what children may ask
 *   process.c   starting and wiring children      upgrade.c   passing the node to a new novad
 *   pods.c      each pod's folder and listeners
 *
 * nova-setup, which does all that is done only once, links these too:
 *
 *   slots.c     files, by slot                    helpers.c   starting root helpers
 *   sockets.c   making sockets                    spawn.c     running a program
 *   handover.c  the state that crosses an exec
 *
 * A function that makes a descriptor returns it, or a negative errno.
 */
#ifndef MONITOR_NOVAD_NOVAD_H
#define MONITOR_NOVAD_NOVAD_H

#include <errno.h>
#include <limits.h>
#include <sys/types.h>

#include "monitor/novad/handover.h"
#include "privsep/bounds.h"
#include "privsep/channel.h"
#include "privsep/monitor.h"

/*
 * Each child that is alone in its role stands at that role; workers follow. The reader has gone by
 * the time that novad runs, so its place is the syscall supervisor's. The observer and the liaison
 * come last.
 */
#define PROCESS_OBSERVER (ROLE_WORKER + WORKERS_MAX)
#define PROCESS_LIAISON (PROCESS_OBSERVER + 1)
#define PROCESSES_MAX (PROCESS_LIAISON + 1)
/* Then come the elders, which earlier generations of novad started, in no order. */
#define PROCESSES_FOREACH(each) \
	for (struct process * (each) = monitor.processes; \
	     (each) < monitor.processes + COUNT(monitor.processes); (each)++)

/* Here and in struct monitor, what comes before the blank line is handed over. */
struct process {
	pid_t pid; /* or 0 */
	enum role role;
	uint32_t index, generation;
	bool wanted;  /* it is started again when it dies */
	bool started; /* it has said so, and takes notices */
	/* When to start it if it has no pid, dismiss it if it has started, or kill it; or 0. */
	uint64_t due;

	char name[24];
	struct channel requests, notices;
	uint64_t born;
	uint32_t backoff;
};

struct listener {
	struct listener *next;
	uint16_t port;
	int fd;
};

struct pod {
	uint32_t id; /* 0 in a free entry */
	uint32_t worker;
	struct address key; /* its network and address */
	int egress;
	bool doubted; /* the present engine has not opened it */
	struct listener *listeners;
};

enum phase {
	PHASE_STARTING, /* a child's death ends novad */
	PHASE_RUNNING,
	PHASE_DRAINING,
	PHASE_EXITING, /* waiting for the children to go */
};

enum upgrade {
	UPGRADE_NONE,
	UPGRADE_CHECKING,
	UPGRADE_LEAVING,     /* the old novad waits for its engine to exit */
	UPGRADE_OVERLAPPING, /* the new one waits for its children; the elders still accept */
};

struct monitor {
	char config[PATH_MAX], program[PATH_MAX];
	bool verbose, upgrade_wanted;
	uint32_t generation;          /* 1, and one more after each upgrade */
	uint64_t drain_ms, retire_ms; /* how long the node's drain may take, and that of elders */
	/* Descriptors. Those of the second line may be -1. */
	int sealed_bounds, first_config, state_dir, run_dir, pods_dir, signals, audit_log, control;
	int metrics, notify, kept, vsock;

	char helpers[PATH_MAX];
	bool reload_wanted;
	enum phase phase;
	enum upgrade upgrade;
	int status;    /* to exit with */
	uint64_t stop; /* when the drain must be over, or 0 */
	struct bounds bounds;
	struct process processes[PROCESSES_MAX + ELDERS_MAX];
	uint64_t deaths[ROLE_COUNT];
};

extern struct monitor monitor;

/* Turns a system call's -1 into a negative errno. */
static inline int
or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}

static inline bool
process_is_elder(const struct process *process)
{
	return process >= monitor.processes + PROCESSES_MAX;
}

/* Speaks sd_notify(3)'s protocol, if a service manager is listening. */
void monitor_notify(const char *state);
/* Dismisses every child. The loop ends when the last has gone. */
void monitor_finish(int status);

void process_init(void);
void process_want(struct process *process);
/* A pod's own. For WORKERS_SHARED it does nothing. */
void process_want_worker(uint32_t index);
/* Closes its notices, so that it finishes its logs and exits. */
void process_dismiss(struct process *process);
/* Starts or kills it if that is due. */
void process_tend(struct process *process, uint64_t now);
void process_reap(void);
/* Dismisses the elders whose generation has no worker left. */
void process_prune_elders(void);
/* Those that were written come back as elders. */
void process_hand_over(void);
/* Hands a child that has just started its channels and descriptors. */
void process_equip(struct process *process);
/* These two do nothing unless it has started. The first frees the message; fd may be -1. */
void process_send(struct process *process, struct message *notice, int fd);
void process_tell(struct process *process, enum notice type, int fd);

/* The helpers' folder is this program's, followed by that. */
void spawn_find_helpers(const char *from_self);
/* After fork(2): runs a program with stderr, these descriptors from 3 on, and little else. */
_Noreturn void spawn_run(const char *path, char **arguments, int *fds, int count);
/* The same for nova-NAME, with one or two arguments. */
_Noreturn void spawn_become(const char *name, char *first, char *second, int *fds, int count);

void requests_serve(struct process *process);

int helpers_handle_start(struct process *from, struct message *request);

int upgrade_handle_request(struct process *from, struct message *request);
/* Takes the next step, if one is due. It may execute the new novad, with these arguments. */
void upgrade_tend(char **argv);
void upgrade_reap(pid_t pid, int status);
/* First thing in every novad: reads what was handed over. Exits on failure. */
void upgrade_take_over(int fd);
/* The new children are ready: they get the listeners, and the elders retire. */
void upgrade_finish(void);

/* REQUEST_OPEN, REQUEST_CREATE and REQUEST_COMMIT. */
int slots_handle(struct process *from, struct message *request);
/* Makes the folders that lead to a path. A failure shows when the path itself is made. */
void slots_make_parents(const char *path);
/* Replaces monitor.audit_log, or says why not and returns -1. */
int slots_open_audit_log(void);

int pods_handle_open(struct process *from, struct message *request);
int pods_handle_ports(struct process *from, struct message *request);
int pods_handle_listener(struct process *from, struct message *request);
int pods_handle_vsock(struct process *from, struct message *request);
int pods_handle_shim_listener(struct process *from, struct message *request);
int pods_handle_close(struct process *from, struct message *request);
/* Gives the dialer or a worker the listeners that it serves. */
void pods_equip(struct process *process);
/* Closes the pods that no engine has opened since the last sweep, and removes stray folders. */
void pods_sweep(void);
void pods_doubt(void);
void pods_hand_over(void);
/* Folders stay, since pods outlive novad. */
void pods_release_doubted(void);

/* In that VPC's namespace for pods, or with a VNI of 0 in our own. */
int sockets_listen_tcp(uint32_t vni, const struct address *address, uint16_t port);
/* Replaces whatever has that name in the folder. */
int sockets_listen_unix(int folder, const char *name, int type, mode_t mode, gid_t group);
int sockets_listen_vsock(uint32_t port);

#endif
