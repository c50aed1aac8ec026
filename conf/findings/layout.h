/* The names that the writer and the reader of findings share. */
#ifndef CONF_FINDINGS_LAYOUT_H
#define CONF_FINDINGS_LAYOUT_H

#include "conf/findings/finding.h"

#define REPORT_API "openreports.io/v1alpha1"
#define REPORT_FORMAT "1"
#define REPORT_FORMAT_KEY "nova-runtime/format"
#define REPORT_DROPPED_KEY "nova-runtime/dropped"

struct finding_keys {
	const char *line;
	const char *property; /* NULL where a report has a field of its own for it */
};

extern const struct finding_keys finding_keys[FINDING_TEXTS];

#endif
