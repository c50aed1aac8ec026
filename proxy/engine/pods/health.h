/* Health checks: the dialer connects to each port of a pod's app, and the answers set its state. */
#ifndef PROXY_ENGINE_PODS_HEALTH_H
#define PROXY_ENGINE_PODS_HEALTH_H

#include "privsep/link.h"

struct pod;

/* Zeroed while the pod is not being checked. */
struct health {
	struct event *timer;
	struct port_probe *probes; /* one for each target port */
	size_t count;
	uint64_t interval;     /* between probes while PENDING */
	uint64_t first_answer; /* since when a PENDING pod has had a port that answers, or 0 */
	uint64_t retry;        /* when to try again to bind its listeners */
	int listen_error;
	bool passing; /* its ports answer well enough for READY */
};

/* Starts checking the ports that the policy gives the pod now. */
void health_start(struct pod *pod);
/* Sets its state by the answers so far. */
void health_judge(struct pod *pod);
void health_stop(struct pod *pod);
/* Appends why the pod is not READY, or nothing. */
void health_explain(const struct pod *pod, struct buffer *why);
bool health_lacks_svid(const struct pod *pod);
int health_handle_probed(struct link *link, struct message *message);
int health_handle_svid(struct link *link, struct message *message);
/* The dialer has gone, with the probes that it was making. */
void health_forget_probes(void);

#endif
