/* The kind RoleBinding. One lives in the namespace that is its scope. */
#include <stdio.h>

#include "conf/director/model/steps.h"

/* Every request loads its subject's bindings, and a stranger's organisation can add to them. */
#define BINDINGS_MAX 256 /* of one subject in one organisation */

#define EDITOR (RIGHT_READ | RIGHT_EDIT)
#define ADMIN (EDITOR | RIGHT_SECURE | RIGHT_ADMINISTER | RIGHT_OPERATE)

static const char *const roles[] = { "viewer", "editor", "vm_admin", "security", "admin",
	"super_admin", NULL };
static const uint32_t rights[] = { RIGHT_READ, EDITOR, EDITOR, RIGHT_READ | RIGHT_SECURE, ADMIN,
	ADMIN };

uint32_t
binding_rights(const char *role)
{
	for (size_t i = 0; i < COUNT(rights); i++) {
		if (strcmp(roles[i], role) == 0)
			return rights[i];
	}
	return 0;
}

bool
binding_read_user(const struct scope *scope, const struct node *node, char subject[SUBJECT_SIZE])
{
	const char *text = field_text(scope, node, SUBJECT_SIZE);

	if (text == NULL)
		return false;
	if (subject_read(text, subject) && strncmp(subject, "user:", strlen("user:")) == 0)
		return true;
	field_error(scope, node, "%s \"%.64s\" must be " SUBJECT_ADVICE, node->key, text);
	return false;
}

static void
read_binding(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	char subject[SUBJECT_SIZE];

	if (!field_map(scope, edit->node, WORDS("subject", "role", "scope")))
		return;
	const uint32_t role =
	    field_choice(scope, field_require(scope, edit->node, "role"), roles, 0);

	if (!binding_read_user(scope, field_require(scope, edit->node, "subject"), subject))
		return;
	edit->owner = arena_text(&batch->arena, slice_of(subject));
	edit->spec = document_built(json_pack(
	    "{ss ss ss}", "subject", subject, "role", roles[role], "scope", edit->namespace));
	if (edit->namespace[0] == '\0' && !json_equal(edit->spec, edit->old_spec))
		field_warning(scope, edit->node,
		    "its scope is the cluster, so %s has this role in every organisation", subject);
}

static bool
makes_operator(const char *namespace, const json_t *spec)
{
	return namespace[0] == '\0' &&
	    (binding_rights(document_text(spec, "role")) & RIGHT_OPERATE) != 0;
}

static int
find_operator(void *context, const struct batch_object *binding)
{
	return makes_operator(binding->namespace, binding->spec);
}

/* Counts in a JSON object, by organisation and subject. */
static int
count_binding(struct batch *batch, const struct edit *edit, json_t *counts)
{
	char organization[NAMESPACE_SIZE], key[NAMESPACE_SIZE + SUBJECT_SIZE];
	const struct store_filter filter = { .kind = kind_role_binding.name,
		.namespace = namespace_organization(edit->namespace, organization),
		.beneath = organization[0] != '\0',
		.owner = edit->owner };

	snprintf(key, sizeof(key), "%s %s", organization, edit->owner);
	const json_t *known = json_object_get(counts, key);
	const int64_t count =
	    known != NULL ? json_integer_value(known) : store_count(batch->call->store, &filter);

	if (count < 0)
		return (int)count;
	if (count >= BINDINGS_MAX)
		batch_refuse(batch, edit, REFUSAL_QUOTA_EXCEEDED,
		    "%s has %d bindings here, which is the limit; bind it to the organisation",
		    edit->owner, BINDINGS_MAX);
	return json_object_set_new(counts, key, json_integer(count + 1)) == 0 ? 0 : -ENOMEM;
}

static int
review_bindings(struct batch *batch)
{
	json_t *counts = document_built(json_object());
	const struct edit *demotion = NULL;
	int error = 0;

	for (size_t i = 0; error == 0 && i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->kind != &kind_role_binding || edit->outcome == EDIT_UNCHANGED)
			continue;
		if (makes_operator(edit->namespace, edit->old_spec))
			demotion = edit;
		if (edit->owner != NULL && strcmp(edit->owner, edit->stored.owner) != 0)
			error = count_binding(batch, edit, counts);
	}
	json_decref(counts);
	if (error == 0 && demotion != NULL &&
	    (error = batch_list(batch, kind_role_binding.name, "", find_operator, NULL)) == 0)
		batch_refuse(batch, demotion, REFUSAL_FAILED_PRECONDITION,
		    "this would leave the cluster with no operator; bind another first");
	return error < 0 ? error : 0;
}

const struct kind kind_role_binding = {
	.name = "RoleBinding",
	.plural = "rolebindings",
	.aliases = WORDS("binding", "bindings"),
	.columns = (const struct kind_column[]){ { "SUBJECT", "spec.subject" },
	    { "ROLE", "spec.role" }, { 0 } },
	.levels = LEVEL_CLUSTER | LEVEL_ORGANIZATION | LEVEL_PROJECT,
	.writers = RIGHT_ADMINISTER,
	.naming = NAMING_SUBDOMAIN,
	.read = read_binding,
	.review = review_bindings,
};
