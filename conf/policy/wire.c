/*
 * A policy as fields of a message: what was declared, from which the receiver builds its own
 * index. Whatever the bytes, policy_get() yields a policy that is safe to decide from, or fails.
 */
#include <errno.h>

#include "conf/policy/model.h"
#include "conf/policy/path.h"
#include "conf/yaml/url.h"

/* The oldest that can say it all is written, so that children from before an upgrade follow. */
#define POLICY_FORMAT 1
#define POLICY_FORMAT_LEARNING 2 /* ends with a flag for each workload */
#define POLICY_FORMAT_PLACED 3   /* and then with where each may run */
#define POLICY_FORMAT_OBJECTS 4  /* and then with their labels, and the objects */
#define POLICY_FORMAT_NETWORKS 5 /* and then with their networks */

/* Text that may be NULL. */
static void
put_optional(struct message *message, const char *text)
{
	message_put_number(message, text != NULL);
	if (text != NULL)
		message_put_string(message, text);
}

static void
put_url(struct message *message, const struct policy_url *url)
{
	put_optional(message, url->text);
	message_put_string(message, url->text != NULL ? url->host : "");
	message_put_number(message, url->port);
}

static void
put_strings(struct message *message, const char *const *strings, size_t count)
{
	message_put_number(message, count);
	for (size_t i = 0; i < count; i++)
		message_put_string(message, strings[i]);
}

static void
put_patterns(struct message *message, const struct patterns *patterns)
{
	message_put_number(message, patterns->count);
	for (size_t i = 0; i < patterns->count; i++)
		message_put_bytes(message, patterns->items[i].data, patterns->items[i].length);
}

static void
put_addresses(struct message *message, const struct address *addresses, size_t count)
{
	message_put_number(message, count);
	for (size_t i = 0; i < count; i++)
		message_put_address(message, &addresses[i]);
}

static void
put_credential(struct message *message, const struct policy_credential *credential)
{
	message_put_string(message, credential->name);
	message_put_string(message, credential->tenant);
	put_optional(message, credential->env);
	put_strings(message, credential->headers, credential->header_count);
	put_strings(message, credential->query, credential->query_count);
	message_put_number(message, credential->kind);
	message_put_number(message, credential->unmasked);
	put_optional(message, credential->set.header);
	message_put_string(message, credential->set.prefix);
	put_optional(message, credential->set.user);
	put_optional(message, credential->aws.region);
	put_optional(message, credential->aws.service);
	message_put_number(message, credential->store);
	put_optional(message, credential->vault.path);
	put_optional(message, credential->vault.field);
	if (credential->kind != CREDENTIAL_OAUTH2)
		return;
	put_url(message, &credential->oauth2.token_url);
	message_put_string(message, credential->oauth2.client_id);
	message_put_string(message, credential->oauth2.scope);
	message_put_string(message, credential->oauth2.audience);
	message_put_number(message, credential->oauth2.secret_in_body);
}

static void
put_workload(
    struct message *message, const struct policy *policy, const struct policy_workload *workload)
{
	message_put_string(message, workload->name);
	message_put_string(message, workload->tenant);
	message_put_number(message, workload->dedicated);
	caps_put(message, &workload->caps);
	put_addresses(message, workload->ip, workload->ip != NULL);
	put_addresses(message, workload->addresses, workload->address_count);
	message_put_number(message, workload->port_count);
	for (size_t i = 0; i < workload->port_count; i++) {
		message_put_string(message, workload->ports[i].name);
		message_put_number(message, workload->ports[i].port);
		message_put_number(message, workload->ports[i].target_port);
		message_put_number(message, workload->ports[i].mode);
		message_put_number(message, workload->ports[i].protocol);
		message_put_number(message, workload->ports[i].proxy_protocol);
		put_optional(message, workload->ports[i].certificate);
		put_optional(message, workload->ports[i].key);
	}
	message_put_number(message, workload->credential_count);
	for (size_t i = 0; i < workload->credential_count; i++)
		message_put_number(
		    message, (size_t)(workload->credentials[i] - policy->credentials));
}

static void
put_party(struct message *message, const struct party *party)
{
	message_put_number(message, party->kind);
	if (party->kind == PARTY_CIDR)
		message_put_prefix(message, &party->prefix);
	else if (party->kind == PARTY_HOST)
		message_put_string(message, party->host);
	else
		message_put_number(message, party->number);
}

static void
put_rule(struct message *message, const struct policy *policy, const struct rule *rule)
{
	const bool flags[] = { rule->deny, rule->audit, rule->egress, rule->ingress, rule->http,
		rule->http2, rule->any_transport, rule->lifts_guard, rule->credential != NULL };

	message_put_string(message, rule->id);
	for (size_t i = 0; i < COUNT(flags); i++)
		message_put_number(message, flags[i]);
	if (rule->credential != NULL)
		message_put_number(message, (size_t)(rule->credential - policy->credentials));
	message_put_number(message, rule->port);
	message_put_string(message, rule->port_name);
	message_put_number(message, rule->tls);
	message_put_number(message, rule->transport);
	message_put_number(message, rule->rate_per_s);
	put_party(message, &rule->parties[SIDE_FROM]);
	put_party(message, &rule->parties[SIDE_TO]);
	put_patterns(message, &rule->methods);
	put_patterns(message, &rule->paths);
	for (size_t i = 0; i < CERTIFICATE_FIELDS; i++)
		put_patterns(message, &rule->names[i]);
	message_put_number(message, rule->allow_ip_count);
	for (size_t i = 0; i < rule->allow_ip_count; i++)
		message_put_prefix(message, &rule->allow_ips[i]);
	message_put_number(message, rule->claim_count);
	for (size_t i = 0; i < rule->claim_count; i++) {
		message_put_string(message, rule->claims[i].name.data);
		put_patterns(message, &rule->claims[i].values);
	}
}

static uint32_t
oldest_format(const struct policy *policy)
{
	uint32_t format = POLICY_FORMAT;

	for (size_t i = 0; i < policy->workload_count; i++) {
		if (policy->workloads[i].public.network != 0)
			return POLICY_FORMAT_NETWORKS;
	}
	if (policy->object_count > 0)
		return POLICY_FORMAT_OBJECTS;
	for (size_t i = 0; i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;

		if (workload->remote || workload->node_count > 0)
			return POLICY_FORMAT_PLACED;
		if (workload->learn)
			format = POLICY_FORMAT_LEARNING;
	}
	return format;
}

void
policy_put(struct message *message, const struct policy *policy)
{
	const uint32_t format = oldest_format(policy);

	message_put_number(message, format);
	message_put_number(message, policy->credential_count);
	for (size_t i = 0; i < policy->credential_count; i++)
		put_credential(message, &policy->credentials[i]);
	message_put_number(message, policy->authority_count);
	for (size_t i = 0; i < policy->authority_count; i++) {
		const struct policy_authority *authority = &policy->authorities[i];

		message_put_string(message, authority->name);
		message_put_bytes(
		    message, authority->certificates.data, authority->certificates.length);
		message_put_bytes(message, authority->crls.data, authority->crls.length);
	}
	message_put_number(message, policy->key_set_count);
	for (size_t i = 0; i < policy->key_set_count; i++) {
		const struct policy_key_set *set = &policy->key_sets[i];

		message_put_string(message, set->issuer);
		put_url(message, &set->url);
		message_put_bytes(message, set->keys.data, set->keys.length);
	}
	message_put_number(message, policy->workload_count);
	for (size_t i = 0; i < policy->workload_count; i++)
		put_workload(message, policy, &policy->workloads[i].public);
	message_put_number(message, policy->group_count);
	for (size_t i = 0; i < policy->group_count; i++) {
		message_put_number(message, policy->groups[i].count);
		for (size_t j = 0; j < policy->groups[i].count; j++)
			message_put_number(message, policy->groups[i].items[j]);
	}
	message_put_number(message, policy->rule_count);
	for (size_t i = 0; i < policy->rule_count; i++)
		put_rule(message, policy, &policy->rules[i]);
	for (size_t i = 0; format >= POLICY_FORMAT_LEARNING && i < policy->workload_count; i++)
		message_put_number(message, policy->workloads[i].public.learn);
	for (size_t i = 0; format >= POLICY_FORMAT_PLACED && i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;

		message_put_number(message, workload->remote);
		put_strings(message, workload->nodes, workload->node_count);
	}
	if (format >= POLICY_FORMAT_OBJECTS)
		objects_put(message, policy);
	for (size_t i = 0; format >= POLICY_FORMAT_NETWORKS && i < policy->workload_count; i++)
		message_put_number(message, policy->workloads[i].public.network);
}

/* As with the message's own getters, a failure sticks and zeroes every later result. */
static uint32_t
get_below(struct message *message, size_t limit)
{
	uint32_t value;

	message_get_u32(message, &value);
	message->failed |= value >= limit;
	return message->failed ? 0 : value;
}

/* Reads a count, and returns room for that many. Each takes at least a byte of what is left. */
static void *
get_array(struct message *message, struct policy *policy, size_t size, size_t *count)
{
	*count = get_below(message, buffer_length(&message->bytes) - message->offset);
	return arena_array(&policy->arena, *count, size);
}

static struct slice
get_text(struct message *message, struct policy *policy, size_t size)
{
	struct slice text;

	message_get_bytes(message, &text);
	message->failed |= text.length >= size || memchr(text.data, 0, text.length) != NULL;
	if (message->failed || text.length == 0)
		return SLICE("");
	return (struct slice){ arena_text(&policy->arena, text), text.length };
}

static const char *
get_optional(struct message *message, struct policy *policy, size_t size)
{
	return get_below(message, 2) ? get_text(message, policy, size).data : NULL;
}

static void
get_url(struct message *message, struct policy *policy, struct policy_url *url)
{
	url->text = get_optional(message, policy, URL_SIZE);
	url->host = get_text(message, policy, HOST_SIZE).data;
	message_get_u16(message, &url->port);
}

static const char *const *
get_strings(struct message *message, struct policy *policy, size_t *count)
{
	const char **strings = get_array(message, policy, sizeof(*strings), count);

	for (size_t i = 0; i < *count; i++)
		strings[i] = get_text(message, policy, HOST_SIZE).data;
	return strings;
}

static void
get_patterns(struct message *message, struct policy *policy, struct patterns *patterns)
{
	patterns->items = get_array(message, policy, sizeof(*patterns->items), &patterns->count);
	for (size_t i = 0; i < patterns->count; i++)
		patterns->items[i] = get_text(message, policy, PATH_PATTERN_SIZE);
}

static const struct address *
get_addresses(struct message *message, struct policy *policy, size_t *count)
{
	struct address *addresses = get_array(message, policy, sizeof(*addresses), count);

	for (size_t i = 0; i < *count; i++)
		message_get_address(message, &addresses[i]);
	return *count > 0 ? addresses : NULL;
}

static void
get_credential(struct message *message, struct policy *policy, struct policy_credential *credential)
{
	credential->name = get_text(message, policy, NAME_SIZE).data;
	credential->tenant = get_text(message, policy, TENANT_SIZE).data;
	credential->env = get_optional(message, policy, HOST_SIZE);
	credential->headers = get_strings(message, policy, &credential->header_count);
	credential->query = get_strings(message, policy, &credential->query_count);
	credential->kind = get_below(message, CREDENTIAL_OAUTH2 + 1);
	message_get_bool(message, &credential->unmasked);
	credential->set.header = get_optional(message, policy, HOST_SIZE);
	credential->set.prefix = get_text(message, policy, URL_SIZE).data;
	credential->set.user = get_optional(message, policy, URL_SIZE);
	credential->aws.region = get_optional(message, policy, NAME_SIZE);
	credential->aws.service = get_optional(message, policy, NAME_SIZE);
	credential->store = get_below(message, STORE_VAULT + 1);
	credential->vault.path = get_optional(message, policy, POLICY_VAULT_PATH_SIZE);
	credential->vault.field = get_optional(message, policy, POLICY_VAULT_FIELD_SIZE);
	if (credential->kind != CREDENTIAL_OAUTH2)
		return;
	get_url(message, policy, &credential->oauth2.token_url);
	message->failed |= credential->oauth2.token_url.text == NULL;
	credential->oauth2.client_id = get_text(message, policy, URL_SIZE).data;
	credential->oauth2.scope = get_text(message, policy, URL_SIZE).data;
	credential->oauth2.audience = get_text(message, policy, URL_SIZE).data;
	message_get_bool(message, &credential->oauth2.secret_in_body);
}

static void
get_workload(struct message *message, struct policy *policy, struct policy_workload *workload)
{
	const struct policy_credential **credentials;
	struct policy_port *ports;
	size_t fixed;

	workload->name = get_text(message, policy, NAME_SIZE).data;
	workload->tenant = get_text(message, policy, TENANT_SIZE).data;
	workload->host = policy_workload_host(policy, workload->tenant, workload->name);
	message_get_bool(message, &workload->dedicated);
	caps_get(message, &workload->caps);
	workload->ip = get_addresses(message, policy, &fixed);
	workload->addresses = get_addresses(message, policy, &workload->address_count);
	workload->ports = ports = get_array(message, policy, sizeof(*ports), &workload->port_count);
	for (size_t i = 0; i < workload->port_count; i++) {
		ports[i].name = get_text(message, policy, NAME_SIZE).data;
		message_get_u16(message, &ports[i].port);
		message_get_u16(message, &ports[i].target_port);
		ports[i].mode = get_below(message, MODE_TCP + 1);
		ports[i].protocol = get_below(message, PROTOCOL_HTTP2 + 1);
		message_get_bool(message, &ports[i].proxy_protocol);
		ports[i].certificate = get_optional(message, policy, NAME_SIZE);
		ports[i].key = get_optional(message, policy, NAME_SIZE);
		message->failed |= (ports[i].certificate == NULL) != (ports[i].key == NULL);
	}
	workload->credentials = credentials =
	    get_array(message, policy, sizeof(void *), &workload->credential_count);
	for (size_t i = 0; i < workload->credential_count; i++)
		credentials[i] = &policy->credentials[get_below(message, policy->credential_count)];
}

/* Members ascend, so that none is there twice and no rule can be gathered twice. */
static void
get_group(struct message *message, struct policy *policy, struct numbers *group)
{
	group->items = get_array(message, policy, sizeof(*group->items), &group->count);
	for (size_t i = 0; i < group->count; i++) {
		group->items[i] = get_below(message, policy->workload_count);
		message->failed |= i > 0 && group->items[i] <= group->items[i - 1];
	}
}

static void
get_party(struct message *message, struct policy *policy, struct party *party)
{
	party->kind = get_below(message, PARTY_TOKEN + 1);
	party->host = "";
	if (party->kind == PARTY_CIDR)
		message_get_prefix(message, &party->prefix);
	else if (party->kind == PARTY_HOST)
		party->host = get_text(message, policy, HOST_SIZE).data;
	else if (party->kind == PARTY_TOKEN)
		party->number = get_below(message, policy->key_set_count);
	else
		party->number = get_below(
		    message, party->kind == PARTY_GROUP ? policy->group_count : AUTHORITY_NODE + 1);
}

static void
get_rule(struct message *message, struct policy *policy, struct rule *rule)
{
	bool has_credential = false;
	bool *const flags[] = { &rule->deny, &rule->audit, &rule->egress, &rule->ingress,
		&rule->http, &rule->http2, &rule->any_transport, &rule->lifts_guard,
		&has_credential };

	rule->id = get_text(message, policy, POLICY_ID_SIZE).data;
	for (size_t i = 0; i < COUNT(flags); i++)
		message_get_bool(message, flags[i]);
	if (has_credential)
		rule->credential =
		    &policy->credentials[get_below(message, policy->credential_count)];
	message_get_u16(message, &rule->port);
	rule->port_name = get_text(message, policy, NAME_SIZE).data;
	rule->tls = get_below(message, TLS_OFF + 1);
	rule->transport = get_below(message, TRANSPORT_ICMP + 1);
	message_get_u32(message, &rule->rate_per_s);
	get_party(message, policy, &rule->parties[SIDE_FROM]);
	get_party(message, policy, &rule->parties[SIDE_TO]);
	get_patterns(message, policy, &rule->methods);
	get_patterns(message, policy, &rule->paths);
	for (size_t i = 0; i < CERTIFICATE_FIELDS; i++)
		get_patterns(message, policy, &rule->names[i]);
	rule->allow_ips =
	    get_array(message, policy, sizeof(*rule->allow_ips), &rule->allow_ip_count);
	for (size_t i = 0; i < rule->allow_ip_count; i++)
		message_get_prefix(message, &rule->allow_ips[i]);
	rule->claims = get_array(message, policy, sizeof(*rule->claims), &rule->claim_count);
	for (size_t i = 0; i < rule->claim_count; i++) {
		rule->claims[i].name = get_text(message, policy, HOST_SIZE);
		get_patterns(message, policy, &rule->claims[i].values);
	}
	message->failed |= rule->egress && rule->parties[SIDE_FROM].kind != PARTY_GROUP;
	message->failed |= rule->ingress && rule->parties[SIDE_TO].kind != PARTY_GROUP;
}

static void
get_policy(struct message *message, struct policy *policy)
{
	policy->credentials =
	    get_array(message, policy, sizeof(*policy->credentials), &policy->credential_count);
	for (size_t i = 0; i < policy->credential_count; i++)
		get_credential(message, policy, &policy->credentials[i]);
	policy->authorities =
	    get_array(message, policy, sizeof(*policy->authorities), &policy->authority_count);
	message->failed |= policy->authority_count > POLICY_AUTHORITIES_MAX;
	for (size_t i = 0; i < policy->authority_count; i++) {
		policy->authorities[i].name = get_text(message, policy, NAME_SIZE).data;
		policy->authorities[i].certificates = get_text(message, policy, BUFFER_MAX);
		policy->authorities[i].crls = get_text(message, policy, BUFFER_MAX);
	}
	policy->key_set_count = get_below(message, POLICY_KEY_SETS_MAX + 1);
	for (size_t i = 0; i < policy->key_set_count; i++) {
		policy->key_sets[i].issuer = get_text(message, policy, URL_SIZE).data;
		get_url(message, policy, &policy->key_sets[i].url);
		policy->key_sets[i].keys = get_text(message, policy, BUFFER_MAX);
	}
	policy->workloads =
	    get_array(message, policy, sizeof(*policy->workloads), &policy->workload_count);
	for (size_t i = 0; i < policy->workload_count && !message->failed; i++)
		get_workload(message, policy, &policy->workloads[i].public);
	policy->groups = get_array(message, policy, sizeof(*policy->groups), &policy->group_count);
	for (size_t i = 0; i < policy->group_count; i++)
		get_group(message, policy, &policy->groups[i]);
	policy->rules = get_array(message, policy, sizeof(*policy->rules), &policy->rule_count);
	for (size_t i = 0; i < policy->rule_count && !message->failed; i++)
		get_rule(message, policy, &policy->rules[i]);
}

int
policy_get(struct message *message, struct policy **policy)
{
	uint32_t format;

	*policy = NULL;
	if (message_get_u32(message, &format) != 0 || format < POLICY_FORMAT ||
	    format > POLICY_FORMAT_NETWORKS)
		return -EBADMSG;
	*policy = policy_new();
	get_policy(message, *policy);
	for (size_t i = 0; format >= POLICY_FORMAT_LEARNING && i < (*policy)->workload_count; i++)
		message_get_bool(message, &(*policy)->workloads[i].public.learn);
	for (size_t i = 0; format >= POLICY_FORMAT_PLACED && i < (*policy)->workload_count; i++) {
		struct policy_workload *workload = &(*policy)->workloads[i].public;

		message_get_bool(message, &workload->remote);
		workload->nodes = get_strings(message, *policy, &workload->node_count);
	}
	if (format >= POLICY_FORMAT_OBJECTS && !message->failed)
		objects_get(message, *policy);
	for (size_t i = 0; format >= POLICY_FORMAT_NETWORKS && i < (*policy)->workload_count; i++)
		(*policy)->workloads[i].public.network = get_below(message, POLICY_NETWORK_MAX + 1);
	if (message->failed) {
		policy_free(*policy);
		*policy = NULL;
		return -EBADMSG;
	}
	policy_index(*policy);
	return 0;
}
