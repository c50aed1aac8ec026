/* The rules of a SecurityGroup or a PortSecurity. */
#ifndef CONF_DIRECTOR_NETWORK_ACL_H
#define CONF_DIRECTOR_NETWORK_ACL_H

#include "conf/director/model/document.h"

/* Sets "ingress" and "egress" in the object, where the mapping has them. */
void acl_read(const struct scope *scope, const struct node *map, bool groups, json_t *object);

#endif
