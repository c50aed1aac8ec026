/* "novactl policy test": each call goes through both of its checks, as under explain. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "conf/suggest/cases.h"
#include "conf/yaml/field.h"
#include "conf/yaml/word.h"
#include "privsep/file.h"
#include "privsep/slice.h"
#include "privsep/text.h"

enum check {
	CHECK_EGRESS,
	CHECK_INGRESS,
	CHECKS,
};

struct outcome {
	struct answer answers[CHECKS];
	bool taken[CHECKS];
	enum check decisive; /* the first that gave the call's verdict */
};

/* Such a workload is denied everything, which must not pass for an expected denial. */
static bool
is_remote(const struct policy_workload *workload, struct answer *answer)
{
	if (workload == NULL || !workload->remote)
		return false;
	answer_refuse(answer, true, "the rules of %s are in another node's bundle", workload->host);
	return true;
}

/* Of a call from outside, which only the callee checks. */
static void
ask_from_outside(struct question *question, struct answer *answer)
{
	struct buffer why = { 0 };
	const struct policy_workload *target =
	    policy_resolve_workload(question->policy, question->host, &why);

	question->target = question->host;
	if (target == NULL)
		answer_refuse(answer, true, "%s", buffer_slice(&why).data);
	else if (question->protocol != NULL)
		answer_refuse(
		    answer, true, "%s is carried only from workloads", question->protocol);
	else if (question_find_port(target, question->port) == NULL)
		answer_refuse(answer, true, "%s has no port %s", target->name, question->port);
	else if (!is_remote(target, answer))
		question_ingress(question, answer);
	buffer_free(&why);
}

static void
ask(const struct policy_case *item, struct question question, struct outcome *outcome)
{
	struct answer *egress = &outcome->answers[CHECK_EGRESS];
	struct answer *ingress = &outcome->answers[CHECK_INGRESS];

	if (item->workload == NULL) {
		ask_from_outside(&question, ingress);
		outcome->taken[outcome->decisive = CHECK_INGRESS] = true;
		return;
	}
	question_egress(&question, egress);
	outcome->taken[CHECK_EGRESS] = true;
	/* A slip in a name would otherwise pass every test that expects a denial. */
	egress->invalid |= egress->caller == NULL;
	if (!egress->invalid && egress->decision.target == NULL &&
	    policy_is_workload_name(question.host))
		answer_refuse(egress, true, "the policy has no workload \"%s\"", question.host);
	if (is_remote(egress->caller, egress) || egress->decision.verdict == VERDICT_DENY ||
	    egress->decision.target_port == NULL)
		return;
	if (!is_remote(egress->decision.target, ingress))
		question_arrival(question, egress, ingress);
	outcome->taken[CHECK_INGRESS] = true;
	if (ingress->decision.verdict == VERDICT_DENY ||
	    (egress->decision.verdict == VERDICT_ALLOW &&
	        ingress->decision.verdict != VERDICT_ALLOW))
		outcome->decisive = CHECK_INGRESS;
}

static void
decide_case(const struct question *blank, const struct policy_case *item, struct outcome *outcome)
{
	struct question question = *blank;
	struct policy_token token = { 0 };
	const struct policy_key_set *set;
	char authority[2 * HOST_SIZE];

	question.source = item->workload;
	question.method = item->method;
	question.resolved = item->resolved;
	question.address = item->address;
	question.authority = item->authority;
	if (item->certificate != NULL)
		question.names = *item->certificate;
	if (item->claims != NULL) {
		token.claims = item->claims->items;
		token.claim_count = item->claims->count;
		for (size_t i = 0; (set = policy_key_set(blank->policy, i)) != NULL; i++)
			token.key_sets |= (uint64_t)(strcmp(set->issuer, item->issuer) == 0) << i;
		question.token = &token;
	}
	if (question_read_url(item->url, authority, &question))
		ask(item, question, outcome);
	else
		answer_refuse(&outcome->answers[CHECK_EGRESS], true,
		    "\"%.200s\" is not " QUESTION_URL_FORMS, item->url);
}

static bool
has_rule(const struct policy_case *item, const struct outcome *outcome)
{
	bool found = item->rule == NULL;

	for (enum check check = 0; check < CHECKS && !found; check++) {
		const struct decision *decision = &outcome->answers[check].decision;

		found = outcome->taken[check] && decision->verdict == item->verdict &&
		    strcmp(decision->rule, item->rule) == 0;
	}
	return found;
}

static bool
has_credentials(const struct node *names, const struct decision *egress)
{
	uint32_t listed = 0;

	for (size_t i = 0; i < field_count(names); i++) {
		size_t at = 0;

		while (at < egress->grant_count &&
		    strcmp(egress->grants[at]->name, field_item(names, i)->text) != 0)
			at++;
		listed |= 1U << at;
	}
	return names == NULL || listed == (1U << egress->grant_count) - 1;
}

/* Leaves the text empty if the test passed. */
static void
describe_failure(const struct policy_case *item, const struct outcome *outcome, struct buffer *text)
{
	const struct decision *decision = &outcome->answers[outcome->decisive].decision;
	const struct decision *egress = &outcome->answers[CHECK_EGRESS].decision;

	if (decision->verdict != item->verdict || !has_rule(item, outcome)) {
		buffer_printf(text, "expected %s%s%s, but %s gave %s: %s%s%s",
		    policy_verdict_name(item->verdict), item->rule != NULL ? " by rule " : "",
		    item->rule != NULL ? item->rule : "",
		    outcome->decisive == CHECK_EGRESS ? "egress" : "ingress",
		    policy_verdict_name(decision->verdict), decision->reason,
		    decision->rule[0] != '\0' ? " " : "", decision->rule);
	} else if (!has_credentials(item->credentials, egress)) {
		buffer_printf(text, "expected the credentials [");
		for (size_t i = 0; i < field_count(item->credentials); i++)
			buffer_printf(text, "%s%s", i > 0 ? ", " : "",
			    field_item(item->credentials, i)->text);
		buffer_printf(text, "], but got [");
		for (size_t i = 0; i < egress->grant_count; i++)
			buffer_printf(text, "%s%s", i > 0 ? ", " : "", egress->grants[i]->name);
		buffer_printf(text, "]");
	}
}

/* A name with no dot that is no workload's is a host outside, but is more likely a slip. */
static void
warn_of_slip(const struct question *blank, const struct policy_case *item,
    const struct answer *egress, struct report *report)
{
	struct question question = { 0 };
	char authority[2 * HOST_SIZE];
	struct nearest nearest = { .wanted = authority };
	const struct policy_workload *workload;

	if (egress->caller == NULL || egress->decision.target != NULL ||
	    egress->decision.has_rules || !question_read_url(item->url, authority, &question) ||
	    strpbrk(authority, ".:") != NULL)
		return;
	for (size_t i = 0; (workload = policy_workload(blank->policy, i)) != NULL; i++) {
		if (strcmp(workload->tenant, egress->caller->tenant) == 0)
			nearest_offer(&nearest, workload->name);
	}
	report_warning(report, item->place,
	    "tenant %s has no workload \"%s\", so it is taken for a host outside%s",
	    egress->caller->tenant, authority, nearest_advice(&nearest));
}

static void
print_result(const struct policy_case *item, struct slice failure, bool first)
{
	struct buffer call = { 0 }, line = { 0 }, safe = { 0 };

	buffer_printf(&call, "%s%s%s", item->method != NULL ? item->method : "",
	    item->method != NULL ? " " : "", item->url);
	if (command_json) {
		buffer_printf(&safe, "%s\n{\"file\":", first ? "[" : ",");
		text_append_json(&safe, slice_of(item->place.file));
		buffer_printf(&safe, ",\"line\":%u,\"name\":", item->place.line);
		text_append_json(&safe, slice_of(item->name != NULL ? item->name : ""));
		buffer_printf(&safe, ",\"call\":");
		text_append_json(&safe, buffer_slice(&call));
		buffer_printf(
		    &safe, ",\"passed\":%s,\"failure\":", failure.length == 0 ? "true" : "false");
		text_append_json(&safe, failure);
		buffer_printf(&safe, "}");
	} else if (failure.length > 0) {
		buffer_printf(&line, "%s:%u:%u: %s%s%s calls %s: %s", item->place.file,
		    item->place.line, item->place.column, item->name != NULL ? item->name : "",
		    item->name != NULL ? ": " : "",
		    item->workload != NULL ? item->workload : "an outsider",
		    buffer_slice(&call).data, failure.data);
		command_append_printable(&safe, buffer_slice(&line));
		buffer_printf(&safe, "\n");
	}
	fwrite(buffer_slice(&safe).data, 1, buffer_length(&safe), stdout);
	buffer_free(&call);
	buffer_free(&line);
	buffer_free(&safe);
}

/* Returns whether it passed. */
static bool
run_case(
    const struct question *blank, const struct policy_case *item, bool first, struct report *report)
{
	struct outcome outcome = { 0 };
	struct buffer failure = { 0 };

	decide_case(blank, item, &outcome);
	const struct answer *answer = &outcome.answers[outcome.decisive];

	/* An answer has text of its own only if the policy could not be asked. */
	if (answer->invalid || buffer_length(&answer->text) > 0) {
		buffer_printf(&failure, "%s", answer->decision.reason);
	} else {
		describe_failure(item, &outcome, &failure);
		warn_of_slip(blank, item, &outcome.answers[CHECK_EGRESS], report);
	}
	const bool passed = buffer_length(&failure) == 0 && !failure.failed;

	print_result(item, buffer_slice(&failure), first);
	buffer_free(&failure);
	for (enum check check = 0; check < CHECKS; check++)
		answer_free(&outcome.answers[check]);
	return passed;
}

static void
read_file(struct policy_cases *cases, const char *path, struct report *report)
{
	const bool piped = strcmp(path, "-") == 0;
	const struct place place = { .file = piped ? "stdin" : path };
	const int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct buffer text = { 0 };
	const int error = fd < 0 ? -errno : file_read(fd, CASES_FILE_MAX, &text);

	if (error == -EFBIG)
		report_error(report, place, "larger than %zu MiB", CASES_FILE_MAX >> 20);
	else if (error != 0)
		report_error(report, place, "cannot read it: %s", strerror(-error));
	else
		cases_read(cases, place.file, buffer_slice(&text), report);
	if (fd >= 0 && !piped)
		close(fd);
	buffer_free(&text);
}

int
test_from_files(const struct question *blank, char *const *paths, size_t count)
{
	struct policy_cases cases = { 0 };
	struct report report = { 0 };
	size_t failed = 0;

	for (size_t i = 0; i < count; i++)
		read_file(&cases, paths[i], &report);
	const bool valid = report.errors == 0;

	for (size_t i = 0; valid && i < cases.count; i++)
		failed += !run_case(blank, &cases.items[i], i == 0, &report);
	report_sort(&report);
	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	if (valid && command_json)
		puts("\n]");
	else if (valid)
		printf("%s: %zu passed, %zu failed\n", failed == 0 ? "ok" : "FAILED",
		    cases.count - failed, failed);
	cases_free(&cases);
	report_free(&report);
	return valid && failed == 0 ? 0 : 1;
}
