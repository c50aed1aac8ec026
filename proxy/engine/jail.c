#include <fcntl.h>
#include <sys/socket.h>

#include "proxy/engine/jail.h"

static const struct jail_call calls[] = {
	/* Listing the policy folder, and storing the table. */
	JAIL_ALLOW(getdents64),
	JAIL_ALLOW(fsync),
	/* Publishing. */
	JAIL_ALLOW(memfd_create),
	JAIL_ALLOW_IF(fcntl, 1, F_ADD_SEALS),
	/* The keeper's answer about the push's files. */
	JAIL_ALLOW(pipe2),
	/* The ledger. */
	JAIL_ALLOW(pwrite64),
	/* Clients of the control and metrics listeners. */
	JAIL_ALLOW(accept4),
	JAIL_ALLOW_IF(shutdown, 1, SHUT_WR),
	JAIL_ALLOW_IF(getsockopt, 2, SO_PEERCRED),
	JAIL_ALLOW_IF(getsockopt, 2, SO_PEERGROUPS),
};

const struct jail_profile engine_jail = { calls, COUNT(calls), false };
