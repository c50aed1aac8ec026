/* What the engine writes: a plan as root reads it, or a policy with its set as a worker does. */
#include "conf/runtime/evaluate.h"
#include "regress/fuzz/fuzz.h"

static void
judge(const struct runtime_rules *rules)
{
	for (size_t i = 0; rules != NULL && i < rules->plan.count; i++) {
		const struct runtime_entry *entry = &rules->plan.entries[i];
		const struct runtime_act act = { .behavior = entry->behavior,
			.text = slice_of(entry->value.text),
			.address = &entry->value.prefix.address,
			.flow_class = entry->value.flow_class };

		REQUIRE((runtime_marks(rules, &act) & ~MARKS) == 0);
		runtime_denier(rules, &act);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	struct message message = { .fd = -1 };
	struct runtime_program *program = NULL;
	struct runtime_set *set = NULL;
	struct report report = { 0 };
	struct policy *policy = NULL;
	struct runtime_plan plan;

	if (runtime_plan_parse(input, &plan) == 0) {
		for (size_t i = 0; i < plan.count; i++)
			REQUIRE(strlen(plan.entries[i].value.text) <= OBSERVATION_TARGET_MAX);
		runtime_plan_free(&plan);
	}
	buffer_append_slice(&message.bytes, input);
	if (message_open(&message) == 0 && policy_get(&message, &policy) == 0 &&
	    runtime_set_get(&message, policy, &set) == 0) {
		judge(runtime_rules_for(set, policy_workload(policy, 0)));
		runtime_compile(policy, set, &program, &report);
	}
	runtime_program_free(program);
	runtime_set_free(set);
	policy_free(policy);
	report_free(&report);
	message_free(&message);
	return 0;
}
