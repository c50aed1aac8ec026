#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/policy/object.h"
#include "conf/runtime/value.h"
#include "conf/suggest/promote.h"
#include "conf/yaml/arena.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define NAME_STEM_MAX 245 /* leaves room for the suffix in an object's name */
#define SUFFIX "-enforce"
#define WHY_SIZE (HOST_SIZE + 80)

struct target {
	const char *policy, *text;
	enum behavior behavior;
	bool enforced, inexact;
	struct place place;
};

struct promoter {
	const struct policy *policy;
	const struct runtime_set *set;
	struct report *report;
	struct arena arena;
	struct target *targets;
	size_t count;
	struct hash seen;   /* each target, whole */
	struct hash denied; /* the behavior and the text of those that a policy did deny */

	/* Of the policy in hand. */
	const char *name;                      /* of its copy */
	const struct runtime_rules **audience; /* of the workloads that it selects, each once */
	size_t audience_count;
};

struct promoter *
promote_new(const struct policy *policy, const struct runtime_set *set, struct report *report)
{
	struct arena arena = { 0 };
	struct promoter *promoter = arena_array(&arena, 1, sizeof(*promoter));

	*promoter =
	    (struct promoter){ .policy = policy, .set = set, .report = report, .arena = arena };
	return promoter;
}

void
promote_free(struct promoter *promoter)
{
	struct arena arena = promoter->arena;

	hash_free(&promoter->seen, NULL);
	hash_free(&promoter->denied, NULL);
	arena_free(&arena);
}

static void
check_memory(bool enough)
{
	if (!enough)
		log_fatal("out of memory");
}

/* Returns whether the set had it. */
static bool
look_up(struct hash *set, const struct target *target, const char *policy, bool add)
{
	struct buffer key = { 0 };

	check_memory(buffer_printf(&key, "%d %d %s %s", target->behavior, target->inexact, policy,
	                 target->text) == 0);
	const bool had = hash_get(set, buffer_slice(&key).data, buffer_length(&key)) != NULL;

	if (add && !had)
		arena_index(set, buffer_slice(&key).data, buffer_length(&key), set);
	buffer_free(&key);
	return had;
}

int
promote_take(struct promoter *promoter, struct place place, const struct finding *finding)
{
	const struct finding_facts *facts = finding_facts(finding);
	struct target target = { finding_text(finding, FINDING_POLICY),
		finding_text(finding, FINDING_TARGET), facts->behavior, facts->enforced,
		facts->inexact, place };

	if (promoter->count + promoter->denied.count >= PROMOTE_TARGETS_MAX)
		return -E2BIG;
	if (target.enforced) {
		look_up(&promoter->denied, &target, "", true);
	} else if (!look_up(&promoter->seen, &target, target.policy, true)) {
		target.policy = arena_text(&promoter->arena, slice_of(target.policy));
		target.text = arena_text(&promoter->arena, slice_of(target.text));
		ARENA_APPEND(&promoter->arena, promoter->targets, promoter->count, target);
	}
	return 0;
}

static int
compare_targets(const void *first, const void *second)
{
	const struct target *one = first, *other = second;
	const int by_policy = strcmp(one->policy, other->policy);

	if (by_policy != 0 || one->behavior != other->behavior)
		return by_policy != 0 ? by_policy : (int)one->behavior - (int)other->behavior;
	return strcmp(one->text, other->text);
}

static void
find_audience(struct promoter *promoter, const struct runtime_policy *policy)
{
	const struct policy_workload *workload;
	struct hash seen = { 0 };

	promoter->audience = NULL;
	promoter->audience_count = 0;
	for (size_t i = 0; (workload = policy_workload(promoter->policy, i)) != NULL; i++) {
		const struct runtime_rules *rules = runtime_rules_for(promoter->set, workload);
		const uintptr_t key = (uintptr_t)rules;

		if (rules == NULL || hash_get(&seen, &key, sizeof(key)) != NULL)
			continue;
		arena_index(&seen, &key, sizeof(key), rules);
		for (size_t j = 0; j < rules->count; j++) {
			if (rules->policies[j] == policy)
				ARENA_APPEND(&promoter->arena, promoter->audience,
				    promoter->audience_count, rules);
		}
	}
	hash_free(&seen, NULL);
}

/* The policy whose "*" is all that denies the value, or NULL. An earlier copy is to be replaced. */
static const struct runtime_policy *
find_closer(const struct promoter *promoter, const struct runtime_rules *rules,
    enum behavior behavior, const struct runtime_value *value)
{
	const struct runtime_policy *closer = NULL;

	for (size_t i = 0; i < rules->count; i++) {
		const struct runtime_policy *other = rules->policies[i];

		if (!other->enforce || strcmp(other->name, promoter->name) == 0)
			continue;
		if (other->allow[behavior].all ||
		    runtime_list_covers(&other->allow[behavior], value) ||
		    runtime_list_covers(&other->deny[behavior], value))
			return NULL;
		if (closer == NULL && other->deny[behavior].all)
			closer = other;
	}
	return closer;
}

/* A policy whose "*" the copy would lift by allowing the value, even for a pod that never ran. */
static const struct runtime_policy *
find_lifted(
    const struct promoter *promoter, enum behavior behavior, const struct runtime_value *value)
{
	const struct runtime_policy *closer = NULL;

	for (size_t i = 0; i < promoter->audience_count && closer == NULL; i++)
		closer = find_closer(promoter, promoter->audience[i], behavior, value);
	return closer;
}

/* The folder that may stand for a file whose name will differ in the next run, or NULL. */
static const char *
volatile_folder(const struct promoter *promoter, const struct target *target)
{
	static const char *const folders[] = { "/dev/pts/", "/dev/shm/", "/proc/",
		"/proc/self/task/", "/tmp/", "/var/tmp/" };

	for (size_t i = 0; target->behavior == BEHAVIOR_OPEN && i < COUNT(folders); i++) {
		const size_t length = strlen(folders[i]);
		char room[RUNTIME_VALUE_SIZE];
		struct runtime_value value;

		if (strncmp(target->text, folders[i], length) == 0 &&
		    (strcmp(folders[i], "/proc/") != 0 || isdigit((uint8_t)target->text[length])) &&
		    runtime_value_parse(BEHAVIOR_OPEN, slice_of(folders[i]), &value, room) ==
		        NULL &&
		    find_lifted(promoter, BEHAVIOR_OPEN, &value) == NULL)
			return folders[i];
	}
	return NULL;
}

/* Why the policy, once it enforces, must go on denying the target; or NULL. */
static const char *
objection(struct promoter *promoter, const struct runtime_policy *policy,
    const struct target *target, bool by_folder, char why[WHY_SIZE])
{
	char room[RUNTIME_VALUE_SIZE], text[RUNTIME_VALUE_SIZE];
	struct runtime_value value;
	const bool exact = !target->inexact &&
	    runtime_value_parse(target->behavior, slice_of(target->text), &value, room) == NULL &&
	    value.match != MATCH_TREE && value.match != MATCH_COMMAND &&
	    (value.match != MATCH_PREFIX || value.prefix.bits == 128) &&
	    strcmp(runtime_value_format(&value, text), target->text) == 0;

	if (!policy->deny[target->behavior].all ||
	    (exact && runtime_list_covers(&policy->deny[target->behavior], &value)))
		return "the policy denies it by name";
	/* An allow would lift that policy's "*" too. */
	if (look_up(&promoter->denied, target, "", false))
		return "a policy that enforces denied it";
	if (by_folder || !exact)
		return by_folder ? NULL : "no value can name just that";
	const struct runtime_policy *lifted = find_lifted(promoter, target->behavior, &value);

	if (lifted == NULL)
		return NULL;
	snprintf(why, WHY_SIZE,
	    "it would lift the \"*\" of %s, which selects some of the same pods", lifted->name);
	return why;
}

static void
append(json_t *list, json_t *item)
{
	check_memory(json_array_append_new(list, item) == 0);
}

/* The allowed values of the spec's first item for that behavior, as a list that may grow. */
static json_t *
values_of(const json_t *spec, enum behavior behavior)
{
	const json_t *items = json_object_get(spec, "behaviors");
	json_t *sides = NULL;

	for (size_t i = 0; i < json_array_size(items) && !json_is_object(sides); i++)
		sides = json_object_get(json_array_get(items, i), runtime_behavior_name(behavior));
	if (!json_is_object(json_object_get(sides, "allow")))
		check_memory(json_object_set_new(sides, "allow", json_object()) == 0);
	json_t *allow = json_object_get(sides, "allow"), *values = json_object_get(allow, "values");

	if (!json_is_array(values))
		check_memory(
		    json_object_set_new(allow, "values",
		        json_is_string(values) ? json_pack("[O]", values) : json_array()) == 0);
	return json_object_get(allow, "values");
}

static bool
is_last(const json_t *values, const char *text)
{
	const char *last = json_string_value(json_array_get(values, json_array_size(values) - 1));

	return last != NULL && strcmp(last, text) == 0;
}

/* Returns whether it is allowed now. Targets come in order, so a folder's files come together. */
static bool
allow(struct promoter *promoter, const struct runtime_policy *policy, const struct target *target,
    const json_t *spec, json_t *notes)
{
	char room[WHY_SIZE];
	const char *folder = volatile_folder(promoter, target);
	const char *why = objection(promoter, policy, target, folder != NULL, room);

	if (why != NULL) {
		report_warning(promoter->report, target->place, "%s: %s %.300s is not allowed: %s",
		    policy->name, runtime_behavior_name(target->behavior), target->text, why);
		return false;
	}
	json_t *values = values_of(spec, target->behavior);

	if (folder != NULL && is_last(values, folder))
		return true;
	if (folder != NULL)
		append(notes, json_sprintf("All of %s is allowed, as names there vary.", folder));
	append(values, json_string(folder != NULL ? folder : target->text));
	return true;
}

/* Makes a monitoring policy's spec into one that may enforce. */
static void
convert(json_t *spec, json_t *notes)
{
	json_t *items = json_object_get(spec, "behaviors");

	if (json_is_object(items)) {
		items = json_pack("[O]", items);
		check_memory(json_object_set_new(spec, "behaviors", items) == 0);
	}
	const size_t before = json_array_size(items);

	check_memory(json_object_set_new(spec, "mode", json_string("enforce")) == 0);
	if (json_is_object(json_object_get(spec, "monitorFilter")))
		append(notes, json_string("What its monitorFilter hid is denied, unseen here."));
	json_object_del(spec, "monitorFilter");
	for (size_t i = before; i-- > 0;) {
		if (json_is_object(json_object_get(json_array_get(items, i), "dns")))
			json_array_remove(items, i);
	}
	if (json_array_size(items) < before)
		append(
		    notes, json_string("Its dns behavior is left out, since that only reports."));
	if (!json_is_object(json_object_get(spec, "podSelector")) &&
	    !json_is_object(json_object_get(spec, "namespaceSelector"))) {
		check_memory(json_object_set_new(spec, "podSelector", json_object()) == 0);
		append(notes, json_string("It selects every pod, seen in this run or not."));
	}
}

static json_t *
promote(struct promoter *promoter, const struct runtime_policy *policy,
    const struct target *targets, size_t count)
{
	json_t *original = policy_object_json(
	    policy_find_object(promoter->policy, OBJECT_RUNTIME_POLICY, "", policy->name));
	json_t *spec = json_object_get(original, "spec"), *notes = json_array();
	json_t *name = json_sprintf("%.*s" SUFFIX, NAME_STEM_MAX, policy->name);
	size_t denied = 0;

	check_memory(spec != NULL && name != NULL);
	promoter->name = json_string_value(name);
	find_audience(promoter, policy);
	append(notes, json_sprintf("From a run under %s.", policy->name));
	convert(spec, notes);
	for (size_t i = 0; i < count; i++) {
		if (targets[i].behavior != BEHAVIOR_DNS)
			denied += !allow(promoter, policy, &targets[i], spec, notes);
	}
	if (denied > 0)
		append(notes, json_sprintf("It denies %zu of that run's targets.", denied));
	json_t *result = json_pack("{s:{s:O,s:s,s:{s:o},s:O},s:o}", "policy", "apiVersion",
	    json_object_get(original, "apiVersion"), "kind", "RuntimePolicy", "metadata", "name",
	    name, "spec", spec, "notes", notes);

	json_decref(original);
	return result;
}

static const struct runtime_policy *
find_policy(const struct runtime_set *set, const char *name)
{
	const struct runtime_policy *policy = NULL;

	for (size_t i = 0; set != NULL && (policy = runtime_set_policy(set, i)) != NULL; i++) {
		if (strcmp(policy->name, name) == 0)
			break;
	}
	return policy;
}

json_t *
promote_policies(struct promoter *promoter)
{
	const struct target *targets = promoter->targets;
	json_t *results = json_array();

	if (promoter->count > 0)
		qsort(promoter->targets, promoter->count, sizeof(*targets), compare_targets);
	for (size_t start = 0, end = 0; start < promoter->count; start = end) {
		const struct runtime_policy *policy =
		    find_policy(promoter->set, targets[start].policy);

		while (end < promoter->count &&
		    strcmp(targets[end].policy, targets[start].policy) == 0)
			end++;
		if (policy == NULL || policy->enforce)
			report_warning(promoter->report, targets[start].place,
			    "no RuntimePolicy \"%.253s\" monitors; its findings are passed over",
			    targets[start].policy);
		else if ((policy->behaviors & ~(1U << BEHAVIOR_DNS)) == 0)
			report_warning(promoter->report, targets[start].place,
			    "%s has nothing to enforce; dns only reports, so monitor network "
			    "instead",
			    policy->name);
		else
			append(results, promote(promoter, policy, targets + start, end - start));
	}
	return results;
}
