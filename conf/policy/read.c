#include <errno.h>

#include "conf/policy/reader.h"
#include "privsep/log.h"

enum section {
	SECTION_WORKLOADS,
	SECTION_CREDENTIALS,
	SECTION_AUTHORITIES,
	SECTION_RULES,
	SECTIONS,
};

static const char *const section_keys[SECTIONS + 1] = {
	[SECTION_WORKLOADS] = "workloads",
	[SECTION_CREDENTIALS] = "credentials",
	[SECTION_AUTHORITIES] = "authorities",
	[SECTION_RULES] = "rules",
};

static struct slice
make_key(const char *const *words, struct buffer *key)
{
	for (; *words != NULL; words++) {
		if (buffer_append(key, *words, strlen(*words) + 1) != 0)
			log_fatal("out of memory");
	}
	return buffer_slice(key);
}

void *
reader_find(const struct reader *reader, const char *const *words)
{
	struct buffer room = { 0 };
	const struct slice key = make_key(words, &room);
	void *value = hash_get(&reader->names, key.data, key.length);

	buffer_free(&room);
	return value;
}

void
reader_file(struct reader *reader, const char *const *words, const void *value)
{
	struct buffer room = { 0 };
	const struct slice key = make_key(words, &room);

	arena_index(&reader->names, key.data, key.length, value);
	buffer_free(&room);
}

bool
reader_claim(struct reader *reader, const char *const *words, const struct node *node)
{
	const struct node *first = reader_find(reader, words);

	if (first == NULL)
		reader_file(reader, words, node);
	else
		field_error(&reader->scope, node, "duplicate %s; the first is at %s:%u", words[0],
		    first->place.file, first->place.line);
	return first == NULL;
}

const char *
reader_enter(struct reader *reader, const struct node *node, const char *kind,
    const char *const *keys, size_t name_size)
{
	reader->scope.kind = kind;
	reader->scope.name = NULL;
	if (node->kind != NODE_MAP) {
		field_error(
		    &reader->scope, node, "each needs a mapping, such as { %s: ... }", keys[0]);
		return NULL;
	}
	reader->scope.name =
	    field_text(&reader->scope, field_require(&reader->scope, node, keys[0]), name_size);
	field_map(&reader->scope, node, keys);
	return reader->scope.name;
}

const char *
reader_keep(struct reader *reader, const char *text)
{
	return arena_text(&reader->policy->arena, slice_of(text));
}

bool
reader_advises(const struct reader *reader)
{
	return reader->scope.report->errors < REPORT_LINES_MAX;
}

bool
reader_lapses(struct reader *reader)
{
	reader->lapsed |= reader->may_lapse;
	return reader->may_lapse;
}

const char *
read_tenant(struct reader *reader, const struct node *node)
{
	const char *text = field_text(&reader->scope, node, TENANT_SIZE);

	if (text == NULL)
		return NULL;
	const struct slice project = { text, strcspn(text, ".") };

	if (!word_is_label(project) ||
	    (text[project.length] == '.' && !word_is_label(slice_of(text + project.length + 1))))
		field_error(&reader->scope, node,
		    "tenant \"%s\" must be PROJECT or PROJECT.ORG, each one lower-case DNS label",
		    text);
	return text;
}

const char *
reader_qualify(struct reader *reader, const char *tenant)
{
	const char *organization = reader->organization;

	if (organization == NULL || tenant == NULL || tenant[0] == '\0' || strchr(tenant, '.'))
		return tenant;
	char *whole = arena_array(reader->scratch, strlen(tenant) + strlen(organization) + 2, 1);

	stpcpy(stpcpy(stpcpy(whole, tenant), "."), organization);
	return whole;
}

const char *
read_known_tenant(struct reader *reader, const struct node *node)
{
	struct nearest nearest = { .wanted = reader_qualify(
		                       reader, field_text(&reader->scope, node, TENANT_SIZE)) };

	if (nearest.wanted == NULL || reader_find(reader, WORDS("tenant", nearest.wanted)) != NULL)
		return nearest.wanted;
	if (reader->source->own_tenant != NULL &&
	    strcmp(nearest.wanted, reader->source->own_tenant) == 0)
		return nearest.wanted;
	if (reader_lapses(reader))
		return NULL;
	for (size_t i = 0; i < reader->tenant_count && reader_advises(reader); i++)
		nearest_offer(&nearest, reader->tenants[i]);
	if (!reader->incomplete)
		field_error(&reader->scope, node, "unknown tenant \"%s\": no workload is in it%s",
		    nearest.wanted, nearest_advice(&nearest));
	return NULL;
}

static void
collect(struct reader *reader, const struct node *list, struct nodes *nodes)
{
	if (list != NULL && list->kind != NODE_LIST && list->kind != NODE_NULL) {
		field_error(&reader->scope, list, "%s needs a list: start each entry with \"- \"",
		    list->key);
		reader->incomplete = true;
		return;
	}
	for (size_t i = 0; i < field_count(list); i++)
		ARENA_APPEND(reader->scratch, nodes->items, nodes->count, field_item(list, i));
}

static void
collect_document(struct reader *reader, const struct node *root, struct nodes sections[SECTIONS])
{
	if (root->kind == NODE_LIST) {
		collect(reader, root, &sections[SECTION_RULES]);
	} else if (field_find(root, "kind") != NULL || field_find(root, "apiVersion") != NULL) {
		policy_add_object(reader->policy, root, reader->scope.report);
	} else if (field_find(root, "id") != NULL) {
		field_error(&reader->scope, root, "a rule belongs in a list: start it with \"- \"");
	} else if (field_map(&reader->scope, root, section_keys)) {
		for (size_t i = 0; i < SECTIONS; i++)
			collect(reader, field_find(root, section_keys[i]), &sections[i]);
	}
}

bool
policy_file_wanted(const char *name)
{
	const char *dot = strrchr(name, '.');

	return name[0] != '.' && dot != NULL &&
	    (slice_equal_folded(slice_of(dot), SLICE(".yaml")) ||
	        slice_equal_folded(slice_of(dot), SLICE(".yml")));
}

int
policy_read(const struct policy_source *source, struct policy **policy, struct report *report)
{
	const uint32_t before = report->errors;
	struct nodes sections[SECTIONS] = { 0 };
	struct tree tree = { 0 };
	struct reader reader = { .source = source,
		.policy = policy_new(),
		.scope = { .report = report },
		.scratch = &tree.arena };

	for (size_t i = 0; i < source->count; i++) {
		if (tree_parse(&tree, source->files[i].path, source->files[i].text, report) != 0)
			reader.incomplete = true;
	}
	for (size_t i = 0; i < tree.count; i++)
		collect_document(&reader, &tree.documents[i], sections);
	for (size_t i = 0; i < field_count(source->documents); i++)
		collect_document(&reader, field_item(source->documents, i), sections);
	reader.first_standing = sections[SECTION_RULES].count;
	collect(&reader, source->standing, &sections[SECTION_RULES]);
	read_workloads(&reader, &sections[SECTION_WORKLOADS]);
	read_credentials(&reader, &sections[SECTION_CREDENTIALS]);
	read_authorities(&reader, &sections[SECTION_AUTHORITIES]);
	read_rules(&reader, &sections[SECTION_RULES]);
	reader_settle_credentials(&reader, &sections[SECTION_CREDENTIALS]);
	policy_settle_objects(reader.policy, report);
	if (report->errors > before && source->review != NULL)
		source->review(reader.policy, report);
	hash_free(&reader.names, NULL);
	tree_free(&tree);
	report_sort(report);

	*policy = NULL;
	if (report->errors > before) {
		policy_free(reader.policy);
		return -EINVAL;
	}
	policy_index(reader.policy);
	*policy = reader.policy;
	return 0;
}
