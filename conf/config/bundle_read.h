/* The "bundle" key of novad.yaml. */
#ifndef CONF_CONFIG_BUNDLE_READ_H
#define CONF_CONFIG_BUNDLE_READ_H

#include "conf/config/config.h"
#include "conf/yaml/field.h"

/* After the paths have been read, since a bundle's file takes the policy's place. */
void config_read_bundle(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config);
/* The caller frees it. NULL if the key is absent or wrong. */
char *config_read_path(const struct scope *scope, const struct node *node, const char *folder);

#endif
