/*
 * nova-links makes what a VPC needs of the kernel. It keeps no list of what it has made: each
 * request compares what stands with what should, so making and repairing are one.
 *
 *   main.c     the requests                 kernel.c   netlink and sysctls
 *   device.c   veths, TAPs and their marks  space.c    namespaces
 *   routing.c  addresses, routes and rules  ruleset.c  nftables
 *   router.c   a VPC's router               service.c  the other two namespaces, and who runs there
 *
 * Addresses are in host order. A function that fails has called links_fail().
 */
#ifndef MONITOR_LINKS_LINKS_H
#define MONITOR_LINKS_LINKS_H

#include "monitor/helper/helper.h"

enum space {
	SPACE_ROUTER,
	SPACE_PODS,
	SPACE_METADATA,
	SPACE_COUNT
};

/* The present request. */
struct links {
	struct overlay_plan plan;
	uint32_t vni, mtu;
	struct overlay_range range;
	uint32_t repaired;
	struct overlay_result fault; /* the first since the last was reported */
	struct buffer results;
};

extern struct links links;

#define RECORDS_FOREACH(each, wanted) \
	for (const struct overlay_record *(each) = links.plan.records; \
	     (each) < links.plan.records + links.plan.count; (each)++) \
		if ((each)->kind == (wanted))

/* Notes "cannot ...: " and the error's name, and returns the error. It passes 0 through. */
int links_fail(int error, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same for a refusal, whose words are all there is to say. */
int links_refuse(int error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Counts a change, unless it failed. */
int links_changed(int error, const char *verb, const char *name);
/* Puts any fault that was noted down to this record. */
void links_report(const struct overlay_record *record);

static inline int
or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}

/* Refuses the router of a plan that could not work. */
int router_check(const struct overlay_record *router);
/* These two work in that namespace, which has been entered. */
int router_settle(int space, const struct overlay_record *router);
int service_settle(int space, enum space kind);
/* Returns a channel to a new child in that namespace. */
int service_start(enum space kind, const char *folder, bool verbose);

#endif
