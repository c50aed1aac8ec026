#include <netinet/in.h>
#include <stdio.h>

#include "privsep/slice.h"
#include "proxy/protocol/proxy_header.h"
#include "proxy/worker/alpn.h"
#include "proxy/worker/bearer.h"
#include "proxy/worker/caller.h"
#include "proxy/worker/consult.h"
#include "proxy/worker/identity.h"
#include "proxy/worker/ingress.h"
#include "proxy/worker/tls.h"

/* A trunk's calls count as streams, which would blur a low cap on connections. */
#define TRUNK_CAP_MIN 256

/* NULL if the policy no longer has the port that the caller reached, in the same mode. */
static const struct policy_port *
port_of(const struct caller *caller)
{
	const struct policy_workload *workload = caller->pod->workload;
	const struct policy_port *port =
	    workload ? policy_find_port(workload, caller->arrival->port) : NULL;

	return port != NULL && port->mode == caller->arrival->mode ? port : NULL;
}

static struct ingress_query
query_of(const struct caller *caller, const struct policy_request *request,
    const struct policy_token *token)
{
	return (struct ingress_query){ .target = caller->pod->workload,
		.port = port_of(caller),
		.peer = caller->arrival->peer.workload,
		.certificate = caller->arrival->peer.certificate,
		.source = &caller->arrival->source,
		.request = request,
		.token = token };
}

static void
judge(const struct caller *caller, const struct policy_request *request,
    const struct policy_token *token, struct decision *decision)
{
	const struct ingress_query query = query_of(caller, request, token);

	policy_decide_ingress(view.ruleset->policy, &query, decision);
}

/* A token is read only where some rule asks for one. A bad one counts as none. */
static void
judge_exchange(const struct exchange *exchange, struct bearer *bearer, struct decision *decision)
{
	const struct policy_request request = { exchange->request.method, exchange->request.path };

	*bearer = (struct bearer){ 0 };
	judge(exchange->caller, exchange->tunnel ? NULL : &request, NULL, decision);
	if (!decision->wants_token || exchange->tunnel)
		return;
	bearer_read(exchange, bearer);
	if (bearer->token != NULL)
		judge(exchange->caller, &request, bearer->token, decision);
	else if (bearer->fault != NULL && decision->verdict == VERDICT_DENY &&
	    decision->rule[0] == '\0')
		decision->reason = bearer->fault;
}

/* Returns false, with the caller turned away, if it has no grant on the port. */
static bool
admit(struct caller *caller)
{
	struct decision decision;

	judge(caller, NULL, NULL, &decision);
	if (decision.verdict == VERDICT_DENY)
		caller_turn_away(caller, decision.rule, decision.reason);
	return decision.verdict != VERDICT_DENY;
}

static void
forward(struct exchange *exchange)
{
	const struct caller *caller = exchange->caller;
	const struct policy_port *port = port_of(caller);
	const struct proxy_header header = { caller->arrival->source, caller->pod->endpoint.address,
		caller->arrival->source_port, caller->arrival->port, exchange_peer(exchange) };
	struct http_head *request = &exchange->request;

	if (port->proxy_protocol && proxy_header_append(&exchange->preamble, &header) != 0) {
		exchange_fail(exchange, 503, "out of memory");
		return;
	}
	if (!exchange->tunnel && request->authority.length == 0) {
		buffer_printf(
		    &exchange->host, "%s:%u", caller->pod->address_text, caller->arrival->port);
		request->authority = buffer_slice(&exchange->host);
	}
	exchange->route.kind = ROUTE_POD;
	exchange->route.port = port->target_port;
	exchange->route.http2 = port->protocol == PROTOCOL_GRPC || port->protocol == PROTOCOL_HTTP2;
	exchange_forward(exchange);
}

static json_t *
describe(const struct exchange *exchange, const struct policy_token *token)
{
	const struct policy_request request = { exchange->request.method, exchange->request.path };
	const struct ingress_query query =
	    query_of(exchange->caller, exchange->tunnel ? NULL : &request, token);

	return consult_ingress_input(&query, exchange->caller->arrival->peer.name);
}

/* The verdict may wait once for an issuer's keys, and then for the agent. */
static void
decide(struct exchange *exchange)
{
	struct decision decision;
	struct bearer bearer;

	judge_exchange(exchange, &bearer, &decision);
	exchange_set_verdict(exchange, decision.verdict, decision.rule, decision.reason);
	/* Even if it is allowed without its token, a deny rule might have matched that. */
	exchange->undecided = !exchange->undecided && bearer.token == NULL &&
	    bearer_await_keys(exchange, bearer.lacking, decide);
	if (exchange->undecided)
		return;
	if (bearer.token != NULL && decision.knows_token && exchange->bearer == NULL &&
	    exchange->caller->arrival->peer.name == NULL &&
	    (exchange->bearer = strdup(bearer.name)) == NULL)
		exchange_fail(exchange, 503, "out of memory");
	else if (decision.verdict == VERDICT_DENY)
		exchange_deny(exchange, NULL);
	else if (consult_is_due(exchange))
		consult(exchange, describe(exchange, bearer.token), decide);
	else
		forward(exchange);
}

static void
start(struct exchange *exchange)
{
	if (exchange->tunnel && exchange->caller->speaks == SPEAKS_HTTP) {
		exchange_set_verdict(exchange, VERDICT_DENY, "", "this port is not a proxy");
		exchange_deny(exchange, NULL);
		return;
	}
	decide(exchange);
}

/* The caller is known, and has a grant. */
static void
serve(struct caller *caller)
{
	if (port_of(caller)->protocol != PROTOCOL_TCP) {
		caller_await_requests(caller);
		return;
	}
	struct exchange *exchange = caller_begin_tunnel(caller, SPEAKS_NOTHING);
	if (exchange != NULL)
		start(exchange);
}

/* Deciding here refuses a caller with no grant before a byte of its own is parsed. */
static int
verify_caller(void *owner, X509 *leaf, STACK_OF(X509) * chain)
{
	struct caller *caller = owner;
	struct decision decision;
	const int result = trust_verify_caller(leaf, chain, &caller->arrival->peer);

	if (result != X509_V_OK)
		return result;
	judge(caller, NULL, NULL, &decision);
	return decision.verdict == VERDICT_DENY ? X509_V_ERR_CERT_REJECTED : X509_V_OK;
}

static void
start_handshake(struct caller *caller)
{
	static const struct tls_verifier verifier = { verify_caller };
	const struct policy_port *port = port_of(caller);
	const char *lack = identity_lack(caller->pod->endpoint.id);

	if (lack != NULL) {
		caller_turn_away(caller, "", lack);
		return;
	}
	SSL *tls = tls_new_server(caller->pod->endpoint.id, port,
	    caller->arrival->mode == MODE_MTLS ? &verifier : NULL, caller);

	if (tls != NULL && port != NULL && port->protocol != PROTOCOL_TCP)
		alpn_serve_http(
		    tls, share_cap(caller->pod->share, USE_CONNECTIONS) >= TRUNK_CAP_MIN);
	caller_count_handshake(caller, true);
	if (wire_start_tls(&caller->conduit.wire, tls) != 0)
		caller_abort(caller, "out of memory");
}

static void
refuse_handshake(struct caller *caller, const char *cause)
{
	const long verified = SSL_get_verify_result(caller->conduit.wire.tls);
	char reason[EXCHANGE_TEXT_SIZE];

	caller_count_handshake(caller, false);
	caller_tally(caller)->values[METRIC_HANDSHAKE_FAILURES]++;
	if (verified == X509_V_ERR_CERT_REJECTED && !admit(caller))
		return;
	if (verified == X509_V_ERR_PERMITTED_VIOLATION)
		cause = "the certificate claims a name that its authority may not give";
	snprintf(reason, sizeof(reason), "TLS handshake failed: %s", cause);
	caller_turn_away(caller, "", reason);
}

static void
open_connection(struct caller *caller, bool timed_out)
{
	struct wire *wire = &caller->conduit.wire;

	if (wire->tls == NULL) {
		if (timed_out)
			caller_turn_away(caller, "", "the dialer did not say who the caller is");
	} else if (!wire->handshaking) {
		caller_count_handshake(caller, false);
		wire->needs_notify =
		    caller->arrival->peer.is_workload && caller->arrival->mode == MODE_MTLS;
		if (admit(caller))
			serve(caller);
	} else if (wire->error != NULL || timed_out) {
		refuse_handshake(caller, timed_out ? "timed out" : wire->error);
	}
}

/* On a tls or tcp port, all that there is to know of the caller is now known. */
static void
proceed(struct caller *caller)
{
	if (!admit(caller))
		return;
	if (caller->arrival->mode == MODE_TLS)
		start_handshake(caller);
	else
		serve(caller);
}

static void
ask_dialer(struct dial *dial, struct message *message)
{
	const struct caller *caller = CONTAINER_OF(dial, struct caller, arrival[0].identify);
	const struct endpoint *callee = &caller->pod->endpoint;
	const struct address source = address_key(callee->network, &caller->arrival->source);
	const struct address local = address_key(callee->network, &callee->address);

	message_start(message, PEER_IDENTIFY);
	message_put_number(message, dial->tag);
	message_put_address(message, &source);
	message_put_number(message, caller->arrival->source_port);
	message_put_address(message, &local);
	message_put_number(message, caller->arrival->port);
}

static void
on_identified(struct dial *dial, const struct dial_answer *answer)
{
	struct caller *caller = CONTAINER_OF(dial, struct caller, arrival[0].identify);
	const struct endpoint *endpoint = table_find(&view.table, answer->id);
	struct sockaddr_storage from;
	socklen_t length = sizeof(from);

	wire_hold(&caller->conduit.wire, false);
	/* Two live connections cannot share their addresses, so the dialer's is this one. */
	if (endpoint != NULL &&
	    getpeername(caller->conduit.wire.fd, (struct sockaddr *)&from, &length) == 0)
		peer_set_workload(&caller->arrival->peer, endpoint->tenant, endpoint->workload);
	proceed(caller);
}

/* Could the dialer have made this connection? */
static bool
may_be_dialled(const struct caller *caller)
{
	const uint32_t network = caller->pod->endpoint.network;
	const struct address *source = &caller->arrival->source;

	return network != 0 ? table_find_address(&view.table, network, source) != NULL
	                    : prefix_contains(&view.ruleset->config.subnet, source);
}

/* Such a source address can be bound on this host, so it does not prove who the caller is. */
static bool
is_local(const struct caller *caller)
{
	const struct address *source = &caller->arrival->source;

	return may_be_dialled(caller) ||
	    (address_is_ipv4(source) && source->bytes[12] == IN_LOOPBACKNET);
}

static void
identify_by_address(struct caller *caller)
{
	const struct policy_workload *workload = policy_find_address(
	    view.ruleset->policy, caller->pod->endpoint.network, &caller->arrival->source);

	peer_free(&caller->arrival->peer);
	if (workload != NULL)
		peer_set_workload(&caller->arrival->peer, workload->tenant, workload->name);
}

/* The authorities or the workloads' addresses may have changed. */
static void
identify_again(struct caller *caller)
{
	const struct wire *wire = &caller->conduit.wire;

	if (caller->arrival->mode != MODE_MTLS && !is_local(caller))
		identify_by_address(caller);
	else if (caller->arrival->peer.certificate != NULL)
		trust_review_caller(SSL_get0_peer_certificate(wire->tls),
		    SSL_get_peer_cert_chain(wire->tls), &caller->arrival->peer);
	else
		peer_refresh(&caller->arrival->peer);
}

static void
review(struct caller *caller)
{
	identify_again(caller);
	if (caller->state == CALLER_WAITING && admit(caller) &&
	    port_of(caller)->protocol == PROTOCOL_TCP)
		caller_finish(caller);
}

static void
review_exchange(struct exchange *exchange)
{
	struct caller *caller = exchange->caller;
	const struct policy_port *port = port_of(caller);
	struct decision decision;
	struct bearer bearer;

	if (exchange->undecided)
		return;
	judge_exchange(exchange, &bearer, &decision);
	if (decision.verdict != VERDICT_DENY && exchange->tunnel && port->protocol != PROTOCOL_TCP)
		decision = (struct decision){ .verdict = VERDICT_DENY,
			.rule = "",
			.reason = "the port's requests now have to be read" };
	if (decision.verdict == VERDICT_DENY) {
		exchange_set_verdict(exchange, VERDICT_DENY, decision.rule, decision.reason);
		exchange->error = "revoked by a reload";
		caller->conduit.keep_alive = false;
		exchange_deny(exchange, NULL);
	}
}

void
ingress_accept(
    struct pod *pod, const struct policy_port *port, int fd, const struct sockaddr_storage *from)
{
	static const struct caller_kind kind = { .open = open_connection,
		.start = start,
		.review = review,
		.review_exchange = review_exchange };
	static const struct dial_ops dial_ops = { ask_dialer, on_identified };
	struct caller *caller = caller_new(pod, INGRESS, &kind, fd);

	if (caller == NULL)
		return;
	caller->arrival->port = port->port;
	caller->arrival->mode = port->mode;
	address_from_socket(from, &caller->arrival->source, &caller->arrival->source_port);
	address_format(&caller->arrival->source, caller->arrival->source_text);
	if (!caller_fits(caller))
		return;
	if (port->mode == MODE_MTLS) {
		start_handshake(caller);
	} else if (may_be_dialled(caller)) {
		wire_hold(&caller->conduit.wire, true);
		if (dial_start(&caller->arrival->identify, &dial_ops) != 0)
			caller_abort(caller, "too many callers are waiting");
	} else {
		if (!is_local(caller))
			identify_by_address(caller);
		proceed(caller);
	}
}
