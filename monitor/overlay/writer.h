/*
 * The tables and registers of a VPC's bridge, and the way to add a flow.
 *
 * Whatever no flow leads onwards is dropped, and a flow that refuses is always planned before those
 * that it guards. So a plan that is cut short by the limit lets less through, never more.
 */
#ifndef MONITOR_OVERLAY_WRITER_H
#define MONITOR_OVERLAY_WRITER_H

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
	(writer_has_room(writer) \
	        ? (void)plan_add((writer)->plan, (writer)->id, "table=" table "," __VA_ARGS__) \
	        : (void)0)

/* If not, the present object gets a fault. */
bool writer_has_room(const struct writer *writer);
/* A cookie is the record's kind, the VNI, and a number that lasts as long as the object. */
void writer_begin(struct writer *writer, size_t index, uint32_t id);
/* Writes ",FIELD=RANGE" as ovs-ofctl prints it, which is not at all if it is every address. */
const char *writer_format_range(
    const char *field, struct overlay_range range, char text[CLAUSE_SIZE]);
/* The same, for the register OTHER. */
const char *writer_format_other(struct overlay_range range, char text[CLAUSE_SIZE]);

#endif
