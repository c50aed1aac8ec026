/* The control requests about pods in other people's VMs. */
#ifndef PROXY_ENGINE_CONTROL_FOREIGN_H
#define PROXY_ENGINE_CONTROL_FOREIGN_H

#include "proxy/engine/control/client.h"
#include "proxy/engine/pods/pod.h"

/* As pod_laggard(), and with a runtime plan that is still on its way. */
const char *foreign_laggard(const struct pod *pod, uint64_t serial);
int foreign_apply(struct client *client, struct message *request);
int foreign_variables(struct client *client, struct message *request);
int foreign_authority(struct client *client, struct message *request);
/* Follows a pod's CONTROL_ENDPOINT with where it is, and who made it. */
void foreign_send_place(struct client *client, const struct pod *pod);
/* All that whoever launches the pod should put in its app's environment. */
void foreign_visit_variables(const struct pod *pod, pod_variable_fn *visit, void *context);

#endif
