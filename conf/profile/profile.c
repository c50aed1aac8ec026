/* Building a profile. Each list is kept sorted, so that equal profiles give equal plans. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/profile/profile.h"
#include "conf/profile/rule.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define ORDER(one, other) (((one) > (other)) - ((one) < (other)))
#define INSERT(arena, array, count, at, value) \
	((array) = arena_grow(arena, array, count, sizeof(*(array))), \
	    memmove((array) + (at) + 1, (array) + (at), ((count)++ - (at)) * sizeof(*(array))), \
	    (array)[at] = (value))

static const enum syscall_tier tiers[PROFILE_LISTS] = { [PROFILE_DENY] = SYSCALL_DENY,
	[PROFILE_ALLOW] = SYSCALL_ALLOW,
	[PROFILE_NOTIFY] = SYSCALL_NOTIFY,
	[PROFILE_RESERVED] = SYSCALL_NOTIFY };

const char *
profile_set_workload(struct profile *profile, const char *text)
{
	if (!word_is_label(slice_of(text)))
		return "a workload's name is one lower-case DNS label";
	snprintf(profile->workload, sizeof(profile->workload), "%s", text);
	return NULL;
}

const char *
profile_set_tenant(struct profile *profile, const char *text)
{
	const struct slice project = { text, strcspn(text, ".") };

	if (!word_is_label(project) ||
	    (text[project.length] == '.' && !word_is_label(slice_of(text + project.length + 1))))
		return "a tenant is PROJECT or PROJECT.ORG, each one lower-case DNS label";
	snprintf(profile->tenant, sizeof(profile->tenant), "%s", text);
	return NULL;
}

static bool
is_digest(const char *text, const char *prefix, size_t digits)
{
	const size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 && strlen(text + length) == digits &&
	    word_made_of(text + length, WORD_DIGITS "abcdef");
}

const char *
profile_set_image(struct profile *profile, const char *text)
{
	char folded[PROFILE_IMAGE_SIZE + 1] = "";

	for (size_t i = 0; i < PROFILE_IMAGE_SIZE && text[i] != '\0'; i++)
		folded[i] = slice_fold(text[i]);
	if (strcmp(folded, PROFILE_HOST) != 0 && !is_digest(folded, "sha256:", 64) &&
	    !is_digest(folded, "sha512:", 128))
		return "an image is \"" PROFILE_HOST
		       "\", or a whole digest such as \"sha256:\" and "
		       "64 digits, which \"novactl images --json\" shows";
	memcpy(profile->image, folded, sizeof(profile->image));
	return NULL;
}

int
profile_compare_conditions(const void *first, const void *second)
{
	const struct syscall_condition *one = first, *other = second;

	if (one->argument != other->argument)
		return ORDER(one->argument, other->argument);
	if (one->comparison != other->comparison)
		return ORDER(one->comparison, other->comparison);
	if (one->mask != other->mask)
		return ORDER(one->mask, other->mask);
	return ORDER(one->value, other->value);
}

static int
compare_rules(const struct syscall_rule *one, const struct syscall_rule *other)
{
	int order = ORDER(one->number, other->number);

	/* Of two deny rules that match, the one with more conditions gives the errno. */
	if (order == 0)
		order = ORDER(other->condition_count, one->condition_count);
	for (uint32_t i = 0; order == 0 && i < one->condition_count; i++)
		order = profile_compare_conditions(&one->conditions[i], &other->conditions[i]);
	return order != 0 ? order : ORDER(one->error, other->error);
}

/* A rule with no condition takes the place of its call's others. Returns false if one has. */
static bool
absorb(struct profile_rules *rules, const struct syscall_rule *rule)
{
	size_t kept = 0;

	for (size_t i = 0; i < rules->count; i++) {
		if (rules->items[i].number == rule->number && rules->items[i].condition_count == 0)
			return false;
	}
	for (size_t i = 0; i < rules->count; i++) {
		if (rules->items[i].number != rule->number || rule->condition_count > 0)
			rules->items[kept++] = rules->items[i];
	}
	rules->count = kept;
	return true;
}

/* The most that it takes of the shim's filter, which has no notify rule's conditions. */
static size_t
instructions_of(const struct syscall_rule *rule)
{
	return rule->condition_count == 0 || rule->tier == SYSCALL_NOTIFY
	    ? 2
	    : 3 + 7 * (size_t)rule->condition_count;
}

static bool
has_room(const struct profile *profile, const struct syscall_rule *rule)
{
	size_t rules = 1, instructions = instructions_of(rule);

	for (size_t list = 0; list < PROFILE_LISTS; list++) {
		rules += profile->lists[list].count;
		for (size_t i = 0; i < profile->lists[list].count; i++)
			instructions += instructions_of(&profile->lists[list].items[i]);
	}
	return rules <= PROFILE_RULES_MAX && instructions <= PROFILE_FILTER_MAX;
}

int
profile_add_rule(struct profile *profile, enum profile_list list, struct syscall_rule rule)
{
	struct profile_rules *rules = &profile->lists[list];
	char name[RULE_NAME_SIZE];
	size_t at = 0;

	rule.tier = tiers[list];
	if (rule_call_name(rule.number, name)[0] == '\0' ||
	    (rule.tier == SYSCALL_NOTIFY && syscall_is_exec(rule.number)))
		return -EINVAL;
	if (list != PROFILE_DENY || rule.error == EPERM)
		rule.error = 0;
	if (list == PROFILE_RESERVED)
		rule.condition_count = 0;
	qsort(rule.conditions, rule.condition_count, sizeof(*rule.conditions),
	    profile_compare_conditions);
	if (list != PROFILE_DENY && !absorb(rules, &rule))
		return 0;
	while (at < rules->count && compare_rules(&rules->items[at], &rule) < 0)
		at++;
	if (at < rules->count && compare_rules(&rules->items[at], &rule) == 0)
		return 0;
	if (!has_room(profile, &rule))
		return -E2BIG;
	INSERT(&profile->arena, rules->items, rules->count, at, rule);
	return 1;
}

int
profile_add_core(struct profile *profile)
{
	struct syscall_rule core[SYSCALL_TABLE_MAX];
	const size_t count = syscall_core(core);
	int added = 0;

	for (size_t i = 0; i < count; i++) {
		const int result = profile_add_rule(profile, PROFILE_ALLOW, core[i]);

		if (result < 0)
			return result;
		added |= result;
	}
	return added;
}

size_t
profile_count_rules(
    const struct profile *profile, enum profile_list list, int32_t number, bool bare)
{
	size_t count = 0;

	for (size_t i = 0; i < profile->lists[list].count; i++) {
		const struct syscall_rule *rule = &profile->lists[list].items[i];

		count += rule->number == number && (!bare || rule->condition_count == 0);
	}
	return count;
}

bool
profile_checks_programs(const struct profile *profile)
{
	for (size_t i = 0; i < profile->lists[PROFILE_ALLOW].count; i++) {
		if (syscall_is_exec(profile->lists[PROFILE_ALLOW].items[i].number))
			return false;
	}
	return true;
}

static int
compare_path(const char *path, struct slice other)
{
	const int order = strncmp(path, other.data, other.length);

	return order != 0 ? order : path[other.length] != '\0';
}

int
profile_add_program(struct profile *profile, struct slice path, const uint8_t *hash)
{
	struct profile_program program = { .any = hash == NULL };
	size_t at = 0;

	if (!rule_path_is_clean(path))
		return -EINVAL;
	if (!profile_checks_programs(profile))
		return 0;
	if (hash != NULL)
		memcpy(program.hash, hash, sizeof(program.hash));
	for (; at < profile->program_count; at++) {
		const struct profile_program *other = &profile->programs[at];
		int order = compare_path(other->path, path);

		if (order == 0)
			order = other->any != program.any
			    ? ORDER(other->any, program.any)
			    : memcmp(other->hash, program.hash, sizeof(program.hash));
		if (order == 0)
			return 0;
		if (order > 0)
			break;
	}
	if (profile->program_count == PROFILE_PROGRAMS_MAX)
		return -E2BIG;
	program.path = arena_text(&profile->arena, path);
	INSERT(&profile->arena, profile->programs, profile->program_count, at, program);
	return 1;
}

int
profile_add_exact_path(struct profile *profile, struct slice path, uint32_t rights)
{
	size_t at = 0;

	if (!rule_path_is_clean(path))
		return -EINVAL;
	while (at < profile->path_count && compare_path(profile->paths[at].path, path) < 0)
		at++;
	if (at == profile->path_count || compare_path(profile->paths[at].path, path) != 0) {
		if (profile->path_count == SYSCALL_PATHS_MAX)
			return -E2BIG;
		const struct syscall_path added = { arena_text(&profile->arena, path), 0 };

		INSERT(&profile->arena, profile->paths, profile->path_count, at, added);
	}
	const uint32_t before = profile->paths[at].rights;

	profile->paths[at].rights |= rights;
	return profile->paths[at].rights != before;
}

uint32_t
profile_rights_at(const struct profile *profile, struct slice path)
{
	uint32_t rights = 0;

	for (size_t i = 0; i < profile->path_count; i++) {
		const char *above = profile->paths[i].path;
		const size_t length = strlen(above);

		if (length <= path.length && memcmp(above, path.data, length) == 0 &&
		    (length == 1 || length == path.length || path.data[length] == '/'))
			rights |= profile->paths[i].rights;
	}
	return rights != 0 ? rights | SYSCALL_READ : 0;
}

int
profile_add_path(struct profile *profile, struct slice path, uint32_t rights)
{
	if (!rule_path_is_clean(path))
		return -EINVAL;
	rights &= ~profile_rights_at(profile, path);
	return rights != 0 ? profile_add_exact_path(profile, path, rights) : 0;
}

uint32_t
profile_listed_rights(const struct profile *profile, const struct syscall_path *path)
{
	const uint32_t stronger = path->rights & profile->limited & ~(uint32_t)SYSCALL_READ;

	return stronger != 0 ? stronger : profile->limited & SYSCALL_READ;
}

void
profile_free(struct profile *profile)
{
	arena_free(&profile->arena);
	*profile = (struct profile){ 0 };
}

const char *
profile_role_name(enum profile_role role)
{
	return role == PROFILE_OWNER ? "owner" : "security";
}

const char *
profile_right_name(uint32_t right)
{
	return right == SYSCALL_READ ? "read" : right == SYSCALL_WRITE ? "write" : "execute";
}
