#include "proxy/observer/blame.h"

void
blame_start(struct blame *blame, const struct runtime_rules *rules, const struct record *record)
{
	*blame = (struct blame){ .rules = rules, .observation = &record->observation };
	blame->act = record_act(record, &blame->address);
	blame->shut_out =
	    rules != NULL && marks_deny(runtime_marks(rules, &blame->act) & ~MARK_DENY);
}

/* Does a value deny it, other than "*"? */
static bool
names(const struct runtime_policy *policy, const struct runtime_act *act)
{
	const struct runtime_list *deny = &policy->deny[act->behavior];
	struct runtime_policy bare = { 0 };

	bare.deny[act->behavior] =
	    (struct runtime_list){ .values = deny->values, .count = deny->count };
	return runtime_objects(&bare, act);
}

static bool
is_to_blame(const struct blame *blame, const struct runtime_policy *policy)
{
	const struct observation *seen = blame->observation;

	if (policy->enforce && (seen->flags & OBSERVATION_DENIED) == 0)
		return false;
	/* What cannot be read might be anything that a policy names. */
	if ((seen->flags & OBSERVATION_CUT) != 0 && seen->target_length == 0 &&
	    policy->deny[seen->behavior].count > 0)
		return true;
	return policy->enforce && !blame->shut_out ? names(policy, &blame->act)
	                                           : runtime_objects(policy, &blame->act);
}

const struct runtime_policy *
blame_next(struct blame *blame)
{
	while (blame->rules != NULL && blame->next < blame->rules->count) {
		const struct runtime_policy *policy = blame->rules->policies[blame->next++];

		if (is_to_blame(blame, policy))
			return policy;
	}
	return NULL;
}

bool
blame_explains(const struct runtime_rules *rules, const struct record *record)
{
	const bool denied = (record->observation.flags & OBSERVATION_DENIED) != 0;
	const struct runtime_policy *policy;
	struct blame blame;

	blame_start(&blame, rules, record);
	while ((policy = blame_next(&blame)) != NULL && denied && !policy->enforce)
		continue;
	return policy != NULL;
}
