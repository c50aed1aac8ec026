/*
 * Reads a packet's headers. Every read is a copy, so it does not matter how the packet is stored.
 */
#ifndef BPFPROG_WIRE_PACKET_H
#define BPFPROG_WIRE_PACKET_H

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "bpfprog/wire_maps.h"

#include <bpf/bpf_endian.h>

#define LOOPBACK_DEVICE 1
#define EXTENSION_HEADERS_MAX 8
#define PORT_DNS 53

#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

static __always_inline struct wire_address
address_of_ipv4(__u32 word)
{
	return (struct wire_address){ { 0, 0, bpf_htonl(0xffff), word } };
}

static __always_inline bool
address_is_ipv4(const struct wire_address *address)
{
	return (address->words[0] | address->words[1] | (address->words[2] ^ bpf_htonl(0xffff))) ==
	    0;
}

static __always_inline bool
address_equal(const struct wire_address *one, const struct wire_address *other)
{
	return ((one->words[0] ^ other->words[0]) | (one->words[1] ^ other->words[1]) |
	           (one->words[2] ^ other->words[2]) | (one->words[3] ^ other->words[3])) == 0;
}

/* A call to the unspecified address goes to loopback too. */
static __always_inline bool
address_is_loopback(const struct wire_address *address)
{
	const __u32 last = bpf_ntohl(address->words[3]);

	if (address_is_ipv4(address))
		return last >> 24 == 127 || last == 0;
	return (address->words[0] | address->words[1] | address->words[2]) == 0 && last <= 1;
}

static __always_inline bool
packet_is_loopback(const struct packet *packet)
{
	return packet->local && address_is_loopback(&packet->tuple.remote);
}

static __always_inline bool
packet_is_connected(const struct __sk_buff *skb)
{
	const struct bpf_sock *socket = skb->sk;

	return socket != NULL && socket->state == BPF_TCP_ESTABLISHED;
}

static __always_inline bool
packet_read_ipv4(struct __sk_buff *skb, struct packet *packet)
{
	struct iphdr header;

	if (bpf_skb_load_bytes(skb, 0, &header, sizeof(header)) != 0)
		return false;
	packet->tuple.local = address_of_ipv4(header.saddr);
	packet->tuple.remote = address_of_ipv4(header.daddr);
	/* The kernel cuts fragments after we have run, and joins them before: this is a raw one. */
	packet->tuple.transport =
	    (header.frag_off & bpf_htons(0x3fff)) != 0 ? IPPROTO_FRAGMENT : header.protocol;
	packet->payload = header.ihl * 4U;
	packet->routed = header.ihl != 5;
	return true;
}

static __always_inline bool
is_extension(__u32 type)
{
	return type == IPPROTO_HOPOPTS || type == IPPROTO_DSTOPTS || type == IPPROTO_ROUTING;
}

static __always_inline bool
packet_read_ipv6(struct __sk_buff *skb, struct packet *packet)
{
	struct ipv6hdr header;

	if (bpf_skb_load_bytes(skb, 0, &header, sizeof(header)) != 0)
		return false;
	__builtin_memcpy(&packet->tuple.local, &header.saddr, sizeof(header.saddr));
	__builtin_memcpy(&packet->tuple.remote, &header.daddr, sizeof(header.daddr));
	packet->tuple.transport = header.nexthdr;
	packet->payload = sizeof(header);
	for (__u32 i = 0; i < EXTENSION_HEADERS_MAX && is_extension(packet->tuple.transport); i++) {
		struct ipv6_opt_hdr extension;

		packet->routed |= packet->tuple.transport == IPPROTO_ROUTING;
		if (bpf_skb_load_bytes(skb, packet->payload, &extension, sizeof(extension)) != 0)
			return false;
		packet->tuple.transport = extension.nexthdr;
		packet->payload += (extension.hdrlen + 1U) * 8;
	}
	packet->routed |= is_extension(packet->tuple.transport);
	return true;
}

static __always_inline bool
packet_read_transport(struct __sk_buff *skb, struct packet *packet)
{
	const __u32 transport = packet->tuple.transport;
	struct {
		__u16 source, destination;
		__u32 sequence, acknowledged;
		__u8 offset, flags;
	} header;

	if (transport == IPPROTO_ICMP || transport == IPPROTO_ICMPV6)
		return bpf_skb_load_bytes(skb, packet->payload, &packet->flags, 1) == 0;
	if (transport == IPPROTO_TCP) {
		if (bpf_skb_load_bytes(skb, packet->payload, &header, sizeof(header)) != 0)
			return false;
		packet->payload += (header.offset >> 4) * 4U;
		packet->sequence = bpf_ntohl(header.sequence);
		packet->flags = header.flags;
	} else if (transport == IPPROTO_UDP) {
		if (bpf_skb_load_bytes(skb, packet->payload, &header, 8) != 0)
			return false;
		packet->payload += 8;
	} else {
		return true;
	}
	packet->tuple.local_port = bpf_ntohs(header.source);
	packet->tuple.remote_port = bpf_ntohs(header.destination);
	return true;
}

/*
 * Fills in the rest of a zeroed packet, as one that the pod sends. Returns whether it could be
 * read.
 */
VERIFIED_ONCE int
packet_read(struct __sk_buff *skb, struct packet *packet)
{
	if (packet == NULL)
		return false;
	if (skb->protocol == bpf_htons(ETH_P_IP) ? !packet_read_ipv4(skb, packet)
	                                         : !packet_read_ipv6(skb, packet))
		return false;
	return packet_read_transport(skb, packet) && packet->payload <= skb->len;
}

/* Makes it one that the pod receives. */
static __always_inline void
packet_turn(struct packet *packet)
{
	const struct tuple was = packet->tuple;

	packet->tuple =
	    (struct tuple){ was.remote, was.local, was.remote_port, was.local_port, was.transport };
}

/*
 * The kernel sends these from raw sockets of its own, which belong to whichever cgroup made the
 * network namespace: neighbour and multicast discovery, errors, and replies to pings and strays.
 */
static __always_inline bool
packet_is_upkeep(const struct __sk_buff *skb, const struct packet *packet)
{
	const __u8 type = packet->flags;

	switch (packet->tuple.transport) {
	case IPPROTO_ICMP:
		return type == 0 || type == 3 || type == 11 || type == 12;
	case IPPROTO_ICMPV6:
		return type <= 4 || (type >= 129 && type <= 137) || type == 143;
	case IPPROTO_TCP:
		return (type & TCP_SYN) == 0 && packet->payload == skb->len;
	default:
		return packet->tuple.transport == IPPROTO_IGMP;
	}
}

#endif
