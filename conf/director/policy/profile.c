/* The Profile: reading one, and what its reviewer is shown. */
#include "conf/director/policy/profile.h"
#include "conf/director/policy/change.h"
#include "conf/director/publish/publish.h"
#include "conf/profile/review.h"
#include "conf/profile/rule.h"

#define PROFILES_MAX 64 /* of one workload */

static int
read_node(
    const char *namespace, const struct node *spec, struct profile *profile, struct report *report)
{
	struct node root = node_empty(NODE_MAP, "", spec->place);
	struct arena arena = { 0 };
	char tenant[TENANT_SIZE];

	node_add(
	    &arena, &root, node_text("tenant", namespace_tenant(namespace, tenant), spec->place));
	if (field_find(spec, "version") == NULL)
		node_add(&arena, &root, node_text("version", "1", spec->place));
	node_merge(&arena, &root, spec);
	const int error = profile_read_node(profile, &root, report);

	arena_free(&arena);
	return error;
}

int
profile_of_spec(const char *namespace, const json_t *spec, struct profile *profile)
{
	struct report unheard = { 0 };
	struct arena arena = { 0 };
	const int error = read_node(
	    namespace, document_node(&arena, spec, (struct place){ 0 }), profile, &unheard);

	report_free(&unheard);
	arena_free(&arena);
	return error;
}

/* Signatures made elsewhere count for nothing here. */
static void
read_profile(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	struct profile profile = { 0 };

	if (!field_map(scope, edit->node, NULL) || !policy_check_tenant(edit, scope))
		return;
	if (read_node(edit->namespace, edit->node, &profile, scope->report) == 0) {
		edit->spec = document_json(edit->node);
		edit->owner = arena_text(&batch->arena, slice_of(profile.workload));
		json_object_del(edit->spec, "approval");
		json_object_del(edit->spec, "tenant");
		json_object_set_new(
		    edit->spec, "image", document_built(json_string(profile.image)));
	}
	profile_free(&profile);
}

static int
list_stored(
    struct store *store, const char *namespace, const char *workload, struct store_list *list)
{
	return store_list(store,
	    &(struct store_filter){
	        .kind = kind_profile.name, .namespace = namespace, .owner = workload },
	    list);
}

static bool
same_text(const json_t *one, const json_t *other, const char *key)
{
	return strcmp(document_text(one, key), document_text(other, key)) == 0;
}

static int
admit_profile(struct batch *batch, struct edit *edit)
{
	const char *rival = NULL;
	struct store_list list;
	const int error = list_stored(batch->call->store, edit->namespace, edit->owner, &list);
	size_t count = 0;

	for (size_t i = 0; i < list.count; i++) {
		if (batch_find(batch, kind_profile.name, edit->namespace, list.items[i].name) !=
		    NULL)
			continue;
		count++;
		rival =
		    same_text(list.items[i].spec, edit->spec, "image") ? list.items[i].name : rival;
	}
	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *other = batch->edits[i];

		if (other == edit || other->kind != edit->kind || other->spec == NULL ||
		    strcmp(other->namespace, edit->namespace) != 0 ||
		    !same_text(other->spec, edit->spec, "workload"))
			continue;
		count++;
		rival = same_text(other->spec, edit->spec, "image") ? other->name : rival;
	}
	if (rival != NULL)
		batch_refuse(batch, edit, REFUSAL_INVALID,
		    "the Profile \"%s\" is for the same workload and image; change that one",
		    rival);
	else if (count >= PROFILES_MAX)
		batch_refuse(batch, edit, REFUSAL_INVALID,
		    "a workload has at most %d profiles; delete those of old images", PROFILES_MAX);
	store_list_free(&list);
	return error;
}

const struct kind kind_profile = {
	.name = "Profile",
	.plural = "profiles",
	.columns = (const struct kind_column[]){ { "WORKLOAD", "spec.workload" },
	    { "APPROVED-BY", "status.approvedBy" }, { "IMAGE", "spec.image" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT | RIGHT_SECURE,
	.naming = NAMING_SUBDOMAIN,
	.read = read_profile,
	.admit = admit_profile,
	.hold = policy_hold,
	.delivered = publish_delivered,
};

int
policy_profile_approved(
    struct store *store, const char *namespace, const char *workload, const char *image)
{
	struct store_list list;
	int found = list_stored(store, namespace, workload, &list);

	for (size_t i = 0; i < list.count && found == 0; i++)
		found =
		    image == NULL || strcmp(document_text(list.items[i].spec, "image"), image) == 0;
	store_list_free(&list);
	return found;
}

/* That of the same image, or else the workload's newest. */
static const struct store_object *
find_last_approved(const struct store_list *list, const json_t *spec)
{
	const struct store_object *last = NULL;

	for (size_t i = 0; i < list->count; i++) {
		if (same_text(list->items[i].spec, spec, "image"))
			return &list->items[i];
		if (last == NULL || list->items[i].revision > last->revision)
			last = &list->items[i];
	}
	return last;
}

static void
add_changes(const struct edit *edit, const struct review *review, struct ruling *ruling)
{
	for (size_t i = 0; i < review->count; i++) {
		const struct review_change *change = &review->changes[i];

		if (change->effect == REVIEW_WIDENS && change->risk == NULL)
			ruling_add(
			    ruling, APPROVER_EDITOR, "Profile %s: %s", edit->name, change->text);
		else if (change->effect == REVIEW_WIDENS)
			ruling_add(ruling, APPROVER_SECURITY, "Profile %s: %s; risk: %s",
			    edit->name, change->text, change->risk);
	}
}

/* A risk is approved for one image. The approved profile may be empty. */
static void
add_risks(const struct edit *edit, const struct profile *profile, const struct profile *approved,
    struct ruling *ruling)
{
	struct profile_risk risks[SYSCALL_TABLE_MAX], known[SYSCALL_TABLE_MAX];
	const size_t count = profile_risks(profile, risks);
	const size_t known_count =
	    strcmp(profile->image, approved->image) == 0 ? profile_risks(approved, known) : 0;
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < count; i++) {
		size_t at = 0;

		while (at < known_count && known[at].number != risks[i].number)
			at++;
		if (at == known_count)
			ruling_add(ruling, APPROVER_SECURITY,
			    "Profile %s allows %s, from the risk list: %s (profile_risk)",
			    edit->name, rule_call_name(risks[i].number, name), risks[i].what);
	}
}

static int
weigh_profile(struct store *store, const struct edit *edit, struct ruling *ruling)
{
	struct profile profile = { 0 }, approved = { 0 };
	struct review review = { 0 };
	struct store_list list;
	int error = list_stored(store, edit->namespace, edit->owner, &list);
	const struct store_object *last = find_last_approved(&list, edit->spec);

	if (error != 0 || (error = profile_of_spec(edit->namespace, edit->spec, &profile)) != 0)
		goto done;
	if (last != NULL && profile_of_spec(edit->namespace, last->spec, &approved) == 0)
		review_profiles(&review, &approved, &profile);
	else
		review_baseline(&review, &profile, false);
	if (review.widens || strcmp(profile.image, approved.image) != 0) {
		ruling_add(ruling, APPROVER_EDITOR,
		    "Profile %s, for %s.%s on the image %s, compared with %s%s (profile)",
		    edit->name, profile.workload, profile.tenant, profile.image,
		    last != NULL ? "the approved " : "the baseline",
		    last != NULL ? last->name : "");
		add_risks(edit, &profile, &approved, ruling);
		add_changes(edit, &review, ruling);
	}
done:
	review_free(&review);
	profile_free(&profile);
	profile_free(&approved);
	store_list_free(&list);
	return error;
}

/* Where none is required, a workload whose last profile goes runs under the baseline. */
static int
weigh_removal(struct batch *batch, const struct edit *edit, struct ruling *ruling)
{
	const char *workload = document_text(edit->old_spec, "workload");
	int error = batch_get(batch, "Workload", edit->namespace, workload, NULL);
	struct store_list list;
	bool others = false;

	if (error != 0)
		return error == -ENOENT ? 0 : error;
	error = list_stored(batch->call->store, edit->namespace, workload, &list);
	for (size_t i = 0; i < list.count; i++) {
		const struct edit *other =
		    batch_find(batch, kind_profile.name, edit->namespace, list.items[i].name);

		others |= other == NULL ||
		    (other->spec != NULL && same_text(other->spec, edit->old_spec, "workload"));
	}
	if (error == 0 && !others)
		ruling_add(ruling, APPROVER_EDITOR,
		    "Profile %s is the last of the workload %s, and is removed (profile)",
		    edit->name, workload);
	store_list_free(&list);
	return error;
}

int
profiles_weigh(struct batch *batch, struct ruling *ruling)
{
	int error = 0;

	for (size_t i = 0; i < batch->count && error == 0; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->kind != &kind_profile || edit->outcome == EDIT_UNCHANGED)
			continue;
		if (edit->spec != NULL)
			error = weigh_profile(batch->call->store, edit, ruling);
		if (error == 0 && edit->old_spec != NULL &&
		    !same_text(edit->spec, edit->old_spec, "workload"))
			error = weigh_removal(batch, edit, ruling);
	}
	return error;
}

void
profiles_stamp(struct batch *batch, const char *approver)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct edit *edit = batch->edits[i];
		struct profile_risk risks[SYSCALL_TABLE_MAX];
		struct profile profile = { 0 };
		char digest[SIGN_DIGEST_SIZE], name[RULE_NAME_SIZE];

		if (edit->kind != &kind_profile || edit->spec == NULL ||
		    edit->outcome == EDIT_UNCHANGED)
			continue;
		json_t *names = document_built(json_array());

		profile_of_spec(edit->namespace, edit->spec, &profile);
		profile_digest(&profile, digest);
		for (size_t j = 0, count = profile_risks(&profile, risks); j < count; j++)
			json_array_append_new(
			    names, json_string(rule_call_name(risks[j].number, name)));
		json_decref(edit->status);
		edit->status = document_built(json_pack("{ss ss ss ss so}", "phase", "Approved",
		    "proposedBy", batch->call->caller->subject, "approvedBy",
		    approver[0] != '\0' ? approver : document_text(edit->old_status, "approvedBy"),
		    "digest", digest, "risks", names));
		profile_free(&profile);
	}
}
