/*
 * A finding: an act that a runtime policy denied or reported. See nova-findings(5).
 *
 * The type is closed. Only finding_make() creates one, and it redacts every text, so whatever takes
 * a finding can never see the bytes that a pod chose. A new text is a new entry in the enum.
 */
#ifndef CONF_FINDINGS_FINDING_H
#define CONF_FINDINGS_FINDING_H

#include "bpfprog/observation.h"
#include "privsep/buffer.h"

#define FINDING_TEXT_MAX 20480                      /* the longest path, all of it escaped */
#define FINDING_COUNT_MAX (((uint64_t)1 << 53) - 1) /* what any reader of JSON can hold */
#define FINDING_FINGERPRINT_LENGTH 32

enum finding_text {
	FINDING_POLICY, /* empty for a denial that no policy accounts for */
	FINDING_NODE,
	FINDING_TENANT,
	FINDING_WORKLOAD,
	FINDING_POD,
	FINDING_UID,
	/* As a policy would spell it: a path, a name or else an address, or a protocol. */
	FINDING_TARGET,
	/* Of a network or a protocol. */
	FINDING_HOST,
	FINDING_ADDRESS,
	FINDING_TRANSPORT, /* such as "tcp" */
	/* Of an open or an exec. */
	FINDING_COMMAND,
	FINDING_ARGUMENTS, /* with spaces between them; in a draft, each ends with a NUL */
	FINDING_TEXTS,
};

/* No text may go here. */
struct finding_facts {
	uint64_t count;
	uint64_t first_ms, last_ms; /* since the epoch */
	enum behavior behavior;
	uint32_t pid;  /* or 0 */
	uint16_t port; /* or 0 */
	bool enforced; /* this policy refused the act, and did not just report it */
	bool inexact;  /* the target was redacted, escaped or cut, so no policy can name it */
};

/* The texts are any bytes. Those that do not apply may be left zeroed. */
struct finding_draft {
	struct finding_facts facts;
	struct slice texts[FINDING_TEXTS];
	struct slice secret; /* one more thing to redact, wherever it stands; or empty */
};

struct finding;

/* These three return NULL if memory has run out. */
struct finding *finding_make(const struct finding_draft *draft);
/* The same act, as another policy sees it. */
struct finding *finding_for_policy(
    const struct finding *finding, struct slice policy, bool enforced);
struct finding *finding_copy(const struct finding *finding);
void finding_free(struct finding *finding); /* takes NULL */

/* Valid UTF-8 with no control character, and "" where it does not apply. */
const char *finding_text(const struct finding *finding, enum finding_text which);
const struct finding_facts *finding_facts(const struct finding *finding);
/* In hex. Findings that are one to a reader have the same. */
const char *finding_fingerprint(const struct finding *finding);
/* The memory that it takes. */
size_t finding_size(const struct finding *finding);
/* Adds the other's count, and widens the times to cover it. */
void finding_absorb(struct finding *finding, const struct finding *other);

/* "deny", "would_deny", or for dns "unexpected". */
const char *finding_verdict(const struct finding *finding);
/* As OpenReports grades it: "fail", or for dns "warn". */
const char *finding_result(const struct finding *finding);
/* Appends a sentence for people. */
void finding_describe(const struct finding *finding, struct buffer *text);

#endif
