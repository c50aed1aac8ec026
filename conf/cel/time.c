/* The calendar, and the functions of timestamps and durations. The C library's would open files. */
#include "conf/cel/standard.h"

#define DAY 86400
#define DAYS_IN_400_YEARS 146097
#define DAYS_TO_1970 719162 /* from the year 1 */
#define ZONE_COST 200

enum part {
	YEAR,
	MONTH,
	DAY_OF_YEAR,
	DAY_OF_MONTH,
	DATE,
	DAY_OF_WEEK,
	HOURS,
	MINUTES,
	SECONDS,
	MILLISECONDS,
};

static int64_t
divide_down(int64_t value, int64_t by)
{
	return value / by - (value % by < 0);
}

int
cel_days_in_month(int64_t year, int month)
{
	if (month == 2)
		return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) ? 29 : 28;
	return month == 4 || month == 6 || month == 9 || month == 11 ? 30 : 31;
}

int64_t
cel_days_of_date(int64_t year, int month, int day)
{
	const int64_t past = year - 1;
	int64_t days =
	    365 * past + divide_down(past, 4) - divide_down(past, 100) + divide_down(past, 400);

	for (int each = 1; each < month; each++)
		days += cel_days_in_month(year, each);
	return days + day - 1 - DAYS_TO_1970;
}

struct cel_date
cel_date_of(int64_t seconds)
{
	const int64_t days = divide_down(seconds, DAY);
	struct cel_date date = {
		.year = 1971 + divide_down(days * 400, DAYS_IN_400_YEARS), /* never too early */
		.month = 1,
		.weekday = (int)((days % 7 + 11) % 7), /* 1970 began on a Thursday */
		.second = (int)(seconds - days * DAY),
	};

	while (cel_days_of_date(date.year, 1, 1) > days)
		date.year--;
	date.day = 1 + (int)(days - cel_days_of_date(date.year, 1, 1));
	while (date.day > cel_days_in_month(date.year, date.month))
		date.day -= cel_days_in_month(date.year, date.month++);
	return date;
}

static struct cel_value
timestamp_part(const struct cel_call *call)
{
	const struct cel_value moment = call->arguments[0];
	int32_t offset = 0;

	if (call->count > 1 && !cel_parse_offset(call->arguments[1].text, &offset) &&
	    !(cel_charge(call->run, ZONE_COST) &&
	        cel_zone_offset(call->arguments[1].text, moment.time.seconds, &offset)))
		return cel_fail_with(call->run, "there is no time zone", call->arguments[1]);

	const struct cel_date date = cel_date_of(moment.time.seconds + offset);
	const int64_t parts[] = {
		[YEAR] = date.year,
		[MONTH] = date.month - 1,
		[DAY_OF_YEAR] = cel_days_of_date(date.year, date.month, date.day) -
		    cel_days_of_date(date.year, 1, 1),
		[DAY_OF_MONTH] = date.day - 1,
		[DATE] = date.day,
		[DAY_OF_WEEK] = date.weekday,
		[HOURS] = date.second / 3600,
		[MINUTES] = date.second / 60 % 60,
		[SECONDS] = date.second % 60,
		[MILLISECONDS] = moment.time.nanoseconds / 1000000,
	};
	return cel_int(parts[call->variant]);
}

static struct cel_value
duration_part(const struct cel_call *call)
{
	const int64_t nanoseconds = call->arguments[0].integer, seconds = nanoseconds / CEL_SECOND;

	if (call->variant == MILLISECONDS)
		return cel_int(nanoseconds % CEL_SECOND / 1000000);
	if (call->variant == SECONDS)
		return cel_int(seconds);
	return cel_int(seconds / (call->variant == HOURS ? 3600 : 60));
}

/* The variant is the duration's sign. */
static struct cel_value
shift(const struct cel_call *call)
{
	const bool first = call->arguments[0].kind == CEL_TIMESTAMP;
	const struct cel_value moment = call->arguments[!first];
	const int64_t by = call->arguments[first].integer;

	return cel_timestamp(call->run, moment.time.seconds + call->variant * (by / CEL_SECOND),
	    moment.time.nanoseconds + call->variant * (by % CEL_SECOND));
}

static struct cel_value
subtract(const struct cel_call *call)
{
	const struct cel_value later = call->arguments[0], earlier = call->arguments[1];
	int64_t seconds = later.time.seconds - earlier.time.seconds;
	int64_t rest = later.time.nanoseconds - earlier.time.nanoseconds, total;

	/* Once they have one sign, neither step can overflow unless the result does. */
	const int64_t lent = (seconds > 0 && rest < 0) - (seconds < 0 && rest > 0);
	seconds -= lent;
	rest += lent * CEL_SECOND;
	if (__builtin_mul_overflow(seconds, CEL_SECOND, &total) ||
	    __builtin_add_overflow(total, rest, &total))
		return cel_fail(call->run, "duration overflow");
	return cel_duration(total);
}

#define OF_TIMESTAMP(name, part) \
	CEL_OVERLOAD("timestamp." name "() int", timestamp_part, .variant = (part)), \
	    CEL_OVERLOAD("timestamp." name "(string) int", timestamp_part, .variant = (part))
#define OF_BOTH(name, part) \
	OF_TIMESTAMP(name, part), \
	    CEL_OVERLOAD("duration." name "() int", duration_part, .variant = (part))

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("_+_(timestamp, duration) timestamp", shift, .variant = 1),
	CEL_OVERLOAD("_+_(duration, timestamp) timestamp", shift, .variant = 1),
	CEL_OVERLOAD("_-_(timestamp, duration) timestamp", shift, .variant = -1),
	CEL_OVERLOAD("_-_(timestamp, timestamp) duration", subtract),
	OF_TIMESTAMP("getFullYear", YEAR),
	OF_TIMESTAMP("getMonth", MONTH),
	OF_TIMESTAMP("getDayOfYear", DAY_OF_YEAR),
	OF_TIMESTAMP("getDayOfMonth", DAY_OF_MONTH),
	OF_TIMESTAMP("getDate", DATE),
	OF_TIMESTAMP("getDayOfWeek", DAY_OF_WEEK),
	OF_BOTH("getHours", HOURS),
	OF_BOTH("getMinutes", MINUTES),
	OF_BOTH("getSeconds", SECONDS),
	OF_BOTH("getMilliseconds", MILLISECONDS),
};

const struct cel_library cel_times = CEL_LIBRARY(overloads);
