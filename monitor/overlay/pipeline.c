#include <netinet/ip_icmp.h>

#include "monitor/overlay/group_flows.h"
#include "monitor/overlay/pipeline.h"
#include "monitor/overlay/port_flows.h"
#include "monitor/overlay/writer.h"

static void
answer_arp(struct writer *writer, uint32_t address, const char *mac)
{
	FLOW(writer, ARP,
	    "priority=100,arp,arp_tpa=%s actions=move:NXM_OF_ETH_SRC[]->NXM_OF_ETH_DST[],"
	    "set_field:%s->eth_src,set_field:2->arp_op,move:NXM_NX_ARP_SHA[]->NXM_NX_ARP_THA[],"
	    "set_field:%s->arp_sha,move:NXM_OF_ARP_SPA[]->NXM_OF_ARP_TPA[],"
	    "set_field:%s->arp_spa,IN_PORT",
	    IP_TEXT(address), mac, mac, IP_TEXT(address));
}

/* The match is an address or a MAC. The receiver is a port's address, or TO_ROUTER. */
static void
route(struct writer *writer, const char *match, const char *value, uint32_t receiver, uint32_t host)
{
	const bool here = host == writer->vpc->settings->underlay;

	FLOW(writer, ROUTE, "%s=%s actions=" LOAD("%#x", "%s") GO(JUDGE), match, value,
	    here ? receiver : host, here ? RECEIVER : PEER);
}

static void
plan_screen(struct writer *writer)
{
	const unsigned zone = writer->vpc->zone;

	FLOW(writer, ENTRY, "priority=400,vlan_tci=0x1000/0x1000 actions=drop");
	FLOW(writer, ENTRY, "priority=0 actions=drop");
	FLOW(writer, SERVICE, "priority=0 actions=" GO(TRACK));
	FLOW(writer, TRACK, "priority=200,dl_dst=01:00:00:00:00:00/01:00:00:00:00:00 actions=drop");
	FLOW(writer, TRACK, "priority=200,ip,nw_dst=224.0.0.0/3 actions=drop");
	FLOW(writer, TRACK, "priority=200,ip,nw_dst=%s actions=drop",
	    IP_TEXT(writer->vpc->settings->metadata));
	FLOW(writer, TRACK, "priority=200,ip,nw_src=%s actions=drop",
	    IP_TEXT(writer->vpc->settings->metadata));
	FLOW(writer, TRACK, "priority=100,ip actions=ct(table=" STRAYS ",zone=%u)", zone);

	FLOW(writer, SCREEN, "priority=200,udp,reg" CLIENT "=0x1,tp_src=67 actions=drop");
	FLOW(writer, SCREEN, "priority=200,udp,reg" CLIENT "=0x1,tp_dst=68 actions=drop");
	/* A fragment shows its ports only to the tracker. */
	FLOW(writer, SCREEN, "priority=200,ct_state=+inv+trk,ip,nw_frag=yes actions=drop");
	FLOW(writer, SCREEN,
	    "priority=200,ct_state=-rpl-inv+trk,ct_nw_proto=17,ct_tp_src=67,udp,reg" CLIENT
	    "=0x1 actions=drop");
	FLOW(writer, SCREEN,
	    "priority=200,ct_state=-rpl-inv+trk,ct_nw_proto=17,ct_tp_dst=68,udp,reg" CLIENT
	    "=0x1 actions=drop");
	/*
	 * The userspace tracker lets go of the fragments that it held among any later packets, of
	 * whatever bridge, and they take on that packet's registers. So nothing is sent on from it
	 * without a look at the zone, and a fragment's two ends are found anew.
	 */
	FLOW(writer, STRAYS, "priority=0 actions=" GO(SCREEN));
	FLOW(writer, SCREEN, "priority=100,ct_state=+trk,ct_zone=%u actions=" GO(ROUTE), zone);
	FLOW(writer, RECORDED, "priority=200,ip,nw_frag=yes actions=%s",
	    LOAD("0", RECEIVER) LOAD("0", PEER) LOAD("0x1", AGAIN) ASK(STRAYS));
	FLOW(writer, RECORDED, "priority=100," VALID ",ct_zone=%u actions=" GO(DELIVER), zone);
}

/*
 * The tracker relates an ICMP error to the connection that it quotes, whoever sent it. Only the
 * sender's host knows which addresses are the sender's, so an error must not leave it unrelated.
 */
static void
plan_errors(struct writer *writer)
{
	static const int types[] = { ICMP_DEST_UNREACH, ICMP_SOURCE_QUENCH, ICMP_REDIRECT,
		ICMP_TIME_EXCEEDED, ICMP_PARAMETERPROB };
	const unsigned zone = writer->vpc->zone;

	for (size_t i = 0; i < COUNT(types); i++)
		FLOW(writer, SCREEN,
		    "priority=200,ct_state=-rel+trk,icmp,icmp_type=%d actions=drop", types[i]);
	FLOW(writer, SCREEN, "priority=150,ct_state=+rel+rpl-inv+trk,ct_zone=%u,ip actions=%s",
	    zone, MOVE(CALLEE, OTHER) GO(ERRORS));
	FLOW(writer, SCREEN, "priority=150,ct_state=+rel-rpl-inv+trk,ct_zone=%u,ip actions=%s",
	    zone, MOVE(NOTED_CALLER, OTHER) GO(ERRORS));
	FLOW(writer, ERRORS, "priority=100,reg" SENDER "=0 actions=" GO(ROUTE));
}

/* Its answers are not tracked, and only a TAP takes an untracked packet from DELIVER. */
static void
plan_metadata(struct writer *writer, uint32_t link)
{
	const struct vpc_text metadata = vpc_format_address(writer->vpc->settings->metadata);

	FLOW(writer, SERVICE, "priority=100,tcp,nw_dst=%s,tp_dst=80 actions=" TO_METADATA,
	    metadata.text, link);
	FLOW(writer, ENTRY, "priority=200,tcp,in_port=%u,nw_src=%s,tp_src=80 actions=%s", link,
	    metadata.text, MOVE(TARGET, RECEIVER) GO(DELIVER));
	FLOW(writer, ENTRY, "priority=200,udp,in_port=%u,nw_src=%s,tp_src=67,tp_dst=68 actions=%s",
	    link, metadata.text, MOVE(TARGET, RECEIVER) GO(DELIVER));
	/* A broadcast's address would name no port, so the service asks for one by UDP port 67. */
	FLOW(writer, ENTRY, "priority=200,udp,in_port=%u,nw_src=%s,tp_src=67,tp_dst=67 actions=%s",
	    link, metadata.text,
	    MOVE(TARGET, RECEIVER) "set_field:255.255.255.255->ip_dst,"
	                           "set_field:68->udp_dst," GO(DELIVER));
}

static void
plan_network(struct writer *writer, const struct overlay_record *record)
{
	plan_screen(writer);
	plan_errors(writer);
	group_flows_plan_judge(writer);
	answer_arp(writer, writer->vpc->settings->metadata, OVERLAY_MAC_METADATA);
	if (writer->vpc->links[LINK_METADATA] != 0)
		plan_metadata(writer, writer->vpc->links[LINK_METADATA]);
	if (record->network.router_host != 0)
		route(writer, "priority=100,dl_dst", OVERLAY_MAC_ROUTER, TO_ROUTER,
		    record->network.router_host);
}

static void
plan_peer(struct writer *writer, uint32_t peer)
{
	const uint32_t tunnel = writer->vpc->links[LINK_TUNNEL];

	if (tunnel == 0)
		return;
	FLOW(writer, ENTRY, "priority=200,ip,tun_src=%s,in_port=%u actions=" GO(TRACK),
	    IP_TEXT(peer), tunnel);
	FLOW(writer, DELIVER,
	    "priority=100,reg" PEER "=%#x actions=set_field:%s->tun_dst,output:%u", peer,
	    IP_TEXT(peer), tunnel);
}

static void
plan_member(struct writer *writer, const struct overlay_record *record)
{
	const uint32_t address = record->member.address, host = record->member.host;
	const struct vpc_text mac = vpc_format_mac(record->member.mac);

	answer_arp(writer, address, mac.text);
	route(writer, "priority=200,ip,nw_dst", IP_TEXT(address), address, host);
	if (host != writer->vpc->settings->underlay)
		route(writer, "priority=100,dl_dst", mac.text, address, host);
}

static void
plan_segment(struct writer *writer, const struct overlay_record *record)
{
	const struct overlay_range range = record->segment.range;
	const uint32_t router = writer->vpc->links[LINK_ROUTER];

	if (range.length <= 30)
		FLOW(writer, TRACK, "priority=200,ip,nw_dst=%s actions=drop",
		    IP_TEXT(range.address | ~overlay_mask(range.length)));
	answer_arp(writer, record->segment.gateway, OVERLAY_MAC_ROUTER);
	if (router != 0)
		FLOW(writer, ENTRY, "priority=300,ip,in_port=%u,nw_src=%s actions=" GO(TRACK),
		    router, IP_TEXT(record->segment.gateway));
}

static void
plan_router(struct writer *writer, uint32_t link)
{
	char inside[CLAUSE_SIZE];

	/* Nobody outside may pass for a member, and so for one of a set. */
	FLOW(writer, ENTRY, "priority=250,ip,in_port=%u%s actions=drop", link,
	    writer_format_range("nw_src", writer->vpc->plan.records[0].network.range, inside));
	FLOW(writer, ENTRY, "priority=200,ip,in_port=%u actions=" GO(TRACK), link);
	FLOW(writer, ENTRY, "priority=200,arp,in_port=%u,arp_op=1 actions=" GO(ARP), link);
	FLOW(writer, DELIVER, "priority=100,ct_state=+trk,reg" RECEIVER "=%#x actions=output:%u",
	    TO_ROUTER, link);
}

void
pipeline_plan(struct vpc *vpc, struct plan *plan)
{
	struct writer writer = { .vpc = vpc, .plan = plan };

	plan->exclusive = true;
	for (size_t i = 0; i < vpc->plan.count; i++) {
		const struct overlay_record *record = &vpc->plan.records[i];

		switch (record->kind) {
		case OVERLAY_NETWORK:
			writer_begin(&writer, i, 0);
			plan_network(&writer, record);
			break;
		case OVERLAY_PEER:
			plan_peer(&writer, record->address);
			break;
		case OVERLAY_MEMBER:
			plan_member(&writer, record);
			break;
		case OVERLAY_SEGMENT:
			writer_begin(&writer, i, record->segment.gateway);
			plan_segment(&writer, record);
			break;
		case OVERLAY_SET:
			writer_begin(&writer, i, record->set);
			break;
		case OVERLAY_SET_ADDRESS:
			FLOW(&writer, SETS,
			    "priority=100,reg" OTHER "=%#x,reg" ASKED "=%#x actions=" ASK(RULES),
			    record->address, writer.id);
			break;
		case OVERLAY_PORT:
			writer_begin(&writer, i, record->port.address);
			port_flows_plan(&writer, i);
			break;
		case OVERLAY_ROUTER:
			writer_begin(&writer, i, 0);
			if (vpc->links[LINK_ROUTER] != 0)
				plan_router(&writer, vpc->links[LINK_ROUTER]);
			break;
		default:
			break;
		}
	}
}
