/*
 * nova-metadata gives the VMs of one VPC on one host their addresses and their metadata.
 * nova-links runs it in that VPC's metadata namespace, as "nova-metadata UID VNI [-v]", with a
 * channel to the engine. It ends with that channel, or with the namespace's device.
 *
 *   port.c     the roster, and each port's share     dhcp.c           DHCP
 *   visitor.c  connections                           imds.c, token.c  IMDSv2
 *                                                    tree.c           the paths
 */
#include <net/if.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <linux/rtnetlink.h>

#include "privsep/file.h"
#include "privsep/link.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"
#include "proxy/metadata/dhcp.h"
#include "proxy/metadata/imds.h"
#include "proxy/metadata/jail.h"
#include "proxy/metadata/token.h"
#include "proxy/metadata/visitor.h"

#define FD_ENGINE 3
#define HOP_LIMIT 1 /* so that a guest which routes or translates cannot pass a token on */

static struct {
	struct event_base *base;
	struct link engine;
	int dhcp, http, news;
	uint32_t device;
	struct event *requests, *changes;
} server;

static void
require(bool done, const char *what)
{
	if (!done)
		log_fatal("cannot %s: %s", what, strerror(errno));
}

static struct event *
watch(int fd, event_callback_fn callback)
{
	struct event *event = event_new(server.base, fd, EV_READ | EV_PERSIST, callback, NULL);

	require(event != NULL && event_add(event, NULL) == 0, "watch a socket");
	return event;
}

static void
on_dhcp(evutil_socket_t fd, short events, void *argument)
{
	char request[DHCP_REQUEST_MAX + 1];
	struct dhcp_reply reply;
	struct sockaddr_in peer = { 0 };
	socklen_t length = sizeof(peer);
	const ssize_t count =
	    recvfrom(fd, request, sizeof(request), 0, (struct sockaddr *)&peer, &length);
	/* The switch wrote this address, and readdresses what is sent to it. */
	struct port *port = count > 0 ? ports_find(ntohl(peer.sin_addr.s_addr)) : NULL;

	if (port == NULL ||
	    !dhcp_answer(
	        ports_network(), &port->instance, (struct slice){ request, (size_t)count }, &reply))
		return;
	peer.sin_port = htons(reply.unicast ? DHCP_CLIENT_PORT : DHCP_BROADCAST_PORT);
	/* A client asks again for a reply that is lost. */
	sendto(fd, reply.bytes, reply.length, 0, (const struct sockaddr *)&peer, sizeof(peer));
}

/* Without its device it serves nobody, and would keep a namespace that was replaced alive. */
static void
on_news(evutil_socket_t fd, short events, void *argument)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
	} news = { 0 };

	if ((recv(fd, &news, sizeof(news), 0) < 0 && errno != EAGAIN) ||
	    (news.header.nlmsg_type == RTM_DELLINK && news.link.ifi_index == (int)server.device))
		event_base_loopbreak(server.base);
}

/* Exiting is how it fails closed. Until the first roster, guests wait in the sockets' queues. */
static int
handle_publish(struct link *link, struct message *message)
{
	struct message contents = { .fd = -1 }, reply;
	uint64_t serial;
	int fd = -1;

	message_get_u64(message, &serial);
	int error = message_get_fd(message, &fd);
	if (error == 0)
		error = file_read_sealed(fd, &contents.bytes);
	if (error == 0)
		error = message_open(&contents);
	if (error == 0)
		error = ports_load(&contents, visitors_dismiss);
	if (error != 0)
		log_fatal("cannot load the leases: %s", strerror(-error));
	close(fd);
	buffer_empty_pools();
	if (server.requests == NULL) {
		server.requests = watch(server.dhcp, on_dhcp);
		require(visitors_start(server.base, server.http) == 0, "watch a socket");
	}
	message_start(&reply, ROSTER_APPLIED);
	message_put_number(&reply, serial);
	link_send(link, &reply);
	return message_end(message);
}

static void
on_engine_gone(struct link *link)
{
	event_base_loopbreak(server.base);
}

static bool
set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

/*
 * Low ports need no privilege in this namespace. They are shared with a predecessor, which lasts
 * as long as its own engine.
 */
static int
open_socket(int type, uint16_t port)
{
	const struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(port) };
	const int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || !set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)server.device) ||
	    !set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
	    !set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) ||
	    bind(fd, (const struct sockaddr *)&any, sizeof(any)) != 0)
		log_fatal("cannot bind port %u: %s", port, strerror(errno));
	return fd;
}

static void
open_sockets(void)
{
	const struct sockaddr_nl links = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
	struct rlimit files;

	server.news = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
	require(server.news >= 0 &&
	        bind(server.news, (const struct sockaddr *)&links, sizeof(links)) == 0,
	    "watch " OVERLAY_INSIDE);
	server.device = if_nametoindex(OVERLAY_INSIDE);
	require(server.device != 0, "find " OVERLAY_INSIDE);
	server.dhcp = open_socket(SOCK_DGRAM, DHCP_SERVER_PORT);
	server.http = open_socket(SOCK_STREAM, IMDS_PORT);
	require(set_option(server.http, IPPROTO_IP, IP_TTL, HOP_LIMIT) &&
	        listen(server.http, SOMAXCONN) == 0,
	    "listen");
	require(getrlimit(RLIMIT_NOFILE, &files) == 0, "read the limit on descriptors");
	files.rlim_cur = files.rlim_max;
	require(setrlimit(RLIMIT_NOFILE, &files) == 0, "raise the limit on descriptors");
}

static void
make_loop(void)
{
	static const struct link_handler handlers[] = { { ROSTER_PUBLISH, handle_publish } };
	static const struct link_kind kind = { "the engine", handlers, COUNT(handlers),
		on_engine_gone };
	struct event_config *config = event_config_new();

	require(config != NULL &&
	        event_config_set_flag(
	            config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK) == 0,
	    "make an event loop");
	server.base = event_base_new_with_config(config);
	event_config_free(config);
	require(server.base != NULL, "make an event loop");
	require(link_open(&server.engine, server.base, FD_ENGINE, &kind) == 0, "hear the engine");
	server.changes = watch(server.news, on_news);
}

int
main(int argc, char **argv)
{
	static char name[32];

	if (argc == 2 && strcmp(argv[1], "--version") == 0)
		return printf("nova-metadata %s\n", NOVA_VERSION) < 0;
	if (argc < 3) {
		fprintf(stderr, "nova-metadata is started by novad(8), not by hand\n");
		return argc == 2 && strcmp(argv[1], "--help") == 0 ? 0 : 2;
	}
	snprintf(name, sizeof(name), "novad: metadata %s", argv[2]);
	log_init(name, argc > 3);
	signal(SIGPIPE, SIG_IGN);
	jail_drop_root((uid_t)strtoul(argv[1], NULL, 10), -1);
	open_sockets();
	require(token_init() == 0, "make a key for tokens");
	make_loop();
	watchdog_start(server.base, 0);
	jail_lock(&metadata_jail);
	event_base_dispatch(server.base);
	_exit(0);
}
