/* "novactl policy diff": the change gate's report, for people and for programs. */
#include <stdio.h>

#include "conf/gate/gate.h"
#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define EXIT_HELD 3

static void
emit(struct buffer *text)
{
	fwrite(buffer_slice(text).data, 1, buffer_length(text), stdout);
	buffer_free(text);
}

/* Empties the line. Its text is the policy's, and so is made safe for a terminal. */
static void
print_line(const char *label, struct buffer *line)
{
	struct buffer safe = { 0 };

	buffer_printf(&safe, "%s", label);
	command_append_printable(&safe, buffer_slice(line));
	buffer_append(&safe, "\n", 1);
	emit(&safe);
	buffer_free(line);
}

static void
print_text(const char *label, const char *text)
{
	struct buffer line = { 0 };

	buffer_append_slice(&line, slice_of(text));
	if (text[0] != '\0')
		print_line(label, &line);
}

static void
print_outcome(const char *label, const struct gate_outcome *outcome, const char *credential)
{
	struct buffer line = { 0 };

	buffer_printf(&line, "%s: %s", policy_verdict_name(outcome->verdict), outcome->reason);
	if (outcome->rule[0] != '\0')
		buffer_printf(&line, " (%s)", outcome->rule);
	if (credential[0] != '\0' && outcome->verdict != VERDICT_DENY)
		buffer_printf(&line, ", %s the credential %s",
		    outcome->granted ? "with" : "without", credential);
	print_line(label, &line);
}

static void
print_widening(const struct gate_widening *widening)
{
	struct buffer line = { 0 };

	gate_name_widening(&line, widening);
	if (widening->credential[0] != '\0' && widening->example[0] == '\0')
		buffer_printf(&line, ", for the credential %s", widening->credential);
	print_line(widening->holds != 0 ? "held: " : "passes: ", &line);
	for (uint32_t hold = 1; hold < HOLD_END; hold <<= 1) {
		if (widening->holds & hold)
			print_text("  because  ", gate_hold_text(hold));
	}
	print_text("  note     ", widening->note);
	print_text("  pattern  ", widening->pattern);
	print_text("  methods  ", widening->methods);
	if (widening->example[0] != '\0') {
		print_text("  example  ", widening->summary);
		print_outcome("  before   ", &widening->before, widening->credential);
		print_outcome("  now      ", &widening->after, widening->credential);
	}
	putchar('\n');
}

static void
print_report(const struct gate_report *report)
{
	for (int held = 1; held >= 0; held--) {
		for (size_t i = 0; i < report->count; i++) {
			if ((report->widenings[i]->holds != 0) == held)
				print_widening(report->widenings[i]);
		}
	}
	if (report->truncated)
		printf("there are more widenings than these\n");
	if (report->held > 0)
		printf("held for approval: %zu of %zu widening%s\n", report->held, report->count,
		    report->count == 1 ? "" : "s");
	else if (report->count > 0)
		printf("may publish: %zu widening%s, with no reason to hold\n", report->count,
		    report->count == 1 ? "" : "s");
	else
		printf("may publish: nothing is widened\n");
}

static void
put_text(struct buffer *json, const char *key, const char *text)
{
	if (text[0] == '\0')
		return;
	buffer_printf(json, ",\"%s\":", key);
	text_append_json(json, slice_of(text));
}

static void
put_outcome(
    struct buffer *json, const char *key, const struct gate_outcome *outcome, bool credential)
{
	buffer_printf(
	    json, ",\"%s\":{\"verdict\":\"%s\"", key, policy_verdict_name(outcome->verdict));
	put_text(json, "rule", outcome->rule);
	put_text(json, "reason", outcome->reason);
	if (credential)
		buffer_printf(json, ",\"granted\":%s", outcome->granted ? "true" : "false");
	buffer_printf(json, "}");
}

static void
put_widening(struct buffer *json, const struct gate_widening *widening)
{
	buffer_printf(json, "{\"held\":%s,\"reasons\":[", widening->holds != 0 ? "true" : "false");
	for (uint32_t hold = 1; hold < HOLD_END; hold <<= 1) {
		if (widening->holds & hold)
			buffer_printf(json, "%s\"%s\"", widening->holds & (hold - 1) ? "," : "",
			    gate_hold_name(hold));
	}
	buffer_printf(json, "]");
	put_text(json, "from", widening->from);
	put_text(json, "to", widening->to);
	put_text(json, "rule", widening->rule);
	put_text(json, "pattern", widening->pattern);
	put_text(json, "methods", widening->methods);
	put_text(json, "credential", widening->credential);
	put_text(json, "note", widening->note);
	if (widening->example[0] != '\0') {
		buffer_printf(json, ",\"example\":%s", widening->example);
		put_outcome(json, "before", &widening->before, widening->credential[0] != '\0');
		put_outcome(json, "after", &widening->after, widening->credential[0] != '\0');
	}
	buffer_printf(json, "}");
}

static void
print_json(const struct gate_report *report)
{
	printf("{\"held\":%s,\"truncated\":%s,\"widenings\":[", report->held > 0 ? "true" : "false",
	    report->truncated ? "true" : "false");
	for (size_t i = 0; i < report->count; i++) {
		struct buffer json = { 0 };

		buffer_printf(&json, "%s", i > 0 ? ",\n" : "\n");
		put_widening(&json, report->widenings[i]);
		emit(&json);
	}
	printf("%s]}\n", report->count > 0 ? "\n" : "");
}

static int
diff_policies(char *old_path, char *new_path)
{
	struct policy *old = NULL, *new = NULL;
	struct gate_report report;
	int status = 1;

	if (strcmp(old_path, "-") == 0 && strcmp(new_path, "-") == 0) {
		log_info("only one of the policies can be standard input");
		return EXIT_USAGE;
	}
	/* Both are read, so that the faults of both are shown. */
	const int error = policy_load_paths(&old_path, 1, &old);

	if (policy_load_paths(&new_path, 1, &new) == 0 && error == 0) {
		gate_compare(old, new, GATE_EFFORT, &report);
		(command_json ? print_json : print_report)(&report);
		status = report.held > 0 ? EXIT_HELD : 0;
		gate_report_free(&report);
	}
	policy_free(old);
	policy_free(new);
	return status;
}

int
command_policy_diff(int argc, char **argv)
{
	if (command_option(argc, argv, "", NULL) != -1 || argc - optind != 2)
		return command_misused();
	return diff_policies(argv[optind], argv[optind + 1]);
}
