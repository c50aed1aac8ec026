#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/worker/audit.h"
#include "proxy/worker/consult.h"
#include "proxy/worker/errand.h"

#define OPEN_AFTER_MS 1000
#define DIALER_GRACE_MS 1000 /* the dialer's own deadline comes first, and says more */
/* A denial costs the app ten bytes and no round trip, so it could fill a disk with them. */
#define LINES_AT_ONCE 200
#define LINE_INTERVAL_MS 50
#define OMITTED_EVERY_MS 1000

static const char *const protocols[] = { "dns", "icmp", "udp" }; /* by kind */
static const struct address nowhere;

static struct audit_line
blank_line(const struct pod *pod, enum errand_kind kind)
{
	return (struct audit_line){ .pod = pod,
		.direction = EGRESS,
		.protocol = protocols[kind],
		.source = pod->address_text,
		.host = "",
		.method = SLICE(""),
		.path = SLICE(""),
		.rule = "",
		.started = task_now };
}

static struct audit_line
line_of(const struct errand *errand)
{
	struct audit_line line = blank_line(errand->session->pod, errand->kind);

	line.peer = errand->callee;
	line.host = errand->destination.host;
	line.port = errand->destination.port;
	line.verdict = errand->verdict;
	line.rule = errand->rule;
	line.reason = errand->reason;
	line.started = errand->started;
	line.bytes_in = errand->bytes_in;
	line.bytes_out = errand->bytes_out;
	line.dropped = errand->dropped;
	return line;
}

/* If not, the denial is counted towards a line of its own. */
static bool
has_room_for_line(struct pod_datagrams *shared, enum errand_kind kind)
{
	const uint64_t whole_at = MAX(shared->lines_whole_at, task_now) + LINE_INTERVAL_MS;

	if (whole_at - task_now <= (uint64_t)LINES_AT_ONCE * LINE_INTERVAL_MS) {
		shared->lines_whole_at = whole_at;
		return true;
	}
	shared->omitted[kind]++;
	if (shared->omitted_since == 0)
		shared->omitted_since = task_now;
	return false;
}

void
errand_report_omitted(struct pod *pod, bool now)
{
	struct pod_datagrams *shared = &pod->datagrams;

	if (shared->omitted_since == 0 ||
	    (!now && task_now - shared->omitted_since < OMITTED_EVERY_MS))
		return;
	for (enum errand_kind kind = ERRAND_NAME; kind <= ERRAND_FLOW; kind++) {
		struct audit_line line = blank_line(pod, kind);

		line.verdict = VERDICT_DENY;
		line.reason = "too many denials to give each a line";
		line.started = shared->omitted_since;
		line.omitted = shared->omitted[kind];
		if (line.omitted > 0)
			audit_write_line(&line);
		shared->omitted[kind] = 0;
	}
	shared->omitted_since = 0;
}

static void
record(struct errand *errand, const char *error, const char *hint)
{
	struct tally *tally = caller_tally(errand->session->caller);
	struct audit_line line = line_of(errand);
	const bool denied = errand->verdict == VERDICT_DENY;

	if (errand->question != NULL && error == NULL)
		error = "the OPA agent had yet to answer";
	tally->values[METRIC_BYTES_IN] += errand->bytes_in;
	tally->values[METRIC_BYTES_OUT] += errand->bytes_out;
	if (!errand->logged_open || denied)
		counters_add_decision(tally, errand->verdict, errand->rule);
	conduct_reach(&errand->conduct, &errand->reached);
	conduct_tell(errand->session->pod, &errand->conduct);
	line.error = error;
	line.hint = hint;
	/* What was let through, and then revoked, always has its line. */
	if (!denied || error != NULL || errand->logged_open ||
	    has_room_for_line(&errand->session->pod->datagrams, errand->kind))
		audit_write_line(&line);
}

static void
set_verdict(struct errand *errand, enum verdict verdict, const char *rule, const char *reason)
{
	errand->verdict = verdict;
	snprintf(errand->rule, sizeof(errand->rule), "%.*s", POLICY_ID_SIZE - 1, rule);
	snprintf(errand->reason, sizeof(errand->reason), "%.*s", EXCHANGE_TEXT_SIZE - 1, reason);
}

void
errand_end(struct errand *errand, const char *error)
{
	record(errand, error, NULL);
}

void
errand_deny(struct errand *errand, const char *rule, const char *reason, const char *hint)
{
	set_verdict(errand, VERDICT_DENY, rule, reason);
	record(errand, NULL, hint);
}

static void
deny_as_judged(struct errand *errand, const struct errand_judgement *judgement, const char *error)
{
	const struct decision *decision = &judgement->decision;
	struct buffer hint = { 0 };

	set_verdict(errand, VERDICT_DENY, decision->rule, decision->reason);
	conduct_note_refusal(errand->session->pod, &errand->conduct);
	if (errand->kind == ERRAND_NAME && errand->rule[0] == '\0')
		buffer_printf(&hint, "add a rule from this workload to %s, with the port to call",
		    errand->destination.host);
	else
		policy_hint(view.ruleset->policy, &judgement->query, decision, &hint);
	record(errand, error, buffer_append(&hint, "", 1) == 0 ? buffer_slice(&hint).data : NULL);
	buffer_free(&hint);
}

void
errand_judge(const struct errand *errand, struct errand_judgement *judgement)
{
	const struct policy *policy = view.ruleset->policy;
	const struct authority *destination = &errand->destination;
	const struct pod *pod = errand->session->pod;
	struct egress_query *query = &judgement->query;

	*judgement = (struct errand_judgement){ .query = { .source = pod->workload,
		                                    .host = destination->host,
		                                    .port = destination->port } };
	if (errand->kind == ERRAND_NAME) {
		policy_decide_name(policy, pod->workload, destination->host, &judgement->decision);
		return;
	}
	query->transport = errand->kind == ERRAND_PING ? TRANSPORT_ICMP : TRANSPORT_UDP;
	if (destination->is_address) {
		query->address = &destination->address;
		judgement->pod =
		    table_find_address(&view.table, pod->endpoint.network, query->address);
		query->owner = judgement->pod != NULL ? view_workload(judgement->pod) : NULL;
	}
	policy_decide_egress(policy, query, &judgement->decision);
}

static void
judge_with_guard(const struct errand *errand, struct errand_judgement *judgement)
{
	struct decision *decision = &judgement->decision;

	errand_judge(errand, judgement);
	if (decision->verdict != VERDICT_DENY && decision->target == NULL &&
	    !address_equal(&errand->reached, &nowhere))
		policy_guard(view.ruleset->policy, &judgement->query, &errand->reached, decision);
}

bool
errand_restrain(struct errand *errand, const char *error)
{
	struct decision decision;

	conduct_reach(&errand->conduct, &errand->reached);
	if (!conduct_is_barred(errand->session->pod, &errand->conduct, &decision))
		return false;
	set_verdict(errand, VERDICT_DENY, decision.rule, decision.reason);
	record(errand, error, CONDUCT_HINT);
	return true;
}

static void
begin_conduct(struct errand *errand, const struct policy_workload *target)
{
	const struct authority *destination = &errand->destination;

	if (errand->kind == ERRAND_NAME) {
		conduct_tell_question(errand->session->pod, destination->host);
		return;
	}
	if (target != NULL)
		snprintf(errand->callee_host, sizeof(errand->callee_host), "%s", target->host);
	conduct_begin(&errand->conduct, destination, errand->callee_host, destination->port,
	    errand->kind == ERRAND_PING ? IPPROTO_ICMP : IPPROTO_UDP);
	if (errand->kind == ERRAND_PING)
		conduct_speak(&errand->conduct, FLOW_UNCLASSIFIED, NULL);
}

void
errand_move(struct errand *errand, const struct errand *from)
{
	*errand = *from;
	errand->conduct.destination = &errand->destination;
	errand->conduct.callee = errand->callee_host;
}

bool
errand_begin(struct errand *errand, struct session *session, const struct datagram *frame)
{
	struct errand_judgement judgement;
	const struct decision *decision = &judgement.decision;

	*errand = (struct errand){ .session = session, .id = frame->id, .started = task_now };
	if (frame->type != DATAGRAM_NAME)
		errand->kind = frame->type == DATAGRAM_PING ? ERRAND_PING : ERRAND_FLOW;
	if (authority_parse_host(frame->payload, &errand->destination) != 0 ||
	    (errand->kind == ERRAND_FLOW && frame->port == 0)) {
		errand->destination = (struct authority){ 0 };
		errand_deny(errand, "", "malformed host or port", NULL);
		return false;
	}
	errand->destination.port = errand->kind == ERRAND_FLOW ? frame->port : 0;
	errand_judge(errand, &judgement);
	if (decision->target != NULL)
		spiffe_format_workload(view.ruleset->config.trust_domain, decision->target->tenant,
		    decision->target->name, errand->callee);
	begin_conduct(errand, decision->target);
	if (decision->verdict == VERDICT_DENY)
		deny_as_judged(errand, &judgement, NULL);
	else
		set_verdict(errand, decision->verdict, decision->rule, decision->reason);
	return decision->verdict != VERDICT_DENY && !errand_restrain(errand, NULL);
}

static void
on_consulted(void *owner, enum opa_outcome outcome, const char *reason)
{
	struct errand *errand = owner;
	struct dial_answer answer = {
		.result = DIAL_BUSY, .reason = "too many calls are waiting to connect", .fd = -1
	};

	errand->question = NULL;
	if (outcome != OPA_ALLOWED) {
		answer.result = DIAL_DENIED;
		snprintf(answer.reason, sizeof(answer.reason), "%s", reason);
	}
	if (outcome != OPA_ALLOWED || dial_start(&errand->dial, errand->dial.ops) != 0)
		errand->dial.ops->answer(&errand->dial, &answer);
}

int
errand_dial(struct errand *errand, const struct dial_ops *ops)
{
	struct errand_judgement judgement;

	if (!agent_is_on())
		return dial_start(&errand->dial, ops);
	errand_judge(errand, &judgement);
	errand->dial.ops = ops;
	errand->question = agent_ask(
	    consult_egress_input(&judgement.query, &judgement.decision), on_consulted, errand);
	return errand->question != NULL ? 0 : -ENOMEM;
}

void
errand_cancel(struct errand *errand)
{
	agent_cancel(errand->question);
	errand->question = NULL;
	dial_cancel(&errand->dial);
}

bool
errand_review(struct errand *errand)
{
	struct errand_judgement judgement;

	judge_with_guard(errand, &judgement);
	if (judgement.decision.verdict == VERDICT_DENY)
		deny_as_judged(errand, &judgement, "revoked by a reload");
	return judgement.decision.verdict != VERDICT_DENY &&
	    !errand_restrain(errand, "revoked by a reload");
}

void
errand_tick(struct errand *errand)
{
	if (errand->logged_open || errand->question != NULL ||
	    task_now - errand->started < OPEN_AFTER_MS)
		return;
	struct audit_line line = line_of(errand);

	line.open = true;
	errand->logged_open = true;
	counters_add_decision(caller_tally(errand->session->caller), errand->verdict, errand->rule);
	audit_write_line(&line);
}

bool
errand_is_overdue(const struct errand *errand)
{
	const struct config *config = &view.ruleset->config;

	return task_now - errand->started >=
	    config->opa.timeout + config->timeouts.connect + DIALER_GRACE_MS;
}

enum datagram_result
errand_fail(struct errand *errand, const struct dial_answer *answer)
{
	struct errand_judgement judgement;

	conduct_reach(&errand->conduct, &answer->address);
	if (answer->result == DIAL_LIMITED) {
		errand_deny(
		    errand, answer->rule, answer->reason, "raise the rule's icmp.rate_per_s");
		return DATAGRAM_DROPPED;
	}
	if (answer->result != DIAL_DENIED) {
		caller_tally(errand->session->caller)->values[METRIC_UPSTREAM_FAILURES]++;
		errand_end(errand, answer->reason);
		return answer->result == DIAL_UNRESOLVED || answer->result == DIAL_FAILED
		    ? DATAGRAM_UNREACHABLE
		    : DATAGRAM_DROPPED;
	}
	errand->reached = answer->address;
	judge_with_guard(errand, &judgement);
	if (judgement.decision.verdict == VERDICT_DENY)
		deny_as_judged(errand, &judgement, NULL);
	else if (answer->rule[0] == '\0' || !errand_restrain(errand, NULL))
		errand_deny(errand, answer->rule, answer->reason, NULL);
	return DATAGRAM_DENIED;
}
