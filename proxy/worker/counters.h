/* This worker's share of the metrics, kept for each workload and sent to the engine. */
#ifndef PROXY_WORKER_COUNTERS_H
#define PROXY_WORKER_COUNTERS_H

#include "conf/policy/policy.h"
#include "privsep/hash.h"
#include "privsep/link.h"
#include "proxy/child/peers.h"

enum direction {
	EGRESS,
	INGRESS,
};

struct tally {
	uint64_t values[METRIC_COUNT]; /* of the metrics that have no label */
	uint64_t verdicts[VERDICT_WOULD_DENY + 1];
	struct hash denials;
	uint64_t gauges_sent[2];
};

struct counters {
	char tenant[TENANT_SIZE], workload[NAME_SIZE];
	uint32_t users;
	struct tally tallies[2]; /* by direction */
};

extern uint64_t counters_audit_lost;

/* Shared among a workload's pods. NULL when out of memory. */
struct counters *counters_hold(const char *tenant, const char *workload);
void counters_release(struct counters *counters);
void counters_add_decision(struct tally *tally, enum verdict verdict, const char *rule);
/* Sends what has changed; with "afresh", every gauge as well. */
void counters_send(struct link *engine, bool afresh);

#endif
