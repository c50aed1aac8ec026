#include <stdio.h>
#include <stdlib.h>

#include "privsep/hash.h"
#include "privsep/log.h"
#include "proxy/syscalls/counters.h"

struct series {
	uint32_t metric;
	char tenant[TENANT_SIZE], workload[NAME_SIZE], label[NAME_SIZE];
};

static struct hash counts; /* by series */

void
counters_add(
    enum metric metric, const char *tenant, const char *workload, const char *label, uint64_t value)
{
	struct series series;

	memset(&series, 0, sizeof(series));
	series.metric = metric;
	snprintf(series.tenant, sizeof(series.tenant), "%s", tenant);
	snprintf(series.workload, sizeof(series.workload), "%s", workload);
	snprintf(series.label, sizeof(series.label), "%s", label);
	uint64_t *count = hash_get(&counts, &series, sizeof(series));
	if (count == NULL) {
		count = calloc(1, sizeof(*count));
		if (count == NULL || hash_put(&counts, &series, sizeof(series), count) != 0)
			log_fatal("out of memory");
	}
	*count += value;
}

/* What the link has no room for waits for the next time. */
void
counters_send(struct link *engine)
{
	HASH_FOREACH (entry, &counts) {
		struct message message;
		struct series series;

		memcpy(&series, entry->key, sizeof(series));
		message_start(&message, PEER_SAMPLE);
		message_put_number(&message, series.metric);
		message_put_string(&message, series.tenant);
		message_put_string(&message, series.workload);
		message_put_string(&message, "");
		message_put_string(&message, series.label);
		message_put_number(&message, *(const uint64_t *)entry->value);
		if (link_send(engine, &message) != 0)
			return;
		free(hash_remove(&counts, &series, sizeof(series)));
		if (engine->channel.queued >= CHANNEL_QUEUE_MAX / 2)
			return;
	}
}
