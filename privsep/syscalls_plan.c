#include <stdlib.h>

#include "privsep/syscalls.h"

void
syscall_plan_put(struct message *message, const struct syscall_plan *plan)
{
	message_put_number(message, plan->error);
	message_put_number(message, plan->limited);
	message_put_number(message, plan->rule_count);
	for (uint32_t i = 0; i < plan->rule_count; i++) {
		const struct syscall_rule *rule = &plan->rules[i];

		message_put_number(message, (uint32_t)rule->number);
		message_put_number(message, rule->tier);
		message_put_number(message, rule->error);
		message_put_number(message, rule->condition_count);
		for (uint32_t j = 0; j < rule->condition_count; j++) {
			message_put_number(message, rule->conditions[j].argument);
			message_put_number(message, rule->conditions[j].comparison);
			message_put_number(message, rule->conditions[j].mask);
			message_put_number(message, rule->conditions[j].value);
		}
	}
	message_put_number(message, plan->path_count);
	for (uint32_t i = 0; i < plan->path_count; i++) {
		message_put_string(message, plan->paths[i].path);
		message_put_number(message, plan->paths[i].rights);
	}
}

static void
get_rule(struct message *message, struct syscall_rule *rule)
{
	rule->number = (int32_t)message_get_up_to(message, UINT32_MAX);
	rule->tier = message_get_up_to(message, SYSCALL_NOTIFY);
	rule->error = message_get_up_to(message, SYSCALL_ERROR_MAX);
	rule->condition_count = message_get_up_to(message, SYSCALL_CONDITIONS_MAX);
	for (uint32_t i = 0; i < rule->condition_count; i++) {
		struct syscall_condition *condition = &rule->conditions[i];

		condition->argument = message_get_up_to(message, SYSCALL_ARGUMENTS - 1);
		condition->comparison = message_get_up_to(message, SYSCALL_GE);
		message_get_u64(message, &condition->mask);
		message_get_u64(message, &condition->value);
	}
}

static void
get_path(struct message *message, struct syscall_path *path)
{
	char text[SYSCALL_PATH_SIZE];

	message_get_string(message, text, sizeof(text));
	path->path = strdup(text);
	message->failed |= path->path == NULL || text[0] != '/';
	path->rights = message_get_up_to(message, SYSCALL_RIGHTS);
}

int
syscall_plan_get(struct message *message, struct syscall_plan *plan)
{
	*plan = (struct syscall_plan){ 0 };
	plan->error = message_get_up_to(message, SYSCALL_ERROR_MAX);
	plan->limited = message_get_up_to(message, SYSCALL_RIGHTS);

	const uint32_t rule_count = message_get_up_to(message, SYSCALL_RULES_MAX);
	plan->rules = calloc(rule_count + 1, sizeof(*plan->rules));
	if (plan->rules == NULL)
		return -ENOMEM;
	while (plan->rule_count < rule_count && !message->failed)
		get_rule(message, &plan->rules[plan->rule_count++]);

	const uint32_t path_count = message_get_up_to(message, SYSCALL_PATHS_MAX);
	plan->paths = calloc(path_count + 1, sizeof(*plan->paths));
	if (plan->paths == NULL)
		return -ENOMEM;
	while (plan->path_count < path_count && !message->failed)
		get_path(message, &plan->paths[plan->path_count++]);
	return message->failed ? -EBADMSG : 0;
}

void
syscall_plan_free(struct syscall_plan *plan)
{
	for (uint32_t i = 0; i < plan->path_count; i++)
		free(plan->paths[i].path);
	free(plan->paths);
	free(plan->rules);
	*plan = (struct syscall_plan){ 0 };
}
