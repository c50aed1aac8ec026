/* One VPC while its plan is applied: what the switch has of it, and what became of each record. */
#ifndef MONITOR_OVERLAY_VPC_H
#define MONITOR_OVERLAY_VPC_H

#include <netinet/in.h>

#include "privsep/overlay.h"

/* The ports of a VPC that are not TAPs. */
enum vpc_link {
	LINK_TUNNEL,
	LINK_ROUTER,
	LINK_UPLINK,
	LINK_PODS,
	LINK_METADATA,
	LINK_COUNT
};

/* Of one record. */
struct vpc_state {
	uint32_t port;                 /* a TAP's number in OpenFlow, or 0 if it is not attached */
	struct overlay_result *result; /* or NULL, with nothing to report */
};

struct vpc {
	const struct overlay_settings *settings;
	struct overlay_plan plan;
	uint32_t vni;
	uint16_t zone; /* of connection tracking */
	char bridge[OVERLAY_NAME_SIZE];
	uint32_t links[LINK_COUNT]; /* their numbers in OpenFlow, or 0 */
	struct vpc_state *states;
	struct overlay_summary summary;
};

struct vpc_text {
	char text[SWITCH_MAC_SIZE];
};

/* These last until the end of the statement. */
#define IP_TEXT(address) (vpc_format_address(address).text)
#define MAC_TEXT(mac) (vpc_format_mac(mac).text)

/* Takes over the plan, which has been checked. Like the next two, it exits without memory. */
void vpc_init(struct vpc *vpc, const struct overlay_settings *settings, struct overlay_plan plan);
struct overlay_result *vpc_result(struct vpc *vpc, size_t index);
/* Only a record's first fault is kept. */
void vpc_fault(struct vpc *vpc, size_t index, int error, const char *format, ...) PRINTF_LIKE(4, 5);
/* Returns a sealed descriptor with the summary and the results. */
int vpc_report(const struct vpc *vpc);
void vpc_free(struct vpc *vpc);

struct vpc_text vpc_format_address(uint32_t address);
struct vpc_text vpc_format_mac(const uint8_t mac[6]);

#endif
