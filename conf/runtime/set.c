/* A set as fields of a message. Whatever the bytes, reading yields one that is safe, or fails. */
#include "conf/policy/model.h"
#include "conf/runtime/model.h"

#define SET_FORMAT 1

struct runtime_set *
set_new(const struct policy *policy, size_t count)
{
	struct arena arena = { 0 };
	struct runtime_set *set = arena_array(&arena, 1, sizeof(*set));

	set->policy = policy;
	set->count = count;
	set->members = arena_array(&arena, count, sizeof(*set->members));
	for (size_t i = 0; i < count; i++)
		set->members[i].selected =
		    arena_array(&arena, bitmap_size(policy->workload_count), 1);
	set->by_workload = arena_array(&arena, policy->workload_count, sizeof(void *));
	set->arena = arena;
	return set;
}

void
runtime_set_free(struct runtime_set *set)
{
	if (set == NULL)
		return;
	struct arena arena = set->arena;

	hash_free(&set->by_members, NULL);
	arena_free(&arena);
}

const struct runtime_policy *
runtime_set_policy(const struct runtime_set *set, size_t index)
{
	return set != NULL && index < set->count ? &set->members[index].public : NULL;
}

static void
put_list(struct message *message, const struct runtime_list *list)
{
	message_put_number(message, list->all);
	message_put_number(message, list->unknown);
	message_put_number(message, list->count);
	for (size_t i = 0; i < list->count; i++)
		runtime_value_put(message, &list->values[i]);
}

static void
put_policy(struct message *message, const struct runtime_policy *policy)
{
	message_put_string(message, policy->name);
	message_put_number(message, policy->enforce);
	message_put_number(message, policy->behaviors);
	for (size_t i = 0; i < BEHAVIORS; i++) {
		put_list(message, &policy->allow[i]);
		put_list(message, &policy->deny[i]);
	}
	message_put_number(message, policy->filter_count);
	for (size_t i = 0; i < policy->filter_count; i++) {
		message_put_string(message, policy->filters[i].name);
		message_put_string(message, policy->filters[i].expression);
	}
}

void
runtime_set_put(struct message *message, const struct runtime_set *set)
{
	message_put_number(message, SET_FORMAT);
	message_put_number(message, set->count);
	for (size_t i = 0; i < set->count; i++) {
		put_policy(message, &set->members[i].public);
		message_put_bytes(
		    message, set->members[i].selected, bitmap_size(set->policy->workload_count));
	}
	message_put_number(message, set->memory_count);
	for (size_t i = 0; i < set->memory_count; i++) {
		const struct memory *memory = &set->memories[i];

		message_put_bytes(message, memory->key.data, memory->key.length);
		message_put_bytes(message, memory->texts.data, memory->texts.length);
	}
}

/* Reads a count, and returns room for that many. Each takes at least a byte of what is left. */
static void *
get_array(struct message *message, struct runtime_set *set, size_t size, size_t *count)
{
	*count = message_get_up_to(
	    message, (uint32_t)(buffer_length(&message->bytes) - message->offset));
	return arena_array(&set->arena, *count, size);
}

static struct slice
get_bytes(struct message *message, struct runtime_set *set)
{
	struct slice bytes;

	message_get_bytes(message, &bytes);
	return (struct slice){ arena_text(&set->arena, bytes), bytes.length };
}

static void
get_list(struct message *message, struct runtime_set *set, enum behavior behavior,
    struct runtime_list *list)
{
	message_get_bool(message, &list->all);
	message_get_bool(message, &list->unknown);
	struct runtime_value *values = get_array(message, set, sizeof(*values), &list->count);

	for (size_t i = 0; i < list->count && !message->failed; i++) {
		const struct slice text = runtime_value_get(message, behavior, &values[i]);

		if (text.length > 0)
			values[i].text = arena_text(&set->arena, text);
		message->failed |= i > 0 && value_compare(&values[i - 1], &values[i]) >= 0;
	}
	list->values = values;
}

static void
get_policy(struct message *message, struct runtime_set *set, struct runtime_policy *policy)
{
	struct runtime_filter *filters;

	policy->name = get_bytes(message, set).data;
	message_get_bool(message, &policy->enforce);
	policy->behaviors = message_get_up_to(message, (1U << BEHAVIORS) - 1);
	for (enum behavior behavior = 0; behavior < BEHAVIORS; behavior++) {
		get_list(message, set, behavior, &policy->allow[behavior]);
		get_list(message, set, behavior, &policy->deny[behavior]);
	}
	policy->filters = filters =
	    get_array(message, set, sizeof(*filters), &policy->filter_count);
	for (size_t i = 0; i < policy->filter_count && !message->failed; i++) {
		filters[i].name = get_bytes(message, set).data;
		filters[i].expression = get_bytes(message, set).data;
	}
}

static void
get_set(struct message *message, struct runtime_set *set)
{
	for (size_t i = 0; i < set->count && !message->failed; i++) {
		get_policy(message, set, &set->members[i].public);
		message_get_exact(
		    message, set->members[i].selected, bitmap_size(set->policy->workload_count));
	}
	set->memories = get_array(message, set, sizeof(*set->memories), &set->memory_count);
	for (size_t i = 0; i < set->memory_count && !message->failed; i++) {
		set->memories[i].key = get_bytes(message, set);
		set->memories[i].texts = get_bytes(message, set);
	}
}

int
runtime_set_get(struct message *message, const struct policy *policy, struct runtime_set **set)
{
	*set = NULL;
	if (message_get_up_to(message, SET_FORMAT) != SET_FORMAT)
		return -EBADMSG;
	*set = set_new(policy, message_get_up_to(message, RUNTIME_POLICIES_MAX));
	get_set(message, *set);
	if (!message->failed)
		return 0;
	runtime_set_free(*set);
	*set = NULL;
	return -EBADMSG;
}

const char *
runtime_behavior_name(enum behavior behavior)
{
	static const char *const names[BEHAVIORS] = {
		[BEHAVIOR_OPEN] = "open",
		[BEHAVIOR_EXEC] = "exec",
		[BEHAVIOR_NETWORK] = "network",
		[BEHAVIOR_PROTOCOL] = "protocol",
		[BEHAVIOR_DNS] = "dns",
	};

	return names[behavior];
}

const char *
runtime_class_name(enum flow_class flow_class)
{
	static const char *const names[FLOW_CLASSES] = {
		[FLOW_UNCLASSIFIED] = "unclassified",
		[FLOW_SSH] = "ssh",
		[FLOW_TLS] = "tls",
		[FLOW_DNS] = "dns",
		[FLOW_HTTP1] = "http/1.1",
		[FLOW_HTTP2] = "http/2",
		[FLOW_QUIC] = "quic",
	};

	return names[flow_class];
}
