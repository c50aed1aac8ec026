#include <netinet/in.h>
#include <stdlib.h>

#include "privsep/slice.h"
#include "proxy/protocol/hello.h"
#include "proxy/worker/consult.h"
#include "proxy/worker/credential.h"
#include "proxy/worker/egress.h"
#include "proxy/worker/intercept.h"
#include "proxy/worker/replica.h"
#include "proxy/worker/upstream.h"

#define REPLICA_TRIES 3

/* A question for the policy, with its answer. It is good until the view changes. */
struct judgement {
	struct policy_request request;
	struct egress_query query;
	struct decision decision;
	const struct endpoint *pod; /* the one at the destination, if that is an address */
};

static void
judge(const struct pod *pod, const struct authority *destination, const struct http_head *request,
    struct judgement *judgement)
{
	struct egress_query *query = &judgement->query;

	*query = (struct egress_query){
		.source = pod->workload, .host = destination->host, .port = destination->port
	};
	judgement->decision =
	    (struct decision){ .verdict = VERDICT_DENY, .rule = "", .reason = "" };
	judgement->pod = NULL;
	if (destination->is_address) {
		query->address = &destination->address;
		judgement->pod =
		    table_find_address(&view.table, pod->endpoint.network, query->address);
		query->owner = judgement->pod != NULL ? view_workload(judgement->pod) : NULL;
	}
	if (request != NULL) {
		judgement->request = (struct policy_request){ request->method, request->path };
		query->request = &judgement->request;
	}
	policy_decide_egress(view.ruleset->policy, query, &judgement->decision);
}

static void
judge_exchange(const struct exchange *exchange, struct judgement *judgement)
{
	judge(exchange->caller->pod, &exchange->destination,
	    exchange->tunnel ? NULL : &exchange->request, judgement);
}

static void
deny(struct exchange *exchange, const struct judgement *judgement)
{
	const struct decision *decision = &judgement->decision;
	struct buffer hint = { 0 };

	exchange_set_verdict(exchange, VERDICT_DENY, decision->rule, decision->reason);
	conduct_note_refusal(exchange->caller->pod, &exchange->conduct);
	policy_hint(view.ruleset->policy, &judgement->query, decision, &hint);
	exchange_deny(exchange, buffer_append(&hint, "", 1) == 0 ? buffer_slice(&hint).data : NULL);
	buffer_free(&hint);
}

/* For a denial that no rule would lift. */
static void
forbid(struct exchange *exchange, const char *reason)
{
	exchange_set_verdict(exchange, VERDICT_DENY, "", reason);
	exchange_deny(exchange, "no rule can allow this");
}

/* Returns true, with the exchange ended, if a runtime policy denies it. */
static bool
restrain(struct exchange *exchange)
{
	struct decision decision;

	if (!conduct_is_barred(exchange->caller->pod, &exchange->conduct, &decision))
		return false;
	exchange_set_verdict(exchange, VERDICT_DENY, decision.rule, decision.reason);
	exchange_deny(exchange, CONDUCT_HINT);
	return true;
}

/* A workload has two names, and either may stand for the other. */
static bool
names_destination(const struct pod *pod, const struct authority *destination, const char *host)
{
	struct judgement judgement;

	if (strcmp(host, destination->host) == 0)
		return true;
	judge(pod, destination, NULL, &judgement);
	const struct policy_workload *target = judgement.decision.target;
	return target != NULL &&
	    (strcmp(host, target->host) == 0 || strcmp(host, target->name) == 0);
}

/* Inside a tunnel, the tunnel says where a request goes; its own authority only has to agree. */
static bool
take_tunnel_destination(struct exchange *exchange)
{
	const struct caller *caller = exchange->caller;
	struct http_head *request = &exchange->request;
	struct authority named;

	exchange->destination = *caller->within;
	exchange->dialled_port = caller->within->port;
	if (exchange->tunnel) {
		forbid(exchange, "CONNECT inside a tunnel whose requests are read");
	} else if (request->authority.length == 0) {
		buffer_printf(&exchange->host,
		    strchr(caller->within->host, ':') ? "[%s]:%u" : "%s:%u", caller->within->host,
		    caller->within->port);
		request->authority = buffer_slice(&exchange->host);
	} else if (authority_parse(request->authority, &named) != 0 ||
	    (named.port != 0 && named.port != caller->within->port) ||
	    !names_destination(caller->pod, caller->within, named.host)) {
		forbid(exchange, "the request's Host is not the tunnel's destination");
	}
	return !exchange->over;
}

/* Returns false, with the exchange ended, if the request names no place to go. */
static bool
take_destination(struct exchange *exchange)
{
	const struct http_head *request = &exchange->request;
	struct authority *destination = &exchange->destination;

	if (exchange->caller->within != NULL)
		return take_tunnel_destination(exchange);
	if (destination->port != 0)
		return true;
	if (!exchange->tunnel && request->scheme == SCHEME_NONE) {
		exchange_refuse(
		    exchange, 400, "a request to the proxy needs an absolute http:// URL");
	} else if (authority_parse(request->authority, destination) != 0) {
		destination->host[0] = '\0';
		exchange_refuse(exchange, 400, "malformed host or port");
	} else if (destination->port == 0) {
		destination->port = request->scheme == SCHEME_HTTPS ? 443 : 80;
	}
	return !exchange->over;
}

/* The server of https://HOST/ expects to be called HOST, whichever port the app had to name. */
static void
drop_default_port(struct exchange *exchange)
{
	struct slice *authority = &exchange->request.authority;
	const char *colon = memrchr(authority->data, ':', authority->length);

	if (exchange->route.tls && exchange->route.port == 443 && colon != NULL &&
	    authority->data[authority->length - 1] != ']')
		authority->length = (size_t)(colon - authority->data);
}

/* Moves the turn on to one that serves the port, and that no runtime policy denies if it can. */
static bool
seek_replica(struct exchange *exchange, const struct replica_set *set, uint16_t port)
{
	struct decision ignored;

	for (uint32_t tried = 1;; tried++, exchange->turn++) {
		if (set->uneven && !replica_seek(set, port, &exchange->turn))
			return false;
		exchange->conduct.address = set->replicas[exchange->turn % set->count].address;
		if (tried == set->count ||
		    !conduct_is_barred(exchange->caller->pod, &exchange->conduct, &ignored))
			return true;
	}
}

/* Returns false, with the exchange ended, if there is none to call. */
static bool
choose_replica(struct exchange *exchange, const struct judgement *judgement, bool first)
{
	const struct policy_workload *target = judgement->decision.target;
	const struct endpoint *pod = judgement->pod;
	struct replica_set *set = replica_set(target);
	struct replica replica = { exchange->destination.address, pod != NULL ? pod->id : 0 };
	bool found = set != NULL && (pod == NULL || pod->state == ENDPOINT_READY);

	if (found && !exchange->destination.is_address) {
		found = set->count > 0;
		if (first && found)
			exchange->replicas =
			    set->count < REPLICA_TRIES ? set->count : REPLICA_TRIES;
		exchange->turn = first ? set->turn : exchange->turn + 1;
		found = found && seek_replica(exchange, set, judgement->decision.port);
		if (first)
			set->turn = exchange->turn + 1;
		if (found) {
			exchange->replicas--;
			replica = set->replicas[exchange->turn % set->count];
		}
	}
	if (!found)
		exchange_fail(exchange, 503, "%s has no pod that is READY", target->name);
	exchange->route.address = replica.address;
	exchange->route.replica = replica.id;
	return found && !restrain(exchange);
}

static void
note_callee(struct exchange *exchange, const struct policy_workload *target)
{
	const struct replica_set *set = replica_set(target);

	if (set != NULL)
		memcpy(exchange->callee, set->spiffe_id, strlen(set->spiffe_id) + 1);
	*(char *)mempcpy(
	    exchange->callee_host, target->host, strnlen(target->host, HOST_SIZE - 1)) = '\0';
}

static void
read_tunnel(struct exchange *exchange)
{
	struct caller *caller = exchange->caller;

	caller->within = malloc(sizeof(*caller->within));
	if (caller->within == NULL) {
		exchange_fail(exchange, 503, "out of memory");
		return;
	}
	*caller->within = exchange->destination;
	exchange_admit(exchange);
}

static void
forward(struct exchange *exchange, const struct judgement *judgement)
{
	const struct decision *decision = &judgement->decision;
	const bool intercepted = intercept_is_active(exchange->caller);
	const bool asked_tls = intercepted || exchange->request.scheme == SCHEME_HTTPS;

	exchange->route.kind = decision->target != NULL ? ROUTE_WORKLOAD : ROUTE_OUTSIDE;
	exchange->route.port = decision->port;
	exchange->route.tls = exchange->tunnel ? decision->wrap : decision->tls || asked_tls;
	exchange->route.http2 = decision->http2;
	exchange->unheard = exchange->tunnel;
	exchange->check_hello = exchange->tunnel && !exchange->destination.is_address;
	if (asked_tls && !decision->tls && decision->target != NULL) {
		forbid(exchange, "https:// to a workload's port that has no TLS");
		return;
	}
	if (decision->target != NULL && !choose_replica(exchange, judgement, true))
		return;
	if (!exchange->tunnel && !intercepted)
		drop_default_port(exchange);
	if (decision->grant_count > 0)
		credential_forward(exchange, decision);
	else
		exchange_forward(exchange);
}

/* Its protocol is the one that the pod speaks, whatever the supervisor then wraps it in. */
static void
begin_conduct(struct exchange *exchange)
{
	struct conduct *conduct = &exchange->conduct;

	conduct_begin(conduct, &exchange->destination, exchange->callee_host,
	    exchange->dialled_port, IPPROTO_TCP);
	if (intercept_is_active(exchange->caller))
		conduct_speak(conduct, FLOW_TLS, exchange->caller->alpn);
	else if (!exchange->tunnel)
		conduct_speak(conduct, exchange->request.http2 ? FLOW_HTTP2 : FLOW_HTTP1, NULL);
}

/* The policy may change while the agent is asked, so the decision is then taken again. */
static void
decide(struct exchange *exchange)
{
	struct judgement judgement;
	const struct decision *decision = &judgement.decision;

	exchange->undecided = false;
	exchange->callee[0] = exchange->callee_host[0] = '\0';
	judge_exchange(exchange, &judgement);
	exchange->dialled_port = decision->port != 0 ? decision->port : exchange->destination.port;
	if (decision->target != NULL)
		note_callee(exchange, decision->target);
	begin_conduct(exchange);
	if (decision->verdict == VERDICT_DENY) {
		deny(exchange, &judgement);
		return;
	}
	if (restrain(exchange))
		return;
	exchange_set_verdict(exchange, decision->verdict, decision->rule, decision->reason);
	if (exchange->tunnel && decision->inspect)
		read_tunnel(exchange);
	else if (consult_is_due(exchange))
		consult(exchange, consult_egress_input(&judgement.query, decision), decide);
	else
		forward(exchange, &judgement);
}

void
egress_start(struct exchange *exchange)
{
	if (take_destination(exchange))
		decide(exchange);
}

void
egress_try_next_replica(struct exchange *exchange)
{
	struct judgement judgement;

	/*
	 * Any reload since the first try has been through egress_review(), so it is still allowed.
	 */
	judge_exchange(exchange, &judgement);
	if (judgement.decision.verdict == VERDICT_DENY || judgement.decision.target == NULL)
		deny(exchange, &judgement);
	else if (choose_replica(exchange, &judgement, false))
		exchange_forward(exchange);
}

void
egress_deny_address(struct exchange *exchange, const struct dial_answer *answer)
{
	struct judgement judgement;

	judge_exchange(exchange, &judgement);
	if (judgement.decision.verdict != VERDICT_DENY && judgement.decision.target == NULL)
		policy_guard(
		    view.ruleset->policy, &judgement.query, &answer->address, &judgement.decision);
	if (judgement.decision.verdict == VERDICT_DENY &&
	    strstr(answer->reason, judgement.decision.reason) != NULL) {
		judgement.decision.reason = answer->reason;
		deny(exchange, &judgement);
		return;
	}
	exchange->conduct.placed = answer->rule[0] != '\0';
	if (exchange->conduct.placed && restrain(exchange))
		return;
	exchange_set_verdict(exchange, VERDICT_DENY, answer->rule, answer->reason);
	exchange_deny(exchange, "a workload is called by its name, under a rule to that workload");
}

static bool
check_hello(struct exchange *exchange, struct slice input, bool finished)
{
	char name[HOST_SIZE];
	const enum hello_result result = hello_read(input, name);

	if (result == HELLO_MORE && !finished)
		return false;
	if (result == HELLO_MORE || result == HELLO_MALFORMED)
		forbid(exchange, "the tunnel's TLS ClientHello cannot be read");
	else if (result == HELLO_DONE &&
	    !names_destination(exchange->caller->pod, &exchange->destination, name))
		forbid(exchange, "the TLS server name is not the tunnel's destination");
	exchange->check_hello = false;
	return !exchange->over;
}

bool
egress_check_opening(struct exchange *exchange)
{
	const struct pod *pod = exchange->caller->pod;
	const struct wire *wire = &exchange->caller->conduit.wire;
	const struct slice input = buffer_slice(&wire->in);
	const bool finished = wire->ended || wire->error != NULL;

	if (input.length == 0)
		return finished;
	if (exchange->hello_started == 0)
		exchange->hello_started = task_now;
	if (exchange->check_hello && !check_hello(exchange, input, finished))
		return false;
	exchange->unheard =
	    !conduct_hear_stream(pod, &exchange->conduct, input, exchange->request_bytes, finished);
	if (!exchange->conduct.classified || restrain(exchange))
		return false;
	exchange->hello_started = 0;
	if (!exchange->unheard)
		conduct_tell(pod, &exchange->conduct);
	return true;
}

const char *
egress_check_interception(const struct caller *caller, const char *host)
{
	struct judgement judgement;
	const struct decision *decision = &judgement.decision;

	if (!names_destination(caller->pod, caller->within, host))
		return "the TLS server name is not the tunnel's destination";
	judge(caller->pod, caller->within, NULL, &judgement);
	if (decision->verdict == VERDICT_DENY || !decision->inspect)
		return "the policy no longer lets this call be carried as it was";
	if (decision->port != caller->within->port)
		return "TLS to port 80, which stands for 443 only in plaintext";
	return NULL;
}

void
egress_end_unused(struct caller *caller, const char *cause)
{
	struct exchange *exchange = caller_begin_tunnel(caller, SPEAKS_NOTHING);
	struct judgement judgement;
	const struct decision *decision = &judgement.decision;

	if (exchange == NULL)
		return;
	judge_exchange(exchange, &judgement);
	exchange_set_verdict(exchange, decision->verdict, decision->rule, decision->reason);
	exchange_abort(exchange, cause);
}

/* Would a call made now be carried the same way as this one is? */
static bool
route_stands(const struct exchange *exchange, const struct decision *decision)
{
	if (decision->target != NULL ? strcmp(decision->target->host, exchange->callee_host) != 0
	                             : exchange->route.kind != ROUTE_OUTSIDE)
		return false;
	if (exchange->tunnel)
		return !decision->inspect && (exchange->route.tls || !decision->wrap);
	return decision->port == exchange->route.port && (exchange->route.tls || !decision->tls);
}

void
egress_review_exchange(struct exchange *exchange)
{
	static const struct address none;
	struct judgement judgement;
	struct decision *decision = &judgement.decision;

	if (exchange->undecided)
		return;
	judge_exchange(exchange, &judgement);
	/* A secret that has left cannot be called back, but it does not leave again. */
	const bool withdrawn = !credential_stands(exchange, decision);
	exchange->replayable &= !withdrawn;
	if (decision->verdict != VERDICT_DENY &&
	    (!route_stands(exchange, decision) || (withdrawn && !exchange->attached))) {
		exchange->error = "revoked by a reload";
		forbid(exchange, "the policy no longer lets this call be carried as it was");
		return;
	}
	if (decision->verdict != VERDICT_DENY && exchange->route.kind == ROUTE_OUTSIDE &&
	    !address_equal(&exchange->reached, &none))
		policy_guard(view.ruleset->policy, &judgement.query, &exchange->reached, decision);
	const char *error = exchange->error;

	exchange->error = "revoked by a reload";
	if (decision->verdict == VERDICT_DENY)
		deny(exchange, &judgement);
	else if (!restrain(exchange))
		exchange->error = error;
}

void
egress_review(struct caller *caller)
{
	struct judgement judgement;

	if (caller->within != NULL &&
	    (caller->state == CALLER_WAITING || caller->state == CALLER_OPENING)) {
		judge(caller->pod, caller->within, NULL, &judgement);
		if (judgement.decision.verdict == VERDICT_DENY)
			caller_turn_away(
			    caller, judgement.decision.rule, judgement.decision.reason);
	}
}
