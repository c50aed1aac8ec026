/* Regular expressions: RE2's syntax, matched by PCRE2. Private to conf/cel. */
#ifndef CONF_CEL_PATTERN_H
#define CONF_CEL_PATTERN_H

#include "conf/cel/function.h"

#define CEL_PATTERN_MAX 16384 /* bytes */

/* It lasts as long as the run's values. Returns NULL with an error. */
const struct cel_pattern *cel_pattern_compile(
    struct cel_run *run, struct slice source, struct cel_value *error);

/*
 * Each attempt starts with a callout, and there is one wherever paths can meet again. That is a
 * join if what may follow depends on its place alone, as it does outside a counted repeat.
 */
#define CEL_STEP "(?C0)"
#define CEL_JOIN "(?C1)"

struct cel_translation {
	struct cel_builder text;
	size_t repeats; /* the sum of the counts in braces */
	size_t listed;  /* the members of sets that PCRE2 tries one by one: all but ASCII's */
	bool caseless;  /* in any part */
};

/* From RE2's syntax to PCRE2's, with callouts. Returns NULL, or what is wrong. */
const char *cel_pattern_translate(
    struct cel_run *run, struct slice source, struct cel_translation *translation);

#endif
