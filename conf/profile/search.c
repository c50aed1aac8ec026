#include "conf/profile/search.h"

enum truth {
	NEVER,
	ALWAYS,
	OPEN,
};

struct walk {
	const struct search *search;
	const struct syscall_rule **outside; /* those of this call */
	size_t count;
	struct search_block block;
};

static enum truth
truth_of(bool always, bool never)
{
	return always ? ALWAYS : never ? NEVER : OPEN;
}

static enum truth
weigh_condition(const struct syscall_condition *condition, const struct search_block *block)
{
	const uint64_t open = condition->mask & ~block->known[condition->argument];
	const uint64_t least = block->values[condition->argument] & condition->mask;
	const uint64_t most = least | open, value = condition->value;
	const bool differs = (value & ~open) != least, equals = !differs && open == 0;

	switch (condition->comparison) {
	case SYSCALL_EQ:
		return truth_of(equals, differs);
	case SYSCALL_NE:
		return truth_of(differs, equals);
	case SYSCALL_LT:
		return truth_of(most < value, least >= value);
	case SYSCALL_LE:
		return truth_of(most <= value, least > value);
	case SYSCALL_GT:
		return truth_of(least > value, most <= value);
	case SYSCALL_GE:
		break;
	}
	return truth_of(least >= value, most < value);
}

/* If the rule is open, offers one of its open conditions as the next to settle. */
static enum truth
weigh_rule(const struct syscall_rule *rule, const struct search_block *block,
    const struct syscall_condition **next)
{
	const struct syscall_condition *open = NULL;

	for (uint32_t i = 0; rule != NULL && i < rule->condition_count; i++) {
		const enum truth truth = weigh_condition(&rule->conditions[i], block);

		if (truth == NEVER)
			return NEVER;
		if (truth == OPEN && open == NULL)
			open = &rule->conditions[i];
	}
	if (*next == NULL)
		*next = open;
	return open != NULL ? OPEN : ALWAYS;
}

/* The depth is at most the number of bits in the arguments. */
static int
descend(struct walk *walk)
{
	const struct search *search = walk->search;
	const struct syscall_condition *next = NULL;
	struct search_block *block = &walk->block;

	if (weigh_rule(search->inside, block, &next) == NEVER ||
	    weigh_rule(search->also, block, &next) == NEVER)
		return 0;
	for (size_t i = 0; i < walk->count; i++) {
		if (weigh_rule(walk->outside[i], block, &next) == ALWAYS)
			return 0;
	}
	if (next == NULL)
		return search->each == NULL || !search->each(block, search->context);
	if ((*search->steps += walk->count + 2) > SEARCH_STEPS_MAX)
		return -E2BIG;

	const uint32_t argument = next->argument;
	const uint64_t bit = UINT64_C(1)
	    << (63 - __builtin_clzll(next->mask & ~block->known[argument]));

	block->known[argument] |= bit;
	int found = descend(walk);
	if (found == 0) {
		block->values[argument] |= bit;
		found = descend(walk);
	}
	if (found == 0) {
		block->known[argument] &= ~bit;
		block->values[argument] &= ~bit;
	}
	return found;
}

static bool
has_condition(const struct syscall_rule *rule, const struct syscall_condition *condition)
{
	for (uint32_t i = 0; rule != NULL && i < rule->condition_count; i++) {
		if (profile_compare_conditions(&rule->conditions[i], condition) == 0)
			return true;
	}
	return false;
}

/* The usual case, a rule that did not change, needs no search. */
static bool
plainly_covers(const struct syscall_rule *rule, const struct search *search)
{
	for (uint32_t i = 0; i < rule->condition_count; i++) {
		if (!has_condition(search->inside, &rule->conditions[i]) &&
		    !has_condition(search->also, &rule->conditions[i]))
			return false;
	}
	return true;
}

int
search_run(const struct search *search, struct search_block *first)
{
	const int32_t number = search->inside->number;
	struct walk walk = { .search = search };
	struct arena arena = { 0 };
	bool covered = false;

	if (search->also != NULL && search->also->number != number)
		return 0;
	for (size_t list = 0; list < SEARCH_LISTS; list++) {
		for (size_t i = 0; i < search->outside[list].count; i++) {
			const struct syscall_rule *rule = &search->outside[list].items[i];

			if (rule->number != number)
				continue;
			covered |= plainly_covers(rule, search);
			ARENA_APPEND(&arena, walk.outside, walk.count, rule);
		}
	}
	const int found = covered ? 0 : descend(&walk);

	if (first != NULL)
		*first = walk.block;
	arena_free(&arena);
	return found;
}
