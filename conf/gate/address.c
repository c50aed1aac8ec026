/* The borders of all prefixes cut the addresses into runs, and one address stands for each run. */
#include <stdlib.h>

#include "conf/gate/compare.h"
#include "conf/policy/range.h"

/* Borders that only make for examples from the ranges for documentation. */
static const struct prefix showcases[] = {
	{ { { [10] = 0xff, 0xff, 198, 51, 100 } }, 120 },
	{ { { 0x20, 0x01, 0x0d, 0xb8 } }, 32 },
};

bool
address_falls_in(const struct prefix *prefix, const struct address *address)
{
	const struct address judged = policy_address_judged(address);

	return prefix_contains(prefix, address) || prefix_contains(prefix, &judged);
}

/* After the last comes the first. */
static struct address
next_address(struct address address)
{
	for (size_t i = sizeof(address.bytes); i > 0 && ++address.bytes[i - 1] == 0; i--)
		continue;
	return address;
}

static void
append(struct census *census, struct addresses *list, struct address address)
{
	ARENA_APPEND(&census->arena, list->items, list->count, address);
}

static void
add_borders(struct census *census, struct addresses *borders, const struct prefix *prefix)
{
	struct address last = prefix->address;

	for (size_t bit = prefix->bits; bit < 8 * sizeof(last.bytes); bit++)
		last.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
	append(census, borders, prefix->address);
	append(census, borders, next_address(last));
	if (!range_carries_ipv4(prefix))
		return;
	/* Teredo carries its address inverted, so either end may be the lower. */
	const struct address ends[] = { policy_address_judged(&prefix->address),
		policy_address_judged(&last) };

	for (size_t i = 0; i < COUNT(ends); i++) {
		append(census, borders, ends[i]);
		append(census, borders, next_address(ends[i]));
	}
}

static int
compare_addresses(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(struct address));
}

static bool
is_owned(const struct gate *gate, uint32_t network, const struct address *address)
{
	return policy_find_address(gate->editions[OLD].policy, network, address) != NULL ||
	    policy_find_address(gate->editions[NEW].policy, network, address) != NULL;
}

/* One that is no workload's, if the run has any. The first of a range makes a poor example. */
static struct address
choose(const struct gate *gate, uint32_t network, const struct address *first,
    const struct address *end)
{
	struct address address = next_address(*first);

	for (; !address_equal(&address, end); address = next_address(address)) {
		if (!is_owned(gate, network, &address))
			return address;
	}
	return *first;
}

/* A deny for IPv6 also covers the IPv4 addresses that travel inside those. */
static void
add_carried(struct gate *gate, struct census *census, const struct addresses *carriers,
    struct addresses *classes)
{
	const struct addresses plain = *classes;

	for (size_t i = 0; i < carriers->count && gate_spend(gate, 100 * plain.count); i++) {
		for (size_t j = 0; j < plain.count; j++) {
			struct address outer = carriers->items[i];

			if (address_is_ipv4(&plain.items[j]) &&
			    range_carry(&outer, &plain.items[j]))
				append(census, classes, outer);
		}
	}
}

static void
bring_showcases_first(struct addresses *classes)
{
	size_t front = 0;

	for (size_t i = 0; i < COUNT(showcases); i++) {
		for (size_t j = front; j < classes->count; j++) {
			const struct address address = classes->items[j];

			if (!prefix_contains(&showcases[i], &address))
				continue;
			memmove(&classes->items[front + 1], &classes->items[front],
			    (j - front) * sizeof(address));
			classes->items[front++] = address;
			break;
		}
	}
}

struct addresses
address_classes(struct gate *gate, struct census *census)
{
	struct addresses borders = { 0 }, classes = { 0 }, carriers = { 0 };

	for (size_t i = 0; range_landmark(i) != NULL; i++)
		add_borders(census, &borders, range_landmark(i));
	for (size_t i = 0; i < COUNT(showcases); i++)
		add_borders(census, &borders, &showcases[i]);
	for (size_t i = 0; i < census->prefixes.count; i++)
		add_borders(census, &borders, census->prefixes.items[i]);
	if (borders.items == NULL || !gate_spend(gate, 20 * borders.count))
		return classes;
	qsort(borders.items, borders.count, sizeof(*borders.items), compare_addresses);
	for (size_t i = 0; i < borders.count; i++) {
		const struct address *first = &borders.items[i];
		const struct address *end = &borders.items[(i + 1) % borders.count];
		struct address outer = *first;

		if (address_equal(first, end))
			continue;
		if (range_carry(&outer, first))
			append(census, &carriers, *first);
		else
			append(
			    census, &classes, choose(gate, census->subject->network, first, end));
	}
	bring_showcases_first(&classes);
	if (census->denies_ipv6)
		add_carried(gate, census, &carriers, &classes);
	return classes;
}
