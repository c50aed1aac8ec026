/* Pods on vhost-vsock. The node has no AF_VSOCK socket until the first of them has a CID. */
#ifndef PROXY_ENGINE_PODS_VHOST_H
#define PROXY_ENGINE_PODS_VHOST_H

#include "proxy/engine/control/client.h"

/* Has the monitor listen, unless it does. After a failure, it gives that error for a while. */
int vhost_listen(void);
/* CONTROL_POD_CID. */
int vhost_handle_cid(struct client *client, struct message *request);

#endif
