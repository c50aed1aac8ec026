/* From data.json to a policy: all but the rules. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/bundle/data_field.h"

#define GROUPS_MAX 512 /* of one workload; a decision's cost grows as the square */

static const json_t *
policy_of(const json_t *data)
{
	return json_object_get(json_object_get(data, DATA_ROOT), "policy");
}

const char *
data_trust_domain(const json_t *data)
{
	return json_string_value(json_object_get(policy_of(data), "trust_domain"));
}

static void *
room_for(struct data_reader *reader, const json_t *list, size_t size, size_t *count)
{
	*count = json_is_array(list) ? json_array_size(list) : json_object_size(list);
	return arena_array(&reader->policy->arena, *count, size);
}

static const char *const *
get_texts(struct data_reader *reader, const json_t *object, const char *key,
    const struct data_form *form, size_t *count)
{
	const json_t *list = data_get_list(reader, object, key);
	const char **texts = room_for(reader, list, sizeof(*texts), count);

	for (size_t i = 0; i < *count; i++)
		texts[i] = data_get_text(reader, json_array_get(list, i), key, form);
	return texts;
}

static void
read_credential(struct data_reader *reader, const char *key, json_t *object,
    struct policy_credential *credential)
{
	char name[TENANT_SIZE + NAME_SIZE];

	data_enter(reader, "credential \"%.200s\"", key);
	if (!data_get_fields(reader, object, data_credential_fields, credential))
		return;
	snprintf(name, sizeof(name), "%s/%s", credential->tenant, credential->name);
	if (strcmp(key, name) != 0)
		data_fail(reader, "name", "and tenant must make its key, as TENANT/NAME");
	credential->headers =
	    get_texts(reader, object, "headers", &data_token, &credential->header_count);
	credential->query =
	    get_texts(reader, object, "query", &data_claim, &credential->query_count);
	if ((credential->kind == CREDENTIAL_OAUTH2) !=
	        (credential->oauth2.token_url.text != NULL) ||
	    (credential->kind == CREDENTIAL_OAUTH2) != (credential->oauth2.client_id != NULL))
		data_fail(
		    reader, "token_url", "and client_id go with the kind oauth2, and it alone");
	arena_index(&reader->credentials, name, strlen(name), credential);
}

/* The last is nameless, and no workload's: it stands for any that a rule's caller is granted. */
static void
read_credentials(struct data_reader *reader, json_t *map)
{
	struct policy *policy = reader->policy;
	const char *key;
	json_t *object;

	policy->credentials =
	    arena_array(&policy->arena, json_object_size(map) + 1, sizeof(*policy->credentials));
	json_object_foreach (map, key, object) {
		read_credential(
		    reader, key, object, &policy->credentials[policy->credential_count++]);
	}
	policy->credentials[policy->credential_count++] =
	    (struct policy_credential){ .name = "", .tenant = "", .set.prefix = "" };
}

const struct policy_credential *
data_get_credential(
    struct data_reader *reader, const json_t *value, const char *key, const char *tenant)
{
	const char *name = data_get_text(reader, value, key, &data_name);
	char both[TENANT_SIZE + NAME_SIZE];

	snprintf(both, sizeof(both), "%s/%s", tenant, name);
	const struct policy_credential *credential =
	    hash_get(&reader->credentials, both, strlen(both));

	if (credential == NULL)
		data_fail(reader, key, "names %s, which is not there", both);
	return credential;
}

static void
read_authorities(struct data_reader *reader, const json_t *list)
{
	struct policy *policy = reader->policy;

	policy->authorities =
	    room_for(reader, list, sizeof(*policy->authorities), &policy->authority_count);
	for (size_t i = 0; i < policy->authority_count; i++) {
		struct policy_authority *authority = &policy->authorities[i];

		data_enter(reader, "authority %zu", i);
		if (!data_get_fields(
		        reader, json_array_get(list, i), data_authority_fields, authority))
			return;
		if (i == POLICY_AUTHORITIES_MAX)
			data_fail(
			    reader, "authorities", "has more than %d", POLICY_AUTHORITIES_MAX);
		if (strcmp(authority->name, AUTHORITY_NODE_NAME) == 0 ||
		    (i > 0 && strcmp(authority[-1].name, authority->name) >= 0))
			data_fail(
			    reader, "name", "must follow the one before, and not be \"node\"");
	}
}

static void
read_key_sets(struct data_reader *reader, const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list) && !reader->failed; i++) {
		data_enter(reader, "key set %zu", i);
		if (i == POLICY_KEY_SETS_MAX) {
			data_fail(reader, "key_sets", "has more than %d", POLICY_KEY_SETS_MAX);
			return;
		}
		struct policy_key_set *set =
		    &reader->policy->key_sets[reader->policy->key_set_count++];

		if (data_get_fields(reader, json_array_get(list, i), data_key_set_fields, set) &&
		    (set->url.text != NULL) == (set->keys.length > 0))
			data_fail(reader, "url", "or keys is needed, and not both");
	}
}

static void
read_ports(struct data_reader *reader, const json_t *list, struct policy_workload *workload)
{
	struct policy_port *ports = room_for(reader, list, sizeof(*ports), &workload->port_count);
	struct hash seen = { 0 };

	workload->ports = ports;
	for (size_t i = 0; i < workload->port_count; i++) {
		struct policy_port *port = &ports[i];

		if (!data_get_fields(reader, json_array_get(list, i), data_port_fields, port))
			break;
		if (port->target_port == 0)
			port->target_port = port->port;
		if ((port->certificate == NULL) != (port->key == NULL))
			data_fail(reader, "certificate", "and key go together");
		/* No name starts with a zero byte. */
		const uint8_t number[] = { 0, (uint8_t)(port->port >> 8), (uint8_t)port->port };

		arena_index(&seen, number, sizeof(number), port);
		arena_index(&seen, port->name, strlen(port->name), port);
		if (seen.count != 2 * (i + 1))
			data_fail(reader, "ports", "has a name or a number twice");
	}
	hash_free(&seen, NULL);
}

static void
read_addresses(struct data_reader *reader, const json_t *object, struct policy_workload *workload)
{
	const json_t *list = data_get_list(reader, object, "addresses");
	const json_t *ip = json_object_get(object, "ip");
	struct address *addresses =
	    room_for(reader, list, sizeof(*addresses), &workload->address_count);

	for (size_t i = 0; i < workload->address_count; i++)
		addresses[i] = data_get_address(reader, json_array_get(list, i), "addresses");
	workload->addresses = addresses;
	if (workload->network > POLICY_NETWORK_MAX || (workload->network != 0 && ip != NULL))
		data_fail(reader, "network", "must be a VNI, and goes only with no ip");
	if (ip == NULL)
		return;
	struct address *fixed = arena_array(&reader->policy->arena, 1, sizeof(*fixed));

	*fixed = data_get_address(reader, ip, "ip");
	if (!address_is_ipv4(fixed) ||
	    hash_get(&reader->workloads, fixed->bytes, sizeof(fixed->bytes)) != NULL)
		data_fail(reader, "ip", "must be an IPv4 address, and no other workload's ip");
	/* Its first byte is zero, so no host has this key. */
	arena_index(&reader->workloads, fixed->bytes, sizeof(fixed->bytes), workload);
	workload->ip = fixed;
}

/* Members ascend, and none is there twice, so that no rule can be gathered twice. */
static void
join_groups(struct data_reader *reader, const json_t *list, uint32_t number)
{
	struct policy *policy = reader->policy;
	struct numbers *own = &policy->groups[reader->shared_groups + number];

	ARENA_APPEND(&policy->arena, own->items, own->count, number);
	if (json_array_size(list) > GROUPS_MAX)
		data_fail(reader, "groups", "has more than %d", GROUPS_MAX);
	for (size_t i = 0; i < json_array_size(list) && !reader->failed; i++) {
		struct numbers *group = &policy->groups[data_get_below(
		    reader, json_array_get(list, i), "groups", reader->shared_groups)];

		if (group->count > 0 && group->items[group->count - 1] == number)
			data_fail(reader, "groups", "has a number twice");
		if (group->count > 0 &&
		    strcmp(policy_workload(policy, group->items[0])->tenant,
		        policy_workload(policy, number)->tenant) != 0)
			data_fail(reader, "groups", "has a group of another tenant");
		ARENA_APPEND(&policy->arena, group->items, group->count, number);
	}
}

static void
read_workload(struct data_reader *reader, const char *host, json_t *object, uint32_t number)
{
	struct policy_workload *workload = &reader->policy->workloads[number].public;
	const json_t *bandwidth = json_object_get(object, "bandwidth");

	data_enter(reader, "workload \"%.200s\"", host);
	if (!data_get_fields(reader, object, data_workload_fields, workload))
		return;
	workload->host = policy_workload_host(reader->policy, workload->tenant, workload->name);
	if (strcmp(workload->host, host) != 0)
		data_fail(reader, "name", "and tenant must make its key, as NAME.TENANT.nova");
	if (json_is_string(bandwidth) && strcmp(json_string_value(bandwidth), DATA_UNLIMITED) == 0)
		workload->caps.bandwidth = CAPS_UNLIMITED;
	else if (bandwidth != NULL)
		workload->caps.bandwidth =
		    data_get_below(reader, bandwidth, "bandwidth", INT64_MAX);
	workload->nodes = get_texts(reader, object, "nodes", &data_node, &workload->node_count);
	data_read_labels(reader, object, &reader->policy->workloads[number]);
	read_addresses(reader, object, workload);
	read_ports(reader, data_get_list(reader, object, "ports"), workload);
	join_groups(reader, data_get_list(reader, object, "groups"), number);

	const json_t *names = data_get_list(reader, object, "credentials");
	const struct policy_credential **credentials =
	    room_for(reader, names, sizeof(void *), &workload->credential_count);

	for (size_t i = 0; i < workload->credential_count; i++)
		credentials[i] = data_get_credential(
		    reader, json_array_get(names, i), "credentials", workload->tenant);
	workload->credentials = credentials;
	arena_index(&reader->workloads, host, strlen(host), workload);
}

static void
read_holders(struct data_reader *reader, json_t *workloads, const json_t *groups)
{
	struct policy *policy = reader->policy;
	uint32_t number = 0;
	const char *host;
	json_t *object;

	policy->workloads =
	    room_for(reader, workloads, sizeof(*policy->workloads), &policy->workload_count);
	reader->shared_groups = json_array_size(groups);
	policy->group_count = reader->shared_groups + policy->workload_count;
	policy->groups = arena_array(&policy->arena, policy->group_count, sizeof(*policy->groups));
	json_object_foreach (workloads, host, object) {
		read_workload(reader, host, object, number++);
	}
	for (uint32_t i = 0; i < policy->group_count && !reader->failed; i++) {
		const struct numbers *members = &policy->groups[i];
		const struct policy_workload *first =
		    members->count > 0 ? policy_workload(policy, members->items[0]) : NULL;

		data_enter(reader, "group %u", i);
		if (first == NULL) {
			data_fail(reader, "groups", "of no workload has it");
			return;
		}
		if (i < reader->shared_groups) {
			object = json_array_get(groups, i);
			data_get_fields(reader, object, data_group_fields, NULL);
		} else {
			data_enter(reader, "workload \"%s\"", first->host);
			object = json_object_get(workloads, first->host);
		}
		data_read_rules(reader, object, i, first->tenant);
	}
}

/* policy_rule_count() wants the parts of one rule together. */
static int
compare_rules(const void *one, const void *other)
{
	return strcmp(((const struct rule *)one)->id, ((const struct rule *)other)->id);
}

static void
read_policy(struct data_reader *reader, json_t *data)
{
	struct policy *policy = reader->policy;

	data_enter(reader, DATA_ROOT ".policy");
	json_t *root = data_get_object(reader, data, DATA_ROOT);
	json_t *top = data_get_object(reader, root, "policy");
	const json_t *version = json_object_get(top, "version");

	if (json_object_size(data) != 1 || json_object_size(root) != 1)
		data_fail(reader, "policy", "must be all that there is");
	if (json_integer_value(version) != DATA_VERSION)
		data_fail(
		    reader, "version", "is not %d, the one that this release reads", DATA_VERSION);
	data_get_fields(reader, top, data_policy_fields, NULL);
	data_get_text(reader, json_object_get(top, "trust_domain"), "trust_domain", &data_node);
	json_t *credentials = data_get_object(reader, top, "credentials");
	json_t *workloads = data_get_object(reader, top, "workloads");
	const json_t *authorities = data_get_list(reader, top, "authorities");
	const json_t *key_sets = data_get_list(reader, top, "key_sets");
	const json_t *groups = data_get_list(reader, top, "groups");
	const json_t *objects = data_get_list(reader, top, "objects");

	data_read_objects(reader, objects);
	read_credentials(reader, credentials);
	read_authorities(reader, authorities);
	read_key_sets(reader, key_sets);
	read_holders(reader, workloads, groups);
	if (!reader->failed && policy->rule_count > 0)
		qsort(policy->rules, policy->rule_count, sizeof(*policy->rules), compare_rules);
}

int
data_read(json_t *data, struct policy **policy, struct report *report)
{
	struct data_reader reader = { .policy = policy_new(), .report = report };

	read_policy(&reader, data);
	hash_free(&reader.workloads, NULL);
	hash_free(&reader.credentials, NULL);
	*policy = NULL;
	if (reader.failed) {
		policy_free(reader.policy);
		return -EINVAL;
	}
	policy_index(reader.policy);
	*policy = reader.policy;
	return 0;
}
