/* Connections to the metadata service. Each carries one request. */
#ifndef PROXY_METADATA_VISITOR_H
#define PROXY_METADATA_VISITOR_H

#include <event2/event.h>

#include "proxy/metadata/port.h"

#define VISITORS_MAX 32 /* of one port: another ends its oldest */
#define VISIT_SECONDS 10

/* Starts to accept, on a listener that does not block. */
int visitors_start(struct event_base *base, int listener);
void visitors_dismiss(struct port *port);

#endif
