#include <sys/ioctl.h>
#include <sys/socket.h>

#include "proxy/outlet/jail.h"

static const struct jail_call calls[] = {
	JAIL_ALLOW_IF(socket, 0, AF_INET),
	JAIL_ALLOW_IF(ioctl, 1, SIOCGIFINDEX),
};

const struct jail_profile outlet_jail = { calls, COUNT(calls), false };
