#include <stdlib.h>

#include "privsep/hash.h"
#include "privsep/log.h"
#include "proxy/child/samples.h"

#define LABELS 4

static struct hash counts; /* by the metric as a byte, and then each label with its NUL */

void
samples_add(enum metric metric, const char *tenant, const char *workload, const char *direction,
    const char *label, uint64_t value)
{
	const char *const labels[LABELS] = { tenant, workload, direction, label };
	struct buffer series = { 0 };

	buffer_append(&series, &(uint8_t){ (uint8_t)metric }, 1);
	for (size_t i = 0; i < LABELS; i++)
		buffer_append(&series, labels[i], strlen(labels[i]) + 1);
	const struct slice key = buffer_slice(&series);
	uint64_t *count = hash_get(&counts, key.data, key.length);

	if (count == NULL) {
		count = calloc(1, sizeof(*count));
		if (count == NULL || series.failed ||
		    hash_put(&counts, key.data, key.length, count) != 0)
			log_fatal("out of memory");
	}
	*count += value;
	buffer_free(&series);
}

void
samples_send(struct link *engine)
{
	HASH_FOREACH (entry, &counts) {
		const char *label = entry->key + 1;
		struct message message;

		message_start(&message, PEER_SAMPLE);
		message_put_number(&message, (uint8_t)entry->key[0]);
		for (size_t i = 0; i < LABELS; i++, label += strlen(label) + 1)
			message_put_string(&message, label);
		message_put_number(&message, *(const uint64_t *)entry->value);
		if (link_send(engine, &message) != 0)
			return;
		free(hash_remove(&counts, entry->key, entry->length));
		if (engine->channel.queued >= CHANNEL_QUEUE_MAX / 2)
			return;
	}
}

int
samples_handle(struct link *link, struct message *message)
{
	const enum metric metric = message_get_up_to(message, METRIC_COUNT - 1);
	char labels[LABELS][2 * HOST_SIZE];
	uint64_t value;

	for (size_t i = 0; i < LABELS; i++)
		message_get_string(message, labels[i], sizeof(labels[i]));
	message_get_u64(message, &value);
	if (message_end(message) == 0)
		samples_add(metric, labels[0], labels[1], labels[2], labels[3], value);
	return 0;
}
