/*
 * nova-outlet makes sockets in one VPC's namespace for pods, which the dialer has no right to
 * enter. It binds and connects none of them, and lasts as long as its channel.
 */
#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "privsep/channel.h"
#include "privsep/log.h"
#include "privsep/monitor.h"
#include "privsep/overlay.h"
#include "proxy/outlet/jail.h"
#include "proxy/outlet/outlet.h"

static int
make_socket(uint32_t type)
{
	const int kind = type == OUTLET_TCP ? SOCK_STREAM : SOCK_DGRAM;
	const int fd = socket(
	    AF_INET, kind | SOCK_NONBLOCK | SOCK_CLOEXEC, type == OUTLET_PING ? IPPROTO_ICMP : 0);

	return fd < 0 ? -errno : fd;
}

/* Returns whether to go on. */
static bool
serve(struct channel *dialer)
{
	struct ifreq cable = { .ifr_name = OVERLAY_INSIDE };
	struct message message;

	if (channel_wait(dialer, &message, -1) != 0)
		return false;
	const uint32_t type = message.type;
	const int error = message_end(&message);
	message_free(&message);
	if (error != 0 || type < OUTLET_TCP || type > OUTLET_PING)
		log_fatal("the dialer made a malformed request");
	const int fd = make_socket(type);
	if (fd >= 0 && ioctl(fd, SIOCGIFINDEX, &cable) != 0)
		return false;
	message_start(&message, REQUEST_REPLY);
	message_put_number(&message, fd < 0 ? (uint32_t)-fd : 0);
	message_put_fd(&message, fd < 0 ? -1 : fd);
	const bool sent = channel_send(dialer, &message) == 0;
	if (fd >= 0)
		close(fd);
	return sent;
}

int
main(int argc, char **argv)
{
	static char name[32];
	struct channel dialer;

	if (argc == 2 && strcmp(argv[1], "--version") == 0) {
		puts("nova-outlet " NOVA_VERSION);
		return 0;
	}
	if (argc < 3) {
		fputs("nova-outlet is started by novad(8), not by hand\n", stderr);
		return argc == 2 && strcmp(argv[1], "--help") == 0 ? 0 : 2;
	}
	snprintf(name, sizeof(name), "novad: outlet %s", argv[2]);
	log_init(name, argc > 3);
	jail_drop_root((uid_t)strtoul(argv[1], NULL, 10), -1);
	channel_init(&dialer, OUTLET_FD_DIALER);
	jail_lock(&outlet_jail);
	while (serve(&dialer))
		continue;
	_exit(0);
}
