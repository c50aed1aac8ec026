/* What a denied call lacks under today's policy, if an allow rule is all that it lacks. */
#include <stdio.h>

#include "conf/policy/path.h"
#include "conf/policy/read.h"
#include "conf/suggest/fold.h"
#include "conf/suggest/suggester.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define SPIFFE_SCHEME "spiffe://"
#define EXTERNAL_PATH "/external/"
#define NODE_AUTHORITY "node"

/* A rule, or one in each of two tenants. */
struct need {
	struct ends ends;
	const char *tenants[2]; /* none if the call is allowed */
	size_t tenant_count;
	uint32_t signs;
	bool by_request;
};

struct pair *
need_pair(struct suggester *suggester, const struct ends *ends)
{
	struct pair *pair = hash_get(&suggester->pairs, ends, sizeof(*ends));

	if (pair == NULL) {
		pair = arena_array(&suggester->arena, 1, sizeof(*pair));
		memcpy(&pair->ends, ends, sizeof(*ends));
		arena_index(&suggester->pairs, ends, sizeof(*ends), pair);
		suggester->calls++;
	}
	return pair;
}

/* Returns false if it is new, and there is no room for it. The request may be empty. */
static bool
file_call(struct suggester *suggester, const struct need *need, struct slice request)
{
	struct pair *pair = hash_get(&suggester->pairs, &need->ends, sizeof(need->ends));
	const bool known = pair != NULL &&
	    (request.length == 0 || hash_get(&pair->requests, request.data, request.length));

	if (!known &&
	    (suggester->calls >= SUGGEST_CALLS_MAX || suggester->bytes >= SUGGEST_BYTES_MAX))
		return false;
	pair = need_pair(suggester, &need->ends);
	pair->signs |= need->signs;
	if (!known && request.length > 0) {
		arena_index(&pair->requests, request.data, request.length, pair);
		suggester->calls++;
		suggester->bytes += request.length;
	}
	return true;
}

/* Writes "METHOD PATTERN" and a NUL. Returns why no rule can name just this request, or NULL. */
static const char *
describe_request(const struct record *record, struct buffer *text)
{
	const struct slice method = record->request.method;

	if (record->truncated)
		return "the log cut the request short";
	if (strlen(method.data) != method.length || !policy_method_listable(method.data))
		return "a rule cannot list the method";
	buffer_printf(text, "%s ", method.data);
	const char *fault = fold_path(record->request.path, text);

	return buffer_append(text, "", 1) != 0 ? "out of memory" : fault;
}

static void
file_need(struct suggester *suggester, const struct record *record, struct need *need)
{
	struct buffer request = { 0 };
	const char *fault = need->by_request ? describe_request(record, &request) : NULL;

	need->signs |= record->lookup ? SIGN_LOOKUP
	    : need->by_request        ? SIGN_REQUEST
	    : record->ingress         ? SIGN_CONNECTION
	                              : SIGN_CONNECTION | SIGN_TUNNEL;
	if (need->tenant_count == 0) {
		suggester->counts.allowed++;
	} else if (fault != NULL) {
		record_leave_out(suggester, record, "%s", fault);
	} else {
		bool filed = true;

		for (size_t i = 0; i < need->tenant_count; i++) {
			memset(need->ends.tenant, 0, TENANT_SIZE);
			snprintf(need->ends.tenant, TENANT_SIZE, "%s", need->tenants[i]);
			filed &= file_call(suggester, need, buffer_slice(&request));
		}
		suggester->counts.taken += filed;
		suggester->counts.overflowed += !filed;
	}
	buffer_free(&request);
}

/* Returns false, with the record left out, if a deny rule matches. Audit is no excuse. */
static bool
heed(struct suggester *suggester, const struct record *record, const struct decision *decision,
    const struct policy_workload *side, struct need *need)
{
	if (decision->denier != NULL) {
		record_leave_out(suggester, record, "denied by rule %s", decision->denier);
		return false;
	}
	if (decision->verdict == VERDICT_ALLOW)
		return true;
	if (need->tenant_count == 0 || strcmp(need->tenants[0], side->tenant) != 0)
		need->tenants[need->tenant_count++] = side->tenant;
	return true;
}

/* The path of a SPIFFE ID, or "". Where no outsider can have one, any domain is the node's. */
static const char *
spiffe_path(const struct suggester *suggester, const char *id, bool proven)
{
	if (strncmp(id, SPIFFE_SCHEME, strlen(SPIFFE_SCHEME)) != 0)
		return "";
	id += strlen(SPIFFE_SCHEME);
	const struct slice domain = { id, strcspn(id, "/") };

	if (proven || policy_authority(suggester->policy, 0) == NULL ||
	    slice_equal(domain, slice_of(suggester->trust_domain)))
		return id + domain.length;
	return "";
}

static const struct policy_workload *
workload_at(const struct suggester *suggester, const char *path)
{
	char tenant[TENANT_SIZE], name[NAME_SIZE];
	int length = 0;

	if (sscanf(path, "/t/%127[^/]/w/%63[^/]%n", tenant, name, &length) != 2 ||
	    path[length] != '\0')
		return NULL;
	return policy_find_workload(suggester->policy, tenant, name);
}

static void
set_address(struct ends *ends, const struct address *address)
{
	const struct prefix one = { policy_address_judged(address), 128 };
	char text[ADDRESS_TEXT_SIZE];

	ends->outsider_key = "cidr";
	snprintf(ends->outsider, sizeof(ends->outsider), "%s", prefix_format(&one, text));
}

static void
take_outside_call(struct suggester *suggester, const struct record *record,
    const struct egress_query *query, const struct decision *decision, struct need *need)
{
	struct decision guarded = { .verdict = VERDICT_ALLOW };

	if (!heed(suggester, record, decision, query->source, need))
		return;
	/* A cidr rule would lift the guard, and that is for the operator to think of. */
	if (query->address != NULL)
		policy_guard(suggester->policy, query, query->address, &guarded);
	if (guarded.verdict == VERDICT_DENY) {
		record_leave_out(suggester, record, "%s", guarded.reason);
		return;
	}
	if (query->address != NULL) {
		set_address(&need->ends, query->address);
	} else {
		need->ends.outsider_key = "external";
		snprintf(need->ends.outsider, sizeof(need->ends.outsider), "%s", query->host);
	}
	need->by_request = query->request != NULL;
	if (need->by_request)
		need->signs |= decision->tls ? SIGN_TLS : SIGN_PLAINTEXT;
	if (!need->by_request || record->passed || query->address != NULL || decision->has_rules)
		need->signs |= SIGN_PORT_FIXED;
	file_need(suggester, record, need);
}

static void
take_inside_call(struct suggester *suggester, const struct record *record,
    const struct egress_query *query, const struct decision *decision, struct need *need)
{
	struct address source;
	const struct ingress_query arrival = { .target = decision->target,
		.port = decision->target_port,
		.peer = query->source,
		.source = address_parse(slice_of(record->source), &source) == 0 ? &source : NULL,
		.request = query->request };
	struct decision inward = *decision;

	if (query->transport != TRANSPORT_ICMP && arrival.port == NULL) {
		record_leave_out(suggester, record, "%s declares no such %s port",
		    arrival.target->name, policy_transport_name(query->transport));
		return;
	}
	/* Where the callee's own check cannot be taken, it is held to agree with the caller's. */
	if (arrival.port != NULL && !arrival.target->remote)
		policy_decide_ingress(suggester->policy, &arrival, &inward);
	need->ends.callee = arrival.target;
	need->by_request = query->request != NULL && arrival.port != NULL &&
	    arrival.port->protocol != PROTOCOL_TCP;
	if (heed(suggester, record, decision, query->source, need) &&
	    heed(suggester, record, &inward, arrival.target, need))
		file_need(suggester, record, need);
}

/* The port that a call most likely meant, which named none or the default. */
static uint16_t
likely_port(const struct record *record, const struct decision *decision)
{
	const struct policy_workload *target = decision->target;

	if (target == NULL || decision->target_port != NULL || record->transport != TRANSPORT_TCP)
		return decision->port;
	if (record->lookup && target->port_count == 1)
		return target->ports[0].port;
	return decision->port == PORT_HTTP ? PORT_HTTPS : decision->port;
}

static bool
name_resolves(const struct policy *policy, const struct egress_query *query)
{
	struct decision decision;

	policy_decide_name(policy, query->source, query->host, &decision);
	return decision.verdict == VERDICT_ALLOW && decision.rule[0] != '\0';
}

static void
take_egress(struct suggester *suggester, const struct record *record, struct need *need)
{
	struct egress_query query = { .source = need->ends.caller,
		.host = record->host,
		.address = record->is_address ? &record->address : NULL,
		.port = record->lookup ? PORT_HTTPS : record->port,
		.request = record->has_request ? &record->request : NULL,
		.transport = record->transport };
	const char *callee = spiffe_path(suggester, record->peer, true);
	struct decision decision;

	if (record->lookup && name_resolves(suggester->policy, &query)) {
		suggester->counts.allowed++;
		return;
	}
	/* The pod that had the address may be gone, but the line names its workload. */
	if (record->is_address)
		query.owner = workload_at(suggester, callee);
	policy_decide_egress(suggester->policy, &query, &decision);
	if (likely_port(record, &decision) != decision.port) {
		query.port = likely_port(record, &decision);
		policy_decide_egress(suggester->policy, &query, &decision);
	}
	need->ends.port = decision.port;
	need->ends.transport = query.transport;
	if (decision.target != NULL)
		take_inside_call(suggester, record, &query, &decision, need);
	else if (policy_is_workload_name(query.host) ||
	    (callee[0] != '\0' && workload_at(suggester, callee) != query.source))
		record_leave_out(suggester, record, "the policy has no such workload");
	else
		take_outside_call(suggester, record, &query, &decision, need);
}

/* The log does not name the authority. It is the only one, or the only one with a grant here. */
static bool
choose_authority(const struct policy *policy, const struct ingress_query *query,
    struct policy_certificate *certificate, struct ends *ends)
{
	struct ingress_query connection = *query;
	const struct policy_authority *authority;
	struct decision decision;
	uint64_t chosen = 0;

	connection.request = NULL;
	for (size_t i = 0; (authority = policy_authority(policy, i)) != NULL; i++) {
		certificate->authorities = UINT64_C(1) << i;
		policy_decide_ingress(policy, &connection, &decision);
		if (decision.verdict == VERDICT_DENY && policy_authority(policy, 1) != NULL)
			continue;
		if (chosen != 0)
			return false;
		chosen = certificate->authorities;
		ends->authority = authority->name;
	}
	certificate->authorities = chosen;
	return chosen != 0;
}

/* The log has a certificate's first URI, or else its first DNS name, or else its common name. */
static const char *
identify_certificate(const struct suggester *suggester, const char *name,
    const struct ingress_query *query, struct policy_certificate *certificate, struct ends *ends)
{
	const char *path = spiffe_path(suggester, name, false);
	char host[HOST_SIZE];

	if (strncmp(spiffe_path(suggester, name, true), "/t/", 3) == 0)
		return "the policy has no such workload; if its trust domain is the node's, give "
		       "--trust-domain";
	if (!word_made_of(name, WORD_ALPHANUMERIC " -._~:/@+=,") || strlen(name) >= HOST_SIZE ||
	    strcmp(name, "unnamed") == 0 || path_steps(slice_of(name)) != 0)
		return "a rule cannot name just this certificate";
	snprintf(ends->outsider, sizeof(ends->outsider), "%s", name);
	if (strchr(name, ':') != NULL) {
		ends->outsider_key = "uri";
		certificate->uri[certificate->uri_count++] = slice_of(name);
	} else if (strchr(name, '.') != NULL && word_host(slice_of(name), host) == 0) {
		ends->outsider_key = "dns";
		certificate->dns[certificate->dns_count++] = slice_of(name);
	} else {
		ends->outsider_key = "cn";
		certificate->cn[certificate->cn_count++] = slice_of(name);
	}
	if (strncmp(path, EXTERNAL_PATH, strlen(EXTERNAL_PATH)) == 0) {
		certificate->issued_here = true;
		certificate->cn[certificate->cn_count++] = slice_of(path + strlen(EXTERNAL_PATH));
		ends->authority = NODE_AUTHORITY;
		return NULL;
	}
	return choose_authority(suggester->policy, query, certificate, ends)
	    ? NULL
	    : "the log does not say which authority vouches for the caller";
}

/* Fills in the caller, in the query and in the rule. Returns why it cannot, or NULL. */
static const char *
identify_caller(const struct suggester *suggester, const struct record *record,
    struct ingress_query *query, struct policy_certificate *certificate, struct ends *ends)
{
	const bool by_certificate = query->port->mode == MODE_MTLS;

	query->peer = workload_at(suggester, spiffe_path(suggester, record->peer, false));
	if (record->peer[0] == '\0' && query->source != NULL && !by_certificate)
		query->peer =
		    policy_find_address(suggester->policy, query->target->network, query->source);
	if ((ends->caller = query->peer) != NULL)
		return NULL;
	if (by_certificate && record->peer[0] != '\0') {
		query->certificate = certificate;
		return identify_certificate(suggester, record->peer, query, certificate, ends);
	}
	if (by_certificate || record->peer[0] != '\0' || query->source == NULL)
		return "the caller is no workload, certificate or address that a rule could name";
	set_address(ends, query->source);
	return NULL;
}

static void
take_ingress(struct suggester *suggester, const struct record *record, struct need *need)
{
	struct policy_certificate certificate = { 0 };
	struct address source;
	struct ingress_query query = { .target = need->ends.callee,
		.port = policy_find_port(need->ends.callee, record->port),
		.source = address_parse(slice_of(record->source), &source) == 0 ? &source : NULL,
		.request = record->has_request ? &record->request : NULL };
	struct decision decision;
	const char *fault = query.port == NULL
	    ? "it declares no such port"
	    : identify_caller(suggester, record, &query, &certificate, &need->ends);

	if (fault != NULL) {
		record_leave_out(suggester, record, "%s", fault);
		return;
	}
	policy_decide_ingress(suggester->policy, &query, &decision);
	need->ends.port = record->port;
	need->by_request = query.request != NULL && query.port->protocol != PROTOCOL_TCP;
	if (decision.verdict != VERDICT_ALLOW && decision.wants_token && query.peer == NULL)
		record_leave_out(suggester, record,
		    "the port asks for a token, and a rule for the address would get round that");
	else if (heed(suggester, record, &decision, query.target, need))
		file_need(suggester, record, need);
}

void
need_take(struct suggester *suggester, const struct record *record)
{
	const struct policy_workload *workload =
	    policy_find_workload(suggester->policy, record->tenant, record->workload);
	struct need need;

	memset(&need, 0, sizeof(need));
	if (workload == NULL) {
		record_leave_out(suggester, record,
		    "the policy has no workload %.63s in tenant %.127s", record->workload,
		    record->tenant);
	} else if (workload->remote) {
		record_leave_out(suggester, record, "its rules are in another node's bundle");
	} else if (record->ingress) {
		need.ends.callee = workload;
		take_ingress(suggester, record, &need);
	} else {
		need.ends.caller = workload;
		take_egress(suggester, record, &need);
	}
}
