/* A plan that nova-shim accepts compiles to a filter whose every jump stays inside it. */
#include "relay/shim/confine.h"
#undef REQUIRE
#include "regress/fuzz/fuzz.h"

static void
compile(const struct syscall_plan *plan)
{
	static struct filter filter;

	filter_begin(&filter);
	for (uint32_t i = 0; i < plan->rule_count; i++) {
		syscall_rule_matches(
		    &plan->rules[i], &(struct syscall_call){ .number = plan->rules[i].number });
		filter_add(&filter, &plan->rules[i], i);
	}
	if (filter_end(&filter, 0) != 0)
		return;
	for (uint32_t i = 0; i + 1 < filter.length; i++)
		REQUIRE(i + 1 + filter.code[i].jt < filter.length &&
		    i + 1 + filter.code[i].jf < filter.length);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct message message = { .fd = -1 };
	struct syscall_plan plan = { 0 };

	buffer_append(&message.bytes, data, size);
	if (message_open(&message) == 0 && syscall_plan_get(&message, &plan) == 0)
		compile(&plan);
	syscall_plan_free(&plan);
	message_free(&message);
	return 0;
}
