#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/policy/policy.h"
#include "conf/director/policy/project.h"
#include "conf/policy/model.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"

const char *const declared_kind_names[DECLARED_KINDS] = { "Workload", "Credential", "Authority",
	"Rule", "RuntimePolicy", "ConfigMap", "Service", "Project" };

struct node
node_empty(enum node_kind kind, const char *key, struct place place)
{
	return (struct node){
		.kind = kind, .text = "", .key = key, .place = place, .key_place = place
	};
}

struct node
node_text(const char *key, const char *text, struct place place)
{
	struct node node = node_empty(NODE_SCALAR, key, place);

	node.text = text;
	return node;
}

void
node_add(struct arena *arena, struct node *parent, struct node item)
{
	struct node *items = arena_grow(arena, parent->items, parent->count, sizeof(*items));

	items[parent->count++] = item;
	parent->items = items;
}

void
node_merge(struct arena *arena, struct node *parent, const struct node *map)
{
	const struct node before = *parent;

	for (size_t i = 0; map != NULL && map->kind == NODE_MAP && i < map->count; i++) {
		if (field_find(&before, map->items[i].key) == NULL)
			node_add(arena, parent, map->items[i]);
	}
}

const char *
node_printf(struct arena *arena, const char *format, ...)
{
	char text[2 * HOST_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return arena_text(arena, slice_of(text));
}

enum declared_kind
declared_kind_of(const char *name)
{
	enum declared_kind kind = 0;

	while (kind < DECLARED_KINDS && strcmp(name, declared_kind_names[kind]) != 0)
		kind++;
	return kind;
}

char *
declared_home(
    enum declared_kind kind, const char *namespace, const char *name, char home[NAMESPACE_SIZE])
{
	if (kind == DECLARED_PROJECT)
		snprintf(home, NAMESPACE_SIZE, "%.63s/%.63s", namespace, name);
	else
		snprintf(home, NAMESPACE_SIZE, "%s", namespace);
	return home;
}

json_t *
declared_essence(enum declared_kind kind, const json_t *labels, const json_t *spec)
{
	json_t *kept = kind == DECLARED_WORKLOAD || kind == DECLARED_PROJECT
	    ? json_object()
	    : json_incref((json_t *)spec);

	for (const char *const *key = WORDS(POLICY_WORKLOAD_KEYS);
	     kind == DECLARED_WORKLOAD && *key != NULL; key++) {
		if (json_object_get(spec, *key) != NULL)
			json_object_set_new(
			    kept, *key, document_built(json_incref(json_object_get(spec, *key))));
	}
	json_t *vpc = json_object_get(json_object_get(spec, "vpc"), "name");

	if (kind == DECLARED_WORKLOAD && vpc != NULL)
		json_object_set_new(kept, "vpc", document_built(json_pack("{sO}", "name", vpc)));
	return document_built(
	    json_pack("[O?o]", json_object_size(labels) > 0 ? labels : NULL, kept));
}

void
digest_json(const json_t *json, const char *salt, char digest[SIGN_DIGEST_SIZE])
{
	char *dump = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
	struct buffer text = { 0 };

	if (dump == NULL || buffer_printf(&text, "%s %s", salt, dump) != 0)
		log_fatal("out of memory");
	sign_digest(buffer_slice(&text), digest);
	buffer_free(&text);
	free(dump);
}

void
project_init(struct project *project, const char *namespace)
{
	*project = (struct project){ .vpcs = document_built(json_object()),
		.kept = document_built(json_array()) };
	snprintf(project->namespace, sizeof(project->namespace), "%s", namespace);
	namespace_organization(namespace, project->organization);
	namespace_tenant(namespace, project->tenant);
}

/* Its labels are those of its metadata, and over them those of its spec. */
static void
narrow_workload(struct arena *arena, struct declaration *workload)
{
	struct node *spec = arena_array(arena, 2, sizeof(*spec)), *labels = spec + 1;
	const struct node *stated = field_find(workload->spec, "labels");

	*spec = node_empty(NODE_MAP, "", workload->spec->place);
	*labels = node_empty(NODE_MAP, "labels", stated != NULL ? stated->place : workload->place);
	node_merge(arena, labels, stated);
	node_merge(arena, labels, workload->labels);
	/* One that is no mapping is left for the reader to refuse. */
	node_add(arena, spec,
	    stated != NULL && stated->kind != NODE_MAP && stated->kind != NODE_NULL ? *stated
	                                                                            : *labels);
	for (const char *const *key = WORDS(POLICY_WORKLOAD_KEYS); *key != NULL; key++) {
		const struct node *item = field_find(workload->spec, *key);

		if (item != NULL && item != stated)
			node_add(arena, spec, *item);
	}
	workload->spec = spec;
	workload->labels = labels;
}

void
project_add(struct project *project, const struct declaration_source *source)
{
	struct arena *arena = &project->arena;
	struct declarations *list = &project->lists[source->kind];
	json_t *essence = declared_essence(source->kind, source->labels, source->spec);
	const struct place stored = { .file =
		                          project->namespace[0] ? project->namespace : "cluster" };
	const bool placed = source->document != NULL && source->document->place.file != NULL;
	char home[NAMESPACE_SIZE], tenant[TENANT_SIZE];
	struct declaration declaration = { .name = arena_text(arena, slice_of(source->name)),
		.tenant = project->tenant,
		.place = placed ? source->document->place : stored,
		.fresh = source->document != NULL };

	declared_home(source->kind, source->namespace, source->name, home);
	if (strcmp(home, project->namespace) != 0)
		declaration.tenant = arena_text(arena, slice_of(namespace_tenant(home, tenant)));
	declaration.labels = document_node(arena, json_array_get(essence, 0), declaration.place);
	declaration.spec =
	    placed ? source->node : document_node(arena, json_array_get(essence, 1), stored);
	if (source->kind == DECLARED_WORKLOAD) {
		narrow_workload(arena, &declaration);
		declaration.vpc = json_string_value(
		    json_object_get(json_object_get(json_array_get(essence, 1), "vpc"), "name"));
	}
	json_array_append_new(project->kept,
	    document_built(json_pack(
	        "[isso]", (int)source->kind, declaration.tenant, declaration.name, essence)));
	ARENA_APPEND(arena, list->items, list->count, declaration);
}

void
project_borrow_last(struct project *project, const struct project *from, enum declared_kind kind)
{
	struct declarations *list = &project->lists[kind];

	json_array_append(
	    project->kept, json_array_get(from->kept, json_array_size(from->kept) - 1));
	ARENA_APPEND(&project->arena, list->items, list->count,
	    from->lists[kind].items[from->lists[kind].count - 1]);
}

void
project_free(struct project *project)
{
	json_decref(project->vpcs);
	json_decref(project->kept);
	arena_free(&project->arena);
	*project = (struct project){ 0 };
}

/* In resource.get("v1", "configmaps", "TENANT", ...), the tenant is the next text in quotes. */
static void
find_libraries(const struct node *node, json_t *found)
{
	for (const char *const *word = WORDS("configmaps", "services"); *word != NULL; word++) {
		for (const char *at = node->text; (at = strstr(at, *word)) != NULL;) {
			char tenant[TENANT_SIZE], namespace[NAMESPACE_SIZE];

			at += strlen(*word);
			if (sscanf(at, "%*1[\"'] , %*1[\"']%127[-.a-z0-9]", tenant) == 1 &&
			    namespace_of_tenant(tenant, "default", namespace))
				json_object_set_new(found, namespace, json_true());
		}
	}
	for (size_t i = 0; i < node->count; i++)
		find_libraries(&node->items[i], found);
}

int
project_each_library(const struct project *project,
    int (*visit)(void *context, const char *namespace), void *context)
{
	const struct declarations *policies = &project->lists[DECLARED_RUNTIME_POLICY];
	json_t *found = document_built(json_object());
	int error = 0;

	for (size_t i = 0; i < policies->count; i++)
		find_libraries(policies->items[i].spec, found);
	for (void *each = json_object_iter(found); each != NULL && error == 0;
	     each = json_object_iter_next(found, each))
		error = visit(context, json_object_iter_key(each));
	json_decref(found);
	return error;
}

static bool
has_expression(const struct node *node)
{
	bool found = strcmp(node->key, "expression") == 0;

	for (size_t i = 0; !found && i < node->count; i++)
		found = has_expression(&node->items[i]);
	return found;
}

bool
project_evaluates(const struct project *project)
{
	const struct declarations *policies = &project->lists[DECLARED_RUNTIME_POLICY];

	for (size_t i = 0; i < policies->count; i++) {
		if (has_expression(policies->items[i].spec))
			return true;
	}
	return false;
}

size_t
mention_count(const struct node *rule, const char *end)
{
	const struct node *map = field_find(rule, end);

	return field_find(map, "labels") != NULL ? 1 : field_count(field_find(map, "workload"));
}

struct mention
mention_at(const struct project *project, const struct node *rule, const char *end, size_t index)
{
	const struct node *map = field_find(rule, end), *stated = field_find(map, "tenant");
	struct mention mention = { .selector = field_find(map, "labels") };
	char written[TENANT_SIZE] = "", namespace[NAMESPACE_SIZE];

	if (mention.selector == NULL &&
	    (policy_split_name(field_item(field_find(map, "workload"), index)->text, written,
	         mention.name) != 0 ||
	        !word_is_label(slice_of(mention.name))))
		return mention;
	if (written[0] == '\0' && stated == NULL)
		memcpy(mention.tenant, project->tenant, sizeof(mention.tenant));
	else if (namespace_of_tenant(
	             written[0] != '\0' ? written : stated->text, project->organization, namespace))
		namespace_tenant(namespace, mention.tenant);
	return mention;
}

bool
mention_selects(const struct mention *mention, const struct declaration *workload)
{
	if (strcmp(mention->tenant, workload->tenant) != 0)
		return false;
	if (mention->selector == NULL)
		return strcmp(mention->name, workload->name) == 0;
	for (size_t i = 0; i < mention->selector->count; i++) {
		const struct node *wanted = &mention->selector->items[i];
		const struct node *label = field_find(workload->labels, wanted->key);

		if (label == NULL || strcmp(label->text, wanted->text) != 0)
			return false;
	}
	return true;
}

bool
mention_reaches(
    const struct project *project, const struct node *rule, const char *end, const char *tenant)
{
	for (size_t i = 0; i < mention_count(rule, end); i++) {
		const struct mention mention = mention_at(project, rule, end, i);

		if (tenant != NULL ? strcmp(mention.tenant, tenant) == 0
		                   : strcmp(mention.tenant, project->tenant) != 0)
			return true;
	}
	return false;
}

bool
rule_denies(const struct node *rule)
{
	struct report unheard = { 0 };
	bool deny = false;

	field_flag(&(struct scope){ .report = &unheard }, field_find(rule, "deny"), &deny);
	report_free(&unheard);
	return deny;
}
