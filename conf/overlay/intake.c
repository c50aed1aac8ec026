#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/overlay/intake.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define RECORDS_FIRST 16

void
intake_fail(struct intake *intake, const char *format, ...)
{
	va_list arguments;

	if (intake->why[0] != '\0')
		return;
	va_start(arguments, format);
	vsnprintf(intake->why, sizeof(intake->why), format, arguments);
	va_end(arguments);
	for (char *byte = intake->why; *byte != '\0'; byte++) {
		if (*byte < ' ' || *byte > '~')
			*byte = '?';
	}
}

void
intake_keys(struct intake *intake, json_t *map, const char *what, const char *const *keys)
{
	if (!json_is_object(map))
		intake_fail(intake, "%s must be a mapping", what);
	for (void *at = json_object_iter(map); at != NULL; at = json_object_iter_next(map, at)) {
		const char *const *known = keys, *key = json_object_iter_key(at);

		while (*known != NULL && strcmp(*known, key) != 0)
			known++;
		if (*known == NULL)
			intake_fail(intake, "this version of novad knows no key \"%.64s\" in %s",
			    key, what);
	}
}

json_t *
intake_find(const json_t *map, const char *key)
{
	json_t *value = json_object_get(map, key);

	return json_is_null(value) ? NULL : value;
}

const json_t *
intake_list(struct intake *intake, const json_t *map, const char *key)
{
	const json_t *list = intake_find(map, key);

	if (list != NULL && !json_is_array(list))
		intake_fail(intake, "%s must be a list", key);
	return list;
}

bool
intake_flag(struct intake *intake, const json_t *map, const char *key, bool fallback)
{
	const json_t *flag = intake_find(map, key);

	if (flag != NULL && !json_is_boolean(flag))
		intake_fail(intake, "%s must be true or false", key);
	return flag != NULL ? json_is_true(flag) : fallback;
}

const char *
intake_text(struct intake *intake, const json_t *value, const char *what, size_t size)
{
	const char *text = json_string_value(value);

	if (value == NULL)
		intake_fail(intake, "%s is missing", what);
	else if (text == NULL || strlen(text) != json_string_length(value) ||
	    word_has_control(text))
		intake_fail(intake, "%s must be a line of text", what);
	else if (strlen(text) >= size)
		intake_fail(intake, "%s is longer than %zu bytes", what, size - 1);
	else
		return text;
	return "";
}

uint32_t
intake_number(
    struct intake *intake, const json_t *value, const char *what, uint32_t least, uint32_t most)
{
	const json_int_t number = json_integer_value(value);

	if (json_is_integer(value) && number >= least && number <= most)
		return (uint32_t)number;
	intake_fail(intake, "%s must be a number from %u to %u", what, least, most);
	return 0;
}

static bool
parse_address(struct slice text, uint32_t *number)
{
	struct address address;

	if (address_parse(text, &address) != 0 || !address_is_ipv4(&address))
		return false;
	memcpy(number, address.bytes + 12, sizeof(*number));
	*number = ntohl(*number);
	return true;
}

uint32_t
intake_address(struct intake *intake, const json_t *value, const char *what)
{
	const char *text = intake_text(intake, value, what, ADDRESS_TEXT_SIZE);
	uint32_t address = 0;

	if (!parse_address(slice_of(text), &address))
		intake_fail(intake, "%s: \"%s\" is no IPv4 address", what, text);
	return address;
}

struct overlay_range
intake_interface(struct intake *intake, const json_t *value, const char *what)
{
	const char *text = intake_text(intake, value, what, ADDRESS_TEXT_SIZE);
	const char *slash = strchrnul(text, '/');
	uint32_t address;
	uint64_t length = 32;

	if (parse_address((struct slice){ text, (size_t)(slash - text) }, &address) &&
	    (*slash == '\0' || word_number(slice_of(slash + 1), &length) == 0) && length <= 32)
		return (struct overlay_range){ address, (uint32_t)length };
	intake_fail(intake, "%s: \"%s\" is no IPv4 range", what, text);
	return (struct overlay_range){ 0 };
}

struct overlay_range
intake_range(struct intake *intake, const json_t *value, const char *what)
{
	const struct overlay_range range = intake_interface(intake, value, what);

	if ((range.address & ~overlay_mask(range.length)) != 0)
		intake_fail(
		    intake, "%s: \"%s\" has bits past its length", what, json_string_value(value));
	return range;
}

void
intake_mac(struct intake *intake, const json_t *value, const char *what, uint8_t mac[6])
{
	const char *text = intake_text(intake, value, what, NAME_SIZE);
	bool sound = strlen(text) == SWITCH_MAC_SIZE - 1;

	for (size_t i = 0; sound && i < 6; i++) {
		const char *pair = text + 3 * i;

		sound = strspn(pair, WORD_DIGITS "abcdefABCDEF") == 2 && (i == 5 || pair[2] == ':');
		mac[i] = (uint8_t)strtoul(pair, NULL, 16);
	}
	if (!sound || (mac[0] & 1) != 0)
		intake_fail(intake, "%s: \"%s\" is no unicast MAC address", what, text);
}

struct overlay_record *
intake_add(struct intake *intake, enum overlay_kind kind)
{
	struct host_objects *objects = intake->objects;
	struct overlay_record *record = &intake->spare;

	if (objects->record_count == OVERLAY_RECORDS_MAX)
		intake_fail(intake, "the VPC needs more than %d addresses and rules on this host",
		    OVERLAY_RECORDS_MAX);
	if (intake->why[0] == '\0' && objects->record_count == intake->room) {
		intake->room = intake->room == 0 ? RECORDS_FIRST : 2 * intake->room;
		objects->records = reallocarray(objects->records, intake->room, sizeof(*record));
		if (objects->records == NULL)
			log_fatal("out of memory");
	}
	if (intake->why[0] == '\0') {
		record = &objects->records[objects->record_count++];
		intake->object->count++;
	}
	memset(record, 0, sizeof(*record));
	record->kind = kind;
	return record;
}
