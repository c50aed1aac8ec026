/* From the parties to a call, and its port, to the rules that speak of it. */
#include <sys/param.h>

#include "conf/policy/model.h"
#include "conf/policy/path.h"

#define SCANNED_MAX 8 /* rules in a bucket with no sieve */

/* One party is always a group. The other is described by the kind, the bits and the text. */
struct key {
	uint32_t group;
	uint16_t port;
	uint8_t kind; /* the other's side, then its party_kind */
	uint8_t bits; /* of a prefix; for a certificate's name, its field plus one */
	char text[HOST_SIZE];
	size_t length; /* of the text */
};

const struct policy_request every_request;

static void
set_key(struct key *key, enum side side, enum party_kind kind, const void *text, size_t length)
{
	key->kind = (uint8_t)(side << 4 | kind);
	key->bits = 0;
	key->length = length;
	memcpy(key->text, text, length);
}

static void
set_prefix_key(struct key *key, enum side side, const struct address *address, uint32_t bits)
{
	struct address masked = { 0 };

	memcpy(masked.bytes, address->bytes, bits / 8);
	if (bits % 8 != 0)
		masked.bytes[bits / 8] = address->bytes[bits / 8] & (uint8_t)(0xff00 >> bits % 8);
	set_key(key, side, PARTY_CIDR, &masked, sizeof(masked));
	key->bits = (uint8_t)bits;
}

/* Names that some field takes for the same have one stem, but for its case. */
static struct slice
name_stem(struct slice name)
{
	while (name.length > 0 && name.data[name.length - 1] == '.')
		name.length--;
	return (struct slice){ name.data, MIN(name.length, HOST_SIZE) };
}

static void
set_name_key(struct key *key, enum certificate_field field, struct slice name)
{
	const struct slice stem = name_stem(name);

	set_key(key, SIDE_FROM, PARTY_AUTHORITY, stem.data, stem.length);
	for (size_t i = 0; i < stem.length; i++)
		key->text[i] = slice_fold(key->text[i]);
	key->bits = (uint8_t)(field + 1);
}

/* The first field in which the rule asks for one name, with no star; or CERTIFICATE_FIELDS. */
static enum certificate_field
exact_field(const struct rule *rule)
{
	enum certificate_field field = 0;

	while (field < CERTIFICATE_FIELDS &&
	    (rule->names[field].count != 1 ||
	        strchr(rule->names[field].items[0].data, '*') != NULL))
		field++;
	return field;
}

static struct bucket *
find_bucket(const struct policy *policy, struct key *key, uint16_t port)
{
	key->port = port;
	return hash_get(&policy->index, key, offsetof(struct key, text) + key->length);
}

static struct bucket *
make_bucket(struct policy *policy, struct key *key, uint16_t port)
{
	struct bucket *bucket = find_bucket(policy, key, port);

	if (bucket == NULL) {
		bucket = arena_array(&policy->arena, 1, sizeof(*bucket));
		arena_index(&policy->index, key, offsetof(struct key, text) + key->length, bucket);
	}
	return bucket;
}

static void
note_prefix_length(struct policy *policy, enum side side, const struct prefix *prefix)
{
	struct numbers *lengths = &policy->prefix_lengths[side][address_is_ipv4(&prefix->address)];

	for (size_t i = 0; i < lengths->count; i++) {
		if (lengths->items[i] == prefix->bits)
			return;
	}
	ARENA_APPEND(&policy->arena, lengths->items, lengths->count, prefix->bits);
}

static void
index_rule(struct policy *policy, const struct rule *rule)
{
	const enum side side = rule->parties[SIDE_TO].kind == PARTY_GROUP ? SIDE_FROM : SIDE_TO;
	const struct party *other = &rule->parties[side];
	const enum certificate_field field = exact_field(rule);
	struct key key = { .group = rule->parties[side == SIDE_TO ? SIDE_FROM : SIDE_TO].number };

	if (other->kind == PARTY_GROUP) {
		set_key(&key, side, PARTY_GROUP, &other->number, sizeof(other->number));
	} else if (other->kind == PARTY_CIDR) {
		set_prefix_key(&key, side, &other->prefix.address, other->prefix.bits);
		note_prefix_length(policy, side, &other->prefix);
	} else if (other->kind == PARTY_AUTHORITY && field < CERTIFICATE_FIELDS) {
		set_name_key(&key, field, rule->names[field].items[0]);
	} else {
		/* A wildcard is filed under what follows its star. */
		const bool wildcard = other->host[0] == '*';

		set_key(&key, side, other->kind, other->host + wildcard,
		    strlen(other->host + wildcard));
		policy->has_wildcards |= wildcard;
	}
	/* The bucket for any port always exists, so that strangers cost one lookup and not two. */
	struct bucket *bucket = make_bucket(policy, &key, 0);

	if (rule->port != 0 && rule->egress && !rule->deny)
		bucket->some_allow = rule_prefer(bucket->some_allow, rule);
	bucket = make_bucket(policy, &key, rule->port);
	ARENA_APPEND(&policy->arena, bucket->rules.items, bucket->rules.count, rule);
}

static void
prepare_paths(struct policy *policy, struct rule *rule)
{
	rule->any_path = rule->paths.count == 0;
	for (size_t i = 0; i < rule->paths.count; i++) {
		const struct slice pattern = rule->paths.items[i];

		rule->any_path |= slice_equal(pattern, SLICE("/**"));
		rule->ambiguous_paths |= path_steps(pattern) != 0;
		if (!rule->deny)
			continue;
		char *room = arena_array(&policy->arena, pattern.length, 1);
		struct slice plain = path_read(pattern, READ_ESCAPED_SLASH, room);

		plain.length = path_decode_and_fold(room, plain.length);
		plain.length = path_drop_final_slash(room, path_merge_slashes(room, plain.length));
		ARENA_APPEND(
		    &policy->arena, rule->plain_paths.items, rule->plain_paths.count, plain);
	}
}

static void
join_group(struct policy *policy, uint32_t group, enum side side)
{
	const struct numbers *members = &policy->groups[group];

	for (size_t i = 0; i < members->count; i++) {
		struct numbers *groups = &policy->workloads[members->items[i]].groups[side];

		ARENA_APPEND(&policy->arena, groups->items, groups->count, group);
	}
}

/* Where several workloads list an address, it goes to its "ip", or else to the first by name. */
static void
index_addresses(struct policy *policy, const struct policy_workload *workload)
{
	struct network_address key = { .network = workload->network };

	for (size_t i = 0; i < workload->address_count; i++) {
		key.address = policy_address_judged(&workload->addresses[i]);
		const struct policy_workload *rival =
		    policy_find_address(policy, key.network, &key.address);

		if (rival == NULL ||
		    ((rival->ip == NULL || !address_equal(rival->ip, &key.address)) &&
		        strcmp(workload->host, rival->host) < 0))
			arena_index(&policy->by_address, &key, sizeof(key), workload);
	}
	if (workload->ip != NULL) {
		key.address = *workload->ip;
		arena_index(&policy->by_address, &key, sizeof(key), workload);
	}
}

void
policy_index(struct policy *policy)
{
	bool *joined = arena_array(&policy->arena, policy->group_count, SIDES * sizeof(*joined));

	policy->scratch = arena_array(&policy->arena, policy->rule_count, sizeof(*policy->scratch));
	policy->spare = arena_array(&policy->arena, policy->rule_count, sizeof(*policy->spare));
	for (size_t i = 0; i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;

		arena_index(&policy->by_host, workload->host, strlen(workload->host), workload);
		index_addresses(policy, workload);
	}
	for (size_t i = 0; i < policy->rule_count; i++) {
		struct rule *rule = &policy->rules[i];

		if (!rule->egress && !rule->ingress)
			continue;
		prepare_paths(policy, rule);
		index_rule(policy, rule);
		for (enum side side = SIDE_FROM; side < SIDES; side++) {
			const struct party *party = &rule->parties[side];

			if (party->kind != PARTY_GROUP || joined[party->number * SIDES + side])
				continue;
			joined[party->number * SIDES + side] = true;
			join_group(policy, party->number, side);
		}
	}
	HASH_FOREACH (entry, &policy->index) {
		struct bucket *bucket = entry->value;

		if (bucket->rules.count > SCANNED_MAX)
			bucket->sieve = sieve_build(policy, &bucket->rules);
	}
}

bool
rule_names_port(const struct rule *rule, const struct policy_port *port)
{
	return (rule->port == 0 || rule->port == port->port) &&
	    (rule->port_name[0] == '\0' || strcmp(rule->port_name, port->name) == 0);
}

bool
rule_covers_port(const struct rule *rule, const struct policy_port *port)
{
	return rule_names_port(rule, port) &&
	    (port->protocol != PROTOCOL_TCP ||
	        (!rule->http && rule->credential == NULL &&
	            rule->parties[SIDE_FROM].kind != PARTY_TOKEN));
}

static void
take_bucket(const struct policy *policy, const struct bucket *bucket, struct candidates *found)
{
	if (bucket != NULL && bucket->sieve != NULL && found->request != &every_request) {
		sieve_take(policy, bucket->sieve, found);
		return;
	}
	for (size_t i = 0; bucket != NULL && i < bucket->rules.count; i++)
		found->items[found->count++] = (struct candidate){ .rule = bucket->rules.items[i] };
}

static void
gather(const struct policy *policy, const struct numbers *groups, struct key *key, uint32_t port,
    struct candidates *found)
{
	for (size_t i = 0; i < groups->count; i++) {
		key->group = groups->items[i];
		const struct bucket *any_port = find_bucket(policy, key, 0);

		if (any_port == NULL)
			continue;
		take_bucket(policy, any_port, found);
		if (port != 0 && port != PORT_SOME)
			take_bucket(policy, find_bucket(policy, key, (uint16_t)port), found);
		else if (port == PORT_SOME && any_port->some_allow != NULL)
			found->items[found->count++] =
			    (struct candidate){ .rule = any_port->some_allow };
	}
}

void
gather_pair(const struct policy *policy, const struct policy_workload *caller,
    const struct policy_workload *callee, uint32_t port, struct candidates *found)
{
	const struct numbers *callers = workload_groups(caller, SIDE_FROM);
	struct key key;

	for (size_t i = 0; i < callers->count; i++) {
		set_key(
		    &key, SIDE_FROM, PARTY_GROUP, &callers->items[i], sizeof(callers->items[i]));
		gather(policy, workload_groups(callee, SIDE_TO), &key, port, found);
	}
}

void
gather_host(const struct policy *policy, const struct policy_workload *caller, const char *host,
    uint32_t port, struct candidates *found)
{
	struct slice rest = slice_of(host);
	struct key key;

	if (rest.length == 0 || rest.length >= HOST_SIZE || host[0] == '.')
		return;
	/* The name; then, for the wildcards, each suffix from a dot, and at last the empty one. */
	for (;;) {
		set_key(&key, SIDE_TO, PARTY_HOST, rest.data, rest.length);
		gather(policy, workload_groups(caller, SIDE_FROM), &key, port, found);
		if (rest.length == 0 || !policy->has_wildcards)
			return;
		rest = slice_after(rest, 1 + strcspn(rest.data + 1, "."));
	}
}

static void
gather_prefixes(const struct policy *policy, const struct numbers *groups, enum side side,
    const struct address *address, uint16_t port, struct candidates *found)
{
	const struct numbers *lengths = &policy->prefix_lengths[side][address_is_ipv4(address)];
	struct key key;

	for (size_t i = 0; i < lengths->count; i++) {
		set_prefix_key(&key, side, address, lengths->items[i]);
		gather(policy, groups, &key, port, found);
	}
}

void
gather_address(const struct policy *policy, const struct policy_workload *workload, enum side side,
    const struct address *address, uint16_t port, struct candidates *found)
{
	const struct numbers *groups =
	    workload_groups(workload, side == SIDE_TO ? SIDE_FROM : SIDE_TO);
	const struct address judged = policy_address_judged(address);

	gather_prefixes(policy, groups, side, &judged, port, found);
	if (address_equal(&judged, address))
		return;
	/* The IPv6 address around an IPv4 one can be denied as well, but not allowed. */
	size_t kept = found->count;
	gather_prefixes(policy, groups, side, address, port, found);
	for (size_t i = kept; i < found->count; i++) {
		if (found->items[i].rule->deny)
			found->items[kept++] = found->items[i];
	}
	found->count = kept;
}

void
gather_outsiders(const struct policy *policy, enum party_kind kind,
    const struct policy_workload *callee, uint16_t port, struct candidates *found)
{
	struct key key;

	set_key(&key, SIDE_FROM, kind, "", 0);
	gather(policy, workload_groups(callee, SIDE_TO), &key, port, found);
}

static bool
repeats_stem(const struct slice *names, size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (slice_equal_folded(name_stem(names[i]), name_stem(names[index])))
			return true;
	}
	return false;
}

void
gather_certificate(const struct policy *policy, const struct policy_certificate *certificate,
    const struct policy_workload *callee, uint16_t port, struct candidates *found)
{
	struct key key;

	gather_outsiders(policy, PARTY_AUTHORITY, callee, port, found);
	for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS; field++) {
		const struct names names = certificate_names(certificate, field);

		for (size_t i = 0; i < names.count; i++) {
			if (repeats_stem(names.items, i))
				continue;
			set_name_key(&key, field, names.items[i]);
			gather(policy, workload_groups(callee, SIDE_TO), &key, port, found);
		}
	}
}
