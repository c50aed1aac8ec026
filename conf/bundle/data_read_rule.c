/* From data.json to a policy: the rules. Each speaks for one side of a call, its holder's. */
#include "conf/bundle/data_field.h"

#define HALVES_MAX 1500000 /* a policy's most rules, for the caller, the callee and a peer */

static struct patterns
get_patterns(
    struct data_reader *reader, const json_t *object, const char *key, const struct data_form *form)
{
	const json_t *list = data_get_list(reader, object, key);
	struct patterns patterns = { .count = json_array_size(list) };

	if (list != NULL && patterns.count == 0)
		data_fail(reader, key, "cannot be empty");
	patterns.items = arena_array(&reader->policy->arena, patterns.count, sizeof(struct slice));
	for (size_t i = 0; i < patterns.count; i++)
		patterns.items[i] =
		    slice_of(data_get_text(reader, json_array_get(list, i), key, form));
	return patterns;
}

static void
read_workload(struct data_reader *reader, const json_t *value, struct party *party)
{
	const char *host = data_get_text(reader, value, "workload", &data_host);
	const struct workload *workload = hash_get(&reader->workloads, host, strlen(host));

	if (workload == NULL)
		data_fail(reader, "workload", "names %s, which is not there", host);
	else
		party->number = (uint32_t)reader->shared_groups +
		    (uint32_t)(workload - reader->policy->workloads);
}

/* Returns how many keys it took. */
static size_t
read_certificate(struct data_reader *reader, const json_t *object, struct rule *rule)
{
	const struct policy *policy = reader->policy;
	const char *name = data_get_text(
	    reader, json_object_get(object, "external_ca"), "external_ca", &data_node);
	struct party *party = &rule->parties[SIDE_FROM];
	size_t taken = 1;

	party->kind = PARTY_AUTHORITY;
	party->number = AUTHORITY_NODE;
	for (uint32_t i = 0; i < policy->authority_count; i++) {
		if (strcmp(policy->authorities[i].name, name) == 0)
			party->number = i;
	}
	if (party->number == AUTHORITY_NODE && strcmp(name, AUTHORITY_NODE_NAME) != 0)
		data_fail(reader, "external_ca", "names %.64s, which is not there", name);
	for (size_t i = 0; i < CERTIFICATE_FIELDS; i++) {
		rule->names[i] = get_patterns(reader, object, data_certificate_keys[i],
		    i == CERTIFICATE_DNS ? &data_host : &data_pattern);
		taken += rule->names[i].count > 0;
	}
	return taken;
}

static size_t
read_token(struct data_reader *reader, const json_t *object, struct rule *rule)
{
	const json_t *list = data_get_list(reader, object, "claims");

	rule->parties[SIDE_FROM].kind = PARTY_TOKEN;
	rule->parties[SIDE_FROM].number = (uint32_t)data_get_below(
	    reader, json_object_get(object, "key_set"), "key_set", reader->policy->key_set_count);
	rule->claim_count = json_array_size(list);
	rule->claims = arena_array(&reader->policy->arena, rule->claim_count, sizeof(struct claim));
	if (rule->claim_count == 0)
		data_fail(reader, "claims", "must hold the audience at least");
	for (size_t i = 0; i < rule->claim_count; i++) {
		const json_t *claim = json_array_get(list, i);

		rule->claims[i].name = slice_of(
		    data_get_text(reader, json_object_get(claim, "name"), "name", &data_claim));
		rule->claims[i].values = get_patterns(reader, claim, "values", &data_pattern);
		if (rule->claims[i].values.count == 0 || json_object_size(claim) != 2)
			data_fail(reader, "claims", "takes a name and values for each");
	}
	return 2;
}

/* The party that does not hold the rule. */
static void
read_party(struct data_reader *reader, const json_t *object, enum side side, struct rule *rule)
{
	struct party *party = &rule->parties[side];
	const json_t *value;
	size_t taken = 1;

	if ((value = json_object_get(object, "workload")) != NULL) {
		read_workload(reader, value, party);
	} else if ((value = json_object_get(object, "group")) != NULL) {
		party->number =
		    (uint32_t)data_get_below(reader, value, "group", reader->shared_groups);
	} else if ((value = json_object_get(object, "cidr")) != NULL) {
		party->kind = PARTY_CIDR;
		party->prefix = data_get_prefix(reader, value, "cidr");
		rule->lifts_guard = side == SIDE_TO;
	} else if (side == SIDE_TO && (value = json_object_get(object, "address")) != NULL) {
		party->kind = PARTY_CIDR;
		party->prefix = data_get_prefix(reader, value, "address");
	} else if (side == SIDE_TO && (value = json_object_get(object, "external")) != NULL) {
		party->kind = PARTY_HOST;
		party->host = data_get_text(reader, value, "external", &data_host);
	} else if (side == SIDE_FROM && json_object_get(object, "external_ca") != NULL) {
		taken = read_certificate(reader, object, rule);
	} else if (side == SIDE_FROM && json_object_get(object, "key_set") != NULL) {
		taken = read_token(reader, object, rule);
	} else {
		taken = SIZE_MAX;
	}
	if (json_object_size(object) != taken)
		data_fail(reader, data_party_keys[side], "must name one party, with no other keys");
}

static void
read_transport(struct data_reader *reader, const json_t *object, struct rule *rule)
{
	const char *word =
	    data_get_text(reader, json_object_get(object, "protocol"), "protocol", &data_node);
	const json_t *tls = json_object_get(object, "tls");
	const json_t *list = data_get_list(reader, object, "allow_ips");

	rule->any_transport = rule->deny && strcmp(word, DATA_ANY_TRANSPORT) == 0;
	while (!rule->any_transport && rule->transport < TRANSPORT_ICMP &&
	    strcmp(word, policy_transport_name(rule->transport)) != 0)
		rule->transport++;
	if (!rule->any_transport && strcmp(word, policy_transport_name(rule->transport)) != 0)
		data_fail(reader, "protocol", "must be tcp, udp, icmp or, to deny, any");
	if (tls != NULL && !json_is_boolean(tls))
		data_fail(reader, "tls", "must be true or false");
	if (tls != NULL)
		rule->tls = json_is_true(tls) ? TLS_ON : TLS_OFF;
	rule->allow_ip_count = json_array_size(list);
	rule->allow_ips =
	    arena_array(&reader->policy->arena, rule->allow_ip_count, sizeof(*rule->allow_ips));
	for (size_t i = 0; i < rule->allow_ip_count; i++)
		rule->allow_ips[i] = data_get_prefix(reader, json_array_get(list, i), "allow_ips");
}

static void
read_rule(struct data_reader *reader, json_t *object, const char *tenant, struct rule *rule)
{
	const struct policy *policy = reader->policy;
	const enum side other = rule->egress ? SIDE_TO : SIDE_FROM;
	const char *own = data_party_keys[rule->egress ? SIDE_FROM : SIDE_TO];
	const json_t *credential = json_object_get(object, "credential");

	reader->rule = json_string_value(json_object_get(object, "id"));
	if (!data_get_fields(reader, object, data_rule_fields, rule))
		return;
	if (json_object_get(object, own) != NULL)
		data_fail(reader, own, "is whoever holds the rule, and must be left out");
	read_party(reader, data_get_object(reader, object, data_party_keys[other]), other, rule);
	read_transport(reader, object, rule);
	rule->methods = get_patterns(reader, object, "methods", &data_method);
	rule->paths = get_patterns(reader, object, "paths", &data_path);
	if (!rule->http && rule->methods.count + rule->paths.count > 0)
		data_fail(reader, "http", "must be true beside methods or paths");
	if (credential == NULL)
		return;
	if (rule->deny || rule->ingress != json_is_true(credential))
		data_fail(
		    reader, "credential", "is a name to allow egress, or true to allow ingress");
	rule->credential = rule->ingress
	    ? &policy->credentials[policy->credential_count - 1]
	    : data_get_credential(reader, credential, "credential", tenant);
}

void
data_read_rules(
    struct data_reader *reader, const json_t *holder, uint32_t group, const char *tenant)
{
	struct policy *policy = reader->policy;

	for (enum side side = SIDE_FROM; side < SIDES; side++) {
		reader->rule = NULL;
		const json_t *list = data_get_list(reader, holder, data_rule_lists[side]);

		if (policy->rule_count + json_array_size(list) > HALVES_MAX)
			data_fail(reader, data_rule_lists[side], "makes over %d rules", HALVES_MAX);
		for (size_t i = 0; i < json_array_size(list) && !reader->failed; i++) {
			struct rule rule = { .egress = side == SIDE_FROM,
				.ingress = side == SIDE_TO,
				.parties = { { .host = "" }, { .host = "" } } };

			rule.parties[side].number = group;
			read_rule(reader, json_array_get(list, i), tenant, &rule);
			ARENA_APPEND(&policy->arena, policy->rules, policy->rule_count, rule);
		}
	}
}
