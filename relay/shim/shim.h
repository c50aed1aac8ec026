/*
 * nova-shim is a pod's PID 1. It starts the commands, reaps, and serves the launch channel.
 *
 * It has the app's uid and never had root. It is not dumpable, so the app can neither trace it nor
 * reach its descriptors. It is loaded before the pod's root exists, and needs no file from there.
 */
#ifndef RELAY_SHIM_SHIM_H
#define RELAY_SHIM_SHIM_H

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "privsep/channel.h"
#include "privsep/launch.h"
#include "privsep/log.h"

#define REQUIRE(done, format, ...) \
	do { \
		if (!(done)) \
			log_fatal("cannot " format ": %s", ##__VA_ARGS__, strerror(errno)); \
	} while (0)

/* What to run. It owns its strings, and each list ends in NULL. */
struct program {
	char *workdir;
	char **arguments, **environment;
};

struct command {
	struct channel channel;
	struct program program;
	int streams[3]; /* -1 for the terminal, and once the command has them */
	int terminal;   /* or -1 */
	int report;     /* a socket that ends when the program has been executed; or -1 */
	pid_t process;  /* or 0 before it starts */
	int status;     /* or -1 before it ends */
};

/* program.c. The messages are those inside the sealed descriptors. */
int program_read_spec(struct message *spec, struct program *program, bool *writes_volume);
/* What the message leaves out is as in the pod's own program. */
int program_read_command(
    struct message *message, const struct program *pod, struct program *program);
void program_free(struct program *program);

/* command.c */
void command_init(struct command *command, int channel_fd);
/* Each of these three acts on a message of its name. */
int command_take_stream(struct command *command, struct message *message);
int command_take_terminal(const struct command *command, struct message *message);
int command_take_signal(const struct command *command, struct message *message);
/* Gives the streams that have no descriptor a new terminal, and sends LAUNCH_READY. */
int command_prepare(struct command *command, const char *capture_fault);
/* The command gets that limit on open files. */
int command_start(struct command *command, const struct rlimit *files);
/* Takes the listener of its filter; or sends LAUNCH_STARTED, if the report has come and is good. */
void command_read_report(struct command *command);
void command_signal(const struct command *command, int number, bool to_group);
/* Sends LAUNCH_EXITED, with the cause unless it is NULL, and frees all that the command holds. */
void command_conclude(struct command *command, const char *cause);

#endif
