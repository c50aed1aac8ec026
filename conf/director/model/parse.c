/* From files to edits: documents with a kind, and the policy files and profiles of a lone node. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/model/steps.h"
#include "conf/yaml/word.h"

#define FILES_MAX 4096
#define FILE_NAME_MAX 1024
#define VALUES_MAX 500000              /* with aliases expanded */
#define DEPTH_MAX (TREE_DEPTH_MAX - 4) /* a spec is later wrapped in other documents */
#define LABELS_MAX 64
#define OBJECT_NAME_SIZE 254
#define ENVELOPE "apiVersion", "kind", "metadata", "status"

static const struct section {
	const char *key, *kind, *name_key;
} sections[] = {
	{ "rules", "Rule", "id" },
	{ "workloads", "Workload", "name" },
	{ "credentials", "Credential", "name" },
	{ "authorities", "Authority", "name" },
};

static bool
is_too_deep(const struct node *node, size_t depth)
{
	for (size_t i = 0; i < node->count; i++) {
		if (depth == DEPTH_MAX || is_too_deep(&node->items[i], depth + 1))
			return true;
	}
	return false;
}

/* A copy of a mapping, less those keys. */
static const struct node *
spec_without(struct batch *batch, const struct node *map, const char *const *keys)
{
	struct node *nodes = arena_array(&batch->arena, map->count + 1, sizeof(*nodes));

	nodes[0] = *map;
	nodes[0].key = "spec";
	nodes[0].items = nodes + 1;
	nodes[0].count = 0;
	for (size_t i = 0; i < map->count; i++) {
		const char *const *key = keys;

		while (*key != NULL && strcmp(*key, map->items[i].key) != 0)
			key++;
		if (*key == NULL)
			nodes[++nodes[0].count] = map->items[i];
	}
	return nodes;
}

static bool
is_subdomain(const char *text)
{
	for (;; text++) {
		const struct slice label = { text, strcspn(text, ".") };

		if (!word_is_label(label))
			return false;
		text += label.length;
		if (*text == '\0')
			return true;
	}
}

static const char *
read_name(const struct scope *scope, const struct kind *kind, const struct node *node)
{
	const char *name = field_text(scope, node, OBJECT_NAME_SIZE);

	if (name == NULL)
		return NULL;
	if (kind->naming == NAMING_FREE && word_has_control(name))
		field_error(scope, node, "a name cannot hold a control character");
	else if (kind->naming == NAMING_LABEL && !word_is_label(slice_of(name)))
		field_error(scope, node,
		    "the name \"%.64s\" must be up to 63 lower-case letters and digits, with inner "
		    "\"-\"",
		    name);
	else if (kind->naming == NAMING_SUBDOMAIN && !is_subdomain(name))
		field_error(scope, node,
		    "the name \"%.64s\" must be lower-case letters and digits, with inner \"-\" "
		    "and "
		    "\".\"",
		    name);
	return name;
}

/* NULL if it is absent or empty. */
static const char *
read_optional(const struct scope *scope, const struct node *node)
{
	if (node == NULL || (node->text[0] == '\0' && node->count == 0))
		return NULL;
	return field_text(scope, node, HOST_SIZE);
}

/* Labels or annotations; NULL if they are absent. */
static json_t *
read_texts(const struct scope *scope, const struct node *map, size_t value_size)
{
	if (!field_map(scope, map, NULL))
		return NULL;
	json_t *texts = document_built(json_object());

	if (map->count > LABELS_MAX)
		field_error(scope, map, "more than %d %s", LABELS_MAX, map->key);
	for (size_t i = 0; i < map->count && i < LABELS_MAX; i++) {
		const struct node *item = &map->items[i];

		if (item->key[0] == '\0' || strlen(item->key) >= HOST_SIZE)
			field_error(scope, item, "a key of %s takes 1 to %d bytes", map->key,
			    HOST_SIZE - 1);
		if (item->kind != NODE_SCALAR || item->text[0] != '\0')
			field_text(scope, item, value_size);
		json_object_set_new(texts, item->key, document_string(item->text));
	}
	return texts;
}

static void
read_metadata(struct scope *scope, const struct node *metadata, struct edit *edit)
{
	uint32_t generation;

	if (!field_map(scope, metadata, NULL))
		return;
	scope->name = edit->name =
	    read_name(scope, edit->kind, field_require(scope, metadata, "name"));
	field_map(scope, metadata,
	    WORDS("name", "namespace", "labels", "annotations", "generation", "uid",
	        "creationTimestamp", "resourceVersion", "managedFields", "ownerReferences",
	        "finalizers", "selfLink"));
	const struct node *namespace = field_find(metadata, "namespace");

	edit->written_namespace = read_optional(scope, namespace) != NULL ? namespace : NULL;
	edit->labels = read_texts(scope, field_find(metadata, "labels"), HOST_SIZE);
	edit->annotations = read_texts(scope, field_find(metadata, "annotations"), SPEC_MAX / 4);
	/* One that Kubernetes printed has that cluster's generation, which means nothing here. */
	if (field_find(metadata, "resourceVersion") != NULL ||
	    !field_number(scope, field_find(metadata, "generation"), 0, UINT32_MAX, &generation))
		return;
	const char *uid = read_optional(scope, field_find(metadata, "uid"));

	edit->wanted_generation = generation;
	edit->wanted_uid = uid != NULL ? uid : "";
}

static const struct kind *
find_kind(const struct scope *scope, const struct node *node, const char *word)
{
	struct nearest nearest = { .wanted = word };
	const struct kind *found = word != NULL ? kind_find(word) : NULL;

	if (word == NULL || found != NULL)
		return found;
	for (const struct kind *const *kind = kinds; *kind != NULL; kind++)
		nearest_offer(&nearest, (*kind)->name);
	field_error(scope, node, "unknown kind \"%.64s\"%s", word,
	    nearest.best != NULL                 ? nearest_advice(&nearest)
	        : strcmp(word, "Namespace") == 0 ? "; a director calls it a Project"
	                                         : "; \"novactl get kinds\" lists them");
	return NULL;
}

static struct edit *
add_edit(struct batch *batch, const struct kind *kind, const struct node *node)
{
	if (kind == NULL || batch->count > BATCH_EDITS_MAX)
		return NULL;
	if (batch->count == BATCH_EDITS_MAX)
		report_error(&batch->report, node->place,
		    "more than %d objects at once, which is the limit", BATCH_EDITS_MAX);
	return batch_add(batch, kind, node);
}

static void
parse_object(struct batch *batch, const struct node *root)
{
	struct scope scope = { .report = &batch->report };

	if (!field_map(&scope, root, NULL))
		return;
	const struct node *word = field_require(&scope, root, "kind");
	const struct node *spec = field_find(root, "spec");
	struct edit *edit =
	    add_edit(batch, find_kind(&scope, word, field_text(&scope, word, HOST_SIZE)), root);

	if (edit == NULL)
		return;
	scope.kind = edit->kind->name;
	read_metadata(&scope, field_require(&scope, root, "metadata"), edit);
	if (!edit->kind->flat)
		field_map(&scope, root, WORDS(ENVELOPE, "spec"));
	if (edit->kind->flat || spec == NULL)
		spec = spec_without(batch, root, WORDS(ENVELOPE));
	edit->node = spec;
}

/* An entry of a policy file, or a whole profile. */
static struct edit *
parse_entry(struct batch *batch, const struct section *section, const struct node *node)
{
	struct scope scope = { &batch->report, section->kind, NULL };

	if (node->kind != NODE_MAP) {
		field_error(
		    &scope, node, "each needs a mapping, such as { %s: ... }", section->name_key);
		return NULL;
	}
	struct edit *edit = add_edit(batch, find_kind(&scope, node, section->kind), node);

	if (edit == NULL)
		return NULL;
	scope.name = edit->name =
	    read_name(&scope, edit->kind, field_require(&scope, node, section->name_key));
	edit->listed = true;
	if (field_text(&scope, field_find(node, "tenant"), HOST_SIZE) != NULL)
		edit->written_namespace = field_find(node, "tenant");
	edit->labels = read_texts(&scope, field_find(node, "labels"), HOST_SIZE);
	edit->node = spec_without(batch, node, WORDS(section->name_key, "tenant", "labels"));
	return edit;
}

static void
parse_sections(struct batch *batch, const struct node *root)
{
	const struct scope scope = { .report = &batch->report };

	if (!field_map(
	        &scope, root, WORDS("workloads", "credentials", "authorities", "rules", "kind")))
		return;
	for (size_t i = 0; i < root->count; i++) {
		const struct node *list = &root->items[i];
		const struct section *section = sections;

		while (section < sections + COUNT(sections) && strcmp(section->key, list->key) != 0)
			section++;
		if (section == sections + COUNT(sections) || list->kind == NODE_NULL)
			continue;
		if (list->kind != NODE_LIST)
			field_error(&scope, list, "%s needs a list: start each entry with \"- \"",
			    list->key);
		for (size_t j = 0; list->kind == NODE_LIST && j < list->count; j++)
			parse_entry(batch, section, &list->items[j]);
	}
}

/* A workload has one for each image, so it is named for both. */
static void
parse_profile(struct batch *batch, const struct node *root)
{
	static const struct section profile = { NULL, "Profile", "workload" };
	const struct node *image = field_find(root, "image");
	const char *colon = image != NULL ? strchr(image->text, ':') : NULL;
	struct edit *edit = parse_entry(batch, &profile, root);
	char name[OBJECT_NAME_SIZE];

	if (edit == NULL || edit->name == NULL)
		return;
	edit->node = spec_without(batch, root, WORDS("tenant"));
	if (colon == NULL)
		return;
	snprintf(name, sizeof(name), "%.63s.%.12s", edit->name, colon + 1);
	edit->name = is_subdomain(name) ? arena_text(&batch->arena, slice_of(name)) : edit->name;
}

static bool
is_object(const struct node *node)
{
	return field_find(node, "kind") != NULL || field_find(node, "apiVersion") != NULL ||
	    field_find(node, "metadata") != NULL;
}

static void
parse_root(struct batch *batch, const struct node *root)
{
	const struct scope scope = { .report = &batch->report };
	const struct node *kind = field_find(root, "kind"), *items = field_find(root, "items");

	if (is_too_deep(root, 1)) {
		field_error(&scope, root, "nested more than %d deep", DEPTH_MAX);
	} else if (root->kind == NODE_LIST) {
		for (size_t i = 0; i < root->count; i++) {
			if (is_object(&root->items[i]))
				parse_object(batch, &root->items[i]);
			else
				parse_entry(batch, &sections[0], &root->items[i]);
		}
	} else if (kind != NULL && strcmp(kind->text, "List") == 0) {
		field_map(&scope, root, WORDS(ENVELOPE, "items"));
		for (size_t i = 0; i < field_count(items); i++)
			parse_object(batch, field_item(items, i));
	} else if (is_object(root)) {
		parse_object(batch, root);
	} else if (field_find(root, "id") != NULL) {
		field_error(&scope, root, "a rule belongs in a list: start it with \"- \"");
	} else if (field_find(root, "version") == NULL || field_find(root, "workload") == NULL) {
		parse_sections(batch, root);
	} else {
		parse_profile(batch, root);
	}
}

/* JSON escapes a rare character as a pair of surrogates, which YAML refuses. */
static void
parse_text(struct batch *batch, const char *name, struct slice text)
{
	const bool escapes = memmem(text.data, text.length, "\\ud", 3) != NULL ||
	    memmem(text.data, text.length, "\\uD", 3) != NULL;
	json_t *json =
	    escapes ? json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL) : NULL;
	char *plain = json != NULL ? json_dumps(json, JSON_INDENT(2)) : NULL;

	tree_parse(&batch->tree, name, plain != NULL ? slice_of(plain) : text, &batch->report);
	free(plain);
	json_decref(json);
}

void
parse_files(struct batch *batch, const json_t *files)
{
	const json_t *file;
	size_t index;

	if (json_array_size(files) > FILES_MAX) {
		batch_refuse(batch, NULL, REFUSAL_INVALID, "more than %d files at once", FILES_MAX);
		return;
	}
	json_array_foreach (files, index, file) {
		const char *name = document_text(file, "name");
		const struct slice shown = { name, strnlen(name, FILE_NAME_MAX) };
		const struct slice text = { document_text(file, "text"),
			json_string_length(json_object_get(file, "text")) };

		name = shown.length > 0 ? arena_text(&batch->arena, shown) : "input";
		parse_text(batch, name, text);
		if (batch->tree.values > VALUES_MAX) {
			report_error(&batch->report, (struct place){ .file = name },
			    "more than %d values at once, with aliases expanded, which is the "
			    "limit",
			    VALUES_MAX);
			return;
		}
	}
	for (size_t i = 0; i < batch->tree.count; i++)
		parse_root(batch, &batch->tree.documents[i]);
	if (batch->count == 0 && batch->report.errors == 0)
		batch_refuse(batch, NULL, REFUSAL_INVALID, "the files hold no object");
}

void
parse_json(struct batch *batch, const json_t *document)
{
	const struct node *root = document_node(&batch->arena, document, (struct place){ 0 });

	if (is_too_deep(root, 1))
		batch_refuse(batch, NULL, REFUSAL_INVALID, "nested more than %d deep", DEPTH_MAX);
	else
		parse_object(batch, root);
}
