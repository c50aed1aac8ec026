/* What the monitor holds for a pod: its folder, its worker and its listeners. */
#ifndef PROXY_ENGINE_PODS_POD_MONITOR_H
#define PROXY_ENGINE_PODS_POD_MONITOR_H

#include "proxy/engine/pods/pod.h"

/* Adds its route first. A pod that is registered by cgroup needs neither. */
int pod_monitor_open(const struct endpoint *endpoint);
/* Listens on the ports that the policy gives the pod now, or on none. */
int pod_monitor_listen(struct pod *pod, bool listening);
void pod_monitor_close(const struct pod *pod);

#endif
