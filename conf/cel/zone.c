/*
 * Named time zones. A jailed process opens no file, so the build embeds the system's zone files
 * (RFC 8536). zones.h lists them, as ZONE(name) and LINK(target, name).
 */
#include <ctype.h>

#include "conf/cel/scan.h"
#include "conf/cel/standard.h"

#define HEADER_SIZE 44
#define TYPE_SIZE 6
#define HOUR 3600

/* Each record is a length, a name with its NUL, and a file of that length. The last length is 0. */
#define ZONE(name) \
	".long 2f - 1f\n.asciz \"" name "\"\n1: .incbin \"" ZONE_FOLDER "/" name "\"\n2:\n"
#define LINK(target, name)
__asm__(".pushsection .rodata.cel_zones, \"a\"\n"
        "cel_zones:\n"
#include <zones.h>
        ".long 0\n"
        ".popsection\n");
extern const char cel_zones[] __attribute__((visibility("hidden")));
#undef ZONE
#undef LINK

/* Each name is followed by its target. */
#define ZONE(name)
#define LINK(target, name) name "\0" target "\0"
static const char links[] =
#include <zones.h>
    "";

/* One of a file's two blocks. The second has times of 8 bytes. */
struct block {
	const char *times, *indexes, *types, *end;
	size_t count;
};

static const char *
after_text(const char *text)
{
	return text + strlen(text) + 1;
}

static struct slice
find_file(struct slice name)
{
	uint32_t length;

	for (const char *link = links; *link != '\0'; link = after_text(after_text(link))) {
		if (slice_equal(name, slice_of(link)))
			return find_file(slice_of(after_text(link)));
	}
	for (const char *record = cel_zones;; record += length) {
		memcpy(&length, record, sizeof(length));
		if (length == 0)
			return SLICE("");

		const char *its_name = record + sizeof(length);
		record = after_text(its_name);
		if (slice_equal(name, slice_of(its_name)))
			return (struct slice){ record, length };
	}
}

static uint64_t
big_endian(const char *bytes, size_t size)
{
	uint64_t number = 0;

	for (size_t i = 0; i < size; i++)
		number = number << 8 | (uint8_t)bytes[i];
	return number;
}

static struct block
read_block(const char *header, size_t time_size)
{
	enum {
		UNIVERSAL,
		STANDARD,
		LEAPS,
		TIMES,
		TYPES,
		LETTERS,
		COUNTS
	};
	size_t counts[COUNTS];
	struct block block;

	for (size_t i = 0; i < COUNTS; i++)
		counts[i] = big_endian(header + HEADER_SIZE - 4 * (COUNTS - i), 4);
	block.count = counts[TIMES];
	block.times = header + HEADER_SIZE;
	block.indexes = block.times + block.count * time_size;
	block.types = block.indexes + block.count;
	block.end = block.types + counts[TYPES] * TYPE_SIZE + counts[LETTERS] +
	    counts[LEAPS] * (time_size + 4) + counts[STANDARD] + counts[UNIVERSAL];
	return block;
}

/* EST, or <+03>. */
static bool
scan_abbreviation(struct slice *rule)
{
	const size_t length = rule->length;
	const bool quoted = cel_scan(rule, "<");

	while (rule->length > 0 && (quoted ? !cel_scan(rule, ">") : isalpha((uint8_t)*rule->data)))
		*rule = slice_after(*rule, 1);
	return rule->length < length;
}

/* Hours, with any minutes and seconds. */
static int32_t
scan_time(struct slice *rule)
{
	const int sign = cel_scan_sign(rule);
	int32_t seconds = 0, unit = HOUR;
	int part;

	do {
		cel_scan_number(rule, 1, 3, &part);
		seconds += part * unit;
		unit /= 60;
	} while (cel_scan(rule, ":"));
	return sign * seconds;
}

/* The local time in a year that ",M3.2.0/2" names: a month, a week of it, a weekday, an hour. */
static bool
scan_change(struct slice *rule, int64_t year, int64_t *change)
{
	int month, week, weekday;

	if (!cel_scan(rule, ",M") || !cel_scan_number(rule, 1, 2, &month) || !cel_scan(rule, ".") ||
	    !cel_scan_number(rule, 1, 1, &week) || !cel_scan(rule, ".") ||
	    !cel_scan_number(rule, 1, 1, &weekday))
		return false;

	const int64_t first = cel_days_of_date(year, month, 1);
	int day = (weekday - cel_date_of(first * 24 * HOUR).weekday + 7) % 7 + 7 * (week - 1);
	if (day >= cel_days_in_month(year, month))
		day -= 7;
	*change = (first + day) * 24 * HOUR + (cel_scan(rule, "/") ? scan_time(rule) : 2 * HOUR);
	return true;
}

/* By a rule such as "EST5EDT,M3.2.0,M11.1.0". Leaves the offset alone if it cannot tell. */
static void
apply_rule(struct slice rule, int64_t moment, int32_t *offset)
{
	int64_t start, end;

	if (!scan_abbreviation(&rule))
		return;

	const int32_t standard = -scan_time(&rule);
	if (!scan_abbreviation(&rule)) {
		*offset = standard;
		return;
	}
	const int32_t summer = rule.data[0] == ',' ? standard + HOUR : -scan_time(&rule);
	const int64_t year = cel_date_of(moment + standard).year;
	if (!scan_change(&rule, year, &start) || !scan_change(&rule, year, &end))
		return;

	const bool started = moment + standard >= start, ended = moment + summer >= end;
	*offset = (start < end ? started && !ended : started || !ended) ? summer : standard;
}

bool
cel_zone_offset(struct slice name, int64_t moment, int32_t *offset)
{
	const struct slice file = find_file(name);

	if (file.length == 0)
		return false;

	const struct block block = read_block(read_block(file.data, 4).end, 8);
	size_t passed = 0, high = block.count;
	while (passed < high) {
		const size_t middle = (passed + high) / 2;

		if ((int64_t)big_endian(block.times + 8 * middle, 8) <= moment)
			passed = middle + 1;
		else
			high = middle;
	}

	const size_t type = passed > 0 ? (uint8_t)block.indexes[passed - 1] : 0;
	*offset = (int32_t)big_endian(block.types + type * TYPE_SIZE, 4);
	if (passed == block.count)
		apply_rule(slice_after(file, (size_t)(block.end + 1 - file.data)), moment, offset);
	return true;
}
