/* The stream's Endpoint message, as a declaration. */
#ifndef PROXY_ENGINE_PODS_STREAM_SPEC_H
#define PROXY_ENGINE_PODS_STREAM_SPEC_H

#include <supervisor.pb-c.h>

#include "conf/endpoint/spec.h"

/* Returns NULL, or what is wrong with it. */
const char *stream_spec_read(const Endpoint *endpoint, struct endpoint_spec *spec);

#endif
