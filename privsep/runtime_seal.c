/* Writes what runtime.c reads. Root only reads. */
#include "privsep/file.h"
#include "privsep/runtime.h"

void
runtime_value_put(struct message *message, const struct runtime_value *value)
{
	message_put_number(message, value->match);
	message_put_string(message, value->text);
	if (value->match == MATCH_PREFIX)
		message_put_prefix(message, &value->prefix);
	if (value->match == MATCH_CLASS)
		message_put_number(message, value->flow_class);
}

int
runtime_plan_seal(const struct runtime_plan *plan, uint32_t behaviors)
{
	struct message message;
	size_t count = 0;

	for (size_t i = 0; i < plan->count; i++)
		count += behaviors >> plan->entries[i].behavior & 1;
	if (count > RUNTIME_ENTRIES_MAX)
		return -E2BIG;
	message_start(&message, RUNTIME_PLAN_TYPE);
	message_put_number(&message, RUNTIME_PLAN_VERSION);
	for (size_t i = 0; i < BEHAVIORS; i++)
		message_put_number(&message, behaviors >> i & 1 ? plan->marks[i] : 0);
	message_put_number(&message, count);
	for (size_t i = 0; i < plan->count; i++) {
		if ((behaviors >> plan->entries[i].behavior & 1) == 0)
			continue;
		message_put_number(&message, plan->entries[i].behavior);
		message_put_number(&message, plan->entries[i].marks);
		runtime_value_put(&message, &plan->entries[i].value);
	}
	int result = message_finish(&message);
	if (result == 0)
		result = file_seal("nova-plan", buffer_slice(&message.bytes));
	message_free(&message);
	return result;
}
