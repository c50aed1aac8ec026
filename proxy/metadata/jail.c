#include "proxy/metadata/jail.h"

static const struct jail_call calls[] = {
	/* Guests' connections. */
	JAIL_ALLOW(accept4),
	JAIL_ALLOW(shutdown),
};

const struct jail_profile metadata_jail = { calls, COUNT(calls), false };
