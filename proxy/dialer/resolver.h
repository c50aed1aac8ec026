/*
 * Names to addresses: dns.hosts, "localhost", then A and AAAA records from the configured servers.
 * It reads no file and tries no search domain. Askers of one name share a lookup and its result.
 */
#ifndef PROXY_DIALER_RESOLVER_H
#define PROXY_DIALER_RESOLVER_H

#include <sys/queue.h>

#include "privsep/address.h"

#define RESOLVER_ADDRESSES_MAX 32 /* from DNS, half for each family */

struct address_list {
	struct address addresses[RESOLVER_ADDRESSES_MAX];
	size_t count;
};

/* Its owner embeds it, zeroed, and sets "done". */
struct resolver_waiter {
	LIST_ENTRY(resolver_waiter) entry;
	bool waiting;
	/*
	 * The list is borrowed. It is empty with an error: -ENOENT, -ETIMEDOUT, -EIO or -ENOBUFS.
	 */
	void (*done)(struct resolver_waiter *waiter, int error, const struct address_list *list);
};

/* Before the jail. */
void resolver_init(void);
/* Follows a new ruleset: takes its servers, and empties the cache. */
void resolver_configure(void);
/* Calls "done" once, perhaps before it returns. Without use_dns, only dns.hosts is tried. */
void resolver_ask(struct resolver_waiter *waiter, const char *name, bool use_dns);
void resolver_cancel(struct resolver_waiter *waiter);

#endif
