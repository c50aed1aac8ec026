/* What "novactl policy check" can foresee of the runtime policies' conditions, with no daemon. */
#include <stdio.h>
#include <unistd.h>

#include "conf/novactl/policy.h"
#include "conf/policy/object.h"
#include "conf/runtime/evaluate.h"
#include "conf/runtime/value.h"
#include "privsep/file.h"

/* NAME.NAMESPACE, which a cluster's resolver would complete, has the form of any other host. */
static void
warn_of_short_names(const struct policy *policy, const struct runtime_list *list,
    const struct scope *scope, const struct node *node)
{
	for (size_t i = 0; i < list->count; i++) {
		const char *text = list->values[i].text;
		char labels[HOST_SIZE], *tenant = labels;

		snprintf(labels, sizeof(labels), "%s", text);
		const char *name = strsep(&tenant, ".");

		if (tenant == NULL || strchr(tenant, '.') != NULL)
			continue;
		const struct policy_workload *workload = policy_find_workload(policy, tenant, name);
		const bool service =
		    policy_find_object(policy, OBJECT_SERVICE, tenant, name) != NULL;

		if (service || workload != NULL)
			field_warning(scope, node, "\"%s\" is taken for a host outside; write %s%s",
			    text, service ? text : workload->host,
			    service ? RUNTIME_CLUSTER_SUFFIX : "");
	}
}

static void
warn_of(const struct policy *policy, const struct runtime_policy *values,
    const struct runtime_facts *facts, struct report *report)
{
	const struct node *node =
	    &policy_find_object(policy, OBJECT_RUNTIME_POLICY, "", facts->name)->node;
	const struct node *tenant = field_find(field_find(node, "metadata"), "namespace");
	const struct scope scope = { report, "RuntimePolicy", facts->name };

	if (tenant != NULL && tenant->text[0] != '\0')
		field_warning(&scope, tenant,
		    "metadata.namespace does not narrow it; use spec.namespaceSelector");
	if (facts->workloads == 0 && policy_workload(policy, 0) != NULL)
		field_warning(&scope, node, "it selects no workload");
	for (size_t i = 0; i < facts->fault_count; i++)
		report_warning(report, facts->faults[i].place, "RuntimePolicy \"%s\": %s: %s",
		    facts->name, facts->faults[i].field, facts->faults[i].text);
	for (enum behavior behavior = 0; behavior < BEHAVIORS; behavior++) {
		if ((facts->closed >> behavior & 1) != 0 &&
		    facts->totals[behavior][RUNTIME_FAILED] > 0)
			field_warning(&scope, node,
			    "%s is denied by default until its deny expression gives values",
			    runtime_behavior_name(behavior));
	}
	warn_of_short_names(policy, &values->allow[BEHAVIOR_NETWORK], &scope, node);
	warn_of_short_names(policy, &values->deny[BEHAVIOR_NETWORK], &scope, node);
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
	struct runtime_set *set = runtime_program_set(program);

	for (*count = 0; (facts = runtime_program_facts(program, *count)) != NULL; ++*count)
		warn_of(policy, runtime_set_policy(set, *count), facts, &report);
	check_sizes(policy, set, &report);
	const int error = report.errors > 0 ? -EINVAL : 0;

	report_sort(&report);
	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	report_free(&report);
	runtime_set_free(set);
	runtime_program_free(program);
	return error;
}
