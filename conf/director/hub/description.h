/* What a node says of itself, cut down to what may stand in its Node's status. No I/O. */
#ifndef CONF_DIRECTOR_HUB_DESCRIPTION_H
#define CONF_DIRECTOR_HUB_DESCRIPTION_H

#include "conf/session/session.h"

/*
 * Gives the keys that session.h lists, to release, and the subnet; or NULL, and which key is wrong.
 */
json_t *description_read(json_t *said, struct prefix *subnet, char why[SESSION_TEXT_SIZE]);
/* IPv4, of 8 bits or more, and one that pods could have. */
bool description_subnet_fits(const struct prefix *subnet);
/* Takes every such key out of a status. */
void description_clear(json_t *status);

#endif
