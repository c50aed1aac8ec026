/* The HTTP server for /metrics and /healthz: one request for each connection. */
#ifndef PROXY_ENGINE_CONTROL_EXPORTER_H
#define PROXY_ENGINE_CONTROL_EXPORTER_H

#include "privsep/link.h"

int exporter_handle_listener(struct link *link, struct message *notice);
void exporter_review(void);
bool exporter_is_busy(void);

#endif
