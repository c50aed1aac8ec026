#include <inttypes.h>
#include <sys/syscall.h>

#include "conf/profile/review.h"
#include "conf/profile/rule.h"
#include "conf/profile/search.h"
#include "privsep/slice.h"

/* Finds what "to" has and "from" lacks. The other way round, that is what a change takes away. */
struct pass {
	struct review *review;
	const struct profile *from, *to;
	enum review_effect effect;
	uint64_t steps;
	struct buffer text; /* of the next change */
};

/* Under every profile these are in the notify tier, if they are in no other. */
static struct syscall_rule exec_rules[] = { { .number = SYS_execve, .tier = SYSCALL_NOTIFY },
	{ .number = SYS_execveat, .tier = SYSCALL_NOTIFY } };

static struct review_change *
add_change(struct pass *pass, enum review_effect effect)
{
	struct review *review = pass->review;
	const struct review_change change = { .effect = effect,
		.text = arena_text(&review->arena, buffer_slice(&pass->text)) };

	buffer_free(&pass->text);
	review->widens |= effect == REVIEW_WIDENS;
	ARENA_APPEND(&review->arena, review->changes, review->count, change);
	return &review->changes[review->count - 1];
}

/* Only where an argument matters. */
static const char *
describe_example(struct pass *pass, int32_t number, const struct search_block *block)
{
	char name[RULE_NAME_SIZE];
	size_t count = SYSCALL_ARGUMENTS;

	while (count > 0 && block->known[count - 1] == 0)
		count--;
	if (count == 0)
		return NULL;
	buffer_printf(&pass->text, "%s(", rule_call_name(number, name));
	for (size_t i = 0; i < count; i++)
		buffer_printf(&pass->text,
		    block->values[i] > UINT8_MAX ? "0x%" PRIx64 "%s" : "%" PRIu64 "%s",
		    block->values[i], i + 1 < count ? ", " : ")");
	const char *example = arena_text(&pass->review->arena, buffer_slice(&pass->text));

	buffer_free(&pass->text);
	return example;
}

static const char *
find_risk(struct pass *pass, const struct syscall_rule *rule)
{
	struct syscall_rule risks[SYSCALL_TABLE_MAX];
	const size_t count = syscall_risks(risks);

	for (size_t i = 0; i < count && pass->effect != REVIEW_NARROWS; i++) {
		const struct search search = { .inside = rule,
			.also = &risks[i],
			.outside = { pass->to->lists[PROFILE_DENY] },
			.steps = &pass->steps };

		if (search_run(&search, NULL) != 0)
			return syscall_rule_risk(&(struct syscall_rule){
			    .number = rule->number, .tier = SYSCALL_ALLOW });
	}
	return NULL;
}

/* Is there a call that this rule of "to" lets through, and that "from" refuses? */
static int
find_gain(struct pass *pass, const struct syscall_rule *rule, struct search_block *block)
{
	const struct profile_rules *lists = pass->from->lists;
	struct search search = { .inside = rule,
		.outside = { pass->to->lists[PROFILE_DENY], lists[PROFILE_ALLOW],
		    lists[PROFILE_NOTIFY], { exec_rules, COUNT(exec_rules) } },
		.steps = &pass->steps };
	int found = search_run(&search, block);

	search = (struct search){
		.inside = rule, .outside = { pass->to->lists[PROFILE_DENY] }, .steps = &pass->steps
	};
	for (size_t i = 0; found == 0 && i < lists[PROFILE_DENY].count; i++) {
		search.also = &lists[PROFILE_DENY].items[i];
		found = search_run(&search, block);
	}
	return found;
}

static void
compare_rule(struct pass *pass, const struct syscall_rule *rule)
{
	const struct search moved = { .inside = rule,
		.outside = { pass->to->lists[PROFILE_DENY], pass->from->lists[PROFILE_ALLOW] },
		.steps = &pass->steps };
	const char *remark = "";
	struct search_block block;
	int found = find_gain(pass, rule, &block);

	if (found == 0 && rule->tier == SYSCALL_ALLOW) {
		found = search_run(&moved, &block);
		remark = pass->effect == REVIEW_NARROWS ? ": the supervisor now decides it"
		    : syscall_is_exec(rule->number)     ? ": programs are not checked"
		                                        : ": the supervisor is no longer asked";
	}
	if (found == 0 || (found < 0 && pass->effect == REVIEW_NARROWS))
		return;
	const char *example = found > 0 ? describe_example(pass, rule->number, &block) : NULL;
	const char *risk = find_risk(pass, rule);

	if (risk != NULL && pass->effect == REVIEW_NEUTRAL)
		return;
	buffer_printf(&pass->text, "%s ", rule->tier == SYSCALL_ALLOW ? "allow" : "notify");
	rule_append(&pass->text, rule);
	buffer_printf(&pass->text, "%s",
	    found > 0 ? remark : ": its conditions are too intricate to compare");
	struct review_change *change = add_change(pass, pass->effect);

	change->example = example;
	change->risk = risk;
}

static void
compare_rules(struct pass *pass, const struct profile_rules *rules)
{
	const struct syscall_rule **sorted = profile_sort_by_name(rules, &pass->review->arena);

	for (size_t i = 0; i < rules->count; i++)
		compare_rule(pass, sorted[i]);
}

static bool
has_bare_rule(const struct profile *profile, enum profile_list list, int32_t number)
{
	return profile_count_rules(profile, list, number, true) > 0;
}

/* A reserved call lets nothing through yet, but may already need a security approver. */
static void
compare_reserved(struct pass *pass)
{
	const struct profile_rules *rules = &pass->to->lists[PROFILE_RESERVED];

	for (size_t i = 0; i < rules->count; i++) {
		const struct syscall_rule *rule = &rules->items[i];

		if (has_bare_rule(pass->from, PROFILE_RESERVED, rule->number))
			continue;
		const char *risk = find_gain(pass, rule, NULL) != 0 ? find_risk(pass, rule) : NULL;

		buffer_printf(
		    &pass->text, "%sreserve ", pass->effect == REVIEW_NARROWS ? "no longer " : "");
		rule_append(&pass->text, rule);
		add_change(pass, risk != NULL ? pass->effect : REVIEW_NEUTRAL)->risk = risk;
	}
}

static bool
runs(const struct profile *profile, const struct profile_program *program)
{
	for (size_t i = 0; i < profile->program_count; i++) {
		const struct profile_program *other = &profile->programs[i];

		if (other->any == program->any && strcmp(other->path, program->path) == 0 &&
		    memcmp(other->hash, program->hash, sizeof(other->hash)) == 0)
			return true;
		if (other->any && strcmp(other->path, program->path) == 0)
			return true;
	}
	return has_bare_rule(profile, PROFILE_ALLOW, SYS_execve);
}

static void
compare_programs(struct pass *pass)
{
	for (size_t i = 0; i < pass->to->program_count; i++) {
		const struct profile_program *program = &pass->to->programs[i];

		if (runs(pass->from, program))
			continue;
		buffer_printf(&pass->text, "exec ");
		rule_append_path(&pass->text, program->path);
		buffer_printf(&pass->text, " sha256 %s", program->any ? "any" : "");
		if (!program->any)
			rule_append_hash(&pass->text, program->hash);
		add_change(pass, pass->effect);
	}
	if (pass->to->program_count > 0)
		compare_rules(pass, &(struct profile_rules){ exec_rules, COUNT(exec_rules) });
}

static void
compare_paths(struct pass *pass)
{
	const uint32_t both = pass->from->limited & pass->to->limited;

	for (size_t i = 0; i < pass->to->path_count; i++) {
		const struct syscall_path *path = &pass->to->paths[i];
		uint32_t gained = (path->rights | SYSCALL_READ) & both &
		    ~profile_rights_at(pass->from, slice_of(path->path));

		if (gained != SYSCALL_READ)
			gained &= ~(uint32_t)SYSCALL_READ;
		for (uint32_t right = SYSCALL_READ; right <= SYSCALL_EXECUTE; right <<= 1) {
			if ((gained & right) == 0)
				continue;
			buffer_printf(&pass->text, "%s ", profile_right_name(right));
			rule_append_path(&pass->text, path->path);
			add_change(pass, pass->effect);
		}
	}
	for (uint32_t right = SYSCALL_READ; right <= SYSCALL_EXECUTE; right <<= 1) {
		if (pass->from->limited & ~both & right &&
		    (profile_rights_at(pass->from, SLICE("/")) & right) == 0) {
			buffer_printf(&pass->text, "%s anywhere", profile_right_name(right));
			add_change(pass, pass->effect);
		}
	}
}

static void
compare(struct review *review, const struct profile *from, const struct profile *to,
    enum review_effect effect)
{
	struct pass pass = { .review = review, .from = from, .to = to, .effect = effect };

	compare_rules(&pass, &to->lists[PROFILE_ALLOW]);
	compare_rules(&pass, &to->lists[PROFILE_NOTIFY]);
	if (effect != REVIEW_NEUTRAL)
		compare_reserved(&pass);
	compare_programs(&pass);
	compare_paths(&pass);
}

static bool
same_rule(const struct syscall_rule *one, const struct syscall_rule *other)
{
	bool same = one->number == other->number && one->tier == other->tier &&
	    one->error == other->error && one->condition_count == other->condition_count;

	for (uint32_t i = 0; same && i < one->condition_count; i++)
		same = profile_compare_conditions(&one->conditions[i], &other->conditions[i]) == 0;
	return same;
}

static bool
same_plan(const struct syscall_plan *one, const struct syscall_plan *other)
{
	bool same = one->rule_count == other->rule_count && one->path_count == other->path_count &&
	    one->error == other->error && one->limited == other->limited;

	for (uint32_t i = 0; same && i < one->rule_count; i++)
		same = same_rule(&one->rules[i], &other->rules[i]);
	for (uint32_t i = 0; same && i < one->path_count; i++)
		same = one->paths[i].rights == other->paths[i].rights &&
		    strcmp(one->paths[i].path, other->paths[i].path) == 0;
	return same;
}

/* Other code would get what was approved for this. */
static void
compare_binding(struct pass *pass, const char *key, const char *old, const char *new)
{
	if (strcmp(old, new) != 0) {
		buffer_printf(&pass->text, "%s %s, in place of %s", key, new, old);
		add_change(pass, REVIEW_WIDENS);
		pass->review->restart = true;
	}
}

void
review_profiles(struct review *review, struct profile *old, struct profile *new)
{
	struct pass pass = { .review = review };
	struct syscall_plan before, after;

	profile_compile(old, &before);
	profile_compile(new, &after);
	review->restart = !same_plan(&before, &after);
	compare_binding(&pass, "workload", old->workload, new->workload);
	compare_binding(&pass, "tenant", old->tenant, new->tenant);
	compare_binding(&pass, "image", old->image, new->image);
	compare(review, old, new, REVIEW_WIDENS);
	compare(review, new, old, REVIEW_NARROWS);
	if (before.error != after.error) {
		buffer_printf(&pass.text, "deny the rest with ");
		rule_append_error(&pass.text, after.error);
		add_change(&pass, REVIEW_NEUTRAL);
	}
}

/* Counts the calls that the baseline may let through, and those of them that no rule names. */
static void
count_calls(struct pass *pass)
{
	struct profile baseline = { 0 };
	struct syscall_rule risks[SYSCALL_TABLE_MAX];
	char name[RULE_NAME_SIZE];
	size_t total = 0, denied = 0;

	baseline.lists[PROFILE_DENY] = (struct profile_rules){ risks, syscall_risks(risks) };
	for (int32_t number = 0; number <= SYSCALL_NUMBER_LAST; number++) {
		if (rule_call_name(number, name)[0] == '\0' || syscall_is_barred(number) ||
		    has_bare_rule(&baseline, PROFILE_DENY, number))
			continue;
		const bool named = syscall_is_exec(number) ||
		    profile_count_rules(pass->to, PROFILE_ALLOW, number, false) > 0 ||
		    profile_count_rules(pass->to, PROFILE_NOTIFY, number, false) > 0;

		total++;
		denied += !named || has_bare_rule(pass->to, PROFILE_DENY, number);
	}
	if (denied > 0) {
		buffer_printf(&pass->text, "%zu of the %zu calls that it allows", denied, total);
		add_change(pass, REVIEW_NARROWS);
	}
}

void
review_baseline(struct review *review, const struct profile *profile, bool kept)
{
	struct pass pass = { .review = review, .to = profile };
	struct profile_risk risks[SYSCALL_TABLE_MAX];
	const size_t count = profile_risks(profile, risks);
	struct profile core = { .limited = profile->limited };
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < count; i++) {
		buffer_printf(&pass.text, "%s", rule_call_name(risks[i].number, name));
		add_change(&pass, REVIEW_WIDENS)->risk = risks[i].what;
	}
	count_calls(&pass);
	if (profile_checks_programs(profile)) {
		buffer_printf(&pass.text, "exec of any program that is not listed");
		add_change(&pass, REVIEW_NARROWS);
	}
	for (uint32_t right = SYSCALL_READ; right <= SYSCALL_EXECUTE; right <<= 1) {
		if (profile->limited & ~profile_rights_at(profile, SLICE("/")) & right) {
			buffer_printf(&pass.text, "%s anywhere", profile_right_name(right));
			add_change(&pass, REVIEW_NARROWS);
		}
	}
	if (kept && profile_add_core(&core) >= 0)
		compare(review, &core, profile, REVIEW_NEUTRAL);
	profile_free(&core);
}

void
review_free(struct review *review)
{
	arena_free(&review->arena);
	*review = (struct review){ 0 };
}
