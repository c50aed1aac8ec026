/* The control requests that are about the node as a whole. */
#ifndef PROXY_ENGINE_CONTROL_COMMANDS_H
#define PROXY_ENGINE_CONTROL_COMMANDS_H

#include "proxy/engine/control/client.h"

int commands_status(struct client *client, struct message *request);
int commands_endpoints(struct client *client, struct message *request);
int commands_ruleset(struct client *client, struct message *request);
int commands_state_folder(struct client *client, struct message *request);
int commands_reload(struct client *client, struct message *request);
/* For the operator's stderr. Each line ends in a newline. */
void commands_send_lines(struct client *client, struct slice lines);

/* These three are passed to the keeper. */
int commands_export(struct client *client, struct message *request);
int commands_export_pod(struct client *client, uint32_t id);
int commands_issue(struct client *client, struct message *request);
int commands_handle_certificate(struct link *link, struct message *message);
/* The keeper has gone, with the questions that it had not answered. */
void commands_forget_keeper(void);
/* For the stream. Returns the question's number, or 0 if the keeper cannot be asked now. */
uint64_t commands_ask_pod_authority(uint32_t id);
bool commands_awaits(uint64_t question);

#endif
