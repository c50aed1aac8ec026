/* The hosts and ports that a workload may call. */
#include <stdio.h>

#include "conf/policy/model.h"

struct walk {
	const struct policy *policy;
	const struct policy_workload *caller;
	void (*visit)(void *context, const char *host, const char *alias, uint16_t port);
	void *context;
	struct hash seen;
};

static void
offer_one(struct walk *walk, const char *host, const char *alias, uint16_t port)
{
	const struct egress_query query = { .source = walk->caller, .host = host, .port = port };
	struct decision decision;
	char key[HOST_SIZE + sizeof(":65535")];
	const size_t length = (size_t)snprintf(key, sizeof(key), "%s:%u", host, port);

	if (hash_get(&walk->seen, key, length) != NULL)
		return;
	arena_index(&walk->seen, key, length, walk);
	policy_decide_egress(walk->policy, &query, &decision);
	if (decision.verdict != VERDICT_DENY)
		walk->visit(walk->context, host, alias, port);
}

static void
offer(struct walk *walk, const char *host, const char *alias, uint16_t port)
{
	offer_one(walk, host, alias, port);
	if (port == PORT_HTTPS)
		offer_one(walk, host, alias, PORT_HTTP);
}

static void
offer_group(struct walk *walk, const struct rule *rule)
{
	const struct numbers *members = &walk->policy->groups[rule->parties[SIDE_TO].number];

	for (size_t i = 0; i < members->count; i++) {
		const struct policy_workload *callee =
		    policy_workload(walk->policy, members->items[i]);
		const bool neighbour = strcmp(callee->tenant, walk->caller->tenant) == 0;

		for (size_t j = 0; j < callee->port_count; j++) {
			if (rule_covers_port(rule, &callee->ports[j]))
				offer(walk, callee->host, neighbour ? callee->name : "",
				    callee->ports[j].port);
		}
	}
}

static bool
is_caller(const struct rule *rule, const struct policy_workload *workload)
{
	const struct numbers *groups = workload_groups(workload, SIDE_FROM);

	for (size_t i = 0; i < groups->count; i++) {
		if (groups->items[i] == rule->parties[SIDE_FROM].number)
			return true;
	}
	return false;
}

void
policy_dependencies(const struct policy *policy, const struct policy_workload *workload,
    void (*visit)(void *context, const char *host, const char *alias, uint16_t port), void *context)
{
	struct walk walk = {
		.policy = policy, .caller = workload, .visit = visit, .context = context
	};

	for (size_t i = 0; workload != NULL && i < policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i];
		const struct party *to = &rule->parties[SIDE_TO];

		if (rule->deny || !rule->egress || rule->transport != TRANSPORT_TCP ||
		    !is_caller(rule, workload))
			continue;
		if (to->kind == PARTY_GROUP)
			offer_group(&walk, rule);
		else if (to->kind == PARTY_HOST && to->host[0] != '*')
			offer(&walk, to->host, "", rule->port != 0 ? rule->port : PORT_HTTPS);
	}
	hash_free(&walk.seen, NULL);
}
