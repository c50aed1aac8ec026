#include <stdio.h>

#include "conf/director/model/document.h"
#include "conf/director/publish/assemble.h"
#include "conf/policy/model.h"

/* How a part's numbers and names read in the whole. */
struct renaming {
	json_int_t first_group;
	json_int_t key_sets[POLICY_KEY_SETS_MAX];
	json_t *authorities; /* old name: new name */
};

typedef void party_visitor(void *context, json_t *party, bool callee);

json_t *
assembly_top(const json_t *data)
{
	return json_object_get(json_object_get(data, DATA_ROOT), "policy");
}

static void
set(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, document_built(value));
}

static json_t *
list_at(json_t *object, const char *key)
{
	if (json_object_get(object, key) == NULL)
		set(object, key, json_array());
	return json_object_get(object, key);
}

static void
extend(json_t *to, const char *key, const json_t *from)
{
	if (json_array_size(json_object_get(from, key)) > 0)
		json_array_extend(list_at(to, key), json_object_get(from, key));
}

static void
visit_holder(const json_t *holder, party_visitor *visit, void *context)
{
	const json_t *egress = json_object_get(holder, "egress");
	const json_t *ingress = json_object_get(holder, "ingress");

	for (size_t i = 0; i < json_array_size(egress); i++)
		visit(context, json_object_get(json_array_get(egress, i), "to"), true);
	for (size_t i = 0; i < json_array_size(ingress); i++)
		visit(context, json_object_get(json_array_get(ingress, i), "from"), false);
}

/* The other end of each rule. */
static void
visit_parties(const json_t *top, party_visitor *visit, void *context)
{
	const json_t *groups = json_object_get(top, "groups");
	json_t *workloads = json_object_get(top, "workloads"), *workload;
	const char *host;

	for (size_t i = 0; i < json_array_size(groups); i++)
		visit_holder(json_array_get(groups, i), visit, context);
	json_object_foreach (workloads, host, workload) {
		visit_holder(workload, visit, context);
	}
}

static void
rename_party(void *context, json_t *party, bool callee)
{
	const struct renaming *renaming = context;
	json_t *group = json_object_get(party, "group"), *keys = json_object_get(party, "key_set");
	json_t *name = json_object_get(renaming->authorities, document_text(party, "external_ca"));

	if (group != NULL)
		json_integer_set(group, json_integer_value(group) + renaming->first_group);
	if (keys != NULL)
		json_integer_set(keys, renaming->key_sets[json_integer_value(keys)]);
	if (name != NULL)
		json_object_set(party, "external_ca", name);
}

static size_t
find_equal(const json_t *list, const json_t *value)
{
	size_t at = 0;

	while (at < json_array_size(list) && !json_equal(json_array_get(list, at), value))
		at++;
	return at;
}

/* They stay in the order of their names. Two projects may each have their own of one name. */
static void
merge_authority(json_t *list, json_t *authority, struct renaming *renaming)
{
	json_t *name = json_incref(json_object_get(authority, "name"));

	for (uint32_t number = 2; find_equal(list, authority) == json_array_size(list); number++) {
		size_t at = 0;
		int order = 1;

		while (at < json_array_size(list) &&
		    (order = strcmp(document_text(json_array_get(list, at), "name"),
		         document_text(authority, "name"))) < 0)
			at++;
		if (order != 0)
			json_array_insert(list, at, authority);
		else
			set(authority, "name",
			    json_sprintf("%.56s-%u", json_string_value(name), number));
	}
	json_object_set(
	    renaming->authorities, json_string_value(name), json_object_get(authority, "name"));
	json_decref(name);
}

/* A workload may be one project's own, and others' peer. */
static void
merge_workload(json_t *workloads, const char *host, json_t *workload, json_int_t first_group)
{
	const json_t *groups = json_object_get(workload, "groups");
	json_t *other = json_incref(json_object_get(workloads, host));

	for (size_t i = 0; i < json_array_size(groups); i++)
		json_integer_set(json_array_get(groups, i),
		    json_integer_value(json_array_get(groups, i)) + first_group);
	if (other != NULL && json_object_get(other, "remote") == NULL) {
		extend(other, "groups", workload);
	} else {
		extend(workload, "groups", other);
		if (other != NULL && json_object_get(workload, "remote") != NULL) {
			extend(workload, "ingress", other);
			json_object_update_missing(workload, other);
		}
		json_object_set(workloads, host, workload);
	}
	json_decref(other);
}

static void
merge_object(json_t *top, json_t *object)
{
	json_t *objects = list_at(top, "objects");

	if (find_equal(objects, object) == json_array_size(objects))
		json_array_append(objects, object);
}

static void
merge(json_t *top, json_t *part)
{
	struct renaming renaming = { .first_group = (json_int_t)json_array_size(
		                         json_object_get(top, "groups")),
		.authorities = document_built(json_object()) };
	json_t *key_sets = json_object_get(top, "key_sets"), *item;
	json_t *workloads = json_object_get(part, "workloads");
	const char *host;
	size_t i;

	json_array_foreach (json_object_get(part, "key_sets"), i, item) {
		const size_t at = find_equal(key_sets, item);

		if (at == json_array_size(key_sets))
			json_array_append(key_sets, item);
		renaming.key_sets[i] = (json_int_t)at;
	}
	json_array_foreach (json_object_get(part, "authorities"), i, item) {
		merge_authority(json_object_get(top, "authorities"), item, &renaming);
	}
	json_array_foreach (json_object_get(part, "objects"), i, item) {
		merge_object(top, item);
	}
	visit_parties(part, rename_party, &renaming);
	extend(top, "groups", part);
	json_object_update(
	    json_object_get(top, "credentials"), json_object_get(part, "credentials"));
	json_object_foreach (workloads, host, item) {
		merge_workload(json_object_get(top, "workloads"), host, item, renaming.first_group);
	}
	json_decref(renaming.authorities);
}

/* An operator's policy came with another project, and must not take these for unlabelled. */
static void
add_labels(json_t *top, const struct assembly_part *part)
{
	const struct policy_workload *workload = NULL;

	for (size_t i = 0; i < part->count; i++) {
		struct buffer why = { 0 };
		json_t *labels = document_built(json_object());
		const char *key, *value;

		workload = policy_resolve_workload(part->policy, part->workloads[i], &why);
		for (size_t j = 0; (key = policy_label_at(workload, j, &value)) != NULL; j++)
			set(labels, key, json_string(value));
		if (json_object_size(labels) > 0)
			json_object_set(
			    json_object_get(json_object_get(top, "workloads"), workload->host),
			    "labels", labels);
		json_decref(labels);
		buffer_free(&why);
	}
	const struct policy_object *tenant = workload != NULL
	    ? policy_find_object(part->policy, OBJECT_NAMESPACE, "", workload->tenant)
	    : NULL;
	json_t *object = tenant != NULL ? document_built(policy_object_json(tenant)) : NULL;

	if (object != NULL)
		merge_object(top, object);
	json_decref(object);
}

static json_t *
write_part(const struct assembly *assembly, const struct assembly_part *part)
{
	struct report unheard = { 0 };
	json_t *data;

	data_write(part->policy,
	    &(struct data_selection){ .trust_domain = assembly->trust_domain,
	        .workloads = part->workloads,
	        .workload_count = part->count },
	    &data, &unheard);
	report_free(&unheard);
	return data;
}

/* Of those among the first so many that are not left out. */
static json_t *
join(const struct assembly *assembly, size_t count)
{
	json_t *whole = NULL;

	for (size_t i = 0; i < count; i++) {
		struct assembly_part *part = &assembly->parts[i];
		json_t *data = part->left_out ? NULL : write_part(assembly, part);

		part->left_out = data == NULL;
		if (whole != NULL && data != NULL)
			merge(assembly_top(whole), assembly_top(data));
		if (whole == NULL)
			whole = json_incref(data);
		json_decref(data);
	}
	for (size_t i = 0; i < count && count > 1; i++) {
		if (!assembly->parts[i].left_out && json_object_get(assembly_top(whole), "objects"))
			add_labels(assembly_top(whole), &assembly->parts[i]);
	}
	if (whole != NULL)
		return whole;
	struct policy *nothing = policy_new();

	whole = write_part(assembly, &(struct assembly_part){ .policy = nothing });
	policy_free(nothing);
	return document_built(whole);
}

/* Projects that are each valid may pass a limit together, or claim one fixed address. */
static bool
is_readable(json_t *data)
{
	struct report unheard = { 0 };
	struct policy *policy;
	const bool readable = data_read(data, &policy, &unheard) == 0;

	policy_free(policy);
	report_free(&unheard);
	return readable;
}

/* The keys of each are hosts, and groups' numbers. */
struct mentions {
	json_t *callers, *callees;
};

static void
note_party(void *context, json_t *party, bool callee)
{
	const struct mentions *mentions = context;
	const json_t *group = json_object_get(party, "group");
	json_t *key = group != NULL ? json_sprintf("%d", (int)json_integer_value(group))
	                            : json_incref(json_object_get(party, "workload"));

	if (key != NULL)
		set(callee ? mentions->callees : mentions->callers, json_string_value(key),
		    json_true());
	json_decref(key);
}

static bool
is_mentioned(const json_t *mentions, const char *host, const json_t *workload)
{
	const json_t *groups = json_object_get(workload, "groups");
	bool found = json_object_get(mentions, host) != NULL;

	for (size_t i = 0; !found && i < json_array_size(groups); i++) {
		char number[16];

		snprintf(number, sizeof(number), "%d",
		    (int)json_integer_value(json_array_get(groups, i)));
		found = json_object_get(mentions, number) != NULL;
	}
	return found;
}

/* A learner may call any neighbour. Only a port that is not mtls knows a caller by its address. */
static void
survey(json_t *workloads, bool *learns, bool *by_address)
{
	const char *host;
	json_t *workload, *port;
	size_t i;

	json_object_foreach (workloads, host, workload) {
		if (json_object_get(workload, "remote") != NULL)
			continue;
		*learns |= json_object_get(workload, "learn") != NULL;
		json_array_foreach (json_object_get(workload, "ports"), i, port) {
			const char *mode = document_text(port, "mode");

			*by_address |= mode[0] != '\0' && strcmp(mode, "mtls") != 0;
		}
	}
}

static void
add_addresses(const struct assembly *assembly, json_t *top)
{
	struct mentions mentions = { document_built(json_object()), document_built(json_object()) };
	json_t *workloads = json_object_get(top, "workloads"), *workload;
	bool learns = false, by_address = false;
	const char *host;

	survey(workloads, &learns, &by_address);
	visit_parties(top, note_party, &mentions);
	json_object_foreach (workloads, host, workload) {
		const bool called = learns || is_mentioned(mentions.callees, host, workload);

		if (!called && !(by_address && is_mentioned(mentions.callers, host, workload)))
			continue;
		assembly->locate(assembly->context, host,
		    called && json_object_get(workload, "ports") != NULL,
		    list_at(workload, "addresses"));
		if (json_array_size(json_object_get(workload, "addresses")) == 0)
			json_object_del(workload, "addresses");
	}
	json_decref(mentions.callers);
	json_decref(mentions.callees);
}

json_t *
assemble(const struct assembly *assembly)
{
	json_t *data = join(assembly, assembly->count);

	if (assembly->count > 1 && !is_readable(data)) {
		for (size_t i = 1; i <= assembly->count; i++) {
			json_decref(data);
			data = join(assembly, i);
			assembly->parts[i - 1].left_out |= !is_readable(data);
		}
		json_decref(data);
		data = join(assembly, assembly->count);
	}
	add_addresses(assembly, assembly_top(data));
	return data;
}
