/* The part of "novactl status" that is about runtime policies and their sources of events. */
#ifndef CONF_NOVACTL_STATUS_RUNTIME_H
#define CONF_NOVACTL_STATUS_RUNTIME_H

#include "privsep/message.h"

/* As they are to be printed: the elements of a JSON array, or lines. */
struct runtime_status {
	struct buffer policies, sources;
};

/* Reads CONTROL_RUNTIME_POLICY or CONTROL_RUNTIME_SOURCE. */
int status_runtime_take(struct message *reply, struct runtime_status *status);
/* Members, with a comma before them; or whole lines. Adds nothing if there is no policy. */
void status_runtime_format(struct buffer *text, const struct runtime_status *status);
void status_runtime_free(struct runtime_status *status);

#endif
