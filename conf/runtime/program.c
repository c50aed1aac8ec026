/* Making a program from a policy's objects, and a set from a program. */
#include <inttypes.h>
#include <stdio.h>

#include "conf/policy/model.h"
#include "conf/runtime/program.h"
#include "privsep/log.h"

#define FINGERPRINT_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a, which is stable. It tells an operator's edits apart, and resists no attacker. */
static uint64_t
fingerprint_add(uint64_t fingerprint, const char *text)
{
	do
		fingerprint = (fingerprint ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
	while (*text++ != '\0');
	return fingerprint;
}

/* What a rule's last values are remembered by. It lives in the arena. */
static struct slice
memory_key(struct arena *arena, const struct unit *unit, size_t rule)
{
	char key[HOST_SIZE + 32];

	snprintf(key, sizeof(key), "%s/%016" PRIx64, unit->object->name,
	    unit->computed[rule].fingerprint);
	return slice_of(arena_text(arena, slice_of(key)));
}

static void
take_fingerprints(struct unit *unit)
{
	const struct spec *spec = &unit->spec;
	uint64_t shared = FINGERPRINT_START;

	for (size_t i = 0; i < spec->variable_count; i++)
		shared = fingerprint_add(fingerprint_add(shared, spec->variables[i].name),
		    spec->variables[i].expression.node->text);
	for (size_t i = 0; i < spec->rule_count; i++) {
		const struct spec_rule *rule = &spec->rules[i];
		const uint64_t side =
		    fingerprint_add(fingerprint_add(shared, rule->deny ? "deny" : "allow"),
		        runtime_behavior_name(rule->behavior));

		if (rule->expression.node != NULL)
			unit->computed[i].fingerprint =
			    fingerprint_add(side, rule->expression.node->text);
	}
}

static void
read_unit(struct runtime_program *program, const struct cursor *root, struct unit *unit)
{
	const struct spec *spec = &unit->spec;

	unit->object = root->object;
	spec_read(root, &unit->spec);
	unit->facts = (struct runtime_facts){ .name = root->object->name,
		.enforce = spec->enforce,
		.interval_ms = spec->interval_ms };
	for (size_t i = 0; i < spec->rule_count; i++)
		unit->facts.behaviors |= 1U << spec->rules[i].behavior;
	unit->computed = arena_array(&program->arena, spec->rule_count, sizeof(*unit->computed));
	take_fingerprints(unit);
	expressions_compile(program, unit);
}

/* Few of these matter, but a "spec" or a "labels" lost among them would enforce nothing. */
static void
check_metadata(const struct cursor *root)
{
	const struct cursor metadata = cursor_field(root, "metadata");

	cursor_map(&metadata,
	    WORDS("name", "namespace", "labels", "annotations", "creationTimestamp",
	        "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers", "generateName",
	        "generation", "managedFields", "ownerReferences", "resourceVersion", "selfLink",
	        "uid"));
}

/* It looks at nothing of the policy but its objects. */
static struct runtime_program *
read_program(const struct policy *policy, struct report *report)
{
	struct arena arena = { 0 };
	struct runtime_program *program = arena_array(&arena, 1, sizeof(*program));
	const struct policy_object *object;
	size_t count = 0;

	while (count < policy->object_count && policy->objects[count].kind == OBJECT_RUNTIME_POLICY)
		count++;
	program->units = arena_array(&arena, count, sizeof(*program->units));
	program->policy = policy;
	program->arena = arena;
	for (size_t i = 0; (object = policy_object(policy, i)) != NULL; i++) {
		const struct cursor root = cursor_start(&program->arena, object, report);

		check_metadata(&root);
		if (i >= count)
			resource_check(&root);
		else if (i < RUNTIME_POLICIES_MAX)
			read_unit(program, &root, &program->units[program->count++]);
		else if (i == RUNTIME_POLICIES_MAX)
			field_error(&root.scope, root.node, "more than %d runtime policies",
			    RUNTIME_POLICIES_MAX);
	}
	return program;
}

static void
select_workloads(struct runtime_program *program, struct unit *unit)
{
	const struct policy *policy = program->policy;
	const struct policy_workload *workload;

	unit->selected = arena_array(&program->arena, bitmap_size(policy->workload_count), 1);
	for (size_t i = 0; (workload = policy_workload(policy, i)) != NULL; i++) {
		if (workload->remote || !selector_selects(policy, unit->object, workload))
			continue;
		bitmap_add(unit->selected, i);
		unit->facts.workloads++;
	}
}

static void
recall(struct runtime_program *program, struct unit *unit, const struct hash *memories)
{
	for (size_t i = 0; i < unit->spec.rule_count; i++) {
		struct computed *computed = &unit->computed[i];

		if (computed->program == NULL)
			continue;
		const struct slice key = memory_key(&program->arena, unit, i);
		const struct slice *texts = hash_get(memories, key.data, key.length);

		computed->known = texts != NULL;
		if (computed->known && buffer_append_slice(&computed->texts, *texts) != 0)
			log_fatal("out of memory");
	}
}

void
runtime_review(const struct policy *policy, struct report *report)
{
	runtime_program_free(read_program(policy, report));
}

int
runtime_compile(const struct policy *policy, const struct runtime_set *earlier,
    struct runtime_program **program, struct report *report)
{
	const uint32_t before = report->errors;
	struct runtime_program *made = read_program(policy, report);
	struct hash memories = { 0 };

	*program = NULL;
	if (report->errors > before)
		report_sort(report);
	if (report->errors > before || made->count == 0) {
		runtime_program_free(made);
		return report->errors > before ? -EINVAL : 0;
	}
	for (size_t i = 0; earlier != NULL && i < earlier->memory_count; i++) {
		const struct memory *memory = &earlier->memories[i];

		arena_index(&memories, memory->key.data, memory->key.length, &memory->texts);
	}
	for (size_t i = 0; i < made->count; i++) {
		select_workloads(made, &made->units[i]);
		recall(made, &made->units[i], &memories);
		unit_settle(made, &made->units[i]);
	}
	hash_free(&memories, NULL);
	*program = made;
	return 0;
}

void
runtime_program_free(struct runtime_program *program)
{
	if (program == NULL)
		return;
	struct arena arena = program->arena;

	expressions_free(program);
	for (struct unit *unit = program->units; unit < program->units + program->count; unit++) {
		for (size_t i = 0; i < unit->spec.rule_count; i++)
			buffer_free(&unit->computed[i].texts);
		arena_free(&unit->results);
	}
	arena_free(&arena);
}

const struct runtime_facts *
runtime_program_facts(const struct runtime_program *program, size_t index)
{
	return program != NULL && index < program->count ? &program->units[index].facts : NULL;
}

static const char *
keep(struct runtime_set *set, const char *text)
{
	return text[0] != '\0' ? arena_text(&set->arena, slice_of(text)) : "";
}

static void
keep_list(struct runtime_set *set, struct runtime_list *list)
{
	struct runtime_value *values = arena_array(&set->arena, list->count, sizeof(*values));

	for (size_t i = 0; i < list->count; i++) {
		values[i] = list->values[i];
		values[i].text = keep(set, values[i].text);
	}
	list->values = values;
}

static void
keep_unit(struct runtime_set *set, const struct unit *unit, struct runtime_policy *policy)
{
	const struct spec *spec = &unit->spec;
	struct runtime_filter *filters =
	    arena_array(&set->arena, spec->filter_count, sizeof(*filters));

	*policy = unit->policy;
	policy->name = keep(set, unit->facts.name);
	for (size_t i = 0; i < BEHAVIORS; i++) {
		keep_list(set, &policy->allow[i]);
		keep_list(set, &policy->deny[i]);
	}
	for (size_t i = 0; i < spec->filter_count; i++)
		filters[i] = (struct runtime_filter){ keep(set, spec->filters[i].name),
			keep(set, spec->filters[i].expression.node->text) };
	policy->filters = filters;
	policy->filter_count = spec->filter_count;
	for (size_t i = 0; i < spec->rule_count; i++) {
		const struct slice texts = buffer_slice(&unit->computed[i].texts);

		if (!unit->computed[i].known)
			continue;
		const struct memory memory = { memory_key(&set->arena, unit, i),
			{ arena_text(&set->arena, texts), texts.length } };

		ARENA_APPEND(&set->arena, set->memories, set->memory_count, memory);
	}
}

struct runtime_set *
runtime_program_set(const struct runtime_program *program)
{
	if (program == NULL)
		return NULL;
	struct runtime_set *set = set_new(program->policy, program->count);

	for (size_t i = 0; i < program->count; i++) {
		keep_unit(set, &program->units[i], &set->members[i].public);
		memcpy(set->members[i].selected, program->units[i].selected,
		    bitmap_size(program->policy->workload_count));
	}
	return set;
}
