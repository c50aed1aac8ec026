#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/worker/counters.h"

struct counters_key {
	char tenant[TENANT_SIZE], workload[NAME_SIZE];
};

struct sample_source {
	struct link *engine;
	const char *tenant, *workload, *direction;
};

uint64_t counters_audit_lost;

static struct hash workloads;

static const char *
direction_name(enum direction direction)
{
	return direction == EGRESS ? "egress" : "ingress";
}

struct counters *
counters_hold(const char *tenant, const char *workload)
{
	struct counters_key key = { 0 };

	snprintf(key.tenant, sizeof(key.tenant), "%s", tenant);
	snprintf(key.workload, sizeof(key.workload), "%s", workload);
	struct counters *counters = hash_get(&workloads, &key, sizeof(key));
	if (counters == NULL) {
		counters = calloc(1, sizeof(*counters));
		if (counters == NULL || hash_put(&workloads, &key, sizeof(key), counters) != 0) {
			free(counters);
			return NULL;
		}
		memcpy(counters->tenant, key.tenant, sizeof(key.tenant));
		memcpy(counters->workload, key.workload, sizeof(key.workload));
	}
	counters->users++;
	return counters;
}

/* They are freed once their last values have been sent. */
void
counters_release(struct counters *counters)
{
	counters->users--;
}

void
counters_add_decision(struct tally *tally, enum verdict verdict, const char *rule)
{
	tally->verdicts[verdict]++;
	if (verdict != VERDICT_DENY)
		return;
	/* With its NUL, the key serves as the label. */
	uint64_t *count = hash_get(&tally->denials, rule, strlen(rule) + 1);
	if (count == NULL) {
		count = calloc(1, sizeof(*count));
		if (count == NULL ||
		    hash_put(&tally->denials, rule, strlen(rule) + 1, count) != 0) {
			free(count);
			return;
		}
	}
	(*count)++;
}

static void
send_sample(
    const struct sample_source *source, enum metric metric, const char *label, uint64_t value)
{
	struct message message;

	message_start(&message, PEER_SAMPLE);
	message_put_number(&message, metric);
	message_put_string(&message, source->tenant);
	message_put_string(&message, source->workload);
	message_put_string(&message, source->direction);
	message_put_string(&message, label);
	message_put_number(&message, value);
	link_send(source->engine, &message);
}

static void
send_growth(
    const struct sample_source *source, enum metric metric, const char *label, uint64_t *growth)
{
	if (*growth > 0)
		send_sample(source, metric, label, *growth);
	*growth = 0;
}

static void
send_tally(const struct sample_source *source, struct tally *tally, bool afresh)
{
	static const enum metric gauges[] = { METRIC_CONNECTIONS_OPEN, METRIC_HANDSHAKES_OPEN };
	static const enum metric growing[] = { METRIC_CONNECTIONS, METRIC_BYTES_IN,
		METRIC_BYTES_OUT, METRIC_UPSTREAM_FAILURES, METRIC_HANDSHAKE_FAILURES,
		METRIC_CAPPED };

	for (size_t i = 0; i < COUNT(gauges); i++) {
		if (afresh || tally->values[gauges[i]] != tally->gauges_sent[i])
			send_sample(source, gauges[i], "", tally->values[gauges[i]]);
		tally->gauges_sent[i] = tally->values[gauges[i]];
	}
	for (size_t i = 0; i < COUNT(growing); i++)
		send_growth(source, growing[i], "", &tally->values[growing[i]]);
	for (size_t i = 0; i < COUNT(tally->verdicts); i++)
		send_growth(source, METRIC_REQUESTS, policy_verdict_name((enum verdict)i),
		    &tally->verdicts[i]);
	HASH_FOREACH (entry, &tally->denials)
		send_growth(source, METRIC_DENIALS, entry->key, entry->value);
	hash_free(&tally->denials, free);
}

void
counters_send(struct link *engine, bool afresh)
{
	/* While the engine is away, the counts wait here. */
	if (!link_is_open(engine))
		return;
	HASH_FOREACH (entry, &workloads) {
		struct counters *counters = entry->value;

		for (enum direction direction = EGRESS; direction <= INGRESS; direction++) {
			const struct sample_source source = { engine, counters->tenant,
				counters->workload, direction_name(direction) };

			send_tally(&source, &counters->tallies[direction], afresh);
		}
		if (counters->users == 0)
			free(hash_remove(&workloads, entry->key, entry->length));
	}
	send_growth(&(struct sample_source){ engine, "", "", "" }, METRIC_AUDIT_LOST, "",
	    &counters_audit_lost);
}
