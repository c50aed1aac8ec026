/* One policy's values, from its literals and what its expressions give; and the faults in them. */
#include <stdio.h>

#include "conf/runtime/program.h"
#include "conf/runtime/value.h"
#include "privsep/log.h"

#define EXCERPT_MAX 100

/* A policy's results in the making. */
struct tally {
	const struct policy *policy;
	struct unit *unit;
	struct runtime_fault *faults;
	struct runtime_value *values[BEHAVIORS][2];
	struct hash resolved[2];      /* the names that each side has looked up */
	const struct spec_rule *rule; /* in hand */
};

static struct runtime_list *
list_of(struct runtime_policy *policy, enum behavior behavior, bool deny)
{
	return deny ? &policy->deny[behavior] : &policy->allow[behavior];
}

static void
append_printable(struct buffer *line, struct slice text)
{
	for (size_t i = 0; i < text.length; i++) {
		const uint8_t byte = (uint8_t)text.data[i];

		buffer_printf(line, byte < ' ' || byte > '~' ? "\\x%02x" : "%c", byte);
	}
}

static void
add_fault(struct tally *tally, enum runtime_fault_kind kind, const struct cursor *field,
    struct slice value, const char *why)
{
	struct runtime_facts *facts = &tally->unit->facts;
	struct buffer line = { 0 };

	facts->totals[tally->rule->behavior][kind]++;
	if (facts->fault_count >= RUNTIME_FAULTS_MAX)
		return;
	if (value.length > 0) {
		const bool cut = value.length > EXCERPT_MAX;

		buffer_printf(&line, "\"");
		append_printable(
		    &line, (struct slice){ value.data, cut ? EXCERPT_MAX : value.length });
		buffer_printf(&line, "%s\" ", cut ? "..." : "");
	}
	append_printable(&line, slice_of(why));
	const struct runtime_fault fault = { kind, tally->rule->behavior, field->path,
		arena_text(&tally->unit->results, buffer_slice(&line)), field->node->place };

	ARENA_APPEND(&tally->unit->results, tally->faults, facts->fault_count, fault);
	facts->faults = tally->faults;
	buffer_free(&line);
}

static void
add_value(void *context, const struct runtime_value *value)
{
	struct tally *tally = context;
	const struct spec_rule *rule = tally->rule;
	struct arena *arena = &tally->unit->results;
	struct runtime_list *list = list_of(&tally->unit->policy, rule->behavior, rule->deny);
	struct runtime_value kept = *value;

	kept.text = value->text[0] != '\0' ? arena_text(arena, slice_of(value->text)) : "";
	ARENA_APPEND(arena, tally->values[rule->behavior][rule->deny], list->count, kept);
}

static void
add_text(struct tally *tally, const struct cursor *field, struct slice text)
{
	const struct spec_rule *rule = tally->rule;
	char room[RUNTIME_VALUE_SIZE];
	struct runtime_value value;

	if (runtime_is_all(text)) {
		list_of(&tally->unit->policy, rule->behavior, rule->deny)->all = true;
		return;
	}
	const char *why = runtime_value_parse(rule->behavior, text, &value, room);

	if (why != NULL) {
		add_fault(tally, RUNTIME_REJECTED, field, text, why);
		return;
	}
	add_value(tally, &value);
	if (rule->behavior != BEHAVIOR_NETWORK || value.match != MATCH_NAME)
		return;
	/* A feed that repeats a large Service's name must not multiply its backends. */
	struct hash *resolved = &tally->resolved[rule->deny];

	if (hash_get(resolved, value.text, strlen(value.text)) != NULL)
		return;
	arena_index(resolved, value.text, strlen(value.text), tally);
	if (!resource_resolve(tally->policy, tally->unit->object, value.text, add_value, tally))
		add_fault(tally, RUNTIME_UNRESOLVED, field, text,
		    "leads to no Service or workload in the policy, so only its name is matched");
}

static void
add_rule(struct tally *tally, const struct computed *computed)
{
	const struct spec_rule *rule = tally->rule;
	struct unit *unit = tally->unit;

	for (size_t i = 0; i < field_count(rule->values.node); i++) {
		struct cursor field = rule->values;

		field.node = field_item(field.node, i);
		add_text(tally, &field, slice_of(field.node->text));
	}
	for (struct slice rest = buffer_slice(&computed->texts); rest.length > 0;) {
		const struct slice text = { rest.data, strnlen(rest.data, rest.length) };

		add_text(tally, &rule->expression, text);
		rest = slice_after(rest, text.length + (text.length < rest.length));
	}
	if (computed->program != NULL && !computed->known && rule->deny && unit->spec.enforce) {
		unit->policy.deny[rule->behavior].unknown = true;
		unit->facts.closed |= 1U << rule->behavior;
	}
}

void
unit_settle(const struct runtime_program *program, struct unit *unit)
{
	struct tally tally = { .policy = program->policy, .unit = unit };
	struct runtime_facts *facts = &unit->facts;

	arena_free(&unit->results);
	unit->results = (struct arena){ 0 };
	unit->policy =
	    (struct runtime_policy){ .enforce = facts->enforce, .behaviors = facts->behaviors };
	facts->closed = 0;
	facts->faults = NULL;
	facts->fault_count = 0;
	memset(facts->totals, 0, sizeof(facts->totals));
	/* Failures come first, so that a feed full of bad values does not crowd them out. */
	for (size_t i = 0; i < unit->spec.rule_count; i++) {
		tally.rule = &unit->spec.rules[i];
		if (unit->computed[i].failure[0] != '\0')
			add_fault(&tally, RUNTIME_FAILED, &tally.rule->expression, SLICE(""),
			    unit->computed[i].failure);
	}
	for (size_t i = 0; i < unit->spec.rule_count; i++) {
		tally.rule = &unit->spec.rules[i];
		add_rule(&tally, &unit->computed[i]);
	}
	for (enum behavior behavior = 0; behavior < BEHAVIORS; behavior++) {
		for (size_t deny = 0; deny < 2; deny++) {
			struct runtime_list *list = list_of(&unit->policy, behavior, deny);

			list->count = values_sort(tally.values[behavior][deny], list->count);
			list->values = tally.values[behavior][deny];
		}
	}
	hash_free(&tally.resolved[0], NULL);
	hash_free(&tally.resolved[1], NULL);
}

/* Returns whether its values have changed. */
static bool
compute(struct evaluation *evaluation, const struct spec_rule *rule, struct computed *computed)
{
	const bool known = computed->known;
	struct buffer texts = { 0 };

	computed->failure[0] = '\0';
	computed->fresh = expression_run(evaluation, computed->program, &texts, computed->failure);
	if (texts.failed)
		log_fatal("out of memory");
	if (evaluation->waiting)
		computed->failure[0] = '\0';
	if (!computed->fresh) {
		buffer_free(&texts);
		/* A server may come back. An allow that the policy has broken allows nothing. */
		if (rule->deny || evaluation->fetched)
			return false;
	}
	const bool same = slice_equal(buffer_slice(&texts), buffer_slice(&computed->texts));

	buffer_free(&computed->texts);
	computed->texts = texts;
	computed->known = computed->fresh;
	return !same || computed->known != known;
}

bool
runtime_evaluate(
    struct runtime_program *program, size_t index, const struct runtime_fetcher *fetcher)
{
	struct evaluation evaluation = { .program = program, .fetcher = fetcher, .index = index };
	struct unit *unit = &program->units[index];
	bool changed = false, faults_changed = false;

	unit->facts.waiting = false;
	for (size_t i = 0; i < unit->spec.rule_count; i++) {
		struct computed *computed = &unit->computed[i];
		char failure[CEL_MESSAGE_SIZE];

		if (computed->program == NULL)
			continue;
		memcpy(failure, computed->failure, sizeof(failure));
		changed |= compute(&evaluation, &unit->spec.rules[i], computed);
		faults_changed |= strcmp(failure, computed->failure) != 0;
		unit->facts.waiting |= evaluation.waiting;
	}
	arena_free(&evaluation.arena);
	if (changed || faults_changed)
		unit_settle(program, unit);
	return changed;
}

bool
runtime_evaluate_all(struct runtime_program *program, const struct runtime_fetcher *fetcher)
{
	bool changed = false;

	for (size_t i = 0; program != NULL && i < program->count; i++)
		changed |= runtime_evaluate(program, i, fetcher);
	return changed;
}
