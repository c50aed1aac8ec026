/* The "dns" of novad.yaml(5), resolv.conf(5), and the way that a server's address is written. */
#ifndef CONF_CONFIG_DNS_READ_H
#define CONF_CONFIG_DNS_READ_H

#include "conf/config/config.h"
#include "conf/yaml/field.h"

/* Takes NULL for an absent key. Fails only for lack of memory. */
int config_read_dns(const struct scope *scope, const struct node *dns, struct config *config);
/* With a fallback of 0, the port must be given. */
void config_read_socket(const struct scope *scope, const struct node *node, uint16_t fallback,
    struct config_socket *socket);

#endif
