/* The schemas of a policy's objects, and whom their selectors select. This side needs no CEL. */
#ifndef CONF_RUNTIME_SPEC_H
#define CONF_RUNTIME_SPEC_H

#include "conf/policy/object.h"
#include "conf/runtime/set.h"

#define SPEC_BEHAVIORS_MAX 64
#define SPEC_VARIABLES_MAX 256
#define SPEC_FILTERS_MAX 64
#define SPEC_INTERVAL_LEAST_MS 100

/* A field of the object being read. Its faults start 'KIND "NAME": PATH: '. */
struct cursor {
	struct arena *arena;
	struct scope scope;
	const struct policy_object *object;
	const char *path;
	const struct node *node; /* NULL if it is absent or null */
};

/* A variable, or an expression of the filter. */
struct spec_named {
	const char *name;
	struct cursor expression;
};

/* An "allow" or a "deny". */
struct spec_rule {
	enum behavior behavior;
	bool deny;
	struct cursor values, expression;
};

struct spec {
	bool enforce;
	uint64_t interval_ms;
	struct spec_named *variables, *filters;
	struct spec_rule *rules;
	size_t variable_count, filter_count, rule_count;
};

/* cursor.c */

struct cursor cursor_start(
    struct arena *arena, const struct policy_object *object, struct report *report);
struct cursor cursor_field(const struct cursor *parent, const char *key);
/* Of those that field_count() counts. Its node may be a null. */
struct cursor cursor_item(const struct cursor *list, size_t index);
/* Is it there, and a mapping? Reports any key but these. */
bool cursor_map(const struct cursor *cursor, const char *const *keys);
/* How many items it has, or 0 once it has reported that there are too many. */
size_t cursor_count(const struct cursor *list, size_t most);
/* The text under this key, which must be there; or NULL. */
const char *cursor_require(const struct cursor *parent, const char *key, size_t size);

/* spec.c */

/* All of a RuntimePolicy but its expressions. What is faulty is reported and left out. */
void spec_read(const struct cursor *root, struct spec *spec);

/* selector.c */

/* A mapping of texts, such as labels. */
void selector_check_texts(const struct cursor *map);
void selector_check(const struct cursor *selector);
/* Has the workload each label of this mapping? */
bool selector_has_labels(const struct node *labels, const struct policy_workload *workload);
/* By both of a RuntimePolicy's selectors. */
bool selector_selects(const struct policy *policy, const struct policy_object *object,
    const struct policy_workload *workload);

/* resource.c */

/* A ConfigMap, a Service or a Namespace. */
void resource_check(const struct cursor *root);

typedef void resource_take(void *context, const struct runtime_value *value);
/*
 * Gives what else a network's name stands for, if it is a Service's or a workload's. Returns false
 * if it has such a form and nothing has that name.
 */
bool resource_resolve(const struct policy *policy, const struct policy_object *asker,
    const char *name, resource_take *take, void *context);

#endif
