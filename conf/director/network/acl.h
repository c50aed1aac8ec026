/* The rules of a SecurityGroup or a PortSecurity. */
#ifndef CONF_DIRECTOR_NETWORK_ACL_H
#define CONF_DIRECTOR_NETWORK_ACL_H

#include "conf/director/model/batch.h"

/* Sets "ingress" and "egress" in the object, where the mapping has them. */
void acl_read(const struct scope *scope, const struct node *map, bool groups, json_t *object);

/* A host tells apart only so many groups for one port. This gives those that a spec names. */
json_t *acl_named(const json_t *spec);
/* Adds them to a port's, which begin as {}. Returns a direction that has too many, or NULL. */
const char *acl_join(json_t *all, json_t *named);
/* The kind and name are those of the port's owner. Returns 0. */
int acl_refuse_crowded(struct batch *batch, const struct edit *edit, const char *way,
    const char *kind, const char *name);

#endif
