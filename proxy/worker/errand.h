/*
 * One decision on the datagram channel, with its audit line and its metrics: a question about a
 * name, an echo request or a UDP flow. It is to these what an exchange is to a stream.
 */
#ifndef PROXY_WORKER_ERRAND_H
#define PROXY_WORKER_ERRAND_H

#include "proxy/worker/session.h"

enum errand_kind {
	ERRAND_NAME,
	ERRAND_PING,
	ERRAND_FLOW,
};

struct errand {
	struct session *session;
	enum errand_kind kind;
	uint32_t id; /* the relay's */
	struct authority destination;
	enum verdict verdict;
	char rule[POLICY_ID_SIZE], reason[EXCHANGE_TEXT_SIZE];
	char callee[SPIFFE_OWN_SIZE];
	char callee_host[HOST_SIZE];
	struct conduct conduct;
	struct address reached; /* or zeros */
	uint64_t started, bytes_in, bytes_out, dropped;
	bool logged_open;
	struct agent_question *question; /* or NULL */
	struct dial dial;
};

/* A question for the policy, with its answer. It is good until the view changes. */
struct errand_judgement {
	struct egress_query query;
	struct decision decision;
	const struct endpoint *pod; /* the one at the destination, if that is an address */
};

/* Decides what a DATAGRAM_NAME, PING or OPEN asks. A denial is recorded, and gives false. */
bool errand_begin(struct errand *errand, struct session *session, const struct datagram *frame);
void errand_move(struct errand *errand, const struct errand *from);
/* Returns true, with the denial recorded, if a runtime policy denies it. The error may be NULL. */
bool errand_restrain(struct errand *errand, const char *error);
void errand_judge(const struct errand *errand, struct errand_judgement *judgement);
/* Asks the dialer, after any OPA agent. The agent's refusal comes as the dialer's would. */
int errand_dial(struct errand *errand, const struct dial_ops *ops);
void errand_cancel(struct errand *errand);
/* Decides again, with the guard. A denial is recorded, and gives false. */
bool errand_review(struct errand *errand);
/* Writes its "open" line when that is due. */
void errand_tick(struct errand *errand);
/* Is it past the time by which the dialer would have answered? */
bool errand_is_overdue(const struct errand *errand);

/* Each of these records its end. The error may be NULL. */
void errand_end(struct errand *errand, const char *error);
void errand_deny(struct errand *errand, const char *rule, const char *reason, const char *hint);
/* The dialer's answer was no success. Returns what to tell the relay. */
enum datagram_result errand_fail(struct errand *errand, const struct dial_answer *answer);

/* Writes the count of denials that had no line: a second after the first, or now. */
void errand_report_omitted(struct pod *pod, bool now);

#endif
