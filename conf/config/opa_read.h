/* The "opa" of novad.yaml(5), for config_read.c. */
#ifndef CONF_CONFIG_OPA_READ_H
#define CONF_CONFIG_OPA_READ_H

#include "conf/config/config.h"
#include "conf/yaml/field.h"

/* Takes NULL for an absent key. */
void config_read_opa(const struct scope *scope, const struct node *map, struct config_opa *opa);

#endif
