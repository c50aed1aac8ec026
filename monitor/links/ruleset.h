/* One nftables table, which is written whole, in one transaction. One is built at a time. */
#ifndef MONITOR_LINKS_RULESET_H
#define MONITOR_LINKS_RULESET_H

#include "monitor/links/links.h"

#define RULESET_BURST_SECONDS 3 /* of its rate, for a source that has been quiet */

enum ruleset_field {
	RULESET_SOURCE = 12,
	RULESET_DESTINATION = 16
}; /* offsets in IPv4's header */

/* The host's table stands beside others. In a namespace of ours, no other is left. */
void ruleset_begin(bool on_host);
/* The rules that follow are this chain's. */
void ruleset_chain(
    const char *name, const char *type, uint32_t hook, int32_t priority, uint32_t policy);

/* A rule is any of these, and then one of the three that end it. */
void ruleset_match_meta(uint32_t key, const void *value, uint32_t size);
void ruleset_match_device(uint32_t key, const char *name);
void ruleset_match_range(enum ruleset_field field, struct overlay_range range, bool within);
void ruleset_match_connection(uint32_t key, uint32_t any_of);
void ruleset_match_ping(void);
void ruleset_match_syn(void);
void ruleset_verdict(uint32_t verdict);
void ruleset_translate(enum ruleset_field field, uint32_t address);
/* Drops what a source address sends over this rate, in a second. Each use needs its own name. */
void ruleset_limit(const char *name, uint32_t rate);

/*
 * Writes the table, unless the file shows that this was the last to be written and that the kernel
 * still lists it as it did then. Until "after", if given, has succeeded too, it is not done.
 */
int ruleset_settle(const char *path, int (*after)(void));
int ruleset_remove_from_host(const char *path);

#endif
