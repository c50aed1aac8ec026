#include "proxy/dialer/ruling.h"
#include "conf/http/http.h"
#include "privsep/slice.h"
#include "proxy/child/restraint.h"
#include "proxy/child/view.h"

#define UNUSABLE "the address is link-local, multicast or unspecified"

static bool
deny(struct decision *decision, const char *reason)
{
	decision->verdict = VERDICT_DENY;
	decision->rule = "";
	decision->reason = reason;
	return false;
}

static const struct endpoint *
pod_at(const struct ruling *ruling, const struct address *address)
{
	return table_find_address(&view.table, ruling->caller->network, address);
}

/* c-ares reads escapes, and a proxy may take a number for an address: neither gets the chance. */
static bool
is_plain_name(const char *host)
{
	struct authority parsed;

	return authority_parse_host(slice_of(host), &parsed) == 0 && !parsed.is_address &&
	    strcmp(parsed.host, host) == 0;
}

static bool
decide_fetch(struct ruling *ruling)
{
	const struct config_vault *vault = &view.ruleset->config.vault;
	const bool is_vault =
	    vault->port == ruling->query.port && strcmp(vault->host, ruling->query.host) == 0;
	const struct config_bundle *bundle = &view.ruleset->config.bundle;
	const bool is_bundle_server = bundle->source == SOURCE_BUNDLE_URL &&
	    bundle->port == ruling->query.port && strcmp(bundle->host, ruling->query.host) == 0;

	if (!is_vault && !is_bundle_server &&
	    !config_may_fetch(&view.ruleset->config, ruling->query.host, ruling->query.port) &&
	    !policy_fetches_from(view.ruleset->policy, ruling->query.host, ruling->query.port))
		return deny(&ruling->decision, "no URL in the policy has this host and port");
	ruling->decision = (struct decision){ .verdict = VERDICT_ALLOW, .rule = "", .reason = "" };
	return true;
}

static bool
decide_push(struct ruling *ruling)
{
	const struct config_push *push = &view.ruleset->config.runtime.push;

	if (push->port == 0 || push->port != ruling->query.port ||
	    strcmp(push->host, ruling->query.host) != 0)
		return deny(&ruling->decision, "it is not the target of runtime.push");
	ruling->decision = (struct decision){ .verdict = VERDICT_ALLOW, .rule = "", .reason = "" };
	return true;
}

static bool
decide_director(struct ruling *ruling)
{
	const struct config_director *director = &view.ruleset->config.director;

	ruling->decision = (struct decision){ .verdict = VERDICT_ALLOW, .rule = "", .reason = "" };
	for (size_t i = 0; i < director->server_count; i++) {
		if (director->servers[i].port == ruling->query.port &&
		    strcmp(director->servers[i].host, ruling->query.host) == 0)
			return true;
	}
	return deny(&ruling->decision, "it is not in director.url");
}

bool
ruling_decide(const struct dial *dial, const struct destination *destination, struct ruling *ruling)
{
	struct egress_query *query = &ruling->query;

	*ruling = (struct ruling){ .query = { .host = destination->host,
		                       .port = destination->port,
		                       .transport = destination->transport } };
	if (address_parse(slice_of(query->host), &ruling->literal) == 0)
		query->address = &ruling->literal;
	else if (!is_plain_name(query->host))
		return deny(&ruling->decision, "not a host name");
	if (dial->asker == &askers[ASKER_FETCHER])
		return decide_fetch(ruling);
	if (dial->asker == &askers[ASKER_OBSERVER])
		return decide_push(ruling);
	if (dial->asker == &askers[ASKER_LIAISON])
		return decide_director(ruling);

	ruling->caller = dial_served(&dial->asker->link, table_find(&view.table, dial->id));
	if (ruling->caller == NULL)
		return deny(&ruling->decision, "this worker serves no such pod");
	query->source = view_workload(ruling->caller);
	if (query->address != NULL) {
		const struct address judged = policy_address_judged(query->address);
		const struct endpoint *owner = pod_at(ruling, &judged);

		query->owner = owner != NULL ? view_workload(owner) : NULL;
	}
	policy_decide_egress(view.ruleset->policy, query, &ruling->decision);
	if (ruling->decision.verdict == VERDICT_DENY)
		return false;
	/* A grant of 443 lets the app say port 80, and does not let anyone dial it. */
	return ruling->decision.port == query->port ||
	    deny(&ruling->decision, "no rule allows this port");
}

static bool
is_replica(const struct ruling *ruling, const struct address *address)
{
	const struct policy_workload *target = ruling->decision.target;
	const struct endpoint *pod = pod_at(ruling, address);

	if (pod != NULL)
		return view_workload(pod) == target;
	for (size_t i = 0; i < target->address_count; i++) {
		if (address_equal(&target->addresses[i], address))
			return true;
	}
	return false;
}

bool
ruling_check_replica(struct ruling *ruling, const struct address *address)
{
	return is_replica(ruling, address) ||
	    deny(&ruling->decision, "the address is not a replica of that workload");
}

bool
ruling_restrain(
    const struct ruling *ruling, const struct address *address, struct decision *verdict)
{
	const struct policy_workload *target = ruling->decision.target;
	const char *host = ruling->query.address != NULL ? "" : ruling->query.host;
	const struct runtime_act act = restraint_act(target != NULL ? target->host : host, address);

	return !restraint_bars(
	    runtime_rules_for(view.ruleset->runtime, ruling->query.source), &act, true, verdict);
}

static bool
guard(const struct ruling *ruling, const struct address *address, struct decision *verdict)
{
	const struct policy *policy = view.ruleset->policy;
	const struct policy_workload *target = ruling->decision.target;
	const struct address judged = policy_address_judged(address);

	*verdict = ruling->decision;
	/* The operator wrote the URL, and an issuer of tokens often has a private address. */
	if (ruling->caller == NULL)
		return policy_address_usable(address) || deny(verdict, UNUSABLE);
	if (target == NULL) {
		policy_guard(policy, &ruling->query, address, verdict);
		if (verdict->verdict == VERDICT_DENY)
			return false;
	} else {
		const struct policy_workload *owner =
		    policy_find_address(policy, target->network, &judged);

		if (!policy_address_usable(address))
			return deny(verdict, UNUSABLE);
		if (is_replica(ruling, address))
			return true;
		if (owner != NULL && owner != target)
			return deny(verdict, "the address is another workload's");
	}
	if (ruling->caller->network != 0)
		return pod_at(ruling, &judged) == NULL || deny(verdict, "the address is a pod's");
	if (prefix_contains(&view.ruleset->config.subnet, &judged))
		return deny(verdict, "the address is in this node's workload subnet");
	return true;
}

bool
ruling_guard(const struct ruling *ruling, const struct address *address, struct decision *verdict)
{
	return guard(ruling, address, verdict) && ruling_restrain(ruling, address, verdict);
}
