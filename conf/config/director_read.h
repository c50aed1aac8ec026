/* The "director" key of novad.yaml. */
#ifndef CONF_CONFIG_DIRECTOR_READ_H
#define CONF_CONFIG_DIRECTOR_READ_H

#include "conf/config/config.h"
#include "conf/yaml/field.h"

/* Takes the whole config, since a director takes other keys' place. */
void config_read_director(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config);

#endif
