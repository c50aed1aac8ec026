#include <stdio.h>

#include "conf/director/network/range.h"
#include "privsep/slice.h"

#define MAPPED_BITS 96

static uint32_t
number_of(const struct address *address)
{
	const uint8_t *bytes = address->bytes + MAPPED_BITS / 8;

	return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 |
	    bytes[3];
}

static bool
convert(const struct prefix *prefix, struct range *range)
{
	if (!address_is_ipv4(&prefix->address) || prefix->bits < MAPPED_BITS)
		return false;
	*range =
	    (struct range){ number_of(&prefix->address), prefix->bits - (uint32_t)MAPPED_BITS };
	return true;
}

struct range
range_parse(const char *text)
{
	struct range range = { 0, 32 };
	struct prefix prefix;

	if (prefix_parse(slice_of(text), &prefix) == 0)
		convert(&prefix, &range);
	return range;
}

struct range
range_at(const json_t *object, const char *key)
{
	return range_parse(document_text(object, key));
}

uint32_t
range_address_at(const json_t *object, const char *key)
{
	return range_at(object, key).first;
}

uint32_t
range_last(struct range range)
{
	return range.first | (uint32_t)(UINT64_C(0xffffffff) >> range.length);
}

bool
range_has(struct range range, uint32_t address)
{
	return address >= range.first && address <= range_last(range);
}

bool
range_within(struct range inner, struct range outer)
{
	return inner.length >= outer.length && range_has(outer, inner.first);
}

bool
range_overlaps(struct range one, struct range other)
{
	return range_has(one, other.first) || range_has(other, one.first);
}

bool
range_has_host(struct range range, uint32_t address)
{
	return address > range.first && address < range_last(range);
}

bool
range_is_special(struct range range)
{
	for (const char *const *special =
	         WORDS("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3");
	     *special != NULL; special++) {
		if (range_overlaps(range, range_parse(*special)))
			return true;
	}
	return false;
}

const char *
range_format_address(uint32_t address, char text[ADDRESS_TEXT_SIZE])
{
	snprintf(text, ADDRESS_TEXT_SIZE, "%u.%u.%u.%u", address >> 24, address >> 16 & 0xff,
	    address >> 8 & 0xff, address & 0xff);
	return text;
}

json_t *
range_address_json(uint32_t address)
{
	char text[ADDRESS_TEXT_SIZE];

	return document_string(range_format_address(address, text));
}

json_t *
range_json(struct range range)
{
	char text[ADDRESS_TEXT_SIZE];

	return document_built(
	    json_sprintf("%s/%u", range_format_address(range.first, text), range.length));
}

static bool
require_ipv4(const struct scope *scope, const struct node *node, const struct prefix *prefix,
    struct range *range)
{
	if (convert(prefix, range))
		return true;
	field_error(scope, node, "\"%.64s\" is IPv6, and VPCs carry only IPv4", node->text);
	return false;
}

bool
range_read(const struct scope *scope, const struct node *node, struct range *range)
{
	struct prefix prefix;

	return field_prefix(scope, node, &prefix) && require_ipv4(scope, node, &prefix, range);
}

bool
range_read_address(const struct scope *scope, const struct node *node, uint32_t *address)
{
	struct prefix prefix = { .bits = 128 };
	struct range range;

	if (!field_address(scope, node, &prefix.address) ||
	    !require_ipv4(scope, node, &prefix, &range))
		return false;
	*address = range.first;
	return true;
}
