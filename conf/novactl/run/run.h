/*
 * "novactl run": registers a pod, describes its sandbox to nova-launch, and attends it to its end.
 *
 * All that the pod consists of hangs on two connections of this process, the lease and the
 * launcher's channel. So exiting, however it comes about, leaves at most an empty cgroup.
 */
#ifndef CONF_NOVACTL_RUN_RUN_H
#define CONF_NOVACTL_RUN_RUN_H

#include <limits.h>
#include <poll.h>
#include <sys/signalfd.h>

#include "conf/config/config.h"
#include "conf/novactl/pod/port.h"
#include "privsep/capture.h"
#include "privsep/channel.h"
#include "privsep/launch.h"

#define RUN_VOLUMES_MAX 64
#define RUN_PUBLISHED_MAX 128
#define RUN_DEPENDENCIES_MAX 1024
#define RUN_HOME "/home/nova"

/* An ordered list that owns its strings. */
struct texts {
	char **items;
	size_t count;
};

struct volume {
	char *host;  /* with links resolved */
	char *guest; /* absolute, with no empty or dot names */
	bool readonly;
};

/* How far a holder has come. */
enum run_stage {
	RUN_BEGUN,
	RUN_UNPACKED,
	RUN_REGISTERED,
	RUN_STANDING, /* its sandbox; from here on, SIGTERM drains the pod */
	RUN_STARTED,  /* its command */
	RUN_BROKEN,   /* the sandbox has ended, and gave no exit status */
};

struct run_pod;

struct run_options {
	const char *sandbox, *name, *workload;
	char *image_name, *entrypoint; /* or NULL */
	struct image *image;           /* or NULL, for the host's system folders */
	char workdir[PATH_MAX];
	char **command;
	struct texts variables;                 /* NAME=VALUE */
	struct volume volumes[RUN_VOLUMES_MAX]; /* outer before inner */
	struct forward published[RUN_PUBLISHED_MAX];
	size_t volume_count, published_count;
	uint32_t memory, cpus; /* of a microVM, or 0 for the node's settings */
	bool detach, no_log;
	bool interactive, terminal, remove; /* an attached pod needs none of these */
	/* For "novactl profile record". */
	bool recording, takes_risks;
	const char *output, *earlier; /* the second may be NULL */
	/* For a warden, whose holder is detached from the start. */
	void (*reached)(enum run_stage stage, const struct run_pod *pod);
	uint32_t grace; /* seconds from SIGTERM to SIGKILL */
};

struct dependency {
	char host[HOST_SIZE], alias[HOST_SIZE];
	struct address address; /* the same for each port of a host */
	uint16_t port;
};

/* What the engine says of the new pod. */
struct run_pod {
	char name[NAME_SIZE], workload[NAME_SIZE], tenant[TENANT_SIZE], sandbox[NAME_SIZE];
	int plan; /* for LAUNCH_PLAN, or -1 for the baseline */
	struct address address;
	bool is_vm, unhooked; /* the second: the node judges no open or exec */
	struct config_vm vm;
	char *folder;
	struct texts variables, hidden;
	struct dependency dependencies[RUN_DEPENDENCIES_MAX];
	size_t dependency_count, host_count;
	char
	    capture_fault[CAPTURE_FAULT_SIZE]; /* from the launcher; empty if the pod has capture */
};

/* run.c. Holds a pod to its end, and returns the exit status. */
int run_hold(struct run_options *options);

/* support.c. Whatever fails here ends the command. */
_Noreturn void run_fail(const char *format, ...) PRINTF_LIKE(1, 2);
char *run_format(const char *format, ...) PRINTF_LIKE(1, 2);
/* Takes the text. */
void texts_add(struct texts *texts, char *text);
void texts_free(struct texts *texts);
/* After their count. */
void texts_put(struct message *message, char *const *texts, size_t count);
/* Takes the text, which replaces any earlier value of that variable. */
void variables_set(struct texts *variables, char *text);
/* Adds what --env asks for. Returns false if that is neither NAME nor NAME=VALUE. */
bool variables_add_option(struct texts *variables, const char *text);

/* options.c. Exits for --help and on wrong usage. */
void options_parse(int argc, char **argv, bool recording, struct run_options *options);

/* lease.c */
enum lease_state {
	LEASE_HELD,    /* or being renewed */
	LEASE_DRAINED, /* the drain that was asked for is over, or there is nobody to ask */
	LEASE_ENDED,   /* the pod is no longer registered */
};
void lease_create(const struct run_options *options, struct run_pod *pod);
/* As a profile names it; or "folder", which none does. */
const char *lease_image_name(const struct run_options *options);
/* Straight after the creation, for a VM on vhost-vsock. Returns the token for its relay. */
const char *lease_give_cid(uint32_t cid);
/* Asks for CONTROL_POD_STARTED, _DRAIN or _EXIT, as soon and as often as it takes. */
void lease_request(uint32_t type);
/* Sends what needs no answer, if there is an engine to hear it. Frees the message. */
void lease_notify(struct message *notice);
bool lease_is_connected(void);
/* Fills in what to wait for. Returns the longest wait, or -1. */
int lease_prepare(struct pollfd *entry);
enum lease_state lease_advance(void);
/* If there is no engine, looks for one now. */
void lease_retry(void);
/* Reports the command's end, and waits a bounded time for the endpoint to go. */
void lease_finish(void);

/*
 * vhost.c. Returns the vhost-vsock device with a free CID claimed on it, or a negative errno. While
 * it is open no other VM can take that CID, so it is kept for as long as the CID names the pod.
 */
int vhost_claim(uint32_t *cid);

/* layout.c and hide.c. Each step is three fields of the message. */
struct layout {
	struct message *message;
	struct texts hidden; /* with links resolved */
	struct image *image; /* or NULL */
};
void layout_put(
    struct message *message, const struct run_options *options, const struct run_pod *pod);
/* Only the folders that the host's programs need. */
void layout_put_programs(struct message *message, const struct run_pod *pod);
void layout_add(struct layout *layout, enum step_kind kind, const char *path, const char *source);
/* The same, but follows no link of the image. */
void layout_add_exactly(
    struct layout *layout, enum step_kind kind, const char *path, const char *source);
/* Adds a path of the host to those that the pod must not see. */
void hide_remember(struct layout *layout, const char *path);
/* Adds the steps that take the hidden paths out of a tree that has just been mounted. */
void hide_within(struct layout *layout, const struct volume *tree);

/* launcher.c */
/* The path of an installed helper, to be freed. */
char *launcher_helper(const char *name);
/* The cgroup may be NULL. */
pid_t launcher_spawn(int channel_fd, int log, const char *cgroup);
/* Returns the listening POD_SOCKET. */
int launcher_listen(const char *folder);
/* Frees the message, and returns it as a sealed descriptor. */
int launcher_seal(struct message *message);
/* Takes fd, which may be -1. If the launcher is gone, that shows when its answer is awaited. */
void launcher_send(struct channel *channel, struct message *message, int fd);
/* Binds the published ports. */
void launcher_publish(struct run_options *options);
/* Returns its process once the sandbox waits for LAUNCH_START; a closed channel means failure. */
pid_t launcher_start(
    struct channel *channel, const struct run_options *options, struct run_pod *pod);

/* attend.c */
struct attended {
	struct channel channel;
	int status;     /* or -1 until the command has ended */
	bool started;   /* its program was executed */
	bool hurried;   /* the caller has sent it a signal to end */
	bool abandoned; /* the caller will not wait for its last output */
};
void attend_send_streams(struct channel *channel, const int streams[3]);
/* Returns a signalfd for all that are the command's. */
int attend_catch_signals(void);
void attend_signal(struct attended *attended, const struct signalfd_siginfo *signal);
void attend_forward(struct attended *attended, uint32_t number, bool to_group);
struct pollfd attend_prepare(const struct attended *attended);
/* Reads what has come, and closes the channel at its end. */
void attend_follow(struct attended *attended);
/* Frees the message. */
void attend_take(struct attended *attended, struct message *message);

/* holder.c: our side of conf/novactl/pod/record.h. */
void holder_open(const char *name);
/* Makes the record outlast the pod. */
void holder_keep(void);
/* Lets the next pod remove that cgroup, should this process be killed. */
void holder_note_cgroup(const char *folder);
bool holder_is_stopped(void);
void holder_log(bool is_error, struct slice text);
/* Copies the log of a pod that did not start to our standard error. */
void holder_replay(void);
/* Returns a descriptor that is readable when there is something to serve. */
int holder_prepare(const struct channel *sandbox);
/* Serves one request. Returns true if it is to stop the pod. */
bool holder_serve(struct channel *sandbox, uint32_t *stop_seconds);
/* Does nothing if no record is open. */
void holder_close(int status);

/* detach.c */
/* Returns in a child with a session of its own. The parent exits as the start turns out. */
void detach_begin(void);
/* Lets go of the caller. Returns false if it had given up, and so never learns the name. */
bool detach_complete(const char *name);

/* stdio.c */
#define STDIO_POLL_COUNT 5
/* Opens any that is closed, or a socket would take its place. */
void stdio_reserve(void);
/*
 * Makes the descriptors for the app's three streams, -1 for its terminal, and the launcher's log.
 * An exec has neither options nor a log.
 */
void stdio_open(const struct run_options *options, int streams[3], int *log);
bool stdio_has_terminal(void);
/* Takes the master of the pod's terminal, or -1, and starts copying. */
void stdio_start(int master, struct channel *channel);
/* As lease_prepare(). */
int stdio_prepare(struct pollfd entries[STDIO_POLL_COUNT]);
void stdio_advance(const struct pollfd entries[STDIO_POLL_COUNT]);
/* Whether any output waits for its reader. */
bool stdio_holds_output(void);
/* Stops reading input, and says whether any output is still to be copied. */
bool stdio_finishing(void);
/* Gives back unread input. Returns false, having said why, if a stream was not copied whole. */
bool stdio_close(void);

/* terminal.c: the caller's terminal, which the pod's own imitates. */
/*
 * Takes the master, and sets it up by the channel if it is only a stream. Keys go to the pod one by
 * one if it is interactive, and otherwise by line.
 */
void terminal_attach(int fd, int master, struct channel *channel, bool interactive);
/* The key that ends the pod's input. */
uint8_t terminal_end_key(void);
/* Whether this job may read the terminal. If so, and it is interactive, it is now raw. */
bool terminal_claim(void);
void terminal_restore(void);
void terminal_resize(void);
/* Closes the master. */
void terminal_detach(void);

#endif
