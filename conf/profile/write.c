/* From a profile to YAML. */
#include <stdlib.h>

#include "conf/profile/profile.h"
#include "conf/profile/rule.h"
#include "privsep/slice.h"

struct named {
	char name[RULE_NAME_SIZE];
	const struct syscall_rule *rule;
};

static int
compare_named(const void *first, const void *second)
{
	const struct named *one = first, *other = second;
	const int order = strcmp(one->name, other->name);

	return order != 0 ? order : (one->rule > other->rule) - (one->rule < other->rule);
}

const struct syscall_rule **
profile_sort_by_name(const struct profile_rules *rules, struct arena *arena)
{
	struct named *named = arena_array(arena, rules->count, sizeof(*named));
	const struct syscall_rule **sorted = arena_array(arena, rules->count, sizeof(void *));

	for (size_t i = 0; i < rules->count; i++) {
		named[i].rule = &rules->items[i];
		rule_call_name(rules->items[i].number, named[i].name);
	}
	qsort(named, rules->count, sizeof(*named), compare_named);
	for (size_t i = 0; i < rules->count; i++)
		sorted[i] = named[i].rule;
	return sorted;
}

static void
write_rule(struct buffer *text, const struct syscall_rule *rule)
{
	char name[RULE_NAME_SIZE];

	rule_call_name(rule->number, name);
	if (rule->condition_count == 0 && rule->error == 0) {
		buffer_printf(text, "%s", name);
		return;
	}
	buffer_printf(text, "{ call: %s", name);
	if (rule->condition_count > 0) {
		buffer_printf(text, ", when: [");
		rule_append_conditions(text, rule, ", ");
		buffer_printf(text, "]");
	}
	if (rule->error != 0) {
		buffer_printf(text, ", errno: ");
		rule_append_error(text, rule->error);
	}
	buffer_printf(text, " }");
}

static void
write_rules(
    struct buffer *text, const char *indent, const char *key, const struct profile_rules *rules)
{
	struct arena arena = { 0 };
	const struct syscall_rule **sorted = profile_sort_by_name(rules, &arena);

	if (rules->count > 0)
		buffer_printf(text, "%s%s:\n", indent, key);
	for (size_t i = 0; i < rules->count; i++) {
		buffer_printf(text, "%s  - ", indent);
		write_rule(text, sorted[i]);
		buffer_printf(text, "\n");
	}
	arena_free(&arena);
}

static void
write_notify(const struct profile *profile, struct buffer *text)
{
	const struct profile_rules *calls = &profile->lists[PROFILE_NOTIFY];
	const struct profile_rules *reserved = &profile->lists[PROFILE_RESERVED];

	if (profile->program_count + calls->count + reserved->count > 0)
		buffer_printf(text, "notify:\n");
	if (profile->program_count > 0)
		buffer_printf(text, "  exec:\n");
	for (size_t i = 0; i < profile->program_count; i++) {
		buffer_printf(text, "    - path: ");
		rule_append_path(text, profile->programs[i].path);
		buffer_printf(text, "\n      sha256: %s", profile->programs[i].any ? "any" : "");
		if (!profile->programs[i].any)
			rule_append_hash(text, profile->programs[i].hash);
		buffer_printf(text, "\n");
	}
	write_rules(text, "  ", "calls", calls);
	write_rules(text, "  ", "reserved", reserved);
}

static void
write_paths(const struct profile *profile, struct buffer *text, uint32_t right)
{
	bool empty = true;

	buffer_printf(text, "  %s:", profile_right_name(right));
	for (size_t i = 0; i < profile->path_count; i++) {
		if (profile_listed_rights(profile, &profile->paths[i]) & right) {
			buffer_printf(text, "\n    - ");
			rule_append_path(text, profile->paths[i].path);
			empty = false;
		}
	}
	buffer_printf(text, "%s\n", empty ? " []" : "");
}

void
profile_write_approval(const struct profile *profile, struct buffer *text, const char *newline)
{
	struct profile_claim claim;

	if (profile->revision == 0)
		return;
	buffer_printf(text, "approval:%s  revision: %u%s", newline, profile->revision, newline);
	for (size_t i = 0, written = 0; i < profile->signature_count; i++) {
		if (profile_read_claim(profile, i, &claim) != 0)
			continue;
		if (written++ == 0)
			buffer_printf(text, "  signatures:%s", newline);
		buffer_printf(text, "    - %s # %s, key %s%s", profile->signatures[i],
		    profile_role_name(claim.role), claim.key, newline);
	}
}

/* Other readers of YAML take some names, such as "no" and "1e3", for what is not text. */
static void
write_name(struct buffer *text, const char *key, const char *name)
{
	static const char *const words[] = { "null", "true", "false", "yes", "no", "on", "off" };
	bool quoted = name[0] < 'a';

	for (size_t i = 0; i < COUNT(words); i++)
		quoted |= strcmp(name, words[i]) == 0;
	buffer_printf(text, quoted ? "%s: \"%s\"\n" : "%s: %s\n", key, name);
}

void
profile_write(const struct profile *profile, struct buffer *text)
{
	buffer_printf(text, "version: %d\n", PROFILE_VERSION);
	write_name(text, "workload", profile->workload);
	write_name(text, "tenant", profile->tenant);
	write_name(text, "image", profile->image);
	write_rules(text, "", "allow", &profile->lists[PROFILE_ALLOW]);
	write_notify(profile, text);
	write_rules(text, "", "deny", &profile->lists[PROFILE_DENY]);
	if (profile->error != 0 && profile->error != EPERM) {
		buffer_printf(text, "errno: ");
		rule_append_error(text, profile->error);
		buffer_printf(text, "\n");
	}
	if (profile->limited != 0)
		buffer_printf(text, "paths:\n");
	for (uint32_t right = SYSCALL_READ; right <= SYSCALL_EXECUTE; right <<= 1) {
		if (profile->limited & right)
			write_paths(profile, text, right);
	}
	profile_write_approval(profile, text, "\n");
}
