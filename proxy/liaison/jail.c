#include <fcntl.h>
#include <sys/socket.h>

#include "proxy/liaison/jail.h"

static const struct jail_call calls[] = {
	/* Frames that are too large for a message. */
	JAIL_ALLOW(memfd_create),
	JAIL_ALLOW_IF(fcntl, 1, F_ADD_SEALS),
	/* Consoles. A datagram socket could be pointed elsewhere, but this kind cannot. */
	JAIL_ALLOW_IF(socketpair, 1, SOCK_SEQPACKET | SOCK_CLOEXEC),
};

const struct jail_profile liaison_jail = { calls, COUNT(calls), false };
