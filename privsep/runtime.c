#include <stdlib.h>

#include "privsep/file.h"
#include "privsep/runtime.h"

static const struct {
	uint32_t behaviors;
	size_t least, most; /* of its text */
} forms[MATCHES] = {
	[MATCH_PATH] = { BEHAVIORS_FILE, 1, OBSERVATION_TARGET_MAX },
	[MATCH_TREE] = { BEHAVIORS_FILE, 1, OBSERVATION_TARGET_MAX },
	[MATCH_COMMAND] = { 1U << BEHAVIOR_EXEC, 1, RUNTIME_COMMAND_MAX },
	[MATCH_PREFIX] = { 1U << BEHAVIOR_NETWORK, 0, 0 },
	[MATCH_NAME] = { 1U << BEHAVIOR_NETWORK | 1U << BEHAVIOR_DNS, 1, RUNTIME_NAME_MAX },
	[MATCH_BENEATH] = { 1U << BEHAVIOR_DNS, 1, RUNTIME_NAME_MAX },
	[MATCH_CLASS] = { 1U << BEHAVIOR_PROTOCOL, 0, RUNTIME_ALPN_MAX },
};

struct slice
runtime_value_get(struct message *message, enum behavior behavior, struct runtime_value *value)
{
	struct slice text;

	*value =
	    (struct runtime_value){ .match = message_get_up_to(message, MATCHES - 1), .text = "" };
	message_get_bytes(message, &text);
	if (value->match == MATCH_PREFIX)
		message_get_prefix(message, &value->prefix);
	if (value->match == MATCH_CLASS)
		value->flow_class = message_get_up_to(message, FLOW_CLASSES - 1);
	message->failed |= (forms[value->match].behaviors & 1U << behavior) == 0 ||
	    text.length < forms[value->match].least || text.length > forms[value->match].most ||
	    memchr(text.data, '\0', text.length) != NULL ||
	    (value->match <= MATCH_TREE && text.data[0] != '/') ||
	    (value->match == MATCH_COMMAND && memchr(text.data, '/', text.length) != NULL);
	return message->failed ? SLICE("") : text;
}

static int
get_plan(struct message *message, struct runtime_plan *plan)
{
	const uint32_t whole = MARK_CLOSED | MARK_WATCHED;

	if (message_open(message) != 0 || message->type != RUNTIME_PLAN_TYPE)
		return -EBADMSG;
	if (message_get_up_to(message, UINT32_MAX) != RUNTIME_PLAN_VERSION)
		return -EPROTONOSUPPORT;
	for (size_t i = 0; i < BEHAVIORS; i++) {
		plan->marks[i] = message_get_up_to(message, MARKS);
		message->failed |= (plan->marks[i] & ~whole) != 0;
		plan->behaviors |= (uint32_t)(plan->marks[i] != 0) << i;
	}
	const uint32_t count = message_get_up_to(message, RUNTIME_ENTRIES_MAX);
	/* Each text had a header, which leaves room for its NUL. */
	char *room = plan->texts = calloc(1, buffer_length(&message->bytes));

	plan->entries = calloc(count + 1, sizeof(*plan->entries));
	if (plan->entries == NULL || room == NULL)
		return -ENOMEM;
	while (plan->count < count && !message->failed) {
		struct runtime_entry *entry = &plan->entries[plan->count++];

		entry->behavior = message_get_up_to(message, BEHAVIORS - 1);
		entry->marks = message_get_up_to(message, MARKS);
		message->failed |= (entry->marks & whole) != 0;
		const struct slice text =
		    runtime_value_get(message, entry->behavior, &entry->value);

		entry->value.text = memcpy(room, text.data, text.length);
		room += text.length + 1;
		plan->behaviors |= 1U << entry->behavior;
	}
	return message_end(message);
}

static int
take_plan(struct message *message, int error, struct runtime_plan *plan)
{
	*plan = (struct runtime_plan){ 0 };
	if (error == 0 && (error = get_plan(message, plan)) != 0)
		runtime_plan_free(plan);
	message_free(message);
	return error;
}

int
runtime_plan_parse(struct slice bytes, struct runtime_plan *plan)
{
	struct message message = { .fd = -1 };

	return take_plan(&message, buffer_append_slice(&message.bytes, bytes), plan);
}

int
runtime_plan_load(int fd, struct runtime_plan *plan)
{
	struct message message = { .fd = -1 };

	return take_plan(&message, file_read_sealed(fd, &message.bytes), plan);
}

void
runtime_plan_free(struct runtime_plan *plan)
{
	free(plan->entries);
	free(plan->texts);
	*plan = (struct runtime_plan){ 0 };
}
