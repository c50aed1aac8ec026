/* Signals wait in two queues: for a commit on the way out, and for the event loop on the way in. */
#include "conf/director/store/driver.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"

/* In a queue, its payload follows it. */
struct signal_head {
	char topic[STORE_TOPIC_SIZE];
	size_t length;
};

static void
enqueue(struct buffer *queue, const char *topic, struct slice payload)
{
	struct signal_head head = { .length = payload.length };

	memcpy(head.topic, topic, strnlen(topic, sizeof(head.topic) - 1));
	buffer_append(queue, &head, sizeof(head));
	if (buffer_append_slice(queue, payload) != 0)
		log_fatal("out of memory");
}

static bool
take_first(struct slice *queue, struct signal_head *head, struct slice *payload)
{
	if (queue->length == 0)
		return false;
	memcpy(head, queue->data, sizeof(*head));
	*payload = (struct slice){ queue->data + sizeof(*head), head->length };
	*queue = slice_after(*queue, sizeof(*head) + head->length);
	return true;
}

int
store_signal(struct store *store, const char *topic, struct slice payload)
{
	if (strlen(topic) >= STORE_TOPIC_SIZE || !word_made_of(topic, WORD_LOWER WORD_DIGITS "._-"))
		return -EINVAL;
	if (payload.length > STORE_SIGNAL_MAX)
		return -EMSGSIZE;
	enqueue(&store->outbox, topic, payload);
	return store->depth > 0 ? store->spoiled : store_send_signals(store);
}

int
store_send_signals(struct store *store)
{
	struct slice queue = buffer_slice(&store->outbox), payload;
	struct signal_head head;
	int error = 0;

	while (error == 0 && take_first(&queue, &head, &payload)) {
		if (store->driver->notify != NULL)
			error = store->driver->notify(store, head.topic, payload);
		else if (store->hooks.relay != NULL)
			store->hooks.relay(head.topic, payload);
		else
			store_receive(store, head.topic, payload);
	}
	buffer_free(&store->outbox);
	return error;
}

void
store_receive(struct store *store, const char *topic, struct slice payload)
{
	if (store->subscription_count == 0)
		return;
	enqueue(&store->inbox, topic, payload);
	if (store->hooks.pending != NULL)
		store->hooks.pending();
}

void
store_dispatch(struct store *store)
{
	struct signal_head head;
	struct slice payload;

	if (store->driver->poll != NULL && !store->lost)
		store->driver->poll(store);

	/* What the listeners themselves bring in waits for the next turn. */
	struct buffer taken = store->inbox;
	store->inbox = (struct buffer){ 0 };
	for (struct slice queue = buffer_slice(&taken); take_first(&queue, &head, &payload);) {
		for (size_t i = 0; i < store->subscription_count; i++) {
			const struct store_subscription *each = &store->subscriptions[i];

			if (strcmp(each->topic, head.topic) == 0)
				each->listener(each->argument, payload);
		}
	}
	buffer_free(&taken);
}

void
store_listen(struct store *store, const char *topic, store_listener *listener, void *argument)
{
	const struct store_subscription subscription = { topic, listener, argument };

	ARENA_APPEND(&store->arena, store->subscriptions, store->subscription_count, subscription);
}

int
store_attach(struct store *store, const struct store_hooks *hooks)
{
	store->hooks = *hooks;
	return store->driver->listen != NULL ? store_script(store, store->driver->listen) : 0;
}

int
store_descriptor(const struct store *store)
{
	return store->fd;
}
