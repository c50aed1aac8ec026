#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/un.h>

#include "monitor/links/device.h"
#include "monitor/links/kernel.h"
#include "monitor/links/routing.h"
#include "monitor/links/ruleset.h"
#include "monitor/links/space.h"
#include "privsep/log.h"

/* Two for each VNI. They end where those of pods' sandboxes begin. */
#define UID_FIRST 0x6e000000U
#define CHILDREN_MAX 32 /* in one namespace: generations overlap in an upgrade */
#define FD_CHANNEL 3
#define FD_PLACE 4
/* A second, for each port. Connections get twice the rate at which nova-metadata answers 429. */
#define DHCP_RATE 10
#define CONNECTION_RATE 200

/*
 * A new namespace copies some of these from the machine's first. The last two are the pods' alone.
 */
static const struct sysctl settings[] = {
	{ "ipv4/ip_forward", "0" },
	{ "ipv4/ip_unprivileged_port_start", "0" },
	{ "ipv4/conf/all/rp_filter", "0" },
	{ "ipv4/conf/" OVERLAY_INSIDE "/rp_filter", "0" },
	{ "ipv4/conf/all/accept_redirects", "0" },
	{ "ipv4/conf/" OVERLAY_INSIDE "/accept_redirects", "0" },
	{ "ipv4/conf/all/accept_source_route", "0" },
	{ "ipv4/conf/all/accept_local", "1" },
	{ "ipv4/ping_group_range", "0\t2147483647" },
};

/* The ports share two sockets, so a flood must be dropped before it fills their queues. */
static int
limit_ports(void)
{
	char path[SPACE_PATH_SIZE];

	space_path(path, SPACE_METADATA, links.vni, SPACE_RULES);
	ruleset_begin(false);
	ruleset_chain("input", "filter", NF_INET_LOCAL_IN, 0, NF_ACCEPT);
	ruleset_match_meta(NFT_META_L4PROTO, &(uint8_t){ IPPROTO_UDP }, 1);
	ruleset_limit("dhcp", DHCP_RATE);
	ruleset_match_syn();
	ruleset_limit("http", CONNECTION_RATE);
	return ruleset_settle(path, NULL);
}

int
service_settle(int space, enum space kind)
{
	const bool pods = kind == SPACE_PODS;
	struct routing routing = { .anywhere = pods };
	struct device inside;
	int error = device_settle_cable(space, pods ? CABLE_PODS : CABLE_METADATA,
	    ether_aton(pods ? OVERLAY_MAC_PODS : OVERLAY_MAC_METADATA)->ether_addr_octet, &inside);

	if (error == 0)
		error = kernel_set(settings, COUNT(settings) - (pods ? 0 : 2));
	if (error != 0)
		return error;
	if (!pods)
		routing_want_address(&routing, inside.index,
		    (struct overlay_range){ helper.bounds.vpc.metadata, 32 });
	routing_want_route(&routing, inside.index, ROUTING_ANYWHERE, 0);
	error = routing_settle(&routing);
	return error != 0 || pods ? error : limit_ports();
}

/* Each child holds a name in its namespace for as long as it lives, which limits their number. */
static int
take_place(void)
{
	const int fd = or_errno(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));

	for (int i = 0; fd >= 0 && i < CHILDREN_MAX; i++) {
		struct sockaddr_un name = { .sun_family = AF_UNIX };

		snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "nova-links-%d", i);
		if (bind(fd, (const struct sockaddr *)&name, sizeof(name)) == 0)
			return fd;
	}
	if (fd >= 0)
		close(fd);
	return fd < 0 ? fd : -EBUSY;
}

/* It keeps only the capabilities with which it gives up root. */
static _Noreturn void
become(char *path, enum space kind, int channel, int place, bool verbose)
{
	char uid[16], vni[16], option[] = "-v";
	char *arguments[] = { strrchr(path, '/') + 1, uid, vni, verbose ? option : NULL, NULL };
	const int channel_copy = fcntl(channel, F_DUPFD, FD_PLACE + 1);
	const int place_copy = fcntl(place, F_DUPFD, FD_PLACE + 1);

	snprintf(uid, sizeof(uid), "%u", UID_FIRST + 2 * links.vni + (kind == SPACE_PODS));
	snprintf(vni, sizeof(vni), "%u", links.vni);
	if (setsid() >= 0 && dup2(channel_copy, FD_CHANNEL) >= 0 &&
	    dup2(place_copy, FD_PLACE) >= 0 && close_range(FD_PLACE + 1, ~0U, 0) == 0 &&
	    prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0) == 0 &&
	    prctl(PR_CAPBSET_DROP, CAP_NET_ADMIN, 0, 0, 0) == 0 &&
	    prctl(PR_CAPBSET_DROP, CAP_NET_RAW, 0, 0, 0) == 0)
		execv(path, arguments);
	log_fatal("cannot run %s: %s", path, strerror(errno));
}

static int
start(char *path, enum space kind, bool verbose)
{
	const int place = take_place();
	int ends[2];

	if (place < 0)
		return place;
	int result = or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	if (result == 0) {
		const pid_t pid = fork();

		if (pid == 0)
			become(path, kind, ends[1], place, verbose);
		result = pid < 0 ? -errno : ends[0];
		close(ends[1]);
		if (pid < 0)
			close(ends[0]);
	}
	close(place);
	return result;
}

int
service_start(enum space kind, const char *folder, bool verbose)
{
	const char *name = kind == SPACE_PODS ? "nova-outlet" : "nova-metadata";
	const int space = space_open(kind);
	char path[PATH_MAX + 16];

	if (space < 0)
		return links_fail(space, "find the namespace for %s", name);
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	space_enter(space);
	const int result = start(path, kind, verbose);
	space_enter(SPACE_HOST);
	close(space);
	return result < 0 ? links_fail(result, "start %s", name) : result;
}
