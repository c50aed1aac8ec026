/* Findings as JSON: each on a line, or a pod's together as an OpenReports Report. */
#ifndef CONF_FINDINGS_WRITE_H
#define CONF_FINDINGS_WRITE_H

#include "conf/findings/pile.h"

#define FINDING_TIME_SIZE 32
#define REPORT_NAME_SIZE 224
#define REPORT_SUFFIX ".json"

/* RFC 3339, in UTC and to the millisecond. Returns text. */
const char *finding_format_time(uint64_t time_ms, char text[FINDING_TIME_SIZE]);
/* One object, with no newline. */
void finding_write_line(struct buffer *text, const struct finding *finding);
/* The file of the finding's pod. Returns name. */
const char *finding_report_name(const struct finding *finding, char name[REPORT_NAME_SIZE]);
/* The piles are of one pod, and not all empty. "dropped" counts the acts that they left out. */
void findings_write_report(
    struct buffer *text, const struct pile *piles, size_t count, uint64_t dropped);

#endif
