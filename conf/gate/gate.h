/*
 * The change gate: what a new policy lets through that an old one did not, and whether that needs
 * approval. See nova-gate(7). It does no I/O. A report owns its text, and outlives the policies.
 */
#ifndef CONF_GATE_GATE_H
#define CONF_GATE_GATE_H

#include "conf/policy/policy.h"
#include "conf/yaml/arena.h"

/* In steps, each of about one rule or one pattern's state. */
#define GATE_EFFORT UINT64_C(2000000000)
#define GATE_LISTED_MAX 100000 /* widenings that are held, and again of those that pass */

/* Why a widening is held. */
enum gate_hold {
	HOLD_CREDENTIAL = 1 << 0,
	HOLD_WILDCARD = 1 << 1,
	HOLD_WRITE = 1 << 2,
	HOLD_TCP_PEER = 1 << 3,
	HOLD_UDP_PEER = 1 << 4,
	HOLD_DENY = 1 << 5,
	HOLD_AUDIT = 1 << 6,
	HOLD_LEARN = 1 << 7,
	HOLD_RELABEL = 1 << 8,
	HOLD_GUARD = 1 << 9,
	HOLD_TRUST = 1 << 10,
	HOLD_UNDECIDED = 1 << 11,
	HOLD_RUNTIME = 1 << 12,
	HOLD_END = 1 << 13,
};

/* What "novactl policy explain" answers for the example. */
struct gate_outcome {
	enum verdict verdict;
	const char *rule, *reason;
	bool granted; /* the widening's credential */
};

/* Text that does not apply is "". */
struct gate_widening {
	uint32_t holds; /* none if it passes */
	const char *from, *to;
	const char *rule, *pattern; /* of the new policy, that let the example through */
	const char *methods;        /* all that gain the example's path, between spaces */
	const char *credential;
	const char *note;    /* what changed, where the outcomes cannot show it */
	const char *example; /* a JSON object for "novactl policy explain" */
	const char *summary; /* the example, for people */
	struct gate_outcome before, after;
};

struct gate_report {
	struct arena arena;
	struct gate_widening **widenings;
	size_t count, held;
	/* There are more than those listed. If any of them holds, so does one here. */
	bool truncated;
};

/* Holds, as HOLD_UNDECIDED, once it has spent the effort. */
void gate_compare(const struct policy *old, const struct policy *new, uint64_t effort,
    struct gate_report *report);
void gate_report_free(struct gate_report *report);
/* Appends whom it joins, and by which rule. */
void gate_name_widening(struct buffer *line, const struct gate_widening *widening);
/* One word, and a few. */
const char *gate_hold_name(enum gate_hold hold);
const char *gate_hold_text(enum gate_hold hold);

#endif
