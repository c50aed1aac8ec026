/* Deleting an organisation or a project. Nothing may stay for a namesake to inherit. */
#include "conf/director/model/steps.h"

static bool
goes_unasked(const struct kind *kind)
{
	return kind == &kind_quota || kind == &kind_role_binding;
}

static int
take_along(
    struct batch *batch, const struct edit *whole, const struct kind *kind, const char *domain)
{
	const struct key_range range = { .namespace = domain, .beneath = true };
	struct store_rows rows;
	int error = keys_list(batch->call->store, kind, &range, &rows);

	for (size_t i = 0; error == 0 && i < rows.count; i++) {
		const char *namespace = store_rows_text(&rows, i, 0);
		const char *name = store_rows_text(&rows, i, 1);

		if (batch_find(batch, kind->name, namespace, name) != NULL)
			continue;
		if (kind->anchored || (!batch->order.force && !goes_unasked(kind))) {
			batch_refuse(batch, whole, REFUSAL_FAILED_PRECONDITION,
			    "it still has %s, such as %s/%s; %s", kind->plural, namespace, name,
			    !kind->anchored          ? "delete them first, or force it"
			        : kind->writers != 0 ? "delete them first"
			                             : "try again once they have gone");
			break;
		}
		struct edit *edit = batch_add(batch, kind, whole->document);

		edit->namespace = arena_text(&batch->arena, slice_of(namespace));
		edit->name = arena_text(&batch->arena, slice_of(name));
		edit->outcome = EDIT_DELETED;
		batch_index(batch, edit);
		error = batch_load(batch, edit);
	}
	store_rows_free(&rows);
	return error;
}

/* The namespace that this edit does away with, or "". */
static const char *
ended_domain(const struct edit *edit, char domain[NAMESPACE_SIZE])
{
	return edit->outcome == EDIT_DELETED
	    ? organization_domain(edit->kind, edit->namespace, edit->name, domain)
	    : "";
}

int
cascade_expand(struct batch *batch)
{
	const size_t asked = batch->count;
	char domain[NAMESPACE_SIZE];
	int error = 0;

	for (size_t i = 0; error == 0 && i < asked; i++) {
		if (ended_domain(batch->edits[i], domain)[0] == '\0')
			continue;
		for (const struct kind *const *kind = kinds; error == 0 && *kind != NULL; kind++) {
			if (!(*kind)->transient && !(*kind)->lingers && (*kind)->table == NULL)
				error = take_along(batch, batch->edits[i], *kind, domain);
		}
	}
	/* Else an admin could be rid of a quota by deleting its project and making it again. */
	return error == 0 && batch->count > asked ? permit_scopes(batch) : error;
}

static int
sweep(struct store *store, const char *domain)
{
	const struct key_range range = { .namespace = domain };
	int error = record_bequeath(store, domain);

	for (const struct kind *const *kind = kinds; error == 0 && *kind != NULL; kind++) {
		struct store_rows rows;

		if (!(*kind)->transient)
			continue;
		error = keys_list(store, *kind, &range, &rows);
		for (size_t i = 0; error == 0 && i < rows.count; i++)
			error = store_delete(
			    store, (*kind)->name, domain, store_rows_text(&rows, i, 1));
		store_rows_free(&rows);
	}
	return error;
}

int
cascade_sweep(struct batch *batch)
{
	char domain[NAMESPACE_SIZE];
	int error = 0;

	/* Projects first, whose records pass to their organisation and then on with its own. */
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; error == 0 && i < batch->count; i++) {
			const struct edit *edit = batch->edits[i];

			if (edit->kind == (pass == 0 ? &kind_project : &kind_organization) &&
			    ended_domain(edit, domain)[0] != '\0')
				error = sweep(batch->call->store, domain);
		}
	}
	return error;
}
