/* Timestamps as RFC 3339 has them, and durations such as 1h30m. */
#include <inttypes.h>
#include <stdio.h>

#include "conf/cel/scan.h"
#include "conf/cel/standard.h"

#define TIME_SIZE 64
#define TEXT_COST 10

/* Ends the text with any fraction of a second, and then a letter. */
static struct cel_value
finish(struct cel_run *run, char text[TIME_SIZE], uint32_t nanoseconds, char letter)
{
	size_t length = strlen(text);

	length += (size_t)snprintf(text + length, TIME_SIZE - length, ".%09" PRIu32, nanoseconds);
	while (text[length - 1] == '0')
		length--;
	length -= nanoseconds == 0;
	text[length++] = letter;
	cel_charge(run, TEXT_COST);
	return cel_copy_string(run, (struct slice){ text, length });
}

struct cel_value
cel_format_timestamp(struct cel_run *run, struct cel_value timestamp)
{
	const struct cel_date date = cel_date_of(timestamp.time.seconds);
	char text[TIME_SIZE];

	snprintf(text, sizeof(text), "%04d-%02d-%02dT%02d:%02d:%02d", (int)date.year, date.month,
	    date.day, date.second / 3600, date.second / 60 % 60, date.second % 60);
	return finish(run, text, (uint32_t)timestamp.time.nanoseconds, 'Z');
}

struct cel_value
cel_format_duration(struct cel_run *run, int64_t nanoseconds)
{
	const uint64_t size = nanoseconds < 0 ? -(uint64_t)nanoseconds : (uint64_t)nanoseconds;
	char text[TIME_SIZE];

	snprintf(text, sizeof(text), "%s%" PRIu64, nanoseconds < 0 ? "-" : "", size / CEL_SECOND);
	return finish(run, text, (uint32_t)(size % CEL_SECOND), 's');
}

static struct slice
scan_digits(struct slice *text)
{
	const struct slice start = *text;

	while (cel_sees_digit(*text))
		*text = slice_after(*text, 1);
	return (struct slice){ start.data, start.length - text->length };
}

/* The part of a unit that the digits after a point stand for, rounded down. */
static uint64_t
fraction_of(uint64_t unit, struct slice digits)
{
	uint64_t part = 0;

	for (size_t i = digits.length; i > 0; i--)
		part = (part + unit * (uint64_t)(digits.data[i - 1] - '0')) / 10;
	return part;
}

/* Two digits from 0 to "most", then any separator. */
static bool
scan_part(struct slice *text, int most, const char *separator, int *part)
{
	return cel_scan_number(text, 2, 2, part) && *part <= most && cel_scan(text, separator);
}

bool
cel_parse_offset(struct slice text, int32_t *offset)
{
	const int sign = cel_scan_sign(&text);
	int hours, minutes;

	if (!cel_scan_number(&text, 1, 2, &hours) || hours > 23 || !cel_scan(&text, ":") ||
	    !scan_part(&text, 59, "", &minutes) || text.length > 0)
		return false;
	*offset = sign * (hours * 3600 + minutes * 60);
	return true;
}

bool
cel_scan_date(struct slice *text, int64_t *days)
{
	int year, month, day;

	if (!cel_scan_number(text, 4, 4, &year) || !cel_scan(text, "-") ||
	    !scan_part(text, 12, "-", &month) || month == 0 ||
	    !scan_part(text, cel_days_in_month(year, month), "", &day) || day == 0)
		return false;
	*days = cel_days_of_date(year, month, day);
	return true;
}

bool
cel_read_timestamp(struct slice text, int64_t *seconds, int64_t *nanoseconds)
{
	int hours, minutes, second;
	int32_t offset = 0;
	int64_t days;

	*nanoseconds = 0;
	if (!cel_scan_date(&text, &days) || !(cel_scan(&text, "T") || cel_scan(&text, "t")) ||
	    !scan_part(&text, 23, ":", &hours) || !scan_part(&text, 59, ":", &minutes) ||
	    !scan_part(&text, 59, "", &second))
		return false;
	if (cel_scan(&text, ".")) {
		if (!cel_sees_digit(text))
			return false;
		*nanoseconds = (int64_t)fraction_of(CEL_SECOND, scan_digits(&text));
	}
	if (!slice_equal_folded(text, SLICE("Z")) &&
	    (text.length != strlen("+00:00") || !cel_parse_offset(text, &offset)))
		return false;
	*seconds = ((days * 24 + hours) * 60 + minutes) * 60 + second - offset;
	return true;
}

struct cel_value
cel_parse_timestamp(struct cel_run *run, struct slice text)
{
	int64_t seconds, nanoseconds;

	if (!cel_charge(run, text.length / 4) || !cel_read_timestamp(text, &seconds, &nanoseconds))
		return cel_fail_with(
		    run, "not a timestamp such as \"2025-01-31T12:00:00Z\":", cel_string(text));
	return cel_timestamp(run, seconds, nanoseconds);
}

/* In nanoseconds, or 0. */
static uint64_t
scan_unit(struct slice *text)
{
	static const struct {
		const char *name;
		uint64_t size;
	} units[] = { { "ns", 1 }, { "us", 1000 }, { "\u00b5s", 1000 }, { "\u03bcs", 1000 },
		{ "ms", 1000000 }, { "s", CEL_SECOND }, { "m", 60 * CEL_SECOND },
		{ "h", 3600 * CEL_SECOND } };

	for (size_t i = 0; i < COUNT(units); i++) {
		if (cel_scan(text, units[i].name))
			return units[i].size;
	}
	return 0;
}

/* Adds a number with its unit to the total, which stops at UINT64_MAX. */
static bool
scan_term(struct slice *text, uint64_t *total)
{
	const struct slice whole = scan_digits(text);
	const struct slice fraction = cel_scan(text, ".") ? scan_digits(text) : SLICE("");
	const uint64_t unit = scan_unit(text);
	uint64_t term = 0;
	bool overflow = false;

	for (size_t i = 0; i < whole.length; i++) {
		overflow |= __builtin_mul_overflow(term, 10, &term);
		overflow |= __builtin_add_overflow(term, whole.data[i] - '0', &term);
	}
	if (overflow || __builtin_mul_overflow(term, unit, &term) ||
	    __builtin_add_overflow(term, fraction_of(unit, fraction), &term) ||
	    __builtin_add_overflow(*total, term, total))
		*total = UINT64_MAX;
	return unit != 0 && whole.length + fraction.length > 0;
}

struct cel_value
cel_parse_duration(struct cel_run *run, struct slice text)
{
	struct slice rest = text;
	const bool negative = cel_scan_sign(&rest) < 0;
	uint64_t total = 0;

	if (slice_equal(rest, SLICE("0")) || !cel_charge(run, text.length))
		return cel_duration(0);
	do {
		if (!scan_term(&rest, &total))
			return cel_fail_with(
			    run, "not a duration such as \"1h30m\":", cel_string(text));
	} while (rest.length > 0);
	if (total > (uint64_t)INT64_MAX + negative)
		return cel_fail_with(run, "longer than a duration's 292 years:", cel_string(text));
	return cel_duration((int64_t)(negative ? -total : total));
}
