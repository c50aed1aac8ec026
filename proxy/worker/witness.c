#include <stdlib.h>

#include "privsep/hash.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/peers.h"
#include "proxy/worker/witness.h"
#include "proxy/worker/worker.h"

#define WAITING_MAX 4096 /* different observations */
#define QUEUED_MAX 4096  /* messages that the observer has yet to read */
#define POD_SHARE 64     /* a pod with more that wait has only half of each of those */

static struct link observer;
static struct hash waiting;           /* unsent repeats, by the observation with a count of 0 */
static uint16_t waiting_by_pod[1024]; /* by its id, wrapped */
static uint64_t lost;

static uint16_t *
share_of(const char *key)
{
	struct observation observation;

	memcpy(&observation, key, sizeof(observation));
	return &waiting_by_pod[observation.pod % COUNT(waiting_by_pod)];
}

static bool
has_room(size_t limit)
{
	return link_is_open(&observer) && observer.channel.queued < limit;
}

static void
send_observation(struct slice key, uint32_t *count)
{
	struct buffer record = { 0 };
	struct observation observation;
	struct message message;

	memcpy(&observation, key.data, sizeof(observation));
	observation.count = *count;
	buffer_append(&record, &observation, sizeof(observation));
	buffer_append_slice(&record, slice_after(key, sizeof(observation)));
	message_start(&message, PEER_OBSERVED);
	message_put_bytes(&message, buffer_slice(&record).data, buffer_length(&record));
	if (link_send(&observer, &message) != 0)
		lost += *count;
	*count = 0;
	buffer_free(&record);
}

bool
witness_flush(void)
{
	struct message message;

	if (waiting.count == 0 && lost == 0)
		return false;
	HASH_FOREACH (entry, &waiting) {
		uint32_t *count = entry->value;

		if (*count == 0) {
			--*share_of(entry->key);
			free(hash_remove(&waiting, entry->key, entry->length));
		} else if (has_room(QUEUED_MAX)) {
			send_observation((struct slice){ entry->key, entry->length }, count);
		}
	}
	if (lost > 0 && has_room(QUEUED_MAX)) {
		message_start(&message, PEER_OBSERVATIONS_LOST);
		message_put_number(&message, lost);
		if (link_send(&observer, &message) == 0)
			lost = 0;
	}
	return (waiting.count > 0 || lost > 0) && link_is_open(&observer);
}

int
witness_connect(int fd)
{
	static const struct link_kind kind = { "the observer", NULL, 0, NULL };

	worker_keep_ticking();
	return link_open(&observer, child.base, fd, &kind);
}

/* Returns false if it is lost. */
static bool
note(struct slice key)
{
	uint32_t *count = hash_get(&waiting, key.data, key.length), once = 1;

	if (count != NULL)
		return *count < UINT32_MAX && ++*count > 0;
	uint16_t *share = share_of(key.data);
	const uint32_t divisor = *share < POD_SHARE ? 1 : 2;

	worker_keep_ticking();
	if (has_room(QUEUED_MAX / divisor))
		send_observation(key, &once);
	if (waiting.count < WAITING_MAX / divisor && (count = malloc(sizeof(*count))) != NULL) {
		*count = once;
		if (hash_put(&waiting, key.data, key.length, count) == 0) {
			++*share;
			return true;
		}
		free(count);
	}
	return once == 0;
}

void
witness_add(struct observation observation, struct slice target, struct slice detail)
{
	struct buffer key = { 0 };

	observation.count = 0;
	observation.target_length = (uint16_t)target.length;
	observation.detail_length = (uint16_t)detail.length;
	buffer_append(&key, &observation, sizeof(observation));
	buffer_append_slice(&key, target);
	if (buffer_append_slice(&key, detail) != 0 || !note(buffer_slice(&key)))
		lost++;
	buffer_free(&key);
}
