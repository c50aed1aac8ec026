#include <stdio.h>

#include "monitor/switch/flows.h"

/* Table 0 says what may pass. These two are ours, and only our flows lead to them. */
#define TRACK "110"   /* notes the UDP that leaves, and knows its replies */
#define DELIVER "111" /* one flow for each address, which counts all that it receives */
#define ZONE "28271"  /* of connection tracking */

/*
 * A pod that takes no callers still gets the answers to its own calls. Nothing here can open a
 * connection, and only UDP needs the switch to remember anything.
 */
static const struct answer {
	const char *protocol, *condition;
} answers[] = {
	{ "tcp", "tcp_flags=+ack" },
	{ "tcp", "tcp_flags=+rst-ack" },
	{ "icmp", "icmp_type=0" },
	{ "icmp", "icmp_type=3" },
	{ "icmp", "icmp_type=11" },
};

void
flows_plan_vpc(struct plan *plan, const struct bounds *bounds, const struct survey *survey)
{
	const uint32_t uplink = survey->ports[SWITCH_UPLINK],
	               patch = survey->ports[SWITCH_VPC_PATCH];
	char subnet[ADDRESS_TEXT_SIZE];

	prefix_format(&bounds->subnet, subnet);
	plan_add(plan, 0, "table=0,priority=100,ip,in_port=%u,nw_dst=%s actions=output:%u", uplink,
	    subnet, patch);
	plan_add(plan, 0, "table=0,priority=100,ip,in_port=%u,nw_src=%s actions=output:%u", patch,
	    subnet, uplink);
	plan_add(plan, 0, "table=0,priority=0,in_port=%u actions=drop", patch);
}

static void
plan_arp_responder(struct plan *plan, const struct switch_settings *settings, uint32_t port)
{
	char gateway[ADDRESS_TEXT_SIZE], mac[SWITCH_MAC_SIZE];

	address_format(&settings->gateway, gateway);
	plan_format_mac(settings->gateway_mac, mac);
	plan_add(plan, 0,
	    "table=0,priority=200,arp,in_port=%u,arp_tpa=%s,arp_op=1 actions="
	    "move:NXM_OF_ETH_SRC[]->NXM_OF_ETH_DST[],set_field:%s->eth_src,set_field:2->arp_op,"
	    "move:NXM_NX_ARP_SHA[]->NXM_NX_ARP_THA[],set_field:%s->arp_sha,"
	    "move:NXM_OF_ARP_SPA[]->NXM_OF_ARP_TPA[],set_field:%s->arp_spa,IN_PORT",
	    port, gateway, mac, mac, gateway);
}

void
flows_plan_pod(struct plan *plan, const struct survey *survey, const struct address *address,
    struct switch_result *result)
{
	const uint32_t port = survey->ports[SWITCH_PORT],
	               patch = survey->ports[SWITCH_WORKLOAD_PATCH];
	char text[ADDRESS_TEXT_SIZE], mac[SWITCH_MAC_SIZE];
	struct flow *flow;

	address_format(address, text);
	flow = plan_add(plan, result->id,
	    "table=0,priority=200,ip,in_port=%u,nw_src=%s actions=goto_table:" TRACK, port, text);
	flow->result = result;
	flow->counters = &result->out;
	flow = plan_add(plan, result->id,
	    "table=" DELIVER ",priority=200,ip,in_port=%u,nw_dst=%s "
	    "actions=set_field:%s->eth_dst,output:%u",
	    patch, text, plan_format_mac(survey->mac, mac), port);
	flow->result = result;
	flow->counters = &result->in;
	if (!result->admits)
		return;
	flow = plan_add(plan, result->id,
	    "table=0,priority=200,ip,in_port=%u,nw_dst=%s actions=goto_table:" DELIVER, patch,
	    text);
	flow->result = result;
}

void
flows_plan_fixed(struct plan *plan, const struct bounds *bounds, const struct survey *survey)
{
	static struct switch_result node; /* which calls out as a pod does, and takes no callers */
	const uint32_t port = survey->ports[SWITCH_PORT],
	               patch = survey->ports[SWITCH_WORKLOAD_PATCH];
	char subnet[ADDRESS_TEXT_SIZE];

	prefix_format(&bounds->subnet, subnet);
	plan_arp_responder(plan, &bounds->ovs, port);
	plan_add(plan, 0, "table=0,priority=10,in_port=%u actions=drop", port);
	plan_add(
	    plan, 0, "table=0,priority=10,ip,in_port=%u,nw_dst=%s actions=drop", patch, subnet);
	for (const struct answer *each = answers; each < answers + COUNT(answers); each++)
		plan_add(plan, 0,
		    "table=0,priority=20,%s,in_port=%u,nw_dst=%s,%s actions=goto_table:" DELIVER,
		    each->protocol, patch, subnet, each->condition);
	/* Fragments stay clear of the tracker, which would hold them back to join them. */
	plan_add(plan, 0,
	    "table=0,priority=20,udp,in_port=%u,nw_dst=%s,nw_frag=no "
	    "actions=ct(table=" TRACK ",zone=" ZONE ")",
	    patch, subnet);
	plan_add(plan, 0,
	    "table=" TRACK ",priority=20,ct_state=+est+rpl+trk,udp,in_port=%u "
	    "actions=goto_table:" DELIVER,
	    patch);
	plan_add(plan, 0,
	    "table=" TRACK ",priority=20,udp,in_port=%u,nw_frag=no "
	    "actions=ct(commit,table=" DELIVER ",zone=" ZONE ")",
	    port);
	/*
	 * The userspace tracker lets go of other bridges' unfinished fragments among our packets.
	 */
	plan_add(plan, 0,
	    "table=" DELIVER ",priority=20,udp,in_port=%u,nw_frag=no actions=output:%u", port,
	    patch);
	plan_add(
	    plan, 0, "table=" TRACK ",priority=10,ip,in_port=%u actions=output:%u", port, patch);
	if (address_is_ipv4(&bounds->ovs.address))
		flows_plan_pod(plan, survey, &bounds->ovs.address, &node);
}
