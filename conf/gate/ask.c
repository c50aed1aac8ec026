/* Puts a call to the evaluator of either policy. */
#include <stdlib.h>

#include "conf/gate/compare.h"

#define DECISION_STEPS 30

/* An ingress query, with all that it points to. */
struct arrival {
	struct ingress_query query;
	struct policy_certificate certificate;
	struct policy_token token;
};

static struct egress_query
make_egress(enum age age, const struct call *call, const struct policy_request *request)
{
	return (struct egress_query){ .source = call->subject->in[age],
		.host = call->host,
		.address = call->address,
		.port = call->port,
		.request = request,
		.transport = call->transport };
}

static size_t
copy_names(struct slice names[POLICY_NAMES_MAX], const struct patterns *given)
{
	for (size_t i = 0; i < given->count; i++)
		names[i] = given->items[i];
	return given->count;
}

static void
make_certificate(enum age age, const struct caller *caller, struct policy_certificate *certificate)
{
	certificate->issued_here = caller->authorities[0]->node;
	certificate->authorities =
	    caller->authorities[0]->accepted[age] | caller->authorities[1]->accepted[age];
	certificate->uri_count = copy_names(certificate->uri, &caller->names[CERTIFICATE_URI]);
	certificate->dns_count = copy_names(certificate->dns, &caller->names[CERTIFICATE_DNS]);
	certificate->cn_count = copy_names(certificate->cn, &caller->names[CERTIFICATE_CN]);
	certificate->ou_count = copy_names(certificate->ou, &caller->names[CERTIFICATE_OU]);
}

/* Returns false if the policy lacks the workload that calls. */
static bool
make_arrival(const struct gate *gate, enum age age, const struct call *call,
    const struct policy_request *request, struct arrival *arrival)
{
	const struct caller *caller = &call->caller;
	struct ingress_query *query = &arrival->query;

	*query = (struct ingress_query){ .target = call->subject->in[age],
		.port = policy_find_port(call->subject->in[age], call->port),
		.peer = caller->workload != NULL ? caller->workload->in[age] : NULL,
		.source = caller->source,
		.request = request };
	if (caller->authorities[0] != NULL) {
		make_certificate(age, caller, &arrival->certificate);
		query->certificate = &arrival->certificate;
	}
	if (caller->keys[0] != NULL) {
		arrival->token = (struct policy_token){ caller->keys[0]->accepted[age] |
			    caller->keys[1]->accepted[age],
			caller->claims, caller->claim_count };
		query->token = &arrival->token;
	}
	if (caller->workload != NULL)
		return query->peer != NULL;
	if (query->source != NULL && query->port != NULL && query->port->mode != MODE_MTLS)
		query->peer = policy_find_address(
		    gate->editions[age].policy, call->subject->network, query->source);
	return true;
}

/* An example names one authority, or none, which stands for all; and an issuer, but no key. */
static void
blur_signers(const struct policy *policy, const struct caller *caller, struct arrival *arrival)
{
	const struct signer *const *authorities = caller->authorities;

	arrival->certificate.authorities = arrival->token.key_sets = 0;
	for (size_t i = 0; authorities[0] != NULL && i < policy->authority_count; i++) {
		if (strcmp(authorities[0]->name, authorities[1]->name) != 0 ||
		    strcmp(authorities[0]->name, policy->authorities[i].name) == 0)
			arrival->certificate.authorities |= UINT64_C(1) << i;
	}
	for (size_t i = 0; caller->keys[0] != NULL && i < policy->key_set_count; i++) {
		if (strcmp(caller->keys[0]->name, policy->key_sets[i].issuer) == 0)
			arrival->token.key_sets |= UINT64_C(1) << i;
	}
}

static void
decide_egress(const struct policy *policy, const struct egress_query *query,
    const struct address *resolved, struct decision *decision)
{
	policy_decide_egress(policy, query, decision);
	if (decision->verdict == VERDICT_DENY || decision->target != NULL || resolved == NULL)
		return;
	struct decision guarded = *decision;

	policy_guard(policy, query, resolved, &guarded);
	if (guarded.verdict == VERDICT_DENY)
		*decision = guarded;
}

static void
decide(struct gate *gate, enum age age, const struct call *call,
    const struct policy_request *request, bool explained, struct decision *decision)
{
	const struct policy *policy = gate->editions[age].policy;
	const struct egress_query query = make_egress(age, call, request);
	struct arrival arrival;

	/* Rules for tokens are tried one by one. */
	gate_spend(gate, DECISION_STEPS + (call->caller.keys[0] != NULL ? policy->rule_count : 0));
	*decision = (struct decision){ .rule = "", .reason = REASON_NO_CALLER };
	if (age == OLD && call->detoured && !explained)
		return;
	if (!call->ingress) {
		decide_egress(policy, &query, call->resolved, decision);
	} else if (make_arrival(gate, age, call, request, &arrival)) {
		if (explained)
			blur_signers(policy, &call->caller, &arrival);
		policy_decide_ingress(policy, &arrival.query, decision);
	}
}

void
ask_decision(struct gate *gate, enum age age, const struct call *call,
    const struct policy_request *request, struct decision *decision)
{
	decide(gate, age, call, request, false, decision);
}

/* An example names a workload, in whichever network that is. */
static const struct member *
as_named(const struct member *member, struct member *room)
{
	if (member == NULL || member->migrant == NULL)
		return member;
	*room = *member;
	room->in[OLD] = member->migrant;
	room->network = member->migrant->network;
	return room;
}

void
ask_as_explained(struct gate *gate, enum age age, const struct call *call,
    const struct policy_request *request, struct decision *decision)
{
	struct member subject, caller;
	struct call named = *call;

	if (age == OLD) {
		named.subject = as_named(call->subject, &subject);
		named.caller.workload = as_named(call->caller.workload, &caller);
	}
	decide(gate, age, &named, request, true, decision);
}

static int
compare_ranks(const void *first, const void *second)
{
	const struct entry *one = *(const struct entry *const *)first;
	const struct entry *other = *(const struct entry *const *)second;

	if (one->rank != other->rank)
		return one->rank < other->rank ? -1 : 1;
	return strcmp(one->rule->id, other->rule->id);
}

/* Then its rules are all denies, and it still matters which requests those cover. */
static bool
lacks_only_an_allow(const struct decision *decision)
{
	return strcmp(decision->reason, REASON_NO_RULE) == 0 ||
	    strcmp(decision->reason, REASON_NO_TOKEN) == 0 ||
	    strcmp(decision->reason, REASON_CLAIMS) == 0;
}

void
ask_view(struct gate *gate, enum age age, const struct call *call, struct view *view)
{
	const struct edition *edition = &gate->editions[age];
	const struct egress_query query = make_egress(age, call, &every_request);
	struct candidates found = { 0 };
	struct arrival arrival;

	*view = (struct view){ 0 };
	ask_decision(gate, age, call, NULL, &view->connection);
	if (view->connection.verdict == VERDICT_DENY && !lacks_only_an_allow(&view->connection))
		return;
	if (!call->ingress)
		policy_egress_rules(edition->policy, &query, &found);
	else if (make_arrival(gate, age, call, &every_request, &arrival))
		policy_ingress_rules(edition->policy, &arrival.query, &found);
	gate_spend(gate, 10 * found.count);
	view->learning = found.learning;
	view->granting = !call->ingress && member_is_granted(call->subject, age);
	view->rules = (struct entries){ edition->viewed, found.count };
	for (size_t i = 0; i < found.count; i++) {
		view->rules.items[i] =
		    &edition->entries[found.items[i].rule - edition->policy->rules];
		view->sum += entry_value(view->rules.items[i], view->granting);
	}
	qsort(view->rules.items, found.count, sizeof(struct entry *), compare_ranks);
}

const struct member *
ask_peer(const struct gate *gate, const struct call *call)
{
	const struct policy *policy = gate->editions[NEW].policy;
	const struct egress_query query = make_egress(NEW, call, NULL);
	struct decision decision;
	struct arrival arrival;

	if (call->ingress) {
		make_arrival(gate, NEW, call, NULL, &arrival);
		return meaning_member(gate, NEW, arrival.query.peer);
	}
	policy_decide_egress(policy, &query, &decision);
	return meaning_member(gate, NEW, decision.target);
}

bool
ask_admits(const struct gate *gate, const struct peer *peer, const struct call *call)
{
	struct arrival arrival;

	make_arrival(gate, peer->age, call, NULL, &arrival);
	if (peer->party->kind == PARTY_TOKEN)
		return arrival.query.token != NULL &&
		    rule_admits_token(peer->rule, arrival.query.token);
	return arrival.query.certificate != NULL &&
	    rule_admits_certificate(peer->rule, arrival.query.certificate);
}

bool
ask_grants(const struct decision *decision, const struct policy_credential *credential)
{
	for (size_t i = 0; credential != NULL && i < decision->grant_count; i++) {
		if (strcmp(decision->grants[i]->name, credential->name) == 0)
			return decision->verdict == VERDICT_ALLOW;
	}
	return false;
}
