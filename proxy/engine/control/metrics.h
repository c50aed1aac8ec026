/* The sums of the workers' samples, which outlast pods and workers, as Prometheus text. */
#ifndef PROXY_ENGINE_CONTROL_METRICS_H
#define PROXY_ENGINE_CONTROL_METRICS_H

#include "privsep/message.h"

/* Asks every worker for what has changed. Returns a serial for metrics_collected(). */
uint64_t metrics_collect(void);
bool metrics_collected(uint64_t serial);
void metrics_render(struct buffer *text);

/* In place of a worker's number, for the syscall supervisor. */
#define METRICS_SYSCALLS 0
/* The same for the observer's samples, which are all of counters. */
#define METRICS_OBSERVER METRICS_SYSCALLS

int metrics_take_sample(uint32_t worker, struct message *message);
int metrics_take_fetched(struct message *message);
int metrics_take_collected(uint32_t worker, struct message *message);
/* Takes a worker that has gone out of the gauges. */
void metrics_forget_worker(uint32_t worker);
/* With a comma before it, unless it is the first. */
void metrics_append_label(struct buffer *labels, const char *name, struct slice value);
void metrics_render_head(struct buffer *text, const char *name, const char *type, const char *help);

#endif
