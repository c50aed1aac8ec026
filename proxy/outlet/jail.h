/* What an outlet may ask of the kernel. */
#ifndef PROXY_OUTLET_JAIL_H
#define PROXY_OUTLET_JAIL_H

#include "privsep/jail.h"

extern const struct jail_profile outlet_jail;

#endif
