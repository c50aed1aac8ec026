/* "novactl profile record": a run whose shim reports all that the app does. */
#ifndef CONF_NOVACTL_RUN_RECORDING_H
#define CONF_NOVACTL_RUN_RECORDING_H

#include "conf/novactl/run/run.h"

/* Before the pod is created: finds what would keep the proposal from being written. */
void recording_check(struct run_options *options);
/* Returns the pipe for LAUNCH_RECORD. */
int recording_pipe(void);
/* Once the pod is created, and its workload known. */
void recording_start(const struct run_options *options, const struct run_pod *pod);
/* These two do nothing in a run that does not record. */
struct pollfd recording_prepare(void);
void recording_advance(void);
/* Once the sandbox has gone. Returns whether it wrote the proposal, and lines for the user. */
bool recording_finish(const struct run_options *options, struct buffer *remarks);

#endif
