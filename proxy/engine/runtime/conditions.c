#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "conf/runtime/condition.h"
#include "privsep/slice.h"
#include "privsep/text.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/runtime/conditions.h"
#include "proxy/engine/runtime/evaluation.h"
#include "proxy/engine/runtime/survey.h"

#define MESSAGE_SIZE 1024
#define REPORT_MESSAGES_MAX ((size_t)256 << 10) /* past it, a report has no messages */
#define REPORT_MAX ((size_t)896 << 10)          /* and past this, no more policies */
#define FAULTS_SHOWN 3                          /* in a message; the log has more */

enum truth {
	IS_FALSE,
	IS_TRUE,
	IS_UNKNOWN,
};

struct condition {
	enum truth status;
	const char *reason; /* NULL if the policy has no such condition */
	char message[MESSAGE_SIZE];
};

/* Whether some behaviors' values can all be enforced, and the reasons by which that is said. */
struct validity {
	enum condition_type type;
	uint32_t behaviors;
	const char *none, *all, *rejected;
};

static const char *const truths[] = { "False", "True", "Unknown" };

static const struct validity validities[] = {
	{ TARGETS_VALID, BEHAVIORS_WIRE, "NoTargets", "AllTargetsSupported", "UnsupportedTargets" },
	{ OPEN_RULES_VALID, 1U << BEHAVIOR_OPEN, "NoPaths", "AllPathsSupported",
	    "UnsupportedPaths" },
	{ EXEC_RULES_VALID, 1U << BEHAVIOR_EXEC, "NoPaths", "AllPathsSupported",
	    "UnsupportedPaths" },
};

static void append(struct condition *condition, const char *format, ...) PRINTF_LIKE(2, 3);

static void
append(struct condition *condition, const char *format, ...)
{
	const size_t length = strlen(condition->message);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(condition->message + length, MESSAGE_SIZE - length, format, arguments);
	va_end(arguments);
}

static struct condition *
set(struct condition *condition, enum truth status, const char *reason)
{
	*condition = (struct condition){ .status = status, .reason = reason };
	return condition;
}

static void
list_faults(struct condition *condition, const struct runtime_facts *facts, uint32_t behaviors,
    size_t total)
{
	size_t shown = 0;

	for (size_t i = 0; i < facts->fault_count && shown < FAULTS_SHOWN; i++) {
		const struct runtime_fault *fault = &facts->faults[i];

		if ((behaviors & 1U << fault->behavior) != 0)
			append(condition, "%s%s: %.256s", shown++ > 0 ? "; " : "", fault->field,
			    fault->text);
	}
	if (total > shown)
		append(condition, "%s%zu more", shown > 0 ? "; and " : "", total - shown);
}

static void
judge_values(struct condition *condition, const struct validity *validity, size_t index)
{
	const struct runtime_facts *facts = evaluation_facts(index);
	const char *const reasons[RUNTIME_FAULT_KINDS] = { [RUNTIME_REJECTED] = validity->rejected,
		[RUNTIME_FAILED] = "EvaluationFailed",
		[RUNTIME_UNRESOLVED] = "UnresolvedServices" };
	const char *reason = NULL;
	size_t total = 0;

	for (enum runtime_fault_kind kind = 0; kind < RUNTIME_FAULT_KINDS; kind++) {
		for (uint32_t i = 0; i < BEHAVIORS; i++)
			total += (validity->behaviors & 1U << i) != 0 ? facts->totals[i][kind] : 0;
		if (total > 0 && reason == NULL)
			reason = reasons[kind];
	}
	if ((facts->behaviors & validity->behaviors) == 0)
		set(condition, IS_TRUE, validity->none);
	else if (reason != NULL)
		list_faults(set(condition, IS_FALSE, reason), facts, validity->behaviors, total);
	else if (evaluation_time(index) == 0)
		append(set(condition, IS_UNKNOWN, "Evaluating"), "it is waiting for http.get");
	else
		set(condition, IS_TRUE, validity->all);
}

static void
describe_shortfall(struct condition *condition, const struct shortfall *shortfall)
{
	append(condition, "pod %s", shortfall->pod->endpoint.pod);
	if (shortfall->count > 1)
		append(condition, " and %zu more", shortfall->count - 1);
	append(condition, ": %s", shortfall->why);
}

/* Nothing is loaded, and so nothing proved, until a pod needs it. */
static void
judge_availability(struct condition *condition, const struct tally *tally, bool enforce)
{
	if (tally->failed.count > 0)
		describe_shortfall(
		    set(condition, IS_FALSE,
		        enforce ? "EnforcementUnavailable" : "ObservationUnavailable"),
		    &tally->failed);
	else if (tally->pending.count > 0)
		describe_shortfall(set(condition, IS_UNKNOWN, "Pending"), &tally->pending);
	else if (tally->pods == 0)
		set(condition, IS_UNKNOWN, "NoMatchingPods");
	else
		set(condition, IS_TRUE,
		    condition_name(enforce ? ENFORCEMENT_AVAILABLE : OBSERVATION_AVAILABLE));
}

static void
judge_sources(struct condition *condition, const struct tally *tally, const struct survey *survey)
{
	if (tally->pods == 0)
		set(condition, IS_UNKNOWN, "NoMatchingPods");
	else
		set(condition, IS_TRUE, "EventSourcesAvailable");
	for (enum event_source each = 0; each < SOURCES; each++) {
		const struct source_health *source = &survey->sources[each];

		if ((tally->sources & 1U << each) == 0)
			continue;
		if (source->state == SOURCE_FAILED) {
			append(set(condition, IS_FALSE, "EventSourcesUnavailable"), "%s: %s",
			    observer_source_name(each), source->why);
			return;
		}
		if (source->state != SOURCE_AVAILABLE)
			append(set(condition, IS_UNKNOWN, "Pending"), "%s is starting",
			    observer_source_name(each));
	}
}

static void
describe_closed(struct condition *condition, uint32_t behaviors)
{
	for (enum behavior each = 0; each < BEHAVIORS; each++) {
		if ((behaviors & 1U << each) != 0)
			append(condition, "%s%s", condition->message[0] != '\0' ? ", " : "",
			    runtime_behavior_name(each));
	}
	append(condition, " is denied by default until its deny expression has values");
}

/* What an operator can mend comes before a selector that matches nothing. */
static void
judge_applied(struct condition all[CONDITION_TYPES], size_t index, bool enforce)
{
	const struct runtime_facts *facts = evaluation_facts(index);
	const struct condition *const gates[] = {
		&all[enforce ? ENFORCEMENT_AVAILABLE : OBSERVATION_AVAILABLE],
		&all[enforce ? PODS_MATCHED : EVENT_SOURCES_AVAILABLE], &all[PODS_MATCHED]
	};
	struct condition *applied = &all[APPLIED];

	if (facts == NULL) {
		append(set(applied, IS_FALSE, "CompileFailed"),
		    "it keeps its last values; see novad's log, then reload");
		return;
	}
	if (evaluation_time(index) == 0) {
		append(set(applied, IS_UNKNOWN, "Evaluating"), "it is waiting for http.get");
		return;
	}
	if (facts->closed != 0) {
		describe_closed(set(applied, IS_FALSE, "EvaluationFailed"), facts->closed);
		return;
	}
	set(applied, IS_TRUE, enforce ? "Enforcing" : "Monitoring");
	for (size_t i = 0; i < COUNT(gates) && applied->status != IS_FALSE; i++) {
		if (gates[i]->status == IS_FALSE ||
		    (gates[i]->status == IS_UNKNOWN && applied->status == IS_TRUE))
			*applied = *gates[i];
	}
}

static void
judge(struct condition all[CONDITION_TYPES], const struct survey *survey, size_t index)
{
	const bool enforce = runtime_set_policy(engine.ruleset->runtime, index)->enforce;
	const struct runtime_facts *facts = evaluation_facts(index);
	const struct tally *tally = &survey->tallies[index];

	for (enum condition_type i = 0; i < CONDITION_TYPES; i++)
		all[i].reason = NULL;
	for (size_t i = 0; facts != NULL && i < COUNT(validities); i++)
		judge_values(&all[validities[i].type], &validities[i], index);
	judge_availability(
	    &all[enforce ? ENFORCEMENT_AVAILABLE : OBSERVATION_AVAILABLE], tally, enforce);
	judge_sources(&all[EVENT_SOURCES_AVAILABLE], tally, survey);
	if (tally->pods > 0)
		set(&all[PODS_MATCHED], IS_TRUE, "PodsMatched");
	else
		append(set(&all[PODS_MATCHED], IS_FALSE, "NoMatchingPods"), "%s",
		    facts != NULL && facts->workloads == 0
		        ? "its selectors match no workload"
		        : "no workload that it selects has a pod here");
	judge_applied(all, index, enforce);
}

static void
send_policy(struct link *client, const struct survey *survey, size_t index)
{
	const struct runtime_policy *policy = runtime_set_policy(engine.ruleset->runtime, index);
	struct condition all[CONDITION_TYPES];
	struct message reply;

	judge(all, survey, index);
	message_start(&reply, CONTROL_RUNTIME_POLICY);
	message_put_string(&reply, policy->name);
	message_put_string(&reply, policy->enforce ? "enforce" : "monitor");
	message_put_number(&reply, survey->tallies[index].pods);
	message_put_number(&reply, evaluation_time(index));
	for (enum condition_type i = 0; i < CONDITION_TYPES; i++) {
		if (all[i].reason == NULL)
			continue;
		message_put_string(&reply, condition_name(i));
		message_put_string(&reply, truths[all[i].status]);
		message_put_string(&reply, all[i].reason);
		message_put_string(&reply, all[i].message);
	}
	link_send(client, &reply);
}

static void
send_source(struct link *client, const struct source_health *source, const char *name)
{
	struct message reply;

	message_start(&reply, CONTROL_RUNTIME_SOURCE);
	message_put_string(&reply, name);
	message_put_string(&reply, observer_state_name(source->state));
	message_put_string(&reply, source->state == SOURCE_FAILED ? source->why : "");
	message_put_number(&reply, source->events);
	for (enum drop drop = 0; drop < DROPS; drop++) {
		if (source->drops[drop] == 0)
			continue;
		message_put_string(&reply, observer_drop_name(drop));
		message_put_number(&reply, source->drops[drop]);
	}
	link_send(client, &reply);
}

void
conditions_send_status(struct link *client)
{
	struct survey survey;

	if (engine.ruleset->runtime == NULL)
		return;
	survey_take(&survey);
	for (size_t i = 0; i < survey.count; i++)
		send_policy(client, &survey, i);
	for (enum event_source each = 0; each < SOURCES; each++)
		send_source(client, &survey.sources[each], observer_source_name(each));
	survey_free(&survey);
}

static void
report_policy(struct buffer *text, const struct survey *survey, size_t index, bool with_time)
{
	const struct runtime_policy *policy = runtime_set_policy(engine.ruleset->runtime, index);
	const time_t evaluated = with_time ? (time_t)evaluation_time(index) : 0;
	const bool brief = buffer_length(text) > REPORT_MESSAGES_MAX;
	struct condition all[CONDITION_TYPES];
	char date[32];
	struct tm parts;

	judge(all, survey, index);
	buffer_printf(text, "%s{\"name\":", index > 0 ? "," : "");
	text_append_json(text, slice_of(policy->name));
	buffer_printf(text, ",\"mode\":\"%s\",\"pods\":%zu",
	    policy->enforce ? "enforce" : "monitor", survey->tallies[index].pods);
	if (evaluated != 0 &&
	    strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&evaluated, &parts)) > 0)
		buffer_printf(text, ",\"last_evaluated\":\"%s\"", date);
	buffer_printf(text, ",\"conditions\":[");
	for (enum condition_type i = 0; i < CONDITION_TYPES; i++) {
		if (all[i].reason == NULL)
			continue;
		buffer_printf(text,
		    "%s{\"type\":\"%s\",\"status\":\"%s\",\"reason\":\"%s\",\"message\":",
		    i != APPLIED ? "," : "", condition_name(i), truths[all[i].status],
		    all[i].reason);
		text_append_json(text, slice_of(brief ? "" : all[i].message));
		buffer_printf(text, "}");
	}
	buffer_printf(text, "]}");
}

/* By way of text, whose length is the frame's, and in which a message need not have been UTF-8. */
json_t *
conditions_report(bool with_times)
{
	struct buffer text = { 0 };
	struct survey survey;

	buffer_printf(&text, "{\"policies\":[");
	if (engine.ruleset->runtime != NULL) {
		survey_take(&survey);
		for (size_t i = 0; i < survey.count && buffer_length(&text) < REPORT_MAX; i++)
			report_policy(&text, &survey, i, with_times);
		survey_free(&survey);
	}
	buffer_printf(&text, "]}");
	json_t *report = json_loadb(buffer_slice(&text).data, buffer_length(&text), 0, NULL);

	buffer_free(&text);
	return report;
}

/* Up to the end of the policy's label. */
static void
begin_sample(struct buffer *text, const char *metric, size_t index)
{
	struct buffer label = { 0 };

	metrics_append_label(
	    &label, "policy", slice_of(runtime_set_policy(engine.ruleset->runtime, index)->name));
	buffer_printf(
	    text, "%s{%.*s", metric, (int)buffer_length(&label), buffer_slice(&label).data);
	buffer_free(&label);
}

static void
render_policies(struct buffer *text, const struct survey *survey)
{
	struct condition all[CONDITION_TYPES];

	metrics_render_head(text, "nova_runtime_policy_condition", "gauge",
	    "Whether a runtime policy's condition is True.");
	for (size_t index = 0; index < survey->count; index++) {
		judge(all, survey, index);
		for (enum condition_type i = 0; i < CONDITION_TYPES; i++) {
			if (all[i].reason == NULL)
				continue;
			begin_sample(text, "nova_runtime_policy_condition", index);
			buffer_printf(text, ",type=\"%s\",reason=\"%s\"} %d\n", condition_name(i),
			    all[i].reason, all[i].status == IS_TRUE);
		}
	}
	metrics_render_head(
	    text, "nova_runtime_policy_pods", "gauge", "Pods that a runtime policy selects.");
	for (size_t index = 0; index < survey->count; index++) {
		begin_sample(text, "nova_runtime_policy_pods", index);
		buffer_printf(text, "} %zu\n", survey->tallies[index].pods);
	}
}

void
conditions_render_metrics(struct buffer *text)
{
	static const char *const states[PLAN_STATES] = { "in_force", "pending", "failed" };
	struct survey survey;

	if (engine.ruleset->runtime == NULL)
		return;
	survey_take(&survey);
	render_policies(text, &survey);
	metrics_render_head(text, "nova_runtime_plans", "gauge",
	    "Pods that some kernel is to judge, by the state of their plan.");
	for (size_t i = 0; i < PLAN_STATES; i++)
		buffer_printf(
		    text, "nova_runtime_plans{state=\"%s\"} %zu\n", states[i], survey.plans[i]);
	metrics_render_head(text, "nova_event_source_up", "gauge",
	    "Whether a source of events that is needed works.");
	for (enum event_source each = 0; each < SOURCES; each++) {
		if (survey.sources[each].state != SOURCE_IDLE)
			buffer_printf(text, "nova_event_source_up{source=\"%s\"} %d\n",
			    observer_source_name(each),
			    survey.sources[each].state == SOURCE_AVAILABLE);
	}
	evaluation_render_metrics(text);
	survey_free(&survey);
}
