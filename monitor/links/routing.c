#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "monitor/links/kernel.h"
#include "monitor/links/routing.h"
#include "privsep/hash.h"

#define KEY_ATTRIBUTES 5
#define MAIN_PRIORITY 32766

/* The three are added, listed and removed alike. Two are the same if these parts of them are. */
struct subject {
	const char *name;
	uint16_t add, remove, get;
	size_t size;
	union {
		struct ifaddrmsg address;
		struct rtmsg route;
		struct fib_rule_hdr rule;
		uint8_t bytes[sizeof(struct rtmsg)];
	} mask;
	uint16_t attributes[KEY_ATTRIBUTES];
};

struct key {
	uint8_t fixed[sizeof(struct rtmsg)], attributes[KEY_ATTRIBUTES][IFNAMSIZ];
};

static const struct subject addresses = { "an address", RTM_NEWADDR, RTM_DELADDR, RTM_GETADDR,
	sizeof(struct ifaddrmsg), { .address = { .ifa_prefixlen = 0xff, .ifa_index = ~0U } },
	{ IFA_LOCAL, IFA_ADDRESS } };
static const struct subject routes = { "a route", RTM_NEWROUTE, RTM_DELROUTE, RTM_GETROUTE,
	sizeof(struct rtmsg),
	{ .route = { .rtm_dst_len = 0xff, .rtm_tos = 0xff, .rtm_table = 0xff, .rtm_type = 0xff } },
	{ RTA_DST, RTA_GATEWAY, RTA_OIF, RTA_PRIORITY, RTA_METRICS } };
static const struct subject rules = { "a routing rule", RTM_NEWRULE, RTM_DELRULE, RTM_GETRULE,
	sizeof(struct fib_rule_hdr),
	{ .rule = { .dst_len = 0xff, .src_len = 0xff, .table = 0xff, .action = 0xff } },
	{ FRA_PRIORITY, FRA_IIFNAME, FRA_OIFNAME, FRA_FWMARK } };

static struct nlmsghdr *
begin(const struct subject *subject, const void *fixed)
{
	return kernel_begin(subject->add, NLM_F_CREATE | NLM_F_APPEND, fixed, subject->size);
}

void
routing_want_address(struct routing *routing, uint32_t device, struct overlay_range address)
{
	struct nlmsghdr *request = begin(&addresses,
	    &(struct ifaddrmsg){ .ifa_family = AF_INET,
	        .ifa_prefixlen = (uint8_t)address.length,
	        .ifa_scope = device == ROUTING_LOOPBACK ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
	        .ifa_index = device });

	mnl_attr_put_u32(request, IFA_LOCAL, htonl(address.address));
	mnl_attr_put_u32(request, IFA_ADDRESS, htonl(address.address));
	mnl_attr_put_u32(request, IFA_FLAGS, IFA_F_NOPREFIXROUTE);
	buffer_append(&routing->addresses, request, request->nlmsg_len);
}

void
routing_want_route(
    struct routing *routing, uint32_t device, struct overlay_range range, uint32_t next_hop)
{
	const bool local = device == ROUTING_LOOPBACK;
	const uint8_t scope = local ? RT_SCOPE_HOST : RT_SCOPE_LINK;
	struct nlmsghdr *request = begin(&routes,
	    &(struct rtmsg){ .rtm_family = AF_INET,
	        .rtm_dst_len = (uint8_t)range.length,
	        .rtm_table = local ? RT_TABLE_LOCAL : RT_TABLE_MAIN,
	        .rtm_protocol = RTPROT_STATIC,
	        .rtm_scope = next_hop != 0 ? RT_SCOPE_UNIVERSE : scope,
	        .rtm_type = local ? RTN_LOCAL : RTN_UNICAST,
	        .rtm_flags = next_hop != 0 ? RTNH_F_ONLINK : 0 });

	mnl_attr_put_u32(request, RTA_DST, htonl(range.address & overlay_mask(range.length)));
	mnl_attr_put_u32(request, RTA_OIF, device);
	if (next_hop != 0)
		mnl_attr_put_u32(request, RTA_GATEWAY, htonl(next_hop));
	buffer_append(&routing->routes, request, request->nlmsg_len);
}

static void
want_rule(struct buffer *wanted, uint32_t priority, uint8_t table, const char *from)
{
	struct nlmsghdr *request = begin(&rules,
	    &(struct fib_rule_hdr){ .family = AF_INET, .table = table, .action = FR_ACT_TO_TBL });

	mnl_attr_put_u32(request, FRA_PRIORITY, priority);
	if (from != NULL)
		mnl_attr_put_strz(request, FRA_IIFNAME, from);
	buffer_append(wanted, request, request->nlmsg_len);
}

static struct key
key_of(const struct subject *subject, const struct nlmsghdr *message)
{
	const uint8_t *fixed = mnl_nlmsg_get_payload(message);
	struct key key = { 0 };

	for (size_t i = 0; i < subject->size; i++)
		key.fixed[i] = fixed[i] & subject->mask.bytes[i];
	for (size_t i = 0; i < KEY_ATTRIBUTES && subject->attributes[i] != 0; i++)
		kernel_copy(kernel_find(message, subject->size, subject->attributes[i]),
		    key.attributes[i], sizeof(key.attributes[i]));
	return key;
}

/* The kernel takes its own description of a thing as the request to remove it. */
static int
remove_found(const struct subject *subject, const struct nlmsghdr *found)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(found);
	const size_t size = mnl_nlmsg_get_payload_len(found);

	/* Those in the local table come and go with their addresses. */
	if (subject == &routes && route->rtm_protocol == RTPROT_KERNEL &&
	    route->rtm_table == RT_TABLE_LOCAL)
		return 0;
	const int error = size > KERNEL_REQUEST_SIZE / 2
	    ? -EMSGSIZE
	    : kernel_ask(NETLINK_ROUTE, kernel_begin(subject->remove, 0, route, size), NULL);
	return links_changed(
	    error == -ESRCH || error == -EADDRNOTAVAIL ? 0 : error, "remove", subject->name);
}

static int
settle(const struct subject *subject, const struct buffer *wanted)
{
	const struct rtmsg family = { .rtm_family = AF_INET };
	struct buffer found = { 0 };
	struct hash missing = { 0 };
	int error = wanted->failed ? -ENOMEM : 0;

	MESSAGES_FOREACH (each, wanted) {
		const struct key key = key_of(subject, each);

		error = error != 0 ? error : hash_put(&missing, &key, sizeof(key), (void *)each);
	}
	if (error == 0)
		error = kernel_ask(NETLINK_ROUTE,
		    kernel_begin(subject->get, NLM_F_DUMP, &family, subject->size), &found);
	error = links_fail(error, "look for %s", subject->name);
	MESSAGES_FOREACH (each, &found) {
		const struct key key = key_of(subject, each);

		if (error == 0 && hash_remove(&missing, &key, sizeof(key)) == NULL)
			error = remove_found(subject, each);
	}
	MESSAGES_FOREACH (each, wanted) {
		const struct key key = key_of(subject, each);

		if (error == 0 && hash_remove(&missing, &key, sizeof(key)) != NULL)
			error = links_changed(
			    kernel_ask(NETLINK_ROUTE, each, NULL), "add", subject->name);
	}
	hash_free(&missing, NULL);
	buffer_free(&found);
	return error;
}

int
routing_settle(struct routing *routing)
{
	struct buffer lookups = { 0 };

	routing_want_address(
	    routing, ROUTING_LOOPBACK, (struct overlay_range){ INADDR_LOOPBACK, 8 });
	/* bind(2) looks in the local table itself, whatever the rules say. */
	if (routing->anywhere)
		routing_want_route(routing, ROUTING_LOOPBACK, ROUTING_ANYWHERE, 0);
	/* It follows the usual rule: a request to remove that takes the first for the table. */
	if (routing->anywhere)
		want_rule(&lookups, 1, RT_TABLE_LOCAL, OVERLAY_INSIDE);
	else
		want_rule(&lookups, 0, RT_TABLE_LOCAL, NULL);
	want_rule(&lookups, MAIN_PRIORITY, RT_TABLE_MAIN, NULL);
	want_rule(&lookups, MAIN_PRIORITY + 1, RT_TABLE_DEFAULT, NULL);
	/* Routes are last, since a device loses them with its last address. */
	int error = settle(&rules, &lookups);
	if (error == 0)
		error = settle(&addresses, &routing->addresses);
	if (error == 0)
		error = settle(&routes, &routing->routes);
	buffer_free(&lookups);
	buffer_free(&routing->addresses);
	buffer_free(&routing->routes);
	return error;
}
