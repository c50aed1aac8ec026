/* Security groups as a host has them: rules on each port, and numbered sets of addresses. Pure. */
#ifndef CONF_DIRECTOR_COMPILE_GROUPS_H
#define CONF_DIRECTOR_COMPILE_GROUPS_H

#include "conf/director/compile/layout.h"

struct groups {
	const struct store_list *list;
	json_t *sets;    /* { id, addresses }, by the group's name */
	json_t *filters; /* those made so far, by the list of groups */
};

void groups_start(struct groups *groups, const struct layout *layout);
/*
 * Adds defaultIngress, defaultEgress and acl to the spec of that port's PortSecurity, and to
 * "named" the set of each group that its rules name.
 */
void groups_apply(
    struct groups *groups, const struct layout_port *port, json_t *spec, json_t *named);
void groups_free(struct groups *groups);

#endif
