/* How each runtime policy and each source of events is doing, for the status and the metrics. */
#ifndef PROXY_ENGINE_RUNTIME_CONDITIONS_H
#define PROXY_ENGINE_RUNTIME_CONDITIONS_H

#include <jansson.h>

#include "privsep/link.h"

/* Each gives nothing on a node with no RuntimePolicy. */
void conditions_send_status(struct link *client);
void conditions_render_metrics(struct buffer *text);
/* For a director, as "novactl status --json" has the policies. NULL if memory has run out. */
json_t *conditions_report(bool with_times);

#endif
