#include <stdio.h>

#include "monitor/overlay/group_flows.h"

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
void
group_flows_plan_judge(struct writer *writer)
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

/* Denies, and then gives the port's ranges and each of its sets a chance to allow. */
void
group_flows_plan_questions(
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
void
group_flows_plan_rule(struct writer *writer, uint32_t subject, const struct overlay_record *record)
{
	const uint32_t last = record->rule.last != 0 ? record->rule.last : UINT16_MAX;
	char called[CLAUSE_SIZE], other[CLAUSE_SIZE] = "", ends[2 * CLAUSE_SIZE];

	if (record->rule.set == 0)
		writer_format_other(record->rule.range, other);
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
