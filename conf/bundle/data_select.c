#include <stdlib.h>

#include "conf/bundle/data_select.h"

/* Which of a group's members a set has. */
enum view {
	VIEW_ALL,
	VIEW_SELECTED,
	VIEW_PINGED, /* and not selected */
	VIEWS,
};

struct selector {
	struct data_share *share;
	struct data_set **views; /* of each group, once made */
	struct hash sets;        /* by their members */
	uint8_t *marked;         /* for each group, what its members were marked with */
};

static int
choose(struct data_share *share, const struct data_selection *selection, struct report *report)
{
	const struct policy *policy = share->policy;
	const uint32_t before = report->errors;

	for (size_t i = 0; i < policy->workload_count && selection->workload_count == 0; i++) {
		const struct policy_workload *workload = policy_workload(policy, i);

		if (share->whole ? !workload->remote
		                 : policy_places(workload, selection->node, NULL))
			share->needs[i] = NEED_SELECTED;
	}
	for (size_t i = 0; i < selection->workload_count; i++) {
		struct buffer why = { 0 };
		const struct policy_workload *workload =
		    policy_resolve_workload(policy, selection->workloads[i], &why);

		if (workload != NULL && (selection->node != NULL || workload->remote))
			policy_places(
			    workload, selection->node ? selection->node : "any node", &why);
		if (workload == NULL || buffer_length(&why) > 0)
			report_error(report, (struct place){ 0 }, "%s", buffer_slice(&why).data);
		else
			share->needs[(const struct workload *)workload - policy->workloads] =
			    NEED_SELECTED;
		buffer_free(&why);
	}
	return report->errors > before ? -EINVAL : 0;
}

static int
compare_hosts(const void *one, const void *other, void *policy)
{
	return strcmp(policy_workload(policy, *(const uint32_t *)one)->host,
	    policy_workload(policy, *(const uint32_t *)other)->host);
}

static int
compare_sets(const void *one, const void *other, void *policy)
{
	const struct numbers *left = &(*(struct data_set *const *)one)->members;
	const struct numbers *right = &(*(struct data_set *const *)other)->members;

	for (size_t i = 0; i < left->count && i < right->count; i++) {
		if (left->items[i] != right->items[i])
			return compare_hosts(&left->items[i], &right->items[i], policy);
	}
	return (left->count > right->count) - (left->count < right->count);
}

static struct data_set *
make_set(struct selector *selector, const struct numbers *group, enum view view)
{
	struct data_share *share = selector->share;
	struct numbers members = { arena_array(&share->arena, group->count + 1, sizeof(uint32_t)),
		0 };

	for (size_t i = 0; i < group->count; i++) {
		const uint8_t needs = share->needs[group->items[i]];

		if (view == VIEW_ALL ||
		    (needs & NEED_SELECTED ? view == VIEW_SELECTED
		                           : view == VIEW_PINGED && (needs & NEED_PINGED)))
			members.items[members.count++] = group->items[i];
	}
	qsort_r(
	    members.items, members.count, sizeof(uint32_t), compare_hosts, (void *)share->policy);
	const size_t length = members.count * sizeof(uint32_t);
	struct data_set *set = hash_get(&selector->sets, members.items, length);

	if (set == NULL) {
		set = arena_array(&share->arena, 1, sizeof(*set));
		set->members = members;
		arena_index(&selector->sets, members.items, length, set);
	}
	return set;
}

/* NULL if it has no members, or the party is no group. */
static struct data_set *
set_of(struct selector *selector, const struct party *party, enum view view)
{
	if (party->kind != PARTY_GROUP)
		return NULL;
	struct data_set **set = &selector->views[party->number * VIEWS + view];

	if (*set == NULL)
		*set = make_set(selector, &selector->share->policy->groups[party->number], view);
	return (*set)->members.count > 0 ? *set : NULL;
}

static void
add_half(struct data_share *share, const struct rule *rule, enum side side, struct data_set *from,
    struct data_set *to)
{
	const struct data_half half = { rule, side, { from, to } };
	struct data_set *const sets[] = { from, to };

	ARENA_APPEND(&share->arena, share->halves, share->half_count, half);
	for (size_t i = 0; i < COUNT(sets); i++) {
		if (sets[i] == NULL || sets[i]->used || sets[i]->members.count == 1)
			continue;
		sets[i]->used = true;
		ARENA_APPEND(&share->arena, share->groups, share->group_count, sets[i]);
	}
}

static void
mark_party(struct selector *selector, const struct party *party, uint8_t needs)
{
	if (party->kind != PARTY_GROUP || (selector->marked[party->number] & needs) == needs)
		return;
	const struct numbers *group = &selector->share->policy->groups[party->number];

	selector->marked[party->number] |= needs;
	for (size_t i = 0; i < group->count; i++)
		selector->share->needs[group->items[i]] |= needs;
}

/* Marks all of a tenant's workloads, by way of a table that mark_others() reads. */
static void
mark_tenant(struct selector *selector, struct hash *tenants, const char *tenant, uint8_t needs)
{
	uint8_t *known = hash_get(tenants, tenant, strlen(tenant));

	if (known == NULL) {
		known = arena_array(&selector->share->arena, 1, 1);
		arena_index(tenants, tenant, strlen(tenant), known);
	}
	*known |= needs;
}

static void
take_rule(struct selector *selector, const struct rule *rule, struct hash *tenants)
{
	const struct party *from = &rule->parties[SIDE_FROM], *to = &rule->parties[SIDE_TO];
	struct data_set *callers = rule->egress ? set_of(selector, from, VIEW_SELECTED) : NULL;
	struct data_set *callees = rule->ingress ? set_of(selector, to, VIEW_SELECTED) : NULL;

	if (callers != NULL) {
		add_half(selector->share, rule, SIDE_FROM, callers, set_of(selector, to, VIEW_ALL));
		mark_party(selector, to,
		    NEED_CALLED |
		        (rule->transport == TRANSPORT_ICMP && !rule->deny ? NEED_PINGED : 0));
	}
	/* Left out, a neighbour's bare name would pass for a host outside. */
	if (callers != NULL && to->kind == PARTY_HOST && strcmp(to->host, "*") == 0)
		mark_tenant(selector, tenants,
		    policy_workload(selector->share->policy, callers->members.items[0])->tenant,
		    NEED_NAMED);
	if (callees != NULL) {
		add_half(selector->share, rule, SIDE_TO, set_of(selector, from, VIEW_ALL), callees);
		mark_party(selector, from, NEED_NAMED);
	}
}

/* Those that bear on a decision though no rule names them. */
static void
mark_others(struct selector *selector, struct hash *tenants)
{
	struct data_share *share = selector->share;
	const struct policy_workload *workload;
	struct hash selected = { 0 }, networks = { 0 };

	for (size_t i = 0; (workload = policy_workload(share->policy, i)) != NULL; i++) {
		if (!(share->needs[i] & NEED_SELECTED))
			continue;
		mark_tenant(selector, &selected, workload->tenant, 0);
		arena_index(&networks, &workload->network, sizeof(workload->network), workload);
		if (workload->learn)
			mark_tenant(selector, tenants, workload->tenant, NEED_CALLED | NEED_PINGED);
	}
	for (size_t i = 0; (workload = policy_workload(share->policy, i)) != NULL; i++) {
		const size_t length = strlen(workload->tenant);
		const uint8_t *needs = hash_get(tenants, workload->tenant, length);
		const bool addressed = (workload->ip != NULL || workload->address_count > 0) &&
		    hash_get(&networks, &workload->network, sizeof(workload->network)) != NULL;

		if (needs != NULL)
			share->needs[i] |= *needs;
		/* A learner may call any neighbour, and an address is judged as its workload. */
		if (share->whole || addressed ||
		    (workload->learn && hash_get(&selected, workload->tenant, length) != NULL))
			share->needs[i] |= NEED_NAMED;
	}
	hash_free(&selected, NULL);
	hash_free(&networks, NULL);
}

static void
take_consent(struct selector *selector, const struct rule *rule)
{
	if (!rule->ingress || rule->port != 0 || rule->port_name[0] != '\0' ||
	    (rule->transport != TRANSPORT_ICMP && !rule->any_transport))
		return;
	struct data_set *callers = set_of(selector, &rule->parties[SIDE_FROM], VIEW_SELECTED);
	struct data_set *callees = set_of(selector, &rule->parties[SIDE_TO], VIEW_PINGED);

	if (callers != NULL && callees != NULL)
		add_half(selector->share, rule, SIDE_TO, callers, callees);
}

int
data_select(const struct policy *policy, const struct data_selection *selection,
    struct data_share *share, struct report *report)
{
	struct selector selector = { .share = share };
	struct hash tenants = { 0 };

	*share = (struct data_share){ .policy = policy,
		.whole = selection->node == NULL && selection->workload_count == 0 };
	share->needs = arena_array(&share->arena, policy->workload_count, 1);
	if (choose(share, selection, report) != 0)
		return -EINVAL;
	selector.views = arena_array(&share->arena, policy->group_count, VIEWS * sizeof(void *));
	selector.marked = arena_array(&share->arena, policy->group_count, 1);
	for (size_t i = 0; i < policy->rule_count; i++)
		take_rule(&selector, &policy->rules[i], &tenants);
	mark_others(&selector, &tenants);
	data_select_objects(share);
	for (size_t i = 0; i < policy->rule_count; i++)
		take_consent(&selector, &policy->rules[i]);
	if (share->group_count > 0)
		qsort_r(share->groups, share->group_count, sizeof(void *), compare_sets,
		    (void *)policy);
	for (uint32_t i = 0; i < share->group_count; i++)
		share->groups[i]->number = i;
	hash_free(&selector.sets, NULL);
	hash_free(&tenants, NULL);
	return 0;
}
