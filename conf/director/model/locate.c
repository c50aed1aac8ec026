/* Which namespace a document means. The answer depends only on what its caller can see. */
#include <stdio.h>

#include "conf/director/model/steps.h"

/* Where the workloads of policy files are, for the entries beside them that name no tenant. */
struct hints {
	struct hash named; /* by kind and name; "" where there are several, here too: */
	const char *common;
};

static int
only_project(struct store *store, const char *organization, char namespace[NAMESPACE_SIZE])
{
	const struct store_filter filter = {
		.kind = kind_project.name, .namespace = organization, .limit = 2
	};
	struct store_list list;
	int error = store_list(store, &filter, &list);

	if (error == 0 && list.count != 1)
		error = list.count == 0 ? -ENOENT : -ENOTUNIQ;
	if (error == 0)
		organization_domain(&kind_project, organization, list.items[0].name, namespace);
	store_list_free(&list);
	return error;
}

/* The one scope of the caller's that holds all their others, inside that organisation or any. */
static int
only_scope(const struct caller *caller, const char *within, const char **scope)
{
	*scope = NULL;
	for (size_t i = 0; i < caller->count; i++) {
		const char *next = caller->grants[i].scope;

		if (namespace_within(within, next)) {
			*scope = within;
			return 0;
		}
		if (!namespace_within(next, within))
			continue;
		if (*scope != NULL && !namespace_within(next, *scope))
			return -ENOTUNIQ;
		*scope = *scope != NULL ? *scope : next;
	}
	return *scope != NULL ? 0 : -ENOENT;
}

static int
only_organization(const struct caller *caller, char organization[NAMESPACE_SIZE])
{
	if (caller->count == 0)
		return -ENOENT;
	namespace_organization(
	    caller->grants[0].scope[0] != '\0' ? caller->grants[0].scope : DEFAULT_NAME,
	    organization);
	for (size_t i = 0; caller->grants[0].scope[0] != '\0' && i < caller->count; i++) {
		if (!namespace_within(caller->grants[i].scope, organization))
			return -ENOTUNIQ;
	}
	return 0;
}

int
locate_default(
    struct model_call *call, const char *within, uint32_t levels, char namespace[NAMESPACE_SIZE])
{
	const char *scope = within;
	int error = 0;

	if (levels == LEVEL_ORGANIZATION && within[0] == '\0')
		return only_organization(call->caller, namespace);
	if (levels == LEVEL_ORGANIZATION || levels == LEVEL_CLUSTER) {
		namespace_organization(levels == LEVEL_CLUSTER ? "" : within, namespace);
		return 0;
	}
	if (within[0] == '\0' || (namespace_level(within) & levels) == 0)
		error = only_scope(call->caller, within, &scope);
	if (error != 0)
		return error;
	if ((namespace_level(scope) & levels) == 0 && scope[0] != '\0')
		return only_project(call->store, scope, namespace);
	snprintf(namespace, NAMESPACE_SIZE, "%s",
	    (namespace_level(scope) & levels) != 0 ? scope : DEFAULT_NAME "/" DEFAULT_NAME);
	return 0;
}

static const char *
order_namespace(const struct batch *batch)
{
	return batch->order.namespace != NULL ? batch->order.namespace : "";
}

static int
place_by_default(struct batch *batch, struct edit *edit)
{
	const char *within = order_namespace(batch);
	char namespace[NAMESPACE_SIZE], absence[ABSENCE_SIZE];
	const int error = locate_default(batch->call, within,
	    edit->kind->home != 0 ? edit->kind->home : edit->kind->levels, namespace);

	if (error == -ENOTUNIQ)
		return batch_refuse(batch, edit, REFUSAL_INVALID,
		    "more than one namespace could be meant: give one as ORG%s, with -n or in the "
		    "file",
		    edit->kind->levels == LEVEL_ORGANIZATION ? "" : "/PROJECT");
	if (error == -ENOENT && !caller_knows(batch->call->caller, within) && within[0] != '\0')
		return batch_refuse(batch, edit, REFUSAL_NOT_FOUND, "%s",
		    model_absence(within, absence, sizeof(absence)));
	if (error == -ENOENT)
		return batch_refuse(batch, edit, REFUSAL_NOT_FOUND,
		    "project not found: you can see none%s%s", within[0] != '\0' ? " in " : "",
		    within);
	if (error != 0)
		return error;
	edit->namespace = arena_text(&batch->arena, slice_of(namespace));
	if (edit->kind == &kind_quota && within[0] == '\0')
		field_warning(&(struct scope){ &batch->report, edit->kind->name, edit->name },
		    edit->document, "it has no namespace, so it is that of %s", namespace);
	return 0;
}

static const char *
where_it_belongs(uint32_t levels)
{
	if (levels == LEVEL_CLUSTER)
		return "it belongs to the cluster, and has no namespace";
	return levels == LEVEL_ORGANIZATION ? "its namespace is its organisation alone"
	                                    : "its namespace is ORG/PROJECT";
}

/* Where only a project will do, a lone name or PROJECT.ORG is a tenant, as on a node. */
static void
place_as_written(struct batch *batch, struct edit *edit, const struct node *node)
{
	const struct scope scope = { &batch->report, edit->kind->name, edit->name };
	const uint32_t levels = edit->kind->levels;
	const char *text = node->text;
	char namespace[NAMESPACE_SIZE], organization[NAMESPACE_SIZE] = "";
	const bool dotted = strchr(text, '.') != NULL;
	const bool tenant = (levels & LEVEL_PROJECT) != 0 && strchr(text, '/') == NULL &&
	    (dotted || (levels & LEVEL_ORGANIZATION) == 0);

	if (tenant && !dotted &&
	    locate_default(batch->call, order_namespace(batch), LEVEL_ORGANIZATION, organization) !=
	        0)
		field_error(&scope, node,
		    "say which organisation has the project \"%.64s\": write ORG/PROJECT, or give "
		    "-n",
		    text);
	else if (tenant ? !namespace_of_tenant(text, organization, namespace)
	                : !namespace_is_valid(text))
		field_error(
		    &scope, node, "the %s \"%.128s\" must be " NAMESPACE_ADVICE, node->key, text);
	else if (!tenant && (namespace_level(text) & levels) == 0)
		field_error(&scope, node, "%s, not \"%s\"", where_it_belongs(levels), text);
	else
		edit->namespace = arena_text(&batch->arena, slice_of(tenant ? namespace : text));
}

static void
place_binding(struct batch *batch, struct edit *edit, const struct node *node)
{
	const struct scope scope = { &batch->report, edit->kind->name, edit->name };
	const struct node *written = edit->written_namespace;

	if (node->kind != NODE_SCALAR)
		field_error(
		    &scope, node, "its scope must be ORG, ORG/PROJECT, or \"\" for the cluster");
	else
		place_as_written(batch, edit, node);
	if (edit->namespace != NULL && written != NULL &&
	    !namespace_within(edit->namespace, written->text))
		field_error(&scope, node,
		    "its scope \"%s\" reaches outside its namespace \"%.128s\"; leave out one of "
		    "them",
		    edit->namespace, written->text);
}

static void
add_hint(struct hints *hints, const char *kind, const char *name, const char *namespace)
{
	struct buffer room = { 0 };

	buffer_printf(&room, "%s %s", kind, name);
	const struct slice key = buffer_slice(&room);
	const char *known = hash_get(&hints->named, key.data, key.length);

	arena_index(&hints->named, key.data, key.length,
	    known == NULL || strcmp(known, namespace) == 0 ? namespace : "");
	buffer_free(&room);
}

static const char *
find_hint(const struct hints *hints, const char *kind, const char *name)
{
	struct buffer key = { 0 };

	buffer_printf(&key, "%s %s", kind, name);
	const char *found = hash_get(&hints->named, buffer_slice(&key).data, buffer_length(&key));

	buffer_free(&key);
	return found != NULL && found[0] != '\0' ? found : NULL;
}

static void
learn_workload(struct hints *hints, const struct edit *edit)
{
	const struct node *credentials = field_find(edit->node, "credentials");

	add_hint(hints, "Workload", edit->name, edit->namespace);
	for (size_t i = 0; i < field_count(credentials); i++)
		add_hint(hints, "Credential", field_item(credentials, i)->text, edit->namespace);
	hints->common = hints->common == NULL || strcmp(hints->common, edit->namespace) == 0
	    ? edit->namespace
	    : "";
}

static const char *
infer(const struct hints *hints, const struct edit *edit)
{
	const char *found = find_hint(hints, edit->kind->name, edit->name);

	for (const char *const *side = WORDS("from", "to"); found == NULL && *side != NULL;
	     side++) {
		const struct node *party = field_find(edit->node, *side);
		const struct node *workload = field_find(party, "workload");

		if (workload != NULL && field_find(party, "tenant") == NULL)
			found = find_hint(hints, "Workload", workload->text);
	}
	return found != NULL ? found : hints->common;
}

static int
place(struct batch *batch, struct edit *edit, const struct hints *hints)
{
	const struct node *scope =
	    edit->kind == &kind_role_binding ? field_find(edit->node, "scope") : NULL;
	const char *hint = hints != NULL && edit->listed ? infer(hints, edit) : NULL;

	if (scope != NULL)
		place_binding(batch, edit, scope);
	else if (edit->written_namespace != NULL)
		place_as_written(batch, edit, edit->written_namespace);
	else if (hint != NULL && hint[0] != '\0')
		edit->namespace = hint;
	else if (hint != NULL && namespace_level(order_namespace(batch)) != LEVEL_PROJECT)
		batch_refuse(batch, edit, REFUSAL_INVALID,
		    "\"tenant\" is missing, and these files have more than one");
	else
		return place_by_default(batch, edit);
	return 0;
}

static void
settle(struct batch *batch, struct edit *edit)
{
	const char *asked = order_namespace(batch);
	char common[NAMESPACE_SIZE];

	batch_index(batch, edit);
	if (!namespace_within(edit->namespace, asked) && !namespace_within(asked, edit->namespace))
		field_warning(&(struct scope){ &batch->report, edit->kind->name, edit->name },
		    edit->document, "the file puts it in %s, not in %s", edit->namespace, asked);
	if (batch->namespace == NULL)
		batch->namespace = edit->namespace;
	while (!namespace_within(edit->namespace, batch->namespace))
		batch->namespace =
		    arena_text(&batch->arena, slice_of(namespace_parent(batch->namespace, common)));
}

int
locate_edits(struct batch *batch)
{
	struct hints hints = { 0 };
	int error = 0;

	if (!namespace_is_valid(order_namespace(batch)))
		return batch_refuse(batch, NULL, REFUSAL_INVALID,
		    "the namespace \"%.128s\" must be " NAMESPACE_ADVICE, order_namespace(batch));
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; error == 0 && i < batch->count; i++) {
			struct edit *edit = batch->edits[i];
			const bool leads =
			    edit->listed && strcmp(edit->kind->name, "Workload") == 0;

			if (edit->namespace == NULL && leads == (pass == 0))
				error = place(batch, edit, leads ? NULL : &hints);
			if (edit->namespace != NULL && pass == 1)
				settle(batch, edit);
			else if (edit->namespace != NULL && leads)
				learn_workload(&hints, edit);
		}
	}
	hash_free(&hints.named, NULL);
	return error;
}
