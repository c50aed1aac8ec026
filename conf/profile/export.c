/*
 * A runtime's rules have no order, and one comparison for each argument. So what a rule allows is
 * written with the guards and the deny rules already taken out, as masked comparisons if need be.
 */
#include <inttypes.h>
#include <sys/syscall.h>

#include "conf/profile/oci.h"
#include "conf/profile/rule.h"
#include "conf/profile/search.h"
#include "privsep/slice.h"
#include "privsep/text.h"

struct exporter {
	const struct profile *profile;
	struct buffer *text;
	struct report *report;
	struct place file;
	struct syscall_rule guards[SYSCALL_TABLE_MAX];
	struct profile_rules guard_list;
	struct arena arena;
	struct profile_rules whole;      /* those with no condition, which share entries */
	const struct syscall_rule *rule; /* whose blocks are being written */
	const char *notify;              /* the action for that tier */
	size_t entries, conditions;
	uint64_t steps;
};

static const char *
action_of(const struct exporter *exporter, const struct syscall_rule *rule)
{
	if (rule->tier == SYSCALL_NOTIFY)
		return exporter->notify;
	return rule->tier == SYSCALL_ALLOW ? "SCMP_ACT_ALLOW" : "SCMP_ACT_ERRNO";
}

static uint32_t
error_of(uint32_t error)
{
	return error != 0 ? error : EPERM;
}

static void
start_entry(struct exporter *exporter, const struct syscall_rule *rule)
{
	buffer_printf(exporter->text, "%s\n    {\n      \"action\": \"%s\",\n",
	    exporter->entries++ > 0 ? "," : "", action_of(exporter, rule));
	if (rule->tier != SYSCALL_ALLOW && rule->tier != SYSCALL_NOTIFY)
		buffer_printf(exporter->text, "      \"errnoRet\": %u,\n", error_of(rule->error));
	buffer_printf(exporter->text, "      \"names\": [");
}

static void
write_conditional(struct exporter *exporter, const struct syscall_rule *rule)
{
	static const char *const operators[] = { OCI_OPERATORS };
	struct buffer *text = exporter->text;
	char name[RULE_NAME_SIZE];

	exporter->conditions += rule->condition_count;
	start_entry(exporter, rule);
	buffer_printf(text, "\"%s\"],\n      \"args\": [", rule_call_name(rule->number, name));
	for (uint32_t i = 0; i < rule->condition_count; i++) {
		const struct syscall_condition *condition = &rule->conditions[i];
		const bool masked = condition->mask != UINT64_MAX;

		buffer_printf(text,
		    "%s\n        { \"index\": %u, \"op\": \"%s\", \"value\": %" PRIu64,
		    i > 0 ? "," : "", condition->argument,
		    masked ? OCI_MASKED : operators[condition->comparison],
		    masked ? condition->mask : condition->value);
		if (masked)
			buffer_printf(text, ", \"valueTwo\": %" PRIu64, condition->value);
		buffer_printf(text, " }");
	}
	buffer_printf(text, "\n      ]\n    }");
}

static void
write_rule(struct exporter *exporter, const struct syscall_rule *rule)
{
	if (rule->condition_count > 0)
		write_conditional(exporter, rule);
	else
		ARENA_APPEND(&exporter->arena, exporter->whole.items, exporter->whole.count, *rule);
}

static bool
write_block(const struct search_block *block, void *context)
{
	struct exporter *exporter = context;
	struct syscall_rule rule = *exporter->rule;

	rule.condition_count = 0;
	for (uint32_t i = 0; i < SYSCALL_ARGUMENTS; i++) {
		if (block->known[i] != 0)
			rule.conditions[rule.condition_count++] = (struct syscall_condition){ i,
				SYSCALL_EQ, block->known[i], block->values[i] };
	}
	write_rule(exporter, &rule);
	return exporter->conditions <= OCI_CONDITIONS_MAX;
}

/*
 * Can it be written as it stands? Where a call has several rules, libseccomp 2.5 merges any
 * comparisons but equality wrongly, and lets through what none of them allows.
 */
static bool
is_plain(const struct profile *profile, const struct syscall_rule *rule)
{
	size_t count = 0;

	for (enum profile_list list = PROFILE_DENY; list <= PROFILE_NOTIFY; list++)
		count += profile_count_rules(profile, list, rule->number, false);
	for (uint32_t i = 0; i < rule->condition_count; i++) {
		const struct syscall_condition *condition = &rule->conditions[i];

		if (condition->comparison != SYSCALL_EQ &&
		    (condition->mask != UINT64_MAX || count > 1))
			return false;
		if (i > 0 && condition->argument == rule->conditions[i - 1].argument)
			return false;
	}
	return true;
}

static bool
meets(
    struct exporter *exporter, const struct syscall_rule *rule, const struct profile_rules *others)
{
	for (size_t i = 0; i < others->count; i++) {
		const struct search search = {
			.inside = rule, .also = &others->items[i], .steps = &exporter->steps
		};

		if (search_run(&search, NULL) != 0)
			return true;
	}
	return false;
}

/* Writes what the rule matches, and the guards and these lists, which come before it, do not. */
static void
write_remainder(struct exporter *exporter, const struct syscall_rule *rule,
    struct profile_rules denials, struct profile_rules allowed)
{
	const bool sockets = rule->number == SYS_socket || rule->number == SYS_socketpair;
	/* No program sets the upper half of a family or a protocol, so no entry allows it. */
	const struct syscall_rule whole = { .number = rule->number,
		.condition_count = sockets ? 2 : 0,
		.conditions = { { 0, SYSCALL_EQ, ~(uint64_t)UINT32_MAX, 0 },
		    { 2, SYSCALL_EQ, ~(uint64_t)UINT32_MAX, 0 } } };
	/* The guard on prlimit64 is for the shim. In a container, process 1 is the app. */
	const bool guarded = rule->tier != SYSCALL_DENY && rule->number != SYS_prlimit64;
	const struct profile_rules guards =
	    guarded ? exporter->guard_list : (struct profile_rules){ 0 };
	const struct search search = { .inside = &whole,
		.also = rule,
		.outside = { guards, denials, allowed },
		.steps = &exporter->steps,
		.each = write_block,
		.context = exporter };
	char name[RULE_NAME_SIZE];

	if (rule->number < 0 || syscall_is_barred(rule->number) || exporter->report->errors > 0)
		return;
	exporter->rule = rule;
	const bool plain = is_plain(exporter->profile, rule) && !meets(exporter, rule, &guards) &&
	    !meets(exporter, rule, &denials) && !meets(exporter, rule, &allowed);

	if (plain)
		write_rule(exporter, rule);
	if ((!plain && search_run(&search, NULL) != 0) || exporter->conditions > OCI_CONDITIONS_MAX)
		report_error(exporter->report, exporter->file,
		    "with the rules for %s it takes over %d comparisons, or too long to work out; "
		    "use ==, or a mask that keeps fewer bits",
		    rule_call_name(rule->number, name), OCI_CONDITIONS_MAX);
}

/* A denial needs an entry only to give an errno of its own. */
static void
write_denials(struct exporter *exporter)
{
	const struct profile_rules *rules = &exporter->profile->lists[PROFILE_DENY];
	const uint32_t usual = error_of(exporter->profile->error);

	for (size_t i = 0; i < exporter->guard_list.count; i++) {
		if (exporter->guards[i].condition_count == 0 &&
		    error_of(exporter->guards[i].error) != usual)
			write_rule(exporter, &exporter->guards[i]);
	}
	for (size_t i = 0; i < rules->count; i++) {
		if (error_of(rules->items[i].error) != usual)
			write_remainder(exporter, &rules->items[i],
			    (struct profile_rules){ rules->items, i }, (struct profile_rules){ 0 });
	}
}

static void
write_permissions(struct exporter *exporter)
{
	static const struct syscall_rule execs[] = { { .number = SYS_execve,
		                                         .tier = SYSCALL_NOTIFY },
		{ .number = SYS_execveat, .tier = SYSCALL_NOTIFY } };
	const struct profile_rules *lists = exporter->profile->lists;

	for (size_t i = 0; i < lists[PROFILE_ALLOW].count; i++)
		write_remainder(exporter, &lists[PROFILE_ALLOW].items[i], lists[PROFILE_DENY],
		    (struct profile_rules){ 0 });
	for (size_t i = 0; i < lists[PROFILE_NOTIFY].count; i++)
		write_remainder(exporter, &lists[PROFILE_NOTIFY].items[i], lists[PROFILE_DENY],
		    lists[PROFILE_ALLOW]);
	for (size_t i = 0; i < COUNT(execs) && exporter->profile->program_count > 0; i++)
		write_remainder(exporter, &execs[i], lists[PROFILE_DENY], lists[PROFILE_ALLOW]);
}

/* One entry for each action and errno. */
static void
write_whole(struct exporter *exporter)
{
	const size_t count = exporter->whole.count;
	const struct syscall_rule **rules =
	    profile_sort_by_name(&exporter->whole, &exporter->arena);
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < count; i++) {
		const struct syscall_rule *first = rules[i];

		if (first == NULL)
			continue;
		start_entry(exporter, first);
		for (size_t j = i; j < count; j++) {
			if (rules[j] == NULL ||
			    error_of(rules[j]->error) != error_of(first->error) ||
			    strcmp(action_of(exporter, rules[j]), action_of(exporter, first)) != 0)
				continue;
			buffer_printf(exporter->text, "%s\n        \"%s\"", j > i ? "," : "",
			    rule_call_name(rules[j]->number, name));
			rules[j] = NULL;
		}
		buffer_printf(exporter->text, "\n      ]\n    }");
	}
}

static void
report_losses(const struct exporter *exporter, bool listens)
{
	const struct profile *profile = exporter->profile;

	if (profile->program_count > 0)
		report_warning(exporter->report, exporter->file,
		    "the programs are not exported: %s",
		    listens ? "the listener must check them" : "any program may run");
	else if (profile_checks_programs(profile))
		report_warning(exporter->report, exporter->file,
		    "it allows no program, so a container will not start under it");
	if (profile->limited != 0)
		report_warning(exporter->report, exporter->file,
		    "the paths are not exported: seccomp cannot limit them");
}

int
oci_export(const struct profile *profile, const char *file, const char *listener,
    struct buffer *text, struct report *report)
{
	struct exporter exporter = { .profile = profile,
		.text = text,
		.report = report,
		.file.file = file,
		.notify = listener != NULL ? "SCMP_ACT_NOTIFY" : "SCMP_ACT_ALLOW" };

	exporter.guard_list =
	    (struct profile_rules){ exporter.guards, syscall_guards(false, exporter.guards) };
	buffer_printf(text,
	    "{\n  \"defaultAction\": \"SCMP_ACT_ERRNO\",\n  \"defaultErrnoRet\": %u,\n"
	    "  \"architectures\": [\"%s\"],\n",
	    error_of(profile->error), oci_machine()->architecture);
	if (listener != NULL) {
		buffer_printf(text, "  \"listenerPath\": ");
		text_append_json(text, slice_of(listener));
		buffer_printf(text, ",\n");
	}
	buffer_printf(text, "  \"syscalls\": [");
	write_permissions(&exporter);
	write_denials(&exporter);
	write_whole(&exporter);
	buffer_printf(text, "\n  ]\n}\n");
	report_losses(&exporter, listener != NULL);
	arena_free(&exporter.arena);
	return report->errors > 0 ? -EINVAL : text->failed ? -ENOMEM : 0;
}
