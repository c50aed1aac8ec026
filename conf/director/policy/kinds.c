/* The rows of the table of kinds. policy_review() checks what their specs say. */
#include "conf/director/policy/change.h"
#include "conf/director/publish/publish.h"
#include "conf/policy/policy.h"

#define OWN_POLICY_NAME_MAX 120 /* on a node, its tenant is added */

#define POLICY_HOOKS .review = policy_review, .hold = policy_hold, .delivered = publish_delivered

bool
policy_check_tenant(const struct edit *edit, const struct scope *scope)
{
	const struct node *stated = field_find(edit->node, "tenant");
	char organization[NAMESPACE_SIZE], namespace[NAMESPACE_SIZE];

	if (stated == NULL ||
	    (namespace_of_tenant(
	         stated->text, namespace_organization(edit->namespace, organization), namespace) &&
	        strcmp(namespace, edit->namespace) == 0))
		return true;
	field_error(scope, stated, "its namespace is %s; leave tenant out", edit->namespace);
	return false;
}

/* As an entry of a policy file, whose name and tenant are the object's. */
static void
read_entry(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	const char *key = edit->kind == &kind_rule ? "id" : "name";
	const struct node *name = field_find(edit->node, key);

	if (!field_map(scope, edit->node, NULL) || !policy_check_tenant(edit, scope))
		return;
	if (name != NULL && strcmp(name->text, edit->name) != 0)
		field_error(scope, name, "its name is in its metadata; leave %s out", key);
	for (const char *const *word = WORDS("value", "secret", "password", "token", "data");
	     edit->kind == &kind_credential && *word != NULL; word++) {
		if (field_find(edit->node, *word) != NULL)
			field_error(scope, field_find(edit->node, *word),
			    "a director holds no secret values; put it in the nodes' secrets_dir, "
			    "or "
			    "in Vault");
	}
	if (edit->kind == &kind_authority && field_find(edit->node, "file") != NULL)
		field_error(scope, field_find(edit->node, "file"),
		    "a director reads no files; give the certificates themselves, after \"pem: "
		    "|\"");
	edit->spec = document_json(edit->node);
	json_object_del(edit->spec, key);
	json_object_del(edit->spec, "tenant");
}

struct use {
	struct batch *batch;
	const struct edit *edit;
	const char *kind;
};

static bool
names(const json_t *value, const char *name)
{
	bool found = json_is_string(value) && strcmp(json_string_value(value), name) == 0;

	for (size_t i = 0; !found && i < json_array_size(value); i++)
		found = names(json_array_get(value, i), name);
	return found;
}

static int
refuse_user(void *context, const struct batch_object *object)
{
	const struct use *use = context;
	const char *name = use->edit->name;
	const json_t *spec = object->spec;

	if (use->edit->kind == &kind_authority
	        ? !names(json_object_get(json_object_get(spec, "from"), "external_ca"), name)
	        : !names(json_object_get(spec, "credential"), name) &&
	            !names(json_object_get(spec, "credentials"), name))
		return 0;
	batch_refuse(use->batch, use->edit, REFUSAL_FAILED_PRECONDITION,
	    "the %s \"%s\" uses it; change or delete that first", use->kind, object->name);
	return 1;
}

static int
release_unused(struct batch *batch, struct edit *edit)
{
	int result = 0;

	for (const char *const *kind = WORDS("Rule", "Workload"); *kind != NULL && result == 0;
	     kind++)
		result = batch_list(batch, *kind, edit->namespace, refuse_user,
		    &(struct use){ batch, edit, *kind });
	return result < 0 ? result : 0;
}

/* On a node a tenant's is NAME.PROJECT.ORG, which an operator's must never be. */
static void
read_runtime_policy(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	if (edit->namespace[0] == '\0' && strchr(edit->name, '.') != strrchr(edit->name, '.'))
		field_error(scope, edit->document, "the name of an operator's has at most one dot");
	else if (edit->namespace[0] != '\0' && strlen(edit->name) > OWN_POLICY_NAME_MAX)
		field_error(
		    scope, edit->document, "the name is longer than %d bytes", OWN_POLICY_NAME_MAX);
	else if (field_map(scope, edit->node, NULL))
		edit->spec = document_json(edit->node);
}

const struct kind kind_rule = {
	.name = "Rule",
	.plural = "rules",
	.columns = (const struct kind_column[]){ { "FROM", "spec.from" }, { "TO", "spec.to" },
	    { "DENY", "spec.deny" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_FREE,
	.read = read_entry,
	POLICY_HOOKS,
};

const struct kind kind_credential = {
	.name = "Credential",
	.plural = "credentials",
	.columns = (const struct kind_column[]){ { "ENV", "spec.env" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_FREE,
	.read = read_entry,
	.release = release_unused,
	POLICY_HOOKS,
};

const struct kind kind_authority = {
	.name = "Authority",
	.plural = "authorities",
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_FREE,
	.read = read_entry,
	.release = release_unused,
	POLICY_HOOKS,
};

const struct kind kind_runtime_policy = {
	.name = "RuntimePolicy",
	.plural = "runtimepolicies",
	.aliases = (const char *const[]){ "rpol", NULL },
	.columns =
	    (const struct kind_column[]){ { "MODE", "spec.mode" }, { "APPLIED", "status.applied" },
	        { "REASON", "status.reason" }, { "PODS", "status.pods" }, { 0 } },
	.levels = LEVEL_CLUSTER | LEVEL_PROJECT,
	.writers = RIGHT_SECURE,
	.naming = NAMING_SUBDOMAIN,
	.read = read_runtime_policy,
	POLICY_HOOKS,
};

const struct kind kind_config_map = {
	.name = "ConfigMap",
	.plural = "configmaps",
	.aliases = (const char *const[]){ "cm", NULL },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT | RIGHT_SECURE,
	.naming = NAMING_SUBDOMAIN,
	.flat = true,
	POLICY_HOOKS,
};

const struct kind kind_service = {
	.name = "Service",
	.plural = "services",
	.aliases = (const char *const[]){ "svc", NULL },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT | RIGHT_SECURE,
	.naming = NAMING_SUBDOMAIN,
	POLICY_HOOKS,
};
