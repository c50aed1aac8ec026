/* "novactl org": an Organization, its Quota and its RoleBindings, without writing their files. */
#include <inttypes.h>
#include <stdlib.h>

#include "conf/client/client.h"
#include "conf/novactl/novactl.h"
#include "conf/sign/sign.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define DEFAULT_NAME "default"

/* An option's value is its meter's place here, after OPTION_METER. */
static const char *const meters[] = { "vcpu", "memoryMiB", "diskGiB", "vms" };
#define OPTION_METER 256

struct wishes {
	const char *name;
	json_t *spec, *limits, *joining, *leaving;
	bool force;
};

static json_t *
subject_of(const char *user)
{
	return call_built(json_sprintf("%s%s", strchr(user, ':') != NULL ? "" : "user:", user));
}

static json_t *
amount_of(const char *text)
{
	uint64_t amount;

	if (word_number(slice_of(text), &amount) != 0 || amount > INT32_MAX) {
		log_info(
		    "a quota is a whole number up to %" PRId32 ", not \"%s\"", INT32_MAX, text);
		_Exit(EXIT_USAGE);
	}
	return json_integer((json_int_t)amount);
}

static void
read_wishes(int argc, char **argv, struct wishes *wishes)
{
	static const struct option options[] = { { "description", required_argument, NULL, 'd' },
		{ "owner-user", required_argument, NULL, 'o' },
		{ "add-member", required_argument, NULL, 'a' },
		{ "remove-member", required_argument, NULL, 'r' },
		{ "rename", required_argument, NULL, 'R' },
		{ "quota-cpu", required_argument, NULL, OPTION_METER },
		{ "quota-ram", required_argument, NULL, OPTION_METER + 1 },
		{ "quota-disk", required_argument, NULL, OPTION_METER + 2 },
		{ "quota-vms", required_argument, NULL, OPTION_METER + 3 },
		{ "show-quotas", no_argument, NULL, 'q' }, { "force", no_argument, NULL, 'F' },
		TASK_OPTIONS, COMMON_OPTIONS };

	for (int option; (option = command_option(argc, argv, "", options)) != -1;) {
		if (option == 'd')
			json_object_set_new(
			    wishes->spec, "displayName", call_built(json_string(optarg)));
		else if (option == 'o')
			json_object_set_new(wishes->spec, "owner", subject_of(optarg));
		else if (option == 'a' || option == 'r')
			json_array_append_new(
			    option == 'a' ? wishes->joining : wishes->leaving, subject_of(optarg));
		else if (option == 'R')
			log_fatal("an organisation cannot be renamed: its name is in every "
			          "namespace and identity");
		else if (option >= OPTION_METER)
			json_object_set_new(
			    wishes->limits, meters[option - OPTION_METER], amount_of(optarg));
		wishes->force |= option == 'F';
		task_option(option);
	}
}

/* A generation of 0 makes it a conflict if the object exists. */
static json_t *
new_document(const char *kind, const char *namespace, const char *name)
{
	return call_built(json_pack("{ss s{ss ss* si} s{}}", "kind", kind, "metadata", "name", name,
	    "namespace", namespace, "generation", 0, "spec"));
}

static json_t *
quota_for(const struct wishes *wishes, bool exists)
{
	json_t *found = exists ? resource_list("Quota", wishes->name, DEFAULT_NAME) : NULL;
	json_t *quota = NULL, *each;
	size_t index;

	json_array_foreach (found, index, each) {
		const json_t *metadata = json_object_get(each, "metadata");

		if (strcmp(document_text(metadata, "namespace"), wishes->name) == 0)
			quota = json_incref(each);
	}
	json_decref(found);
	if (quota == NULL)
		quota = new_document("Quota", wishes->name, DEFAULT_NAME);
	json_t *change = call_built(json_pack("{s{sO}}", "spec", "limits", wishes->limits));

	json_object_update_recursive(quota, change);
	json_decref(change);
	return quota;
}

/* A subject need not be fit for a name, so the binding is named for its digest. */
static json_t *
binding_for(const char *organization, const char *subject)
{
	char digest[SIGN_DIGEST_SIZE], name[NAME_SIZE];

	sign_digest(slice_of(subject), digest);
	snprintf(name, sizeof(name), "member-%.12s", digest);
	return call_built(json_pack("{ss s{ssss} s{ssssss}}", "kind", "RoleBinding", "metadata",
	    "name", name, "namespace", organization, "spec", "subject", subject, "role", "editor",
	    "scope", organization));
}

static json_t *
bindings_of_leavers(const struct wishes *wishes)
{
	json_t *bindings = resource_list("RoleBinding", wishes->name, NULL), *binding, *subject;
	json_t *theirs = call_built(json_array());
	size_t index, inner;

	json_array_foreach (wishes->leaving, index, subject) {
		const size_t before = json_array_size(theirs);

		json_array_foreach (bindings, inner, binding) {
			if (json_equal(output_find(binding, "spec.subject"), subject))
				json_array_append(theirs, binding);
		}
		if (json_array_size(theirs) == before)
			log_fatal("%s has no role in %s", json_string_value(subject), wishes->name);
	}
	json_decref(bindings);
	return theirs;
}

/* An owner needs no binding, so removing the bindings would leave them in charge. */
static void
refuse_leaving_owner(const struct wishes *wishes, const json_t *organization)
{
	const json_t *subject;
	size_t index;

	json_array_foreach (wishes->leaving, index, subject) {
		if (json_equal(output_find(organization, "spec.owner"), subject))
			log_fatal("%s owns %s; name another with --owner-user",
			    json_string_value(subject), wishes->name);
	}
}

/* Takes the organisation. It is sent only if it changes, since only an operator may send it. */
static int
save(const struct wishes *wishes, json_t *organization, bool exists)
{
	json_object_update(json_object_get(organization, "spec"), wishes->spec);
	/* The phase that was read would undo a suspension since: that raises no generation. */
	json_object_del(organization, "status");
	refuse_leaving_owner(wishes, organization);

	json_t *leaving = json_array_size(wishes->leaving) > 0 ? bindings_of_leavers(wishes) : NULL;
	json_t *documents = call_built(json_array()), *subject;
	int status = 0;
	size_t index;

	if (!exists || json_object_size(wishes->spec) > 0)
		json_array_append(documents, organization);
	if (!exists)
		json_array_append_new(
		    documents, new_document("Project", wishes->name, DEFAULT_NAME));
	if (json_object_size(wishes->limits) > 0)
		json_array_append_new(documents, quota_for(wishes, exists));
	json_array_foreach (wishes->joining, index, subject) {
		json_array_append_new(
		    documents, binding_for(wishes->name, json_string_value(subject)));
	}
	if (json_array_size(documents) > 0)
		status = task_follow(apply_documents(json_incref(documents)));
	if (status == 0 && leaving != NULL)
		status = task_follow(delete_documents(json_incref(leaving)));
	json_decref(leaving);
	json_decref(documents);
	json_decref(organization);
	return status;
}

static int
set_phase(const char *name, const char *phase)
{
	json_t *organization = resource_get("Organization", NULL, name);

	json_object_set_new(organization, "status", json_pack("{ss}", "phase", phase));
	return task_follow(apply_documents(call_built(json_pack("[o]", organization))));
}

/* One table of organisations; or of one, and then of what is in it. */
static int
show(const char *name)
{
	static const char *const kinds[] = { "Organization", "Project", "Quota", "RoleBinding" };
	json_t *all = call_built(json_array());

	for (size_t i = 0; i < (name != NULL ? COUNT(kinds) : 1); i++) {
		json_t *documents = i == 0 && name != NULL
		    ? call_built(json_pack("[o]", resource_get(kinds[i], NULL, name)))
		    : resource_list(kinds[i], name, NULL);

		json_array_extend(all, documents);
		if (!command_json && (i == 0 || json_array_size(documents) > 0)) {
			json_t *kind = resource_kind(kinds[i]);

			if (i > 0)
				printf("\n%ss:\n", kinds[i]);
			resource_print_table(kind, documents);
			json_decref(kind);
		}
		json_decref(documents);
	}
	if (command_json)
		output_json(all);
	json_decref(all);
	return 0;
}

static int
carry_out(const char *verb, const struct wishes *wishes)
{
	const char *name = wishes->name;
	const bool changes = json_object_size(wishes->spec) + json_object_size(wishes->limits) +
	        json_array_size(wishes->joining) + json_array_size(wishes->leaving) >
	    0;

	if (name == NULL)
		return strcmp(verb, "list") == 0 && !changes ? show(NULL) : command_misused();
	if (strcmp(verb, "create") == 0 && json_array_size(wishes->leaving) == 0)
		return save(wishes, new_document("Organization", NULL, name), false);
	if (strcmp(verb, "update") == 0 && changes)
		return save(wishes, resource_get("Organization", NULL, name), true);
	if (changes)
		return command_misused();
	if (strcmp(verb, "get") == 0)
		return show(name);
	if (strcmp(verb, "suspend") == 0)
		return set_phase(name, "Suspended");
	if (strcmp(verb, "resume") == 0)
		return set_phase(name, "Active");
	if (strcmp(verb, "delete") == 0)
		return task_follow(delete_object("Organization", NULL, name, wishes->force));
	return command_misused();
}

int
command_org(int argc, char **argv)
{
	/* Static, since wrong usage and --help exit from within. */
	static struct wishes wishes;

	wishes = (struct wishes){ .spec = call_built(json_object()),
		.limits = call_built(json_object()),
		.joining = call_built(json_array()),
		.leaving = call_built(json_array()) };
	read_wishes(argc, argv, &wishes);
	if (argc - optind < 1 || argc - optind > 2)
		return command_misused();
	wishes.name = argv[optind + 1];
	return carry_out(argv[optind], &wishes);
}
