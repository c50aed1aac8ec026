/* What novactl's commands share. Each takes its own arguments, from its name on. */
#ifndef CONF_NOVACTL_NOVACTL_H
#define CONF_NOVACTL_NOVACTL_H

#include "privsep/channel.h"
#include "privsep/control.h"

#define EXIT_USAGE 2

/* From -s, or NOVA_SOCKET, or the default. */
extern const char *novactl_socket;

/* Connects, saying nothing on failure. */
int novactl_connect(struct channel *channel);
/* The same, but it does not wait for room in the backlog. */
int novactl_connect_at_once(struct channel *channel);
/* Tells the operator why novactl_connect() failed, and what to try. */
void novactl_explain_connect(int error);
/*
 * Sends a request and gives each reply before CONTROL_DONE to "each", which may be NULL.
 * CONTROL_MESSAGE lines and the cause of any failure go to stderr.
 */
int novactl_request(struct channel *channel, struct message *request,
    int (*each)(struct message *reply, void *context), void *context);
/* The same, for a request of this type that has been sent. */
int novactl_await(struct channel *channel, uint32_t type,
    int (*each)(struct message *reply, void *context), void *context);
/* The ruleset that the daemon enforces, as a sealed descriptor. Says why on failure. */
int novactl_fetch_ruleset(int *fd);

/* Each returns the exit status. */
int command_run(int argc, char **argv);
int command_profile_record(int argc, char **argv);
int command_policy(int argc, char **argv);

#endif
