/*
 * A VPC on one host, and the requests to the two root helpers that make it so. nova-links makes the
 * devices, the namespaces and the router; nova-overlay the bridge, its ports and its flows.
 *
 * A plan is a sealed array of records. Addresses in it are IPv4, as numbers in host order. Every
 * name on the host is made here from the VNI, but for a TAP's, which must have the bounds' prefix.
 */
#ifndef PRIVSEP_OVERLAY_H
#define PRIVSEP_OVERLAY_H

#include "privsep/switch.h"

#define OVERLAY_NAME_SIZE 16 /* IFNAMSIZ */
#define OVERLAY_VNI_MAX 0xffffff
#define OVERLAY_VNIS_MAX 32768 /* in a host's range: each has a conntrack zone */
#define OVERLAY_VPCS_MAX 1024  /* on one host */
#define OVERLAY_MTU_MIN 576
#define OVERLAY_MTU_MAX 9000
#define OVERLAY_RECORDS_MAX (1 << 19)
#define OVERLAY_PORT_SETS_MAX 32 /* that one port's rules name, in each direction */

/* Each takes the VNI. The four veths have OVERLAY_INSIDE, or OVERLAY_OUTSIDE, at their far end. */
#define OVERLAY_BRIDGE "br-vpc%u"
#define OVERLAY_TUNNEL "nvx%u"
#define OVERLAY_VETH_ROUTER "nvr%u"
#define OVERLAY_VETH_UPLINK "nvu%u"
#define OVERLAY_VETH_PODS "nvp%u"
#define OVERLAY_VETH_METADATA "nvm%u"
#define OVERLAY_INSIDE "vpc0"
#define OVERLAY_OUTSIDE "uplink0"

/* Namespaces are mounted on these, beneath run_dir. */
#define OVERLAY_NETNS_ROUTER "netns/router-%u"
#define OVERLAY_NETNS_PODS "netns/pods-%u"
#define OVERLAY_NETNS_METADATA "netns/metadata-%u"

/* Of OVERLAY_INSIDE in each. They are the same in every VPC, and no port may have their prefix. */
#define OVERLAY_MAC_ROUTER "02:6e:76:00:00:01"
#define OVERLAY_MAC_PODS "02:6e:76:00:00:02"
#define OVERLAY_MAC_METADATA "02:6e:76:00:00:03"

/* The key "vpc" of novad.yaml, or all zeros. It has no padding, and travels as bytes. */
struct overlay_settings {
	uint32_t underlay; /* this host's end of every tunnel */
	uint32_t metadata; /* the metadata service's address */
	uint32_t vni_start, vni_end;
	uint32_t userspace; /* the datapath is netdev */
	char tap_prefix[OVERLAY_NAME_SIZE];
	char uplink_bridge[OVERLAY_NAME_SIZE]; /* or empty: this host is no gateway */
	char run_dir[SWITCH_PATH_SIZE];        /* the switch's sockets */
};

struct overlay_range {
	uint32_t address, length;
};

static inline uint32_t
overlay_mask(uint32_t length)
{
	return length == 0 ? 0 : UINT32_MAX << (32 - length);
}

static inline bool
overlay_contains(struct overlay_range range, uint32_t address)
{
	return ((address ^ range.address) & overlay_mask(range.length)) == 0;
}

/* A plan has them in this order, but that a set's and a port's own follow each at once. */
enum overlay_kind {
	OVERLAY_NETWORK = 1, /* exactly one */
	OVERLAY_PEER,
	OVERLAY_MEMBER, /* every port of the VPC, on any host */
	OVERLAY_SEGMENT,
	OVERLAY_SET,
	OVERLAY_SET_ADDRESS,
	OVERLAY_PORT,
	OVERLAY_PORT_RANGE, /* it may also send from these */
	OVERLAY_PORT_RULE,
	OVERLAY_ROUTER, /* at most one, on the gateway */
	OVERLAY_EXTERNAL,
};

#define OVERLAY_PORT_BLOCKED 1U     /* nothing passes, either way */
#define OVERLAY_PORT_DHCP_CLIENT 2U /* it may not answer DHCP */
#define OVERLAY_PORT_INGRESS 4U     /* only what a rule allows may begin towards it */
#define OVERLAY_PORT_EGRESS 8U      /* and from it */

/* What is not used is zero. */
struct overlay_record {
	uint32_t kind;
	union {
		struct {
			uint32_t vni, mtu;
			struct overlay_range range;
			uint32_t router_host; /* this host, a peer, or 0 */
		} network;
		uint32_t address; /* a peer's on the underlay, or one of a set */
		struct {
			uint32_t address, host; /* the second is this host or a peer */
			uint8_t mac[6];
		} member;
		struct {
			struct overlay_range range;
			uint32_t gateway;
		} segment;
		uint32_t set; /* its number, which is not 0 */
		struct {
			uint32_t address, flags;
			char tap[OVERLAY_NAME_SIZE]; /* empty for a pod */
			uint8_t mac[6];              /* that it may send from */
		} port;
		struct overlay_range range;
		struct {
			uint8_t egress, protocol; /* IPPROTO_TCP, _UDP or _ICMP; or 0 for any */
			uint16_t first, last;     /* destination ports; zeros for all */
			uint32_t set; /* the other end is in this set, or else the range */
			struct overlay_range range;
		} rule;
		struct {
			struct overlay_range range; /* its public address, and the pool's length */
			uint32_t next_hop;
		} router;
		struct {
			uint32_t outside, inside;
		} external;
	};
};

/* Of a record that is not as planned, and of every port. */
struct overlay_result {
	uint32_t index, error; /* an errno, or 0 */
	uint64_t cookie;       /* these two come from nova-overlay */
	uint32_t flows;
	char why[124];
};

/* It starts the reply's descriptor, and the results follow. */
struct overlay_summary {
	uint32_t flows, added, removed; /* that stand now, and that this request changed */
	uint32_t repaired;              /* anything else that it had to make, change or remove */
};

/* Each gets a REQUEST_REPLY, in which any fault follows the errno, in words. */
enum overlay_request {
	/*
	 * Engine, to nova-links and then to nova-overlay: a plan's descriptor -> a sealed summary
	 * and results. Afterwards the host has what the plan says for that VNI, and nothing else of
	 * ours.
	 */
	OVERLAY_APPLY = 1100,
	/* Engine, in the other order: VNI... All that is ours and belongs to another is removed. */
	OVERLAY_KEEP,
	/* Engine, to nova-links: VNI -> a channel to a new nova-metadata in that VPC. */
	OVERLAY_METADATA,
	/*
	 * Dialer, to nova-links: VNI -> a channel to a new nova-outlet, which makes pods' sockets.
	 */
	OVERLAY_OUTLET,
};

/* A plan that has been checked: its order, its limits, and every field against the settings. */
struct overlay_plan {
	const struct overlay_record *records;
	size_t count;
};

/* False on a node without VPCs. */
bool overlay_settings_sound(const struct overlay_settings *settings);
/*
 * Gives -EBADMSG or -ERANGE, and the index of the record at fault. It does no I/O. A port must be a
 * member on this host, a rule's set must be in the plan, and a range has no bit past its length.
 */
int overlay_plan_check(
    const struct overlay_plan *plan, const struct overlay_settings *settings, size_t *index);
/* Maps the request's sealed descriptor, and checks it. The caller still closes that. */
int overlay_plan_load(int fd, const struct overlay_settings *settings, struct overlay_plan *plan);
void overlay_plan_free(struct overlay_plan *plan);

#endif
