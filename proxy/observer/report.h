/* The sink that keeps an OpenReports Report for each pod. See nova-findings(5). */
#ifndef PROXY_OBSERVER_REPORT_H
#define PROXY_OBSERVER_REPORT_H

#include "proxy/observer/sink.h"

extern const struct sink report_sink;

/* Writes every report that is behind, whether or not it is due. */
bool reports_write_all(void);

#endif
