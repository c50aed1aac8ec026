#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "privsep/bpf/hooks_plan.h"

#define TRIE_ENTRIES_MAX (4 * RUNTIME_ENTRIES_MAX) /* each takes 512 bytes of the kernel's */
#define MARKS_LOOSENING (MARK_ALLOW | MARK_EXPECT)

/* A value, or where it leads, as it is looked up. */
struct spelling {
	const struct runtime_entry *entry;
	enum hooks_node node;
	uint32_t marks;
	bool alias;
	char *text;
	size_t length;
};

/* Where a bare command's name is commonly a link to another: sh, awk, nc, python3. */
static const char *const command_folders[] = { "/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
	"/usr/bin", "/sbin", "/bin" };

static void
spell(struct buffer *list, const struct runtime_entry *entry, const char *text, uint32_t marks)
{
	const bool tree = entry->value.match == MATCH_TREE;
	struct spelling spelling = { .entry = entry,
		.node = text[0] == '/' ? (enum hooks_node)entry->behavior : NODE_COMMAND,
		.marks = marks,
		.alias = text != entry->value.text };

	if (asprintf(&spelling.text, "%s/", tree && text[1] == '\0' ? "" : text) < 0) {
		list->failed = true;
		return;
	}
	spelling.length = strlen(spelling.text) + (tree ? 0 : 1);
	if (buffer_append(list, &spelling, sizeof(spelling)) != 0)
		free(spelling.text);
}

/* A link that the pod could have made may count against it, but never for it. */
static void
spell_resolved(struct buffer *list, const struct runtime_entry *entry, int root, const char *path)
{
	char resolved[PATH_MAX];

	if (!hooks_path_resolve(root, path, false, resolved) || strcmp(resolved, path) == 0 ||
	    (entry->value.match == MATCH_COMMAND &&
	        strcmp(strrchr(resolved, '/') + 1, entry->value.text) == 0))
		return;
	char again[PATH_MAX];

	if (hooks_path_resolve(root, path, true, again) && strcmp(again, resolved) == 0)
		spell(list, entry, resolved, entry->marks);
	else if ((entry->marks & ~MARKS_LOOSENING) != 0)
		spell(list, entry, resolved, entry->marks & ~MARKS_LOOSENING);
}

static void
spell_all(struct buffer *list, const struct runtime_entry *entry, const struct hooks_pod *pod)
{
	const bool command = entry->value.match == MATCH_COMMAND;
	char path[PATH_MAX];

	spell(list, entry, entry->value.text, entry->marks);
	for (size_t i = 0; i < pod->root_count; i++) {
		if (!command)
			spell_resolved(list, entry, pod->roots[i], entry->value.text);
		for (size_t j = 0; command && j < COUNT(command_folders); j++) {
			snprintf(
			    path, sizeof(path), "%s/%s", command_folders[j], entry->value.text);
			spell_resolved(list, entry, pod->roots[i], path);
		}
	}
}

static int
shorter_first(const void *one, const void *other)
{
	const struct spelling *first = one, *second = other;

	return (int)first->length - (int)second->length;
}

/* One that does not fit is still enforced; only its findings may lack their policy. */
static void
note_alias(struct hooks_entry *entry, const struct runtime_value *value)
{
	const size_t size = 1 + strlen(value->text) + 1;
	char *place = entry->aliases + entry->aliases_length;

	if (size > sizeof(entry->aliases) - entry->aliases_length)
		return;
	place[0] = (char)value->match;
	memcpy(place + 1, value->text, size - 1);
	if (memmem(entry->aliases, entry->aliases_length, place, size) == NULL)
		entry->aliases_length += (uint32_t)size;
}

/* Every shorter text is in the trie by now, so the trie itself says what lies around this one. */
static int
insert(int trie, const struct spelling *spelling, uint32_t *nodes)
{
	union hooks_value value = { .entry = { 0 } };
	struct hooks_key key = { .place.node = spelling->node };

	for (size_t at = 0;; at += HOOKS_STEP) {
		const bool last = spelling->length - at <= HOOKS_STEP;
		const size_t length = last ? spelling->length - at : HOOKS_STEP;

		key.place.bits = (uint32_t)(8 * (sizeof(key.place.node) + length));
		memcpy(key.text, spelling->text + at, length);
		value.entry.next = 0;
		int error = bpf_map_lookup_elem(trie, &key, &value);

		if (error != 0 && error != -ENOENT)
			return error;
		if (last) {
			value.entry.marks |= spelling->marks;
			if (spelling->alias)
				note_alias(&value.entry, &spelling->entry->value);
			return bpf_map_update_elem(trie, &key, &value, BPF_ANY);
		}
		if (value.entry.next == 0) {
			value.entry.next = (*nodes)++;
			if ((error = bpf_map_update_elem(trie, &key, &value, BPF_ANY)) != 0)
				return error;
		}
		key.place.node = value.entry.next;
	}
}

static int
fill(int trie, const struct hooks_pod *pod, const struct runtime_plan *plan, enum hooks_proof proof)
{
	const struct hooks_key key = { .place = { 8 * sizeof(key.place.node), NODE_HEAD } };
	union hooks_value value = { .entry = { 0 } };
	uint32_t nodes = NODES_FIXED;
	struct buffer list = { 0 };

	value.head = (struct hooks_head){ .pod = pod->id, .proof = proof };
	for (size_t i = 0; i < COUNT(value.head.whole); i++)
		value.head.whole[i] = value.head.any[i] = plan->marks[i];
	for (const struct runtime_entry *entry = plan->entries; entry < plan->entries + plan->count;
	     entry++) {
		if ((BEHAVIORS_FILE & 1U << entry->behavior) == 0)
			continue;
		value.head.any[entry->behavior] |= entry->marks;
		spell_all(&list, entry, pod);
	}
	struct spelling *spellings = (void *)list.storage;
	const size_t count = buffer_length(&list) / sizeof(*spellings);
	int error = list.failed ? -ENOMEM : bpf_map_update_elem(trie, &key, &value, BPF_ANY);

	if (count > 0)
		qsort(spellings, count, sizeof(*spellings), shorter_first);
	for (size_t i = 0; i < count; i++) {
		if (error == 0)
			error = insert(trie, &spellings[i], &nodes);
		free(spellings[i].text);
	}
	buffer_free(&list);
	return error;
}

int
hooks_plan_install(const struct hooks *hooks, const struct hooks_pod *pod,
    const struct runtime_plan *plan, enum hooks_proof proof)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	const int trie = bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, "plan", sizeof(struct hooks_key),
	    sizeof(union hooks_value), TRIE_ENTRIES_MAX, &options);
	int error = trie < 0 ? trie : fill(trie, pod, plan, proof);

	if (error == 0)
		error = bpf_map_update_elem(hooks->plans, &pod->cgroup, &trie, BPF_ANY);
	if (trie >= 0)
		close(trie);
	return error != 0 ? loader_fail(hooks->loader, error, "cannot give the kernel a plan") : 0;
}
