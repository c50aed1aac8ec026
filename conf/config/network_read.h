/* Reads the key "network". */
#ifndef CONF_CONFIG_NETWORK_READ_H
#define CONF_CONFIG_NETWORK_READ_H

#include "conf/config/config.h"
#include "conf/yaml/field.h"

/* A relative path starts at "folder". */
void config_read_network(const struct scope *scope, const struct node *network, const char *folder,
    struct config *config);
/* The folder of Open vSwitch's sockets. */
void config_read_switch_dir(const struct scope *scope, const struct node *node, const char *folder,
    char path[SWITCH_PATH_SIZE]);

#endif
