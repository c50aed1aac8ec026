/* Gives two policies' workloads, rules and peers values that are equal if they mean the same. */
#include <stdlib.h>

#include "conf/gate/compare.h"

struct known {
	uint64_t value;
	size_t rank;
};

static const struct known *
know(struct gate *gate, struct slice content)
{
	struct known *known = hash_get(&gate->values, content.data, content.length);

	if (known != NULL)
		return known;
	known = arena_array(&gate->arena, 1, sizeof(*known));
	arc4random_buf(&known->value, sizeof(known->value));
	/* Values are multiplied too, and an odd factor loses nothing. */
	known->value |= 1;
	known->rank = gate->values.count;
	arena_index(&gate->values, content.data, content.length, known);
	return known;
}

uint64_t
meaning_value(struct gate *gate, struct slice content)
{
	return know(gate, content)->value;
}

static void
put_number(struct buffer *content, uint64_t number)
{
	buffer_append(content, &number, sizeof(number));
}

static void
put_text(struct buffer *content, struct slice text)
{
	put_number(content, text.length);
	buffer_append_slice(content, text);
}

static void
put_patterns(struct gate *gate, struct buffer *content, const struct patterns *patterns)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < patterns->count; i++)
		sum += meaning_value(gate, patterns->items[i]);
	put_number(content, sum);
}

/* Empties the buffer. */
static const struct known *
finish(struct gate *gate, struct buffer *content)
{
	const struct known *known = know(gate, buffer_slice(content));

	buffer_free(content);
	return known;
}

struct member *
meaning_member(const struct gate *gate, enum age age, const struct policy_workload *workload)
{
	const struct edition *edition = &gate->editions[age];

	if (workload == NULL)
		return NULL;
	return edition->members[(const struct workload *)workload - edition->policy->workloads];
}

static uint64_t
workload_value(struct gate *gate, const struct policy_workload *workload)
{
	struct buffer content = { 0 };

	put_text(&content, slice_of(workload->host));
	put_number(&content, workload->remote);
	put_number(&content, workload->network);
	for (size_t i = 0; i < workload->port_count; i++) {
		const struct policy_port *port = &workload->ports[i];

		put_text(&content, slice_of(port->name));
		put_number(&content, port->port);
		put_number(&content, port->target_port);
		put_number(&content, port->proxy_protocol);
		put_number(&content, port->mode);
		put_number(&content, port->protocol);
	}
	return finish(gate, &content)->value;
}

/* The new policy comes first, so that widenings are listed in its order. */
static void
prepare_members(struct gate *gate, enum age age)
{
	struct edition *edition = &gate->editions[age];
	const struct policy *policy = edition->policy, *new = gate->editions[NEW].policy;

	edition->members =
	    arena_array(&gate->arena, policy->workload_count, sizeof(struct member *));
	for (size_t i = 0; i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;
		struct member *member = meaning_member(
		    gate, NEW, policy_find_workload(new, workload->tenant, workload->name));

		/* In another network its rules reach other hosts, so it counts as new. */
		if (member != NULL && member->network != workload->network)
			member->migrant = workload;
		if (member == NULL || member->migrant != NULL) {
			member = arena_array(&gate->arena, 1, sizeof(*member));
			member->host = workload->host;
			member->tenant = workload->tenant;
			member->network = workload->network;
			ARENA_APPEND(
			    &gate->arena, gate->members.items, gate->members.count, member);
		}
		member->in[age] = workload;
		member->values[age] = workload_value(gate, workload);
		edition->members[i] = member;
		if (age == NEW && workload->learn)
			ARENA_APPEND(
			    &gate->arena, gate->learners.items, gate->learners.count, member);
	}
}

static void
note_if_moved(struct gate *gate, uint32_t network, const struct address *declared)
{
	const struct network_address moved = { network, policy_address_judged(declared) };
	const struct member *owners[AGES];

	for (enum age age = OLD; age < AGES; age++)
		owners[age] = meaning_member(gate, age,
		    policy_find_address(gate->editions[age].policy, network, &moved.address));
	if (owners[OLD] != owners[NEW])
		ARENA_APPEND(&gate->arena, gate->moved.items, gate->moved.count, moved);
}

static void
find_moved(struct gate *gate, const struct policy *policy)
{
	for (size_t i = 0; i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;

		if (workload->ip != NULL)
			note_if_moved(gate, workload->network, workload->ip);
		for (size_t j = 0; j < workload->address_count; j++)
			note_if_moved(gate, workload->network, &workload->addresses[j]);
	}
}

static struct peer *
find_peer(struct gate *gate, uint64_t value, enum age age, const struct rule *rule, enum side side)
{
	struct peer *peer = hash_get(&gate->peers, &value, sizeof(value));

	if (peer != NULL)
		return peer;
	peer = arena_array(&gate->arena, 1, sizeof(*peer));
	*peer = (struct peer){ .rule = rule, .party = &rule->parties[side], .age = age };
	arena_index(&gate->peers, &value, sizeof(value), peer);
	if (peer->party->kind == PARTY_HOST)
		arena_index(&gate->hosts, peer->party->host, strlen(peer->party->host), peer);
	return peer;
}

static struct peer *
group_peer(struct gate *gate, enum age age, const struct rule *rule, enum side side)
{
	const struct edition *edition = &gate->editions[age];
	const uint32_t group = rule->parties[side].number;
	const struct numbers *numbers = &edition->policy->groups[group];
	uint64_t sum = 0;

	if (edition->groups[group] != NULL)
		return edition->groups[group];
	for (size_t i = 0; i < numbers->count; i++)
		sum += edition->members[numbers->items[i]]->values[age];
	struct peer *peer = find_peer(gate, sum, age, rule, side);

	for (size_t i = peer->members.count; i < numbers->count; i++)
		ARENA_APPEND(&gate->arena, peer->members.items, peer->members.count,
		    edition->members[numbers->items[i]]);
	return edition->groups[group] = peer;
}

/* Of an end that is not a group. */
static uint64_t
outsider_value(struct gate *gate, enum age age, const struct rule *rule, enum side side)
{
	const struct edition *edition = &gate->editions[age];
	const struct party *party = &rule->parties[side];
	struct buffer content = { 0 };

	put_number(&content, party->kind);
	if (party->kind == PARTY_CIDR) {
		buffer_append(&content, &party->prefix, sizeof(party->prefix));
	} else if (party->kind == PARTY_HOST) {
		put_text(&content, slice_of(party->host));
	} else if (party->kind == PARTY_AUTHORITY) {
		put_number(&content, edition->authorities[party->number].value);
		for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS; field++)
			put_patterns(gate, &content, &rule->names[field]);
	} else {
		put_number(&content, edition->key_sets[party->number].value);
		for (size_t i = 0; i < rule->claim_count; i++) {
			put_text(&content, rule->claims[i].name);
			put_patterns(gate, &content, &rule->claims[i].values);
		}
	}
	return finish(gate, &content)->value;
}

static uint64_t
credential_value(struct gate *gate, enum age age, const struct policy_credential *credential)
{
	struct buffer content = { 0 };

	if (credential == NULL)
		return 0;
	put_text(&content, slice_of(credential->tenant));
	put_text(&content, slice_of(credential->name));
	put_number(&content, age == NEW && credential_widening(gate, credential) != NULL);
	return finish(gate, &content)->value;
}

static void
note_port(struct gate *gate, struct peer *peer, uint32_t port)
{
	const uint64_t key[] = { (uintptr_t)peer, port };

	if (port == 0 || hash_get(&gate->peers, key, sizeof(key)) != NULL)
		return;
	arena_index(&gate->peers, key, sizeof(key), peer);
	ARENA_APPEND(&gate->arena, peer->ports.items, peer->ports.count, port);
}

static void
prepare_entry(struct gate *gate, enum age age, const struct rule *rule, struct entry *entry)
{
	const uint16_t scalars[] = { rule->deny, rule->audit, rule->egress, rule->ingress,
		rule->http, rule->any_transport, rule->lifts_guard, rule->port,
		(uint16_t)rule->transport, (uint16_t)rule->tls };
	struct buffer content = { 0 };

	entry->rule = rule;
	entry->credential = credential_value(gate, age, rule->credential);
	for (enum side side = SIDE_FROM; side < SIDES; side++) {
		const struct party *party = &rule->parties[side];
		const bool group = party->kind == PARTY_GROUP;
		const uint64_t value = group ? 0 : outsider_value(gate, age, rule, side);

		put_number(&content, value);
		if (group) {
			struct entries *named = &gate->editions[age].named[side][party->number];

			ARENA_APPEND(&gate->arena, named->items, named->count, entry);
			entry->ends[side] = group_peer(gate, age, rule, side);
		} else {
			entry->ends[side] = find_peer(gate, value, age, rule, side);
		}
	}
	note_port(gate, entry->ends[SIDE_TO], rule->port);
	entry->ends[SIDE_TO]->irregular |=
	    rule->port == 0 || rule->transport != TRANSPORT_TCP || rule->allow_ip_count > 0;
	buffer_append(&content, scalars, sizeof(scalars));
	put_text(&content, slice_of(rule->port_name));
	put_number(&content, entry->credential);
	put_patterns(gate, &content, &rule->methods);
	put_patterns(gate, &content, &rule->paths);
	buffer_append(&content, rule->allow_ips, rule->allow_ip_count * sizeof(*rule->allow_ips));
	const struct known *known = finish(gate, &content);

	entry->value = known->value;
	entry->rank = known->rank;
}

static void
prepare_rules(struct gate *gate, enum age age)
{
	struct edition *edition = &gate->editions[age];
	const struct policy *policy = edition->policy;

	edition->entries = arena_array(&gate->arena, policy->rule_count, sizeof(struct entry));
	edition->viewed = arena_array(&gate->arena, policy->rule_count, sizeof(struct entry *));
	edition->groups = arena_array(&gate->arena, policy->group_count, sizeof(struct peer *));
	for (enum side side = SIDE_FROM; side < SIDES; side++)
		edition->named[side] =
		    arena_array(&gate->arena, policy->group_count, sizeof(struct entries));
	for (size_t i = 0; i < policy->rule_count; i++) {
		if (policy->rules[i].egress || policy->rules[i].ingress)
			prepare_entry(gate, age, &policy->rules[i], &edition->entries[i]);
	}
}

void
meaning_prepare(struct gate *gate)
{
	prepare_members(gate, NEW);
	prepare_members(gate, OLD);
	prepare_rules(gate, NEW);
	prepare_rules(gate, OLD);
	find_moved(gate, gate->editions[NEW].policy);
	find_moved(gate, gate->editions[OLD].policy);
}

const struct peer *
meaning_host(const struct gate *gate, const char *host)
{
	return hash_get(&gate->hosts, host, strlen(host));
}

static bool
are_exact(const struct patterns *patterns)
{
	for (size_t i = 0; i < patterns->count; i++) {
		if (strchr(patterns->items[i].data, '*') != NULL)
			return false;
	}
	return patterns->count > 0;
}

/* A unit or an audience is shared by any number of callers, so it names none. */
static bool
names_its_callers(const struct rule *rule)
{
	for (size_t i = 0; i < rule->claim_count; i++) {
		if (slice_equal(rule->claims[i].name, SLICE("sub")) &&
		    are_exact(&rule->claims[i].values))
			return true;
	}
	return are_exact(&rule->names[CERTIFICATE_URI]) ||
	    are_exact(&rule->names[CERTIFICATE_DNS]) || are_exact(&rule->names[CERTIFICATE_CN]);
}

bool
meaning_is_open_ended(const struct rule *rule)
{
	const struct party *from = &rule->parties[SIDE_FROM], *to = &rule->parties[SIDE_TO];

	if (to->kind != PARTY_GROUP)
		return (to->kind == PARTY_HOST ? to->host[0] == '*' : to->prefix.bits < 128) ||
		    (rule->port == 0 && rule->transport != TRANSPORT_ICMP);
	if (from->kind == PARTY_CIDR)
		return from->prefix.bits < 128;
	return from->kind != PARTY_GROUP && !names_its_callers(rule);
}
