/* What every reader of an operator's file owes its user. */
#ifndef REGRESS_FUZZ_FAULTS_H
#define REGRESS_FUZZ_FAULTS_H

#include "conf/yaml/report.h"
#include "regress/fuzz/fuzz.h"

/* A refusal has a cause, and no line of it can move a terminal's cursor. Frees the report. */
static inline void
faults_check(int error, struct report *report)
{
	const struct slice lines = buffer_slice(&report->lines);

	REQUIRE((error != 0) == (report->errors > 0));
	REQUIRE(error == 0 || (lines.length > 0 && lines.data[lines.length - 1] == '\n'));
	for (size_t i = 0; i < lines.length; i++)
		REQUIRE(lines.data[i] == '\n' ||
		    ((uint8_t)lines.data[i] >= ' ' && lines.data[i] != '\x7f'));
	report_free(report);
}

#endif
