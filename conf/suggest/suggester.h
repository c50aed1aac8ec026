/*
 * The inside of a suggester, for this folder alone. record.c reads a line, need.c asks the policy
 * what that call lacks and files it under a pair, and rules.c makes rules of the pairs.
 */
#ifndef CONF_SUGGEST_SUGGESTER_H
#define CONF_SUGGEST_SUGGESTER_H

#include "conf/suggest/suggest.h"
#include "conf/yaml/arena.h"

/* A denial in the log. Text that is absent is "". */
struct record {
	struct place place;
	bool ingress;
	bool passed;    /* the verdict was would_deny */
	bool lookup;    /* of a name, and not a call */
	bool truncated; /* the method or the path was cut */
	const char *tenant, *workload, *peer, *source, *dest, *rule, *reason;
	struct policy_request request; /* each ends in NUL, but for a path that had a query */
	bool has_request;
	char host[HOST_SIZE];
	struct address address;
	bool is_address;
	uint16_t port;
	enum transport transport;
};

/* What a rule has beside "http". It is a key in a table, so each starts as all zeroes. */
struct ends {
	char tenant[TENANT_SIZE];
	const struct policy_workload *caller, *callee; /* NULL for the one that is outside */
	const char *authority;                         /* of a caller outside, or NULL */
	const char *outsider_key;                      /* such as "external" or "cidr"; or NULL */
	char outsider[HOST_SIZE];
	uint16_t port;
	enum transport transport;
};

/* What the log shows of a pair. */
enum sign {
	SIGN_LOOKUP = 1 << 0,
	SIGN_CONNECTION = 1 << 1,
	SIGN_REQUEST = 1 << 2,
	SIGN_PORT_FIXED = 1 << 3, /* a rule for 443 would not do for these calls to port 80 */
	SIGN_TLS = 1 << 4,        /* other rules for the host add TLS to requests */
	SIGN_PLAINTEXT = 1 << 5,  /* they do not */
	SIGN_PORT_RAISED = 1 << 6,
	SIGN_CROWDED = 1 << 7,
	SIGN_TUNNEL = 1 << 8, /* a connection that the caller's own check saw */
};

struct pair {
	struct ends ends;
	uint32_t signs;       /* none once another pair stands for it */
	struct hash requests; /* a set of "METHOD PATTERN", each with its NUL */
};

struct suggester {
	const struct policy *policy;
	const char *trust_domain;
	struct report *report;
	struct suggest_counts counts;
	struct arena arena;
	struct hash pairs, warned;
	size_t calls, bytes;
};

/* record.c */

/* Counts a denial for which no rule is suggested, and says why, once for each caller and place. */
void record_leave_out(struct suggester *suggester, const struct record *record, const char *format,
    ...) PRINTF_LIKE(3, 4);

/* need.c */

void need_take(struct suggester *suggester, const struct record *record);
struct pair *need_pair(struct suggester *suggester, const struct ends *ends);

#endif
