#include "proxy/syscalls/jail.h"

static const struct jail_call calls[] = {
	/* Shims' connections. */
	JAIL_ALLOW(accept4),
};

const struct jail_profile syscalls_jail = { calls, COUNT(calls), false };
