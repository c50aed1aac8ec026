/* One call of each class that a workload can make, among those whose rules have changed. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/gate/compare.h"
#include "conf/policy/range.h"
#include "conf/yaml/word.h"

#define OTHER_PORT_FIRST 8000 /* where the search starts for a port that no rule names */

/* An address that a name might resolve to. */
struct resolution {
	struct address address;
	const struct prefix *changed; /* a cidr around it whose rules differ, or NULL */
	bool released;                /* it was a workload's */
};

struct survey {
	struct gate *gate;
	struct census *census;
	bool opened; /* the subject has begun to learn */
	struct resolution *resolutions;
	size_t resolution_count;
	bool guard_differs;  /* for every name */
	struct hash guarded; /* the ports for which that has been tried */
};

/* The peers whose rules speak of one destination. */
struct cover {
	struct arena arena;
	struct numbers ports;
	bool differs;
};

/* A range that the guard may now let a name into. */
struct lift {
	const struct prefix *prefix;
	const struct rule *rule; /* whose allow_ips has it, or NULL */
};

static struct lift
find_allow_ip(const struct view *view, const struct address *address)
{
	for (size_t i = 0; i < view->rules.count; i++) {
		const struct rule *rule = view->rules.items[i]->rule;

		for (size_t j = 0; j < rule->allow_ip_count && !rule->deny; j++) {
			if (address_falls_in(&rule->allow_ips[j], address))
				return (struct lift){ &rule->allow_ips[j], rule };
		}
	}
	return (struct lift){ 0 };
}

static size_t
count_allow_ips(const struct view *view)
{
	size_t count = 0;

	for (size_t i = 0; i < view->rules.count; i++)
		count += view->rules.items[i]->rule->allow_ip_count;
	return count;
}

static void
try_resolution(
    struct survey *survey, struct call call, const struct address *address, struct lift lift)
{
	const struct prefix alone = { *address, 128 };
	struct witness witness = { .rule = SIZE_MAX, .pattern = SLICE("") };
	struct decision decisions[AGES];
	char text[ADDRESS_TEXT_SIZE], note[2 * ADDRESS_TEXT_SIZE];

	gate_spend(survey->gate, 50);
	for (enum age age = OLD; age < AGES; age++) {
		const struct egress_query query = { .source = call.subject->in[age],
			.host = call.host,
			.port = call.port,
			.transport = call.transport };

		policy_guard(survey->gate->editions[age].policy, &query, address, &decisions[age]);
	}
	if (decisions[NEW].verdict == VERDICT_DENY || decisions[OLD].verdict != VERDICT_DENY)
		return;
	/* A new workload has had no guard; and an address that is given up is like any other. */
	if (decisions[OLD].rule[0] != '\0')
		witness.holds = HOLD_DENY;
	else if (strcmp(decisions[OLD].reason, REASON_PRIVATE) == 0 ||
	    (strcmp(decisions[OLD].reason, REASON_OWNED) != 0 &&
	        range_kind_of(address) == RANGE_PRIVATE))
		witness.holds = HOLD_GUARD;
	else if (strcmp(decisions[OLD].reason, REASON_OWNED) != 0)
		return;
	snprintf(note, sizeof(note), "a name may now resolve to %s",
	    prefix_format(lift.prefix != NULL ? lift.prefix : &alone, text));
	witness.note = note;
	call.resolved = address;
	report_widening(survey->gate, &call, lift.rule, &witness);
}

/* But for allow_ips, the guard treats all names alike, so one stands for them on each port. */
static bool
is_first_on_port(struct survey *survey, const struct call *call)
{
	const uint32_t key[] = { call->transport, call->port };

	if (hash_get(&survey->guarded, key, sizeof(key)) != NULL)
		return false;
	arena_index(&survey->guarded, key, sizeof(key), survey);
	return true;
}

static void
compare_guard(struct survey *survey, const struct call *call, const struct view views[AGES])
{
	const size_t lifts = count_allow_ips(&views[NEW]);
	const bool own = lifts > 0 && views[OLD].sum != views[NEW].sum;
	const bool common = survey->guard_differs &&
	    (lifts + count_allow_ips(&views[OLD]) > 0 || is_first_on_port(survey, call));

	for (size_t i = 0; (own || common) && i < survey->resolution_count; i++) {
		const struct resolution *resolution = &survey->resolutions[i];
		struct lift lift = find_allow_ip(&views[NEW], &resolution->address);

		if (!gate_spend(survey->gate, 1 + views[NEW].rules.count + lifts))
			return;
		if (!own || lift.rule == NULL)
			lift = (struct lift){ .prefix = resolution->changed };
		if (lift.rule != NULL || (common && (lift.prefix != NULL || resolution->released)))
			try_resolution(survey, *call, &resolution->address, lift);
	}
}

static void
try_port(struct survey *survey, struct call call, enum transport transport, uint32_t port)
{
	struct view views[AGES];

	call.transport = transport;
	call.port = (uint16_t)port;
	if (survey->gate->effort == 0)
		return;
	ask_view(survey->gate, NEW, &call, &views[NEW]);
	if (views[NEW].connection.verdict == VERDICT_DENY)
		return;
	ask_view(survey->gate, OLD, &call, &views[OLD]);
	call_compare(survey->gate, &call, views);
	if (call.address == NULL && views[NEW].connection.target == NULL &&
	    views[NEW].connection.port == port)
		compare_guard(survey, &call, views);
}

static void
try_workload(struct survey *survey, struct call call, const struct policy_workload *callee)
{
	for (size_t i = 0; i < callee->port_count; i++)
		try_port(survey, call, TRANSPORT_TCP, callee->ports[i].port);
	if (policy_find_port(callee, PORT_HTTP) == NULL)
		try_port(survey, call, TRANSPORT_TCP, PORT_HTTP);
	try_port(survey, call, TRANSPORT_ICMP, 0);
}

static void
cover_with(const struct survey *survey, struct cover *cover, const struct peer *peer)
{
	if (peer == NULL || peer->counted != survey->census->number)
		return;
	cover->differs |= peer_differs(peer);
	gate_spend(survey->gate, peer->ports.count);
	for (size_t i = 0; i < peer->ports.count; i++)
		ARENA_APPEND(
		    &cover->arena, cover->ports.items, cover->ports.count, peer->ports.items[i]);
}

static int
compare_ports(const void *one, const void *other)
{
	return (int)*(const uint32_t *)one - (int)*(const uint32_t *)other;
}

/* Each port that a rule names, those with a meaning of their own, and one other. */
static void
try_outside(struct survey *survey, const struct call *call, struct cover *cover)
{
	struct numbers *ports = &cover->ports;
	uint32_t other = OTHER_PORT_FIRST;

	ARENA_APPEND(&cover->arena, ports->items, ports->count, PORT_HTTPS);
	ARENA_APPEND(&cover->arena, ports->items, ports->count, PORT_HTTP);
	qsort(ports->items, ports->count, sizeof(*ports->items), compare_ports);
	while (bsearch(&other, ports->items, ports->count, sizeof(other), compare_ports) != NULL &&
	    (other = other % UINT16_MAX + 1) != OTHER_PORT_FIRST)
		continue;
	for (enum transport transport = TRANSPORT_TCP; transport <= TRANSPORT_UDP; transport++) {
		try_port(survey, *call, transport, PORT_HTTPS);
		for (size_t i = 0; i < ports->count; i++) {
			if (ports->items[i] != PORT_HTTPS &&
			    (i == 0 || ports->items[i] != ports->items[i - 1]))
				try_port(survey, *call, transport, ports->items[i]);
		}
		try_port(survey, *call, transport, other);
	}
	try_port(survey, *call, TRANSPORT_ICMP, 0);
}

static void
try_host(struct survey *survey, const char *host)
{
	const struct call call = { .subject = survey->census->subject, .host = host };
	struct cover cover = { .differs = survey->opened || survey->guard_differs };
	char wildcard[HOST_SIZE + 1];

	cover_with(survey, &cover, meaning_host(survey->gate, host));
	for (const char *dot = host; (dot = strchr(dot + 1, '.')) != NULL;) {
		snprintf(wildcard, sizeof(wildcard), "*%s", dot);
		cover_with(survey, &cover, meaning_host(survey->gate, wildcard));
	}
	cover_with(survey, &cover, meaning_host(survey->gate, "*"));
	/* The guard tells a name's ports apart by the cidr rules too. */
	for (size_t i = 0;
	     cover.differs && survey->census->has_cidr && i < survey->census->peers.count; i++) {
		const struct peer *peer = survey->census->peers.items[i];

		if (gate_spend(survey->gate, 1) && peer->party->kind == PARTY_CIDR)
			cover_with(survey, &cover, peer);
	}
	if (gate_spend(survey->gate, 50) && cover.differs)
		try_outside(survey, &call, &cover);
	arena_free(&cover.arena);
}

/* A name that the wildcard covers, and that no narrower pattern does. */
static void
try_wildcard(struct survey *survey, const char *pattern)
{
	char name[2 * HOST_SIZE], host[HOST_SIZE], number[sizeof("4294967295")] = "";

	for (uint32_t i = 1;; snprintf(number, sizeof(number), "%u", i++)) {
		if (pattern[1] != '\0')
			snprintf(name, sizeof(name), "*%s%s", number, pattern + 1);
		else
			snprintf(name, sizeof(name), "*.example%s", number);
		if (pattern[1] == '\0' && meaning_host(survey->gate, name) != NULL)
			continue;
		name[0] = 'x';
		if (meaning_host(survey->gate, name) == NULL)
			break;
	}
	if (word_host(slice_of(name), host) == 0)
		try_host(survey, host);
	else if (strlen(pattern) < strlen(name))
		report_undecided(
		    survey->gate, "", pattern, "the name is too long to find an example under");
}

/* Returns a cidr around it whose rules differ, or NULL. */
static const struct prefix *
try_address(struct survey *survey, const struct address *address, bool moved)
{
	const struct census *census = survey->census;
	const struct policy_workload *owner = policy_find_address(
	    survey->gate->editions[NEW].policy, census->subject->network, address);
	char host[ADDRESS_TEXT_SIZE];
	const struct call call = { .subject = census->subject,
		.host = address_format(address, host),
		.address = address };
	const struct address judged = policy_address_judged(address);
	struct cover cover = { .differs = survey->opened || moved };
	const struct prefix *changed = NULL;

	gate_spend(survey->gate, 50 + census->peers.count);
	for (size_t i = 0; i < census->peers.count && census->has_cidr; i++) {
		const struct peer *peer = census->peers.items[i];
		const struct prefix *prefix = &peer->party->prefix;

		if (peer->party->kind != PARTY_CIDR ||
		    (!prefix_contains(prefix, address) && !prefix_contains(prefix, &judged)))
			continue;
		cover_with(survey, &cover, peer);
		changed = peer_differs(peer) ? prefix : changed;
	}
	if (owner != NULL && moved)
		try_workload(survey, call, owner);
	else if (owner == NULL && cover.differs)
		try_outside(survey, &call, &cover);
	arena_free(&cover.arena);
	return changed;
}

static void
add_resolution(struct survey *survey, struct resolution resolution)
{
	ARENA_APPEND(
	    &survey->census->arena, survey->resolutions, survey->resolution_count, resolution);
	survey->guard_differs |= resolution.changed != NULL || resolution.released;
}

static void
try_addresses(struct survey *survey)
{
	struct gate *gate = survey->gate;
	struct addresses classes = { 0 };

	if (survey->census->prefixes.count > 0 || survey->opened)
		classes = address_classes(gate, survey->census);
	for (size_t i = 0; i < classes.count && gate->effort > 0; i++) {
		const struct prefix *changed = try_address(survey, &classes.items[i], false);

		add_resolution(survey, (struct resolution){ classes.items[i], changed, false });
	}
	for (size_t i = 0; i < gate->moved.count && gate_spend(gate, 10); i++) {
		const struct network_address *moved = &gate->moved.items[i];

		if (census_meets(gate, survey->census, moved))
			try_address(survey, &moved->address, true);
		if (moved->network == survey->census->subject->network &&
		    policy_find_address(
		        gate->editions[NEW].policy, moved->network, &moved->address) == NULL)
			add_resolution(survey, (struct resolution){ moved->address, NULL, true });
	}
}

/* Is it a name whose own rules are as they were, and that can show nothing new of the guard? */
static bool
is_settled(const struct survey *survey, const struct peer *peer)
{
	if (peer_differs(peer) || peer->party->host[0] == '*' ||
	    (survey->guard_differs && peer->irregular))
		return false;
	for (size_t i = 0; survey->guard_differs && i < peer->ports.count; i++) {
		const uint32_t key[] = { TRANSPORT_TCP, peer->ports.items[i] };

		if (hash_get(&survey->guarded, key, sizeof(key)) == NULL)
			return false;
	}
	return true;
}

static void
try_hosts(struct survey *survey)
{
	const struct peers *peers = &survey->census->peers;
	bool sweeping = survey->opened; /* a change may bear on names that it does not name */

	for (size_t i = 0; i < peers->count; i++)
		sweeping |= peer_differs(peers->items[i]) && peers->items[i]->party->host[0] == '*';
	if (survey->census->subject->in[NEW]->learn)
		try_wildcard(survey, "*");
	for (size_t i = 0; i < peers->count && gate_spend(survey->gate, 2); i++) {
		const struct party *party = peers->items[i]->party;

		if (party->kind == PARTY_HOST && (sweeping || !is_settled(survey, peers->items[i])))
			(party->host[0] == '*' ? try_wildcard : try_host)(survey, party->host);
	}
}

void
egress_compare(struct gate *gate, struct census *census)
{
	const struct member *subject = census->subject;
	struct survey survey = { .gate = gate,
		.census = census,
		.opened = subject->in[NEW]->learn &&
		    (subject->in[OLD] == NULL || !subject->in[OLD]->learn ||
		        subject->in[OLD]->remote) };

	/* The first call that learning lets through is its example, and this one tells most. */
	if (survey.opened)
		try_wildcard(&survey, "*");
	for (size_t i = 0; i < census->changed.count; i++) {
		const struct member *callee = census->changed.items[i];

		try_workload(&survey, (struct call){ .subject = subject, .host = callee->host },
		    callee->in[NEW]);
	}
	try_addresses(&survey);
	try_hosts(&survey);
	hash_free(&survey.guarded, NULL);
}
