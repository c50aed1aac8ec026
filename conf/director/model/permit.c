/* May the caller change this: first their scope, then the organisation's phase. */
#include "conf/director/model/steps.h"

#define BREADTH_MAX 100
#define SUSPENDED \
	"the organisation \"%s\" is suspended; nothing in it can change until it is resumed"

static const char *
place_in_words(uint32_t rights, const char *namespace)
{
	return rights == RIGHT_OPERATE ? "" : namespace[0] != '\0' ? namespace : "the cluster";
}

bool
model_permit(struct model_call *call, uint32_t rights, const char *namespace)
{
	char absence[ABSENCE_SIZE], organization[NAMESPACE_SIZE];
	const char *where = place_in_words(rights, namespace);

	if (!model_has_caller(call))
		return false;
	int result = caller_may(call->caller, RIGHT_READ, namespace)
	    ? organization_find(call->store, NULL, namespace)
	    : -ENOENT;

	if (result == -ENOENT)
		model_refuse(call, REFUSAL_NOT_FOUND, "%s",
		    model_absence(namespace, absence, sizeof(absence)));
	else if (result == 0 && !caller_may(call->caller, rights, namespace))
		model_refuse(call, REFUSAL_FORBIDDEN, "this needs %s%s%s", model_roles(rights),
		    where[0] != '\0' ? " in " : "", where);
	else if (result == 0 &&
	    (rights == RIGHT_READ || (result = model_suspended(call->store, namespace)) == 0))
		return true;
	else if (result > 0)
		model_refuse(call, REFUSAL_FAILED_PRECONDITION, SUSPENDED,
		    namespace_organization(namespace, organization));
	else
		model_fail(call, result);
	return false;
}

static void
check_right(struct batch *batch, const struct edit *edit)
{
	const struct kind *kind = edit->kind;
	const struct caller *caller = batch->call->caller;
	const bool removes = edit->outcome == EDIT_DELETED;
	const uint32_t rights = kind->writers | (removes ? kind->deleters : 0);
	const char *where = place_in_words(rights, edit->namespace);
	char absence[ABSENCE_SIZE];

	if (caller_may(caller, rights, edit->namespace))
		return;
	if (rights == 0)
		batch_refuse(batch, edit, REFUSAL_INVALID, "only the director %s this kind",
		    removes ? "deletes" : "makes");
	else if (caller_sees(caller, kind, edit->namespace, edit->name))
		batch_refuse(batch, edit, REFUSAL_FORBIDDEN, "to %s it takes %s%s%s",
		    removes ? "delete" : "apply", model_roles(rights),
		    where[0] != '\0' ? " in " : "", where);
	else if (caller_knows(caller, edit->namespace))
		batch_refuse(batch, edit, REFUSAL_NOT_FOUND, "not found; to %s one takes %s%s%s",
		    removes ? "delete" : "make", model_roles(rights),
		    where[0] != '\0' ? " in " : "", where);
	else
		batch_refuse(batch, edit, REFUSAL_NOT_FOUND, "%s",
		    model_absence(edit->namespace, absence, sizeof(absence)));
}

/* Each project's policy is checked whole, while all other writers wait. */
int
permit_breadth(struct batch *batch)
{
	char domain[NAMESPACE_SIZE];
	struct hash touched = { 0 };

	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];
		const char *namespace =
		    organization_domain(edit->kind, edit->namespace, edit->name, domain)[0] != '\0'
		    ? domain
		    : edit->namespace;

		arena_index(&touched, namespace, strlen(namespace), edit);
	}
	batch->breadth = touched.count;
	if (touched.count > BREADTH_MAX && !caller_is_operator(batch->call->caller))
		batch_refuse(batch, NULL, REFUSAL_INVALID,
		    "this touches %zu namespaces, and the limit is %d; do it in parts",
		    touched.count, BREADTH_MAX);
	hash_free(&touched, NULL);
	return 0;
}

int
permit_scopes(struct batch *batch)
{
	char absence[ABSENCE_SIZE];
	const char *found = "";

	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];
		int error = 0;

		/* A namespace that is missing comes first, as a hidden one would. */
		if (strcmp(edit->namespace, found) != 0 &&
		    caller_knows(batch->call->caller, edit->namespace) &&
		    (error = organization_find(batch->call->store, batch, edit->namespace)) == 0)
			found = edit->namespace;
		if (error == 0)
			check_right(batch, edit);
		else if (error == -ENOENT)
			batch_refuse(batch, edit, REFUSAL_NOT_FOUND, "%s",
			    model_absence(edit->namespace, absence, sizeof(absence)));
		else
			return error;
	}
	return 0;
}

/* An operator's file that holds the Organization itself may be applied again, or resume it. */
static bool
is_exempt(struct batch *batch, const struct edit *edit, const char *organization, bool read)
{
	const struct edit *own = batch_find(batch, kind_organization.name, "", organization);

	if (own == NULL)
		return false;
	return !read || own->outcome == EDIT_DELETED || edit->outcome == EDIT_UNCHANGED ||
	    strcmp(document_text(own->status, "phase"), PHASE_ACTIVE) == 0;
}

int
permit_phases(struct batch *batch, bool read)
{
	char organization[NAMESPACE_SIZE], active[NAMESPACE_SIZE] = "";

	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (strcmp(namespace_organization(edit->namespace, organization), active) == 0 ||
		    is_exempt(batch, edit, organization, read))
			continue;
		const int suspended = model_suspended(batch->call->store, organization);

		if (suspended < 0)
			return suspended;
		if (suspended > 0)
			return batch_refuse(
			    batch, NULL, REFUSAL_FAILED_PRECONDITION, SUSPENDED, organization);
		memcpy(active, organization, sizeof(active));
	}
	return 0;
}
