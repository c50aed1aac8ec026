/* Compares what two policies hold for one call: its connection, its port and its requests. */
#include "conf/gate/compare.h"

#define GUARD_WORDS "address guard"

/* A connection with no token passes if one may yet come, so its verdict is not enough. */
static bool
admits(const struct view *view)
{
	for (size_t i = 0; i < view->rules.count; i++) {
		if (!view->rules.items[i]->rule->deny)
			return true;
	}
	return view->learning;
}

/* NULL for a host outside. */
static const struct policy_port *
port_of(const struct call *call, const struct view views[AGES], enum age age)
{
	if (call->ingress)
		return policy_find_port(call->subject->in[age], call->port);
	return views[age].connection.target_port;
}

static bool
is_tcp_port(const struct policy_port *port)
{
	return port != NULL && (port->mode == MODE_TCP || port->protocol == PROTOCOL_TCP);
}

/* Nothing in it is read, and it is not a tunnel that is likely to hold HTTP. */
static bool
is_opaque(const struct call *call, const struct view views[AGES])
{
	const struct policy_port *port = port_of(call, views, NEW);

	if (call->transport != TRANSPORT_TCP)
		return true;
	if (port != NULL)
		return port->protocol == PROTOCOL_TCP;
	return !views[NEW].connection.inspect && call->port != PORT_HTTP &&
	    call->port != PORT_HTTPS;
}

/* The holds of a call that could not be made at all. */
static uint32_t
holds_of_new_peer(const struct call *call, const struct view views[AGES])
{
	const struct decision *old = &views[OLD].connection;
	uint32_t holds = 0;

	if (call->transport == TRANSPORT_UDP)
		holds |= HOLD_UDP_PEER;
	else if (call->transport == TRANSPORT_TCP &&
	    (is_tcp_port(port_of(call, views, NEW)) || is_opaque(call, views)))
		holds |= HOLD_TCP_PEER;
	if (old->verdict != VERDICT_DENY)
		return holds;
	if (old->rule[0] != '\0' ||
	    (old->denier != NULL && strcmp(old->reason, REASON_NO_CONSENT) == 0))
		holds |= HOLD_DENY;
	else if (strncmp(old->reason, GUARD_WORDS, strlen(GUARD_WORDS)) == 0)
		holds |= HOLD_GUARD;
	return holds;
}

/* Names the narrowest rule that allows the connection. */
static struct witness
connection_witness(const struct view *view)
{
	struct witness witness = { .rule = SIZE_MAX, .pattern = SLICE(""), .holds = HOLD_LEARN };

	for (size_t i = 0; i < view->rules.count && witness.holds != 0; i++) {
		const struct rule *rule = view->rules.items[i]->rule;

		if (rule->deny)
			continue;
		witness.rule = i;
		witness.holds = meaning_is_open_ended(rule) ? HOLD_WILDCARD : 0;
	}
	return witness;
}

static void
report(struct gate *gate, const struct call *call, const struct view *new, struct witness witness)
{
	report_widening(gate, call,
	    witness.rule != SIZE_MAX ? new->rules.items[witness.rule]->rule : NULL, &witness);
}

/* How a port serves its peers otherwise, in a way that gives them more; or NULL. */
static const char *
compare_ports(const struct policy_port *old, const struct policy_port *new, uint32_t *holds)
{
	const bool unproven = old->mode == MODE_MTLS && new->mode != MODE_MTLS;
	const bool forgeable =
	    new->protocol == PROTOCOL_TCP && old->proxy_protocol && !new->proxy_protocol;

	*holds = (is_tcp_port(new) ? HOLD_TCP_PEER : 0) | (unproven || forgeable ? HOLD_TRUST : 0);
	if (old->protocol != PROTOCOL_TCP && new->protocol == PROTOCOL_TCP)
		return "the port's protocol is now tcp, so no request is read";
	if (old->mode != MODE_TCP && new->mode == MODE_TCP)
		return "the port's mode is now tcp, with no TLS";
	if (unproven)
		return "the port's mode is now tls, with no client certificate";
	if (forgeable)
		return "the port adds no PROXY header now, so a caller could send its own";
	return old->target_port != new->target_port ? "the port leads to another target_port"
	                                            : NULL;
}

/* Changes that give a peer more, though the evaluator's verdicts stay the same. */
static void
compare_handling(struct gate *gate, const struct call *call, const struct view views[AGES])
{
	const struct policy_port *old = port_of(call, views, OLD), *new = port_of(call, views, NEW);
	struct witness witness = connection_witness(&views[NEW]);

	if (call->ingress && old != NULL && new != NULL) {
		witness.note = compare_ports(old, new, &witness.holds);
	} else if (views[OLD].connection.inspect && !views[NEW].connection.inspect &&
	    views[OLD].connection.port == call->port && old == NULL && new == NULL) {
		witness.note = "a tunnel is no longer read, so it can carry any protocol";
		witness.holds = is_opaque(call, views) ? HOLD_TCP_PEER : 0;
	}
	if (witness.note != NULL)
		report(gate, call, &views[NEW], witness);
}

/* Only the holds in the mask count. Returns whether it found anything. */
static bool
compare_verdicts(
    struct gate *gate, const struct call *call, const struct view views[AGES], uint32_t mask)
{
	const bool fresh = !admits(&views[OLD]);
	const uint32_t holds = fresh ? holds_of_new_peer(call, views) : 0;

	if (fresh && is_opaque(call, views)) {
		struct witness witness = connection_witness(&views[NEW]);

		witness.holds = (witness.holds | holds) & mask;
		report(gate, call, &views[NEW], witness);
		return true;
	}
	if (call->transport != TRANSPORT_TCP ||
	    (views[OLD].sum == views[NEW].sum && views[OLD].learning == views[NEW].learning &&
	        views[OLD].connection.tls == views[NEW].connection.tls &&
	        views[OLD].connection.port == views[NEW].connection.port))
		return false;
	const struct witnesses found = request_search(gate, call, views);

	for (size_t i = 0; i < found.count && gate->effort > 0; i++) {
		struct witness witness = found.items[i];

		witness.holds = (witness.holds | holds) & (mask | HOLD_UNDECIDED);
		report(gate, call, &views[NEW], witness);
	}
	return found.count > 0;
}

/* Did it go to another port, or did its name stand for something else? */
static bool
went_elsewhere(const struct call *call, const struct view views[AGES])
{
	const struct decision *old = &views[OLD].connection, *new = &views[NEW].connection;

	return !call->ingress && admits(&views[OLD]) &&
	    (old->port != new->port ||
	        (call->address == NULL && (old->target == NULL) != (new->target == NULL)));
}

/*
 * Whatever answers at an mtls port's address must prove that it is the workload. So the call
 * reaches no more than the one to the workload's name, and what the rules allow is judged there.
 */
static uint32_t
holds_that_count(const struct call *call, const struct view *new)
{
	const struct policy_port *port = new->connection.target_port;

	if (call->address == NULL || port == NULL || port->mode != MODE_MTLS)
		return UINT32_MAX;
	return ~(uint32_t)(HOLD_WILDCARD | HOLD_WRITE | HOLD_AUDIT);
}

void
call_compare(struct gate *gate, const struct call *call, const struct view views[AGES])
{
	const struct decision *old = &views[OLD].connection, *new = &views[NEW].connection;

	if (!admits(&views[NEW]))
		return;
	/* Where 80 stands for 443 it reaches nothing more, and the call to 443 has the rest. */
	if (!call->ingress && new->port != call->port) {
		if (old->port == call->port && old->has_rules)
			compare_verdicts(gate, call, views, HOLD_DENY);
		return;
	}
	const bool found = compare_verdicts(gate, call, views, holds_that_count(call, &views[NEW]));

	if (went_elsewhere(call, views)) {
		const struct view afresh[AGES] = {
			{ .connection = { .rule = "", .reason = REASON_NO_RULE } }, views[NEW]
		};
		struct call detoured = *call;

		detoured.detoured = true;
		compare_verdicts(gate, &detoured, afresh, UINT32_MAX);
	} else if (admits(&views[OLD]) && (call->ingress || !found)) {
		compare_handling(gate, call, views);
	}
}

void
call_try(struct gate *gate, const struct call *call)
{
	struct view views[AGES];

	ask_view(gate, NEW, call, &views[NEW]);
	if (views[NEW].connection.verdict == VERDICT_DENY)
		return;
	ask_view(gate, OLD, call, &views[OLD]);
	call_compare(gate, call, views);
}
