/* The sink that sends findings to the collector of runtime.push. See nova-push(7). */
#ifndef PROXY_OBSERVER_PUSH_H
#define PROXY_OBSERVER_PUSH_H

#include "proxy/observer/sink.h"

extern const struct sink push_sink;

#endif
