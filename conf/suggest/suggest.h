/*
 * From an audit log to the rules that would allow its denials; see nova-learn(7). No I/O.
 *
 * Workloads chose the hosts, methods and paths in the log, so all of it is taken as hostile. The
 * rules depend on which calls the log holds, and not on their order or number.
 */
#ifndef CONF_SUGGEST_SUGGEST_H
#define CONF_SUGGEST_SUGGEST_H

#include <jansson.h>

#include "conf/policy/policy.h"
#include "conf/yaml/report.h"

#define SUGGEST_LINE_MAX ((size_t)1 << 20)
#define SUGGEST_CALLS_MAX 200000 /* destinations, and their requests with ids folded */
#define SUGGEST_BYTES_MAX ((size_t)64 << 20)

struct suggester;

/* Lines of the log. */
struct suggest_counts {
	uint64_t records, damaged;
	/* Each denial, or would-be denial, is one of these. */
	uint64_t taken, allowed, left_out, overflowed;
};

/* Borrows all three. The report gets a warning for each kind of line that is left out. */
struct suggester *suggest_new(
    const struct policy *policy, const char *trust_domain, struct report *report);
void suggest_take_line(struct suggester *suggester, struct place place, struct slice line);
const struct suggest_counts *suggest_counts(const struct suggester *suggester);
/* Once, after the last line. A new array of { "rule": as in a policy, "notes": [text] }. */
json_t *suggest_rules(struct suggester *suggester);
/* Appends those as a bare YAML list, with the notes as comments. */
void suggest_append_yaml(const json_t *suggestions, struct buffer *yaml);
/* Appends the result of promote_policies() as YAML documents, likewise. */
void suggest_append_documents(const json_t *policies, struct buffer *yaml);
void suggest_free(struct suggester *suggester);

#endif
