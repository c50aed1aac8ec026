#include "monitor/overlay/port_flows.h"
#include "monitor/overlay/group_flows.h"

#define SENT_BY LOAD("%#x", SENDER) LOAD("%#x", CLIENT)

static uint32_t
is_client(const struct overlay_record *port)
{
	return (port->port.flags & OVERLAY_PORT_DHCP_CLIENT) != 0;
}

/*
 * Only the port's own address leads to the metadata service, which knows it by that. A port hears
 * only for the addresses that it may send from, or another could pass it an answer of its own.
 */
static void
plan_pin(struct writer *writer, const struct overlay_record *port, uint32_t number,
    struct overlay_range range)
{
	const bool own = range.length == 32 && range.address == port->port.address;
	const struct vpc_text mac = vpc_format_mac(port->port.mac);
	char source[CLAUSE_SIZE];

	FLOW(writer, ENTRY, "priority=%d,ip,in_port=%u,dl_src=%s%s actions=" SENT_BY GO("%s"),
	    own ? 210 : 200, number, mac.text, writer_format_range("nw_src", range, source),
	    port->port.address, is_client(port), own ? SERVICE : TRACK);
	FLOW(writer, ENTRY,
	    "priority=200,arp,in_port=%u,dl_src=%s%s,arp_op=1,arp_sha=%s actions=" GO(ARP), number,
	    mac.text, writer_format_range("arp_spa", range, source), mac.text);
	if (own)
		return;
	FLOW(writer, ERRORS, "priority=100,reg" SENDER "=%#x%s actions=" GO(ROUTE),
	    port->port.address, writer_format_other(range, source));
	FLOW(writer, ROUTE, "priority=100,ip,dl_dst=%s%s actions=" LOAD("%#x", RECEIVER) GO(JUDGE),
	    mac.text, writer_format_range("nw_dst", range, source), port->port.address);
}

static void
plan_tap(struct writer *writer, const struct overlay_record *port, size_t count, uint32_t number)
{
	const uint32_t address = port->port.address, metadata = writer->vpc->links[LINK_METADATA];
	const struct vpc_text mac = vpc_format_mac(port->port.mac);

	/* An answer would tell the guest that its own address is taken. */
	FLOW(writer, ENTRY, "priority=300,arp,in_port=%u,arp_tpa=%s actions=drop", number,
	    IP_TEXT(address));
	if (metadata != 0)
		FLOW(writer, ENTRY,
		    "priority=300,udp,in_port=%u,dl_src=%s,tp_src=68,tp_dst=67 "
		    "actions=set_field:%s->ip_src,set_field:%s->ip_dst," TO_METADATA,
		    number, mac.text, IP_TEXT(address), IP_TEXT(writer->vpc->settings->metadata),
		    metadata);
	plan_pin(writer, port, number, (struct overlay_range){ address, 32 });
	for (size_t i = 1; i < count && port[i].kind == OVERLAY_PORT_RANGE; i++)
		plan_pin(writer, port, number, port[i].range);
	FLOW(writer, DELIVER,
	    "priority=100,reg" RECEIVER "=%#x actions=set_field:%s->eth_dst,output:%u", address,
	    mac.text, number);
}

/* Pods share a link, so a packet may leave by the way that it came. */
static void
plan_pod(struct writer *writer, const struct overlay_record *port, uint32_t link)
{
	const uint32_t address = port->port.address;

	FLOW(writer, ENTRY,
	    "priority=200,ip,in_port=%u,nw_src=%s actions=set_field:%s->eth_src,"
	    "set_field:" OVERLAY_MAC_ROUTER "->eth_dst," SENT_BY GO(TRACK),
	    link, IP_TEXT(address), MAC_TEXT(port->port.mac), address, is_client(port));
	FLOW(writer, DELIVER,
	    "priority=100,ct_state=+trk,ip,reg" RECEIVER "=%#x,nw_dst=%s actions="
	    "set_field:" OVERLAY_MAC_PODS "->eth_dst,set_field:0->in_port,output:%u",
	    address, IP_TEXT(address), link);
}

static void
plan_open_port(
    struct writer *writer, const struct overlay_record *port, size_t count, uint32_t number)
{
	const bool limited[] = { (port->port.flags & OVERLAY_PORT_INGRESS) != 0,
		(port->port.flags & OVERLAY_PORT_EGRESS) != 0 };

	for (size_t egress = 0; egress < COUNT(limited); egress++) {
		if (limited[egress])
			group_flows_plan_questions(writer, port, count, (uint8_t)egress);
	}
	if (writer->vpc->settings->userspace)
		FLOW(writer, STRAYS,
		    "priority=100,ip,dl_src=%s,nw_frag=yes actions=" SENT_BY GO(SCREEN),
		    MAC_TEXT(port->port.mac), port->port.address, is_client(port));
	FLOW(writer, ERRORS, "priority=100,reg" SENDER "=%#x,reg" OTHER "=%#x actions=" GO(ROUTE),
	    port->port.address, port->port.address);
	if (port->port.tap[0] != '\0')
		plan_tap(writer, port, count, number);
	else
		plan_pod(writer, port, number);
	for (size_t i = 1; i < count; i++) {
		if (port[i].kind == OVERLAY_PORT_RULE && limited[port[i].rule.egress])
			group_flows_plan_rule(writer, port->port.address, &port[i]);
	}
}

void
port_flows_plan(struct writer *writer, size_t index)
{
	struct vpc *vpc = writer->vpc;
	const struct overlay_record *port = &vpc->plan.records[index];
	const bool is_pod = port->port.tap[0] == '\0';
	const uint32_t number = is_pod ? vpc->links[LINK_PODS] : vpc->states[index].port;
	const size_t before = writer->plan->by_match.count;
	struct overlay_result *result = vpc_result(vpc, index);
	size_t count = 1;

	while (index + count < vpc->plan.count &&
	    (port[count].kind == OVERLAY_PORT_RANGE || port[count].kind == OVERLAY_PORT_RULE))
		count++;
	result->cookie = writer->plan->cookie | writer->id;
	if (number == 0) {
		vpc_fault(vpc, index, ENODEV, "its link is not attached to %s", vpc->bridge);
		return;
	}
	/* These count what the port was refused. */
	if (is_pod)
		FLOW(writer, ENTRY, "priority=100,ip,in_port=%u,nw_src=%s actions=drop", number,
		    IP_TEXT(port->port.address));
	else
		FLOW(writer, ENTRY, "priority=100,in_port=%u actions=drop", number);
	if ((port->port.flags & OVERLAY_PORT_BLOCKED) == 0)
		plan_open_port(writer, port, count, number);
	result->flows = (uint32_t)(writer->plan->by_match.count - before);
}
