#include <stdarg.h>
#include <stdio.h>

#include "conf/gate/compare.h"

static const struct {
	const char *name, *text;
} holds[] = {
	{ "credential", "a credential goes where it did not" },
	{ "wildcard", "a wildcard host, path, port or caller" },
	{ "write_method", "a new write method" },
	{ "tcp_peer", "a new peer on a tcp port" },
	{ "udp_peer", "a new peer over UDP" },
	{ "deny_lifted", "a deny rule no longer applies" },
	{ "audit", "audit mode lets it through" },
	{ "learn", "learning lets it through" },
	{ "relabel", "a workload gains it by a change of labels" },
	{ "address_guard", "the address guard is lifted" },
	{ "trust", "callers are trusted on new grounds" },
	{ "undecided", "the search could not settle it" },
	{ "runtime", "a runtime policy denies less" },
};

_Static_assert(HOLD_END == 1 << COUNT(holds), "each hold has its words");

void
gate_name_widening(struct buffer *line, const struct gate_widening *widening)
{
	if (widening->from[0] != '\0' || widening->to[0] != '\0')
		buffer_printf(
		    line, "%s -> %s", widening->from[0] ? widening->from : "*", widening->to);
	else
		buffer_printf(line, "the change as a whole");
	if (widening->rule[0] != '\0')
		buffer_printf(line, ", by rule %s", widening->rule);
}

const char *
gate_hold_name(enum gate_hold hold)
{
	return holds[__builtin_ctz(hold)].name;
}

const char *
gate_hold_text(enum gate_hold hold)
{
	return holds[__builtin_ctz(hold)].text;
}

bool
gate_spend(struct gate *gate, uint64_t steps)
{
	gate->effort -= steps < gate->effort ? steps : gate->effort;
	return gate->effort > 0;
}

const char *
gate_printf(struct arena *arena, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);
	char *text = arena_array(arena, size, 1);

	va_start(arguments, format);
	vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}

/* All egress comes first, so that a call which both checks gain is shown from its caller's side. */
static void
compare_side(struct gate *gate, enum side side)
{
	for (size_t i = 0; i < gate->members.count && gate->effort > 0; i++) {
		struct member *subject = gate->members.items[i];
		struct census census;

		if (subject->in[NEW] == NULL || subject->in[NEW]->remote)
			continue;
		census_take(gate, subject, side, &census);
		if (census.differs)
			(side == SIDE_FROM ? egress_compare : ingress_compare)(gate, &census);
		arena_free(&census.arena);
	}
}

void
gate_compare(
    const struct policy *old, const struct policy *new, uint64_t effort, struct gate_report *report)
{
	struct gate gate = { .editions = { { .policy = old }, { .policy = new } },
		.effort = effort,
		.report = report };

	*report = (struct gate_report){ 0 };
	signer_prepare(&gate);
	meaning_prepare(&gate);
	gate_compare_runtime(&gate);
	compare_side(&gate, SIDE_FROM);
	compare_side(&gate, SIDE_TO);
	credential_compare_issuers(&gate);
	if (gate.effort == 0 && report->held < GATE_LISTED_MAX)
		report_undecided(&gate, "", "",
		    "the change is too large to search to the end; publish it in smaller steps");
	hash_free(&gate.values, NULL);
	hash_free(&gate.peers, NULL);
	hash_free(&gate.hosts, NULL);
	hash_free(&gate.searches, NULL);
	hash_free(&gate.listed, NULL);
	arena_free(&gate.arena);
}

void
gate_report_free(struct gate_report *report)
{
	arena_free(&report->arena);
	*report = (struct gate_report){ 0 };
}
