/* The control requests that change a pod: its holder's, and the operator's by name. */
#ifndef PROXY_ENGINE_CONTROL_LEASE_H
#define PROXY_ENGINE_CONTROL_LEASE_H

#include "proxy/engine/control/client.h"

int lease_create(struct client *client, struct message *request);
int lease_attach(struct client *client, struct message *request);
int lease_trust(struct client *client, struct message *request);
int lease_started(struct client *client, struct message *request);
int lease_drain(struct client *client, struct message *request);
int lease_exit(struct client *client, struct message *request);
int lease_drain_named(struct client *client, struct message *request);
int lease_remove_named(struct client *client, struct message *request);
/* A pod_variable_fn, whose context is a client. */
void lease_send_variable(void *context, const char *name, const char *value);

#endif
