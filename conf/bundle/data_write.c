/* From a policy to data.json. Unordered lists are sorted, and lose their repeats. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/bundle/data_field.h"
#include "conf/bundle/data_select.h"

struct writer {
	struct data_share share;
	json_t **workloads; /* beside the policy's; NULL for one that is left out */
	json_t *groups, *credentials, *authorities, *key_sets;
	json_t *key_set_entries[POLICY_KEY_SETS_MAX]; /* beside the policy's, if used */
	bool failed;
};

struct sorted {
	char *text;
	json_t *value;
};

/* These two take the value, which is NULL if it could not be made. */
static void
set(struct writer *writer, json_t *object, const char *key, json_t *value)
{
	writer->failed |= json_object_set_new(object, key, value) != 0;
}

/* To the list under this key, which is there only once it has an item. */
static void
add(struct writer *writer, json_t *object, const char *key, json_t *value)
{
	if (json_object_get(object, key) == NULL)
		set(writer, object, key, json_array());
	writer->failed |= json_array_append_new(json_object_get(object, key), value) != 0;
}

static int
compare_sorted(const void *one, const void *other)
{
	return strcmp(((const struct sorted *)one)->text, ((const struct sorted *)other)->text);
}

/* An object's keys are in the order of its table, so its id or its name counts first. */
static void
sort(struct writer *writer, json_t *list)
{
	const size_t count = json_array_size(list);

	if (count < 2)
		return;
	struct sorted *items = arena_array(&writer->share.arena, count, sizeof(*items));

	for (size_t i = 0; i < count; i++) {
		items[i].value = json_incref(json_array_get(list, i));
		items[i].text = json_dumps(items[i].value, JSON_COMPACT | JSON_ENCODE_ANY);
		writer->failed |= items[i].text == NULL;
	}
	if (!writer->failed)
		qsort(items, count, sizeof(*items), compare_sorted);
	json_array_clear(list);
	for (size_t i = 0; i < count && !writer->failed; i++) {
		if (i == 0 || compare_sorted(&items[i - 1], &items[i]) != 0)
			writer->failed |= json_array_append(list, items[i].value) != 0;
	}
	for (size_t i = 0; i < count; i++) {
		json_decref(items[i].value);
		free(items[i].text);
	}
}

static void
put_texts(
    struct writer *writer, json_t *object, const char *key, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add(writer, object, key, json_string(texts[i]));
	sort(writer, json_object_get(object, key));
}

static void
put_patterns(
    struct writer *writer, json_t *object, const char *key, const struct patterns *patterns)
{
	for (size_t i = 0; i < patterns->count; i++)
		add(writer, object, key, json_string(patterns->items[i].data));
	sort(writer, json_object_get(object, key));
}

static json_t *
make_address(const struct address *address)
{
	char text[ADDRESS_TEXT_SIZE];

	return json_string(address_format(address, text));
}

static json_t *
make_prefix(const struct prefix *prefix)
{
	char text[ADDRESS_TEXT_SIZE];

	return json_string(prefix_format(prefix, text));
}

static void
put_credential(struct writer *writer, const struct policy_credential *credential)
{
	char key[TENANT_SIZE + NAME_SIZE];

	snprintf(key, sizeof(key), "%s/%s", credential->tenant, credential->name);
	if (json_object_get(writer->credentials, key) != NULL)
		return;
	json_t *object = data_put_fields(data_credential_fields, credential);

	put_texts(writer, object, "headers", credential->headers, credential->header_count);
	put_texts(writer, object, "query", credential->query, credential->query_count);
	set(writer, writer->credentials, key, object);
}

static void
put_labels(struct writer *writer, json_t *object, const struct policy_workload *workload)
{
	const char *key, *value;

	for (size_t i = 0; (key = policy_label_at(workload, i, &value)) != NULL; i++) {
		if (i == 0)
			set(writer, object, "labels", json_object());
		set(writer, json_object_get(object, "labels"), key, json_string(value));
	}
}

/* A peer keeps what its callers and callees must know, and nothing of how it is run. */
static json_t *
make_workload(struct writer *writer, const struct policy_workload *whole, uint8_t needs)
{
	const struct policy_workload peer = { .name = whole->name,
		.tenant = whole->tenant,
		.remote = true,
		.learn = whole->learn,
		.network = whole->network };
	const struct policy_workload *workload = needs & NEED_SELECTED ? whole : &peer;
	json_t *object = data_put_fields(data_workload_fields, workload);

	if (needs & NEED_LABELLED)
		put_labels(writer, object, whole);
	if (whole->ip != NULL)
		set(writer, object, "ip", make_address(whole->ip));
	for (size_t i = 0; i < whole->address_count; i++)
		add(writer, object, "addresses", make_address(&whole->addresses[i]));
	for (size_t i = 0; i < whole->port_count && (needs & (NEED_SELECTED | NEED_CALLED)); i++) {
		const struct policy_port *port = &whole->ports[i];
		const struct policy_port outside = { .name = port->name,
			.port = port->port,
			.mode = port->mode,
			.protocol = port->protocol };

		add(writer, object, "ports",
		    data_put_fields(data_port_fields, workload == whole ? port : &outside));
	}
	if (workload->caps.bandwidth == CAPS_UNLIMITED)
		set(writer, object, "bandwidth", json_string(DATA_UNLIMITED));
	else if (workload->caps.bandwidth != 0)
		set(writer, object, "bandwidth",
		    json_integer((json_int_t)workload->caps.bandwidth));
	put_texts(writer, object, "nodes", workload->nodes, workload->node_count);
	for (size_t i = 0; i < workload->credential_count; i++) {
		add(writer, object, "credentials", json_string(workload->credentials[i]->name));
		put_credential(writer, workload->credentials[i]);
	}
	sort(writer, json_object_get(object, "credentials"));
	return object;
}

/* A JWKS is written afresh, so that the way in which its file was saved does not show. */
static json_t *
make_key_set(const struct policy_key_set *declared)
{
	struct policy_key_set set = *declared;
	json_t *keys = json_loadb(set.keys.data, set.keys.length, 0, NULL);
	char *text = json_dumps(keys, JSON_COMPACT | JSON_SORT_KEYS);

	if (text != NULL)
		set.keys = slice_of(text);
	json_t *object = data_put_fields(data_key_set_fields, &set);

	free(text);
	json_decref(keys);
	return object;
}

/* The authorities and key sets that the selected rules use. */
static void
put_trust(struct writer *writer)
{
	const struct policy *policy = writer->share.policy;
	bool used[AUTHORITY_NODE + 1] = { 0 };

	for (size_t i = 0; i < writer->share.half_count; i++) {
		const struct party *from = &writer->share.halves[i].rule->parties[SIDE_FROM];

		if (from->kind == PARTY_AUTHORITY)
			used[from->number] = true;
		if (from->kind != PARTY_TOKEN || writer->key_set_entries[from->number] != NULL)
			continue;
		json_t *entry = make_key_set(&policy->key_sets[from->number]);

		writer->key_set_entries[from->number] = entry;
		writer->failed |= json_array_append(writer->key_sets, entry) != 0;
	}
	for (size_t i = 0; i < policy->authority_count; i++) {
		if (used[i] || writer->share.whole)
			writer->failed |= json_array_append_new(writer->authorities,
			                      data_put_fields(data_authority_fields,
			                          &policy->authorities[i])) != 0;
	}
	sort(writer, writer->authorities);
	sort(writer, writer->key_sets);
}

static void
put_token(struct writer *writer, json_t *object, const struct rule *rule)
{
	const json_t *entry = writer->key_set_entries[rule->parties[SIDE_FROM].number];

	for (uint32_t i = 0; i < json_array_size(writer->key_sets); i++) {
		if (json_equal(json_array_get(writer->key_sets, i), entry))
			set(writer, object, "key_set", json_integer(i));
	}
	for (size_t i = 0; i < rule->claim_count; i++) {
		json_t *claim = json_pack("{ss}", "name", rule->claims[i].name.data);

		put_patterns(writer, claim, "values", &rule->claims[i].values);
		add(writer, object, "claims", claim);
	}
	sort(writer, json_object_get(object, "claims"));
}

static json_t *
make_party(struct writer *writer, const struct data_half *half, enum side side)
{
	const struct policy *policy = writer->share.policy;
	const struct party *party = &half->rule->parties[side];
	const struct data_set *group = half->sets[side];
	json_t *object = json_object();

	if (group != NULL && group->members.count == 1) {
		set(writer, object, "workload",
		    json_string(policy_workload(policy, group->members.items[0])->host));
	} else if (group != NULL) {
		set(writer, object, "group", json_integer(group->number));
	} else if (party->kind == PARTY_CIDR) {
		set(writer, object,
		    side == SIDE_FROM || half->rule->lifts_guard ? "cidr" : "address",
		    make_prefix(&party->prefix));
	} else if (party->kind == PARTY_HOST) {
		set(writer, object, "external", json_string(party->host));
	} else if (party->kind == PARTY_TOKEN) {
		put_token(writer, object, half->rule);
	} else {
		const struct policy_authority *authority = policy_authority(policy, party->number);

		set(writer, object, "external_ca",
		    json_string(authority != NULL ? authority->name : AUTHORITY_NODE_NAME));
		for (size_t i = 0; i < CERTIFICATE_FIELDS; i++)
			put_patterns(
			    writer, object, data_certificate_keys[i], &half->rule->names[i]);
	}
	return object;
}

static json_t *
make_rule(struct writer *writer, const struct data_half *half)
{
	const enum side other = half->side == SIDE_FROM ? SIDE_TO : SIDE_FROM;
	const struct rule *rule = half->rule;
	json_t *object = data_put_fields(data_rule_fields, rule);

	set(writer, object, data_party_keys[other], make_party(writer, half, other));
	set(writer, object, "protocol",
	    json_string(
	        rule->any_transport ? DATA_ANY_TRANSPORT : policy_transport_name(rule->transport)));
	put_patterns(writer, object, "methods", &rule->methods);
	put_patterns(writer, object, "paths", &rule->paths);
	/* The callee need only know that there is one: such a rule covers no tcp port. */
	if (rule->credential != NULL)
		set(writer, object, "credential",
		    half->side == SIDE_FROM ? json_string(rule->credential->name) : json_true());
	if (half->side == SIDE_TO)
		return object;
	if (rule->tls != TLS_UNSTATED)
		set(writer, object, "tls", json_boolean(rule->tls == TLS_ON));
	for (size_t i = 0; i < rule->allow_ip_count; i++)
		add(writer, object, "allow_ips", make_prefix(&rule->allow_ips[i]));
	sort(writer, json_object_get(object, "allow_ips"));
	return object;
}

static void
put_rules(struct writer *writer)
{
	const struct data_share *share = &writer->share;

	for (uint32_t i = 0; i < share->group_count; i++) {
		const struct numbers *members = &share->groups[i]->members;

		writer->failed |= json_array_append_new(writer->groups, json_object()) != 0;
		for (size_t j = 0; j < members->count; j++)
			add(writer, writer->workloads[members->items[j]], "groups",
			    json_integer(i));
	}
	for (size_t i = 0; i < share->half_count; i++) {
		const struct data_half *half = &share->halves[i];
		const struct data_set *holders = half->sets[half->side];

		add(writer,
		    holders->members.count == 1 ? writer->workloads[holders->members.items[0]]
		                                : json_array_get(writer->groups, holders->number),
		    data_rule_lists[half->side], make_rule(writer, half));
	}
	for (enum side side = SIDE_FROM; side < SIDES; side++) {
		const char *key = data_rule_lists[side];

		for (size_t i = 0; i < share->policy->workload_count; i++)
			sort(writer, json_object_get(writer->workloads[i], key));
		for (size_t i = 0; i < share->group_count; i++)
			sort(writer, json_object_get(json_array_get(writer->groups, i), key));
	}
}

static json_t *
make_data(struct writer *writer, const char *trust_domain)
{
	const struct policy *policy = writer->share.policy;
	json_t *workloads = json_object();

	writer->workloads =
	    arena_array(&writer->share.arena, policy->workload_count, sizeof(void *));
	writer->groups = json_array();
	writer->credentials = json_object();
	writer->authorities = json_array();
	writer->key_sets = json_array();
	for (size_t i = 0; i < policy->workload_count; i++) {
		if (writer->share.needs[i] != 0)
			writer->workloads[i] = make_workload(
			    writer, policy_workload(policy, i), writer->share.needs[i]);
	}
	put_trust(writer);
	put_rules(writer);
	for (size_t i = 0; i < policy->workload_count; i++) {
		if (writer->share.needs[i] != 0)
			set(writer, workloads, policy_workload(policy, i)->host,
			    writer->workloads[i]);
	}
	for (size_t i = 0; i < policy->key_set_count; i++)
		json_decref(writer->key_set_entries[i]);
	json_t *top = json_pack("{sisssososososo}", "version", DATA_VERSION, "trust_domain",
	    trust_domain, "workloads", workloads, "groups", writer->groups, "credentials",
	    writer->credentials, "authorities", writer->authorities, "key_sets", writer->key_sets);

	for (size_t i = 0; i < writer->share.object_count; i++)
		add(writer, top, "objects", policy_object_json(writer->share.objects[i]));
	return json_pack("{s{so}}", DATA_ROOT, "policy", top);
}

int
data_write(const struct policy *policy, const struct data_selection *selection, json_t **data,
    struct report *report)
{
	struct writer writer = { 0 };
	int error = data_select(policy, selection, &writer.share, report);

	*data = error == 0 ? make_data(&writer, selection->trust_domain) : NULL;
	if (error == 0 && (*data == NULL || writer.failed)) {
		report_error(report, (struct place){ 0 },
		    "cannot write the policy as JSON: memory is short, or some text is not UTF-8");
		json_decref(*data);
		*data = NULL;
		error = -EINVAL;
	}
	arena_free(&writer.share.arena);
	return error;
}
