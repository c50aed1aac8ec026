/* What a node tells its director of itself. */
#ifndef PROXY_ENGINE_FLEET_DIRECTOR_NODE_H
#define PROXY_ENGINE_FLEET_DIRECTOR_NODE_H

#include <jansson.h>

/* Before the jail: sizes the machine up. */
void director_node_init(void);
/* As struct session_node has it. Valid until the next call. */
json_t *director_node_describe(void);

#endif
