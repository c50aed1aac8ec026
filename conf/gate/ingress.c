/*
 * One caller of each class that can reach a workload, among those whose rules have changed.
 *
 * A caller has several traits: who it is, where it calls from, and its token. One that gains a call
 * needs a trait that a new rule allows, and at most one more, that an old rule denied.
 */
#include "conf/gate/compare.h"

struct traits {
	struct gate *gate;
	struct census *census;
	struct dialect dialect;
	bool differs[PARTY_TOKEN + 1]; /* by kind of peer */
	bool lifts;                    /* some deny for outsiders may be gone */
	bool denies_workloads;
	struct peers changed; /* of those known by a certificate or a token */
	struct callers allowed, denied;
};

static bool
is_signed(const struct peer *peer)
{
	return peer->party->kind == PARTY_AUTHORITY || peer->party->kind == PARTY_TOKEN;
}

static void
try_caller(const struct traits *traits, const struct caller *caller)
{
	const struct member *subject = traits->census->subject;
	struct call call = { .subject = subject, .ingress = true, .caller = *caller };

	for (size_t i = 0; i < subject->in[NEW]->port_count && traits->gate->effort > 0; i++) {
		call.port = subject->in[NEW]->ports[i].port;
		call_try(traits->gate, &call);
	}
}

/* Tries the trait by itself, if "alone", and keeps it for pairing. */
static void
add_trait(struct traits *traits, const struct caller *caller, bool alone, bool allowed, bool denied)
{
	struct arena *arena = &traits->census->arena;

	if (alone)
		try_caller(traits, caller);
	if (allowed)
		ARENA_APPEND(arena, traits->allowed.items, traits->allowed.count, *caller);
	if (denied)
		ARENA_APPEND(arena, traits->denied.items, traits->denied.count, *caller);
}

static void
add_allowed_workloads(struct traits *traits, const struct members *members)
{
	for (size_t i = 0; i < members->count && gate_spend(traits->gate, 10); i++) {
		struct member *member = members->items[i];

		if (member->tried != traits->census->number && member->in[NEW] != NULL)
			add_trait(
			    traits, &(struct caller){ .workload = member }, false, true, false);
		member->tried = traits->census->number;
	}
}

static void
add_workloads(struct traits *traits)
{
	const struct census *census = traits->census;

	for (size_t i = 0; i < census->changed.count; i++)
		add_trait(traits, &(struct caller){ .workload = census->changed.items[i] }, true,
		    false, traits->denies_workloads);
	if (!traits->lifts)
		return;
	for (size_t i = 0; i < census->peers.count; i++) {
		if (census->peers.items[i]->allowed)
			add_allowed_workloads(traits, &census->peers.items[i]->members);
	}
	add_allowed_workloads(traits, &traits->gate->learners);
}

static void
add_source(struct traits *traits, const struct address *source)
{
	const struct peers *peers = &traits->census->peers;
	bool differs = false, allowed = false, denied = false;

	gate_spend(traits->gate, peers->count);
	for (size_t i = 0; i < peers->count; i++) {
		const struct peer *peer = peers->items[i];

		if (peer->party->kind != PARTY_CIDR ||
		    !address_falls_in(&peer->party->prefix, source))
			continue;
		differs |= peer_differs(peer);
		allowed |= peer->allowed;
		denied |= peer->denied && peer_differs(peer);
	}
	add_trait(traits, &(struct caller){ .source = source }, differs, allowed, denied);
}

static void
add_sources(struct traits *traits)
{
	struct gate *gate = traits->gate;
	struct addresses classes = { 0 };

	if (traits->census->has_cidr &&
	    (traits->differs[PARTY_CIDR] || traits->lifts || traits->denied.count > 0))
		classes = address_classes(gate, traits->census);
	for (size_t i = 0; i < classes.count && gate->effort > 0; i++)
		add_source(traits, &classes.items[i]);
	for (size_t i = 0; i < gate->moved.count && gate_spend(gate, 10); i++) {
		if (census_meets(gate, traits->census, &gate->moved.items[i]))
			add_trait(traits,
			    &(struct caller){ .source = &gate->moved.items[i].address }, true, true,
			    true);
	}
}

static bool
meets_a_change(const struct traits *traits, const struct caller *caller)
{
	const struct call call = {
		.subject = traits->census->subject, .ingress = true, .caller = *caller
	};

	for (size_t i = 0; i < traits->changed.count && gate_spend(traits->gate, 4); i++) {
		if (ask_admits(traits->gate, traits->changed.items[i], &call))
			return true;
	}
	return false;
}

static void
add_outsiders(struct traits *traits, const struct peer *peer)
{
	const bool alone = peer->allowed && traits->differs[peer->party->kind];
	const bool denied = peer->denied && peer_differs(peer);

	if (!alone && !denied && !(peer->allowed && (traits->lifts || traits->denied.count > 0)))
		return;
	const struct callers samples =
	    caller_sample(traits->gate, traits->census, &traits->dialect, peer);

	for (size_t i = 0; i < samples.count; i++)
		add_trait(traits, &samples.items[i],
		    alone && (peer_differs(peer) || meets_a_change(traits, &samples.items[i])),
		    peer->allowed, denied);
}

static void
try_pairs(const struct traits *traits)
{
	for (size_t i = 0; i < traits->denied.count && traits->gate->effort > 0; i++) {
		struct arena arena = { 0 };

		for (size_t j = 0; j < traits->allowed.count && gate_spend(traits->gate, 1); j++) {
			struct caller both;

			if (caller_merge(
			        &arena, &traits->allowed.items[j], &traits->denied.items[i], &both))
				try_caller(traits, &both);
		}
		arena_free(&arena);
	}
}

void
ingress_compare(struct gate *gate, struct census *census)
{
	struct traits traits = {
		.gate = gate, .census = census, .dialect = caller_dialect(census)
	};

	for (size_t i = 0; i < census->peers.count; i++) {
		struct peer *peer = census->peers.items[i];
		const bool lifted = peer->denied && peer_differs(peer);

		if (is_signed(peer) && peer_differs(peer))
			ARENA_APPEND(
			    &census->arena, traits.changed.items, traits.changed.count, peer);
		traits.differs[peer->party->kind] |= peer_differs(peer);
		*(peer->party->kind == PARTY_GROUP ? &traits.denies_workloads : &traits.lifts) |=
		    lifted;
	}
	add_workloads(&traits);
	add_sources(&traits);
	for (size_t i = 0; i < census->peers.count && gate->effort > 0; i++) {
		if (is_signed(census->peers.items[i]))
			add_outsiders(&traits, census->peers.items[i]);
	}
	try_pairs(&traits);
}
