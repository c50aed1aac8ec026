/* The kinds Organization and Project, each of which is a namespace. */
#include <inttypes.h>
#include <stdio.h>

#include "conf/director/compile/compile.h"
#include "conf/director/model/steps.h"
#include "conf/director/model/upkeep.h"
#include "conf/director/place/pod.h"
#include "conf/director/policy/policy.h"
#include "conf/director/publish/publish.h"
#include "conf/yaml/word.h"

#define DISPLAY_NAME_SIZE 256

char *
organization_domain(
    const struct kind *kind, const char *namespace, const char *name, char domain[NAMESPACE_SIZE])
{
	const bool named = word_is_label(slice_of(name));

	domain[0] = '\0';
	if (named && kind == &kind_organization && namespace[0] == '\0')
		snprintf(domain, NAMESPACE_SIZE, "%.63s", name);
	else if (named && kind == &kind_project && word_is_label(slice_of(namespace)))
		snprintf(domain, NAMESPACE_SIZE, "%.63s/%.63s", namespace, name);
	return domain;
}

int
organization_find(struct store *store, struct batch *batch, const char *namespace)
{
	char parent[NAMESPACE_SIZE];
	const char *slash = strchr(namespace, '/');
	const struct store_filter filter = {
		.kind = slash != NULL ? kind_project.name : kind_organization.name,
		.namespace = namespace_parent(namespace, parent),
		.name = slash != NULL ? slash + 1 : namespace,
	};
	const struct edit *edit =
	    batch != NULL ? batch_find(batch, filter.kind, filter.namespace, filter.name) : NULL;

	if (namespace[0] == '\0' || (edit != NULL && edit->outcome != EDIT_DELETED))
		return 0;
	const int64_t count = namespace_is_valid(namespace) ? store_count(store, &filter) : 0;

	return count > 0 ? 0 : count == 0 ? -ENOENT : (int)count;
}

int
model_suspended(struct store *store, const char *namespace)
{
	char name[NAMESPACE_SIZE];
	struct store_object organization;

	if (namespace[0] == '\0')
		return 0;
	const int error = store_get(store, kind_organization.name, "",
	    namespace_organization(namespace, name), &organization);
	const bool suspended =
	    strcmp(document_text(organization.status, "phase"), PHASE_SUSPENDED) == 0;

	store_object_free(&organization);
	return error != 0 && error != -ENOENT ? error : suspended;
}

static void
read_common(struct edit *edit, const struct scope *scope, const char *const *keys)
{
	const struct node *display = field_find(edit->node, "displayName");
	bool required;

	edit->spec = document_built(json_object());
	field_map(scope, edit->node, keys);
	if (display != NULL && (display->text[0] != '\0' || display->count > 0) &&
	    field_text(scope, display, DISPLAY_NAME_SIZE) != NULL)
		json_object_set_new(edit->spec, "displayName", document_string(display->text));
	if (field_flag(scope, field_find(edit->node, "requireProfiles"), &required))
		json_object_set_new(edit->spec, "requireProfiles", json_boolean(required));
}

static void
read_organization(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	const char *const *phases = WORDS(PHASE_ACTIVE, PHASE_SUSPENDED);
	const struct node *owner = field_find(edit->node, "owner");
	const struct node *status = field_find(edit->document, "status");
	const struct node *phase = field_find(status, "phase");
	char subject[SUBJECT_SIZE];

	read_common(edit, scope, WORDS("displayName", "owner", "requireProfiles"));
	/* A misspelt suspension must not pass for none. */
	field_map(scope, status, WORDS("phase", "used", "projects"));
	if (phase != NULL || edit->old_status == NULL)
		edit->status = document_built(
		    json_pack("{ss}", "phase", phases[field_choice(scope, phase, phases, 0)]));
	if (binding_read_user(scope, owner, subject)) {
		edit->owner = arena_text(&batch->arena, slice_of(subject));
		json_object_set_new(edit->spec, "owner", document_string(subject));
	}
}

static void
read_project(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	read_common(edit, scope, WORDS("displayName", "requireProfiles"));
}

static int64_t
count_within(struct store *store, const char *kind, const char *namespace)
{
	return store_count(
	    store, &(struct store_filter){ .kind = kind, .namespace = namespace, .beneath = true });
}

/* The name may now be a stranger's, who must not see the last owner's pods. */
static int
admit_organization(struct batch *batch, struct edit *edit)
{
	const int64_t pods = edit->outcome == EDIT_CREATED
	    ? count_within(batch->call->store, KIND_POD, edit->name)
	    : 0;

	if (pods <= 0)
		return (int)pods;
	return batch_refuse(batch, edit, REFUSAL_FAILED_PRECONDITION,
	    "pods of the last organisation of this name are still stopping; try again soon");
}

static int
derive_organization(struct model_call *call, json_t *document)
{
	const char *name = document_text(json_object_get(document, "metadata"), "name");
	json_t *status = json_object_get(document, "status");

	/* One project's members are not told of the others. */
	if (caller_may(call->caller, RIGHT_READ, name)) {
		const int64_t count = count_within(call->store, kind_project.name, name);

		if (count < 0)
			return (int)count;
		json_object_set_new(status, "projects", json_integer(count));
	}
	return quota_describe(call->store, name, NULL, status);
}

static int
derive_project(struct model_call *call, json_t *document)
{
	const json_t *metadata = json_object_get(document, "metadata");
	json_t *status = json_object_get(document, "status");
	char namespace[NAMESPACE_SIZE], tenant[TENANT_SIZE];

	organization_domain(&kind_project, document_text(metadata, "namespace"),
	    document_text(metadata, "name"), namespace);
	const int suspended = model_suspended(call->store, namespace);

	if (suspended < 0)
		return suspended;
	json_object_set_new(
	    status, "phase", json_string(suspended ? PHASE_SUSPENDED : PHASE_ACTIVE));
	json_object_set_new(status, "tenant", json_string(namespace_tenant(namespace, tenant)));
	return quota_describe(call->store, namespace, NULL, status);
}

/* A suspension is in force once the pods have gone, and the VMs' ports are blocked. */
static int
await_suspension(struct store *store, const struct task_step *step, struct task_progress *progress)
{
	const int suspended = model_suspended(store, step->name);
	const int64_t pods = suspended > 0 ? count_within(store, KIND_POD, step->name) : suspended;

	if (pods <= 0)
		return pods == 0 && suspended > 0 ? compile_progress(store, step, progress)
		                                  : (int)pods;
	progress->percent = 50;
	snprintf(
	    progress->message, sizeof(progress->message), "pods still to stop: %" PRId64, pods);
	return 0;
}

static int
found(struct store *store, const struct kind *kind, const char *namespace)
{
	struct store_object object;
	int error = store_object_init(&object, kind->name, namespace, DEFAULT_NAME);

	if (error == 0 && kind == &kind_organization)
		json_object_set_new(object.status, "phase", json_string(PHASE_ACTIVE));
	if (error == 0)
		error = store_put(store, &object);
	store_object_free(&object);
	return error == -EEXIST ? 0 : error;
}

int
model_found(struct store *store)
{
	const int error = found(store, &kind_organization, "");

	return error != 0 ? error : found(store, &kind_project, DEFAULT_NAME);
}

const struct kind kind_organization = {
	.name = "Organization",
	.plural = "organizations",
	.aliases = WORDS("org", "orgs", "organisation", "organisations"),
	.columns = (const struct kind_column[]){ { "PHASE", "status.phase" },
	    { "OWNER", "spec.owner" }, { "PROJECTS", "status.projects" }, { "USED", "status.used" },
	    { "DESCRIPTION", "spec.displayName" }, { 0 } },
	.levels = LEVEL_CLUSTER,
	.writers = RIGHT_OPERATE,
	.read = read_organization,
	.admit = admit_organization,
	.derive = derive_organization,
	.progress = await_suspension,
};

const struct kind kind_project = {
	.name = "Project",
	.plural = "projects",
	.columns = (const struct kind_column[]){ { "PHASE", "status.phase" },
	    { "TENANT", "status.tenant" }, { "USED", "status.used" }, { 0 } },
	.levels = LEVEL_ORGANIZATION,
	.writers = RIGHT_ADMINISTER,
	.read = read_project,
	.review = policy_review, /* an operator's RuntimePolicy may select by its labels */
	.hold = policy_hold,
	.derive = derive_project,
	.delivered = publish_delivered,
};
