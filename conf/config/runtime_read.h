/* The "runtime" of novad.yaml(5), for config_read.c. */
#ifndef CONF_CONFIG_RUNTIME_READ_H
#define CONF_CONFIG_RUNTIME_READ_H

#include "conf/config/config.h"
#include "conf/yaml/field.h"

/* Takes NULL for an absent key. Fails only for lack of memory. */
int config_read_runtime(
    const struct scope *scope, const struct node *map, struct config_runtime *runtime);

#endif
