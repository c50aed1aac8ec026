/* What the liaison may ask of the kernel. */
#ifndef PROXY_LIAISON_JAIL_H
#define PROXY_LIAISON_JAIL_H

#include "privsep/jail.h"

extern const struct jail_profile liaison_jail;

#endif
