/* A walk through a document that knows the path of each field. */
#include <stdio.h>

#include "conf/runtime/spec.h"
#include "privsep/slice.h"

#define PATH_SIZE 192

static struct cursor
descend(const struct cursor *parent, const char *path, const struct node *node)
{
	struct cursor child = *parent;
	char lead[NAME_SIZE + HOST_SIZE + PATH_SIZE];
	const int length = snprintf(lead, sizeof(lead), "%s \"%.128s\": %s",
	    policy_kind_name(parent->object->kind), parent->object->name, path);

	child.scope.kind = arena_text(parent->arena, slice_of(lead));
	child.scope.name = NULL;
	child.path = child.scope.kind + (size_t)length - strlen(path);
	child.node = node;
	return child;
}

struct cursor
cursor_start(struct arena *arena, const struct policy_object *object, struct report *report)
{
	return (struct cursor){ arena, { report, policy_kind_name(object->kind), object->name },
		object, "", &object->node };
}

struct cursor
cursor_field(const struct cursor *parent, const char *key)
{
	char path[PATH_SIZE];

	snprintf(path, sizeof(path), "%s%s%s", parent->path, parent->path[0] ? "." : "", key);
	return descend(parent, path, field_given(parent->node, key));
}

struct cursor
cursor_item(const struct cursor *list, size_t index)
{
	char path[PATH_SIZE];

	snprintf(path, sizeof(path), "%s[%zu]", list->path, index);
	return descend(list, path, field_item(list->node, index));
}

bool
cursor_map(const struct cursor *cursor, const char *const *keys)
{
	return field_map(&cursor->scope, cursor->node, keys);
}

size_t
cursor_count(const struct cursor *list, size_t most)
{
	if (field_count(list->node) <= most)
		return field_count(list->node);
	field_error(&list->scope, list->node, "more than %zu items", most);
	return 0;
}

const char *
cursor_require(const struct cursor *parent, const char *key, size_t size)
{
	return field_text(&parent->scope, field_require(&parent->scope, parent->node, key), size);
}
