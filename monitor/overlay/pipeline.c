/*
 * Whatever no flow leads onwards is dropped, and a flow that refuses is always planned before those
 * that it guards. So a plan that is cut short by the limit lets less through, never more.
 */
#include <netinet/ip_icmp.h>
#include <stdio.h>

#include "monitor/overlay/pipeline.h"

/* The tables. */
#define ENTRY "0"     /* pins each port's addresses */
#define ARP "10"      /* answers for members, gateways and the metadata service */
#define SERVICE "15"  /* takes a VM's calls to the metadata service aside */
#define TRACK "20"    /* passes unicast to the connection tracker */
#define STRAYS "22"   /* knows a fragment's sender again */
#define SCREEN "25"   /* drops broken fragments and rogue DHCP */
#define ERRORS "27"   /* a port may send ICMP errors only about its own connections */
#define ROUTE "30"    /* finds the receiver */
#define JUDGE "40"    /* asks the sender's rules and the receiver's */
#define INGRESS "41"  /* a port with rules: asks each of its sets, and its ranges */
#define EGRESS "42"   /* likewise */
#define SETS "43"     /* if the other end is in the set, asks the rules that name it */
#define RULES "44"    /* allows */
#define VERDICT "50"  /* remembers a new connection */
#define RECORDED "55" /* the tracker's way back */
#define DELIVER "60"

/* The registers. A port is known by its address. */
#define SENDER "0"   /* a port of this host, or 0 */
#define RECEIVER "1" /* a port of this host, TO_ROUTER, or 0 */
#define PEER "2"     /* the receiver's host, if that is another */
#define CLIENT "3"   /* the sender may not answer DHCP */
#define SUBJECT "4"  /* the port whose rules are asked */
#define OUTWARD "5"  /* it began the connection */
#define OTHER "6"    /* the address at the other end */
#define ASKED "7"    /* a set, or 0 for the rules that have a range */
#define DENIED "8"   /* no rule has allowed it yet */
#define EARLIER "9"  /* the same, from the first of the two ports */
#define AGAIN "10"   /* the packet has been through RECORDED */
#define CALLED "11"  /* the protocol, and below it the port */

/*
 * The switch hides how a connection began from an ICMP error that goes towards the callee. So that
 * is also noted in the connection's mark and label.
 */
#define SOURCE "NXM_OF_IP_SRC"
#define TARGET "NXM_OF_IP_DST"
#define CALLER "NXM_NX_CT_NW_SRC"
#define CALLEE "NXM_NX_CT_NW_DST"
#define NOTED_CALLER "NXM_NX_CT_MARK"
#define NOTED_CALLED "NXM_NX_CT_LABEL[0..31]"

#define TO_ROUTER 1U /* which is no port's address */

#define LOAD(value, to) "set_field:" value "->reg" to ","
#define MOVE(field, to) "move:" field "[]->NXM_NX_REG" to "[],"
#define COPY(from, to) MOVE("NXM_NX_REG" from, to)
#define ASK(table) "resubmit(," table ")"
#define GO(table) "goto_table:" table
#define VALID "ct_state=-inv+trk"
#define TO_METADATA "set_field:" OVERLAY_MAC_METADATA "->eth_dst,output:%u"

#define CLAUSE_SIZE 64

struct writer {
	struct vpc *vpc;
	struct plan *plan;
	size_t object; /* the record that starts the present object */
	uint32_t id;   /* of its cookie */
};

/* Adds a flow to the present object. */
#define FLOW(writer, table, ...) \
	(has_room(writer) \
	        ? (void)plan_add((writer)->plan, (writer)->id, "table=" table "," __VA_ARGS__) \
	        : (void)0)

static bool
has_room(const struct writer *writer)
{
	if (writer->plan->by_match.count < PIPELINE_FLOWS_MAX)
		return true;
	vpc_fault(writer->vpc, writer->object, E2BIG,
	    "the VPC needs more than %d flows on this host", PIPELINE_FLOWS_MAX);
	return false;
}

/* A cookie is the record's kind, the VNI, and a number that lasts as long as the object. */
static void
begin(struct writer *writer, size_t index, uint32_t id)
{
	const uint64_t kind = writer->vpc->plan.records[index].kind;

	writer->plan->cookie = kind << 56 | (uint64_t)writer->vpc->vni << 32;
	writer->object = index;
	writer->id = id;
}

/* Writes ",FIELD=RANGE" as ovs-ofctl prints it, which is not at all if it is every address. */
static const char *
format_range(const char *field, struct overlay_range range, char text[CLAUSE_SIZE])
{
	text[0] = '\0';
	if (range.length == 32)
		snprintf(text, CLAUSE_SIZE, ",%s=%s", field, IP_TEXT(range.address));
	else if (range.length > 0)
		snprintf(
		    text, CLAUSE_SIZE, ",%s=%s/%u", field, IP_TEXT(range.address), range.length);
	return text;
}

/* The same, for the register OTHER. */
static const char *
format_other(struct overlay_range range, char text[CLAUSE_SIZE])
{
	text[0] = '\0';
	if (range.length == 32)
		snprintf(text, CLAUSE_SIZE, ",reg" OTHER "=%#x", range.address);
	else if (range.length > 0)
		snprintf(text, CLAUSE_SIZE, ",reg" OTHER "=%#x/%#x", range.address,
		    overlay_mask(range.length));
	return text;
}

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

#define ASK_CALLER(port, callee) \
	COPY(port, SUBJECT) LOAD("0x1", OUTWARD) MOVE(callee, OTHER) ASK(EGRESS) ","
#define ASK_CALLEE(port, caller) \
	COPY(port, SUBJECT) LOAD("0", OUTWARD) MOVE(caller, OTHER) ASK(INGRESS) ","
#define READ_CALLED \
	"move:NXM_NX_CT_NW_PROTO[]->NXM_NX_REG" CALLED "[16..23]," \
	"move:NXM_NX_CT_TP_DST[]->NXM_NX_REG" CALLED "[0..15],"
#define BOTH(first, second) \
	first COPY(DENIED, EARLIER) \
	second GO(VERDICT)
#define CLEARED "reg" DENIED "=0,reg" EARLIER "=0"
#define ALLOWED "ip," CLEARED

/*
 * Every packet is judged as the first of its connection would be now, so a rule that goes takes its
 * connections with it. One that belongs to no connection meets no rule.
 */
static void
plan_judge(struct writer *writer)
{
	FLOW(writer, JUDGE, "priority=100,ct_state=-rpl-inv+trk,ip actions=%s",
	    READ_CALLED BOTH(ASK_CALLER(SENDER, CALLEE), ASK_CALLEE(RECEIVER, CALLER)));
	FLOW(writer, JUDGE, "priority=200,ct_state=+rel-rpl-inv+trk,ip actions=%s",
	    "move:" NOTED_CALLED "->NXM_NX_REG" CALLED
	    "[]," BOTH(ASK_CALLER(SENDER, TARGET), ASK_CALLEE(RECEIVER, NOTED_CALLER)));
	FLOW(writer, JUDGE, "priority=100,ct_state=+rpl-inv+trk,ip actions=%s",
	    READ_CALLED BOTH(ASK_CALLER(RECEIVER, CALLEE), ASK_CALLEE(SENDER, CALLER)));
	FLOW(writer, JUDGE, "priority=100,ct_state=+inv+trk,ip actions=%s",
	    BOTH(COPY(SENDER, SUBJECT) ASK(EGRESS) ",", COPY(RECEIVER, SUBJECT) ASK(INGRESS) ","));
	/*
	 * The tracker takes up a forgotten TCP connection from any packet, and holds its sender to
	 * be the caller. From a server, that would let the client in as the one who answers.
	 */
	FLOW(writer, VERDICT,
	    "priority=300,ct_state=+new-inv+trk,ct_nw_proto=6,ct_tp_src=0x0/0x8000,tcp," CLEARED
	    ",tcp_flags=+ack actions=" GO(DELIVER));
	FLOW(writer, VERDICT,
	    "priority=200,ct_state=+new-inv+trk," ALLOWED ",reg" AGAIN
	    "=0 actions=ct(commit,table=" RECORDED ",zone=%u,exec(move:" SOURCE "[]->" NOTED_CALLER
	    "[],move:NXM_NX_REG" CALLED "[]->" NOTED_CALLED "))",
	    writer->vpc->zone);
	FLOW(writer, VERDICT, "priority=100," ALLOWED " actions=" GO(DELIVER));
	FLOW(writer, VERDICT, "priority=0 actions=drop");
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
	plan_judge(writer);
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
	    format_range("nw_src", writer->vpc->plan.records[0].network.range, inside));
	FLOW(writer, ENTRY, "priority=200,ip,in_port=%u actions=" GO(TRACK), link);
	FLOW(writer, ENTRY, "priority=200,arp,in_port=%u,arp_op=1 actions=" GO(ARP), link);
	FLOW(writer, DELIVER, "priority=100,ct_state=+trk,reg" RECEIVER "=%#x actions=output:%u",
	    TO_ROUTER, link);
}

/* Denies, and then gives the port's ranges and each of its sets a chance to allow. */
static void
plan_questions(
    struct writer *writer, const struct overlay_record *port, size_t count, uint8_t egress)
{
	static char questions[PLAN_TEXT_SIZE];
	size_t length = 0;

	questions[0] = '\0';
	for (const struct overlay_record *each = port + 1; each < port + count; each++) {
		char question[CLAUSE_SIZE];

		if (each->kind != OVERLAY_PORT_RULE || each->rule.egress != egress)
			continue;
		const size_t size =
		    (size_t)snprintf(question, sizeof(question), "," LOAD("%#x", ASKED) ASK("%s"),
		        each->rule.set, each->rule.set != 0 ? SETS : RULES);
		_Static_assert(
		    sizeof("," LOAD("0xffffffff", ASKED) ASK(SETS)) * (OVERLAY_PORT_SETS_MAX + 4) <
		        sizeof(questions),
		    "a port's sets fit one flow");
		if (strstr(questions, question) == NULL) {
			memcpy(questions + length, question, size + 1);
			length += size;
		}
	}
	FLOW(writer, "%s", "priority=100,reg" SUBJECT "=%#x actions=set_field:0x1->reg" DENIED "%s",
	    egress ? EGRESS : INGRESS, port->port.address, questions);
}

#define ALLOW " actions=set_field:0->reg" DENIED

/* The size is that of an aligned block of ports. */
static const char *
format_called(uint32_t protocol, uint32_t first, uint32_t size, char text[CLAUSE_SIZE])
{
	text[0] = '\0';
	if (protocol != 0)
		snprintf(text, CLAUSE_SIZE, ",reg" CALLED "=%#x/%#x", protocol << 16 | first,
		    0xffffff & ~(size - 1));
	return text;
}

/* A range of ports takes a flow for each aligned block in it, 30 at most. */
static void
plan_rule(struct writer *writer, uint32_t subject, const struct overlay_record *record)
{
	const uint32_t last = record->rule.last != 0 ? record->rule.last : UINT16_MAX;
	char called[CLAUSE_SIZE], other[CLAUSE_SIZE] = "", ends[2 * CLAUSE_SIZE];

	if (record->rule.set == 0)
		format_other(record->rule.range, other);
	snprintf(ends, sizeof(ends), "reg" SUBJECT "=%#x,reg" OUTWARD "=%#x%s,reg" ASKED "=%#x",
	    subject, record->rule.egress, other, record->rule.set);
	for (uint32_t first = record->rule.first, size; first <= last; first += size) {
		for (size = 1; first % (size * 2) == 0 && first + size * 2 - 1 <= last;)
			size *= 2;
		FLOW(writer, RULES, "priority=100," VALID ",ip,%s%s" ALLOW, ends,
		    format_called(record->rule.protocol, first, size, called));
	}
	/*
	 * The userspace tracker hands a whole datagram back as fragments, of which only the first
	 * has ports. The others are of no use without it.
	 */
	if (record->rule.last != 0 && writer->vpc->settings->userspace)
		FLOW(writer, RULES, "priority=100," VALID ",ip,%s%s,nw_frag=later" ALLOW, ends,
		    format_called(record->rule.protocol, 0, UINT16_MAX + 1, called));
}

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
	    own ? 210 : 200, number, mac.text, format_range("nw_src", range, source),
	    port->port.address, is_client(port), own ? SERVICE : TRACK);
	FLOW(writer, ENTRY,
	    "priority=200,arp,in_port=%u,dl_src=%s%s,arp_op=1,arp_sha=%s actions=" GO(ARP), number,
	    mac.text, format_range("arp_spa", range, source), mac.text);
	if (own)
		return;
	FLOW(writer, ERRORS, "priority=100,reg" SENDER "=%#x%s actions=" GO(ROUTE),
	    port->port.address, format_other(range, source));
	FLOW(writer, ROUTE, "priority=100,ip,dl_dst=%s%s actions=" LOAD("%#x", RECEIVER) GO(JUDGE),
	    mac.text, format_range("nw_dst", range, source), port->port.address);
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
			plan_questions(writer, port, count, (uint8_t)egress);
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
			plan_rule(writer, port->port.address, &port[i]);
	}
}

static void
plan_port(struct writer *writer, size_t index)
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

void
pipeline_plan(struct vpc *vpc, struct plan *plan)
{
	struct writer writer = { .vpc = vpc, .plan = plan };

	plan->exclusive = true;
	for (size_t i = 0; i < vpc->plan.count; i++) {
		const struct overlay_record *record = &vpc->plan.records[i];

		switch (record->kind) {
		case OVERLAY_NETWORK:
			begin(&writer, i, 0);
			plan_network(&writer, record);
			break;
		case OVERLAY_PEER:
			plan_peer(&writer, record->address);
			break;
		case OVERLAY_MEMBER:
			plan_member(&writer, record);
			break;
		case OVERLAY_SEGMENT:
			begin(&writer, i, record->segment.gateway);
			plan_segment(&writer, record);
			break;
		case OVERLAY_SET:
			begin(&writer, i, record->set);
			break;
		case OVERLAY_SET_ADDRESS:
			FLOW(&writer, SETS,
			    "priority=100,reg" OTHER "=%#x,reg" ASKED "=%#x actions=" ASK(RULES),
			    record->address, writer.id);
			break;
		case OVERLAY_PORT:
			begin(&writer, i, record->port.address);
			plan_port(&writer, i);
			break;
		case OVERLAY_ROUTER:
			begin(&writer, i, 0);
			if (vpc->links[LINK_ROUTER] != 0)
				plan_router(&writer, vpc->links[LINK_ROUTER]);
			break;
		default:
			break;
		}
	}
}
