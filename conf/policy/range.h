/* What kind of place an address is, for the address guard. */
#ifndef CONF_POLICY_RANGE_H
#define CONF_POLICY_RANGE_H

#include "privsep/address.h"

enum range_kind {
	RANGE_PUBLIC,
	RANGE_PRIVATE,   /* a rule must name it */
	RANGE_FORBIDDEN, /* no rule can */
};

enum range_kind range_kind_of(const struct address *address);
bool range_lies_within(const struct prefix *inner, const struct prefix *outer);
/* Is every address in it forbidden? */
bool range_forbids(const struct prefix *prefix);
/* Is every address in it judged as an IPv4 address that it carries? */
bool range_carries_ipv4(const struct prefix *prefix);
/* Each prefix at whose borders an address may come to be judged otherwise; NULL past the last. */
const struct prefix *range_landmark(size_t index);
/* If the outer address carries an IPv4 one, makes it carry this one. */
bool range_carry(struct address *outer, const struct address *inner);

#endif
