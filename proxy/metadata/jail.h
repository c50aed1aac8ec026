/* The system calls of nova-metadata. */
#ifndef PROXY_METADATA_JAIL_H
#define PROXY_METADATA_JAIL_H

#include "privsep/jail.h"

extern const struct jail_profile metadata_jail;

#endif
