#include <string.h>

#include "conf/policy/policy.h"
#include "conf/policy/range.h"

/* clang-format off */
#define IPV4(bits, ...) { { { [10] = 0xff, 0xff, __VA_ARGS__ } }, 96 + (bits) }
#define IPV6(bits, ...) { { { __VA_ARGS__ } }, bits }
/* clang-format on */

/* The first that holds an address says what it is. */
static const struct range {
	struct prefix prefix;
	enum range_kind kind;
} ranges[] = {
	{ IPV4(8, 0), RANGE_FORBIDDEN },                   /* this network */
	{ IPV4(16, 169, 254), RANGE_FORBIDDEN },           /* link-local */
	{ IPV4(4, 224), RANGE_FORBIDDEN },                 /* multicast */
	{ IPV4(32, 255, 255, 255, 255), RANGE_FORBIDDEN }, /* broadcast */
	{ IPV4(8, 10), RANGE_PRIVATE },
	{ IPV4(10, 100, 64), RANGE_PRIVATE }, /* CGNAT */
	{ IPV4(8, 127), RANGE_PRIVATE },
	{ IPV4(12, 172, 16), RANGE_PRIVATE },
	{ IPV4(24, 192, 0, 0), RANGE_PRIVATE },   /* protocol assignments */
	{ IPV4(24, 192, 88, 99), RANGE_PRIVATE }, /* 6to4 relays */
	{ IPV4(16, 192, 168), RANGE_PRIVATE },
	{ IPV4(15, 198, 18), RANGE_PRIVATE }, /* benchmarks */
	{ IPV4(4, 240), RANGE_PRIVATE },      /* reserved */
	{ IPV4(0, 0), RANGE_PUBLIC },
	{ IPV6(128, 0), RANGE_FORBIDDEN },             /* unspecified */
	{ IPV6(10, 0xfe, 0x80), RANGE_FORBIDDEN },     /* link-local */
	{ IPV6(8, 0xff), RANGE_FORBIDDEN },            /* multicast */
	{ IPV6(48, 0x20, 0x01, 0, 2), RANGE_PRIVATE }, /* benchmarks */
	{ IPV6(3, 0x20), RANGE_PUBLIC },
};

/* IPv6 ranges that stand for IPv4 addresses. The first that holds an address applies. */
static const struct carrier {
	struct prefix prefix;
	uint8_t positions[4];
	uint8_t inversion;
} carriers[] = {
	{ IPV6(96, 0), { 12, 13, 14, 15 }, 0 },                         /* IPv4-compatible */
	{ IPV6(96, [8] = 0xff, 0xff), { 12, 13, 14, 15 }, 0 },          /* IPv4-translated */
	{ IPV6(96, 0, 0x64, 0xff, 0x9b), { 12, 13, 14, 15 }, 0 },       /* NAT64 */
	{ IPV6(48, 0, 0x64, 0xff, 0x9b, 0, 1), { 12, 13, 14, 15 }, 0 }, /* local NAT64 */
	{ IPV6(16, 0x20, 0x02), { 2, 3, 4, 5 }, 0 },                    /* 6to4 */
	{ IPV6(32, 0x20, 0x01), { 12, 13, 14, 15 }, 0xff },             /* Teredo */
};

/* A local NAT64 prefix may have any of several lengths, and so carry IPv4 in several places. */
static const struct carrier local_nat64 = { IPV6(48, 0, 0x64, 0xff, 0x9b, 0, 1), { 6, 7, 9, 10 },
	0 };
static const struct prefix local_nat64_plain = IPV6(96, 0, 0x64, 0xff, 0x9b, 0, 1);
static const struct prefix unspecified_and_loopback = IPV6(127, 0);

static const struct carrier *
find_carrier(const struct address *address)
{
	static const uint8_t zeroes[5];

	if (address_is_ipv4(address) || prefix_contains(&unspecified_and_loopback, address))
		return NULL;
	if (prefix_contains(&local_nat64.prefix, address) &&
	    memcmp(address->bytes + 11, zeroes, sizeof(zeroes)) == 0)
		return &local_nat64;
	for (size_t i = 0; i < COUNT(carriers); i++) {
		if (prefix_contains(&carriers[i].prefix, address))
			return &carriers[i];
	}
	return NULL;
}

struct address
policy_address_judged(const struct address *address)
{
	const struct carrier *carrier = find_carrier(address);
	struct address inner = { { [10] = 0xff, 0xff } };

	if (carrier == NULL)
		return *address;
	for (size_t i = 0; i < COUNT(carrier->positions); i++)
		inner.bytes[12 + i] = address->bytes[carrier->positions[i]] ^ carrier->inversion;
	return inner;
}

enum range_kind
range_kind_of(const struct address *address)
{
	const struct address judged = policy_address_judged(address);
	const struct range *range = ranges;

	while (range < ranges + COUNT(ranges) && !prefix_contains(&range->prefix, &judged))
		range++;
	if (range == ranges + COUNT(ranges))
		return RANGE_PRIVATE;
	/* With bits in two of those places, the translator may read another address than we did. */
	if (range->kind == RANGE_PUBLIC && prefix_contains(&local_nat64.prefix, address) &&
	    !prefix_contains(&local_nat64_plain, address) && find_carrier(address) != &local_nat64)
		return RANGE_PRIVATE;
	return range->kind;
}

bool
policy_address_usable(const struct address *address)
{
	return range_kind_of(address) != RANGE_FORBIDDEN;
}

bool
range_lies_within(const struct prefix *inner, const struct prefix *outer)
{
	return inner->bits >= outer->bits && prefix_contains(outer, &inner->address);
}

bool
range_forbids(const struct prefix *prefix)
{
	for (size_t i = 0; i < COUNT(ranges); i++) {
		if (ranges[i].kind == RANGE_FORBIDDEN &&
		    range_lies_within(prefix, &ranges[i].prefix))
			return true;
	}
	return false;
}

bool
range_carries_ipv4(const struct prefix *prefix)
{
	const struct carrier *carrier = find_carrier(&prefix->address);

	return carrier != NULL && range_lies_within(prefix, &carrier->prefix);
}

const struct prefix *
range_landmark(size_t index)
{
	static const struct prefix *const others[] = { &local_nat64_plain,
		&unspecified_and_loopback };

	if (index < COUNT(ranges))
		return &ranges[index].prefix;
	index -= COUNT(ranges);
	if (index < COUNT(carriers))
		return &carriers[index].prefix;
	index -= COUNT(carriers);
	return index < COUNT(others) ? others[index] : NULL;
}

bool
range_carry(struct address *outer, const struct address *inner)
{
	const struct carrier *carrier = find_carrier(outer);

	for (size_t i = 0; carrier != NULL && i < COUNT(carrier->positions); i++)
		outer->bytes[carrier->positions[i]] = inner->bytes[12 + i] ^ carrier->inversion;
	return carrier != NULL;
}
