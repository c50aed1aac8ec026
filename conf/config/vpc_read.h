/* Reads the key "vpc". */
#ifndef CONF_CONFIG_VPC_READ_H
#define CONF_CONFIG_VPC_READ_H

#include "conf/config/config.h"
#include "conf/yaml/field.h"

/* After the key "director". A relative path starts at "folder". */
void config_read_vpc(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config);

#endif
