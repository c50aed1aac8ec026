/* For one side of a workload's calls: the peers that rules give it, and which have changed. */
#include "conf/gate/compare.h"

static void
note_prefix(struct census *census, const struct prefix *prefix)
{
	ARENA_APPEND(&census->arena, census->prefixes.items, census->prefixes.count, prefix);
}

static void
count_rule(struct census *census, enum age age, const struct entry *entry)
{
	const struct rule *rule = entry->rule;
	struct peer *peer = entry->ends[census->far];
	const bool granting = census->side == SIDE_FROM && member_is_granted(census->subject, age);

	if (peer->counted != census->number) {
		peer->counted = census->number;
		peer->sums[OLD] = peer->sums[NEW] = 0;
		peer->allowed = peer->denied = false;
		ARENA_APPEND(&census->arena, census->peers.items, census->peers.count, peer);
		if (peer->party->kind == PARTY_CIDR)
			note_prefix(census, &peer->party->prefix);
	}
	/* The same rule means something else once the subject's ports have changed. */
	peer->sums[age] += entry_value(entry, granting) * census->subject->values[age];
	peer->allowed |= age == NEW && !rule->deny;
	peer->denied |= age == OLD && rule->deny;
	if (peer->party->kind == PARTY_CIDR) {
		census->has_cidr = true;
		census->denies_ipv6 |= rule->deny && !address_is_ipv4(&peer->party->prefix.address);
	}
	for (size_t i = 0; i < rule->allow_ip_count; i++)
		note_prefix(census, &rule->allow_ips[i]);
}

static void
count_rules(struct gate *gate, struct census *census, enum age age)
{
	if (census->subject->in[age] == NULL)
		return;
	const struct numbers *groups = workload_groups(census->subject->in[age], census->side);

	for (size_t i = 0; i < groups->count; i++) {
		const struct entries *named =
		    &gate->editions[age].named[census->side][groups->items[i]];

		gate_spend(gate, named->count);
		for (size_t j = 0; j < named->count; j++)
			count_rule(census, age, named->items[j]);
	}
}

static void
add_to_member(struct census *census, struct member *member, uint64_t delta)
{
	if (member->counted != census->number) {
		member->counted = census->number;
		member->delta = 0;
		ARENA_APPEND(&census->arena, census->changed.items, census->changed.count, member);
	}
	member->delta += delta;
}

/* A workload that only moves from one group to another with the same rules cancels out. */
static void
spread_over_members(struct gate *gate, struct census *census, const struct peer *group)
{
	gate_spend(gate, group->members.count);
	for (size_t i = 0; i < group->members.count; i++) {
		struct member *member = group->members.items[i];

		add_to_member(census, member,
		    group->sums[NEW] * member->values[NEW] -
		        group->sums[OLD] * member->values[OLD]);
	}
}

/* Learning counts as one more rule, between the learner and each workload of its tenant. */
static void
count_learning(struct gate *gate, struct census *census)
{
	struct member *subject = census->subject;
	const bool outward = census->side == SIDE_FROM;
	const struct members *others = outward ? &gate->members : &gate->learners;

	if (outward && !subject->in[NEW]->learn)
		return;
	gate_spend(gate, others->count);
	for (size_t i = 0; i < others->count; i++) {
		struct member *other = others->items[i];
		const struct member *learner = outward ? subject : other;
		const bool learned = learner->in[OLD] != NULL && learner->in[OLD]->learn;

		census->differs |= !learned;
		if (strcmp(other->tenant, subject->tenant) == 0)
			add_to_member(census, other,
			    subject->values[NEW] * other->values[NEW] -
			        (learned ? subject->values[OLD] * other->values[OLD] : 0));
	}
}

void
census_take(struct gate *gate, struct member *subject, enum side side, struct census *census)
{
	size_t kept = 0;

	*census = (struct census){ .subject = subject,
		.side = side,
		.far = side == SIDE_FROM ? SIDE_TO : SIDE_FROM,
		.number = ++gate->censuses,
		.differs = gate->moved.count > 0 };
	count_rules(gate, census, NEW);
	count_rules(gate, census, OLD);
	for (size_t i = 0; i < census->peers.count; i++) {
		const struct peer *peer = census->peers.items[i];

		census->differs |= peer_differs(peer);
		if (peer_differs(peer))
			spread_over_members(gate, census, peer);
	}
	count_learning(gate, census);
	for (size_t i = 0; i < census->changed.count; i++) {
		struct member *member = census->changed.items[i];

		if (member->delta != 0 && member->in[NEW] != NULL)
			census->changed.items[kept++] = member;
	}
	census->changed.count = kept;
	census->differs |= kept > 0;
}

bool
census_meets(
    const struct gate *gate, const struct census *census, const struct network_address *moved)
{
	if (moved->network != census->subject->network)
		return false;
	if (census->has_cidr || (census->side == SIDE_FROM && census->subject->in[NEW]->learn))
		return true;
	for (enum age age = OLD; age < AGES; age++) {
		const struct edition *edition = &gate->editions[age];
		const struct policy_workload *owner =
		    policy_find_address(edition->policy, moved->network, &moved->address);

		if (owner == NULL)
			continue;
		const struct numbers *groups = workload_groups(owner, census->far);

		for (size_t i = 0; i < groups->count; i++) {
			if (edition->groups[groups->items[i]]->counted == census->number)
				return true;
		}
		if (census->side == SIDE_TO && owner->learn)
			return true;
	}
	return false;
}
