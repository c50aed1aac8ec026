#include "proxy/child/restraint.h"
#include "privsep/slice.h"

static const struct address nowhere;

struct runtime_act
restraint_act(const char *name, const struct address *address)
{
	return (struct runtime_act){ .behavior = BEHAVIOR_NETWORK,
		.text = slice_of(name),
		.address = address_equal(address, &nowhere) ? NULL : address };
}

uint32_t
restraint_marks(const struct runtime_rules *rules, const struct runtime_act *act, bool placed)
{
	const uint32_t marks = runtime_marks(rules, act);

	if (placed || act->behavior != BEHAVIOR_NETWORK || act->address != NULL)
		return marks;
	return marks | (rules->prefix_marks & (MARK_ALLOW | MARK_EXPECT));
}

bool
restraint_bars(const struct runtime_rules *rules, const struct runtime_act *act, bool placed,
    struct decision *decision)
{
	static const char *const reasons[FLOW_CLASSES] = {
		[FLOW_UNCLASSIFIED] = "a RuntimePolicy denies unclassified protocols",
		[FLOW_SSH] = "a RuntimePolicy denies the protocol ssh",
		[FLOW_TLS] = "a RuntimePolicy denies the protocol tls, or its ALPN name",
		[FLOW_DNS] = "a RuntimePolicy denies the protocol dns",
		[FLOW_HTTP1] = "a RuntimePolicy denies the protocol http/1.1",
		[FLOW_HTTP2] = "a RuntimePolicy denies the protocol http/2",
		[FLOW_QUIC] = "a RuntimePolicy denies the protocol quic",
	};

	if (!restraint_covers(rules, act->behavior) ||
	    !marks_deny(restraint_marks(rules, act, placed)))
		return false;
	decision->verdict = VERDICT_DENY;
	decision->rule = runtime_denier(rules, act)->name;
	decision->reason = act->behavior == BEHAVIOR_PROTOCOL
	    ? reasons[act->flow_class]
	    : "a RuntimePolicy denies the destination";
	return true;
}
