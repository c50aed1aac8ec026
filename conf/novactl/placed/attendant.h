/*
 * Consoles, on the node. For each one the warden forks an attendant, which checks the director's
 * grant, and then runs "novactl exec" or "novactl logs" for that pod alone. See nova-console(7).
 */
#ifndef CONF_NOVACTL_PLACED_ATTENDANT_H
#define CONF_NOVACTL_PLACED_ATTENDANT_H

#include <sys/types.h>

#include "conf/console/grant.h"

#define ATTENDANTS_MAX 16 /* of one pod */

/* attendant.c */

/* Takes a SOCK_SEQPACKET socket that carries the frames of conf/console/frame.h. */
void attendant_start(int fd);
/* Before the warden forks anything else. */
void attendants_reap(void);
bool attendant_has_pid(pid_t pid);

/* attendant_command.c */

/* Our ends of a command's streams, which do not block. On a terminal there is no "errors". */
struct console_command {
	pid_t pid;
	int input, output, errors;
};

/* Returns NULL, or why not, for the tenant. The command dies with this process. */
const char *console_command_start(
    const char *pod, const struct console_grant *grant, struct console_command *command);

/* attendant_jail.c: entered before the first byte of a client or a pod is read. */

/* In the environment of a console's command. */
#define ATTENDED_VARIABLE "NOVACTL_ATTENDED"

void attendant_lock(void);
/* For "exec", and for "logs" with its record's folder. Outside a console they do nothing. */
void attended_exec_lock(void);
void attended_logs_lock(int folder);

#endif
