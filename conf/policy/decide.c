/* Egress, ingress and the address guard: who the parties are, and how the call is then made. */
#include <sys/param.h>

#include "conf/policy/model.h"
#include "conf/policy/range.h"

static void
refuse(struct decision *decision, const char *rule, const char *reason)
{
	decision->verdict = VERDICT_DENY;
	decision->rule = rule;
	decision->reason = reason;
}

bool
policy_is_workload_name(const char *host)
{
	const char *dot = strrchr(host, '.');

	return dot != NULL && strcmp(dot, WORKLOAD_SUFFIX) == 0;
}

static const struct policy_workload *
find_target(const struct policy *policy, const struct egress_query *query)
{
	if (query->owner != NULL)
		return query->owner;
	if (query->address != NULL)
		return policy_find_address(policy, query->source->network, query->address);
	if (policy_is_workload_name(query->host))
		return hash_get(&policy->by_host, query->host, strlen(query->host));
	return policy_find_workload(policy, query->source->tenant, query->host);
}

/* No rule joins two networks. Either workload may be NULL. */
static bool
are_apart(const struct policy_workload *one, const struct policy_workload *other)
{
	return one != NULL && other != NULL && one->network != other->network;
}

/* Learning is a tenant's own choice, so it opens no other's workloads. The callee may be NULL. */
static bool
learns(const struct policy_workload *caller, const struct policy_workload *callee)
{
	return caller != NULL && caller->learn &&
	    (callee == NULL || strcmp(caller->tenant, callee->tenant) == 0);
}

/* No rule is gathered for a malformed name, not even a deny, so nothing may lift that one. */
static bool
learns_call(const struct egress_query *query, const struct policy_workload *target)
{
	return learns(query->source, target) &&
	    (target != NULL || query->address != NULL ||
	        (query->host[0] != '\0' && query->host[0] != '.' &&
	            strlen(query->host) < HOST_SIZE));
}

static bool
rule_carries(const struct rule *rule, enum transport transport)
{
	return rule->any_transport || rule->transport == transport;
}

/* Keeps the rules that speak for one side of a call. The port is the callee's own, or NULL. */
static void
keep_rules(struct candidates *found, enum side side, enum transport transport,
    const struct policy_port *declared)
{
	size_t kept = 0;

	for (size_t i = 0; i < found->count; i++) {
		const struct rule *rule = found->items[i].rule;

		if ((side == SIDE_FROM ? rule->egress : rule->ingress) &&
		    rule_carries(rule, transport) &&
		    (declared != NULL ? rule_covers_port(rule, declared)
		                      : rule->port_name[0] == '\0'))
			found->items[kept++] = found->items[i];
	}
	found->count = kept;
}

static void
gather_egress(const struct policy *policy, const struct egress_query *query,
    const struct policy_workload *target, uint16_t port, struct candidates *found)
{
	const bool echo = query->transport == TRANSPORT_ICMP;
	const struct policy_port *declared =
	    query->transport == TRANSPORT_TCP ? policy_find_port(target, port) : NULL;

	*found = (struct candidates){ .items = policy->scratch, .request = query->request };
	if (echo != (port == 0))
		return;
	found->learning = learns_call(query, target);
	if (declared != NULL || (echo && target != NULL))
		gather_pair(policy, query->source, target, port, found);
	else if (target == NULL && query->address != NULL)
		gather_address(policy, query->source, SIDE_TO, query->address, port, found);
	else if (target == NULL)
		gather_host(policy, query->source, query->host, port, found);
	keep_rules(found, SIDE_FROM, query->transport, declared);
}

/* Gathers the rules for a call, and returns their port: 443 where the default stands for it. */
static uint16_t
route(const struct policy *policy, const struct egress_query *query,
    const struct policy_workload *target, struct candidates *found)
{
	gather_egress(policy, query, target, query->port, found);
	if (query->port != PORT_HTTP || query->transport != TRANSPORT_TCP)
		return query->port;
	for (size_t i = 0; i < found->count; i++) {
		const struct rule *rule = found->items[i].rule;

		/* A deny for every port does not name this one, and applies at 443 as well. */
		if (!rule->deny || rule->port != 0 || rule->port_name[0] != '\0')
			return PORT_HTTP;
	}
	gather_egress(policy, query, target, PORT_HTTPS, found);
	if (found->count > 0 ||
	    (found->learning && policy_find_port(target, PORT_HTTPS) != NULL &&
	        policy_find_port(target, PORT_HTTP) == NULL))
		return PORT_HTTPS;
	gather_egress(policy, query, target, PORT_HTTP, found);
	return PORT_HTTP;
}

static bool
rule_lifts_guard(const struct rule *rule, const struct address *judged)
{
	for (size_t i = 0; i < rule->allow_ip_count; i++) {
		if (prefix_contains(&rule->allow_ips[i], judged))
			return true;
	}
	return rule->lifts_guard;
}

/* Refuses, or leaves the decision alone. The candidates include the cidr rules for the address. */
static void
guard(const struct policy *policy, const struct egress_query *query, const struct candidates *found,
    const struct address *address, struct decision *decision)
{
	const struct address judged = policy_address_judged(address);
	const enum range_kind kind = range_kind_of(address);
	const struct rule *deny = NULL;
	bool lifted = false;

	for (size_t i = 0; i < found->count; i++) {
		const struct rule *rule = found->items[i].rule;

		/* Requests to a name never meet a cidr rule, so its "http" cannot narrow it. */
		if (rule->deny && !rule->audit && rule->parties[SIDE_TO].kind == PARTY_CIDR &&
		    (!rule->http || query->address == NULL))
			deny = rule_prefer(deny, rule);
		lifted |= !rule->deny && rule_lifts_guard(rule, &judged);
	}
	if (kind == RANGE_FORBIDDEN)
		refuse(decision, "", REASON_FORBIDDEN);
	else if (policy_find_address(policy, query->source->network, &judged) != NULL)
		refuse(decision, "", REASON_OWNED);
	else if (deny != NULL)
		refuse(decision, deny->id, REASON_DENIED);
	else if (kind == RANGE_PRIVATE && !lifted)
		refuse(decision, "", REASON_PRIVATE);
}

void
policy_guard(const struct policy *policy, const struct egress_query *query,
    const struct address *address, struct decision *decision)
{
	struct candidates found;

	refuse(decision, "", REASON_NO_CALLER);
	if (query->source == NULL)
		return;
	const uint16_t port = route(policy, query, NULL, &found);

	if (query->address != NULL)
		found.count = 0;
	gather_address(policy, query->source, SIDE_TO, address, port, &found);
	keep_rules(&found, SIDE_FROM, query->transport, NULL);
	decision->verdict = VERDICT_ALLOW;
	decision->reason = "the address is allowed";
	guard(policy, query, &found, address, decision);
}

/* TLS wins where the rules that allow a request disagree. */
static void
choose_outside_tls(const struct candidates *found, struct decision *decision)
{
	bool wanted = false, declined = false, any_allow = false;

	for (size_t i = 0; i < found->count; i++) {
		const struct rule *rule = found->items[i].rule;

		any_allow |= !rule->deny && found->items[i].matches;
		decision->wrap |= !rule->deny && rule->tls == TLS_ON;
	}
	for (size_t i = 0; i < found->count; i++) {
		const struct rule *rule = found->items[i].rule;

		if (rule->deny || (any_allow && !found->items[i].matches))
			continue;
		declined |= rule->tls == TLS_OFF;
		wanted |= rule->tls == TLS_ON ||
		    (rule->tls == TLS_UNSTATED &&
		        (rule->credential != NULL || decision->port == PORT_HTTPS));
	}
	decision->tls = wanted || (!declined && (decision->wrap || decision->port == PORT_HTTPS));
}

static bool
has_allow(const struct candidates *found)
{
	for (size_t i = 0; i < found->count; i++) {
		if (!found->items[i].rule->deny)
			return true;
	}
	return false;
}

static void
choose_transport(const struct candidates *found, struct decision *decision)
{
	const struct policy_port *port = decision->target_port;

	for (size_t i = 0; i < found->count; i++) {
		const struct rule *rule = found->items[i].rule;

		decision->inspect |= rule->http || rule->credential != NULL;
		decision->http2 |= rule->http2 && !rule->deny;
	}
	if (port != NULL) {
		decision->http2 =
		    port->protocol == PROTOCOL_GRPC || port->protocol == PROTOCOL_HTTP2;
		decision->tls = decision->wrap = port->mode != MODE_TCP;
		decision->inspect |= port->protocol != PROTOCOL_TCP;
	} else if (decision->target == NULL) {
		choose_outside_tls(found, decision);
		/* Only on these ports is a tunnel sure enough to hold requests, to learn from. */
		decision->inspect |= found->learning && !has_allow(found) &&
		    (decision->port == PORT_HTTP || decision->port == PORT_HTTPS);
	}
}

/* Keeps the first by name, in that order, so that the order of rules does not show. */
static void
add_grant(struct decision *decision, const struct policy_credential *credential)
{
	size_t at = 0;

	while (
	    at < decision->grant_count && strcmp(decision->grants[at]->name, credential->name) < 0)
		at++;
	if (at == POLICY_GRANTS_MAX ||
	    (at < decision->grant_count && decision->grants[at] == credential))
		return;
	decision->grant_count = MIN(decision->grant_count + 1, POLICY_GRANTS_MAX);
	for (size_t i = decision->grant_count - 1; i > at; i--)
		decision->grants[i] = decision->grants[i - 1];
	decision->grants[at] = credential;
}

static void
grant_credentials(const struct candidates *found, struct slice method, struct decision *decision)
{
	/* These methods ask the server to send the request back. */
	if (slice_equal_folded(method, SLICE("TRACE")) ||
	    slice_equal_folded(method, SLICE("TRACK")))
		return;
	for (size_t i = 0; i < found->count; i++) {
		const struct rule *rule = found->items[i].rule;

		if (rule->credential != NULL && found->items[i].matches &&
		    (decision->tls || rule->tls == TLS_OFF))
			add_grant(decision, rule->credential);
	}
}

/* No ingress check awaits an echo request, so the callee's tenant has its say here. */
static void
settle_echo(const struct policy *policy, const struct egress_query *query, struct candidates *found,
    struct decision *decision)
{
	struct decision inward;

	for (size_t i = 0; i < found->count; i++) {
		if (!found->items[i].rule->deny)
			decision->rate_per_s =
			    MAX(decision->rate_per_s, found->items[i].rule->rate_per_s);
	}
	if (found->learning && !has_allow(found))
		decision->rate_per_s = ECHO_RATE_DEFAULT;
	if (decision->target == NULL || decision->verdict == VERDICT_DENY)
		return;
	*found = (struct candidates){ .items = policy->scratch, .learning = found->learning };
	gather_pair(policy, query->source, decision->target, 0, found);
	keep_rules(found, SIDE_TO, TRANSPORT_ICMP, NULL);
	policy_judge(found, &inward);
	if (decision->denier == NULL)
		decision->denier = inward.denier;
	if (inward.verdict == VERDICT_DENY)
		refuse(decision, "", REASON_NO_CONSENT);
}

void
policy_decide_egress(
    const struct policy *policy, const struct egress_query *query, struct decision *decision)
{
	struct candidates found;

	*decision =
	    (struct decision){ .rule = "", .reason = REASON_NO_CALLER, .port = query->port };
	if (query->source == NULL)
		return;
	if (query->source->remote) {
		refuse(decision, "", REASON_REMOTE);
		return;
	}
	decision->target = find_target(policy, query);
	if (decision->target == NULL && query->address == NULL &&
	    policy_is_workload_name(query->host)) {
		refuse(decision, "", REASON_NO_WORKLOAD);
		return;
	}
	if (are_apart(query->source, decision->target)) {
		refuse(decision, "", REASON_NETWORK);
		return;
	}
	decision->port = route(policy, query, decision->target, &found);
	policy_judge(&found, decision);
	if (query->transport == TRANSPORT_TCP) {
		decision->target_port = policy_find_port(decision->target, decision->port);
		decision->inspect = decision->port != query->port;
		choose_transport(&found, decision);
	}
	if (query->transport == TRANSPORT_ICMP)
		settle_echo(policy, query, &found, decision);
	else if (decision->target != NULL && decision->target_port == NULL &&
	    (query->transport != TRANSPORT_TCP || query->port != PORT_HTTP ||
	        policy_find_port(decision->target, PORT_HTTPS) == NULL))
		refuse(decision, "", REASON_NO_PORT);
	if (decision->target == NULL && query->address != NULL &&
	    (decision->verdict != VERDICT_DENY || !policy_address_usable(query->address)))
		guard(policy, query, &found, query->address, decision);
	if (decision->verdict == VERDICT_ALLOW && query->request != NULL && !query->source->learn)
		grant_credentials(&found, query->request->method, decision);
}

void
policy_decide_name(const struct policy *policy, const struct policy_workload *source,
    const char *host, struct decision *decision)
{
	const struct egress_query query = { .source = source, .host = host };
	struct candidates found = { .items = policy->scratch };
	const struct rule *allow = NULL, *deny = NULL;

	refuse(decision, "", REASON_NO_CALLER);
	if (source == NULL || source->remote)
		return;
	const struct policy_workload *target = find_target(policy, &query);

	if (are_apart(source, target)) {
		refuse(decision, "", REASON_NETWORK);
		return;
	}
	if (target != NULL)
		gather_pair(policy, source, target, PORT_SOME, &found);
	else if (!policy_is_workload_name(host))
		gather_host(policy, source, host, PORT_SOME, &found);
	for (size_t i = 0; i < found.count; i++) {
		const struct rule *rule = found.items[i].rule;

		if (rule->egress && !rule->deny)
			allow = rule_prefer(allow, rule);
		else if (rule->egress && rule->any_transport && !rule->audit &&
		    rule->port_name[0] == '\0')
			deny = rule_prefer(deny, rule);
	}
	if (deny != NULL) {
		refuse(decision, deny->id, REASON_DENIED);
	} else if (allow == NULL && learns_call(&query, target) &&
	    (target != NULL || !policy_is_workload_name(host))) {
		decision->verdict = VERDICT_ALLOW;
		decision->reason = REASON_LEARNING;
	} else if (allow == NULL) {
		refuse(decision, "", REASON_NO_NAME);
	} else {
		decision->verdict = VERDICT_ALLOW;
		decision->rule = allow->id;
		decision->reason = REASON_ALLOWED;
	}
}

static bool
admits_caller(const struct rule *rule, const struct ingress_query *query)
{
	const enum party_kind kind = rule->parties[SIDE_FROM].kind;

	if (kind == PARTY_CIDR)
		return rule->deny || query->port->mode != MODE_MTLS;
	/* Tokens come with requests, so any connection may yet bring a good one. */
	if (kind == PARTY_TOKEN && query->token == NULL)
		return query->request == NULL && !rule->deny;
	if (kind == PARTY_TOKEN)
		return rule_admits_token(rule, query->token);
	return kind == PARTY_GROUP || rule_admits_certificate(rule, query->certificate);
}

static void
gather_ingress(
    const struct policy *policy, const struct ingress_query *query, struct candidates *found)
{
	const uint16_t port = query->port->port;

	*found = (struct candidates){ .items = policy->scratch, .request = query->request };
	found->learning = learns(query->peer, query->target);
	if (query->peer != NULL)
		gather_pair(policy, query->peer, query->target, port, found);
	else if (query->certificate != NULL && query->port->mode == MODE_MTLS)
		gather_certificate(policy, query->certificate, query->target, port, found);
	if (policy->key_set_count > 0 && query->port->mode != MODE_MTLS)
		gather_outsiders(policy, PARTY_TOKEN, query->target, port, found);
	if (query->source != NULL)
		gather_address(policy, query->target, SIDE_FROM, query->source, port, found);
	keep_rules(found, SIDE_TO, TRANSPORT_TCP, query->port);
}

void
policy_decide_ingress(
    const struct policy *policy, const struct ingress_query *query, struct decision *decision)
{
	struct candidates found;
	size_t kept = 0;

	*decision = (struct decision){ .rule = "",
		.reason = query->target == NULL ? REASON_NO_WORKLOAD : REASON_NO_PORT };
	if (query->target == NULL || query->port == NULL)
		return;
	if (query->target->remote) {
		refuse(decision, "", REASON_REMOTE);
		return;
	}
	if (are_apart(query->peer, query->target)) {
		refuse(decision, "", REASON_NETWORK);
		return;
	}
	gather_ingress(policy, query, &found);
	for (size_t i = 0; i < found.count; i++) {
		const struct rule *rule = found.items[i].rule;
		const bool by_token = rule->parties[SIDE_FROM].kind == PARTY_TOKEN;

		decision->wants_token |= by_token;
		if (!admits_caller(rule, query))
			continue;
		decision->knows_token |= by_token && query->token != NULL;
		found.items[kept++] = found.items[i];
	}
	found.count = kept;
	policy_judge(&found, decision);
	if (decision->wants_token && strcmp(decision->reason, REASON_NO_RULE) == 0)
		decision->reason = query->token == NULL ? REASON_NO_TOKEN : REASON_CLAIMS;
}

void
policy_egress_rules(
    const struct policy *policy, const struct egress_query *query, struct candidates *found)
{
	route(policy, query, find_target(policy, query), found);
}

void
policy_ingress_rules(
    const struct policy *policy, const struct ingress_query *query, struct candidates *found)
{
	size_t kept = 0;

	gather_ingress(policy, query, found);
	for (size_t i = 0; i < found->count; i++) {
		if (admits_caller(found->items[i].rule, query))
			found->items[kept++] = found->items[i];
	}
	found->count = kept;
}
