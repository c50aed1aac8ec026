/* The standard definitions, and what their files share. Private to conf/cel. */
#ifndef CONF_CEL_STANDARD_H
#define CONF_CEL_STANDARD_H

#include "conf/cel/function.h"

#define CEL_LIBRARY(table) \
	{ \
		.overloads = (table), .overload_count = COUNT(table) \
	}

extern const struct cel_library cel_operators, cel_conversions, cel_containers, cel_comprehensions,
    cel_optionals, cel_times;

/* The value if it is a bool or an error, and otherwise an error. */
struct cel_value cel_condition(struct cel_run *run, struct cel_value value);
/* container[key], or with "optional" container[?key]. */
struct cel_value cel_index(
    struct cel_run *run, struct cel_value container, struct cel_value key, bool optional);

/* Each returns a string, or an error. */
struct cel_value cel_format_timestamp(struct cel_run *run, struct cel_value timestamp);
struct cel_value cel_format_duration(struct cel_run *run, int64_t nanoseconds);
struct cel_value cel_parse_timestamp(struct cel_run *run, struct slice text);
struct cel_value cel_parse_duration(struct cel_run *run, struct slice text);
/* Takes a date such as 2024-12-31 from the text's start, as days since 1970. */
bool cel_scan_date(struct slice *text, int64_t *days);
/* A whole text as RFC 3339 has it, in any year from 0 to 9999. */
bool cel_read_timestamp(struct slice text, int64_t *seconds, int64_t *nanoseconds);
/* Of a whole text such as "+05:30", in seconds east of UTC. The sign may be missing. */
bool cel_parse_offset(struct slice text, int32_t *offset);
/* The same at a moment in a named zone. Returns false if there is no such zone. */
bool cel_zone_offset(struct slice name, int64_t moment, int32_t *offset);
/* Since 1970. The month is from 1 to 12. */
int64_t cel_days_of_date(int64_t year, int month, int day);

struct cel_date {
	int64_t year;
	int month, day; /* from 1 */
	int weekday;    /* from Sunday, which is 0 */
	int second;     /* of the day */
};

struct cel_date cel_date_of(int64_t seconds);
int cel_days_in_month(int64_t year, int month);

#endif
