/* What "novactl policy check" can foresee of the runtime policies' conditions, with no daemon. */
#include <stdio.h>
#include <unistd.h>

#include "conf/novactl/policy.h"
#include "conf/policy/object.h"
#include "conf/runtime/evaluate.h"
#include "privsep/file.h"

static void
warn_of(const struct policy *policy, size_t index, const struct runtime_facts *facts,
    struct report *report)
{
	const struct policy_object *object = policy_object(policy, index);

	if (facts->workloads == 0 && policy_workload(policy, 0) != NULL)
		report_warning(report, object->node.place,
		    "RuntimePolicy \"%s\": it selects no workload", facts->name);
	for (size_t i = 0; i < facts->fault_count; i++)
		report_warning(report, facts->faults[i].place, "RuntimePolicy \"%s\": %s: %s",
		    facts->name, facts->faults[i].field, facts->faults[i].text);
}

static void
check_sizes(const struct policy *policy, const struct runtime_set *set, struct report *report)
{
	const struct policy_workload *workload;

	for (size_t i = 0; (workload = policy_workload(policy, i)) != NULL; i++) {
		const struct runtime_rules *rules = runtime_rules_for(set, workload);

		if (rules != NULL && rules->plan.count > RUNTIME_ENTRIES_MAX)
			report_error(report, (struct place){ 0 },
			    "the runtime policies of %s.%s have more than %d values in all",
			    workload->name, workload->tenant, RUNTIME_ENTRIES_MAX);
	}
}

int
policy_check_runtime(const struct policy *policy, size_t *count)
{
	struct runtime_program *program;
	const struct runtime_facts *facts;
	struct report report = { 0 };

	runtime_compile(policy, NULL, &program, &report);
	runtime_evaluate_all(program, NULL);
	for (*count = 0; (facts = runtime_program_facts(program, *count)) != NULL; ++*count)
		warn_of(policy, *count, facts, &report);
	struct runtime_set *set = runtime_program_set(program);

	check_sizes(policy, set, &report);
	const int error = report.errors > 0 ? -EINVAL : 0;

	report_sort(&report);
	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	report_free(&report);
	runtime_set_free(set);
	runtime_program_free(program);
	return error;
}
