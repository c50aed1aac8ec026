/* From a witness to a line of the report: one for each pair, rule and pattern, however met. */
#include <stdio.h>

#include "conf/gate/compare.h"

#define REPORT_STEPS 400

static const char *
keep(struct gate *gate, const char *text)
{
	return text != NULL && text[0] != '\0' ? arena_text(&gate->report->arena, slice_of(text))
	                                       : "";
}

static void
keep_all(struct gate *gate, struct gate_widening *widening)
{
	const char **texts[] = { &widening->from, &widening->to, &widening->rule,
		&widening->pattern, &widening->methods, &widening->credential, &widening->note,
		&widening->example, &widening->summary, &widening->before.rule,
		&widening->before.reason, &widening->after.rule, &widening->after.reason };

	for (size_t i = 0; i < COUNT(texts); i++)
		*texts[i] = keep(gate, *texts[i]);
}

/* Of those under one key, the example with the most holds stands for all. */
static void
list(struct gate *gate, const char *key, const struct gate_widening *widening)
{
	struct gate_report *report = gate->report;
	struct gate_widening *listed = hash_get(&gate->listed, key, strlen(key));
	const uint32_t before = listed != NULL ? listed->holds : 0;

	if (listed == NULL && widening->holds == 0 &&
	    report->count - report->held >= GATE_LISTED_MAX) {
		report->truncated = true;
		return;
	}
	if (listed == NULL || __builtin_popcount(widening->holds) > __builtin_popcount(before)) {
		if (listed == NULL) {
			listed = arena_array(&report->arena, 1, sizeof(*listed));
			arena_index(&gate->listed, key, strlen(key), listed);
			ARENA_APPEND(&report->arena, report->widenings, report->count, listed);
		}
		*listed = *widening;
		keep_all(gate, listed);
	}
	listed->holds = before | widening->holds;
	report->held += before == 0 && listed->holds != 0;
	if (report->held >= GATE_LISTED_MAX) {
		report->truncated = true;
		gate->effort = 0;
	}
}

void
report_change(struct gate *gate, const struct gate_widening *change)
{
	struct arena arena = { 0 };

	list(gate,
	    gate_printf(&arena, "%s\n%s\n%s\n%s", change->from, change->to, change->note,
	        change->credential != NULL ? change->credential : ""),
	    change);
	arena_free(&arena);
}

void
report_undecided(struct gate *gate, const char *from, const char *to, const char *why)
{
	report_change(gate,
	    &(struct gate_widening){
	        .holds = HOLD_UNDECIDED, .from = from, .to = to, .note = why });
}

static const char *
name_outsider(struct gate *gate, const struct party *party)
{
	const struct edition *edition = &gate->editions[NEW];
	char text[ADDRESS_TEXT_SIZE];

	if (party->kind == PARTY_HOST)
		return party->host;
	if (party->kind == PARTY_TOKEN)
		return gate_printf(
		    &gate->words, "tokens of %s", edition->policy->key_sets[party->number].issuer);
	if (party->kind == PARTY_AUTHORITY)
		return gate_printf(&gate->words, "certificates of %s",
		    party->number == AUTHORITY_NODE
		        ? AUTHORITY_NODE_NAME
		        : edition->policy->authorities[party->number].name);
	prefix_format(&party->prefix, text);
	return gate_printf(&gate->words, strchr(text, ':') != NULL ? "[%s]" : "%s", text);
}

/* An end outside is named as the rule has it, so that its classes come to one line. */
static void
name_ends(struct gate *gate, const struct call *call, const struct rule *rule,
    const struct member *peer, struct gate_widening *widening)
{
	const struct party *far =
	    rule != NULL ? &rule->parties[call->ingress ? SIDE_FROM : SIDE_TO] : NULL;
	const char *subject = example_name(&gate->words, call->subject);
	const char *other = call->ingress ? "a caller" : call->host;
	char port[sizeof(":65535")] = "";

	if (far != NULL && far->kind != PARTY_GROUP)
		other = name_outsider(gate, far);
	else if (peer != NULL)
		other = example_name(&gate->words, peer);
	if (call->transport != TRANSPORT_ICMP)
		snprintf(port, sizeof(port), ":%u", call->port);
	if (port[0] != '\0' && rule != NULL && rule->port == 0 && !call->ingress && peer == NULL)
		snprintf(port, sizeof(port), ":*");
	widening->from = call->ingress ? other : subject;
	widening->to = gate_printf(&gate->words, "%s%s%s%s",
	    call->transport == TRANSPORT_TCP ? "" : policy_transport_name(call->transport),
	    call->transport == TRANSPORT_TCP ? "" : "://", call->ingress ? subject : other, port);
}

static bool
has_label(const struct patterns *labels, struct slice label)
{
	for (size_t i = 0; i < labels->count; i++) {
		if (slice_equal(labels->items[i], label))
			return true;
	}
	return false;
}

/* Would the selector have passed it by, as it was labelled before? */
static bool
is_relabelled(const struct member *member, const struct party *party)
{
	const struct workload *old =
	    member != NULL ? (const struct workload *)member->in[OLD] : NULL;

	for (size_t i = 0; old != NULL && old->knows_labels && i < party->selector.count; i++) {
		if (!has_label(&old->labels, party->selector.items[i]))
			return true;
	}
	return false;
}

static bool
has_new_signer(const struct caller *caller)
{
	const struct signer *signer =
	    caller->keys[0] != NULL ? caller->keys[0] : caller->authorities[0];

	return signer != NULL && !signer->node && signer->accepted[OLD] == 0;
}

static struct gate_outcome
outcome_of(const struct decision *decision, const struct policy_credential *credential)
{
	return (struct gate_outcome){ decision->verdict, decision->rule, decision->reason,
		ask_grants(decision, credential) };
}

/* Says what has changed, where an example's outcomes are the same under both policies. */
static void
annotate(struct gate *gate, const struct call *call, const struct policy_credential *credential,
    const struct decision decisions[AGES], struct gate_widening *widening)
{
	if (widening->note != NULL || decisions[OLD].verdict == VERDICT_DENY ||
	    (credential != NULL && !widening->before.granted))
		return;
	if (call->detoured) {
		widening->note = decisions[OLD].port != decisions[NEW].port
		    ? "port 80 stood for 443, and is now called itself"
		    : "the name stood for another destination";
	} else if (credential != NULL) {
		widening->note = credential_widening(gate, credential);
		if (widening->note == NULL)
			widening->note = "the credential now leaves in plaintext";
	} else {
		widening->note =
		    "the caller's root or key was not accepted for this, or it was revoked";
		widening->holds |= HOLD_TRUST;
	}
}

static void
add_example(struct gate *gate, const struct call *call, const struct rule *rule,
    const struct witness *witness, struct gate_widening *widening)
{
	const struct policy_request *request =
	    witness->request.method.length > 0 ? &witness->request : NULL;
	const struct policy_credential *credential =
	    witness->credential && rule ? rule->credential : NULL;
	struct decision decisions[AGES];

	for (enum age age = OLD; age < AGES; age++)
		ask_as_explained(gate, age, call, request, &decisions[age]);
	if (decisions[NEW].verdict == VERDICT_DENY) {
		widening->holds |= HOLD_UNDECIDED;
		widening->note = "it gains callers that an example cannot describe";
		return;
	}
	widening->credential = credential != NULL ? credential->name : "";
	widening->methods = witness->methods;
	widening->before = outcome_of(&decisions[OLD], credential);
	widening->after = outcome_of(&decisions[NEW], credential);
	widening->example = example_json(&gate->words, call, request);
	widening->summary = example_summary(&gate->words, call, request);
	annotate(gate, call, credential, decisions, widening);
}

void
report_widening(struct gate *gate, const struct call *call, const struct rule *rule,
    const struct witness *witness)
{
	const struct member *peer = ask_peer(gate, call);
	struct gate_widening widening = { .holds = witness->holds,
		.rule = rule != NULL ? rule->id : "",
		.pattern = rule != NULL && rule->paths.count > 0 ? witness->pattern.data : "",
		.note = witness->note,
		.before.rule = "" };

	gate_spend(gate, REPORT_STEPS);
	name_ends(gate, call, rule, peer, &widening);
	if (rule != NULL &&
	    (is_relabelled(call->ingress ? peer : call->subject, &rule->parties[SIDE_FROM]) ||
	        is_relabelled(call->ingress ? call->subject : peer, &rule->parties[SIDE_TO])))
		widening.holds |= HOLD_RELABEL;
	if (has_new_signer(&call->caller))
		widening.holds |= HOLD_TRUST;
	if (widening.note == NULL && (call->subject->migrant || (peer != NULL && peer->migrant)))
		widening.note = "a workload in another network is judged as a new one";
	if (!(witness->holds & HOLD_UNDECIDED))
		add_example(gate, call, rule, witness, &widening);
	const char *lifted = widening.before.verdict == VERDICT_DENY ? widening.before.rule : "";

	/* Learning opens nearly everything, and one example says so. */
	if (widening.holds & HOLD_LEARN) {
		widening.to = lifted[0] == '\0' ? "*" : widening.to;
		widening.holds &= HOLD_LEARN | HOLD_DENY | HOLD_GUARD | HOLD_UNDECIDED;
	}
	list(gate,
	    gate_printf(&gate->words, "%s\n%s\n%s\n%s\n%s\n%s", widening.from,
	        widening.holds & HOLD_LEARN ? "" : widening.to, widening.rule, lifted,
	        witness->note != NULL ? witness->note : "", widening.pattern),
	    &widening);
	arena_free(&gate->words);
}
