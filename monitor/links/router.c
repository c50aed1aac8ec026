#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <netinet/ether.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>

#include "monitor/links/device.h"
#include "monitor/links/kernel.h"
#include "monitor/links/routing.h"
#include "monitor/links/ruleset.h"
#include "monitor/links/space.h"

#define EXTERNALS_MAX 1024
/* The first comes before the switch has the uplink's port. The uplink's alias counts them down. */
#define ANNOUNCEMENTS 4
#define DUE "announcements due: "
#define KNOWN (NF_CT_STATE_BIT(IP_CT_ESTABLISHED) | NF_CT_STATE_BIT(IP_CT_RELATED))
#define LINK_LOCAL ((struct overlay_range){ 0xa9fe0000, 16 })
#define ONE(address) ((struct overlay_range){ address, 32 })

/* No VPC may call these through its router: they are the operator's own, or nobody's. */
static const struct overlay_range unroutable[] = {
	{ 0x00000000, 8 },  /* 0.0.0.0 */
	{ 0x0a000000, 8 },  /* 10.0.0.0 */
	{ 0x64400000, 10 }, /* 100.64.0.0 */
	{ 0x7f000000, 8 },  /* 127.0.0.0 */
	{ 0xa9fe0000, 16 }, /* 169.254.0.0 */
	{ 0xac100000, 12 }, /* 172.16.0.0 */
	{ 0xc0a80000, 16 }, /* 192.168.0.0 */
	{ 0xe0000000, 3 },  /* 224.0.0.0 */
};

static const struct sysctl settings[] = {
	{ "ipv4/ip_forward", "1" },
	{ "ipv4/conf/" OVERLAY_INSIDE "/forwarding", "1" },
	{ "ipv4/conf/" OVERLAY_OUTSIDE "/forwarding", "1" },
	/* The operator's network must never hear of a tenant's gateway address. */
	{ "ipv4/conf/all/arp_ignore", "1" },
	{ "ipv4/conf/all/arp_announce", "2" },
	{ "ipv4/conf/all/proxy_arp", "0" },
	{ "ipv4/conf/" OVERLAY_OUTSIDE "/proxy_arp", "0" },
	{ "ipv4/conf/all/accept_redirects", "0" },
	{ "ipv4/conf/all/accept_source_route", "0" },
	{ "ipv4/conf/all/send_redirects", "0" },
	{ "ipv4/conf/" OVERLAY_INSIDE "/send_redirects", "0" },
};

/* Of the present router. The first is its own address, which stands for no one inside. */
static struct mapping {
	uint32_t outside, inside;
} mappings[1 + EXTERNALS_MAX];
static size_t mapping_count;

#define EXTERNALS_FOREACH(each) \
	for (const struct mapping *(each) = mappings + 1; (each) < mappings + mapping_count; \
	     (each)++)

int
router_check(const struct overlay_record *router)
{
	const struct overlay_range pool = router->router.range;

	if (overlay_contains(pool, links.range.address) ||
	    overlay_contains(links.range, pool.address) ||
	    overlay_contains(links.range, router->router.next_hop))
		return links_refuse(-EADDRINUSE, "the public pool overlaps the VPC's own range");
	mappings[0] = (struct mapping){ pool.address, 0 };
	mapping_count = 1;
	RECORDS_FOREACH (each, OVERLAY_EXTERNAL) {
		const uint32_t outside = each->external.outside;

		if (outside == pool.address || outside == router->router.next_hop)
			links_refuse(-EADDRINUSE, "the address is the router's, or its next hop's");
		else if (overlay_contains(links.range, outside))
			links_refuse(-EADDRINUSE, "the address is in the VPC's own range");
		else if (mapping_count == COUNT(mappings))
			links_refuse(
			    -ENOSPC, "a router takes %d external addresses", EXTERNALS_MAX);
		else
			mappings[mapping_count++] =
			    (struct mapping){ outside, each->external.inside };
		links_report(each);
	}
	return 0;
}

static void
drop_from(const char *device, enum ruleset_field field, struct overlay_range range, bool within)
{
	ruleset_match_device(NFT_META_IIFNAME, device);
	ruleset_match_range(field, range, within);
	ruleset_verdict(NF_DROP);
}

static void
accept_connection(uint32_t key, uint32_t any_of)
{
	ruleset_match_connection(key, any_of);
	ruleset_verdict(NF_ACCEPT);
}

static void
write_filters(void)
{
	const struct overlay_range metadata = ONE(helper.bounds.vpc.metadata);

	/* Ahead of conntrack, so that nothing forged can pass for part of a connection. */
	ruleset_chain("arrive", "filter", NF_INET_PRE_ROUTING, -300, NF_ACCEPT);
	drop_from(OVERLAY_INSIDE, RULESET_SOURCE, links.range, false);
	drop_from(OVERLAY_OUTSIDE, RULESET_SOURCE, links.range, true);
	drop_from(OVERLAY_OUTSIDE, RULESET_SOURCE, LINK_LOCAL, true);
	drop_from(OVERLAY_OUTSIDE, RULESET_SOURCE, metadata, true);
	drop_from(OVERLAY_OUTSIDE, RULESET_DESTINATION, links.range, true);

	ruleset_chain("input", "filter", NF_INET_LOCAL_IN, 0, NF_DROP);
	ruleset_match_ping();
	ruleset_verdict(NF_ACCEPT);

	ruleset_chain("forward", "filter", NF_INET_FORWARD, 0, NF_DROP);
	accept_connection(NFT_CT_STATE, KNOWN);
	/* These would leave untranslated. */
	ruleset_match_connection(NFT_CT_STATE, NF_CT_STATE_INVALID_BIT | NF_CT_STATE_UNTRACKED_BIT);
	ruleset_verdict(NF_DROP);
	accept_connection(NFT_CT_STATUS, IPS_DST_NAT);
	for (size_t i = 0; i < COUNT(unroutable); i++)
		drop_from(OVERLAY_INSIDE, RULESET_DESTINATION, unroutable[i], true);
	drop_from(OVERLAY_INSIDE, RULESET_DESTINATION, metadata, true);
	ruleset_match_device(NFT_META_IIFNAME, OVERLAY_INSIDE);
	ruleset_match_device(NFT_META_OIFNAME, OVERLAY_OUTSIDE);
	ruleset_verdict(NF_ACCEPT);
}

/* These name no device, so a member that calls an external address is seen as any outsider is. */
static void
write_translations(void)
{
	ruleset_chain("inward", "nat", NF_INET_PRE_ROUTING, -100, NF_ACCEPT);
	EXTERNALS_FOREACH (each) {
		ruleset_match_range(RULESET_DESTINATION, ONE(each->outside), true);
		ruleset_translate(RULESET_DESTINATION, each->inside);
	}
	ruleset_chain("outward", "nat", NF_INET_POST_ROUTING, 100, NF_ACCEPT);
	EXTERNALS_FOREACH (each) {
		ruleset_match_range(RULESET_SOURCE, ONE(each->inside), true);
		ruleset_translate(RULESET_SOURCE, each->outside);
	}
	ruleset_match_range(RULESET_SOURCE, links.range, true);
	ruleset_translate(RULESET_SOURCE, mappings[0].outside);
}

static uint32_t
address_in(const struct nlattr *tuple, uint16_t end)
{
	uint32_t address = 0;

	kernel_copy(kernel_find_nested(kernel_find_nested(tuple, CTA_TUPLE_IP), end), &address,
	    sizeof(address));
	return ntohl(address);
}

/* Whether the rules would now translate a connection as they did when it began. */
static bool
is_current(const struct nlattr *original, const struct nlattr *reply)
{
	const uint32_t caller = address_in(original, CTA_IP_V4_SRC);
	const uint32_t called = address_in(original, CTA_IP_V4_DST);
	const uint32_t seen_as = address_in(reply, CTA_IP_V4_DST);
	bool source_holds =
	    seen_as == (overlay_contains(links.range, caller) ? mappings[0].outside : caller);
	bool has_own = false;
	uint32_t reached = called;

	EXTERNALS_FOREACH (each) {
		if (each->outside == called)
			reached = each->inside;
		/* One that has several keeps the connections of each. */
		if (each->inside == caller) {
			source_holds = (has_own && source_holds) || seen_as == each->outside;
			has_own = true;
		}
	}
	return source_holds && reached == address_in(reply, CTA_IP_V4_SRC);
}

static struct nlmsghdr *
about_connections(uint16_t type, uint16_t flags)
{
	return kernel_begin((uint16_t)(NFNL_SUBSYS_CTNETLINK << 8 | type), flags,
	    &(struct nfgenmsg){ .nfgen_family = AF_INET }, sizeof(struct nfgenmsg));
}

/*
 * A connection keeps its translation for life, so it would go on reaching an address's last owner.
 */
static int
end_stale_connections(void)
{
	const size_t fixed = sizeof(struct nfgenmsg);
	struct buffer connections = { 0 };
	int error = kernel_ask(
	    NETLINK_NETFILTER, about_connections(IPCTNL_MSG_CT_GET, NLM_F_DUMP), &connections);

	MESSAGES_FOREACH (each, &connections) {
		const struct nlattr *original = kernel_find(each, fixed, CTA_TUPLE_ORIG);

		if (error != 0 || original == NULL ||
		    is_current(original, kernel_find(each, fixed, CTA_TUPLE_REPLY)))
			continue;
		struct nlmsghdr *request = about_connections(IPCTNL_MSG_CT_DELETE, 0);
		mnl_attr_put(request, original->nla_type, mnl_attr_get_payload_len(original),
		    mnl_attr_get_payload(original));
		error = kernel_ask(NETLINK_NETFILTER, request, NULL);
		error = error == -ENOENT ? 0 : error;
	}
	buffer_free(&connections);
	return links_fail(error, "end the connections of a moved address");
}

/* As RFC 5227 has it: a request for the address, from the address. */
static int
announce(const struct device *uplink)
{
	const struct sockaddr_ll everyone = { AF_PACKET, htons(ETH_P_ARP), (int)uplink->index,
		.sll_halen = ETH_ALEN, .sll_addr = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };
	struct ether_arp arp = { .ea_hdr = { htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN,
		                     sizeof(arp.arp_spa), htons(ARPOP_REQUEST) } };
	const int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return links_fail(-errno, "announce the public addresses");
	memcpy(arp.arp_sha, uplink->mac, ETH_ALEN);
	for (size_t i = 0; i < mapping_count; i++) {
		const uint32_t address = htonl(mappings[i].outside);

		memcpy(arp.arp_spa, &address, sizeof(address));
		memcpy(arp.arp_tpa, &address, sizeof(address));
		/* One that is lost is no fault: that is why there are several. */
		sendto(fd, &arp, sizeof(arp), MSG_DONTWAIT, (const struct sockaddr *)&everyone,
		    sizeof(everyone));
	}
	close(fd);
	return 0;
}

static int
announce_if_due(const struct device *uplink, bool changed)
{
	const unsigned long due =
	    changed ? ANNOUNCEMENTS : strtoul(uplink->alias + strlen(DUE), NULL, 10);
	char alias[DEVICE_ALIAS_SIZE] = "";

	if (due == 0)
		return 0;
	if (due > 1)
		snprintf(alias, sizeof(alias), DUE "%lu", due - 1);
	const int error = announce(uplink);
	return error != 0 ? error : device_set_alias(uplink, alias);
}

static int
settle_routing(const struct overlay_record *router, uint32_t inside, uint32_t uplink)
{
	struct routing routing = { 0 };

	RECORDS_FOREACH (each, OVERLAY_SEGMENT)
		routing_want_address(&routing, inside, ONE(each->segment.gateway));
	routing_want_address(&routing, uplink, router->router.range);
	EXTERNALS_FOREACH (each)
		routing_want_address(&routing, uplink, ONE(each->outside));
	routing_want_route(&routing, inside, links.range, 0);
	routing_want_route(&routing, uplink, router->router.range, 0);
	routing_want_route(&routing, uplink, ROUTING_ANYWHERE, router->router.next_hop);
	return routing_settle(&routing);
}

int
router_settle(int space, const struct overlay_record *router)
{
	const uint32_t before = links.repaired, public = htonl(router->router.range.address);
	uint8_t mac[ETH_ALEN] = { 0x02, 0x6e };
	char path[SPACE_PATH_SIZE];
	struct device inside, uplink;

	memcpy(mac + 2, &public, sizeof(public));
	space_path(path, SPACE_ROUTER, links.vni, SPACE_RULES);
	ruleset_begin(false);
	write_filters();
	write_translations();
	int error = ruleset_settle(path, end_stale_connections);
	/* It must not forward by rules that are missing or out of date. */
	if (error != 0)
		kernel_set(&(struct sysctl){ settings[0].path, "0" }, 1);
	if (error == 0)
		error = device_settle_cable(
		    space, CABLE_ROUTER, ether_aton(OVERLAY_MAC_ROUTER)->ether_addr_octet, &inside);
	if (error == 0)
		error = device_settle_cable(space, CABLE_UPLINK, mac, &uplink);
	if (error == 0)
		error = kernel_set(settings, COUNT(settings));
	if (error == 0)
		error = settle_routing(router, inside.index, uplink.index);
	return error != 0 ? error : announce_if_due(&uplink, links.repaired != before);
}
