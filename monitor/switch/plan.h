/*
 * Compares the flows that one bridge should have with those that ovs-ofctl lists, and writes the
 * changes. No I/O. Flows are compared as text, so ours are spelt exactly as ovs-ofctl prints them.
 */
#ifndef MONITOR_SWITCH_PLAN_H
#define MONITOR_SWITCH_PLAN_H

#include <sys/queue.h>

#include "privsep/buffer.h"
#include "privsep/hash.h"
#include "privsep/switch.h"

/* A cookie of ours is "nova", and then a pod's id or 0. */
#define PLAN_COOKIE UINT64_C(0x6e6f766100000000)
#define PLAN_COOKIE_FILTER "cookie=0x6e6f766100000000/0xffffffff00000000"
#define PLAN_TEXT_SIZE 2048

enum flow_state {
	FLOW_MISSING,
	FLOW_STANDING,
	FLOW_TAKEN, /* another's flow has its table, priority and match */
};

struct flow {
	STAILQ_ENTRY(flow) entry;
	uint64_t cookie;
	struct switch_result *result;     /* of its pod, or NULL */
	struct switch_counters *counters; /* where its own go, or NULL */
	enum flow_state state;
	const char *actions;
	char match[]; /* "table=N,priority=N,..." */
};

struct plan {
	STAILQ_HEAD(, flow) flows;
	struct hash by_match;
	uint64_t cookie;         /* which plan_add() joins to an id */
	bool exclusive;          /* the bridge is ours, and any other flow on it is removed */
	uint32_t added, removed; /* by the last comparison's changes */
};

void plan_init(struct plan *plan);
void plan_free(struct plan *plan);
/*
 * The text is "table=N,priority=N,MATCH actions=ACTIONS". Of two flows with one match, the first
 * stays and is returned. Exits if memory has run out.
 */
struct flow *plan_add(struct plan *plan, uint32_t id, const char *format, ...) PRINTF_LIKE(3, 4);
/*
 * Sets each flow's state and counters, and replaces "changes" with input for "ovs-ofctl add-flows".
 * Returns how many flows that adds, or -EPROTO for a listing that cannot be read.
 */
int plan_compare(struct plan *plan, struct slice listing, struct buffer *changes);
/* As ovs-ofctl prints one. Returns text. */
const char *plan_format_mac(const uint8_t mac[6], char text[SWITCH_MAC_SIZE]);

#endif
