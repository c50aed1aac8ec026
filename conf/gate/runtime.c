/* Runtime policies that have loosened. */
#include "conf/gate/compare.h"
#include "conf/runtime/loosen.h"

static void
hold(void *context, const struct runtime_loosening *loosening)
{
	const struct policy_workload *workload = loosening->workload;
	struct gate *gate = context;
	const char *from = gate_printf(&gate->words, "%s.%s", workload->name, workload->tenant);

	if (loosening->others > 0)
		from = gate_printf(&gate->words, "%s and %zu more", from, loosening->others);
	if (gate->report->held < GATE_LISTED_MAX)
		report_change(gate,
		    &(struct gate_widening){ .holds = HOLD_RUNTIME,
		        .from = from,
		        .to = runtime_behavior_name(loosening->behavior),
		        .note = loosening->note });
	arena_free(&gate->words);
}

void
gate_compare_runtime(struct gate *gate)
{
	if (runtime_find_loosenings(
	        gate->editions[OLD].policy, gate->editions[NEW].policy, hold, gate) != 0)
		report_undecided(gate, "", "", "a RuntimePolicy does not compile");
}
