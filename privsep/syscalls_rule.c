#include <sys/syscall.h>

#include "privsep/syscalls.h"

bool
syscall_is_exec(int32_t number)
{
	return number == SYS_execve || number == SYS_execveat;
}

static bool
holds(const struct syscall_condition *condition, const struct syscall_call *call)
{
	const uint64_t argument = call->arguments[condition->argument] & condition->mask;

	switch (condition->comparison) {
	case SYSCALL_EQ:
		return argument == condition->value;
	case SYSCALL_NE:
		return argument != condition->value;
	case SYSCALL_LT:
		return argument < condition->value;
	case SYSCALL_LE:
		return argument <= condition->value;
	case SYSCALL_GT:
		return argument > condition->value;
	case SYSCALL_GE:
		return argument >= condition->value;
	}
	return false;
}

bool
syscall_rule_matches(const struct syscall_rule *rule, const struct syscall_call *call)
{
	if (rule->number < 0 || rule->number != call->number)
		return false;
	for (uint32_t i = 0; i < rule->condition_count; i++) {
		if (!holds(&rule->conditions[i], call))
			return false;
	}
	return true;
}

const struct syscall_rule *
syscall_rules_find(const struct syscall_rule *rules, size_t count, const struct syscall_call *call)
{
	for (size_t i = 0; i < count; i++) {
		if (syscall_rule_matches(&rules[i], call))
			return &rules[i];
	}
	return NULL;
}
