#include <stdarg.h>
#include <stdio.h>

#include "conf/director/policy/compose.h"
#include "conf/director/policy/confine.h"
#include "conf/director/policy/weigh.h"
#include "conf/gate/gate.h"
#include "conf/policy/object.h"
#include "conf/runtime/loosen.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define REASON_SIZE 2048

const char *const approver_names[APPROVERS] = { "none", "editor", "security", "operator" };

struct loosenings {
	struct ruling *ruling; /* NULL: only note them */
	json_t *known;
	char objects[SIGN_DIGEST_SIZE]; /* a digest of the project's runtime objects */
};

enum approver
approver_of(const char *name)
{
	enum approver approver = APPROVERS - 1;

	while (approver > APPROVER_NONE && strcmp(name, approver_names[approver]) != 0)
		approver--;
	return approver;
}

/* A tenant chose much of the text, and an approver reads it on a terminal. */
static void
make_printable(char *text)
{
	for (size_t left = strlen(text); left > 0;) {
		uint32_t character;
		size_t length = text_decode((struct slice){ text, left }, &character);

		if (length == 0 || character < ' ' || (character >= 0x7f && character < 0xa0)) {
			length = length > 0 ? length : 1;
			memset(text, '?', length);
		}
		text += length;
		left -= length;
	}
}

void
ruling_add(struct ruling *ruling, enum approver approver, const char *format, ...)
{
	char text[SIGN_DIGEST_SIZE + REASON_SIZE] = "", *line = text + SIGN_DIGEST_SIZE;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, REASON_SIZE, format, arguments);
	va_end(arguments);
	make_printable(line);
	if (ruling->reasons == NULL)
		ruling->reasons = document_built(json_array());
	/* What raises the bar is always shown. */
	if (json_array_size(ruling->reasons) < RULING_REASONS_MAX || approver > ruling->approver) {
		json_array_append_new(ruling->reasons, document_built(json_string(line)));
	} else {
		memcpy(text, ruling->digest, SIGN_DIGEST_SIZE);
		sign_digest(
		    (struct slice){ text, SIGN_DIGEST_SIZE + strlen(line) }, ruling->digest);
		ruling->unlisted++;
	}
	if (approver > ruling->approver)
		ruling->approver = approver;
}

json_t *
ruling_finish(struct ruling *ruling)
{
	json_t *reasons = ruling->reasons != NULL ? ruling->reasons : json_array();

	if (ruling->unlisted > 0)
		json_array_append_new(reasons,
		    json_sprintf("and %zu more (%.16s)", ruling->unlisted, ruling->digest));
	json_t *json =
	    json_pack("{ssso}", "approver", approver_names[ruling->approver], "reasons", reasons);

	*ruling = (struct ruling){ 0 };
	return document_built(json);
}

static void
add_widening(struct ruling *ruling, const struct gate_widening *widening, enum approver approver)
{
	struct buffer line = { 0 };
	const char *joint = ": ";

	gate_name_widening(&line, widening);
	if (widening->credential[0] != '\0')
		buffer_printf(&line, ", with the credential %s", widening->credential);
	for (uint32_t hold = 1; hold < HOLD_END; hold <<= 1) {
		if ((widening->holds & hold) == 0)
			continue;
		buffer_printf(
		    &line, "%s%s (%s)", joint, gate_hold_text(hold), gate_hold_name(hold));
		joint = ", ";
	}
	if (widening->note[0] != '\0')
		buffer_printf(&line, "; %s", widening->note);
	if (widening->methods[0] != '\0')
		buffer_printf(&line, "; methods %s%s%s", widening->methods,
		    widening->pattern[0] != '\0' ? " on " : "", widening->pattern);
	if (widening->summary[0] != '\0')
		buffer_printf(&line, "; for example %s", widening->summary);
	ruling_add(ruling, approver, "%s", buffer_slice(&line).data);
	buffer_free(&line);
}

static struct policy *
compile(const struct composition *composition)
{
	struct report unheard = { 0 };
	struct policy *policy;

	compose_policy(composition, &policy, &unheard);
	report_free(&unheard);
	return policy;
}

/* A deny rule may have hidden how far one with addresses reaches, or where a name may lead. */
static enum approver
approver_for(const struct project *project, bool opened, const struct gate_widening *widening)
{
	if ((widening->holds & (HOLD_GUARD | (opened ? HOLD_UNDECIDED : 0))) != 0 ||
	    (opened && (widening->holds & HOLD_DENY) != 0 &&
	        (widening->note[0] != '\0' || reach_is_opened(project, widening->rule))))
		return APPROVER_OPERATOR;
	return APPROVER_SECURITY;
}

/* Returns whether anything is widened. */
static bool
compare(const struct proposal *proposal, struct policy *const policies[MOMENTS], uint64_t effort,
    bool hurry, struct ruling *ruling)
{
	const struct project *after = &proposal->projects[AFTER];
	const bool opened = reach_is_opened(after, NULL);
	json_t *confined = confine_callers(after);
	struct gate_report report;

	gate_compare(policies[BEFORE], policies[AFTER], effort, &report);
	for (size_t i = 0; i < report.count; i++) {
		const struct gate_widening *widening = report.widenings[i];

		ruling->unfinished |= hurry && (widening->holds & HOLD_UNDECIDED) != 0;
		if (widening->holds != 0)
			add_widening(ruling, widening,
			    json_object_get(confined, widening->from) != NULL
			        ? APPROVER_SECURITY
			        : approver_for(after, opened, widening));
	}
	json_decref(confined);
	if (opened && report.held >= GATE_LISTED_MAX)
		ruling_add(ruling, APPROVER_OPERATOR,
		    "there are too many widenings to tell whether one opens an address "
		    "(undecided)");
	const bool widens = report.count > 0;

	gate_report_free(&report);
	return widens;
}

static void
take_loosening(void *context, const struct runtime_loosening *loosening)
{
	const struct loosenings *loosenings = context;
	const char *behavior = runtime_behavior_name(loosening->behavior);
	const char *label, *value;
	struct buffer text = { 0 };
	char key[SIGN_DIGEST_SIZE];

	buffer_printf(&text, "%s: %s", behavior, loosening->note);
	/* Such a note means what it did only for the same objects, and the same selection. */
	if (loosening->vague)
		buffer_printf(&text, "\n%s", loosenings->objects);
	for (size_t i = 0;
	     loosening->vague && (label = policy_label_at(loosening->workload, i, &value)) != NULL;
	     i++)
		buffer_printf(&text, "\n%s=%s", label, value);
	sign_digest(buffer_slice(&text), key);
	buffer_free(&text);
	if (loosenings->ruling == NULL)
		json_object_set_new_nocheck(loosenings->known, key, json_true());
	else if (json_object_get(loosenings->known, key) == NULL)
		ruling_add(loosenings->ruling, APPROVER_OPERATOR,
		    "%s.%s%s -> %s: an operator's runtime policy denies less (runtime); %s",
		    loosening->workload->name, loosening->workload->tenant,
		    loosening->others > 0 ? " and more" : "", behavior, loosening->note);
}

/* Whatever their order. */
static void
digest_objects(const struct project *project, char digest[SIGN_DIGEST_SIZE])
{
	json_t *objects = document_built(json_object()), *kept;
	size_t i;

	json_array_foreach (project->kept, i, kept) {
		const json_int_t kind = json_integer_value(json_array_get(kept, 0));
		char key[2 * HOST_SIZE];

		snprintf(key, sizeof(key), "%d %s", (int)kind,
		    json_string_value(json_array_get(kept, 2)));
		if (kind >= DECLARED_RUNTIME_POLICY)
			json_object_set(objects, key, kept);
	}
	digest_json(objects, "", digest);
	json_decref(objects);
}

/*
 * Policies are merged on the node, so a tenant's allow lifts an operator's "*". A workload may also
 * leave the operator's selector.
 */
static void
weigh_operator_policies(const struct proposal *proposal, struct ruling *ruling)
{
	struct policy *bare[MOMENTS], *whole[MOMENTS];
	struct loosenings loosenings = { .known = document_built(json_object()) };
	int error = 0;

	for (enum moment moment = BEFORE; moment < MOMENTS; moment++) {
		struct composition composition = { .project = &proposal->projects[moment],
			.cluster = proposal->cluster,
			.without_rules = true };

		whole[moment] = compile(&composition);
		composition.without_runtime = true;
		bare[moment] = compile(&composition);
		error |= whole[moment] == NULL || bare[moment] == NULL;
	}
	if (error == 0) {
		digest_objects(&proposal->projects[BEFORE], loosenings.objects);
		error |= runtime_find_loosenings(
		    bare[BEFORE], whole[BEFORE], take_loosening, &loosenings);
		loosenings.ruling = ruling;
		digest_objects(&proposal->projects[AFTER], loosenings.objects);
		error |=
		    runtime_find_loosenings(bare[AFTER], whole[AFTER], take_loosening, &loosenings);
		json_object_clear(loosenings.known);
		error |=
		    runtime_find_loosenings(bare[BEFORE], bare[AFTER], take_loosening, &loosenings);
	}
	if (error != 0)
		ruling_add(ruling, APPROVER_OPERATOR,
		    "the runtime policies cannot be compared with the operator's (undecided)");
	for (enum moment moment = BEFORE; moment < MOMENTS; moment++) {
		policy_free(bare[moment]);
		policy_free(whole[moment]);
	}
	json_decref(loosenings.known);
}

void
weigh(const struct proposal *proposal, uint64_t effort, bool hurry, struct ruling *ruling)
{
	const struct project *projects = proposal->projects;
	const bool tenant = projects[AFTER].namespace[0] != '\0';
	struct policy *policies[MOMENTS];
	bool widens = true;

	if (hurry && tenant && proposal->runtime &&
	    (project_evaluates(&projects[BEFORE]) || project_evaluates(&projects[AFTER]))) {
		ruling->unfinished = true;
		return;
	}
	for (enum moment moment = BEFORE; moment < MOMENTS; moment++) {
		struct composition composition = { .project = &projects[moment],
			.cluster = proposal->runtime ? proposal->cluster : NULL,
			.without_runtime = !proposal->runtime,
			.without_rules = !tenant,
			.imagined = { &projects[AFTER], &projects[BEFORE] } };

		policies[moment] = compile(&composition);
	}
	if (policies[BEFORE] != NULL && policies[AFTER] != NULL)
		widens = compare(proposal, policies, effort, hurry, ruling);
	else
		ruling_add(ruling, APPROVER_OPERATOR,
		    "the policy of %s cannot be compared with the last (undecided)",
		    tenant ? projects[AFTER].namespace : "the cluster");
	policy_free(policies[BEFORE]);
	policy_free(policies[AFTER]);
	if (!tenant)
		return;
	reach_weigh(proposal, widens, ruling);
	if (proposal->runtime && proposal->cluster != NULL &&
	    proposal->cluster->lists[DECLARED_RUNTIME_POLICY].count > 0)
		weigh_operator_policies(proposal, ruling);
}
