/*
 * Compiles rules to a seccomp filter. libseccomp cannot: its rules have no order, and test an
 * argument once. The kernel and the shim must agree exactly on which rule a call meets.
 */
#include <endian.h>

#include <seccomp.h>

#include "relay/shim/confine.h"

#define X32_FIRST 0x40000000U
#define LOW_WORD (BYTE_ORDER == LITTLE_ENDIAN ? 0U : 4U)
#define HIGH_WORD (4U - LOW_WORD)

/* Stand-ins for a jump's length, which is known once the condition or the rule is complete. */
#define TO_NEXT_CONDITION 254
#define TO_NEXT_RULE 255

static void
emit(struct filter *filter, uint16_t code, uint32_t value, uint8_t if_true, uint8_t if_false)
{
	if (filter->length == COUNT(filter->code))
		filter->overflowed = true;
	else
		filter->code[filter->length++] =
		    (struct sock_filter){ code, if_true, if_false, value };
}

static void
load(struct filter *filter, size_t offset, uint32_t mask)
{
	emit(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
	if (mask != UINT32_MAX)
		emit(filter, BPF_ALU | BPF_AND | BPF_K, mask, 0, 0);
}

static void
jump(struct filter *filter, uint16_t test, uint32_t value, uint8_t if_true, uint8_t if_false)
{
	emit(filter, BPF_JMP | BPF_K | test, value, if_true, if_false);
}

static void
give(struct filter *filter, uint32_t result)
{
	emit(filter, BPF_RET | BPF_K, result, 0, 0);
}

/* Makes the jumps to that stand-in, from "first" on, land on the next instruction emitted. */
static void
land(struct filter *filter, uint32_t first, uint8_t label)
{
	for (uint32_t i = first; i < filter->length; i++) {
		const uint8_t distance = (uint8_t)(filter->length - i - 1);

		if (filter->code[i].jt == label)
			filter->code[i].jt = distance;
		if (filter->code[i].jf == label)
			filter->code[i].jf = distance;
	}
}

static void
add_condition(struct filter *filter, const struct syscall_condition *condition)
{
	/* Three tests, and their opposites. */
	static const struct {
		uint16_t test;
		bool opposite;
	} forms[] = {
		[SYSCALL_EQ] = { BPF_JEQ, false },
		[SYSCALL_NE] = { BPF_JEQ, true },
		[SYSCALL_GT] = { BPF_JGT, false },
		[SYSCALL_LE] = { BPF_JGT, true },
		[SYSCALL_GE] = { BPF_JGE, false },
		[SYSCALL_LT] = { BPF_JGE, true },
	};
	const uint16_t test = forms[condition->comparison].test;
	const bool opposite = forms[condition->comparison].opposite;
	const uint8_t yes = opposite ? TO_NEXT_RULE : TO_NEXT_CONDITION;
	const uint8_t no = opposite ? TO_NEXT_CONDITION : TO_NEXT_RULE;
	const size_t offset =
	    offsetof(struct seccomp_data, args) + condition->argument * sizeof(uint64_t);
	const uint32_t first = filter->length, high = (uint32_t)(condition->value >> 32);

	if (condition->mask >> 32 != 0 || high != 0) {
		load(filter, offset + HIGH_WORD, (uint32_t)(condition->mask >> 32));
		if (test != BPF_JEQ)
			jump(filter, BPF_JGT, high, yes, 0);
		jump(filter, BPF_JEQ, high, 0, no);
	}
	load(filter, offset + LOW_WORD, (uint32_t)condition->mask);
	jump(filter, test, (uint32_t)condition->value, yes, no);
	land(filter, first, TO_NEXT_CONDITION);
}

void
filter_begin(struct filter *filter)
{
	filter->length = 0;
	filter->overflowed = false;
	load(filter, offsetof(struct seccomp_data, arch), UINT32_MAX);
	jump(filter, BPF_JEQ, seccomp_arch_native(), 1, 0);
	give(filter, SECCOMP_RET_KILL_PROCESS);

	/* Newer calls are absent, so none can get round a guard. A tracer skips a call with -1. */
	load(filter, offsetof(struct seccomp_data, nr), UINT32_MAX);
	jump(filter, BPF_JGT, SYSCALL_NUMBER_LAST, 0, 4);
	jump(filter, BPF_JEQ, UINT32_MAX, 2, 0);
	jump(filter, BPF_JGE, X32_FIRST, 0, 1);
	give(filter, SECCOMP_RET_KILL_PROCESS);
	give(filter, SECCOMP_RET_ERRNO | ENOSYS);
}

/* Between rules, the accumulator holds the call's number. */
void
filter_add(struct filter *filter, const struct syscall_rule *rule, uint32_t result)
{
	const uint32_t first = filter->length;

	if (rule->number < 0)
		return;
	jump(filter, BPF_JEQ, (uint32_t)rule->number, 0, TO_NEXT_RULE);
	for (uint32_t i = 0; i < rule->condition_count; i++)
		add_condition(filter, &rule->conditions[i]);
	give(filter, result);
	if (rule->condition_count > 0) {
		land(filter, first + 1, TO_NEXT_RULE);
		load(filter, offsetof(struct seccomp_data, nr), UINT32_MAX);
	}
	land(filter, first, TO_NEXT_RULE);
}

int
filter_end(struct filter *filter, uint32_t otherwise)
{
	give(filter, otherwise);
	return filter->overflowed ? -E2BIG : 0;
}
