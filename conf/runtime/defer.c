#include "conf/runtime/defer.h"
#include "conf/runtime/model.h"

void
runtime_set_defer(struct runtime_set *set, size_t index, const struct runtime_set *earlier)
{
	static const struct runtime_policy none;
	struct runtime_policy *policy = &set->members[index].public;
	const struct runtime_policy *before;

	for (size_t i = 0; (before = runtime_set_policy(earlier, i)) != NULL; i++) {
		if (strcmp(before->name, policy->name) == 0)
			break;
	}
	if (before == NULL || before->enforce != policy->enforce)
		before = &none;
	policy->behaviors |= before->behaviors;
	memcpy(policy->allow, before->allow, sizeof(policy->allow));
	memcpy(policy->deny, before->deny, sizeof(policy->deny));
}
