#include "proxy/child/restraint.h"
#include "privsep/slice.h"

static const struct address nowhere;

struct runtime_act
restraint_act(
    const struct runtime_rules *rules, const struct restraint_call *call, struct address *judged)
{
	struct runtime_act act = { .behavior = BEHAVIOR_NETWORK, .text = slice_of(call->name) };

	if (address_equal(&call->address, &nowhere))
		return act;
	*judged = call->address;
	act.address = judged;
	/* An IPv4 address inside an IPv6 one is judged as itself, unless the outer is denied. */
	if (!address_is_ipv4(judged) && (runtime_marks(rules, &act) & MARK_DENY) == 0)
		*judged = policy_address_judged(&call->address);
	return act;
}

bool
restraint_bars_act(
    const struct runtime_rules *rules, const struct runtime_act *act, struct decision *decision)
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

	if (!restraint_covers(rules, act->behavior) || !marks_deny(runtime_marks(rules, act)))
		return false;
	decision->verdict = VERDICT_DENY;
	decision->rule = runtime_denier(rules, act)->name;
	decision->reason = act->behavior == BEHAVIOR_PROTOCOL
	    ? reasons[act->flow_class]
	    : "a RuntimePolicy denies the destination";
	return true;
}

bool
restraint_bars_call(const struct runtime_rules *rules, const struct restraint_call *call, bool last,
    struct decision *decision)
{
	struct address judged;

	if (!restraint_covers(rules, BEHAVIOR_NETWORK))
		return false;
	const struct runtime_act act = restraint_act(rules, call, &judged);
	if (!last && act.address == NULL && rules->has_prefixes &&
	    (runtime_marks(rules, &act) & MARK_DENY) == 0)
		return false;
	return restraint_bars_act(rules, &act, decision);
}
