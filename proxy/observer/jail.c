#include "proxy/observer/jail.h"

static const struct jail_call calls[] = {
	/* Guests' connections. */
	JAIL_ALLOW(accept4),
	JAIL_ALLOW(shutdown),
	/* Reports. */
	JAIL_ALLOW(openat),
	JAIL_ALLOW(fstat),
	JAIL_ALLOW(newfstatat),
	JAIL_ALLOW(getdents64),
	JAIL_ALLOW(flock),
	JAIL_ALLOW(fsync),
	JAIL_ALLOW(renameat),
	JAIL_ALLOW(unlinkat),
};

const struct jail_profile observer_jail = { calls, COUNT(calls), false };
